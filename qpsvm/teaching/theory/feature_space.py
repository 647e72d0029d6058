"""Kernels and feature maps as two views of one thing."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from qpsvm.errors import IndefiniteKernelError
from qpsvm.kernels.definitions import FeatureMap, Kernel, Polynomial, Precomputed, as_kernel
from qpsvm.kernels.gram import resolution_of
from qpsvm.kernels.mercer import FULL_TEST_ROWS, check_rows, entry_noise
from qpsvm.numerics.arrays import Features, Matrix, Vector, as_features, dense, in_column_order
from qpsvm.problems.base import refuse_if_general
from qpsvm.reporting.notebook import html_table
from qpsvm.results.solution import Solution

_MOST_MONOMIALS = 10**5


def projection(solution: Solution, X: Any) -> tuple[Vector, float]:
    """Return each row's coordinate w·φ(x) / ‖w‖, and the threshold -b/‖w‖ at which f = 0.

    So f(x) = ‖w‖ (coordinate - threshold), in every machine.

    Args:
        solution: With any kernel. One with w = 0 is refused.
        X: Rows, as `solution.predict` takes them.

    >>> import qpsvm
    >>> solution = qpsvm.solve(qpsvm.Problem([[1], [3]], [-1, 1]))
    >>> along, threshold = projection(solution, [[5]])
    >>> along.tolist(), threshold
    ([5.0], 2.0)
    """
    norm, f = norm_to_project_on(solution), solution.decision_function(X)
    f = f * solution.problem.output_divisor(solution.rho)
    return (f - solution.b) / norm, -solution.b / norm


def norm_to_project_on(solution: Solution) -> float:
    """Return ‖w‖, or refuse if w gives no direction."""
    if math.isinf(solution.margin):
        raise ValueError("w = 0: the model is constant, so there is no direction to project on")
    return solution.assessment.norm


def contributions(solution: Solution, X: Any) -> Matrix:
    """Return βₙ k(xₙ, x), a row for each x and a column for each training row n.

    β is `solution.coef`. Each row sums to f(x) - b; for `NuProblem`, that is before f is divided
    by ρ.

    Args:
        solution: With any kernel.
        X: Rows, as `solution.predict` takes them. The result is dense, so give few.

    >>> import qpsvm
    >>> solution = qpsvm.solve(qpsvm.Problem([[1], [3]], [-1, 1]))
    >>> contributions(solution, [[4]]).tolist()
    [[-2.0, 6.0]]
    """
    problem = solution.problem
    refuse_if_general(problem, "contributions")
    X = as_features(in_column_order(X, problem.feature_names))
    K = dense(X) if isinstance(problem.kernel, Precomputed) else problem.kernel(X, problem.X)
    return K * solution.coef


def polynomial_map(kernel: Polynomial) -> FeatureMap:
    """Return the explicit map of a polynomial kernel: its monomials, suitably weighted.

    Args:
        kernel: A `Polynomial` with coef0 ≥ 0.

    Returns:
        A `FeatureMap` with the same kernel. Its `phi` refuses to make over 100,000 features.

    >>> polynomial_map(Polynomial(2)).phi(np.array([[3.0]])).round(3).tolist()  # 1, √2 x, x²
    [[1.0, 4.243, 9.0]]
    """
    if not isinstance(kernel, Polynomial) or kernel.coef0 < 0:
        raise ValueError("a real feature map needs a Polynomial kernel with coef0 ≥ 0")

    def phi(X: Features) -> Matrix:
        # k(x, z) = (u·v)^degree, for u = (√coef0, √gamma x) and v likewise.
        U = math.sqrt(kernel.gamma) * dense(X)
        if kernel.coef0:
            U = np.column_stack([np.full(len(U), math.sqrt(kernel.coef0)), U])
        if (count := math.comb(U.shape[1] + kernel.degree - 1, kernel.degree)) > _MOST_MONOMIALS:
            raise ValueError(f"this map has {count:,} features; that is what the kernel is for")
        columns = []
        for factors in combinations_with_replacement(range(U.shape[1]), kernel.degree):
            repeats = math.prod(map(math.factorial, Counter(factors).values()))
            orderings = math.factorial(kernel.degree) / repeats
            columns.append(math.sqrt(orderings) * U[:, factors].prod(1))
        return np.column_stack(columns)

    return FeatureMap(phi)


@dataclass(frozen=True, eq=False)
class MercerMap:
    """K = Σ λⱼ φⱼ φⱼᵀ on a finite set. Calling it maps rows to the coordinates √λⱼ φⱼ(x).

    `mercer` makes one. `rank` counts the eigenvalues above rounding, and so the coordinates.

    >>> import qpsvm
    >>> phi = mercer(qpsvm.Linear(), [[1], [2]])
    >>> (phi([[3]]) @ phi([[4]]).T).round(6).tolist()
    [[12.0]]
    """

    eigenvalues: Vector  # all of them, largest first
    eigenvectors: Matrix  # a column φⱼ for each eigenvalue above rounding
    _kernel: Kernel
    _points: Features

    @property
    def rank(self) -> int:
        return self.eigenvectors.shape[1]

    def __call__(self, X: Any) -> Matrix:
        """Extend to any point by φⱼ(x) = Σₙ k(x, xₙ) φⱼ(xₙ) / λⱼ, as Nyström's method does."""
        stored = isinstance(self._kernel, Precomputed)
        K = dense(as_features(X)) if stored else self._kernel(X, self._points)
        return K @ self.eigenvectors / np.sqrt(self.eigenvalues[: self.rank])

    def __repr__(self) -> str:
        return f"MercerMap({self._kernel!r}, {len(self.eigenvalues)} rows, rank {self.rank})"

    def _repr_html_(self) -> str:
        kept = self.eigenvalues[: self.rank]
        facts = {
            "k(x, z)": self._kernel.formula,
            "rows": str(len(self.eigenvalues)),
            "rank": str(self.rank),
            "eigenvalues": np.array2string(kept, precision=4, threshold=10, separator=", "),
        }
        return html_table("Mercer map: x ↦ √λⱼ φⱼ(x)", facts)


