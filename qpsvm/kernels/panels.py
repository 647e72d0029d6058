"""Compiled kernel blocks and kernel-vector products.

LANES rows of A are transposed into a *panel*, with one SIMD vector for each feature. Each row z
of B is then compared with all of those rows at once, so the distance, the exponential and the
sum stay in registers.

A sparse panel holds only the features that its rows use. `slots[feature]` is the feature's row
in the panel, or 0, a row of zeros, if it is unused. `slot_features` is the inverse: it lists
the features in the panel, and holds their count at position 0.

The scratch matrix `panel` has RUN more rows in front, for inner products or distances.
Everything is computed in the number type of the rows.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from qpsvm.numerics.arrays import Indices, Matrix, Vector
from qpsvm.numerics.compilation import compiled, inlined
from qpsvm.numerics.error_free import two_sum
from qpsvm.numerics.simd import (
    LANES,
    Lanes,
    if_greater,
    into_exponent,
    is_single,
    load,
    magnitude,
    maximum,
    multiply_add,
    prefetch,
    store,
    zeros,
)
from qpsvm.numerics.sums import Table

POLYNOMIAL, RBF, LAPLACIAN = range(3)
RUN = 16  # terms added plainly between compensated steps, which keeps a long sum's error small
STRIP = 48  # features of a dense panel taken at once, so that they stay in the first-level cache

LOG2_E = 1 / math.log(2)
LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # 32 bits, so n·LN2_HIGH is exact
LN2_LOW = 1.9082149292705877e-10  # ln 2 - LN2_HIGH
TO_INTEGER = 1.5 * 2**52 + 1023  # adding it rounds, and leaves a biased exponent in the low bits
UNDERFLOW = -600.0  # below this exp gives 0, which keeps slow subnormal numbers out
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_SINGLE_TO_INTEGER, _SINGLE_UNDERFLOW = 1.5 * 2**23 + 127, -40.0  # the same two for float32
_SINGLE_FIRST_TERM = len(_TAYLOR) - 7


class Formula(NamedTuple):
    """A built-in kernel as the compiled loops take it."""

    kind: int  # POLYNOMIAL, RBF or LAPLACIAN
    gamma: float
    coef0: float = 0.0
    degree: int = 1


@inlined
def exp(t: Lanes) -> Lanes:
    """Return eᵗ for t ≤ 0, as 2ⁿ·eʳ with |r| ≤ ½ ln 2, to within four units of rounding.

    This is Cody and Waite's range reduction. The series of eʳ stops at r¹³, which leaves 6e-18.
    In float32 it stops at r⁶, which leaves 1e-7.
    """
    to_integer = _SINGLE_TO_INTEGER if is_single(t) else TO_INTEGER
    underflow = _SINGLE_UNDERFLOW if is_single(t) else UNDERFLOW
    first = _SINGLE_FIRST_TERM if is_single(t) else 0
    biased = multiply_add(t, LOG2_E, to_integer)
    n = biased - to_integer
    r = multiply_add(n, -LN2_LOW, multiply_add(n, -LN2_HIGH, t))
    series = multiply_add(r, _TAYLOR[first], _TAYLOR[first + 1])
    for position in range(first + 2, len(_TAYLOR)):
        series = multiply_add(series, r, _TAYLOR[position])
    return if_greater(t, underflow, series * into_exponent(biased), 0.0)


@inlined
def pack(A: Table, rows: Indices, panel: Matrix, slots: Indices, slot_features: Indices) -> None:
    """Transpose up to LANES rows into `panel`. The last row fills any lanes left over."""
    values, columns, starts, norms, width = A
    last = len(panel) - 1  # holds the rows' norms
    if len(starts) == 0:
        for lane in range(LANES):
            row = rows[min(lane, len(rows) - 1)]
            for feature in range(width):
                panel[feature, lane] = values[row * width + feature]
        return
    for slot in range(1, slot_features[0] + 1):  # forget the previous panel's features
        slots[slot_features[slot]] = 0
    store(panel, 0, zeros(panel))
    used = 0
    for lane in range(LANES):
        row = rows[min(lane, len(rows) - 1)]
        panel[last, lane] = norms[row]
        for entry in range(starts[row], starts[row + 1]):
            feature = columns[entry]
            if slots[feature] == 0:
                used += 1
                slots[feature], slot_features[used] = used, feature
                store(panel, used * LANES, zeros(panel))
            panel[slots[feature], lane] = values[entry]
    slot_features[0] = used


@inlined
def _products_or_distances(
    kind: int, panel: Matrix, slots: Indices, B: Table, rows: Indices, out: Matrix
) -> None:
    """Write to out[j] the panel's inner products with, or distances from, B[rows[j]]."""
    values, columns, starts, norms, width = B
    if len(starts) > 0:
        for j, row in enumerate(rows):
            total = zeros(panel)
            # Unsigned positions spare Numba's test for negative ones.
            for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
                x = load(panel, slots[np.uintp(columns[entry])] * LANES)
                total = multiply_add(x, values[entry], total)
            if kind == RBF:  # ‖x - z‖² = ‖x‖² + ‖z‖² - 2x·z
                norm_sum = load(panel, (len(panel) - 1) * LANES) + norms[row]
                total = maximum(multiply_add(total, -2.0, norm_sum), 0.0)
            store(out, j * LANES, total)
        return
    for first in range(0, max(width, 1), STRIP):
        strip = panel[first:]
        for j, row in enumerate(rows):
            z = values[row * width + first : row * width + min(first + STRIP, width)]
            total = load(out, j * LANES) if first else zeros(panel)
            if kind == RBF:
                for k in range(len(z)):
                    difference = load(strip, k * LANES) - z[k]
                    total = multiply_add(difference, difference, total)
            elif kind == LAPLACIAN:
                for k in range(len(z)):
                    total = total + magnitude(load(strip, k * LANES) - z[k])
            else:
                for k in range(len(z)):
                    total = multiply_add(load(strip, k * LANES), z[k], total)
            store(out, j * LANES, total)


