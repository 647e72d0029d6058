"""The textbook QPs in CVXPY: the primal and the dual of every machine, and the QP of one block."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import Features, Matrix, Vector
from qpsvm.problems.constraints import Constraints
from qpsvm.problems.dual import Dual

# ‖w‖² as a function of α, given each variable's sign.
SquaredNorm: TypeAlias = Callable[[Any, Vector], Any]


@dataclass(frozen=True)
class QP:
    """A CVXPY problem, and how to read α, b and w from it once it is solved."""

    problem: cp.Problem
    read: Callable[[], tuple[Vector, Any, Vector | None]]

    def __post_init__(self) -> None:
        for variable in self.problem.variables():
            variable.belongs_to_a_qp = True


def primal(dual: Dual, X: Features) -> QP:
    """Minimise ½‖w‖² plus the loss, with a constraint for each variable α of the dual.

    For a classifier the constraint is y·f(x) ≥ 1 - ξ, and for regression ±(f(x) - y) ≥ -ε - ξ.
    """
    w = cp.Variable(X.shape[1], name="w")
    rows = X if dual.n_variables == dual.n_rows else X[dual.row]
    b = cp.Variable(name="b") if dual.totals else cp.Constant(0.0)
    f, objective = rows @ w + b, cp.sum_squares(w) / 2
    if sum(dual.totals):  # one-class: b = -ρ, and the objective has -νWρ
        objective += sum(dual.totals) * b
    achieved, required = cp.multiply(dual.sign, f), dual.sign * dual.target
    if len(dual.totals) == 2:  # a ν machine: what is required is a variable too, with a price
        price = dual.totals[0] - dual.totals[1]
        if dual.n_variables > dual.n_rows:
            epsilon = cp.Variable(name="epsilon")
            required, objective = required - epsilon, objective + price * epsilon
        else:
            rho = cp.Variable(name="rho")
            required, objective = rho, objective - price * rho

    if dual.may_be_unbounded:  # the hard margin
        constraints = [achieved >= required]
    else:
        slack = cp.Variable(dual.n_variables, name="xi")
        constraints = [achieved >= required - slack]
        if dual.has_ridge:  # a negative slack would only cost more, so it needs no bound
            objective += cp.sum_squares(cp.multiply(np.sqrt(dual.costs), slack))
        else:
            objective += dual.costs @ slack
            constraints.append(slack >= 0)
    problem = cp.Problem(cp.Minimize(objective), constraints)
    return QP(problem, lambda: (constraints[0].dual_value, b.value, w.value))


def dual(dual: Dual, squared_norm: SquaredNorm) -> QP:
    """Maximise target·β - ½‖w‖² - ½ Σ ridge·α², in the box and on the equalities."""
    alpha = cp.Variable(dual.n_variables, name="alpha")
    objective = (dual.sign * dual.target) @ alpha - squared_norm(alpha, dual.sign) / 2
    if dual.has_ridge:
        objective -= cp.sum_squares(cp.multiply(np.sqrt(dual.ridge), alpha)) / 2
    equalities = []
    if dual.totals:  # its multiplier is b
        equalities.append(dual.sign @ alpha == sum(dual.totals))
    if len(dual.totals) == 2:  # its multiplier is ε, or -ρ
        equalities.append(cp.sum(alpha) == dual.totals[0] - dual.totals[1])
    box = [alpha >= 0, alpha <= dual.upper] if dual.constraints.has_upper_bound else [alpha >= 0]
    problem = cp.Problem(cp.Maximize(objective), [*equalities, *box])
    return QP(problem, lambda: (alpha.value, equalities[0].dual_value if equalities else 0.0, None))


def block_dual(
    constraints: Constraints, alpha: Vector, gradient: Vector, squared_norm: SquaredNorm
) -> QP:
    """A block's dual in the change from `alpha`, so that a backend's start at 0 is a warm one."""
    change, sign = cp.Variable(len(alpha)), constraints.sign
    conditions = [(sign * indicator) @ change == 0 for indicator in constraints.indicators]
    conditions.append(change >= -alpha)
    if constraints.has_upper_bound:
        conditions.append(change <= constraints.upper - alpha)
    objective = cp.Minimize(squared_norm(change, sign) / 2 - (sign * gradient) @ change)
    return QP(cp.Problem(objective, conditions), lambda: (alpha + change.value, None, None))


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
    return sparse.csr_array((sign, np.arange(2 * n_rows), 2 * np.arange(n_rows + 1))) @ alpha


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
