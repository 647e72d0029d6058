"""A grid search as the command line or a spec states it: a recipe, a grid, a score and a seed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qpsvm.fit.folds import Limits, shuffled_folds
from qpsvm.fit.held_out import FROM_SQUARED_ERROR, FROM_VOTES, held_out_score
from qpsvm.fit.outcomes import NO_MODEL, UNFINISHED, Outcomes, Scored, edges, ranks
from qpsvm.fit.recipe import Prepared, Recipe, row_weights
from qpsvm.fit.search import Cell, FittedPath
from qpsvm.io.dataset import Dataset
from qpsvm.numerics.arrays import Indices, Matrix
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.machines.by_name import MACHINES
from qpsvm.problems.machines.classification import Problem
from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS, REGRESSION

TUNABLE = ("C", "nu", "epsilon", "gamma", "degree")
MOST_CELLS = 10_000
# Each score's task, and scikit-learn's name for it. Those are negated where less is better.
SCORES = {
    "accuracy": (CLASSIFICATION, "accuracy"),
    "balanced-accuracy": (CLASSIFICATION, "balanced_accuracy"),
    "f1": (CLASSIFICATION, "f1"),
    "auc": (CLASSIFICATION, "roc_auc"),
    "rmse": (REGRESSION, "neg_root_mean_squared_error"),
    "mae": (REGRESSION, "neg_mean_absolute_error"),
}
_POWERS = re.compile(r"(2|10)\^([-+]?\d{1,2})(?:\.\.\1\^([-+]?\d{1,2})(?::([1-9]\d?))?)?")


def sign_of(score: str) -> int:
    """Return -1 for an error, of which less is better. Of a user's own score, more is better."""
    return -1 if score in SCORES and SCORES[score][0] is REGRESSION else 1


def parse_values(text: str) -> list[float]:
    """Read "1,10,100", "2^-5..2^15", or "2^-5..2^15:2" for every second power."""
    values = []
    for part in re.sub(r"\s", "", text).replace("−", "-").split(","):
        if found := _POWERS.fullmatch(part):
            first, last = sorted((int(found[2]), int(found[3] or found[2])))
            values += [float(found[1]) ** k for k in range(first, last + 1, int(found[4] or 1))]
        else:
            try:
                top, _, bottom = part.partition("/")
                values.append(float(top) / float(bottom or 1))
            except (ValueError, ZeroDivisionError):
                words = "numbers such as 1,10,100, or powers such as 2^-5..2^15:2"
                raise ValueError(f"a grid takes {words}; not {text!r}") from None
    return sorted(set(values))


