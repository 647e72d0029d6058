"""What a picture needs of a model, read from a solution, anyone's answer or a fitted estimator."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpsvm.kernels.definitions import Linear
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.numerics.arrays import (
    Features,
    Matrix,
    Vector,
    as_features,
    column_names,
    dense,
    in_column_order,
)
from qpsvm.plot.style import kernel_words
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.notation import Notation
from qpsvm.problems.parameters import parameter_words
from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS, REGRESSION, Task
from qpsvm.reporting.spelling import counted
from qpsvm.results.answer import net_alpha
from qpsvm.results.solution import Solution
from qpsvm.results.status import Status

_NOISE = 1e-7  # in another's answer, a smaller share of the largest α or of f counts as zero
_ASSUMED_LINE = "The kernel's validity is assumed"


class Support(NamedTuple):
    """Support vectors of one kind."""

    label: str
    rows: NDArray[np.intp]
    is_bounded: bool = False


@dataclass(frozen=True, eq=False)
class Scene:
    """Rows, and a model of them. With three or more classes, `f` gives the class's number."""

    task: Task
    X: Features
    y: Vector  # the targets, ±1 for two classes, or else each class's number
    classes: Sequence[Any]
    feature_names: Sequence[str] | None
    f: Callable[[Matrix], Vector]
    title: list[str]  # a line each
    slack: Vector  # in the units of f, and exactly 0 where none is to be drawn
    support: list[Support] = field(default_factory=list)
    alpha: Sequence[Any] | None = None  # for each row; α - α* in regression. Fractions are kept
    epsilon: float | None = None
    margin_level: str = "1"  # what the margins are called: f = ±1, or f = ±ρ
    is_linear: bool = False  # whether f is w·x + b in the features that are drawn
    is_constant: bool = False
    optimum: Callable[[Matrix], Vector] | None = None  # the right f, beside a marked answer's


def scene_of(model: Any, X: Any = None, y: Any = None) -> Scene:
    """Return the scene of any model. Only an estimator needs to be given rows."""
    if hasattr(model, "problem") and hasattr(model, "decision_function"):
        if X is not None or y is not None:
            raise ValueError("this model has its own rows; X and y are for a fitted estimator")
        return _of_solution(model) if isinstance(model, Solution) else _of_answer(model)
    if hasattr(model, "predict"):
        return _of_estimator(model, X, y)
    raise TypeError(
        "this figure takes a Solution, a fitted estimator, or an answer with a problem and a "
        f"decision_function, not {type(model).__name__}"
    )


def scene_of_problem(problem: BaseProblem) -> Scene:
    """Return a problem's rows, with no model of them yet."""
    if problem.declaration.custom_terms:
        raise ValueError("a CustomProblem has no labels or targets to draw its rows by")
    return Scene(
        task=problem.task,
        X=problem.X,
        y=problem.y,
        classes=problem.classes.tolist() if problem.task is CLASSIFICATION else [],
        feature_names=problem.feature_names,
        f=lambda X: np.zeros(len(X)),
        title=[],
        slack=np.zeros(len(problem.y)),
        margin_level="ρ" if problem.declaration.has_offset("rho") else "1",
        is_linear=isinstance(problem.kernel, Linear),
    )


def _of_solution(solution: Solution) -> Scene:
    problem, scene = solution.problem, scene_of_problem(solution.problem)
    # With the hinge, a free row's slack is only rounding.
    paying = solution.support if problem.dual.has_ridge else solution.bounded
    slack = solution.slack / problem.output_divisor(solution.rho)
    if scene.task is not REGRESSION:  # a row that pays for too wide a margin has it the other way
        slack = slack * np.sign(net_alpha(problem, solution.coef))
    scene.slack[paying] = slack[paying]
    notes = [] if solution.status is Status.OPTIMAL else [f"Not certified: {solution.status}"]
    return replace(
        scene,
        f=solution.decision_function,
        title=_title(problem, _headline(solution), notes),
        support=_support(problem, solution.free, solution.bounded),
        alpha=(net_alpha(problem, solution.coef) + 0.0).tolist(),
        epsilon=solution.epsilon,
        is_constant=math.isinf(solution.margin),
    )


