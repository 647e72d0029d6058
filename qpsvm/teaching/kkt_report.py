"""The KKT conditions of any machine, for a solution, exact fractions, or someone's α.

Each constraint of the primal has a multiplier α and a shortfall, such as 1 - y f(x). At the optimum

    α = 0            needs  shortfall ≤ 0,
    0 < α < upper    needs  shortfall = ridge·α, which is 0 unless the loss is curved,
    α = upper        needs  shortfall ≥ ridge·α.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np

from qpsvm.certificate.assessment import Assessment, assess_unrepaired
from qpsvm.certificate.gap import Certificate
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.loss import Interval
from qpsvm.problems.notation import Notation
from qpsvm.problems.primal import Offsets, Primal
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION
from qpsvm.results.answer import Answer
from qpsvm.results.summary import WIDE_INTERVAL, named_rows, problem_line
from qpsvm.teaching.exact.solution import ExactSolution
from qpsvm.teaching.marking.submission import Submission, raw_scores

# A row whose violation is larger is pointed out. Only the certificate decides what is optimal.
ROW_TOLERANCE = 1e-6
# This share of the largest α is a solver's noise: no support vector, and no broken constraint.
NOISE = 1e-7
_OF_ALPHA = "dual_feasibility"
_MOST_ERRORS = 30  # misclassified rows that are named
ALL_WEIGHTS = 20  # the longest w that is printed whole
_LARGEST_WEIGHTS = 10  # how many entries are printed of a longer one


class _Variable(NamedTuple):
    """One multiplier, and how it stands with its KKT condition."""

    alpha: Any
    role: str
    violation: float
    term: int  # its place in the row


@dataclass(frozen=True, eq=False)
class KKTReport:
    """The numbers are floats, or all fractions. Arrays have an entry for each dual variable."""

    problem: BaseProblem
    declared: Primal
    alpha: Any
    shortfall: Any
    w: Any
    offsets: Offsets
    norm_squared: Any
    certificate: Certificate
    primal: Any  # P and D of these very numbers, which are bounds only if those are feasible
    dual: Any
    decision_scale: float = 1.0  # violations are shares of this
    is_exact: bool = False
    assessment: Any = None  # has the constraints' terms too; None if the numbers are fractions
    answer: Submission | None = None  # what was given, if this is someone's answer
    is_accepted: bool = False  # as optimal or correct, so that no row can be said to fail

    @classmethod
    def of(cls, problem: BaseProblem, model: Assessment) -> Self:
        figures, own = model.certificate, problem.without_constraints
        scale = problem.with_all_terms.dual.decision_scale(
            model.alpha, model.decision - model.offsets.b
        )
        return cls(
            problem, problem.primal, own(model.alpha), own(model.shortfall), model.w, model.offsets,
            model.norm**2, figures, figures.primal, figures.dual, scale, assessment=model,
        )  # fmt: skip

    @classmethod
    def of_exact(cls, exact: ExactSolution) -> KKTReport:
        problem, objective = exact.problem, float(exact.objective)
        grounds = problem.check_kernel().grounds
        certificate = Certificate(objective, objective, 0.0, 0.0, {}, grounds)
        numbers: tuple[Any, ...] = exact.b, exact.rho, exact.epsilon, *exact.b_interval
        b, rho, epsilon, low, high = numbers
        return cls(
            problem, exact._primal, np.ravel(exact.alpha), exact._shortfall,
            exact.w, Offsets(b, Interval(low, high), rho, epsilon), exact.norm_squared,
            certificate, exact.objective, exact.objective, is_exact=True,
        )  # fmt: skip

    @classmethod
    def of_answer(cls, answer: Submission) -> Self:
        """Return the model as it stands, with nothing repaired. A missing α is the optimum's."""
        problem, figures = answer.problem, answer.assessment.certificate
        alpha = answer.optimum.solution.assessment.alpha if answer.alpha is None else answer.alpha
        scores = raw_scores(problem, alpha)
        report = cls.of(problem, assess_unrepaired(problem, alpha, answer.b, answer.w, scores))
        if _is_feasible(figures) or figures.passes(answer.optimum.tol):
            report = replace(report, primal=figures.primal, dual=figures.dual)
        else:  # the certificate is about a repaired α, whose model is not the one that was given
            residuals = report.certificate.residuals | {_OF_ALPHA: figures.residuals[_OF_ALPHA]}
            figures = Certificate(
                report.primal, -math.inf, math.inf, 0.0, residuals, figures.kernel_check
            )
        return replace(report, certificate=figures, answer=answer)

    @cached_property
    def notation(self) -> Notation:
        return Notation(self.problem)

    @property
    def unit(self) -> float:
        """What objectives and α are multiplied by, to be shown."""
        return 1

    def heading(self) -> str:
        return problem_line(self.problem)

    def model(self) -> Answer:
        """Return α, b and w as they are shown."""
        return Answer(self.alpha, self.offsets.b, self.w)

    def rows(self) -> list[dict[str, Any]]:
        """Return each row's numbers, its role, that role's KKT condition, and its violation."""
        problem, variables, count = self.problem, self._variables(), self.problem.variables_per_row
        inactive, zero = problem.task.inactive_role, Fraction(0) if self.is_exact else 0.0
        conditions = {
            case: self._condition(*case) for case in {(v.role, v.term) for v in variables}
        }
        measures = problem.measures(self.declared, self.shortfall, self.offsets).tolist()
        label_key = {CLASSIFICATION: "label", REGRESSION: "target"}.get(problem.task)
        rows, shortfalls = [], self.shortfall.tolist()
        for row, label in enumerate(problem.labels.tolist()):
            terms = slice(count * row, count * (row + 1))
            own = variables[terms]
            # Of several, show a multiplier that is in use, or else the worst one.
            main = max(
                own, key=lambda v: (v.role != inactive, v.violation, v.role == "free", v.alpha)
            )
            rows.append(
                {
                    "row": row,
                    **({label_key: label} if label_key else {}),
                    **{"alpha" + "_star" * v.term: v.alpha for v in own},
                    "residual" if problem.task is REGRESSION else "margin": measures[row] + zero,
                    "slack": max(zero, *shortfalls[terms]),
                    "role": main.role,
                    "condition": conditions[main.role, main.term],
                    "violation": max(variable.violation for variable in own),
                }
            )
        return rows

    def _condition(self, role: str, term: int) -> str:
        if role == self.problem.task.inactive_role:
            return self.notation.inactive_condition
        return "none" if role == "zero weight" else self.notation.terms[term].condition(role)

    def _variables(self) -> list[_Variable]:
        loss, size, variables = self.declared.loss, float(abs(self.alpha).max()) or 1.0, []
        columns = self.alpha, self._snapped_alpha(), self.shortfall, loss.upper, loss.ridge
        by_variable = zip(*(column.tolist() for column in columns), strict=True)
        for index, (alpha, snapped, shortfall, upper, ridge) in enumerate(by_variable):
            if not 0 <= snapped <= upper:
                role, violation = "infeasible", max(-snapped, snapped - upper)
            elif upper == 0:
                role, violation = "zero weight", 0
            elif snapped == 0:
                role, violation = self.problem.task.inactive_role, max(shortfall, 0)
            elif snapped == upper:
                role, violation = "bounded", max(ridge * upper - shortfall, 0)
            else:
                role, violation = "free", abs(shortfall - ridge * alpha)
            scale = size if role == "infeasible" else self.decision_scale
            term = index % self.problem.variables_per_row
            variables.append(_Variable(alpha, role, float(violation) / scale, term))
        return variables

    def _snapped_alpha(self) -> Any:
        """Return α on its bounds where an inexact solver has left it just beside them."""
        if self.is_exact:
            return self.alpha
        alpha, size = self.alpha, abs(self.alpha)
        scale = min(self.decision_scale, size.sum()) or self.decision_scale
        dual = self.problem.dual
        snapped = dual.constraints.snap_to_bounds(alpha, self.shortfall - dual.ridge * alpha, scale)
        # On the margin that comparison is between two noises, so the size of α must decide.
        noise = NOISE * np.minimum(size.max(), self.problem.costs[dual.row])
        snapped = np.where(snapped <= noise, 0.0, snapped)
        snapped = np.where(dual.upper - snapped <= noise, dual.upper, snapped)
        if self.is_accepted:
            return snapped
        return np.where(abs(snapped - alpha) <= ROW_TOLERANCE * size.max(), snapped, alpha)

    def constraint_parts(self) -> list[Any]:
        """Return what the page says about a user's constraints."""
        return []

    def broken(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return the rows that break their KKT condition. An accepted answer has none."""
        return [] if self.is_accepted else [row for row in rows if reported_violation(row)]

    def _counts(self, rows: list[dict[str, Any]]) -> list[str]:
        notation, answer = self.notation, self.answer
        free = [row for row in rows if row["role"] == "free"]
        bounded = sum(row["role"] == "bounded" for row in rows)
        lines = [f"Support vectors: {len(free)} free, {bounded} bounded."]
        if self.problem.squared and not self.problem.hard:
            formulas = (f"2·{term.cost}·ξ".replace("·C·", "C") for term in notation.terms)
            costs = " or ".join(dict.fromkeys(formulas))
            lines = [f"Support vectors: {len(free)}, each with α = {costs} and no upper bound."]
        if self.problem.task is CLASSIFICATION:
            wrong = np.array([row["row"] for row in rows if self.is_misclassified(row)])
            which = f": {named_rows(wrong, _MOST_ERRORS)}" if len(wrong) else ""
            lines.append(f"Misclassified: {len(wrong)} of {len(rows)} training rows{which}.")
        if answer is not None and answer.alpha is None:
            lines.insert(0, "No α was given, so w and b are checked with an optimal α.")
        return lines

    def sentences(self, rows: list[dict[str, Any]]) -> list[str]:
        """Return w, where each offset comes from, and strong duality in numbers."""
        notation, answer, lines = self.notation, self.answer, self._counts(rows)
        free, dual = [row for row in rows if row["role"] == "free"], notation.dual()
        if answer is not None and answer.w is not None:  # D knows only α
            dual = dual.replace("‖w‖", f"‖Σ {notation.coefficient} {notation.point}‖")
        if self.w is not None:
            w = short_vector(self.w, names=self.problem.weight_names)
            if answer is not None and answer.w is not None:
                lines.append(f"w = {w}, as given.")
            else:
                lines.append(f"w = Σ {notation.coefficient} {notation.point} = {w}")
        # A free row fixes the offsets only if all of them agree.
        example = free[0]["row"] if free and not any(map(reported_violation, free)) else None
        return [
            *lines,
            self._norm_sentence(),
            f"b = {format_number(self.offsets.b)}, {self._origin_of_b(example)}.",
            *self._nu_sentences(example),
            *self._duality_sentences(notation.primal, dual),
        ]

    def is_misclassified(self, row: dict[str, Any]) -> bool:
        """On the boundary itself, the positive class is predicted."""
        if self.problem.task is not CLASSIFICATION:
            return False
        return row["margin"] < 0 or (row["margin"] == 0 and self.problem.y[row["row"]] < 0)

    def _duality_sentences(self, primal: str, dual: str) -> list[str]:
        """`primal` and `dual` are the formulas."""
        notation, is_ours = self.notation, self.answer is not None and self.answer.alpha is None
        upper = f"Primal P = {primal} = {format_number(self.unit * self.primal, 12)}"
        lower = f"Dual D = {dual} = {format_number(self.unit * self.dual, 12)}"
        lower += ", from qpsvm's own α" * is_ours
        is_infeasible = self.certificate.residuals.get("primal_feasibility", 0) > NOISE
        if notation.is_hard_margin and self.primal == math.inf:
            upper = "There is no primal P: some m is not positive, so no rescaling gives m ≥ 1."
        elif is_infeasible and not notation.is_hard_margin:
            return [upper, lower, "P is no upper bound here, since the model misses a constraint."]
        if self.certificate.dual == -math.inf and not _is_feasible(self.certificate):
            return [upper, lower, "D is no lower bound here, since α misses a constraint."]
        if not math.isfinite(self.certificate.gap):
            return [upper, lower]
        scale = "(P + νWρ)" if (self.offsets.rho or 0) > 0 else "P"
        gap = f"the gap (P - D) / {scale} is {self.certificate.gap:.2g}"
        return [upper, lower, f"The optimum lies between them; {gap}."]

    def _norm_sentence(self) -> str:
        opening, rho = f"‖w‖² = {format_number(self.norm_squared)}", self.offsets.rho
        if self.problem.task is REGRESSION:
            return f"{opening}."
        required = 1 if rho is None else rho
        norm = math.sqrt(self.norm_squared)
        margin = required / norm if norm else math.inf
        return f"{opening}, so the margin {self.notation.terms[0].required}/‖w‖ is {margin:.6g}."

    def _origin_of_b(self, free_row: int | None) -> str:
        problem, best = self.problem, self.offsets.b_interval
        if not problem.intercept:
            return "since this problem has no intercept"
        ends = f"[{format_number(best.low)}, {format_number(best.high)}]"
        is_unbounded = math.isinf(best.high - best.low)  # as when ν is at its largest
        is_wide = best.high - best.low > WIDE_INTERVAL * self.decision_scale
        was_given = self.answer is not None and self.answer.b is not None
        if was_given and is_wide:
            return f"as given. Every b in {ends} is best for this w"
        if was_given:
            return f"as given. The best b for this w is {format_number(best.middle)}"
        if is_wide:
            place = "one point" if is_unbounded else "the midpoint"
            least = "P" if any(offset.price for offset in self.declared.offsets) else "loss"
            return f"{place} of {ends}, where every b has the least {least}"
        if self.notation.is_hard_margin:
            return "which puts the boundary midway between the classes' nearest projections on w"
        if problem.hard:
            return "the value with the least shortfall for this w"
        if problem.squared:
            return "the value with the least squared loss for this w"
        if free_row is not None and (formula := self.notation.b_on_free_row):
            return f"the value of {formula} on any free row, such as row {free_row}"
        least = "hinge loss" if self.notation.loss == " + Σ Cᵢ ξᵢ" else "P"
        return f"the value with the least {least} for this w"

    def _nu_sentences(self, free_row: int | None) -> list[str]:
        """Return where ρ or ε comes from, in the machines where it is a variable."""
        problem, rho, epsilon = self.problem, self.offsets.rho, self.offsets.epsilon
        if not any(offset.price for offset in self.declared.offsets):
            return []
        if self.declared.offsets[0].negative:
            origin = "which is -b"
        elif free_row is not None:
            measure = "|r|" if rho is None else "m"
            origin = f"the value of {measure} on any free row, such as row {free_row}"
        else:
            quantile = "(1 - ν)-quantile of |r|" if rho is None else "ν-quantile of m"
            origin = f"the weighted {quantile}, which has the least P for this w and b"
        if rho is None:
            return [f"ε = {format_number(epsilon)}, {origin}."]
        total = format_number(problem.sample_weight.sum())
        lines = [f"ρ = {format_number(rho)}, {origin}."]
        if problem.output_divisor(rho) == rho:
            lines.append(
                f"The decision function is f / ρ, as with C = 1 / ρ = {format_number(1 / rho)}."
            )
        return [*lines, f"s is a row's weight, and W = Σ sᵢ = {total}."]


def _is_feasible(certificate: Certificate) -> bool:
    return certificate.residuals.get(_OF_ALPHA, 0.0) <= NOISE


def reported_violation(row: dict[str, Any]) -> float:
    """Return the row's violation of its KKT condition, or 0 if that is too small to point out."""
    return row["violation"] if row["violation"] > ROW_TOLERANCE else 0.0


def format_number(value: Any, digits: int = 6) -> str:
    """Return a fraction in full, and a float to so many digits."""
    return str(value) if isinstance(value, Fraction | int) else f"{value + 0.0:.{digits}g}"


def short_vector(w: Any, digits: int = 6, names: Sequence[str] | None = None) -> str:
    """Return all of a short w, and the largest entries of a long one."""
    if len(w) <= ALL_WEIGHTS and names is None:
        return f"({', '.join(format_number(entry, digits) for entry in w)})"
    shown, rest = list(range(len(w))), ""
    if len(w) > ALL_WEIGHTS:
        shown = np.argsort(-abs(np.asarray(w, float)), kind="stable")[:_LARGEST_WEIGHTS].tolist()
        rest = f", the largest {len(shown)} of {len(w):,}"
    entries = (
        f"{names[k] if names else f'feature {k + 1}'}: {format_number(w[k], digits)}" for k in shown
    )
    return f"({', '.join(entries)}){rest}"
