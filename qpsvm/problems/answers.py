"""An answer as users give it, or as a fitted model holds it, in the terms of the problem."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from qpsvm.kernels.names import KERNELS, describe
from qpsvm.numerics.arrays import Indices, Vector, as_vector, dense
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.reporting.spelling import counted


def checked_answer(
    problem: BaseProblem, alpha: Any, b: Any, w: Any, multipliers: Any = None
) -> tuple[Vector, float | None, Vector | None]:
    """Return a user's α, b and w as floats of the right shapes, or say what is wrong."""
    problem = getattr(problem, "source", problem)
    if problem.declaration.l1_ratio and w is None and hasattr(alpha, "dual_coef_"):
        w = np.ravel(alpha.coef_)
    if hasattr(alpha, "_answer_to"):  # LinearSVC and LinearSVR
        alpha, fitted_w = alpha._answer_to(problem)
        w = fitted_w if w is None else w
    if hasattr(alpha, "dual_coef_"):
        alpha, intercept = read_fitted(problem, alpha)
        b = intercept if b is None else b
    alpha = as_alpha(problem, alpha, "alpha", multipliers)
    if w is None and problem.declaration.l1_ratio == 1:
        raise ValueError("with l1_ratio=1, α does not decide w: give w too")
    if b is not None:
        b = float(as_vector(np.ravel(b), "b", 1)[0])
        if b != 0 and not problem.intercept:
            raise ValueError(f"this problem has no intercept, so b must be 0 or None, not {b:g}")
    if w is not None:
        if problem.data.features is None:
            raise ValueError("w is for the linear kernel and feature maps; give α and b alone")
        w = as_vector(w, "w", problem.data.features.shape[1])
    return alpha, b, w


def as_alpha(problem: BaseProblem, values: Any, name: str, multipliers: Any = None) -> Vector:
    """Return a value for each variable of the dual, from an α as users write it."""
    places = problem.general.places if problem.general else []
    count = len(problem.stated.primal.sign)
    if multipliers is None and np.shape(values) == (count,):  # one for every term, in order
        return as_vector(values, name, count)
    if len([] if multipliers is None else multipliers) != len(places):
        raise ValueError(
            f"this problem has {counted(len(places), 'constraint')}, so {name} goes with as many "
            "multipliers, an array for each, as in solution.multipliers. Or else append to it, "
            "flattened, an α for each finite bound in order"
        )
    parts = [_own_alpha(problem, values, name)]
    for (constraint, terms, rows), prices in zip(
        places, () if multipliers is None else multipliers, strict=True
    ):
        prices = as_vector(np.ravel(prices), "a constraint's multipliers", constraint.A.shape[0])
        parts.append(np.maximum(problem.stated.primal.sign[terms] * prices[rows], 0.0))
    return np.concatenate(parts)


def _own_alpha(problem: BaseProblem, values: Any, name: str) -> Vector:
    n, count = problem.dual.n_rows, problem.variables_per_row
    if count == 1:
        return as_vector(values, name, n)
    if np.shape(values) == (n, count):
        return as_vector(np.ravel(values), name, count * n)
    if np.size(values) != n:
        raise ValueError(
            f"{name} must be {n} × {count}, with α and α* for each row, or their {n} differences; "
            f"but its shape is {np.shape(values)}"
        )
    return problem.dual.alpha_from_coef(net_alpha(problem, as_vector(values, name, n)))


def net_alpha(problem: BaseProblem, coef: Vector) -> Vector:
    """Turn each row's β into α or α - α*, which has the sign of the row's first term; or back."""
    return problem.dual.sign[:: problem.variables_per_row] * coef


def from_model(
    problem: BaseProblem, coef: Vector, b: float = 0.0, w: Vector | None = None
) -> tuple[Vector, float, Vector | None]:
    """Return α, b and w as `certify` takes them, from those of a model that may hold f / ρ."""
    rho = 1.0
    if problem.declaration.has_offset("rho") and coef.any():  # then Σ α = νW gives ρ
        rho = abs(problem.dual.offsets[1].price) / abs(coef).sum()
    return net_alpha(problem, rho * coef), rho * b, None if w is None else rho * w


def read_fitted(problem: BaseProblem, estimator: Any) -> tuple[Vector, float]:
    """Return α, in the shape that `certify` takes, and b."""
    _check_same_classes(problem, estimator)
    if estimator.shape_fit_[0] != problem.data.n_rows:
        raise ValueError(
            f"the estimator was fitted on {estimator.shape_fit_[0]} rows, "
            f"not these {problem.data.n_rows}"
        )
    _check_same_kernel(problem, estimator)
    coef, b = np.zeros(problem.data.n_rows), float(estimator.intercept_[0])
    coef[_support_rows(problem, estimator)] = dense(estimator.dual_coef_)[0]
    return from_model(problem, coef, b)[:2]


def read_linear(problem: BaseProblem, estimator: Any) -> tuple[float, Vector]:
    """Return b and w from one of scikit-learn's linear estimators, which keep no α."""
    _check_same_classes(problem, estimator)
    w, b = np.ravel(dense(estimator.coef_)), float(np.ravel(estimator.intercept_)[0])
    if hasattr(estimator, "offset_"):
        raise ValueError("a linear one-class estimator scales w in its own way: give w and b")
    if not hasattr(estimator, "intercept_scaling") or not hasattr(estimator, "loss"):
        return b, w  # it is not LinearSVC or LinearSVR, so it is judged as a line like any other
    if estimator.loss.startswith("squared") != problem.squared:
        raise ValueError(
            f"the estimator has loss={estimator.loss!r}, but the problem has "
            f"squared={problem.squared}"
        )
    if not estimator.fit_intercept:
        return b, w
    if problem.intercept or problem.X.shape[1] != len(w) + 1:
        raise ValueError(penalised_intercept(estimator.intercept_scaling))
    return 0.0, np.append(w, b / estimator.intercept_scaling)


def penalised_intercept(constant: float) -> str:
    return (
        "This model penalises its intercept, as LIBLINEAR does. Its problem has intercept=False, "
        f"and one more column, all {constant:g}. To judge its line on another problem, give w and b"
    )


def _check_same_classes(problem: BaseProblem, estimator: Any) -> None:
    theirs = np.ravel(getattr(estimator, "classes_", [])).tolist()
    ours = np.unique(problem.labels).tolist() if problem.task is CLASSIFICATION else []
    if theirs != ours:
        raise ValueError(
            f"the estimator was fitted on the classes {theirs}, but the problem has {ours}"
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