def _headline(solution: Solution) -> str:
    problem = solution.problem
    if problem.task is REGRESSION:
        found = f"ε = {solution.epsilon:.3g}, " if problem.declaration.has_offset("epsilon") else ""
        return f"{found}{counted(len(solution.support), 'support vector')}"
    if math.isinf(solution.margin):
        return "constant classifier"
    if problem.task is CLASSIFICATION:
        return f"margin {solution.margin:.3g}"
    outside = solution.assessment.decision < 0
    return f"{outside.sum()} of {len(outside)} rows outside"


def _of_answer(answer: Any) -> Scene:
    """Read anything with a `problem` and a `decision_function`, and perhaps `alpha`."""
    problem, epsilon = answer.problem, getattr(answer, "epsilon", None)
    epsilon = problem.parameters.get("epsilon") if epsilon is None else float(epsilon)
    scene = replace(
        scene_of_problem(problem),
        f=lambda X: np.asarray(answer.decision_function(X), dtype=np.float64),
        epsilon=epsilon,
    )
    if (optimum := getattr(answer, "_optimum", None)) is not None:
        scene = replace(scene, optimum=optimum.decision_function)
    scene, headline = _with_slack(scene)
    scene = replace(scene, title=_title(problem, headline, []))
    if getattr(answer, "alpha", None) is None:
        return scene
    dual, n = problem.dual, len(problem.y)
    alpha, sides = np.asarray(answer.alpha), [term.side for term in problem.declaration.terms]
    alpha = alpha @ sides * sides[0] if alpha.ndim == 2 else alpha  # such as α - α*
    coef = getattr(answer, "coef", None)  # it is in our scale, even if α is in a course's
    coef = np.array(net_alpha(problem, alpha) if coef is None else coef, float)
    sizes, split = abs(coef), dual.split(coef)
    is_support = sizes > _NOISE * sizes.max()
    at_bound = ~((split != 0) & (abs(split) < (1 - _NOISE) * dual.upper)).reshape(n, -1).any(axis=1)
    free, bounded = np.flatnonzero(is_support & ~at_bound), np.flatnonzero(is_support & at_bound)
    # An answer may be wrong, so its free rows are not said to lie on the margin.
    support = [Support("support vector", free), _support(problem, free, bounded)[1]]
    return replace(scene, support=support, alpha=np.where(is_support, alpha, 0).tolist())


def _of_estimator(estimator: Any, X: Any, y: Any) -> Scene:
    classes = np.asarray(getattr(estimator, "classes_", []))
    task: Task = REGRESSION if not hasattr(estimator, "decision_function") else ONE_CLASS
    task = CLASSIFICATION if len(classes) else task
    if X is None or (y is None and task is not ONE_CLASS):
        raise ValueError("an estimator does not keep its rows: call boundary(estimator, X, y)")
    fitted_names = getattr(estimator, "feature_names_in_", None)
    X = in_column_order(X, None if fitted_names is None else list(fitted_names))
    names, X = column_names(X), dense(as_features(X))
    estimator.predict(_as_fitted(estimator, X[:1]))  # it says so if it is not fitted, or not to X
    y = np.ones(len(X)) if task is ONE_CLASS else np.ravel(y)
    if len(y) != len(X) or (task is CLASSIFICATION and not np.isin(y, classes).all()):
        raise ValueError("y needs one value for each row of X, of the kind that was fitted")

    def f(points: Matrix) -> Vector:
        points = _as_fitted(estimator, points)
        if len(classes) > 2:
            return np.searchsorted(classes, estimator.predict(points)).astype(np.float64)
        evaluate = estimator.predict if task is REGRESSION else estimator.decision_function
        return np.ravel(evaluate(points))

    y = np.searchsorted(classes, y) if task is CLASSIFICATION else y.astype(np.float64)
    scene = Scene(
        task, X, 2 * y - 1 if len(classes) == 2 else y, classes.tolist(), names, f, [],
        np.zeros(len(X)), epsilon=getattr(estimator, "epsilon", None),
        is_linear=hasattr(estimator, "coef_") and len(classes) <= 2,
    )  # fmt: skip
    scene, headline = _with_slack(scene)
    title = [f"{' '.join(repr(estimator).split())}: {headline}", *_estimator_notes(estimator)]
    return _with_estimator_support(replace(scene, title=title), estimator)


