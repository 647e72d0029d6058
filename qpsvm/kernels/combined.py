"""Gram operators built from others: sums, products, multiples and the hyperbolic tangent.

Each bounds its error from its parts' bounds, so they nest to any depth. Below, l and r are the
parts' computed entries, δl and δr are their error bounds, and u is the unit roundoff.
"""

from __future__ import annotations

import numpy as np

from qpsvm.kernels import precise
from qpsvm.kernels.gram import Gram, Tile
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Matrix, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.simd import padded
from qpsvm.numerics.sums import Sums, precise_product

_PASS_COST = 10  # one NumPy operation on an entry, in multiplications of a compiled loop
_TANH_ERROR = 8 * UNIT_ROUNDOFF  # four units in the last place of a number up to 1, doubled
_ROUNDING = 2 * UNIT_ROUNDOFF  # one operation, doubled to cover rounding in the bound itself


def combined_gram(operation: np.ufunc, left: Gram, right: Gram) -> Gram:
    """Return the entrywise sum (np.add) or product (np.multiply) of two Gram matrices."""
    if isinstance(left, ConstantGram):
        left, right = right, left
    if operation is np.add:
        return SumGram(left, right)
    if isinstance(right, ConstantGram):
        return ScaledGram(left, right)
    return ProductGram(left, right)


class ConstantGram(Gram):
    """Every entry is `value`."""

    cost = 0

    def __init__(self, value: float, shape: tuple[int, int]) -> None:
        self.value, self.shape = value, shape

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        return np.full((len(rows), len(columns)), self.value)

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        return np.full(len(rows), self.value * coef.sum())

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        one_row = precise_product(np.full((1, len(columns)), self.value), coef)
        return Sums(*(np.repeat(part, len(rows)) for part in one_row))

    @cached_property
    def diagonal(self) -> Vector:
        return np.full(self.shape[0], self.value)


class _EntrywiseGram(Gram):
    """`operation` of two Gram matrices, a tile at a time so that no second block is held."""

    operation: np.ufunc

    def __init__(self, left: Gram, right: Gram) -> None:
        self.left, self.right, self.shape = left, right, left.shape
        self.cost = left.cost + right.cost + _PASS_COST
        self.thread_safe = left.thread_safe and right.thread_safe

    @property
    def resolution(self) -> float:  # type: ignore[override]  # a function's is known once called
        return max(self.left.resolution, self.right.resolution)

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        out = np.empty((len(rows), len(columns)))

        def fill(tile: Tile) -> None:
            left = self.left.block(rows[tile.down], columns[tile.across])
            right = self.right.block(rows[tile.down], columns[tile.across])
            self.operation(left, right, out=out[tile])

        self._for_each_tile(fill, rows, columns)
        return out

    def square(self, rows: Indices, out: Matrix | None = None) -> Matrix:
        square = self.left.square(rows, out)

        def combine(tile: Tile) -> None:
            right = self.right.block(rows[tile.down], rows[tile.across])
            self.operation(square[tile], right, out=square[tile])

        self._for_each_tile(combine, rows, rows)
        return square

    @cached_property
    def diagonal(self) -> Vector:
        return self.operation(self.left.diagonal, self.right.diagonal)


class SumGram(_EntrywiseGram):
    """K = L + R. Since K c = L c + R c, each part multiplies in its own fastest way."""

    operation = np.add

    def block_error(self, rows: Indices, columns: Indices) -> Matrix:
        """The errors add, and the addition rounds once: δl + δr + u·|l + r|."""
        error = self.left.block_error(rows, columns) + self.right.block_error(rows, columns)
        return error + _ROUNDING * abs(self.block(rows, columns))

    def precise_block(self, rows: Indices, columns: Indices) -> Sums:
        return self.left.precise_block(rows, columns).plus(self.right.precise_block(rows, columns))

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        return self.left.times(rows, columns, coef) + self.right.times(rows, columns, coef)

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        left = self.left.sums(rows, columns, coef, precise)
        return left.plus(self.right.sums(rows, columns, coef, precise))


class ProductGram(_EntrywiseGram):
    """K[i, j] = L[i, j]·R[i, j]. A product with K needs every entry, so it goes through tiles."""

    operation = np.multiply

    def block_error(self, rows: Indices, columns: Indices) -> Matrix:
        """Multiply out (l ± δl)(r ± δr), and round once: δl·|r| + δr·|l| + δl·δr + u·|l·r|."""
        left_error = self.left.block_error(rows, columns)
        right_error = self.right.block_error(rows, columns)
        left, right = abs(self.left.block(rows, columns)), abs(self.right.block(rows, columns))
        return left_error * (right + right_error) + right_error * left + _ROUNDING * left * right

    def precise_block(self, rows: Indices, columns: Indices) -> Sums:
        return self.left.precise_block(rows, columns).times(self.right.precise_block(rows, columns))


class ScaledGram(ProductGram):
    """K = a·L for a number a, so K c = a·(L c)."""

    right: ConstantGram

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        return self.right.value * self.left.times(rows, columns, coef)

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        factor = Sums.exact(np.array([self.right.value]))
        return self.left.sums(rows, columns, coef, precise).times(factor)


class TanhGram(Gram):
    """K = tanh(L), entry by entry. Its slope is at most 1, so L's error passes on no larger."""

    def __init__(self, inner: Gram) -> None:
        self.inner, self.shape = inner, inner.shape

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        values = self.inner.block(rows, columns)
        return np.tanh(values, out=values)

    def block_error(self, rows: Indices, columns: Indices) -> Matrix:
        return self.inner.block_error(rows, columns) + _TANH_ERROR

    def precise_block(self, rows: Indices, columns: Indices) -> Sums:
        inner = self.inner.precise_block(rows, columns)
        size = inner.high.size
        pairs = np.zeros((2, padded(size)))
        pairs[0, :size], pairs[1, :size] = inner.high.ravel(), inner.low.ravel()
        precise.tanh_in_place(pairs)
        high, low = pairs[:, :size].reshape(2, len(rows), len(columns))
        return Sums(high, low, inner.error + precise.GAIN * _TANH_ERROR)
