"""A study's tables. The same stored rows always give the same bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from math import ceil, isclose
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.reporting.tables import TextTable, number
from qpsvm.solvers.run import PHASES
from qpsvm.studies.report.paper import CaptionedTable
from qpsvm.studies.report.units import UNITS_NOTE, with_units, work
from qpsvm.studies.results import Results
from qpsvm.studies.run.job import Row

ANSWER_WORDS = {"raw": "Solvers' own answers", "polished": "Polished answers"}
# Each held-out score's column, with its heading and its number format.
_SCORES = {"accuracy": ("test accuracy", ".3%"), "rmse": ("test RMSE", ".5g")}
# What one table holds, so that it fits a page.
_MOST_SOLVERS, _MOST_ROWS = 6, 45
_HEADING_WIDTH, _OPTIONS_WIDTH = 14, 90  # characters to a line
_FAILURES = {"time_limit": "out of time", "memory_limit": "out of memory"}


@dataclass(frozen=True)
class TableCell:
    text: str
    cost: float = np.nan  # the least is set in bold; a cell without one does not compete
    bold: bool = False


Grid = tuple[list[str], Sequence[Sequence[TableCell]]]  # a header, and the rows under it


def summary_tables(results: Results) -> Iterator[CaptionedTable]:
    """Yield a table for each kind of answer and tier, with a row for each solver."""
    for answer in results.answers:
        for tier in results.manifest["tiers"]:
            yield from _summary(results, answer, tier)


def _summary(results: Results, answer: str, tier: float) -> Iterator[CaptionedTable]:
    summary = results.summary(answer, tier)
    if summary.empty:
        return
    show_uncompiled = (summary.uncompiled < summary.seconds).any()
    rows = []
    for line in summary.itertuples():
        cells = {
            "problems certified": _count_cell(line.solved, line.problems),
            "mean time (s)": TableCell(number(line.seconds), line.seconds),
        }
        if show_uncompiled:
            cells["without compilation (s)"] = TableCell(number(line.uncompiled), line.uncompiled)
        met = _count_cell(line.met, line.problems) if line.asked else TableCell("not asked")
        cells["met the tolerance it was asked for"] = met
        if line.problems < summary.problems.max():  # over fewer problems, it cannot be compared
            cells = {heading: TableCell(cell.text) for heading, cell in cells.items()}
        false_claims = f"{line.claims - line.true_claims}/{line.claims}" if line.claims else ""
        cells["runs that claimed to have met it, but had not"] = TableCell(false_claims)
        rows.append([TableCell(line.name), *cells.values()])
    caption = (
        f"{ANSWER_WORDS[answer]}: time to an answer certified to {tier:g}, from a run at any "
        "tolerance or a point of its path. A failure counts as the time limit."
    )
    columns = map(_with_best_in_bold, zip(*rows, strict=True))
    grid = ["solver", *cells], list(zip(*columns, strict=True))
    yield from _tables(results, f"summary-{answer}-{tier:g}", caption, [grid])


def _count_cell(count: int, total: int) -> TableCell:
    return TableCell(f"{count}/{total}", -count if count else np.nan)  # none is never the best


def options_tables(results: Results) -> Iterator[CaptionedTable]:
    """Yield the table of what each solver was really handed."""
    rows = []
    for name, runs in results.shown.groupby("name", sort=False):
        handed = options_in_words([results.records[row] for row in runs.index])
        handed = [*filter(None, [results.records[runs.index[0]].get("command")]), *handed]
        lines = wrap(", ".join(handed), _OPTIONS_WIDTH) or ["none stored"]
        rows += [
            [TableCell(first), TableCell(line)]
            for first, line in zip_longest([name], lines, fillvalue="")
        ]
    caption = "The options that each solver was handed. TOL is the tolerance asked for."
    yield from _tables(results, "options", caption, [(["solver", "options"], rows)], text_columns=2)


def detail_tables(results: Results) -> Iterator[CaptionedTable]:
    """Yield the tables that have a row for each problem, and the time by phase."""
    for answer in results.answers:
        words = ANSWER_WORDS[answer]
        for tier in results.manifest["tiers"]:
            caption = (
                f"{words}: seconds to an answer certified to {tier:g}. The ± is the clock's "
                "noise: half the range of the repeats of one run."
            )
            cells = _cells(results.at_tier(answer, tier), _time_cell)
            yield from _by_problem(results, f"time-{answer}-{tier:g}", caption, cells)
            yield from _seed_tables(results, answer, tier)
        yield from _iteration_tables(results, answer)
        tier = results.manifest["tiers"][-1]
        runs = results.runs(answer).query("tolerance == @tier")
        for score in _SCORES:
            yield from _score_tables(results, answer, score, runs.dropna(subset=score))
        yield from _phase_tables(results, answer, results.counted(runs))


def _iteration_tables(results: Results, answer: str) -> Iterator[CaptionedTable]:
    """Yield the work behind each time at the leading tier. None is in bold, since units differ."""
    runs = results.at_tier(answer, results.leading_tier)
    runs = runs.assign(work=work(results, runs))
    caption = (
        f"{ANSWER_WORDS[answer]}: iterations to an answer certified to {results.leading_tier:g}. "
        f"{UNITS_NOTE}. A blank is a count that the solver does not give."
    )
    cells, headings = _cells(runs, _work_cell), with_units(results)
    yield from _by_problem(results, f"iterations-{answer}", caption, cells, headings=headings)


def _work_cell(run: Any) -> TableCell:
    if not run.solved:
        return TableCell("unsupported" if run.status == "unsupported" else "not reached")
    return TableCell(number(run.work, ".0f" if run.work >= 100 else ".3g"))


def _phase_tables(results: Results, answer: str, runs: pd.DataFrame) -> Iterator[CaptionedTable]:
    """Yield each solver's time by phase, and say how many of its runs that covers."""
    columns, rows = [f"{phase}_seconds" for phase in PHASES], []
    for name, own in runs.groupby("name", sort=False):
        timed = own.dropna(subset="solver_seconds")
        totals = timed.groupby("problem")[columns].mean().sum(min_count=1)
        cells = name, f"{len(timed)}/{len(own)}", *map(number, totals)
        rows.append([TableCell(text) for text in cells])
    caption = (
        f"{ANSWER_WORDS[answer]}: total seconds by phase, of the runs that were asked for "
        f"{results.manifest['tiers'][-1]:g}. A run that was stopped or failed has no times by "
        "phase and is left out, so a total over fewer runs understates. Seeds are averaged."
    )
    header = ["solver", "runs counted", *PHASES]
    yield from _tables(results, f"phases-{answer}", caption, [(header, rows)])


