"""Regression's picture: the targets, f, and the tube f ± ε."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from qpsvm.numerics.arrays import Matrix, Vector
from qpsvm.plot import marks
from qpsvm.plot.scene import Scene
from qpsvm.plot.style import COLOURS


def draw_tube(ax: Axes, scene: Scene, x: Vector, grid: Vector, f: Vector) -> Matrix:
    """Draw the rows at `x` and the curve with the values `f` on `grid`. Return the rows' places."""
    points = np.column_stack([x, scene.y])
    outside = marks.rows_with_slack(scene)
    epsilon = scene.epsilon
    ax.plot(grid, f, "k-", linewidth=1.6, label="f(x)")
    if epsilon is not None:
        ax.fill_between(grid, f - epsilon, f + epsilon, color=COLOURS[1], alpha=0.15, linewidth=0)
        ax.plot(grid, f + epsilon, **marks.DASHED, label="tube: f ± ε")
        ax.plot(grid, f - epsilon, **marks.DASHED)
    if len(outside):  # each row's way back to the nearer wall
        walls = scene.y - np.sign(scene.y - scene.f(scene.X)) * scene.slack
        marks.slack_segments(ax, points[outside], np.column_stack([x, walls])[outside])
    marks.rows(ax, scene, points)
    ax.set_ylabel("y")
    return points
