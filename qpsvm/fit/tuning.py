"""A grid search as the command line or a spec states it: a recipe, a grid, a score and a seed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from qpsvm.estimator import SVC, SVR, LinearSVC, NuSVC, NuSVR
from qpsvm.estimator.search import GridSearchCV
from qpsvm.fit.recipe import Prepared, Recipe, parse_class_weights
from qpsvm.fit.trainer import shuffled_folds
from qpsvm.io.dataset import Dataset
from qpsvm.kernels.names import parameters_of
from qpsvm.problems.machines.by_name import MACHINES
from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS, REGRESSION
from qpsvm.results.preparation import Scaling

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


@dataclass(kw_only=True, eq=False, repr=False)
class _StatedSVC(SVC):
    intercept: bool = True


@dataclass(kw_only=True, eq=False, repr=False)
class _StatedSVR(SVR):
    intercept: bool = True


class _FirstOfEquals(GridSearchCV):
    """scikit-learn lets the rounding of a mean break a tie. Here the earlier cell wins."""

    def _keep_results(self, *arguments: Any) -> None:
        super()._keep_results(*arguments)
        means = np.array([float(f"{mean:.12g}") for mean in self.cv_results_["mean_test_score"]])
        self.cv_results_["rank_test_score"] = rankdata(-np.nan_to_num(means, nan=-np.inf), "min")


class _Scaler(TransformerMixin, BaseEstimator):
    """The recipe's own scaling, as a step of a pipeline."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def fit(self, X: Any, y: Any = None) -> _Scaler:
        self.scaling_ = Scaling.fit(self.recipe.scale, X) if self.recipe.scale else None
        return self

    def transform(self, X: Any) -> Any:
        return self.recipe.transform(X, self.scaling_)


_ESTIMATORS = {kind._machine: kind for kind in (_StatedSVC, _StatedSVR, NuSVC, NuSVR)}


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
        if self.multiclass != "ovo" and not hasattr(
            _ESTIMATORS[self.recipe.machine], "multi_class"
        ):
            raise ValueError(
                f'the {self.recipe.machine} machine has no multiclass "{self.multiclass}"'
            )
        if self.multiclass == "crammer_singer" and self.recipe.kernel != "linear":
            raise ValueError('multiclass "crammer_singer" needs the linear kernel')

    @property
    def sign(self) -> int:
        """Times scikit-learn's score, this gives the user's."""
        return -1 if self.recipe.task is REGRESSION else 1

    def whole_grid(self, y: Any) -> dict[str, list[Any]]:
        """Return the grid, by default LIBSVM's. Regression's follows the targets' spread."""
        recipe, unit = self.recipe, 1.0
        costs = parse_values("2^-5..2^15:2")
        if recipe.task is REGRESSION:
            unit, costs = 2.0 ** round(np.log2(np.std(y) or 1.0)), parse_values("2^-3..2^7:2")
        defaults = {
            "C": [unit * C for C in costs],
            "nu": [0.05, 0.1, 0.2, 0.35, 0.5, 0.7]
            if recipe.task is CLASSIFICATION
            else [0.2, 0.5, 0.8],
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
        if self.class_weight is not None:
            parse_class_weights(self.class_weight, data.labels)

    def search(self, prepared: Prepared, solving: dict[str, Any], **options: Any) -> GridSearchCV:
        """Return the search, fitted on unscaled rows. `solving` goes to the estimator."""
        y, is_scaled = prepared.y_to_solve, self.recipe.scale or self.recipe.multiply != 1
        steps = [("scale", _Scaler(self.recipe))] if is_scaled else []
        pipeline = Pipeline([*steps, ("svm", self._estimator(prepared).set_params(**solving))])
        grid = {f"svm__{name}": values for name, values in self.whole_grid(y).items()}
        folds = shuffled_folds(self.recipe.task, y, self.folds, self.seed)
        search = _FirstOfEquals(pipeline, grid, scoring=self.scoring(y), cv=folds, **options)
        return search.fit(prepared.data.X, y)

    def scoring(self, y: Any) -> Any:
        """F1 and AUC are those of the positive class, or with more classes the mean over them."""
        classes: Any = np.unique(y) if self.recipe.task is CLASSIFICATION else []
        if self.score == "f1":
            which = {"pos_label": classes[1]} if len(classes) == 2 else {"average": "macro"}
            return metrics.make_scorer(metrics.f1_score, zero_division=0, **which)
        if self.score == "auc" and len(classes) > 2:
            return _mean_auc
        return SCORES[str(self.score)][1]

    def chosen(self, search: GridSearchCV) -> dict[str, Any]:
        return {name.removeprefix("svm__"): value for name, value in search.best_params_.items()}

    def _estimator(self, prepared: Prepared) -> Any:
        recipe, settings = self.recipe, dict[str, Any]()
        if self.class_weight is not None:
            classes, factors = parse_class_weights(self.class_weight, prepared.y)
            labels = replace(prepared, data=replace(prepared.data, y=classes)).y_to_solve
            by_class = dict(zip(labels.tolist(), factors, strict=True))
            settings["class_weight"] = "balanced" if self.class_weight == "balanced" else by_class
        if self.multiclass == "crammer_singer":
            return LinearSVC(
                multi_class="crammer_singer", fit_intercept=recipe.intercept, **settings
            )
        if self.multiclass == "ovr":
            settings["multi_class"] = "ovr"
        settings |= {name: getattr(prepared.kernel, name) for name in parameters_of(recipe.kernel)}
        if "gamma" in settings:  # "scale" is found again in each fold
            settings["gamma"] = recipe.gamma or "scale"
        return _ESTIMATORS[recipe.machine](kernel=recipe.kernel, **recipe.parameters, **settings)


def _mean_auc(estimator: Any, X: Any, y: Any) -> float:
    scores = estimator.decision_function(X).T
    each = zip(estimator.classes_, scores, strict=True)
    return float(
        np.mean([metrics.roc_auc_score(y == label, own) for label, own in each if label in y])
    )
