"""What every solver is given besides the data, and the record of its steps."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

from qpsvm.numerics import memory
from qpsvm.numerics.arrays import positive
from qpsvm.numerics.compile_clock import working_time
from qpsvm.reporting.progress import Progress
from qpsvm.results.answer import Answer
from qpsvm.results.status import Stats, Status

PHASES = ("presolve", "kernel", "compile", "solver", "polish", "certificate")


class SMOStep(NamedTuple):
    """For traces: β rose at variable i and fell at j. None stands for a step with no partner."""

    i: int | None
    j: int | None
    step: float
    alpha_i: float  # after the step
    alpha_j: float


class IterateStep(NamedTuple):
    """For traces: an iterate of any other solver."""

    iteration: int
    iterate: Answer
    mu: float | None = None  # the interior-point method's barrier parameter
    numbers: Any = None  # what else a user's function reported, by name


class _Phase:
    """Each clock has its own record of seconds by phase."""

    def __init__(
        self, name: str, clocks: list[tuple[Callable[[], float], dict[str, float]]]
    ) -> None:
        self.name, self.clocks = name, clocks

    def __enter__(self) -> None:
        self.starts = [now() - sum(seconds.values()) for now, seconds in self.clocks]

    def __exit__(self, *_: object) -> None:
        for (now, seconds), start in zip(self.clocks, self.starts, strict=True):
            seconds[self.name] += now() - sum(seconds.values()) - start


@dataclass
class Run:
    """The limits of one solve, and the record of what it has spent."""

    tol: float = 1e-8
    time_limit: float | None = None
    max_iter: int | None = None
    memory_limit: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    callback: Callable[[Progress], None] | None = None
    # Called with a hard margin's iterate that is slow to separate; raises if nothing can.
    check_separability: Callable[..., None] = lambda alpha, force=False: None
    trace: list[Any] | None = None  # receives an `SMOStep` or `IterateStep` for each step
    # Sees each step that a user's function reports. If it says so, that step is the answer.
    should_stop_at: Callable[[IterateStep], bool] = lambda step: False
    record_options: Callable[[dict[str, Any]], None] = lambda options: None  # sees a backend's
    polish: bool = True  # otherwise a backend's own polish is off too
    seed: int = 0

    iterations: int = 0
    cache_bytes: float = 0.0  # the part of the memory limit that the kernel's cache has taken
    seconds_per_support_vector: float = 0.0  # in the certificate, if that has been measured
    reserved_seconds: float = 0.0  # the part of the time limit that is kept for the certificate
    polish_rounds: int = 0
    decomposed: bool = False
    solvers: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    cpu_seconds: dict[str, float] = field(default_factory=dict)  # by phase, if a study asks
    started: float = field(default_factory=working_time)

    @property
    def seconds_left(self) -> float:
        """The time that remains. Compiling our own loops, on a first run, is not counted."""
        if self.time_limit is None:
            return math.inf
        return self.time_limit - self.reserved_seconds - (working_time() - self.started)

    def reserve_certificate(self, n_support: float) -> None:
        """Keep time to certify a model with this many support vectors whose rows are not cached."""
        seconds = n_support * self.seconds_per_support_vector
        self.reserved_seconds = max(self.reserved_seconds, seconds)

    def iterations_left(self, default: int) -> int:
        return default if self.max_iter is None else self.max_iter - self.iterations

    def limit_reached(self) -> Status | None:
        """Return the limit set by the user that has run out, if one has."""
        if self.seconds_left <= 0:
            return Status.TIME_LIMIT
        return Status.ITERATION_LIMIT if self.iterations_left(1) <= 0 else None

    def use(self, solver: str) -> None:
        """Record that `solver` has a part in the answer."""
        if solver not in self.solvers:
            self.solvers.append(solver)

    def stats(self, form: str) -> Stats:
        solvers = "+".join(self.solvers) or "none"
        return Stats(
            solvers, form, self.decomposed, self.iterations, self.polish_rounds, self.seconds
        )

    def report_progress(self, error: float) -> None:
        if self.callback is not None:
            seconds = working_time() - self.started
            self.callback(Progress("+".join(self.solvers), self.iterations, seconds, error))

    def phase(self, name: str) -> _Phase:
        """Return a context that adds its time to `name`, less what inner phases claim."""
        processor = [(time.process_time, self.cpu_seconds)] if self.cpu_seconds else []
        return _Phase(name, [(working_time, self.seconds), *processor])

    def fits(self, size: float) -> bool:
        """Return whether `size` bytes are within the memory limit."""
        return size <= memory.available_bytes(size, self.memory_limit, self.cache_bytes)

    def reserve(self, size: float, what: str, way_round: str) -> None:
        """Refuse work that needs `size` bytes, if that is beyond the memory limit."""
        memory.reserve(size, what, way_round, self.memory_limit, self.cache_bytes)


def new_run(
    tol: float,
    time_limit: float | None = None,
    max_iter: int | None = None,
    memory_limit: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> Run:
    """Return a run with the user's limits, or say which is wrong."""
    if not positive(tol, "tol") < 1:
        raise ValueError(f"tol is a relative gap, so it must be below 1, not {tol!r}")
    return Run(
        float(tol),
        None if time_limit is None else positive(time_limit, "time_limit", infinite=True),
        as_count(max_iter, "max_iter"),
        None if memory_limit is None else positive(memory_limit, "memory_limit", infinite=True),
        dict(options or {}),
    )


def as_count(value: Any, name: str) -> int | None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
        raise ValueError(f"{name} must be a whole number from 1 up, or None, not {value!r}")
    return None if value is None else int(value)
