"""Where a stored row and a fresh run of it disagree, and whether another machine could explain it.

Rounding differs between processors. That may end a solver some iterations sooner or later, and its
error may then differ by any factor. But after equally many iterations the two must be alike.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import numpy as np

from qpsvm.solvers.request import NATIVE
from qpsvm.studies.run.job import Difference, Row, changed
from qpsvm.studies.yardstick import model_error

# Scaling rounds differently on other machines, which moves the optimum by far less than this.
BRACKET_SLACK = 1e-10
# A certified run may miss its tolerance by this factor elsewhere. Other rounding can stop a solver
# an iteration sooner, and one iteration of an interior-point method is worth about a digit.
MARGIN = 10
# After equally many iterations, errors are nearly always within the first factor of each other. A
# solver at the end of its precision may be off by the second.
USUAL_FACTOR, LARGEST_FACTOR = 2, 30
ROUNDING_LEVEL = 1e-11  # errors below this are all alike
_FEW = 5  # iterations or support vectors that any two counts may differ by
_EXCUSES = ("time_limit", "memory_limit", "iteration_limit")
_SETTINGS = (
    "kernel_check",
    "solver_polish",
    "got_tolerance",
    "got_iteration_limit",
    "got_time_limit",
)
_PACKAGES = {"svc": "scikit-learn", "libsvm": "scikit-learn", "liblinear": "scikit-learn"}
_PACKAGES |= {"highs": "highspy", "proxqp": "proxsuite"}


class ScoreRule(NamedTuple):
    """How far a held-out score may move."""

    name: str  # "accuracy" or "rmse"
    tolerance: float
    unit: float  # 1 for accuracy; an error has the targets' units

    def allows(self, was: float, now: float, error: float = 0.0) -> bool:
        """Two answers that stopped in different places may differ by their `error` as well."""
        return abs(was - now) <= (self.tolerance + 1e-12 + min(error, 1.0)) * self.unit


def differences(stored: Row, again: Row, score: ScoreRule) -> Iterator[Difference]:
    """Yield what differs, the gravest first."""
    (low, high), (new_low, new_high) = bracket(stored), bracket(again)
    if max(low, new_low) > min(high, new_high):
        was, now = f"[{low:.12g}, {high:.12g}]", f"[{new_low:.12g}, {new_high:.12g}]"
        yield Difference(f"the optimum was in {was}, and is now in {now}", True)
    elif stored["status"] == "optimal" and _is_lost(again, stored):
        why = again.get("message") or f"its error is {final_error(again):.2g}"
        yield Difference(f"it was certified, and is now {again['status']}: {why}", True)
    if "raw_error" in stored and "raw_error" in again:
        yield from _in_answers(stored, again, score)
        yield from _in_settings(stored, again)
    yield from _in_paths(stored, again, score)


def _in_answers(stored: Row, again: Row, score: ScoreRule) -> Iterator[Difference]:
    same_code = _is_same_code(stored, again)
    same_gap = math.isclose(stored["raw_gap"], again["raw_gap"], rel_tol=1e-9)
    is_same_answer = same_gap and again["raw_gap"] > ROUNDING_LEVEL
    same_count = stored.get("iterations", 0) == again.get("iterations", 0) or is_same_answer
    if not same_count and "time_limit" in (stored["status"], again["status"]):
        return  # the clock chose these answers
    both_certified = stored["status"] == again["status"] == "optimal"
    error = 0.0 if same_count or both_certified else max(final_error(stored), final_error(again))
    name = score.name
    if name in again and not score.allows(was := stored.get(name, math.nan), again[name]):
        yield changed(name, stored, again, not score.allows(was, again[name], error))

    for name in ("raw_gap", "polished_gap", "raw_error", "polished_error", "model_error"):
        is_due = name in again and (name in stored or name != "model_error")
        if is_due and (factor := _factor(stored.get(name), again[name])) > USUAL_FACTOR:
            # The gap means the same in every version, so a stored one may never be far better.
            flatters = name.endswith("gap") and stored.get(name, 0.0) < again[name]
            is_far = same_count and factor > LARGEST_FACTOR
            yield changed(name, stored, again, is_far and (same_code or flatters))
    for name in ("iterations", "support"):
        fewer, more = sorted(row.get(name, 0) for row in (stored, again))
        if more > USUAL_FACTOR * fewer + _FEW:
            yield changed(name, stored, again, same_code)
    is_same_run = same_count and math.isclose(stored["raw_gap"], again["raw_gap"], rel_tol=1e-3)
    for name in ("solver_status", "form", "decomposed"):
        if stored.get(name) != again.get(name):
            yield changed(name, stored, again, same_code and is_same_run)


def _in_settings(stored: Row, again: Row) -> Iterator[Difference]:
    """Compare what the solver was handed. Another version may hand over something else."""
    if _is_same_code(stored, again):
        was, now = _settings(stored), _settings(again)
        for name in was | now:
            if was.get(name) != now.get(name):
                yield changed(name, was, now, contradicts=True)


def _settings(row: Row) -> Row:
    options = {f"the option {k}": v for k, v in row.get("options", {}).items() if "time" not in k}
    return options | {name: row.get(name) for name in _SETTINGS}


def _in_paths(stored: Row, again: Row, score: ScoreRule) -> Iterator[Difference]:
    """Hold each stored point against the fresh one of the same iteration, and its neighbours."""
    points, fresh = reached_points(stored, again), again.get("points", [])
    is_function = ":" in stored.get("solver", "")  # its source is known to be the same
    contradicts = is_function or _is_same_code(stored, again)
    if fresh and not stored.get("points", []) and "raw_error" in stored and contradicts:
        yield Difference("its path is missing", _is_same_code(stored, again))
    unreached = len(stored.get("points", [])) - len(points)
    if unreached and "raw_error" in again and again["status"] != "time_limit":
        words = f"the fresh run ends before {unreached} of its path's points"
        yield Difference(words, contradicts and not fresh)
    places = np.searchsorted([p["iteration"] for p in fresh], [p["iteration"] for p in points])
    for name in ("gap", "error", "excess", "model_error", score.name):
        factors = []
        for point, place in zip(points, places.tolist(), strict=True):
            if name not in point or name not in fresh[place]:
                continue
            near = [other[name] for other in fresh[max(place - 1, 0) : place + 2]]
            nearest = min(max(point[name], min(near)), max(near))
            if name == score.name:
                is_off = not score.allows(point[name], nearest)
            else:
                is_off = _factor(point[name], nearest) > LARGEST_FACTOR
                if point["iteration"] == fresh[place]["iteration"]:
                    factors.append(_factor(point[name], fresh[place][name]))
            if is_off:
                change = changed(name, point, fresh[place], contradicts).words
                yield Difference(f"at iteration {point['iteration']}, {change}", contradicts)
                return
        if len(factors) > _FEW and median(factors) > USUAL_FACTOR:
            words = f"its path's {name} is off by a factor of {median(factors):.2g}, in the median"
            yield Difference(words, contradicts)
            return


def reached_points(stored: Row, again: Row) -> list[Row]:
    """Return the stored points that the fresh path got as far as."""
    last = max((point["iteration"] for point in again.get("points", [])), default=-1)
    return [point for point in stored.get("points", []) if point["iteration"] <= last]


def _factor(first: float | None, second: float) -> float:
    """Return how many times one error is the other."""
    if first is None:
        return math.inf
    smaller, larger = sorted(max(abs(error), ROUNDING_LEVEL) for error in (first, second))
    return 1.0 if smaller == larger else larger / smaller


def _is_same_code(stored: Row, again: Row) -> bool:
    """Return whether both runs had the same versions of qpsvm and of the solver."""
    solver = stored.get("solver", "auto")
    names = ["qpsvm"] if solver in NATIVE else ["qpsvm", "cvxpy", _PACKAGES.get(solver, solver)]
    was, now = (row.get("environment", {}).get("packages", {}) for row in (stored, again))
    is_same_program = stored.get("program_hash") == again.get("program_hash")
    return is_same_program and all(was.get(name) == now.get(name) for name in names)


def final_error(row: Row) -> float:
    return row["polished_error"] if "polished_error" in row else row.get("raw_error", math.inf)


def _is_lost(again: Row, stored: Row) -> bool:
    """Return whether a run now fails to certify, by more than the margin and not for a limit."""
    if again["status"] == "iteration_limit" and _is_same_code(stored, again):
        # Other rounding may take a run just past its limit, but leaves it near its tolerance.
        return "iterations" in again and final_error(again) > MARGIN**4 * stored["tolerance"]
    if again["status"] == "optimal" or again["status"] in _EXCUSES:
        return False
    return not final_error(again) <= MARGIN * stored["tolerance"]


def bracket(row: Row) -> tuple[float, float]:
    """Return bounds on the optimum, widened by their rounding."""
    if row.get("status") == "not_separable":  # a margin below m means an objective above 1 / 2m²
        return 0.5 / max(row["margin_bound"], 1e-150) ** 2, math.inf
    if row.get("status") == "trivial":  # the optimum of these machines is -½‖w‖²
        return -0.5 * row["norm_bound"] ** 2, 0.0
    if "dual" not in row:
        return -math.inf, math.inf
    # `rounding` is relative to S, as the gap is.
    scale = row["gap_scale"]
    scale = scale if math.isfinite(scale) else abs(row["dual"])
    slack = scale * (row.get("rounding", 0.0) + BRACKET_SLACK)
    if not math.isfinite(slack):
        return -math.inf, math.inf
    return row["dual"] - slack, row["primal"] + slack


def last_iteration(row: Row) -> int:
    """A run that was killed has only its path."""
    return row.get("iterations") or int(row.get("points", [])[-1]["iteration"])


def with_excess(row: Row, optimum: Row | None) -> Row:
    """Give the answer and its path their distances from the optimum, which a report shows."""
    if optimum is None or not optimum["gap_scale"]:
        return row
    bound, scale = optimum["dual"], optimum["gap_scale"]

    def with_distances(figures: Row, prefix: str = "") -> Row:
        if "primal" in figures:
            figures = figures | {"excess": (figures["primal"] - bound) / scale}
        if f"{prefix}objective" in figures:
            own = figures[f"{prefix}objective"], figures[f"{prefix}infeasibility"]
            # The optimum itself is known only so far.
            error = max(float(model_error(*own, bound, scale)), BRACKET_SLACK)
            figures = figures | {"model_error": error}
        return figures

    row = with_distances(row, "polished_" if "polished_error" in row else "raw_")
    return row | {"points": list(map(with_distances, row["points"]))} if "points" in row else row
