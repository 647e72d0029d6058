"""Kernel values that are read from memory: a user's own matrix, or a cache of computed rows."""

from __future__ import annotations

import numpy as np

from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import (
    UNIT_ROUNDOFF,
    Features,
    Indices,
    Matrix,
    Vector,
    dense,
    read_only,
    spans,
)
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.compilation import compiled
from qpsvm.numerics.error_free import two_sum
from qpsvm.numerics.simd import aligned
from qpsvm.numerics.sums import Sums
from qpsvm.numerics.threads import parallel_map

_RUN = 16  # terms added plainly between compensated steps, which keeps a long sum's error small
_SUMMING_ERROR = (_RUN + 4) * UNIT_ROUNDOFF  # a plain run, and 4 units for the compensated total
_ROWS_PER_TASK = 2048  # of a product: its running sums stay in the first-level cache
_ENTRIES_PER_TASK = 2**18  # of a block: about a millisecond


class StoredGram(Gram):
    """A matrix that the user computed. One that is `symmetric` is read by rows alone."""

    tile_shape = (16, 4096)  # wide, since the matrix is stored by rows
    cost, is_stored = 10, True

    def __init__(self, matrix: Features, symmetric: bool = False) -> None:
        self.matrix, self.shape, self.symmetric = dense(matrix), matrix.shape, symmetric

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        if not self.symmetric:
            return self.matrix[np.ix_(rows, columns)]
        return gather(self.matrix, rows, columns, np.empty((len(rows), len(columns))))

    def fill(self, rows: Indices, columns: Indices, out: Matrix) -> None:
        out[:, len(columns) :] = 0.0
        gather(self.matrix, rows, columns, out)

    def square(self, rows: Indices, out: Matrix | None = None) -> Matrix:
        out = aligned(len(rows), len(rows)) if out is None else out
        self.fill(rows, rows, out)
        return out

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        if not self.symmetric:
            return super().times(rows, columns, coef)
        return _product(self.matrix, columns, coef, rows)

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        if precise or not self.symmetric:
            return super().sums(rows, columns, coef, precise)
        return _combined(self.matrix, columns, coef, rows)[0]

    @cached_property
    def diagonal(self) -> Vector:
        return self.matrix.diagonal().copy()


