"""From a recipe's data to a model that can be saved, and its cross-validated score."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpsvm.io.dataset import label_keys
from qpsvm.io.models.saved import SavedModel
from qpsvm.io.prepare import parse_class_weights, row_weights
from qpsvm.io.recipe import Prepared, Recipe
from qpsvm.io.scores import Score
from qpsvm.numerics.arrays import Indices
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.reporting.progress import Progress
from qpsvm.solvers.run import Run, new_run
from qpsvm.training.train import Training, train


@dataclass(frozen=True)
class Trainer:
    recipe: Recipe
    class_weight: str | None
    solver: str
    form: str
    tol: float
    time_limit: float | None
    callback: Callable[[Progress], None] | None = None

    def fit(self, prepared: Prepared) -> tuple[SavedModel, Training]:
        def start_run() -> Run:
            return replace(new_run(self.tol, self.time_limit), callback=self.callback)

        machine, parameters = self.recipe.machine, self.recipe.parameters
        X, y, kernel = prepared.X, prepared.y, prepared.kernel
        weights = row_weights(machine, self.class_weight, y)
        settings: dict[str, Any] = {"solver": self.solver, "form": self.form, "notes": True}
        training = train(
            X, prepared.y_to_solve, machine, parameters, kernel, weights, start_run, **settings
        )
        training.warn()
        model, stored = training.model, parameters | {"tol": self.tol}
        if prepared.positive is not None:  # a model's second class is the positive one
            negative = y[y != prepared.positive][0]
            model = replace(model, classes=np.array([negative, prepared.positive]))
        if self.recipe.task is CLASSIFICATION:
            classes, factors = parse_class_weights(self.class_weight, y)
            stored["class_weights"] = factors[np.searchsorted(classes, model.classes)].tolist()
        context = prepared.data.layout, prepared.scaling, prepared.selection
        certificates = [pair.certificate for pair in training.pairs]
        return SavedModel(model, *context, stored, certificates), training

    def cross_validate(self, prepared: Prepared, folds: int) -> tuple[Score, bool]:
        """Return the score over all held-out rows, and whether every fit was certified.

        Each fold is scaled by its own training rows.
        """
        data, y = prepared.data, prepared.y
        recipe, scores, certified = replace(self.recipe, classes=None), [], True
        for kept, held in self._split(y, folds):
            saved, training = self.fit(recipe.prepare(replace(data, X=data.X[kept], y=y[kept])))
            scores.append(Score.of(recipe.task, y[held], saved.predict(data.X[held])))
            certified &= not any(pair.complaint for pair in training.pairs)
        return sum(scores[1:], start=scores[0]), certified

    def _split(self, y: Any, folds: int) -> Iterable[tuple[Indices, Indices]]:
        """Return the folds, shuffled with a fixed seed. A classifier's are stratified."""
        from sklearn.model_selection import KFold, StratifiedKFold

        is_classifier = self.recipe.task is CLASSIFICATION
        most = np.unique(y, return_counts=True)[1].min() if is_classifier else len(y)
        if not 2 <= folds <= most or self.recipe.kernel == "precomputed":
            whose = "the smallest class's" if is_classifier else "the data's"
            raise ValueError(
                f"--cv takes from 2 folds to {whose} {most} rows, "
                "and a kernel that is not precomputed"
            )
        splitter = StratifiedKFold if is_classifier else KFold
        return splitter(folds, shuffle=True, random_state=0).split(y, label_keys(y))
