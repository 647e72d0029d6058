"""Our own solution of a problem, which other answers are held against.

A lower bound needs an α. Where an answer has only w and b, we solve the problem and use our own.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np

from qpsvm.certificate.assessment import Assessment, assess, assess_model
from qpsvm.certificate.gap import Certificate
from qpsvm.errors import NotCertifiedWarning, QPSVMError
from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.threads import thread_pool
from qpsvm.pipeline import execute, tolerance_of_bound
from qpsvm.problems.base import BaseProblem
from qpsvm.results.answer import Answer
from qpsvm.results.solution import Solution
from qpsvm.results.uniqueness import ON_MARGIN, neutral_changes
from qpsvm.solvers.run import new_run

_MOST_ON_MARGIN = 300  # variables in the linear program for the nearest optimal α


@dataclass(frozen=True, eq=False)
class Optimum:
    """A problem that is solved only if its optimum is asked for."""

    problem: BaseProblem
    tol: float  # at which answers are judged
    time_limit: float | None = None

    @cached_property
    def solution(self) -> Solution:
        return execute(self.problem, "auto", new_run(tolerance_of_bound(self.tol), self.time_limit))

    def assess(self, answer: Answer, tol: float | None = None) -> Assessment:
        """Return the certificate of any answer, with the model that it is about."""
        judge = assess_model if answer.alpha is None else assess
        alpha = self.solution.assessment.alpha if answer.alpha is None else answer.alpha
        with thread_pool():
            return judge(self.problem, alpha, answer.b, answer.w, tol or self.tol)

    def warn_if_undecided(self, answer: Answer, certificate: Certificate) -> None:
        """Warn if an answer may have failed only because our own bound is loose."""
        if answer.alpha is not None or certificate.passes(self.tol):
            return
        if not (own := self.solution.certificate).passes(self.tol):
            warnings.warn(
                f"the dual bound is itself certified only to {own.worst:.2g}, "
                f"so even the optimum may fail at tol={self.tol:g}",
                NotCertifiedWarning,
                stacklevel=3,
            )

    @cached_property
    def is_known(self) -> bool:
        """Whether there is a certified optimum to compare with."""
        try:
            return self.solution.certificate.passes()
        except QPSVMError:
            return False

    def nearest_alpha(self, alpha: Vector) -> Vector:
        """Return the optimal α whose largest difference from `alpha` is least."""
        from scipy.optimize import linprog

        dual, best = self.problem.dual, self.solution.assessment
        on_margin = abs(best.shortfall) <= ON_MARGIN * self.solution.decision_scale
        movable = np.flatnonzero(on_margin & (dual.upper > 0))
        if not 1 < len(movable) <= _MOST_ON_MARGIN or self.solution.alpha_is_unique:
            return best.alpha
        # The optimal α are best.alpha + N·z within the box. Minimise t ≥ |α - alpha| over z and t.
        N, unit = neutral_changes(self.problem, movable), best.alpha.max()
        start, wanted, upper = (v[movable] / unit for v in (best.alpha, alpha, dual.upper))
        ones = np.ones((len(movable), 1))
        A = np.block([[N, -ones], [-N, -ones], [-N, 0 * ones], [N, 0 * ones]])
        limits = np.concatenate([wanted - start, start - wanted, start, upper - start])
        finite, cost = np.isfinite(limits), np.append(np.zeros(N.shape[1]), 1.0)
        found = linprog(cost, A[finite], limits[finite], bounds=(None, None))
        nearest = best.alpha.copy()
        if found.success:
            nearest[movable] += unit * N @ found.x[:-1]
        return nearest
