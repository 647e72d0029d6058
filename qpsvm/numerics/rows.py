"""One row of a dense or sparse table against a vector, for compiled loops."""

from __future__ import annotations

import numpy as np

from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.compilation import inlined, reordered
from qpsvm.numerics.simd import prefetch
from qpsvm.numerics.sums import Table

_PREFETCHED_ENTRIES = 64  # further along a row, the processor reads ahead by itself


@reordered
def row_dot(X: Table, row: int, w: Vector) -> float:
    total = 0.0
    if len(X.starts):
        for entry in range(np.uintp(X.starts[row]), np.uintp(X.starts[row + 1])):
            total += X.values[entry] * w[np.uintp(X.columns[entry])]
    else:
        x = X.values[row * X.width :]
        for k in range(X.width):
            total += x[k] * w[k]
    return total


@reordered
def add_row(X: Table, row: int, factor: float, w: Vector) -> None:
    if len(X.starts):
        for entry in range(np.uintp(X.starts[row]), np.uintp(X.starts[row + 1])):
            w[np.uintp(X.columns[entry])] += factor * X.values[entry]
    else:
        x = X.values[row * X.width :]
        for k in range(X.width):
            w[k] += factor * x[k]


@inlined
def prefetch_row(X: Table, row: int) -> None:
    if len(X.starts):
        count = min(X.starts[row + 1] - X.starts[row], _PREFETCHED_ENTRIES)
        prefetch(X.values, X.starts[row], count)
        prefetch(X.columns, X.starts[row], count)
    else:
        prefetch(X.values, row * X.width, min(X.width, _PREFETCHED_ENTRIES))
