"""Run a task in a worker process, and keep its median time, peak memory and result."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from typing import Any, NamedTuple

from qpsvm.worker import Stopped, Worker

CAP_SECONDS = 60

# Each library has a process of its own, so that its idle threads and its memory disturb no other.
_workers: dict[str, Worker] = defaultdict(Worker)


class Timing(NamedTuple):
    seconds: float
    megabytes: float = math.nan
    result: Any = None  # the gap reached, NaN if that is unknown, or None if it was stopped

    def __str__(self) -> str:
        if math.isinf(self.seconds):
            return ""
        if self.result is None:
            return f"over {self.seconds:.3g} s"
        gap = "" if math.isnan(self.result) else f", {self.result:.0e}"
        return self.time_and_memory() + gap

    def time_and_memory(self) -> str:
        memory = "" if math.isnan(self.megabytes) else f", {self.megabytes:.0f} MB"
        return f"{self.seconds:.3g} s{memory}"

    def over(self, other: Timing) -> str:
        """Return how many times longer this took, or at least took."""
        if math.isinf(self.seconds):
            return ""
        ratio = self.seconds / other.seconds
        return ("over " if self.result is None else "") + f"{ratio:.{1 if ratio >= 1 else 2}f}×"


ABSENT = Timing(math.inf)


def measure(task: Any, *arguments: Any, cap: float = CAP_SECONDS, process: str = "qpsvm") -> Timing:
    """Return the timing of a task from `tasks`. A run is stopped after `cap` seconds."""
    worker, times = _workers[process], []
    try:
        items = worker.stream(task, *arguments, seconds=cap, memory=math.inf)
        next(items)
        while (item := next(items)) != "judging":
            times.append(item)
        megabytes = worker.peak_bytes / 1e6
        (result,) = items
        return Timing(statistics.median(times), megabytes, result)
    except Stopped as stop:
        if stop.status != "time_limit":
            raise
        return Timing(statistics.median(times), math.nan, math.nan) if times else Timing(cap)


def close_workers() -> None:
    while _workers:
        _workers.popitem()[1].close()
