"""The one-class machine (Schölkopf, Platt, Shawe-Taylor, Smola and Williamson, 2001).

    minimise  ½‖w‖² + Σ sᵢ ξᵢ - νWρ   subject to  w·φ(xᵢ) ≥ ρ - ξᵢ  and  ξ ≥ 0

Here sᵢ is row i's weight and W = Σ sᵢ. It separates the rows from the origin of feature space,
and f(x) = w·φ(x) - ρ, so b = -ρ. Its dual is to maximise -½‖Σ αᵢ φ(xᵢ)‖², with 0 ≤ αᵢ ≤ sᵢ and
Σ αᵢ = νW.
"""

from __future__ import annotations

from typing import Any

from qpsvm.problems.base import BaseProblem
from qpsvm.problems.declaration import Declaration, Offset, at_least
from qpsvm.problems.tasks import ONE_CLASS


class OneClassProblem(BaseProblem):
    """A region f(x) ≥ 0 that holds most of the rows, for finding outliers and novelties.

    At most a share ν of the rows, by weight, falls outside it. It is meant for kernels such as
    `RBF`: with the linear one the region is a half-space that leaves out the origin.

    Args:
        X, kernel, sample_weight: As in `Problem`.
        nu: Above 0, and at most 1.

    >>> OneClassProblem([[1.0], [2.0]], nu=0.1)
    OneClassProblem(2 × 1, nu=0.1, kernel=Linear())
    """

    machine, task = "one-class", ONE_CLASS

    def __init__(
        self, X: Any, *, nu: float = 0.5, kernel: Any = None, sample_weight: Any = None
    ) -> None:
        super().__init__(X, None, kernel, sample_weight, nu=nu)

    @staticmethod
    def declare(nu: Any) -> Declaration:
        b = Offset("b", price=nu, symbol="νW", negative="rho")
        return Declaration([at_least(0, cost=1, symbols=("ρ", "s"))], [b])
