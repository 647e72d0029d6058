"""Operations that work alike on one problem and on a *stack* of problems.

Where one problem has a vector, a stack has a matrix with a column for each problem. Where one
problem has a number, a stack has a vector. The certificate is written with these, so that one pass
through its code can judge a thousand small problems.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from qpsvm.numerics.arrays import Indices, Matrix, Vector, read_only
from qpsvm.numerics.compilation import compiled
from qpsvm.numerics.error_free import two_sum

Number: TypeAlias = Any  # a float; in a stack, a vector with one for each problem

OUTLIER_LEAP = 1000  # a smaller factor hides too little of the others to matter

# NumPy 2.0 sums pairwise only within a buffer of this many terms, and adds the buffers in turn.
_MOST_PAIRWISE_TERMS = 8192


def _as_number(values: Any) -> Number:
    return values if values.ndim else float(values)


def total(values: Vector) -> Number:
    """Return the pairwise sum of each column, whose rounding grows only as log(terms)."""
    if len(values) > _MOST_PAIRWISE_TERMS:
        half = len(values) // 2
        return total(values[:half]) + total(values[half:])
    # NumPy sums pairwise only along memory, hence the transpose.
    return _as_number(np.ascontiguousarray(values.T).sum(axis=-1))


def exact_total(values: Vector, start: Number = 0.0) -> Number:
    """Return `start` plus the sum of each column, with a single rounding."""
    if values.ndim == 1:
        return math.fsum([start, *values[values != 0].tolist()])
    starts = start + np.zeros(values.shape[1])
    totals = starts.copy()
    _add_if_exact(read_only(values.T), totals)
    for column in np.isnan(totals).nonzero()[0]:
        totals[column] = exact_total(values[:, column], starts[column])
    return totals


@compiled
def _add_if_exact(columns: Matrix, totals: Vector) -> None:
    """Add each column to its total, or make that NaN if two floats cannot hold the sum exactly."""
    for number, column in enumerate(columns):
        high, low, is_exact = totals[number], 0.0, True
        for value in column:
            high, lost = two_sum(high, value)
            low, lost = two_sum(low, lost)
            is_exact &= lost == 0
        totals[number] = high + low if is_exact else math.nan


def largest(sizes: Vector, among: Any) -> Number:
    """Return the largest of each column's sizes where `among` is true, or 0 if it never is."""
    return _as_number(np.where(among, sizes, 0.0).max(axis=0, initial=0.0))


def smallest(sizes: Vector, among: Any) -> Number:
    """Return the smallest of each column's sizes where `among` is true, or ∞ if it never is."""
    return _as_number(np.where(among, sizes, np.inf).min(axis=0))


def pick(values: Vector, positions: Indices) -> Any:
    """Return values[positions], where each column has its own position or positions."""
    if values.ndim == 1:
        return _as_number(values[positions])
    return values[positions, np.arange(values.shape[1])]


def choose(condition: Any, then: Number, otherwise: Number) -> Number:
    """Return `then if condition else otherwise`, for each problem."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, then, otherwise)
    return then if condition else otherwise


def larger(first: Number, second: Number) -> Number:
    """Return max(first, second), for each problem."""
    return choose(second > first, second, first)


def ratio(top: Number, bottom: Number) -> Number:
    """Return top / bottom, where 0 / 0 is 0 and anything else undefined is infinite."""
    quotient = top / choose(bottom > 0, bottom, math.nan)
    return choose(top == 0, 0.0, choose(np.isnan(quotient), math.inf, quotient))


def largest_ordinary(sizes: Vector) -> Number:
    """Return the largest size below the outliers: under half of the sizes, beyond a wide leap.

    A heavy tail has no such leap, and so no outliers. Nor is there one from zero.
    """
    ordered = np.sort(sizes, axis=0)
    is_leap = (ordered[1:] > OUTLIER_LEAP * ordered[:-1]) & (ordered[:-1] > 0)
    is_leap[: (len(sizes) - 1) // 2] = False
    # The first leap counts, and failing that the end.
    return pick(ordered, np.concatenate([is_leap, np.ones_like(ordered[:1], bool)]).argmax(axis=0))
