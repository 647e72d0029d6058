"""A machine with all its settings, and what it is to solve on some rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.fit.subproblems import OneAgainstOne, Subproblem, one_against_rest, weighted_classes
from qpsvm.kernels.definitions import Kernel
from qpsvm.kernels.names import named_kernel, parameters_of
from qpsvm.kernels.points import Points
from qpsvm.numerics.arrays import Features, Vector, as_features, rows_of, with_column
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.parameters import as_written, checked, without_neutral
from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS
from qpsvm.problems.training_set import TrainingSet, as_weights
from qpsvm.reporting.progress import Progress
from qpsvm.solvers.budget import Budget, budget_in_force
from qpsvm.solvers.run import Run, as_count, new_run


@dataclass(frozen=True, eq=False)
class Trainer:
    """The estimators, the command line, sweeps and studies each state one of these."""

    machine: type[BaseProblem]
    parameters: dict[str, Any]  # the machine's. `constraints` may be a function of the rows
    kernel: Kernel | str
    kernel_numbers: dict[str, Any] = field(default_factory=dict)  # for a kernel's name
    class_weight: Any = None  # "balanced", or a factor for each class by its label
    multiclass: str = "ovo"  # or "ovr", or "crammer_singer"

    # LIBLINEAR counts passes over the rows, and leaves out a class's factor among the rest.
    is_like_liblinear: bool = False
    # If given, each row gets one more feature with this value, whose part of f is the intercept.
    intercept_scaling: float | None = None

    solver: Any = "auto"
    form: str = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    time_limit: float | None = None  # for each solve
    callback: Callable[[Progress], None] | None = None

    keeps_notes: bool = False  # the caveats of the solution, if there is only one
    keeps_error_bounds: bool = False  # how far each function may be from the exact optimum's
    keeps_solutions: bool = False

    def task(
        self, X: Features, y: Any, sample_weight: Any = None, attributes: Any = None
    ) -> TrainingTask:
        """Return what is to be solved on these rows. `attributes` are for the constraints."""
        if isinstance(sample_weight, Real):  # scikit-learn's way to weight every row alike
            sample_weight = np.full(X.shape[0], sample_weight)
        weights = combined = as_weights(sample_weight, X.shape[0])
        if not weights.any():
            raise ValueError("every sample weight is zero")
        factors = None
        if self.machine.task is CLASSIFICATION:
            labels, factors = class_weights(y, self.class_weight, weights)
            owners = np.searchsorted(labels, y)
            combined = weights * factors[owners]
            factors = factors[np.unique(owners[combined > 0])]
        parameters, rows, kernel = dict(self.parameters), self.features(X), self.kernel
        if callable(build := parameters.get("constraints")):
            parameters["constraints"] = _built_constraints(build, X, y, attributes, combined)
        parameters = without_neutral({k: checked(k, v) for k, v in parameters.items()})
        if isinstance(kernel, str):
            kernel = named_kernel(kernel, rows, weights, **self.kernel_numbers)
        data = TrainingSet.from_input(rows, kernel, combined, copy=False)
        return TrainingTask(self, data, y, parameters, weights, factors, attributes)

    def features(self, X: Features) -> Features:
        """Return rows as the problems have them."""
        rows = as_features(X) if sparse.issparse(X) else X
        return with_column(rows, self.intercept_scaling) if self.intercept_scaling else rows

    def with_parameters(self, **changes: Any) -> Trainer:
        return replace(self, parameters=self.parameters | changes)

    @property
    def has_one_kernel(self) -> bool:
        """Whether the kernel is built in, and the same on any rows. gamma="scale" is not."""
        if not isinstance(self.kernel, str):
            return self.kernel._always_valid
        gamma = self.kernel_numbers.get("gamma")
        return "gamma" in parameters_of(self.kernel) and gamma not in (None, "scale")


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """A trainer's work on some rows. A class with no weight does not exist."""

    trainer: Trainer
    data: TrainingSet  # its weights include the factors of the classes
    y: Any
    parameters: dict[str, Any]  # the machine's, checked
    sample_weight: Vector
    class_factors: Vector | None
    attributes: Any
    budget: Budget | None = field(default_factory=budget_in_force.get)

    def new_run(self) -> Run:
        trainer, steps = self.trainer, as_count(self.trainer.max_iter, "max_iter")
        steps = steps * self.data.n_rows if steps and trainer.is_like_liblinear else steps
        run = new_run(trainer.tol, trainer.time_limit, steps)
        run.callback = trainer.callback
        return self.budget.limited(run) if self.budget else run

    def classes_and_subproblems(self) -> tuple[NDArray[Any], Sequence[Subproblem]]:
        trainer, weights = self.trainer, self.data.weights
        if (task := trainer.machine.task) is not CLASSIFICATION:
            whole = Subproblem("", np.arange(len(weights)), self.y, weights)
            return np.array([-1, 1] if task is ONE_CLASS else []), [whole]
        classes = weighted_classes(self.y, weights)
        if "constraints" in self.parameters and len(classes) > 2:
            raise ValueError(
                f"constraints are on one function f, and {len(classes)} classes need several: "
                "choose two classes"
            )
        if trainer.multiclass == "ovo" or len(classes) == 2:
            return classes, OneAgainstOne(self.y, classes, weights)
        among_rest = self.sample_weight if trainer.is_like_liblinear else weights
        return classes, one_against_rest(self.y, classes, weights, among_rest)

    def problem(self, subproblem: Subproblem) -> BaseProblem:
        part = self.data.reweighted(subproblem.weights)
        part = part if len(subproblem.rows) == part.n_rows else part.subset(subproblem.rows)
        labels = None if subproblem.labels is None else subproblem.labels[subproblem.rows]
        return self.trainer.machine.on(part, labels, self.parameters)

    def with_cost(self, C: Any) -> TrainingTask:
        """None is for a machine that has no C."""
        if C is None:
            return self
        return replace(self, parameters=self.parameters | {"C": checked("C", C)})

    @property
    def description(self) -> dict[str, Any]:
        """How the model is trained, as its file says it."""
        trainer, is_weighted = self.trainer, bool((self.sample_weight != 1).any())
        words = as_written(self.parameters) | {"tol": float(trainer.tol), "weighted": is_weighted}
        if self.class_factors is not None:
            words["class_weights"] = self.class_factors.tolist()
        if trainer.intercept_scaling:
            words["intercept_scaling"] = trainer.intercept_scaling
        return words


