"""Where the rows lie in feature space: along w, and in their classes' convex hulls."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import ConvexHull

from qpsvm.errors import NotSeparableError
from qpsvm.kernels.definitions import FeatureMap, Precomputed
from qpsvm.numerics.arrays import Matrix, Vector, dense
from qpsvm.pipeline import solve
from qpsvm.plot import marks
from qpsvm.plot.scene import Scene, Support, scene_of, scene_of_problem
from qpsvm.plot.style import COLOURS, axes, expect, finish, literal, name_plane
from qpsvm.plot.tube import draw_tube
from qpsvm.problems.base import BaseProblem, as_problem, refuse_if_general
from qpsvm.problems.machines.classification import Problem
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION
from qpsvm.results.solution import Solution
from qpsvm.teaching.theory.feature_space import norm_to_project_on

_BINS = 40
_TALLEST_BAR = 1.4  # the classes' lines are 2 apart
_FEWEST_ROWS_FOR_BARS = 30  # fewer rows can be counted by eye


def projection(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Draw each row's coordinate along w, with b as the threshold. Any kernel, any dimension.

    Each class has a line, with a histogram above it. Regression draws the targets against that
    coordinate, where f and its tube are straight.

    Args:
        solution: Of any machine, unless its w is 0.
        ax: The axes to draw on, which are returned; by default new ones.

    >>> import qpsvm
    >>> projection(qpsvm.solve(qpsvm.Problem([[0], [2]], [0, 1]))).get_xlabel()
    'w·φ(x) / ‖w‖'
    """
    expect(solution, Solution)
    scene, norm, ax = scene_of(solution), norm_to_project_on(solution), axes(ax)
    along, threshold = (solution.assessment.decision - solution.b) / norm, -solution.b / norm
    ax.set_xlabel("w·φ(x) / ‖w‖")
    if scene.task is REGRESSION:
        ends = np.array([along.min(), along.max()])
        draw_tube(ax, scene, along, ends, norm * ends + solution.b)
        return finish(ax, scene.title)
    marks.rows(ax, scene, np.column_stack([along, scene.y]))
    if len(along) >= _FEWEST_ROWS_FOR_BARS:
        _histograms(ax, scene, along, threshold)
    if scene.task is CLASSIFICATION:
        ax.axvline(threshold, color="k", label="threshold -b/‖w‖")
        ax.axvline(threshold - solution.margin, **marks.DASHED)
        ax.axvline(threshold + solution.margin, **marks.DASHED, label="margins")
        ax.set_yticks([-1, 1], [literal(name) for name in scene.classes])
        ax.set_ylabel("class")
    else:
        ax.axvline(threshold, color="k", label="threshold ρ/‖w‖")
        ax.set_yticks([])
    ax.set_ylim(scene.y.min() - 0.4, 1.2 + _TALLEST_BAR)
    return finish(ax, scene.title)


def _histograms(ax: Axes, scene: Scene, along: Vector, threshold: float) -> None:
    """Count each class's rows above its line. No bar reaches across the threshold."""
    width = (np.ptp(along) or abs(threshold) or 1.0) / _BINS
    bins = np.floor((along - threshold) / width).astype(np.intp)
    edges = threshold + width * np.arange(bins.min(), bins.max() + 2)
    levels = np.unique(scene.y)
    counts = [
        np.bincount(bins[scene.y == y] - bins.min(), minlength=len(edges) - 1) for y in levels
    ]
    for level, count, colour in zip(levels, counts, COLOURS, strict=False):
        heights = level + _TALLEST_BAR * count / np.max(counts)
        ax.stairs(heights, edges, baseline=level, fill=True, color=colour, alpha=0.3, linewidth=0)
    ax.fill([], [], color="0.8", label=f"rows in each bin, up to {np.max(counts)}")


