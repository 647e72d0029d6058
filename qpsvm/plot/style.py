"""Okabe and Ito's colours, which colour-blind readers can tell apart.

Colour never carries a meaning alone: a marker or a dash pattern repeats it, for print.
"""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#000000", "#CC79A7", "#56B4E9")
_MARKERS = "o^sDvPX<>*h"
_DASHES = ("-", "--", "-.", ":")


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


def expect(value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"this figure takes a {kind.__name__}, not {type(value).__name__}")


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(layout="constrained")
    return ax
