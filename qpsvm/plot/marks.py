"""What the pictures of a model share: its rows, support vectors, slacks and their labels."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from qpsvm.numerics.arrays import Indices, Matrix
from qpsvm.plot.labels import Labels
from qpsvm.plot.scene import Scene
from qpsvm.plot.style import COLOURS, add_legend, literal, series
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION

DASHED: dict[str, Any] = {"color": "k", "linestyle": "--", "linewidth": 0.8}
_MOST_SLACKS = 40  # more would merge into a slab, and the support vectors' marks say enough
_MOST_FULL_LABELS = 6
_FULL_SIZE_ROWS = 150  # with more rows the marks shrink, so that they do not hide the boundary


def scatter(ax: Axes, points: Matrix, **style: Any) -> None:
    ax.scatter(points[:, 0], points[:, 1], **style)


def class_numbers(scene: Scene) -> Indices:
    """Return each row's position among the classes."""
    return (scene.y > 0 if len(scene.classes) == 2 else scene.y).astype(np.intp)


def rows(ax: Axes, scene: Scene, points: Matrix) -> None:
    """Draw a point for each row, by class if there are classes, and mark the support vectors."""
    scale = float(np.clip(np.sqrt(_FULL_SIZE_ROWS / len(points)), 0.2, 1.0))
    common: dict[str, Any] = {"s": 24 * scale, "linewidths": 0, "zorder": 2}
    if scene.task is not CLASSIFICATION:
        scatter(ax, points, color=COLOURS[0], label="rows", **common)
    for number, name in enumerate(scene.classes):
        style, own = series(number), points[class_numbers(scene) == number]
        label = f"class {literal(name)}"
        scatter(ax, own, color=style["color"], marker=style["marker"], label=label, **common)
    common = {"s": 80 * scale, "facecolors": "none", "linewidths": 0.9 * scale}
    for label, members, is_bounded in scene.support:
        marker, colour = ("s", "0.45") if is_bounded else ("o", "k")
        if len(members):
            scatter(ax, points[members], marker=marker, edgecolors=colour, label=label, **common)


def rows_with_slack(scene: Scene) -> Indices:
    """Return the rows whose slack is to be drawn: none, if they are too many to tell apart."""
    paying = np.flatnonzero(scene.slack)
    return paying if len(paying) <= _MOST_SLACKS else paying[:0]


def slack_segments(ax: Axes, starts: Matrix, ends: Matrix) -> None:
    if len(starts):
        segments = list(np.stack([starts, ends], axis=1))
        ax.add_collection(LineCollection(segments, colors="0.4", linestyles=":", label="slack"))


def label_rows(ax: Axes, scene: Scene, points: Matrix, show_rows: bool, show_alpha: bool) -> None:
    """Write each row's number, and each α that is not zero. Rows in one place share a label."""
    labels: dict[tuple[float, float], list[str]] = {}
    name = "α - α*" if scene.task is REGRESSION else "α"
    # Beyond a few, the letter α would take most of the room, so the legend gives it once.
    is_crowded = show_alpha and np.count_nonzero(np.asarray(scene.alpha)) > _MOST_FULL_LABELS
    if is_crowded:
        ax.plot([], [], " ", label=f"numbers are {'row: ' * show_rows}{name}")
        add_legend(ax)
    for row, (across, up) in enumerate(points):
        words = [str(row)] if show_rows else []
        if show_alpha and scene.alpha is not None and scene.alpha[row]:
            words.append(f"{name} = " * (not is_crowded) + number_words(scene.alpha[row]))
        if words:
            labels.setdefault((across, up), []).append(": ".join(words))
    if labels:
        joined = {point: "\n".join(texts) for point, texts in labels.items()}
        ax.add_collection(Labels(ax, joined, points), autolim=False)


def number_words(value: Any) -> str:
    return str(value) if isinstance(value, Fraction) else f"{value:.3g}"
