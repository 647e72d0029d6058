"""Certify the answers of a comparison, also those of methods that give w and no α."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from qpsvm.certificate.assessment import Assessment, assess
from qpsvm.problems.answers import checked_answer
from qpsvm.problems.base import BaseProblem
from qpsvm.results.solution import Solution
from qpsvm.teaching.marking.certify import assess_primal, checked_primal_answer, reference_solution

_TIGHTEST_TIER = 1e-9  # that a study has by default
_JUDGING_TOL = 1e-10  # below any tier in use, so that rounding is settled wherever it matters


class Judge:
    """Assesses points of one problem. One with no α is held against our own dual bound."""

    def __init__(self, problem: BaseProblem, time_limit: float | None = None) -> None:
        self.problem, self.time_limit = problem, time_limit

    @cached_property
    def _reference(self) -> Solution:
        return reference_solution(self.problem, _TIGHTEST_TIER, self.time_limit)

    def __call__(self, alpha: Any, b: Any, w: Any) -> Assessment:
        if alpha is not None:
            return assess(self.problem, *checked_answer(self.problem, alpha, b, w), _JUDGING_TOL)
        b, w = checked_primal_answer(self.problem, b, w)
        return assess_primal(self._reference, b, w, _JUDGING_TOL)