def hulls(problem: BaseProblem, *, ax: Axes | None = None) -> Axes:
    """Draw the classes' convex hulls with their closest points, or a point that is in both.

    With a `FeatureMap` these are the hulls of φ(x). If it has more than two features, they are
    projected onto a plane that holds w, which keeps the distance between them. With any other
    kernel they are the hulls of x itself, which must have two features.

    Args:
        problem: A classifier with an intercept. Its loss, C and ν make no difference.
        ax: The axes to draw on, which are returned; by default new ones.

    >>> hulls(Problem([[0, 0], [0, 1], [3, 0]], [0, 0, 1])).get_title()
    'The hulls are 3 apart: twice the hard margin'
    """
    problem = as_problem(problem)
    refuse_if_general(problem, "hulls")
    X, y, ax = _hull_space(problem), problem.y, axes(ax)
    scene, w = scene_of_problem(problem), None
    try:
        solution = solve(Problem(X, y, C=math.inf, sample_weight=problem.sample_weight))
        weights, w = 2 * solution.alpha / solution.alpha.sum(), solution.w
        title = [f"The hulls are {2 * solution.margin:.3g} apart: twice the hard margin"]
    except NotSeparableError as refusal:
        weights, separator = refusal.witness, "line" if X.shape[1] == 2 else "hyperplane"
        scene = replace(scene, support=[Support("witness rows", np.flatnonzero(weights))])
        title = [f"The hulls meet: no {separator} separates the classes"]

    names = problem.feature_names or ("x₁", "x₂")
    if isinstance(problem.kernel, FeatureMap):
        names = "φ₁(x)", "φ₂(x)"
    if X.shape[1] != 2:
        title.append(f"φ has {X.shape[1]} feature{'s' if X.shape[1] > 1 else ''}, shown in a plane")
        first = "the direction in which φ(x) varies most" if w is None else "w·φ(x) / ‖w‖"
        X, names = _onto_plane(X, w), (first, "the widest direction across that")

    for sign, colour in zip((-1, 1), COLOURS, strict=False):
        own = X[(y == sign) & (problem.costs > 0)]
        corners = own[ConvexHull(own, qhull_options="QJ").vertices] if len(own) > 3 else own
        ax.fill(*corners.T, facecolor=(colour, 0.15), edgecolor=colour)
    marks.rows(ax, scene, X)
    closest = np.array([(weights * (y == sign)) @ X for sign in (-1, 1)])
    if w is None:
        ax.plot(*closest[1], "k*", markersize=13, label="in both hulls")
    else:
        _closest_points(ax, closest)
    name_plane(ax, names, X)
    return finish(ax, title)


def _hull_space(problem: BaseProblem) -> Matrix:
    """Return the points whose hulls are to be drawn, or say why there are none."""
    if problem.task is not CLASSIFICATION:
        raise ValueError(f"the hulls are those of two classes, which {problem.machine} has not")
    if not problem.intercept:
        raise ValueError("the hulls give the boundary only if it has an intercept")
    if isinstance(problem.kernel, FeatureMap):
        return dense(problem.data.features)
    is_stored = isinstance(problem.kernel, Precomputed)
    if is_stored or problem.X.shape[1] != 2:
        found = "a precomputed kernel" if is_stored else problem.X.shape[1]
        raise ValueError(
            f"this figure needs two features or a FeatureMap, not {found}; "
            "plot.projection works for any number"
        )
    return dense(problem.X)


def _onto_plane(X: Matrix, w: Vector | None) -> Matrix:
    """Project onto w, or else the first principal axis, and the widest direction across it."""

    def widest_direction(points: Matrix) -> Vector:
        return np.linalg.svd(points - points.mean(axis=0), full_matrices=False).Vh[0]

    first = widest_direction(X) if w is None else w / np.linalg.norm(w)
    rest = X - np.outer(X @ first, first)
    return np.column_stack([X @ first, rest @ widest_direction(rest)])


def _closest_points(ax: Axes, closest: Matrix) -> None:
    """Join the hulls' closest points, and draw the boundary that bisects them."""
    ax.plot(*closest.T, "k-D", markersize=5, label="closest points")
    middle, (dx, dy) = closest.mean(axis=0), closest[1] - closest[0]
    ax.autoscale_view()
    ax.set_autoscale_on(False)
    ax.axline(tuple(middle), (middle[0] - dy, middle[1] + dx), **marks.DASHED, label="boundary")