def _cells(
    runs: pd.DataFrame, cell: Callable[[Any], TableCell]
) -> dict[tuple[str, str], TableCell]:
    return {(run.problem, run.name): cell(run) for run in runs.itertuples()}


def _time_cell(run: Any) -> TableCell:
    if run.solved:
        noise = "" if np.isnan(run.noise) else f" ± {run.noise:.0%}"
        return TableCell(f"{run.time:.3g}{noise}", run.time)
    if np.isfinite(run.closest):
        return TableCell(f"only reached {run.closest:.1e}")
    return TableCell(_FAILURES.get(run.status, run.status.replace("_", " ")))


def _seed_tables(results: Results, answer: str, tier: float) -> Iterator[CaptionedTable]:
    """The spread over seeds is the method's own, so it is kept apart from the clock's noise."""
    cells = {}
    for key, seeds in results.by_seed(answer, tier).groupby(["problem", "name"], sort=False):
        if len(seeds) > 1:
            times = seeds.time[seeds.solved]
            spread = f": {times.min():.3g} to {times.max():.3g}" if len(times) else ""
            cells[key] = TableCell(f"{len(times)}/{len(seeds)}{spread}")
    caption = (
        f"{ANSWER_WORDS[answer]}: how many seeds were certified to {tier:g}, and the seconds of "
        "the quickest and the slowest of them."
    )
    yield from _by_problem(results, f"seeds-{answer}-{tier:g}", caption, cells)


