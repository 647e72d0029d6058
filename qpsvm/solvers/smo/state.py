"""A block of the dual as the compiled solvers hold it: one matrix, with a column for each variable.

In β = sign·α every variable looks alike: βᵢ lies in [lowerᵢ, upperᵢ], and Σβ is fixed in each
group. So β moves in pairs of one group: what one variable gains, another loses.

With no equality, a variable may also move alone. That needs no second algorithm: one more
variable is added, unbounded and at the origin of feature space, so that it changes nothing. A
step with it as the partner is a step along one coordinate.
"""

from __future__ import annotations

import math

from qpsvm.numerics.arrays import Matrix, Vector, read_only
from qpsvm.numerics.compilation import compiled, inlined
from qpsvm.numerics.simd import aligned
from qpsvm.problems.constraints import Constraints

# The rows of the state. GRADIENT is the dual's, in β. Each group has a row RISE + 2·group and a row
# FALL + 2·group. They hold 0 for its members that can move that way, and ∓∞ for all other
# variables, so that adding them to the gradient selects without a branch.
POSITION, DIAGONAL, GRADIENT, BETA, LOWER, UPPER, GROUP, RISE, FALL = range(9)
STATE_ROWS = 11


def initial_state(H: Matrix, constraints: Constraints, alpha: Vector, gradient: Vector) -> Matrix:
    """Return the state at `alpha`. H is padded as `Block.padded` is."""
    state = aligned(STATE_ROWS, len(H))
    vectors = map(read_only, (constraints.sign, constraints.upper, alpha, gradient))
    fill_state(state, H, len(constraints.groups), *vectors)
    return state


@compiled
def fill_state(
    state: Matrix, H: Matrix, n_groups: int,
    sign: Vector, upper: Vector, alpha: Vector, gradient: Vector,
) -> None:  # fmt: skip
    """Write the state of the variables, and of the padding beyond them, which cannot move."""
    for row in range(STATE_ROWS):
        blank = 0.0 if row < RISE else math.inf if (row - RISE) % 2 else -math.inf
        for column in range(state.shape[1]):
            state[row, column] = column if row == POSITION else blank
    for i in range(len(alpha)):
        state[DIAGONAL, i], state[GRADIENT, i] = H[i, i], gradient[i]
        state[UPPER if sign[i] > 0 else LOWER, i] = sign[i] * upper[i]
        state[GROUP, i] = n_groups == 2 and sign[i] < 0
        set_beta(state, i, sign[i] * alpha[i])
    if n_groups == 0:
        origin = len(alpha)
        state[LOWER, origin], state[UPPER, origin] = -math.inf, math.inf
        set_beta(state, origin, 0.0)


@inlined
def set_beta(state: Matrix, variable: int, beta: float) -> None:
    state[BETA, variable], rows = beta, 2 * int(state[GROUP, variable])
    state[RISE + rows, variable] = 0.0 if beta < state[UPPER, variable] else -math.inf
    state[FALL + rows, variable] = 0.0 if beta > state[LOWER, variable] else math.inf


@inlined
def room(state: Matrix, variable: int) -> float:
    """Return how far the variable is from its nearer bound. It is *free* if that is above 0."""
    beta = state[BETA, variable]
    return min(state[UPPER, variable] - beta, beta - state[LOWER, variable])


@compiled
def list_free(state: Matrix, free: Vector) -> int:
    """Write the free variables to `free`, and return how many there are."""
    count = 0
    for variable in range(state.shape[1]):
        if room(state, variable) > 0:
            free[count] = variable
            count += 1
    return count
