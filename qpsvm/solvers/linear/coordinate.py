"""Dual coordinate ascent for explicit features (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).

It keeps w = Σ βᵢxᵢ, so one variable's gradient costs one inner product, and no kernel value is ever
formed. Each step moves one variable to the top of its parabola, or to the edge of the box.

A single variable cannot move under an equality. So each group's equality goes into an augmented
Lagrangian: the objective loses b·e + ½·penalty·e², where e = Σβ - total is the group's excess, and
after each pass b grows by penalty·e (Hestenes, 1969; Powell, 1969).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qpsvm.certificate.gap import estimated_gap
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Vector, read_only, squared_norms
from qpsvm.numerics.compilation import compiled, inlined, reordered
from qpsvm.numerics.rows import add_row, prefetch_row, row_dot
from qpsvm.numerics.simd import prefetch
from qpsvm.numerics.sums import Table, as_table
from qpsvm.problems.dual import Dual
from qpsvm.results.answer import Answer, Origin
from qpsvm.results.status import Status
from qpsvm.solvers.linear.conjugate_gradient import newton_direction
from qpsvm.solvers.run import IterateStep, Run

_PENALTY = 0.1  # of the mean ‖x‖²: enough to move b quickly, and too little to slow the steps
_FIRST_TOLERANCE = 0.1  # LIBLINEAR stops here
_TIGHTENING = 0.01  # a larger leap would solve precisely for a set of variables that is still wrong
_NEARLY_SETTLED = 1e-2  # below this violation few variables still reach or leave a bound
_CACHED_ENTRIES = 2**19  # a smaller table stays in the processor's cache
_VISITS_AHEAD = 4  # these last about as long as a read from main memory
_ENTRIES_PER_CALL = 2**25  # between looks at the clock and at Ctrl-C: about 50 ms


class _Variables(NamedTuple):
    """The dual, in the plain arrays that a compiled loop takes."""

    row: Indices
    group: Indices
    target: Vector
    lower: Vector
    upper: Vector
    ridge: Vector
    curvature: Vector  # of the augmented Lagrangian along each coordinate
    penalty: float


class _State(NamedTuple):
    beta: Vector
    w: Vector
    offsets: Vector  # b for each group
    excess: Vector
    order: Indices  # a permutation of the variables, with the active ones first
    random: np.ndarray  # the state of the generator that shuffles them


def coordinate_ascent(
    dual: Dual,
    run: Run,
    start: Answer | None,
    give_up: Callable[[float, float, int], bool],
    seed: int = 0,
) -> Answer:
    """Ascend until the gap is small, or until `give_up(passes, violation, free variables)`.

    An iteration is a visit to one variable, and a pass is as many visits as there are variables.
    """
    run.use("coordinate")
    table, variables = as_table(dual.features), _variables_of(dual)
    state = _initial_state(dual, variables, dual.start() if start is None else start.alpha)
    state.random[0] = seed
    n, first_iteration = dual.n_variables, run.iterations
    batch = _ENTRIES_PER_CALL // (dual.features.size // dual.n_rows + 20)
    batch = batch if run.trace is None else n  # a trace has a row for each pass
    # More free variables than features make their system singular, unless there is a ridge.
    most_free = n if dual.has_ridge else dual.features.shape[1]
    tolerance, n_active, violation = _FIRST_TOLERANCE, n, math.inf
    while True:
        scale = _decision_scale(dual, state)
        goal = max(tolerance * scale, 16 * UNIT_ROUNDOFF * max(scale, abs(state.offsets).max()))
        last_visit = run.iterations_left(batch + n)
        most = min(batch, 5 * n_active + 10**4, last_visit)
        visits, n_active, violation = _take_passes(
            table, variables, state, n_active, violation, goal, most, last_visit
        )
        run.iterations += visits
        run.report_progress(violation)
        if run.trace is not None:
            run.trace.append(IterateStep(math.ceil(run.iterations / n), _answer(dual, state, "")))
        converged_to_goal = violation <= goal and n_active == n
        if limit := run.limit_reached():
            return _answer(dual, state, str(limit), limit)
        n_free = int(dual.constraints.is_free(abs(state.beta)).sum())
        # While the shrunk variables are unchecked, the violation may be as large as it last was.
        checked = (
            violation / scale
            if converged_to_goal
            else max(violation / scale, tolerance / _TIGHTENING)
        )
        if give_up((run.iterations - first_iteration) / n, checked, n_free):
            return _answer(dual, state, "handed over")
        if violation > dual.hopeless_shortfall and run.iterations >= 20 * n:
            run.check_separability(abs(state.beta))
        if goal < violation <= _NEARLY_SETTLED * scale and 0 < n_free <= most_free:
            run.iterations += _conjugate_gradient_step(dual, variables, state) * n_free
        if converged_to_goal:
            # The gap falls about as fast as the violation, so it is of no interest until then.
            if tolerance <= 1e4 * run.tol:
                answer = _answer(dual, state, "converged", converged=True)
                if (gap := estimated_gap(dual, answer.alpha, answer.scores)) <= run.tol / 2:
                    return answer
                if goal > tolerance * scale:  # it is down to rounding
                    return _answer(dual, state, "stalled")
                tolerance = violation / scale * float(np.clip(run.tol / 4 / gap, _TIGHTENING, 0.5))
            else:
                tolerance *= _TIGHTENING


@compiled
def _take_passes(
    X: Table,
    dual: _Variables,
    state: _State,
    n_active: int,
    violation: float,
    goal: float,
    most: int,
    last_visit: int,
) -> tuple[int, int, float]:
    """Pass over the active variables until all of them meet `goal`, or `most` visits are made.

    A pass is finished, unless that would go beyond `last_visit`.
    Return the visits, the count of active variables, and the largest violation of the last pass.
    """
    beta, w, offsets, excess, order, random = state
    visits, everyone = 0, len(order)
    while visits < most:
        was_everyone, previous, violation, position = n_active == everyone, violation, 0.0, 0
        _shuffle(order, n_active, random)
        while position < n_active and visits < last_visit:
            if len(X.values) > _CACHED_ENTRIES and position + 2 * _VISITS_AHEAD < n_active:
                _prefetch_variable(dual, beta, order[position + 2 * _VISITS_AHEAD])
                prefetch_row(X, dual.row[order[position + _VISITS_AHEAD]])
            i, visits = order[position], visits + 1
            group = dual.group[i]
            gradient = dual.target[i] - row_dot(X, dual.row[i], w) - dual.ridge[i] * beta[i]
            gradient -= offsets[group] + dual.penalty * excess[group]
            if beta[i] == (dual.upper[i] if gradient > 0 else dual.lower[i]):
                if abs(gradient) > previous:  # it presses hard against its bound, so shrink it
                    n_active -= 1
                    _swap(order, position, n_active)
                    continue
            else:
                violation = max(violation, abs(gradient))
                moved = min(
                    max(beta[i] + gradient / dual.curvature[i], dual.lower[i]), dual.upper[i]
                )
                add_row(X, dual.row[i], moved - beta[i], w)
                excess[group] += moved - beta[i]
                beta[i] = moved
            position += 1
        if position < n_active:
            return visits, n_active, max(previous, violation, 2 * goal)
        if violation <= goal:
            n_active = everyone  # check the shrunk variables too
        for group in range(len(offsets)):
            offsets[group] += dual.penalty * excess[group]
            violation = max(violation, dual.penalty * abs(excess[group]))
        if violation <= goal and was_everyone:
            return visits, everyone, violation
    return visits, n_active, max(violation, 2 * goal)


@inlined
def _prefetch_variable(dual: _Variables, beta: Vector, i: int) -> None:
    """Variables come in random order, so each visit would otherwise begin by waiting for memory."""
    prefetch(beta, i, 1)
    for indices in (dual.row, dual.group):
        prefetch(indices, i, 1)
    for values in (dual.target, dual.lower, dual.upper, dual.ridge, dual.curvature):
        prefetch(values, i, 1)


@reordered
def _shuffle(order: Indices, count: int, random: np.ndarray) -> None:
    for position in range(count):
        _swap(order, position, position + _random_below(random, count - position))


@reordered
def _swap(order: Indices, first: int, second: int) -> None:
    order[first], order[second] = order[second], order[first]


@reordered
def _random_below(random: np.ndarray, count: int) -> int:
    """Step Knuth's 64-bit linear congruential generator, and scale its high bits to [0, count)."""
    random[0] = random[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.intp(((random[0] >> np.uint64(33)) * np.uint64(count)) >> np.uint64(31))  # type: ignore[return-value]


def _conjugate_gradient_step(dual: Dual, variables: _Variables, state: _State) -> int:
    """Move all the free variables at once, if that raises the dual. Return the passes it took."""
    free = np.flatnonzero(dual.constraints.is_free(abs(state.beta)))
    X, beta, ridge = dual.features[dual.row[free]], state.beta[free], dual.ridge[free]
    lower, upper, group = variables.lower[free], variables.upper[free], variables.group[free]
    gradient = dual.target[free] - X @ state.w - ridge * beta - state.offsets[group]
    indicators, room = dual.constraints.indicators[:, free], np.minimum(beta - lower, upper - beta)
    direction, passes = newton_direction(X, ridge, gradient, group, len(dual.totals), room)
    for length in (1.0, 0.5, 0.25):
        moved = np.clip(beta + length * direction, lower, upper)
        change = moved - beta
        w_change, excess = change @ X, state.excess + np.bincount(group, change, len(state.excess))
        penalty_change = variables.penalty * (excess @ excess - state.excess @ state.excess)
        if 2 * gradient @ change > w_change @ w_change + ridge @ change**2 + penalty_change:
            state.beta[free], state.excess[:] = moved, excess
            state.w[:] += w_change
            if dual.totals:  # the free variables now agree on each b
                left, sizes = gradient - X @ w_change - ridge * change, indicators.sum(axis=1)
                state.offsets[:] += indicators @ left / np.maximum(sizes, 1)
            break
    return passes + 1


def _variables_of(dual: Dual) -> _Variables:
    norms, bound = squared_norms(dual.features)[dual.row], dual.sign * dual.upper
    penalty = _PENALTY * (float(norms.mean()) or 1.0) if dual.totals else 0.0
    group = (dual.sign < 0) & (len(dual.totals) == 2)
    # A row of zeros has no curvature, and goes straight to a bound.
    curvature = np.maximum(norms + dual.ridge + penalty, 1e-100)
    lower, upper = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
    arrays = dual.row, group.astype(np.intp), dual.target, lower, upper, dual.ridge, curvature
    return _Variables._make([*map(read_only, arrays), penalty])


def _initial_state(dual: Dual, variables: _Variables, alpha: Vector) -> _State:
    w = dual.coef(alpha) @ dual.features if alpha.any() else np.zeros(dual.features.shape[1])
    offsets = np.zeros(max(len(dual.totals), 1))
    if dual.totals and alpha.any():
        offsets = dual.shortfalls(dual.features @ w)[1]
    order, random = np.arange(dual.n_variables), np.zeros(1, np.uint64)
    return _State(dual.sign * alpha, w, offsets, np.zeros(len(offsets)), order, random)


def _decision_scale(dual: Dual, state: _State) -> float:
    """Return the size of the decision values. Without targets, ‖w‖² / Σα is near the margin ρ."""
    scale = dual.target_scale or float(state.w @ state.w / (abs(state.beta).sum() or 1.0))
    return min(scale, dual.largest_score) or 1.0


def _answer(
    dual: Dual, state: _State, status: str, limit: Status | None = None, converged: bool = False
) -> Answer:
    """Return the point with its equalities restored, and the scores that belong to it."""
    alpha = dual.constraints.rebalance(dual.without_overlap(abs(state.beta)))
    scores = dual.features @ (dual.coef(alpha) @ dual.features)
    return Answer(alpha, None, None, Origin.WORKING_SET, status, converged, limit, scores)
