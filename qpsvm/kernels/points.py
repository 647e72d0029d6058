"""Points that are not rows of numbers, such as strings. Only a kernel function looks at them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import rows_of
from qpsvm.pickling import Pickled


@dataclass(frozen=True, eq=False)
class Points(Pickled):
    """The user's points, counted and selected like a table with one column."""

    items: Any  # a list, an array, a sparse matrix or a pandas object

    @classmethod
    def of(cls, X: Any) -> Points:
        """Return the points of X in a container of their own."""
        if isinstance(X, Points):
            return X
        if sparse.issparse(X):
            return cls(X.tocsr(copy=True))
        if isinstance(X, str | bytes) or not hasattr(X, "__len__"):
            raise ValueError(f"X must be a sequence of points, not a {type(X).__name__}: try [X]")
        return cls(X if hasattr(X, "shape") else list(X)).copy()

    @property
    def shape(self) -> tuple[int, int]:
        return (len(self.items) if isinstance(self.items, list) else self.items.shape[0]), 1

    def __getitem__(self, rows: Any) -> Points:
        return Points(rows_of(self.items, np.arange(self.shape[0])[rows], self.shape[0]))

    def copy(self) -> Points:
        return self[:]

    def __array__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise TypeError("this needs a table of numbers, but the points are for a kernel function")


def is_numeric_table(X: Any) -> bool:
    """Return whether X is sparse, or has two axes and entries that convert to real numbers."""
    if sparse.issparse(X):
        return True
    try:
        table = np.asarray(X)
        if table.ndim != 2 or table.dtype.kind in "cmM":
            return False
        table.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        return False
    return True
