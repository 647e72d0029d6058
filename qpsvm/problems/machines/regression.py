"""Support vector regression (Vapnik, 1995), and its ν form (Schölkopf et al., 2000).

    minimise  ½‖w‖² + Σ Cᵢ ξᵢ   subject to  |yᵢ - f(xᵢ)| ≤ ε + ξᵢ  and  ξ ≥ 0

A row has two constraints, one for each wall of the tube, with multipliers αᵢ for yᵢ above f and
αᵢ* for yᵢ below. With βᵢ = αᵢ - αᵢ*, the dual is to maximise

    Σ yᵢ βᵢ - ε Σ (αᵢ + αᵢ*) - ½‖Σ βᵢ φ(xᵢ)‖²,   with  0 ≤ αᵢ, αᵢ* ≤ Cᵢ  and  Σ βᵢ = 0.

The ν form makes ε a variable that costs ν Σ Cᵢ a unit. In its dual, the term in ε gives way to
the equality Σ (αᵢ + αᵢ*) = ν Σ Cᵢ.
"""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from qpsvm.numerics.arrays import Vector, as_vector, positive
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.stacks import exact_total
from qpsvm.numerics.sums import Sums, two_sum
from qpsvm.problems.base import BaseProblem, Offsets, as_flag, as_nu
from qpsvm.problems.dual import Dual
from qpsvm.problems.loss import Hinge, Interval, SquaredHinge
from qpsvm.problems.training_set import TrainingSet

_WALLS = np.array([1.0, -1.0])  # the signs of α and α*
_LARGEST_TARGET = 1e150  # the objective holds squares of the targets


class _Tube(BaseProblem):
    """What both forms share: real targets, and a constraint for each wall of the tube."""

    variables_per_row = 2

    @cached_property
    def target_shift(self) -> float:
        if not self.intercept:
            return 0.0
        return float(np.quantile(self.y[self.data.kept], 0.5, method="lower"))

    def shortfalls(self, decision: Sums, offsets: Offsets) -> Vector:
        residual, lost = two_sum(self.y, -decision.high)
        beyond_wall = np.outer(residual, _WALLS) - offsets.epsilon
        return (beyond_wall + np.outer(lost, _WALLS) - np.outer(decision.low, _WALLS)).ravel()


class RegressionProblem(_Tube):
    """Regression that ignores errors up to ε: minimise ½‖w‖² + Σ Cᵢ max(|yᵢ - f(xᵢ)| - ε, 0).

    Args:
        X, kernel, sample_weight, intercept: As in `Problem`.
        y: A number for each row.
        C: The cost of a unit of error beyond the tube; finite.
        epsilon: The tube's half-width, in the units of y.
        squared: Pay for the squares of those errors. With `epsilon=0` that is ridge regression.

    >>> RegressionProblem([[0.0], [1.0]], [0.0, 2.0], epsilon=0.5)
    RegressionProblem(2 × 1, C=1, epsilon=0.5, kernel=Linear())
    """

    machine = "svr"
    parameter_names = ("C", "epsilon", "squared", "intercept")

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = None,
        sample_weight: Any = None,
        squared: bool = False,
        intercept: bool = True,
    ) -> None:
        data = TrainingSet.from_input(X, kernel, sample_weight)
        self._state(data, y, C=C, epsilon=epsilon, squared=squared, intercept=intercept)

    def _state(self, data: TrainingSet, y: Any, **parameters: Any) -> None:
        self.C, epsilon = _as_cost(parameters["C"]), parameters["epsilon"]
        if not (isinstance(epsilon, Real) and 0 <= float(epsilon) < math.inf):
            raise ValueError(f"epsilon must be zero or a positive number, not {epsilon!r}")
        self.epsilon = float(epsilon)
        self.squared = as_flag(parameters["squared"], "squared")
        self.intercept = as_flag(parameters["intercept"], "intercept")
        self.loss = SquaredHinge() if self.squared else Hinge()
        self.y = _as_targets(y, data)
        self._finish(data, self.C)

    def best_offsets(self, scores: Vector, b: float | None) -> Offsets:
        if not self.intercept:
            return Offsets(0.0, Interval(0.0, 0.0), epsilon=self.epsilon)
        residuals, costs = self.y[self.data.kept] - scores, self.costs[self.data.kept]
        walls = np.tile(_WALLS, len(scores))
        kinks = residuals.repeat(2) - walls * self.epsilon  # a row is on a wall at this b
        best = self.loss.best_offset(kinks, walls, costs.repeat(2))
        return Offsets(best.middle if b is None else b, best, epsilon=self.epsilon)

    def reduce(self, target_shift: float = 0.0) -> Dual:
        walls = np.tile(_WALLS, len(self.y))
        target = (self.y - target_shift).repeat(2) - walls * self.epsilon
        return self._dual(walls, target, totals=(0.0,) if self.intercept else ())


