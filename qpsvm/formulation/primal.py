"""The primal in CVXPY: find the hyperplane w·x + b = 0 with the widest margin.

X has a row for each point, and y has the labels as ±1. With a kernel, X is a factor of the kernel
matrix, so that X Xᵀ = K. In every problem here the first constraint is the one on the margins, and
its Lagrange multipliers are the α of `dual.py`.
"""

from __future__ import annotations

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import Features, Vector
from qpsvm.problems.dual import Dual


def hard_margin(X: Features, y: Vector) -> cp.Problem:
    """Minimise ½‖w‖² subject to yᵢ(w·xᵢ + b) ≥ 1."""
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    margins = cp.multiply(y, X @ w + b) >= 1
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [margins])


def soft_margin(X: Features, y: Vector, C: Vector) -> cp.Problem:
    """Minimise ½‖w‖² + Σ Cᵢξᵢ subject to yᵢ(w·xᵢ + b) ≥ 1 - ξᵢ and ξᵢ ≥ 0."""
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    xi = cp.Variable(len(y), name="xi")
    margins = cp.multiply(y, X @ w + b) >= 1 - xi
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C @ xi), [margins, xi >= 0])


def primal_qp(machine: Dual, X: Features) -> cp.Problem:
    """Return the primal of any machine. Every other one is the soft margin with additions.

    A *machine* is a kind of SVM, and its `Dual` holds the numbers of both its forms. Each margin
    constraint is a *term*, which asks that sign·f(x) ≥ sign·target. A classifier has one term for
    each row, with y as both its sign and its target. Regression has two, for the tube's two walls.
    """
    if machine.is_plain_classifier:
        y, C = machine.sign, machine.upper
        return hard_margin(X, y) if machine.loss.has_hard else soft_margin(X, y, C)

    # For the plain classifier, the reading ends here.
    w = cp.Variable(X.shape[1], name="w")
    f, required = X[machine.row] @ w, machine.sign * machine.target
    # `curvature` is 1, less the ℓ1 share of the penalty. Each |wₖ| is written as two more terms,
    # wₖ ≥ -ξ and wₖ ≤ ξ.
    costs = [machine.curvature * cp.sum_squares(w) / 2] if machine.curvature else []

    # The offsets are b, and in a ν machine also the margin ρ or the tube's half-width ε.
    # `price` is an offset's coefficient in the objective. `strictness` is +1 for ρ and -1 for ε.
    # b's `factor` is 1, except in a user's constraint on w or on several points.
    for offset in machine.offsets:
        value = cp.Variable(name=offset.name)
        costs += [offset.price * value] if offset.price else []
        if offset.name == "b":
            f = f + machine.factor * value
        else:
            required = required + offset.strictness * value

    # The hinge pays C·ξ for a slack, the squared loss pays for its square, and Huber's has both.
    # `upper` is C for the first kind, and `ridge` is 1 / 2C for the second.
    bounds, identity = [], sparse.eye_array(machine.n_variables, format="csc")
    if len(linear := np.flatnonzero(machine.upper < np.inf)):
        xi = cp.Variable(len(linear), name="xi")
        costs.append(machine.upper[linear] @ xi)
        required, bounds = required - identity[:, linear] @ xi, [xi >= 0]
    if len(squared := np.flatnonzero(machine.ridge)):  # a negative slack never pays, so no bound
        zeta = cp.Variable(len(squared), name="zeta" if len(linear) else "xi")
        costs.append(cp.sum_squares(cp.multiply(np.sqrt(0.5 / machine.ridge[squared]), zeta)))
        required = required - identity[:, squared] @ zeta

    margins = cp.multiply(machine.sign, f) >= required
    return cp.Problem(cp.Minimize(sum(costs)), [margins, *bounds])
