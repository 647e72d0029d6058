"""The look of a study's figures: their size in print, their legend, and each solver's style."""

from __future__ import annotations

import math
from colorsys import hls_to_rgb
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import LogLocator, NullLocator

from qpsvm.plot.style import COLOURS, literal
from qpsvm.reporting.tables import split_math

WIDTH_INCHES = {1: 3.3, 2: 6.9}  # of one column and of both, on a page of two
MOST_ROWS = 4  # of panels, so that a figure and its caption fit a page
PRINT_SETTINGS: Any = {
    "pdf.fonttype": 42,  # TrueType. Publishers refuse the default, Type 3.
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.7,
}
_CHARACTERS_PER_INCH = 19  # at that font size
_HANDLE_INCHES = 0.42  # of a legend's sample line, with the space around it
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# After Okabe and Ito's colours come those of Paul Tol's muted scheme that are unlike them.
_COLOURS = (*COLOURS, "#882255", "#999933", "#332288", "#888888", "#117733", "#AA4499")
_MARKERS = "o^sDvPX<>*hp+x"
_DASHES = ("-", "--", "-.", ":")
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def solver_style(number: int) -> dict[str, Any]:
    """Return the style of a study's n-th solver. No two share a colour or a marker."""
    if number < len(_COLOURS):
        colour = _COLOURS[number]
    else:  # steps of the golden ratio never return to a hue
        colour = to_hex(hls_to_rgb(number * _GOLDEN_RATIO % 1, 0.4, 0.7))
    style = {"color": colour, "linestyle": _DASHES[number % len(_DASHES)]}
    if number < len(_MARKERS):  # hollow, so that one does not hide another
        return style | {"marker": _MARKERS[number], "markerfacecolor": "none"}
    return style | {"marker": f"${number + 1}$", "markersize": 6, "markeredgewidth": 0}


@dataclass(frozen=True)
class Panels:
    """Makes figures that all have one width, and one style for each solver."""

    styles: dict[str, dict[str, Any]]  # by the solver's name
    columns: int
    math: bool

    @property
    def most(self) -> int:
        """The number of panels that one figure holds."""
        return 2 * self.columns * MOST_ROWS

    def new(self, count: int, across: int | None = None) -> tuple[Figure, list[Axes]]:
        """Return a figure with that many panels. A single panel takes one column."""
        down = math.ceil(count / (across or 2 * self.columns))
        across = math.ceil(count / down)
        width = WIDTH_INCHES[self.columns if count > 1 else 1]
        height = down * min(0.85 * width / across, 1.9) + 0.2
        figure = Figure(figsize=(width, height), layout="constrained")
        return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]

    def draw(self, panel: Axes, name: str, x: Any, y: Any, **overrides: Any) -> None:
        style: Any = self.styles[name] | {"markevery": len(x) // 8 + 1} | overrides
        panel.plot(x, y, gid=name, **style)

    def title(self, panel: Axes, text: str) -> None:
        figure: Any = panel.figure
        inches = figure.get_figwidth() / panel.get_gridspec().ncols  # type: ignore[union-attr]
        if not (self.math and "$" in text):  # a formula must stay on one line
            text = fill(text, int(0.85 * inches * _CHARACTERS_PER_INCH))
        panel.set_title(self.label(text))

    def add_legend(self, figure: Figure, longer: dict[str, str]) -> None:
        """Name, below the panels, the solvers that they show; by a `longer` name, if any."""
        drawn = {line.get_gid() for panel in figure.axes for line in panel.lines}
        names = [name for name in self.styles if name in drawn]
        texts = [longer.get(name, name) for name in names]
        width, height = figure.get_size_inches()
        across = max(k for k in range(1, len(names) + 1) if k == 1 or _inches(texts, k) <= width)
        figure.set_size_inches(width, height + 0.15 * math.ceil(len(names) / across))
        figure.legend(
            [Line2D([], [], **self.styles[name]) for name in names],
            [self.label(text) for text in texts],
            loc="outside lower center",
            ncols=across,
            frameon=False,
            handlelength=2.4,
            columnspacing=1,
        )

    def label(self, text: str) -> str:
        """Return a user's text for Matplotlib, with its formulas if they were asked for."""
        if not self.math:
            return literal(text)
        pieces = split_math(text)
        label = "".join(piece if is_math else literal(piece) for piece, is_math in pieces)
        try:
            MathTextParser("path").parse(label.replace("\n", " "))
        except ValueError as error:
            cause = str(error).strip().splitlines()[-1]
            raise ValueError(f"the mathematics in {text!r} cannot be drawn: {cause}") from None
        return label


def _inches(names: list[str], across: int) -> float:
    """Return roughly the width of a legend with that many columns."""
    longest = [max(column) for column in np.array_split([len(name) for name in names], across)]
    return across * _HANDLE_INCHES + sum(longest) / _CHARACTERS_PER_INCH


def _power_of_ten(value: float, place: int) -> str:
    """Plain text is much quicker to draw than Matplotlib's typeset powers."""
    return power_words(f"1e{round(math.log10(value))}")


def power_words(number: str) -> str:
    """Return 10⁻⁶ for 1e-6."""
    factor, _, power = number.partition("e")
    return f"{factor}×".removeprefix("1×") + "10" + power.lstrip("+").translate(_SUPERSCRIPTS)


def logarithmic(panel: Axes, axes: str) -> None:
    """Put the panel's "x", "y" or "xy" on a log scale, with a few labelled powers of ten."""
    for name in axes:
        axis = getattr(panel, f"{name}axis")
        panel.set(**{f"{name}scale": "log"})
        low, high = axis.get_view_interval()
        if high < 100 * low:  # a scale needs two labels to be read
            powers = math.floor(math.log10(low)), math.ceil(math.log10(high))
            panel.set(**{f"{name}lim": (10.0 ** powers[0], 10.0 ** powers[1])})
        axis.set_major_locator(LogLocator(numticks=5))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(_power_of_ten)
