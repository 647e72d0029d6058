"""The machines' parameters: what each may be, and how it is written."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

from qpsvm.numerics.arrays import as_flag
from qpsvm.problems.general.statements import as_statements


class Parameter(NamedTuple):
    symbol: str
    allows: Callable[[float], bool]
    must_be: str


def _size(symbol: str) -> Parameter:
    return Parameter(symbol, lambda value: 0 <= value < math.inf, "zero or a positive number")


NUMBERS = {
    "C": Parameter("C", lambda value: value > 0, "a positive number"),
    "nu": Parameter("ν", lambda value: 0 < value <= 1, "above 0 and at most 1"),
    "epsilon": _size("ε"),
    "huber": _size("Huber δ"),
    "pinball": _size("pinball τ"),
    "quantile": Parameter("quantile q", lambda value: 0 < value < 1, "between 0 and 1"),
    "l1_ratio": Parameter("ℓ1 ratio", lambda value: 0 <= value <= 1, "from 0 to 1"),
}
FLAGS = {"squared": False, "intercept": True}  # with their usual values
# At these values a parameter changes nothing. It is then left out wherever a problem is written
# down, so that model files and studies' keys do not depend on which parameters a release has.
NEUTRAL = {"huber": 0.0, "pinball": 0.0, "quantile": 0.5, "l1_ratio": 0.0}
LISTS = ("constraints", "terms")  # these hold matrices, and only their number is written down


class NuTooLargeError(ValueError):
    """A valid ν that these classes are too unbalanced for."""


def checked(name: str, value: Any) -> Any:
    """Return a parameter's value, or say what it must be. A machine checks its own new ones."""
    if name in FLAGS:
        return as_flag(value, name)
    if name in LISTS:
        return as_statements(value, name)
    if name not in NUMBERS:
        return value
    if not (isinstance(value, Real) and NUMBERS[name].allows(float(value))):
        raise ValueError(f"{name} must be {NUMBERS[name].must_be}, not {value!r}")
    return float(value)


def without_neutral(parameters: Mapping[str, Any]) -> dict[str, Any]:
    neutral = NEUTRAL | dict.fromkeys(LISTS, ())
    return {k: v for k, v in parameters.items() if k not in neutral or v != neutral[k]}


def as_written(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters as files hold them: constraints and terms by their number of rows."""
    return {
        name: sum(part.A.shape[0] for part in value) if isinstance(value, tuple) else value
        for name, value in parameters.items()
    }


def parameter_words(parameters: Mapping[str, Any]) -> str:
    """Return a machine's parameters as people write them, such as "C = 1, ε = 0.1"."""
    words = []
    for name, value in as_written(without_neutral(parameters)).items():
        if name in LISTS:
            words.append(f"{value:g} {name if value != 1 else name[:-1]}")
        elif name == "C" and value == math.inf:
            words.append("hard tube" if "epsilon" in parameters else "hard margin")
        elif name not in FLAGS:
            symbol = NUMBERS[name].symbol if name in NUMBERS else name
            words.append(
                f"{symbol} = {value:g}" if isinstance(value, Real) else f"{name} = {value}"
            )
    if parameters.get("squared"):
        words.append("squared loss")
    if not parameters.get("intercept", True):
        words.append("no intercept")
    return ", ".join(words)
