"""Lay cells out as tables that fit a page. The same stored rows always give the same bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, isclose, log10
from typing import Any

import numpy as np

from qpsvm.reporting.tables import TextTable
from qpsvm.studies.report.paper import CaptionedTable
from qpsvm.studies.results import Results

ANSWER_WORDS = {"raw": "Solvers' own answers", "polished": "Polished answers"}
# What one table holds, so that it fits a page.
_MOST_CHARACTERS, _MOST_ROWS = 135, 45
_HEADING_WIDTH = 14  # characters to a line


@dataclass(frozen=True)
class TableCell:
    text: str
    cost: float = np.nan  # the least is set in bold; a cell without one does not compete
    bold: bool = False


Grid = tuple[list[str], Sequence[Sequence[TableCell]]]  # a header, and the rows under it


def tier_words(tier: float) -> str:
    """Return 1e-3 for 0.001, which LaTeX sets as a power of ten."""
    return np.format_float_scientific(tier, trim="-", exp_digits=1)


def common_format(values: Any) -> str:
    """Return the one format that gives the least of these numbers two digits."""
    least = min((value for value in np.ravel(values) if 0 < value < np.inf), default=1.0)
    return f".{np.clip(1 - floor(log10(least)), 0, 5)}f"


def by_problem(
    results: Results,
    stem: str,
    caption: str,
    cells: dict[tuple[str, str], TableCell],
    exact: dict[str, str] | None = None,
    headings: dict[str, str] | None = None,
) -> Iterator[CaptionedTable]:
    """Yield tables of problems by solvers. Bold is the best of all solvers, in whichever table."""
    problems = list(dict.fromkeys(problem for problem, _ in cells))
    present = {name for _, name in cells}
    names = [name for name in results.shown.name.unique() if name in present]
    leads, rows = [], []
    for problem in problems:
        leads.append([TableCell(problem), TableCell((exact or {}).get(problem, ""))])
        row = [cells.get((problem, name), TableCell("")) for name in names]
        rows.append(with_best_in_bold(row))
    heading = ["problem", "exact optimum"]  # a blank column is left out
    if not names:
        return
    names = [headings[name] for name in names] if headings else names
    for most in range(len(names), 0, -1):  # as many solvers to a table as the page has room for
        grids = [
            (
                heading + names[part],
                [lead + row[part] for lead, row in zip(leads, rows, strict=True)],
            )
            for part in _even_parts(len(names), most)
        ]
        if all(_as_table(results, grid).latex_width <= _MOST_CHARACTERS for grid in grids):
            break
    yield from page_sized_tables(results, stem, caption, grids)


def page_sized_tables(
    results: Results, stem: str, caption: str, grids: Sequence[Grid], text_columns: int = 1
) -> Iterator[CaptionedTable]:
    """Yield the grids as tables that fit a page, numbered if there are several."""
    parts = [
        (header, rows[part])
        for header, rows in grids
        for part in _even_parts(len(rows), _MOST_ROWS)
    ]
    for place, grid in enumerate(parts, 1):
        which = f" Part {place} of {len(parts)}." if len(parts) > 1 else ""
        table = _as_table(results, grid, text_columns)
        yield CaptionedTable(stem if place == 1 else f"{stem}-{place}", caption + which, table)


def _as_table(results: Results, grid: Grid, text_columns: int = 1) -> TextTable:
    """Leave out any column that is blank throughout."""
    header, rows = grid
    kept = [j for j in range(len(header)) if any(row[j].text for row in rows)]
    texts = [[row[j].text for j in kept] for row in rows]
    bold = {(i, k) for i, row in enumerate(rows) for k, j in enumerate(kept) if row[j].bold}
    return TextTable(
        [header[j] for j in kept], texts, sum(j < text_columns for j in kept), frozenset(bold),
        results.presentation.math, _HEADING_WIDTH,
    )  # fmt: skip


def with_best_in_bold(cells: Sequence[TableCell]) -> list[TableCell]:
    """Return the cells with the best marked. If all are alike to rounding, none stands out."""
    least = min((cell.cost for cell in cells if not np.isnan(cell.cost)), default=np.nan)
    marked = [replace(cell, bold=isclose(cell.cost, least)) for cell in cells]
    return list(cells) if all(cell.bold for cell in marked) else marked


def _even_parts(count: int, most: int) -> list[slice]:
    """Cut range(count) into the fewest slices of nearly one length, none longer than `most`."""
    parts = ceil(count / most)
    return [slice(count * k // parts, count * (k + 1) // parts) for k in range(parts)]
