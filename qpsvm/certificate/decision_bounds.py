"""From the duality gap to an enclosure of the exact optimum's decision values.

P is ½‖w‖² plus a convex function, so P - P* ≥ ½‖w - w*‖². Since D ≤ P*, the optimal w* lies within

    r = √(2(P - D))

of the answer's w. By the Cauchy-Schwarz inequality, the score w*·φ(x) of any point is then within
r‖φ(x)‖ of the answer's. The optimal b is a function of the training rows' scores that never rises
when one of them does, so its range comes from the two ends of their ranges.

Where Σβ = 0, a shift that is common to all scores only moves b. Then ‖φ(x)‖ may be measured from
any row instead of the origin, which keeps the bounds tight on data that is far from the origin.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from qpsvm.certificate.assessment import Assessment
from qpsvm.kernels.definitions import Kernel, Linear
from qpsvm.kernels.gram import Gram
from qpsvm.kernels.mercer import BY_CONSTRUCTION
from qpsvm.kernels.points import Points
from qpsvm.numerics.arrays import (
    UNIT_ROUNDOFF,
    Features,
    Vector,
    as_features,
    in_column_order,
    spans,
)
from qpsvm.numerics.stacks import Number, choose, ratio
from qpsvm.numerics.sums import Sums, precise_product
from qpsvm.numerics.threads import thread_pool
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.loss import Interval
from qpsvm.problems.term_list import TermList

Bounds = tuple[Vector, Vector]  # the low and the high end for each row

# No formula below rounds more than eight times. Twice that also covers the widening's own rounding.
_ROUNDING = 16 * UNIT_ROUNDOFF
_DIAGONAL_STEP = 64  # rows in each square block that is computed only for its diagonal


def decision_bounds(problem: BaseProblem, answer: Assessment, X: Any) -> Bounds:
    """Return, for each row of X, two numbers between which every exact optimum's f(x) lies."""
    X = in_column_order(X, problem.feature_names)
    X = Points.of(X) if isinstance(problem.data.X, Points) else as_features(X)
    if X.shape[1] != problem.X.shape[1]:
        raise ValueError(f"the model takes {problem.X.shape[1]} columns, not {X.shape[1]}")
    unbounded = np.full(X.shape[0], -math.inf), np.full(X.shape[0], math.inf)
    # An ℓ1 penalty leaves P only 1 - λ of its curvature. Added terms break the argument for b.
    curvature, declaration = problem.with_all_terms.dual.curvature, problem.declaration
    if curvature == 0 or declaration.constraints or declaration.custom_terms:
        return unbounded
    if declaration.l1_ratio and problem.hard:
        return unbounded
    radius = math.sqrt(2 * _largest_gap(answer) / curvature)
    # Mercer's test saw the training rows only. Nothing says that a new row has a φ(x) at all.
    if answer.certificate.kernel_check != BY_CONSTRUCTION or not math.isfinite(radius):
        return unbounded

    with thread_pool():
        rows = problem.data.X[problem.data.kept]
        training, new = _scores(problem, answer, rows), _scores(problem, answer, X)
        if problem.dual.loss.is_hard_margin:  # P belongs to the model divided by its least margin
            margins = _least_margin(problem, training, answer.offsets.b)
            if margins.low <= 0:
                return unbounded
            training, new = _divided(training, margins), _divided(new, margins)
        training = _widened(training, radius * _distances(problem, answer, rows))
        low, high = _widened(new, radius * _distances(problem, answer, X))

    training = _widened(training, _offset_rounding(problem, training))
    b = _intercepts(problem, training)
    decision = _widened((low + b.low, high + b.high), 0.0)
    if not problem.declaration.has_offset("rho"):
        return decision
    rho = _rhos(problem, training)
    return _divided(decision, rho) if rho.low > 0 else unbounded


class DecisionErrorBound(NamedTuple):
    """The exact optimum's f(x) less the model's lies from -below to `above`, ± radius·‖φ(x)‖."""

    radius: Number
    below: Number
    above: Number


@np.errstate(all="ignore")
def decision_error_bound(problem: TermList, answer: Assessment) -> DecisionErrorBound:
    """Return such bounds in a form that needs no pass over the kernel. It takes a stack too.

    Where many b are optimal, they are about the middle one, which is what every solver returns.
    A ν classifier's are in units of the answer's own ρ, and so settle only the sign of f.
    """
    is_proven = answer.certificate.kernel_check == BY_CONSTRUCTION and answer.is_feasible
    if not is_proven or problem.declaration.is_general or problem.dual.loss.has_hard:
        return DecisionErrorBound(math.inf, math.inf, math.inf)
    kept, b, rho = problem.kept, answer.offsets.b, answer.offsets.rho
    radius, scores = np.sqrt(2 * _largest_gap(answer)), answer.decision[kept] - b
    error = np.broadcast_to(answer.decision_error, answer.decision.shape)[kept] + _ROUNDING * abs(b)
    training = _widened((scores, scores), error + radius * lengths(problem.dual.gram)[kept])
    ends = _widened(training, _offset_rounding(problem, training))
    highest_b, lowest_b = (problem.best_offsets(end, None).b for end in ends)
    unit = rho if problem.declaration.has_offset("rho") else 1.0
    sizes = np.array([radius, b - lowest_b, highest_b - b]) + _ROUNDING * abs(b)
    return DecisionErrorBound(
        *np.where(np.isnan(sizes) | ~(np.asarray(unit) > 0), np.inf, sizes / unit)
    )


