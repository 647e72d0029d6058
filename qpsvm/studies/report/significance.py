"""Whether models differ across data sets (Demšar, Journal of Machine Learning Research 7, 2006)."""

from __future__ import annotations

import numpy as np
from scipy.stats import chi2, rankdata, wilcoxon

from qpsvm.fit.outcomes import MEAN_DIGITS
from qpsvm.numerics.arrays import Matrix, Vector


def average_ranks(merit: Matrix) -> Vector:
    """`merit` has a row for each data set and a column for each model. The best has the rank 1."""
    return rankdata(-merit, axis=1).mean(axis=0)


def friedman(merit: Matrix) -> tuple[float, float]:
    """Return χ² and its p: the chance of ranks so far apart, if all the models were alike."""
    n, k = merit.shape
    statistic = 12 * n / (k * (k + 1)) * np.sum((average_ranks(merit) - (k + 1) / 2) ** 2)
    return float(statistic), float(chi2.sf(statistic, k - 1))


def leads(first: Vector, second: Vector, has_unit: bool) -> Vector:
    """Return by how much the first is ahead on each data set, in a measure that they all share."""
    sizes = abs(first) + abs(second) if has_unit else np.ones(len(first))
    return ((first - second) / np.where(sizes > 0, sizes, 1.0)).round(MEAN_DIGITS)


def signed_rank_p(differences: Vector) -> float:
    """Return the two-sided p of Wilcoxon's test. Ties share their ranks between the sides."""
    return float(wilcoxon(differences, zero_method="zsplit").pvalue) if differences.any() else 1.0


def holm(p: Vector) -> Vector:
    """Return the p corrected for their number. The least is multiplied by m, the next by m - 1."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(np.asarray(p)[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1.0)
