"""From an answer to a problem, to the model that predicts with it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qpsvm.kernels.definitions import Precomputed
from qpsvm.numerics.arrays import Vector
from qpsvm.problems.base import BaseProblem
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import Model


def function_of(
    problem: BaseProblem, coef: Vector, w: Vector | None, b: float, rho: float | None
) -> DecisionFunction:
    """Return the decision function on the training rows. The ν classifier's is divided by ρ."""
    divisor = problem.output_divisor(rho)
    support, columns = np.flatnonzero(coef), problem.data.columns
    if w is not None:
        w = w / divisor
        if columns is not None and len(w) < columns.width:
            w = columns.sparse_weights(w)
    return DecisionFunction(support, coef[support] / divisor, b / divisor, w)


def model_of(problem: BaseProblem, function: DecisionFunction) -> Model:
    """Return the model of that one function, with a copy of its support vectors."""
    vectors = None
    if not isinstance(problem.kernel, Precomputed):
        vectors = problem.stated.data.X[function.rows]
        function = replace(function, rows=np.arange(len(function.rows)))
    return Model(
        kernel=problem.kernel,
        classes=np.array(getattr(problem, "classes", [])),
        vectors=vectors,
        functions=[function],
        n_features=problem.X.shape[1],
        feature_names=problem.feature_names,
        kind=problem.machine,
        task_name=problem.task.name,
    )
