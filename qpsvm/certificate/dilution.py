"""Keep a few rows from hiding the error in all the others.

The gap is relative to S. A target of 1e12, or a row of weight 1e13, may add to S a loss that no
model can remove. Any model then has a tiny gap, however badly it fits the ordinary rows.

Where that happens, the gap is also held against a scale in which no row counts for more than a
typical one. P - D would have lost its digits by then, so it is summed term by term instead:

    P - D = ½‖w - Σ βᵢ φ(xᵢ)‖² + Σ (what complementary slackness wants to be zero).

Every term is zero at the optimum, also that of a wild row, and none is negative.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.stacks import Number, choose, pick, ratio, total
from qpsvm.problems.dual import Dual

# S may be this many times the capped sum before a few rows are said to dominate it.
_MOST_DILUTION = 10


class Shares(NamedTuple):
    """How S is spread over the dual's variables."""

    sizes: Vector  # they sum to S
    typical: Number  # what the median constraint would pay for one more unit of error
    unit: Number  # the size of the decision values that matter

    @property
    def undiluted_scale(self) -> Number:
        """What the gap is also held against, wherever that is below S."""
        return _MOST_DILUTION * total(np.minimum(self.sizes, self.typical))


def shares_of(
    dual: Dual, alpha: Vector, shortfall: Vector, squared_norm: Number, scale: Number
) -> Shares:
    """Give each variable its own loss, and of the rest of S a part in proportion to its α."""
    unit = dual.target_scale or ratio(squared_norm, total(alpha))
    losses = dual.loss.paid(dual.costs, shortfall)
    parts = choose(total(alpha) > 0, alpha, dual.costs > 0)
    sizes = losses + abs(scale - total(losses)) * (parts / total(parts))

    is_counted = dual.costs > 0  # a stack is padded with rows of zero cost
    one_more_unit = np.where(is_counted, dual.loss.paid(dual.costs, abs(shortfall) + unit), np.inf)
    median = pick(np.sort(one_more_unit, axis=0), is_counted.sum(axis=0) // 2)
    return Shares(sizes, median, unit)


def gap_by_terms(dual: Dual, alpha: Vector, shortfall: Vector, error: Vector) -> Number:
    """Bound the sum above, given the error of each shortfall.

    Each term is convex in its shortfall, so it is largest at an end of the shortfall's range.
    """
    ends = (dual.loss.slackness(alpha, dual.costs, shortfall + side * error) for side in (-1, 1))
    return total(np.maximum(*ends))
