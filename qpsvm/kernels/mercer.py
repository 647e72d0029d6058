"""Mercer's condition on a finite set of rows: cᵀKc ≥ 0, which makes the dual concave.

Where the dual's equalities make Σβ = 0, it only meets vectors c with Σc = 0, and the condition is
needed for those alone. `sums_to_zero` says so.

A valid kernel whose entries have been rounded may break the condition slightly. If entry (i, j)
may be off by tᵢⱼ, then for any positive sizes s, since 2|cᵢcⱼ| ≤ cᵢ² sᵢ/sⱼ + cⱼ² sⱼ/sᵢ,

    cᵀKc ≥ -Σ eᵢ cᵢ²,    where  eᵢ = Σⱼ tᵢⱼ sᵢ / sⱼ.

So the test is a Cholesky factorisation of K + diag(e). With sᵢ near √Kᵢᵢ, one large row excuses
nothing in the others. The certificate is charged for the e that was needed.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import eigh, lapack

from qpsvm.errors import IndefiniteKernelError
from qpsvm.kernels.factor import anchored
from qpsvm.kernels.gram import FunctionGram, Gram
from qpsvm.kernels.stored import StoredGram
from qpsvm.kernels.suspects import SchurComplement
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Matrix, Vector, spans
from qpsvm.pickling import Pickled

BY_CONSTRUCTION, TESTED, ASSUMED = "by construction", "tested", "assumed"

FULL_TEST_ROWS = 4000  # the factorisation takes about a second at this size
_STRIP_ROWS = 256  # rows of K handled at once, so that no second n × n matrix is needed
# The least allowance, as a share of each entry. It stands for the factorisation's own rounding.
_FACTOR_ROUNDING = 8 * UNIT_ROUNDOFF


@dataclass(frozen=True, eq=False)
class KernelCheck(Pickled):
    """Why the kernel counts as valid, and what the test forgave on each row that it saw.

    The symmetric part of K, plus diag(forgiven), is valid on those rows. Entry (i, j) differs
    from that of the symmetric part by at most asymmetry[i]·asymmetry[j].
    """

    grounds: str
    forgiven: Vector = field(default_factory=lambda: np.zeros(0))
    asymmetry: Vector = field(default_factory=lambda: np.zeros(0))


def entry_noise(resolution: float) -> float:
    """Return the relative error to forgive in an entry: a few roundings, or a float64 sum's."""
    return max(4 * resolution, 256 * UNIT_ROUNDOFF)


def check_kernel(gram: Gram, rows: Indices, resolution: float, sums_to_zero: bool) -> KernelCheck:
    """Test the kernel on `rows` or, if they are too many, where it is likeliest to fail.

    A matrix is in memory already, so every one of its entries is looked at.
    """
    if len(rows) <= FULL_TEST_ROWS:
        return check_rows(gram, rows, resolution, sums_to_zero)
    complement = SchurComplement(gram, rows, sums_to_zero)
    suspects = complement.extreme_rows()
    if isinstance(gram, StoredGram):
        suspects = np.union1d(suspects, complement.worst_pairs())
    check_rows(gram, suspects, resolution, sums_to_zero)
    if isinstance(gram, StoredGram):
        c = complement.lowest_direction(gram.matrix)
        products = gram.sums(rows, rows, c[rows])
        # If each entry is off by its noise, cᵀKc may fall by this much.
        allowed = entry_noise(resolution) * float(abs(c[rows]) @ complement.sizes) ** 2
        value, rounding = float(c[rows] @ products.value), abs(c[rows]) @ products.error
        if value < -4 * allowed - rounding:
            raise _indefinite(value, c, gram)
    return KernelCheck(ASSUMED)


def check_rows(gram: Gram, rows: Indices, resolution: float, sums_to_zero: bool) -> KernelCheck:
    """Test the kernel on `rows`, and raise unless rounding explains whatever is wrong."""
    K = gram.block(rows, rows)
    noise, sizes = entry_noise(max(resolution, gram.resolution)), row_sizes(K)
    entry_total, error_total = np.empty((2, len(rows)))
    worst_asymmetry, is_symmetric = 0.0, True
    for strip in spans(len(rows), _STRIP_ROWS):
        entries, errors = abs(K[strip]), gram.block_error(rows[strip], rows)
        if not np.array_equal(K[strip, strip.start :], K[strip.start :, strip].T):
            asymmetry, scale = abs(K[strip] - K[:, strip].T), np.outer(sizes[strip], sizes)
            # An inner product that cancels has the rounding of its terms, of size sᵢ·sⱼ.
            allowed = noise * np.maximum(entries, scale) + 2 * errors
            for i, j in np.argwhere(asymmetry > allowed)[:1]:
                raise _asymmetric(K, rows, strip.start + i, j)
            # What `errors` explains is charged to the certificate already.
            worst_asymmetry = max(worst_asymmetry, float(((asymmetry / 2 - errors) / scale).max()))
            is_symmetric = False
        entry_total[strip] = (entries @ (1 / sizes) + sizes[strip]) * sizes[strip]
        error_total[strip] = (errors @ (1 / sizes)) * sizes[strip]

    K = K if is_symmetric else (K + K.T) / 2
    least, most = _FACTOR_ROUNDING * entry_total, noise * entry_total + error_total
    for forgiven in (least, most):
        if (failed_at := first_failure(K, forgiven, sizes, sums_to_zero)) is None:
            # The factorisation saw rounded entries, and rounds once more itself.
            check = KernelCheck(TESTED, *np.zeros((2, gram.shape[0])))
            check.forgiven[rows] = forgiven + least + error_total
            check.asymmetry[rows] = np.sqrt(worst_asymmetry) * sizes
            return check
    assert failed_at is not None
    witness = np.zeros(gram.shape[0])
    witness[rows] = direction = _negative_direction(K, sizes, sums_to_zero, failed_at)
    raise _indefinite(float(direction @ K @ direction), witness, gram)


