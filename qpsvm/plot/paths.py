"""How the solution changes with C: each row's α, the weights, and the error."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from qpsvm.fit.path import SolutionPath
from qpsvm.fit.sweep import solutions_along
from qpsvm.kernels.definitions import Precomputed
from qpsvm.numerics.arrays import (
    Indices,
    Mask,
    Matrix,
    Vector,
    as_features,
    dense,
    in_column_order,
    positive,
)
from qpsvm.plot.style import axes, expect, finish, kernel_words, literal, series
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.problems.notation import Notation
from qpsvm.problems.parameters import parameter_words
from qpsvm.reporting.spelling import counted

_PATH_POINTS = 400  # values of C at which a path is drawn, besides its breakpoints
_NAMED_LINES = 6


def alpha_path(
    problem: BaseProblem | SolutionPath, C: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw each row's α against C, or in regression |α - α*|.

    Six rows are named: those whose α is between its bounds for longest. The others are grey.

    Args:
        problem: A `solution_path`, which is drawn as αᵢ / Cᵢ: 1 inside the margin and 0 outside.
            Or a problem with a C, which is drawn on a logarithmic axis, where a row's line stops
            while its α is 0.
        C: For a problem, the values to solve for.
        ax: The axes to draw on, which are returned; by default new ones.

    >>> import qpsvm
    >>> problem = qpsvm.Problem([[0], [1], [3]], [0, 1, 1], C=10)
    >>> alpha_path(qpsvm.solution_path(problem)).get_ylabel()
    'αᵢ / Cᵢ'
    """
    if isinstance(problem, SolutionPath) != (C is None):
        raise ValueError("give a problem and the values of C, or a solution_path alone")
    if isinstance(problem, SolutionPath):
        return _shares_along(problem, axes(ax))
    problem = as_problem(problem)
    if "C" not in problem.parameters:
        raise ValueError(f"{problem.machine} has no C to draw α against; use sweep with nu")
    costs = np.sort([positive(cost, "C") for cost in np.ravel(C)])
    solutions = solutions_along(problem, costs.tolist())
    coef = np.array([solution.coef for solution in solutions])
    if not coef.any():
        raise ValueError("there is nothing to draw: no row is a support vector at any of these C")
    ax = axes(ax)
    ax.set(xscale="log", yscale="log", xlabel="C", ylabel="α")
    rows = np.flatnonzero(coef.any(axis=0))
    paths = np.where(coef == 0, np.nan, abs(coef))[:, rows]  # 0 has no place on this axis
    is_free = np.array([np.isin(rows, solution.free) for solution in solutions])
    _draw_rows(ax, costs, paths, rows, is_free, marker=".")
    unit_terms = problem.replace(C=1.0).declaration.terms
    read_terms = zip(Notation(problem).terms, unit_terms, strict=True)
    bounds = {read.cost: term.cost for read, term in read_terms if not term.squared}
    for symbol, upper in bounds.items():
        if upper < np.inf:
            ax.plot(costs, upper * costs, "k:", label=f"α = {symbol}")
    return finish(ax, [f"k = {kernel_words(problem.kernel)}"])