@dataclass(frozen=True)
class Tuning:
    """`grid` overrides the default grid. A parameter in neither keeps the recipe's value."""

    recipe: Recipe
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    folds: int = 5
    score: str | None = None
    seed: int = 0
    class_weight: str | None = None
    multiclass: str = "ovo"

    def __post_init__(self) -> None:
        task = self.recipe.task
        if task is ONE_CLASS:
            raise ValueError("one-class has no labels to score a fold by, so it cannot be tuned")
        allowed = [name for name, (own, _) in SCORES.items() if own is task]
        object.__setattr__(self, "score", self.score or allowed[0])
        if self.score not in allowed:
            raise ValueError(f"the {self.recipe.machine} machine's scores are {', '.join(allowed)}")
        if self.class_weight is not None and task is not CLASSIFICATION:
            raise ValueError(f"the {self.recipe.machine} machine has no classes to weight")
        if self.multiclass != "ovo" and MACHINES[self.recipe.machine] is not Problem:
            raise ValueError(
                f'the {self.recipe.machine} machine has no multiclass "{self.multiclass}"'
            )
        if self.multiclass == "crammer_singer" and self.recipe.kernel != "linear":
            raise ValueError('multiclass "crammer_singer" needs the linear kernel')

    @property
    def sign(self) -> int:
        """Times scikit-learn's score, this gives the user's."""
        return sign_of(str(self.score))

    def whole_grid(self, y: Any) -> dict[str, list[Any]]:
        """Return the grid, by default LIBSVM's. Regression's follows the targets' spread."""
        recipe, unit = self.recipe, 1.0
        costs, shares = parse_values("2^-5..2^15:2"), [0.05, 0.1, 0.2, 0.35, 0.5, 0.7]
        if recipe.task is REGRESSION:
            unit, costs = 2.0 ** round(np.log2(np.std(y) or 1.0)), parse_values("2^-3..2^7:2")
            shares = [0.2, 0.5, 0.8]
        defaults = {
            "C": [unit * C for C in costs],
            "nu": shares,
            "epsilon": [unit / 64, unit / 16, unit / 4],
        }
        grid = {k: v for k, v in defaults.items() if k in MACHINES[recipe.machine].parameter_names}
        if recipe.kernel in ("rbf", "laplacian"):
            grid["gamma"] = parse_values("2^-15..2^3:2")
        grid |= {name: list(values) for name, values in self.grid.items()}
        if (count := np.prod(list(map(len, grid.values())), dtype=float)) > MOST_CELLS:
            raise ValueError(f"the grid has {count:,.0f} cells, above the limit of {MOST_CELLS:,}")
        return grid

    def check(self, data: Dataset) -> None:
        """Refuse now what `search` would refuse on these rows."""
        self.whole_grid(data.labels)
        shuffled_folds(self.recipe.task, data.labels, self.folds)
        row_weights(self.recipe.machine, self.class_weight, data.labels)

    def search(
        self,
        prepared: Prepared,
        limits: Limits,
        progress: bool = False,
        function: Any = None,
        **solving: Any,
    ) -> Tuned:
        """Score every cell. `solving` are the solver's settings.

        A `function` of a model and its held-out X, y and attributes takes the place of the score.
        """
        from sklearn.model_selection import ParameterGrid

        y, name = prepared.y_to_solve, SCORES[str(self.score)][1]
        cells = []
        for number, setting in enumerate(ParameterGrid(self.whole_grid(y))):
            recipe = replace(self.recipe, **setting)
            trainer = recipe.trainer(prepared, self.class_weight, self.multiclass, **solving)
            has_range = function is None and name in (*FROM_VOTES, *FROM_SQUARED_ERROR)
            cells.append(Cell(number, setting, replace(trainer, keeps_error_bounds=has_range)))

        def score(path: FittedPath) -> list[Scored]:
            rows = path.fold.held
            if function is not None:
                held = path.X_held, prepared.y[rows], prepared.data.attributes_of(rows)
                models = (prepared.like_an_estimator(each.model) for each in path.trainings)
                return [Scored(function(model, *held)) for model in models]
            model, truth = path.trainings[0].model, y[rows]
            return [held_out_score(name, model, found, truth) for found in path.held_out()]

        folds = shuffled_folds(self.recipe.task, y, self.folds, self.seed)
        outcomes = prepared.search(
            cells, folds, score, limits, may_fail=Exception, progress=progress
        )
        return Tuned(cells, outcomes)


@dataclass(frozen=True, eq=False)
class Tuned:
    """A finished search. Of cells that are tied, the first wins, which has the smallest C."""

    cells: list[Cell]
    outcomes: Outcomes

    def __post_init__(self) -> None:
        self.outcomes.check()
        if np.isin(self.outcomes.statuses, [UNFINISHED, NO_MODEL]).all():
            raise ValueError("no cell of the grid has a model on every fold")

    @cached_property
    def scores(self) -> Matrix:
        """By cell and by fold. More is better."""
        return self.outcomes.each(lambda outcome: outcome.scored.score)

    @cached_property
    def order(self) -> Indices:
        """The numbers of the cells, best first."""
        return np.argsort(ranks(self.scores.mean(axis=1)), kind="stable")

    @property
    def best(self) -> Cell:
        return self.cells[self.order[0]]

    @property
    def tied(self) -> list[int] | None:
        return self.outcomes.rivals(self.best.number)

    @property
    def edges(self) -> list[str]:
        return edges([cell.setting for cell in self.cells], self.best.number)
