"""What all seven estimators share: check the input, train, keep the certificates, evaluate.

Each is a dataclass, so its fields are its constructor's parameters, which is where scikit-learn
reads them. A pickle from before a field was added gets that field's default.
"""

from __future__ import annotations

import inspect
import sys
import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from qpsvm.certificate.gap import Certificate
from qpsvm.estimator.fitted import COPIES_OF_THE_MODEL, frozen
from qpsvm.fit.train import train
from qpsvm.fit.trainer import Trainer, TrainingTask
from qpsvm.fit.training import Training
from qpsvm.kernels.definitions import Linear
from qpsvm.numerics.arrays import Features, Matrix
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.threads import thread_pool
from qpsvm.pickling import Pickled
from qpsvm.problems.general.statements import as_statements
from qpsvm.problems.machines.by_name import MACHINES
from qpsvm.results.model import Model
from qpsvm.results.summary import ASSUMED_NOTE
from qpsvm.solvers.run import as_count

_FIRST = ("penalty", "loss", "C", "nu", "kernel", "degree", "gamma", "coef0", "epsilon")
Estimator = TypeVar("Estimator")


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

    def _trainer(self) -> Trainer:
        """Check the estimator's own parameters, and state what it trains."""
        machine = MACHINES[self._machine]
        given = {k: getattr(self, k) for k in machine.parameter_names if hasattr(self, k)}
        trainer = Trainer(
            machine, given, Linear(), class_weight=getattr(self, "class_weight", None)
        )
        max_iter, notes = None if self.max_iter == -1 else self.max_iter, bool(self.verbose)
        solving = {"solver": self.solver, "form": self.form, "tol": self.tol}
        return replace(trainer, **solving, max_iter=max_iter, keeps_notes=notes)

    def _training_data(self, X: Any, y: Any) -> tuple[Features, Any]:
        """Return X and y, checked in scikit-learn's way."""
        return validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify each problem, and warn if a certificate does not pass."""
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, attributes: Any = None) -> Self:
        trainer, (X, y) = self._trainer(), self._checked_data(X, y)
        if self._has_named_constraints() and hasattr(self, "feature_names_in_"):
            given = as_statements(trainer.parameters["constraints"], "constraints")
            ordered = [each.in_order_of(self.feature_names_in_) for each in given]
            trainer = trainer.with_parameters(constraints=ordered)
        task = trainer.task(X, y, sample_weight, attributes)
        earlier = getattr(self, "_training", None) if self.warm_start else None
        with thread_pool(as_count(self.n_threads, "n_threads")):
            self._adopt(X, task, training := train(task, earlier))
        if training.is_kernel_assumed:
            warnings.warn(ASSUMED_NOTE, stacklevel=3)
        training.warn()
        return self

    def _has_named_constraints(self) -> bool:
        given = getattr(self, "constraints", ())
        listed = given if isinstance(given, list | tuple) else [given]
        return any(getattr(each, "names", None) for each in listed)

    def _checked_data(self, X: Any, y: Any) -> tuple[Features, Any]:
        X, y = self._training_data(X, y)
        if is_classifier(self) and y.dtype.kind not in "biu":  # whole numbers always pass
            check_classification_targets(y)
        return X, y

    def _adopt(self, X: Features, task: TrainingTask, training: Training) -> None:
        """Set the fitted attributes. X is the training rows, in the user's own storage."""
        self._training = training
        for name in ("_coef", "certificates_"):
            self.__dict__.pop(name, None)
        self.fit_status_ = int(not training.is_certified)
        if is_classifier(self):
            self.classes_, self.class_weight_ = training.model.classes, task.class_factors
        if callable(getattr(self, "constraints", None)):
            self.constraints_ = task.parameters.get("constraints", ())
        for pair in training.pairs if self.verbose else ():
            line = f"{pair.stats.solver}: {pair.status}, gap {pair.certificate.gap:.1e}"
            notes = [note for note in pair.notes if note != ASSUMED_NOTE]
            print(line, *notes, sep="\n", file=sys.stderr)

    @cached_property
    def certificates_(self) -> list[Certificate]:
        """The certificate of each function."""
        check_is_fitted(self)
        return list(self._training.model.certificates)

    def _new_rows(self, X: Any) -> Any:
        return validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)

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
        """Return the model, for `qpsvm.save`."""
        check_is_fitted(self)
        model, names = self._training.model, getattr(self, "feature_names_in_", None)
        layout = replace(model.layout, feature_names=None if names is None else list(names))
        return replace(model, layout=layout)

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
