"""The tables of an accuracy study: a row for each data set, and a column for each model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.fit.outcomes import MEAN_DIGITS, NO_CERTIFICATE
from qpsvm.fit.tuning import SCORES, TUNABLE, sign_of
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.reporting.tables import Page, TextTable, number
from qpsvm.studies.report.paper import CaptionedTable
from qpsvm.studies.report.significance import average_ranks, friedman, holm, leads, signed_rank_p
from qpsvm.studies.results import Results

_SYMBOLS = {"gamma": "γ", "nu": "ν", "epsilon": "ε"}


class AccuracyReport:
    def __init__(self, results: Results) -> None:
        self.results, self.score, self.frame = results, results.manifest["score"], results.shown
        self.labels = list(self.frame.label.unique())
        self.problems = list(self.frame.problem.unique())
        self.records = [results.records[row] for row in self.frame.index]
        self.merit = self._merit(self.score, self.frame.score).dropna()  # what the tests compare

    def _merit(self, name: str, scores: pd.Series) -> pd.DataFrame:
        """Return each model's mean on each data set, with the sign that makes more better."""
        # A mean over only some of the divisions would not be comparable, so it is left out.
        groups = scores.groupby([self.frame.problem, self.frame.label])
        means = groups.agg(lambda own: own.mean(skipna=False)).unstack()
        merit = means.loc[self.problems, self.labels] * sign_of(name)
        return merit.map(lambda mean: float(f"{mean:.{MEAN_DIGITS}g}"))

    def tables(self) -> list[CaptionedTable]:
        tables = [self._scores("scores", self.score, self.frame.score)]
        further = [record.get("scores", {}) for record in self.records]
        others = pd.DataFrame(further, self.frame.index, dtype=float)
        tables += [
            self._scores(f"scores-{k}", name, others[name]) for k, name in enumerate(others, 2)
        ]
        caption = (
            "Chosen parameters. The commonest choice, and in how many folds or splits it was made."
        )
        tables.append(CaptionedTable("parameters", caption, self._by_model(self._commonest_choice)))
        if self.frame.support.notna().any():
            caption = "Support vectors. The mean over a data set's folds or splits."
            support = self._by_model(lambda runs: number(runs.support.mean(), ".0f"))
            tables.append(CaptionedTable("support", caption, support))
        seconds = self._by_model(lambda runs: f"{runs.seconds.mean():.2f}")
        tables.append(CaptionedTable("seconds", "Seconds for one search and its refit.", seconds))
        entries = [e for e in self.results.manifest["problems"] if e["problem"] in self.problems]
        sizes = [[entry["problem"], f"{entry['n']:,}", f"{entry['d']:,}"] for entry in entries]
        caption = "The data sets. Each has n rows and d features."
        tables.append(CaptionedTable("problems", caption, TextTable(["data set", "n", "d"], sizes)))
        return tables + ([self._tests()] if len(self.labels) > 1 and len(self.merit) > 1 else [])

    def notes(self) -> list[str]:
        done, compared = self.frame.dropna(subset="score"), len(self.merit)
        notes = [
            "Each model is scaled and tuned by cross-validation inside the training rows, and"
            " then scored once on rows that no choice has seen."
        ]
        if done.worst_certificate.notna().any():
            notes.append(f"The worst certificate of any fit is {done.worst_certificate.max():.1e}.")
        for status, count in Counter(self.frame.status).items():
            if status == NO_CERTIFICATE:
                labels = self.frame.label[self.frame.status == status].unique()
                notes.append(f"Another library's fits have no certificate: {', '.join(labels)}.")
            elif status != "optimal":
                causes = self.frame.message[self.frame.status == status].dropna().unique()
                notes.append(f'{count} of {len(self.frame)} runs have the status "{status}".')
                notes[-1] += "".join(f" The first says: {cause}" for cause in causes[:1])
        if tied := int((done.tied > 0).sum()):
            notes.append(
                f"In {tied} of {len(done)} searches another cell may score as well as the "
                "chosen one, at the exact optima. The first in the grid is taken."
            )
        if on_edge := sum(bool(record.get("edges")) for record in self.records):
            notes.append(
                f"In {on_edge} of {len(done)} searches the chosen cell is on the grid's edge."
            )
        if len(self.labels) > 1 and len(self.problems) > 1 and compared:
            notes.append(
                f"Ranks and tests follow Demšar (2006), on the {compared} data sets that every"
                " model finished."
            )
        # The least two-sided p is that of a win on every data set, times the number of pairs.
        if compared > 1 and comb(len(self.labels), 2) * 2 / 2**compared >= 0.05:
            notes.append(f"On {compared} data sets, no pair of models can reach p < 0.05.")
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

    def _scores(self, stem: str, name: str, scores: pd.Series) -> CaptionedTable:
        is_share = name in SCORES and SCORES[name][0] is CLASSIFICATION
        factor, style = (100, ".2f") if is_share else (1, "#.4g" if name in SCORES else ".4f")

        def cell(runs: pd.DataFrame) -> str:
            own = factor * scores[runs.index]
            return f"{own.mean():{style}}" + (f" ± {own.std():{style}}" if len(runs) > 1 else "")

        table, merit = self._by_model(cell), self._merit(name, scores)
        caption = f"Held-out {name}{' (%)' * is_share}."
        if len(self.frame) > merit.size:
            caption += " Mean ± sample deviation over a data set's folds or splits."
        # Of a user's further score, it is not known whether more is better.
        if len(self.labels) == 1 or (name not in SCORES and name != self.score):
            return CaptionedTable(stem, caption, table)
        is_doubtful = self.frame.status == "inaccurate"
        is_doubtful = is_doubtful.groupby([self.frame.problem, self.frame.label]).any().unstack()
        is_best = merit.eq(merit.max(axis=1), axis=0) & ~is_doubtful.loc[merit.index, merit.columns]
        bold = frozenset(
            (row, column + 1) for row, column in np.argwhere(is_best.to_numpy()).tolist()
        )
        rows = list(table.rows)
        if len(complete := merit.dropna()) and len(merit) > 1:
            rows.append(["average rank", *(f"{r:.2f}" for r in average_ranks(complete.to_numpy()))])
        return CaptionedTable(
            stem, f"{caption} The best is bold.", replace(table, rows=rows, bold=bold)
        )

    def _tests(self) -> CaptionedTable:
        has_unit = self.score not in SCORES or SCORES[self.score][0] is not CLASSIFICATION
        pairs = list(combinations(self.labels, 2))
        merit = {label: self.merit[label].to_numpy() for label in self.labels}
        ahead = [leads(merit[first], merit[second], has_unit) for first, second in pairs]
        corrected = holm(np.array(list(map(signed_rank_p, ahead))))
        rows = [
            [*pair, *(str(test.sum()) for test in (lead > 0, lead == 0, lead < 0)), f"{p:.3f}"]
            for pair, lead, p in zip(pairs, ahead, corrected, strict=True)
        ]
        caption = f"Wilcoxon's signed-rank test of {self.score} across data sets. Two-sided"
        caption += ", on each difference over the sum of its two scores" * has_unit
        caption += f", with Holm's correction for {len(pairs)} pairs." if pairs[1:] else "."
        if pairs[1:]:
            statistic, p = friedman(self.merit.to_numpy())
            caption += (
                f" Friedman's test of all the ranks has χ² = {statistic:.2f} and p = {p:.2g}."
            )
        header = ["model", "against", "wins", "ties", "losses", "p"]
        return CaptionedTable("wilcoxon", caption, TextTable(header, rows, 2))

    def _commonest_choice(self, runs: pd.DataFrame) -> str:
        choices = (self.results.records[row]["chosen"] for row in runs.index)
        words, count = Counter(map(_in_words, choices)).most_common(1)[0]
        return words + (f" ({count}/{len(runs)})" if len(runs) > 1 and words else "")


def _in_words(choice: dict[str, Any]) -> str:
    names = sorted(choice, key=lambda name: (*TUNABLE, name).index(name))
    values = (f"{v:.5g}" if isinstance(v := choice[name], float) else v for name in names)
    return ", ".join(f"{_SYMBOLS.get(k, k)} = {v}" for k, v in zip(names, values, strict=True))
