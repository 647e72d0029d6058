"""A problem is a machine on the user's data. All else follows from the machine's declaration."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from qpsvm.kernels.definitions import Kernel, Linear, Precomputed
from qpsvm.numerics.arrays import Features, Indices, Matrix, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.declaration import Declaration
from qpsvm.problems.frozen import Frozen
from qpsvm.problems.general.form import GeneralForm
from qpsvm.problems.parameters import FLAGS, NEUTRAL, checked, without_neutral
from qpsvm.problems.primal import Offsets, Primal
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.problems.term_list import TermList
from qpsvm.problems.training_set import TrainingSet
from qpsvm.reporting.spelling import for_stdout


class BaseProblem(TermList, Frozen):
    """A subclass gives its `machine` name, its `task`, and `declare`, a function of its parameters.

    As a `TermList` it has only the machine's own terms. See `with_all_terms`.
    """

    machine: ClassVar[str]
    declare: ClassVar[Callable[..., Declaration]]
    parameter_names: ClassVar[tuple[str, ...]]  # those of `declare`

    X: Features
    classes: NDArray[Any]
    costs: Vector
    kernel: Kernel
    feature_names: tuple[str, ...] | None
    squared = False
    constraints: tuple[Any, ...] = ()

    def __init_subclass__(cls) -> None:
        if "declare" in vars(cls):
            cls.parameter_names = tuple(inspect.signature(cls.declare).parameters)

    def __init__(self, X: Any, y: Any, kernel: Any, sample_weight: Any, **parameters: Any) -> None:
        self._state(TrainingSet.from_input(X, kernel, sample_weight), y, parameters)

    def _state(self, data: TrainingSet, y: Any, parameters: dict[str, Any]) -> None:
        """Check the parameters and the labels, set the attributes, and freeze the problem."""
        values = {name: checked(name, parameters[name]) for name in self.parameter_names}
        if data.feature_names and values.get("constraints"):
            values["constraints"] = tuple(
                c.in_order_of(data.feature_names) for c in values["constraints"]
            )
        declaration = type(self).declare(**values)
        classes, self.y = self.task.read_labels(y, data.weights)
        if classes is not None:
            self.classes = classes
        if len(data.kept) == 0:
            raise ValueError("every sample weight is zero")
        self.data, self.X, self.kernel = data, data.X, data.kernel
        self.sample_weight, self.feature_names = data.weights, data.feature_names
        self.costs = np.zeros(data.n_rows)
        self.costs[data.kept] = values.get("C", 1.0) * data.weights[data.kept]
        vars(self).update(values, declaration=declaration)
        self._check_data()
        _ = self.with_all_terms  # building it checks the constraints against the data
        self._freeze()

    def _check_data(self) -> None:
        """Refuse parameters that these rows do not allow."""

    # What follows from the declaration

    @cached_property
    def declaration(self) -> Declaration:  # type: ignore[override]
        return type(self).declare(**self._every_parameter)

    @cached_property
    def _general_form(self) -> GeneralForm | None:
        return GeneralForm(self) if self.declaration.is_general else None

    @property
    def with_all_terms(self) -> TermList:
        return self._general_form or self

    def without_constraints(self, values: Vector) -> Vector:
        """Of a value for every variable, return those of the machine's own terms."""
        return values[: len(self.primal.sign)]

    def row_coef(self, alpha: Vector) -> Vector:
        """Return what the machine's own terms give each row of X as its coefficient."""
        return self.dual.coef(self.without_constraints(alpha))

    def measures(self, primal: Primal, shortfall: Vector, offsets: Offsets) -> Vector:
        """Return what the task measures on each row, such as y·f(x), from its first shortfall."""
        first, side = slice(None, None, self.variables_per_row), self.declaration.terms[0].side
        measures = side * (primal.margins(offsets)[first] - shortfall[first])
        is_without_b = any(offset.negative for offset in self.declaration.offsets)
        return measures - offsets.b if is_without_b else measures

    def output_divisor(self, rho: Any) -> Any:
        """Return what f is divided by in predictions. Where ρ is a margin it is ρ, as in LIBSVM."""
        # An answer that is far from optimal may have no positive ρ to divide by.
        return rho if self.declaration.has_offset("rho") and rho is not None and rho > 0 else 1

    def shaped(self, values: Vector) -> NDArray[np.float64]:
        """Return a value for each variable as users see it: with a column for each term."""
        values = self.without_constraints(values)
        return values if self.variables_per_row == 1 else values.reshape(-1, self.variables_per_row)

    # The data

    @property
    def labels(self) -> NDArray[Any]:
        """The user's own y."""
        return self.classes[(self.y > 0).astype(np.intp)] if self.task is CLASSIFICATION else self.y

    @property
    def _every_parameter(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameter_names}

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's keywords, but for the kernel, the weights and those that do nothing."""
        return without_neutral(self._every_parameter)

    def kernel_block(self, rows: Any = slice(None), columns: Any = slice(None)) -> Matrix:
        """Return k(xᵢ, xⱼ) for i in `rows` and j in `columns`; by default, the whole of K."""
        every = np.arange(self.data.n_rows)
        return self.data.gram.block(np.atleast_1d(every[rows]), np.atleast_1d(every[columns]))

    # Copies

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of the constructor's arguments changed, as in `replace(C=10)`."""
        known = ("X", "y", "kernel", "sample_weight", *self.parameter_names)
        if unknown := [name for name in changes if name not in known]:
            raise TypeError(f"{type(self).__name__} has no {unknown[0]}; it has {', '.join(known)}")
        given = {k: changes.pop(k) for k in ("X", "kernel", "sample_weight") if k in changes}
        data = self.data.changed(**given) if given else self.data
        return self.on(data, changes.pop("y", self.labels), self._every_parameter | changes)

    def subset(self, rows: Indices) -> Self:
        """Return the same machine on some of the rows."""
        return self.on(self.data.subset(rows), self.labels[rows], self.parameters)

    def without_cache(self) -> Self:
        """Return the problem without what earlier solves computed, so that a solve can be timed."""
        return self.on(self.data.without_cache(), self.labels, self.parameters)

    def writable_copy(self) -> Self:
        """Return a copy with data of its own, which a user's solver may change as it likes."""
        other = self.on(self.data.copied(), self.labels, self.parameters)
        arrays = {
            k: v.copy() for k, v in vars(other).items() if isinstance(v, np.ndarray) and k != "X"
        }
        vars(other).update(arrays, X=other.data.X, _frozen=False)
        return other

    @classmethod
    def on(cls, data: TrainingSet, y: Any, parameters: dict[str, Any]) -> Self:
        """Return the machine on checked data. A parameter that can do nothing may be left out."""
        problem = object.__new__(cls)
        problem._state(data, y, NEUTRAL | FLAGS | {"constraints": ()} | parameters)
        return problem

    @property
    def weight_names(self) -> tuple[str, ...] | None:
        """The names of the entries of w. Under a feature map they are not the columns'."""
        return self.feature_names if isinstance(self.kernel, Linear) else None

    def with_feature_names(self, names: Sequence[str] | None) -> BaseProblem:
        if names is None or isinstance(self.kernel, Precomputed):
            return self
        data = dataclasses.replace(self.data, feature_names=tuple(names))
        return self.on(data, self.labels, self.parameters)

    def __repr__(self) -> str:
        n, d = self.X.shape
        settings = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.parameters.items()
            if (name, value) not in FLAGS.items()
        ]
        inside = f"{n} × {d}, {', '.join(settings)}, kernel={self.kernel!r}"
        return for_stdout(f"{type(self).__name__}({inside})")


def refuse_if_general(problem: BaseProblem, what: str) -> None:
    """Keep what knows only the machine's own terms from quietly ignoring the rest."""
    if problem.declaration.is_general:
        raise ValueError(f"{what} takes no problem with constraints, l1_ratio or custom terms")


def as_problem(problem: Any) -> BaseProblem:
    """Return a problem that can be trusted not to change, or refuse what is no problem at all."""
    if not isinstance(problem, BaseProblem):
        raise TypeError("the first argument must be a problem, such as qpsvm.Problem(X, y)")
    if problem._frozen:
        return problem
    # A user's solver may have changed its copy, so it is stated again from what it now shows.
    X = problem.data.in_given_type(problem.X)
    return problem.replace(X=X, kernel=problem.kernel, sample_weight=problem.sample_weight)
