"""The KKT report of a problem with constraints, an ℓ1 penalty or custom terms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from qpsvm.reporting.tables import TextTable
from qpsvm.teaching.kkt_report import NOISE, KKTReport, format_number, short_vector

_MOST_BINDING = 20  # rows of constraints that are printed


class GeneralReport(KKTReport):
    """`alpha` and `shortfall` are those of the machine's own terms. `assessment` has them all."""

    def rows(self) -> list[dict[str, Any]]:
        if not self.problem.declaration.custom_terms:
            return super().rows()
        columns = self._variables(), self.declared.level.tolist(), self.shortfall.tolist()
        return [
            {"row": term, "target": target, "alpha": variable.alpha, "value": target - shortfall}
            | {"slack": max(shortfall, 0.0), "role": variable.role, "violation": variable.violation}
            for term, (variable, target, shortfall) in enumerate(zip(*columns, strict=True))
        ]

    def constraint_parts(self) -> list[Any]:
        """Return a table of the bounds that bind or are missed, and sentences about it."""
        form, model, lines = self.problem.with_all_terms, self.assessment, []
        if not form.places:
            return []
        sign, sizes = form.primal.sign, np.ones(len(form.primal.sign))
        if form.hard:
            sizes[form.kept] = form.hard_term_size(model.scale, model.norm)
        multipliers = form.multipliers(model.alpha)
        for number, (place, prices) in enumerate(zip(form.places, multipliers, strict=True)):
            for term, row in enumerate(place.rows.tolist(), place.terms.start):
                bound, shortfall = form.primal.level[term], model.shortfall[term]
                price = prices[row] if sign[term] * prices[row] > 0 else 0.0
                is_missed = shortfall > NOISE * sizes[term]
                if is_missed or (price and -shortfall <= NOISE * sizes[term]):
                    value = bound - sign[term] * shortfall if is_missed else bound
                    words = f"{'≥' if sign[term] > 0 else '≤'} {format_number(bound)}"
                    cells = [str(number), str(row), words, "missed" if is_missed else "binds"]
                    cells += [format_number(value), format_number(price)]
                    lines.append((not is_missed, -abs(price), cells))
        if not lines:
            return ["No constraint binds, so none changes the model."]
        shown = [cells for *_, cells in sorted(lines)[:_MOST_BINDING]]
        table = TextTable(["constraint", "row", "bound", "state", "value", "price"], shown, 4)
        sentence = "Raising a bound by a small d raises the optimum by about price × d."
        if len(lines) > len(shown):
            sentence += f" These are {len(shown)} of {len(lines)}; multipliers has every price."
        return [table, sentence]

    def sentences(self, rows: list[dict[str, Any]]) -> list[str]:
        free, bounded = (sum(row["role"] == role for row in rows) for role in ("free", "bounded"))
        l1_ratio, figures = self.problem.declaration.l1_ratio, self.certificate
        lines = [f"Support vectors: {free} free, {bounded} bounded."]
        if self.w is not None:
            w = short_vector(self.w, names=self.problem.weight_names)
            lines.append(f"{np.count_nonzero(self.w)} of {len(self.w)} weights are not 0: w = {w}")
        penalty = {0.0: "½‖w‖²", 1.0: "‖w‖₁"}.get(
            l1_ratio, f"{l1_ratio:g}‖w‖₁ + {(1 - l1_ratio) / 2:g}‖w‖²"
        )
        loss = " + the terms' loss" if self.problem.declaration.custom_terms else self.notation.loss
        lines += [
            f"b = {format_number(self.offsets.b)}.",
            f"Primal P = {penalty}{loss} = {format_number(self.primal, 12)}",
            f"Dual D = {format_number(self.dual, 12)}, which is at most the optimum.",
        ]
        miss = figures.residuals["primal_feasibility"]
        if miss > NOISE:
            return [*lines, "P is no upper bound here, since the model misses a constraint."]
        if math.isfinite(figures.gap):
            holds = f", and each constraint holds to {miss:.1g} of its size" if miss else ""
            lines.append(f"The gap (P - D) / P is {figures.gap:.2g}{holds}.")
        return lines
