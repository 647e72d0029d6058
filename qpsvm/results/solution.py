"""What `solve` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.certificate.assessment import Assessment, assess
from qpsvm.certificate.decision_bounds import decision_bounds
from qpsvm.certificate.gap import Certificate
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.columns import full_width
from qpsvm.numerics.threads import thread_pool
from qpsvm.problems.base import BaseProblem
from qpsvm.reporting.notebook import html_table
from qpsvm.results.answer import Answer
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.predicts import Predicts, assessed_function
from qpsvm.results.status import Stats, Status
from qpsvm.results.uniqueness import alpha_is_unique

_FLAT = 1e-9  # decision values that vary by less than this share are a constant's rounding


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Predicts):
    """What `solve` returns: the model f(x) = Σ βᵢ k(xᵢ, x) + b, with its certificate.

    α, w, b and ρ are those of the problem as it is stated. For `NuProblem`, only
    `decision_function` is divided by ρ. Row numbers count the rows of your X from 0.

    Attributes:
        status: "optimal" exactly when `certificate` passes. Otherwise the numbers below are
            those of the best answer found, and not of the optimum.
        alpha, coef: The dual variables α, and each row's coefficient β.
        w, b: The weights and the intercept. `w` is None unless the features are explicit.
        multipliers: The price of each constraint. The points of a `ValueConstraint` enter f too,
            with the coefficients `multipliers[k] @ A`.
        rho, epsilon: ρ and ε, or None in a machine that lacks them.
        objective, margin, slack: The primal objective, 1 / ‖w‖, and each row's ξ.
        support, free, bounded: The rows that enter f, and those of them whose α is below and at
            its upper bound.
        alpha_is_unique, b_interval: Whether other α and b are optimal too.
        problem, raw, stats: What was solved, the solver's own answer, and how it was reached.

    >>> import qpsvm
    >>> solution = qpsvm.solve(qpsvm.Problem([[0], [2], [5]], ["no", "yes", "yes"]))
    >>> solution.alpha.round(6).tolist(), solution.support.tolist(), round(solution.margin, 6)
    ([0.5, 0.5, 0.0], [0, 1], 1.0)
    >>> solution.predict([[0.5], [4]]).tolist()
    ['no', 'yes']
    """

    problem: BaseProblem
    status: Status
    proposal: Answer  # the solver's, with an α for each variable of the dual
    stats: Stats
    assessment: Assessment
    tol: float

    @cached_property
    def raw(self) -> Answer:
        """The solver's own answer, neither clipped nor polished, with its own `certificate`."""
        problem, (alpha, b, w) = self.problem, self.proposal
        if alpha is None:
            return replace(self.proposal, certificate=self.certificate)
        w = full_width(w, problem.data.columns)
        with thread_pool():
            certificate = assess(problem, alpha, b, w, self.tol).certificate
        return replace(self.proposal, alpha=problem.shaped(alpha), w=w, certificate=certificate)

    @property
    def certificate(self) -> Certificate:
        return self.assessment.certificate

    @property
    def alpha(self) -> NDArray[np.float64]:
        """The dual variables: one for each row, or with two terms a row n × 2, with α and α*."""
        return self.problem.shaped(self.assessment.alpha)

    @property
    def coef(self) -> Vector:
        """β, one for each row, in f(x) = Σ βᵢ k(xᵢ, x) + b. It is αy, or α - α* in regression."""
        return self.problem.row_coef(self.assessment.alpha) + 0.0

    @property
    def multipliers(self) -> list[Vector]:
        """For each constraint, by row: how fast the optimum rises as its bounds are raised.

        It is positive where `low` binds, negative where `high` does, and otherwise 0.
        """
        return self.problem.with_all_terms.multipliers(self.assessment.alpha)

    @property
    def b(self) -> float:
        return self.assessment.offsets.b

    @property
    def b_interval(self) -> tuple[float, float]:
        """The range of intercepts that are best for this w."""
        low, high = self.assessment.offsets.b_interval
        return low, high

    @property
    def rho(self) -> float | None:
        """ρ, for `NuProblem` and `OneClassProblem`."""
        return self.assessment.offsets.rho

    @property
    def epsilon(self) -> float | None:
        """The tube's half-width, for regression. `NuRegressionProblem` finds its own."""
        return self.assessment.offsets.epsilon

    @property
    def w(self) -> Vector | None:
        """The weights, for the linear kernel and explicit feature maps."""
        return self.assessment.w

    @property
    def objective(self) -> float:
        """The primal objective P."""
        return self.certificate.primal

    @property
    def slack(self) -> Vector:
        """ξ for each row: by how much it misses its margin, or lies outside the tube."""
        own = self.problem.without_constraints(self.assessment.shortfall)
        shortfalls = own.reshape(self.problem.dual.n_rows, -1)
        return shortfalls.max(axis=1, initial=0.0)

    @property
    def margin(self) -> float:
        """1 / ‖w‖, or ρ / ‖w‖ where there is a ρ. It is infinite when f is constant."""
        answer = self.assessment
        if answer.norm == 0 or (answer.narrow_w is None and self._terms_cancel()):
            return math.inf
        return (1.0 if self.rho is None else self.rho) / answer.norm

    @property
    def support(self) -> Indices:
        """The rows that enter f, which for a classifier are those with α > 0."""
        return np.flatnonzero(self._own_coef)

    @property
    def bounded(self) -> Indices:
        """The support vectors with α = Cᵢ. Unpolished: nearer to that than to the margin."""
        dual = self.problem.dual
        alpha = dual.split(self._own_coef)
        used = np.flatnonzero(alpha)
        room = 1 - alpha[used] / dual.upper[used]
        shortfall = self.problem.without_constraints(self.assessment.shortfall)
        push = np.maximum(shortfall - dual.ridge * alpha, 0.0)[used]
        is_at_bound = (room <= push / self.decision_scale) & (room < 0.5)
        return np.setdiff1d(self.support, dual.row[used[~is_at_bound]])

    @property
    def free(self) -> Indices:
        """The support vectors with 0 < α < Cᵢ. With the hinge they lie on the margin."""
        return np.setdiff1d(self.support, self.bounded)

    @cached_property
    def alpha_is_unique(self) -> bool | None:
        """False if other α are optimal too, so that the support count depends on the solver.

        None if it cannot be told: the answer is not optimal, too many rows are on the margin, or
        the problem has constraints, an ℓ1 penalty or custom terms.
        """
        if self.status is not Status.OPTIMAL or self.problem.declaration.is_general:
            return None
        return alpha_is_unique(self.problem, self.assessment)

    def decision_bounds(self, X: Any) -> tuple[Vector, Vector]:
        """Return (low, high): for each row of X, a range that holds the exact optimum's f(x).

        The range is proven, rounding included, whatever this solution's status, and covers every
        optimal b. A row whose range leaves out 0 has the same class at the exact optimum. The
        ends are infinite unless the kernel is valid by construction and the gap is finite. They are
        infinite too with constraints, custom terms or `l1_ratio=1`.

        >>> import qpsvm
        >>> solution = qpsvm.solve(qpsvm.Problem([[0.0], [2.0]], ["no", "yes"], C=10))
        >>> low, high = solution.decision_bounds([[3.0]])
        >>> bool(1.99999 < low[0] <= 2 <= high[0] < 2.00001)
        True
        """
        return decision_bounds(self.problem, self.assessment, X)

    def __repr__(self) -> str:
        assumed = ", kernel_check='assumed'" if self.certificate.kernel_check == ASSUMED else ""
        own = self._gap_before_polish
        finished = "" if own is None else f" after the polish, from its own gap of {own:.1e}"
        return (
            f"Solution(status={self.status.value!r}, objective={self.objective:.10g}, "
            f"gap={self.certificate.gap:.1e}, support={len(self.support)}, "
            f"solver={self.stats.solver!r}{finished}{assumed})"
        )

    def _repr_html_(self) -> str:
        figures, free, bounded = self.certificate, len(self.free), len(self.bounded)
        facts = {
            "problem": repr(self.problem),
            "objective": f"{self.objective:.10g}",
            "relative gap": f"{figures.gap:.1e} ± {figures.rounding:.1e}",
            "support vectors": f"{free + bounded} ({free} free, {bounded} bounded)",
            "margin": f"{self.margin:.6g}",
        }
        if self.w is not None:
            facts["w"] = np.array2string(self.w, precision=6, threshold=10, separator=", ")
        for name, value in (("b", self.b), ("ρ", self.rho), ("ε", self.epsilon)):
            if value is not None:
                facts[name] = f"{value:.6g}"
        facts |= {"solver": self.stats.solver, "kernel's validity": figures.kernel_check}
        if (own := self._gap_before_polish) is not None:
            facts["finished by"] = f"the polish, from the solver's own gap of {own:.1e}"
        return html_table(f"Solution: {self.status.value}", facts)

    @property
    def _gap_before_polish(self) -> float | None:
        """The gap of the solver's own answer, if only the polish made that optimal."""
        if self.status is not Status.OPTIMAL or not self.stats.polish_rounds:
            return None
        own = self.raw.certificate
        return None if own.passes(self.tol) else abs(own.gap)

    @property
    def decision_scale(self) -> float:
        """The size of the decision values that matter: 1 for a classifier with a C."""
        answer = self.assessment
        dual = self.problem.with_all_terms.dual
        return dual.decision_scale(answer.alpha, answer.decision - self.b)

    @property
    def _own_coef(self) -> Vector:
        """`coef`; but in a `CustomProblem`, whose dual has a row for each term, their α."""
        return self.problem.dual.coef(self.problem.without_constraints(self.assessment.alpha))

    def _terms_cancel(self) -> bool:
        """Return whether Σ βᵢ φ(xᵢ) is zero but for the rounding of its terms."""
        data, answer = self.problem.data, self.assessment
        terms = abs(self.coef) @ np.sqrt(abs(data.gram.diagonal))
        is_flat = np.ptp(answer.decision[data.kept]) <= _FLAT * self.decision_scale
        return bool(is_flat and answer.norm**2 <= UNIT_ROUNDOFF * terms**2)

    def _function(self) -> DecisionFunction:
        return assessed_function(self.problem, self.assessment)
