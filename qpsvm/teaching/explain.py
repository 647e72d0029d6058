"""The KKT conditions row by row, how b was found, and strong duality in numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from qpsvm.arrays import Vector, positive
from qpsvm.certificate import Certificate, assess, checked_answer, intercept_interval
from qpsvm.problem import Problem
from qpsvm.solution import Solution
from qpsvm.solvers.block import snapped
from qpsvm.summary import WIDE_INTERVAL, caveats, problem_line
from qpsvm.tables import Page, Printable, Table
from qpsvm.teaching.exact import ExactSolution, as_fraction
from qpsvm.teaching.slips import raw_scores, slips

if TYPE_CHECKING:
    import pandas as pd

ROW_TOLERANCE = 1e-6  # a row that misses its condition by more is pointed out; it decides nothing
_CONDITIONS = {
    "outside": "α = 0 needs m ≥ 1",
    "free": "0 < α < C needs m = 1",
    "bounded": "α = C needs m ≤ 1",
    "zero weight": "none",
    "infeasible": "0 ≤ α ≤ C",
}


@dataclass(frozen=True, repr=False)
class Explanation(Printable):
    """Prints as a report. `findings` names what fails, and the usual slip behind it if any."""

    rows: list[dict[str, Any]]
    findings: list[str]
    certificate: Certificate
    _opening: str
    _working: list[str]
    _shown: int | None

    def to_frame(self) -> pd.DataFrame:
        """Return every row's α, margin m = y·f(x), slack, role, KKT condition and violation."""
        import pandas as pd

        return pd.DataFrame(self.rows).set_index("row")

    def _page(self) -> Page:
        rows, omitted = self.rows, ""
        if self._shown is not None and len(rows) > self._shown:
            worst = sorted(
                rows, key=lambda r: (-_miss(r), r["role"] != "free", abs(r["margin"] - 1))
            )
            rows = sorted(worst[: self._shown], key=lambda row: row["row"])
            omitted = (
                f"{len(rows)} of {len(self.rows)} rows: the worst, then the nearest the margin."
            )
        header = ["row", "label", "role", "KKT condition", "α", "m = y f(x)", "slack", "holds"]
        cells = [
            [
                *(str(row[key]) for key in ("row", "label", "role", "condition")),
                _shown(row["alpha"]),
                *(_shown(_without_noise(row[key])) for key in ("margin", "slack")),
                f"off by {_miss(row):.2g}" if _miss(row) else "yes",
            ]
            for row in rows
        ]
        parts = [
            Table(header, cells, 4),
            omitted,
            "\n".join(self._working),
            "\n".join(self.findings),
        ]
        return Page([self._opening, *parts])


def explain(
    subject: Solution | ExactSolution | Problem,
    alpha: Any = None,
    *,
    b: float | None = None,
    w: Any = None,
    tol: float = 1e-8,
    max_rows: int | None = 30,
) -> Explanation:
    """Explain a solution, or judge `alpha` (or a fitted scikit-learn SVC) on a problem.

    Rows count from 0. At most `max_rows` are printed; `to_frame` has them all.
    """
    if isinstance(subject, Problem) == (alpha is None):
        raise ValueError("explain takes a solution alone, or a problem and an α")
    problem = subject if isinstance(subject, Problem) else subject.problem
    y, costs, findings = problem.y, problem.costs, []
    if isinstance(subject, ExactSolution):
        alpha, margins = np.array(subject.alpha), np.array(subject.margins)
        costs = np.array(
            [
                as_fraction(problem.C) * as_fraction(v) if v else 0
                for v in problem.sample_weight.tolist()
            ]
        )
        model: tuple[Any, ...] = subject.w, subject.b, subject.b_interval, subject.norm_squared
        certificate = Certificate(
            *[float(subject.objective)] * 2, 0.0, 0.0, {"exact": 0.0}, "by construction"
        )
        placed, objectives = alpha, (subject.objective, subject.objective)
        findings.append("Optimal: P = D in exact arithmetic.")
    else:
        if isinstance(subject, Solution):
            answer, alpha = subject._answer, subject.alpha
            findings = [f"Status: {subject.status}.", *caveats(subject)]
            margins, model = (
                1 - answer.shortfall,
                (answer.w, answer.b, answer.b_interval, answer.norm**2),
            )
        else:
            alpha, b, w = checked_answer(problem, alpha, b, w)
            answer = assess(problem, alpha, b, w, positive(tol, "tol"))
            margins, model = _as_given(problem, alpha, b, w)
            findings = _verdict(answer.certificate, tol, float(alpha @ y))
            findings += [] if answer.certificate.passes(tol) else slips(problem, alpha, b)
        certificate = answer.certificate
        objectives = certificate.primal, certificate.dual
        placed = _placed(problem, alpha, margins)

    labels = problem.classes[(y > 0).astype(int)].tolist()
    columns = zip(labels, alpha.tolist(), placed, margins.tolist(), costs.tolist(), strict=True)
    rows = [_row(row, *values, float(abs(alpha).max())) for row, values in enumerate(columns)]
    if broken := [row["row"] for row in rows if _miss(row)]:
        listed = ", ".join(map(str, broken[:10])) + ", ..." * (len(broken) > 10)
        findings.append(f"Rows that break their KKT condition: {len(broken)} ({listed}).")
    working = _working(problem, rows, *model, objectives, certificate, b_given=b is not None)
    return Explanation(rows, findings, certificate, problem_line(problem), working, max_rows)


