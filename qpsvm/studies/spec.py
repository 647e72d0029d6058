"""A study's TOML spec, checked and expanded into problems and contestants.

The contestants are solvers, or in an accuracy study, models to be tuned.
"""

from __future__ import annotations

import math
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import cycle, product
from pathlib import PurePath
from typing import Any

from qpsvm.fit.recipe import Recipe
from qpsvm.fit.tuning import SCORES, TUNABLE, Tuning, parse_values
from qpsvm.kernels.names import parameters_of
from qpsvm.problems.machines.by_name import MACHINES
from qpsvm.problems.parameters import NUMBERS
from qpsvm.problems.tasks import REGRESSION
from qpsvm.solvers.request import NATIVE, ONE_FORM, own_form
from qpsvm.solvers.textbook.attempt import TEXTBOOK
from qpsvm.studies.presentation import Presentation, chosen
from qpsvm.studies.run.contestants import BASELINES
from qpsvm.studies.run.programs import COMMAND, arguments_of
from qpsvm.studies.spec_keys import (
    ACCURACY_KEYS,
    COLUMN_LISTS,
    DATA_SET_KEYS,
    FLAG,
    KERNEL_PARAMETERS,
    MACHINE_PARAMETERS,
    MODEL_KEYS,
    NAMES,
    PROBLEM_KEYS,
    READING_KEYS,
    SOLVER_KEYS,
    STUDY_KEYS,
    SWITCHES,
    check_distinct,
    check_keys,
    check_parameters,
    is_number,
    listed,
    one_of,
    reading_of,
)

LADDER = (1e-1, 1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-12)
MOST_RUNS = 10**6
TEST_SHARE = 0.25  # of the rows, in a split that does not say
_OUTER_FOLDS = 5  # where a problem of an accuracy study says nothing of held-out rows
_ACCURACY_TIME_LIMIT = 1800.0  # seconds, since a run there is a whole search
_NOT_CROSSED = (*COLUMN_LISTS, "test", "files")  # lists that are not grids


@dataclass(frozen=True)
class Split:
    """A random choice of rows to hold out."""

    seed: int
    test_share: float
    of: str  # the name that all the splits of a problem share


@dataclass(frozen=True)
class Case:
    """One problem of a study. `family` names the entry whose grid it came from."""

    name: str
    family: str
    key: str  # where it is in the spec
    recipe: Recipe
    test: str | None
    split: Split | None = None
    build: str | None = None  # a user's function that makes another problem of the stated one
    lambda_: float | None = None  # sets C, once the number of rows is known
    # In an accuracy study:
    folds: int | None = None  # each is held out in turn
    rows: int | None = None  # the size of a subsample
    class_weight: str | None = None


@dataclass(frozen=True)
class Contestant:
    label: str
    key: str
    solver: str
    form: str = "auto"
    presolve: bool = False
    decompose: bool | str = False
    polish: bool = False
    ladder: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    path: bool = False
    files: tuple[str, ...] = ()
    command: str | None = None


@dataclass(frozen=True)
class TunedModel:
    label: str
    key: str
    tuning: Tuning  # with no data yet
    overrides: dict[str, Any]  # of the problem's scale and class_weight
    estimator: str | None = None  # a user's function that returns one, in place of a machine
    grid: dict[str, list[Any]] = field(default_factory=dict)  # of that estimator's parameters

    def on(self, case: Case) -> Tuning:
        """Return the tuning on a problem's rows, once their classes have been selected."""
        stated = {"scale": case.recipe.scale, "class_weight": case.class_weight} | self.overrides
        data: dict[str, Any] = {k: getattr(case.recipe, k) for k in ("data", "reading", "positive")}
        scale = None if stated["scale"] == "none" else stated["scale"]
        recipe = replace(self.tuning.recipe, scale=scale, **data)
        return replace(self.tuning, recipe=recipe, class_weight=stated["class_weight"])


@dataclass(frozen=True)
class Spec:
    cases: list[Case]
    contestants: list[Any]
    title: str = "Solver comparison"
    tiers: tuple[float, ...] = (1e-3, 1e-6, 1e-9)
    repeats: int = 3
    time_limit: float = 60.0
    memory_limit_gb: float = 4.0
    threads: int = 1
    seeds: tuple[int, ...] = (0,)
    report: Presentation = field(default_factory=Presentation)
    scores: tuple[str, ...] = ()  # what an accuracy study scores its models by

    @property
    def score(self) -> str | None:
        """The score by which parameters are chosen, or None in a study of solvers."""
        return self.scores[0] if self.scores else None

    @property
    def settings(self) -> dict[str, float]:
        """The limits of every run."""
        names = ("time_limit", "memory_limit_gb", "threads", *["repeats"] * (self.score is None))
        return {name: float(getattr(self, name)) for name in names}

    def tolerances(self, contestant: Contestant) -> list[float]:
        """Return what to ask of it, loosest first. A path shows every tier in a single run."""
        if contestant.path and not contestant.ladder:
            return [min(self.tiers)]
        return sorted({*self.tiers, *(LADDER if contestant.ladder else ())}, reverse=True)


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
    cases = [case for key, entry in problems for case in _cases(key, entry)]
    contestants = [c for key, entry in solvers for c in _contestants(key, entry, shared)]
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
    models = [_model(key, entry, next(iter(named), None), seed) for key, entry in entries]
    if len({model.tuning.recipe.task for model in models} | {SCORES[n][0] for n in named}) > 1:
        raise ValueError("models: classifiers and regression cannot share a table, or a score")
    cases = [case for key, entry in problems for case in _cases(key, entry)]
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


def _cases(key: str, entry: dict[str, Any]) -> Iterator[Case]:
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


def _model(key: str, entry: dict[str, Any], score: str | None, seed: int) -> TunedModel:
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


def _contestants(key: str, entry: dict[str, Any], shared: dict[str, Any]) -> Iterator[Contestant]:
    """Yield the solvers of an entry's grid, without the combinations that do not exist."""
    found: dict[str, Contestant] = {}
    files = tuple(listed(entry.pop("files", [])))
    grid = entry.pop("grid", {})
    entry["grid"] = [dict(zip(grid, choice, strict=True)) for choice in product(*grid.values())]
    for values, varied in _grid(shared | entry):
        solver = values["solver"] = (
            values["solver"] if ":" in values["solver"] else values["solver"].lower()
        )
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
    return (
        f"{key}={value:g}"
        if is_number(value) and float(f"{value:g}") == value
        else f"{key}={value}"
    )
