"""The exact optimum of a small problem, by an active-set method in 120-digit arithmetic."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

import qpsvm
from experiments.robustness.objectives import (
    INFINITY,
    ZERO,
    Objectives,
    Point,
    exact,
    extended,
    fill,
)
from qpsvm.kernels.definitions import Combination, Constant

RIDGE = Decimal("1e-60")  # of the largest kernel value: makes α unique and the hard dual bounded
KKT_TOL = Decimal("1e-50")  # of the gradient's size: ten digits above what the ridge disturbs
MOST_STEPS = 10_000  # a few for each row are needed, so this many means that the method cycles


@dataclass(frozen=True)
class Optimum:
    objective: Decimal
    alpha: np.ndarray
    w: np.ndarray | None
    b: Decimal
    margin: Decimal  # 1 / ‖w‖: 0 if a hard margin does not exist, and infinite if w = 0
    rho: Decimal
    epsilon: Decimal

    def rounded(self) -> Point:
        """Return the nearest point in float64."""
        w = None if self.w is None else self.w.astype(float)
        alpha = self.alpha.astype(float)
        return Point(alpha, float(self.b), w, float(self.rho), float(self.epsilon))


class Oracle(Objectives):
    @extended
    def __init__(self, problem: Any) -> None:
        super().__init__(problem)
        self.K = _gram(problem.kernel, self.X)

    def scores(self, beta: np.ndarray) -> np.ndarray:
        return self.K @ beta

    def diagonal(self) -> np.ndarray:
        return self.K.diagonal()

    @extended
    def optimum(self) -> Optimum:
        """Solve the dual in the signed multipliers z, which are αy, or α and then -α*."""
        n, largest = len(self.y), abs(self.K).max() or Decimal(1)
        targets = set(self.y[self.counted])
        if self.machine == "nu-svr" and len(targets) == 1:  # the ridge would blur w = 0 and ε = 0
            w = np.full(self.rows.shape[1], ZERO) if self.linear else None
            return Optimum(ZERO, np.full((n, 2), ZERO), w, targets.pop(), INFINITY, ZERO, ZERO)

        rows, signs = np.tile(np.arange(n), 2 if self.paired else 1), self.signs.T.ravel()
        costs, counted, linear_term = self.wall_costs.T.ravel(), self.counted[rows], self.y[rows]
        if self.machine == "svr":
            linear_term = linear_term - signs * Decimal(self.problem.epsilon)
        if self.has_rho:
            linear_term = np.full(n, ZERO)

        ridge = RIDGE * largest
        hessian, limits = self.K[np.ix_(rows, rows)], costs.copy()
        hessian[np.diag_indices(len(rows))] += ridge
        kept = np.flatnonzero(counted)
        if self.huber:
            hessian[kept, kept] += self.huber / costs[kept]
        if self.squared:
            hessian[kept, kept] += 1 / (2 * costs[kept])
            limits[kept] = INFINITY

        # Each equality fixes the sum of z over one group, so z starts with the right sums.
        z, groups = np.full(len(rows), ZERO), []
        if self.total:
            groups = [counted & (signs == sign) for sign in (1, -1) if sign in signs]
            for group in groups:
                z[group] = signs[group] * fill(limits[group], self.total / len(groups))
        elif self.intercept:
            groups = [counted]

        tol = KKT_TOL * (largest * self.total if self.has_rho else abs(linear_term).max() or 1)
        lower, upper = np.minimum(signs * limits, ZERO), np.maximum(signs * limits, ZERO)
        multipliers = _active_set(hessian, linear_term, lower, upper, groups, z, tol)
        beta = z[:n] + z[n:] if self.paired else z

        squared_norm = beta @ self.K @ beta
        if self.problem.hard and ridge * (beta @ beta) > squared_norm:
            margin = ZERO
        elif squared_norm <= (4 * tol * self.total if self.has_rho else 0):
            margin = INFINITY  # at w = 0, the method stops with ‖w‖² no larger than this
        else:
            margin = 1 / squared_norm.sqrt()
        alpha = np.maximum(self.signs * beta[:, None], ZERO) if self.paired else abs(beta)
        objective = self._dual_without_norm(alpha) - squared_norm / 2
        w = beta @ self.X if self.linear else None
        b, rho, epsilon = self._offsets(multipliers)
        return Optimum(objective, alpha, w, b, margin, rho, epsilon)

    def _offsets(self, multipliers: list[Decimal]) -> tuple[Decimal, Decimal, Decimal]:
        """Return b, ρ and ε from the equalities' multipliers. Those a machine lacks are 0."""
        if self.machine == "nu-svc":
            plus, minus = multipliers  # b - ρ and b + ρ
            return (plus + minus) / 2, (minus - plus) / 2, ZERO
        if self.machine == "nu-svr":
            plus, minus = multipliers  # b + ε and b - ε
            return (plus + minus) / 2, ZERO, max((plus - minus) / 2, ZERO)
        b = multipliers[0] if multipliers else ZERO
        return b, -b if self.machine == "one-class" else ZERO, ZERO


