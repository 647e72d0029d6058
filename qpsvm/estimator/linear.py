"""LinearSVC and LinearSVR, which solve LIBLINEAR's problems (Fan et al., 2008).

These have no free intercept. Each row gets one more feature, equal to s = `intercept_scaling`, and
b is s times its weight. So the objective holds ½ (b / s)² as well as ½‖w‖².
"""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted

from qpsvm.estimator.base import BaseSVM, with_main_parameters_first
from qpsvm.estimator.fitted import frozen
from qpsvm.fit.trainer import Trainer, TrainingTask
from qpsvm.fit.training import Training
from qpsvm.numerics.arrays import (
    Features,
    Matrix,
    Vector,
    as_flag,
    positive,
)


@dataclass(kw_only=True, eq=False, repr=False)
class LinearSVM(BaseSVM):
    """A linear machine whose intercept is the weight of an added column."""

    C: float = 1.0
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    dual: bool | str = "auto"
    random_state: Any = None

    def _trainer(self) -> Trainer:
        has_column = as_flag(self.fit_intercept, "fit_intercept")
        scaling = positive(self.intercept_scaling, "intercept_scaling") if has_column else None
        trainer = replace(super()._trainer(), is_like_liblinear=True, intercept_scaling=scaling)
        return trainer.with_parameters(intercept=False)

    def _adopt(self, X: Features, task: TrainingTask, training: Training) -> None:
        super()._adopt(X, task, training)
        self._shows_sparse = False
        self.n_iter_ = math.ceil(training.pairs.records["iterations"].max() / X.shape[0])

    @property
    def coef_(self) -> Matrix:
        """The weights w: a row for each function of a classifier, or a vector in regression."""
        weights = self._weights_by_function()
        return weights if is_classifier(self) else weights[0]

    @property
    def intercept_(self) -> Vector | float:
        """b for each function, or 0.0 with `fit_intercept=False`."""
        check_is_fitted(self)
        if "intercept_scaling" not in self._training.model.parameters:
            return 0.0
        return frozen(np.array([function.b for function in self._training.model.functions]))


@with_main_parameters_first
@dataclass(eq=False, repr=False)
class LinearSVC(ClassifierMixin, LinearSVM):
    """`sklearn.svm.LinearSVC` with certificates: each class against the rest.

    It adds what `SVC` adds. `max_iter` and `n_iter_` count passes of one step for each row.
    `dual` and `random_state` are accepted and change nothing. `penalty="l1"` takes either loss.
    `multi_class="crammer_singer"` is one problem, whose certificate each class repeats; it ignores
    `penalty` and `loss`, as scikit-learn's does.

    >>> LinearSVC().fit([[-1.0], [1.0]], ["no", "yes"]).coef_.round(6).tolist()
    [[0.8]]
    """

    _machine = "svc"

    penalty: str = "l2"
    loss: str = "squared_hinge"
    _: KW_ONLY
    multi_class: str = "ovr"
    class_weight: Any = None

    def _trainer(self) -> Trainer:
        for name, known in (("penalty", ("l2", "l1")), ("multi_class", ("ovr", "crammer_singer"))):
            if (value := getattr(self, name)) not in known:
                raise ValueError(f"{name} must be {known[0]!r} or {known[1]!r}, not {value!r}")
        trainer = replace(super()._trainer(), multiclass=self.multi_class)
        if self.multi_class == "crammer_singer":
            return trainer.with_parameters(crammer_singer=True)
        squared, l1_ratio = _is_squared(self.loss, "hinge"), float(self.penalty == "l1")
        return trainer.with_parameters(squared=squared, l1_ratio=l1_ratio)

    def sparsify(self) -> Self:
        """Make `coef_` a sparse matrix, until `densify` or the next fit. No prediction changes."""
        return self._showing(is_sparse=True)

    def densify(self) -> Self:
        """Make `coef_` an array again."""
        return self._showing(is_sparse=False)

    def _showing(self, is_sparse: bool) -> Self:
        check_is_fitted(self)
        self._shows_sparse = is_sparse
        self.__dict__.pop("_coef", None)
        return self

    def _weights_by_function(self, sign: float = 1.0) -> Any:
        if getattr(self, "_shows_sparse", False) and "_coef" not in vars(self):
            rows = [sparse.csr_matrix(function.w) for function in self._training.model.functions]
            self._show(_coef=sparse.vstack(rows, format="csr"))
        return super()._weights_by_function(sign)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return w·x + b; with more than two classes, a column for each."""
        return self._evaluate(X, "decision_function")


@with_main_parameters_first
@dataclass(kw_only=True, eq=False, repr=False)
class LinearSVR(RegressorMixin, LinearSVM):
    """`sklearn.svm.LinearSVR` with a certificate. It differs as `LinearSVC` does.

    >>> LinearSVR(C=10).fit([[-1.0], [1.0]], [0.0, 2.0]).predict([[2.0]]).round(6).tolist()
    [3.0]
    """

    _machine = "svr"

    epsilon: float = 0.0
    loss: str = "epsilon_insensitive"

    def _trainer(self) -> Trainer:
        squared = _is_squared(self.loss, "epsilon_insensitive")
        return super()._trainer().with_parameters(squared=squared)


def _is_squared(loss: str, plain: str) -> bool:
    if loss not in (plain, f"squared_{plain}"):
        raise ValueError(f"loss must be '{plain}' or 'squared_{plain}', not {loss!r}")
    return loss != plain
