"""The ℓ1 penalty with a smooth loss, by proximal Newton steps on a working set of features.

Each step minimises the penalty plus a quadratic model of the loss (Yuan, Ho and Lin, 2012).
Coordinate descent finds which weights are 0, and a linear system settles the others.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from qpsvm.numerics.arrays import Features, Vector, as_features, read_only, squared_norms
from qpsvm.numerics.cholesky import cholesky, cholesky_solve
from qpsvm.numerics.compilation import compiled
from qpsvm.numerics.rows import add_row, row_dot
from qpsvm.numerics.sums import Table, as_table
from qpsvm.problems.general.dual import GeneralDual, soft_threshold
from qpsvm.results.answer import Answer, Origin
from qpsvm.solvers.interior_point.newton import weighted_scatter
from qpsvm.solvers.run import Run

_MOST_STEPS = 100  # about twenty are usual
_FEWEST_COLUMNS = 300
_FACTORED_COLUMNS = 1000  # up to here the model is kept as a Cholesky factor of its Hessian
_PASSES, _CG_STEPS, _MOST_DROPS, _MOST_ROUNDS = 5, 60, 20, 12  # the work on one model


@dataclass(frozen=True)
class _Model:
    """Σ l1·|x| + ½ Σ l2·x² + gradient·(x - start) + ½‖(x - start) @ Z‖², in w and then b."""

    Z: Features
    gradient: Vector
    l1: Vector
    l2: Vector
    start: Vector

    def value(self, x: Vector) -> float:
        change = x - self.start
        penalty = self.l1 @ (abs(x) - abs(self.start)) + self.l2 @ (change * (x + self.start)) / 2
        return float(penalty + self.gradient @ change + np.sum((change @ self.Z) ** 2) / 2)


def sparse_newton(dual: GeneralDual, run: Run, start: Answer | None) -> Answer:
    """Step until no weight breaks its KKT condition by more than a share tol / 10 of λ."""
    run.use("newton")
    X, d = _with_factor(dual), dual.features.shape[1]
    l1, l2 = (np.append(np.full(d, value), 0.0) for value in (dual.l1_ratio, dual.curvature))
    x = np.zeros(d + 1)
    if start is not None and start.w is not None:
        x[:d] = start.w

    def objective(x: Vector, shortfall: Vector) -> float:
        return float(l1 @ abs(x) + l2 @ (x * x) / 2 + dual.loss.paid(shortfall).sum())

    for _ in range(_MOST_STEPS):
        shortfall = dual.sign * (dual.target - X @ x)
        alpha = dual.loss.best_alpha(np.maximum(shortfall, 0.0))
        gradient = -(dual.coef(alpha) @ X)
        violations = _violations(x, gradient + l2 * x, l1)
        run.report_progress(error := float(violations.max()) / dual.l1_ratio)
        if error <= run.tol / 10 or run.limit_reached():
            break
        # The weights in use take part, and as many again of the worst others.
        used, wanted = np.count_nonzero(x), np.flatnonzero((x != 0) | (violations > 0))
        priority = np.where((x != 0) | (l1 == 0), np.inf, violations)[wanted]
        columns = np.sort(wanted[np.argsort(-priority)[: max(2 * used, _FEWEST_COLUMNS)]])
        is_curved = (alpha > 0) & (alpha < dual.upper)
        Z = _hessian_factor(X[is_curved][:, columns], 1 / dual.ridge[is_curved])
        model = _Model(Z, gradient[columns], l1[columns], l2[columns], x[columns])
        direction = np.zeros(d + 1)
        direction[columns] = _minimised(model, violations.max() / 20, run) - x[columns]

        before, change, length = objective(x, shortfall), -dual.sign * (X @ direction), 1.0
        # Near the end the objective falls by less than its own rounding.
        while objective(x + length * direction, shortfall + length * change) > before * (1 + 1e-14):
            length /= 2
        x = x + length * direction
        run.iterations += 1
    limit, converged = run.limit_reached(), error <= run.tol / 10
    status = "converged" if converged else str(limit or "stalled")
    return Answer(alpha, float(x[d]), x[:d], Origin.WORKING_SET, status, converged, limit)


def _with_factor(dual: GeneralDual) -> Features:
    """Return the features, with the factor of b as a last column."""
    if sparse.issparse(dual.features):
        return sparse.hstack([dual.features, sparse.csr_array(dual.factor[:, None])], "csr")
    return np.column_stack([dual.features, dual.factor])


def _violations(x: Vector, gradient: Vector, l1: Vector) -> Vector:
    """Return how far the smooth part's gradient is from what the ℓ1 penalty can balance."""
    return abs(np.where(x == 0, soft_threshold(gradient, l1), gradient + l1 * np.sign(x)))


