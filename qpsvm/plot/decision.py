"""A model over one or two features: its boundary and margins, its regions, or its tube."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from qpsvm.kernels.definitions import Precomputed
from qpsvm.numerics.arrays import Matrix, Vector, dense
from qpsvm.plot import marks
from qpsvm.plot.scene import Scene, scene_of, scene_of_problem
from qpsvm.plot.style import COLOURS, axes, finish, literal, name_plane, series
from qpsvm.plot.tube import draw_tube
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION
from qpsvm.results.answer import Answer
from qpsvm.results.predicts import function_of, model_of
from qpsvm.teaching.marking.course import with_b_in_w
from qpsvm.teaching.marking.optimum import Optimum

_GRID = 250  # points a side at which f is evaluated in the plane
_CURVE_POINTS = 500  # and on a line
_PAD = 0.12  # room on each side of the rows, as a share of their range
_NO_RISE = 1e-12  # a feature that moves f by a smaller share than the other does has weight 0
_SHADE = 0.1  # the opacity of a class's region
_OPTIMUM: dict[str, Any] = {"color": COLOURS[2], "linestyle": "-.", "linewidth": 2}


def boundary(
    solution: Any,
    X: Any = None,
    y: Any = None,
    *,
    ax: Axes | None = None,
    show_rows: bool = False,
    show_alpha: bool = False,
    show_w: bool = False,
) -> Axes:
    """Draw a model over its rows, with its support vectors and up to 40 slacks.

    On two features, a classifier has f = 0 and its margins, and one-class the contour f = 0. On
    one feature, f is drawn as a curve; regression has its tube, and takes only one. Three or more
    classes have a region each. For more features, use `projection`. An answer that is not optimal
    has the optimum drawn beside it.

    Args:
        solution: A `Solution`, an exact solution, the `explain` of anyone's answer, or anything
            else with a `problem` and a `decision_function`. Or a fitted estimator.
        X, y: The rows to draw, for an estimator only. Its support vectors are marked if these
            are its training rows.
        ax: The axes to draw on, which are returned; by default new ones.
        show_rows: Write each row's number, from 0.
        show_alpha: Write each α that is not zero.
        show_w: Draw w as an arrow from the boundary to the margin, for a linear model on two
            features. The legend gives its value.

    >>> import qpsvm
    >>> solution = qpsvm.solve(qpsvm.Problem([[0, 0], [2, 0]], [0, 1], C=10))
    >>> boundary(solution, show_alpha=True).get_title()
    'k = x·z, C = 10: margin 1'
    """
    if isinstance(getattr(getattr(solution, "problem", None), "kernel", None), Precomputed):
        raise ValueError("a precomputed kernel has no features to draw; use plot.projection")
    scene = scene_of(solution, X, y)
    _check_request(scene, show_alpha, show_w)
    X, ax = dense(scene.X), axes(ax)
    points = _on_line(ax, scene, X[:, 0]) if X.shape[1] == 1 else _in_plane(ax, scene, X)
    if show_w:
        _draw_w(ax, scene, X)
    finish(ax, scene.title)
    marks.label_rows(ax, scene, points, show_rows, show_alpha)
    return ax


def iterates(problem: BaseProblem, trace: Any, *, ax: Axes | None = None, count: int = 8) -> Axes:
    """Draw the boundaries of a solver's iterates on two features, as they close in on the optimum.

    Args:
        problem: A classifier or a one-class machine.
        trace: Its `qpsvm.trace`, with `iterates=True`.
        ax: The axes to draw on, which are returned; by default new ones.
        count: The most iterates to draw. The early ones move furthest, so more of those are taken.

    >>> import qpsvm
    >>> problem = qpsvm.Problem(*qpsvm.load_data("blobs:n=30"))
    >>> iterates(problem, qpsvm.trace(problem, "mvp", iterates=True)).get_title()
    'The boundaries of mvp, from light to dark'
    """
    scene = scene_of_problem(problem)
    if "b" not in trace or scene.X.shape[1] != 2 or scene.task is REGRESSION:
        raise ValueError(
            "this figure takes classes on two features, and a trace with iterates=True"
        )
    optimum = Optimum(problem, 1e-6).solution
    X, ax, unit = dense(scene.X), axes(ax), trace.attrs.get("unit", 1.0)
    across, up, points = _plane_grid(X)

    def draw(f: Vector, label: str, **style: Any) -> None:
        if f.min() < 0 < f.max():
            _zero_contour(ax, across, up, f, label, **style)

    chosen = np.unique(np.geomspace(1, len(trace), count).round().astype(int)) - 1
    for shade, row in zip(np.linspace(0.35, 1, len(chosen)), chosen, strict=True):
        alpha, b, w = with_b_in_w(Answer(*trace[["alpha", "b", "w"]].iloc[row]), problem)
        coef = np.zeros(1) if alpha is None else problem.row_coef(np.ravel(alpha) / unit)
        model = model_of(problem, function_of(problem, coef, w, b or 0.0, None))
        f = model.decision_function(points)
        draw(f, f"iteration {trace.index[row]}", color=colormaps["Purples"](shade), linewidth=1.3)
    draw(optimum.decision_function(points), "the optimum", **_OPTIMUM)
    marks.rows(ax, scene, X)
    name_plane(ax, scene.feature_names or ("x₁", "x₂"), X)
    return finish(ax, [f"The boundaries of {trace.attrs.get('solver')}, from light to dark"])


def _check_request(scene: Scene, show_alpha: bool, show_w: bool) -> None:
    width = scene.X.shape[1]
    if width > (1 if scene.task is REGRESSION else 2):
        needed = "one feature for regression" if scene.task is REGRESSION else "one or two features"
        raise ValueError(
            f"this figure needs {needed}, not {width}; plot.projection works for any number"
        )
    if show_alpha and scene.alpha is None:
        raise ValueError("show_alpha needs a model that has one α for each of these rows")
    if show_w and not (scene.is_linear and width == 2 and not scene.is_constant):
        raise ValueError("show_w needs a linear model on two features, whose w is not 0")


def _padded_range(values: Vector, count: int) -> Vector:
    pad = _PAD * (np.ptp(values) or 1.0)
    return np.linspace(values.min() - pad, values.max() + pad, count)


def _plane_grid(X: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """Return the two coordinates of a grid over the rows, and the same points as rows."""
    across, up = np.meshgrid(_padded_range(X[:, 0], _GRID), _padded_range(X[:, 1], _GRID))
    return across, up, np.column_stack([across.ravel(), up.ravel()])


def _zero_contour(
    ax: Axes, across: Matrix, up: Matrix, f: Vector, label: str, **style: Any
) -> None:
    """Draw f = 0, and an empty line in the same style, since a legend does not list contours."""
    plural: dict[str, Any] = {f"{name}s": [value] for name, value in style.items()}
    ax.contour(across, up, f.reshape(up.shape), [0], **plural)
    ax.plot([], [], label=label, **style)


def _on_line(ax: Axes, scene: Scene, x: Vector) -> Matrix:
    """Draw f against the one feature, and return the rows' places."""
    grid = _padded_range(x, _CURVE_POINTS)
    f, points = scene.f(grid[:, None]), np.column_stack([x, scene.y])
    ax.set(xlabel=literal((scene.feature_names or ("x",))[0]), xlim=grid[[0, -1]])
    if scene.optimum is not None:
        ax.plot(grid, scene.optimum(grid[:, None]), **_OPTIMUM, label="the optimum's f")
    if scene.task is REGRESSION:
        return draw_tube(ax, scene, x, grid, f)
    if len(scene.classes) > 2:
        ax.set_yticks(range(len(scene.classes)), [literal(name) for name in scene.classes])
        ax.set_ylabel("class")
        regions = f
    else:
        regions = np.where(f >= 0, 1.0, 0.0)
        ax.axhline(0, color="0.6", linewidth=0.8)
        ax.plot(grid, f, "k-", linewidth=1.6, label="f(x)")
        if scene.task is CLASSIFICATION:  # a row is drawn at f = y, which is its margin
            ax.axhline(-1, **marks.DASHED)
            ax.axhline(1, **marks.DASHED, label=f"f = ±{scene.margin_level}")
            ax.set(ylabel="f(x), and each row's y", ylim=(-3, 3))
        else:
            points[:, 1] = 0.0
            ax.set_ylabel("f(x)")
        paying = marks.rows_with_slack(scene)
        on_curve = np.column_stack([x, points[:, 1] - scene.y * scene.slack])
        marks.slack_segments(ax, points[paying], on_curve[paying])
    for number, colour in enumerate(_region_colours(scene)):
        style: dict[str, Any] = {"color": colour, "alpha": _SHADE, "linewidth": 0}
        ax.fill_between(grid, 0, 1, regions == number, transform=ax.get_xaxis_transform(), **style)
    marks.rows(ax, scene, points)
    return points


