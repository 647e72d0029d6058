"""The interior-point method on only the variables that a rough answer leaves in doubt.

Most rows of a tall problem are far from the margin, and any rough w tells which bound their α is
on. Those are held there while the others are solved for. Any that then breaks its KKT condition
joins the others, and the solve is repeated.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qpsvm.numerics.arrays import Indices, Vector
from qpsvm.problems.dual import Dual
from qpsvm.results.answer import Answer
from qpsvm.solvers.interior_point.mehrotra import interior_point, solve_low_rank, whole_problem
from qpsvm.solvers.interior_point.newton import LowRankNewton
from qpsvm.solvers.run import Run

_NEAREST_SHARE = 0.03  # of the variables at a bound, those nearest the margin are solved for too
_MOST_ROUNDS = 4  # each doubles that share


def solve_near_margin(dual: Dual, rough: Answer, run: Run) -> Answer:
    """Return the optimum. If over half of the variables are in doubt, all are solved for."""
    alpha, (shortfall, multipliers) = rough.alpha.copy(), dual.shortfalls(rough.scores)
    in_doubt = dual.constraints.is_free(alpha) | _breaks_condition(dual, alpha, shortfall)
    nearest = int(_NEAREST_SHARE * dual.n_variables) + dual.features.shape[1]
    for _ in range(_MOST_ROUNDS):
        distance = np.where(in_doubt, np.inf, abs(shortfall))
        in_doubt[np.argpartition(distance, min(nearest, len(alpha) - 1))[:nearest]] = True
        if 2 * in_doubt.sum() > len(alpha):
            break
        variables = np.flatnonzero(in_doubt)
        answer = _solve_part(dual, alpha, variables, multipliers, run)
        alpha[variables], shortfall = answer.alpha, dual.shortfalls(dual.features @ answer.w)[0]
        newcomers = ~in_doubt & _breaks_condition(dual, alpha, shortfall)
        if run.limit_reached() or (answer.converged and not newcomers.any()):
            return replace(answer, alpha=alpha)
        in_doubt, nearest = in_doubt | newcomers, 2 * nearest
    return solve_low_rank(dual, dual.features, run)


def _breaks_condition(dual: Dual, alpha: Vector, shortfall: Vector) -> np.ndarray:
    """For variables on a bound: α = 0 allows no shortfall, and the upper bound needs ridge·α."""
    return np.where(alpha == 0, shortfall > 0, shortfall < dual.ridge * alpha)


def _solve_part(
    dual: Dual, alpha: Vector, variables: Indices, multipliers: Vector, run: Run
) -> Answer:
    """Solve for `variables`, with the others held at `alpha`."""
    held = alpha.copy()
    held[variables] = 0.0
    constraints = dual.constraints.restricted(variables, alpha[variables])
    X, target = dual.features[dual.row[variables]], dual.target[variables]
    newton = LowRankNewton(X, target, constraints, held_w=dual.coef(held) @ dual.features)
    whole = whole_problem(dual, newton)
    size = whole.objective_size(alpha, multipliers)
    part = replace(
        whole,
        constraints=constraints,
        ridge=dual.ridge[variables],
        objective_size=lambda *_: size,
        hopeless_shortfall=np.inf,  # with no model it fails to converge, and the whole is solved
    )
    return interior_point(part, run.tol / 10, run)