def _built_constraints(build: Any, X: Features, y: Any, attributes: Any, weights: Vector) -> Any:
    """Call the user's function on the rows of positive weight."""
    rows = np.flatnonzero(weights)
    if attributes is not None:
        attributes = attributes if hasattr(attributes, "shape") else np.asarray(attributes)
        if attributes.shape[:1] != weights.shape:
            raise ValueError(
                f"attributes needs an entry for each of {len(weights)} rows, "
                f"but its shape is {attributes.shape}"
            )
    points = X[rows].items if isinstance(X, Points) else X[rows]
    return build(points, y[rows], rows_of(attributes, rows, len(weights)))


def class_weights(
    labels: NDArray[Any], class_weight: Any, weights: Vector
) -> tuple[NDArray[Any], Vector]:
    """Return the classes and a factor for each. "balanced" gives them equal total weight."""
    if not (class_weight in (None, "balanced") or isinstance(class_weight, dict)):
        raise ValueError('class_weight must be None, "balanced" or a dict by class')
    classes, members = np.unique(labels, return_inverse=True)
    if class_weight == "balanced":
        totals = np.bincount(members, weights)
        present = totals > 0
        return classes, totals.sum() / present.sum() / np.where(present, totals, np.inf)
    given = dict(class_weight or {})
    unknown = [label for label in given if label not in classes.tolist()]
    # A fold may lack a class; a name that matches nothing while a class goes unnamed is a slip.
    if unknown and len(given) - len(unknown) < len(classes):
        raise ValueError(f"class_weight names {unknown}, but the classes are {classes.tolist()}")
    factors = np.array([given.get(label, 1.0) for label in classes.tolist()], dtype=np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class weights must be finite and not negative, not {given}")
    return classes, factors
