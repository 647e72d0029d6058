"""The small QP that the working-set loop hands to a solver: some variables, the rest fixed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from qpsvm.numerics.arrays import Indices, Matrix, Vector
from qpsvm.numerics.simd import padded
from qpsvm.problems.constraints import Constraints
from qpsvm.problems.dual import Dual
from qpsvm.solvers.run import Run


@dataclass(frozen=True, eq=False)
class Block:
    """Over changes d of β: maximise gradient·d - ½ dᵀHd, with the new α within `constraints`.

    H is the kernel matrix plus the ridge. As a rule a block holds one variable of each row, so that
    no kernel value appears twice. Every machine's block looks alike.
    """

    # H, with each row padded by zeros to whole SIMD vectors. If there is no equality, one more
    # row and column of zeros follow, for SMO.
    padded: Matrix
    constraints: Constraints
    alpha: Vector
    gradient: Vector
    variables: Indices  # which of the dual's these are
    decision_scale: float  # the size of the decision values that matter

    @property
    def hessian(self) -> Matrix:
        return self.padded[: len(self.alpha), : len(self.alpha)]

    @property
    def typical_diagonal(self) -> float:
        """The size of a typical entry of H."""
        return float(abs(self.hessian.diagonal()).mean()) or 1.0

    def hessian_times(self, change: Vector) -> Vector:
        return self.hessian @ change

    def change_to(self, alpha: Vector) -> Vector:
        """Return the change of β that leads to `alpha`."""
        return self.constraints.sign * (alpha - self.alpha)

    def gradient_at(self, alpha: Vector) -> Vector:
        return self.gradient - self.hessian_times(self.change_to(alpha))

    def violation(self, alpha: Vector) -> float:
        """Return the KKT violation at `alpha`."""
        return self.constraints.violations(alpha, self.gradient_at(alpha)).largest


def hessian_of(dual: Dual, variables: Indices, memory: Vector) -> Matrix:
    """Return `Block.padded` for these variables, in `memory`."""
    n = len(variables)
    side = n if dual.totals else n + 1
    H = memory[: side * padded(side)].reshape(side, padded(side))
    dual.gram.square(dual.row[variables], H[:n])
    H[n:] = H[:, n:] = 0.0
    if dual.has_ridge:
        H[np.arange(n), np.arange(n)] += dual.ridge[variables]
    return H


# Returns the block's new α: feasible and, if it can, with no KKT violation above the given goal.
BlockSolver: TypeAlias = Callable[[Block, float, Run], Vector]


def feasible_ascent_step(block: Block, proposal: Vector) -> Vector:
    """Turn an inexact solver's proposal into a feasible step that raises the dual.

    Variables left a hair inside a bound would look like violators and be chosen for ever, so
    they are put on it.
    """
    constraints = block.constraints
    proposal = np.clip(proposal, 0.0, constraints.upper)
    gradient = block.gradient_at(proposal)
    offsets = _multipliers(constraints, proposal, gradient) @ constraints.indicators
    # With a tiny C all decision values are tiny, and so are the shortfalls.
    largest_score = proposal.sum() * block.typical_diagonal
    scale = min(block.decision_scale, largest_score) or block.decision_scale
    snapped = constraints.snap_to_bounds(proposal, constraints.sign * (gradient - offsets), scale)
    for candidate in (snapped, proposal):
        candidate = constraints.rebalance(candidate)
        change = block.change_to(candidate)
        # Along t·change the dual rises by slope·t - curvature·t² / 2.
        slope, curvature = (block.gradient - offsets) @ change, change @ block.hessian_times(change)
        if slope > curvature / 2:
            return candidate
    if 0 < slope < curvature:
        return block.alpha + (candidate - block.alpha) * (slope / curvature)
    return block.alpha


def _multipliers(constraints: Constraints, alpha: Vector, gradient: Vector) -> Vector:
    """Estimate each group's multiplier. Free variables agree on it, and the freest are surest."""
    multipliers = np.array(constraints.violations(alpha, gradient).multipliers)
    freedom = np.minimum(alpha, constraints.upper - alpha)
    for number, (members, _) in enumerate(constraints.groups):
        if (most := freedom[members].max()) > 0:
            weights = (freedom[members] / most) ** 2
            multipliers[number] = np.average(gradient[members], weights=weights)
    return multipliers
