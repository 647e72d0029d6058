"""What users add to a problem: constraints on w or on values of f, and terms of their own."""

from __future__ import annotations

import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import (
    Vector,
    as_features,
    as_flag,
    as_vector,
    column_names,
    in_column_order,
    positive,
)
from qpsvm.pickling import Pickled


class Constraint(Pickled, ABC):
    """low ≤ A·(something) ≤ high, row by row. A problem keeps a copy of its own."""

    names: tuple[str, ...] | None = None  # of the features, if it was given by a data frame

    def __init__(self, A: Any, low: Any, high: Any) -> None:
        self.A = _as_rows(A)
        self.low, self.high = (
            _for_each_row(bound, name, self.A.shape[0])
            for bound, name in ((low, "low"), (high, "high"))
        )
        is_empty = (self.low > self.high) | (self.low == math.inf) | (self.high == -math.inf)
        if is_empty.any():
            row = int(is_empty.argmax())
            raise ValueError(
                f"no number lies between low = {self.low[row]:g} and high = {self.high[row]:g}, "
                f"at row {row}"
            )

    @abstractmethod
    def in_order_of(self, names: Sequence[str] | None) -> Constraint:
        """Return the constraint for features in this order, if both it and they have names."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.A.shape[0]} × {self.A.shape[1]})"


class WeightConstraint(Constraint):
    """low ≤ A w ≤ high, for the linear kernel or a `FeatureMap`.

    Args:
        A: A row for each condition and a column for each feature, dense or sparse. If X has named
            columns, a pandas Series or DataFrame goes by name, and a feature that it lacks has 0.
        low, high: A number, or one for each row. Where they are equal, the row is an equality.

    >>> import qpsvm
    >>> signs = WeightConstraint(np.eye(2), low=0)
    >>> problem = qpsvm.Problem([[0, 2], [2, 0]], [-1, 1], C=10, constraints=[signs])
    >>> (qpsvm.solve(problem).w.round(6) + 0).tolist()
    [1.0, 0.0]
    """

    def __init__(self, A: Any, *, low: Any = -math.inf, high: Any = math.inf) -> None:
        A = A.to_frame().T if hasattr(A, "to_frame") else A
        super().__init__(A, low, high)
        self.names = column_names(A)
        if not self.A.count_nonzero():
            warnings.warn("every entry of A is 0, so this constrains no weight", stacklevel=2)

    def in_order_of(self, names: Sequence[str] | None) -> Constraint:
        if self.names is None or names is None:
            return self
        if unknown := [name for name in self.names if name not in names]:
            raise ValueError(f"a WeightConstraint names {unknown}, but X has {list(names)[:30]}")
        places = [list(names).index(name) for name in self.names]
        ordered = copy.copy(self)
        ordered.A = _as_rows(self.A @ sparse.eye_array(len(names), format="csr")[places])
        ordered.names = tuple(names)
        return ordered


class ValueConstraint(Constraint):
    """low ≤ A f(points) ≤ high, for any kernel but a precomputed one.

    Args:
        points: Rows like those of X. They may become support vectors.
        A: A row for each condition and a column for each point, dense or sparse. By default each
            point has a condition of its own. A row that sums to 0 up to rounding ignores b.
        low, high: A number, or one for each row. Where they are equal, the row is an equality.

    >>> import qpsvm
    >>> anchor = ValueConstraint([[0]], low=1, high=1)
    >>> problem = qpsvm.RegressionProblem([[1], [2]], [1, 2], constraints=[anchor])
    >>> qpsvm.solve(problem).predict([[0]]).round(6).tolist()
    [1.0]
    """

    def __init__(
        self, points: Any, A: Any = None, *, low: Any = -math.inf, high: Any = math.inf
    ) -> None:
        if isinstance(points, str) or not (sparse.issparse(points) or hasattr(points, "__len__")):
            raise ValueError("points must be a table with a row for each point")
        count = points.shape[0] if sparse.issparse(points) else len(points)
        if count == 0:
            raise ValueError("a ValueConstraint needs at least one point")
        super().__init__(sparse.eye_array(count) if A is None else A, low, high)
        self.points, self.names = copy.deepcopy(points), column_names(points)
        if self.A.shape[1] != count:
            raise ValueError(f"A needs a column for each of {count} points, not {self.A.shape[1]}")

    def in_order_of(self, names: Sequence[str] | None) -> Constraint:
        ordered = copy.copy(self)
        ordered.points = in_column_order(self.points, names)
        return ordered


class Terms(Pickled):
    """Terms of a `CustomProblem`. Each pays for its shortfall, target - A f(X), if it is positive.

    Args:
        A: A row for each term and a column for each row of X, dense or sparse.
        target, cost: A number, or one for each term. An infinite cost allows no shortfall.
        squared, huber: The loss, as in `Problem`.
        both_sides: Pay for exceeding the target too, as a least-squares term does. Each term then
            counts as two in a solution: first come all the shortfalls, and then all the excesses.

    >>> Terms([[1, -1, 0], [0, 1, -1]], 1.0, cost=10)  # f(x₀) ≥ f(x₁) + 1 ≥ f(x₂) + 2
    Terms(2 × 3)
    """

    def __init__(
        self,
        A: Any,
        target: Any,
        *,
        cost: Any = 1.0,
        squared: bool = False,
        huber: float = 0.0,
        both_sides: bool = False,
    ) -> None:
        self.A = _as_rows(A)
        count = self.A.shape[0]
        self.target = as_vector(_for_each_row(target, "target", count), "target", count)
        self.cost = _for_each_row(cost, "cost", count)
        self.squared = as_flag(squared, "squared")
        self.huber = 0.0 if huber == 0 else positive(huber, "huber")
        if (self.cost < 0).any():
            raise ValueError(f"cost is negative at row {np.argmax(self.cost < 0)}")
        if self.squared and self.huber:
            raise ValueError("huber and squared are two different losses: choose one")
        if as_flag(both_sides, "both_sides"):  # an excess is a shortfall of the opposite term
            self.A = _as_rows(sparse.vstack([self.A, -self.A]))
            self.target, self.cost = np.r_[self.target, -self.target], np.tile(self.cost, 2)

    def __repr__(self) -> str:
        return f"Terms({self.A.shape[0]} × {self.A.shape[1]})"


def as_statements(given: Any, name: str) -> tuple[Any, ...]:
    """Return copies of a list of constraints or of terms. One alone stands for a list of one."""
    kind = Terms if name == "terms" else Constraint
    listed = [given] if isinstance(given, kind) else given
    if not (isinstance(listed, list | tuple) and all(isinstance(s, kind) for s in listed)):
        kinds = "Terms" if kind is Terms else "WeightConstraint and ValueConstraint"
        raise ValueError(f"{name} must be a list of {kinds}, not {given!r}")
    return tuple(copy.deepcopy(listed))


def _as_rows(A: Any) -> Any:
    """Return A in CSR form. A vector is a single row."""
    if isinstance(A, str | dict):
        raise ValueError("A must be a table of numbers. To name a feature, give a pandas Series")
    is_flat_list = isinstance(A, list | tuple) and all(map(np.isscalar, A))
    if is_flat_list or getattr(A, "ndim", None) == 1:
        A = A.reshape(1, -1) if sparse.issparse(A) else [A]
    return sparse.csr_array(as_features(A, "A"))


def _for_each_row(values: Any, name: str, count: int) -> Vector:
    """Return a number for each row of A. It may be infinite."""
    try:
        vector = np.array(np.broadcast_to(np.asarray(values, dtype=np.float64).squeeze(), count))
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number, or one for each of {count} rows") from None
    if np.isnan(vector).any():
        raise ValueError(f"{name} has NaN at row {np.argmax(np.isnan(vector))}")
    return vector
