"""The KKT report of a classifier, in a course's own scale."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

from qpsvm.numerics.caching import cached_property
from qpsvm.problems.notation import Notation
from qpsvm.results.answer import Answer
from qpsvm.results.summary import problem_line
from qpsvm.teaching.kkt_report import KKTReport, format_number, short_vector
from qpsvm.teaching.marking.course import NORMS, USUAL, Course, kind_of_b, with_b, with_b_apart

# By the factor of ‖w‖²: that of Σ αᵢ yᵢ xᵢ in w, and that of its square in D.
_FACTORS = {
    "1/2": ("", "½"),
    "1": ("½ ", "¼"),
    "lambda/2": ("(1/λ) ", "(1/2λ)"),
    "lambda": ("(1/2λ) ", "(1/4λ)"),
}


@dataclass(frozen=True, eq=False)
class CourseReport(KKTReport):
    """Its fields are in our scale, and all that it shows is in the course's."""

    course: Course = USUAL

    @property
    def unit(self) -> float:
        return self.course.unit(self.problem)

    @cached_property
    def notation(self) -> Notation:
        """The cost of a row's slack, which bounds α, is C, C/n, 1 or 1/n."""
        notation = Notation(with_b(self.problem, "free"))
        cost = ("1" if self.course.letter == "λ" else "C") + "/n" * (self.course.loss == "mean")
        notation.terms = [replace(term, cost=cost) for term in notation.terms]
        return notation

    def heading(self) -> str:
        course, problem, kind = self.course, self.problem, kind_of_b(self.problem)
        value = course.parameter(problem.parameters["C"], len(problem.y))
        start = re.sub(r", (C =|hard).*$", "", problem_line(with_b(problem, "free")))
        stated = "hard margin" if problem.hard else f"{course.letter} = {value:g}"
        return f"{start}, {stated}, b is {kind}"

    def model(self) -> Answer:
        own = with_b_apart(Answer(self.alpha, self.offsets.b, self.w), self.problem)
        return replace(own, alpha=self.unit * self.alpha)

    def rows(self) -> list[dict[str, Any]]:
        return [row | {"alpha": self.unit * row["alpha"]} for row in super().rows()]

    def sentences(self, rows: list[dict[str, Any]]) -> list[str]:
        (_, b, w), point = self.model(), self.notation.point
        (of_w, of_square), norm = _FACTORS[self.course.norm], NORMS[self.course.norm]
        combination = f"Σ αᵢ yᵢ {point}"
        square = f"‖{combination}‖²"
        if kind_of_b(self.problem) == "penalised":
            norm, square = norm.replace("‖w‖²", "(‖w‖² + b²)"), f"({square} + (Σ αᵢ yᵢ)²)"
        cost = self.notation.terms[0].cost
        loss = f" + {'' if cost == '1' else f'{cost} '}Σ ξᵢ"
        lines = self._counts(rows)
        if w is not None:
            is_given = self.answer is not None and self.answer.w is not None
            lines.append(f"w = {'' if is_given else f'{of_w}{combination} = '}{short_vector(w)}")
        primal = norm + (" / (least m)²" if self.problem.hard else loss)
        bounds = self._duality_sentences(primal, f"Σ αᵢ - {of_square}{square}")
        return [*lines, f"b = {format_number(b)}", *bounds]
