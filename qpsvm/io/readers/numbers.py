"""Numbers as people write them: with a decimal point or comma, and grouped thousands."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from qpsvm.numerics.arrays import Matrix
from qpsvm.problems.labels import MISSING, TRUTH_VALUES


class TypedNumber(str):
    """A cell that the file itself stores as a number, so no decimal mark applies to it."""


def _pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{grouping}' \u00a0\u202f]\d{{3}})+|\d+"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    ".": str.maketrans("−", "-", ",' \u00a0\u202f"),
    ",": str.maketrans("−,", "-.", ".' \u00a0\u202f"),
}


def is_truth_value(cell: str) -> bool:
    return cell.lower() in TRUTH_VALUES


def looks_numeric(cell: str) -> bool:
    if is_truth_value(cell):
        return True
    return not cell.endswith(",") and any(p.fullmatch(cell) for p in _PATTERNS.values())


def parse_numbers(
    rows: Sequence[Sequence[str]],
    decimal: str | None,
    place: Callable[[int, int], str],
    semicolons: bool = False,
) -> Matrix:
    """Return the cells as floats, under the one decimal mark that fits them all.

    Between `semicolons` the mark is usually a comma, so there even 1.200 is in doubt.
    """
    if decimal not in (None, *_PATTERNS):
        raise ValueError(f"--decimal takes '.' or ',', not {decimal!r}")
    if decimal == "." or not (decimal or semicolons):
        try:
            values = np.array(rows, dtype=np.float64)
            if np.isfinite(values).all() and not any("_" in "".join(row) for row in rows):
                return values
        except ValueError:
            pass

    marks, settled = [decimal] if decimal else list(_PATTERNS), "--decimal"
    cells = [(i, j, cell) for i, row in enumerate(rows) for j, cell in enumerate(row)]
    cells = [(i, j, cell) for i, j, cell in cells if _needs_decimal_mark(cell)]
    for i, j, cell in cells:
        fitting = [mark for mark in marks if _PATTERNS[mark].fullmatch(cell)]
        if not fitting:
            raise ValueError(f"{place(i, j)}: {_fault(cell, settled)}")
        if fitting != marks:
            marks, settled = fitting, f"{cell!r} at {place(i, j)}"
    doubtful = (c for c in cells if "," in c[2] or (semicolons and "." in c[2]))
    if len(marks) > 1 and (doubt := next(doubtful, None)):
        raise ValueError(
            f"{place(*doubt[:2])}: {doubt[2]!r} could have a decimal mark or grouped thousands. "
            "Name the decimal mark with --decimal , or --decimal ."
        )
    values = np.array([[_value(cell, marks[0]) for cell in row] for row in rows])
    for i, j in np.argwhere(~np.isfinite(values)):
        raise ValueError(f"{place(i, j)}: {rows[i][j]!r} is too large for float64")
    return values


def _needs_decimal_mark(cell: str) -> bool:
    return not (isinstance(cell, TypedNumber) or is_truth_value(cell))


def _value(cell: str, mark: str) -> float:
    if is_truth_value(cell):
        return TRUTH_VALUES[cell.lower()]
    return float(cell if isinstance(cell, TypedNumber) else cell.translate(_PLAIN[mark]))


def _fault(cell: str, settled: str) -> str:
    if cell.lower() in MISSING:
        return f"a value is missing{f' ({cell!r})' if cell else ''}. Fill it in or remove the row."
    if looks_numeric(cell):
        return f"the decimal mark of {cell!r} does not agree with {settled}"
    return (
        f"{cell[:40]!r} is not a number. Correct it, name the labels' column with --label, "
        "leave a column out with --ignore, or read it as categories with --categorical."
    )