def _in_plane(ax: Axes, scene: Scene, X: Matrix) -> Matrix:
    """Draw the regions and their edges over two features, and return the rows' places."""
    across, up, points = _plane_grid(X)
    f = scene.f(points).reshape(up.shape)
    if len(scene.classes) > 2:
        for number, colour in enumerate(_region_colours(scene)):
            inside = (f == number).astype(np.float64)
            ax.contourf(across, up, inside, [0.5, 1.5], colors=[colour], alpha=_SHADE)
            ax.contour(across, up, inside, [0.5], colors="k", linewidths=1)
    else:
        levels = [-np.inf, -1e-300, np.inf]  # f = 0 belongs to the second class
        ax.contourf(across, up, f, levels, colors=_region_colours(scene), alpha=_SHADE)
    if len(scene.classes) <= 2 and not scene.is_constant:
        ax.contour(across, up, f, [0], colors="k", linewidths=1.6)
        is_visible = f.min() < 0 < f.max()
        ax.plot([], [], "k-", label="f = 0" if is_visible else "f = 0: outside the picture")
        if scene.task is CLASSIFICATION:
            ax.contour(across, up, f, [-1, 1], colors="k", linestyles="--", linewidths=0.8)
            ax.plot([], [], **marks.DASHED, label=f"f = ±{scene.margin_level}")
        _slacks(ax, scene, X)
    if scene.optimum is not None:
        _zero_contour(ax, across, up, scene.optimum(points), "the optimum's f = 0", **_OPTIMUM)
    marks.rows(ax, scene, X)
    ax.set(xlim=across[0, [0, -1]], ylim=up[[0, -1], 0])
    name_plane(ax, scene.feature_names or ("x₁", "x₂"), X)
    return X


