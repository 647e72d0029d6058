"""A study's tables. The same stored rows always give the same bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from math import ceil, floor, isclose, log10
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
from qpsvm.studies.run.store import with_infinities

ANSWER_WORDS = {"raw": "Solvers' own answers", "polished": "Polished answers"}
# Each held-out score's column, with its heading and its number format.
_SCORES = {"accuracy": ("test accuracy", ".3%"), "rmse": ("test RMSE", "#.5g")}
# What one table holds, so that it fits a page.
_MOST_CHARACTERS, _MOST_ROWS = 135, 45
_HEADING_WIDTH, _OPTIONS_WIDTH = 14, 90  # characters to a line
_CONVERGED = 1e-3  # a model this near the optimum predicts as the optimum does, but for a few rows
_FAILURES = {"failed": "error", "crashed": "error"}
_MARKS = {
    "≤": " A figure after ≤ is an upper bound, since the path has no point shortly before it.",
    "stall": " A stall is a solver that stopped by itself, short of that; its least error follows.",
}
_LIMITS = {
    "got_tolerance": "tolerance",
    "got_iteration_limit": "iteration limit",
    "got_time_limit": "time limit",
}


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


def tier_words(tier: float) -> str:
    """Return 1e-3 for 0.001, which LaTeX sets as a power of ten."""
    return np.format_float_scientific(tier, trim="-", exp_digits=1)


def _decimals(values: Any) -> str:
    """Return the one format that gives the least of these numbers two digits."""
    least = min((value for value in np.ravel(values) if 0 < value < np.inf), default=1.0)
    return f".{np.clip(1 - floor(log10(least)), 0, 5)}f"


def _summary(results: Results, answer: str, tier: float) -> Iterator[CaptionedTable]:
    summary = results.summary(answer, tier)
    if summary.empty:
        return
    show_uncompiled = (summary.uncompiled < summary.seconds).any()
    rows, style = [], _decimals(summary[["seconds", "uncompiled"]])
    not_asked = "not asked" if summary.asked.any() else ""
    for line in summary.itertuples():
        cells = {
            "problems solved": _count_cell(line.solved, line.problems),
            "mean time (s)": TableCell(number(line.seconds, style), line.seconds),
        }
        if show_uncompiled:
            uncompiled = TableCell(number(line.uncompiled, style), line.uncompiled)
            cells["without compilation (s)"] = uncompiled
        met = _count_cell(line.met, line.problems) if line.asked else TableCell(not_asked)
        cells["met it when asked to"] = met
        if line.problems < summary.problems.max():  # over fewer problems, it cannot be compared
            cells = {heading: TableCell(cell.text) for heading, cell in cells.items()}
        false_claims = f"{line.claims - line.true_claims}/{line.claims}" if line.claims else ""
        cells["false claims of success"] = TableCell(false_claims)
        proof = f"{line.proved}/{line.problems}" if line.has_alpha else "no α"
        cells["proved by its own α"] = TableCell(proof)
        cells["where not, it misses"] = TableCell(line.fails)
        rows.append([TableCell(line.name), *cells.values()])
    caption = (
        f"{ANSWER_WORDS[answer]}: time to a model within {tier_words(tier)} of the optimum. "
        "The mean is geometric, and a failure counts as the time limit."
    )
    columns = map(_with_best_in_bold, zip(*rows, strict=True))
    grid = ["solver", *cells], list(zip(*columns, strict=True))
    yield from _tables(results, f"summary-{answer}-{tier:g}", caption, [grid])


def problem_tables(results: Results) -> Iterator[CaptionedTable]:
    """Yield the table of the problems: their size, their parameters and their optimum."""
    entries, rows = {entry["problem"]: entry for entry in results.manifest["problems"]}, []
    names = results.shown.problem.unique()
    optima = {name: float(results.reference(name).get("primal", np.nan)) for name in names}
    has_machines = len({entries[name]["machine"] for name in names}) > 1
    for name in names:
        entry = with_infinities(entries[name])
        scaling = [entry.get("scale") or "none"]
        scaling += [f"× {factor:g}"] if (factor := entry.get("multiply", 1)) != 1 else []
        C, gamma = entry.get("C"), entry.get("gamma_used") or entry.get("gamma")
        cells = {
            "problem": name,
            "machine": entry["machine"] * has_machines,
            "kernel": entry["kernel"],
            "scaling": " ".join(scaling).removeprefix("none "),
            "n": f"{entry['n']:,}",
            "d": f"{entry['d']:,}",
            "C": "" if C is None else "∞" if np.inf == C else f"{C:.4g}",
            "ν": number(entry.get("nu"), "g"),
            "ε": number(entry.get("epsilon"), "g"),
            "γ": "" if entry["kernel"] == "linear" else str(gamma or "scale"),
            "optimum": number(optima[name], "#.7g").removesuffix("."),
        }
        rows.append(list(map(TableCell, cells.values())))
    caption = "The problems. Each has n rows and d features, and its optimum is certified."
    caption += "" if has_machines else f" The machine is {entry['machine']}."
    yield from _tables(results, "problems", caption, [(list(cells), rows)], text_columns=4)


def _count_cell(count: int, total: int) -> TableCell:
    return TableCell(f"{count}/{total}", -count if count else np.nan)  # none is never the best


def options_tables(results: Results) -> Iterator[CaptionedTable]:
    """Yield the table of what each solver was really handed."""
    rows = []
    for name, runs in results.shown.groupby("name", sort=False):
        records = [results.records[row] for row in runs.index]
        handed = [*filter(None, [records[0].get("command")]), *options_in_words(records)]
        handed += [
            f"no {words}"
            for key, words in _LIMITS.items()
            if any(r.get(key) is False for r in records)
        ]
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
        for tier in results.manifest["tiers"]:
            yield from _time_tables(results, answer, tier)
            yield from _seed_tables(results, answer, tier)
        yield from _iteration_tables(results, answer)
        tier = results.manifest["tiers"][-1]
        runs = results.runs(answer).query("tolerance == @tier")
        for score in _SCORES:
            yield from _score_tables(results, answer, score, runs.dropna(subset=score))
        yield from _phase_tables(results, answer, results.counted(runs))


def _time_tables(results: Results, answer: str, tier: float) -> Iterator[CaptionedTable]:
    runs = results.at_tier(answer, tier)
    cells = _cells(runs, partial(_time_cell, _decimals(runs.time)))
    caption = (
        f"{ANSWER_WORDS[answer]}: seconds to a model within {tier_words(tier)} of the optimum."
    )
    if (noise := runs.noise[runs.solved].dropna()).size:
        caption += (
            f" Repeats differ by ±{noise.median():.0%} as a rule, and ±{noise.max():.0%} at most."
        )
    yield from _by_problem(results, f"time-{answer}-{tier:g}", caption + _legend(cells), cells)


def _legend(cells: dict[tuple[str, str], TableCell]) -> str:
    texts = [cell.text for cell in cells.values()]
    return "".join(words for mark, words in _MARKS.items() if any(mark in text for text in texts))


def _iteration_tables(results: Results, answer: str) -> Iterator[CaptionedTable]:
    """Yield the work behind each time at the leading tier. None is in bold, since units differ."""
    runs = results.at_tier(answer, results.leading_tier)
    runs = runs.assign(work=work(results, runs))
    caption = (
        f"{ANSWER_WORDS[answer]}: iterations to a model within {tier_words(results.leading_tier)} "
        f"of the optimum. {UNITS_NOTE}."
    )
    cells, headings = _cells(runs, _work_cell), with_units(results)
    caption += _legend(cells)
    yield from _by_problem(results, f"iterations-{answer}", caption, cells, headings=headings)


def _work_cell(run: Any) -> TableCell:
    if not run.solved:
        return _failure_cell(run)
    return TableCell("≤ " * run.is_upper_bound + number(np.ceil(run.work), ",.0f"))


def _phase_tables(results: Results, answer: str, runs: pd.DataFrame) -> Iterator[CaptionedTable]:
    """Yield each solver's time by phase, and say how many of its runs that covers."""
    phases = [phase for phase in PHASES if runs[f"{phase}_seconds"].sum() > 0]
    columns, rows = [f"{phase}_seconds" for phase in phases], []
    for name, own in runs.groupby("name", sort=False):
        timed = own.dropna(subset="solver_seconds")
        totals = timed.groupby("problem")[columns].mean().sum(min_count=1)
        cells = name, f"{len(timed)}/{len(own)}", *(number(total, ".3f") for total in totals)
        rows.append([TableCell(text) for text in cells])
    caption = (
        f"{ANSWER_WORDS[answer]}: total seconds by phase, of the runs that were asked for "
        f"{tier_words(results.manifest['tiers'][-1])}. "
        "A run that was stopped or failed has no times by "
        "phase and is left out, so a total over fewer runs understates. Seeds are averaged."
    )
    header = ["solver", "runs counted", *phases]
    yield from _tables(results, f"phases-{answer}", caption, [(header, rows)])


