"""From a recipe's data to a model that can be saved, and its cross-validated accuracy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpsvm.io.dataset import as_label, label_keys
from qpsvm.io.recipe import Prepared, Recipe
from qpsvm.io.saved import SavedModel
from qpsvm.multiclass import Training, class_weights, train
from qpsvm.pipeline import new_run
from qpsvm.solvers.run import Progress, Run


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

        y, C = prepared.y, self.recipe.C
        classes, factors = parse_class_weights(self.class_weight, y)
        weights = factors[np.searchsorted(classes, y)]
        settings: dict[str, Any] = {"solver": self.solver, "form": self.form}
        training = train(
            prepared.X, y, C, prepared.kernel, weights, start_run, notes=True, **settings
        )
        training.warn()
        parameters = {"C": C, "tol": self.tol, "class_weights": factors[factors > 0].tolist()}
        context = prepared.data.layout, prepared.scaling, prepared.selection
        certificates = [pair.certificate for pair in training.pairs]
        return SavedModel(training.model, *context, parameters, certificates), training

    def cross_validate(self, prepared: Prepared, folds: int) -> tuple[int, int, bool]:
        """Return the rows right, the rows in all, and whether every fit was certified.

        Folds are stratified and shuffled with a fixed seed. Each is scaled on its own.
        """
        from sklearn.model_selection import StratifiedKFold

        data, y = prepared.data, prepared.y
        fewest = np.unique(y, return_counts=True)[1].min()
        if not 2 <= folds <= fewest or self.recipe.kernel == "precomputed":
            raise ValueError(
                f"--cv takes from 2 folds to the smallest class's {fewest} rows, "
                "and a kernel that is not precomputed"
            )
        recipe, right, certified = replace(self.recipe, classes=None), 0, True
        for kept, held in StratifiedKFold(folds, shuffle=True, random_state=0).split(
            y, label_keys(y)
        ):
            saved, training = self.fit(recipe.prepare(replace(data, X=data.X[kept], y=y[kept])))
            right += int((saved.predict(data.X[held]) == y[held]).sum())
            certified &= not any(pair.complaint for pair in training.pairs)
        return right, len(y), certified


def parse_class_weights(text: str | None, y: Any) -> tuple[Any, Any]:
    """Return the classes and their factors, from "balanced" or "0=1,1=5"."""
    if text is None or text == "balanced":
        return class_weights(y, text, np.ones(len(y)))
    classes = np.unique(y)
    known, given = dict(zip(label_keys(classes).tolist(), classes.tolist(), strict=True)), {}
    for part in text.split(","):
        name, _, factor = (as_label(piece) for piece in part.rpartition("="))
        if str(name) not in known or isinstance(factor, str):
            raise ValueError(
                f"--class-weight takes balanced, or LABEL=FACTOR for labels in {list(known)}; "
                f"not {part!r}"
            )
        given[known[str(name)]] = factor
    return class_weights(y, given, np.ones(len(y)))
