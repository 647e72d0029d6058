"""Turn anything that can be judged into an `Answer`: numbers, a model, or a fitted estimator."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.kernels.definitions import Linear
from qpsvm.kernels.names import KERNELS, describe, named_kernel
from qpsvm.numerics.arrays import Features, Indices, Vector, as_vector, dense, summed_by
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.labels import label_keys
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.results.answer import Answer, as_alpha, from_model
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import Model
from qpsvm.results.preparation import Layout

LIBSVM_DIGITS, ALL_DIGITS = 8, 17  # of each feature in a model file


def as_answer(
    problem: BaseProblem, alpha: Any = None, b: Any = None, w: Any = None, multipliers: Any = None
) -> Answer:
    """Return floats of the right shapes, or say what is wrong. `alpha` may be a model."""
    if isinstance(alpha, Model) or hasattr(alpha, "fit"):
        own = _of_model(problem, *(_model_in(alpha, problem) if hasattr(alpha, "fit") else [alpha]))
        alpha, b, w = own.alpha, own.b if b is None else b, own.w if w is None else w
    if alpha is not None:
        alpha = as_alpha(problem, alpha, "alpha", multipliers)
    if b is not None:
        b = float(as_vector(np.ravel(b), "b", 1)[0])
        if b != 0 and not problem.intercept:
            raise ValueError(f"this problem has no intercept, so b must be 0 or None, not {b:g}")
    if w is not None:
        if problem.data.features is None:
            raise ValueError("w is for the linear kernel and feature maps; give α and b alone")
        w = as_vector(w, "w", problem.data.features.shape[1])
    elif alpha is None:
        raise ValueError("an answer needs α or w")
    elif problem.declaration.l1_ratio == 1:
        raise ValueError("with l1_ratio=1, α does not decide w: give w too")
    return Answer(alpha, b, w)


def _model_in(estimator: Any, problem: BaseProblem) -> tuple[Model, Indices]:
    """Return an estimator's model, and the training row of each of its support vectors."""
    training = getattr(estimator, "_training", None)  # if it is ours
    if training and not hasattr(estimator, "dual_coef_"):
        return training.model, training.support
    if not hasattr(estimator, "dual_coef_") and not hasattr(estimator, "coef_"):
        raise ValueError(
            f"this {type(estimator).__name__} has no dual_coef_ or coef_. Fit it first; of a "
            "pipeline or a search, give the SVM itself, and state the problem on the rows it got"
        )
    has_classes = hasattr(estimator, "classes_")
    machine = "svc" if has_classes else "one-class" if hasattr(estimator, "offset_") else "svr"
    classes, b = getattr(estimator, "classes_", []), float(np.ravel(estimator.intercept_)[0])
    model = Model(Linear(), np.asarray(classes), None, [], Layout(problem.X.shape[1]), machine)
    if not hasattr(estimator, "dual_coef_"):
        return _with_line_of(estimator, b, model, problem), np.zeros(0, np.intp)

    if (n_rows := estimator.shape_fit_[0]) != len(problem.y):
        raise ValueError(f"the estimator was fitted on {n_rows} rows, not these {len(problem.y)}")
    kernel = training.model.kernel if training else problem.kernel
    if not training and isinstance(estimator.kernel, str):
        numbers = {name: getattr(estimator, name) for name in ("gamma", "degree", "coef0")}
        kernel = named_kernel(estimator.kernel, problem.X, **numbers)
    coef = dense(estimator.dual_coef_)[0]
    w = np.ravel(estimator.coef_) if problem.declaration.l1_ratio else None
    function = DecisionFunction(np.arange(len(coef)), coef, b, w)
    vectors = estimator.support_vectors_
    return replace(model, kernel=kernel, vectors=vectors, functions=[function]), estimator.support_


def _with_line_of(estimator: Any, b: float, model: Model, problem: BaseProblem) -> Model:
    """scikit-learn's linear estimators keep no α. LinearSVC and LinearSVR also penalise b."""
    if hasattr(estimator, "offset_"):
        raise ValueError("a linear one-class estimator scales w in its own way: give w and b")
    w, parameters = np.atleast_2d(dense(estimator.coef_))[0], {}
    if hasattr(estimator, "intercept_scaling") and hasattr(estimator, "loss"):
        if estimator.loss.startswith("squared") != problem.squared:
            raise ValueError(
                f"the estimator has loss={estimator.loss!r}, but the problem has "
                f"squared={problem.squared}"
            )
        parameters["intercept_scaling"] = estimator.fit_intercept * estimator.intercept_scaling
    line = DecisionFunction(np.zeros(0, np.intp), np.zeros(0), b, w)
    return replace(model, functions=[line], layout=Layout(len(w)), parameters=parameters)


