"""The tables of an accuracy study: a row for each data set, and a column for each model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from qpsvm.fit.tuning import SCORES, TUNABLE
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.reporting.tables import Page, TextTable, number
from qpsvm.studies.report.paper import CaptionedTable
from qpsvm.studies.results import Results

_FEWEST_FOR_SIGNIFICANCE = 6  # with five data sets, the least two-sided p is 1/16
_SYMBOLS = {"gamma": "γ", "nu": "ν", "epsilon": "ε"}
_DIGITS = 12  # means that agree this far differ only by how they were added


class AccuracyReport:
    def __init__(self, results: Results) -> None:
        self.results, self.score, self.frame = results, results.manifest["score"], results.shown
        self.labels, self.problems = (
            list(self.frame[key].unique()) for key in ("label", "problem")
        )
        self.is_share = SCORES[self.score][0] is CLASSIFICATION
        # A mean over only some of the divisions would not be comparable, so it is left out.
        means = self.frame.groupby(["problem", "label"]).score.agg(lambda s: s.mean(skipna=False))
        merit = means.unstack().loc[self.problems, self.labels] * (1 if self.is_share else -1)
        self.merit = merit.map(lambda mean: float(f"{mean:.{_DIGITS}g}"))  # more is better

    def tables(self) -> list[CaptionedTable]:
        unit = " (%)" if self.is_share else ""
        tables = [
            CaptionedTable(
                "scores",
                f"Held-out {self.score}{unit}. Mean ± sample deviation over a data set's folds"
                " or splits; the best is bold.",
                self._scores(),
            ),
            CaptionedTable(
                "parameters",
                "Chosen parameters. The commonest choice, and in how many folds or splits it "
                "was made.",
                self._by_model(_commonest_choice),
            ),
            CaptionedTable(
                "support",
                "Support vectors. The mean over a data set's folds or splits.",
                self._by_model(lambda runs: number(runs.support.mean(), ".0f")),
            ),
            CaptionedTable(
                "seconds",
                "Seconds for one search and its refit.",
                self._by_model(lambda runs: f"{runs.seconds.mean():.3g}"),
            ),
        ]
        if len(self.labels) > 1 and len(self.merit.dropna()) > 1:
            caption = (
                "Wilcoxon's signed-rank test across data sets. Two-sided, and not corrected "
                "for the number of pairs."
            )
            tables.append(CaptionedTable("wilcoxon", caption, self._wilcoxon()))
        return tables

    def notes(self) -> list[str]:
        done, compared = self.frame.dropna(subset="score"), len(self.merit.dropna())
        notes = [
            "Each model is scaled and tuned by cross-validation inside the training rows, and"
            " then scored once on rows that no choice has seen."
        ]
        if len(done):
            notes.append(f"The worst certificate of any fit is {done.worst_certificate.max():.1e}.")
        for status, count in Counter(self.frame.status).items():
            if status != "optimal":
                notes.append(f'{count} of {len(self.frame)} runs have the status "{status}".')
        if tied := int((done.tied > 0).sum()):
            notes.append(
                f"In {tied} of {len(done)} searches another cell may score as well as the "
                "chosen one, at the exact optima. The first in the grid is taken."
            )
        shown = (self.results.records[row] for row in self.frame.index)
        if on_edge := sum(bool(record.get("edges")) for record in shown):
            notes.append(
                f"In {on_edge} of {len(done)} searches the chosen cell is on the grid's edge."
            )
        if len(self.labels) > 1:
            notes.append(
                f"Ranks and tests follow Demšar (2006), on the {compared} data sets that every"
                " model finished."
            )
        if len(self.labels) > 1 and compared < _FEWEST_FOR_SIGNIFICANCE:
            notes.append("With under six data sets, no difference can reach p < 0.05.")
        return notes

    def page(self) -> Page:
        parts: list[Any] = [part for item in self.tables() for part in (item.caption, item.table)]
        return Page([*parts, *self.notes()])

    def _by_model(self, cell: Callable[[pd.DataFrame], str]) -> TextTable:
        rows, runs_of = [], self.frame.groupby(["problem", "label"])
        for problem in self.problems:
            groups = [runs_of.get_group((problem, label)) for label in self.labels]
            lacking = [runs.status[runs.score.isna()].tolist() for runs in groups]
            cells = (
                why[0] if why else cell(runs) for runs, why in zip(groups, lacking, strict=True)
            )
            rows.append([problem, *cells])
        return TextTable(["data set", *self.labels], rows, heading_width=18)

    def _scores(self) -> TextTable:
        def cell(runs: pd.DataFrame) -> str:
            scores = runs.score * (100 if self.is_share else 1)
            digits = ".2f" if self.is_share else ".4g"
            spread = f" ± {scores.std():{digits}}" if len(runs) > 1 else ""
            return f"{scores.mean():{digits}}{spread}"

        table, merit = self._by_model(cell), self.merit
        rows, best = list(table.rows), np.argwhere(merit.eq(merit.max(axis=1), axis=0).to_numpy())
        if len(self.labels) > 1 and len(merit.dropna()):
            ranks = merit.dropna().rank(axis=1, ascending=False).mean()
            rows.append(["average rank", *(f"{rank:.2f}" for rank in ranks)])
        bold = frozenset((row, column + 1) for row, column in best.tolist())
        return TextTable(table.header, rows, bold=bold, heading_width=18)

    def _wilcoxon(self) -> TextTable:
        rows, merit = [], self.merit.dropna()
        for first, second in combinations(self.labels, 2):
            leads = (merit[first] - merit[second]).round(_DIGITS)
            counts = [int(test.sum()) for test in (leads > 0, leads == 0, leads < 0)]
            # Demšar splits the ranks of the ties evenly between the two sides.
            p = wilcoxon(leads, zero_method="zsplit").pvalue if leads.any() else 1.0
            rows.append([first, second, *map(str, counts), f"{p:.3g}"])
        return TextTable(["model", "against", "wins", "ties", "losses", "p"], rows, 2)


def _commonest_choice(runs: pd.DataFrame) -> str:
    names = [name for name in TUNABLE if runs[name].notna().all()]
    values, count = Counter(map(tuple, runs[names].to_numpy())).most_common(1)[0]
    words = ", ".join(
        f"{_SYMBOLS.get(name, name)} = {_value(value)}"
        for name, value in zip(names, values, strict=True)
    )
    return words + (f" ({count}/{len(runs)})" if len(runs) > 1 else "")


def _value(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.5g}"
