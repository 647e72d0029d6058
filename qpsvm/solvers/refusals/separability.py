"""Proof that a hard margin has no solution: a point in the convex hulls of both classes.

If λ ≥ 0 sums to 1 in each class, no classifier has a margin above ½‖Σ λᵢ yᵢ φ(xᵢ)‖. With no
intercept, λ sums to 1 over all rows, and the bound is ‖Σ λᵢ yᵢ φ(xᵢ)‖. A solver's "infeasible" or
"unbounded" only starts the search for such a λ, and the data decide.
"""

from __future__ import annotations

import numpy as np

from qpsvm.errors import NotSeparableError
from qpsvm.kernels.factor import mercer_factor
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Matrix, Vector
from qpsvm.numerics.duplicates import first_equal
from qpsvm.problems.base import BaseProblem
from qpsvm.solution.summary import named_rows
from qpsvm.solvers.presolve import Presolved
from qpsvm.solvers.refusals.cancellation import combination_norm, dense_rows
from qpsvm.solvers.run import Answer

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


def refuse_opposite_duplicates(problem: BaseProblem) -> None:
    """Raise if two equal rows have opposite labels."""
    kept = problem.data.kept
    first = kept[first_equal(problem.data.first_duplicate[kept])]
    clashes = np.flatnonzero(problem.y[first] != problem.y[kept])
    if len(clashes):
        witness = np.zeros(len(problem.y))
        witness[[first[clashes[0]], kept[clashes[0]]]] = 1.0 if problem.intercept else 0.5
        raise refusal(problem, witness, 0.0)


def refuse_if_inseparable(problem: BaseProblem, hint: Vector | None) -> bool:
    """Raise if a witness is found, and otherwise return whether every row was searched."""
    data, y, rows = problem.data, problem.y, _rows_to_search(problem, hint)
    X, intercept = data.narrow_features, problem.intercept
    if X is not None and X.shape[1] < 4 * len(rows):
        weights = _closest_points(dense_rows(X[rows], intercept), y[rows], intercept, True)
        if weights is not None:  # once more on its own rows, so that it is exact at their scale
            used = rows[weights > 0]
            refined = _closest_points(dense_rows(X[used], intercept), y[used], intercept, True)
            weights[weights > 0] = weights[weights > 0] if refined is None else refined
    else:
        features = mercer_factor(data.gram.block(rows, rows), intercept, data.resolution / 2)
        weights = _closest_points(features, y[rows], intercept, equilibrate=X is not None)
    if weights is not None:
        witness = np.zeros(len(y))
        witness[rows] = weights
        distance, negligible = combination_norm(data, witness * y, sums_to_zero=intercept)
        if negligible:
            raise refusal(problem, witness, distance / 2 if intercept else distance)
    return len(rows) == len(data.kept)


def _rows_to_search(problem: BaseProblem, hint: Vector | None) -> Indices:
    """Return every row or, of too many, those of each class where `hint` is largest."""
    rows, X, most = problem.data.kept, problem.data.narrow_features, _KERNEL_ROWS
    if X is not None:
        most = max(most, int(_FEATURE_WORK / X.shape[1] ** 2), min(3 * X.shape[1], 3000))
    if len(rows) <= most:
        return rows
    priority = np.random.default_rng(0).random(len(rows)) if hint is None else hint[rows]
    order = rows[np.argsort(-priority)]
    return np.concatenate([order[problem.y[order] == sign][: most // 2] for sign in (-1, 1)])


def _closest_points(
    features: Matrix, y: Vector, intercept: bool, equilibrate: bool
) -> Vector | None:
    """Return the λ with the least ‖Σ λᵢ yᵢ φ(xᵢ)‖, by non-negative least squares."""
    from scipy.optimize import nnls

    # Scaling a column changes no answer about separability.
    sizes = abs(features).max(axis=0 if equilibrate else None, initial=0.0)
    sums = np.array([y > 0, y < 0] if intercept else [y != 0], dtype=np.float64)
    system = np.vstack([(features / np.where(sizes > 0, sizes, 1.0)).T * y, sums])
    target = np.append(np.zeros(features.shape[1]), np.ones(len(sums)))
    try:
        weights = nnls(system, target, maxiter=30 * len(y))[0]
    except RuntimeError:
        return None
    used = np.flatnonzero(weights)
    weights[used] += np.linalg.lstsq(system[:, used], target - system @ weights)[0]
    weights[weights < 4 * UNIT_ROUNDOFF] = 0.0
    totals = sums @ weights
    return weights / (totals @ sums) if totals.all() else None


def refusal(problem: BaseProblem, witness: Vector, bound: float) -> NotSeparableError:
    """Return the error, with a sentence on which rows stand in the way."""
    few, many = sorted(
        (np.flatnonzero(witness * problem.y * sign > 0) for sign in (1, -1)), key=len
    )
    if not problem.intercept:
        reason = f"a weighted mean of yᵢ φ(xᵢ) over {named_rows(np.flatnonzero(witness))} is zero"
    elif len(many) == 1:
        reason = f"{named_rows(np.sort([*few, *many]))} coincide but have opposite labels"
    elif len(few) == 1:
        reason = (
            f"{named_rows(few)} lies in the convex hull of {named_rows(many)} of the other class"
        )
    else:
        reason = (
            f"the convex hull of {named_rows(few)} meets that of {named_rows(many)} "
            "of the other class"
        )
    plane = "hyperplane" if problem.intercept else "hyperplane through the origin"
    space = "" if problem.data.narrow_features is not None else " in the kernel's feature space"
    is_float64 = problem.data.resolution <= 2 * UNIT_ROUNDOFF
    precision = "float64" if is_float64 else "the precision of its values"
    advice = "Use a finite C"
    if bound > 0:
        advice += (
            ", or a richer kernel" if problem.intercept else ", an intercept or a richer kernel"
        )
    return NotSeparableError(
        f"no {plane} separates the classes{space} in {precision}: {reason}. {advice}.",
        witness,
        bound,
    )
