"""The support vector classifier (Cortes and Vapnik, 1995).

    minimise  ½‖w‖² + Σ Cᵢ ξᵢ   subject to  yᵢ f(xᵢ) ≥ 1 - ξᵢ  and  ξ ≥ 0

Its dual is to maximise Σ αᵢ - ½‖Σ αᵢ yᵢ φ(xᵢ)‖², with 0 ≤ αᵢ ≤ Cᵢ and Σ αᵢyᵢ = 0. The equality
comes from b, so it goes when b does.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.numerics.arrays import Vector, positive
from qpsvm.numerics.sums import Sums
from qpsvm.problems.base import BaseProblem, Offsets, as_flag
from qpsvm.problems.dual import Dual
from qpsvm.problems.labels import two_classes
from qpsvm.problems.loss import HardMargin, Hinge, Interval, SquaredHinge
from qpsvm.problems.training_set import TrainingSet


class Problem(BaseProblem):
    """A binary SVM: minimise ½‖w‖² + Σ Cᵢ ξᵢ subject to yᵢ f(xᵢ) ≥ 1 - ξᵢ and ξ ≥ 0.

    A problem never changes; `replace` makes a changed copy.

    Args:
        X: A row for each point: an array, a DataFrame or a SciPy sparse matrix.
        y: Any two labels. The one that sorts last is +1.
        C: The cost of a unit of slack. `math.inf` is the hard margin.
        kernel: `Linear()` by default; a kernel object, or a function (A, B) -> Gram block.
        sample_weight: Row i costs Cᵢ = C · weightᵢ. Zero drops a row, and an integer repeats it.
        squared: Pay Σ Cᵢ ξᵢ² instead.
        intercept: With False, b is fixed at 0.

    Attributes:
        X: A read-only float64 copy of the rows, dense or CSR.
        y: The labels as ±1.
        costs: Cᵢ for each row.
        classes: The user's two labels, for -1 and +1.

    >>> problem = Problem([[0.0], [2.0]], ["no", "yes"], C=10)
    >>> problem.replace(C=1, squared=True)
    Problem(2 × 1, C=1, squared=True, kernel=Linear())
    """

    machine = "svc"
    parameter_names = ("C", "squared", "intercept")

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        C: float = 1.0,
        kernel: Any = None,
        sample_weight: Any = None,
        squared: bool = False,
        intercept: bool = True,
    ) -> None:
        data = TrainingSet.from_input(X, kernel, sample_weight)
        self._state(data, y, C=C, squared=squared, intercept=intercept)

    def _state(self, data: TrainingSet, y: Any, **parameters: Any) -> None:
        self.C = positive(parameters["C"], "C", infinite=True)
        self.squared = as_flag(parameters["squared"], "squared")
        self.intercept = as_flag(parameters["intercept"], "intercept")
        self.hard = math.isinf(self.C)
        self.loss = HardMargin() if self.hard else SquaredHinge() if self.squared else Hinge()
        self.classes, self.y = two_classes(y, data.weights)
        self._finish(data, self.C)

    @property
    def labels(self) -> NDArray[Any]:
        return self.classes[(self.y > 0).astype(np.intp)]

    def best_offsets(self, scores: Vector, b: float | None) -> Offsets:
        if not self.intercept:
            return Offsets(0.0, Interval(0.0, 0.0))
        y, costs = self.y[self.kept], self.costs[self.kept]
        best = self.loss.best_offset(y - scores, y, costs)  # row i is on its margin at this b
        return Offsets(best.middle if b is None else b, best)

    def shortfalls(self, decision: Sums, offsets: Offsets) -> Vector:
        # This is 1 - y·f(x), with f(x) = high + low held to twice float64's precision.
        return (1 - self.y * decision.high) - self.y * decision.low

    def reduce(self, target_shift: float = 0.0) -> Dual:
        # With β = αy, target·β is Σ yᵢ²αᵢ = Σ αᵢ, and a total of 0 says Σ αᵢyᵢ = 0.
        return self._dual(sign=self.y, target=self.y, totals=(0.0,) if self.intercept else ())
