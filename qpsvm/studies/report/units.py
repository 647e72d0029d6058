"""What each solver calls an iteration. Counts in different units say nothing about each other."""

from __future__ import annotations

from typing import Any, NamedTuple

import pandas as pd

from qpsvm.problems.machines.by_name import MACHINES
from qpsvm.problems.tasks import REGRESSION
from qpsvm.studies.results import Results
from qpsvm.studies.run.contestants import BASELINES
from qpsvm.studies.run.programs import COMMAND

PASSES, _PAIRS, _NEWTON = "passes", "steps on a pair", "Newton steps"
_UNITS = {
    **dict.fromkeys(("coordinate", "pegasos", "projected-gradient"), PASSES),
    **dict.fromkeys(("smo", "mvp"), _PAIRS),
    **dict.fromkeys(("interior-point", "ecos", "clarabel", "piqp", "cvxopt"), _NEWTON),
    **dict.fromkeys(("osqp", "scs"), "ADMM steps"),
    "auto": "steps of several kinds",
    COMMAND: "its printed count",
}
UNITS_NOTE = (
    "Only counts in one unit can be compared. A pass is a visit to every variable; LIBLINEAR also "
    "counts a sweep over those that it has not shrunk as a whole pass"
)


class Unit(NamedTuple):
    name: str
    iterations: float = 1.0  # as the solver counts them, in one of this unit


def unit_of(record: dict[str, Any]) -> Unit:
    """Return the unit in which a row's work is shown: passes, wherever those are defined."""
    solver = record["solver"]
    if solver == "coordinate":  # it counts visits to one variable
        task = getattr(MACHINES.get(record["machine"]), "task", None)
        has_two_terms = task is REGRESSION or record.get("pinball")
        return Unit(PASSES, record["n"] * (2 if has_two_terms else 1))
    if solver in BASELINES and record["intercept"]:
        return Unit(_PAIRS)
    if solver in BASELINES:  # scikit-learn gives a squared loss on many rows to a primal method
        dual = record.get("options", {}).get("dual", "auto")
        is_primal = record["squared"] and record["n"] >= record["d"] if dual == "auto" else not dual
        return Unit(_NEWTON if is_primal else PASSES)
    return Unit(_UNITS.get(solver, "its own count"))


def units_of(results: Results, runs: pd.DataFrame) -> list[str]:
    counted = runs[runs.status != "unsupported"].index
    return list(dict.fromkeys(unit_of(results.records[row]).name for row in counted))


def with_units(results: Results) -> dict[str, str]:
    """Return each shown solver's name with its unit after it."""
    named = {}
    for name, runs in results.shown.groupby("name", sort=False):
        units = units_of(results, runs)
        named[name] = f"{name}, in {' or '.join(units)}" if units else name
    return named


def work(results: Results, runs: pd.DataFrame) -> pd.Series:
    """Return each run's iterations in its unit. A count of 0 means that none was given."""
    sizes = [unit_of(results.records[row]).iterations for row in runs.index]
    return runs.iterations.where(runs.iterations > 0) / sizes
