"""A sweep's error, margin or support count against its parameters: as curves, or a heat map."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from pandas import DataFrame

from qpsvm.fit.sweep import NOT_SEPARABLE, NU_TOO_LARGE, TRIVIAL, Sweep
from qpsvm.plot.style import COLOURS, axes, expect, finish, kernel_words, literal, series
from qpsvm.problems.parameters import NUMBERS
from qpsvm.results.summary import ASSUMED_NOTE

SYMBOLS = {name: number.symbol for name, number in NUMBERS.items()} | {"gamma": "γ", "kernel": "k"}
_MEASURES = {
    "test_error": "held-out error",
    "train_error": "training error",
    "test_outside": "share of held-out rows outside",
    "train_outside": "share of training rows outside",
    "margin": "margin",
    "support": "support vectors",
    "objective": "objective",
}
_MOST_WRITTEN_CELLS = 120  # in more cells the numbers would not fit


def sweep_curves(
    result: Sweep, measure: str = "error", *, against: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a sweep's mean over its splits against one parameter, a curve for each other setting.

    A setting that lacks a model on some split is left out, and so are infinite values.

    Args:
        result: From `sweep`.
        measure: "error", which is held out if the sweep has such rows; "margin"; "support"; or
            the column "train_error", "test_error", "train_outside", "test_outside" or "objective".
        against: A swept parameter, such as "C" or "gamma"; by default the first that varies.
        ax: The axes to draw on, which are returned; by default new ones.

    >>> import qpsvm
    >>> result = qpsvm.sweep(qpsvm.Problem([[0], [1], [3]], [0, 1, 1]), C=[0.5, 1, 2])
    >>> sweep_curves(result, "margin").lines[0].get_ydata().round(6).tolist()
    [2.0, 1.0, 0.5]
    """
    table, varied = _settings(result)
    column, numeric = _column(table, measure), [name for name in varied if name != "kernel"]
    against = numeric[0] if against is None and numeric else against
    if against is None or against not in numeric:
        raise ValueError(f"the curves need a parameter that was swept; this sweep has {numeric}")
    others, ax = [name for name in varied if name != against], axes(ax)
    groups = table.groupby(others) if others else [((), table)]
    for number, (values, group) in enumerate(groups):
        label = ", ".join(
            f"{SYMBOLS[name]} = {_words(table, name, value)}"
            for name, value in zip(others, values, strict=True)
        )
        curve = _means(group, [against], column)
        ax.plot(curve.index, curve, label=label or _MEASURES[column], **series(number))
    if not others and column == "test_error" and "train_error" in table:
        curve = _means(table, [against], "train_error")
        ax.plot(curve.index, curve, label=_MEASURES["train_error"], **series(1))
    ax.set(
        xlabel=SYMBOLS[against],
        ylabel="error" if len(ax.lines) > len(groups) else _MEASURES[column],
    )
    ax.set_xscale("log" if against in ("C", "gamma") else "linear")
    ax.set_yscale("log" if column == "margin" else "linear")
    ax.grid(alpha=0.3)
    return finish(ax, _title(table, column))


def sweep_map(result: Sweep, measure: str = "error", *, ax: Axes | None = None) -> Axes:
    """Draw a sweep's mean over its splits as a heat map, and frame its best setting.

    A cell is blank if some split has no model, or if the value is infinite.

    Args:
        result: From a `sweep` that varies exactly two things, such as C and gamma.
        measure: As in `sweep_curves`.
        ax: The axes to draw on, which are returned; by default new ones.

    >>> import qpsvm
    >>> problem = qpsvm.Problem([[0], [1], [3]], [0, 1, 1], kernel=qpsvm.RBF(1))
    >>> ax = sweep_map(qpsvm.sweep(problem, C=[1, 10], gamma=[0.1, 1]), "support")
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('C', 'γ')
    """
    table, varied = _settings(result)
    if len(varied) != 2:
        raise ValueError(f"a heat map needs two things that were swept; this sweep has {varied}")
    (across, up), column, ax = varied, _column(table, measure), axes(ax)
    cells = _means(table, [up, across], column).unstack()
    scale = "log" if column == "margin" and cells.min(axis=None) > 0 else None
    framed = None
    if result.best is not None:
        best = table[table["given_kernel"] == result.best["kernel"]].iloc[0].to_dict()
        best |= {name: value for name, value in result.best.items() if name != "kernel"}
        framed = cells.columns.get_loc(best[across]), cells.index.get_loc(best[up])
    ticks = [
        [_words(table, name, v) for v in axis]
        for name, axis in ((across, cells.columns), (up, cells.index))
    ]
    heat_map(ax, cells, ticks, _MEASURES[column], framed, scale)
    ax.set(xlabel=SYMBOLS[across], ylabel=SYMBOLS[up])
    return finish(ax, _title(table, column))


