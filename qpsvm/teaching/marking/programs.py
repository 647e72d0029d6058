"""Load and call a student's program. This runs in a worker process, and sends back only numbers."""

from __future__ import annotations

import inspect
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from qpsvm.io.files import read_text
from qpsvm.results.answer import Answer

Program: TypeAlias = Callable[..., Any] | Path
Returned: TypeAlias = list[tuple[str | None, Any]]  # arrays by name, or with None by their place

_MOST_BYTES = 2**26  # of a program. A notebook holds its pictures too
_MOST_NUMBERS = 10**7  # in one array that is sent back
_FITTED = ("dual_coef_", "support_", "coef_", "intercept_")
_TIMED = re.compile(r"(?m)^([ \t]*)%time[ \t]+")  # the statement after it does run
# A magic, a shell command, an installation, or a request for help such as np.dot?
_ONLY_FOR_JUPYTER = re.compile(
    r"(?m)^([ \t]*)(?:(?:[%!][%a-zA-Z]|(?:pip|conda) install |get_ipython\(\)).*|[\w.]+\?+)$"
)
_OTHER_LANGUAGE = re.compile(r"\s*%%(?!time|capture)")


class Raised(NamedTuple):
    message: str


def parameters_of(function: Callable[..., Any]) -> dict[str, bool]:
    """Return whether each named parameter is required."""
    named = inspect.signature(function).parameters.values()
    return {
        each.name: each.default is each.empty
        for each in named
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and not (each.name == "K" and isinstance(each.default, int))  # a count, and no matrix
    }


def plain_result(result: Any) -> Returned:
    """Return an array, a tuple, a dict or a fitted estimator as a list of arrays."""
    if hasattr(result, "fit"):
        result = {name: getattr(result, name) for name in _FITTED if hasattr(result, name)}
    result = tuple(result) if isinstance(result, Answer) else result
    result = result._asdict() if hasattr(result, "_asdict") else result
    if isinstance(result, Mapping):
        return [(str(name)[:40], _numbers(v)) for name, v in result.items() if v is not None]
    has_parts = isinstance(result, tuple) or (isinstance(result, list) and _numbers(result) is None)
    if has_parts and not all(np.isscalar(part) for part in result):
        return [(None, _numbers(part)) for part in result]
    return [("" if (numbers := _numbers(result)) is not None else None, numbers)]


def _numbers(values: Any) -> Any:
    try:
        numbers = None if values is None else np.array(values, np.float64)
    except (TypeError, ValueError):
        return None
    return numbers if numbers is not None and numbers.size <= _MOST_NUMBERS else None


def isolate(folder: str) -> Iterator[None]:
    """Give this process a folder of its own, and nowhere to print or to show a figure."""
    os.chdir(folder)
    os.environ["MPLBACKEND"], sys.dont_write_bytecode = "Agg", True
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    yield None


def run(program: Program, arguments: dict[str, Any] | None) -> Iterator[Any]:
    """Yield None to start the clock, and then the result or, with no arguments, the parameters."""
    yield None
    try:
        function = _function_in(program) if isinstance(program, Path) else program
        found = (
            parameters_of(function) if arguments is None else plain_result(function(**arguments))
        )
    except (Exception, SystemExit) as error:  # a student's program may raise anything
        yield Raised(_described(error, program))
    else:
        yield found


def _described(error: BaseException, program: Program) -> str:
    """Name the last line of the student's own code that ran."""
    code = getattr(program, "__code__", None)
    own = program.name if isinstance(program, Path) else getattr(code, "co_filename", "?")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(own)]
    text = f"{type(error).__name__}: {str(error)[:300]}"
    return f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}: {text}" if frames else text


@cache
def _function_in(path: Path) -> Callable[..., Any]:
    """Run a file or a notebook's cells as a module, which skips what is under `__main__`."""
    sys.modules["student"] = module = ModuleType("student")
    module.__file__, text = str(path), read_text(path, limit=_MOST_BYTES)
    sys.path.append(str(path.parent))  # last, so that no student's file can stand in for a library
    pieces = {path.name: text} if path.suffix.lower() == ".py" else _cells(text, path.name)
    for name, source in pieces.items():
        exec(compile(source, name, "exec", dont_inherit=True), vars(module))
    if not callable(function := vars(module).get("solve")):
        raise NameError("it defines no function named solve")
    return function


def _cells(notebook: str, name: str) -> dict[str, str]:
    """Return a notebook's Python, without the lines that only Jupyter understands."""
    every = json.loads(notebook)["cells"]
    cells = ("".join(cell["source"]) for cell in every if cell["cell_type"] == "code")
    return {
        f"{name}, code cell {number}": _ONLY_FOR_JUPYTER.sub(r"\1pass", _TIMED.sub(r"\1", text))
        for number, text in enumerate(cells, 1)
        if not _OTHER_LANGUAGE.match(text)
    }
