"""A path's decision values on held-out rows, and how well the exact optima must score there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from qpsvm.certificate.decision_bounds import lengths
from qpsvm.fit.folds import Fold
from qpsvm.fit.outcomes import Scored
from qpsvm.fit.training import Training
from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import Features, Matrix, Vector
from qpsvm.problems.training_set import TrainingSet
from qpsvm.results.decision_function import Functions
from qpsvm.results.model import Model
from qpsvm.results.predictor import PLAIN_ERROR, Predictor

_RELATIVE_ERROR = 1e-6  # of a value's bound on its rounding. That can change no class
# Scores that follow from the mean squared error and the targets' variance, and fall as it rises:
FROM_SQUARED_ERROR: dict[str, Callable[[float, float], float]] = {
    "neg_mean_squared_error": lambda error, _: -error,
    "neg_root_mean_squared_error": lambda error, _: -(error**0.5),
    "r2": lambda error, variance: 1 - error / variance,
}
FROM_VOTES = "accuracy", "balanced_accuracy"  # the other scores that have a proven range


class HeldOut(NamedTuple):
    values: Matrix  # f(x), with a column for each function
    low: Matrix  # the exact optima's values lie between these two
    high: Matrix

    @classmethod
    def unbounded(cls, values: Matrix) -> HeldOut:
        return cls(values, values - np.inf, values + np.inf)


def held_out_values(
    data: TrainingSet, trainings: Sequence[Training], X: Features, fold: Fold, whole: Gram | None
) -> list[HeldOut]:
    """Evaluate all the models at once, so that they share their kernel values.

    X is the held-out rows. `whole` is the kernel matrix of all the rows, if it is stored.
    """
    functions = Functions.joined([training.pairs.functions for training in trainings])
    if whole is None:
        values = Predictor(data.kernel, data.X, functions, _RELATIVE_ERROR)(X)
    else:
        functions = replace(functions, rows=fold.training[functions.rows])
        predictor = Predictor(data.kernel, None, functions, _RELATIVE_ERROR)
        values = predictor.on_rows_of(whole, fold.held)
    radius, below, above = np.vstack([t.pairs.records["error_bound"] for t in trainings]).T
    sizes = np.ones(X.shape[0])
    if np.isfinite(radius).any():
        sizes = lengths(TrainingSet.from_input(X, data.kernel, None, copy=False).gram) + 1e-300
    error = np.outer(sizes, radius) + (PLAIN_ERROR + 2 * _RELATIVE_ERROR * abs(values))
    low, high = values - error - below, values + error + above
    parts = (np.hsplit(table, len(trainings)) for table in (values, low, high))
    return list(map(HeldOut, *parts))


def held_out_score(
    name: str, model: Model, found: HeldOut, y: Any, weights: Vector | None = None
) -> Scored:
    """Return a score by scikit-learn's name for it, so more is better. Some have a proven range.

    F1 and AUC are those of the positive class, or with more classes the mean over them.
    """
    if name == "accuracy":
        return Scored(*_accuracies(model, found, y, weights))
    if name == "balanced_accuracy":  # it is the accuracy when each class weighs the same
        classes = np.unique(y, return_inverse=True)[1]
        weights = np.ones(len(y)) if weights is None else weights
        totals = np.bincount(classes, weights)[classes]
        return Scored(*_accuracies(model, found, y, weights / np.where(totals > 0, totals, 1.0)))
    if name in FROM_SQUARED_ERROR:
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        errors = _squared_errors(found, y, weights)
        return Scored(*(FROM_SQUARED_ERROR[name](error, float(variance)) for error in errors))
    from sklearn import metrics

    predicted, classes = model.choose(found.values), model.classes
    if name == "neg_mean_absolute_error":
        return Scored(-metrics.mean_absolute_error(y, predicted))
    if name == "f1":
        which = {"pos_label": classes[1]} if len(classes) == 2 else {"average": "macro"}
        return Scored(metrics.f1_score(y, predicted, zero_division=0, **which))
    columns = model.shaped(found.values, "ovr").reshape(len(y), -1).T
    each = zip(classes[-len(columns) :], columns, strict=True)
    areas = [metrics.roc_auc_score(y == label, f) for label, f in each if label in y]
    return Scored(np.mean(areas))


def _accuracies(model: Model, found: HeldOut, y: Any, weights: Vector | None) -> list[float]:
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


def _squared_errors(found: HeldOut, y: Vector, weights: Vector | None) -> list[float]:
    """Return the mean squared error, and the most and the least that the exact optimum's can be."""
    values, low, high = (part[:, 0] for part in found)
    errors = values - y, np.maximum(high - y, y - low), np.clip(y, low, high) - y
    return _means([error**2 for error in errors], weights)


def _means(rows: list[Any], weights: Vector | None) -> list[float]:
    if weights is None:
        return np.mean(rows, axis=1).tolist()
    return np.average(np.where(weights > 0, rows, 0.0), axis=1, weights=weights).tolist()
