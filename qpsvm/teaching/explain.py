"""The KKT conditions row by row, where b, ρ and ε come from, and strong duality in numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from qpsvm.certificate.gap import Certificate
from qpsvm.kernels.definitions import Linear
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.numerics.arrays import positive
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.problems.tasks import REGRESSION
from qpsvm.reporting.tables import Page, Printable, TextTable
from qpsvm.results.answer import Answer
from qpsvm.results.as_answer import as_answer
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import Model
from qpsvm.results.predicts import Predicts, assessed_function, function_of
from qpsvm.results.solution import Solution
from qpsvm.results.summary import ASSUMED_NOTE, caveats, named_rows, polish_notes
from qpsvm.teaching.course_report import CourseReport
from qpsvm.teaching.exact.solution import ExactSolution
from qpsvm.teaching.general_report import GeneralReport
from qpsvm.teaching.kkt_report import KKTReport, format_number, reported_violation
from qpsvm.teaching.marking.course import USUAL, Course, with_b_in_w
from qpsvm.teaching.marking.optimum import Optimum
from qpsvm.teaching.marking.submission import Submission
from qpsvm.teaching.marking.verdict import (
    NOT_OPTIMAL,
    OPTIMAL,
    Verdict,
    in_doubt,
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
        causes, why: A short name for each such mistake, and those as one phrase. If several
            mistakes give this same answer, all are listed, and the phrase says "perhaps".
        rows: What `to_frame` has.
        certificate: That of the answer as it stands. An α that misses a constraint bounds nothing,
            so D is then -∞.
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
    why: str = ""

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
        report = self._report  # its numbers are in our scale, whatever the course's is
        w = None if report.w is None else np.array(report.w, float)
        alpha = np.array(report.alpha, float)
        coef = np.zeros(1) if self.coef is None else self.problem.row_coef(alpha)
        return function_of(self.problem, coef, w, float(report.offsets.b), self.rho)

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
                self._report.heading(),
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
    course: Course | None = None,
) -> Explanation:
    """Show the working of a solution, or mark someone's answer to a problem.

    Args:
        subject: A `Solution` or an exact solution, alone; or a problem, with `alpha` or `w`.
        alpha, b, w, multipliers: The answer, as in `certify`. A line needs only `w` and `b`. In
            regression, α may also be stacked on α*.
        tol: What the certificate must reach for the verdict "optimal".
        max_rows: How many rows are printed; `to_frame` has them all. Rows count from 0.
        pass_mark: An answer passes if its `error` is at most this, which is 0.05 by default.
        course: A `Course`, in whose scale α is read, and α and the objectives are shown.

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
    course = course or USUAL
    problem = subject.problem if is_solved else as_problem(subject)  # type: ignore[union-attr]
    if course.restated(problem) is not problem and is_solved:
        raise ValueError("this solution's b is not the course's; solve course.problem(...)")
    problem = course.restated(problem)
    kind: type[KKTReport] = GeneralReport if problem.declaration.is_general else KKTReport
    kind = kind if course.is_usual else CourseReport
    if isinstance(subject, ExactSolution):
        if not course.is_usual:
            raise ValueError("exact fractions are shown only in the usual scale")
        report, verdict = KKTReport.of_exact(subject), _exact_verdict(subject)
    elif isinstance(subject, Solution):
        report = _in_scale(kind.of(problem, subject.assessment), course)
        verdict = _solution_verdict(subject, tol)
    else:
        answer = _submission(Optimum(problem, tol), Answer(alpha, b, w), multipliers, course)
        is_general = kind is GeneralReport
        report = kind.of(problem, answer.assessment) if is_general else kind.of_answer(answer)
        verdict = verdict_on(answer, report := _in_scale(report, course), tol, pass_mark)
        answer.optimum.warn_if_undecided(answer, figures := answer.assessment.certificate)
        if figures.kernel_check == ASSUMED:
            verdict.findings.append(ASSUMED_NOTE)
    report = replace(report, is_accepted=verdict.words != NOT_OPTIMAL)
    return _explanation(report, verdict, max_rows)


def _in_scale(report: KKTReport, course: Course) -> KKTReport:
    return replace(report, course=course) if isinstance(report, CourseReport) else report


def _submission(optimum: Optimum, given: Answer, multipliers: Any, course: Course) -> Submission:
    """Return the answer in our scale. If α and α* come in one list, either order is allowed."""
    problem, unit = optimum.problem, course.unit(optimum.problem)
    alpha, b, w = with_b_in_w(given, problem)
    own = as_answer(problem, alpha, b, w, multipliers)
    answer = Submission(*own, optimum=optimum, course=course, unit=unit)
    if not (isinstance(given.alpha, Model) or hasattr(given.alpha, "fit")):  # a model has no scale
        answer = answer.scaled(alpha=1 / unit)
    count = problem.variables_per_row
    is_one_list = count > 1 and np.shape(given.alpha) == (count * len(problem.y),)
    if not is_one_list or problem.declaration.is_general:
        return answer
    stacked = replace(answer, alpha=answer.alpha.reshape(count, -1).T.ravel())
    return min(answer, stacked, key=lambda each: each.error)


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
    model, figures = report.model(), report.certificate
    if report.answer is None or report.answer.alpha is not None:
        alpha = problem.shaped(np.array(model.alpha, dtype=float))
        coef = problem.row_coef(np.array(report.alpha, dtype=float))
    w = None if model.w is None else np.array(model.w, dtype=float)
    rho, epsilon = (None if value is None else float(value) for value in report.offsets[2:])
    figures = replace(figures, primal=report.unit * figures.primal, dual=report.unit * figures.dual)
    causes, why = list(chain(*verdict.causes)), " and ".join(map(in_doubt, verdict.causes))
    return Explanation(
        rows, findings, figures, verdict.words, causes, verdict.error, problem,
        alpha, coef, w, float(model.b or 0), rho, epsilon, report, max_rows, why,
    )  # fmt: skip
