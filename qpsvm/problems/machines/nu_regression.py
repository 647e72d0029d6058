"""ν-regression (Schölkopf, Smola, Williamson and Bartlett, 2000).

It is support vector regression with ε as a variable that costs ν Σ Cᵢ a unit. In its dual, the
term in ε gives way to the equality Σ (αᵢ + αᵢ*) = ν Σ Cᵢ.
"""

from __future__ import annotations

import math
from typing import Any

from qpsvm.problems.base import BaseProblem
from qpsvm.problems.declaration import INTERCEPT, Declaration, Offset, at_least, at_most
from qpsvm.problems.tasks import REGRESSION


class NuRegressionProblem(BaseProblem):
    """Regression that chooses its own ε: minimise ½‖w‖² + Σ Cᵢ (ξᵢ + νε).

    At most a share ν of the rows, by weight, lies outside the tube.

    Args:
        X, y, C, kernel, sample_weight: As in `RegressionProblem`, but C is finite.
        nu: Above 0, and at most 1.

    >>> NuRegressionProblem([[0.0], [1.0]], [0.0, 2.0], nu=0.2)
    NuRegressionProblem(2 × 1, C=1, nu=0.2, kernel=Linear())
    """

    machine, task = "nu-svr", REGRESSION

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
        super().__init__(X, y, kernel, sample_weight, C=C, nu=nu)

    @staticmethod
    def declare(C: Any, nu: Any) -> Declaration:
        if math.inf == C:
            raise ValueError("ν-regression has no hard margin: give a finite C")
        walls = [at_most(0, cost=C, symbols=("ε", "C")), at_least(0, cost=C, symbols=("-ε", "C"))]
        return Declaration(walls, [INTERCEPT, Offset("epsilon", price=nu * C, symbol="ν Σ Cᵢ")])
