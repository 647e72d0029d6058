"""What `qpsvm tune` says of its search."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.fit.tuning import Tuned, Tuning
from qpsvm.reporting.output_files import write_figure
from qpsvm.reporting.tables import Page, Printable, TextTable, number

_SHOWN_CELLS = 5


class TuningReport(Printable):
    def __init__(self, tuning: Tuning, tuned: Tuned) -> None:
        self.tuning, self.tuned, self.best = tuning, tuned, tuned.best.setting
        self.score = str(tuning.score)

    def records(self) -> list[dict[str, Any]]:
        """Return a row for each cell, with scores in the user's own sign."""
        outcomes, sign, records = self.tuned.outcomes, self.tuning.sign, []
        for cell, setting, _ in self.tuned.cells:
            scores = sign * self.tuned.scores[cell]
            record = {**setting, "mean": scores.mean(), "deviation": scores.std()}
            if outcomes.ranges is not None:
                record["exact_from"], record["exact_to"] = sign * outcomes.ranges[cell, ::sign]
            record |= {f"fold_{fold}": score for fold, score in enumerate(scores, 1)}
            record["worst_certificate"] = outcomes.worst_certificates[cell]
            records.append(record | {"status": outcomes.statuses[cell]})
        return records

    def figures(self) -> dict[str, Any]:
        """Return the search's keys of the JSON output."""
        records, tied = self.records(), self.tuned.tied
        best = records[self.tuned.best.number]
        return {
            "score": self.score,
            "seed": self.tuning.seed,
            "best": self.best,
            f"cross_validation_{self.score.replace('-', '_')}": best["mean"],
            "fold_scores": [value for key, value in best.items() if key.startswith("fold_")],
            "tied": tied and [{k: records[cell][k] for k in self.best} for cell in tied],
            "edges": self.tuned.edges,
            "cells": records,
        }

    def _page(self) -> Page:
        records, order = self.records(), self.tuned.order[:_SHOWN_CELLS]
        folds = [f"fold_{fold + 1}" for fold in range(self.tuning.folds)]
        columns = [*self.best, "mean", *folds[:10]]
        rows = [[_words(records[cell][key], key in self.best) for key in columns] for cell in order]
        table = TextTable([key.replace("_", " ") for key in columns], rows, 0)
        worst = np.nanmax(self.tuned.outcomes.worst_certificates)
        head = (
            f"The best {len(rows)} of {len(records)} cells, by {self.score} over {len(folds)} "
            f"folds. The worst certificate of any fit is {worst:.1e}."
        )
        return Page([head, table, " ".join(self._verdicts())])

    def _verdicts(self) -> list[str]:
        best = ", ".join(f"{name} = {_words(value, True)}" for name, value in self.best.items())
        lines, tied = [f"Best: {best}."], self.tuned.tied
        ranges = self.tuned.outcomes.ranges
        if tied and ranges is not None and _is_unbounded(*ranges[self.tuned.best.number]):
            lines.append("For this problem, no winner can be proven.")
        elif tied is not None:
            count = "1 other cell" if len(tied) == 1 else f"{len(tied)} other cells"
            proven = "At the exact optima, it beats every other cell on these folds."
            lines.append(
                f"At the exact optima, {count} may tie with it or beat it." if tied else proven
            )
        if edges := self.tuned.edges:
            lines.append(
                f"The best is on the grid's edge in {' and '.join(edges)}: try beyond that."
            )
        return lines

    def draw(self, path: Path) -> None:
        """Draw the two parameters that vary most. A cell shows the best over any others."""
        from matplotlib.figure import Figure

        from qpsvm.plot.sweeps import SYMBOLS, heat_map

        frame, sign = pd.DataFrame(self.records()).assign(none=""), self.tuning.sign
        across, up = sorted([*self.best, "none"], key=lambda name: -frame[name].nunique())[:2]
        cells = sign * (sign * frame["mean"]).groupby([frame[up], frame[across]]).max().unstack()
        ax = (figure := Figure(figsize=(7, 5), layout="constrained")).add_subplot()
        best = cells.columns.get_loc(self.best[across]), cells.index.get_loc(self.best.get(up, ""))
        ticks = [[_words(value, True) for value in axis] for axis in (cells.columns, cells.index)]
        heat_map(ax, cells, ticks, f"mean {self.score} over the folds", best)
        ax.set(
            xlabel=SYMBOLS.get(across, across),
            ylabel=SYMBOLS.get(up, up if up in self.best else ""),
        )
        write_figure(path, figure, dpi=150)


def _is_unbounded(low: float, high: float) -> bool:
    """Return whether a proven range holds every error, or every accuracy."""
    return np.isinf(low) or (low, high) == (0, 1)


def _words(value: Any, is_parameter: bool) -> str:
    return value if isinstance(value, str) else number(value, ".6g" if is_parameter else ".4g")