def _as_given(
    problem: Problem, alpha: Vector, b: float | None, w: Vector | None
) -> tuple[Any, Any]:
    """Return the margins and the model that α defines as it stands, with nothing repaired."""
    scores = raw_scores(problem, alpha) if w is None else problem._features @ w
    if w is None and problem._features is not None:
        w = (alpha * problem.y) @ problem._features
    interval = intercept_interval(scores, problem.y, problem.costs)
    b = sum(interval) / 2 if b is None else b
    norm = (alpha * problem.y) @ scores if w is None else w @ w
    return problem.y * (scores + b), (w, b, interval, max(float(norm), 0.0))


def _placed(problem: Problem, alpha: Vector, margins: Vector) -> Vector:
    """Return α with the values that an inexact solver left a hair inside a bound put on it."""
    guess = snapped(alpha, problem.costs, 1 - margins, 1.0)
    return np.where(abs(guess - alpha) <= ROW_TOLERANCE * abs(alpha).max(), guess, alpha)


def _row(
    row: int, label: Any, alpha: Any, placed: Any, m: Any, cost: Any, size: float
) -> dict[str, Any]:
    if not 0 <= placed <= cost:
        role, violation = "infeasible", max(-alpha, alpha - cost) / size
    elif cost == 0:
        role, violation = "zero weight", 0
    elif placed == 0:
        role, violation = "outside", max(1 - m, 0)
    elif placed == cost:
        role, violation = "bounded", max(m - 1, 0)
    else:
        role, violation = "free", abs(m - 1)
    condition = _CONDITIONS[role].replace("0 < α < C", "α > 0" if math.isinf(cost) else "0 < α < C")
    numbers = {"alpha": alpha, "margin": m, "slack": max(1 - m, 0 * m)}
    return {
        "row": row,
        "label": label,
        **numbers,
        "role": role,
        "condition": condition,
        "violation": float(violation),
    }


def _miss(row: dict[str, Any]) -> float:
    return row["violation"] if row["violation"] > ROW_TOLERANCE else 0.0


def _without_noise(value: Any) -> Any:
    return round(value, 10) if isinstance(value, float) else value


def _shown(value: Any, digits: int = 6) -> str:
    return str(value) if isinstance(value, Fraction | int) else f"{value + 0.0:.{digits}g}"


def _verdict(certificate: Certificate, tol: float, imbalance: float) -> list[str]:
    if certificate.passes(tol):
        return [f"Optimal: the certificate passes at {tol:g}."]
    figures = {"the duality gap": certificate.gap + certificate.rounding} | certificate.residuals
    failing = [f"{name.replace('_', ' ')} is {v:.2g}" for name, v in figures.items() if v > tol]
    findings = [f"Not optimal at {tol:g}: {'; '.join(failing)}."]
    if certificate.residuals["dual_feasibility"] > tol:
        findings.append(
            f"α must lie in its box and have Σ αᵢyᵢ = 0 (here {imbalance:.3g}). "
            "P and D above are for the nearest α that does."
        )
    return findings


def _working(
    problem: Problem,
    rows: list[dict[str, Any]],
    w: Any,
    b: Any,
    interval: tuple[Any, Any],
    norm: Any,
    objectives: tuple[Any, Any],
    certificate: Certificate,
    b_given: bool,
) -> list[str]:
    free = [row["row"] for row in rows if row["role"] == "free"]
    bounded, (low, high) = sum(row["role"] == "bounded" for row in rows), interval
    lines = [f"Support vectors: {len(free)} free, {bounded} bounded."]
    if w is not None:
        entries = ", ".join(map(_shown, w[:8])) + ", ..." * (len(w) > 8)
        lines.append(f"w = Σ αᵢ yᵢ xᵢ = ({entries})")
    lines.append(
        f"‖w‖² = {_shown(norm)}, so the margin 1/‖w‖ is {norm**-0.5 if norm else math.inf:.6g}."
    )
    if b_given:
        how = f"as given. The best b for this w is {_shown((low + high) / 2)}"
    elif high - low > WIDE_INTERVAL:
        how = f"the midpoint of [{_shown(low)}, {_shown(high)}], where every b has the least loss"
    elif problem.hard:
        how = "which puts the boundary midway between the classes' nearest projections on w"
    elif free and not _miss(rows[free[0]]):
        how = f"the value of yᵢ - w·φ(xᵢ) on any free row, such as row {free[0]}, where m = 1"
    else:
        how = "the value with the least hinge loss for this w"
    primal = "½‖w‖² / (least m)²" if problem.hard else "½‖w‖² + Σ Cᵢ ξᵢ"
    return [
        *lines,
        f"b = {_shown(b)}, {how}.",
        f"Primal P = {primal} = {_shown(objectives[0], 12)}",
        f"Dual D = Σ αᵢ - ½‖w‖² = {_shown(objectives[1], 12)}",
        f"The optimum lies between them; the gap (P - D) / P is {certificate.gap:.2g}.",
    ]
