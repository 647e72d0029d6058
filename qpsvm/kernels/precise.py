"""The same products in double-double arithmetic, for when float64 cannot settle a gap.

A number is a pair (high, low) whose exact sum is the value: about 31 digits on every platform,
which `longdouble` does not promise. The operations are those of Dekker, "A floating-point
technique for extending the available precision" (1971). Below, u is the unit roundoff.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from qpsvm.kernels.panels import (
    LAPLACIAN,
    LOG2_E,
    POLYNOMIAL,
    RBF,
    TO_INTEGER,
    UNDERFLOW,
    Formula,
    pack,
)
from qpsvm.numerics.arrays import Indices, Matrix
from qpsvm.numerics.compilation import compiled, inlined
from qpsvm.numerics.error_free import two_sum
from qpsvm.numerics.simd import (
    LANES,
    Lanes,
    fused,
    if_greater,
    into_exponent,
    load,
    maximum,
    splat,
    store,
)
from qpsvm.numerics.sums import Table

Pair: TypeAlias = tuple[Lanes, Lanes]

# A pair's error bound as a share of float64's. The float64 bounds charge each operation u of its
# operands' size, and an operation on pairs loses under 8u² of it, so the same analysis gives a
# share of 8u ≈ 1e-15. The exponential is charged 4u, and here it loses under 1e-28, a share of
# 2e-13. The rest is margin.
GAIN = 1e-11

_LN2 = (math.log(2), 2.3190468138462996e-17)  # ln 2 as a pair
# The series of the exponential, 1/20! first, as pairs.
_FACTORS = [Fraction(1, math.factorial(power)) for power in range(20, -1, -1)]
_TAYLOR = np.array([(float(f), float(f - Fraction(float(f)))) for f in _FACTORS])


@inlined
def _add(a: Pair, b: Pair) -> Pair:
    """Return a + b, normalised: its low part is at most u of its high part."""
    high, low = two_sum(a[0], b[0])
    return two_sum(high, low + (a[1] + b[1]))


@inlined
def _multiply(a: Pair, b: Pair) -> Pair:
    """Return a·b, less the product of the low parts, which is about u² of it."""
    high = a[0] * b[0]
    low = fused(a[0], b[0], 0.0 - high)
    return high, fused(a[0], b[1], fused(a[1], b[0], low))


@inlined
def _constant(high: float, low: float = 0.0) -> Pair:
    return splat(high), splat(low)


@inlined
def _exp(t: Pair) -> Pair:
    """Return eᵗ as `panels.exp` does. The series stops at r²⁰, which leaves 6e-30."""
    biased = fused(maximum(t[0], UNDERFLOW), LOG2_E, TO_INTEGER)
    r = _add(t, _multiply((TO_INTEGER - biased, splat(0.0)), _constant(_LN2[0], _LN2[1])))
    series = _constant(0.0, 0.0)
    for position in range(len(_TAYLOR)):
        term = _constant(_TAYLOR[position, 0], _TAYLOR[position, 1])
        series = _add(_multiply(series, r), term)
    scale = into_exponent(biased)
    return (
        if_greater(t[0], UNDERFLOW, series[0] * scale, 0.0),
        if_greater(t[0], UNDERFLOW, series[1] * scale, 0.0),
    )


@inlined
def _power(base: Pair, degree: int) -> Pair:
    """Return base^degree by repeated squaring.

    Each product is normalised. Otherwise the low part would double with every squaring, and the
    product of low parts, which `_multiply` drops, would grow as degree².
    """
    power, remaining = base, degree - 1
    while remaining > 0:
        if remaining % 2 == 1:
            high, low = _multiply(power, base)
            power = two_sum(high, low)
        remaining //= 2
        if remaining > 0:
            high, low = _multiply(base, base)
            base = two_sum(high, low)
    return power


@inlined
def _kernel(
    formula: Formula, panel: Matrix, slots: Indices, norms: Pair, B: Table, row: int
) -> Pair:
    """Return k(x, B[row]) for the panel's rows x. `norms` comes from `_panel_norms`."""
    values, columns, starts, _, width = B
    kind, gamma, coef0, degree = formula
    is_sparse, zero = len(starts) > 0, splat(0.0)
    first, last = (starts[row], starts[row + 1]) if is_sparse else (row * width, (row + 1) * width)
    total = norms
    for entry in range(first, last):
        x = load(panel, (slots[columns[entry]] if is_sparse else entry - first) * LANES)
        z = splat(values[entry])
        if kind == POLYNOMIAL:
            left, right = (x, zero), (z, zero)
        elif is_sparse:  # ‖x - z‖² = ‖x‖² + Σ z (z - 2x)
            left, right = (z, zero), two_sum(z, x * -2.0)
        else:
            left = right = two_sum(x, zero - z)
            if kind == LAPLACIAN:  # |x - z| is the difference times its sign
                right = if_greater(left[0], 0.0, 1.0, -1.0), zero
        total = _add(total, _multiply(left, right))
    total = _multiply(total, _constant(gamma if kind == POLYNOMIAL else -gamma, 0.0))
    if kind != POLYNOMIAL:
        return _exp(total)
    return _power(_add(total, _constant(coef0, 0.0)), degree)


