"""The linear algebra of an interior-point step. With G the groups' indicators, it solves

    (K[row, row] + D) Δβ + Gᵀ Δb = residual,    G Δβ = imbalance.

K is fixed, and the positive diagonal D changes at every step.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np
from scipy import sparse

from qpsvm.kernels.factor import anchored
from qpsvm.numerics.arrays import Features, Matrix, Vector, as_features, compact, dense, spans
from qpsvm.numerics.cholesky import cholesky, cholesky_solve
from qpsvm.numerics.compilation import compiled
from qpsvm.numerics.threads import parallel_map
from qpsvm.problems.constraints import Constraints
from qpsvm.problems.primal import for_each_term, sum_by_row

_PIECE = 2**17  # feature entries weighted at once: they stay in a core's cache
_LEAST_PIECES = 8


class Newton(Protocol):
    @property
    def w(self) -> Vector | None:
        """The weights, if they are variables of their own."""

    def gradient(self, beta: Vector) -> Vector:
        """Return the dual's gradient in β at the current point, without the ridge."""

    def factor(self, diagonal: Vector) -> None:
        """Prepare to solve with this D."""

    def solve(self, residual: Vector, imbalance: Vector) -> tuple[Vector, Vector]:
        """Return Δβ and Δb."""

    def advance(self, length: float) -> None:
        """Follow the last step that was solved for, for this share of its length."""


class DenseNewton:
    """For any kernel: one Cholesky factor a step, with a row for each row of K.

    The gradient is given at the point β = `origin`. With `anchor`, every feasible β has the same
    sum as that one, and K is replaced by a better conditioned matrix that agrees with it there.
    """

    w: Vector | None = None

    def __init__(
        self, K: Matrix, origin: Vector, gradient: Vector, constraints: Constraints, anchor: bool
    ) -> None:
        self.origin, self.first_gradient = origin, gradient
        self.indicators, self.K, self.sizes = constraints.indicators, K, abs(K.diagonal())
        if anchor:  # a constant changes nothing either, and removes the null vector of anchoring
            self.K = anchored(K)
            self.K += float(np.median(self.K.diagonal())) or 1.0

    def gradient(self, beta: Vector) -> Vector:
        scores = self.K @ sum_by_row(beta - self.origin, len(self.K))
        return self.first_gradient - for_each_term(scores, len(beta))

    def factor(self, diagonal: Vector) -> None:
        self.diagonal, matrix = diagonal, self.K.copy()
        matrix.flat[:: len(matrix) + 1] += 1 / sum_by_row(1 / diagonal, len(matrix))
        self.R = cholesky(matrix, self.sizes)
        # How Δβ answers to each multiplier:
        self.responses = np.reshape(list(map(self._invert, self.indicators)), self.indicators.shape)

    def _invert(self, right: Vector) -> Vector:
        """Return (K[row, row] + D)⁻¹ right."""
        if len(right) == len(self.K):
            return cholesky_solve(self.R, right)
        # K sees only the sum of a row's variables. They share it, and exchange among themselves.
        weights = (1 / self.diagonal).reshape(len(self.K), -1)
        rights = right.reshape(len(self.K), -1)
        shares = weights / weights.sum(axis=1, keepdims=True)
        total = cholesky_solve(self.R, (shares * rights).sum(axis=1))
        differences = rights[:, :, None] - rights[:, None, :]
        exchange = weights * (differences * shares[:, None, :]).sum(axis=2)
        return (shares * total[:, None] + exchange).ravel()

    def solve(self, residual: Vector, imbalance: Vector) -> tuple[Vector, Vector]:
        unconstrained, G = self._invert(residual), self.indicators
        multipliers = np.linalg.solve(G @ self.responses.T, G @ unconstrained - imbalance)
        return unconstrained - multipliers @ self.responses, multipliers

    def advance(self, length: float) -> None:
        pass


class LowRankNewton:
    """For explicit features: one d × d factor a step, and no n × n matrix.

    w is a variable of its own. Rebuilding it from α would cancel badly on unscaled columns.
    `held_w` is the part of it that comes from rows which are not in X, and do not move.
    """

    def __init__(
        self, X: Features, target: Vector, constraints: Constraints, held_w: Vector | float = 0.0
    ) -> None:
        self.X = X.sorted_indices() if sparse.issparse(X) and not X.has_sorted_indices else X
        self.transposed, self.target, self.indicators = X.T, target, constraints.indicators
        self.w, self.held_w = np.zeros(X.shape[1]), held_w
        self.mismatch = np.zeros(X.shape[1])  # Σ βᵢxᵢ - w, which a whole step closes

    def _combine(self, values: Vector) -> Vector:
        """Return Σ valuesᵢ xᵢ over the variables."""
        return self.transposed @ sum_by_row(values, self.X.shape[0])

    def _scores(self, w: Vector) -> Vector:
        return for_each_term(self.X @ w, len(self.target))

    def gradient(self, beta: Vector) -> Vector:
        self.mismatch = self._combine(beta) + self.held_w - self.w
        return self.target - self._scores(self.w)

    def factor(self, diagonal: Vector) -> None:
        """Eliminate Δβ, and then Δb, which centres each group's rows on their weighted mean."""
        (n, d), self.weights = self.X.shape, 1 / diagonal
        self.by_group = self.indicators * self.weights
        self.totals = self.by_group.sum(axis=1)
        self.totals[self.totals == 0] = np.inf  # a group that cannot move keeps its multiplier
        sums = np.reshape(list(map(self._combine, self.by_group)), (len(self.totals), d))
        self.means = sums / self.totals[:, None]
        matrix, cancelled = np.eye(d), np.zeros(d)
        parts = zip(self.by_group, self.means, strict=True)
        for weights, mean in parts if len(self.means) else [(self.weights, np.zeros(d))]:
            scatter, sizes = weighted_scatter(self.X, sum_by_row(weights, n), mean)
            matrix += scatter
            cancelled += sizes
        self.R = cholesky(matrix, cancelled)

    def solve(self, residual: Vector, imbalance: Vector) -> tuple[Vector, Vector]:
        levels = (self.by_group @ residual - imbalance) / self.totals
        pull = self._combine(self.weights * (residual - levels @ self.indicators))
        self.w_step = cholesky_solve(self.R, self.mismatch + pull)
        multipliers = levels - self.means @ self.w_step
        left = residual - multipliers @ self.indicators - self._scores(self.w_step)
        return self.weights * left, multipliers

    def advance(self, length: float) -> None:
        self.w = self.w + length * self.w_step


