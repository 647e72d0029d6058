"""The tables with a row for each problem: times, iterations, seeds and held-out scores."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.reporting.tables import number
from qpsvm.solvers.run import PHASES
from qpsvm.studies.report.paper import CaptionedTable
from qpsvm.studies.report.tables import (
    ANSWER_WORDS,
    TableCell,
    by_problem,
    common_format,
    page_sized_tables,
    tier_words,
)
from qpsvm.studies.report.units import UNITS_NOTE, with_units, work
from qpsvm.studies.results import Results

# Each held-out score's column, with its heading and its number format.
_SCORES = {"accuracy": ("test accuracy", ".3%"), "rmse": ("test RMSE", "#.5g")}
_CONVERGED = 1e-3  # a model this near the optimum predicts as the optimum does, but for a few rows
_FAILURES = {"failed": "error", "crashed": "error"}
_MARKS = {
    "≤": " A figure after ≤ is an upper bound, since the path has no point shortly before it.",
    "stall": " A stall is a solver that stopped by itself, short of that; its least error follows.",
}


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
    cells = _cells(runs, partial(_time_cell, common_format(runs.time)))
    caption = (
        f"{ANSWER_WORDS[answer]}: seconds to a model within {tier_words(tier)} of the optimum."
    )
    if (noise := runs.noise[runs.solved].dropna()).size:
        usual = f"±{noise.median():.0%} as a rule, and " * (noise.size > 1)
        caption += f" Repeats differ by {usual}±{noise.max():.0%} at most."
    yield from by_problem(results, f"time-{answer}-{tier:g}", caption + _legend(cells), cells)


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
    yield from by_problem(results, f"iterations-{answer}", caption, cells, headings=headings)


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
        f"{tier_words(results.manifest['tiers'][-1])}. A run that was stopped or failed has no "
        "times by phase and is left out, so a total over fewer runs understates. Seeds are "
        "averaged."
    )
    header = ["solver", "runs counted", *phases]
    yield from page_sized_tables(results, f"phases-{answer}", caption, [(header, rows)])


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
        "and the seconds of the quickest and the slowest of them."
    )
    yield from by_problem(results, f"seeds-{answer}-{tier:g}", caption, cells)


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
    yield from by_problem(results, f"{score}-{answer}", caption, cells, exact)


def _score_cell(score: str, value: float) -> TableCell:
    return TableCell(number(value, _SCORES[score][1]), -value if score == "accuracy" else value)


def _exact_score(results: Results, score: str, problems: Sequence[str]) -> str:
    """Return the range that holds the exact optimum's score, averaged over the problems."""
    ranges = [results.reference(problem).get(f"{score}_range") for problem in problems]
    if not all(ranges):
        return ""
    low, high = (number(end, _SCORES[score][1]) for end in np.array(ranges, float).mean(axis=0))
    return low if low == high else f"{low} to {high}"
