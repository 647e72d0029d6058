"""Convergence curves: how good each solver's answer is after a given effort."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from qpsvm.studies.results import Results

FLOOR = 1e-16  # float64 cannot show a smaller relative error, and a log scale cannot show 0

Line = tuple[Any, Any]  # the efforts, which never decrease, and the metric at each


def curves(results: Results, answer: str, metric: str, effort: str) -> dict[str, dict[str, Line]]:
    """Return the lines by problem and then by solver, for the problems that have any.

    `metric` is "suboptimality", "gap" or "test_error", and `effort` "seconds" or "iterations".
    A solver with several seeds is shown by its first, as an average of paths is no path.
    """
    lines: dict[str, dict[str, Line]] = {}
    for (problem, name), runs in results.runs(answer).groupby(["problem", "name"], sort=False):
        runs = runs[runs.seed == runs.seed.iloc[0]]
        lower_bound, _ = results.optimum(problem)
        # The polish comes after the last iterate, so a polished answer has no path.
        reported = [row for row in runs.index if answer == "raw" and results.has_path(row)]
        points = pd.DataFrame()
        if reported:  # the run at the tightest tolerance went furthest
            path = results.path(runs.tolerance[reported].idxmin())
            points = _points(path, metric, effort, lower_bound)
        if not len(points):
            points = _points(runs, metric, effort, lower_bound)
            if metric != "test_error":  # separate runs: keep those that beat every quicker one
                points = points[points.value == points.value.cummin()]
        if len(points):
            lines.setdefault(problem, {})[name] = points.effort.to_numpy(), points.value.to_numpy()
    return lines


def _points(answers: pd.DataFrame, metric: str, effort: str, lower_bound: float) -> pd.DataFrame:
    """Return the effort and the metric of the answers that have both, in order of effort."""
    if metric == "test_error":
        values = (1 - answers.accuracy).fillna(answers.rmse)
    elif metric == "gap":
        values = answers.gap.clip(lower=FLOOR)
    else:  # an optimum of 0 gives no finite value, and so no curve
        values = (answers.primal - lower_bound) / abs(lower_bound)
        values = values.where(np.isfinite(values)).clip(lower=FLOOR)
    points = pd.DataFrame({"effort": answers[effort], "value": values})
    points = points[np.isfinite(points.value) & (points.effort > 0)]
    return points.sort_values("effort", kind="stable")
