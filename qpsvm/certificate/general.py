"""The numbers in a general problem's gap, from the user's own points and matrices.

They take the places of those in `rounding.py`: twice the penalty Ω(w) that of ‖w‖², and twice its
conjugate Ω*(v) that of ‖v‖², where v = Σ βⱼaⱼ.
"""

from __future__ import annotations

import math

import numpy as np

from qpsvm.certificate.kkt import stationarity
from qpsvm.certificate.rounding import SUM_ERROR, Evaluation, Imbalance, Rounded
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Features, Vector
from qpsvm.numerics.stacks import exact_total, largest, ratio, total
from qpsvm.numerics.sums import Sums, precise_combination, precise_product
from qpsvm.problems.general.dual import soft_threshold
from qpsvm.problems.general.form import GeneralForm


def general_imbalance(form: GeneralForm, alpha: Vector) -> tuple[Imbalance, Vector]:
    """Return what it takes to make Σ βe = 0 exact, and a bound on the change in each α.

    The exactly feasible neighbour has the heavier side scaled down a little more.
    """
    parts = form.dual.sign * form.dual.factor * alpha
    excess, size = exact_total(parts), total(abs(parts))
    share = min(ratio(2 * abs(excess), size) + 8 * UNIT_ROUNDOFF, 1.0)  # e and βe are rounded
    changes = share * alpha * (parts != 0)
    # Terms may be on any scale, so each change counts by its own term's size beside the largest.
    sizes = abs(form.dual.target) + form.dual.ridge * alpha
    return Imbalance(ratio(total(changes * sizes), largest(sizes, alpha > 0)), excess), changes


def combination(form: GeneralForm, alpha: Vector, changes: Vector) -> tuple[Vector, Vector]:
    """Return v on explicit features, and how far each entry may be from the neighbour's."""
    features, coef = form.data.features, _combined(form.on_points, form.dual.sign * alpha)
    v = _combined(features, coef.high).plus(_combined(features, coef.low))
    v = v.plus(_combined(form.on_weights, form.dual.sign * alpha))
    moved = (coef.error + changes @ abs(form.on_points)) @ abs(features)
    return v.value, v.error + 2 * moved + 2 * UNIT_ROUNDOFF * abs(v.value)


def evaluate_weights(
    form: GeneralForm, alpha: Vector, v: Vector, error: Vector, w: Vector | None
) -> Evaluation:
    """Evaluate a model on explicit features. Its w defaults to the one that v gives."""
    dual = form.dual
    w, l1_ratio = dual.weights_from(v) if w is None else w, dual.l1_ratio
    penalty = 2 * l1_ratio * total(abs(w)) + dual.curvature * total(w * w)
    conjugate, highest = (
        total(soft_threshold(abs(v) + more, l1_ratio) ** 2) / (dual.curvature or math.inf)
        for more in (0.0, error)
    )
    conjugate_error = highest - conjugate + 2 * SUM_ERROR * highest
    scores = _applied(form, precise_product(form.data.features, w))
    scores = scores.plus(precise_product(form.on_weights, w))

    # Ω(w) + Ω*(v) - w·v is the part of the gap that lies in w. It is summed without cancelling.
    held = np.clip(v, -l1_ratio, l1_ratio)
    mismatch = abs(dual.curvature * w - (v - held)) + error
    in_w = total(l1_ratio * abs(w) - held * w + (error * abs(w) if l1_ratio else 0.0))
    in_w += total(mismatch**2) / 2 / (dual.curvature or math.inf)
    return Evaluation(
        scores,
        w,
        Rounded(penalty, 2 * SUM_ERROR * penalty),
        Rounded(conjugate, conjugate_error),
        _stationarity(form, alpha, v, w),
        math.sqrt(2 * max(in_w, 0.0)),
    )


def _stationarity(form: GeneralForm, alpha: Vector, v: Vector, w: Vector) -> float:
    """Return how far v is from a subgradient of Ω at w, as a share of the terms in both."""
    dual, radii = form.dual, form.data.shifted_features(centre=False).radii
    terms = alpha @ (abs(form.on_points) @ radii + abs(form.on_weights).sum(axis=1))
    if dual.l1_ratio == 0:
        return stationarity(w, v, float(terms))
    # Each entry counts by its share of w, so that a solver's 1e-12 in place of 0 does no harm.
    wanted, size = dual.curvature * w + dual.l1_ratio * np.sign(w), abs(w).max()
    beyond = np.maximum(abs(v) - abs(dual.curvature * w) - dual.l1_ratio, 0.0)
    misses = np.maximum(abs(wanted - v) * ratio(abs(w), size), beyond)
    return ratio(float(np.linalg.norm(misses)), float(np.linalg.norm(wanted)) + float(terms))


def point_scores(form: GeneralForm, coef: Vector, precise: bool) -> Sums:
    """Return Σ coefₚ k(xₚ, x) at every point."""
    every, support = np.arange(len(coef)), np.flatnonzero(coef)
    return form.data.gram.sums(every, support, coef[support], precise)


def evaluate_points(form: GeneralForm, alpha: Vector, changes: Vector, scores: Sums) -> Evaluation:
    """Evaluate the model whose coefficients are `form.point_coef`, given its scores."""
    coef, exact = form.point_coef(alpha), _combined(form.on_points, form.dual.sign * alpha)
    support = np.flatnonzero(coef)
    high, low, error = (part[support] for part in scores)
    products = precise_product(np.array([high, low]), coef[support]) if len(support) else None
    norm = 0.0 if products is None else float(products.value.sum())
    norm_error = total(abs(coef[support]) * error) + 4 * UNIT_ROUNDOFF * abs(norm)
    norm_error += 0.0 if products is None else float(products.error.sum())

    # The neighbour's coefficients differ by δ, which changes ‖v‖² by 2δ·scores + δᵀKδ.
    delta = abs((exact.high - coef) + exact.low) + exact.error + changes @ abs(form.on_points)
    moved = np.flatnonzero(delta)
    length = float(delta[moved] @ np.sqrt(abs(form.data.gram.diagonal[moved])))
    first_order = float(delta[moved] @ (abs(scores.value) + scores.error)[moved])
    return Evaluation(
        _applied(form, scores),
        None,
        Rounded(max(norm, 0.0), norm_error + 4 * max(-norm, 0.0)),
        Rounded(norm, norm_error + 2 * (2 * first_order + length * length)),
        0.0,
    )


def _combined(rows: Features, coef: Vector) -> Sums:
    support = np.flatnonzero(coef)
    return precise_combination(rows, support, coef[support])


def _applied(form: GeneralForm, scores: Sums) -> Sums:
    """Return each term's combination of the points' scores."""
    A = form.on_points
    sums = precise_product(A, scores.high).plus(precise_product(A, scores.low))
    return sums._replace(error=sums.error + (1 + SUM_ERROR) * (abs(A) @ scores.error))
