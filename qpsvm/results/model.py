"""A model's functions, and how their decision values become a prediction."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.certificate.gap import Certificate
from qpsvm.kernels.definitions import Kernel, Precomputed
from qpsvm.kernels.points import Points
from qpsvm.numerics.arrays import (
    Features,
    Indices,
    Matrix,
    as_features,
    in_column_order,
    spans,
)
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.threads import thread_pool
from qpsvm.pickling import Pickled
from qpsvm.problems.machines.by_name import task_of
from qpsvm.problems.tasks import TASKS, Task
from qpsvm.reporting.spelling import counted
from qpsvm.results.decision_function import DecisionFunction, Functions
from qpsvm.results.encoding import Encoding, RawTable
from qpsvm.results.predictor import Predictor
from qpsvm.results.preparation import Layout, Scaling, transformed
from qpsvm.results.probability import class_probabilities

BATCH_ROWS = 32768  # rows predicted at once, which bounds the memory that prediction takes
_BATCH_VALUES = 2**21  # and likewise, their decision values


@dataclass(frozen=True, eq=False)
class Model(Pickled):
    """What predicts, and what `qpsvm.load` returns. It never holds the training set.

    It has a function for each pair i < j of classes, positive for j, over shared support vectors.
    Regression has one function and no classes. One-class has one, between the classes -1 and +1.
    With a precomputed kernel `vectors` is None, and a function's rows are columns of the input.

    Attributes:
        classes: The labels that `predict` chooses from. Of two, the second is positive.
        machine: "svc", "svr", "nu-svc", "nu-svr" or "one-class", or your own machine's name.
        feature_names: What each entry of w is the weight of, such as `age` or `sex=male`, if the
            columns had names or categories.
        parameters, certificates: How it was trained, and the certificate of each function. A model
            that was read from LIBSVM has neither.
    """

    kernel: Kernel
    classes: NDArray[Any]
    vectors: Features | None
    functions: Sequence[DecisionFunction]
    layout: Layout
    machine: str = "svc"
    task_name: str | None = None  # needed only for a machine that qpsvm does not have by name
    one_vs_rest: bool = False  # a function for each of three or more classes, positive for its own
    tie_order: Indices | None = None  # of the classes, where it is not their own: LIBSVM's models
    sigmoids: Matrix | None = None  # for probabilities: a slope and an intercept for each pair
    scaling: Scaling | None = None  # is applied to new rows, since `vectors` are scaled
    class_groups: Sequence[Sequence[str]] | None = None  # the labels that each class stands for
    parameters: dict[str, Any] = field(default_factory=dict)
    certificates: Sequence[Certificate] = ()
    encoding: Encoding | None = None  # comes before the scaling

    @property
    def task(self) -> Task:
        return task_of(self.machine) if self.task_name is None else TASKS[self.task_name]

    @property
    def classes_(self) -> NDArray[Any]:
        """scikit-learn's name for `classes`, so that one score function serves any model."""
        return self.classes

    def predict(self, X: Any, break_ties: bool | None = None) -> NDArray[Any]:
        """Return each row's class; f(x) in regression; for one-class, +1 inside and -1 outside."""
        if break_ties is None:
            break_ties = self.parameters.get("break_ties", False)
        return self.decision_values(X, partial(self.choose, break_ties=break_ties))

    def decision_function(self, X: Any, shape: str | None = None) -> NDArray[Any]:
        """Return f(x); for several classes, in the saved SVC's shape, or else "ovr"."""
        shape = shape or self.parameters.get("decision_function_shape", "ovr")
        return self.decision_values(X, partial(self.shaped, shape=shape))

    def predict_proba(self, X: Any) -> Matrix:
        """Return an estimate of each class's probability, if the model was trained to give one."""
        if self.sigmoids is None:
            raise ValueError("this model has no probabilities: fit an SVC with probability=True")
        coupled = partial(class_probabilities, sigmoids=self.sigmoids, n_classes=len(self.classes))
        return self.decision_values(X, coupled)

    def decision_values(self, X: Any, then: Callable[[Matrix], Any] = np.asarray) -> NDArray[Any]:
        """Return f(x), a row for each row of X and a column for each function.

        `then` is applied to one batch of rows at a time, so the values need never all be held.
        """
        X = self.features(X)
        predictor = self.at_width_of(X)._predictor
        if X.shape[0] == 0:
            return then(np.empty((0, len(self.functions))))
        batches = spans(X.shape[0], min(BATCH_ROWS, _BATCH_VALUES // len(self.functions) + 1))
        with thread_pool():
            if len(batches) == 1:
                return then(predictor(X))
            return np.concatenate([then(predictor(X[batch])) for batch in batches])

    def features(self, X: Any) -> Features:
        """Return the rows of a table as the kernel gets them: encoded and scaled as in training."""
        X = in_column_order(X, self.layout.feature_names)
        if self.encoding is None:
            X = Points.of(X) if isinstance(self.vectors, Points) else as_features(X)
        elif not isinstance(X, RawTable):
            if np.shape(X)[-1] != self.layout.n_features:
                raise ValueError(
                    f"the model takes the raw table's {counted(self.layout.n_features, 'column')}, "
                    f"not {np.shape(X)[-1]}. It encodes them itself, so give it a data frame."
                )
            X = RawTable.of(X, known := self.layout.categories or ())
            for note in X.unseen(known, self.layout.column_names):
                warnings.warn(note, stacklevel=4)
        self._check_width(X.shape[1], self.layout.n_features)
        return transformed(X, self.encoding, self.scaling)

    @property
    def n_features(self) -> int:
        """The kernel's. With indicators they are more than the table's columns."""
        return len(self.encoding.columns) if self.encoding else self.layout.n_features

    @property
    def feature_names(self) -> Sequence[str] | None:
        return self.layout.names_under(self.encoding)

    def _check_width(self, width: int, expected: int) -> None:
        """LIBSVM's files show only the features that they use, so new rows may have more."""
        may_be_wider = not self.layout.exact_width and self.vectors is not None
        if width < expected or (width > expected and not may_be_wider):
            what = "kernel value" if isinstance(self.kernel, Precomputed) else "feature"
            raise ValueError(f"the model takes {counted(expected, what)}, not {width}")

    def at_width_of(self, X: Features) -> Model:
        """Return the model for these features. Any further one was zero in training."""
        self._check_width(width := X.shape[1], self.n_features)
        if width == self.n_features:
            return self
        vectors = sparse.csr_array(self.vectors, copy=True)
        vectors.resize(vectors.shape[0], width)
        functions = [function.with_width(width) for function in self.functions]
        layout = replace(self.layout, n_features=width)
        return replace(self, vectors=vectors, functions=functions, layout=layout)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.kernel, self.vectors, self.functions)

    @cached_property
    def _sides(self) -> tuple[Any, Indices]:
        """The class that each function is for (+1) and against (-1), and each class's -1 count."""
        pairs = np.array(class_pairs(len(self.classes)))
        parts = np.tile([-1.0, 1.0], len(pairs)), pairs.ravel(), 2 * np.arange(len(pairs) + 1)
        return sparse.csr_array(parts).T.tocsr(), np.bincount(pairs[:, 0], None, len(self.classes))

    def votes(self, values: Matrix) -> Matrix:
        """Return how many functions chose each class. f(x) = 0 goes to the later in tie order."""
        sides, against = self._sides
        if self.tie_order is not None:
            first, second = np.argsort(self.tie_order)[np.array(class_pairs(len(self.classes))).T]
            values = np.where((values == 0) & (first > second), -1.0, values)
        # Start as if every function chose its earlier class, and move the votes of the others.
        return against + (sides @ (values.T >= 0).astype(np.float64, order="C")).T

    def range_of_votes(self, low: Matrix, high: Matrix) -> tuple[Matrix, Matrix]:
        """Return the fewest and the most votes for each class, with values between these."""
        sides, in_doubt = self._sides[0], ((low < 0) & (high >= 0)).T.astype(np.float64)
        # At the low end every doubtful vote goes to the earlier class, which may lose it.
        votes, gains = self.votes(low), (sides.maximum(0) @ in_doubt).T
        return votes + (sides @ in_doubt).T - gains, votes + gains

    def scores(self, values: Matrix) -> Matrix:
        """Return the votes, plus the summed decision values squeezed below a third of a vote."""
        sums = (self._sides[0] @ values.T).T
        return self.votes(values) + sums / (3 * (abs(sums) + 1))

    def shaped(self, values: Matrix, shape: str) -> Matrix:
        """Return decision values in scikit-learn's shapes and signs: "ovr" or "ovo"."""
        if len(self.classes) <= 2:
            return values[:, 0]
        if self.one_vs_rest:
            return values
        return -values if shape == "ovo" else self.scores(values)

    def choose(self, values: Matrix, break_ties: bool = False) -> NDArray[Any]:
        """Return the class with most votes. A tie goes to the earliest, or to the best score.

        One against the rest takes the largest value. Regression predicts f(x) itself.
        """
        if len(self.classes) == 0:
            return values[:, 0]
        order = np.arange(len(self.classes)) if self.tie_order is None else self.tie_order
        merit = values if self.one_vs_rest else (self.scores if break_ties else self.votes)(values)
        return self.classes[order[merit[:, order].argmax(axis=1)]]


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    return list(combinations(range(n_classes), 2))


def coefficient_table(model: Model, owners: Indices) -> Matrix:
    """Return the β of every function in LIBSVM's layout, with our signs, given each vector's class.

    In the pair i < j, class i's coefficients are in row j - 1 and class j's in row i.
    """
    table = np.zeros((len(model.classes) - 1, len(owners)))
    functions = Functions.of(model.functions)
    first, second = np.repeat(np.triu_indices(len(model.classes), 1), functions.sizes, axis=1)
    places = np.where(owners[functions.rows] == first, second - 1, first)
    table[places, functions.rows] = functions.coef
    return table