def _as_fitted(estimator: Any, points: Matrix) -> Any:
    """Give the points the column names that the estimator expects, if it expects any."""
    if not hasattr(estimator, "feature_names_in_"):
        return points
    from pandas import DataFrame

    return DataFrame(points, columns=estimator.feature_names_in_)


def _estimator_notes(estimator: Any) -> list[str]:
    certificates = getattr(estimator, "certificates_", [])
    notes = ["Not certified"] if certificates and estimator.fit_status_ else []
    if any(certificate.kernel_check == ASSUMED for certificate in certificates):
        notes.append(_ASSUMED_LINE)
    return notes


def _with_estimator_support(scene: Scene, estimator: Any) -> Scene:
    """Mark the support vectors, if the estimator has them and these are its training rows."""
    rows = getattr(estimator, "support_", None)
    if rows is None or rows.max(initial=0) >= len(scene.y):
        return scene
    if not np.array_equal(dense(estimator.support_vectors_), scene.X[rows]):
        return scene
    scene = replace(scene, support=[Support("support vector", rows)])
    if len(scene.classes) > 2:  # a row has an α for each pair of classes
        return scene
    coef = np.zeros(len(scene.y))
    coef[rows] = dense(estimator.dual_coef_)[0]
    return replace(scene, alpha=(coef if scene.task is REGRESSION else abs(coef)).tolist())


def _with_slack(scene: Scene) -> tuple[Scene, str]:
    """Return the scene with the slacks that its f implies, and a few words on how f does."""
    f, y = scene.f(scene.X), scene.y
    if len(scene.classes) > 2:
        return scene, f"{(f != y).sum()} of {len(y)} rows misclassified"
    if scene.task is CLASSIFICATION:
        shortfall = 1 - y * f
        headline = f"{((f >= 0) != (y > 0)).sum()} of {len(y)} rows misclassified"
    elif scene.task is ONE_CLASS:
        shortfall, headline = -f, f"{(f < 0).sum()} of {len(y)} rows outside"
    else:
        shortfall = abs(y - f) - (math.inf if scene.epsilon is None else scene.epsilon)
        headline = f"mean squared error {np.mean((y - f) ** 2):.3g}"
    noise = _NOISE * abs(f).max()
    slack = np.where(shortfall > noise, shortfall, 0.0)
    return replace(scene, slack=slack, is_constant=bool(np.ptp(f) <= noise)), headline


def _title(problem: BaseProblem, headline: str, notes: list[str]) -> list[str]:
    stated = f"k = {kernel_words(problem.kernel)}, {parameter_words(problem.parameters)}"
    if problem.check_kernel().grounds == ASSUMED:
        notes = [*notes, _ASSUMED_LINE]
    return [f"{stated}: {headline}", *notes]


def _support(problem: BaseProblem, free: Any, bounded: Any) -> list[Support]:
    label = "free: on the margin" if problem.task is CLASSIFICATION else "free: on the boundary"
    bounds = " or ".join(dict.fromkeys(term.cost for term in Notation(problem).terms))
    if problem.dual.has_ridge:
        is_usual = problem.squared and bounds == "C"
        label = "support vector: α = 2Cξ" if is_usual else "free: α grows with ξ"
    elif problem.task is REGRESSION:
        label = "free: on a wall"
    bound = "weight" if bounds == "s" else bounds
    return [Support(label, free), Support(f"bounded: α = {bound}", bounded, is_bounded=True)]
