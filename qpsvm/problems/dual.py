"""The one QP that every machine reduces to, and all that a solver sees.

Each constraint of the primal has a variable α ≥ 0 here, with a sign; write β = sign·α. Then

    maximise    target·β - ½ βᵀ K[row, row] β - ½ Σ ridge·α²
    subject to  0 ≤ α ≤ upper,  and  Σ β = total in each group.

A row of the data has a variable for each of its terms, side by side. Its *coefficient* is the sum
of their β, and its *score* is w·φ(x) = Σⱼ coefⱼ k(xⱼ, x).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qpsvm.kernels.gram import Gram, SubsetGram
from qpsvm.numerics.arrays import Features, Indices, Mask, Matrix, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.stacks import Number, largest_ordinary, total
from qpsvm.problems.constraints import Constraints, Group
from qpsvm.problems.declaration import Offset
from qpsvm.problems.loss import Interval, Loss
from qpsvm.problems.primal import for_each_term, sum_by_row, totals_of


class Equality(NamedTuple):
    """factors·α = side. Its Lagrange multiplier is `sign` times the offset."""

    offset: Offset
    factors: Vector
    side: float
    sign: int


@dataclass(frozen=True, eq=False)
class Dual:
    """A row of zero weight has an upper bound of 0. Solvers never see such rows."""

    gram: Gram
    features: Features  # φ(x) for each row, or None unless the kernel has an explicit map
    sign: Vector
    target: Vector
    loss: Loss
    offsets: tuple[Offset, ...]  # each gives an equality
    # These two differ only in a `GeneralDual`:
    factor: Any = 1.0  # of b, in each term
    curvature: float = 1.0  # of the penalty on w

    @property
    def n_rows(self) -> int:
        return self.gram.shape[0]

    @property
    def n_variables(self) -> int:
        return len(self.sign)

    @property
    def upper(self) -> Vector:
        return self.loss.upper

    @property
    def ridge(self) -> Vector:
        return self.loss.ridge

    @property
    def has_ridge(self) -> bool:
        return self.loss.has_ridge

    @cached_property
    def totals(self) -> tuple[float, ...]:
        """Σβ in each group: () with no b, (0,) as a rule, and (t, -t) by sign in a ν machine."""
        return tuple(t if np.ndim(t) else float(t) for t in totals_of(self.offsets))

    @cached_property
    def has_nonzero_total(self) -> bool:
        """Whether the equalities rule out α = 0, as in a ν machine."""
        return any(np.any(total) for total in self.totals)

    @cached_property
    def row(self) -> Indices:
        """The row of each variable."""
        return for_each_term(np.arange(self.n_rows), self.n_variables)

    def variables_of(self, rows: Indices) -> Indices:
        count = self.n_variables // self.n_rows
        return rows if count == 1 else (count * rows[:, None] + np.arange(count)).ravel()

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
            loss=self.loss.of(variables),
        )

    @property
    def hopeless_shortfall(self) -> float:
        """A shortfall that lasts above this may mean that no model meets the hard terms.

        The dual then has no maximum. With no hard margin, some margin stays at 0 or below.
        """
        if not self.loss.has_hard:
            return np.inf
        return 0.5 if self.loss.is_hard_margin else 1e-6 * self.target_scale

    @property
    def sums_to_zero(self) -> bool:
        """Whether the equalities make Σβ = 0, so that moving the origin of φ changes nothing."""
        return bool(self.offsets) and self.offsets[0].price == 0

    @property
    def is_plain_classifier(self) -> bool:
        """Whether this is the textbook's hard or soft margin, with nothing added."""
        has_only_b = self.sums_to_zero and len(self.offsets) == 1
        asks_for_1 = self.n_variables == self.n_rows and (self.target == self.sign).all()
        is_all_hard_or_soft = self.loss.is_hard.all() == self.loss.has_hard
        return bool(has_only_b and asks_for_1 and is_all_hard_or_soft and not self.has_ridge)

    def equalities(self) -> list[Equality]:
        """Return one for each offset: on Σβ for b, and on Σα for ρ or ε."""
        ones = np.ones(self.n_variables)
        return [
            Equality(offset, ones, -offset.strictness * offset.price, -offset.strictness)
            if offset.strictness
            else Equality(offset, self.sign * self.factor, offset.price, 1)
            for offset in self.offsets
        ]

    @cached_property
    def constraints(self) -> Constraints:
        members = [self.sign > 0, self.sign < 0] if len(self.totals) == 2 else [slice(None)]
        return Constraints(self.sign, self.upper, tuple(map(Group, members, self.totals)))

    def coef(self, alpha: Vector) -> Vector:
        """Return each row's coefficient."""
        return sum_by_row(self.sign * alpha, self.n_rows)

    def gradient(self, alpha: Vector, scores: Vector) -> Vector:
        """Return the objective's gradient in β, given the score of each row."""
        gradient = self.target - for_each_term(scores, self.n_variables)
        return gradient - self.ridge * self.sign * alpha if self.has_ridge else gradient

    def objective(self, alpha: Vector, squared_norm: Number) -> Number:
        """Return D, given ‖w‖² = βᵀKβ."""
        linear = total(self.target * self.sign * alpha)
        ridge_term = total(self.ridge * alpha * alpha) if self.has_ridge else 0.0
        return linear - squared_norm / 2 - ridge_term / 2

    def best_multipliers(self, scores: Vector) -> list[Interval]:
        """Return, for each group, the offsets that give these scores the least primal objective."""
        kinks = self.target - for_each_term(scores, self.n_variables)
        return [
            self.loss.of(members).best_offset(kinks[members], self.sign[members], price)
            for members, price in self.constraints.groups
        ]

    def shortfalls(self, scores: Vector) -> tuple[Vector, Vector]:
        """Return each constraint's shortfall under the best offsets, and those offsets."""
        multipliers = np.array([best.middle for best in self.best_multipliers(scores)])
        kinks = self.target - for_each_term(scores, self.n_variables)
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
        # A few extreme regression targets must not make all the others look alike.
        distances = abs(self.target - (np.median(self.target) if self.totals else 0.0))
        extent = min(extent, largest_ordinary(distances))
        return min(extent, 10 * float(np.quantile(distances, 0.75, method="lower"))) or extent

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
        if not self.has_nonzero_total:
            return alpha
        # The largest sign·target come first, which maximises the linear term. Ties are broken at
        # random, because files are often sorted.
        order = self.variables_of(np.random.default_rng(0).permutation(self.n_rows))
        order = order[np.argsort(-(self.sign * self.target)[order], kind="stable")]
        for indicator, amount in zip(self.constraints.indicators, self.totals, strict=True):
            members = order[indicator[order] > 0]
            alpha[members] = fill_in_order(self.upper[members], abs(amount))
        return alpha

    def split(self, coef: Vector) -> Vector:
        """Return the α with these coefficients in which no two terms of a row cancel.

        Each variable is filled before the next of its sign is begun. The last takes what is left,
        so a coefficient that is too large shows as an α beyond its bound.
        """
        if self.n_variables == self.n_rows:
            return self.sign * coef
        sign, upper = self._by_row(self.sign), self._by_row(self.upper)
        alpha, left = np.zeros(sign.shape), coef
        for term in range(sign.shape[1]):
            has_successor = (sign[:, term + 1 :] == sign[:, [term]]).any(axis=1)
            room = np.where(has_successor, upper[:, term], np.inf)
            alpha[:, term] = np.clip(sign[:, term] * left, 0.0, room)
            left = left - sign[:, term] * alpha[:, term]
        return alpha.ravel()

    def alpha_from_coef(self, coef: Vector) -> Vector:
        """Return `split`, or as near to it as the equalities allow.

        Only ν-regression with ε = 0 needs more: its totals then exceed Σ|coef|, and adding the
        same amount to both variables of a row makes up the difference without changing w.
        """
        alpha = self.split(coef)
        if len(self.totals) < 2 or self.n_variables != 2 * self.n_rows:
            return alpha
        missing = self.totals[0] - (self.constraints.indicators @ alpha).max()
        order, extra = np.argsort(coef == 0, kind="stable"), np.zeros(self.n_rows)
        room = np.maximum(self._by_row(self.upper - alpha).min(axis=1), 0.0)
        extra[order] = fill_in_order(room[order], missing)
        return np.where(alpha > self.upper, alpha, np.minimum(alpha + extra.repeat(2), self.upper))

    def with_exact_coef(self, alpha: Vector) -> Vector:
        """Return α, lowered by at most a rounding, so that each row's Σβ is exact in float64.

        The model, which stores only those sums, is then the very one that α defines.
        """
        if self.n_variables == self.n_rows:
            return alpha
        # Multiples of one power of two add exactly, while no sum outgrows that power's precision.
        step = for_each_term(np.spacing(np.maximum(*self._sides(alpha))), len(alpha))
        return np.floor(alpha / step) * step

    def without_overlap(self, alpha: Vector) -> Vector:
        """Return α with as few rows as possible on which variables of both signs are positive."""
        if self.n_variables > self.n_rows and np.minimum(*self._sides(alpha)).any():
            return self.alpha_from_coef(self.coef(alpha))
        return alpha

    def is_mirror(self, alpha: Vector) -> Mask:
        """Return the variables at 0 that could only cancel another of their row, as when ε = 0."""
        is_opposed = self.sign * for_each_term(self.coef(alpha), len(alpha)) < 0
        return is_opposed & (alpha == 0) & (len(self.totals) < 2)

    def _by_row(self, values: Vector) -> Matrix:
        return values.reshape(self.n_rows, -1)

    def _sides(self, alpha: Vector) -> list[Vector]:
        """Return each row's sum of α over its positive variables, and over its negative ones."""
        return [sum_by_row(alpha * (self.sign == sign), self.n_rows) for sign in (1, -1)]


def fill_in_order(capacities: Vector, amount: float) -> Vector:
    """Return how much each entry takes of `amount`, if each is filled before the next is begun."""
    before = np.zeros_like(capacities)
    np.cumsum(capacities[:-1], axis=0, out=before[1:])
    return np.clip(amount - before, 0.0, capacities)
