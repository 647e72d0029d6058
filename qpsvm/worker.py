"""A process that runs solves under a time and memory cap, so that a hang or crash costs one row.

The parent sends a generator function and its arguments. The child sends back what it yields,
which shows that it is alive.
"""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

import cloudpickle
import psutil
from numba.core import event

from qpsvm.numerics.compile_clock import stopped_clock

START_SECONDS = 180.0  # for a task's first item: imports, and compilation on a new machine
_POLL_SECONDS = 0.02
_SLOW_POLL_SECONDS = 0.5  # for what is expensive enough to disturb a timing, like listing processes
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",  # macOS's Accelerate
)
_replies: IO[bytes] | None = None  # in the child, the pipe to the parent


class Stopped(Exception):
    """The worker was ended. `status` is "time_limit", "memory_limit" or "crashed"."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


class Untimed:
    """A task yields this before work that is not the solver's, which then has `START_SECONDS`."""


def hard_cap(time_limit: float) -> float:
    """Return when to kill a solve: one that keeps its limit has had time to certify its point."""
    return 1.25 * time_limit + 2


class ProcessTree:
    """A process with all its descendants.

    A solver may start processes of its own. And in a virtual environment on Windows, the process
    that we start is only a launcher, whose child is the interpreter.
    """

    def __init__(self, pid: int) -> None:
        self.root = psutil.Process(pid)
        self.descendants: list[psutil.Process] = []
        self.refresh()

    def refresh(self) -> None:
        with suppress(psutil.Error):  # once the root is dead, the last list is the best there is
            self.descendants = self.root.children(recursive=True)
        self.listed_at = time.monotonic()

    def resident_bytes(self) -> int:
        if time.monotonic() > self.listed_at + _SLOW_POLL_SECONDS:
            self.refresh()
        total = 0
        for process in (self.root, *self.descendants):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def kill(self) -> None:
        self.refresh()
        for process in (*self.descendants, self.root):
            with suppress(psutil.Error):
                process.kill()


def new_mark() -> dict[str, str]:
    """Return an environment variable that a process hands on to all that it starts."""
    return {f"QPSVM_PROCESS_{uuid.uuid4().hex.upper()}": "1"}


def kill_marked(mark: dict[str, str]) -> None:
    """End every other process that has the mark. One whose parent has ended is in no tree."""
    for process in psutil.process_iter(["environ"]):
        if process.pid != os.getpid() and mark.keys() & (process.info["environ"] or {}).keys():
            with suppress(psutil.Error):
                process.kill()


