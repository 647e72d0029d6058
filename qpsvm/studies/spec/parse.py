"""Read a spec's text, and name the key of any fault in it."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from qpsvm.fit.tuning import SCORES, TUNABLE, parse_values
from qpsvm.studies.presentation import Presentation, chosen
from qpsvm.studies.run.programs import COMMAND
from qpsvm.studies.spec.entries import cases_of, contestants_of, placed_at, tuned_model
from qpsvm.studies.spec.keys import (
    ACCURACY_KEYS,
    COLUMN_LISTS,
    DATA_SET_KEYS,
    FLAG,
    MODEL_KEYS,
    NAMES,
    PROBLEM_KEYS,
    SOLVER_KEYS,
    STUDY_KEYS,
    SWITCHES,
    check_distinct,
    check_keys,
    listed,
    one_of,
)
from qpsvm.studies.spec.records import LADDER, Spec

MOST_RUNS = 10**6
_OUTER_FOLDS = 5  # where a problem of an accuracy study says nothing of held-out rows
_ACCURACY_TIME_LIMIT = 1800.0  # seconds, since a run there is a whole search
_NOT_CROSSED = (*COLUMN_LISTS, "test", "files")  # lists that are not grids


def parse_spec(text: str) -> Spec:
    """Return the spec, or raise a ValueError that names the key at fault."""
    try:
        study = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"the spec is not valid TOML: {error}") from None
    if "solvers" in study and "models" in study:
        raise ValueError("a spec has [[solvers]] or [[models]], not both")
    spec = (_accuracy_study if "models" in study else _solver_study)(study)
    check_distinct([(case.name, case.key) for case in spec.cases], "name")
    check_distinct([(c.label, c.key) for c in spec.contestants], "label")
    return spec


def _solver_study(study: dict[str, Any]) -> Spec:
    problems = _entries(study, "problems", "data", PROBLEM_KEYS)
    solvers = _entries(study, "solvers", "solver", SOLVER_KEYS)
    report = study.pop("report", {})
    check_keys(study, STUDY_KEYS, "")
    shared = {key: study.pop(key) for key in SWITCHES if key in study}
    if "tiers" in study:
        study["tiers"] = tuple(sorted(set(listed(study["tiers"])), reverse=True))
    if "seed" in study:
        study["seeds"] = tuple(dict.fromkeys(listed(study.pop("seed"))))
    _check_size([e for _, e in problems], [shared | e for _, e in solvers], Spec([], [], **study))
    cases = [case for key, entry in problems for case in cases_of(key, entry)]
    contestants = [c for key, entry in solvers for c in contestants_of(key, entry, shared)]
    spec = Spec(cases, contestants, **study)
    labels, names = [c.label for c in contestants], [case.name for case in cases]
    return replace(spec, report=parse_report(report, labels, names, spec.tiers))


def _accuracy_study(study: dict[str, Any]) -> Spec:
    problems = _entries(study, "problems", "data", DATA_SET_KEYS, ("data", "split", *_NOT_CROSSED))
    entries = _entries(study, "models", None, MODEL_KEYS, TUNABLE)
    check_keys(study, ACCURACY_KEYS, "", grids=("scores",))
    for key, entry in problems:
        ways = {"test", "folds"} & entry.keys(), {"split", "test_share"} & entry.keys()
        if len(ways[0]) + bool(ways[1]) > 1:
            raise ValueError(f"{key}: give one of test, split and folds")
        entry |= {} if any(ways) else {"folds": _OUTER_FOLDS}
    if {"score", "scores"} <= study.keys():
        raise ValueError("give score or scores, not both")
    scores, seed = listed(study.pop("score", study.pop("scores", []))), study.pop("seed", 0)
    named = [name for name in scores if name in SCORES]
    models = [tuned_model(key, entry, next(iter(named), None), seed) for key, entry in entries]
    if len({model.tuning.recipe.task for model in models} | {SCORES[n][0] for n in named}) > 1:
        raise ValueError("models: classifiers and regression cannot share a table, or a score")
    cases = [case for key, entry in problems for case in cases_of(key, entry)]
    study.setdefault("title", "Accuracy study")
    study.setdefault("time_limit", _ACCURACY_TIME_LIMIT)
    return Spec(
        cases,
        models,
        seeds=(seed,),
        scores=tuple(dict.fromkeys(scores or [models[0].tuning.score])),
        **study,
    )


def parse_report(
    table: Any, labels: list[str], problems: list[str], tiers: Sequence[float]
) -> Presentation:
    """Return what a `[report]` table asks for, or say what the study does not have."""
    flag = (FLAG[0], "true or false")
    keys = {
        "solvers": NAMES,
        "problems": NAMES,
        "tier": (lambda v: v is None or v in tiers, f"one of {list(tiers)}"),
        "columns": (one_of(1, 2)[0], "1 or 2"),
        "math": flag,
        "compilation": flag,
    }
    if not isinstance(table, dict):
        raise ValueError(f"report must be a table, [report], with any of {', '.join(keys)}")
    check_keys(table, keys, "report.", grids=())
    report = Presentation(**table)
    chosen(labels, report.solvers, "solvers")
    chosen(problems, report.problems, "problems")
    return report


def _check_size(problems: list[dict[str, Any]], solvers: list[dict[str, Any]], spec: Spec) -> None:
    """Refuse a spec that is too large, by counting its grids before any is expanded."""

    def combinations(entry: dict[str, Any]) -> int:
        lists = [listed(value) for key, value in entry.items() if key not in _NOT_CROSSED]
        return math.prod(map(len, [*lists, *entry.get("grid", {}).values()]))

    def tolerances(entry: dict[str, Any]) -> int:
        return len({*spec.tiers, *(LADDER if True in listed(entry.get("ladder")) else ())})

    runs_a_problem = sum(combinations(entry) * tolerances(entry) for entry in solvers)
    runs = sum(map(combinations, problems)) * runs_a_problem * len(spec.seeds)
    if runs > MOST_RUNS:
        raise ValueError(f"the grids make up to {runs:,} runs, above the limit of {MOST_RUNS:,}")


def _entries(
    study: dict[str, Any], name: str, main: str | None, keys: dict[str, Any], grids: Any = None
) -> list[tuple[str, dict[str, Any]]]:
    """Take out a list of tables. A bare name stands for a table with only the key `main`."""
    if not study.get(name):
        close = get_close_matches(name, study, 1)
        hint = f", not {close}" if close else ""
        raise ValueError(f"{name}: the spec needs [[{name}]] entries{hint}")
    entries = []
    for number, entry in enumerate(listed(study.pop(name)), 1):
        entry = entry if isinstance(entry, dict) else {main or "kernel": entry}
        key = f"{name}[{number}]"
        if isinstance(pair := entry.get("classes"), list) and "," not in "".join(map(str, pair)):
            entry["classes"] = ",".join(map(str, pair))  # [1, 5] is one choice, not a grid
        for parameter in TUNABLE if name == "models" else ():
            if isinstance(entry.get(parameter), str) and "^" in entry[parameter]:
                with placed_at(f"{key}.{parameter}"):
                    entry[parameter] = parse_values(entry[parameter])
        check_keys(entry, keys, key + ".", grids)
        if "command" in entry:
            if main in entry:
                raise ValueError(f"{key}: give solver or command, not both")
            entry["solver"] = COMMAND
        elif main and (main not in entry or entry.get("solver") == COMMAND):
            raise ValueError(f"{key}.{main} is missing")
        entries.append((key, entry))
    return entries
