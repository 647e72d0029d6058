"""The one way in which `compare` and studies time a solver.

A *trial* is one solve from nothing, with the clock read by phase. A run repeats it and reports the
median. Certifying an answer, and copying the iterates of a user's function, are not on the clock.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Generator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from qpsvm.numerics.compile_clock import working_time
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem
from qpsvm.results.answer import Answer
from qpsvm.results.solution import Solution
from qpsvm.solvers.custom import call_solver
from qpsvm.solvers.request import NATIVE, SEEDED
from qpsvm.solvers.run import IterateStep, Run, new_run
from qpsvm.studies.run.contestants import BASELINES, solve_by_scikit_learn
from qpsvm.studies.run.loaded_problem import LoadedProblem
from qpsvm.studies.run.users_files import Code
from qpsvm.studies.spec.records import Contestant

WARM_UP_SECONDS = 1.0  # a first run shorter than this is thrown away; a longer one hardly gains
# A reported iterate is kept once the count of reports, or the time, has grown by this factor. So an
# effort read from a path is at most a tenth late, and a path has at most a few hundred points.
_COUNT_GROWTH, _TIME_GROWTH = 1.05, 1.1
# A wait of fewer seconds than this keeps no iterate, so that each run keeps the same ones.
_CLOCK_NOISE = 0.05
_RAW_PHASES = "presolve", "kernel", "compile", "solver"


class Replay(NamedTuple):
    """Where a stored path has its points, so that a new one can be compared with it."""

    iterations: frozenset[int]
    last: float = math.inf  # where to stop a function that the clock stopped


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup:
    """A solver on a problem, and when it is to stop."""

    loaded: LoadedProblem
    contestant: Contestant
    tolerance: float
    settings: dict[str, Any]  # the limits, the repeats and the seed. A limit may be None
    code: Code = field(default_factory=Code)
    function: Any = None  # a user's, or a `Program`, if the contestant is one
    max_iter: int | None = None
    tiers: Sequence[float] = ()  # where a path needs its points close together
    replay: Replay | None = None  # of a stored row that is being verified


class ReportedIterate(NamedTuple):
    """A step that a function reported, and when."""

    number: int  # of the call to `report`, from 1
    iteration: int
    seconds: float
    answer: Answer


@dataclass(frozen=True, eq=False)
class Trial:
    """One timed solve."""

    answer: Answer  # the solver's own
    solution: Solution | None  # that answer as qpsvm finished it; None if it has no α
    seconds: dict[str, float]  # of each phase, and in all for the "raw" and "polished" answers
    out_of_time: bool
    iterates: list[ReportedIterate]
    iterations: int
    cpu_seconds: float  # of the processor, for the raw answer


# It is told the solver's options, as a dict, and each `ReportedIterate`.
Listener = Callable[[Any], None]


def _ignore(item: Any) -> None:
    pass


def timed_trials(setup: Setup, listener: Listener) -> Generator[None, None, list[Trial]]:
    """Return the trials that count. Yield before each solve, so that each has its own time cap.

    Our code and the backends are compiled beforehand. A user's function may compile for any
    length of time on its first call, so that call never counts.
    """
    yield None
    is_function = callable(setup.function)
    first = timed_trial(setup, listener, only_to_warm_up=is_function)
    is_long = first.seconds["raw"] > WARM_UP_SECONDS or first.out_of_time
    trials = [first] if is_long and not is_function else []
    while len(trials) < setup.settings["repeats"] and not (trials and trials[-1].out_of_time):
        yield None
        trials.append(timed_trial(setup, listener if is_function else _ignore))
    return trials


def timed_trial(setup: Setup, listener: Listener = _ignore, only_to_warm_up: bool = False) -> Trial:
    """Solve once, with nothing left over from an earlier solve."""
    entry = setup.contestant
    settings = setup.settings
    problem = setup.loaded.problem.without_cache()
    memory = settings["memory_limit_gb"] and settings["memory_limit_gb"] * 1e9
    run = new_run(setup.tolerance, settings["time_limit"], setup.max_iter, memory, entry.options)
    run.seed, run.record_options = int(settings["seed"]), _first_call_only(listener)
    run.should_stop_at = path = _PathRecorder(run, listener, only_to_warm_up, setup.replay)
    run.cpu_seconds = dict.fromkeys(run.seconds, 0.0)
    switches = entry.form, entry.presolve, entry.decompose, entry.polish
    solution: Solution | None
    if setup.function is None and entry.solver not in BASELINES:
        if entry.solver in NATIVE:
            seed = {"seed": run.seed} | entry.options if entry.solver in SEEDED else {}
            run.record_options({"tol": run.tol, "time_limit": run.time_limit} | seed)
        answer = (solution := execute(problem, entry.solver, run, *switches)).proposal
    else:
        answer = _external_answer(setup.function, problem, run)
        solution = None if answer.alpha is None else execute(problem, answer, run, *switches)
        run.seconds["presolve"] = run.cpu_seconds["presolve"] = 0.0  # it took the problem as it is
    seconds = dict(run.seconds)
    seconds["raw"] = sum(seconds[name] for name in _RAW_PHASES)
    seconds["polished"] = seconds["raw"] + seconds["polish"]
    cpu_seconds = sum(run.cpu_seconds[name] for name in _RAW_PHASES)
    outcome = _is_out_of_time(run), path.iterates, run.iterations
    return Trial(answer, solution, seconds, *outcome, cpu_seconds)


def _external_answer(function: Any, problem: BaseProblem, run: Run) -> Answer:
    if function is None:
        return solve_by_scikit_learn(problem, run)
    if callable(function):
        return call_solver(function, problem, run)
    return function.solve(problem, run)


def _is_out_of_time(run: Run) -> bool:
    """The phase "certificate" holds all work that is not the solver's, so it does not count."""
    return run.seconds_left + run.seconds["certificate"] <= 0


