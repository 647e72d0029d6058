"""The error analysis: the numbers in the gap, each with a bound on its rounding.

Below, u is the unit roundoff. The bounds on sums are those of Higham, Accuracy and Stability of
Numerical Algorithms, chapter 4.

Weak duality needs α to meet its equalities exactly, and float64 leaves a tiny imbalance δ. So D is
bounded for an exactly feasible neighbour, which differs from α by |δ| in all.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from qpsvm.certificate.gap import Objective
from qpsvm.certificate.kkt import stationarity
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Vector
from qpsvm.numerics.error_free import two_sum
from qpsvm.numerics.stacks import choose, exact_total, larger, largest, ratio, smallest, total
from qpsvm.numerics.sums import Sums, precise_combination, precise_product
from qpsvm.problems.dual import Dual
from qpsvm.problems.loss import Loss
from qpsvm.problems.primal import sum_by_row
from qpsvm.problems.training_set import TrainingSet

# `total` sums pairwise, which loses less than this share of the terms' total size.
SUM_ERROR = 64 * UNIT_ROUNDOFF
_UNDERFLOW_ERROR = 1e-290  # more than all the products that underflow can lose together


class Rounded(NamedTuple):
    """The true number is within `error` of `value`."""

    value: float
    error: float


class Evaluation(NamedTuple):
    """All that the kernel contributes to the certificate."""

    scores: Sums  # w·φ(xᵢ) for each row
    w: Vector | None
    model_norm_squared: Rounded  # ‖w‖², which enters P
    dual_norm_squared: Rounded  # ‖Σ βᵢ φ(xᵢ)‖², which enters D
    stationarity: float  # how far those two vectors are apart, as a share of their terms
    distance: float = 0.0  # a bound on that distance itself


class Imbalance(NamedTuple):
    """What it takes to make α exactly feasible."""

    mass: float  # the total change in the variables
    net: float  # Σβ less what the equalities make it


def imbalance_of(dual: Dual, alpha: Vector) -> Imbalance:
    beta, groups = dual.sign * alpha, dual.constraints.groups
    excesses = [
        exact_total(beta if len(groups) == 1 else np.where(members, beta, 0.0), start=-total)
        for members, total in groups
    ]
    # A total such as νW is itself rounded, by at most five units.
    mass = sum(map(abs, excesses)) + 6 * UNIT_ROUNDOFF * sum(map(abs, dual.totals))
    return Imbalance(mass, sum(excesses, 0.0))


def _support(dual: Dual, alpha: Vector) -> tuple[Indices, Vector]:
    """Return the support rows and their coefficients."""
    coef = dual.coef(alpha)
    return np.flatnonzero(coef), coef[coef != 0]


def evaluate_explicit(
    data: TrainingSet, dual: Dual, alpha: Vector, imbalance: Imbalance, w: Vector | None
) -> Evaluation:
    """Evaluate a model on explicit features. Its w defaults to Σ βᵢ xᵢ."""
    shifted, (rows, coef) = data.shifted_features(dual.sums_to_zero), _support(dual, alpha)
    high, low, error = precise_combination(data.narrow_features, rows, coef)
    # The neighbour's w differs by δ times a row: the centre, and at most `extents` from it.
    offset = imbalance.net * shifted.shift
    implied = (high - offset) + low
    error = error + 4 * UNIT_ROUNDOFF * (abs(implied) + abs(offset) + abs(low))
    if len(rows):
        error += 2 * imbalance.mass * shifted.extents
    w = implied if w is None else w
    model_norm_squared, dual_norm_squared = total(w**2), total(implied**2)
    term_sizes = float(abs(coef) @ shifted.radii[rows])
    distance = float(np.linalg.norm(w - implied))
    return Evaluation(
        precise_product(data.narrow_features, w),
        w,
        Rounded(model_norm_squared, SUM_ERROR * model_norm_squared),
        Rounded(
            dual_norm_squared,
            SUM_ERROR * dual_norm_squared + float((2 * abs(implied) + error) @ error),
        ),
        stationarity(w, implied, term_sizes),
        distance + float(np.linalg.norm(error)),
    )


def kernel_scores(data: TrainingSet, dual: Dual, alpha: Vector) -> Sums:
    """Return Σⱼ βⱼ k(xⱼ, xᵢ) for every row, in float64."""
    return _scores_of(data, dual, alpha, np.arange(data.n_rows), precise=False)


def refined_scores(
    data: TrainingSet, dual: Dual, alpha: Vector, scores: Sums, rows: Indices
) -> Sums:
    """Return `scores`, with those of `rows` evaluated again in double-double arithmetic."""
    refined = np.array(scores)
    refined[:, rows] = _scores_of(data, dual, alpha, rows, precise=True)
    return Sums(*refined)


def _scores_of(data: TrainingSet, dual: Dual, alpha: Vector, rows: Indices, precise: bool) -> Sums:
    support, coef = _support(dual, alpha)
    if len(data.distinct) == data.n_rows:
        scores = data.gram.sums(rows, support, coef, precise)
    else:  # equal rows score alike
        distinct, positions = np.unique(data.first_duplicate[rows], return_inverse=True)
        scores = Sums(*np.array(data.gram.sums(distinct, support, coef, precise))[:, positions])
    return scores


def with_asymmetry(scores: Sums, asymmetry: Vector, coef: Vector) -> Sums:
    """Return the scores as those of K's symmetric part, which is what the dual depends on."""
    if len(asymmetry) == 0:
        return scores
    return scores._replace(error=scores.error + asymmetry * (asymmetry @ abs(coef)))


