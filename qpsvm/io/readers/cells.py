"""Cut delimited text and spreadsheets into lines of text cells."""

from __future__ import annotations

import csv
import io
import math
import re
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

from qpsvm.io.files import refuse_if_large, refuse_if_large_unzipped
from qpsvm.io.readers.numbers import TypedNumber, looks_numeric

Line: TypeAlias = tuple[int, list[str]]  # its number in the file, and its cells

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
_SAMPLE_LINES = 50


def text_lines(text: str, delimiter: str | None) -> tuple[list[Line], str]:
    """Return the lines, and the delimiter that cut them. One of empty cells is still a line."""
    delimiter = DELIMITERS.get(delimiter or "", "\t" if delimiter == r"\t" else delimiter)
    if delimiter is not None and len(delimiter) != 1:
        raise ValueError(f"--delimiter takes one character or one of {', '.join(DELIMITERS)}")
    delimiter = delimiter or _delimiter_of(text)
    return _split(text.rstrip("\x1a\n"), delimiter), delimiter


def filled(lines: list[Line]) -> list[Line]:
    return [(number, cells) for number, cells in lines if any(cells)]


def _split(text: str, delimiter: str) -> list[Line]:
    if delimiter == " ":
        text = re.sub(r"(?m)^ +|(?<! ) +$", "", text.replace("\t", " "))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        return [(number, cells) for number, cells in lines if cells]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}; is a quote left open?") from None


def _delimiter_of(text: str) -> str:
    """Return the delimiter under which the last lines fall into most numbers and even rows."""
    sample = "\n".join(text.rstrip().rsplit("\n", _SAMPLE_LINES)[-_SAMPLE_LINES:])

    def merit(delimiter: str) -> tuple[bool, float]:
        rows = [cells for _, cells in filled(_split(sample, delimiter))]
        widths = Counter(map(len, rows)).most_common(1)
        if not widths or widths[0][0] < 2:
            return False, 0.0
        # One cell a row may be a label. Any other word that holds a delimiter counts against.
        odd = sum(max(sum(map(_seems_unsplit, row)) - 1, 0) for row in rows)
        numeric = sum(any(map(looks_numeric, row)) for row in rows)
        return 2 * numeric >= len(rows), (widths[0][1] - odd / widths[0][0]) / len(rows)

    merits = {delimiter: merit(delimiter) for delimiter in DELIMITERS.values()}
    for sure in "\t;":  # where these divide the lines, commas are decimal marks
        if merits[sure][0]:
            return sure
    best = max(merits, key=lambda delimiter: merits[delimiter])
    return best if merits[best][1] else ","


def _seems_unsplit(cell: str) -> bool:
    return bool(re.search(r"[\t;,|]|\d \d", cell)) and not looks_numeric(cell)


def as_cell(value: object) -> str:
    """Return the text of a value from a format that has types. An empty one gives ""."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return TypedNumber(value) if isinstance(value, int | float) else str(value).strip()


def _holds_numbers(lines: list[Line]) -> bool:
    return sum(any(map(looks_numeric, cells)) for _, cells in filled(lines)[-_SAMPLE_LINES:]) > 1


def sheet_lines(path: Path, sheet: str | None, limit: int | None = None) -> list[Line]:
    """Return the lines of the named sheet, or of the only one that holds rows of numbers."""
    import openpyxl

    try:
        refuse_if_large_unzipped(path, limit)
        with (
            warnings.catch_warnings(action="ignore"),  # about styles, which are not read
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            pages = (page for page in book.worksheets if sheet in (None, page.title))
            sheets, names = [_page_lines(page, path, limit) for page in pages], book.sheetnames
    except Exception as error:  # a damaged workbook raises errors of many kinds
        if str(path) in str(error):
            raise
        raise ValueError(f"not a readable .xlsx workbook: {error}") from None
    tables = [lines for lines in sheets if _holds_numbers(lines) or len(sheets) == 1]
    if len(tables) != 1:
        raise ValueError(f"choose one of the sheets {names} with --sheet")
    return tables[0]


def _page_lines(page: Any, path: Path, limit: int | None) -> list[Line]:
    """One stray cell can make a sheet huge, so the empty cells count towards the limit."""
    page.reset_dimensions()  # some programs record a wrong size
    lines, width = list[Line](), 1
    for number, row in enumerate(page.iter_rows(values_only=True), 1):
        width = max(width, len(row))
        refuse_if_large(path, 8 * width * (len(lines) + 1) + 8 * number, limit)
        if any(cells := [as_cell(value) for value in row]):
            lines.append((number, cells))
    empty = [""] * (width := max((len(cells) for _, cells in lines), default=0))
    cells_of = {number: cells + [""] * (width - len(cells)) for number, cells in lines}
    numbers = range(min(cells_of, default=0), max(cells_of, default=-1) + 1)
    return [(number, cells_of.get(number, empty)) for number in numbers]
