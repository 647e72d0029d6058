"""A study's figures: performance profiles, convergence, and growth. No panel is ever empty."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, NullFormatter

from qpsvm.problems.parameters import NUMBERS
from qpsvm.studies.report.curves import FLOOR, curves
from qpsvm.studies.report.panels import Panels, logarithmic, power_words, solver_style
from qpsvm.studies.report.tables import ANSWER_WORDS, tier_words
from qpsvm.studies.report.units import units_of, with_units
from qpsvm.studies.results import Results

_GROWTH_AXES = {"n": "rows n", "d": "features d", "multiply": "feature scale"}
_GROWTH_AXES |= {name: parameter.symbol for name, parameter in NUMBERS.items()}
_EFFORTS = {"seconds": "seconds", "iterations": "work"}
_BAND_NOTE = ". With several seeds, a line is their median and its band is their range"
_LEAST_MB = 1.0  # less than this is the noise of sampling the memory


@dataclass(frozen=True)
class Convergence:
    """One kind of figure of a metric against effort."""

    stem: str
    metric: str
    effort: str
    axis_label: str
    caption: str


_CONVERGENCE = (
    Convergence(
        "objective-seconds",
        "suboptimality",
        "seconds",
        "(P − P*) / |P*|",
        "the objective P against time. P* is the best certified lower bound on the optimum, so "
        "no curve understates. A grey band is what the certificates leave open about P*",
    ),
    Convergence(
        "objective-iterations",
        "suboptimality",
        "iterations",
        "(P − P*) / |P*|",
        "the objective P against work. The legend gives the unit, which these solvers share",
    ),
    Convergence("test-seconds", "test_error", "seconds", "test error", "test error against time"),
)

Drawn = tuple[str, str, Figure]  # the stem of the file's name, the caption, and the figure


def figures(results: Results) -> Iterator[Drawn]:
    """Yield every figure that has something to show."""
    # Styles go by the place in the whole study, so that choosing solvers changes none.
    style_of = {name: solver_style(place) for place, name in enumerate(results.names.values())}
    styles = {name: style_of[name] for name in results.shown.name}
    panels = Panels(styles, results.presentation.columns, results.presentation.math)
    for answer in results.answers:
        drawn = list(_profiles(results, answer, panels))
        for kind in _CONVERGENCE:
            drawn += _convergence(results, answer, kind, panels)
        drawn += _growth(results, answer, panels)
        for stem, caption, figure in drawn:
            panels.add_legend(figure, with_units(results) if "-iterations-" in stem else {})
            yield stem, f"{ANSWER_WORDS[answer]}: {caption}.", figure


def _pages(stem: str, items: list[Any], most: int) -> Iterator[tuple[str, list[Any]]]:
    """Yield as many of the items as fit one figure, with that figure's stem."""
    for page, start in enumerate(range(0, len(items), most), 1):
        yield (stem if page == 1 else f"{stem}-{page}"), items[start : start + most]


