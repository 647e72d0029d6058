"""Proof that no model meets the hard terms (Farkas's lemma).

Term j asks that signⱼ·f(xⱼ) ≥ tⱼ. Take weights λ ≥ 0 under which b cancels, and add the terms up:

    w·Σ λⱼ signⱼ φ(xⱼ) ≥ Σ λⱼ tⱼ.

If the sum on the left is zero and that on the right is positive, no w will do. For a hard margin,
λ then gives a point in the convex hulls of both classes. A solver's "infeasible" or "unbounded"
only starts the search for such a λ, and the data decide.
"""

from __future__ import annotations

import numpy as np

from qpsvm.errors import NotSeparableError
from qpsvm.kernels.factor import mercer_factor
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Matrix, Vector, summed_by
from qpsvm.numerics.stacks import exact_total
from qpsvm.problems.dual import Dual
from qpsvm.problems.tasks import REGRESSION
from qpsvm.problems.term_list import TermList
from qpsvm.results.answer import Answer, net_alpha
from qpsvm.results.summary import named_rows
from qpsvm.solvers.presolve import Presolved
from qpsvm.solvers.refusals.cancellation import (
    FAR_TOO_SHORT,
    ROUNDING_LEVEL,
    combination_norm,
    dense_rows,
    equilibrated,
    farkas_weights,
)

_KERNEL_ROWS = 600  # searched at once; the search is cubic and cannot be interrupted
_FEATURE_WORK = 1e9  # rows × features², likewise


class SeparabilityCheck:
    """Searches on a solver's 1st, 2nd, 4th, 8th... call, so that searching stays a small cost."""

    def __init__(self, presolved: Presolved) -> None:
        self.presolved, self.calls, self.searched_every_row = presolved, 0, False

    def __call__(self, alpha: Vector | None, force: bool = False) -> None:
        self.calls += 1
        if not self.searched_every_row and (force or self.calls.bit_count() == 1):
            hint = None if alpha is None else self.presolved.to_user(Answer(alpha)).alpha
            self.searched_every_row = refuse_if_inseparable(self.presolved.problem, hint)


def refuse_clashing_duplicates(problem: TermList) -> None:
    """Raise if equal rows ask f to be above one value, and below a smaller one."""
    dual, terms = problem.dual, np.flatnonzero(problem.dual.loss.is_hard)
    places = problem.data.first_duplicate[dual.row[terms]]
    # In the order of their targets, a clash is a bound from above just before one from below.
    terms = terms[np.lexsort([-dual.sign[terms], dual.target[terms], places])]
    same_place = np.diff(problem.data.first_duplicate[dual.row[terms]]) == 0
    for first in np.flatnonzero(same_place & (np.diff(dual.sign[terms]) > 0))[:1]:
        weights = np.zeros(dual.n_variables)
        weights[terms[first : first + 2]] = 1.0 if problem.intercept else 0.5
        if _demand(problem, weights) > 0:
            raise refusal(problem, weights, 0.0)


def refuse_if_inseparable(problem: TermList, hint: Vector | None) -> bool:
    """Raise if a witness is found, and otherwise return whether every term was searched."""
    data, dual, terms = problem.data, problem.dual, _terms_to_search(problem, hint)
    X, rows, intercept = data.narrow_features, dual.row[terms], problem.intercept
    if X is not None and X.shape[1] < 4 * len(rows):
        found = _cancelling_weights(dual, terms, dense_rows(X[rows], intercept), True)
        if found is not None:  # once more on its own rows, so that it is exact at their scale
            used = found > 0
            refined = _cancelling_weights(
                dual, terms[used], dense_rows(X[rows[used]], intercept), True
            )
            found[used] = found[used] if refined is None else refined
    else:
        features = mercer_factor(data.gram.block(rows, rows), intercept, data.resolution / 2)
        found = _cancelling_weights(dual, terms, features, equilibrate=X is not None)
    if found is not None:
        weights = summed_by(terms, found, dual.n_variables)
        distance, negligible = combination_norm(data, dual.coef(weights), sums_to_zero=intercept)
        demand, size = _demand(problem, weights), np.sqrt(abs(data.gram.diagonal[rows]).max())
        # A tube that just fits has a demand near 0, which even a negligible sum may meet.
        is_beyond_reach = distance * dual.target_scale <= FAR_TOO_SHORT * demand * size
        if negligible and demand > 0 and (is_beyond_reach or dual.loss.is_hard_margin):
            raise refusal(problem, weights, distance / demand)
    return len(terms) == dual.loss.is_hard.sum()