class NuRegressionProblem(_Tube):
    """Regression that chooses its own ε: minimise ½‖w‖² + Σ Cᵢ (ξᵢ + νε).

    At most a share ν of the rows, by weight, lies outside the tube.

    Args:
        X, y, C, kernel, sample_weight: As in `RegressionProblem`.
        nu: Above 0, and at most 1.

    >>> NuRegressionProblem([[0.0], [1.0]], [0.0, 2.0], nu=0.2)
    NuRegressionProblem(2 × 1, C=1, nu=0.2, kernel=Linear())
    """

    machine = "nu-svr"
    parameter_names = ("C", "nu")

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        C: float = 1.0,
        nu: float = 0.5,
        kernel: Any = None,
        sample_weight: Any = None,
    ) -> None:
        self._state(TrainingSet.from_input(X, kernel, sample_weight), y, C=C, nu=nu)

    def _state(self, data: TrainingSet, y: Any, **parameters: Any) -> None:
        self.C, self.nu = _as_cost(parameters["C"]), as_nu(parameters["nu"])
        self.y = _as_targets(y, data)
        self._price_of_epsilon = self.nu * exact_total(self.C * data.weights)  # ν Σ Cᵢ
        self._finish(data, self.C)

    def best_offsets(self, scores: Vector, b: float | None) -> Offsets:
        residuals, costs = self.y[self.data.kept] - scores, self.costs[self.data.kept]
        ones, price = np.ones(len(costs)), self._price_of_epsilon
        # P falls into a part for each wall: one depends on b + ε alone, the other on b - ε.
        above = self.loss.best_offset(residuals, ones, costs, price / 2)
        below = self.loss.best_offset(residuals, -ones, costs, -price / 2)
        best = Interval((above.low + below.low) / 2, (above.high + below.high) / 2)
        b = best.middle if b is None else b
        # Row i leaves the tube once ε falls below its error, so ε is a quantile of the errors.
        widths = self.loss.best_offset(abs(residuals - b), ones, costs, price)
        return Offsets(b, best, epsilon=Interval(max(widths.low, 0.0), widths.high).middle)

    def offset_term(self, offsets: Offsets) -> float:
        assert offsets.epsilon is not None
        return self._price_of_epsilon * offsets.epsilon

    def reduce(self, target_shift: float = 0.0) -> Dual:
        walls, half = np.tile(_WALLS, len(self.y)), self._price_of_epsilon / 2
        return self._dual(walls, (self.y - target_shift).repeat(2), totals=(half, -half))


def _as_cost(C: Any) -> float:
    if math.inf == C:
        raise ValueError("regression has no hard margin: give a finite C")
    return positive(C, "C")


def _as_targets(y: Any, data: TrainingSet) -> Vector:
    targets = as_vector(y, "y", data.n_rows)
    if abs(targets).max(initial=0.0) > _LARGEST_TARGET:
        raise ValueError("the squares of the targets overflow float64: scale y down")
    return targets