def weight_path(problem: BaseProblem, C: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each weight against C. With an ℓ1 penalty, they leave 0 one after another.

    Args:
        problem: A problem with a C, and the linear kernel or a `FeatureMap`.
        C: The values to solve for. Each solve starts from the one before.
        ax: The axes to draw on, which are returned; by default new ones.

    >>> import qpsvm
    >>> problem = qpsvm.Problem([[0, 1], [1, 0], [3, 1]], [0, 1, 1], l1_ratio=1)
    >>> weight_path(problem, [0.1, 1, 10]).get_ylabel()
    'weight'
    """
    problem = as_problem(problem)
    if "C" not in problem.parameters or problem.data.features is None:
        raise ValueError("weight_path needs a C, and the linear kernel or a FeatureMap")
    costs = np.sort([positive(cost, "C") for cost in np.ravel(C)])
    solutions = solutions_along(problem, costs.tolist())
    if not all(getattr(solution, "status", None) == "optimal" for solution in solutions):
        raise ValueError("some of these C have no certified answer; sweep shows which")
    W, ax = np.array([solution.w for solution in solutions]), axes(ax)
    names = problem.weight_names
    # The weights that enter first are named, and the others are grey.
    used = np.flatnonzero(W.any(axis=0))
    used = used[np.lexsort([-abs(W[-1, used]), (W[:, used] != 0).argmax(axis=0)])]
    ax.plot(costs, W[:, used[_NAMED_LINES:]], color="0.75", linewidth=1)
    for number, k in enumerate(used[:_NAMED_LINES]):
        style: dict[str, Any] = series(number) | {"markersize": 3}
        ax.plot(costs, W[:, k], label=literal(names[k]) if names else f"x{k + 1}", **style)
    ax.set(xscale="log", xlabel="C", ylabel="weight")
    others = {name: value for name, value in problem.parameters.items() if name != "C"}
    return finish(ax, [parameter_words(others) or "ℓ2 penalty"])


def _shares_along(path: SolutionPath, ax: Axes) -> Axes:
    problem, costs = path.problem, _costs_along(path)
    kept = problem.data.kept
    alpha = np.array([path.alpha(cost)[kept] for cost in costs])
    shares = alpha / np.outer(costs, problem.sample_weight[kept])
    _draw_rows(ax, costs, shares, kept, (shares > 0) & ~np.isclose(shares, 1), marker="")
    ax.set_ylabel("αᵢ / Cᵢ")
    return _finish_path(ax, path)


def _draw_rows(
    ax: Axes, costs: Vector, paths: Matrix, rows: Indices, is_free: Mask, marker: str
) -> None:
    """Draw a line for each row. Those that are free at the most values of C are named."""
    time_free = is_free.T @ np.gradient(np.log(costs)) if len(costs) > 1 else is_free[0]
    order = np.argsort(-time_free.astype(float), kind="stable")
    named, others = np.sort(order[:_NAMED_LINES]), order[_NAMED_LINES:]
    if len(others):
        grey: dict[str, Any] = {"color": "0.8", "linewidth": 0.6, "marker": marker, "markersize": 2}
        ax.plot(costs, paths[:, others], **grey)[0].set_label(counted(len(others), "other row"))
    for number, k in enumerate(named):
        style: dict[str, Any] = series(number) | {"marker": marker, "linewidth": 1.6}
        ax.plot(costs, paths[:, k], label=f"row {rows[k]}", **style)


def error_path(
    path: SolutionPath, test: tuple[Any, Any] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the share of rows that are misclassified, against C.

    It is evaluated at each breakpoint and at 400 other values of C, with no solve.

    Args:
        path: From `solution_path`.
        test: Held-out rows (X, y), drawn beside the training rows.
        ax: The axes to draw on, which are returned; by default new ones.

    >>> import qpsvm
    >>> path = qpsvm.solution_path(qpsvm.Problem([[0], [1], [3]], [0, 1, 1], C=10))
    >>> [line.get_label() for line in error_path(path, ([[2]], [1])).lines]
    ['training', 'test', 'breakpoints']
    """
    expect(path, SolutionPath)
    problem, costs, ax = path.problem, _costs_along(path), axes(ax)
    kept = problem.data.kept
    coef = np.array([path.alpha(cost) * problem.y for cost in costs])
    scores = coef @ problem.kernel_block(columns=kept)
    b = np.array([[problem.best_offsets(row, None).b] for row in scores])
    curves = {"training": ((scores + b >= 0) != (problem.y[kept] > 0)).mean(axis=1)}
    if test is not None:
        K, truth = _kernel_values(problem, test[0]), np.ravel(test[1])
        if len(truth) != len(K) or not np.isin(truth, problem.classes).all():
            raise ValueError("the test set needs one label a row, from the problem's two classes")
        curves["test"] = ((coef @ K.T + b >= 0) != (truth == problem.classes[1])).mean(axis=1)
    for number, (name, errors) in enumerate(curves.items()):
        style: dict[str, Any] = series(number) | {"marker": ""}
        ax.plot(costs, errors, label=name, **style)
    ax.set_ylabel("share of rows misclassified")
    return _finish_path(ax, path)


def _kernel_values(problem: BaseProblem, X: Any) -> Matrix:
    """Return k(x, each training row) for each new row x."""
    if not isinstance(problem.kernel, Precomputed):
        return problem.kernel(in_column_order(X, problem.feature_names), problem.X)
    K = dense(as_features(X))
    if K.shape[1] != len(problem.y):
        raise ValueError(f"the model takes {len(problem.y)} kernel values a row, not {K.shape[1]}")
    return K


def _costs_along(path: SolutionPath) -> Vector:
    """Return values of C from below the first breakpoint to the path's end."""
    breakpoints = path.breakpoints
    high = 3 * breakpoints[-1] if path.problem.hard else path.problem.C
    low = breakpoints.min(initial=high) / 3
    return np.union1d(np.geomspace(low, high, _PATH_POINTS), breakpoints)


def _finish_path(ax: Axes, path: SolutionPath) -> Axes:
    """Mark the breakpoints along the C axis, and add the title and legend."""
    ax.set(xscale="log", xlabel="C")
    ax.margins(y=0.08)
    breakpoints, on_axis = path.breakpoints, ax.get_xaxis_transform()
    style: dict[str, Any] = {"markersize": 7, "markeredgewidth": 0.5, "label": "breakpoints"}
    ax.plot(breakpoints, np.full(len(breakpoints), 0.025), "k|", transform=on_axis, **style)
    count = counted(len(breakpoints), "breakpoint")
    return finish(ax, [f"k = {kernel_words(path.problem.kernel)}: {count}"])
