"""The dual's feasible set, and the KKT conditions on it.

With β = sign·α, the constraints are a box and an equality for each group of variables:

    0 ≤ α ≤ upper,    Σ β = total in each group.

There is no group, or one of all the variables, or one for each sign. A group's Lagrange
multiplier is an offset of the model: for the usual classifier, its intercept b.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Mask, Matrix, Vector, read_only
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.compilation import compiled
from qpsvm.numerics.stacks import exact_total

# float64 cannot hold an equality more exactly than this share of Σα.
EQUALITY_ROUNDING = 8 * UNIT_ROUNDOFF


class Group(NamedTuple):
    members: Any  # a mask, or the slice of all
    total: float


class Violations(NamedTuple):
    """By how much the gradient breaks the KKT conditions, in the units of a decision value.

    Let g be the gradient in β. At the optimum no variable that can rise has a larger g than one
    of its group that can fall. Each entry is a variable's excess over its best partner, or -∞
    if it cannot move that way.
    """

    rising: Vector
    falling: Vector
    largest: float  # the KKT violation: zero or less exactly at the optimum
    multipliers: list[float]  # for each group, an estimate that is exact at the optimum


@dataclass(frozen=True, eq=False)
class Constraints:
    sign: Vector
    upper: Vector
    groups: tuple[Group, ...]

    @property
    def has_upper_bound(self) -> bool:
        return bool(self.upper.max() < np.inf)

    @cached_property
    def totals(self) -> Vector:
        return np.array([group.total for group in self.groups], dtype=np.float64)

    @cached_property
    def indicators(self) -> Matrix:
        """A row for each group, with 1 for its members: the equalities are indicators @ β."""
        indicators = np.zeros((len(self.groups), len(self.sign)))
        for row, group in zip(indicators, self.groups, strict=True):
            row[group.members] = 1.0
        return indicators

    def restricted(self, variables: Indices, alpha: Vector) -> Constraints:
        """Return the constraints on `variables`, now at `alpha`, with the others held still."""
        sign, groups = self.sign[variables], []
        for members, _ in self.groups:
            members = members if isinstance(members, slice) else members[variables]
            if len(beta := (sign * alpha)[members]):
                groups.append(Group(members, float(beta.sum())))
        return Constraints(sign, self.upper[variables], tuple(groups))

    def is_free(self, alpha: Vector) -> Mask:
        """Return which variables are strictly between their bounds."""
        return (alpha > 0) & (alpha < self.upper)

    def movable(self, alpha: Vector) -> tuple[Mask, Mask]:
        """Return the variables whose β can rise, and those whose β can fall."""
        below, above, positive = alpha < self.upper, alpha > 0, self.sign > 0
        return (below & positive) | (above & ~positive), (above & positive) | (below & ~positive)

    def violations(self, alpha: Vector, gradient: Vector) -> Violations:
        """Return how far α is from the KKT conditions, given the dual's gradient in β."""
        rising, falling = np.empty((2, len(alpha)))
        arrays = map(read_only, (self.sign, self.upper, alpha, gradient))
        ends = np.empty((max(len(self.groups), 1), 2))
        compare_with_partners(*arrays, len(self.groups), rising, falling, ends)
        largest, multipliers = -math.inf, []
        for top, bottom in ends.tolist():
            largest = max(largest, top - bottom)
            finite = [end for end in (top, bottom) if abs(end) < math.inf] or [0.0]
            multipliers.append(sum(finite) / len(finite))
        return Violations(rising, falling, largest, multipliers[: len(self.groups)])

    def nearest_feasible(self, alpha: Vector) -> Vector:
        """Return α̂: α clipped to its box, and changed in each group that misses its total.

        Where the total is zero, the heavier sign is scaled down, which never leaves the box.
        """
        alpha = np.minimum(np.clip(alpha, 0.0, 1e299), self.upper)  # so that Σα cannot overflow
        for members, total in self.groups:
            part, sign = alpha[members], self.sign[members]
            plus, minus = part[sign > 0].sum(), part[sign < 0].sum()
            if abs(plus - minus - total) <= EQUALITY_ROUNDING * (plus + minus):
                continue
            if total == 0:
                part[(sign > 0) == (plus > minus)] *= min(plus, minus) / max(plus, minus)
            elif plus + minus > abs(total):  # a group with another total has one sign only
                part *= abs(total) / (plus + minus)
            else:
                part = _rebalance(part, sign, self.upper[members], total)
            alpha[members] = part
        return alpha

    def rebalance(self, alpha: Vector) -> Vector:
        """Return α with every equality restored, moving only free variables if they have room."""
        alpha = alpha.copy()
        for members, total in self.groups:
            parts = alpha[members], self.sign[members], self.upper[members]
            alpha[members] = _rebalance(*parts, total)
        return alpha

    def snap_to_bounds(self, alpha: Vector, shortfall: Vector, decision_scale: float) -> Vector:
        """Put on its bound each α that is nearer to it than its shortfall is to zero.

        At the optimum one of the two distances is zero, so comparing them needs no threshold.
        Each is measured against its own scale: the largest α, and `decision_scale`.
        """
        alpha, upper = np.clip(alpha, 0.0, self.upper), self.upper
        push = shortfall * (alpha.max() / decision_scale)
        at_zero = alpha < np.minimum(-push, upper / 2)
        at_upper = np.maximum(upper - push, upper / 2) < alpha
        return np.where(at_zero, 0.0, np.where(at_upper, upper, alpha))


@compiled
def compare_with_partners(
    sign: Vector, upper: Vector, alpha: Vector, gradient: Vector, n_groups: int,
    rising: Vector, falling: Vector, ends: Matrix,
) -> None:  # fmt: skip
    """Write `Violations.rising` and `falling`. For each group, `ends` gets the largest gradient
    of a variable that can rise, and the smallest of one that can fall."""
    for group in range(len(ends)):
        # With no group a variable may also move alone, as if its partner's gradient were 0.
        top, bottom = (-math.inf, math.inf) if n_groups else (0.0, 0.0)
        for i in range(len(alpha)):
            below, above, positive = alpha[i] < upper[i], alpha[i] > 0, sign[i] > 0
            if n_groups < 2 or positive == (group == 0):
                rising[i] = gradient[i] if (below if positive else above) else -math.inf
                falling[i] = -gradient[i] if (above if positive else below) else -math.inf
                top, bottom = max(top, rising[i]), min(bottom, -falling[i])
        for i in range(len(alpha)):
            if n_groups < 2 or (sign[i] > 0) == (group == 0):
                rising[i] -= bottom
                falling[i] += top
        ends[group, 0], ends[group, 1] = top, bottom


def _rebalance(alpha: Vector, sign: Vector, upper: Vector, total: float) -> Vector:
    """Spread one group's excess over its free variables, else its non-zero ones, else all."""
    excess = exact_total(alpha * sign) - total
    if excess == 0:
        return alpha
    direction = -np.sign(excess) * sign
    room = np.minimum(np.where(direction > 0, upper - alpha, alpha), alpha.max() + abs(excess))
    for shares in (np.minimum(alpha, upper - alpha), room * (alpha > 0), room):
        if shares.sum() >= abs(excess):
            return np.clip(alpha + direction * shares * (abs(excess) / shares.sum()), 0.0, upper)
    return np.clip(alpha + direction * room, 0.0, upper)  # the total is at the edge of the box
