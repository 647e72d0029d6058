"""The textbook QPs in CVXPY: the primal and the dual of every machine, and the QP of one block."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.formulation.textbook import dual_equalities, primal_variables
from qpsvm.numerics.arrays import Features, Matrix, Vector
from qpsvm.problems.constraints import Constraints
from qpsvm.problems.dual import Dual

# ‖w‖² as a function of α, given each variable's sign.
SquaredNorm: TypeAlias = Callable[[Any, Vector], Any]


@dataclass(frozen=True)
class QP:
    """A CVXPY problem, and how to read α, the offsets and w from it once it is solved."""

    problem: cp.Problem
    read: Callable[[], tuple[Vector, dict[str, Any], Vector | None]]

    def __post_init__(self) -> None:
        for variable in self.problem.variables():
            variable.belongs_to_a_qp = True


def primal(dual: Dual, X: Features) -> QP:
    """Return the primal, whose first constraint has the dual's α as its multipliers."""
    names = [offset.name for offset in dual.offsets]
    named, objective, achieved, bounds = {}, cp.Constant(0.0), cp.Constant(0.0), []
    for block in primal_variables(dual, X):
        x = named[block.name] = cp.Variable(
            () if block.name in names else len(block.linear), name=block.name
        )
        vector = cp.reshape(x, (x.size,), order="C")
        achieved = achieved + block.columns @ vector
        if block.linear.any():
            objective += block.linear @ vector
        if (block.curvature == 1).all():  # plain squares need no further variables in CVXPY
            objective += cp.sum_squares(x) / 2
        elif block.curvature.any():
            objective += cp.sum_squares(cp.multiply(np.sqrt(block.curvature / 2), x))
        if block.is_nonnegative:
            bounds.append(x >= 0)
    terms = achieved >= dual.sign * dual.target
    return QP(
        cp.Problem(cp.Minimize(objective), [terms, *bounds]),
        lambda: (terms.dual_value, {name: named[name].value for name in names}, named["w"].value),
    )


def dual(dual: Dual, squared_norm: SquaredNorm, X: Features = None) -> QP:
    """Maximise target·β - ½‖w‖² - ½ Σ ridge·α², in the box and on the equalities.

    An ℓ1 penalty needs the features X too. With λ = 1, w is the multiplier of Σ βx = 0.
    """
    alpha = cp.Variable(dual.n_variables, name="alpha")
    objective = (dual.sign * dual.target) @ alpha
    v = None if dual.curvature == 1 else X.T @ cp.multiply(dual.sign, alpha)
    cancels: list[Any] = [] if dual.curvature else [v == 0]
    if dual.curvature:
        objective -= squared_norm(alpha, dual.sign) / (2 * dual.curvature)
    if dual.has_ridge:
        objective -= cp.sum_squares(cp.multiply(np.sqrt(dual.ridge), alpha)) / 2
    # If no term depends on b, its equality says 0 = 0, on which ECOS fails.
    stated = [equality for equality in dual_equalities(dual) if equality.factors.any()]
    equalities = [equality.factors @ alpha == equality.side for equality in stated]

    def read() -> tuple[Vector, dict[str, Any], Vector | None]:
        pairs = zip(stated, equalities, strict=True)
        offsets = {e.offset.name: e.sign * solved.dual_value for e, solved in pairs}
        if v is None:
            return alpha.value, offsets, None
        return alpha.value, offsets, cancels[0].dual_value if cancels else v.value / dual.curvature

    box = [alpha >= 0, *_at_most(alpha, dual.upper)]
    return QP(cp.Problem(cp.Maximize(objective), [*equalities, *cancels, *box]), read)


def block_dual(
    constraints: Constraints, alpha: Vector, gradient: Vector, squared_norm: SquaredNorm
) -> QP:
    """A block's dual in the change from `alpha`, so that a backend's start at 0 is a warm one."""
    change, sign = cp.Variable(len(alpha)), constraints.sign
    conditions = [(sign * indicator) @ change == 0 for indicator in constraints.indicators]
    conditions.append(change >= -alpha)
    conditions += _at_most(change, constraints.upper - alpha)
    objective = cp.Minimize(squared_norm(change, sign) / 2 - (sign * gradient) @ change)
    return QP(cp.Problem(objective, conditions), lambda: (alpha + change.value, {}, None))


def norm_by_features(X: Features) -> SquaredNorm:
    """Return ‖Σ βᵢxᵢ‖², which needs no n × n matrix."""
    return lambda alpha, sign: cp.sum_squares(X.T @ _coef(alpha, sign, X.shape[0]))


def norm_by_kernel(K: Matrix) -> SquaredNorm:
    """Return βᵀKβ. CVXPY's own test of K rejects valid kernels, and is skipped."""

    def squared_norm(alpha: Any, sign: Vector) -> Any:
        if len(sign) == len(K):
            return cp.quad_form(alpha, cp.psd_wrap((K + K.T) * np.outer(sign, sign / 2)))
        return cp.quad_form(_coef(alpha, sign, len(K)), cp.psd_wrap((K + K.T) / 2))

    return squared_norm


def _coef(alpha: Any, sign: Vector, n_rows: int) -> Any:
    """Return each row's coefficient: αy, or α - α* in regression."""
    if len(sign) == n_rows:
        return cp.multiply(sign, alpha)
    starts = np.arange(0, len(sign) + 1, len(sign) // n_rows)
    return sparse.csr_array((sign, np.arange(len(sign)), starts)) @ alpha


def _at_most(x: Any, limits: Vector) -> list[Any]:
    """Return the constraint x ≤ limits, on the entries where that is finite."""
    finite = np.flatnonzero(limits < np.inf)
    if len(finite) == len(limits):
        return [x <= limits]
    return [x[finite] <= limits[finite]] if len(finite) else []


def with_constraints(qp: QP, constraints: list[Any]) -> cp.Problem:
    """Return the QP with a user's constraints added, unless one of them could have no effect."""
    extended = cp.Problem(qp.problem.objective, [*qp.problem.constraints, *constraints])
    reached = {variable.id for variable in qp.problem.variables()}
    others = [variable for variable in extended.variables() if variable.id not in reached]
    # A variable of the user's own must be tied to the QP's, perhaps by way of further ones.
    ties = [{variable.id for variable in added.variables()} for added in extended.constraints]
    while new := set().union(*(tie for tie in ties if tie & reached)) - reached:
        reached |= new
    for variable in others:
        if hasattr(variable, "belongs_to_a_qp") or variable.id not in reached:
            raise ValueError(
                f"a constraint is on a variable {variable.name()} that is not this formulation's. "
                "Take the variables from the cvxpy.var_dict of the formulation that you solve."
            )
    return extended
