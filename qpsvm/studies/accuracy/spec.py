"""The spec of an accuracy study, which has [[models]] where a comparison has [[solvers]]."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Any

from qpsvm.fit.recipe import NOT_GIVEN, Recipe
from qpsvm.fit.tuning import SCORES, TUNABLE, Tuning, parse_values
from qpsvm.io.dataset import Reading
from qpsvm.studies.spec import TEST_SHARE, parse_toml
from qpsvm.studies.spec_keys import (
    COLUMN_LISTS,
    PROBLEM_KEYS,
    READING_KEYS,
    STUDY_KEYS,
    check_distinct,
    check_keys,
    check_parameters,
    listed,
    one_of,
    reading_of,
    whole_number,
)

_TEXT = PROBLEM_KEYS["name"]
_STUDY = {
    key: STUDY_KEYS[key] for key in ("title", "seed", "threads", "time_limit", "memory_limit_gb")
}
_STUDY["score"] = one_of(*SCORES)
_OF_EITHER = {"scale": PROBLEM_KEYS["scale"], "class_weight": _TEXT}  # a model's overrides
_PROBLEM = {
    k: PROBLEM_KEYS[k]
    for k in ("name", "data", "test", "split", "test_share", "classes", "positive")
}
_PROBLEM |= READING_KEYS | _OF_EITHER | {"folds": whole_number(2), "rows": whole_number(2)}
_MODEL = {k: PROBLEM_KEYS[k] for k in ("machine", "kernel", "coef0", *TUNABLE, *NOT_GIVEN)}
_MODEL |= _OF_EITHER | {"label": _TEXT, "cv": whole_number(2)}
_MODEL["multiclass"] = one_of("ovo", "ovr", "crammer_singer")
_OUTER_FOLDS = 5  # where a problem says nothing of held-out rows


@dataclass(frozen=True)
class Source:
    """A data set, and how its rows are held out: by a test file, by random splits, or in folds."""

    name: str
    key: str  # where it is in the spec
    data: str
    test: str | None
    reading: Reading
    splits: tuple[int, ...] = ()
    test_share: float = TEST_SHARE
    folds: int | None = None
    rows: int | None = None
    stated: dict[str, Any] = field(default_factory=dict)  # classes, positive, scale, class_weight


@dataclass(frozen=True)
class ModelEntry:
    label: str
    key: str
    tuning: Tuning  # with no data yet
    stated: dict[str, Any]  # scale and class_weight

    def on(self, source: Source) -> Tuning:
        stated = source.stated | self.stated
        class_weight, scale = stated.pop("class_weight", None), stated.pop("scale", "none")
        stated |= {"scale": None if scale == "none" else scale, "reading": source.reading}
        recipe = replace(self.tuning.recipe, data=source.data, **stated)
        return replace(self.tuning, recipe=recipe, class_weight=class_weight)


@dataclass(frozen=True)
class AccuracySpec:
    sources: list[Source]
    models: list[ModelEntry]
    title: str = "Accuracy study"
    seed: int = 0
    threads: int = 1
    time_limit: float = 1800.0
    memory_limit_gb: float = 4.0


def is_accuracy_spec(text: str) -> bool:
    return "models" in parse_toml(text)


def parse_accuracy_spec(text: str) -> AccuracySpec:
    """Return the spec, or raise a ValueError that names the key at fault."""
    study = parse_toml(text)
    if "solvers" in study:
        raise ValueError("a spec has [[solvers]] or [[models]], not both")
    problems, models = _tables(study, "problems"), _tables(study, "models")
    check_keys(study, _STUDY, "", has_grids=False)
    score, seed = study.pop("score", None), study.get("seed", 0)
    sources = [source for key, entry in problems for source in _sources(key, entry)]
    entries = [_model(key, entry, score, seed) for key, entry in models]
    if len({entry.tuning.score for entry in entries}) > 1:
        raise ValueError("models: classifiers and regression cannot share a table")
    check_distinct([(source.name, source.key) for source in sources], "name")
    check_distinct([(entry.label, entry.key) for entry in entries], "label")
    return AccuracySpec(sources, entries, **study)


def _tables(study: dict[str, Any], name: str) -> list[tuple[str, dict[str, Any]]]:
    entries = [{"data": e} if isinstance(e, str) else e for e in listed(study.pop(name, []))]
    if not entries or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError(f"{name}: the spec needs [[{name}]] entries")
    return [(f"{name}[{number}]", entry) for number, entry in enumerate(entries, 1)]


def _check(key: str, entry: dict[str, Any], keys: dict[str, Any], lists: tuple[str, ...]) -> None:
    check_keys(entry, keys, f"{key}.")
    for name, value in entry.items():
        if isinstance(value, list) and name not in lists:
            raise ValueError(f"{key}.{name} takes one value here: write an entry for each")


def _sources(key: str, entry: dict[str, Any]) -> list[Source]:
    if isinstance(classes := entry.get("classes"), list):
        entry["classes"] = ",".join(map(str, classes))
    _check(key, entry, _PROBLEM, ("data", "test", "split", *COLUMN_LISTS))
    if "data" not in entry:
        raise ValueError(f"{key}.data is missing")
    is_split = "split" in entry or "test_share" in entry
    if is_split + ("test" in entry) + ("folds" in entry) > 1:
        raise ValueError(f"{key}: give one of test, split and folds")
    names, tests = listed(entry["data"]), listed(entry.get("test"))
    if len(tests) not in (1, len(names)):
        raise ValueError(f"{key}.test must be one file, or one for each entry of data")
    splits = tuple(dict.fromkeys(listed(entry.get("split", 0)))) if is_split else ()
    folds = None if is_split or "test" in entry else entry.get("folds", _OUTER_FOLDS)
    stated = {k: str(entry[k]) for k in ("classes", "positive", *_OF_EITHER) if k in entry}
    held_out = splits, entry.get("test_share", TEST_SHARE), folds
    return [
        Source(
            entry.get("name", data),
            key,
            data,
            test,
            reading_of(entry),
            *held_out,
            entry.get("rows"),
            stated,
        )
        for data, test in zip(names, cycle(tests))
    ]


def _model(key: str, entry: dict[str, Any], score: str | None, seed: int) -> ModelEntry:
    try:
        for name in TUNABLE:
            if isinstance(entry.get(name), str) and "^" in entry[name]:
                entry[name] = parse_values(entry[name])
    except ValueError as error:
        raise ValueError(f"{key}.{name}: {error}") from None
    _check(key, entry, _MODEL, TUNABLE)
    check_parameters(key, entry)
    if entry.get("kernel") == "precomputed":
        raise ValueError(f"{key}.kernel: a precomputed kernel has nothing to tune or to split by")
    grid = {name: listed(entry.pop(name)) for name in TUNABLE if name in entry}
    if "C" in grid:
        grid["C"] = [math.inf if C == "hard" else C for C in grid["C"]]
    label = entry.pop("label", entry.get("kernel", "linear"))
    stated = {name: entry.pop(name) for name in _OF_EITHER if name in entry}
    folds, multiclass = entry.pop("cv", 5), entry.pop("multiclass", "ovo")
    try:
        tuning = Tuning(Recipe("", **entry), grid, folds, score, seed, None, multiclass)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    return ModelEntry(label, key, tuning, stated)
