"""The keys that a study's spec may have, and the checks of their values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Container
from difflib import get_close_matches
from typing import Any

from qpsvm.fit.recipe import NOT_GIVEN
from qpsvm.fit.tuning import SCORES, TUNABLE
from qpsvm.io.dataset import Reading
from qpsvm.kernels.names import KERNELS, parameters_of
from qpsvm.problems.machines.by_name import MACHINES
from qpsvm.problems.parameters import FLAGS, NUMBERS


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)


def whole_number(least: int) -> tuple[Callable[[Any], bool], str]:
    return (lambda v: type(v) is int and v >= least), f"a whole number from {least}"


def one_of(*words: Any) -> tuple[Callable[[Any], bool], str]:
    shown = ", ".join(f'"{w}"' if isinstance(w, str) else str(w).lower() for w in words)
    return (lambda v: any(v == w and type(v) is type(w) for w in words)), f"one of {shown}"


_TEXT = (lambda v: isinstance(v, str) and bool(v), "text")
_POSITIVE = (lambda v: is_number(v) and 0 < v < math.inf, "a positive number")
_SHARE = (lambda v: is_number(v) and 0 < v < 1, "a number between 0 and 1")
FLAG = one_of(True, False)
NAMES = (
    lambda v: isinstance(v, list | tuple) and all(isinstance(name, str) for name in v),
    "a list of names",
)
_FUNCTION = (lambda v: isinstance(v, str) and ":" in v, 'a function, as in "mine:make"')
_COLUMN = (lambda v: type(v) in (str, int), "a column's name or position")
# Each key's test, and the words for what it must be.
SWITCHES = {
    "form": one_of("auto", "primal", "dual"),
    "presolve": FLAG,
    "decompose": one_of(True, False, "auto"),
    "polish": FLAG,
    "ladder": FLAG,
    "path": FLAG,
}
STUDY_KEYS = SWITCHES | {
    "title": _TEXT,
    "tiers": _SHARE,
    "repeats": whole_number(1),
    "time_limit": _POSITIVE,
    "memory_limit_gb": _POSITIVE,
    "threads": whole_number(1),
    "seed": whole_number(0),
}
SOLVER_KEYS = SWITCHES | {
    "solver": _TEXT,
    "command": _TEXT,
    "label": _TEXT,
    "options": (lambda v: isinstance(v, dict), "a table, as in { max_iter = 100 }"),
    "grid": (
        lambda v: isinstance(v, dict) and all(isinstance(x, list) and x for x in v.values()),
        "a table of lists, as in { rho = [0.1, 1] }",
    ),
    "files": _TEXT,
}
COLUMN_LISTS = ("ignore", "keep", "categorical")  # these lists are not grids
READING_KEYS = dict.fromkeys(("label", *COLUMN_LISTS), _COLUMN)
READING_KEYS |= {"header": FLAG, "missing": one_of("drop", "median")}
READING_KEYS |= dict.fromkeys(("delimiter", "decimal", "encoding", "sheet"), _TEXT)
MACHINE_PARAMETERS = dict.fromkeys(FLAGS, FLAG) | {
    name: (lambda v, allows=parameter.allows: is_number(v) and allows(v), parameter.must_be)
    for name, parameter in NUMBERS.items()
}
PROBLEM_KEYS = READING_KEYS | MACHINE_PARAMETERS
PROBLEM_KEYS |= {
    "name": _TEXT,
    "data": _TEXT,
    "test": _TEXT,
    "build": _FUNCTION,
    "split": whole_number(0),
    "test_share": _SHARE,
    "classes": (_TEXT[0], 'text such as "1,5" or "3,rest"'),
    "positive": (lambda v: isinstance(v, str) or is_number(v), "a label"),
    "scale": one_of("none", "standard", "minmax"),
    "multiply": _POSITIVE,
    "lambda": _POSITIVE,
    "machine": one_of(*MACHINES),
    "kernel": one_of(*KERNELS),
    "C": (lambda v: v == "hard" or (is_number(v) and v > 0), 'a positive number, inf or "hard"'),
    "gamma": (lambda v: v in ("scale", "auto") or _POSITIVE[0](v), 'a positive number or "scale"'),
    "degree": whole_number(1),
    "coef0": (lambda v: is_number(v) and math.isfinite(v), "a number"),
}
# An accuracy study has [[models]] in place of [[solvers]]. A model states the machine.
_OF_EITHER = {"scale": PROBLEM_KEYS["scale"], "class_weight": _TEXT}
ACCURACY_KEYS = {
    k: STUDY_KEYS[k] for k in ("title", "seed", "threads", "time_limit", "memory_limit_gb")
}
_SCORE = (
    lambda v: _FUNCTION[0](v) or one_of(*SCORES)[0](v),
    f"{one_of(*SCORES)[1]}, or a function",
)
ACCURACY_KEYS |= {"score": _SCORE, "scores": _SCORE}
DATA_SET_KEYS = {
    k: PROBLEM_KEYS[k]
    for k in ("name", "data", "test", "split", "test_share", "classes", "positive")
}
DATA_SET_KEYS |= READING_KEYS | _OF_EITHER | {"folds": whole_number(2), "rows": whole_number(2)}
DATA_SET_KEYS["attributes"] = _COLUMN
MODEL_KEYS = {k: PROBLEM_KEYS[k] for k in ("machine", "kernel", "coef0", *TUNABLE, *NOT_GIVEN)}
MODEL_KEYS |= _OF_EITHER | {"label": _TEXT, "cv": whole_number(2)}
MODEL_KEYS["multiclass"] = one_of("ovo", "ovr", "crammer_singer")
MODEL_KEYS |= {"estimator": _FUNCTION, "grid": SOLVER_KEYS["grid"]}
KERNEL_PARAMETERS = {"gamma", "degree", "coef0"}
_NO_GRID = ("title", "name", "repeats", "time_limit", "memory_limit_gb", "threads", "grid")


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def reading_of(entry: dict[str, Any]) -> Reading:
    """Return how an entry says to read its file. A column's position may be written as a number."""
    given = {key: entry[key] for key in READING_KEYS if key in entry}
    given |= {key: tuple(map(str, listed(given[key]))) for key in COLUMN_LISTS if key in given}
    given |= {key: str(entry[key]) for key in ("label", "attributes") if key in entry}
    return Reading(**given)