@inlined
def _panel_norms(formula: Formula, panel: Matrix, slot_features: Indices) -> Pair:
    """Return ‖x‖² for the rows of a sparse panel under the RBF kernel, and otherwise 0."""
    norms = _constant(0.0, 0.0)
    if formula.kind == RBF:
        for slot in range(1, slot_features[0] + 1):  # a dense panel has no slots
            x = load(panel, slot * LANES), splat(0.0)
            norms = _add(norms, _multiply(x, x))
    return norms


@compiled
def fill_block(
    formula: Formula, A: Table, rows: Indices, B: Table, others: Indices,
    panel: Matrix, slots: Indices, slot_features: Indices, high: Matrix, low: Matrix, offset: int,
) -> None:  # fmt: skip
    """Write k(A[rows[i]], B[others[j]]) to high[j, offset + i] and low[j, offset + i]."""
    for start in range(0, len(rows), LANES):
        pack(A, rows[start : start + LANES], panel, slots, slot_features)
        norms = _panel_norms(formula, panel, slot_features)
        for j in range(len(others)):
            entry = _kernel(formula, panel, slots, norms, B, others[j])
            store(high, j * high.shape[1] + offset + start, entry[0])
            store(low, j * low.shape[1] + offset + start, entry[1])


@compiled
def fill_product(
    formula: Formula, A: Table, rows: Indices, B: Table, others: Indices,
    panel: Matrix, slots: Indices, slot_features: Indices, coef: Matrix,
    high: Matrix, low: Matrix, offset: int,
) -> None:  # fmt: skip
    """Add Σⱼ coef[j, c]·k(A[rows[i]], B[others[j]]) to `high` and `low`, at [c, offset + i]."""
    for start in range(0, len(rows), LANES):
        pack(A, rows[start : start + LANES], panel, slots, slot_features)
        norms = _panel_norms(formula, panel, slot_features)
        for j in range(len(others)):
            entry = _kernel(formula, panel, slots, norms, B, others[j])
            for c in range(len(high)):
                at, term = c * high.shape[1] + offset + start, _constant(coef[j, c], 0.0)
                total = _add((load(high, at), load(low, at)), _multiply(entry, term))
                store(high, at, total[0])
                store(low, at, total[1])


@compiled
def tanh_in_place(pairs: Matrix) -> None:
    """Replace each t = pairs[0, i] + pairs[1, i] by tanh t; `pairs` is padded in width.

    With e = exp(-2|t|), tanh |t| = (1 - e) / (1 + e), whose slope in e is at most 2.
    """
    width, zero, one = pairs.shape[1], splat(0.0), _constant(1.0, 0.0)
    for start in range(0, width, LANES):
        high, low = two_sum(load(pairs, start), load(pairs, width + start))
        sign = if_greater(high, 0.0, 1.0, -1.0)
        e = _exp((high * sign * -2.0, low * sign * -2.0))
        top, bottom = _add(one, (zero - e[0], zero - e[1])), _add(one, e)
        # Long division: the remainder of the first quotient gives the second.
        quotient = top[0] / bottom[0]
        remainder = _add(top, _multiply(bottom, (zero - quotient, zero)))
        store(pairs, start, sign * quotient)
        store(pairs, width + start, sign * remainder[0] / bottom[0])
