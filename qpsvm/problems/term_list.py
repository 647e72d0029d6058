"""Every problem is one list of terms. This is all that solvers and the certificate read of it.

A term is a wish about the model, such as y f(x) ≥ 1, with a loss for missing it. It has one
variable α in the dual. In the usual case each row of X has its own term or two, and that is what
the methods here assume. `general/form.py` lists terms that are on several rows or on w, and
`stack.py` holds the lists of many small problems side by side.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from qpsvm.kernels.gram import Gram
from qpsvm.kernels.mercer import KernelCheck
from qpsvm.numerics.arrays import Indices, Vector, summed_by
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.declaration import Declaration
from qpsvm.problems.dual import Dual
from qpsvm.problems.loss import Interval
from qpsvm.problems.primal import Offsets, Primal
from qpsvm.problems.tasks import REGRESSION, Task
from qpsvm.problems.training_set import TrainingSet


class TermList:
    """The certificate takes P from `primal`, and never from the `dual` that solvers get.

    So a mistake on the way from one to the other shows as a gap.
    """

    task: Task
    data: TrainingSet
    declaration: Declaration
    y: Vector
    sample_weight: Vector
    places: Sequence[Any] = ()  # where each constraint's terms are in the list

    @property
    def with_all_terms(self) -> TermList:
        """This list, and then the terms of any constraints. That is what is solved."""
        return self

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

    @cached_property
    def intercept(self) -> bool:
        return self.declaration.has_offset("b")

    @property
    def hard(self) -> bool:
        """Whether some term allows no slack."""
        return any(term.is_hard for term in self.declaration.terms)

    @property
    def term_combinations(self) -> Any:
        """The matrix that gives each of the machine's own terms its value, from f on the rows."""
        return sparse.eye_array(self.data.n_rows, format="csr")[self.dual.row]

    @property
    def decision_unit(self) -> float:
        return self.kept_dual.target_scale

    def hard_term_size(self, scale: float, norm: float) -> Any:
        """Return what a miss of a hard term is measured against, given the scale S and ‖w‖.

        Here that is the term's bound, or the targets' spread if that is smaller.
        """
        bounds = [abs(term.bound) for term in self.declaration.terms if term.is_hard]
        return min(filter(None, [self.dual.target_scale, *bounds]), default=0.0) if bounds else 1.0

    @property
    def variables_per_row(self) -> int:
        return len(self.declaration.terms)

    def point_coef(self, alpha: Vector) -> Vector:
        """Return the model's coefficient for each of the points in `data`."""
        return self.dual.coef(alpha)

    def multipliers(self, alpha: Vector) -> list[Vector]:
        """Return each constraint's β by row: positive where `low` binds, negative for `high`."""
        return [
            summed_by(rows, (self.primal.sign * alpha)[terms], constraint.A.shape[0]) + 0.0
            for constraint, terms, rows in self.places
        ]

    def check_kernel(self) -> KernelCheck:
        """Return on what grounds the kernel is valid, or raise IndefiniteKernelError."""
        return self.with_all_terms.data.kernel_check(self.with_all_terms.dual.sums_to_zero)

    def with_gram(self, gram: Gram) -> Self:
        """Return the same terms, with the same kernel values coming from `gram`."""
        if gram is self.data.gram:
            return self
        other = object.__new__(type(self))
        vars(other).update(vars(self), data=self.data.with_gram(gram))
        for name in ("dual", "kept_dual"):
            vars(other).pop(name, None)
        return other