class CachedGram(Gram):
    """A symmetric matrix whose rows are kept once computed, until `capacity` bytes are used.

    A row is computed when its coefficient first changes, so the cache comes to hold the support
    vectors, which is what the certificate reads. Entries that symmetry gives are copied.
    """

    is_stored = True

    def __init__(self, source: Gram, capacity: float) -> None:
        self.source, self.shape, n = source, source.shape, source.shape[0]
        self.cost, self.thread_safe = source.cost, source.thread_safe
        # Pages that are never written to cost nothing.
        self.cache = aligned(int(min(n, capacity / (8 * n))), n)
        self.slots, self.used = np.full(n, -1), 0  # each row's place in the cache
        self.is_whole = False  # whether `cache` is K itself, with its rows in order

    @property
    def resolution(self) -> float:  # type: ignore[override]  # a function's is known once called
        return self.source.resolution

    @cached_property
    def diagonal(self) -> Vector:
        return self.source.diagonal

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        if self.is_whole:
            return gather(self.cache, rows, columns, np.empty((len(rows), len(columns))))
        return self.source.block(rows, columns)

    def in_whole_matrix(self, rows: Indices) -> tuple[Matrix, Indices] | None:
        return (self.cache, rows) if self.is_whole else None

    def block_error(self, rows: Indices, columns: Indices) -> Matrix:
        return self.source.block_error(rows, columns)

    def precise_block(self, rows: Indices, columns: Indices) -> Sums:
        return self.source.precise_block(rows, columns)

    def fill(self, rows: Indices, columns: Indices, out: Matrix) -> None:
        if not self.store(rows):
            return self.source.fill(rows, columns, out)
        out[:, len(columns) :] = 0.0
        gather(self.cache, self.slots[rows], columns, out)

    def square(self, rows: Indices, out: Matrix | None = None) -> Matrix:
        if 2 * len(rows) >= self.shape[0]:  # whole rows then cost little more than the square
            self.store(rows)
        slots, out = self.slots[rows], aligned(len(rows), len(rows)) if out is None else out
        if not (is_held := slots >= 0).any():
            return self.source.square(rows, out)
        out[:, len(rows) :] = 0.0
        gather(self.cache, slots, rows, out)
        if len(missing := (~is_held).nonzero()[0]):
            _complete_square(out, missing, self.source.square(rows[missing]))
        return out

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        if self.store(columns):
            return _product(self.cache, self.slots[columns], coef, rows)
        held = self.slots[columns] >= 0
        cached = self.times(rows, columns[held], coef[held])
        return cached + self.source.times(rows, columns[~held], coef[~held])

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        if precise:
            return self.source.sums(rows, columns, coef, precise)
        if self.store(columns):
            (high, low, error), term_sizes = _combined(self.cache, self.slots[columns], coef, rows)
            entry_error = self.source.product_error(rows, columns, abs(coef), term_sizes)
            return Sums(high, low, error + entry_error)
        held = self.slots[columns] >= 0
        cached = self.sums(rows, columns[held], coef[held])
        return cached.plus(self.source.sums(rows, columns[~held], coef[~held]))

    def product_error(
        self, rows: Indices, columns: Indices, sizes: Vector, term_sizes: Vector
    ) -> Vector:
        return self.source.product_error(rows, columns, sizes, term_sizes)

    def precise_sums_of_each(self, rows: Indices, columns: Indices, coef: Matrix) -> Sums:
        return self.source.precise_sums_of_each(rows, columns, coef)

    def stacked_sums(self, rows: Indices, coef: Matrix) -> Sums:
        if not self.is_whole:
            return super().stacked_sums(rows, coef)
        totals = np.zeros((4, *coef.T.shape))
        _combine_each(*map(read_only, (self.cache, rows.T, coef.T)), totals)
        high, low, term_sizes, _ = (part.T for part in totals)
        entry_error = self.product_error(rows, rows, abs(coef), term_sizes)
        return Sums(high, low, _SUMMING_ERROR * term_sizes + entry_error)

    def store(self, rows: Indices) -> bool:
        """Compute and keep as many of `rows` as there is room for. Return whether all are held."""
        if self.used == self.shape[0]:
            return True
        if len(missing := rows[self.slots[rows] < 0]) == 0:
            return True
        missing = np.unique(missing)
        new = missing[: len(self.cache) - self.used]
        # Expensive values are copied from earlier strips, so only half of K is ever computed.
        height = self.source.tile_shape[0] if self.is_expensive else len(new) + 1
        for span in spans(len(new), height):
            strip = self.cache[self.used : self.used + len(new[span])]
            if self.is_expensive:
                self._fill_by_symmetry(new[span], strip)
            else:
                self.source.fill(new[span], np.arange(self.shape[0]), strip)
            self.slots[new[span]] = self.used + np.arange(len(strip))
            self.used += len(strip)
        return len(new) == len(missing)

    def store_all(self) -> None:
        """Compute the whole matrix, for which there must be room. It is then only ever read."""
        self.slots, self.used = np.arange(self.shape[0]), self.shape[0]
        self.source.square(self.slots, self.cache)
        self.cost, self.thread_safe, self.is_whole = StoredGram.cost, True, True

    def _fill_by_symmetry(self, rows: Indices, strip: Matrix) -> None:
        strip[:, self.shape[0] :] = 0.0
        known, unknown = np.flatnonzero(self.slots >= 0), np.flatnonzero(self.slots < 0)

        def compute(span: slice) -> None:
            block = self.source.block(rows, unknown[span])
            _scatter_columns(read_only(block), unknown[span], strip)

        def mirror(span: slice) -> None:
            _copy_transposed(self.cache, self.slots, known[span], rows, strip)

        self._for_each_span(compute, spans(len(unknown), self.source.tile_shape[1]))
        parallel_map(mirror, spans(len(known), _ENTRIES_PER_TASK // len(rows) + 1))


def gather(matrix: Matrix, rows: Indices, columns: Indices, out: Matrix) -> Matrix:
    """Write matrix[rows][:, columns] to `out`. A negative row is skipped."""
    matrix, rows, columns = read_only(matrix), read_only(rows), read_only(columns)
    parallel_map(
        lambda span: _gather_rows(matrix, rows[span], columns, out[span]),
        spans(len(rows), _ENTRIES_PER_TASK // max(len(columns), 1) + 1),
    )
    return out


def _product(matrix: Matrix, rows: Indices, coef: Vector, columns: Indices) -> Vector:
    """Return Σ coef[j]·matrix[rows[j], columns], with no bound on its rounding."""
    if 4 * len(columns) < matrix.shape[1] or len(rows) * len(columns) > 8 * _ENTRIES_PER_TASK:
        return _combined(matrix, rows, coef, columns)[0].value
    out = np.zeros(matrix.shape[1])  # whole rows are read several times as fast as parts are
    _add_rows(*map(read_only, (matrix, rows, coef)), out)
    return out[columns]


def _combined(matrix: Matrix, rows: Indices, coef: Vector, columns: Indices) -> tuple[Sums, Vector]:
    """Return Σ coef[j]·matrix[rows[j], columns], and the same sum of the terms' sizes."""
    matrix, rows, coef, columns = map(read_only, (matrix, rows, coef, columns))

    high, low, term_sizes, partial = np.zeros((4, len(columns)))

    def task(span: slice) -> None:
        totals = high[span], low[span], term_sizes[span], partial[span]
        _combine(matrix, rows, coef, columns[span], *totals)

    parallel_map(task, spans(len(columns), _ROWS_PER_TASK))
    return Sums(high, low, _SUMMING_ERROR * term_sizes), term_sizes


@compiled
def _gather_rows(matrix: Matrix, rows: Indices, columns: Indices, out: Matrix) -> None:
    for i in range(len(rows)):
        if rows[i] >= 0:
            source, target = matrix[rows[i]], out[i]
            for j in range(len(columns)):
                target[j] = source[np.uintp(columns[j])]


@compiled
def _add_rows(matrix: Matrix, rows: Indices, coef: Vector, out: Vector) -> None:
    for j, row in enumerate(rows):
        source, factor = matrix[row], coef[j]
        for i in range(len(out)):
            out[i] += factor * source[i]


@compiled
def _combine(
    matrix: Matrix, rows: Indices, coef: Vector, columns: Indices,
    high: Vector, low: Vector, term_sizes: Vector, partial: Vector,
) -> None:  # fmt: skip
    is_range = True  # consecutive columns are read several times as fast
    for i in range(len(columns)):
        is_range &= columns[i] == columns[0] + i
    for j in range(len(rows)):
        source, factor = matrix[rows[j], columns[0] if is_range else 0 :], coef[j]
        for i in range(len(columns) if factor != 0 else 0):
            term = factor * source[np.uintp(i if is_range else columns[i])]
            partial[i] += term
            term_sizes[i] += abs(term)
        if j % _RUN == _RUN - 1 or j == len(rows) - 1:
            for i in range(len(columns)):
                high[i], lost = two_sum(high[i], partial[i])
                low[i] += lost
                partial[i] = 0.0


@compiled
def _combine_each(matrix: Matrix, rows: Indices, coef: Matrix, totals: Matrix) -> None:
    """`_combine` for each problem of a stack, which here has a row of each argument.

    The problems take a few terms each in turn, so those on the same rows find them in the cache.
    """
    for first in range(0, rows.shape[1], 2 * _RUN):
        for k in range(len(rows)):
            high, low, sizes, partial = totals[0, k], totals[1, k], totals[2, k], totals[3, k]
            own, factors = rows[k, first : first + 2 * _RUN], coef[k, first : first + 2 * _RUN]
            _combine(matrix, own, factors, rows[k], high, low, sizes, partial)


@compiled
def _scatter_columns(block: Matrix, columns: Indices, out: Matrix) -> None:
    for i in range(len(block)):
        for j in range(len(columns)):
            out[i, np.uintp(columns[j])] = block[i, j]


@compiled
def _copy_transposed(
    cache: Matrix, slots: Indices, known: Indices, rows: Indices, out: Matrix
) -> None:
    """Write K[known][:, rows], transposed, to out[:, known]."""
    for first in range(0, len(rows), 64):  # so few rows of `out` at once stay in the cache
        for column in known:
            source = cache[slots[column]]
            for i in range(first, min(first + 64, len(rows))):
                out[i, column] = source[rows[i]]


@compiled
def _complete_square(out: Matrix, missing: Indices, corner: Matrix) -> None:
    """Fill the `missing` rows of a symmetric matrix from its other rows and from `corner`."""
    for first in range(0, len(missing), 32):  # so few rows of `out` at once stay in the cache
        for j in range(len(out)):
            for i in missing[first : first + 32]:
                out[i, j] = out[j, i]
    for position, i in enumerate(missing):
        for other, j in enumerate(missing):
            out[i, j] = corner[position, other]
