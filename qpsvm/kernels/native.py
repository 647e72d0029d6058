"""Gram operators for the built-in kernels: compiled, threaded, with bounds on their rounding."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.kernels import panels, precise
from qpsvm.kernels.gram import Gram
from qpsvm.kernels.panels import POLYNOMIAL, RBF, Formula
from qpsvm.kernels.wide import CentredRows, WideRBFGram
from qpsvm.numerics.arrays import (
    UNIT_ROUNDOFF,
    Features,
    Indices,
    Matrix,
    Vector,
    compact,
    dense,
    read_only,
    row_lengths,
    spans,
    squared_norms,
    used_columns,
)
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.columns import UsedColumns
from qpsvm.numerics.simd import LANES, aligned, padded
from qpsvm.numerics.sums import Sums, as_table, precise_combination, precise_product
from qpsvm.numerics.threads import parallel_map

_WORK_PER_TASK = 2**25  # multiplications that a thread is given at once: about a millisecond
_FEWEST_TASKS = 4  # small work is still cut this many ways, down to an eighth of the above each
_EXP_COST = 20  # an exponential, in multiplications
_FEWEST_SPARSE_COPIED = 2048  # fewer sparse rows stay in the cache wherever they lie
_WORST_EXPANSION = 1e5  # units of rounding that ‖x‖² + ‖z‖² - 2x·z may lose in an entry
_DENSE_TILE_SIDE = 1024  # sparse rows, and features, that may be made dense at once: 8 MB
_WIDE_FEATURES = 96  # from here on a matrix product beats direct differences
_LEAST_DENSITY = 0.15  # and beats the loop over stored entries, down to this share of non-zeros
_SINGLE_SPACING = 2.0**-23
_COARSEST_USEFUL = 2e-5  # a rough kernel worse than this would leave too many rows in doubt
_LARGEST_ENTRY = 1e150  # the solvers square kernel values
_UNDERFLOW_ERROR = 1e-280  # far more than a power can lose by underflow, and far less than matters


def native_gram(formula: Formula, A: Features, B: Features) -> Gram:
    """Return the fastest operator that is accurate on this data."""
    A, B = _on_used_columns(A, B)
    if formula.kind == RBF and _is_wide_and_dense(B):
        return _wide_grams_against(formula, B)(A)
    return _panel_gram(formula, A, B)


def native_grams_against(formula: Formula, B: Features) -> Callable[[Features], Gram]:
    """Return `native_gram` as a function of A, with the work on B alone done once."""
    if formula.kind == RBF and _is_wide_and_dense(B):
        return _wide_grams_against(formula, B)
    return lambda A: native_gram(formula, A, B)


def _wide_grams_against(formula: Formula, B: Features) -> Callable[[Features], Gram]:
    right = CentredRows(formula.gamma, dense(B))

    def gram(A: Features) -> Gram:
        left = right.original if A is B else dense(A)
        wide = WideRBFGram(formula.gamma, left, right, NativeGram(formula, left, right.original))
        return wide if wide.expands_safely() else _panel_gram(formula, A, B)

    return gram


def _panel_gram(formula: Formula, A: Features, B: Features) -> Gram:
    stored = compact(B)
    if sparse.issparse(stored):
        left = stored if A is B else sparse.csr_array(A)
        gram = NativeGram(formula, left, stored)
        if formula.kind == POLYNOMIAL or (formula.kind == RBF and gram.expands_safely()):
            return gram
        if sparse.issparse(B) or sparse.issparse(A):
            return TiledGram(formula, left, stored)
        stored = B
    return NativeGram(formula, stored if A is B else dense(A), stored)


def _on_used_columns(A: Features, B: Features) -> tuple[Features, Features]:
    """Return both tables without the columns that neither uses, if those are nearly all."""
    if sparse.issparse(A) and sparse.issparse(B) and B.shape[1] > 4 * (A.nnz + B.nnz):
        columns = UsedColumns.of(B if A is B else sparse.vstack([A, B], format="csr"))
        if columns is not None:
            right = columns.narrow_rows(B)
            A, B = right if A is B else columns.narrow_rows(A), right
    return A, B


def _is_wide_and_dense(X: Features) -> bool:
    n, d = X.shape
    if d < _WIDE_FEATURES or n == 0:
        return False
    sample = X[:: n // 256 + 1]
    stored = sample.nnz if sparse.issparse(X) else np.count_nonzero(sample)
    return bool(stored >= _LEAST_DENSITY * sample.shape[0] * d)


class NativeGram(Gram):
    """A and B are both dense or both CSR. Dense distances come from direct differences."""

    def __init__(self, formula: Formula, A: Features, B: Features) -> None:
        self.formula, self.A, self.B = formula, A, B
        self.shape = (A.shape[0], B.shape[0])
        with np.errstate(over="ignore"):
            self.left = as_table(A, with_norms=True)
            self.right = self.left if A is B else as_table(B, with_norms=True)
            if formula.kind == POLYNOMIAL:
                for X in (A,) if A is B else (A, B):
                    if self._sizes(X).max(initial=0) ** 2 > _LARGEST_ENTRY:
                        raise ValueError(
                            "the kernel's values overflow float64: scale the features down"
                            + (", or lower the degree" if formula.degree > 1 else "")
                        )
        self.is_sparse = sparse.issparse(A)
        self.cost = _EXP_COST + B.size // max(B.shape[0], 1)
        self.longest_row = int(row_lengths(A).max(initial=0))

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        out = aligned(len(columns), len(rows))
        self._run(panels.fill_block, rows, columns, False, out)
        return np.ascontiguousarray(out[:, : len(rows)].T)

    def fill(self, rows: Indices, columns: Indices, out: Matrix) -> None:
        out[:, padded(len(columns)) :] = 0.0
        self._run(panels.fill_block, columns, rows, False, out)

    def square(self, rows: Indices, out: Matrix | None = None) -> Matrix:
        out = aligned(len(rows), len(rows)) if out is None else out
        out[:, len(rows) :] = 0.0
        # Copying the lower half to the upper is faster than computing it, unless entries are cheap.
        mirror = self.cost > 2 * _EXP_COST
        self._run(panels.fill_block, rows, rows, mirror, out)
        return out

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        out = np.empty((1, padded(len(rows))), self.A.dtype)
        self._run(panels.fill_product, rows, columns, read_only(coef), out)
        return out[0, : len(rows)]

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        if precise:
            return Sums(
                *(part[:, 0] for part in self.precise_sums_of_each(rows, columns, coef[:, None]))
            )
        left, right = self._error_factors
        error = left[rows] @ (abs(coef) @ right[columns])
        return Sums(self.times(rows, columns, coef), np.zeros(len(rows)), error)

    def precise_sums_of_each(self, rows: Indices, columns: Indices, coef: Matrix) -> Sums:
        out = np.zeros((2, coef.shape[1], padded(len(rows))))
        self._run(precise.fill_product, rows, columns, read_only(coef), out[0], out[1])
        left, right = self._error_factors
        error = left[rows] @ (right[columns].T @ abs(coef))  # of the same sums in float64
        # Each addition to the total loses 3u² of the terms' size, and `error` is over 3u of that.
        gain = precise.GAIN + len(columns) * UNIT_ROUNDOFF
        return Sums(out[0, :, : len(rows)].T, out[1, :, : len(rows)].T, gain * error)

    def block_error(self, rows: Indices, columns: Indices) -> Matrix:
        left, right = self._error_factors
        return left[rows] @ right[columns].T

    def product_error(
        self, rows: Indices, columns: Indices, sizes: Vector, term_sizes: Vector
    ) -> Vector:
        factors = zip(*(part.T for part in self._error_factors), strict=True)
        return np.sum(
            [left[rows] * (sizes * right[columns]).sum(axis=0) for left, right in factors], axis=0
        )

    def precise_block(self, rows: Indices, columns: Indices) -> Sums:
        high, low = aligned(len(columns), len(rows)), aligned(len(columns), len(rows))
        self._run(precise.fill_block, rows, columns, high, low)
        error = precise.GAIN * self.block_error(rows, columns)
        return Sums(high[:, : len(rows)].T.copy(), low[:, : len(rows)].T.copy(), error)

    @cached_property
    def diagonal(self) -> Vector:
        kind, gamma, coef0, degree = self.formula
        if kind != POLYNOMIAL:
            return np.ones(self.shape[0])
        return (gamma * self._norms[0] + coef0) ** degree

    @cached_property
    def rough(self) -> Gram | None:
        if self.formula.kind != RBF:
            return None
        with np.errstate(all="ignore"):
            X = self.A if self.is_sparse else self.A - self.A.mean(axis=0)
            X = (X * math.sqrt(self.formula.gamma)).astype(np.float32)
            squares = squared_norms(X).astype(np.float64)
        # Differences of rounded rows lose about their length, and the expansion its square.
        errors = _SINGLE_SPACING * (1 + (squares if self.is_sparse else np.sqrt(squares)))
        if not errors.max() <= _COARSEST_USEFUL:
            return None
        gram = NativeGram(Formula(RBF, 1.0), X, X)
        gram.resolution = float(errors.mean())
        return gram

    def expands_safely(self) -> bool:
        """Whether ‖x‖² + ‖z‖² - 2x·z, which cancels far from the origin, is accurate enough."""
        worst = max(self._expansion_loss(X).max(initial=0) for X in (self.A, self.B))
        return bool(worst <= _WORST_EXPANSION)

    def _expansion_loss(self, X: Features) -> Vector:
        """Return each row's share of the error in gamma·(‖x‖² + ‖z‖² - 2x·z), in units of u.

        With d stored entries, ‖x‖² is off by d·‖x‖² units. So is x's share of 2x·z, because
        2|x·z| ≤ ‖x‖² + ‖z‖². The operations that combine them add fewer than 8·‖x‖².
        """
        norms = (self.left if X is self.A else self.right).norms
        return 2 * (row_lengths(X) + 4) * self.formula.gamma * norms

    def _sizes(self, X: Features) -> Vector:
        """Return s with |k(x, z)| ≤ s(x)·s(z) for a polynomial kernel, by Cauchy-Schwarz."""
        _, gamma, coef0, degree = self.formula
        return (gamma * self._norms[X is not self.A] + abs(coef0)) ** (degree / 2)

    @cached_property
    def _norms(self) -> tuple[Vector, Vector]:
        """‖x‖² for the rows of A, and of B."""
        if sparse.issparse(self.A):
            return self.left.norms, self.right.norms
        left = squared_norms(self.A)
        return left, left if self.A is self.B else squared_norms(self.B)

    @cached_property
    def _error_factors(self) -> tuple[Matrix, Matrix]:
        """Return L and R such that L Rᵀ bounds each entry's error and its share of a sum's.

        Errors are counted in units of u, the unit roundoff, for rows with d entries. A sum of d
        products is off by d units of its terms' total size (Higham, Accuracy and Stability of
        Numerical Algorithms, section 3.1).
        """
        # A plain run of RUN terms, 4 units for the compensated total, and 4 for the exponential.
        summing = panels.RUN + 8
        ones = [np.ones(length) for length in self.shape]
        if self.formula.kind == POLYNOMIAL:
            # The base is off by d + 2 units of its size. The power multiplies that by the degree,
            # and adds degree - 1 roundings in whatever order it multiplies.
            units = self.formula.degree * (row_lengths(self.A) + 4)
            # Terms of higher order: (1 + u)ⁿ - 1 ≤ n·u·exp(n·u), and the sizes are rounded too.
            units = (units + summing) * np.exp(2 * UNIT_ROUNDOFF * units)
            left = [units * self._sizes(self.A), ones[0] * _UNDERFLOW_ERROR / UNIT_ROUNDOFF]
            right = [self._sizes(self.B), ones[1]]
        elif self.is_sparse:
            # The slope of exp(-t) is at most 1, so the exponent's error bounds the entry's.
            left = [summing + self._expansion_loss(self.A), ones[0]]
            right = [ones[1], self._expansion_loss(self.B)]
        else:
            # The exponent t sums positive terms, so it is off by (d + 4)·t units. That moves
            # exp(-t) by (d + 4)·t·exp(-t) units, and t·exp(-t) ≤ 1/e.
            left, right = [ones[0] * (summing + (self.A.shape[1] + 4) / np.e)], [ones[1]]
        return UNIT_ROUNDOFF * np.array(left).T, np.array(right).T

    def _run(self, fill: Callable[..., None], rows: Indices, columns: Indices, *out: Any) -> None:
        """Run the compiled loop `fill` with the last arguments `out`, its rows split by thread."""
        right = self.right
        fewest = _FEWEST_SPARSE_COPIED if self.is_sparse else 0
        if len(rows) > 8 * LANES and fewest < len(columns) < self.shape[1] / 2:
            # Every panel reads all these rows, so it pays to put them side by side.
            norms = right.norms[columns] if self.is_sparse else right.norms
            right = as_table(self.B[columns])._replace(norms=read_only(norms))
            columns = np.arange(len(columns))
        rows, columns = read_only(rows), read_only(columns)
        # A panel has a row for each feature used, one of zeros, one of norms, and RUN of scratch.
        panel_height = min(self.A.shape[1], LANES * self.longest_row) + 2 + panels.RUN

        def task(span: slice) -> None:
            panel = aligned(panel_height, LANES, self.A.dtype)
            slots = np.zeros(self.A.shape[1] if self.is_sparse else 0, np.intp)
            slot_features = np.zeros(panel_height, np.intp)
            operands = (self.left, rows[span], right, columns)
            fill(self.formula, *operands, panel, slots, slot_features, *out, span.start)

        most_rows = _WORK_PER_TASK // (self.cost * (len(columns) + LANES))
        task_rows = min(most_rows, max(len(rows) // _FEWEST_TASKS, most_rows // 8))
        step = padded(task_rows + 1)
        parallel_map(task, spans(len(rows), step))


class TiledGram(Gram):
    """Distances of sparse rows by direct differences, where ‖x‖² + ‖z‖² - 2x·z will not do.

    The rows are taken in tiles, and each tile is made dense on the features that it uses.
    """

    tile_shape = (512, 512)  # larger, since each tile is first made dense

    def __init__(self, formula: Formula, A: Features, B: Features) -> None:
        self.formula, self.A, self.B = formula, A, B
        self.shape = (A.shape[0], B.shape[0])
        # Among many features, more rows would mostly add columns of zeros to the tile.
        self.side = _DENSE_TILE_SIDE if A.shape[1] <= _DENSE_TILE_SIDE else 2 * LANES

    def _tiles(
        self, rows: Indices, columns: Indices
    ) -> Iterator[tuple[slice, slice, NativeGram, tuple[Indices, Indices]]]:
        """Yield each tile's place in the block, its dense operator, and all of its indices."""
        for down in spans(len(rows), self.side):
            for across in spans(len(columns), self.side):
                _, (left, right) = used_columns(self.A[rows[down]], self.B[columns[across]])
                indices = np.arange(len(left)), np.arange(len(right))
                yield down, across, NativeGram(self.formula, left, right), indices

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        out = np.empty((len(rows), len(columns)))
        for down, across, tile, indices in self._tiles(rows, columns):
            out[down, across] = tile.block(*indices)
        return out

    def block_error(self, rows: Indices, columns: Indices) -> Matrix:
        """As for dense rows, but only the stored entries of x and z add terms to the exponent."""
        terms = row_lengths(self.A)[rows, None] + row_lengths(self.B)[columns]
        return UNIT_ROUNDOFF * (terms + 8)

    def precise_block(self, rows: Indices, columns: Indices) -> Sums:
        out = np.empty((3, len(rows), len(columns)))
        for down, across, tile, indices in self._tiles(rows, columns):
            out[:, down, across] = tile.precise_block(*indices)
        return Sums(*out)

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        return self.sums(rows, columns, coef).value

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        out = np.zeros((3, len(rows)))
        for down, across, tile, indices in self._tiles(rows, columns):
            out[:, down] = Sums(*out[:, down]).plus(tile.sums(*indices, coef[across], precise))
        return Sums(*out)

    @cached_property
    def diagonal(self) -> Vector:
        return np.ones(self.shape[0])


