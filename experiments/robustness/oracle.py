"""The SVM in 120-digit arithmetic, sharing no code with the solvers or the certificate."""

from __future__ import annotations

import decimal
from dataclasses import dataclass
from decimal import Decimal
from functools import wraps
from typing import Any

import numpy as np

import qpsvm

RIDGE = Decimal("1e-60")  # of the largest kernel value: makes α unique and the hard dual bounded
exact = np.frompyfunc(lambda value: Decimal(float(value)), 1, 1)


def extended(function: Any) -> Any:
    @wraps(function)
    def call(*arguments: Any) -> Any:
        with decimal.localcontext(prec=120, Emin=-(10**9)):
            return function(*arguments)

    return call


@dataclass
class Optimum:
    objective: Decimal
    alpha: np.ndarray
    w: np.ndarray | None
    b: Decimal
    margin: Decimal  # 1 / ‖w‖, and 0 if a hard margin does not exist


class Oracle:
    @extended
    def __init__(self, problem: qpsvm.Problem) -> None:
        self.problem, kernel = problem, problem.kernel
        X = problem.X if isinstance(problem.X, np.ndarray) else problem.X.toarray()
        self.X, self.y, self.costs = exact(X), exact(problem.y), exact(problem.costs)
        if isinstance(kernel, qpsvm.Precomputed):
            self.K = self.X
        elif isinstance(kernel, qpsvm.Linear):
            self.K = self.X @ self.X.T
        elif isinstance(kernel, qpsvm.Polynomial):
            inner = Decimal(kernel.gamma) * (self.X @ self.X.T) + Decimal(kernel.coef0)
            self.K = inner**kernel.degree
        else:
            differences = abs(self.X[:, None] - self.X[None])
            power = 2 if isinstance(kernel, qpsvm.RBF) else 1
            self.K = np.exp(-Decimal(kernel.gamma) * (differences**power).sum(axis=2))

    @extended
    def primal(self, alpha: np.ndarray, b: float, w: np.ndarray | None) -> Decimal:
        """Return the objective of a float64 model."""
        if w is None:
            beta = exact(alpha) * self.y
            scores = self.K @ beta
            norm = beta @ scores
        else:
            scores, norm = self.X @ exact(w), exact(w) @ exact(w)
        counted = self.costs > 0
        margins = (self.y * (scores + Decimal(b)))[counted]
        if self.problem.hard:
            return norm / 2 / min(margins) ** 2 if min(margins) > 0 else Decimal("inf")
        return norm / 2 + self.costs[counted] @ np.maximum(1 - margins, 0)

    @extended
    def dual(self, alpha: np.ndarray) -> Decimal:
        """Return the dual objective, with the heavier class scaled until the equality is exact."""
        alpha, positive = exact(alpha), self.y > 0
        plus, minus = alpha[positive].sum(), alpha[~positive].sum()
        if plus != minus:
            alpha[positive == (plus > minus)] *= min(plus, minus) / max(plus, minus)
        return alpha.sum() - (alpha * self.y) @ self.K @ (alpha * self.y) / 2

    @extended
    def optimum(self) -> Optimum:
        """Solve the dual in β = αy by an active-set method that frees one row at a time."""
        y, n = self.y, len(self.y)
        ridge = RIDGE * (abs(self.K).max() or 1)
        K = self.K + ridge * np.eye(n, dtype=int).astype(object)
        lower, upper = np.minimum(y * self.costs, 0), np.maximum(y * self.costs, 0)
        beta, free = exact(np.zeros(n)), [int(np.argmax(self.costs > 0))]
        while True:
            g = y - K @ beta
            system = np.full((len(free) + 1, len(free) + 2), Decimal(1))
            system[:-1, :-2], system[:-1, -1] = K[np.ix_(free, free)], g[free]
            system[-1, -2:] = Decimal(0)
            *step, b = _eliminate(system)
            ends = [upper[i] if d > 0 else lower[i] for i, d in zip(free, step, strict=True)]
            reach = [
                (e - beta[i]) / d if d else 2 for i, d, e in zip(free, step, ends, strict=True)
            ]
            if len(free) > 1:
                beta[free] += np.array(step) * min(1, *reach)
                if min(reach) < 1:
                    blocked = reach.index(min(reach))
                    beta[free.pop(blocked)] = ends[blocked]
                    continue
            g = y - K @ beta - b
            violation = np.maximum(g * (beta < upper), -g * (beta > lower))
            violation[free] = 0
            if max(violation) < Decimal("1e-45"):
                break
            free.append(int(np.argmax(violation)))
        norm = beta @ self.K @ beta
        inseparable = self.problem.hard and ridge * (beta @ beta) > norm
        margin = Decimal(0) if inseparable else 1 / norm.sqrt() if norm > 0 else Decimal("inf")
        w = beta @ self.X if isinstance(self.problem.kernel, qpsvm.Linear) else None
        return Optimum(beta @ y - norm / 2, abs(beta), w, b, margin)


def _eliminate(system: np.ndarray) -> list[Decimal]:
    """Solve an augmented linear system by Gauss-Jordan elimination with row pivoting."""
    for k in range(len(system)):
        pivot = k + int(np.argmax(abs(system[k:, k])))
        system[[k, pivot]] = system[[pivot, k]]
        row = system[k, k:] / system[k, k]
        system[:, k:] -= np.outer(system[:, k], row)
        system[k, k:] = row
    return list(system[:, -1])