def _score_tables(
    results: Results, answer: str, score: str, runs: pd.DataFrame
) -> Iterator[CaptionedTable]:
    """Yield the held-out scores. The splits of one data set share a row."""
    heading, style = _SCORES[score]
    row_of = {p["problem"]: p.get("split_of", p["problem"]) for p in results.manifest["problems"]}
    cells, exact = {}, {}
    for row, own in runs.groupby(runs.problem.map(row_of), sort=False):
        splits = own.problem.unique()
        exact[row] = _exact_score(results, score, splits)
        for name, seeds in own.groupby("name", sort=False):
            values = seeds.groupby("problem")[score].mean() if len(splits) > 1 else seeds[score]
            mean = _score_cell(score, values.mean())
            text = f"{mean.text} ± {values.std():{style}}" if len(values) > 1 else mean.text
            if len(values) < len(splits):
                cells[row, name] = TableCell(f"{text} ({len(values)} of {len(splits)} splits)")
            else:
                cells[row, name] = TableCell(text, mean.cost)
    caption = (
        f"{ANSWER_WORDS[answer]}: {heading}, when asked for {results.manifest['tiers'][-1]:g}."
    )
    if any("±" in cell.text for cell in cells.values()):
        caption += " The ± is the standard deviation over a row's splits, or if it has none, seeds."
    if any(exact.values()):
        caption += f" The first column is proven to hold the exact optimum's {heading}."
    else:
        exact = {}
    yield from _by_problem(results, f"{score}-{answer}", caption, cells, exact)


def _score_cell(score: str, value: float) -> TableCell:
    return TableCell(number(value, _SCORES[score][1]), -value if score == "accuracy" else value)


def _exact_score(results: Results, score: str, problems: Sequence[str]) -> str:
    """Return the range that holds the exact optimum's score, averaged over the problems."""
    ranges = [results.reference(problem).get(f"{score}_range") for problem in problems]
    if not all(ranges):
        return ""
    low, high = (number(end, _SCORES[score][1]) for end in np.array(ranges, float).mean(axis=0))
    return low if low == high else f"{low} to {high}"


def _by_problem(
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
        leads.append(
            [TableCell(problem), TableCell(exact.get(problem, ""))]
            if exact
            else [TableCell(problem)]
        )
        rows.append(
            _with_best_in_bold([cells.get((problem, name), TableCell("")) for name in names])
        )
    heading = ["problem", "exact optimum"] if exact else ["problem"]
    names = [headings[name] for name in names] if headings else names
    grids = [
        (heading + names[part], [lead + row[part] for lead, row in zip(leads, rows, strict=True)])
        for part in _even_parts(len(names), _MOST_SOLVERS)
    ]
    yield from _tables(results, stem, caption, grids)


def _tables(
    results: Results, stem: str, caption: str, grids: Sequence[Grid], text_columns: int = 1
) -> Iterator[CaptionedTable]:
    """Yield the grids as tables that fit a page, numbered if there are several."""
    parts = [
        (header, rows[part])
        for header, rows in grids
        for part in _even_parts(len(rows), _MOST_ROWS)
    ]
    math = results.presentation.math
    for place, (header, rows) in enumerate(parts, 1):
        texts = [[cell.text for cell in row] for row in rows]
        bold = {(i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if cell.bold}
        table = TextTable(header, texts, text_columns, frozenset(bold), math, _HEADING_WIDTH)
        which = f" Part {place} of {len(parts)}." if len(parts) > 1 else ""
        yield CaptionedTable(stem if place == 1 else f"{stem}-{place}", caption + which, table)


def _with_best_in_bold(cells: Sequence[TableCell]) -> list[TableCell]:
    """Return the cells with the best marked. If all are alike to rounding, none stands out."""
    least = min((cell.cost for cell in cells if not np.isnan(cell.cost)), default=np.nan)
    marked = [replace(cell, bold=isclose(cell.cost, least)) for cell in cells]
    return list(cells) if all(cell.bold for cell in marked) else marked


def _even_parts(count: int, most: int) -> list[slice]:
    """Cut range(count) into the fewest slices of nearly one length, none longer than `most`."""
    parts = ceil(count / most)
    return [slice(count * k // parts, count * (k + 1) // parts) for k in range(parts)]


def options_in_words(records: list[Row]) -> list[str]:
    """Return each option of one solver's runs as name=value, with TOL for the tolerance."""
    with_options = [record for record in records if record.get("options")]
    words = []
    for name in dict.fromkeys(name for record in with_options for name in record["options"]):
        runs = [record for record in with_options if name in record["options"]]
        values = [record["options"][name] for record in runs]
        is_tolerance = values == [record["tolerance"] for record in runs]
        words.append(f"{name}={'TOL' if is_tolerance else _values_in_words(values)}")
    return words


def _values_in_words(values: list[Any]) -> str:
    if not all(type(value) in (int, float) for value in values):
        return " or ".join(dict.fromkeys(map(str, values)))
    low, high = (f"{v:g}" if isinstance(v, float) else str(v) for v in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"
