"""What a term pays for its shortfall s, and what that becomes in the dual.

    loss, at cost c     h(s) for s > 0                                upper    ridge
    hinge               c·s                                           c        0
    squared             c·s²                                          ∞        1 / 2c
    Huber, of width δ   c·s² / 2δ up to δ, and then c·(s - δ/2)       c        δ / c
    hard                ∞                                             ∞        0

The shortfall is negative where there is room to spare. Its positive part is the slack ξ. In every
row of the table,

    h(s) = the most of  αs - ½·ridge·α²  over  0 ≤ α ≤ upper.

That α is the term's variable in the dual. P uses only the formulas for h, and D uses only `upper`
and `ridge`, so a mistake in either shows as a gap.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Mask, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.stacks import Number, choose, exact_total, pick, total
from qpsvm.pickling import Pickled, pickled_by_name


@pickled_by_name
class Interval(NamedTuple):
    """The values of an offset, such as b, that are all equally good. One end may be infinite."""

    low: float
    high: float

    @property
    def middle(self) -> Number:
        """The midpoint; or the finite end; or 0 if there is none."""
        has_low, has_high = abs(self.low) != math.inf, abs(self.high) != math.inf
        midpoint = self.low + (self.high - self.low) / 2
        return choose(
            has_low, choose(has_high, midpoint, self.low), choose(has_high, self.high, 0.0)
        )


@dataclass(frozen=True, eq=False)
class Loss(Pickled):
    """The loss of each term. A term of zero weight has a cost of 0, and pays nothing."""

    cost: Vector
    squared: Any = False  # this and the next have one value for all terms, or one for each
    huber: Any = 0.0
    is_hard_margin: bool = False  # every term is a hard y·f(x) ≥ 1, which scaling f up can meet

    @classmethod
    def joined(cls, *losses: Loss) -> Loss:
        """Return the terms of several losses in one list."""
        parts = [np.broadcast_arrays(loss.cost, loss.squared, loss.huber) for loss in losses]
        cost, squared, huber = map(np.concatenate, zip(*parts, strict=True))
        return cls(cost, squared, huber)

    def of(self, terms: Any) -> Loss:
        """Return the loss of some of the terms."""
        squared, huber = (v[terms] if np.ndim(v) else v for v in (self.squared, self.huber))
        return Loss(self.cost[terms], squared, huber, self.is_hard_margin)

    def in_units_of(self, unit: Any) -> Loss:
        """Return the same payments as a function of s / unit."""
        cost = self.cost * np.where(self.squared, unit * unit, unit)
        return replace(self, cost=cost, huber=self.huber / unit)

    @cached_property
    def is_hard(self) -> Mask:
        return self.cost == math.inf

    @cached_property
    def has_hard(self) -> bool:
        return bool(self.is_hard.any())

    @cached_property
    def _is_curved(self) -> Mask:
        return (self.squared | (self.huber > 0)) & (self.cost > 0) & ~self.is_hard

    @cached_property
    def has_ridge(self) -> bool:
        return bool(self._is_curved.any())

    @cached_property
    def upper(self) -> Vector:
        """The bound on each term's α."""
        return np.where(self.squared & self._is_curved, math.inf, self.cost)

    @cached_property
    def ridge(self) -> Vector:
        cost = np.where(self._is_curved, self.cost, 1)
        return np.where(self._is_curved, np.where(self.squared, 1 / cost / 2, self.huber / cost), 0)

    def best_alpha(self, slack: Vector) -> Vector:
        """Return an α that attains h at these slacks. A hard term's is taken as 0."""
        upper = np.where(self.is_hard, 0.0, self.upper) if self.has_hard else self.upper
        if not self.has_ridge:
            return upper
        with np.errstate(all="ignore"):  # with no ridge the quotient is ∞ or NaN, and `upper` wins
            return np.fmin(upper, slack / self.ridge)

    def paid(self, shortfall: Vector) -> Vector:
        """Return h(s) for each term. A hard term pays nothing here, and must be met instead."""
        slack, cost = np.maximum(shortfall, 0), np.where(self.is_hard, 0, self.cost)
        if not self.has_ridge:
            return cost * slack
        # The hinge is the Huber loss of width 0, which must not be divided by.
        within, width = np.minimum(slack, self.huber), self.huber + (self.huber == 0)
        huber = within * within / (2 * width) + (slack - within)
        return np.where(self.squared, cost * slack * slack, cost * huber)

    def objective(self, squared_norm: Number, shortfall: Vector) -> Number:
        """Return ½‖w‖² plus the loss. It never falls when ‖w‖² or a shortfall grows."""
        if not self.is_hard_margin:
            return squared_norm / 2 + total(self.paid(shortfall))
        # Dividing a model by its least margin makes it feasible, if that margin is positive.
        least_margin = 1 - float(shortfall.max())
        if least_margin > 0 and squared_norm > 0:
            return squared_norm / 2 / least_margin / least_margin
        return math.inf

    def best_offset(self, kinks: Vector, sign: Vector, price: float = 0) -> Interval:
        """Return the b that minimise price·b plus the loss of the shortfalls sign·(kinks - b)."""
        if not self.has_hard:
            if self.has_ridge:
                return _best_curved_offset(self, kinks, sign, price)
            return _weighted_quantile(self.cost, kinks, sign, price)
        hard, soft = self.is_hard, ~self.is_hard
        low = float(kinks[hard & (sign > 0)].max(initial=-math.inf))
        high = float(kinks[hard & (sign < 0)].min(initial=math.inf))
        if self.is_hard_margin or low > high:  # the worst shortfall is least midway
            return Interval(*[Interval(low, high).middle] * 2)
        best = Interval(-math.inf, math.inf)
        if soft.any():
            best = self.of(soft).best_offset(kinks[soft], sign[soft], price)
        return Interval(*np.clip(best, low, high).tolist())