def _cells(
    runs: pd.DataFrame, cell: Callable[[Any], TableCell]
) -> dict[tuple[str, str], TableCell]:
    return {(run.problem, run.name): cell(run) for run in runs.itertuples()}


def _time_cell(style: str, run: Any) -> TableCell:
    if not run.solved:
        return _failure_cell(run)
    return TableCell("≤ " * run.is_upper_bound + number(run.time, style), run.time)


def _failure_cell(run: Any) -> TableCell:
    """Give the cause: a limit, a stall or an error."""
    if run.cause in ("optimal", "inaccurate"):
        return TableCell(f"stall, {run.closest:.0e}".replace("e-0", "e-"))
    return TableCell(_FAILURES.get(run.cause, run.cause.replace("_", " ")))


def _seed_tables(results: Results, answer: str, tier: float) -> Iterator[CaptionedTable]:
    """The spread over seeds is the method's own, so it is kept apart from the clock's noise."""
    cells = {}
    for key, seeds in results.by_seed(answer, tier).groupby(["problem", "name"], sort=False):
        if len(seeds) > 1:
            times = seeds.time[seeds.solved]
            spread = f": {times.min():.3g} to {times.max():.3g}" if len(times) else ""
            cells[key] = TableCell(f"{len(times)}/{len(seeds)}{spread}")
    caption = (
        f"{ANSWER_WORDS[answer]}: how many seeds came within {tier_words(tier)}, "
        "and the seconds of "
        "the quickest and the slowest of them."
    )
    yield from _by_problem(results, f"seeds-{answer}-{tier:g}", caption, cells)


