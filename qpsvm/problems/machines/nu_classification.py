"""The ν classifier (Schölkopf, Smola, Williamson and Bartlett, 2000).

    minimise  ½‖w‖² + Σ sᵢ ξᵢ - νWρ   subject to  yᵢ f(xᵢ) ≥ ρ - ξᵢ  and  ξ ≥ 0

Here sᵢ is row i's weight and W = Σ sᵢ. Its dual is to maximise -½‖Σ αᵢ yᵢ φ(xᵢ)‖², with
0 ≤ αᵢ ≤ sᵢ and Σ αᵢ = νW / 2 in each class. Dividing f by ρ gives the classifier with C = 1 / ρ.
"""

from __future__ import annotations

from typing import Any

from qpsvm.numerics.arrays import UNIT_ROUNDOFF
from qpsvm.numerics.stacks import exact_total
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.declaration import INTERCEPT, Declaration, Offset, at_least
from qpsvm.problems.parameters import NuTooLargeError
from qpsvm.problems.tasks import CLASSIFICATION


class NuProblem(BaseProblem):
    """A binary SVM whose margin ρ is a variable, with ν in place of C.

    At most a share ν of the rows, by weight, falls inside the margin, and at least that share are
    support vectors. The decision function is f / ρ, as in LIBSVM.

    Args:
        X, y, kernel, sample_weight: As in `Problem`.
        nu: Above 0, and at most twice the smaller class's share of the weight.

    >>> NuProblem([[0.0], [1.0], [2.0]], [0, 0, 1], nu=0.5)
    NuProblem(3 × 1, nu=0.5, kernel=Linear())
    """

    machine, task = "nu-svc", CLASSIFICATION
    nu: float

    def __init__(
        self, X: Any, y: Any, *, nu: float = 0.5, kernel: Any = None, sample_weight: Any = None
    ) -> None:
        super().__init__(X, y, kernel, sample_weight, nu=nu)

    @staticmethod
    def declare(nu: Any) -> Declaration:
        rho = Offset("rho", price=-nu, symbol="νW")
        return Declaration([at_least(0, cost=1, symbols=("ρ", "s"))], [INTERCEPT, rho])

    def _check_data(self) -> None:
        lighter = min(exact_total(self.sample_weight[self.y == sign]) for sign in (-1, 1))
        largest = 2 * lighter / exact_total(self.sample_weight)
        if self.nu > largest * (1 + 4 * UNIT_ROUNDOFF):
            raise NuTooLargeError(
                f"nu = {self.nu:g} is too large for these classes: it can be at most {largest!r}, "
                "twice the smaller class's share of the weight"
            )
