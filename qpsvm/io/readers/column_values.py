"""What a table's columns hold: numbers, categories or free text, and which values are missing."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from qpsvm.io.readers.columns import CellTable, Column
from qpsvm.io.readers.numbers import is_truth_value, looks_numeric, parse_numbers
from qpsvm.numerics.arrays import Features, Vector
from qpsvm.problems.labels import MISSING, as_label
from qpsvm.reporting.spelling import counted
from qpsvm.results.encoding import Categories

NUMBERS, CATEGORIES, FREE_TEXT = "numbers", "categories", "free text"
_FEW_CATEGORIES = 5  # even a short table may have this many
_MOST_TYPOS = 10  # different words among numbers
_MOST_RANGES = 12  # words such as 30-39 or 1st. More that start with a digit are dates or measures
_WHOLE_ENDING = re.compile(r"^\+|[.,]0*$")  # as in +1 and 1.0
_AMOUNT = re.compile(r"[-+−(]?[$€£¥]? ?[-+−]?[\d.,' ]*\d ?[%$€£¥]?\)?|#[A-Z/0]+[!?]")


def kind_of(column: Column) -> str:
    """Return what the column holds. A few words among numbers are typos, which parsing names."""
    if column.declared is not None:  # 0 and 1 are an indicator already
        is_indicator = all(word in ("0", "1") or is_truth_value(word) for word in column.declared)
        return NUMBERS if is_indicator else CATEGORIES
    # A price, a percentage and a spreadsheet's error are numbers that were not read.
    if not (words := {word for word in column.words if not _AMOUNT.fullmatch(word)}):
        return NUMBERS
    counts = Counter(cell for cell in column.cells if cell not in column.gaps)
    n_words, n_values = sum(counts[word] for word in words), counts.total()
    numbers = [cell for cell in counts if cell not in words and cell.lower() not in MISSING]
    # A measurement may have a few words for most of its rows, such as <0.5.
    are_many_numbers = len(numbers) > _MOST_RANGES and len(words) <= _MOST_TYPOS
    if n_words <= 2 * sum(counts[cell] for cell in numbers) or are_many_numbers:
        is_mixed = len(words) > _MOST_TYPOS and 10 * n_words > n_values
        return FREE_TEXT if is_mixed else NUMBERS
    recur = len(counts) <= min(max(n_values // 2, _FEW_CATEGORIES), max(n_values - 1, 2))
    n_measures = sum(word.lstrip("-+−")[:1].isdigit() for word in words)
    are_measures = n_measures > max(_MOST_RANGES, len(words) / 2)
    return CATEGORIES if recur and not are_measures else FREE_TEXT


def free_text_fault(columns: Sequence[Column]) -> str:
    listed = ", ".join(f"{c.short_name} (such as {min(c.words)[:30]!r})" for c in columns)
    arguments = ",".join(column.argument for column in columns)
    return (
        f"there are too many different words to be categories in {listed}. Leave that out with "
        f"--ignore {arguments}, or name any column that holds categories with --categorical."
    )


def refuse_two_spellings(table: CellTable, column: Column) -> None:
    """Male and male may be one category or two, so the user must say which."""
    commonest: dict[str, str] = {}
    for word, _ in Counter(cell for cell in column.cells if cell in column.words).most_common():
        plain = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
        if commonest.setdefault(plain, word) != word:
            raise ValueError(
                f"{table.place(column, column.cells.index(word))}: {word!r} may be another "
                f"spelling of {commonest[plain]!r}. Correct it, or keep the two apart with "
                f"--categorical {column.argument}."
            )


def missing_fault(table: CellTable, columns: Sequence[Column], label: Column | None) -> str:
    """Name the first missing cell, and count the rows that lack a value, by column."""
    rows = {c: c.row_of(c.missing_cells) for c in columns if c.gaps}
    first = min(rows, key=lambda column: rows[column][0])
    written = f" ({cell!r})" if (cell := first.cells[first.missing_cells[0]]) else ""
    counts = ", ".join(f"{c.short_name} in {len(found)}" for c, found in rows.items())
    n_rows = counted(len(np.unique(np.concatenate(list(rows.values())))), "row")
    return (
        f"{table.place(first, first.missing_cells[0])}: "
        f"{'the label' if first is label else 'a value'} is missing{written}. "
        f"In all, values are missing from {n_rows}: {counts}."
    )


def coded_values(
    table: CellTable, columns: Sequence[Column], is_categorical: Sequence[bool], decimal: str | None
) -> tuple[Features, Categories]:
    """Return the parts of a `RawTable`. It is sparse if any of the columns is."""
    pairs = [
        (column if has_words or column.default == "0" else column.whole(), has_words)
        for column, has_words in zip(columns, is_categorical, strict=True)
    ]
    numeric = [column for column, has_words in pairs if not has_words]
    numbers = iter(_numbers(table, numeric, decimal))
    vectors, categories = zip(
        *(
            _codes(table, column) if has_words else (next(numbers), None)
            for column, has_words in pairs
        ),
        strict=True,
    )
    if all(column.rows is None for column in columns):
        return np.column_stack(vectors), categories
    rows = [column.row_of(np.arange(len(column.cells))) for column, _ in pairs]
    parts = np.concatenate(vectors), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return sparse.csc_array(parts, shape=(columns[0].n_rows, len(columns))).tocsr(), categories


def _numbers(table: CellTable, columns: list[Column], decimal: str | None) -> list[Vector]:
    """Parse the columns together, since they share one decimal mark."""
    cells = ["0" if cell in column.gaps else cell for column in columns for cell in column.cells]
    starts = np.cumsum([0, *(len(column.cells) for column in columns)])

    def place(_: int, cell: int) -> str:
        number = np.searchsorted(starts, cell, "right") - 1
        return table.place(columns[number], cell - starts[number])

    # Beside a typo, a dash is not taken as missing. The error must name the typo, and not the dash.
    if words := {word for column in columns for word in column.words}:
        typo = next(k for k, cell in enumerate(cells) if cell in words)
        parse_numbers([[cells[typo]]], decimal, lambda *_: place(0, typo))
    vectors = np.split(parse_numbers([cells], decimal, place, table.semicolons)[0], starts[1:-1])
    for column, vector in zip(columns, vectors, strict=False):
        vector[column.missing_cells] = np.nan
    return vectors


def _codes(table: CellTable, column: Column) -> tuple[Vector, list[str]]:
    """As in labels, 1 and 1.0 are one category. A sparse column's default must have the code 0."""
    keys = {cell: str(as_label(cell)) for cell in column.values}
    spelling_of: dict[str, str] = {}
    # At prediction the categories are declared, and any spelling of one will do.
    for cell in sorted(filter(looks_numeric, keys.keys() & (column.declared or keys))):
        other = spelling_of.setdefault(keys[cell], cell)
        if _WHOLE_ENDING.sub("", cell) != _WHOLE_ENDING.sub("", other):
            raise ValueError(
                f"{table.place(column, column.cells.index(cell))}: {cell!r} and {other!r} are one "
                "number, but may be two categories. Spell them alike, or put a letter before each."
            )
    first = [] if column.rows is None else [str(as_label(column.default))]
    words = list(dict.fromkeys([*first, *sorted(keys.values())]))
    code_of = {word: code for code, word in enumerate(words)}
    codes = [code_of[keys[cell]] if cell in keys else np.nan for cell in column.cells]
    return np.array(codes, np.float64), words
