"""Sums and products together with exactly what their rounding lost, which is a float64 too."""

from __future__ import annotations

from typing import Any

from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.compilation import inlined


@inlined
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the rounded sum and exactly what the rounding lost (Knuth's TwoSum).

    It takes floats, arrays and `Lanes`.
    """
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def two_product(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    """Return the rounded product and exactly what the rounding lost (Dekker, 1971)."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _split(a: Vector) -> tuple[Vector, Vector]:
    """Return two numbers of 26 bits that sum to `a`. A product of such numbers is exact."""
    scaled = (2.0**27 + 1) * a
    high = scaled - (scaled - a)
    return high, a - high
