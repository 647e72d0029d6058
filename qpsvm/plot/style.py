"""What every figure shares: its colours, axes, title and legend.

The colours are Okabe and Ito's, which colour-blind readers can tell apart. Colour never carries a
meaning alone: a marker or a dash pattern repeats it, for print.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import ScaledTranslation

from qpsvm.kernels.definitions import Kernel
from qpsvm.numerics.arrays import Matrix

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#000000", "#CC79A7", "#56B4E9")
_MARKERS = "o^sDvPX<>*h"
_DASHES = ("-", "--", "-.", ":")
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_POINTS_PER_INCH = 72
_LETTER_WIDTH = 0.56  # of an average letter, as a share of the font's size
_LEGEND_KEY_LETTERS = 8  # a legend's key and the gap after its text are as wide as these many
_AXIS_LABEL_HEIGHT = 3.4  # of the tick labels and the axis label, in font sizes


def series(number: int) -> dict[str, Any]:
    """Return the colour, marker and dashes of a figure's n-th line."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "markersize": 4,
    }


def literal(text: Any) -> str:
    """Return a user's text so that Matplotlib neither reads mathematics in it nor hides it."""
    text = str(text).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def kernel_words(kernel: Kernel) -> str:
    """Return a kernel's formula with its powers raised: (x·z + 1)² for (x·z + 1)^2."""
    return re.sub(r"\^(\d+)", lambda power: power[1].translate(_SUPERSCRIPTS), kernel.formula)


def expect(value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"this figure takes a {kind.__name__}, not {type(value).__name__}")


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="compressed")
    return ax


def name_plane(ax: Axes, names: Sequence[str], X: Matrix) -> None:
    """Name both axes, and give them one scale if the rows' ranges allow it."""
    width, height = np.ptp(X, axis=0)
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    if width / 4 < height < 4 * width:  # right angles then look right
        ax.set_aspect("equal")


def finish(ax: Axes, title: Sequence[str]) -> Axes:
    """Add the title's lines and the legend, so that a plain `savefig` cuts off neither."""
    lines = [part for line in title for part in _wrapped(line, _letters_across(ax))]
    ax.set_title("\n".join(map(literal, lines)), fontsize="medium")
    return add_legend(ax)


def add_legend(ax: Axes) -> Axes:
    """Put the legend below the axes, where it covers no data."""
    labels, figure = ax.get_legend_handles_labels()[1], ax.figure.figure
    if not labels:
        return ax
    # Its text is smaller than the title's, and without neighbours it may use the margins too.
    letters = _letters_across(ax) * (1.5 if len(figure.axes) == 1 else 1.25)
    columns = int(letters / (max(map(len, labels)) + _LEGEND_KEY_LETTERS))
    inches = _AXIS_LABEL_HEIGHT * rcParams["font.size"] / _POINTS_PER_INCH
    earlier = ax.get_legend()
    legend = ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -inches, figure.dpi_scale_trans),
        ncols=min(max(columns, 1), 4),
        fontsize="small",
        frameon=False,
    )
    if not isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine):
        needed = legend.get_window_extent().height
        _shorten(ax, needed - earlier.get_window_extent().height if earlier else needed)
    elif ax.get_aspect() != "auto":
        # A fixed aspect and the room for text depend on each other, and settle after a drawing.
        figure.draw_without_rendering()
    return ax


def _shorten(ax: Axes, pixels: float) -> None:
    """Make room below the axes, in a figure that has no layout to do so."""
    if pixels > 0 and (cell := ax.get_subplotspec()) is not None:
        share = min(pixels / ax.figure.bbox.height / ax.get_position(original=True).height, 0.5)
        # Unlike a new position, a part of its cell survives a later `tight_layout`.
        ax.set_subplotspec(cell.subgridspec(2, 1, height_ratios=[1 - share, share], hspace=0)[0])


def _letters_across(ax: Axes) -> int:
    inches = ax.get_position(original=True).width * ax.figure.bbox.width / ax.figure.dpi
    return max(int(inches * _POINTS_PER_INCH / (_LETTER_WIDTH * rcParams["font.size"])), 20)


def _wrapped(line: str, letters: int) -> list[str]:
    """Break a line that is too long, after its colon if it has one."""
    parts = [line] if len(line) <= letters else re.split(r"(?<=:) ", line, maxsplit=1)
    return [piece for part in parts for piece in textwrap.wrap(part, letters)]
