"""SVC and NuSVC: a certified problem for each pair of classes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from qpsvm.estimator.base import with_main_parameters_first
from qpsvm.estimator.kernel_base import KernelSVM
from qpsvm.fit.calibration import calibrate
from qpsvm.fit.trainer import Trainer, TrainingTask
from qpsvm.fit.training import Training
from qpsvm.numerics.arrays import Features, Matrix
from qpsvm.results.model import Model


@dataclass(kw_only=True, eq=False, repr=False)
class KernelClassifier(ClassifierMixin, KernelSVM):
    """One against one, with a vote among the pairs."""

    probability: bool = False
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None

    def _trainer(self) -> Trainer:
        multi_class = getattr(self, "multi_class", "ovo")
        for name, value in (
            ("decision_function_shape", self.decision_function_shape),
            ("multi_class", multi_class),
        ):
            if value not in ("ovr", "ovo"):
                raise ValueError(f'{name} must be "ovr" or "ovo"')
        if self.probability not in (True, False, "deprecated"):  # the last is scikit-learn's False
            raise ValueError(f"probability must be True or False, not {self.probability!r}")
        if multi_class == "ovr" and (
            self._has_probability() or self.decision_function_shape == "ovo"
        ):
            raise ValueError('probability=True and the shape "ovo" need multi_class="ovo"')
        return replace(super()._trainer(), multiclass=multi_class)

    def _adopt(self, X: Features, task: TrainingTask, training: Training) -> None:
        sigmoids = np.empty((0, 2))
        if self._has_probability():
            sigmoids = calibrate(task, training.model, self.random_state, self.n_threads)
            training = replace(training, model=replace(training.model, sigmoids=sigmoids))
        super()._adopt(X, task, training)
        # As in LIBSVM, a pair's first class has the chance 1 / (1 + exp(A·f + B)).
        self._show(probA_=-sigmoids[:, 0], probB_=sigmoids[:, 1].copy())

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return f(x); with more than two classes, a column for each class or for each pair."""
        return self._evaluate(X, "decision_function", shape=self.decision_function_shape)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with most votes."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._evaluate(X, "predict", break_ties=self.break_ties)

    def _has_probability(self) -> bool:
        return self.probability not in (False, "deprecated")

    @available_if(_has_probability)
    def predict_proba(self, X: Any) -> Matrix:
        """Return an estimate of each class's probability. It needs `probability=True`."""
        if not (hasattr(self, "probA_") and len(self.probA_)):
            raise NotFittedError("predict_proba needs a fit with probability=True")
        return self._evaluate(X, "predict_proba")

    @available_if(_has_probability)
    def predict_log_proba(self, X: Any) -> Matrix:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _storable(self) -> Model:
        model, shape = super()._storable(), self.decision_function_shape
        predicting = {"break_ties": bool(self.break_ties), "decision_function_shape": shape}
        return replace(model, parameters=model.parameters | predicting)


@with_main_parameters_first
@dataclass(kw_only=True, eq=False, repr=False)
class SVC(KernelClassifier):
    """A support vector classifier whose every binary problem comes with a certificate.

    The parameters and fitted attributes are those of `sklearn.svm.SVC`, except that `tol` is a
    certified relative gap and `C=inf` is the hard margin. `shrinking` and `cache_size` are accepted
    and change nothing. `random_state` only shuffles the folds of `probability=True`.

    Args:
        squared, huber, pinball: The loss, as in `Problem`.
        l1_ratio, constraints: As in `Problem`. `constraints` may also be a function
            (X, y, attributes) that returns the list, for each fit's own rows. Use that form in a
            pipeline or a search. Constraints need two classes, and `dual_coef_` then holds only
            the training rows' part of f.
        multi_class: "ovr" solves for each class against the rest, and predicts the largest f(x).
            `dual_coef_` and `intercept_` then have a row for each class.
        solver, form, n_threads: As in `qpsvm.solve`.
        warm_start: Start each fit from the α of the one before.

    Attributes:
        certificates_: A `Certificate` for each pair of classes, in the order of `intercept_`.
        constraints_: The list that a function of `constraints` returned.

    >>> SVC(kernel="linear", C=10).fit([[0.0], [2.0]], ["no", "yes"]).coef_.tolist()
    [[1.0]]
    """

    _machine = "svc"

    C: float = 1.0
    squared: bool = False
    huber: float = 0.0
    pinball: float = 0.0
    l1_ratio: float = 0.0
    constraints: Any = ()
    multi_class: str = "ovo"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, attributes: Any = None) -> Self:
        """Solve and certify. `attributes` has an entry for each row, for `constraints` to use."""
        return self._fit(X, y, sample_weight, attributes)


@with_main_parameters_first
@dataclass(kw_only=True, eq=False, repr=False)
class NuSVC(KernelClassifier):
    """`sklearn.svm.NuSVC` with certificates: a `NuProblem` for each pair of classes.

    It adds what `SVC` adds. Class weights multiply the rows' weights. A ν so small that w = 0
    raises `TrivialSolutionError`.

    >>> NuSVC(kernel="linear").fit([[0.0], [2.0]], ["no", "yes"]).predict([[1.5]]).tolist()
    ['yes']
    """

    _machine = "nu-svc"

    nu: float = 0.5
