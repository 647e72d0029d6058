"""LinearSVC and LinearSVR, which solve LIBLINEAR's problems (Fan et al., 2008).

These have no free intercept. Each row gets one more feature, equal to s = `intercept_scaling`, and
b is s times its weight. So the objective holds ½ (b / s)² as well as ½‖w‖².
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted, validate_data

from qpsvm.errors import QPSVMError
from qpsvm.estimator.base import BaseSVM, FitInput, weigh_classes, with_main_parameters_first
from qpsvm.estimator.fitted import frozen
from qpsvm.fit.crammer_singer import train_crammer_singer
from qpsvm.fit.task import TrainingTask
from qpsvm.fit.train import Training
from qpsvm.kernels.definitions import Linear
from qpsvm.numerics.arrays import (
    Features,
    Matrix,
    Vector,
    as_features,
    positive,
    with_column,
)
from qpsvm.problems.parameters import as_flag
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import Model
from qpsvm.results.preparation import Layout


@dataclass(kw_only=True, eq=False, repr=False)
class LinearSVM(BaseSVM):
    """A linear machine whose intercept is the weight of an added column."""

    C: float = 1.0
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    dual: bool | str = "auto"
    random_state: Any = None

    def _iteration_limit(self, n: int) -> int | None:
        """LIBLINEAR's iteration is a pass over the rows, where ours changes one or two."""
        if self.max_iter == -1:
            return None
        if not (isinstance(self.max_iter, Integral) and self.max_iter > 0):
            raise ValueError(f"max_iter must be -1 or a positive integer, not {self.max_iter!r}")
        return int(self.max_iter) * n

    def _linear_task(
        self, X: Features, y: Any, weights: Vector, rest_weights: Vector | None = None
    ) -> TrainingTask:
        return self._task(self._with_column(X), y, Linear(), weights, rest_weights)

    def _task_rows(self, X: Any) -> Features:
        return self._with_column(self._new_rows(X))

    def _with_column(self, X: Features) -> Features:
        rows, scaling = as_features(X), self._added_column()
        return rows if scaling is None else with_column(rows, scaling)

    def _added_column(self) -> float | None:
        has_column = as_flag(self.fit_intercept, "fit_intercept")
        return positive(self.intercept_scaling, "intercept_scaling") if has_column else None

    def _adopt(self, given: FitInput, training: Training) -> None:
        self._scaling = self._added_column()
        if self._scaling is not None:
            training = replace(training, model=_without_column(training.model, self._scaling))
        self._keep(training, given.sample_weight)
        steps = max(pair.stats.iterations for pair in training.pairs)
        self.n_iter_ = math.ceil(steps / given.task.data.n_rows)

    @property
    def coef_(self) -> Matrix:
        """The weights w: a row for each function of a classifier, or a vector in regression."""
        weights = self._weights_by_function()
        return weights if is_classifier(self) else weights[0]

    @property
    def intercept_(self) -> Vector | float:
        """b for each function, or 0.0 with `fit_intercept=False`."""
        check_is_fitted(self)
        if self._scaling is None:
            return 0.0
        return frozen(np.array([function.b for function in self._training.model.functions]))

    def _storable(self) -> Model:
        model = super()._storable()
        return replace(model, parameters=model.parameters | self._training.model.parameters)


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

    def _parameters(self) -> dict[str, Any]:
        if self.multi_class == "crammer_singer":
            return {"C": self.C, "intercept": False, "crammer_singer": True}
        loss = {"C": self.C, "squared": _is_squared(self.loss, "hinge"), "intercept": False}
        return loss | {"l1_ratio": 1.0} if self.penalty == "l1" else loss

    def _train_along(
        self, task: TrainingTask, costs: Sequence[Any], earlier: Training | None = None
    ) -> Iterator[Training | QPSVMError]:
        if self.multi_class == "ovr":
            return super()._train_along(task, costs, earlier)
        if (self.solver, self.form) != ("auto", "auto"):
            raise ValueError('only solver="auto" takes multi_class="crammer_singer"')
        X, weights = task.data.X, task.data.weights
        return (
            train_crammer_singer(X, task.y, positive(C, "C") * weights, task.new_run())
            for C in costs
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify each class's problem, and warn if a certificate does not pass."""
        self._fit(X, y, sample_weight).warn()
        return self

    def _checked(self, X: Any, y: Any, sample_weight: Any, attributes: Any) -> FitInput:
        for name, known in (("penalty", ("l2", "l1")), ("multi_class", ("ovr", "crammer_singer"))):
            if (value := getattr(self, name)) not in known:
                raise ValueError(f"{name} must be {known[0]!r} or {known[1]!r}, not {value!r}")
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        weights = self._weights(sample_weight, len(y))
        combined, factors = weigh_classes(y, self.class_weight, weights)
        # In LIBLINEAR, a class's factor does not count where the class is among the rest.
        return FitInput(self._linear_task(X, y, combined, weights), X, weights, factors)

    def _adopt(self, given: FitInput, training: Training) -> None:
        super()._adopt(given, training)
        self.classes_, self.class_weight_ = training.model.classes, given.class_factors
        self._shows_sparse = False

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

    def _parameters(self) -> dict[str, Any]:
        squared = _is_squared(self.loss, "epsilon_insensitive")
        return {"C": self.C, "epsilon": self.epsilon, "squared": squared, "intercept": False}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify the problem, and warn if the certificate does not pass."""
        self._fit(X, y, sample_weight).warn()
        return self

    def _checked(self, X: Any, y: Any, sample_weight: Any, attributes: Any) -> FitInput:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        weights = self._weights(sample_weight, len(y))
        return FitInput(self._linear_task(X, y, weights), X, weights)


def _is_squared(loss: str, plain: str) -> bool:
    if loss not in (plain, f"squared_{plain}"):
        raise ValueError(f"loss must be '{plain}' or 'squared_{plain}', not {loss!r}")
    return loss != plain


def _without_column(model: Model, value: float) -> Model:
    """Return the same functions on the user's rows: the added column's part of f becomes b."""

    width = model.layout.n_features - 1

    def folded(function: DecisionFunction) -> DecisionFunction:
        last = function.w[0, -1] if sparse.issparse(function.w) else function.w[-1]
        return replace(function.with_width(width), b=float(value * last))

    assert model.vectors is not None
    functions = [folded(function) for function in model.functions]
    vectors = model.vectors[:, :-1].copy()
    model = replace(model, vectors=vectors, functions=functions, layout=Layout(width))
    return replace(model, parameters={"intercept_scaling": value})