def _of_model(problem: BaseProblem, model: Model, support: Indices | None = None) -> Answer:
    """Return a model's answer to a problem, or say why it is no answer to that one."""
    if len(model.classes) > 2:
        raise ValueError(
            "the model has over two classes, and so several problems: see its certificates, or "
            "use qpsvm check"
        )
    if model.task is not problem.task:
        raise ValueError(f"the model is for {model.task.name}, not {problem.task.name}")
    theirs, ours = model.kernel, problem.kernel
    is_built_in = {type(theirs), type(ours)} <= set(KERNELS.values())
    if is_built_in and not all(map(agrees, describe(theirs).values(), describe(ours).values())):
        raise ValueError(
            f"the model's kernel is {theirs.formula}, but the problem's is {ours.formula}"
        )
    if problem.task is CLASSIFICATION:
        known, wanted = label_keys(model.classes).tolist(), label_keys(problem.classes).tolist()
        if known not in (wanted, wanted[::-1]):
            raise ValueError(f"the model has the classes {known}, but the problem has {wanted}")
        if known != wanted:
            model = replace(model, functions=[model.functions[0].negated()])
    X = problem.X
    # LIBLINEAR's b is the weight of an added column, times the constant that it holds.
    if constant := model.parameters.get("intercept_scaling"):
        if problem.intercept or not (dense(X[:, [-1]]) == constant).all():
            raise ValueError(
                "This model penalises its intercept, as LIBLINEAR does. Its problem has "
                f"intercept=False, and one more column, all {constant:g}. To judge its line on "
                "another problem, give w and b"
            )
        X = X[:, :-1]
    (function,) = (model := model.at_width_of(X)).functions
    coef, b, w = _coef_by_row(problem, X, model, support), function.b, function.dense_w
    if constant and w is not None:
        b, w = 0.0, np.append(w, b / constant)
    return Answer(None, b, w) if function.has_only_w else from_model(problem, coef, b, w)


def agrees(first: Any, second: Any) -> bool:
    """Compare names, or a kernel's numbers. Some builds of LIBSVM store those as float32."""
    are_numbers = not isinstance(first, str) and not isinstance(second, str)
    return math.isclose(first, second, rel_tol=1e-6) if are_numbers else first == second


def _coef_by_row(
    problem: BaseProblem, X: Features, model: Model, support: Indices | None
) -> Vector:
    """Return each row's β. An estimator says which rows its support vectors were."""
    (function,), n, kept = model.functions, len(problem.y), problem.data.kept
    if model.vectors is None:
        return summed_by(function.rows, function.coef, n)
    if support is None:
        digits = ALL_DIGITS if model.parameters else LIBSVM_DIGITS
        return _coef_of_equal_rows(problem, X, model.vectors, function, digits)
    # scikit-learn numbers the rows after dropping those of zero weight.
    for rows in [each[support] for each in (np.arange(n), kept) if (support < len(each)).all()]:
        is_same = not model.vectors.size or not abs(X[rows] - model.vectors).max()
        if is_same and problem.sample_weight[rows].all():
            return summed_by(rows[function.rows], function.coef, n)
    raise ValueError("the estimator's support vectors are not rows of this problem")


def _coef_of_equal_rows(
    problem: BaseProblem, X: Features, vectors: Features, function: DecisionFunction, digits: int
) -> Vector:
    """Give each support vector's β to an equal row of X. A file does not say which row it was.

    Equal rows share one f(x), so at the optimum β rises with y. They are dealt out in that order.
    """
    rows_of, coefs_of = defaultdict(list), defaultdict(list)
    for row, key in enumerate(_keys(X, digits)):
        rows_of[key].append(row)
    for key, value in zip(_keys(vectors[function.rows], digits), function.coef, strict=True):
        coefs_of[key].append(value)
    coef = np.zeros(len(problem.y))
    for group, values in coefs_of.items():
        rows = sorted(rows_of[group], key=lambda row: problem.y[row])
        if len(rows) < len(values):
            raise ValueError(
                "the model has a support vector that is not a row of this data. "
                "Check it against the rows it was trained on, scaled the same way."
            )
        values += [0.0] * (len(rows) - len(values))
        coef[rows] = sorted(values)
    return coef


def _keys(X: Features, digits: int) -> Iterator[str]:
    """Return text for each row, equal where two rows agree to so many digits."""
    X = sparse.csr_array(X)
    entries = [
        f"{j}:{v:.{digits}g}" for j, v in zip(X.indices.tolist(), X.data.tolist(), strict=True)
    ]
    return (" ".join(entries[start:end]) for start, end in pairwise(X.indptr.tolist()))
