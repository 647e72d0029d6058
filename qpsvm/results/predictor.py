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
from qpsvm.results.decision_function import DecisionFunction

PLAIN_ERROR = 1e-8  # a decision value less sure than this is evaluated in double-double
_TILE_ENTRIES = 2**19  # kernel values held at once by a thread


class Predictor:
    """Holds the functions side by side in one matrix, so that they share their kernel values."""

    def __init__(
        self, kernel: Kernel, vectors: Features | None, functions: Sequence[DecisionFunction]
    ) -> None:
        self.kernel, self.vectors, self.functions = kernel, vectors, functions
        self.intercepts = np.array([function.b for function in functions])
        self.has_weights = all(function.w is not None for function in functions)

    def __call__(self, X: Features) -> Matrix:
        """Return f(x), with a row for each row of X and a column for each function."""
        if self.has_weights and (features := self.kernel._features(X)) is not None:
            return self._by_weights(features)
        return self.on_rows_of(self._gram_of(X), np.arange(X.shape[0]))

    def on_rows_of(self, gram: Gram, rows: Indices) -> Matrix:
        """Return f for these rows of a kernel matrix that has a column for each vector."""
        if len(self.functions) == 1:
            return self._one_by_one(gram, rows)
        strips = spans(len(rows), max(_TILE_ENTRIES // max(self._table.shape[1], 1), 128))
        return np.concatenate(parallel_map(lambda strip: self._together(gram, rows[strip]), strips))

    @cached_property
    def _gram_of(self) -> Callable[[Features], Gram]:
        return self.kernel._grams_against(self.vectors)

    @cached_property
    def _weights(self) -> tuple[Features, UsedColumns | None, Vector]:
        """A column w for each function, the features that it is on, and each one's largest size.

        A feature's weights lie side by side, so a sparse row reads only those that it uses.
        """
        rows = [function.w for function in self.functions]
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
    def _table(self) -> Features:
        """The coefficients, with a sparse row for each function and a column for each vector."""
        rows = np.concatenate([function.rows for function in self.functions])
        coef = np.concatenate([function.coef for function in self.functions])
        starts = np.cumsum([0, *(len(function.rows) for function in self.functions)])
        shape = len(self.functions), int(rows.max(initial=0)) + 1
        return sparse.csr_array((coef, rows, starts), shape=shape)

    @cached_property
    def _sizes(self) -> tuple[Vector, int]:
        """Each vector's largest coefficient in size, and the most terms in any function."""
        return dense(abs(self._table).max(axis=0)).ravel(), int(np.diff(self._table.indptr).max())

    def _together(self, gram: Gram, rows: Indices) -> Matrix:
        columns, (sizes, terms) = np.arange(self._table.shape[1]), self._sizes
        K = gram.block(rows, columns)
        values, term_sizes = (self._table @ K.T).T + self.intercepts, abs(K) @ sizes
        error = gram.product_error(rows, columns, sizes, term_sizes)
        unsure = error + (terms + 1) * UNIT_ROUNDOFF * term_sizes > PLAIN_ERROR
        if unsure.any():
            values[unsure] = self._one_by_one(gram, rows[unsure])
        return values

    def _one_by_one(self, gram: Gram, rows: Indices) -> Matrix:
        values = np.empty((len(rows), len(self.functions)))
        for number, function in enumerate(self.functions):
            high, low, error = gram.sums(rows, function.rows, function.coef)
            if len(unsure := np.flatnonzero(error > PLAIN_ERROR)):
                precise = gram.sums(rows[unsure], function.rows, function.coef, precise=True)
                high[unsure], low[unsure] = precise.high, precise.low
            values[:, number] = (high + function.b) + low
        return values
