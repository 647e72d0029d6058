"""Find rows with equal features."""

from __future__ import annotations

from functools import cache

import numpy as np

from qpsvm.numerics.arrays import Features, Indices, spans
from qpsvm.numerics.compilation import compiled, inlined
from qpsvm.numerics.sums import Table, as_table

_COMPARED_ROWS = 8192  # rows compared at once, which bounds the memory for their copies
_NEGATIVE_ZERO = np.uint64(2**63)  # the bits of -0.0, which equals 0.0
_MULTIPLIERS = 2**16  # columns further apart than this share a multiplier


def first_equal(keys: np.ndarray) -> Indices:
    """Return, for each key, the position where it first occurs."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first[group]


def first_equal_rows(X: Features) -> Indices:
    """Return, for each row, the first row with the same features."""
    first = first_equal(_hashes(X))
    duplicates = np.flatnonzero(first != np.arange(len(first)))
    # Different rows can share a hash, so each supposed duplicate is compared in full.
    for span in spans(len(duplicates), _COMPARED_ROWS):
        rows = duplicates[span]
        differ = np.ravel((X[rows] != X[first[rows]]).sum(axis=1)) > 0
        first[rows[differ]] = rows[differ]
    return first


def _hashes(X: Features) -> np.ndarray:
    """Return an integer for each row, the same for equal rows.

    It is the sum of each entry's bits times its column's multiplier, modulo 2⁶⁴. Unlike a sum of
    floats, that does not depend on the order of the additions.
    """
    table, hashes = as_table(X), np.zeros(X.shape[0], np.uint64)
    multipliers = np.resize(_multipliers(), min(X.shape[1], _MULTIPLIERS))
    _hash_rows(table, table.values.view(np.uint64), multipliers, hashes)
    return hashes


@compiled
def _hash_rows(X: Table, bits: np.ndarray, multipliers: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        total = np.uint64(0)
        if len(X.starts):
            for entry in range(np.uintp(X.starts[row]), np.uintp(X.starts[row + 1])):
                total += _scrambled(bits[entry]) * multipliers[X.columns[entry] % _MULTIPLIERS]
        else:
            words = bits[row * X.width :]
            for column in range(X.width):
                total += _scrambled(words[column]) * multipliers[column % _MULTIPLIERS]
        out[row] = total


@inlined
def _scrambled(bits: np.uint64) -> np.uint64:
    """Fold the high bits into the low ones, which are all zero in round numbers."""
    bits = np.uint64(0) if bits == _NEGATIVE_ZERO else bits
    return bits ^ (bits >> np.uint64(29)) ^ (bits >> np.uint64(51))


@cache
def _multipliers() -> np.ndarray:
    """Return fixed random integers. They are odd, so that multiplying by one loses no bits."""
    numbers = np.random.default_rng(0).integers(2**63, size=_MULTIPLIERS, dtype=np.uint64)
    return numbers | np.uint64(1)