@inlined
def _kernel(formula: Formula, measure: Lanes) -> Lanes:
    """Return k(x, z) from `measure`: x·z for a polynomial, and otherwise the distance."""
    kind, gamma, coef0, degree = formula
    if kind != POLYNOMIAL:
        return exp(measure * -gamma)
    base = power = multiply_add(measure, gamma, coef0)
    # Repeated squaring: power·base^remaining is the answer at every step.
    remaining = degree - 1
    while remaining > 0:
        if remaining % 2 == 1:
            power = power * base
        remaining //= 2
        if remaining > 0:
            base = base * base
    return power


@compiled
def fill_block(
    formula: Formula, A: Table, rows: Indices, B: Table, others: Indices,
    panel: Matrix, slots: Indices, slot_features: Indices, symmetric: bool,
    out: Matrix, offset: int,
) -> None:  # fmt: skip
    """Write k(A[rows[i]], B[others[j]]) to out[j, offset + i]; `out` is padded in width.

    Of a symmetric block only the lower half is computed, and it is mirrored while still in cache.
    """
    measures, panel = panel[:RUN], panel[RUN:]
    for start in range(0, len(rows), LANES):
        pack(A, rows[start : start + LANES], panel, slots, slot_features)
        column = offset + start
        for first in range(column if symmetric else 0, len(others), RUN):
            run = others[first : first + RUN]
            _products_or_distances(formula.kind, panel, slots, B, run, measures)
            for j in range(len(run)):
                prefetch(out, (first + RUN + j) * out.shape[1] + column, LANES)
                values = _kernel(formula, load(measures, j * LANES))
                store(measures, j * LANES, values)
                store(out, (first + j) * out.shape[1] + column, values)
            if symmetric and first >= column + LANES:
                for lane in range(LANES):
                    mirror = out[column + lane, first:]
                    for j in range(len(run)):
                        mirror[j] = measures[j, lane]


@compiled
def fill_product(
    formula: Formula, A: Table, rows: Indices, B: Table, others: Indices,
    panel: Matrix, slots: Indices, slot_features: Indices, coef: Vector, out: Matrix, offset: int,
) -> None:  # fmt: skip
    """Write Σⱼ coef[j]·k(A[rows[i]], B[others[j]]) to out[0, offset + i]."""
    measures, panel = panel[:RUN], panel[RUN:]
    for start in range(0, len(rows), LANES):
        pack(A, rows[start : start + LANES], panel, slots, slot_features)
        total = lost = zeros(panel)
        for first in range(0, len(others), RUN):
            run, partial = others[first : first + RUN], zeros(panel)
            _products_or_distances(formula.kind, panel, slots, B, run, measures)
            for j in range(len(run)):
                values = _kernel(formula, load(measures, j * LANES))
                partial = multiply_add(values, coef[first + j], partial)
            total, error = two_sum(total, partial)
            lost = lost + error
        store(out, offset + start, total + lost)
