"""The textbook primal and dual, stated once. CVXPY, the matrices and the files all read these.

    minimise  ½‖w‖² + Σ price·offset + Σ upper·ξ + Σ ζ² / 2·ridge
    subject to  sign·(w·φ(x) + b) - ρ + ε + ξ + ζ ≥ sign·target,   ξ ≥ 0

A term has the slack ξ if its α has an upper bound, and ζ if it has a ridge. So the hinge has only
ξ, and the Huber loss has both. The squared loss has only ζ, and there the textbook calls it ξ.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import Features, Indices, Vector
from qpsvm.problems.declaration import Offset
from qpsvm.problems.dual import Dual


class Variables(NamedTuple):
    """A vector x of the primal's variables, which costs linear·x + ½ Σ curvature·x²."""

    name: str
    columns: Any  # its factors on the left of each constraint
    linear: Vector
    curvature: Vector
    terms: Indices | None = None  # for slacks: the term that each belongs to
    is_nonnegative: bool = False


class Equality(NamedTuple):
    """factors·α = side. Its Lagrange multiplier is `sign` times the offset."""

    offset: Offset
    factors: Vector
    side: float
    sign: int


def primal_variables(dual: Dual, features: Features) -> Iterator[Variables]:
    """Yield w, then the offsets, then the slacks."""
    d, rows = features.shape[1], features[dual.row]
    yield Variables(
        "w", sparse.diags_array(dual.sign) @ rows, np.zeros(d), np.full(d, dual.curvature)
    )
    for offset, factors, side, sign in dual_equalities(dual):
        yield Variables(offset.name, sign * factors[:, None], np.array([sign * side]), np.zeros(1))

    identity = sparse.eye_array(dual.n_variables, format="csc")
    bounded, ridged = np.flatnonzero(dual.upper < np.inf), np.flatnonzero(dual.ridge)
    if len(bounded):
        costs = dual.upper[bounded]
        yield Variables("xi", identity[:, bounded], costs, 0 * costs, bounded, is_nonnegative=True)
    if len(ridged):  # a negative slack would only cost more, so it needs no bound
        name, curvature = "zeta" if len(bounded) else "xi", 1 / dual.ridge[ridged]
        yield Variables(name, identity[:, ridged], 0 * curvature, curvature, ridged)


def dual_equalities(dual: Dual) -> list[Equality]:
    """Return one for each offset: Σβ for b, and Σα for ρ or ε."""
    return [
        Equality(
            offset, np.ones(dual.n_variables), -offset.strictness * offset.price, -offset.strictness
        )
        if offset.strictness
        else Equality(offset, dual.sign * dual.factor, offset.price, 1)
        for offset in dual.offsets
    ]
