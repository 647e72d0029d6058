"""Sums and matrix-vector products to twice float64's precision, with bounds on their error.

The method is that of Ogita, Rump and Oishi, "Accurate sum and dot product" (2005): the rounding
error of a sum or a product is itself a float64, so it can be found exactly and carried along.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import (
    UNIT_ROUNDOFF,
    Features,
    Indices,
    Matrix,
    Vector,
    read_only,
    spans,
    squared_norms,
)
from qpsvm.numerics.compilation import compiled
from qpsvm.numerics.error_free import two_product, two_sum
from qpsvm.numerics.simd import fused
from qpsvm.numerics.threads import parallel_map

_ENTRIES_PER_TASK = 2**18  # about a millisecond, which repays handing it to a thread
_NO_INDICES = np.empty(0, np.int32)


class Table(NamedTuple):
    """Dense or CSR rows in one shape, so that one compilation serves both."""

    values: Vector  # the stored entries, row after row
    columns: Any  # the column of each entry; empty for dense rows
    starts: Any  # where each row begins in `values`; empty for dense rows
    norms: Vector  # ‖x‖², for sparse rows
    width: int


class Sums(NamedTuple):
    """Each true value is within `error` of the exact sum `high + low`."""

    high: Vector
    low: Vector
    error: Vector

    @classmethod
    def exact(cls, values: Vector) -> Sums:
        return cls(values, np.zeros_like(values), np.zeros_like(values))

    @property
    def value(self) -> Vector:
        return self.high + self.low

    def plus(self, other: Sums) -> Sums:
        """Add entry by entry. The errors add, and only the two additions of low parts round."""
        high, lost = two_sum(self.high, other.high)
        rounding = 2 * UNIT_ROUNDOFF * (abs(lost) + abs(self.low) + abs(other.low))
        return Sums(high, lost + self.low + other.low, self.error + other.error + rounding)

    def times(self, other: Sums) -> Sums:
        """Multiply entry by entry: (a ± δa)(b ± δb) is within δa·(|b| + δb) + δb·|a| of a·b."""
        high, lost = two_product(self.high, other.high)
        # a·b = high + lost + first + second, and no term meets more than four roundings.
        first, second = self.high * other.low, self.low * other.value
        rounding = 4 * UNIT_ROUNDOFF * (abs(lost) + abs(first) + abs(second))
        inherited = self.error * (abs(other.value) + other.error) + other.error * abs(self.value)
        # The factor covers the roundings in `inherited` itself.
        return Sums(high, lost + first + second, (1 + 8 * UNIT_ROUNDOFF) * inherited + rounding)


def as_table(X: Features, with_norms: bool = False) -> Table:
    """Return read-only views of the rows of `X`, for a compiled loop."""
    if sparse.issparse(X):
        values, columns, starts = X.data, X.indices, X.indptr
        norms = squared_norms(X) if with_norms else np.empty(0)
    else:
        values, columns, starts = X.ravel(), _NO_INDICES, _NO_INDICES
        norms = np.empty(0)
    return Table(
        read_only(values), read_only(columns), read_only(starts), read_only(norms), X.shape[1]
    )


def precise_product(X: Features, vector: Vector) -> Sums:
    """Return X @ vector in double-double arithmetic, with a bound on each entry's error."""
    table, rows, vector = as_table(X), read_only(np.arange(X.shape[0])), read_only(vector)
    out = np.zeros((len(rows), 3))
    step = max(1, _ENTRIES_PER_TASK * len(rows) // max(X.size, 1))
    parallel_map(
        lambda span: _accumulate(table, rows[span], vector, False, out[span]),
        spans(len(rows), step),
    )
    return _with_error(out, X.shape[1])


def precise_combination(X: Features, rows: Indices, coef: Vector) -> Sums:
    """Return Σ coef[i]·X[rows[i]] in double-double arithmetic, with a bound on its error."""
    out = np.zeros((X.shape[1], 3))
    _accumulate(as_table(X), read_only(rows), read_only(coef), True, out)
    return _with_error(out, len(rows))


def _with_error(out: Matrix, terms: int) -> Sums:
    """Return the output of `_accumulate` with its error bound, for sums of `terms` products.

    Only the low parts are summed plainly. Together they are at most (terms + 1)·u of the terms'
    total size, where u is the unit roundoff, and adding them up loses at most (terms + 1)·u of
    that. The factor 2 covers higher orders.
    """
    return Sums(out[:, 0], out[:, 1], 2 * ((terms + 1) * UNIT_ROUNDOFF) ** 2 * out[:, 2])


@compiled
def _accumulate(A: Table, rows: Indices, vector: Vector, transpose: bool, out: Matrix) -> None:
    """Add A[rows] @ vector, or its transpose's product, to `out`, keeping the rounding errors.

    Each row of `out` is a sum: its high part, its low part, and the total size of its terms.
    """
    values, columns, starts, _, width = A
    is_sparse = len(starts) > 0
    for i in range(len(rows)):
        row = rows[i]
        first = starts[row] if is_sparse else row * width
        for entry in range(first, starts[row + 1] if is_sparse else first + width):
            column = columns[entry] if is_sparse else entry - first
            target, factor = (column, vector[i]) if transpose else (i, vector[column])
            term = values[entry] * factor
            out[target, 0], lost = two_sum(out[target, 0], term)
            out[target, 1] += lost + fused(values[entry], factor, -term)
            out[target, 2] += abs(term)