def _score_tables(
    results: Results, answer: str, score: str, runs: pd.DataFrame
) -> Iterator[CaptionedTable]:
    """Yield the held-out scores. The splits of one data set share a row."""
    (heading, style), tier = _SCORES[score], results.manifest["tiers"][-1]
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
            elif (seeds.model_error <= max(tier, _CONVERGED)).all():
                cells[row, name] = TableCell(text, mean.cost)
            else:  # its score may be high by chance, so it never stands out
                cells[row, name] = TableCell(f"({text})")
    caption = f"{ANSWER_WORDS[answer]}: {heading}, when asked for {tier_words(tier)}."
    if any(cell.text.startswith("(") for cell in cells.values()):
        near = tier_words(max(tier, _CONVERGED))
        caption += f" A model in brackets is not within {near} of the optimum."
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
        if name.startswith("time_limit"):  # a backend gets what compilation has left of it
            values = [float(f"{v:.2g}") if isinstance(v, float) else v for v in values]
        is_tolerance = values == [record["tolerance"] for record in runs]
        words.append(f"{name}={'TOL' if is_tolerance else _values_in_words(values)}")
    return words


def _values_in_words(values: list[Any]) -> str:
    if not all(type(value) in (int, float) for value in values):
        return " or ".join(dict.fromkeys(map(str, values)))
    low, high = (f"{v:g}" if isinstance(v, float) else str(v) for v in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"