def _first_call_only(listener: Listener) -> Listener:
    """Return a listener that passes on the first options that it is told, as plain values.

    A decomposed backend is called for every block, and reporting each call would slow it down.
    """
    waiting = [listener]

    def tell(options: Any) -> None:
        if waiting:
            waiting.pop()(json.loads(json.dumps(options, default=repr)))

    return tell


@dataclass
class _PathRecorder:
    """Keeps some of the steps that a function reports, and stops it at the time limit."""

    run: Run
    listener: Listener
    only_to_warm_up: bool
    replay: Replay | None
    iterates: list[ReportedIterate] = field(default_factory=list)
    reports: int = 0

    def __call__(self, step: IterateStep) -> bool:
        """Return whether the function is to stop, with this step as its answer."""
        run, kept = self.run, self.iterates
        seconds = working_time() - run.started - run.seconds["certificate"]
        self.reports, run.iterations = self.reports + 1, step.iteration
        is_warm = bool(kept) and seconds > kept[0].seconds + WARM_UP_SECONDS
        if _is_out_of_time(run) or (self.only_to_warm_up and is_warm):
            return True
        if not kept or self._is_worth_keeping(step.iteration, seconds):
            with run.phase("certificate"):
                copy = Answer(*deepcopy(tuple(step.iterate)))
                kept.append(ReportedIterate(self.reports, step.iteration, seconds, copy))
                self.listener(kept[-1])
        return self.replay is not None and step.iteration >= self.replay.last

    def _is_worth_keeping(self, iteration: int, seconds: float) -> bool:
        last = self.iterates[-1]
        if self.replay:
            return iteration in self.replay.iterations and iteration > last.iteration
        is_late = seconds >= max(_TIME_GROWTH * last.seconds, last.seconds + _CLOCK_NOISE)
        return is_late or self.reports >= _COUNT_GROWTH * last.number
