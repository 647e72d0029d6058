"""Keep a few rows from hiding the error in all the others.

The gap is relative to S. A target of 1e12, or a row of weight 1e13, may add to S a loss that no
model can remove. Any model then has a tiny gap, however badly it fits the ordinary rows.

Where that happens, the gap is also held against a scale in which no row counts for more than an
ordinary one. P - D would have lost its digits by then, so it is summed term by term instead:

    P - D = ½‖w - Σ βᵢ φ(xᵢ)‖² + Σ (what complementary slackness wants to be zero).

Every term is zero at the optimum, also that of an extreme row, and none is negative.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qpsvm.certificate.kkt import slackness
from qpsvm.numerics.arrays import Indices, Vector
from qpsvm.numerics.stacks import OUTLIER_LEAP, Number, choose, largest_ordinary, ratio, total
from qpsvm.problems.dual import Dual
from qpsvm.problems.loss import Loss
from qpsvm.problems.primal import sum_by_row

# S may be this many times the capped sum before a few rows are said to dominate it.
_MOST_DILUTION = 10


class Shares(NamedTuple):
    """How S is spread over the terms."""

    sizes: Vector  # they sum to S
    capped: Vector  # the same, if no term counted for more than an ordinary one can
    unit: Number  # the size of the decision values that matter

    @property
    def undiluted_scale(self) -> Number:
        """What the gap is also held against, wherever that is below S."""
        return _MOST_DILUTION * total(self.capped)


def shares_of(
    loss: Loss, unit: Number, alpha: Vector, shortfall: Vector, squared_norm: Number, scale: Number
) -> Shares | None:
    """Give each term its own loss, and of the rest of S a part in proportion to its α.

    A term is extreme if what it would pay for one more unit of error is an outlier among the terms,
    whether for its cost or for its shortfall. Return None if no term is. Where no target sets
    the `unit`, it is 0, and the margin ρ takes its place.
    """
    unit = unit or ratio(squared_norm, total(alpha))
    stakes = loss.paid(abs(shortfall) + unit)
    if stakes.max() <= OUTLIER_LEAP * stakes.min():
        return None
    most = largest_ordinary(stakes)
    if not (stakes > most).any():
        return None
    parts = choose(total(alpha) > 0, alpha, stakes > 0)
    losses, parts = loss.paid(shortfall), parts / total(parts)
    norms = parts * (squared_norm / 2)
    losses = losses + parts * abs(scale - squared_norm / 2 - total(losses))  # the price of ε
    # Heavy rows may rightly make w long, so their part of ‖w‖² is capped only by their own cost.
    own_most = np.where(loss.is_hard, np.inf, loss.paid(unit + 0 * alpha))
    return Shares(losses + norms, np.minimum(losses, most) + np.minimum(norms, own_most), unit)


def undiluted_gap(
    dual: Dual,
    alpha: Vector,
    shortfall: Vector,
    error: Vector | float,
    squared_norm: Number,
    scale: Number,
    gap_in_w: float = 0.0,
    imbalance: Number = 0.0,
) -> Number | None:
    """Bound the sum above as a share of the undiluted scale, or return None if S will do.

    Each term is convex in its shortfall, so it is largest at an end of the shortfall's range. An
    imbalance in α is worth its size for each unit that the offsets may yet move.
    """
    shares = shares_of(dual.loss, dual.target_scale, alpha, shortfall, squared_norm, scale)
    if shares is None or not np.any(is_diluted := shares.undiluted_scale < scale):
        return None
    ends = (slackness(dual.loss, alpha, shortfall + side * error) for side in (-1, 1))
    gap = total(np.maximum(*ends)) + gap_in_w + imbalance * shares.unit
    return choose(is_diluted, ratio(gap, shares.undiluted_scale), 0.0)


def dominant_rows(
    dual: Dual, alpha: Vector, shortfall: Vector, squared_norm: float, scale: float
) -> Indices:
    """Return the fewest rows without which S is not diluted, the largest first."""
    shares = shares_of(dual.loss, dual.target_scale, alpha, shortfall, squared_norm, scale)
    assert shares is not None
    sizes = sum_by_row(shares.sizes, dual.n_rows)
    order = np.argsort(-sizes, kind="stable")
    # What is left of S once each row and those before it are taken out:
    left = np.append(np.cumsum(sizes[order][::-1])[-2::-1], 0.0)
    return order[: 1 + np.argmax(left <= shares.undiluted_scale)]