def evaluate_kernel(dual: Dual, alpha: Vector, imbalance: Imbalance, scores: Sums) -> Evaluation:
    """Evaluate the model Σ βᵢ k(xᵢ, ·), given its scores."""
    coef = dual.coef(alpha)
    is_support, sizes = coef != 0, abs(coef)
    high, low, error = (np.where(is_support, part, 0.0) for part in scores)  # others may be extreme
    # ‖w‖² = Σ βᵢ·scoreᵢ. The scores' common level may only cancel, so it is taken out first.
    level = ratio(total(sizes * high), total(sizes))
    products, level_term = coef * ((high - level) + low), level * exact_total(coef)
    norm = total(products) + level_term
    norm_error = total(sizes * error) + SUM_ERROR * (total(abs(products)) + abs(level_term))

    # A total of zero is restored by shrinking the support. Any other may need a new row.
    moved, delta = is_support, imbalance.mass
    if dual.has_nonzero_total and is_support.any():
        moved = sum_by_row(dual.upper, dual.n_rows) > 0
    # Moving a mass δ changes ‖w‖² by at most 2δ·max|score| + δ²·max k(x, x).
    largest_score = largest(abs(scores.high) + scores.error, moved)
    largest_entry = largest(abs(dual.gram.diagonal), moved)
    neighbour_error = 2 * (2 * delta * largest_score + delta * delta * largest_entry)
    dual_norm_squared = Rounded(norm, norm_error + neighbour_error)
    # A negative ‖w‖² is rounding in a user's matrix, which this α has magnified.
    model_norm_squared = Rounded(larger(norm, 0.0), norm_error + 4 * larger(-norm, 0.0))
    return Evaluation(scores, None, model_norm_squared, dual_norm_squared, 0.0)


def dual_error(
    dual: Dual, alpha: Vector, norm: Rounded, imbalance: Imbalance, margin: Vector
) -> float:
    """Bound the error of `Dual.objective`. `dual` and `alpha` hold no row of zero weight."""
    sizes = abs(dual.target) + dual.ridge * alpha  # bounds the gradient, but for the scores
    steepest = largest(sizes, dual.has_nonzero_total or alpha > 0)
    if dual.has_nonzero_total:  # one variable of each group can take its imbalance, if it has room
        has_room = np.minimum(alpha, dual.upper - alpha) > 2 * imbalance.mass
        masks = [dual.sign > 0, dual.sign < 0] if len(dual.totals) == 2 else [True]
        gentlest = [smallest(sizes, has_room & mask) for mask in masks]
        steepest = choose(sum(gentlest) < steepest, sum(gentlest), steepest)
    neighbour_error = 2 * imbalance.mass * steepest
    # A shifted level is rounded at the size of the margin, such as ε, which is then taken from it.
    target_error = 2 * UNIT_ROUNDOFF * total(abs(margin) * alpha)
    norm_error = norm.error / 2 + choose(dual.coef(alpha).any(axis=0), _UNDERFLOW_ERROR, 0.0)
    return SUM_ERROR * total(sizes * alpha) + target_error + neighbour_error + norm_error


def decision_values(scores: Sums, b: float, factor: Any = 1.0) -> Sums:
    """Return score + factor·b. With a factor of 1 it loses only a unit of the low part."""
    high, lost = two_sum(scores.high, factor * b)
    low = lost + scores.low
    return Sums(
        high, low, scores.error + 4 * UNIT_ROUNDOFF * (abs(low) + (factor != 1) * abs(factor * b))
    )


def primal_error(
    loss: Loss, norm: Rounded, shortfall: Vector, error: Vector, offset_term: float
) -> float:
    """Bound the error of P, and of S, given that of each row's decision value.

    The objective never falls as ‖w‖² or a shortfall grows, so its extremes are at the ends of
    their ranges. A row safely beyond its margin thus adds nothing, whatever its error.
    """
    error = error + 4 * UNIT_ROUNDOFF * abs(shortfall)
    middle = loss.objective(norm.value, shortfall)
    highest = loss.objective(norm.value + norm.error, shortfall + error)
    lowest = loss.objective(larger(norm.value - norm.error, 0.0), shortfall - error)
    spread = larger(highest - middle, larger(middle - lowest, 0.0))
    return spread + SUM_ERROR * (middle + abs(offset_term))


def gap_error(upper: Objective, gap: float, primal_error: float, dual_error: float) -> float:
    """Bound the error of (P - D) / S, which has that of P in both of its parts."""
    # Where S = P the gap is 1 - D / P, and the two errors of P partly cancel.
    factor = choose(upper.scale == upper.objective, abs(1 - gap), 1 + abs(gap))
    error = ratio(dual_error + factor * primal_error, upper.scale - primal_error)
    return choose(abs(gap) < math.inf, error + 4 * UNIT_ROUNDOFF * abs(gap), 0.0)