class LinearGram(NativeGram):
    """K = A Bᵀ, whose products go through w and cost no more than a pass over the data."""

    def __init__(self, A: Features, B: Features) -> None:
        if sparse.issparse(A) != sparse.issparse(B):
            A, B = sparse.csr_array(A), sparse.csr_array(B)
        super().__init__(Formula(POLYNOMIAL, 1.0), *_on_used_columns(A, B))

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        w = coef @ self.B[columns]
        A, wanted = self._rows_to_multiply(rows)
        return (A @ w)[wanted]

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        """Return A w for w = Bᵀ coef. Double-double arithmetic is cheap here, so it is always used.

        An error δ in w moves x·w by at most ‖x‖₂‖δ‖₂ ≤ ‖x‖₂‖δ‖₁.
        """
        w = precise_combination(self.B, columns, coef)
        A, wanted = self._rows_to_multiply(rows)
        high, low, error = precise_product(A, w.high).plus(precise_product(A, w.low))
        inherited = np.sqrt(squared_norms(A)) * w.error.sum()
        return Sums(high[wanted], low[wanted], (error + inherited)[wanted])

    def _rows_to_multiply(self, rows: Indices) -> tuple[Features, Indices]:
        """Return a table that holds A[rows], and their positions in it.

        Copying a row costs more than multiplying it, so only a small share of A is copied out.
        """
        if 8 * len(rows) < self.shape[0]:
            return self.A[rows], np.arange(len(rows))
        return self.A, rows