def _region_colours(scene: Scene) -> list[str]:
    if scene.task is CLASSIFICATION:
        return [series(number)["color"] for number in range(len(scene.classes))]
    return ["white", COLOURS[0]]


def _slacks(ax: Axes, scene: Scene, X: Matrix) -> None:
    rows = marks.rows_with_slack(scene)
    if len(rows) == 0:
        return
    if scene.is_linear:  # each row's way back to its own margin
        w = _gradient(scene, X)
        shifts = np.outer(scene.slack[rows] * scene.y[rows], w) / (w @ w)
        marks.slack_segments(ax, X[rows], X[rows] + shifts)
    else:  # the way back is in feature space, so the slack is shown as an area
        sizes = 60 + 150 * np.minimum(abs(scene.slack[rows]), 3)
        style = {"color": "0.5", "alpha": 0.3, "linewidths": 0}
        marks.scatter(ax, X[rows], s=sizes, label="slack (area)", **style)


def _gradient(scene: Scene, X: Matrix) -> Vector:
    """Return the w of a linear f, from its values, since not every model states one."""
    steps = np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1.0)
    rises = scene.f(X[0] + np.diag(steps)) - scene.f(X[:1])
    return np.where(abs(rises) > _NO_RISE * abs(rises).max(), rises / steps, 0.0)


def _draw_w(ax: Axes, scene: Scene, X: Matrix) -> None:
    """Draw an arrow along w, from the point of the boundary nearest to the picture's middle."""
    w, middle = _gradient(scene, X), (X.min(axis=0) + X.max(axis=0)) / 2
    foot = middle - scene.f(middle[None])[0] * w / (w @ w)
    name = "w" if scene.margin_level == "1" else "w / ρ"
    arrow = {"arrowstyle": "-|>", "color": COLOURS[3], "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
    tip = foot + w / (w @ w)  # where f = 1
    drawn = ax.annotate("", tuple(tip), tuple(foot), arrowprops=arrow, annotation_clip=False)
    drawn.set_in_layout(False)  # a wide margin may reach beyond the picture
    assert drawn.arrow_patch is not None
    drawn.arrow_patch.set_clip_box(ax.bbox)
    ax.plot([], [], color=COLOURS[3], linewidth=2, label=f"along {name} = ({w[0]:.3g}, {w[1]:.3g})")
