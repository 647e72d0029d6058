"""A problem's floats as the fractions that were meant."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from qpsvm.kernels.definitions import (
    Combination,
    Constant,
    FeatureMap,
    Kernel,
    Linear,
    Polynomial,
    Precomputed,
)
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Matrix, dense
from qpsvm.problems.base import BaseProblem

_LARGEST_DENOMINATOR = 10**6
# Bits in a kernel value's numerator or denominator. Python prints no integer of over 4,300 digits,
# and an answer's are several times as long as the kernel's.
_MOST_BITS = 4000
_TYPED_DIGITS = 12  # a float with no more digits than this is a decimal that someone wrote
_COMPUTED_ERROR = 16 * UNIT_ROUNDOFF  # of the largest entry, after a few operations
_CHANCE_OF_ACCIDENT = 1e-4  # that an irrational number is taken for a fraction


def as_fraction(value: float) -> Any:
    """Return the number that was meant: 1/10 for 0.1, and 1/3 for 1 / 3. Infinity stays a float."""
    if isinstance(value, Fraction):
        return value
    value = float(value)
    if math.isinf(value):
        return value
    simple = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    return simple if float(simple) == value else Fraction(repr(value))


as_fractions = np.frompyfunc(as_fraction, 1, 1)


def rational_features(problem: BaseProblem) -> Any:
    """Return φ(X) in fractions, or None if there is no explicit map or it is irrational."""
    if isinstance(problem.kernel, Linear):
        return as_fractions(dense(problem.X))
    if isinstance(problem.kernel, FeatureMap):
        return _recognised(dense(problem.data.features))
    return None


def rational_kernel_matrix(problem: BaseProblem) -> Any:
    """Return K in fractions, or say why that cannot be done."""
    if (features := rational_features(problem)) is not None:
        return features @ features.T
    if not isinstance(problem.kernel, Precomputed | FeatureMap):
        return _by_formula(problem.kernel, problem.X)
    # A map with factors such as √2 may still have rational inner products.
    K = _recognised(problem.kernel_block())
    if K is None:
        raise ValueError("exact answers need kernel values that are fractions; these are not")
    return (K + K.T) / 2


def _by_formula(kernel: Kernel, rows: Any) -> Any:
    if isinstance(kernel, Combination):
        return kernel.operation(_by_formula(kernel.left, rows), _by_formula(kernel.right, rows))
    if isinstance(kernel, Constant):
        return as_fraction(kernel.value)
    if not isinstance(kernel, Linear | Polynomial):
        raise ValueError(
            "exact answers need a linear or polynomial kernel, or a feature map or precomputed "
            f"matrix of fractions, not {kernel.formula}"
        )
    X = as_fractions(dense(rows))
    if isinstance(kernel, Linear):
        return X @ X.T
    base = as_fraction(kernel.gamma) * (X @ X.T) + as_fraction(kernel.coef0)
    largest = max(max(abs(entry.numerator), entry.denominator) for entry in base.flat)
    if (bits := kernel.degree * math.log2(largest)) > _MOST_BITS:
        raise ValueError(
            f"with degree {kernel.degree}, a kernel value has about {bits * math.log10(2):,.0f} "
            "digits: too many for exact answers"
        )
    return base ** int(kernel.degree)


def _recognised(values: Matrix) -> Any:
    """Return the fractions that computed values stand for, or None if one is not a fraction.

    A share q²·error of all numbers lies within `error` of a fraction with a denominator up to q.
    So the less precise the values are, the simpler a fraction must be to be believed.
    """
    error = _COMPUTED_ERROR * float(abs(values).max()) or UNIT_ROUNDOFF
    most = max(1, int(math.sqrt(_CHANCE_OF_ACCIDENT / error)))
    fractions = []
    for value in values.ravel().tolist():
        simple = Fraction(value).limit_denominator(most)
        if value.is_integer() or float(f"{value:.{_TYPED_DIGITS}g}") == value:
            fractions.append(as_fraction(value))
        elif abs(simple - Fraction(value)) <= error:
            fractions.append(simple)
        else:
            return None
    return np.array(fractions, dtype=object).reshape(values.shape)
