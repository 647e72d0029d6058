"""Sums that know their own error, and matrix-vector products that return them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.arrays import UNIT, Features, Indices, Matrix, Vector, spans, squared_norms
from qpsvm.kernels import panels, precise
from qpsvm.threads import share

_PIECE = 2**18  # entries in one thread's piece: about a millisecond
_NO_INDICES = np.empty(0, np.int32)
two_sum = panels.two_sum.py_func  # the same three lines work on NumPy arrays


class Sums(NamedTuple):
    """Each true value is within `error` of the exact sum `high + low`."""

    high: Vector
    low: Vector
    error: Vector

    @property
    def value(self) -> Vector:
        return self.high + self.low

    def plus(self, other: Sums) -> Sums:
        high, lost = two_sum(self.high, other.high)
        spill = 2 * UNIT * (abs(lost) + abs(self.low) + abs(other.low))
        return Sums(high, lost + self.low + other.low, self.error + other.error + spill)


def as_table(X: Features, with_norms: bool = False) -> panels.Table:
    if sparse.issparse(X):
        norms = squared_norms(X) if with_norms else np.empty(0)
        return panels.Table(X.data, X.indices, X.indptr, norms, X.shape[1])
    return panels.Table(X.ravel(), _NO_INDICES, _NO_INDICES, np.empty(0), X.shape[1])


def precise_product(X: Features, vector: Vector) -> Sums:
    """Return X @ vector."""
    table, rows, out = as_table(X), np.arange(X.shape[0]), np.zeros((X.shape[0], 3))
    step = max(1, _PIECE * len(rows) // max(X.size, 1))
    share(
        lambda span: precise.accumulate(table, rows[span], vector, False, out[span]),
        spans(len(rows), step),
    )
    return _with_error(out, X.shape[1])


def precise_combination(X: Features, rows: Indices, coef: Vector) -> Sums:
    """Return Σ coef[i]·X[rows[i]]."""
    out = np.zeros((X.shape[1], 3))
    precise.accumulate(as_table(X), rows, coef, True, out)
    return _with_error(out, len(rows))


def _with_error(out: Matrix, terms: int) -> Sums:
    # Only the low parts are summed plainly: `terms` roundings of something `terms` units small.
    return Sums(out[:, 0], out[:, 1], 2 * ((terms + 1) * UNIT) ** 2 * out[:, 2])
