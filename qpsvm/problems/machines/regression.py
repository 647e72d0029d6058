"""Support vector regression (Vapnik, 1995).

    minimise  ½‖w‖² + Σ Cᵢ ξᵢ   subject to  |yᵢ - f(xᵢ)| ≤ ε + ξᵢ  and  ξ ≥ 0

A row has two constraints, one for each wall of the tube, with multipliers αᵢ for yᵢ above f and
αᵢ* for yᵢ below. With βᵢ = αᵢ - αᵢ*, the dual is to maximise

    Σ yᵢ βᵢ - ε Σ (αᵢ + αᵢ*) - ½‖Σ βᵢ φ(xᵢ)‖²,   with  0 ≤ αᵢ, αᵢ* ≤ Cᵢ  and  Σ βᵢ = 0.
"""

from __future__ import annotations

import math
from typing import Any

from qpsvm.problems.base import BaseProblem
from qpsvm.problems.declaration import INTERCEPT, Declaration, at_least, at_most
from qpsvm.problems.tasks import REGRESSION


class RegressionProblem(BaseProblem):
    """Regression that ignores errors up to ε: minimise ½‖w‖² + Σ Cᵢ max(|yᵢ - f(xᵢ)| - ε, 0).

    Args:
        X, kernel, sample_weight, intercept, huber, l1_ratio, constraints: As in `Problem`.
        y: A number for each row.
        C: The cost of a unit of error beyond the tube. `math.inf` is the hard tube.
        epsilon: The tube's half-width, in the units of y.
        squared: Pay for the squares of those errors. With `epsilon=0` that is ridge regression.
        quantile: With q, a target above the tube costs 2qCᵢ and one below it 2(1 - q)Cᵢ. With
            `epsilon=0`, f then follows the q-quantile of y, or with `squared` its expectile.

    >>> RegressionProblem([[0.0], [1.0]], [0.0, 2.0], epsilon=0.5)
    RegressionProblem(2 × 1, C=1, epsilon=0.5, kernel=Linear())
    """

    machine, task = "svr", REGRESSION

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
        huber: float = 0.0,
        quantile: float = 0.5,
        l1_ratio: float = 0.0,
        constraints: Any = (),
    ) -> None:
        loss = {"epsilon": epsilon, "squared": squared, "huber": huber, "quantile": quantile}
        model = {"intercept": intercept, "l1_ratio": l1_ratio, "constraints": constraints}
        super().__init__(X, y, kernel, sample_weight, C=C, **loss, **model)

    @staticmethod
    def declare(
        C: Any,
        epsilon: Any,
        squared: bool,
        intercept: bool,
        huber: Any,
        quantile: Any,
        l1_ratio: Any,
        constraints: Any,
    ) -> Declaration:
        is_even, loss = 2 * quantile == 1, {"squared": squared, "huber": huber}
        if math.inf == C and (squared or not is_even):
            name = "squared" if squared else "quantile"
            raise ValueError(f"with C = inf there is no slack, so {name} means nothing")
        above, below = ("C", "C") if is_even else ("2qC", "2(1 - q)C")
        walls = [
            at_most(epsilon, cost=2 * quantile * C, symbols=("ε", above), **loss),
            at_least(-epsilon, cost=2 * (1 - quantile) * C, symbols=("-ε", below), **loss),
        ]
        return Declaration(walls, [INTERCEPT] if intercept else [], l1_ratio, constraints)
