"""Expand one entry of a spec, whose values may be lists, into all that it stands for."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, product
from pathlib import PurePath
from typing import Any

from qpsvm.fit.recipe import Recipe
from qpsvm.fit.tuning import SCORES, TUNABLE, Tuning
from qpsvm.kernels.names import parameters_of
from qpsvm.problems.machines.by_name import MACHINES
from qpsvm.problems.parameters import NUMBERS
from qpsvm.problems.tasks import REGRESSION
from qpsvm.solvers.request import NATIVE, ONE_FORM, own_form
from qpsvm.solvers.textbook.attempt import TEXTBOOK
from qpsvm.studies.run.contestants import BASELINES
from qpsvm.studies.run.programs import COMMAND, arguments_of
from qpsvm.studies.spec.keys import (
    COLUMN_LISTS,
    KERNEL_PARAMETERS,
    MACHINE_PARAMETERS,
    READING_KEYS,
    check_parameters,
    is_number,
    listed,
    reading_of,
)
from qpsvm.studies.spec.records import Case, Contestant, Split, TunedModel

TEST_SHARE = 0.25  # of the rows, in a split that does not say


@contextmanager
def placed_at(place: str) -> Iterator[None]:
    """Say where a fault is."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"{place}: {error}") from None


def _grid(entry: dict[str, Any]) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """Yield each combination, with the keys that have more than one value."""
    varied = [key for key, value in entry.items() if len(listed(value)) > 1]
    for values in product(*map(listed, entry.values())):
        yield dict(zip(entry, values, strict=True)), varied


def cases_of(key: str, entry: dict[str, Any]) -> Iterator[Case]:
    """Yield the problems of an entry's grid. A parameter varies only where it exists."""
    check_parameters(key, entry)
    if "lambda" in entry and "C" in entry:
        raise ValueError(f"{key}: lambda sets C, so give only one of them")
    columns, seen = {key: entry.pop(key) for key in COLUMN_LISTS if key in entry}, set()
    sources, tests = listed(entry["data"]), listed(entry.pop("test", None))
    if len(tests) not in (1, len(sources)):
        raise ValueError(f"{key}.test must be one file, or one for each entry of data")
    is_split = "split" in entry or "test_share" in entry
    if is_split and (tests != [None] or "precomputed" in listed(entry.get("kernel"))):
        raise ValueError(f"{key}.split goes with neither a test file nor a precomputed kernel")
    test_of = dict(zip(sources, cycle(tests)))
    for values, varied in _grid(entry):
        kernel, machine = values.get("kernel", "linear"), MACHINES[values.get("machine", "svc")]
        known = {*parameters_of(kernel), *machine.parameter_names}
        for unused in (KERNEL_PARAMETERS | MACHINE_PARAMETERS.keys()) - known:
            values.pop(unused, None)
        if values.get("C") == math.inf:
            values["C"] = "hard"
        family = values.pop("name", None)
        seed = values.pop("split", 0)
        words = [_tag(k, values[k]) for k in varied if k in values and (k != "data" or family)]
        name = " ".join([family or values["data"], *words])
        split = Split(seed, values.pop("test_share", TEST_SHARE), name) if is_split else None
        if "split" in varied:
            name += f" split={seed}"
        family = family or values["data"].partition(":")[0]
        reading = reading_of(
            columns | {k: values.pop(k) for k in (*READING_KEYS, "attributes") if k in values}
        )
        test, scale, C = test_of[values["data"]], values.pop("scale", "none"), values.pop("C", 1)
        settings: dict[str, Any] = {
            "scale": None if scale == "none" else scale,
            "C": float("inf" if C == "hard" else C),
        }
        settings |= {k: float(values.pop(k)) for k in NUMBERS if k in values}
        if "positive" in values:
            values["positive"] = str(values["positive"])
        others = [values.pop(k, None) for k in ("build", "lambda", "folds", "rows", "class_weight")]
        if name not in seen:
            seen.add(name)
            recipe = Recipe(**values, **settings, reading=reading)
            yield Case(name, family, key, recipe, test, split, *others)


