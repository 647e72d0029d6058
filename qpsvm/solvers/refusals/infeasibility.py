"""Proof that no model meets the hard terms of a general problem (Farkas's lemma).

Term j asks that signⱼ·(aⱼ·w + eⱼb) ≥ signⱼ·tⱼ. Take weights λ ≥ 0, write c = sign·λ, and add the
terms up. If Σ ca = 0 and Σ ce = 0 but Σ ct > 0, the sum says that 0 is positive.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from qpsvm.errors import InfeasibleError
from qpsvm.kernels.factor import mercer_factor
from qpsvm.numerics.arrays import Indices, Vector, summed_by
from qpsvm.numerics.stacks import exact_total
from qpsvm.numerics.sums import precise_combination
from qpsvm.problems.general.form import GeneralForm
from qpsvm.results.summary import named_terms
from qpsvm.solvers.presolve import Presolved
from qpsvm.solvers.refusals.cancellation import (
    FAR_TOO_SHORT,
    ROUNDING_LEVEL,
    combination_norm,
    dense_rows,
    equilibrated,
    farkas_weights,
)

_MOST_TERMS = 1000  # searched at once; the search is cubic and cannot be interrupted
_SAME_PROJECTION = 1e-13  # above their rounding. A chance match only fails to be a proof.


class FeasibilityCheck:
    """Searches on a solver's 1st, 2nd, 4th, 8th... call, among the terms with the largest α."""

    def __init__(self, form: GeneralForm, presolved: Presolved) -> None:
        self.form, self.dual, self.terms = form, presolved.dual, presolved.rows
        self.hard, self.calls = np.flatnonzero(self.dual.loss.is_hard), 0
        # Signs, order and fairness all hold for the model f = 0, and need no search.
        self.is_done = bool((form.dual.sign * form.dual.target)[self.terms[self.hard]].max() <= 0)
        if not self.is_done:
            for weights in _opposed_bounds(form, self.terms[self.hard]):
                _refuse_if_proven(form, weights)
        if len(self.hard) <= _MOST_TERMS / 5:
            self(None)

    def __call__(self, alpha: Vector | None, force: bool = False) -> None:
        self.calls += 1
        if self.is_done or not (force or self.calls.bit_count() == 1):
            return
        hint = np.random.default_rng(0).random(self.dual.n_rows) if alpha is None else alpha
        terms = self.terms[np.sort(self.hard[np.argsort(-hint[self.hard])[:_MOST_TERMS]])]
        self.is_done = len(terms) == len(self.hard)
        if (weights := _cancelling_weights(self.form, terms)) is not None:
            _refuse_if_proven(self.form, summed_by(terms, weights, self.form.dual.n_rows))


def _opposed_bounds(form: GeneralForm, terms: Indices) -> Iterator[Vector]:
    """Yield weights for each two terms that bound the same function, and leave it no room.

    Rows that are multiples of each other agree in a random projection, once they have one scale.
    """
    rows = sparse.hstack([form.on_points[terms], form.on_weights[terms]], format="csr")
    sizes = abs(rows).sum(axis=1)
    sizes[sizes == 0] = 1.0
    projections = rows @ np.random.default_rng(0).uniform(1, 2, rows.shape[1]) / sizes
    flips = np.where(projections < 0, -1.0, 1.0)
    sides, bounds = form.dual.sign[terms] * flips, form.dual.target[terms] * flips / sizes
    order = np.argsort(abs(projections))
    starts = np.flatnonzero(np.diff(abs(projections[order])) > _SAME_PROJECTION) + 1
    for equal in np.split(order, starts):
        lows, highs = equal[sides[equal] > 0], equal[sides[equal] < 0]
        if len(lows) and len(highs) and bounds[lows].max() > bounds[highs].min():
            pair = [lows[bounds[lows].argmax()], highs[bounds[highs].argmin()]]
            yield summed_by(terms[pair], 1 / sizes[pair], form.dual.n_rows)


def _cancelling_weights(form: GeneralForm, terms: Indices) -> Vector | None:
    """Return the λ ≥ 0 that comes nearest to Σ ca = 0, Σ ce = 0 and Σ ct = 1."""
    dual, scale = form.dual, form.unit / form.term_sizes[terms]
    if dual.features is None:
        K = dual.gram.block(terms, terms) * np.outer(scale, scale)
        directions = equilibrated(mercer_factor(K, False, form.data.resolution / 2), each=False)
    else:
        directions = equilibrated(scale[:, None] * dense_rows(dual.features[terms], centre=False))
    others = equilibrated(scale[:, None] * np.column_stack([dual.factor, dual.target])[terms])
    system = np.column_stack([directions, others]).T * dual.sign[terms]
    weights = farkas_weights(system, ROUNDING_LEVEL)
    return weights * scale if weights is not None and weights.any() else None


def _refuse_if_proven(form: GeneralForm, weights: Vector) -> None:
    dual, weights = form.dual, weights / weights.sum()
    c, terms = dual.sign * weights, np.flatnonzero(weights)
    sizes = abs(form.primal.level) + abs(form.primal.margin)
    demand = exact_total(c * dual.target) - ROUNDING_LEVEL * float(weights @ sizes)
    cancels = abs(exact_total(c * dual.factor)) <= ROUNDING_LEVEL * weights @ abs(dual.factor)
    coef = form.point_coef(weights)
    coef[abs(coef) <= ROUNDING_LEVEL * (weights @ abs(form.on_points))] = 0.0
    if dual.features is not None:
        points = np.flatnonzero(coef)
        v = precise_combination(form.data.features, points, coef[points]).value
        v += precise_combination(form.on_weights, terms, c[terms]).value
        parts = (weights @ abs(form.on_points) * (coef != 0)) @ abs(form.data.features)
        rounding = ROUNDING_LEVEL * (parts + weights @ abs(form.on_weights))
        distance = float(np.linalg.norm(abs(v) + rounding))
        cancels &= (abs(v) <= rounding).all()
    else:
        distance, is_zero = combination_norm(form.data, coef, False) if coef.any() else (0.0, True)
        cancels &= is_zero
    # What rounding may hide of Σ ca must need a w that is far longer than an ordinary one.
    cancels &= distance * form.unit <= FAR_TOO_SHORT * demand * form.typical_point_length
    if cancels and demand > 0:
        raise _refusal(form, weights, demand, float(distance / demand))


def _refusal(form: GeneralForm, weights: Vector, demand: float, bound: float) -> InfeasibleError:
    unless = ""
    if form.data.features is None and bound > 0:
        unless = f", unless ‖w‖ nears {1 / bound:.0e}"
    message = (
        f"no model can meet {named_terms(form, weights)}: it misses a bound by {demand:.3g} or more"
        f"{unless}. Loosen a bound; the error's witness is the proof."
    )
    return InfeasibleError(
        message, form.multipliers(weights), form.machine_multipliers(weights), bound
    )
