"""A problem as a command line or a spec states it: a source, classes, scaling, kernel, machine."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.fit.folds import NO_LIMITS, Fold, Limits
from qpsvm.fit.outcomes import Outcomes
from qpsvm.fit.search import Cell, Search
from qpsvm.fit.train import train
from qpsvm.fit.trainer import Trainer, class_weights
from qpsvm.fit.training import Training
from qpsvm.io.dataset import Dataset, Reading
from qpsvm.io.prepare import Selection, positive_class
from qpsvm.io.read import read_data
from qpsvm.kernels.definitions import Kernel
from qpsvm.kernels.names import named_kernel, parameters_of
from qpsvm.numerics.arrays import Features, Vector, positive
from qpsvm.numerics.threads import thread_pool
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.labels import as_label, label_keys
from qpsvm.problems.machines.by_name import MACHINES, named_problem, task_of
from qpsvm.problems.parameters import LISTS, NEUTRAL, without_neutral
from qpsvm.problems.tasks import CLASSIFICATION, Task
from qpsvm.results.encoding import Encoding
from qpsvm.results.model import Model
from qpsvm.results.preparation import Layout, Scaling, learn, transformed

# The parameters that only some machines have, as they are when the user does not give them.
NOT_GIVEN: dict[str, Any] = {
    "C": 1.0,
    "squared": False,
    "intercept": True,
    "nu": None,
    "epsilon": None,
} | NEUTRAL


def flag_of(parameter: str) -> str:
    """Return the command line's option for a parameter."""
    irregular = {"C": "-C", "intercept": "--no-intercept"}
    return irregular.get(parameter, f"--{parameter.replace('_', '-')}")


@dataclass(frozen=True, eq=False)
class Prepared:
    data: Dataset  # the selected rows, not yet encoded or scaled
    selection: Selection | None
    encoding: Encoding | None
    scaling: Scaling | None
    X: Features
    kernel: Kernel
    positive: Any = None  # the label of the positive class, if the user named one

    @property
    def y(self) -> NDArray[Any]:
        return self.data.labels

    @property
    def y_to_solve(self) -> NDArray[Any]:
        """y, or ±1 if the positive class is named. Otherwise the label that sorts last is +1."""
        return self.y if self.positive is None else np.where(self.y == self.positive, 1, -1)

    @property
    def layout(self) -> Layout:
        """The file's, with only the categories that these rows have."""
        categories = self.data.X.categories_in_use() if self.encoding else None
        return replace(self.data.layout, categories=categories)

    def train(self, trainer: Trainer) -> Training:
        """Return a training whose model takes rows as the file has them, and gives its labels."""
        with thread_pool():
            training = train(replace(trainer, keeps_notes=True).task(self.X, self.y_to_solve))
        training.warn()
        model = replace(
            training.model, layout=self.layout, encoding=self.encoding, scaling=self.scaling
        )
        if self.selection is not None:
            model = replace(model, class_groups=self.selection.groups)
        return replace(training, model=self.with_own_labels(model))

    def with_own_labels(self, model: Model) -> Model:
        """Return a model of `y_to_solve` as one of y. Its second class is the positive one."""
        if self.positive is None:
            return model
        return replace(model, classes=np.array([self.y[self.y != self.positive][0], self.positive]))

    def like_an_estimator(self, model: Model) -> Model:
        """Return that model with its classes in order and f for the last, as scikit-learn's are."""
        model = self.with_own_labels(model)
        if self.positive is None or model.classes[0] < model.classes[1]:
            return model
        functions, ties = [model.functions[0].negated()], np.array([1, 0])
        return replace(model, classes=model.classes[::-1], functions=functions, tie_order=ties)

    def search(
        self,
        cells: Sequence[Cell],
        folds: list[Fold],
        score: Any,
        limits: Limits = NO_LIMITS,
        **collecting: Any,
    ) -> Outcomes:
        """Run the search, with each fold encoded and scaled by its own training rows."""
        search = Search(self.data.X, self.y_to_solve, folds, score)
        transform = self.with_own_features if self.scaling or self.encoding else None
        return search.outcomes(cells, limits, transform, **collecting)

    def with_own_features(self, fold: Fold) -> Fold:
        X, scale = self.data.X, self.scaling.method if self.scaling else None
        own = learn(X[fold.training], self.data.layout, scale)
        training, held = (transformed(X[rows], *own) for rows in (fold.training, fold.held))
        return replace(fold, transformed=(training, held))


