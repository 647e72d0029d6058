"""Threads for compiled loops that release the GIL.

Work is cut into pieces by its shape alone, so results do not depend on the thread count.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import repeat
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")


_pool: ContextVar[tuple[int, ThreadPoolExecutor] | None] = ContextVar("thread_pool", default=None)


def available_threads() -> int:
    """Return the usable cores, or fewer under OMP_NUM_THREADS, which joblib sets in workers."""
    cores = cpu_count()  # it knows the limits of a container too
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(asked))) if asked.isdecimal() else cores


class _SerialBlas:
    """Holds BLAS to one thread, since its idle threads would otherwise keep our cores busy.

    The limit is process-wide in most builds, so only the last user lifts it.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.original: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.original = [library.get_num_threads() for library in _blas_libraries()]
            self.users += 1
            _set_blas_threads(repeat(1))  # some builds have a limit for each thread

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                _set_blas_threads(self.original)


def _set_blas_threads(counts: Iterable[int]) -> None:
    """From version 3.8, threadpoolctl obeys only one controlling thread. Here any may be next."""
    for library, count in zip(_blas_libraries(), counts, strict=False):
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=True)


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


_serial_blas = _SerialBlas()


@contextmanager
def thread_pool(n_threads: int | None = None) -> Iterator[None]:
    """Let `parallel_map` use `n_threads` threads. None keeps an enclosing pool, or takes all."""
    if n_threads is None and _pool.get() is not None:
        yield
        return
    size = n_threads or available_threads()
    executor = ThreadPoolExecutor(max(size - 1, 1), "qpsvm", _set_blas_threads, (repeat(1),))
    with _serial_blas, executor:
        token = _pool.set((size, executor))
        try:
            yield
        finally:
            _pool.reset(token)


def parallel_map(task: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """Return `task` of every piece. The caller works too, so Ctrl-C arrives between pieces."""
    current = _pool.get()
    if len(pieces) <= 1 or (current is not None and current[0] == 1):
        return list(map(task, pieces))
    if current is None:
        with thread_pool():
            return parallel_map(task, pieces)
    size, executor = current
    waiting = deque(enumerate(pieces))
    results: dict[int, Result] = {}

    def take() -> tuple[int, Piece] | None:
        """Return the next piece and its position, or None if there are no more."""
        with suppress(IndexError):
            return waiting.popleft()
        return None

    def work() -> None:
        token = _pool.set((1, executor))  # a nested `parallel_map` runs in this thread
        try:
            for position, piece in iter(take, None):
                results[position] = task(piece)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too
            _pool.reset(token)

    started = [executor.submit(work) for _ in range(min(size, len(pieces)) - 1)]
    work()
    for future in started:
        future.result()  # waits, and raises what the thread raised
    return [results[position] for position in range(len(pieces))]