def _demand(problem: TermList, weights: Vector) -> float:
    """Return Σ λⱼ tⱼ, less what rounding may have added to it."""
    dual = problem.dual
    sizes = abs(dual.target) + abs(problem.primal.margin)
    rounding = 0.0 if dual.loss.is_hard_margin else ROUNDING_LEVEL * float(weights @ sizes)
    return exact_total(weights * dual.sign * dual.target) - rounding


def _terms_to_search(problem: TermList, hint: Vector | None) -> Indices:
    """Return every hard term or, of too many, those of each sign where `hint` is largest."""
    dual, X, most = problem.dual, problem.data.narrow_features, _KERNEL_ROWS
    terms = np.flatnonzero(dual.loss.is_hard)
    if X is not None:
        most = max(most, int(_FEATURE_WORK / X.shape[1] ** 2), min(3 * X.shape[1], 3000))
    if len(terms) <= most:
        return terms
    priority = np.random.default_rng(0).random(len(terms)) if hint is None else hint[terms]
    order = terms[np.argsort(-priority)]
    return np.concatenate([order[dual.sign[order] == sign][: most // 2] for sign in (-1, 1)])


def _cancelling_weights(
    dual: Dual, terms: Indices, features: Matrix, equilibrate: bool
) -> Vector | None:
    """Return the λ with the least ‖Σ λⱼ signⱼ φ(xⱼ)‖ for its demand, by non-negative least squares.

    It sums to 1 over each sign or, with no intercept, over all the terms.
    """
    # Scaling a column changes no answer about separability.
    sign, targets = dual.sign[terms], dual.target[terms] / (dual.target_scale or 1.0)
    columns = np.ones((len(terms), len(dual.totals))), equilibrated(features, equilibrate), targets
    if (weights := farkas_weights(np.column_stack(columns).T * sign, 4 * UNIT_ROUNDOFF)) is None:
        return None
    sides = np.array([sign > 0, sign < 0] if dual.totals else [sign != 0], dtype=np.float64)
    totals = sides @ weights
    return weights / (totals @ sides) if totals.all() else None


def refusal(problem: TermList, weights: Vector, bound: float) -> NotSeparableError:
    """Return the error, with a sentence on which rows stand in the way."""
    dual = problem.dual
    space = "" if problem.data.narrow_features is not None else " in the kernel's feature space"
    is_float64 = problem.data.resolution <= 2 * UNIT_ROUNDOFF
    where = f"{space} in {'float64' if is_float64 else 'the precision of its values'}"
    few, many = sorted((np.unique(dual.row[weights * dual.sign * s > 0]) for s in (1, -1)), key=len)
    every = named_rows(np.union1d(few, many))
    if not problem.intercept:
        reason = f"a weighted mean of ±φ(xᵢ) over {every} is zero"
    elif len(many) == 1:
        reason = f"{every} coincide"
    elif len(few) == 1:
        reason = f"{named_rows(few)} lies in the convex hull of {named_rows(many)}"
    else:
        reason = f"the convex hull of {named_rows(few)} meets that of {named_rows(many)}"

    if dual.loss.is_hard_margin:
        plane = "hyperplane" if problem.intercept else "hyperplane through the origin"
        claim, remedies = f"no {plane} separates the classes", ["a finite C"]
        if problem.intercept:
            reason += " but have opposite labels" if len(many) == 1 else " of the other class"
    else:
        claim, remedies = "no function keeps every row within its bounds", ["a finite C"]
        excess = _demand(problem, weights) / weights.sum()
        reason += f", so one of them is always outside by {excess:.3g} or more"
        if problem.data.features is None and bound > 0:
            reason = reason.replace("always outside", f"outside, unless ‖w‖ nears {1 / bound:.0e},")
        remedies += ["a wider tube"] * (problem.task is REGRESSION)
    if bound > 0:
        remedies += ["an intercept"] * (not problem.intercept) + ["a richer kernel"]
    advice = remedies[0] if len(remedies) == 1 else f"{', '.join(remedies[:-1])}, or {remedies[-1]}"
    witness = net_alpha(problem, dual.coef(weights))
    return NotSeparableError(f"{claim}{where}: {reason}. Use {advice}.", witness, bound)
