"""What all seven estimators share: check the input, train, keep the certificates, evaluate.

Each is a dataclass, so its fields are its constructor's parameters, which is where scikit-learn
reads them. A pickle from before a field was added gets that field's default.
"""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from qpsvm.errors import QPSVMError
from qpsvm.estimator.fitted import COPIES_OF_THE_MODEL, frozen
from qpsvm.fit.folds import budget_in_force
from qpsvm.fit.task import TrainingTask
from qpsvm.fit.train import Training, class_weights, train_along
from qpsvm.kernels.definitions import Kernel
from qpsvm.kernels.points import Points
from qpsvm.numerics.arrays import Features, Matrix, Vector, as_features
from qpsvm.numerics.threads import thread_pool
from qpsvm.pickling import Pickled
from qpsvm.problems.machines.by_name import MACHINES
from qpsvm.problems.parameters import FLAGS, as_written, checked, without_neutral
from qpsvm.problems.training_set import TrainingSet, as_weights
from qpsvm.results.model import Model
from qpsvm.results.summary import ASSUMED_NOTE
from qpsvm.solvers.run import Run, as_count, new_run

_FIRST = ("penalty", "loss", "C", "nu", "kernel", "degree", "gamma", "coef0", "epsilon")
Estimator = TypeVar("Estimator")


class FitInput(NamedTuple):
    """The arguments of `fit`, checked."""

    task: TrainingTask
    X: Features  # in the user's own storage
    sample_weight: Vector
    class_factors: Vector | None = None
    attributes: Any = None


