"""Curves: a solver's convergence, and a kernel's spectrum."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from pandas import DataFrame

from qpsvm.kernels.mercer import FULL_TEST_ROWS
from qpsvm.plot.style import add_legend, axes, expect, kernel_words, literal, series
from qpsvm.problems.base import BaseProblem, as_problem

_BOUNDS_SHOWN = 2  # times the optimum's size, on each side of it


def convergence(
    trace: Any,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    bounds: bool = False,
    x: str = "iteration",
    y: str | Sequence[str] = "gap",
) -> Axes:
    """Draw the gap at each iteration of a `qpsvm.trace`, or of several.

    Args:
        trace: The DataFrame of steps; or a list of them, or a dict by their labels. A gap of 0
            is drawn at 2e-16. Other values that are 0 or infinite are left out.
        ax: The axes to draw on, which are returned; by default new ones.
        label: The curve's name; by default the solver's.
        bounds: Draw P and D closing in on the optimum, in place of their gap.
        x: "iteration" or "seconds". Solvers' iterations differ in cost. A trace of "smo" has no
            seconds, so for those take "mvp", its textbook form.
        y: The column to draw, or a list of them, such as residuals that your solver reported.

    >>> import qpsvm
    >>> steps = qpsvm.trace(qpsvm.Problem([[0], [1], [3]], [0, 1, 1]), "interior-point")
    >>> convergence(steps).get_ylabel(), convergence(steps, bounds=True).get_ylabel()
    ('relative duality gap', 'objective')
    """
    columns, traces = [y] if isinstance(y, str) else list(y), trace
    if not isinstance(trace, Mapping | list | tuple):
        traces = [trace]
    labelled = traces.items() if isinstance(traces, Mapping) else [(label, each) for each in traces]
    ax = axes(ax)
    for given, each in labelled:
        expect(each, DataFrame)
        name, table = literal(given or each.attrs.get("solver", "gap")), each.reset_index()
        if absent := [column for column in (x, *columns) if column not in table]:
            raise ValueError(f"the trace of {name} has no {absent[0]}; it has {list(table)}")
        if bounds:
            _draw_bounds(ax, table[x], table, name)
        for column in () if bounds else columns:
            if column == "gap":  # a solver that ends exactly must not seem to stop short
                table[column] = table[column].clip(lower=np.finfo(float).eps)
            shown = table[(table[column] > 0) & np.isfinite(table[column])]
            words = f"{name}: {literal(column)}" if len(columns) > 1 else name
            if column == "gap" and not each.attrs.get("has_alpha", True):
                words += ", from qpsvm's D"
            style = series(len(ax.lines)) | {"markevery": len(shown) // 25 + 1}
            ax.semilogy(shown[x], shown[column], label=words, **style)
    measure = "relative duality gap" if columns == ["gap"] else literal(", ".join(columns))
    ax.set(xlabel=x, ylabel="objective" if bounds else measure)
    ax.grid(alpha=0.3)
    add_legend(ax)
    return ax


def _draw_bounds(ax: Axes, x: Any, trace: DataFrame, name: str) -> None:
    colour = series(len(ax.lines) // 2)["color"]
    P, D = (trace[column].where(np.isfinite(trace[column])) for column in ("primal", "dual"))
    lower = f"{name}: D, below it" if trace.attrs.get("has_alpha", True) else "qpsvm's own D"
    ax.plot(x, P, "-", color=colour, label=f"{name}: P, above the optimum")
    ax.plot(x, D, "--", color=colour, label=lower)
    ax.fill_between(x, D, P, color=colour, alpha=0.12, linewidth=0)
    # The first iterates may be far off, and would flatten all the rest.
    best, worst = D.max(), P.min()
    if (reach := _BOUNDS_SHOWN * max(abs(best), abs(worst))) > 0:
        bottom, top = ax.dataLim.intervaly + 0.02 * reach * np.array([-1, 1])
        ax.set_ylim(max(bottom, best - reach), min(top, worst + reach))


def spectrum(problem: BaseProblem, *, ax: Axes | None = None) -> Axes:
    """Draw the Gram matrix's eigenvalues by size. Negative ones break Mercer's condition.

    Args:
        problem: Any machine on at most 4,000 rows. Eigenvalues below rounding are left out.
        ax: The axes to draw on, which are returned; by default new ones.

    >>> import qpsvm
    >>> spectrum(qpsvm.Problem([[3, 0], [0, 1]], [0, 1])).collections[0].get_offsets().tolist()
    [[1.0, 9.0], [2.0, 1.0]]
    """
    problem = as_problem(problem)
    if len(problem.y) > FULL_TEST_ROWS:
        raise ValueError(f"the spectrum takes n³ time, so the rows can be at most {FULL_TEST_ROWS}")
    K, ax = problem.kernel_block(), axes(ax)
    values = np.linalg.eigvalsh((K + K.T) / 2)
    values = values[np.argsort(-abs(values))]
    noise, ranks = len(K) * np.finfo(float).eps * abs(values[0]), np.arange(1, len(K) + 1)
    style, name = series(len(ax.collections)), literal(kernel_words(problem.kernel))
    real = values > noise
    ax.scatter(
        ranks[real], values[real], s=14, color=style["color"], marker=style["marker"], label=name
    )
    if (negative := values < -noise).any():
        ax.plot(ranks[negative], -values[negative], "kx", markersize=5, label="negative")
    ax.set(yscale="log", xlabel="rank j", ylabel="|λⱼ|, where above rounding")
    ax.grid(alpha=0.3)
    add_legend(ax)
    return ax
