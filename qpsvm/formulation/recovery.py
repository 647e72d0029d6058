"""Getting α, w and b back from a solved primal or a solved dual.

α is a variable of the dual and a Lagrange multiplier of the primal, and with b it is the other way
round. A solver finds both, and CVXPY calls a constraint's multiplier its `dual_value`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import cvxpy as cp

from qpsvm.formulation.dual import nonzero_equalities
from qpsvm.numerics.arrays import Features, Vector
from qpsvm.problems.dual import Dual


class Recovered(NamedTuple):
    alpha: Vector
    w: Vector | None
    offsets: dict[str, Any]  # b, unless the machine has no intercept; and in a ν machine, ρ or ε


def from_primal(qp: cp.Problem, machine: Dual) -> Recovered:
    """w and b are variables, and α is the multiplier of yᵢ(w·xᵢ + b) ≥ 1 - ξᵢ."""
    alpha = qp.constraints[0].dual_value
    w = qp.var_dict["w"].value
    offsets = {offset.name: qp.var_dict[offset.name].value for offset in machine.offsets}
    return Recovered(alpha, w, offsets)


def from_dual(qp: cp.Problem, machine: Dual, X: Features) -> Recovered:
    """α is the variable, w is Σ αᵢyᵢxᵢ, and b is the multiplier of Σ αᵢyᵢ = 0.

    Textbooks take b = yᵢ - w·xᵢ on a row with 0 < αᵢ < C. At the optimum that is the same number,
    but the multiplier needs no guess at which α are on a bound, and exists even if all of them are.
    Without the features X, as with a kernel, w is None and α defines the model.
    """
    alpha, equalities = qp.var_dict["alpha"].value, nonzero_equalities(machine)
    multipliers = [constraint.dual_value for constraint in qp.constraints]
    # b is its multiplier, and ρ or ε is its multiplier up to a sign.
    offsets = {e.offset.name: e.sign * multipliers[k] for k, e in enumerate(equalities)}
    if machine.curvature == 0:  # with a pure ℓ1 penalty, w is the multiplier of Σ αᵢyᵢxᵢ = 0
        return Recovered(alpha, multipliers[len(equalities)], offsets)
    w = None if X is None else X.T @ machine.coef(alpha) / machine.curvature
    return Recovered(alpha, w, offsets)
