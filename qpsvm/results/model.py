"""A model's functions, and how their decision values become a prediction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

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
from qpsvm.numerics.threads import thread_pool
from qpsvm.pickling import Pickled
from qpsvm.problems.machines.by_name import task_of
from qpsvm.problems.tasks import TASKS, Task
from qpsvm.reporting.spelling import counted
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.predictor import Predictor
from qpsvm.results.probability import class_probabilities

BATCH_ROWS = 32768  # rows predicted at once, which bounds the memory that prediction takes
_BATCH_VALUES = 2**21  # and likewise, their decision values


@dataclass(frozen=True, eq=False)
class Model(Pickled):
    """A function for each pair i < j of classes, positive for j, over shared support vectors.

    Regression has one function and no classes. One-class has one, between the classes -1 and +1.
    With a precomputed kernel `vectors` is None, and a function's rows are columns of the input.
    """

    kernel: Kernel
    classes: NDArray[Any]
    vectors: Features | None
    functions: Sequence[DecisionFunction]
    n_features: int
    feature_names: Sequence[str] | None = None
    tie_order: Indices | None = None  # of the classes, where it is not their own: LIBSVM's models
    kind: str = "svc"  # the machine's name, as in `problems.machines`
    one_vs_rest: bool = False  # a function for each of three or more classes, positive for its own
    sigmoids: Matrix | None = None  # for probabilities: a slope and an intercept for each pair
    task_name: str | None = None  # needed only for a machine that qpsvm does not have by name

    @property
    def task(self) -> Task:
        return task_of(self.kind) if self.task_name is None else TASKS[self.task_name]

    def decision_values(
        self, X: Any, n_threads: int | None = None, then: Callable[[Matrix], Any] = np.asarray
    ) -> NDArray[Any]:
        """Return f(x), a row for each row of X and a column for each function.

        `then` is applied to one batch of rows at a time, so the values need never all be held.
        """
        X = in_column_order(X, self.feature_names)
        X = Points.of(X) if isinstance(self.vectors, Points) else as_features(X)
        if X.shape[1] != self.n_features:
            what = "kernel value" if isinstance(self.kernel, Precomputed) else "feature"
            width = counted(self.n_features, what)
            raise ValueError(f"the model takes {width} a row, not {X.shape[1]}")
        if X.shape[0] == 0:
            return then(np.empty((0, len(self.functions))))
        batches = spans(X.shape[0], min(BATCH_ROWS, _BATCH_VALUES // len(self.functions) + 1))
        with thread_pool(n_threads):
            if len(batches) == 1:
                return then(self._predictor(X))
            return np.concatenate([then(self._predictor(X[batch])) for batch in batches])

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.kernel, self.vectors, self.functions)

    @cached_property
    def _sides(self) -> tuple[Any, Indices]:
        """The class that each function is for (+1) and against (-1), and each class's -1 count."""
        pairs = np.array(class_pairs(len(self.classes)))
        parts = np.tile([-1.0, 1.0], len(pairs)), pairs.ravel(), 2 * np.arange(len(pairs) + 1)
        return sparse.csr_array(parts).T.tocsr(), np.bincount(pairs[:, 0], None, len(self.classes))

    def widened(self, n_features: int) -> Model:
        """Return the model for rows with more features, all of them zero in training."""
        assert self.vectors is not None
        vectors = sparse.csr_array(self.vectors, copy=True)
        vectors.resize(vectors.shape[0], n_features)
        functions = [function.with_width(n_features) for function in self.functions]
        return replace(self, vectors=vectors, functions=functions, n_features=n_features)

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

    def predict(
        self, X: Any, n_threads: int | None = None, break_ties: bool = False
    ) -> NDArray[Any]:
        return self.decision_values(X, n_threads, lambda values: self.choose(values, break_ties))

    def decision_function(self, X: Any, shape: str, n_threads: int | None = None) -> NDArray[Any]:
        return self.decision_values(X, n_threads, lambda values: self.shaped(values, shape))

    @property
    def has_probabilities(self) -> bool:
        return self.sigmoids is not None

    def probabilities(self, X: Any, n_threads: int | None = None) -> Matrix:
        assert self.sigmoids is not None
        coupled = partial(class_probabilities, sigmoids=self.sigmoids, n_classes=len(self.classes))
        return self.decision_values(X, n_threads, coupled)


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    return list(combinations(range(n_classes), 2))


def coefficient_table(model: Model, owners: Indices) -> Matrix:
    """Return the β of every function in LIBSVM's layout, with our signs, given each vector's class.

    In the pair i < j, class i's coefficients are in row j - 1 and class j's in row i.
    """
    table = np.zeros((len(model.classes) - 1, len(owners)))
    rows = np.concatenate([function.rows for function in model.functions])
    sizes = [len(function.rows) for function in model.functions]
    first, second = np.repeat(np.triu_indices(len(model.classes), 1), sizes, axis=1)
    places = np.where(owners[rows] == first, second - 1, first)
    table[places, rows] = np.concatenate([function.coef for function in model.functions])
    return table
