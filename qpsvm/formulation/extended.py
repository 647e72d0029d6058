"""A textbook QP with a user's own CVXPY constraints, which no certificate covers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cvxpy as cp

from qpsvm.numerics.arrays import Vector
from qpsvm.problems.base import BaseProblem
from qpsvm.results.predicts import Predicts


@dataclass(frozen=True, eq=False, repr=False)
class ExtendedSolution(Predicts):
    """A backend's answer to a QP with added constraints. It predicts, but is not certified.

    Attributes:
        problem: The machine without those constraints.
        alpha, coef, w, b, rho, epsilon: As in a `Solution`. If the primal was solved on explicit
            features, `coef` is None: with constraints on w, w is no longer Σ βᵢ xᵢ.
        objective, qp_objective: The value of the problem that was solved, with your constraints.
        status: The backend's own word. qpsvm has not checked it.
    """

    problem: BaseProblem
    alpha: Any
    coef: Vector | None
    w: Vector | None
    b: float
    rho: float | None
    epsilon: float | None
    objective: float
    status: str

    @property
    def qp_objective(self) -> float:
        return self.objective

    def __repr__(self) -> str:
        return (
            f"ExtendedSolution(objective={self.objective:.6g}, b={self.b:.6g}): {self.status} by "
            "the backend's own account. qpsvm's certificate does not cover added constraints."
        )


def with_constraints(qp: cp.Problem, constraints: list[Any]) -> cp.Problem:
    """Return the QP with a user's constraints added, unless one of them could have no effect."""
    extended = cp.Problem(qp.objective, [*qp.constraints, *constraints])
    reached = {variable.id for variable in qp.variables()}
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