def _profiles(results: Results, answer: str, panels: Panels) -> Iterator[Drawn]:
    """Dolan and Moré (2002): the share of problems solved within a factor of the best time."""
    runs_at = {t: results.counted(results.at_tier(answer, t)) for t in results.manifest["tiers"]}
    reached = [tier for tier, runs in runs_at.items() if runs.solved.any()]
    for stem, tiers in _pages(f"profile-{answer}", reached, panels.most // 2):
        figure, axes = panels.new(len(tiers), across=3 if panels.columns == 2 else 1)
        for tier, panel in zip(tiers, axes, strict=True):
            runs = runs_at[tier]
            ratios = (runs.time / runs.groupby("problem").time.transform("min")).where(runs.solved)
            widest = 2 * np.nanmax([2.0, *ratios])
            for name, own in ratios.groupby(runs.name, sort=False):
                steps = np.sort(own.dropna())
                shares = np.array([0, *range(1, len(steps) + 1), len(steps)]) / len(own)
                marked = slice(1, None, len(steps) // 4 + 1)
                x = [1, *steps, widest]
                panels.draw(panel, name, x, shares, drawstyle="steps-post", markevery=marked)
            panel.set(xscale="log", xlim=(0.9, widest), ylim=(-0.03, 1.03))
            panel.set(xlabel="time / best time", title=f"within {power_words(tier_words(tier))}")
            panel.xaxis.set_major_formatter(LogFormatter())
            panel.xaxis.set_minor_formatter(NullFormatter() if widest > 10 else LogFormatter())
        figure.supylabel("share of problems", fontsize="medium")
        caption = "the share of problems solved within a factor of the quickest solver's time"
        yield stem, caption, figure


def _convergence(
    results: Results, answer: str, kind: Convergence, panels: Panels
) -> Iterator[Drawn]:
    if kind.effort == "iterations" and len(units_of(results, results.runs(answer))) > 1:
        return  # counts in different units cannot share an axis
    lines_of = curves(results, answer, kind.metric, kind.effort)
    for stem, problems in _pages(f"{kind.stem}-{answer}", list(lines_of), panels.most):
        figure, axes = panels.new(len(problems))
        for problem, panel in zip(problems, axes, strict=True):
            for name, (x, y, band) in lines_of[problem].items():
                panels.draw(panel, name, x, y)
                if band is not None:
                    colour = panels.styles[name]["color"]
                    panel.fill_between(x, *band, color=colour, alpha=0.2, linewidth=0)
            logarithmic(panel, "x" if kind.metric == "test_error" else "xy")
            if kind.metric == "suboptimality":
                _shade_the_unknown(panel, *results.optimum(problem))
            panels.title(panel, problem)
        for panel in axes[-axes[0].get_gridspec().ncols :]:  # type: ignore[union-attr]
            panel.set_xlabel(_EFFORTS[kind.effort])  # the lowest of each column
        figure.supylabel(kind.axis_label, fontsize="medium")
        has_band = any(curve.band for problem in problems for curve in lines_of[problem].values())
        yield stem, kind.caption + (_BAND_NOTE if has_band else ""), figure


def _shade_the_unknown(panel: Any, low: float, high: float) -> None:
    """Below the width of the optimum's bracket, curves cannot be told apart."""
    width, (bottom, top) = (high - low) / abs(low), panel.get_ylim()
    if width > 10 * FLOOR:
        panel.axhspan(bottom, width, color="0.85", linewidth=0, zorder=0)
        panel.set_ylim(bottom, top)


def _growth(results: Results, answer: str, panels: Panels) -> Iterator[Drawn]:
    """Time and memory for each grid that varies one quantity."""
    tier = results.leading_tier
    runs = results.at_tier(answer, tier)
    runs["megabytes"] = runs.memory_mb.clip(lower=_LEAST_MB)
    plots = [
        (title, axis, group, column)
        for title, group in runs.groupby("family", sort=False)
        if (axis := _varied_quantity(group))
        for column in ("time", "megabytes")
        if group[column][group.solved].notna().any()
    ]
    for stem, some in _pages(f"growth-{answer}", plots, panels.most):
        figure, axes = panels.new(len(some), across=2 if len(some) <= 6 else None)
        for (title, axis, group, column), panel in zip(some, axes, strict=True):
            for name, own in group.sort_values(axis, kind="stable").groupby("name", sort=False):
                if own.solved.any():
                    values = own[column].where(own.solved)
                    panels.draw(panel, name, own[axis], values, markevery=1)
            logarithmic(panel, "xy")
            panels.title(panel, title)
            panel.set_xlabel(_GROWTH_AXES[axis])
            panel.set_ylabel("seconds" if column == "time" else "MB added (1 at least)")
        yield stem, f"time and memory of the runs that came within {tier_words(tier)}", figure


def _varied_quantity(runs: pd.DataFrame) -> str | None:
    """Return the quantity that is positive, and differs, in each of three problems or more."""
    count = runs.problem.nunique()
    for axis in _GROWTH_AXES:
        if runs[axis].nunique() == count > 2 and runs[axis].between(0, np.inf, "neither").all():
            return axis
    return None
