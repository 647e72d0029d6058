"""Whether an optimal α is the only one. w always is, but rows on the margin may trade weight."""

from __future__ import annotations

import numpy as np
from scipy.linalg import null_space

from qpsvm.certificate.assessment import Assessment
from qpsvm.kernels.factor import mercer_factor
from qpsvm.numerics.arrays import Indices, Matrix, used_columns
from qpsvm.problems.base import BaseProblem

ON_MARGIN = 1e-7  # above a certified answer's error, and below any real distance from the margin
MOST_ROWS = 2000  # the test is cubic in the rows on the margin
_MOST_LP_ENTRIES = 250_000  # a dense linear program of ten times this size takes minutes
_ROUNDING = 1e-14  # of the largest α


def alpha_is_unique(problem: BaseProblem, answer: Assessment) -> bool | None:
    """Look for a feasible change of α that leaves w as it is. None: too many rows to tell."""
    dual, features = problem.dual, problem.data.features
    if not answer.alpha.any():
        return True
    scale = dual.decision_scale(answer.alpha, answer.decision - answer.offsets.b)
    # An unpolished α is a hair inside the bounds that it belongs on.
    snap_scale = min(scale, answer.alpha.sum() * dual.typical_diagonal)
    alpha = dual.constraints.snap_to_bounds(answer.alpha, answer.shortfall, snap_scale)
    # A row on the margin whose α is 0 has no shortfall to snap it, and may keep a rounding error.
    alpha = np.where((alpha < _ROUNDING * alpha.max()) & (alpha < dual.upper / 2), 0.0, alpha)
    free = dual.constraints.is_free(alpha)
    on_margin = (abs(answer.shortfall) <= ON_MARGIN * scale) & (dual.upper > 0)
    # The dual is strictly concave in a variable that has a ridge.
    free &= dual.ridge == 0
    variables = np.flatnonzero((free | on_margin) & (dual.ridge == 0) & ~dual.is_mirror(alpha))
    if len(variables) < 2:
        return True
    if features is not None and free.sum() > features.shape[1] + len(dual.totals):
        return False
    if len(variables) > MOST_ROWS:
        return None
    changes = neutral_changes(problem, variables)
    if changes.shape[1] == 0:
        return True
    at_bound = ~free[variables]
    inward = changes[at_bound] * np.where(alpha[variables][at_bound] == 0, 1.0, -1.0)[:, None]
    if not at_bound.any() or np.linalg.matrix_rank(inward, tol=ON_MARGIN) < changes.shape[1]:
        return False  # the free variables can trade among themselves
    if inward.size > _MOST_LP_ENTRIES:
        return None
    from scipy.optimize import linprog

    # Otherwise the variables at a bound must all move inward; the optimum is 0 or at least 1.
    limits = np.repeat([1.0, 0.0], len(inward))
    furthest = linprog(-inward.sum(0), np.vstack([inward, -inward]), limits, bounds=(None, None))
    return bool(furthest.fun > -0.5) if furthest.success else None


def neutral_changes(problem: BaseProblem, variables: Indices) -> Matrix:
    """Return a basis of the changes of α on `variables` that keep both w and the equalities."""
    dual, rows = problem.dual, problem.dual.row[variables]
    if dual.features is None:
        features = mercer_factor(dual.gram.block(rows, rows), bool(dual.totals))
    else:
        _, (features,) = used_columns(dual.features[rows])
    if dual.totals:  # the changes sum to zero, so the origin does not matter
        features = features - features[0]
    system = np.column_stack([features, dual.constraints.indicators[:, variables].T])
    sizes = np.linalg.norm(system, axis=0)
    system = system[:, sizes > 0] / sizes[sizes > 0]
    return null_space(system.T * dual.sign[variables], rcond=1e-10)
