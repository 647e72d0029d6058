"""How well an answer predicts the held-out rows, and how well the exact optimum must."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qpsvm.certificate.assessment import Assessment
from qpsvm.kernels.definitions import Linear
from qpsvm.numerics.arrays import Vector
from qpsvm.problems.labels import label_keys
from qpsvm.problems.tasks import REGRESSION
from qpsvm.results.predicts import assessed_function, model_of
from qpsvm.results.preparation import Layout
from qpsvm.results.solution import Solution
from qpsvm.studies.run.solver_job import LoadedProblem


def held_out_figures(loaded: LoadedProblem, point: Assessment) -> dict[str, float]:
    """Return the share of labels that are right, or in regression the root mean squared error."""
    if loaded.test is None:
        return {}
    (X, y), problem = loaded.test, loaded.problem
    model = model_of(problem, assessed_function(problem, point))
    predicted = replace(model, layout=Layout(problem.X.shape[1], exact_width=False)).predict(X)
    if problem.task is REGRESSION:
        return {"rmse": _root_mean_square(predicted - y)}
    return {"accuracy": float(np.mean(label_keys(predicted) == label_keys(y)))}


def score_range(loaded: LoadedProblem, solution: Solution) -> dict[str, list[float]]:
    """Return the range that holds the exact optimum's held-out score, if it can be bounded."""
    if loaded.test is None:
        return {}
    (X, y), width = loaded.test, loaded.problem.X.shape[1]
    if X.shape[1] > width:  # sparse test rows may use features that training never saw
        if not isinstance(loaded.problem.kernel, Linear):
            return {}
        X = X[:, :width]  # their weights are zero
    low, high = solution.decision_bounds(X)
    if loaded.problem.task is REGRESSION:
        nearest, farthest = np.clip(y, low, high) - y, np.maximum(high - y, y - low)
        return {"rmse_range": [_root_mean_square(nearest), _root_mean_square(farthest)]}
    # One-class has no classes, and takes every test row for positive.
    classes = getattr(loaded.problem, "classes", y)
    positive = label_keys(y) == label_keys(np.asarray(classes))[-1]
    surely_right = np.where(positive, low > 0, high < 0)
    surely_wrong = np.where(positive, high < 0, low > 0)
    return {"accuracy_range": [float(surely_right.mean()), float((~surely_wrong).mean())]}


def _root_mean_square(errors: Vector) -> float:
    return float(np.sqrt(np.mean(errors**2)))