def check_keys(
    entry: dict[str, Any], keys: dict[str, Any], prefix: str, grids: Container[str] | None = None
) -> None:
    """`grids` are the keys that may have a list of values; by default, all but a few."""
    for key, given in entry.items():
        if key not in keys:
            close = get_close_matches(key, keys, 1) or [k for k in keys if k.lower() == key.lower()]
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(keys)}"
            if prefix and key in STUDY_KEYS:
                hint = "it belongs at the top, before the first [[...]]"
            raise ValueError(f"{prefix}{key}: unknown key; {hint}")
        fits, words = keys[key]
        is_grid = key not in _NO_GRID if grids is None else key in grids
        if grids and not is_grid and isinstance(given, list):
            raise ValueError(f"{prefix}{key} takes one value here: write an entry for each")
        for value in listed(given) if is_grid and given != [] else [given]:
            if not fits(value):
                raise ValueError(f"{prefix}{key} must be {words}, not {value!r}")


def check_parameters(key: str, entry: dict[str, Any]) -> None:
    """Refuse a parameter that none of the entry's kernels or machines has."""
    kernels, machines = entry.get("kernel", "linear"), entry.get("machine", "svc")
    for name in sorted(KERNEL_PARAMETERS.intersection(entry)):
        if not any(name in parameters_of(kernel) for kernel in listed(kernels)):
            raise ValueError(f"{key}.{name}: the kernel {kernels} has none")
    for name in sorted(MACHINE_PARAMETERS.keys() & entry.keys()):
        if not any(name in MACHINES[machine].parameter_names for machine in listed(machines)):
            raise ValueError(f"{key}.{name}: the machine {machines} has none")


def check_distinct(names: list[tuple[str, str]], key: str) -> None:
    for name, count in Counter(name for name, _ in names).items():
        if count > 1:
            places = " and ".join(place for other, place in names if other == name)
            raise ValueError(f"{places} are both called {name!r}; give each its own {key}")
