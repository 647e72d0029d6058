"""The decision values of all of a model's functions at once, for one batch of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from qpsvm.kernels.definitions import Kernel
from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Features, Indices, Matrix, Vector, dense, spans
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.columns import UsedColumns
from qpsvm.numerics.sums import precise_product
from qpsvm.numerics.threads import parallel_map
from qpsvm.results.decision_function import DecisionFunction, Functions

PLAIN_ERROR = 1e-8  # a decision value less sure than this is evaluated in double-double
_TILE_ENTRIES = 2**19  # kernel values held at once by a thread
_LEAST_DENSITY = 0.04  # of a table of coefficients, from which BLAS beats a sparse product


class Predictor:
    """Holds the functions side by side in one matrix, so that they share their kernel values."""

    def __init__(
        self, kernel: Kernel, vectors: Features | None, functions: Sequence[DecisionFunction],
        relative_error: float = 0.0,
    ) -> None:  # fmt: skip
        """A value may be off by `relative_error` times its size, as well as by `PLAIN_ERROR`."""
        self.kernel, self.vectors, self.functions = kernel, vectors, Functions.of(functions)
        self.intercepts, self.relative_error = self.functions.b, relative_error
        self.has_weights = all(w is not None for w in self.functions.w)

    def __call__(self, X: Features) -> Matrix:
        """Return f(x), with a row for each row of X and a column for each function."""
        if self.has_weights and (features := self.kernel._features(X)) is not None:
            return self._by_weights(features)
        return self.on_rows_of(self._gram_of(X), np.arange(X.shape[0]))

    def on_rows_of(self, gram: Gram, rows: Indices) -> Matrix:
        """Return f for these rows of a kernel matrix that has a column for each vector."""
        if len(self.functions) == 1:
            return self._alone(gram, rows, 0)[:, None]
        strips = spans(len(rows), max(_TILE_ENTRIES // max(len(self._support), 1), 128))
        return np.concatenate(parallel_map(lambda strip: self._together(gram, rows[strip]), strips))

    @cached_property
    def _gram_of(self) -> Callable[[Features], Gram]:
        return self.kernel._grams_against(self.vectors)

    @cached_property
    def _weights(self) -> tuple[Features, UsedColumns | None, Vector]:
        """A column w for each function, the features that it is on, and each one's largest size.

        A feature's weights lie side by side, so a sparse row reads only those that it uses.
        """
        rows = list(self.functions.w)
        if not any(map(sparse.issparse, rows)):
            W = np.column_stack(rows)
            return W, None, np.maximum(W.max(axis=1), -W.min(axis=1))
        W = sparse.vstack([w if sparse.issparse(w) else sparse.csr_array(w[None]) for w in rows])
        columns = UsedColumns.of(W := W.tocsr())
        W = W if columns is None else columns.narrow_rows(W)
        return W.T.tocsr(), columns, dense(abs(W).max(axis=0)).ravel()

    def _by_weights(self, features: Features) -> Matrix:
        W, columns, largest = self._weights
        features = features if columns is None else columns.narrow_rows(features)
        values, unsure = np.empty((features.shape[0], W.shape[1])), np.arange(features.shape[0])
        if len(self.functions) > 1:
            values[:] = dense(features @ W) + self.intercepts
            terms = np.diff(features.indptr) if sparse.issparse(features) else features.shape[1]
            error = (terms + 1) * UNIT_ROUNDOFF * (abs(features) @ largest)
            unsure = np.flatnonzero(error > PLAIN_ERROR)
            features = features[unsure]
        for number, b in enumerate(self.intercepts if len(unsure) else ()):
            scores = precise_product(features, dense(W[:, [number]])[:, 0])
            values[unsure, number] = (scores.high + b) + scores.low
        return values

    @cached_property
    def _support(self) -> Indices:
        return np.flatnonzero(np.bincount(self.functions.rows))

    @cached_property
    def _table(self) -> tuple[Features, Vector]:
        """A row of coefficients on `_support` for each function, and each column's largest size."""
        functions, shape = self.functions, (len(self.functions), len(self._support))
        columns, sizes = np.searchsorted(self._support, functions.rows), np.zeros(shape[1])
        np.maximum.at(sizes, columns, abs(functions.coef))
        table = sparse.csr_array((functions.coef, columns, functions.starts), shape=shape)
        return dense(table) if table.nnz > _LEAST_DENSITY * np.prod(shape) else table, sizes

    def _together(self, gram: Gram, rows: Indices) -> Matrix:
        (table, sizes), K = self._table, gram.block(rows, self._support)
        values = (table @ K.T).T + self.intercepts
        term_sizes = np.abs(K, out=K) @ sizes
        error = gram.product_error(rows, self._support, sizes, term_sizes)
        error += (self.functions.sizes.max() + 1) * UNIT_ROUNDOFF * term_sizes
        unsure = error[:, None] > PLAIN_ERROR + self.relative_error * abs(values)
        for number in np.flatnonzero(unsure.any(axis=0)).tolist():
            values[unsure[:, number], number] = self._alone(gram, rows[unsure[:, number]], number)
        return values

    def _alone(self, gram: Gram, rows: Indices, number: int) -> Vector:
        function = self.functions[number]
        high, low, error = gram.sums(rows, function.rows, function.coef)
        allowed = PLAIN_ERROR + self.relative_error * abs(high + function.b)
        if len(unsure := np.flatnonzero(error > allowed)):
            precise = gram.sums(rows[unsure], function.rows, function.coef, precise=True)
            high[unsure], low[unsure] = precise.high, precise.low
        return (high + function.b) + low