def _gram(kernel: Any, X: np.ndarray) -> Any:
    if isinstance(kernel, Combination):
        return kernel.operation(_gram(kernel.left, X), _gram(kernel.right, X))
    if isinstance(kernel, Constant):
        return exact(kernel.value)
    if isinstance(kernel, qpsvm.Precomputed):
        return X
    if isinstance(kernel, qpsvm.Linear):
        return X @ X.T
    if isinstance(kernel, qpsvm.Polynomial):
        return (exact(kernel.gamma) * (X @ X.T) + exact(kernel.coef0)) ** kernel.degree
    power = {qpsvm.RBF: 2, qpsvm.Laplacian: 1}[type(kernel)]
    i, j = np.triu_indices(len(X))
    K = np.full((len(X), len(X)), ZERO)
    K[i, j] = K[j, i] = np.exp(-exact(kernel.gamma) * (abs(X[i] - X[j]) ** power).sum(axis=1))
    return K


def _active_set(
    hessian: np.ndarray,
    linear_term: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    groups: list[np.ndarray],
    z: np.ndarray,
    tol: Decimal,
) -> list[Decimal]:
    """Maximise linear_term·z - ½ zᵀ hessian z in the box, keeping each group's sum.

    This changes z in place, and returns each group's multiplier. It frees one variable at a time
    (Nocedal and Wright, Numerical Optimization, algorithm 16.3).
    """
    membership = np.array(groups, dtype=int).reshape(len(groups), len(z)).astype(object)
    free = [int(np.argmax(group)) for group in groups]
    gradient = linear_term - hessian @ z
    for _ in range(MOST_STEPS):
        equalities, size = membership[:, free], len(free)
        system = np.full((size + len(groups), size + len(groups) + 1), ZERO)
        system[:size, :size], system[:size, -1] = hessian[np.ix_(free, free)], gradient[free]
        system[size:, :size] += equalities
        system[:size, size:-1] += equalities.T
        step, multipliers = np.split(_eliminate(system), [size])
        for members in equalities:
            if members.sum() == 1:  # alone in its group, a variable cannot move
                step[members == 1] = ZERO

        ends = np.where(step > 0, upper[free], lower[free])
        reach = [(ends[k] - z[i]) / step[k] if step[k] else 1 for k, i in enumerate(free)]
        length = min([1, *reach])
        z[free] += length * step
        gradient -= hessian[:, free] @ (length * step)
        if length < 1:
            blocked = reach.index(length)
            z[free.pop(blocked)] = ends[blocked]
            continue

        excess = gradient - multipliers @ membership
        violation = np.maximum(excess * (z < upper), -excess * (z > lower))
        violation[free] = ZERO
        if violation.max() < tol:
            # The last variable to reach its bound may be off it by the rounding of the others' sum.
            near = RIDGE * abs(z).max()
            can_rise, can_fall = z < upper - near, z > lower + near
            return [_middle(gradient[g & can_rise], gradient[g & can_fall]) for g in groups]
        free.append(int(np.argmax(violation)))
    raise RuntimeError("the oracle's active-set method cycles")


def _middle(below: np.ndarray, above: np.ndarray) -> Decimal:
    """Return the middle of the range between two sets of numbers, or its one finite end."""
    if len(below) == 0:
        return above.min()
    if len(above) == 0:
        return below.max()
    return (below.max() + above.min()) / 2


def _eliminate(system: np.ndarray) -> np.ndarray:
    """Solve an augmented linear system by Gaussian elimination with row pivoting."""
    for k in range(len(system)):
        pivot = k + int(np.argmax(abs(system[k:, k])))
        system[[k, pivot]] = system[[pivot, k]]
        system[k, k:] /= system[k, k]
        system[k + 1 :, k:] -= np.outer(system[k + 1 :, k], system[k, k:])
    for k in reversed(range(len(system))):
        system[:k, -1] -= system[:k, k] * system[k, -1]
    return system[:, -1]
