"""The support vector classifier (Cortes and Vapnik, 1995).

    minimise  ½‖w‖² + Σ Cᵢ ξᵢ   subject to  yᵢ f(xᵢ) ≥ 1 - ξᵢ  and  ξ ≥ 0

Its dual is to maximise Σ αᵢ - ½‖Σ αᵢ yᵢ φ(xᵢ)‖², with 0 ≤ αᵢ ≤ Cᵢ and Σ αᵢyᵢ = 0. The equality
comes from b, so it goes when b does.
"""

from __future__ import annotations

import math
from typing import Any

from qpsvm.problems.base import BaseProblem
from qpsvm.problems.declaration import INTERCEPT, Declaration, at_least, at_most
from qpsvm.problems.tasks import CLASSIFICATION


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
        huber: With δ > 0, a slack pays ξ² / 2δ up to δ and ξ - δ/2 beyond, which is smooth.
        pinball: With τ > 0, each row also pays τCᵢ for each unit by which yᵢ f(xᵢ) exceeds 1.
        l1_ratio: With λ > 0, λ‖w‖₁ + ½(1 - λ)‖w‖² replaces ½‖w‖², and some weights are exactly 0.
            It needs the linear kernel or a `FeatureMap`.
        constraints: A list of `WeightConstraint` and `ValueConstraint` that the model must meet.

    Attributes:
        X: A read-only float64 copy of the rows, dense or CSR.
        y: The labels as ±1.
        costs: Cᵢ for each row.
        classes: The user's two labels, for -1 and +1.

    >>> problem = Problem([[0.0], [2.0]], ["no", "yes"], C=10)
    >>> problem.replace(C=1, squared=True)
    Problem(2 × 1, C=1, squared=True, kernel=Linear())
    """

    machine, task = "svc", CLASSIFICATION
    C: float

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
        huber: float = 0.0,
        pinball: float = 0.0,
        l1_ratio: float = 0.0,
        constraints: Any = (),
    ) -> None:
        loss = {"squared": squared, "huber": huber, "pinball": pinball}
        model = {"intercept": intercept, "l1_ratio": l1_ratio, "constraints": constraints}
        super().__init__(X, y, kernel, sample_weight, C=C, **loss, **model)

    @staticmethod
    def declare(
        C: Any,
        squared: bool,
        intercept: bool,
        huber: Any,
        pinball: Any,
        l1_ratio: Any,
        constraints: Any,
    ) -> Declaration:
        if pinball and math.inf == C:
            raise ValueError("with C = inf there is no slack, so pinball means nothing")
        loss = {"squared": squared, "huber": huber}
        terms = [at_least(1, cost=C, symbols=("1", "C"), **loss)]
        if pinball:
            terms.append(at_most(1, cost=pinball * C, symbols=("1", "τC"), **loss))
        return Declaration(terms, [INTERCEPT] if intercept else [], l1_ratio, constraints)
