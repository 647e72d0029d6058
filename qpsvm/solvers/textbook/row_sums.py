"""A sum of multiples of the rows' φ(xᵢ). It starts at 0, and has a form for each kind of data."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from qpsvm.numerics.arrays import Features, Matrix


class DenseSum:
    """With explicit features, the sum is a vector like any row."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.vector = X, np.zeros(X.shape[1])

    def dot(self, i: int) -> float:
        return self.X[i] @ self.vector

    def add(self, i: int, multiple: float) -> None:
        self.vector += multiple * self.X[i]


class SparseSum:
    """The same, touching only the columns that a row uses."""

    def __init__(self, X: Features) -> None:
        self.columns = np.split(X.indices, X.indptr[1:-1])
        self.values = np.split(X.data, X.indptr[1:-1])
        self.vector = np.zeros(X.shape[1])

    def dot(self, i: int) -> float:
        return self.values[i] @ self.vector[self.columns[i]]

    def add(self, i: int, multiple: float) -> None:
        self.vector[self.columns[i]] += multiple * self.values[i]


class KernelSum:
    """With a kernel, φ is out of reach. So the multiples are kept, and K gives the products."""

    def __init__(self, K: Matrix) -> None:
        self.K, self.multiples = K, np.zeros(len(K))

    def dot(self, i: int) -> float:
        return self.K[i] @ self.multiples

    def add(self, i: int, multiple: float) -> None:
        self.multiples[i] += multiple


RowSum: TypeAlias = DenseSum | SparseSum | KernelSum