class Worker:
    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads
        self.process: subprocess.Popen[bytes] | None = None
        self.retired, self.mark = False, new_mark()
        self.peak_bytes = 0  # growth in resident memory since the last task's first item

    def stream(
        self, task: Callable[..., Iterator[Any]], *arguments: Any, seconds: float, memory: float
    ) -> Iterator[Any]:
        """Yield the task's items and notes. Each item after the first is due within `seconds`."""
        message = cloudpickle.dumps((task, arguments))
        process = self.process if self.process and self.process.poll() is None else self._start()
        assert process.stdin is not None
        try:
            with suppress(OSError):  # a dead child is found out below
                pickle.dump(message, process.stdin)
                process.stdin.flush()
            since, allowed, base = time.monotonic(), START_SECONDS, None
            self.peak_bytes = 0
            while True:
                kind, item = self._receive(since, allowed, base, memory)
                if kind == "end":
                    return
                if kind == "error":
                    raise item
                if kind == "compiling":
                    since = time.monotonic() + START_SECONDS * item
                    continue
                if kind == "item":
                    if base is None:
                        self.tree.refresh()
                        base = self.tree.resident_bytes()
                    since = time.monotonic()
                    allowed = max(seconds, START_SECONDS) if item is Untimed else seconds
                yield item
        except BaseException:
            self.close()
            raise

    def _receive(
        self, since: float, seconds: float, base: int | None, memory: float
    ) -> tuple[str, Any]:
        """Wait for the child's next message, and meanwhile watch its memory grow above `base`."""
        while time.monotonic() < since + seconds and not self.retired:
            if base is not None:
                self.peak_bytes = max(self.peak_bytes, self.tree.resident_bytes() - base)
                if self.peak_bytes > memory:
                    raise Stopped("memory_limit", f"stopped at {self.peak_bytes / 1e9:.2g} GB")
            with suppress(queue.Empty):
                if (message := self.inbox.get(timeout=_POLL_SECONDS)) is None:
                    raise Stopped("crashed", "the worker process died")
                return pickle.loads(message)
        raise Stopped("time_limit", f"stopped after {seconds:.3g} s")

    def _start(self) -> subprocess.Popen[bytes]:
        limits = dict.fromkeys(_THREAD_VARIABLES, str(self.threads)) if self.threads else {}
        paths = {"PYTHONPATH": os.pathsep.join(path or os.getcwd() for path in sys.path)}
        program = f"from qpsvm.worker import serve; serve({os.getpid()}, {self.mark})"
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | limits | paths | self.mark,
            # Ctrl-C is for the parent to handle. The first says so on POSIX, the second on Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.tree, self.process = ProcessTree(process.pid), process
        self.inbox: queue.Queue[bytes | None] = queue.Queue()
        threading.Thread(target=_forward, args=(process.stdout, self.inbox), daemon=True).start()
        return process

    def retire(self) -> None:
        """Stop for good. Safe while another thread is waiting on the worker."""
        self.retired = True
        self.close()

    def close(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            self.tree.kill()
            kill_marked(self.mark)
            process.wait()
            with suppress(OSError):
                assert process.stdin is not None
                process.stdin.close()


def _messages(pipe: IO[bytes]) -> Iterator[bytes]:
    """Yield what comes through a pipe, until its other end is closed."""
    with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _forward(pipe: IO[bytes], inbox: queue.Queue[bytes | None]) -> None:
    for message in _messages(pipe):
        inbox.put(message)
    inbox.put(None)


def note(item: Any) -> None:
    """Send the parent an item from inside a solve. Unlike a yielded one, it earns no more time."""
    if _replies is not None:  # `compare` runs some solvers in its own process
        _send("note", item)


def _send(kind: str, item: Any = None) -> None:
    assert _replies is not None, "only a worker process has a parent to send to"
    _replies.write(pickle.dumps(cloudpickle.dumps((kind, item))))  # one write, so any thread may
    _replies.flush()


class _CompileNotice(event.Listener):
    """Tells the parent while code is being compiled. The time cap then starts again."""

    def on_start(self, _: Any) -> None:
        _send("compiling", True)

    def on_end(self, _: Any) -> None:
        _send("compiling", stopped_clock.holders > 0)


def serve(parent: int, mark: dict[str, str]) -> None:
    """The child's loop. It ends when the parent does, however the parent died.

    Nothing reads the pipe while a task runs. On Windows, importing NumPy hangs while another
    thread waits on standard input (https://github.com/numpy/numpy/issues/24290).
    """
    global _replies
    # The pipes get descriptors of their own, so that what a solver reads or prints misses them.
    tasks, _replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    event.register("numba:compiler_lock", _CompileNotice())
    threading.Thread(target=_end_with, args=(parent, mark), daemon=True).start()
    for message in _messages(tasks):
        try:
            task, arguments = pickle.loads(message)
            for item in task(*arguments):
                _send("item", item)
            _send("end")
        except Exception as error:
            _send("error", error)
    kill_marked(mark)
    ProcessTree(os.getpid()).kill()


def _end_with(pid: int, mark: dict[str, str]) -> None:
    """Wait for a process to end, and then end this one with all that it started."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_SLOW_POLL_SECONDS)
    kill_marked(mark)
    ProcessTree(os.getpid()).kill()
