"""Whether a combination Σ cᵢ φ(xᵢ) is zero but for rounding. Both kinds of refusal rest on that."""

from __future__ import annotations

import math

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Features, Matrix, Vector, used_columns
from qpsvm.numerics.stacks import exact_total
from qpsvm.numerics.sums import precise_combination
from qpsvm.problems.training_set import TrainingSet

# A result below this share of its terms' size cannot be told from zero.
ROUNDING_LEVEL = 64 * UNIT_ROUNDOFF
FAR_TOO_SHORT = 1e-4  # w would have to be over 1 / this times as long as the targets suggest
_EXTREME = 1000  # an entry this many times a column's ordinary size does not set its scale


def dense_rows(X: Features, centre: bool) -> Matrix:
    """Return the rows on the columns that they use. The centre is a median, to ignore outliers."""
    _, (features,) = used_columns(X)
    return features - np.median(features, axis=0) if centre else features


def equilibrated(columns: Matrix, each: bool = True) -> Matrix:
    """Scale each column, or else all by one factor, so that the largest entry has size 1."""
    sizes = abs(columns).max(axis=0 if each else None, initial=0.0)
    return columns / np.where(sizes > 0, sizes, 1.0)


def farkas_weights(system: Matrix, negligible: float) -> Vector | None:
    """Return the λ ≥ 0 that comes nearest to making the last row 1 and every other row 0.

    A weight below the share `negligible` of their sum is dropped. None: the search gave up.
    """
    from scipy.optimize import nnls

    wanted = np.append(np.zeros(len(system) - 1), 1.0)
    try:
        weights = nnls(system, wanted, maxiter=30 * system.shape[1])[0]
    except RuntimeError:
        return None
    used = np.flatnonzero(weights)
    weights[used] += np.linalg.lstsq(system[:, used], wanted - system @ weights)[0]
    weights[weights < negligible * weights.sum()] = 0.0
    return weights


def combination_norm(data: TrainingSet, coef: Vector, sums_to_zero: bool) -> tuple[float, bool]:
    """Return a bound on ‖Σ coefᵢ φ(xᵢ)‖, and whether that is at rounding level.

    The bound also holds for coefficients that differ from these by their own rounding.
    """
    rows = np.flatnonzero(coef)
    coef = coef[rows]
    if data.narrow_features is not None:  # each column is judged on its own scale
        features = dense_rows(data.narrow_features[rows], centre=sums_to_zero)
        combination = abs(precise_combination(features, np.arange(len(rows)), coef).value)
        extents, mass = abs(features).max(axis=0), float(abs(coef).sum())
        imbalance = abs(exact_total(coef)) if sums_to_zero else 0.0
        error = (2 * UNIT_ROUNDOFF * mass + 2 * imbalance) * extents
        bound = float(np.linalg.norm(combination + error)) * (1 + ROUNDING_LEVEL)
        sizes = np.minimum(extents, _EXTREME * _ordinary_sizes(features, coef))
        return bound, bool((combination <= ROUNDING_LEVEL * sizes * mass / 2).all())
    scores = data.gram.sums(rows, rows, coef, precise=True)
    size = float(abs(coef) @ np.sqrt(abs(data.gram.diagonal[rows]))) ** 2
    squared = max(float(coef @ scores.value), 0.0)
    noise = max(ROUNDING_LEVEL, 8 * data.resolution) * size
    return math.sqrt(squared + float(abs(coef) @ scores.error) + noise), squared <= noise


def _ordinary_sizes(features: Matrix, coef: Vector) -> Vector:
    """Return for each column a size that one distant row of negligible weight cannot inflate."""
    sizes = abs(features)
    ordered, zeros = np.sort(sizes, axis=0), (sizes == 0).sum(axis=0)
    middle = np.minimum(zeros + (len(sizes) - zeros - 1) // 2, len(sizes) - 1)
    median_non_zero = ordered[middle, np.arange(sizes.shape[1])]
    return np.maximum(median_non_zero, abs(coef) @ sizes / abs(coef).sum())
