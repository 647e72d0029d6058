"""What a machine pays for falling short of a constraint, and what that makes of its dual.

A constraint's *shortfall* is how far the model is from meeting it, such as 1 - yᵢ f(xᵢ) for a
classifier. It is negative where there is room to spare. Its positive part is the slack ξ.

    loss            the primal pays     the dual gets
    Hinge           Σ Cᵢ ξᵢ             αᵢ ≤ Cᵢ
    SquaredHinge    Σ Cᵢ ξᵢ²            -½ Σ αᵢ² / 2Cᵢ, the ridge
    HardMargin      nothing; ξ = 0      neither
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Vector
from qpsvm.numerics.stacks import Number, choose, pick, total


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


class Loss(ABC):
    """Every method takes positive costs only: rows of zero weight are left out by the caller."""

    def upper(self, costs: Vector) -> Vector:
        """Return the upper bound on each α."""
        return np.full(costs.shape, math.inf)

    def ridge(self, costs: Vector) -> Vector:
        """Return the factor of each -½α² in the dual."""
        return np.zeros(costs.shape)

    def paid(self, costs: Vector, shortfall: Vector) -> Vector:
        """Return each constraint's loss."""
        return np.zeros(costs.shape)

    def objective(self, squared_norm: float, costs: Vector, shortfall: Vector) -> float:
        """Return ½‖w‖² plus the loss. It never falls when ‖w‖² or a shortfall grows."""
        return squared_norm / 2 + total(self.paid(costs, shortfall))

    def slackness(self, alpha: Vector, costs: Vector, shortfall: Vector) -> Vector:
        """Return, for each constraint, what complementary slackness wants to be zero."""
        return alpha * np.maximum(-shortfall, 0.0)

    @abstractmethod
    def best_offset(self, kinks: Vector, sign: Vector, costs: Vector, price: float = 0) -> Interval:
        """Return the b that minimise price·b plus the loss of the shortfalls sign·(kinks - b)."""


@dataclass(frozen=True)
class Hinge(Loss):
    """It also takes a stack of problems, and rows of zero cost, which add nothing."""

    def upper(self, costs: Vector) -> Vector:
        return costs

    def paid(self, costs: Vector, shortfall: Vector) -> Vector:
        return costs * np.maximum(shortfall, 0.0)

    def slackness(self, alpha: Vector, costs: Vector, shortfall: Vector) -> Vector:
        slack_term = (costs - alpha) * np.maximum(shortfall, 0.0)
        return super().slackness(alpha, costs, shortfall) + slack_term

    def best_offset(self, kinks: Vector, sign: Vector, costs: Vector, price: float = 0) -> Interval:
        """The loss is piecewise linear in b, so the best b is a weighted quantile of the kinks.

        Between two kinks its slope is the price, plus the costs of the negative constraints
        behind, less those of the positive constraints ahead.
        """
        order, count = np.argsort(kinks, axis=0), len(kinks)
        kinks, costs = pick(kinks, order), pick(costs, order)
        positive_costs = np.where(pick(sign, order) > 0, costs, 0.0)
        # Entry k is for the stretch just before kink k; the last is for the stretch after all.
        behind, ahead = np.zeros((2, count + 1, *kinks.shape[1:]))
        np.cumsum(costs - positive_costs, axis=0, out=behind[1:])
        np.cumsum(positive_costs[::-1], axis=0, out=ahead[-2::-1])
        slope = price + behind - ahead
        # A slope this small is only the rounding of the sums, and counts as flat.
        flat = (count + 4) * UNIT_ROUNDOFF * (abs(price) + behind + ahead)
        falling, not_rising = (slope < -flat).sum(axis=0), (slope <= flat).sum(axis=0)
        low = pick(kinks, np.minimum(falling, count) - 1)
        high = pick(kinks, np.minimum(np.maximum(not_rising, 1), count) - 1)
        return Interval(
            choose(falling > 0, low, -math.inf), choose(not_rising <= count, high, math.inf)
        )


@dataclass(frozen=True)
class SquaredHinge(Loss):
    def ridge(self, costs: Vector) -> Vector:
        return 0.5 / costs

    def paid(self, costs: Vector, shortfall: Vector) -> Vector:
        return costs * np.maximum(shortfall, 0.0) ** 2

    def slackness(self, alpha: Vector, costs: Vector, shortfall: Vector) -> Vector:
        mismatch = 2 * costs * np.maximum(shortfall, 0.0) - alpha  # the optimum has α = 2Cξ
        return super().slackness(alpha, costs, shortfall) + mismatch * (mismatch / costs) / 4

    def best_offset(self, kinks: Vector, sign: Vector, costs: Vector, price: float = 0) -> Interval:
        """The loss is a parabola between two kinks, so bisection finds the one with the minimum."""
        no_loss = _offsets_without_loss(kinks, sign)
        if price == 0 and no_loss.low <= no_loss.high:
            return no_loss

        def slope(b: float) -> float:
            return price - 2 * float((costs * sign) @ np.maximum(sign * (kinks - b), 0.0))

        ordered = np.sort(kinks)
        # The slope rises with b, and turns positive at or before this kink.
        turn = ordered[min(bisect_left(ordered, 0.0, key=slope), len(ordered) - 1)]
        paying = np.where(sign > 0, kinks >= turn, kinks < turn)
        curvature = 2 * float(costs[paying].sum())
        b = float(turn - slope(turn) / curvature) if curvature > 0 else float(turn)
        return Interval(b, b)


@dataclass(frozen=True)
class HardMargin(Loss):
    def objective(self, squared_norm: float, costs: Vector, shortfall: Vector) -> float:
        """Dividing a model by its least margin makes it feasible, if that margin is positive."""
        least_margin = 1 - float(shortfall.max())
        if least_margin > 0 and squared_norm > 0:
            return squared_norm / 2 / least_margin / least_margin
        return math.inf

    def best_offset(self, kinks: Vector, sign: Vector, costs: Vector, price: float = 0) -> Interval:
        """The least margin is largest midway between the classes' nearest projections."""
        b = _offsets_without_loss(kinks, sign).middle
        return Interval(b, b)


def _offsets_without_loss(kinks: Vector, sign: Vector) -> Interval:
    """Return the b at which no constraint falls short. If there is none, low exceeds high."""
    low = kinks[sign > 0].max(initial=-math.inf)
    return Interval(float(low), float(kinks[sign < 0].min(initial=math.inf)))
