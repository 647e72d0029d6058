"""Convergence paths: how near the optimum a solver was after each amount of work."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm.errors import QPSVMError
from qpsvm.results.answer import Answer
from qpsvm.results.as_answer import as_answer
from qpsvm.studies.run.loaded_problem import LoadedProblem
from qpsvm.studies.run.timing import ReportedIterate, Setup, Trial, timed_trial
from qpsvm.studies.yardstick import model_figures
from qpsvm.worker import Untimed

MOST_BUDGETS = 16  # each is a solve from the start, so a path costs several whole solves

Point = dict[str, Any]


def reported_points(
    iterates: list[ReportedIterate], loaded: LoadedProblem
) -> Generator[Any, None, list[Point]]:
    """Return a function's iterates, certified. One that has diverged has no figures."""
    points = []
    for iterate in iterates:
        yield Untimed
        point = {"iteration": iterate.iteration, "seconds": iterate.seconds, "compile_seconds": 0.0}
        if all(part is None or np.isfinite(np.array(part, float)).all() for part in iterate.answer):
            answer = as_answer(loaded.problem, *iterate.answer)
            points.append(point | _figures(answer, loaded))
    return points


def budget_points(setup: Setup, whole: Trial) -> Generator[Any, None, list[Point]]:
    """Return a path from solves that are cut short, with budgets up to the iterations of `whole`.

    A solver is deterministic for one seed, so each solve ends on an iterate of the whole one.
    Unlike a callback from a compiled loop, this adds nothing to the time that is measured.
    """
    if setup.replay:
        budgets = sorted(setup.replay.iterations - {0})
    else:
        spaced = np.geomspace(1, max(whole.iterations, 1), MOST_BUDGETS + 1)
        budgets = np.unique(spaced.round().astype(int))[:-1].tolist()
    points: list[Point] = []
    for budget in budgets:
        found = yield from _point_at(setup, whole, budget)
        if found is None:
            break
        points += found
    if points and setup.tiers and not setup.replay and setup.loaded.optimum.is_known:
        last = trial_point(whole, setup.loaded)
        for tier in setup.tiers:
            yield from _refine(setup, whole, points, last, tier)
    return points


def _point_at(setup: Setup, whole: Trial, budget: int) -> Generator[Any, None, list[Point] | None]:
    """Return the point after so many iterations, if it has one, or None if no later run will."""
    yield None
    try:
        trial = timed_trial(replace(setup, max_iter=budget))
    except QPSVMError:  # some backends have no point to show after so few iterations
        return []
    if trial.out_of_time or trial.iterations >= whole.iterations:
        return None  # the second means that the budget was not kept
    yield Untimed
    return [trial_point(trial, setup.loaded)]


def _refine(
    setup: Setup, whole: Trial, points: list[Point], last: Point, tier: float
) -> Iterator[Any]:
    """Bisect, until the first point that passes the tier closely follows one that fails."""
    while True:
        path = [*points, last]
        errors = [setup.loaded.model_error(p["objective"], p["infeasibility"]) for p in path]
        if not (first := next((k for k, error in enumerate(errors) if error <= tier), 0)):
            return
        low, high = (path[k]["iteration"] for k in (first - 1, first))
        if is_sharp(low, high):
            return
        found = yield from _point_at(setup, whole, max(round(math.sqrt(low * high)), low + 1))
        if not found or not low < found[0]["iteration"] < high:
            return
        points.insert(first, found[0])


def is_sharp(before: float, after: float) -> bool:
    """Return whether two efforts are so close that either will do for when a tier was met."""
    return after <= 1.1 * before + 1


def trial_point(trial: Trial, loaded: LoadedProblem) -> Point:
    """Return the solver's own answer as a point of its path."""
    effort = {
        "iteration": trial.iterations,
        "seconds": trial.seconds["raw"],
        "compile_seconds": trial.seconds["compile"],
    }
    return effort | _figures(trial.answer, loaded)


def in_order(points: list[Point]) -> list[Point]:
    """Return the points with times that never fall.

    Fewer iterations cannot need more time, and noise only adds to a time. So a point that was
    slower than a later one takes that one's time.
    """
    ordered, later = [], {"seconds": math.inf}
    for point in reversed(points):
        if point["seconds"] > later["seconds"]:
            point = point | {name: later[name] for name in ("seconds", "compile_seconds")}
        ordered.append(later := point)
    return ordered[::-1]


def _figures(answer: Answer, loaded: LoadedProblem) -> Point:
    assessment = loaded.assess(answer)
    certificate = assessment.certificate
    figures = {"primal": assessment.upper_bound, "gap": certificate.gap, "error": certificate.worst}
    return figures | model_figures(assessment, loaded.problem) | loaded.held_out_figure(assessment)