def _indefinite(value: float, witness: Vector, gram: Gram) -> IndefiniteKernelError:
    advice = "Use another kernel, such as the RBF."
    if isinstance(gram, StoredGram | FunctionGram):  # only a user's own values can be too coarse
        advice = (
            "Use another kernel or, if the values were computed in float32, pass them as float32 "
            "so that their rounding is allowed for."
        )
    return IndefiniteKernelError(
        "the kernel is not positive semidefinite on these rows: cᵀKc = "
        f"{value:.3g} for the vector c in `witness`, so the problem is not "
        f"convex and no optimum can be certified. {advice}",
        witness,
    )


def symmetrise_rounding(K: Matrix, resolution: float) -> None:
    """Replace Kᵢⱼ and Kⱼᵢ by their mean, in place, wherever rounding explains their difference."""
    sizes = row_sizes(K)
    for strip in spans(len(K), _STRIP_ROWS):
        rows, columns = K[strip], K[:, strip].T
        scale = np.maximum(abs(rows), np.outer(sizes[strip], sizes))
        close, mean = abs(rows - columns) <= entry_noise(resolution) * scale, (rows + columns) / 2
        np.copyto(rows, mean, where=close)
        np.copyto(columns, mean, where=close)


def row_sizes(K: Matrix) -> Vector:
    """Return sᵢ: √Kᵢᵢ, or the root of a typical entry where the diagonal is smaller than that."""
    typical = np.quantile(abs(K[:, :: len(K) // 64 + 1]), 0.5, axis=1, method="lower")
    squares = np.maximum(abs(K.diagonal()), typical)
    # A row of zeros is given the least size of the others.
    least = squares[squares > 0].min() if squares.any() else 1.0
    return np.sqrt(np.where(squares > 0, squares, least))


def first_failure(K: Matrix, extra: Vector, sizes: Vector, sums_to_zero: bool) -> int | None:
    """Return the row at which the symmetric K + diag(extra) is not positive definite, or None."""
    if not sums_to_zero:
        matrix = K.copy()
        matrix.flat[:: len(K) + 1] += extra
    else:
        # Let the smallest row take up Σc. Its own row and column then become zero.
        anchor = int(np.argmin(sizes))
        matrix = anchored(K, anchor)
        matrix += extra[anchor]
        matrix.flat[:: len(K) + 1] += extra
        matrix[anchor] = matrix[:, anchor] = 0.0
        matrix[anchor, anchor] = 1.0
    failed_at = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)[1]
    return failed_at - 1 if failed_at else None


def _negative_direction(K: Matrix, sizes: Vector, sums_to_zero: bool, failed_at: int) -> Vector:
    """Return c of length 1 with cᵀKc < 0, and with Σc = 0 if that is asked for."""
    # The rows on which the factorisation failed hold one; some more rows make it plainer.
    anchor = int(np.argmin(sizes))
    rows = np.union1d(np.arange(min(failed_at + 200, len(K))), [anchor])
    part, position = K[np.ix_(rows, rows)], int(np.searchsorted(rows, anchor))
    part = anchored((part + part.T) / 2, position) if sums_to_zero else (part + part.T) / 2
    scaled = part / np.outer(sizes[rows], sizes[rows])
    direction = np.zeros(len(K))
    direction[rows] = eigh(scaled, subset_by_index=(0, 0))[1][:, 0] / sizes[rows]
    if sums_to_zero:
        direction[anchor] -= direction.sum()
    return direction / np.linalg.norm(direction)


def _asymmetric(K: Matrix, rows: Indices, i: int, j: int) -> IndefiniteKernelError:
    return IndefiniteKernelError(
        f"the kernel is not symmetric: K[{rows[i]}, {rows[j]}] = {K[i, j]:.17g} but "
        f"K[{rows[j]}, {rows[i]}] = {K[j, i]:.17g}",
        (int(rows[i]), int(rows[j])),
    )