def heat_map(
    ax: Axes,
    cells: DataFrame,
    ticks: list[list[str]],
    measure: str,
    framed: Any,
    scale: str | None = None,
) -> None:
    """Draw the cells, and any frame, around the column and the row that `framed` gives."""
    image = ax.imshow(cells.to_numpy(float), "viridis", scale, origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=measure)
    ax.set_xticks(range(cells.shape[1]), ticks[0])
    ax.set_yticks(range(cells.shape[0]), ticks[1])
    ax.tick_params("x", labelrotation=45 if cells.shape[1] > 8 else 0)
    for (row, place), value in np.ndenumerate(cells.to_numpy(float)):
        if cells.size <= _MOST_WRITTEN_CELLS and np.isfinite(value):
            colour = "k" if np.asarray(image.norm(value)) > 0.5 else "w"
            text = f"{value:.0f}" if 100 <= value < 1e5 else f"{value:.3g}"
            ax.text(place, row, text, color=colour, ha="center", va="center", fontsize="x-small")
    if framed is not None:
        x = framed[0] + np.array([-0.5, 0.5, 0.5, -0.5, -0.5])
        y = framed[1] + np.array([-0.5, -0.5, 0.5, 0.5, -0.5])
        ax.plot(x, y, color=COLOURS[3], linewidth=2.5, clip_on=False, label="least held-out error")


def _settings(result: Sweep) -> tuple[DataFrame, list[str]]:
    """Return the sweep's table with its kernels numbered, and the columns that were swept."""
    expect(result, Sweep)
    table, kernels = result.to_frame(), []
    for kernel in table["kernel"]:
        if kernel not in kernels:
            kernels.append(kernel)
    table["given_kernel"], table["kernel"] = table["kernel"], table["kernel"].map(kernels.index)
    only_gamma_varies = table["gamma"].notna().all() and all(
        replace(kernel, gamma=kernels[0].gamma) == kernels[0] for kernel in kernels
    )
    names = [*result._parameters, "gamma" if only_gamma_varies else "kernel"]
    return table, [name for name in names if table[name].nunique() > 1]


def _column(table: DataFrame, measure: str) -> str:
    available = [name for name in _MEASURES if name in table]
    if not available:
        raise ValueError("there is nothing to draw: no setting of this sweep has a model")
    column = available[0] if measure == "error" else measure
    if column not in available:
        raise ValueError(f"measure must be error or one of {', '.join(available)}, not {measure!r}")
    return column


def _means(table: DataFrame, keys: list[str], column: str) -> Any:
    means = table.groupby(keys)[column].agg(lambda values: values.mean(skipna=False))
    return means.where(np.isfinite(means))


def _words(table: DataFrame, name: str, value: Any) -> str:
    if name == "kernel":
        return literal(kernel_words(table["given_kernel"][table["kernel"] == value].iloc[0]))
    return "∞" if np.isinf(value) else f"{value:.4g}"


def _title(table: DataFrame, column: str) -> list[str]:
    splits, name = table["split"].nunique(), _MEASURES[column].capitalize()
    lines = [f"{name}: the mean over {splits} splits" if splits > 1 else name]
    is_settled = table["status"].isin(["optimal", NOT_SEPARABLE, TRIVIAL, NU_TOO_LARGE])
    if not is_settled.all():
        lines.append(f"{(~is_settled).sum()} of {len(table)} fits are not certified")
    if table.attrs["kernel_assumed"]:
        lines.append(ASSUMED_NOTE)
    return lines