@dataclass(kw_only=True, eq=False, repr=False)
class BaseSVM(Pickled, BaseEstimator):
    """An estimator whose every problem is certified."""

    _machine: ClassVar[str]  # its name in `problems.machines`

    tol: float = 1e-8
    max_iter: int = -1
    verbose: bool | int = False
    solver: Any = "auto"
    form: str = "auto"
    warm_start: bool = False
    n_threads: int | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        # A user's subclass may give these attributes a meaning of its own.
        is_ours = type(self).__module__.startswith("qpsvm.")
        if is_ours and name in COPIES_OF_THE_MODEL and hasattr(self, name):
            raise AttributeError(f"{name} only shows the certified model, and cannot be changed")
        if is_ours and name == "classes_" and hasattr(self, "_training"):
            value = self._renamed_classes(value)
        super().__setattr__(name, value)

    def _renamed_classes(self, names: Any) -> NDArray[Any]:
        training: Training = self.__dict__["_training"]
        names, model = np.asarray(names), training.model
        if names is model.classes:
            return names
        if names.shape != model.classes.shape:
            raise ValueError(f"classes_ must stay a list of {len(model.classes)} labels")
        self._training = replace(training, model=replace(model, classes=names))
        return names

    def _show(self, **attributes: Any) -> None:
        """Set fitted attributes that are copies of the model."""
        self.__dict__.update({name: frozen(value) for name, value in attributes.items()})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_coef"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._show(**{name: state[name] for name in COPIES_OF_THE_MODEL if name in state})

    def _weights_by_function(self, sign: float = 1.0) -> Matrix:
        """Return a row w for each function. It may be huge, so it is built once, if asked for."""
        check_is_fitted(self)
        if "_coef" not in vars(self):
            weights = np.array([function.dense_w for function in self._training.model.functions])
            weights *= sign
            self._show(_coef=weights)
        return vars(self)["_coef"]

    def _parameters(self) -> dict[str, Any]:
        """Return the keywords of the machine's problem, but for those at their usual values."""
        names = [name for name in MACHINES[self._machine].parameter_names if hasattr(self, name)]
        given = {name: getattr(self, name) for name in names}
        if callable(given.get("constraints")):
            given["constraints"] = self.constraints_
        given = {name: checked(name, value) for name, value in given.items()}
        return without_neutral({k: v for k, v in given.items() if (k, v) not in FLAGS.items()})

    def _build_constraints(self, X: Features, y: Any, attributes: Any, weights: Vector) -> None:
        """If `constraints` is a function, call it on the rows of positive weight."""
        if not callable(build := getattr(self, "constraints", None)):
            return
        rows = np.flatnonzero(weights)
        if attributes is not None:
            attributes = attributes if hasattr(attributes, "shape") else np.asarray(attributes)
            if attributes.shape[:1] != weights.shape:
                raise ValueError(
                    f"attributes needs an entry for each of {len(weights)} rows, "
                    f"but its shape is {attributes.shape}"
                )
            attributes = _safe_indexing(attributes, rows)
        points = X[rows].items if isinstance(X, Points) else X[rows]
        self.constraints_ = checked("constraints", build(points, y[rows], attributes))

    def _weights(self, sample_weight: Any, n: int) -> Vector:
        if isinstance(sample_weight, Real):  # scikit-learn's way to weight every row alike
            sample_weight = np.full(n, sample_weight)
        weights = as_weights(sample_weight, n)
        if not weights.any():
            raise ValueError("every sample weight is zero")
        return weights

    def _iteration_limit(self, n: int) -> int | None:
        """Return the most steps that a solver may take on n rows."""
        return None if self.max_iter == -1 else self.max_iter

    def _task(
        self,
        X: Features,
        y: Any,
        kernel: Kernel,
        weights: Vector,
        rest_weights: Vector | None = None,
    ) -> TrainingTask:
        tol, max_iter, budget = self.tol, self._iteration_limit(len(weights)), budget_in_force.get()

        def start_run() -> Run:
            run = new_run(tol, max_iter=max_iter)
            return budget.limited(run) if budget else run

        data = TrainingSet.from_input(X, kernel, weights, copy=False)
        settings = {"solver": self.solver, "form": self.form}
        parameters = self._parameters()
        task = TrainingTask(data, y, self._machine, parameters, start_run, settings, rest_weights)
        return replace(task, keeps_notes=True) if self.verbose else task

    def _checked(self, X: Any, y: Any, sample_weight: Any, attributes: Any) -> FitInput:
        """Check the parameters and the arguments of `fit`, and state what is to be trained."""
        raise NotImplementedError

    def _train_along(
        self, task: TrainingTask, costs: Sequence[Any], earlier: Training | None = None
    ) -> Iterator[Training | QPSVMError]:
        return train_along(task, costs, earlier)

    def _adopt(self, given: FitInput, training: Training) -> None:
        """Set all the fitted attributes."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any, attributes: Any = None) -> Training:
        """A search takes the same three steps, with many values of C in the second."""
        given = self._checked(X, y, sample_weight, attributes)
        earlier = getattr(self, "_training", None) if self.warm_start else None
        with thread_pool(as_count(self.n_threads, "n_threads")):
            (outcome,) = self._train_along(given.task, [given.task.parameters.get("C")], earlier)
            if isinstance(outcome, Exception):
                raise outcome
            self._adopt(given, outcome)
        if outcome.is_kernel_assumed:
            warnings.warn(ASSUMED_NOTE, stacklevel=3)
        return outcome

    def _keep(self, training: Training, sample_weight: Vector) -> None:
        """Set the fitted attributes that every estimator has."""
        self._training = training
        self.__dict__.pop("_coef", None)
        self._weighted = bool((sample_weight != 1).any())
        self.certificates_ = [pair.certificate for pair in training.pairs]
        self.fit_status_ = int(any(pair.complaint for pair in training.pairs))
        if not self.verbose:
            return
        for pair in training.pairs:
            line = f"{pair.stats.solver}: {pair.status}, gap {pair.certificate.gap:.1e}"
            notes = [note for note in pair.notes if note != ASSUMED_NOTE]
            print(line, *notes, sep="\n", file=sys.stderr)

    def _new_rows(self, X: Any) -> Any:
        return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)

    def _task_rows(self, X: Any) -> Features:
        """Return new rows in the form that the training task has its own."""
        return as_features(self._new_rows(X))

    def _evaluate(self, X: Any, method: str, **parameters: Any) -> Any:
        """Call one of the model's methods. Some parameters may have changed since the fit."""
        check_is_fitted(self)
        model, rows = self._training.model, self._new_rows(X)
        with thread_pool(self.n_threads):
            return getattr(model, method)(rows, **parameters)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's class; f(x) in regression; for one-class, +1 inside and -1 outside."""
        return self._evaluate(X, "predict")

    def _storable(self) -> Model:
        """Return the model with its certificates and how it was trained, for `qpsvm.save`."""
        check_is_fitted(self)
        parameters: dict[str, Any] = {
            name: value if isinstance(value, bool) else float(value)
            for name, value in as_written(self._parameters()).items()
        }
        parameters["tol"] = float(self.tol)
        if is_classifier(self):
            parameters["class_weights"] = self.class_weight_.tolist()
        parameters["weighted"] = self._weighted
        model, names = self._training.model, getattr(self, "feature_names_in_", None)
        layout = replace(model.layout, feature_names=None if names is None else list(names))
        return replace(model, layout=layout, parameters=parameters, certificates=self.certificates_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_training")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def with_main_parameters_first(estimator: type[Estimator]) -> type[Estimator]:
    """List the main parameters first, for `help`. A dataclass would list its bases' first."""
    signature = inspect.signature(estimator.__init__)
    own, *parameters = signature.parameters.values()
    parameters.sort(key=lambda p: _FIRST.index(p.name) if p.name in _FIRST else len(_FIRST))
    estimator.__init__.__signature__ = signature.replace(parameters=[own, *parameters])  # type: ignore[attr-defined]
    return estimator


def weigh_classes(y: NDArray[Any], class_weight: Any, weights: Vector) -> tuple[Vector, Vector]:
    """Return each row's weight times its class's factor, and the factors of the classes left."""
    if y.dtype.kind not in "biu":  # whole numbers always pass, and the check is slow
        check_classification_targets(y)
    if not (class_weight in (None, "balanced") or isinstance(class_weight, dict)):
        raise ValueError('class_weight must be None, "balanced" or a dict by class')
    labels, factors = class_weights(y, class_weight, weights)
    owners = np.searchsorted(labels, y)
    combined = weights * factors[owners]
    return combined, factors[np.unique(owners[combined > 0])]
