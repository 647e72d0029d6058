"""The tables that open a solver study's report: the solvers, the problems and the options."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from textwrap import wrap
from typing import Any

import numpy as np

from qpsvm.reporting.tables import number
from qpsvm.studies.report.paper import CaptionedTable
from qpsvm.studies.report.tables import (
    ANSWER_WORDS,
    TableCell,
    common_format,
    page_sized_tables,
    tier_words,
    with_best_in_bold,
)
from qpsvm.studies.results import Results
from qpsvm.studies.run.job import Row
from qpsvm.studies.run.store import with_infinities

_OPTIONS_WIDTH = 90  # characters to a line
_LIMITS = {
    "got_tolerance": "tolerance",
    "got_iteration_limit": "iteration limit",
    "got_time_limit": "time limit",
}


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
    rows, style = [], common_format(summary[["seconds", "uncompiled"]])
    not_asked = "not asked" if summary.asked.any() else ""
    no_claim = "no claim" if summary.claims.any() else ""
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
        false_claims = f"{line.claims - line.true_claims}/{line.claims}"
        cells["false claims of success"] = TableCell(false_claims if line.claims else no_claim)
        proof = f"{line.proved}/{line.problems}" if line.has_alpha else "no α"
        cells["proved by its own α"] = TableCell(proof)
        cells["where not, it misses"] = TableCell(line.fails)
        rows.append([TableCell(line.name), *cells.values()])
    caption = (
        f"{ANSWER_WORDS[answer]}: time to a model within {tier_words(tier)} of the optimum. "
        "The mean is geometric, and a failure counts as the time limit."
    )
    columns = map(with_best_in_bold, zip(*rows, strict=True))
    grid = ["solver", *cells], list(zip(*columns, strict=True))
    yield from page_sized_tables(results, f"summary-{answer}-{tier:g}", caption, [grid])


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
    yield from page_sized_tables(
        results, "problems", caption, [(list(cells), rows)], text_columns=4
    )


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
        # A line ends only between two options.
        text = ", ".join(option.replace(" ", "\0") for option in handed) or "none stored"
        lines = [line.replace("\0", " ") for line in wrap(text, _OPTIONS_WIDTH)]
        rows += [
            [TableCell(first), TableCell(line)]
            for first, line in zip_longest([name], lines, fillvalue="")
        ]
    caption = "The options that each solver was handed. TOL is the tolerance asked for."
    yield from page_sized_tables(
        results, "options", caption, [(["solver", "options"], rows)], text_columns=2
    )


def options_in_words(records: list[Row]) -> list[str]:
    """Return each option of one solver's runs as name=value, with TOL for the tolerance."""
    with_options = [record for record in records if record.get("options")]
    words = []
    for name in dict.fromkeys(name for record in with_options for name in record["options"]):
        runs = [record for record in with_options if name in record["options"]]
        values = [with_infinities(record["options"])[name] for record in runs]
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
