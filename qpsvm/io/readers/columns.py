"""A table as columns of text cells, whichever format it came in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qpsvm.io.dataset import Reading
from qpsvm.io.readers.cells import Line, filled
from qpsvm.io.readers.heading import body, has_header
from qpsvm.io.readers.numbers import looks_numeric
from qpsvm.numerics.arrays import Indices
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.labels import MISSING, MISSING_AMONG_WORDS, clean
from qpsvm.reporting.spelling import counted


@dataclass(frozen=True, eq=False)
class Column:
    """A sparse column lists only the cells of its `rows`. Every other row holds `default`."""

    position: int
    name: str | None
    n_rows: int
    cells: Sequence[str]
    rows: Indices | None = None
    default: str = "0"
    declared: Sequence[str] | None = None  # categories that are known beforehand, as in ARFF

    @cached_property
    def _distinct(self) -> frozenset[str]:
        return frozenset([*self.cells, *[self.default] * (len(self.cells) < self.n_rows)])

    @cached_property
    def words(self) -> frozenset[str]:
        """The different cells that are no numbers, and cannot stand for a missing one."""
        try:  # this is many times as fast as looking at each cell
            if np.isfinite(np.array(list(self._distinct), np.float64)).all():
                return frozenset()
        except ValueError:
            pass
        others = (cell for cell in self._distinct if not looks_numeric(cell))
        return frozenset(cell for cell in others if cell.lower() not in MISSING)

    @cached_property
    def gaps(self) -> frozenset[str]:
        """The different cells that stand for a missing value."""
        markers = MISSING_AMONG_WORDS if self.words else MISSING
        short = (cell for cell in self._distinct if len(cell) <= 4)
        gaps = frozenset(cell for cell in short if cell.lower() in markers)
        return gaps.difference(self.declared or ())

    @cached_property
    def values(self) -> frozenset[str]:
        """The different cells that are not missing."""
        return self._distinct - self.gaps

    @cached_property
    def missing_cells(self) -> Indices:
        found = [k for k, cell in enumerate(self.cells) if cell in self.gaps] if self.gaps else []
        return np.array(found, np.intp)

    def row_of(self, cells: Indices) -> Indices:
        return cells if self.rows is None else self.rows[cells]

    def whole(self) -> Column:
        """Return the column with a cell for every row."""
        if self.rows is None:
            return self
        cells = np.full(self.n_rows, self.default, object)
        cells[self.rows] = np.array(self.cells, object)
        return replace(self, cells=cells.tolist(), rows=None)

    @property
    def argument(self) -> str:
        """How to give it to an option. A name that a shell would split is avoided."""
        return self.name if self.name and self.name.isidentifier() else str(self.position + 1)

    @property
    def short_name(self) -> str:
        return self.name or str(self)

    def __str__(self) -> str:
        return column_title(self.position, self.name)


class CellTable(NamedTuple):
    columns: list[Column]
    line_numbers: list[int]  # of each row in the file
    notes: list[str]
    margin: int = 0  # empty columns that were cut in front
    semicolons: bool = False  # whether they divide the cells, so that a comma is the likelier mark
    has_labels_last: bool = False  # whether its format says so, as ARFF does

    @classmethod
    def of_lines(cls, every: list[Line], reading: Reading, semicolons: bool = False) -> CellTable:
        notes: list[str] = []
        lines, margin = body(filled(every), notes, reading.header)
        top, is_headed = lines[0][0], reading.header
        if is_headed is None:
            is_headed = _names_known_columns(lines[0][1], reading) or has_header(lines)
        names = [clean(cell) for cell in lines.pop(0)[1]] if is_headed else None
        if not lines:
            raise ValueError("there is a header but no rows")
        if empty := _empty_rows(every, lines, top if is_headed else None, reading):
            count = counted(len(empty), "empty row")
            notes.append(f"there is a line of output for {count}, from line {empty[0][0]} on")
            lines = sorted(lines + empty)
        numbers, rows = zip(*lines, strict=True)
        columns = [
            Column(j, names[j] if names else None, len(rows), cells)
            for j, cells in enumerate(zip(*rows, strict=True))
        ]
        return cls(columns, list(numbers), notes, margin, semicolons)

    @property
    def names(self) -> list[str] | None:
        return None if self.columns[0].name is None else [c.name or "" for c in self.columns]

    def place(self, column: Column, cell: int) -> str:
        line = self.line_numbers[column.row_of(np.array(cell))]
        return f"line {line}, {column_title(self.margin + column.position, column.name)}"


def _names_known_columns(cells: list[str], reading: Reading) -> bool:
    """Return whether the line has the names of all the columns that a model was trained on."""
    known = {name.casefold() for name in (reading.like and reading.like.feature_names) or ()}
    are_words = bool(known) and not any(map(looks_numeric, known))
    return are_words and known <= {clean(cell).casefold() for cell in cells}


def _empty_rows(
    every: list[Line], rows: list[Line], top: int | None, reading: Reading
) -> list[Line]:
    """Return the rows to predict that lack every value. `top` is the header's line, if any."""
    if not (reading.like and reading.keeps_unlabelled):
        return []
    start, end, empty = top or rows[0][0], rows[-1][0], [""] * len(rows[0][1])
    # Spreadsheets leave empty rows around a table. Those count only where gaps are expected.
    has_other_lines = len(filled(every)) > len(rows) + bool(top)  # such as a title or a footnote
    if (reading.missing or reading.like.missing) and not has_other_lines:
        start, end = top or 0, every[-1][0] + 1
    numbers = (n for n, cells in every if len(cells) >= len(empty) and not any(cells))
    return [(number, empty) for number in numbers if start < number < end]


def column_title(position: int, name: str | None) -> str:
    return f"column {position + 1} ({name})" if name else f"column {position + 1}"
