"""From a recipe's data to a model that can be saved, and its cross-validated score."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpsvm.fit.folds import Budget, SharedKernel, cross_validate
from qpsvm.fit.recipe import Prepared, Recipe, parse_class_weights, row_weights
from qpsvm.fit.task import TrainingTask
from qpsvm.fit.train import Training, train
from qpsvm.io.scores import Score
from qpsvm.numerics.arrays import Indices
from qpsvm.numerics.threads import thread_pool
from qpsvm.problems.labels import label_keys
from qpsvm.problems.tasks import CLASSIFICATION, Task
from qpsvm.problems.training_set import TrainingSet
from qpsvm.reporting.progress import Progress
from qpsvm.results.model import Model
from qpsvm.solvers.run import Run, new_run


@dataclass(frozen=True)
class Trainer:
    recipe: Recipe
    class_weight: str | None
    solver: str
    form: str
    tol: float
    time_limit: float | None
    callback: Callable[[Progress], None] | None = None

    def fit(self, prepared: Prepared, budget: Budget | None = None) -> tuple[Model, Training]:
        def start_run() -> Run:
            run = replace(new_run(self.tol, self.time_limit), callback=self.callback)
            return budget.limited(run) if budget else run

        machine, parameters = self.recipe.machine, self.recipe.parameters
        X, y, kernel = prepared.X, prepared.y, prepared.kernel
        weights = row_weights(machine, self.class_weight, y)
        data = TrainingSet.from_input(X, kernel, weights, copy=False)
        settings = {"solver": self.solver, "form": self.form}
        task = TrainingTask(data, prepared.y_to_solve, machine, parameters, start_run, settings)
        with thread_pool():
            training = train(replace(task, keeps_notes=True))
        training.warn()
        model, stored = training.model, parameters | {"tol": self.tol}
        if prepared.positive is not None:  # a model's second class is the positive one
            negative = y[y != prepared.positive][0]
            model = replace(model, classes=np.array([negative, prepared.positive]))
        if self.recipe.task is CLASSIFICATION:
            classes, factors = parse_class_weights(self.class_weight, y)
            stored["class_weights"] = factors[np.searchsorted(classes, model.classes)].tolist()
        groups = prepared.selection.groups if prepared.selection else None
        model = replace(
            model, layout=prepared.data.layout, scaling=prepared.scaling, class_groups=groups
        )
        certificates = [pair.certificate for pair in training.pairs]
        return replace(model, parameters=stored, certificates=certificates), training

    def cross_validate(self, prepared: Prepared, folds: int) -> tuple[Score, bool]:
        """Return the score over all held-out rows, and whether every fit was certified.

        Each fold is scaled by its own training rows.
        """
        data, y = prepared.data, prepared.y
        recipe = replace(self.recipe, classes=None)
        if recipe.kernel == "precomputed":
            raise ValueError("--cv takes a kernel that is not precomputed")

        def score(_: None, fold: Any, __: SharedKernel, budget: Budget) -> tuple[Score, bool]:
            kept, held = fold
            part = recipe.prepare(replace(data, X=data.X[kept], y=y[kept]))
            saved, training = self.fit(part, budget)
            is_certified = not any(pair.complaint for pair in training.pairs)
            return Score.of(recipe.task, y[held], saved.predict(data.X[held])), is_certified

        found = sorted(cross_validate(score, [None], shuffled_folds(recipe.task, y, folds)))
        scores, certified = zip(*(outcome for _, _, outcome in found), strict=True)
        return sum(scores[1:], start=scores[0]), all(certified)


def shuffled_folds(task: Task, y: Any, count: int, seed: int = 0) -> list[tuple[Indices, Indices]]:
    """Return the training and the held-out rows of each fold. A classifier's are stratified."""
    from sklearn.model_selection import KFold, StratifiedKFold

    most, whose = len(y), "the data's"
    if task is CLASSIFICATION:
        classes, sizes = np.unique(y, return_counts=True)
        most, whose = sizes.min(), f"the smallest class's ({classes[sizes.argmin()]})"
    if not 2 <= count <= most:
        raise ValueError(
            f"cross-validation (--cv) takes from 2 folds to {whose} {most} rows, not {count}"
        )
    splitter = StratifiedKFold if task is CLASSIFICATION else KFold
    return list(splitter(count, shuffle=True, random_state=seed).split(y, label_keys(y)))
