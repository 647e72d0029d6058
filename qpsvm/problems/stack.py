"""Many problems on one training set, such as its pairs of classes or its values of C, as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qpsvm.kernels.gram import SubsetGram
from qpsvm.numerics.arrays import Indices, Matrix, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.dual import Dual, fill_in_order
from qpsvm.problems.loss import Interval
from qpsvm.problems.primal import Offsets
from qpsvm.problems.term_list import TermList
from qpsvm.problems.training_set import TrainingSet


def can_be_stacked(problem: BaseProblem) -> bool:
    """A stack takes soft terms and an intercept, on a kernel with no test. ρ may be a variable."""
    names = [offset.negative or offset.name for offset in problem.declaration.offsets]
    is_plain = names in (["b"], ["b", "rho"]) and not problem.declaration.is_general
    return is_plain and not problem.hard and problem.kernel._always_valid


class ProblemStack(TermList):
    """Problems with one declaration. `rows`, `y` and the weights have a column for each.

    Shorter columns are padded with rows of zero weight, which change neither P nor D. A stack
    offers only what its solver and the certificate read, and is never handed to `solve`.
    """

    def __init__(
        self, data: TrainingSet, rows: Indices, sizes: Indices, y: Matrix, like: BaseProblem,
        factors: Sequence[float] | Vector = (1.0,),
    ) -> None:  # fmt: skip
        """Problem k is the machine `like` on the first `sizes[k]` of `rows[:, k]`.

        The problems come in *chains* on the same rows, whose costs have these rising `factors`.
        """
        self.data, self.rows, self.sizes, self.y = data, rows, sizes, y
        self.task, self.declaration, self.chain_length = like.task, like.declaration, len(factors)
        self.target_shift, self.target_scale = like.target_shift, like.kept_dual.target_scale
        is_row = (np.arange(len(rows)) < sizes[:, None]).T
        weights = data.weights[rows] * np.resize(factors, len(sizes))
        self.sample_weight = np.where(is_row, weights, 0.0)

    @property
    def kept(self) -> Indices:
        return np.arange(len(self.rows))

    @cached_property
    def dual(self) -> Dual:
        """The duals side by side. Of their `gram`, only the diagonal may be read."""
        dual = replace(self.reduce(self.target_shift), gram=SubsetGram(self.data.gram, self.rows))
        vars(dual)["target_scale"] = self.target_scale  # it is the same for all of them
        return dual

    def start(self) -> Matrix:
        """Return a feasible α for each problem."""
        dual, alpha = self.dual, np.zeros_like(self.dual.sign)
        if dual.has_nonzero_total:
            for members, total in dual.constraints.groups:
                alpha += fill_in_order(np.where(members, dual.upper, 0.0), abs(total))
        return alpha

    def best_offsets(self, scores: Matrix, b: float | None) -> Offsets:
        """Return the intercepts that are best for these scores. It takes no loss with a ridge."""
        dual, kinks, ends = self.dual, self.primal.kinks(scores), []
        for members, total in dual.constraints.groups:
            cost = dual.loss.cost if len(dual.totals) == 1 else members * dual.loss.cost
            ends.append(replace(dual.loss, cost=cost).best_offset(kinks, dual.sign, total))
        return Offsets(
            np.mean([end.middle for end in ends], axis=0), Interval(*np.mean(ends, axis=0))
        )

    def offsets_at(self, alpha: Matrix, scores: Matrix) -> Offsets:
        """Return the offsets that the KKT conditions give. At the optimum these are the best."""
        gradient, multipliers = self.dual.gradient(alpha, scores), []
        # An α that only rounding keeps off its bound would pin b to one end of its interval.
        upper = self.dual.upper
        rounding = 1e-12 * np.minimum(upper, alpha.max(axis=0))
        snapped = np.where(
            alpha <= rounding, 0.0, np.where(alpha >= upper - rounding, upper, alpha)
        )
        can_rise, can_fall = self.dual.constraints.movable(snapped)
        for members in [self.y > 0, self.y < 0] if len(self.dual.totals) == 2 else [True]:
            low = np.where(can_rise & members, gradient, -np.inf).max(axis=0)
            high = np.where(can_fall & members, gradient, np.inf).min(axis=0)
            multipliers.append(Interval(low, high).middle)
        if len(multipliers) == 1:
            return self.offsets_from({"b": multipliers[0] + self.target_shift})
        b_less_rho, b_plus_rho = multipliers
        return self.offsets_from(
            {"b": (b_plus_rho + b_less_rho) / 2, "rho": (b_plus_rho - b_less_rho) / 2}
        )
