"""The dual in CVXPY. It has a variable αᵢ for each margin constraint of `primal.py`.

Setting the Lagrangian's derivatives to zero gives w = Σ αᵢyᵢxᵢ, Σ αᵢyᵢ = 0 and αᵢ + μᵢ = C. Here
μᵢ ≥ 0 is the multiplier of ξᵢ ≥ 0, so αᵢ ≤ C. That leaves a problem in α alone, in which the points
appear only in ‖w‖² = Σᵢⱼ αᵢαⱼyᵢyⱼ k(xᵢ, xⱼ).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import Features, Matrix, Vector
from qpsvm.problems.dual import Dual, Equality

# ‖w‖² as a function of α and y. It comes from `norm_by_features` or `norm_by_kernel`, below.
SquaredNorm: TypeAlias = Callable[[Any, Vector], Any]


def classifier_dual(squared_norm: SquaredNorm, y: Vector, C: Vector) -> cp.Problem:
    """Maximise Σ αᵢ - ½‖w‖² subject to Σ αᵢyᵢ = 0 and 0 ≤ αᵢ ≤ Cᵢ. The hard margin has C = ∞."""
    alpha = cp.Variable(len(y), name="alpha")
    objective = cp.sum(alpha) - squared_norm(alpha, y) / 2
    return cp.Problem(cp.Maximize(objective), [y @ alpha == 0, alpha >= 0, *upper_bounds(alpha, C)])


def dual_qp(machine: Dual, squared_norm: SquaredNorm, X: Features) -> cp.Problem:
    """Return the dual of any machine. Every other one is the classifier's with additions.

    The equalities come first among the constraints. Only an ℓ1 penalty needs the features X.
    """
    if machine.is_plain_classifier:
        return classifier_dual(squared_norm, machine.sign, machine.upper)

    # Each α is multiplied by the right side of its constraint, which for a classifier is 1.
    alpha = cp.Variable(machine.n_variables, name="alpha")
    objective = (machine.sign * machine.target) @ alpha
    equalities = [
        equality.factors @ alpha == equality.side for equality in nonzero_equalities(machine)
    ]
    if machine.curvature:
        objective -= squared_norm(alpha, machine.sign) / (2 * machine.curvature)
    else:  # with a pure ℓ1 penalty w is linear in the Lagrangian, so its factor must be zero
        equalities.append(X.T @ cp.multiply(machine.sign, alpha) == 0)
    if machine.has_ridge:  # a squared slack leaves a square of α
        objective -= cp.sum_squares(cp.multiply(np.sqrt(machine.ridge), alpha)) / 2
    box = [alpha >= 0, *upper_bounds(alpha, machine.upper)]
    return cp.Problem(cp.Maximize(objective), [*equalities, *box])


def nonzero_equalities(machine: Dual) -> list[Equality]:
    """Return the equalities without any that says 0 = 0, on which ECOS fails."""
    return [equality for equality in machine.equalities() if equality.factors.any()]


def norm_by_features(X: Features) -> SquaredNorm:
    """Return ‖Σ αᵢyᵢxᵢ‖², which needs no n × n matrix."""
    return lambda alpha, sign: cp.sum_squares(X.T @ _coef(alpha, sign, X.shape[0]))


def norm_by_kernel(K: Matrix) -> SquaredNorm:
    """Return Σᵢⱼ αᵢαⱼyᵢyⱼKᵢⱼ. CVXPY's own test of K rejects valid kernels, and is skipped."""

    def squared_norm(alpha: Any, sign: Vector) -> Any:
        symmetric = (K + K.T) / 2
        if len(sign) == len(K):
            return cp.quad_form(alpha, cp.psd_wrap(symmetric * np.outer(sign, sign)))
        return cp.quad_form(_coef(alpha, sign, len(K)), cp.psd_wrap(symmetric))

    return squared_norm


def _coef(alpha: Any, sign: Vector, n_rows: int) -> Any:
    """Return each row's coefficient: αy, or α - α* in regression."""
    if len(sign) == n_rows:
        return cp.multiply(sign, alpha)
    starts = np.arange(0, len(sign) + 1, len(sign) // n_rows)
    return sparse.csr_array((sign, np.arange(len(sign)), starts)) @ alpha


def upper_bounds(x: Any, limits: Vector) -> list[Any]:
    """Return the constraint x ≤ limits, on the entries where that is finite."""
    finite = np.flatnonzero(limits < np.inf)
    if len(finite) == len(limits):
        return [x <= limits]
    return [x[finite] <= limits[finite]] if len(finite) else []
