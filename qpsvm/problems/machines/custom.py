"""Any machine that pays for linear combinations of f, such as the ranking SVM (Joachims, 2002).

minimise  ½‖w‖² + Σ costⱼ ξⱼ   subject to  (A f(X))ⱼ ≥ targetⱼ - ξⱼ  and  ξ ≥ 0
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.declaration import INTERCEPT, Declaration
from qpsvm.problems.dual import Dual
from qpsvm.problems.loss import Loss
from qpsvm.problems.primal import Primal
from qpsvm.problems.tasks import REGRESSION
from qpsvm.problems.training_set import TrainingSet


class CustomProblem(BaseProblem):
    """A machine of your own: minimise ½‖w‖² plus what its `Terms` pay. It predicts f(x).

    In its solution, `alpha`, `slack`, `support`, `free` and `bounded` are about the terms, in the
    order given, and `coef` is about the rows of X.

    Args:
        X, kernel, intercept, l1_ratio, constraints: As in `Problem`.
        terms: A list of `Terms`.

    >>> import qpsvm
    >>> ranking = qpsvm.Terms([[-1, 1]], 1.0, cost=10)  # row 1 should score 1 above row 0
    >>> problem = CustomProblem([[0.0], [2.0]], [ranking], intercept=False)
    >>> qpsvm.solve(problem).w.round(6).tolist()
    [0.5]
    """

    machine, task = "custom", REGRESSION
    variables_per_row, target_shift, decision_unit = 1, 0.0, 0.0

    def __init__(
        self,
        X: Any,
        terms: Any,
        *,
        kernel: Any = None,
        intercept: bool = True,
        l1_ratio: float = 0.0,
        constraints: Any = (),
    ) -> None:
        added = {"l1_ratio": l1_ratio, "constraints": constraints}
        super().__init__(X, None, kernel, None, terms=terms, intercept=intercept, **added)

    @staticmethod
    def declare(terms: Any, intercept: bool, l1_ratio: float, constraints: Any) -> Declaration:
        if not any(group.cost.any() for group in terms):
            raise ValueError("a CustomProblem needs at least one term of positive cost")
        return Declaration([], [INTERCEPT] if intercept else [], l1_ratio, constraints, terms)

    def _state(self, data: TrainingSet, y: Any, parameters: dict[str, Any]) -> None:
        """The rows have no labels, since the terms hold the targets."""
        super()._state(data, np.zeros(data.n_rows), parameters)

    def _check_data(self) -> None:
        self.costs = np.concatenate([group.cost for group in self.declaration.custom_terms])
        for group in self.declaration.custom_terms:
            if group.A.shape[1] != self.data.n_rows:
                raise ValueError(
                    f"the A of Terms needs a column for each of X's {self.data.n_rows} rows, "
                    f"not {group.A.shape[1]}"
                )

    @property
    def hard(self) -> bool:
        return self.primal.loss.has_hard

    @cached_property
    def term_combinations(self) -> Any:
        return sparse.vstack([group.A for group in self.declaration.custom_terms], format="csr")

    @cached_property
    def primal(self) -> Primal:
        groups = self.declaration.custom_terms
        target = np.concatenate([group.target for group in groups])
        loss = Loss.joined(*(Loss(group.cost, group.squared, group.huber) for group in groups))
        sign, offsets = np.ones(len(target)), tuple(self.declaration.offsets)
        return Primal(sign, target, 0 * target, loss, offsets)

    @cached_property
    def dual(self) -> Dual:
        """The part of the dual that belongs to the terms, without the constraints."""
        return self.with_all_terms.dual.on_rows(np.arange(len(self.primal.sign)))

    def row_coef(self, alpha: Vector) -> Vector:
        return self.without_constraints(alpha) @ self.term_combinations
