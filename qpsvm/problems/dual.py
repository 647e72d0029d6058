"""The one QP that every machine reduces to, and all that a solver sees.

Each constraint of the primal has a variable α ≥ 0 here, with a sign; write β = sign·α. Then

    maximise    target·β - ½ βᵀ K[row, row] β - ½ Σ ridge·α²
    subject to  0 ≤ α ≤ upper,  and  Σ β = total in each group.

A row of the data has one variable, or in regression two, side by side: one for each wall of the
tube. Its *coefficient* is the sum of their β, and its *score* is w·φ(x) = Σⱼ coefⱼ k(xⱼ, x).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpsvm.kernels.gram import Gram, SubsetGram
from qpsvm.numerics.arrays import Features, Indices, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.stacks import Number, total
from qpsvm.problems.constraints import Constraints, Group
from qpsvm.problems.loss import HardMargin, Interval, Loss, SquaredHinge


def sum_by_row(values: Any, n_rows: int) -> Any:
    """Return, for each row, the sum of its variables' values."""
    return values if len(values) == n_rows else values[0::2] + values[1::2]


def for_each_variable(values: Any, n_variables: int) -> Any:
    """Return, for each variable, its row's value."""
    return values if len(values) == n_variables else np.repeat(values, 2)


@dataclass(frozen=True, eq=False)
class Dual:
    """The loss and its costs decide `upper` and `ridge`; `losses.py` has the table.

    A row of zero weight has zero cost, which holds its α at 0. Solvers never see such rows.
    """

    gram: Gram
    features: Features  # φ(x) for each row, or None unless the kernel has an explicit map
    sign: Vector
    target: Vector
    costs: Vector
    loss: Loss
    totals: tuple[float, ...]  # () with no b, (0,) as a rule, and (t, -t) by sign in a ν machine

    @property
    def n_rows(self) -> int:
        return self.gram.shape[0]

    @property
    def n_variables(self) -> int:
        return len(self.sign)

    @cached_property
    def row(self) -> Indices:
        """The row of each variable."""
        return for_each_variable(np.arange(self.n_rows), self.n_variables)

    def variables_of(self, rows: Indices) -> Indices:
        if self.n_variables == self.n_rows:
            return rows
        return (2 * rows[:, None] + np.arange(2)).ravel()

    def on_rows(self, rows: Indices) -> Dual:
        """Return the dual with only the variables of `rows`, which are in order."""
        if len(rows) == self.n_rows:
            return self
        variables = self.variables_of(rows)
        return replace(
            self,
            gram=SubsetGram(self.gram, rows),
            features=None if self.features is None else self.features[rows],
            sign=self.sign[variables],
            target=self.target[variables],
            costs=self.costs[variables],
        )

    @cached_property
    def upper(self) -> Vector:
        return np.where(self.costs > 0, self.loss.upper(self.costs), 0.0)

    @cached_property
    def ridge(self) -> Vector:
        return self.loss.ridge(self.costs)

    @property
    def has_ridge(self) -> bool:
        return isinstance(self.loss, SquaredHinge)

    @property
    def may_be_unbounded(self) -> bool:
        """Whether this is a hard margin, whose dual has no maximum on inseparable data."""
        return isinstance(self.loss, HardMargin)

    @property
    def sums_to_zero(self) -> bool:
        """Whether the equalities make Σβ = 0, so that moving the origin of φ changes nothing."""
        return bool(self.totals) and sum(self.totals) == 0

    @cached_property
    def constraints(self) -> Constraints:
        members = [self.sign > 0, self.sign < 0] if len(self.totals) == 2 else [slice(None)]
        return Constraints(self.sign, self.upper, tuple(map(Group, members, self.totals)))

    def coef(self, alpha: Vector) -> Vector:
        """Return each row's coefficient."""
        return sum_by_row(self.sign * alpha, self.n_rows)

    def gradient(self, alpha: Vector, scores: Vector) -> Vector:
        """Return the objective's gradient in β, given the score of each row."""
        gradient = self.target - for_each_variable(scores, self.n_variables)
        return gradient - self.ridge * self.sign * alpha if self.has_ridge else gradient

    def objective(self, alpha: Vector, squared_norm: Number) -> Number:
        """Return D, given ‖w‖² = βᵀKβ."""
        linear = total(self.target * self.sign * alpha)
        ridge_term = total(self.ridge * alpha * alpha) if self.has_ridge else 0.0
        return linear - squared_norm / 2 - ridge_term / 2

    def best_multipliers(self, scores: Vector) -> list[Interval]:
        """Return, for each group, the offsets that give these scores the least primal objective."""
        kinks = self.target - for_each_variable(scores, self.n_variables)
        return [
            self.loss.best_offset(kinks[members], self.sign[members], self.costs[members], price)
            for members, price in self.constraints.groups
        ]

    def shortfalls(self, scores: Vector) -> tuple[Vector, Vector]:
        """Return each constraint's shortfall under the best offsets, and those offsets."""
        multipliers = np.array([best.middle for best in self.best_multipliers(scores)])
        kinks = self.target - for_each_variable(scores, self.n_variables)
        return self.sign * (kinks - multipliers @ self.constraints.indicators), multipliers

    @cached_property
    def typical_diagonal(self) -> float:
        """The mean of k(x, x). A free α is about a decision value over this."""
        return float(abs(self.gram.diagonal).mean()) or 1.0

    @cached_property
    def target_scale(self) -> float:
        """How far the targets lie from an offset between them: 1 for a classifier, 0 with ν."""
        extent = float(np.ptp(self.target) / 2 if self.totals else abs(self.target).max())
        if self.n_variables == self.n_rows:
            return extent
        # A few wild regression targets must not make all the others look alike.
        distances = abs(self.target - (np.median(self.target) if self.totals else 0.0))
        return min(extent, 10 * float(np.median(distances[distances > 0]))) if extent else 0.0

    @cached_property
    def largest_score(self) -> float:
        """About the most that a score can be. With a tiny C it is far below the targets."""
        return float(self.upper.sum()) * self.typical_diagonal

    def decision_scale(self, alpha: Vector, scores: Vector) -> float:
        """Return the size of the decision values that matter, which thresholds are relative to."""
        # Without targets the margin ρ sets the size, and ‖w‖² / Σα is near it.
        scale = self.target_scale or abs(float(self.coef(alpha) @ scores)) / (alpha.sum() or 1.0)
        return float(scale) or self.typical_diagonal

    def start(self) -> Vector:
        """Return a feasible α: zero, or as few variables at their bound as the totals need."""
        alpha = np.zeros(self.n_variables)
        if not any(self.totals):
            return alpha
        # The largest sign·target come first, which maximises the linear term. Ties are broken at
        # random, because files are often sorted.
        order = self.variables_of(np.random.default_rng(0).permutation(self.n_rows))
        order = order[np.argsort(-(self.sign * self.target)[order], kind="stable")]
        for indicator, amount in zip(self.constraints.indicators, self.totals, strict=True):
            members = order[indicator[order] > 0]
            alpha[members] = _fill_in_order(self.upper[members], abs(amount))
        return alpha

    def alpha_from_coef(self, coef: Vector) -> Vector:
        """Return an α with these coefficients, and with one variable of each row zero if possible.

        Only ν-regression with ε = 0 needs both: its totals then exceed Σ|coef|, and adding the
        same amount to both variables of a row makes up the difference without changing w.
        """
        alpha = self.sign * for_each_variable(coef, self.n_variables)
        if self.n_variables == self.n_rows:
            return alpha
        alpha = np.maximum(alpha, 0.0)
        if len(self.totals) == 2:
            missing = self.totals[0] - max(alpha[0::2].sum(), alpha[1::2].sum())
            order, extra = np.argsort(coef == 0, kind="stable"), np.zeros(self.n_rows)
            room = np.maximum(self.upper[0::2] - abs(coef), 0.0)
            extra[order] = _fill_in_order(room[order], missing)
            alpha = np.where(
                alpha > self.upper, alpha, np.minimum(alpha + extra.repeat(2), self.upper)
            )
        return alpha

    def with_exact_coef(self, alpha: Vector) -> Vector:
        """Return α, changed by at most a rounding, so that each α - α* is exact in float64.

        The model, which stores only the differences, is then the very one that α defines.
        """
        if self.n_variables == self.n_rows:
            return alpha
        coef, larger = self.coef(alpha), np.maximum(alpha[0::2], alpha[1::2])
        smaller = larger - abs(coef)  # exact, by Dekker's theorem
        return np.where(self.sign * coef.repeat(2) > 0, larger.repeat(2), smaller.repeat(2))

    def without_overlap(self, alpha: Vector) -> Vector:
        """Return α with as few rows as possible on which both variables are positive."""
        if self.n_variables > self.n_rows and np.minimum(alpha[0::2], alpha[1::2]).any():
            return self.alpha_from_coef(self.coef(alpha))
        return alpha


def _fill_in_order(capacities: Vector, amount: float) -> Vector:
    """Return how much each entry takes of `amount`, if each is filled before the next is begun."""
    before = np.concatenate([[0.0], np.cumsum(capacities[:-1])])
    return np.clip(amount - before, 0.0, capacities)