def tuned_model(key: str, entry: dict[str, Any], score: str | None, seed: int) -> TunedModel:
    estimator, own_grid = entry.pop("estimator", None), entry.pop("grid", {})
    if own_grid and not estimator:
        raise ValueError(f"{key}.grid goes with an estimator. For a machine, write C = [1, 10]")
    if estimator and (others := entry.keys() - {"label", "machine", "scale", "cv"}):
        raise ValueError(
            f"{key}.{min(others)}: an estimator has its own parameters; list them in grid"
        )
    if estimator and score and SCORES[score][0] is REGRESSION:
        entry.setdefault("machine", "svr")  # which says how the targets are read
    check_parameters(key, entry)
    if entry.get("kernel") == "precomputed":
        raise ValueError(f"{key}.kernel: a precomputed kernel has nothing to tune or to split by")
    grid = {name: listed(entry.pop(name)) for name in TUNABLE if name in entry}
    if "C" in grid:
        grid["C"] = [math.inf if C == "hard" else C for C in grid["C"]]
    label = entry.pop("label", estimator or entry.get("kernel", "linear"))
    overrides: dict[str, Any] = {
        name: entry.pop(name) for name in ("scale", "class_weight") if name in entry
    }
    folds, multiclass = entry.pop("cv", 5), entry.pop("multiclass", "ovo")
    with placed_at(key):
        tuning = Tuning(Recipe("", **entry), grid, folds, score, seed, None, multiclass)
    return TunedModel(label, key, tuning, overrides, estimator, own_grid)


def contestants_of(key: str, entry: dict[str, Any], shared: dict[str, Any]) -> Iterator[Contestant]:
    """Yield the solvers of an entry's grid, without the combinations that do not exist."""
    found: dict[str, Contestant] = {}
    files = tuple(listed(entry.pop("files", [])))
    grid = entry.pop("grid", {})
    entry["grid"] = [dict(zip(grid, choice, strict=True)) for choice in product(*grid.values())]
    for values, varied in _grid(shared | entry):
        written = values["solver"]
        solver = values["solver"] = written if ":" in written else written.lower()
        one_form = solver in (*ONE_FORM, *BASELINES, COMMAND) or ":" in solver
        for switch in _switches_lacking(solver):
            if entry.get(switch) is True:
                why = "shows no iterates" if switch == "path" else "takes the problem as it is"
                raise ValueError(f"{key}.{switch}: {solver} {why}")
            values[switch], varied = False, [k for k in varied if k != switch]
        lacks_primal = (one_form and own_form(solver) == "dual") or values.get("decompose") is True
        if values.get("form") == "primal" and lacks_primal:
            if "form" not in varied and (one_form or "decompose" not in varied):
                raise ValueError(f"{key}.form: {solver} has no primal form here")
            if not one_form:
                continue
        if one_form:
            values["form"], varied = "auto", [k for k in varied if k != "form"]
        values.setdefault("decompose", "auto" if solver in NATIVE else False)
        given = values.pop("label", None)
        tags = [_tag(k, values[k]) for k in varied if k != "label" and (k != "solver" or given)]
        values["options"] = values.get("options", {}) | values.pop("grid")
        if solver == COMMAND:
            with placed_at(f"{key}.command"):
                program = arguments_of(values["command"], values["options"])[0]
            given = given or PurePath(program).name
        label = " ".join([given or solver, *tags])
        found.setdefault(label, Contestant(label, key, **values, files=files))
    if not found:
        raise ValueError(f"{key}.form: the primal cannot be decomposed")
    yield from found.values()


def _switches_lacking(solver: str) -> tuple[str, ...]:
    if solver == COMMAND:
        return "decompose", "presolve", "path"
    if ":" in solver or solver in BASELINES:
        return "decompose", "presolve"
    return ("decompose",) if solver in TEXTBOOK else ()


def _tag(key: str, value: Any) -> str:
    """Return how a grid's value appears in a name, such as "C=10", "rbf" or "no-polish"."""
    if isinstance(value, bool):
        return ("+" if value else "no-") + key
    if isinstance(value, dict):
        return " ".join(f"{name}={setting}" for name, setting in value.items())
    if key in ("form", "machine", "kernel", "data", "solver") or value == "hard":
        return str(value)
    is_short = is_number(value) and float(f"{value:g}") == value
    return f"{key}={value:g}" if is_short else f"{key}={value}"
