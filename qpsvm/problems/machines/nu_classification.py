"""The ν classifier (Schölkopf, Smola, Williamson and Bartlett, 2000).

    minimise  ½‖w‖² + Σ sᵢ ξᵢ - νWρ   subject to  yᵢ f(xᵢ) ≥ ρ - ξᵢ  and  ξ ≥ 0

Here sᵢ is row i's weight and W = Σ sᵢ. Its dual is to maximise -½‖Σ αᵢ yᵢ φ(xᵢ)‖², with
0 ≤ αᵢ ≤ sᵢ and Σ αᵢ = νW / 2 in each class. Dividing f by ρ gives the classifier with C = 1 / ρ.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Vector
from qpsvm.numerics.stacks import exact_total
from qpsvm.numerics.sums import Sums
from qpsvm.problems.base import BaseProblem, Offsets, as_nu
from qpsvm.problems.dual import Dual
from qpsvm.problems.labels import two_classes
from qpsvm.problems.loss import Interval
from qpsvm.problems.training_set import TrainingSet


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

    machine = "nu-svc"
    parameter_names = ("nu",)

    def __init__(
        self, X: Any, y: Any, *, nu: float = 0.5, kernel: Any = None, sample_weight: Any = None
    ) -> None:
        self._state(TrainingSet.from_input(X, kernel, sample_weight), y, nu=nu)

    def _state(self, data: TrainingSet, y: Any, **parameters: Any) -> None:
        self.nu = as_nu(parameters["nu"])
        self.classes, self.y = two_classes(y, data.weights)
        total_weight = exact_total(data.weights)
        lighter = min(exact_total(data.weights[self.y == sign]) for sign in (-1, 1))
        largest = 2 * lighter / total_weight
        if self.nu > largest * (1 + 4 * UNIT_ROUNDOFF):
            raise ValueError(
                f"nu = {self.nu:g} is too large for these classes: it can be at most {largest!r}, "
                "twice the smaller class's share of the weight"
            )
        self._class_total = min(self.nu * total_weight / 2, lighter)  # νW / 2
        self._finish(data, 1.0)

    @property
    def labels(self) -> NDArray[Any]:
        return self.classes[(self.y > 0).astype(np.intp)]

    def best_offsets(self, scores: Vector, b: float | None) -> Offsets:
        y, weights, total = self.y[self.data.kept], self.costs[self.data.kept], self._class_total
        # P falls into a part for each class: one depends on b - ρ alone, the other on b + ρ.
        plus, minus = (
            self.loss.best_offset(
                -scores[y == sign], y[y == sign], weights[y == sign], sign * total
            )
            for sign in (1, -1)
        )
        best = Interval((plus.low + minus.low) / 2, (plus.high + minus.high) / 2)
        b = (plus.middle + minus.middle) / 2 if b is None else b
        # Row i falls short once ρ passes its margin, so ρ is a quantile of the margins.
        rho = self.loss.best_offset(y * (scores + b), -np.ones(len(y)), weights, -2 * total)
        return Offsets(b, best, rho=rho.middle)

    def shortfalls(self, decision: Sums, offsets: Offsets) -> Vector:
        assert offsets.rho is not None
        return (offsets.rho - self.y * decision.high) - self.y * decision.low

    def offset_term(self, offsets: Offsets) -> float:
        assert offsets.rho is not None
        return -2 * self._class_total * offsets.rho

    def reduce(self, target_shift: float = 0.0) -> Dual:
        totals = self._class_total, -self._class_total
        return self._dual(sign=self.y, target=np.zeros(len(self.y)), totals=totals)
