"""Functions Σ cₙ k(xₙ, ·): the vectors of a kernel's reproducing kernel Hilbert space."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.kernels.definitions import Precomputed, as_kernel
from qpsvm.numerics.arrays import Vector, as_features, as_vector
from qpsvm.problems.base import refuse_if_general
from qpsvm.results.solution import Solution


class RKHSFunction:
    """f = Σ coef[n]·k(points[n], ·). With no `coef` and one point x, it is k(x, ·) itself.

    The reproducing property is `f.inner(RKHSFunction(k, x)) == f(x)`. Functions of one
    kernel can be added, subtracted and scaled.

    Args:
        kernel: Any but `Precomputed`, which says nothing about new points.
        points: A row for each term, or a single point.
        coef: A number for each term; by default 1.

    >>> import qpsvm
    >>> f = RKHSFunction(qpsvm.Polynomial(2), [[1], [2]], [1, -1])
    >>> f([3]).tolist(), f.inner(RKHSFunction(f.kernel, [3]))
    ([-33.0], -33.0)
    """

    __array_ufunc__ = None  # so that a NumPy number times f comes here

    def __init__(self, kernel: Any, points: Any, coef: Any = None) -> None:
        self.kernel = as_kernel(kernel)
        if isinstance(self.kernel, Precomputed):
            raise ValueError("a precomputed matrix defines no function on new points")
        self.points = as_features(_as_rows(points), "points", copy=True)
        n = self.points.shape[0]
        self.coef = np.ones(n) if coef is None else as_vector(coef, "coef", n)

    @classmethod
    def from_solution(cls, solution: Solution) -> RKHSFunction:
        """Return f - b = Σ βᵢ k(xᵢ, ·), whose norm is ‖w‖. It is never divided by ρ."""
        refuse_if_general(solution.problem, "RKHSFunction.from_solution")
        # With no support vector it is the zero function: any one point, with a coefficient of 0.
        rows = solution.support if len(solution.support) else np.arange(1)
        return cls(solution.problem.kernel, solution.problem.X[rows], solution.coef[rows])

    def __call__(self, X: Any) -> Vector:
        """Return f at each row of X, or at the single point X."""
        return self.kernel(_as_rows(X), self.points) @ self.coef

    def inner(self, other: RKHSFunction) -> float:
        """Return ⟨f, g⟩ = Σₙ Σₘ cₙ dₘ k(xₙ, zₘ)."""
        self._check_same_space(other)
        return float(self.coef @ other(self.points))

    def norm(self) -> float:
        """Return √⟨f, f⟩."""
        return math.sqrt(max(self.inner(self), 0.0))

    def __add__(self, other: RKHSFunction) -> RKHSFunction:
        self._check_same_space(other)
        parts = [self.points, other.points]
        if any(map(sparse.issparse, parts)):
            points = sparse.vstack(list(map(sparse.csr_array, parts)))
        else:
            points = np.vstack(parts)
        return RKHSFunction(self.kernel, points, np.append(self.coef, other.coef))

    def __mul__(self, factor: float) -> RKHSFunction:
        if not isinstance(factor, Real):
            return NotImplemented
        return RKHSFunction(self.kernel, self.points, float(factor) * self.coef)

    __rmul__ = __mul__

    def __neg__(self) -> RKHSFunction:
        return self * -1.0

    def __sub__(self, other: RKHSFunction) -> RKHSFunction:
        return self + -other

    def __repr__(self) -> str:
        return f"RKHSFunction({self.kernel!r}, {len(self.coef)} terms)"

    def _check_same_space(self, other: RKHSFunction) -> None:
        if not isinstance(other, RKHSFunction) or other.kernel != self.kernel:
            raise ValueError("both must be RKHS functions of the same kernel")


def _as_rows(X: Any) -> Any:
    return X if sparse.issparse(X) else np.atleast_2d(X)
