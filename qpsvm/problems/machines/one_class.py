"""The one-class machine (Schölkopf, Platt, Shawe-Taylor, Smola and Williamson, 2001).

    minimise  ½‖w‖² + Σ sᵢ ξᵢ - νWρ   subject to  w·φ(xᵢ) ≥ ρ - ξᵢ  and  ξ ≥ 0

Here sᵢ is row i's weight and W = Σ sᵢ. It separates the rows from the origin of feature space,
and f(x) = w·φ(x) - ρ, so b = -ρ. Its dual is to maximise -½‖Σ αᵢ φ(xᵢ)‖², with 0 ≤ αᵢ ≤ sᵢ and
Σ αᵢ = νW.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Vector
from qpsvm.numerics.stacks import exact_total
from qpsvm.numerics.sums import Sums
from qpsvm.problems.base import BaseProblem, Offsets, as_nu
from qpsvm.problems.dual import Dual
from qpsvm.problems.training_set import TrainingSet

# ρ is lowered by this share, so that rounding does not turn rows on the boundary into outliers.
_BOUNDARY_ROUNDING = 256 * UNIT_ROUNDOFF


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

    machine = "one-class"
    parameter_names = ("nu",)

    def __init__(
        self, X: Any, *, nu: float = 0.5, kernel: Any = None, sample_weight: Any = None
    ) -> None:
        self._state(TrainingSet.from_input(X, kernel, sample_weight), None, nu=nu)

    def _state(self, data: TrainingSet, y: Any, **parameters: Any) -> None:
        self.nu = as_nu(parameters["nu"])
        self.classes, self.y = np.array([-1, 1]), np.ones(data.n_rows)  # outside, and inside
        self._total = self.nu * exact_total(data.weights)  # νW
        self._finish(data, 1.0)

    def best_offsets(self, scores: Vector, b: float | None) -> Offsets:
        # Row i falls short once ρ passes its score, so ρ is a quantile of the scores.
        weights = self.costs[self.data.kept]
        best = self.loss.best_offset(-scores, np.ones(len(scores)), weights, self._total)
        b = best.middle + _BOUNDARY_ROUNDING * abs(best.middle) if b is None else b
        return Offsets(b, best, rho=-b)

    def shortfalls(self, decision: Sums, offsets: Offsets) -> Vector:
        return -decision.high - decision.low

    def offset_term(self, offsets: Offsets) -> float:
        return self._total * offsets.b

    def reduce(self, target_shift: float = 0.0) -> Dual:
        return self._dual(sign=self.y, target=np.zeros(len(self.y)), totals=(self._total,))
