"""What every machine has in common: its data, which never changes, and what it must state."""

from __future__ import annotations

import copy
import dataclasses
from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.kernels.definitions import Kernel, Precomputed
from qpsvm.kernels.gram import Gram
from qpsvm.kernels.mercer import KernelCheck
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Features, Indices, Matrix, Vector, read_only
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.sums import Sums
from qpsvm.problems.dual import Dual, for_each_variable
from qpsvm.problems.loss import Hinge, Interval, Loss
from qpsvm.problems.training_set import TrainingSet
from qpsvm.reporting.spelling import for_stdout


class Offsets(NamedTuple):
    """The primal's variables besides w and the slacks."""

    b: float
    b_interval: Interval  # the intercepts that are best for this w
    rho: float | None = None
    epsilon: float | None = None


class BaseProblem(ABC):
    """A machine on the user's data. A subclass states its primal, and its reduction to `Dual`.

    The certificate evaluates the primal through these methods and never through the reduction,
    so a mistake in the reduction shows as a gap.
    """

    machine: ClassVar[str]
    parameter_names: ClassVar[tuple[str, ...]]
    variables_per_row: ClassVar[int] = 1

    data: TrainingSet
    X: Features
    y: Vector
    costs: Vector
    kernel: Kernel
    sample_weight: Vector
    feature_names: tuple[str, ...] | None
    loss: Loss = Hinge()
    hard = False
    squared = False
    intercept = True
    _frozen = False

    @abstractmethod
    def _state(self, data: TrainingSet, y: Any, **parameters: Any) -> None:
        """Check the labels and parameters, set the attributes, and call `_finish`."""

    @abstractmethod
    def best_offsets(self, scores: Vector, b: float | None) -> Offsets:
        """Return the offsets with the least P, given the kept rows' scores w·φ(x) and perhaps b."""

    @abstractmethod
    def shortfalls(self, decision: Sums, offsets: Offsets) -> Vector:
        """Return how far each constraint is from being met, given f(x) = high + low on each row.

        The large parts cancel first, so the error is a few roundings of the result and of `low`.
        """

    def offset_term(self, offsets: Offsets) -> float:
        """Return the part of P that is linear in ρ or ε."""
        return 0.0

    @abstractmethod
    def reduce(self, target_shift: float = 0.0) -> Dual:
        """Return the dual on every row. Regression subtracts `target_shift` from its targets."""

    @property
    def target_shift(self) -> float:
        """A constant to take from the targets, which only moves b, and keeps them small."""
        return 0.0

    @cached_property
    def dual(self) -> Dual:
        """The dual on every row, with the targets shifted. Rows of zero weight have zero cost."""
        return self.reduce(self.target_shift)

    @property
    def kept(self) -> Indices:
        """The rows of positive weight."""
        return self.data.kept

    @cached_property
    def kept_dual(self) -> Dual:
        """The same without the rows of zero weight."""
        return self.dual.on_rows(self.kept)

    def _dual(self, sign: Vector, target: Vector, totals: tuple[float, ...]) -> Dual:
        costs = for_each_variable(self.costs, len(sign))
        return Dual(
            self.data.gram, self.data.narrow_features, sign, target, costs, self.loss, totals
        )

    def check_kernel(self) -> KernelCheck:
        """Return on what grounds the kernel is valid, or raise IndefiniteKernelError."""
        return self.data.kernel_check(self.dual.sums_to_zero)

    @property
    def labels(self) -> NDArray[Any]:
        """The user's own y."""
        return self.y

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's keywords, other than the kernel and the weights."""
        return {name: getattr(self, name) for name in self.parameter_names}

    def kernel_block(self, rows: Any = slice(None), columns: Any = slice(None)) -> Matrix:
        """Return k(xᵢ, xⱼ) for i in `rows` and j in `columns`; by default, the whole of K."""
        every = np.arange(self.data.n_rows)
        return self.data.gram.block(np.atleast_1d(every[rows]), np.atleast_1d(every[columns]))

    def shaped(self, values: Vector) -> NDArray[np.float64]:
        """Return a value for each variable as users see it: n × 2 in regression."""
        return values if self.variables_per_row == 1 else values.reshape(-1, 2)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of the constructor's arguments changed, as in `replace(C=10)`."""
        known = ("X", "y", "kernel", "sample_weight", *self.parameter_names)
        if unknown := [name for name in changes if name not in known]:
            raise TypeError(f"{type(self).__name__} has no {unknown[0]}; it has {', '.join(known)}")
        data = self.data
        if changes.keys() & {"X", "kernel", "sample_weight"}:
            kernel, weights = changes.pop("kernel", self.kernel), self.sample_weight
            weights = changes.pop("sample_weight", weights)
            data = TrainingSet.from_input(changes.get("X", self.X), kernel, weights)
            if changes.pop("X", None) is None:  # the same rows keep their names and number type
                stored = isinstance(data.kernel, Precomputed)
                resolution = self.data.stored_resolution if stored else 2 * UNIT_ROUNDOFF
                data = dataclasses.replace(
                    data, feature_names=self.feature_names, stored_resolution=resolution
                )
        return self._on(data, changes.pop("y", self.labels), changes)

    def subset(self, rows: Indices) -> Self:
        """Return the same machine on some of the rows."""
        return self._on(self.data.subset(rows), self.labels[rows], {})

    def with_gram(self, gram: Gram) -> Self:
        """Return the same problem, with the same kernel values coming from `gram`."""
        other = copy.copy(self)
        vars(other)["data"] = self.data.with_gram(gram)
        return other

    def without_cache(self) -> Self:
        """Return the problem without what earlier solves computed, so that a solve can be timed."""
        return self._on(self.data.without_cache(), self.labels, {})

    def writable_copy(self) -> Self:
        """Return a copy with data of its own, which a user's solver may change as it likes."""
        old = self.data
        X = old.X.copy()
        features = X if old.features is old.X else copy.copy(old.features)
        if sparse.issparse(features) and features is not X:
            features = features.copy()
        data = dataclasses.replace(old, X=X, weights=old.weights.copy(), features=features)
        other = self._on(data, self.labels, {})
        arrays = {
            k: v.copy() for k, v in vars(other).items() if isinstance(v, np.ndarray) and k != "X"
        }
        vars(other).update(arrays, X=X, _frozen=False)
        return other

    def _on(self, data: TrainingSet, y: Any, changes: dict[str, Any]) -> Self:
        other = object.__new__(type(self))
        other._state(data, y, **self.parameters | changes)
        return other

    def _finish(self, data: TrainingSet, cost: float) -> None:
        """Set the attributes that every machine has, and freeze the problem."""
        if len(data.kept) == 0:
            raise ValueError("every sample weight is zero")
        self.data, self.X, self.kernel = data, data.X, data.kernel
        self.sample_weight, self.feature_names = data.weights, data.feature_names
        self.costs = np.zeros(data.n_rows)
        self.costs[data.kept] = cost * data.weights[data.kept]
        self._freeze()

    def _freeze(self) -> None:
        state = vars(self)
        for name, value in state.items():
            if isinstance(value, np.ndarray) or sparse.issparse(value):
                state[name] = _frozen_view(value)
        state["_frozen"] = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self._frozen:
            raise dataclasses.FrozenInstanceError(
                "a problem cannot be changed, since its solutions' certificates refer to it. "
                f"Make a changed copy with problem.replace({_argument_for(name)}=...)."
            )
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise dataclasses.FrozenInstanceError(f"a problem's {name} cannot be deleted")

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if not isinstance(value, Dual)}
        return state | {"X": self.data.X} if self._frozen else state  # X is stored only once

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._frozen:  # arrays come out of a pickle writable
            self._freeze()

    def __repr__(self) -> str:
        n, d = self.X.shape
        settings = [
            f"{name}={value}" if isinstance(value, bool) else f"{name}={value:g}"
            for name, value in self.parameters.items()
            if (name, value) not in (("squared", False), ("intercept", True))
        ]
        inside = f"{n} × {d}, {', '.join(settings)}, kernel={self.kernel!r}"
        return for_stdout(f"{type(self).__name__}({inside})")


def as_problem(problem: Any) -> BaseProblem:
    """Return a problem that can be trusted not to change, or refuse what is no problem at all."""
    if not isinstance(problem, BaseProblem):
        raise TypeError("the first argument must be a problem, such as qpsvm.Problem(X, y)")
    if problem._frozen:
        return problem
    # A user's solver may have changed its copy, so it is stated again from what it now shows.
    X = problem.X
    if problem.data.stored_resolution > 2 * UNIT_ROUNDOFF:
        X = X.astype(np.float32)
    return problem.replace(X=X)


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_nu(value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise ValueError(f"nu must be above 0 and at most 1, not {value!r}")
    return float(value)


def _argument_for(attribute: str) -> str:
    """Return the constructor's argument that decides an attribute."""
    derived = {"costs": "sample_weight", "hard": "C", "classes": "y", "feature_names": "X"}
    return derived.get(attribute, attribute)


def _frozen_view(array: Any) -> Any:
    """Return a view of a dense or CSR array that refuses to be written to."""
    if not sparse.issparse(array):
        return read_only(array)
    view = copy.copy(array)
    view.data, view.indices, view.indptr = map(read_only, (array.data, array.indices, array.indptr))
    return view
