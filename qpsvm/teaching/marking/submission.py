"""Someone's answer to a problem, and how near it is to an optimum."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qpsvm.certificate.assessment import Assessment
from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.stacks import ratio
from qpsvm.problems.base import BaseProblem
from qpsvm.results.answer import Answer
from qpsvm.teaching.marking.course import USUAL, Course, with_b_apart, with_b_in_w
from qpsvm.teaching.marking.optimum import Optimum

MOST_DECIMALS = 8  # the optimum itself is seldom known to more
# LIBSVM stops at a KKT violation of 1e-3, and the error of its answer is a few times that.
USUAL_ACCURACY = 1e-2
DEFAULT_PASS_MARK = 0.05  # about what cutting w and b off at two decimals costs, on scaled data
_GROSS_ERROR = 0.2  # at a tiny C, even -w has a tiny gap
# Rounding must keep some of an optimum, or zeros would be correct whenever the optimum is small.
_COARSEST_SHARE = 0.05
_TIE = 1 + 1e-6  # 0.0625 may be rounded either way, and the optimum has an error of its own


@dataclass(frozen=True, eq=False, kw_only=True)
class Submission(Answer):
    """An answer, with the optimum that it is marked against."""

    optimum: Optimum
    course: Course = USUAL
    unit: float = 1.0  # α was written as so many times ours

    @property
    def problem(self) -> BaseProblem:
        return self.optimum.problem

    @cached_property
    def assessment(self) -> Assessment:
        return self.optimum.assess(self)

    def to_problem(self, other: BaseProblem) -> Submission:
        """Return the same numbers, as an answer to another problem."""
        alpha, b, w = with_b_in_w(with_b_apart(self, self.problem), other)
        return replace(self, alpha=alpha, b=b, w=w, optimum=Optimum(other, self.optimum.tol))

    def scaled(self, *, alpha: float = 1, w: float = 1, b: float = 1) -> Submission:
        """Return the answer with each part multiplied by its factor."""
        return replace(
            self,
            alpha=None if self.alpha is None else alpha * self.alpha,
            w=None if self.w is None else w * self.w,
            b=None if self.b is None else b * self.b,
        )

    @cached_property
    def error(self) -> float:
        """How far the answer is from an optimum, as a share: 0.01 is about two digits.

        Near the optimum, the gap is about the square of that. A solver cannot see an error that
        hardly changes the gap, so such a one is forgiven, unless it is gross. Rounding an optimum's
        numbers can spoil f, as its terms cancel, and counts only for its own size. But w needs
        two decimals, and must not move f by more than the margin.
        """
        by_gap = math.sqrt(self.assessment.certificate.worst)
        if not self._can_be_compared:
            return by_gap
        errors = [distance := self._distance()]
        # With constraints or ℓ1, models far from our optimum may be optimal too.
        if self._is_general or (by_gap <= USUAL_ACCURACY and distance <= _GROSS_ERROR):
            errors.append(by_gap)
        is_usable = self.w is None or (self._decimals["w"] != 1 and distance <= 1)
        if is_usable and self.is_off_by_its_last_digit():
            errors.append(ratio(self.largest_difference, self._comparison[1]))
        return min(errors)

    @property
    def _is_general(self) -> bool:
        return self.problem.declaration.is_general

    @property
    def _can_be_compared(self) -> bool:
        """A general problem's answer is compared with the optimum only by its w and b."""
        has_line = self.w is not None and not self.problem.declaration.custom_terms
        return (has_line or not self._is_general) and self.optimum.is_known

    def _distance(self) -> float:
        """Return the largest relative error of f, of w, and of α's constraints and objective."""
        problem, best, figures = self.problem, self.optimum.solution, self.assessment.certificate
        errors = [figures.residuals["primal_feasibility"]] if self._is_general else []
        if self.alpha is not None:
            if not self._is_general:
                errors.append(self._error_of_f(raw_scores(problem, self.alpha)))
            errors.append(figures.residuals["dual_feasibility"])
            errors.append(ratio(best.objective - figures.dual, best.assessment.scale))
        if self.w is not None and best.w is not None:
            errors.append(self._error_of_f(problem.data.features @ self.w))
            if math.isfinite(best.margin):  # otherwise w = 0, and f alone shows the error
                errors.append(float(np.linalg.norm(self.w - best.w)) / best.assessment.norm)
        return float(np.nan_to_num(np.max(errors), nan=math.inf, posinf=math.inf))

    def _error_of_f(self, scores: Vector) -> float:
        best, kept = self.optimum.solution, self.problem.kept
        scores, true = scores[kept], best.assessment.decision[kept] - best.b
        b = self.problem.best_offsets(scores, self.b).b
        differences = scores + b - (true + np.clip(b, *best.b_interval))
        # The unit is the margin, unless f varies by less. A far row may err in proportion.
        spread = float(np.ptp(true)) / 2 if math.isfinite(best.margin) else 0.0
        unit = min(best.decision_scale, spread) or best.decision_scale
        return float((abs(differences) / np.maximum(abs(true - np.median(true)), unit)).max())

    def written_decimals(self) -> list[int]:
        """Return the decimals that α, w and b are written to, most first. Integers have none."""
        return sorted(set(self._decimals.values()) - {0}, reverse=True)

    @cached_property
    def _decimals(self) -> dict[str, int]:
        alpha = None if self.alpha is None or self._is_general else self._as_written(self.alpha)
        parts = {"alpha": alpha, "w": self.w, "b": self.b}
        return {name: _decimals_of(part) for name, part in parts.items() if part is not None}

    def is_within(self, distance: float) -> bool:
        """Return whether every number is within `distance` of that of one optimum."""
        if not self._can_be_compared:
            return False
        coarsest = _COARSEST_SHARE * self._comparison[1]
        return self.largest_difference <= distance * _TIE and distance <= coarsest * _TIE

    def is_off_by_its_last_digit(self) -> bool:
        """Return whether cutting off or rounding an optimum could have made this answer."""
        most = max(self._decimals.values(), default=0)
        if not (most and self._can_be_compared) or (self._is_general and self.alpha is not None):
            return False
        return all(
            difference <= _TIE * 10.0 ** -(self._decimals[name] or most)
            for name, difference in self._comparison[0].items()
        )

    @property
    def largest_difference(self) -> float:
        """Of any number, from that of the nearest optimum."""
        return max(self._comparison[0].values())

    @cached_property
    def _comparison(self) -> tuple[dict[str, float], float]:
        """The largest difference in each part, and the size of the optimum's α or w, if smaller."""
        best, pairs = self.optimum.solution, {}
        if self.alpha is not None and not self._is_general:
            nearest = self.optimum.nearest_alpha(self.alpha)
            pairs["alpha"] = self._as_written(self.alpha), self._as_written(nearest)
        if self.w is not None and best.w is not None:
            pairs["w"] = self.w, best.w
        differences = {
            name: float(abs(given - true).max()) for name, (given, true) in pairs.items()
        }
        if self.b is not None:
            low, high = best.b_interval
            differences["b"] = max(low - self.b, self.b - high)
        return differences, min(float(abs(true).max()) for _, true in pairs.values())

    def _as_written(self, alpha: Vector) -> Vector:
        """Return α, or α - α* if the answer says no more than those differences do."""
        assert self.alpha is not None
        dual = self.problem.dual
        implied = dual.alpha_from_coef(dual.coef(self.alpha))
        return self.unit * (dual.coef(alpha) if np.allclose(implied, self.alpha, atol=0) else alpha)


def raw_scores(problem: BaseProblem, alpha: Vector) -> Vector:
    """Return Σ βⱼ k(xⱼ, xᵢ) for α as it is, feasible or not."""
    coef = problem.dual.coef(alpha)
    support = np.flatnonzero(coef)
    return problem.data.gram.times(np.arange(len(coef)), support, coef[support])


def _decimals_of(values: Any) -> int:
    """Return the fewest decimals that write every value, or 0 if that takes too many."""
    for decimals in range(MOST_DECIMALS + 1):
        if np.allclose(np.round(values, decimals), values, rtol=1e-13, atol=0):
            return decimals
    return 0
