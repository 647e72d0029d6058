"""Turn an earlier answer into a feasible start, also after C, ν or the kernel has changed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm.numerics.arrays import Vector
from qpsvm.problems.base import BaseProblem
from qpsvm.results.answer import Answer, as_alpha, net_alpha
from qpsvm.results.solution import Solution
from qpsvm.solvers.presolve import Presolved

_ROUNDING = 1e-14
_LARGEST = 1e100  # the square of a larger α could overflow


def warm_answer(problem: BaseProblem, presolved: Presolved, earlier: Any) -> Answer | None:
    """Return the start that a `Solution` on the same rows, or an α, gives."""
    dual = presolved.dual
    if problem.declaration.is_general:
        return _general_start(presolved, problem, earlier)
    if isinstance(earlier, Solution):
        same_terms = earlier.problem.variables_per_row == problem.variables_per_row
        given = earlier.alpha if same_terms else net_alpha(earlier.problem, earlier.coef)
        alpha = as_alpha(problem, given, "warm_start")
        alpha = following_cost(alpha, _growth_of_cost(earlier.problem, problem), problem)
    else:
        alpha = as_alpha(problem, earlier, "warm_start")
    alpha = np.clip(presolved.from_user(Answer(alpha)).alpha, 0.0, np.minimum(dual.upper, _LARGEST))
    # The rounding of α / ρ, or of α times a ratio, would make bounded variables look free.
    alpha = np.where(alpha >= (1 - _ROUNDING) * dual.upper, dual.upper, alpha)
    return Answer(dual.constraints.rebalance(dual.without_overlap(alpha)))


def _general_start(presolved: Presolved, problem: BaseProblem, earlier: Any) -> Answer | None:
    """A solution helps only if it has the same terms. With an ℓ1 penalty its w is what counts."""
    alpha, w = earlier, None
    if isinstance(earlier, Solution):
        alpha, w = earlier.assessment.alpha, earlier.w if problem.declaration.l1_ratio else None
        if (
            len(alpha) != len(problem.with_all_terms.primal.sign)
            or earlier.problem.X.shape != problem.X.shape
        ):
            return None
        w = w if earlier.problem.kernel == problem.kernel else None
    start = presolved.from_user(Answer(as_alpha(problem, alpha, "warm_start"), None, w))
    return replace(
        start, alpha=np.clip(start.alpha, 0.0, np.minimum(presolved.dual.upper, _LARGEST))
    )


def _growth_of_cost(earlier: BaseProblem, problem: BaseProblem) -> float:
    old, new = earlier.dual, problem.dual
    is_bounded = old.constraints.has_upper_bound and new.constraints.has_upper_bound
    is_alike = is_bounded and old.n_variables == new.n_variables
    return float(new.upper.sum() / old.upper.sum()) if is_alike else 1.0


def following_cost(alpha: Vector, growth: float, problem: BaseProblem) -> Vector:
    """Return a start, given the α for a C that was `growth` times smaller.

    Variables at their bound tend to stay there, so α follows C. With few, it hardly does.
    """
    if growth == 1:
        return alpha
    at_bound = (alpha > 0) & (growth * alpha >= (1 - _ROUNDING) * problem.dual.upper)
    if at_bound.any() and (growth < 1 or 2 * at_bound.sum() > np.count_nonzero(alpha)):
        return growth * alpha
    return alpha