def _weighted_quantile(costs: Vector, kinks: Vector, sign: Vector, price: float) -> Interval:
    """With no ridge the loss is piecewise linear in b. This also takes a stack of problems.

    Between two kinks its slope is the price, plus the costs of the negative terms behind, less
    those of the positive terms ahead.
    """
    order, count = np.argsort(kinks, axis=0), len(kinks)
    kinks, costs = pick(kinks, order), pick(costs, order)
    is_positive = pick(sign, order) > 0
    # Entry k is for the stretch just before kink k; the last is for the stretch after all.
    behind, ahead = np.zeros((2, count + 1, *kinks.shape[1:]))
    np.cumsum(np.where(is_positive, 0.0, costs), axis=0, out=behind[1:])
    np.cumsum(np.where(is_positive, costs, 0.0)[::-1], axis=0, out=ahead[-2::-1])
    slope = price + behind - ahead
    # A slope this small is only the rounding of the sums, and counts as flat.
    flat = (count + 4) * UNIT_ROUNDOFF * (abs(price) + behind + ahead)
    flat[flat == math.inf] = 0.0  # an infinite slope is never flat
    falling, not_rising = (slope < -flat).sum(axis=0), (slope <= flat).sum(axis=0)
    low = pick(kinks, np.minimum(falling, count) - 1)
    high = pick(kinks, np.minimum(np.maximum(not_rising, 1), count) - 1)
    return Interval(
        choose(falling > 0, low, -math.inf), choose(not_rising <= count, high, math.inf)
    )


def _best_curved_offset(loss: Loss, kinks: Vector, sign: Vector, price: float) -> Interval:
    """The loss is least either on a flat stretch, or at a single point."""
    # A term's α changes while b is between these two, and is constant on either side.
    saturation = kinks - sign * np.where(loss.squared & (loss.cost > 0), math.inf, loss.huber)
    starts, ends = np.minimum(kinks, saturation), np.maximum(kinks, saturation)
    # The true slope lies between those of hinges at the ends and of hinges at the starts. So it is
    # flat exactly where the first no longer fall and the second do not yet rise.
    low = _weighted_quantile(loss.upper, ends, sign, price).low
    high = _weighted_quantile(loss.upper, starts, sign, price).high
    if low <= high:
        return Interval(low, high)

    # Between two breaks the loss is a parabola or a line. Bisection finds where it is least.
    breaks = np.unique(np.concatenate([[-math.inf, math.inf], starts, ends]))

    def least_point(stretch: int) -> float:
        """Return that of this stretch's parabola or line, if it went on for ever."""
        left, right = breaks[stretch : stretch + 2]
        curved = (starts <= left) & (right <= ends) & (loss.cost > 0)
        full = np.where(sign > 0, right <= starts, ends <= left)
        slope = exact_total(-sign[full] * loss.upper[full], start=price)
        if not curved.any():
            return math.inf if slope < 0 else -math.inf
        weights, nearest = 1 / loss.ridge[curved], kinks[curved][0]
        return nearest + (weights @ (kinks[curved] - nearest) - slope) / weights.sum()

    stretches = range(len(breaks) - 2)  # the last is the answer if no other is
    first = bisect_left(stretches, True, key=lambda k: least_point(k) < breaks[k + 1])
    b = float(max(least_point(first), breaks[first]))
    return Interval(b, b)
