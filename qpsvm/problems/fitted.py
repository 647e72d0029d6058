"""α and b from a fitted scikit-learn estimator, so that it can be judged like any other answer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from qpsvm.kernels.names import KERNELS, describe
from qpsvm.numerics.arrays import Indices, Vector, dense
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.machines.by_name import CLASSIFIERS


def read_fitted(problem: BaseProblem, estimator: Any) -> tuple[Vector, float]:
    """Return α, in the shape that `certify` takes, and b."""
    _check_same_data(problem, estimator)
    _check_same_kernel(problem, estimator)
    coef, b = np.zeros(problem.data.n_rows), float(estimator.intercept_[0])
    coef[_support_rows(problem, estimator)] = dense(estimator.dual_coef_)[0]
    if problem.variables_per_row == 2:
        return coef, b
    if problem.machine == "nu-svc" and coef.any():  # LIBSVM has divided everything by ρ
        rho = 2 * problem.dual.totals[0] / abs(coef).sum()
        coef, b = rho * coef, rho * b
    return coef * problem.y, b


def _check_same_data(problem: BaseProblem, estimator: Any) -> None:
    theirs = np.ravel(getattr(estimator, "classes_", [])).tolist()
    ours = np.unique(problem.labels).tolist() if problem.machine in CLASSIFIERS else []
    if theirs != ours:
        raise ValueError(
            f"the estimator was fitted on the classes {theirs}, but the problem has {ours}"
        )
    if estimator.shape_fit_[0] != problem.data.n_rows:
        raise ValueError(
            f"the estimator was fitted on {estimator.shape_fit_[0]} rows, "
            f"not these {problem.data.n_rows}"
        )


def _check_same_kernel(problem: BaseProblem, estimator: Any) -> None:
    if not isinstance(estimator.kernel, str) or type(problem.kernel) not in KERNELS.values():
        return
    theirs = {"name": estimator.kernel, "gamma": getattr(estimator, "_gamma", estimator.gamma)}
    theirs |= {"degree": estimator.degree, "coef0": estimator.coef0}
    for key, value in describe(problem.kernel).items():
        if key == "name":
            agrees = theirs[key] == value
        else:  # a gamma such as "scale" cannot be compared
            agrees = isinstance(theirs[key], str) or math.isclose(theirs[key], value)
        if not agrees:
            raise ValueError(
                f"the estimator's kernel has {key} {theirs[key]}, but the problem's has {value}"
            )


def _support_rows(problem: BaseProblem, estimator: Any) -> Indices:
    support, vectors, kept = (
        estimator.support_,
        dense(estimator.support_vectors_),
        problem.data.kept,
    )
    # scikit-learn numbers the rows after dropping those of zero weight.
    options = [support, kept[support]] if support.max(initial=0) < len(kept) else [support]
    for rows in options:
        same = not vectors.size or np.array_equal(dense(problem.data.X[rows]), vectors)
        if same and problem.costs[rows].all():
            return rows
    raise ValueError("the estimator's support vectors are not rows of this problem")
