"""The one way in which `compare` and studies time a solver."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from qpsvm.numerics.compile_clock import working_time
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem
from qpsvm.results.solution import Solution
from qpsvm.solvers.custom import name_of
from qpsvm.solvers.request import NATIVE, SEEDED, Solver
from qpsvm.solvers.run import Run, new_run
from qpsvm.studies.run.contestants import BASELINES, ScikitLearn
from qpsvm.studies.run.programs import Program

WARM_UP_SECONDS = 1.0  # a first run shorter than this is thrown away; a longer one hardly gains
# A reported iterate is kept once the time or the count of reports has grown by this factor. So a
# time read from a path is at most a tenth late, and a path has at most a few hundred points.
_TIME_GROWTH, _COUNT_GROWTH = 1.1, 1.25


class Replay(NamedTuple):
    """Where a stored path has its points, so that a new one can be compared with it."""

    iterations: frozenset[int]
    last: int | None = None  # where to stop a function that the clock stopped


@dataclass(frozen=True)
class Setup:
    """A solver, how it is given the problem, and when it is to stop."""

    solver: Solver
    tol: float
    time_limit: float | None
    form: str = "auto"
    presolve: bool = False
    decompose: bool | str = False
    polish: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    max_iter: int | None = None
    memory_limit: float | None = None
    seed: int = 0
    replay: Replay | None = None


class ReportedIterate(NamedTuple):
    """A point that a function reported."""

    number: int  # of the call to `report`, from 1
    iteration: int
    seconds: float
    point: tuple[Any, Any, Any]  # α, b and w


@dataclass(frozen=True, eq=False)
class Trial:
    """One timed solve."""

    solution: Solution
    seconds: dict[str, float]  # of each phase, and in all for the "raw" and "polished" answers
    primal_only: bool  # the solver gave no α, so only the solution's raw w and b mean anything
    out_of_time: bool
    iterates: list[ReportedIterate]
    iterations: int | None  # None if the solver does not say


# It is told the solver's options, as a dict, and each `ReportedIterate`.
Listener = Callable[[Any], None]


def _ignore(item: Any) -> None:
    pass


def timed_trials(
    problem: BaseProblem, setup: Setup, repeats: int, listener: Listener
) -> Generator[None, None, list[Trial]]:
    """Return the trials that count. Yield before each solve, so that each has its own time cap.

    Our code and the backends are compiled beforehand. A user's function may compile for any
    length of time on its first call, so that call never counts.
    """
    yield None
    is_function = callable(setup.solver) and not isinstance(setup.solver, Program)
    first = timed_trial(problem, setup, listener, only_to_warm_up=is_function)
    is_long = first.seconds["raw"] > WARM_UP_SECONDS or first.out_of_time
    trials = [first] if is_long and not is_function else []
    while len(trials) < repeats and not (trials and trials[-1].out_of_time):
        yield None
        trials.append(timed_trial(problem, setup, listener if is_function else _ignore))
    return trials


def timed_trial(
    problem: BaseProblem, setup: Setup, listener: Listener = _ignore, only_to_warm_up: bool = False
) -> Trial:
    """Solve once, with nothing left over from an earlier solve."""
    run = new_run(setup.tol, setup.time_limit, setup.max_iter, setup.memory_limit, setup.options)
    run.seed, run.record_options = setup.seed, _first_call_only(listener)
    solver, polish = setup.solver, setup.polish
    watch = _Watch(run, listener, only_to_warm_up, setup.replay)
    outsider: ScikitLearn | Program | None = None  # these say for themselves how they ended
    if isinstance(solver, Program):
        outsider = solver
        settings = {"tol": run.tol, "seed": run.seed, "time_limit": run.time_limit}
        run.record_options(solver.values(problem, **settings | run.options))
        solver = _timed_by_itself(solver, run)
    elif callable(solver):
        solver, run.report = watch.around(solver), watch.report
    elif solver in BASELINES:
        solver = outsider = ScikitLearn(problem, run.record_options)
        polish = polish and not outsider.primal_only  # the polish needs an α
        if setup.max_iter is not None:
            run.options["max_iter"] = setup.max_iter
    elif solver in NATIVE:
        seed = {"seed": setup.seed} | setup.options if solver in SEEDED else {}
        run.record_options({"tol": setup.tol, "time_limit": setup.time_limit} | seed)

    switches = setup.form, setup.presolve, setup.decompose, polish
    solution = execute(problem.without_cache(), solver, run, *switches)

    primal_only = watch.primal_only
    if outsider is not None:
        primal_only = outsider.primal_only
        raw = replace(solution.raw, status=outsider.status)
        stats = replace(solution.stats, iterations=outsider.iterations)
        solution = replace(solution, raw=raw, stats=stats)
    elif callable(solver):
        solution = replace(solution, stats=replace(solution.stats, iterations=watch.iteration))
    seconds = run.seconds | {"solver": run.seconds["solver"] - watch.paused}
    if isinstance(outsider, Program):
        seconds |= {"presolve": 0.0, "solver": outsider.seconds}
    if primal_only:  # its own w is judged, so it is not charged for a polish
        seconds["polish"] = 0.0
    seconds["raw"] = sum(seconds[name] for name in ("presolve", "kernel", "compile", "solver"))
    seconds["polished"] = seconds["raw"] + seconds["polish"]
    out_of_time = run.seconds_left + seconds["certificate"] <= 0 or watch.ran_out_of_time
    iterations = solution.stats.iterations or (0 if setup.solver in NATIVE else None)
    return Trial(solution, seconds, primal_only, out_of_time, watch.iterates, iterations)


def _timed_by_itself(program: Program, run: Run) -> Callable[..., Any]:
    """Return the program as a function whose time limit leaves out the reading of its model."""

    @wraps(program.__call__)
    def call(problem: BaseProblem, **arguments: Any) -> Any:
        answer = program(problem, **arguments)
        run.started = working_time() - program.seconds
        return answer

    return call


def _first_call_only(listener: Listener) -> Listener:
    """Return a listener that passes on the first options that it is told, as plain values.

    A decomposed backend is called for every block, and telling each would be on its clock.
    """
    waiting = [listener]

    def tell(options: Any) -> None:
        if waiting:
            waiting.pop()(json.loads(json.dumps(options, default=repr)))

    return tell


class _Enough(BaseException):
    """Ends a function from inside `report`. Its own `except Exception` does not catch this."""


class _Watch:
    """Follows a user's function: keeps what it reports, and stops it at the time limit."""

    def __init__(
        self, run: Run, listener: Listener, only_to_warm_up: bool, replay: Replay | None
    ) -> None:
        self.replay = replay
        self.run, self.listener, self.only_to_warm_up = run, listener, only_to_warm_up
        self.iterates: list[ReportedIterate] = []
        self.reports = self.iteration = 0
        self.started = 0.0
        self.paused = 0.0  # seconds spent on keeping iterates, which are not the function's
        self.primal_only = self.ran_out_of_time = False

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return the function with a missing α replaced, so that its w and b can be judged."""

        @wraps(function, assigned=())
        def call(problem: BaseProblem, **arguments: Any) -> Any:
            recording = time.perf_counter()
            self.run.record_options({k: v for k, v in arguments.items() if k != "report"})
            self._pause_since(recording)
            self.started = working_time() - self.paused
            try:
                result = function(problem, **arguments)
            except _Enough as stop:
                result = stop.args
            has_w = isinstance(result, tuple | list) and len(result) == 3 and result[2] is not None
            if has_w and result[0] is None:
                self.primal_only = True
                return np.zeros(problem.dual.n_variables), *result[1:]
            return result

        call.__name__ = name_of(function)
        return call

    def report(
        self, alpha: Any, b: Any = None, w: Any = None, iteration: int | None = None
    ) -> None:
        """Keep a copy of an iterate, off the clock. The last one is the answer if time is up."""
        seconds = working_time() - self.started - self.paused
        self.reports += 1
        self.iteration = self.reports if iteration is None else int(iteration)
        if self.run.seconds_left <= 0:
            self.ran_out_of_time = True
            raise _Enough(alpha, b, w)
        is_warm = self.iterates and seconds > self.iterates[0].seconds + WARM_UP_SECONDS
        if self.only_to_warm_up and is_warm:
            raise _Enough(alpha, b, w)
        if self._is_due(seconds):
            copying = time.perf_counter()
            alpha, b, w = (None if v is None else np.array(v, dtype=float) for v in (alpha, b, w))
            self.iterates.append(
                ReportedIterate(self.reports, self.iteration, seconds, (alpha, b, w))
            )
            self.listener(self.iterates[-1])
            self._pause_since(copying)
        if self.replay and self.replay.last is not None and self.iteration >= self.replay.last:
            raise _Enough(alpha, b, w)

    def _is_due(self, seconds: float) -> bool:
        """Return whether to keep the iterate that was just reported."""
        if not self.iterates:
            return True
        last = self.iterates[-1]
        if self.replay:
            return self.iteration in self.replay.iterations and self.iteration > last.iteration
        return seconds >= _TIME_GROWTH * last.seconds or self.reports >= _COUNT_GROWTH * last.number

    def _pause_since(self, moment: float) -> None:
        pause = time.perf_counter() - moment
        self.paused += pause
        self.run.started += pause
