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
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

import cloudpickle
import psutil

START_SECONDS = 180.0  # for a task's first item: imports, and compilation on a new machine
_POLL_SECONDS = 0.02
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
)


class Stopped(Exception):
    """The worker was ended. `status` is "time_limit", "memory_limit" or "crashed"."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


def hard_cap(time_limit: float) -> float:
    """Return when to kill a solve: one that keeps its limit has had time to certify its point."""
    return 1.25 * time_limit + 2


class Worker:
    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads
        self.process: subprocess.Popen[bytes] | None = None
        self.retired = False
        self.peak_bytes = 0  # growth in resident memory since the last task's first item

    def stream(
        self, task: Callable[..., Iterator[Any]], *arguments: Any, seconds: float, memory: float
    ) -> Iterator[Any]:
        """Yield the task's items. After the first, each must come within `seconds`."""
        message = cloudpickle.dumps((task, arguments))
        process = self.process if self.process and self.process.poll() is None else self._start()
        assert process.stdin is not None
        try:
            with suppress(BrokenPipeError):  # a dead child is found out below
                pickle.dump(message, process.stdin)
                process.stdin.flush()
            monitor, deadline, base = psutil.Process(process.pid), START_SECONDS, None
            self.peak_bytes = 0
            while True:
                kind, item = self._receive(monitor, deadline, base, memory)
                if kind == "end":
                    return
                if kind == "error":
                    raise item
                base, deadline = base or _resident(monitor), seconds
                yield item
        except BaseException:
            self.close()
            raise

    def _receive(
        self, monitor: psutil.Process, seconds: float, base: int | None, memory: float
    ) -> tuple[str, Any]:
        end = time.monotonic() + seconds
        while time.monotonic() < end and not self.retired:
            if base is not None:
                self.peak_bytes = max(self.peak_bytes, _resident(monitor) - base)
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
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from qpsvm.studies.worker import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | limits | paths,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self.inbox: queue.Queue[bytes | None] = queue.Queue()
        forward = (self.process.stdout, self.inbox, lambda: None)
        threading.Thread(target=_forward, args=forward, daemon=True).start()
        return self.process

    def retire(self) -> None:
        """Stop for good. Safe while another thread is waiting on the worker."""
        self.retired = True
        self.close()

    def close(self) -> None:
        process, self.process = self.process, None
        if process is not None:
            process.kill()
            process.wait()
            with suppress(OSError):
                assert process.stdin is not None
                process.stdin.close()


def _resident(monitor: psutil.Process) -> int:
    try:
        return monitor.memory_info().rss
    except psutil.Error:
        return 0


def _forward(pipe: IO[bytes], inbox: queue.Queue[bytes | None], at_end: Callable[[], None]) -> None:
    with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(pipe))
    inbox.put(None)
    at_end()


def serve() -> None:
    """The child's loop. It ends at once when the parent's pipe closes, however the parent died."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a solver prints must not get into the replies
    inbox: queue.Queue[bytes | None] = queue.Queue()
    forward = (sys.stdin.buffer, inbox, lambda: os._exit(0))
    threading.Thread(target=_forward, args=forward, daemon=True).start()

    def send(kind: str, item: Any = None) -> None:
        pickle.dump(cloudpickle.dumps((kind, item)), replies)
        replies.flush()

    for message in iter(inbox.get, None):
        try:
            task, arguments = pickle.loads(message)
            for item in task(*arguments):
                send("item", item)
            send("end")
        except Exception as error:
            send("error", error)
