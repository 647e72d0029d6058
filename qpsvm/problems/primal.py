"""A declaration on data: every term of every row, as arrays. The certificate takes P from here.

The terms of a row lie side by side. Each has the shortfall

    s = margin + sign·(level - f(x)),   plus ρ or less ε where that is a variable.

For a classifier that is 1 - y·f(x). For the upper wall of a tube it is y - f(x) - ε.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Vector
from qpsvm.numerics.error_free import two_sum
from qpsvm.numerics.stacks import choose, exact_total, larger
from qpsvm.numerics.sums import Sums
from qpsvm.pickling import Pickled, pickled_by_name
from qpsvm.problems.declaration import Declaration, Offset
from qpsvm.problems.loss import Interval, Loss
from qpsvm.problems.tasks import REGRESSION, Task

# -b is lowered by this share, so that rounding does not turn rows on the boundary into outliers.
_BOUNDARY_ROUNDING = 256 * UNIT_ROUNDOFF


@pickled_by_name
class Offsets(NamedTuple):
    """The values of the offsets, or None for one that the machine lacks."""

    b: float
    b_interval: Interval  # the intercepts that are best for this w
    rho: float | None = None
    epsilon: float | None = None


def sum_by_row(values: Any, n_rows: int) -> Any:
    """Return, for each row, the sum of its terms' values."""
    count = len(values) // n_rows
    return sum((values[term::count] for term in range(1, count)), start=values[::count])


def for_each_term(values: Any, n_terms: int) -> Any:
    """Return, for each term, its row's value."""
    return values if len(values) == n_terms else values.repeat(n_terms // len(values), 0)


@dataclass(frozen=True, eq=False)
class Primal(Pickled):
    sign: Vector
    level: Vector
    margin: Vector
    loss: Loss
    offsets: tuple[Offset, ...]  # with their prices over all the rows

    @classmethod
    def declared(
        cls,
        declaration: Declaration,
        task: Task,
        y: Vector,
        weights: Vector,
        add_up: Callable[[Any], Any] = exact_total,
    ) -> Primal:
        """Apply a declaration to each row. Fractions work too, with `sum` to add them up."""
        terms, (orientation, level) = declaration.terms, task.orientation_and_level(y)
        has_weight = weights > 0
        nonzero_weights = np.where(has_weight, weights, 1)

        def side_by_side(columns: list[Any]) -> Vector:
            if len(columns) == 1:
                return columns[0]
            return np.stack(columns, axis=1).reshape(-1, *y.shape[1:])

        sign = side_by_side([term.side * orientation for term in terms])
        margin = side_by_side([np.full_like(y, term.side * term.bound) for term in terms])
        loss = Loss(
            side_by_side([np.where(has_weight, t.cost * nonzero_weights, 0) for t in terms]),
            side_by_side([np.full(y.shape, term.squared) for term in terms]),
            side_by_side([np.full_like(y, term.huber) for term in terms]),
            task is not REGRESSION and all(t.is_hard and t.side == t.bound == 1 for t in terms),
        )
        offsets = []
        for offset in declaration.offsets:
            price = offset.price and offset.price * add_up(weights)
            # Half of it falls on each sign, and rounding must not exceed that.
            for side in (1, -1) if offset.strictness else ():
                most = 2 * add_up(np.where(sign == side, loss.upper, 0))
                price = choose(price > most, most, larger(price, -most))
            offsets.append(replace(offset, price=price))
        return cls(sign, side_by_side([level] * len(terms)), margin, loss, tuple(offsets))

    def of(self, terms: Indices) -> Primal:
        """Return the primal with only these terms."""
        if len(terms) == len(self.sign):
            return self
        arrays = self.sign[terms], self.level[terms], self.margin[terms]
        return Primal(*arrays, self.loss.of(terms), self.offsets)

    def kinks(self, scores: Vector) -> Vector:
        """Return, for each term, the b at which it is just met, given each row's w·φ(x)."""
        return (self.level - for_each_term(scores, len(self.sign))) + self.sign * self.margin

    def best_offsets(self, scores: Vector, b: float | None) -> Offsets:
        """Return the offsets with the least P, given each row's score and perhaps b."""
        if not self.offsets:
            return Offsets(0.0, Interval(0.0, 0.0))
        kinks, intercept = self.kinks(scores), self.offsets[0]
        if len(self.offsets) == 2:
            return self._with_second_offset(kinks, b)
        best = self.loss.best_offset(kinks, self.sign, intercept.price)
        if intercept.negative is None:
            return Offsets(best.middle if b is None else b, best)
        b = best.middle + _BOUNDARY_ROUNDING * abs(best.middle) if b is None else b
        return Offsets(b, best, **{intercept.negative: -b})

    def _with_second_offset(self, kinks: Vector, b: float | None) -> Offsets:
        # P falls into a part for each sign: one depends on b - ρ alone, and the other on b + ρ.
        plus, minus = (
            self.loss.of(terms).best_offset(kinks[terms], self.sign[terms], total)
            for terms, total in zip(
                (self.sign > 0, self.sign < 0), totals_of(self.offsets), strict=True
            )
        )
        best = Interval((plus.low + minus.low) / 2, (plus.high + minus.high) / 2)
        b = (plus.middle + minus.middle) / 2 if b is None else b
        # With b fixed, the other offset is found in the same way. It moves all shortfalls alike.
        second = self.offsets[1]
        sign = np.full(len(kinks), -float(second.strictness))
        values = self.loss.best_offset(sign * self.sign * (kinks - b), sign, second.price)
        if second.name == "epsilon":  # a tube has no negative width
            values = Interval(max(values.low, 0.0), max(values.high, 0.0))
        return Offsets(b, best, **{second.name: values.middle})

    def margins(self, offsets: Offsets) -> Vector:
        """Return each term's margin, with ρ or ε in it."""
        moves = (o.strictness * getattr(offsets, o.name) for o in self.offsets if o.strictness)
        return sum(moves, start=self.margin)

    def shortfalls(self, decision: Sums, offsets: Offsets) -> Vector:
        """Return each term's shortfall, given f(x) = high + low on each row.

        The large parts cancel first, so the error is a few roundings of the result and of `low`.
        """
        high, low = (for_each_term(part, len(self.sign)) for part in decision[:2])
        residual, lost = two_sum(self.level, -high)
        return (self.margins(offsets) + self.sign * residual) + self.sign * (lost - low)

    def offset_term(self, offsets: Offsets) -> float:
        """Return the part of P that is linear in the offsets."""
        return sum(o.price * getattr(offsets, o.name) for o in self.offsets if np.any(o.price))


def totals_of(offsets: tuple[Offset, ...]) -> tuple[Any, ...]:
    """Return what the dual's equalities make Σβ: over all variables, or over those of each sign.

    P must not change with an offset at the optimum. For b that says Σβ = its price, and for the
    other offset that Σα = ∓ its price. Their half sum and half difference each have one sign only.
    """
    if len(offsets) < 2:
        return tuple(offset.price for offset in offsets)
    beta_sum, alpha_sum = offsets[0].price, -offsets[1].strictness * offsets[1].price
    return (beta_sum + alpha_sum) / 2, (beta_sum - alpha_sum) / 2
