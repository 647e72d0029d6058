"""A file of dual variables, as a person or another program writes it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qpsvm.io.files import read_text
from qpsvm.io.readers.heading import SHEET_ERROR
from qpsvm.io.readers.numbers import is_truth_value, looks_numeric, parse_numbers
from qpsvm.numerics.arrays import Vector
from qpsvm.problems.labels import MISSING
from qpsvm.reporting.spelling import counted

Numbered = tuple[int, str]  # some text, and the line that it is on
_STARRED = re.compile(r"\*|star", re.IGNORECASE)
_STARRED_FIRST = re.compile(r"[^\s,;]*(\*|star)", re.IGNORECASE)  # a heading such as alpha*,alpha


def read_alpha(
    path: Path, n: int, per_row: int = 1, encoding: str | None = None
) -> NDArray[np.float64]:
    """Read n numbers or fractions: one a line or all on one, under any heading.

    Regression has `per_row` = 2. Its file may also have two columns, for α and α*, or 2n numbers.
    """
    text = read_text(path, encoding).translate(str.maketrans('[]"', "   "))
    lines = [(i, line.strip(" \t,;")) for i, line in enumerate(text.split("\n"), 1)]
    lines = [(i, line) for i, line in lines if line and not _is_comment(line)]
    heading = ""
    if lines and lines[0][1][0].isalpha() and lines[0][1].lower() not in MISSING:
        heading = lines.pop(0)[1]
    may_have_pairs = len(lines) == n and per_row == 2
    if may_have_pairs and (pairs := _two_columns(path, heading, lines)):
        columns = written_numbers(path, pairs).reshape(n, 2)
        return columns[:, ::-1] if _STARRED_FIRST.match(heading) else columns
    if may_have_pairs and _STARRED.search(heading) and not _is_difference(heading):
        raise ValueError(f"{path}: under the heading {heading!r}, each line needs α and α*")
    if len(lines) != n:  # several a line
        mark = ";" if ";" in text else ","
        lines = [(i, cell) for i, line in lines for cell in line.replace(mark, " ").split()]
    if len(lines) not in (n, n * per_row):
        needs = "its α" if per_row == 1 else "α - α*, or a line with α and α*"
        found = counted(len(lines), "value")
        raise ValueError(f"{path} has {found}, but each of the {n} rows needs {needs}")
    return written_numbers(path, lines)


def _is_difference(heading: str) -> bool:
    return bool(re.search(r"[-−]|minus", heading))


def _is_comment(line: str) -> bool:
    return line.startswith("#") and not SHEET_ERROR.match(line)


def _two_columns(path: Path, heading: str, lines: list[Numbered]) -> list[Numbered] | None:
    """Return the cells in reading order, if every line has two."""
    for mark in (";", None, ","):  # None splits at spaces and tabs
        split = [(i, line.split(mark)) for i, line in lines]
        if all(len(cells) == 2 for _, cells in split):
            could_be_one = mark == "," and all(looks_numeric(line) for _, line in lines)
            if could_be_one and not heading:
                raise ValueError(
                    f"{path}, line {lines[0][0]}: {lines[0][1]!r} could be α and α*, or one "
                    "number with a decimal comma. Add a heading: alpha,alpha* or beta."
                )
            if could_be_one and "," not in heading:
                return None
            return [(i, cell.strip(" \t,")) for i, cells in split for cell in cells]
    return None


def written_numbers(path: Path, cells: Sequence[tuple[int | None, str]]) -> Vector:
    """Return numbers or fractions. Each cell comes with its line, if that is known."""
    places = [f"{path}" if line is None else f"{path}, line {line}" for line, _ in cells]
    fractions = [(cell.split("/") if "/" in cell else [cell, "1"]) for _, cell in cells]
    for place, (_, cell), parts in zip(places, cells, fractions, strict=True):
        are_numbers = all(looks_numeric(part) and not is_truth_value(part) for part in parts)
        if len(parts) != 2 or not are_numbers or parts[1] == "0":
            raise ValueError(f"{place}: {cell[:40]!r} is not a number")
    top, bottom = parse_numbers(fractions, None, lambda i, _: places[i]).reshape(-1, 2).T
    return top / bottom
