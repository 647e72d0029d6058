"""Fit a classifier's probabilities, to decision values from cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn.utils import check_random_state

from qpsvm.errors import TrivialSolutionError
from qpsvm.fit.folds import Budget, SharedKernel, cross_validate
from qpsvm.fit.task import TrainingTask
from qpsvm.fit.train import train
from qpsvm.numerics.arrays import Indices, Matrix, Vector
from qpsvm.results.model import Model, class_pairs
from qpsvm.results.probability import fit_sigmoid

_FOLDS = 5  # as in LIBSVM


def calibrate(
    model: Model,
    task: TrainingTask,
    task_on: Callable[[Vector], TrainingTask],
    weights: Vector,
    random_state: Any,
    n_threads: int | None,
) -> Matrix:
    """Return a sigmoid for each pair. `task_on` gives the task with a fold's weights."""
    X, y = task.data.X, task.y
    members = [np.flatnonzero((y == label) & (weights > 0)) for label in model.classes]
    pairs = np.array(class_pairs(len(members)))
    # Each row keeps only the values of the pairs that its class is in.
    own_pairs = np.array([np.flatnonzero((pairs == k).any(axis=1)) for k in range(len(members))])
    values, owners = np.zeros((len(y), len(members) - 1)), np.searchsorted(model.classes, y)

    def score(judge: Model, rows: Indices) -> None:
        every_pair = judge.decision_values(X[rows])
        values[rows] = np.take_along_axis(every_pair, own_pairs[owners[rows]], axis=1)

    # A class of one row cannot be held out. Platt's targets keep its own value from being trusted.
    score(model, np.array([rows[0] for rows in members if len(rows) == 1], np.intp))

    def score_fold(_: None, held: Indices, kernel: SharedKernel, budget: Budget) -> None:
        kept = task.data.weights.copy()
        kept[held] = 0.0
        fold = task_on(kept)
        fold = replace(fold, new_run=lambda: budget.limited(task.new_run()))
        if gram := kernel.matrix(lambda: task.data, 1):
            fold = replace(fold, data=fold.data.with_gram(gram))
        with suppress(TrivialSolutionError):  # then w = 0, and so the values are 0
            score(train(fold).model, held)

    folds = _folds([rows for rows in members if len(rows) > 1], random_state)
    with parallel_config("threading"):  # the folds write to `values`
        list(cross_validate(score_fold, [None], folds, n_jobs=n_threads))

    sigmoids = []
    for first, second in pairs:
        earlier, later = members[first], members[second]
        rows = np.concatenate([earlier, later])
        pair_values = np.concatenate([values[earlier, second - 1], values[later, first]])
        sigmoids.append(fit_sigmoid(pair_values, owners[rows] == second, weights[rows]))
    return np.array(sigmoids)


def _folds(classes: list[Indices], random_state: Any) -> list[Indices]:
    """Deal each class out from the first fold on, so that equal classes stay equal in training."""
    generator = check_random_state(0 if random_state is None else random_state)
    shuffled = [generator.permutation(rows) for rows in classes]
    count = min(_FOLDS, max(map(len, classes), default=0))
    return [np.concatenate([rows[fold::_FOLDS] for rows in shuffled]) for fold in range(count)]
