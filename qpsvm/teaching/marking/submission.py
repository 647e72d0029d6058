"""Someone's answer to a problem, and to how many decimals it agrees with an optimum."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm.certificate.assessment import assess
from qpsvm.certificate.gap import Certificate
from qpsvm.errors import QPSVMError
from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.threads import thread_pool
from qpsvm.problems.answers import checked_answer
from qpsvm.problems.base import BaseProblem
from qpsvm.solution.solution import Solution
from qpsvm.solution.uniqueness import ON_MARGIN, neutral_changes
from qpsvm.teaching.marking.certify import (
    assess_primal,
    checked_primal_answer,
    reference_solution,
    unpacked,
)

MOST_DECIMALS = 8  # the optimum itself is seldom known to more
MOST_ROWS_SOLVED = 2000  # beyond this, an α is judged by its certificate alone
# Rounding must keep some of an optimum, or zeros would be correct whenever the optimum is small.
_COARSEST_SHARE = 0.05
_TIE = 1 + 1e-6  # 0.0625 may be rounded either way, and the optimum has an error of its own
_MOST_ON_MARGIN = 300  # variables in the linear program for the nearest optimal α


@dataclass(frozen=True, eq=False)
class Optimum:
    """A problem that is solved only if its optimum is asked for."""

    problem: BaseProblem
    tol: float

    @cached_property
    def solution(self) -> Solution:
        return reference_solution(self.problem, self.tol)

    @cached_property
    def is_known(self) -> bool:
        """Whether there is a certified optimum to compare with. A large problem is not solved."""
        if self.problem.data.n_rows > MOST_ROWS_SOLVED and "solution" not in vars(self):
            return False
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


@dataclass(frozen=True, eq=False)
class Submission:
    """α for each variable of the dual, b and w. Each may be None, but not both α and w."""

    optimum: Optimum
    alpha: Vector | None
    b: float | None
    w: Vector | None

    @classmethod
    def checked(cls, optimum: Optimum, alpha: Any, b: Any, w: Any) -> Submission:
        alpha, b, w = unpacked(optimum.problem, alpha, b, w)
        if alpha is None:
            return cls(optimum, None, *checked_primal_answer(optimum.problem, b, w))
        return cls(optimum, *checked_answer(optimum.problem, alpha, b, w))

    @property
    def problem(self) -> BaseProblem:
        return self.optimum.problem

    @cached_property
    def certificate(self) -> Certificate:
        tol = self.optimum.tol
        if self.alpha is None:
            assert self.w is not None
            return assess_primal(self.optimum.solution, self.b, self.w, tol).certificate
        with thread_pool():
            return assess(self.problem, self.alpha, self.b, self.w, tol).certificate

    def to_other_problem(self, **changes: Any) -> Submission:
        """Return the same numbers, as an answer to `problem.replace(**changes)`."""
        return replace(self, optimum=Optimum(self.problem.replace(**changes), self.optimum.tol))

    def scaled(self, *, alpha: float = 1, w: float = 1, b: float = 1) -> Submission:
        """Return the answer with each part multiplied by its factor."""
        return replace(
            self,
            alpha=None if self.alpha is None else alpha * self.alpha,
            w=None if self.w is None else w * self.w,
            b=None if self.b is None else b * self.b,
        )

    def written_decimals(self) -> list[int]:
        """Return the decimals that α, w and b are written to, most first. Integers have none."""
        alpha = None if self.alpha is None else self._as_written(self.alpha)
        counts = {_decimals(part) for part in (alpha, self.w, self.b) if part is not None}
        return sorted(counts - {0}, reverse=True)

    def correct_decimals(self) -> int | None:
        """Return d if the answer is an optimum rounded to d decimals."""
        return next((d for d in self.written_decimals() if self.is_within(0.5 * 10.0**-d)), None)

    def is_within(self, distance: float) -> bool:
        """Return whether every number is within `distance` of that of one optimum."""
        if not self.optimum.is_known:
            return False
        error, size = self._comparison
        return error <= distance * _TIE and distance <= _COARSEST_SHARE * size * _TIE

    @cached_property
    def _comparison(self) -> tuple[float, float]:
        """The largest error of any number, and the size of the optimum's α or w, if smaller."""
        best, pairs = self.optimum.solution, []
        if self.alpha is not None:
            nearest = self.optimum.nearest_alpha(self.alpha)
            pairs.append((self._as_written(self.alpha), self._as_written(nearest)))
        if self.w is not None and best.w is not None:
            pairs.append((self.w, best.w))
        errors = [float(abs(given - true).max()) for given, true in pairs]
        if self.b is not None:
            low, high = best.b_interval
            errors.append(max(low - self.b, self.b - high))
        return max(errors), min(float(abs(true).max()) for _, true in pairs)

    def _as_written(self, alpha: Vector) -> Vector:
        """Return α, or α - α* if the answer says no more than those differences do."""
        assert self.alpha is not None
        dual = self.problem.dual
        implied = dual.alpha_from_coef(dual.coef(self.alpha))
        return dual.coef(alpha) if np.allclose(implied, self.alpha, atol=0) else alpha


def _decimals(values: Any) -> int:
    """Return the fewest decimals that write every value, or 0 if that takes too many."""
    for decimals in range(MOST_DECIMALS + 1):
        if np.allclose(np.round(values, decimals), values, rtol=1e-13, atol=0):
            return decimals
    return 0