@dataclass(frozen=True)
class Recipe:
    data: str
    classes: str | None = None
    scale: str | None = None
    multiply: float = 1.0
    kernel: str = "linear"
    C: float = 1.0
    gamma: float | str | None = None
    degree: int | None = None
    coef0: float | None = None
    reading: Reading = field(default_factory=Reading)
    machine: str = "svc"
    squared: bool = False
    intercept: bool = True
    nu: float | None = None
    epsilon: float | None = None
    positive: str | None = None
    huber: float = NEUTRAL["huber"]
    pinball: float = NEUTRAL["pinball"]
    quantile: float = NEUTRAL["quantile"]
    l1_ratio: float = NEUTRAL["l1_ratio"]

    @property
    def task(self) -> Task:
        return task_of(self.machine)

    def __post_init__(self) -> None:
        task_of(self.machine)  # refuses an unknown one
        is_precomputed = self.kernel == "precomputed"
        reading = replace(self.reading, machine=self.machine, precomputed=is_precomputed)
        object.__setattr__(self, "reading", reading)

    @property
    def parameters(self) -> dict[str, Any]:
        """The machine's keywords, with its own defaults for those that were not given."""
        kind = MACHINES[self.machine]
        defaults = inspect.signature(kind).parameters
        given = {name: getattr(self, name) for name in kind.parameter_names if name not in LISTS}
        return without_neutral(
            {k: defaults[k].default if v is None else v for k, v in given.items()}
        )

    @property
    def kernel_numbers(self) -> dict[str, Any]:
        return {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}

    def with_lambda(self, lambda_: float, n_rows: int) -> Recipe:
        """Return the recipe with the same optimum as λ/2 ‖w‖² + the mean loss over the rows."""
        if "C" not in MACHINES[self.machine].parameter_names:
            raise ValueError(f"lambda sets C, which the {self.machine} machine does not have")
        return replace(self, C=1 / (positive(lambda_, "lambda") * n_rows))

    def unused(self) -> list[str]:
        """Return the parameters that were given, but that this kernel or machine does not have."""
        given = [key for key, value in self.kernel_numbers.items() if value is not None]
        given += [key for key, default in NOT_GIVEN.items() if getattr(self, key) != default]
        known = (*parameters_of(self.kernel), *MACHINES[self.machine].parameter_names)
        return [key for key in given if key not in known]

    def load(self) -> Prepared:
        return self.prepare(read_data(self.data, self.reading))

    def prepare(self, data: Dataset) -> Prepared:
        if self.kernel == "precomputed" and (self.classes or self.scale):
            raise ValueError("a precomputed kernel cannot be scaled, or cut down to some classes")
        if (self.classes or self.positive is not None) and self.task is not CLASSIFICATION:
            raise ValueError(f"the {self.machine} machine has no classes to select")
        selection = Selection.parse(self.classes, data.labels) if self.classes else None
        data = selection.apply(data) if selection else data
        encoding, scaling = learn(data.X, data.layout, self.scale)
        X = self.transform(data.X, encoding, scaling)
        kernel = named_kernel(self.kernel, X, None, **self.kernel_numbers)
        plus = None if self.positive is None else positive_class(self.positive, data.labels)
        return Prepared(data, selection, encoding, scaling, X, kernel, plus)

    def transform(self, X: Any, encoding: Encoding | None, scaling: Scaling | None) -> Features:
        X = transformed(X, encoding, scaling)
        return X if self.multiply == 1 else X * self.multiply

    def read_test(self, source: str, prepared: Prepared) -> Dataset:
        """Read held-out rows laid out like the training rows."""
        reading = replace(self.reading, like=prepared.layout)
        test = read_data(source, reading)
        if test.y is None:
            raise ValueError(f"{source} has no labels to test against; --label names their column")
        return test

    def trainer(
        self, prepared: Prepared, class_weight: str | None, multiclass: str = "ovo", **solving: Any
    ) -> Trainer:
        """Return what trains on scaled rows, with the labels `prepared.y_to_solve`."""
        factors: Any = class_weight  # "balanced" is found again in each fold
        by_row = row_weights(self.machine, class_weight, prepared.y)
        if class_weight not in (None, "balanced"):
            factors = dict(zip(prepared.y_to_solve.tolist(), by_row, strict=True))
        trainer = Trainer(MACHINES[self.machine], self.parameters, self.kernel, self.kernel_numbers)
        trainer = replace(trainer, class_weight=factors, multiclass=multiclass, **solving)
        if multiclass != "crammer_singer":
            return trainer
        parameters = {"C": self.C, "intercept": False, "crammer_singer": True}
        return replace(
            trainer, parameters=parameters, intercept_scaling=1.0 if self.intercept else None
        )

    def problem(self, prepared: Prepared, weights: Any = None) -> BaseProblem:
        classes = np.unique(prepared.y)
        if self.task is CLASSIFICATION and len(classes) > 2:
            raise ValueError(
                f"{self.data} has {len(classes)} classes, and this takes two. Choose them, as in "
                f"--classes {classes[0]},{classes[1]} or --classes {classes[0]},rest."
            )
        keywords = self.parameters | {"kernel": prepared.kernel, "sample_weight": weights}
        problem = named_problem(self.machine, prepared.X, prepared.y_to_solve, **keywords)
        return problem.with_feature_names(prepared.layout.names_under(prepared.encoding))


def row_weights(machine: str, class_weight: str | None, y: Any) -> Vector:
    """Return the factor that --class-weight gives each row: "balanced", or as in "0=1,1=5"."""
    given: Any = class_weight
    if class_weight is None:
        return np.ones(len(y))
    if task_of(machine) is not CLASSIFICATION:
        raise ValueError(f"the {machine} machine has no classes for --class-weight")
    if class_weight != "balanced":
        classes = np.unique(y)
        known, given = dict(zip(label_keys(classes).tolist(), classes.tolist(), strict=True)), {}
        for part in class_weight.split(","):
            name, _, factor = (as_label(piece) for piece in part.rpartition("="))
            if str(name) not in known or isinstance(factor, str):
                raise ValueError(
                    f"--class-weight takes balanced, or LABEL=FACTOR for labels in {list(known)}; "
                    f"not {part!r}"
                )
            given[known[str(name)]] = factor
    classes, factors = class_weights(y, given, np.ones(len(y)))
    return factors[np.searchsorted(classes, y)]
