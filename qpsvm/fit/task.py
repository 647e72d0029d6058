"""All that is needed to train one model, and the problems that it is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.fit.subproblems import OneAgainstOne, Subproblem, one_against_rest, weighted_classes
from qpsvm.numerics.arrays import Vector
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.machines.by_name import named_problem, task_of
from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS
from qpsvm.problems.training_set import TrainingSet
from qpsvm.solvers.run import Run


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """A machine on some rows. A class with no weight does not exist."""

    data: TrainingSet
    y: Any
    machine: str  # a name from `MACHINES`
    parameters: dict[str, Any]  # its constructor's keywords
    new_run: Callable[[], Run]
    settings: dict[str, Any] = field(default_factory=dict)  # for `execute`
    # If given, three or more classes go one against the rest, not in pairs, and a row has this
    # weight wherever it is among the rest.
    rest_weights: Vector | None = None
    keeps_notes: bool = False  # the caveats of the solution, if there is only one
    keeps_reach: bool = False  # how far each function may be from the exact optimum's

    def classes_and_subproblems(self) -> tuple[NDArray[Any], Sequence[Subproblem]]:
        task, weights = task_of(self.machine), self.data.weights
        if task is not CLASSIFICATION:
            whole = Subproblem("", np.arange(len(weights)), self.y, weights)
            return np.array([-1, 1] if task is ONE_CLASS else []), [whole]
        classes = weighted_classes(self.y, weights)
        if "constraints" in self.parameters and len(classes) > 2:
            raise ValueError(
                f"constraints are on one function f, and {len(classes)} classes need several: "
                "choose two classes"
            )
        if self.rest_weights is not None and len(classes) > 2:
            return classes, one_against_rest(self.y, classes, weights, self.rest_weights)
        return classes, OneAgainstOne(self.y, classes, weights)

    def problem(self, subproblem: Subproblem) -> BaseProblem:
        part = self.data.reweighted(subproblem.weights)
        part = part if len(subproblem.rows) == part.n_rows else part.subset(subproblem.rows)
        labels = None if subproblem.labels is None else subproblem.labels[subproblem.rows]
        return named_problem(self.machine, part, labels, **self.parameters)

    def with_cost(self, C: Any) -> TrainingTask:
        """None is for a machine that has no C."""
        return self if C is None else replace(self, parameters=self.parameters | {"C": C})
