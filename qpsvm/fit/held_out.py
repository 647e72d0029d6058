"""A path's decision values on held-out rows, and how well the exact optima must score there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from qpsvm.certificate.decision_bounds import lengths
from qpsvm.fit.train import Training
from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import Features, Indices, Matrix, Vector
from qpsvm.problems.training_set import TrainingSet
from qpsvm.results.model import Model
from qpsvm.results.predictor import PLAIN_ERROR, Predictor


class StoredRows(NamedTuple):
    """A kernel matrix that holds both the training and the held-out rows, and where they are."""

    gram: Gram
    training: Indices
    held: Indices


class HeldOut(NamedTuple):
    values: Matrix  # f(x), with a column for each function
    low: Matrix  # the exact optima's values lie between these two
    high: Matrix


def held_out_values(
    data: TrainingSet, trainings: Sequence[Training], X: Features, stored: StoredRows | None
) -> list[HeldOut]:
    """Evaluate all the models at once, so that they share their kernel values."""
    pairs = [pair for training in trainings for pair in training.pairs]
    functions = [pair.function for pair in pairs]
    if stored is None:
        values = Predictor(data.kernel, data.X, functions)(X)
    else:
        functions = [replace(f, rows=stored.training[f.rows]) for f in functions]
        values = Predictor(data.kernel, None, functions).on_rows_of(stored.gram, stored.held)
    radius, below, above = np.transpose([pair.reach or (np.inf,) * 3 for pair in pairs])
    sizes = np.ones(X.shape[0])
    if np.isfinite(radius).any():
        sizes = lengths(TrainingSet.from_input(X, data.kernel, None, copy=False).gram) + 1e-300
    reach = np.outer(sizes, radius) + (PLAIN_ERROR + 1e-15 * abs(values))
    parts = (
        np.hsplit(m, len(trainings))
        for m in (values, values - reach - below, values + reach + above)
    )
    return list(map(HeldOut, *parts))


def accuracies(model: Model, found: HeldOut, y: Any, weights: Vector | None) -> list[float]:
    """Return the accuracy, and the least and the most that the exact optima's can be."""
    is_right = model.choose(found.values) == y
    surely, possibly = is_right.copy(), is_right.copy()
    doubtful = np.arange(len(y))
    if not model.one_vs_rest:
        doubtful = np.flatnonzero(((found.low < 0) & (found.high >= 0)).any(axis=1))
    if len(doubtful):
        # Every function that is in doubt goes against the row's own class, or else for it.
        low, high, labels = found.low[doubtful], found.high[doubtful], y[doubtful]
        fewest, most = (low, high) if model.one_vs_rest else model.range_of_votes(low, high)
        is_own = model.classes == labels[:, None]
        surely[doubtful] = model.classes[np.where(is_own, fewest, most).argmax(axis=1)] == labels
        possibly[doubtful] = model.classes[np.where(is_own, most, fewest).argmax(axis=1)] == labels
    return _means([is_right, surely, possibly], weights)


def squared_errors(found: HeldOut, y: Vector, weights: Vector | None) -> list[float]:
    """Return the mean squared error, and the most and the least that the exact optimum's can be."""
    values, low, high = (part[:, 0] for part in found)
    errors = values - y, np.maximum(high - y, y - low), np.clip(y, low, high) - y
    return _means([error**2 for error in errors], weights)


def _means(rows: list[Any], weights: Vector | None) -> list[float]:
    if weights is None:
        return np.mean(rows, axis=1).tolist()
    return np.average(np.where(weights > 0, rows, 0.0), axis=1, weights=weights).tolist()