def mercer(kernel: Any, X: Any) -> MercerMap:
    """Check that a kernel is symmetric and positive semidefinite on X, and return its expansion.

    Args:
        kernel: A kernel object, or a function (A, B) -> Gram block.
        X: The rows, or K itself for `Precomputed`. The work is cubic, so thousands at most.

    Returns:
        A `MercerMap`.

    Raises:
        IndefiniteKernelError: With a witness: a pair of rows, or c with cᵀKc < 0.

    >>> mercer(Polynomial(2), [[0], [1], [2], [3]]).rank  # 1, x and x²
    3
    """
    kernel, points = as_kernel(kernel), as_features(X, copy=True)
    rows = np.arange(points.shape[0])
    if len(rows) > FULL_TEST_ROWS:
        raise ValueError(f"the spectrum takes n³ time, so the rows can be at most {FULL_TEST_ROWS}")
    gram = kernel._gram(points, points)
    if gram.shape != (len(rows), len(rows)):
        raise ValueError(f"a precomputed kernel must be square, not {gram.shape}")
    K = gram.block(rows, rows)
    resolution = resolution_of(X) if isinstance(kernel, Precomputed) else gram.resolution
    check_rows(gram, rows, resolution, sums_to_zero=True)
    values, vectors = np.linalg.eigh((K + K.T) / 2)
    noise = entry_noise(resolution) * np.linalg.norm(K)
    if values[0] < -noise:
        raise IndefiniteKernelError(
            f"K has the eigenvalue {values[0]:.3g}, so it has no feature map. It is still positive "
            "semidefinite where Σc = 0, which is all that a machine with an intercept needs. "
            "One-class, and machines with no intercept, need it in full.",
            vectors[:, 0],
        )
    return MercerMap(values[::-1], vectors[:, values > noise][:, ::-1], kernel, points)