def lengths(gram: Gram) -> Vector:
    """Bound ‖φ(x)‖ for each row. The margin is far more than the rounding of k(x, x)."""
    return np.sqrt(gram.diagonal) * (1 + 1e-6)


def _largest_gap(answer: Assessment) -> Number:
    """Bound the true P - D, from the certificate's bound on the error of (P - D) / S."""
    figures = answer.certificate
    # Where S = P, the error of P enters `rounding` only with the factor |1 - gap|.
    factor = choose(answer.scale == figures.primal, np.minimum(abs(1 - figures.gap), 1.0), 1.0)
    gap = (abs(figures.gap) + ratio(figures.rounding, factor)) * answer.scale * (1 + _ROUNDING)
    return choose(np.isfinite(answer.upper_bound + gap), gap, math.inf)


def _scores(problem: TermList, answer: Assessment, X: Features) -> Bounds:
    """Enclose the answer's own scores w·φ(x)."""
    coef = problem.dual.coef(answer.alpha)
    if answer.w is not None:
        scores = precise_product(problem.data.kernel._features(X), answer.w)
    elif len(support := np.flatnonzero(coef)) == 0:
        scores = Sums.exact(np.zeros(X.shape[0]))
    else:
        gram = problem.data.kernel._gram(X, problem.data.X[support])
        scores = gram.sums(np.arange(X.shape[0]), np.arange(len(support)), coef[support], False)
    return _widened((scores.value, scores.value), scores.error)


def _distances(problem: TermList, answer: Assessment, X: Features) -> Vector:
    """Bound ‖φ(x)‖ or, where Σβ = 0, the distance ‖φ(x) - φ(z)‖ from a training row z."""
    kernel, training = problem.data.kernel, problem.data.X
    if problem.data.features is not None:
        kernel, training, X = Linear(), problem.data.features, kernel._features(X)
    squares = _largest_diagonal(kernel, X)
    if problem.dual.sums_to_zero:
        # The rows on the margin decide b, so z is the row that is nearest to it.
        misses = np.where(problem.dual.upper > 0, abs(answer.shortfall), math.inf)
        z = training[problem.dual.row[[np.argmin(misses)]]]
        gram, every, first = kernel._gram(X, z), np.arange(X.shape[0]), np.arange(1)
        cross = (gram.block(every, first) - gram.block_error(every, first))[:, 0]
        squares = (1 + _ROUNDING) * (squares + _largest_diagonal(kernel, z)) - 2 * cross
    return np.sqrt(squares)


def _largest_diagonal(kernel: Kernel, X: Features) -> Vector:
    """Return k(x, x) plus the bound on its rounding."""
    gram, every, diagonal = kernel._gram(X, X), np.arange(X.shape[0]), np.empty(X.shape[0])
    for span in spans(X.shape[0], _DIAGONAL_STEP):
        rows = every[span]
        diagonal[span] = (gram.block(rows, rows) + gram.block_error(rows, rows)).diagonal()
    return diagonal


def _least_margin(problem: TermList, scores: Bounds, b: float) -> Interval:
    """Enclose the least of yᵢ f(xᵢ) over the training rows."""
    ends = problem.y[problem.data.kept] * _widened((scores[0] + b, scores[1] + b), 0.0)
    return Interval(ends.min(), ends.max(axis=0).min())


def _offset_rounding(problem: TermList, scores: Bounds) -> Number:
    """Return a change in the scores that accounts for all rounding in finding the best offsets.

    The longest computation is the slope of the squared loss, a sum with a term for each
    constraint. Its rounding is the same as moving each term by that many units of its size.
    """
    primal = problem.kept_primal
    targets = (abs(primal.level) + abs(primal.margin)).max()
    roundings = len(primal.sign) if primal.loss.has_ridge else 1
    return _ROUNDING * roundings * (targets + np.abs(scores).max(axis=(0, 1)))


def _intercepts(problem: TermList, scores: Bounds) -> Interval:
    """Enclose every b that is best for some scores within these bounds."""
    for_low, for_high = (problem.best_offsets(ends, None).b_interval for ends in scores)
    return Interval(for_high.low, for_low.high)


def _rhos(problem: TermList, scores: Bounds) -> Interval:
    """Enclose the ν classifier's ρ, from its two multipliers b - ρ and b + ρ."""
    plus_for_low, minus_for_low = problem.kept_dual.best_multipliers(scores[0])
    plus_for_high, minus_for_high = problem.kept_dual.best_multipliers(scores[1])
    low = (minus_for_high.low - plus_for_low.high) / 2
    return Interval(low, (minus_for_low.high - plus_for_high.low) / 2)


def _widened(bounds: Bounds, by: Any) -> Bounds:
    """Move both ends outward by `by`, and by the rounding that they may have met."""
    low, high = bounds
    by = by * (1 + _ROUNDING)
    return low - (by + _ROUNDING * abs(low)), high + (by + _ROUNDING * abs(high))


def _divided(bounds: Bounds, divisor: Interval) -> Bounds:
    """Enclose the quotients by any number in a positive interval."""
    low, high = bounds
    low = low / np.where(low < 0, divisor.low, divisor.high)
    return _widened((low, high / np.where(high > 0, divisor.low, divisor.high)), 0.0)
