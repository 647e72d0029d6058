"""Write labels beside their points, so that they cover neither a point nor each other."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from qpsvm.numerics.arrays import Matrix, Vector

# Lengths are in typographic points.
_MARK_RADIUS, _PADDING = 5.5, 1.0
_DISTANCES = np.array([7, 12, 18, 26, 36, 48, 62, 80, 100, 125])  # from a point to its label's edge
_ANGLES = np.radians(45 + 22.5 * np.arange(16))
_NEEDS_A_LINE = 13  # from further away, a label would not be seen to belong to its point


def write_beside(ax: Axes, labels: dict[tuple[float, float], str], points: Matrix) -> None:
    """Give each label in turn the nearest free place; or if there is none, the least crowded."""
    ax.figure.figure.draw_without_rendering()  # the layout decides where everything is
    unit = ax.figure.dpi / 72  # pixels in a point
    centres = ax.transData.transform(points) / unit
    taken = np.hstack([centres - _MARK_RADIUS, centres + _MARK_RADIUS])  # boxes: x0, y0, x1, y1
    if legend := ax.get_legend():
        taken = np.vstack([taken, np.array(legend.get_window_extent().extents) / unit])
    frame, lines = np.array([ax.bbox.extents]) / unit, []
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0}
    style: dict[str, Any] = {"fontsize": "small", "ha": "center", "va": "center", "bbox": backing}
    for point, words in labels.items():
        text = ax.annotate(words, point, (0, 0), textcoords="offset points", **style)
        text.set_in_layout(False)
        half = np.array(text.get_window_extent().size) / unit / 2 + _PADDING
        origin, (offsets, gaps) = ax.transData.transform(point) / unit, _candidates(half)
        boxes = np.hstack([origin + offsets - half, origin + offsets + half])
        outside = 4 * half.prod() - _shared_area(boxes, frame)
        best = np.argmin((_shared_area(boxes, taken) + outside).round(3))  # the first is nearest
        text.xyann = tuple(offsets[best])
        taken = np.vstack([taken, boxes[best]])
        if np.hypot(*gaps[best]) > _NEEDS_A_LINE:
            lines.append(
                ax.transData.inverted().transform(np.array([origin, origin + gaps[best]]) * unit)
            )
    if lines:
        ax.add_collection(LineCollection(lines, colors="0.3", linewidths=0.5), autolim=False)


def _candidates(half: Vector) -> tuple[Matrix, Matrix]:
    """Return the offsets of the label's centre, and of its edge, for each place to be tried."""
    directions = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    gaps = (_DISTANCES[:, None, None] * directions).reshape(-1, 2)
    to_centre = half * directions / abs(directions).max(axis=1, keepdims=True)
    return gaps + np.tile(to_centre, (len(_DISTANCES), 1)), gaps


def _shared_area(boxes: Matrix, others: Matrix) -> Vector:
    """Return for each box the sum of its overlaps with the others."""
    low = np.maximum(boxes[:, None, :2], others[None, :, :2])
    high = np.minimum(boxes[:, None, 2:], others[None, :, 2:])
    return np.maximum(high - low, 0.0).prod(axis=2).sum(axis=1)
