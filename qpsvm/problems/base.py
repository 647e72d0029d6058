"""A problem is a machine on the user's data. All else follows from the machine's declaration."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.kernels.definitions import Kernel
from qpsvm.kernels.gram import Gram
from qpsvm.kernels.mercer import KernelCheck
from qpsvm.numerics.arrays import Features, Indices, Matrix, Vector
from qpsvm.problems.declaration import Declaration
from qpsvm.problems.dual import Dual
from qpsvm.problems.frozen import Frozen
from qpsvm.problems.loss import Interval
from qpsvm.problems.parameters import FLAGS, NEUTRAL, checked, without_neutral
from qpsvm.problems.primal import Offsets, Primal
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION, Task
from qpsvm.problems.training_set import TrainingSet
from qpsvm.reporting.spelling import for_stdout

if TYPE_CHECKING:
    from qpsvm.problems.general.form import GeneralForm


class BaseProblem(Frozen):
    """A subclass gives its `machine` name, its `task`, and `declare`, a function of its parameters.

    The certificate evaluates P on `primal`, and never on the `dual` that solvers get. So a mistake
    on the way from one to the other shows as a gap.
    """

    machine: ClassVar[str]
    task: ClassVar[Task]
    declare: ClassVar[Callable[..., Declaration]]
    parameter_names: ClassVar[tuple[str, ...]]  # those of `declare`

    data: TrainingSet
    X: Features
    y: Vector
    classes: NDArray[Any]
    costs: Vector
    kernel: Kernel
    sample_weight: Vector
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
        _ = self.general  # building it checks the constraints against the data
        self._freeze()

    def _check_data(self) -> None:
        """Refuse parameters that these rows do not allow."""

    # What follows from the declaration

    @cached_property
    def declaration(self) -> Declaration:
        return type(self).declare(**self._every_parameter)

    @cached_property
    def intercept(self) -> bool:
        return self.declaration.has_offset("b")

    @property
    def hard(self) -> bool:
        """Whether some term allows no slack."""
        return any(term.is_hard for term in self.declaration.terms)

    @cached_property
    def general(self) -> GeneralForm | None:
        """With constraints, an ℓ1 penalty or custom terms: the whole problem, as one list of terms.

        `primal` and `dual` then hold only the machine's own terms, which come first in that list.
        """
        if not self.declaration.is_general:
            return None
        from qpsvm.problems.general.form import GeneralForm

        return GeneralForm(self)

    @property
    def stated(self) -> BaseProblem:
        """The problem as solvers and the certificate take it."""
        return self.general or self

    @property
    def own_combinations(self) -> Any:
        """The matrix that gives each of the machine's own terms its value, from f on the rows."""
        return sparse.eye_array(self.data.n_rows, format="csr")[self.dual.row]

    @property
    def decision_unit(self) -> float:
        return self.kept_dual.target_scale

    def own(self, values: Vector) -> Vector:
        """Of a value for every variable, return those of the machine's own terms."""
        return values[: len(self.primal.sign)]

    def row_coef(self, alpha: Vector) -> Vector:
        """Return what the machine's own terms give each row of X as its coefficient."""
        return self.dual.coef(self.own(alpha))

    def point_coef(self, alpha: Vector) -> Vector:
        """Return the model's coefficient for each of the points in `stated.data`."""
        return self.general.point_coef(alpha) if self.general else self.dual.coef(alpha)

    def hard_term_size(self, scale: float, norm: float) -> Any:
        """Return what a miss of a hard term is measured against, given the scale S and ‖w‖.

        Here that is the term's bound, or the targets' spread if that is smaller.
        """
        bounds = [abs(term.bound) for term in self.declaration.terms if term.is_hard]
        return min(filter(None, [self.dual.target_scale, *bounds]), default=0.0) if bounds else 1.0

    @property
    def variables_per_row(self) -> int:
        return len(self.declaration.terms)

    @cached_property
    def primal(self) -> Primal:
        return Primal.declared(self.declaration, self.task, self.y, self.sample_weight)

    @cached_property
    def target_shift(self) -> float:
        """A constant to take from the targets, which only moves b, and keeps them small."""
        if self.task is not REGRESSION or not self.intercept:
            return 0.0
        return float(np.quantile(self.y[self.kept], 0.5, method="lower"))

    def reduce(self, target_shift: float = 0.0) -> Dual:
        """Return the dual on every row, with `target_shift` taken from its targets."""
        primal, data = self.primal, self.data
        target = (primal.level - target_shift) + primal.sign * primal.margin
        return Dual(
            data.gram, data.narrow_features, primal.sign, target, primal.loss, primal.offsets
        )

    @cached_property
    def dual(self) -> Dual:
        """The dual on every row, with the targets shifted. A row of zero weight has α = 0."""
        return self.reduce(self.target_shift)

    @property
    def kept(self) -> Indices:
        """The rows of positive weight."""
        return self.data.kept

    @cached_property
    def kept_primal(self) -> Primal:
        return self.primal.of(self.dual.variables_of(self.kept))

    @cached_property
    def kept_dual(self) -> Dual:
        return self.dual.on_rows(self.kept)

    def best_offsets(self, scores: Vector, b: float | None) -> Offsets:
        """Return the offsets with the least P, given the kept rows' scores w·φ(x) and perhaps b."""
        offsets = self.kept_primal.best_offsets(scores, b)
        return offsets._replace(epsilon=getattr(self, "epsilon", offsets.epsilon))

    def offsets_from(self, values: dict[str, Any], b_interval: Interval | None = None) -> Offsets:
        """Return all the offsets, given by name those that are variables."""
        b = values.get("b", 0)
        named: dict[str, Any] = {"epsilon": getattr(self, "epsilon", None)} | values | {"b": b}
        named |= {offset.negative: -b for offset in self.declaration.offsets if offset.negative}
        return Offsets(**named, b_interval=b_interval or Interval(b, b))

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
        values = self.own(values)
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

    def check_kernel(self) -> KernelCheck:
        """Return on what grounds the kernel is valid, or raise IndefiniteKernelError."""
        return self.stated.data.kernel_check(self.stated.dual.sums_to_zero)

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

    def with_gram(self, gram: Gram) -> Self:
        """Return the same problem, with the same kernel values coming from `gram`."""
        if gram is self.data.gram:
            return self
        other = copy.copy(self)
        vars(other)["data"] = self.data.with_gram(gram)
        return other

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
    if problem.general is not None:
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
