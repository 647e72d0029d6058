"""The duality argument.

Weak duality says that the dual objective D of any feasible α is at most the optimum, and that the
primal objective P of any model is at least the optimum:

    D ≤ optimum ≤ P.

So if P and D agree to `tol`, the model is optimal to `tol`, whoever produced it and however.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from qpsvm.certificate.dilution import undiluted_gap
from qpsvm.certificate.kkt import primal_feasibility
from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.stacks import choose, larger, ratio
from qpsvm.pickling import Pickled
from qpsvm.problems.dual import Dual
from qpsvm.problems.loss import Loss
from qpsvm.reporting.notebook import html_table

UNDILUTED_GAP = "undiluted_gap"


@dataclass(frozen=True)
class Certificate(Pickled):
    """Proof of how near an answer is to the optimum, as `certify` and `solve` return it.

    Attributes:
        primal, dual: The objectives P and D, with D ≤ optimum ≤ P. For a hard tube the second
            holds only as nearly as the model lies within the tube.
        gap: (P - D) / S. S is P, without the negative term -νWρ in the machines that have one.
        rounding: A bound on the error in computing the gap.
        residuals: By name, how far each KKT condition is from holding. They have no units.
            Where a few rows make up nearly all of S, "undiluted_gap" is among them: the gap as a
            share of what S would be if no row counted for more than an ordinary one.
        kernel_check: Why the kernel counts as valid: "by construction", "tested" or "assumed".
            If it is assumed, then so is D ≤ optimum.

    >>> import qpsvm
    >>> certificate = qpsvm.certify(qpsvm.Problem([[0], [2]], [-1, 1]), [0.25, 0.25], -0.5)
    >>> certificate.dual, certificate.primal, certificate.passes(1e-8)
    (0.375, 1.125, False)
    """

    primal: float
    dual: float
    gap: float
    rounding: float
    residuals: dict[str, float]
    kernel_check: str

    @property
    def worst(self) -> float:
        """The smallest tolerance at which the certificate passes."""
        # A gap below zero by more than rounding contradicts weak duality, and proves nothing.
        return max([abs(self.gap) + self.rounding, *self.residuals.values()])

    def passes(self, tol: float = 1e-8) -> bool:
        """Return whether the gap, with its rounding, and every residual are within `tol`."""
        return bool(self.worst <= tol)

    def _repr_html_(self) -> str:
        residuals = {name.replace("_", " "): f"{size:.1e}" for name, size in self.residuals.items()}
        facts = {
            "primal P": f"{self.primal:.10g}",
            "dual D": f"{self.dual:.10g}",
            "relative gap": f"{self.gap:.1e} ± {self.rounding:.1e}",
            **residuals,
            "passes at a tolerance above": f"{self.worst:.1e}",
            "kernel's validity": self.kernel_check,
        }
        return html_table("Certificate: D ≤ optimum ≤ P", facts)


class Objective(NamedTuple):
    objective: float  # P
    scale: float  # S, which the gap is relative to


def primal_objective(
    loss: Loss, squared_norm: float, shortfall: Vector, offset_term: float
) -> Objective:
    """Return P = ½‖w‖² + the loss + the term in ρ or ε, for a model with these shortfalls."""
    without_offsets = loss.objective(squared_norm, shortfall)
    objective, scale = without_offsets + offset_term, without_offsets + larger(offset_term, 0.0)
    is_finite = abs(objective) < math.inf
    return Objective(choose(is_finite, objective, math.inf), choose(is_finite, scale, math.inf))


def relative_gap(upper: Objective, dual_objective: float) -> float:
    """Return (P - D) / S. If S = 0, as when a tube holds every row, only P = D gives no gap."""
    return ratio(upper.objective - dual_objective, upper.scale)


def estimated_gap(dual: Dual, alpha: Vector, scores: Vector) -> float:
    """Return the gap that a solver's own scores suggest. It tells the solver when to stop."""
    shortfall, multipliers = dual.shortfalls(scores)
    squared_norm = float(dual.coef(alpha) @ scores)
    offset_term = float(dual.constraints.totals @ multipliers)
    upper = primal_objective(dual.loss, squared_norm, shortfall, offset_term)
    gap = relative_gap(upper, dual.objective(alpha, squared_norm))
    if dual.loss.has_hard:  # P may then be below D
        gap = max(abs(gap), 2 * primal_feasibility(dual.loss, shortfall, dual.target_scale))
    return max(gap, undiluted_gap(dual, alpha, shortfall, 0.0, squared_norm, upper.scale) or gap)
