"""What `compare` returns, and how it reads."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from qpsvm.reporting.spelling import counted
from qpsvm.reporting.tables import Page, Printable, TextTable, number

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "solver", "form", "decomposed", "solver_status", "status", "raw_gap", "gap", "kkt", "support",
    "b", "alpha_distance", "decision_distance", "iterations", "seconds", "objective", "message",
    "raw_error", "raw_certified", "raw_seconds", "options", "raw_model_error", "raw_condition",
    "model_error",
)  # fmt: skip
# What a solver says of itself. The word "optimal" is kept for what the certificate says.
_CLAIMS = {
    "optimal": "success",
    "converged": "success",
    "optimal_inaccurate": "nearly",
    "iteration_limit": "step limit",
    "user_limit": "a limit",
    "time_limit": "time limit",
    "returned": "nothing",
    "unsupported": "n/a",
}


@dataclass(frozen=True, repr=False)
class Comparison(Printable):
    """Prints as a table. `rows` has a dict for each solver and form; `notes` qualify them."""

    title: str
    rows: list[dict[str, Any]]
    notes: list[str]
    polished: bool = True
    tol: float = 1e-8
    optimum: tuple[float, float] = (-math.inf, math.inf)  # it is proven to lie between these

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.rows, columns=list(COLUMNS))

    def _page(self) -> Page:
        header = [
            "solver",
            "form",
            "iterations",
            "seconds",
            "it claims",
            "true error",
            "its α proves it",
        ]
        groups = [("", 2), ("the solver's own answer", 5)]
        if self.polished:
            header.append("certified")
            groups.append(("polished", 1))
        cells = [_cells(row)[: len(header)] for row in self.rows]
        table = TextTable(header, cells, 2, groups=groups)
        meaning = (
            "The true error is the relative distance of the model's objective from the optimum, "
            "or that by which it misses a constraint. An α proves it if every KKT condition holds "
            "too; otherwise the worst is named."
        )
        return Page([self.title, table, "\n".join([meaning, *self.notes]), self._finding()])

    def _finding(self) -> str:
        runs = [row for row in self.rows if row["status"] != "unsupported"]
        if not runs:
            return "None of these solvers takes this problem."
        unaided = [row for row in runs if _is_within(row["raw_model_error"], self.tol)]
        final = [row for row in runs if row["status"] == "optimal"]
        words = f"Of {counted(len(runs), 'run')}, {len(unaided)} ended within {self.tol:g}"
        proved = sum(row["raw_certified"] and row["raw_condition"] is not None for row in runs)
        words += f", and {proved} proved it."
        verb = "is" if len(final) == 1 else "are"
        words += f" After the polish, {len(final)} {verb} certified." if self.polished else ""
        if len(unaided) > 1:
            quickest = min(unaided, key=lambda row: row["raw_seconds"])
            words += f" The quickest of those was {quickest['solver']} on the {quickest['form']}."
        if final:
            low, high = (f"{end:.7g}" for end in self.optimum)
            value = low if low == high else f"between {low} and {high}"
            words += f" The optimum's objective is {value}"
            distance = max(row["decision_distance"] for row in final)
            words += f", and the certified models agree to {distance:.0e}." if final[1:] else "."
        if 2 * len(unaided) <= len(runs) and any(
            r["solver_status"].endswith("limit") for r in runs
        ):
            words += " Solvers often run out of steps on features that are not scaled."
        return words


def _is_within(error: float | None, tol: float) -> bool:
    return error is not None and error <= tol


def _cells(row: dict[str, Any]) -> list[str]:
    def verdict(passes: bool) -> str:
        return "n/a" if row["status"] == "unsupported" else "yes" if passes else "no"

    proof = verdict(row["raw_certified"])
    if row["gap"] is not None and not (row["raw_certified"] and row["raw_condition"]):
        proof = f"no: {row['raw_condition']}" if row["raw_condition"] else "no α"
    return [
        row["solver"][:18],
        row["form"] + ("*" if row["decomposed"] else ""),
        number(row["iterations"], ".0f"),
        number(row["raw_seconds"], ".3f" if (row["raw_seconds"] or 0) < 10 else ".1f"),
        _CLAIMS.get(row["solver_status"], row["solver_status"].replace("_", " "))[:11],
        number(row["raw_model_error"], ".1e"),
        proof,
        verdict(row["status"] == "optimal"),
    ]