class WideNewton(LowRankNewton):
    """For more features than rows, as with an ℓ1 penalty: one n × n factor a step.

    X has n rows A, and then rows H that have one entry each, such as the hinges on the weights.
    Those add only to the diagonal Λ = I + HᵀD⁻¹H, so Δw can be eliminated in place of A's Δβ.
    The last column, which is for b, has no such row. Its term would swamp all the others, so most
    of it is left out of the factor, and put back by the Sherman-Morrison formula.
    """

    def __init__(self, X: Features, target: Vector, constraints: Constraints, n: int) -> None:
        super().__init__(X, target, constraints)
        self.n, self.A, self.H = n, compact(X[:n]), sparse.csr_array(X[n:])
        self.columns, self.squares = as_features(self.A.T), (self.H * self.H).T
        self.last = dense(self.A[:, [-1]])[:, 0]

    def factor(self, diagonal: Vector) -> None:
        self.weights = 1 / diagonal[self.n :]
        self.inverse = 1 / (1 + self.squares @ self.weights)  # of Λ
        self.inverse[-1] = 0.0
        matrix = weighted_scatter(self.columns, self.inverse, np.zeros(self.n))[0]
        matrix.flat[:: self.n + 1] += diagonal[: self.n]
        self.inverse[-1] = min(0.5, matrix.diagonal().min() / (abs(self.last).max() ** 2 or 1.0))
        self.R = cholesky(matrix + np.outer(self.last, self.inverse[-1] * self.last))
        self.response = cholesky_solve(self.R, self.last)

    def solve(self, residual: Vector, imbalance: Vector) -> tuple[Vector, Vector]:
        of_rows, of_hinges = residual[: self.n], residual[self.n :]
        pull = self.mismatch + (self.weights * of_hinges) @ self.H
        change = cholesky_solve(self.R, of_rows - self.A @ (self.inverse * pull))
        denominator = 1 / (1 - self.inverse[-1]) + self.last @ self.response
        left_out = (pull[-1] + self.last @ change) / denominator
        change -= left_out * self.response
        self.w_step = self.inverse * (pull + change @ self.A)
        self.w_step[-1] += left_out
        return np.append(change, self.weights * (of_hinges - self.H @ self.w_step)), np.zeros(0)


def weighted_scatter(X: Features, weights: Vector, mean: Vector) -> tuple[Matrix, Vector | float]:
    """Return Σ weightᵢ (xᵢ - mean)(xᵢ - mean)ᵀ, and the size of what cancelled in it."""
    n, d = X.shape

    def dense_part(rows: slice) -> Matrix:
        total = np.zeros((d, d))
        for piece in spans(rows.stop - rows.start, max(_PIECE // d, d)):
            scaled = X[rows][piece] - mean
            scaled *= np.sqrt(weights[rows][piece])[:, None]
            total += scaled.T @ scaled
        return total

    def sparse_part(rows: slice) -> Matrix:
        upper = np.zeros((d, d))
        _add_outer_products(X.data, X.indices, X.indptr[rows.start :], weights[rows], upper)
        return upper + np.triu(upper, 1).T

    pieces = spans(n, max(n // _LEAST_PIECES + 1, _PIECE * n // max(X.size, 1), 8 * d))
    if not sparse.issparse(X):
        return np.sum(parallel_map(dense_part, pieces), axis=0), 0.0
    moments = np.sum(parallel_map(sparse_part, pieces), axis=0)
    return moments - np.outer(mean, mean * weights.sum()), moments.diagonal()


@compiled
def _add_outer_products(
    values: Vector, columns: np.ndarray, starts: np.ndarray, weights: Vector, upper: Matrix
) -> None:
    for row in range(len(weights)):
        last = np.uintp(starts[row + 1])
        for first in range(np.uintp(starts[row]), last):
            scaled, line = weights[row] * values[first], upper[columns[first]]
            for second in range(first, last):
                line[np.uintp(columns[second])] += scaled * values[second]
