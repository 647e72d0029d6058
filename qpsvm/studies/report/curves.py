"""Convergence curves: how good each solver's answer is after a given effort."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from qpsvm.numerics.arrays import Vector
from qpsvm.studies.report.units import unit_of
from qpsvm.studies.results import Results

FLOOR = 1e-16  # float64 cannot show a smaller relative error, and a log scale cannot show 0


class Curve(NamedTuple):
    """The metric at each effort. With several seeds it is their median, and they span `band`."""

    effort: Vector  # which never decreases
    value: Vector
    band: tuple[Vector, Vector] | None = None


def curves(results: Results, answer: str, metric: str, effort: str) -> dict[str, dict[str, Curve]]:
    """Return the curves by problem and then by solver, for the problems that have any.

    `metric` is "suboptimality" or "test_error", and `effort` "seconds" or "iterations".
    """
    found: dict[str, dict[str, Curve]] = {}
    for (problem, name), runs in results.runs(answer).groupby(["problem", "name"], sort=False):
        seeds = [_of_seed(results, own, answer, metric, effort) for _, own in runs.groupby("seed")]
        if seeds := [curve for curve in seeds if len(curve.effort)]:
            found.setdefault(problem, {})[name] = seeds[0] if len(seeds) == 1 else _spread(seeds)
    return found


def _of_seed(results: Results, runs: pd.DataFrame, answer: str, metric: str, effort: str) -> Curve:
    lower_bound, _ = results.optimum(runs.problem.iloc[0])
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
    size = unit_of(results.records[runs.index[0]]).iterations if effort == "iterations" else 1
    return Curve(points.effort.to_numpy() / size, points.value.to_numpy())


def _spread(seeds: list[Curve]) -> Curve:
    """At each effort, a seed has the last answer that it had reached. All must have one."""
    efforts = np.unique(np.concatenate([seed.effort for seed in seeds]))
    efforts = efforts[efforts >= max(seed.effort[0] for seed in seeds)]
    values = np.array([s.value[np.searchsorted(s.effort, efforts, "right") - 1] for s in seeds])
    return Curve(efforts, np.median(values, axis=0), (values.min(axis=0), values.max(axis=0)))


def _points(answers: pd.DataFrame, metric: str, effort: str, lower_bound: float) -> pd.DataFrame:
    """Return the effort and the metric of the answers that have both, in order of effort."""
    if metric == "test_error":
        values = (1 - answers.accuracy).fillna(answers.rmse)
    else:  # an optimum of 0 gives no finite value, and so no curve
        values = (answers.primal - lower_bound) / abs(lower_bound)
        values = values.where(np.isfinite(values)).clip(lower=FLOOR)
    points = pd.DataFrame({"effort": answers[effort], "value": values})
    points = points[np.isfinite(points.value) & (points.effort > 0)]
    return points.sort_values("effort", kind="stable")
