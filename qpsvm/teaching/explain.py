"""The KKT conditions row by row, where b, ρ and ε come from, and strong duality in numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from qpsvm.certificate.gap import Certificate
from qpsvm.kernels.definitions import Linear
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.numerics.arrays import positive
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.problems.tasks import REGRESSION
from qpsvm.reporting.tables import Page, Printable, TextTable
from qpsvm.results.as_answer import as_answer
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.predicts import Predicts, assessed_function
from qpsvm.results.solution import Solution
from qpsvm.results.summary import ASSUMED_NOTE, caveats, named_rows, polish_notes, problem_line
from qpsvm.teaching.exact.solution import ExactSolution
from qpsvm.teaching.general_report import GeneralReport
from qpsvm.teaching.kkt_report import KKTReport, format_number, reported_violation
from qpsvm.teaching.marking.optimum import Optimum
from qpsvm.teaching.marking.submission import Submission
from qpsvm.teaching.marking.verdict import (
    NOT_OPTIMAL,
    OPTIMAL,
    Verdict,
    verdict_by_certificate,
    verdict_on,
)

if TYPE_CHECKING:
    import pandas as pd

_ROLE_ORDER = {"free": 0, "bounded": 1}  # support vectors come first
_DECIMALS = 10  # of the decision values' scale; later digits are rounding


@dataclass(frozen=True, repr=False)
class Explanation(Printable, Predicts):
    """A report on an answer. It prints as text, and predicts with that answer as it stands.

    Attributes:
        verdict: "optimal", "not optimal", or one that begins with "correct to", such as "correct to
            three decimals" or "correct to a solver's usual accuracy".
        passed, error: Whether the verdict is other than "not optimal", and the answer's distance
            from an optimum, as a share. That is what `pass_mark` bounds.
        findings: The verdict as a sentence, then the usual mistake behind it or what is off.
        causes: A short name for each such mistake.
        rows: What `to_frame` has.
        certificate: As from `certify`, which first makes α feasible.
        problem, alpha, coef, w, b, rho, epsilon: As in a `Solution`, in floats. If the answer had
            no α, `alpha` and `coef` are None.
    """

    rows: list[dict[str, Any]]
    findings: list[str]
    certificate: Certificate
    verdict: str
    causes: list[str]
    error: float
    problem: BaseProblem = field(compare=False)
    alpha: Any = field(compare=False)
    coef: Any = field(compare=False)
    w: Any = field(compare=False)
    b: float
    rho: float | None
    epsilon: float | None
    _report: KKTReport = field(compare=False)
    _max_rows: int | None

    @property
    def passed(self) -> bool:
        return self.verdict != NOT_OPTIMAL

    @property
    def _optimum(self) -> Solution | None:
        """The right answer, to draw beside one that is not it."""
        answer = self._report.answer
        is_other = answer and self.verdict != OPTIMAL and answer.optimum.is_known
        return answer.optimum.solution if answer and is_other else None

    def to_frame(self) -> pd.DataFrame:
        """Return every row's label, α, margin m, slack, role, KKT condition and violation.

        One-class has no label. Regression has target, alpha, alpha_star and residual in place of
        the first three. A violation is relative to the size of the decision values.
        """
        import pandas as pd

        return pd.DataFrame(self.rows).set_index("row")

    def _function(self) -> DecisionFunction:
        if isinstance(self._report, GeneralReport):
            return assessed_function(self.problem, self._report.assessment)
        return super()._function()

    def _page(self) -> Page:
        rows, omitted, problem = self.rows, "", self.problem
        if self._max_rows is not None and len(rows) > self._max_rows:
            rows = sorted(rows, key=self._rank)[: self._max_rows]
            edge = "tube's walls" if problem.task is REGRESSION else "margin"
            omitted = (
                f"{len(rows)} of the {len(self.rows)} rows are shown: any that break their "
                f"condition, then support vectors, then those nearest the {edge}."
            )
        rows = sorted(rows, key=lambda row: (_ROLE_ORDER.get(row["role"], 2), row["row"]))
        measure = problem.task.measure
        if isinstance(problem.kernel, Linear):
            measure = measure.replace("φ(x)", "x")
        words = [key for key in ("row", "label", "role", "condition") if key in self.rows[0]]
        titles = {"condition": "KKT condition", "target": "y", "alpha": "α"}
        titles |= {"alpha" + "_star" * count: "α" + "*" * count for count in (1, 2, 3)}
        titles |= {"margin": measure, "residual": measure, "violation": "holds"}
        keys = words + [key for key in self.rows[0] if key not in words]
        if problem.declaration.custom_terms:
            titles |= {"row": "term", "target": "target", "value": "A f(X)"}
        header = [titles.get(key, key) for key in keys]
        cells = [[self._cell(row, key) for key in keys] for row in rows]
        closing = "\n".join(self._report.sentences(self.rows)), "\n".join(self.findings)
        return Page(
            [
                problem_line(problem),
                TextTable(header, cells, len(words)),
                omitted,
                *self._report.constraint_parts(),
                *closing,
            ]
        )

    def _rank(self, row: dict[str, Any]) -> tuple[Any, ...]:
        """Return a key that sorts the rows most worth printing first."""
        count = self._report.problem.variables_per_row
        shortfalls = self._report.shortfall[count * row["row"] : count * (row["row"] + 1)]
        violation = 0 if self._report.is_accepted else reported_violation(row)
        is_error = self._report.is_misclassified(row)
        return (
            -violation,
            row["role"] != "free",
            not is_error,
            row["role"] != "bounded",
            min(abs(shortfalls)),
        )

    def _cell(self, row: dict[str, Any], key: str) -> str:
        value, scale = row[key], self._report.decision_scale
        if key == "violation":
            if not reported_violation(row):
                return "yes"
            return f"within {value:.2g}" if self._report.is_accepted else f"off by {value:.2g}"
        if key in ("row", "label", "role", "condition"):
            return str(value)
        if key in ("margin", "residual", "slack", "value") and isinstance(value, float):
            magnitude = round(math.log10(scale)) if math.isfinite(scale) else 0
            value = round(value, _DECIMALS - magnitude)
        return format_number(value)


@np.errstate(over="ignore", invalid="ignore")  # a diverged answer may overflow, and then fails
def explain(
    subject: Solution | ExactSolution | BaseProblem,
    alpha: Any = None,
    *,
    b: float | None = None,
    w: Any = None,
    tol: float = 1e-8,
    max_rows: int | None = 30,
    multipliers: Any = None,
    pass_mark: float | None = None,
) -> Explanation:
    """Show the working of a solution, or mark someone's answer to a problem.

    Args:
        subject: A `Solution` or an exact solution, alone; or a problem, with `alpha` or `w`.
        alpha, b, w, multipliers: The answer, as in `certify`. A line needs only `w` and `b`.
        tol: What the certificate must reach for the verdict "optimal".
        max_rows: How many rows are printed; `to_frame` has them all. Rows count from 0.
        pass_mark: The largest `error` that passes, such as 0.001. By default that is 0.05, and
            an α also passes if it is an optimum's, rounded or cut off.

    Returns:
        An `Explanation`. It names a usual mistake only if undoing that makes the answer right.
        An answer that is not certified is compared with the optimum, which takes a solve.

    >>> import qpsvm
    >>> problem = qpsvm.Problem([[0], [3]], [-1, 1], C=10)
    >>> explain(problem, w=[0.667], b=-1).verdict
    'correct to three decimals'
    >>> explain(problem, w=[2], b=-3).causes
    ['w and b rescaled']
    """
    is_solved = isinstance(subject, Solution | ExactSolution) and alpha is b is w is None
    if not is_solved and (alpha is w is None or not isinstance(subject, BaseProblem)):
        raise ValueError(
            "explain takes a solution alone, or a problem with α, w or a fitted estimator"
        )
    tol = positive(tol, "tol")
    pass_mark = None if pass_mark is None else positive(pass_mark, "pass_mark")
    report: KKTReport
    if isinstance(subject, ExactSolution):
        report, verdict = KKTReport.of_exact(subject), _exact_verdict(subject)
    elif isinstance(subject, Solution):
        kind = GeneralReport if subject.problem.declaration.is_general else KKTReport
        report = kind.of(subject.problem, subject.assessment)
        verdict = _solution_verdict(subject, tol)
    else:
        problem = as_problem(subject)
        given = as_answer(problem, alpha, b, w, multipliers)
        answer = Submission(*given, optimum=Optimum(problem, tol))
        figures = answer.assessment.certificate
        if not problem.declaration.is_general:
            report = KKTReport.of_answer(answer)
            verdict = verdict_on(answer, report, tol, pass_mark)
        else:  # the usual mistakes are those of the textbook's machines, so none is looked for
            report = GeneralReport.of(problem, answer.assessment)
            verdict = verdict_by_certificate(figures, tol, pass_mark)
        answer.optimum.warn_if_undecided(answer, figures)
        if figures.kernel_check == ASSUMED:
            verdict.findings.append(ASSUMED_NOTE)
    report = replace(report, is_accepted=verdict.words != NOT_OPTIMAL)
    return _explanation(report, verdict, max_rows)


def _exact_verdict(exact: ExactSolution) -> Verdict:
    findings, (low, high) = ["Optimal: P = D in exact arithmetic."], exact.b_interval
    if not exact.alpha_is_unique:
        findings.append("α is not unique: other α are optimal too, and give the same w.")
    if low != high:
        findings.append(f"b is not unique: any value from {low} to {high} is optimal.")
    return Verdict(OPTIMAL, findings, [], 0.0)


def _solution_verdict(solution: Solution, tol: float) -> Verdict:
    figures, status = solution.certificate, f"Status: {solution.status}."
    if solution.status == OPTIMAL and not figures.passes(tol):
        status = f"Not optimal at {tol:g}: it was solved only to {figures.worst:.2g}."
    elif solution.status != OPTIMAL and figures.passes(tol):
        status = f"Optimal at {tol:g}, though the solve did not reach its own tolerance."
    words = OPTIMAL if figures.passes(tol) else NOT_OPTIMAL
    return Verdict(
        words, [status, *polish_notes(solution), *caveats(solution)], [], math.sqrt(figures.worst)
    )


def _explanation(report: KKTReport, verdict: Verdict, max_rows: int | None) -> Explanation:
    problem, rows, findings = report.problem, report.rows(), list(verdict.findings)
    if broken := [row["row"] for row in report.broken(rows)]:
        count = "1 row breaks its" if len(broken) == 1 else f"{len(broken)} rows break their"
        findings.append(f"{count} KKT condition: {named_rows(np.array(broken))}.")
    alpha = coef = None
    if report.answer is None or report.answer.alpha is not None:
        values = np.array(report.alpha, dtype=float)
        alpha, coef = problem.shaped(values), problem.row_coef(values)
    w = None if report.w is None else np.array(report.w, dtype=float)
    b, _, rho, epsilon = report.offsets
    rho, epsilon = (None if value is None else float(value) for value in (rho, epsilon))
    return Explanation(
        rows, findings, report.certificate, verdict.words, verdict.causes, verdict.error, problem,
        alpha, coef, w, float(b), rho, epsilon, report, max_rows,
    )  # fmt: skip
