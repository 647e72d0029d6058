"""The RBF kernel on wide dense rows, by matrix products.

Direct differences cost two operations a feature. The expansion ‖x‖² + ‖z‖² - 2x·z costs one, which
BLAS does near the processor's peak. It cancels when rows are far from the origin, so they are
centred first, and `expands_safely` says whether that is enough.
"""

from __future__ import annotations

import numpy as np

from qpsvm.kernels import panels
from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Matrix, Vector, spans
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.compilation import compiled
from qpsvm.numerics.simd import LANES, aligned, load, maximum, multiply_add, padded, store
from qpsvm.numerics.stacks import total
from qpsvm.numerics.sums import Sums

# Features in one matrix product. The error bound grows with this, and BLAS works in such pieces.
_FEATURES_AT_ONCE = 256
_NEAR_ORIGIN = 5.0  # with γ‖x‖² below this on every row, centring is not worth a copy of the data
_FARTHEST = 50.0  # beyond this even when centred, the bound would often be too loose to certify
_UNDERFLOW_ERROR = 1e-250  # the compiled exponential gives 0 for anything below this


class CentredRows:
    """Rows about their mean, or as they are if that is near the origin, and their squared norms."""

    @np.errstate(over="ignore")
    def __init__(self, gamma: float, original: Matrix) -> None:
        self.original, self.rows, self.norms = original, original, _squared_norms(original)
        self.centre: Vector | None = None
        if gamma * float(self.norms.max()) > _NEAR_ORIGIN:
            self.centre = original.mean(axis=0)
            self.rows = original - self.centre
            self.norms = _squared_norms(self.rows)


class WideRBFGram(Gram):
    """`direct` is the same matrix by direct differences, which serves for precise sums."""

    tile_shape = (512, 512)  # large enough that gathering the rows costs little beside the product

    @np.errstate(over="ignore")
    def __init__(self, gamma: float, A: Matrix, right: CentredRows, direct: Gram) -> None:
        self.gamma, self.direct, self.shape, self.cost = gamma, direct, direct.shape, direct.cost
        self.B, self.right_norms = right.rows, right.norms
        if A is right.original:
            self.A, self.left_norms = self.B, self.right_norms
        else:
            self.A = A if right.centre is None else A - right.centre
            self.left_norms = _squared_norms(self.A)

    def expands_safely(self) -> bool:
        longest = max(self.left_norms.max(initial=0.0), self.right_norms.max(initial=0.0))
        return self.gamma * float(longest) <= _FARTHEST

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        left, right = _rows_of(self.A, rows), _rows_of(self.B, columns)
        out, right_norms = aligned(len(rows), len(columns)), np.zeros(padded(len(columns)))
        products, (first, *others) = out[:, : len(columns)], self._pieces
        np.matmul(left[:, first], right[:, first].T, out=products)
        for piece in others:
            products += left[:, piece] @ right[:, piece].T
        out[:, len(columns) :], right_norms[: len(columns)] = 0.0, self.right_norms[columns]
        _products_to_kernel(out, self.left_norms[rows], right_norms, self.gamma)
        return np.ascontiguousarray(products)

    @cached_property
    def _pieces(self) -> list[slice]:
        return spans(self.A.shape[1], _FEATURES_AT_ONCE)

    @cached_property
    def _relative_errors(self) -> Vector:
        """Return, for each row of A, a bound on its entries' errors as a share of the entries.

        In units of u·(‖x‖² + ‖z‖²): 2x·z is off by a piece's length plus the count of pieces, since
        2|x·z| ≤ ‖x‖² + ‖z‖². The norms are off by 32, centring moves the distance by 4, and the
        last operations add 8. An error δ in the exponent is a relative error of at most 1.01δ in
        the entry, and the exponential adds 4u of its own.
        """
        units = min(self.A.shape[1], _FEATURES_AT_ONCE) + len(self._pieces) + 44
        exponent_sizes = self.gamma * (self.left_norms + self.right_norms.max(initial=0.0))
        return 1.01 * UNIT_ROUNDOFF * (units * exponent_sizes + 4)

    def block_error(self, rows: Indices, columns: Indices) -> Matrix:
        return self._relative_errors[rows, None] * self.block(rows, columns) + _UNDERFLOW_ERROR

    def product_error(
        self, rows: Indices, columns: Indices, sizes: Vector, term_sizes: Vector
    ) -> Vector:
        return self._relative_errors[rows] * term_sizes + _UNDERFLOW_ERROR * sizes.sum()

    def precise_block(self, rows: Indices, columns: Indices) -> Sums:
        return self.direct.precise_block(rows, columns)

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        if precise:
            return self.direct.sums(rows, columns, coef, precise)
        return super().sums(rows, columns, coef)

    def precise_sums_of_each(self, rows: Indices, columns: Indices, coef: Matrix) -> Sums:
        return self.direct.precise_sums_of_each(rows, columns, coef)

    def _tile_sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool) -> Sums:
        values, term_sizes = np.array([coef, abs(coef)]) @ self.block(rows, columns).T
        error = self.product_error(rows, columns, abs(coef), term_sizes)
        summing_error = (len(columns) + 1) * UNIT_ROUNDOFF * term_sizes
        return Sums(values, np.zeros(len(rows)), error + summing_error)

    @cached_property
    def diagonal(self) -> Vector:
        return np.ones(self.shape[0])


def _rows_of(X: Matrix, rows: Indices) -> Matrix:
    """Return X[rows], without a copy if the rows are consecutive."""
    is_range = len(rows) > 0 and (np.diff(rows) == 1).all()
    return X[rows[0] : rows[-1] + 1] if is_range else X[rows]


def _squared_norms(X: Matrix) -> Vector:
    """Return each ‖x‖² to within 32 units of rounding, since `total` sums pairwise."""
    strips = spans(len(X), 2**15 // X.shape[1] + 1)
    return np.concatenate([np.zeros(0), *(total(X[strip].T ** 2) for strip in strips)])


@compiled
def _products_to_kernel(out: Matrix, left_norms: Vector, right_norms: Vector, gamma: float) -> None:
    """Turn each x·z in `out`, whose rows are padded to whole vectors, into exp(-γ‖x - z‖²)."""
    width = out.shape[1]
    for row in range(len(out)):
        for start in range(0, width, LANES):
            norms = load(right_norms, start) + left_norms[row]
            distance = maximum(multiply_add(load(out, row * width + start), -2.0, norms), 0.0)
            store(out, row * width + start, panels.exp(distance * -gamma))
