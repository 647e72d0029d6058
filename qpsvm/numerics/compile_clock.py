"""The time that this process has lost for want of compiled code, which no solver is charged for."""

from __future__ import annotations

import threading
import time
from typing import Any

from numba.core import event


class _StoppedClock(event.Listener):
    """Stops `working_time` while any thread interprets a loop, or holds Numba's compiler lock.

    Loading compiled code takes that lock too.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.since = 0.0
        self.seconds = 0.0

    def on_start(self, *_: Any) -> None:
        with self.lock:
            if self.holders == 0:
                self.since = time.perf_counter()
            self.holders += 1

    def on_end(self, *_: Any) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders == 0:
                self.seconds += time.perf_counter() - self.since

    __enter__, __exit__ = on_start, on_end

    def lost_seconds(self) -> float:
        return time.perf_counter() - working_time()


stopped_clock = _StoppedClock()
event.register("numba:compiler_lock", stopped_clock)


def working_time() -> float:
    """Return the reading, in seconds, of a clock that stands still during compilation."""
    with stopped_clock.lock:
        now = stopped_clock.since if stopped_clock.holders else time.perf_counter()
        return now - stopped_clock.seconds
