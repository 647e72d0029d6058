"""Run a task in a fresh worker, and keep its median time, peak memory and result."""

from __future__ import annotations

import math
import os
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import qpsvm
from qpsvm.studies.worker import Stopped, Worker

CAP_SECONDS = 90


class Timing(NamedTuple):
    seconds: float
    megabytes: float = math.nan
    result: Any = None  # the gap reached, or None if it was stopped

    def __str__(self) -> str:
        if self.result is None:
            return f"over {self.seconds:g} s"
        return f"{self.seconds:.3g} s, {self.megabytes:.0f} MB, {self.result:.0e}"

    def over(self, other: Timing) -> str:
        return f"{'over ' * (self.result is None)}{self.seconds / other.seconds:.1f}×"


def measure(task: Any, *arguments: Any, cap: float = CAP_SECONDS) -> Timing:
    worker, times = Worker(), []
    try:
        items = worker.stream(task, *arguments, seconds=cap, memory=math.inf)
        next(items)
        while (item := next(items)) != "judging":
            times.append(item)
        megabytes = worker.peak_bytes / 1e6
        return Timing(statistics.median(times), megabytes, next(items))
    except Stopped as stop:
        if stop.status != "time_limit":
            raise
        return Timing(cap)
    finally:
        worker.close()


def problem(name: str, standard: bool, C: float, gamma: float | None) -> tuple[Any, ...]:
    local = Path(os.environ.get("QPSVM_DATA", "."), name)
    X, y = qpsvm.load_data(local if local.exists() else name)
    X = (X - X.mean(axis=0)) / X.std(axis=0) if standard else X
    kernel = qpsvm.RBF(gamma) if gamma else qpsvm.Linear()
    return X, np.unique(y, return_inverse=True)[1], {"C": float(C), "kernel": kernel}
