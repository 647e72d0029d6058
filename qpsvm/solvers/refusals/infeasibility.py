"""Proof that no model meets the hard terms of a general problem (Farkas's lemma).

Term j asks that signⱼ·(aⱼ·w + eⱼb) ≥ signⱼ·tⱼ. Take weights λ ≥ 0, write c = sign·λ, and add the
terms up. If Σ ca = 0 and Σ ce = 0 but Σ ct > 0, the sum says that 0 is positive.
"""

from __future__ import annotations

import numpy as np

from qpsvm.errors import InfeasibleError
from qpsvm.kernels.factor import mercer_factor
from qpsvm.numerics.arrays import Indices, Vector, summed_by
from qpsvm.numerics.stacks import exact_total
from qpsvm.numerics.sums import precise_combination
from qpsvm.problems.general.form import GeneralForm
from qpsvm.solution.summary import named_rows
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


class FeasibilityCheck:
    """Searches on a solver's 1st, 2nd, 4th, 8th... call, among the terms with the largest α."""

    def __init__(self, form: GeneralForm, presolved: Presolved) -> None:
        self.form, self.dual, self.terms = form, presolved.dual, presolved.rows
        self.hard, self.calls = np.flatnonzero(self.dual.loss.is_hard), 0
        # Signs, order and fairness all hold for the model f = 0, and need no search.
        self.is_done = bool((form.dual.sign * form.dual.target)[self.terms[self.hard]].max() <= 0)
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
    if dual.features is not None:
        v = precise_combination(dual.features, terms, c[terms]).value
        parts = (weights @ abs(form.on_points)) @ abs(form.data.features)
        rounding = ROUNDING_LEVEL * (parts + weights @ abs(form.on_weights))
        distance = float(np.linalg.norm(abs(v) + rounding))
        cancels &= (abs(v) <= rounding).all()
    else:
        coef = form.point_coef(weights)
        coef[abs(coef) <= ROUNDING_LEVEL * (weights @ abs(form.on_points))] = 0.0
        distance, is_zero = combination_norm(form.data, coef, False) if coef.any() else (0.0, True)
        length = float(weights @ abs(form.on_points) @ np.sqrt(abs(form.data.gram.diagonal)))
        cancels &= is_zero and distance * form.unit <= FAR_TOO_SHORT * demand * length
    if cancels and demand > 0:
        raise _refusal(form, weights, demand, float(distance / demand))


def _refusal(form: GeneralForm, weights: Vector, demand: float, bound: float) -> InfeasibleError:
    witness, own = form.multipliers(weights), (form.dual.sign * weights)[: form.n_own]
    own = own.reshape(-1, max(len(form.declaration.terms), 1)).sum(axis=1)
    culprits = [
        f"{named_rows(np.flatnonzero(part))} of constraint {number}"
        for number, part in enumerate(witness)
        if part.any()
    ]
    if own.any():
        whose = "the terms" if form.declaration.custom_terms else "the data"
        culprits.append(f"{named_rows(np.flatnonzero(own))} of {whose}")
    unless = ""
    if form.data.features is None and bound > 0:
        unless = f", unless ‖w‖ nears {1 / bound:.0e}"
    message = (
        f"no model can meet {'; '.join(culprits)}: it misses a bound by {demand:.3g} or more"
        f"{unless}. Loosen a bound; the error's witness is the proof."
    )
    return InfeasibleError(message, witness, own, bound)
