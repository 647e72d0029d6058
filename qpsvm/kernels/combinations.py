"""The Gram matrix A K Aᵀ of directions that are combinations of points, aⱼ = Σ Aⱼₚ φ(xₚ).

A block needs each kernel value of its points once, however many of its rows share them.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import Indices, Matrix, Vector, as_features, spans
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.simd import aligned

# A row on more than this share of the points is long, and its product with K is stored. That takes
# at most 1 / this times the memory of the row itself.
_LONG_SHARE = 0.02
_LEAST_LONG = 16  # points; a shorter row costs little wherever it is used
_POINTS_AT_ONCE = 4096  # on each side of a block of K


class CombinationGram(Gram):
    """A K Aᵀ + ccᵀ, where c is one more feature. Only solvers use it, so it bounds no errors."""

    def __init__(self, points: Gram, A: Any) -> None:
        self.points, self.A, self.shape = points, A, (A.shape[0], A.shape[0])
        self.cost, self.thread_safe = points.cost, points.thread_safe
        self.feature = np.zeros(A.shape[0])
        self.is_long = np.diff(A.indptr) > max(_LEAST_LONG, _LONG_SHARE * A.shape[1])
        self.short = sparse.csr_array(sparse.diags_array(1.0 * ~self.is_long) @ A)
        self.short.eliminate_zeros()
        self.place_among_long = np.cumsum(self.is_long) - 1

    @cached_property
    def long_products(self) -> Matrix:
        """K Aᵀ for the long rows: a row for each point, and a column for each of those."""
        long, every = self.A[self.is_long], np.arange(self.A.shape[1])
        if long.shape[0] > 8:  # one pass over K then serves them all
            strips = spans(len(every), max(1, _POINTS_AT_ONCE**2 // 8 // len(every)))
            return np.vstack([(long @ self.points.block(every, every[s])).T for s in strips])
        products = np.empty((len(every), long.shape[0]))
        for place in range(long.shape[0]):
            row = long[[place]]
            products[:, place] = self.points.times(every, row.indices.astype(np.intp), row.data)
        return products

    def scaled(self, rows: Indices, factors: Vector) -> CombinationGram:
        """Return the matrix of some rows of A, each times a factor, with no new pass over K."""
        A = as_features(sparse.diags_array(factors) @ self.A[rows])
        other = CombinationGram(self.points, A)
        other.long_products = self._products_of(rows[other.is_long]) * factors[other.is_long]
        return other

    def with_feature(self, feature: Vector) -> CombinationGram:
        other = copy.copy(self)
        other.feature, other.long_products = feature, self.long_products
        for name in ("diagonal", "rough"):
            vars(other).pop(name, None)
        return other

    def _on_own_points(self, rows: Indices) -> tuple[Indices, Any]:
        """Return the points that these rows' short combinations use, and A on only those."""
        A = self.short[rows]
        points, columns = np.unique(A.indices, return_inverse=True)
        narrow = sparse.csr_array((A.data, columns, A.indptr), shape=(len(rows), len(points)))
        return points.astype(np.intp), narrow

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        (down, left), (across, right) = self._on_own_points(rows), self._on_own_points(columns)
        block = np.zeros((len(rows), len(columns)))
        if len(down) and len(across):
            block += left @ (right @ self.points.block(across, down)).T
        return self._completed(block, rows, columns)

    def square(self, rows: Indices, out: Matrix | None = None) -> Matrix:
        points, A = self._on_own_points(rows)
        if not 0 < len(points) <= _POINTS_AT_ONCE:
            return super().square(rows, out)
        square = aligned(len(rows), len(rows)) if out is None else out
        square[:, len(rows) :] = 0.0
        K = self.points.square(points)
        block = A @ np.ascontiguousarray((A @ K)[:, : len(points)].T)
        square[:, : len(rows)] = self._completed(block, rows, rows)
        return square

    def _completed(self, block: Matrix, rows: Indices, columns: Indices) -> Matrix:
        """Fill in the long rows and columns of a block, and add the extra feature's part."""
        if (is_long := self.is_long[columns]).any():
            block[:, is_long] = self.A[rows] @ self._products_of(columns[is_long])
        if (is_long := self.is_long[rows]).any():
            block[is_long] = (self.A[columns] @ self._products_of(rows[is_long])).T
        if self.feature.any():
            block += np.outer(self.feature[rows], self.feature[columns])
        return block

    def _products_of(self, long_rows: Indices) -> Matrix:
        return self.long_products[:, self.place_among_long[long_rows]]

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        beta = np.bincount(columns, coef, self.shape[0])
        point_coef, scores = beta @ self.short, np.zeros(self.A.shape[1])
        is_wanted = np.zeros(self.shape[0])
        is_wanted[rows] = 1.0
        wanted, support = np.flatnonzero(is_wanted @ self._pattern), np.flatnonzero(point_coef)
        if len(wanted) and len(support):
            scores[wanted] = self.points.times(wanted, support, point_coef[support])
        result = self.short @ scores + self.feature * (self.feature @ beta)
        if self.is_long.any():
            result[self.is_long] += point_coef @ self.long_products
            result += self.A @ (self.long_products @ beta[self.is_long])
        return result[rows]

    @cached_property
    def _pattern(self) -> Any:
        return abs(self.short)

    @cached_property
    def diagonal(self) -> Vector:
        is_single = (np.diff(self.A.indptr) == 1) & ~self.is_long
        diagonal = self.A.multiply(self.A) @ self.points.diagonal + self.feature**2
        others = np.flatnonzero(~is_single)
        for span in spans(len(others), 128):
            diagonal[others[span]] = self.block(others[span], others[span]).diagonal()
        return diagonal

    @cached_property
    def rough(self) -> Gram | None:
        if self.points.rough is None:
            return None
        other = self.with_feature(self.feature)
        other.points, other.resolution = self.points.rough, self.points.rough.resolution
        return other
