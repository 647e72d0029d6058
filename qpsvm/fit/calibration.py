"""Fit a classifier's probabilities, to decision values from cross-validation."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from qpsvm.errors import TrivialSolutionError
from qpsvm.fit.folds import Fold, Limits
from qpsvm.fit.outcomes import Scored
from qpsvm.fit.search import Cell, FittedPath, Search
from qpsvm.fit.trainer import TrainingTask
from qpsvm.numerics.arrays import Features, Indices, Matrix
from qpsvm.results.model import Model, class_pairs
from qpsvm.results.probability import fit_sigmoid

_FOLDS = 5  # as in LIBSVM


def calibrate(task: TrainingTask, model: Model, random_state: Any, n_threads: int | None) -> Matrix:
    """Return a sigmoid for each pair of the classes of a model that was trained for this task."""
    data, y, weights = task.data, task.y, task.sample_weight
    members = [np.flatnonzero((y == label) & (data.weights > 0)) for label in model.classes]
    pairs, owners = np.array(class_pairs(len(members))), np.searchsorted(model.classes, y)
    # Each row keeps only the values of the pairs that its class is in.
    own_pairs = np.array([np.flatnonzero((pairs == k).any(axis=1)) for k in range(len(members))])

    def own_values(judge: Model, X: Features, rows: Indices) -> Matrix:
        return np.take_along_axis(judge.decision_values(X), own_pairs[owners[rows]], axis=1)

    def score(path: FittedPath) -> list[Scored]:
        return [Scored(own_values(path.trainings[0].model, path.X_held, path.fold.held))]

    # A class of one row cannot be held out. Platt's targets keep its own value from being trusted.
    values = np.zeros((len(y), len(members) - 1))
    lone = np.array([rows[0] for rows in members if len(rows) == 1], np.intp)
    values[lone] = own_values(model, data.X[lone], lone)

    # Every fold has the whole fit's kernel and class weights.
    folds = _folds([rows for rows in members if len(rows) > 1], len(y), random_state)
    trainer = replace(task.trainer, kernel=data.kernel, class_weight=None)
    trainer = trainer.with_parameters(**_suited_to_folds(task, members, folds))
    search = Search(data.in_given_type(data.X), y, folds, score, data.weights, task.attributes)
    limits = Limits(n_jobs=n_threads)
    outcomes = search.outcomes([Cell(0, {}, trainer)], limits, may_fail=TrivialSolutionError)
    for fold, outcome in zip(folds, outcomes.table[0], strict=True):
        if isinstance(outcome.error, TimeoutError):  # of a search that this fit is part of
            raise outcome.error
        values[fold.held] = 0.0 if outcome.error else outcome.scored.score  # w = 0 gives 0

    sigmoids = []
    for first, second in pairs:
        earlier, later = members[first], members[second]
        rows = np.concatenate([earlier, later])
        pair_values = np.concatenate([values[earlier, second - 1], values[later, first]])
        sigmoids.append(fit_sigmoid(pair_values, owners[rows] == second, weights[rows]))
    return np.array(sigmoids)


def _suited_to_folds(
    task: TrainingTask, members: list[Indices], folds: list[Fold]
) -> dict[str, Any]:
    """Return the parameters, with a ν that is not too large for the classes of any fold."""
    parameters = {name: value for name, value in task.parameters.items() if name in ("C", "nu")}
    for fold in folds if "nu" in parameters else ():
        totals = [math.fsum(task.data.weights[np.setdiff1d(rows, fold.held)]) for rows in members]
        parameters["nu"] = min(parameters["nu"], 2 * min(totals) / (min(totals) + max(totals)))
    return parameters


def _folds(classes: list[Indices], n_rows: int, random_state: Any) -> list[Fold]:
    """Deal each class out from the first fold on, so that equal classes stay equal in training."""
    generator = check_random_state(0 if random_state is None else random_state)
    shuffled = [generator.permutation(rows) for rows in classes]
    count = min(_FOLDS, max(map(len, classes), default=0))
    held = [np.concatenate([rows[fold::_FOLDS] for rows in shuffled]) for fold in range(count)]
    return [Fold(np.delete(np.arange(n_rows), rows), rows) for rows in held]
