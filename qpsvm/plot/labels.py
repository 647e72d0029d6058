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


class Labels(LineCollection):
    """The lines from points to their labels.

    It places the labels each time that it is drawn, as another panel may change the layout.
    """

    def __init__(self, ax: Axes, labels: dict[tuple[float, float], str], points: Matrix) -> None:
        super().__init__([], colors="0.3", linewidths=0.5)
        backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0}
        style: dict[str, Any] = {"fontsize": "small", "ha": "center", "va": "center"}
        style |= {"textcoords": "offset points", "bbox": backing, "in_layout": False}
        self.ax, self.points = ax, points
        self.texts = [ax.annotate(words, point, (0, 0), **style) for point, words in labels.items()]

    def draw(self, renderer: Any) -> None:
        """Give each label in turn the nearest free place, or else the least crowded one."""
        to_page, unit = self.ax.transData, renderer.points_to_pixels(1)
        centres = to_page.transform(self.points) / unit
        taken = np.hstack([centres - _MARK_RADIUS, centres + _MARK_RADIUS])  # boxes: x0, y0, x1, y1
        frame, lines = np.array([self.ax.bbox.extents]) / unit, []
        for text in self.texts:
            half = np.array(text.get_window_extent(renderer).size) / unit / 2 + _PADDING
            origin, (offsets, gaps) = to_page.transform(text.xy) / unit, _candidates(half)
            boxes = np.hstack([origin + offsets - half, origin + offsets + half])
            outside = 4 * half.prod() - _shared_area(boxes, frame)
            best = np.argmin((_shared_area(boxes, taken) + outside).round(3))  # nearest first
            text.xyann = tuple(offsets[best])
            taken = np.vstack([taken, boxes[best]])
            if np.hypot(*gaps[best]) > _NEEDS_A_LINE:
                ends = np.array([origin, origin + gaps[best]]) * unit
                lines.append(to_page.inverted().transform(ends))
        self.set_segments(lines)
        super().draw(renderer)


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
