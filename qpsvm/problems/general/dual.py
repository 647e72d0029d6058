"""The dual of a general problem. Each term has a row of its own, with a direction a and a factor e.

    minimise  Ω(w) + Σ h(sign·(target - a·w - e·b)),    Ω(w) = λ‖w‖₁ + ½(1 - λ)‖w‖²
    maximise  target·β - ½ Σ ridge·α² - Ω*(Σ βa)         subject to  0 ≤ α ≤ upper,  Σ βe = 0

The conjugate is Ω*(v) = ‖soft(v, λ)‖² / 2(1 - λ). With λ = 1 it is 0, but needs ‖v‖∞ ≤ 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from qpsvm.kernels.definitions import Linear
from qpsvm.numerics.arrays import (
    Indices,
    Matrix,
    Vector,
    as_features,
    dense,
    squared_norms,
    summed_by,
)
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.constraints import EQUALITY_ROUNDING, Constraints, Group
from qpsvm.problems.dual import Dual
from qpsvm.problems.loss import Interval, Loss

_FEW_FEATURES = 200  # up to here an identity matrix may as well be dense


@dataclass(frozen=True, eq=False)
class FactorConstraints(Constraints):
    """The box, and with an intercept the equality Σ βe = 0."""

    factor: Vector

    @cached_property
    def indicators(self) -> Matrix:
        return np.tile(self.factor, (len(self.groups), 1))

    def nearest_feasible(self, alpha: Vector) -> Vector:
        """Return α clipped to its box, with the heavier side of the equality scaled down."""
        alpha = np.minimum(np.clip(alpha, 0.0, 1e299), self.upper)
        parts = self.sign * self.factor * alpha
        plus, minus = parts[parts > 0].sum(), -parts[parts < 0].sum()
        if abs(plus - minus) > EQUALITY_ROUNDING * (plus + minus):
            alpha[parts > 0 if plus > minus else parts < 0] *= min(plus, minus) / max(plus, minus)
        return alpha

    def rebalance(self, alpha: Vector) -> Vector:
        return self.nearest_feasible(alpha)


@dataclass(frozen=True, eq=False, kw_only=True)
class GeneralDual(Dual):
    """`gram` and `features` hold the directions a. `factor` is e, and `curvature` is 1 - λ."""

    l1_ratio: float  # λ
    unit: float  # the size of the decision values that matter

    @property
    def target_scale(self) -> float:
        return self.unit

    @property
    def sums_to_zero(self) -> bool:
        """A constraint may be on w itself, so the origin of φ is never taken to be free."""
        return False

    @cached_property
    def constraints(self) -> Constraints:
        groups = tuple(Group(slice(None), total) for total in self.totals)
        return FactorConstraints(self.sign, self.upper, groups, self.factor)

    def on_rows(self, rows: Indices) -> GeneralDual:
        part = super().on_rows(rows)
        assert isinstance(part, GeneralDual)
        return self if part is self else replace(part, factor=self.factor[rows])

    def best_multipliers(self, scores: Vector) -> list[Interval]:
        kinks = self.target - scores
        return [best_intercept(self.loss, kinks, self.sign, self.factor) for _ in self.totals]

    def weights_from(self, v: Vector) -> Vector:
        """Return the w that belongs to v = Σ βa. With λ = 1, v does not decide it, and it is 0."""
        return soft_threshold(v, self.l1_ratio) / (self.curvature or math.inf)

    @cached_property
    def column_sizes(self) -> Vector:
        """The root mean square of each feature, over the rows. An empty column has 1."""
        X = self.features
        if sparse.issparse(X):
            squares = summed_by(X.indices, X.data**2, X.shape[1])
        else:
            squares = squared_norms(X.T)
        return np.where(squares > 0, np.sqrt(squares / self.n_rows), 1.0)

    def with_penalty_as_terms(self, sizes: Vector | float = 1.0) -> GeneralDual:
        """Return the same problem with λ|wₖ| as two hinges, which ask for wₖ ≥ 0 and wₖ ≤ 0.

        Those terms come last, side by side. Their rows are multiplied by `sizes`.
        """
        if self.l1_ratio == 0:
            return self
        d = self.features.shape[1]
        sizes, zeros = np.repeat(np.broadcast_to(sizes, d), 2), np.zeros(2 * d)
        rows = sparse.csr_array((sizes, np.arange(d).repeat(2), np.arange(2 * d + 1)))
        if sparse.issparse(self.features) or d > max(_FEW_FEATURES, self.n_rows):
            features = as_features(sparse.vstack([sparse.csr_array(self.features), rows]))
        else:
            features = np.vstack([self.features, dense(rows)])
        return replace(
            self,
            gram=Linear()._gram(features, features),
            features=features,
            sign=np.append(self.sign, np.tile([1.0, -1.0], d)),
            target=np.append(self.target, zeros),
            loss=Loss.joined(self.loss, Loss(self.l1_ratio / sizes)),
            factor=np.append(self.factor, zeros),
            l1_ratio=0.0,
        )


def soft_threshold(v: Vector, threshold: Vector | float) -> Vector:
    """Move each entry toward 0 by `threshold`, and stop there."""
    return v - np.clip(v, -threshold, threshold)


def best_intercept(loss: Loss, kinks: Vector, sign: Vector, factor: Vector) -> Interval:
    """Return the b with the least loss for the shortfalls sign·(kinks - factor·b).

    Such a term is an ordinary one with its kink at kinks / factor, and a steeper or flatter loss.
    """
    moves = np.flatnonzero(factor)
    if len(moves) == 0:
        return Interval(-math.inf, math.inf)
    e = factor[moves]
    steeper = loss.of(moves).in_units_of(abs(e))
    return steeper.best_offset(kinks[moves] / e, sign[moves] * np.sign(e))
