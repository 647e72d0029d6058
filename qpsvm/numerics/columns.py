"""Sparse rows on only the columns that they use, so that cost follows the non-zeros."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import Features, Indices, Vector
from qpsvm.pickling import Pickled

_NARROW_ENOUGH = 4096  # a vector of this length costs no more than the calls that handle it


@dataclass(frozen=True, eq=False)
class UsedColumns(Pickled):
    """Some columns of a wide table. The narrow table has those, and one more for all the others."""

    indices: Indices
    width: int

    @classmethod
    def of(cls, X: Features) -> UsedColumns | None:
        """Return the columns that X uses, or None unless X is sparse and most are unused."""
        if not sparse.issparse(X) or X.shape[1] <= _NARROW_ENOUGH:
            return None
        if X.shape[1] <= 4 * X.nnz:  # counting is then quicker than sorting
            indices = np.flatnonzero(np.bincount(X.indices))
        else:
            indices = np.unique(X.indices).astype(np.intp)
        return cls(indices, X.shape[1]) if 2 * len(indices) < X.shape[1] else None

    def narrow_rows(self, X: Features) -> Features:
        """Return the rows on the used columns. Entries in any other go to the last column."""
        X, last = sparse.csr_array(X), len(self.indices)
        if self.width <= 4 * X.nnz:  # a table is then quicker than searching
            table = np.full(self.width, last, X.indices.dtype)
            table[self.indices] = np.arange(last)
            positions = table[X.indices]
        else:
            positions = np.searchsorted(self.indices, X.indices).astype(X.indices.dtype)
            positions[np.append(self.indices, -1)[positions] != X.indices] = last
        return sparse.csr_array((X.data, positions, X.indptr), shape=(X.shape[0], last + 1))

    def narrow_weights(self, w: Vector) -> Vector:
        """Return w on the used columns, followed by the length of the rest, which keeps ‖w‖."""
        others = np.setdiff1d(np.flatnonzero(w), self.indices, assume_unique=True)
        return np.append(w[self.indices], np.linalg.norm(w[others]))

    def sparse_weights(self, w: Vector) -> Any:
        """Return narrow weights as a sparse row of the full width."""
        stored = np.flatnonzero(w[:-1])
        parts = w[stored], self.indices[stored], [0, len(stored)]
        return sparse.csr_array(parts, shape=(1, self.width))


def full_width(w: Vector | None, columns: UsedColumns | None) -> Vector | None:
    """Return weights at the width of the user's rows, given those or narrow ones."""
    if w is None or columns is None or len(w) == columns.width:
        return w
    return columns.sparse_weights(w).toarray()[0]
