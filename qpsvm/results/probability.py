"""Class probabilities from the decision values of each pair of classes.

A sigmoid turns a pair's value into the chance of its later class, given that the row belongs to
one of the two (Platt, 1999). Those chances are then coupled into one distribution, by the second
method of Wu, Lin and Weng (2004).
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from qpsvm.numerics.arrays import Mask, Matrix, Vector, spans

_LEAST_CHANCE = 1e-7  # within a pair, as in LIBSVM; it keeps the coupling's system regular
_HEAVIEST = 10  # times the median weight, or one heavy row would decide the whole curve
_ENTRIES_AT_ONCE = 2**20  # of the rows' k × k systems
_NO_PENALTY = 1e15  # as scikit-learn's C


def fit_sigmoid(values: Vector, is_later: Mask, weights: Vector) -> tuple[float, float]:
    """Return the slope a ≥ 0 and the intercept c for which expit(a·f + c) is likeliest.

    The targets are Platt's, drawn in from 0 and 1 by the counts of the rows, so that a few rows
    cannot make it certain. The weights are only shares, and their common scale does not matter.
    """
    from sklearn.linear_model import LogisticRegression

    later, earlier = is_later.sum(), (~is_later).sum()
    targets = np.where(is_later, (later + 1) / (later + 2), 1 / (earlier + 2))
    shares = np.minimum(weights, _HEAVIEST * np.median(weights))
    shares = shares / shares.sum()
    base_rate, centre = shares @ targets, shares @ values
    spread = np.sqrt(shares @ (values - centre) ** 2)
    # The likelihood is concave, so its slope at a = 0 tells whether any rising sigmoid is better.
    if not (shares @ ((values - centre) * (targets - base_rate)) > 0 and np.ptp(values) > 0):
        return 0.0, float(np.log(base_rate / (1 - base_rate)))
    # A row counts for each of the two classes, by the share that its target gives that class.
    standard, outcomes = np.tile((values - centre) / spread, 2), np.repeat([1, 0], len(values))
    fitted = LogisticRegression(C=_NO_PENALTY, solver="newton-cholesky", tol=1e-10)
    fitted.fit(standard[:, None], outcomes, np.append(shares * targets, shares * (1 - targets)))
    slope = fitted.coef_.item() / spread
    return slope, fitted.intercept_.item() - slope * centre


def class_probabilities(values: Matrix, sigmoids: Matrix, n_classes: int) -> Matrix:
    """Return a column for each class. `sigmoids` has a slope and an intercept for each pair."""
    logits = values * sigmoids[:, 0] + sigmoids[:, 1]
    if n_classes == 2:
        return expit(np.hstack([-logits, logits]))
    chances = np.clip(expit(logits), _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    batches = spans(len(values), _ENTRIES_AT_ONCE // n_classes**2 + 1) or [slice(0)]
    return np.concatenate([_coupled(chances[batch], n_classes) for batch in batches])


def _coupled(chances: Matrix, k: int) -> Matrix:
    """Minimise Σ (rⱼᵢ pᵢ - rᵢⱼ pⱼ)² with Σp = 1, where rᵢⱼ is the chance of class i against j.

    That is pᵀQp with one equality, so p solves a linear system. No entry of it is negative.
    """
    earlier, later = np.triu_indices(k, 1)
    r = np.zeros((len(chances), k, k))
    r[:, later, earlier], r[:, earlier, later] = chances, 1 - chances
    system, every = np.ones((len(chances), k + 1, k + 1)), np.arange(k)
    system[:, :k, :k] = -r * r.transpose(0, 2, 1)
    system[:, every, every] = (r**2).sum(axis=1)
    system[:, k, k] = 0.0
    p = np.maximum(np.linalg.solve(system, np.eye(k + 1)[k])[:, :k], 0.0)  # but for rounding
    return p / p.sum(axis=1, keepdims=True)