def _hessian_factor(X: Features, curvature: Vector) -> Features:
    """Return Z, with a row for each feature, for which Z Zᵀ = Xᵀ diag(curvature) X."""
    n, d = X.shape
    if n == 0:
        return np.zeros((d, 1))
    if d <= _FACTORED_COLUMNS and d * d < X.size:
        hessian = weighted_scatter(as_features(X), curvature, np.zeros(d))[0]
        return np.ascontiguousarray(cholesky(hessian).T)
    return as_features((sparse.diags_array(np.sqrt(curvature)) @ X).T)


def _minimised(model: _Model, goal: float, run: Run) -> Vector:
    x, table, diagonal = model.start.copy(), as_table(model.Z), squared_norms(model.Z) + model.l2
    # Where the loss is straight, the model would go on for ever. The line search shortens it again.
    diagonal = np.maximum(diagonal, 1e-10 * (diagonal.max() or 1.0) * (diagonal == 0))
    constants = [read_only(part) for part in (model.gradient, model.l1, model.l2, diagonal)]
    for _ in range(_MOST_ROUNDS):
        image = (x - model.start) @ model.Z
        _descend(table, *constants, x, image, _PASSES)
        gradient = model.gradient + model.Z @ image + model.l2 * x
        if _violations(x, gradient, model.l1).max() <= goal or run.seconds_left <= 0:
            break
        x = _move_together(model, x, diagonal, goal)
    return x


@compiled
def _descend(
    Z: Table, gradient: Vector, l1: Vector, l2: Vector, diagonal: Vector, x: Vector, image: Vector,
    passes: int,
) -> None:  # fmt: skip
    """Move each weight in turn to the model's least point. `image` is (x - start) @ Z."""
    for _ in range(passes):
        for k in range(len(x)):
            free = x[k] - (gradient[k] + row_dot(Z, k, image) + l2[k] * x[k]) / diagonal[k]
            moved = free - min(max(free, -l1[k] / diagonal[k]), l1[k] / diagonal[k])
            if moved != x[k]:
                add_row(Z, k, moved - x[k], image)
                x[k] = moved


def _move_together(model: _Model, x: Vector, diagonal: Vector, goal: float) -> Vector:
    """Take Newton steps in the weights that are not 0. One that would change sign stops at 0."""
    is_small = isinstance(model.Z, np.ndarray) and len(x) <= _FACTORED_COLUMNS
    for _ in range(_MOST_DROPS if is_small else 1):
        used = np.flatnonzero((x != 0) | (model.l1 == 0))
        Z, own = model.Z[used], x[used]
        right = -(model.gradient + model.l2 * x + model.l1 * np.sign(x))[used]
        right -= Z @ ((x - model.start) @ model.Z)
        # Equal columns make the Hessian singular. The step is then long, and soon meets a 0.
        damped = model.l2[used] + 1e-11 * diagonal[used]
        if is_small:
            step = cholesky_solve(cholesky(Z @ Z.T + np.diag(damped)), right)
        else:
            step = _conjugate_gradients(Z, damped, right, diagonal[used], goal)
        crosses = (own * (own + step) < 0) & (model.l1[used] > 0)
        first_zero = float((-own[crosses] / step[crosses]).min(initial=1.0))

        candidates = [x]
        for length in {1.0, max(0.3, first_zero), max(0.1, first_zero), first_zero}:
            moved, stops = x.copy(), crosses & (length * abs(step) >= abs(own) * (1 - 1e-12))
            moved[used] = np.where(stops, 0.0, own + length * step)
            candidates.append(moved)
        before, x = x, min(candidates, key=model.value)
        if x is before or not crosses.any():
            break
    return x


def _conjugate_gradients(
    Z: Features, damping: Vector, right: Vector, diagonal: Vector, goal: float
) -> Vector:
    hessian = LinearOperator((len(right),) * 2, lambda p: Z @ (p @ Z) + damping * p, dtype=float)
    scaling = sparse.diags_array(1 / diagonal)
    return cg(hessian, right, rtol=0, atol=goal, maxiter=_CG_STEPS, M=scaling)[0]
