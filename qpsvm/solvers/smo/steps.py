"""Sequential minimal optimisation with second-order selection (Fan, Chen and Lin, 2005).

In β = sign·α every variable looks alike: βᵢ lies in [lowerᵢ, upperᵢ], and Σβ is fixed in each
group. Let g be the dual's gradient in β. At the optimum, no variable that can rise has a larger g
than one of its group that can fall. Until then, each step takes from the worst group

    i   the variable that can rise with the largest g,
    j   the variable that can fall with the largest gain (gᵢ - gⱼ)² / (Hᵢᵢ + Hⱼⱼ - 2Hᵢⱼ),

and moves weight from j to i, to the top of that parabola or to the edge of the box.

With no equality, a variable may also move alone. That needs no second algorithm: one more
variable is added, unbounded and at the origin of feature space, so that it changes nothing. A
step with it as the partner is a step along one coordinate.
"""

from __future__ import annotations

import math

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Matrix, Vector
from qpsvm.numerics.simd import (
    LANES,
    Lanes,
    aligned,
    compiled,
    if_greater,
    inlined,
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    smallest,
    splat,
    store,
)
from qpsvm.problems.constraints import Constraints
from qpsvm.solvers.decomposition.block import Block
from qpsvm.solvers.run import Run, SMOStep

# The rows of the state, which has a column for each variable. Each group has a row RISE + 2·group
# and a row FALL + 2·group. They hold 0 for its members that can move that way, and ∓∞ for all
# other variables, so that adding them to g selects without a branch.
POSITION, DIAGONAL, GRADIENT, BETA, LOWER, UPPER, GROUP, RISE, FALL = range(9)
_STATE_ROWS = 11
_FLATTEST = 1e-300  # stands in for a curvature that rounding has made zero or negative
_LONGEST_STEP = 1e200  # a longer one means that the dual is unbounded along the pair
BATCH = 2**25  # variables × steps between looks at the clock and at Ctrl-C: about 20 ms


@compiled
def take_steps(
    H: Matrix, state: Matrix, n_groups: int, goal: float, most: int
) -> tuple[int, float, int, int]:
    """Take up to `most` steps. Return their count, the violation left, and the last pair."""
    beta, lower, upper, g = state[BETA], state[LOWER], state[UPPER], state[GRADIENT]
    for variable in range(len(H)):
        state[DIAGONAL, variable] = H[variable, variable]
        _set_beta(state, variable, beta[variable])
    taken, i, j, step = 0, 0, 0, 0.0
    while True:
        violation, worst_group, best_riser = -math.inf, 0, 0
        for group in range(n_groups):
            riser, excess = _update_and_select(H, state, group, i, j, step)
            step = 0.0  # g is up to date now
            if excess > violation:
                violation, worst_group, best_riser = excess, group, riser
        if not violation > goal or taken == most:
            return taken, violation, i, j
        i = best_riser
        j = _best_partner(H, state, worst_group, i)
        curvature = max(H[i, i] + H[j, j] - 2 * H[i, j], _FLATTEST)
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        step = min((g[i] - g[j]) / curvature, room_i, room_j)
        if not 0 < step < _LONGEST_STEP:
            return taken, violation, i, j
        _set_beta(state, i, upper[i] if step == room_i else min(beta[i] + step, upper[i]))
        _set_beta(state, j, lower[j] if step == room_j else max(beta[j] - step, lower[j]))
        taken += 1


@inlined
def _update_and_select(
    H: Matrix, state: Matrix, group: int, i: int, j: int, step: float
) -> tuple[int, float]:
    """Update g for a step from j to i. Return the group's next i, and its KKT violation."""
    width = state.shape[1]
    top, bottom, starts = splat(-math.inf), splat(math.inf), splat(0.0)
    for start in range(0, width, LANES):
        difference = load(H, j * width + start) - load(H, i * width + start)
        g = multiply_add(difference, step, _lanes(state, GRADIENT, start))
        store(state, GRADIENT * width + start, g)
        rising = g + _lanes(state, RISE + 2 * group, start)
        starts = if_greater(rising, top, start, starts)
        top = maximum(rising, top)
        bottom = minimum(g + _lanes(state, FALL + 2 * group, start), bottom)
    return _argmax(top, starts, state), largest(top) - smallest(bottom)


@inlined
def _best_partner(H: Matrix, state: Matrix, group: int, i: int) -> int:
    """Return the j of the group for which a step from j to i would gain most, but for the box."""
    width = state.shape[1]
    best, starts = splat(-1.0), splat(0.0)
    for start in range(0, width, LANES):
        falling = _lanes(state, GRADIENT, start) + _lanes(state, FALL + 2 * group, start)
        slope = maximum(state[GRADIENT, i] - falling, 0.0)
        diagonals = _lanes(state, DIAGONAL, start) + state[DIAGONAL, i]
        curvature = multiply_add(load(H, i * width + start), -2.0, diagonals)
        gain = slope * slope / maximum(curvature, _FLATTEST)
        starts = if_greater(gain, best, start, starts)
        best = maximum(gain, best)
    return _argmax(best, starts, state)


@inlined
def _set_beta(state: Matrix, variable: int, beta: float) -> None:
    state[BETA, variable], rows = beta, 2 * int(state[GROUP, variable])
    state[RISE + rows, variable] = 0.0 if beta < state[UPPER, variable] else -math.inf
    state[FALL + rows, variable] = 0.0 if beta > state[LOWER, variable] else math.inf


@inlined
def _lanes(state: Matrix, row: int, start: int) -> Lanes:
    return load(state, row * state.shape[1] + start)


@inlined
def _argmax(values: Lanes, starts: Lanes, state: Matrix) -> int:
    """Return the position of the largest value, given where each lane found its own."""
    positions = starts + _lanes(state, POSITION, 0)
    return int(smallest(if_greater(largest(values), values, math.inf, positions)))


def _empty_state(n: int) -> Matrix:
    """Return the state of n variables, and of the padding, none of which can move."""
    state = aligned(_STATE_ROWS, n)
    _clear(state)
    return state


@compiled
def _clear(state: Matrix) -> None:
    for row in range(_STATE_ROWS):
        blank = 0.0 if row < RISE else math.inf if (row - RISE) % 2 else -math.inf
        for column in range(state.shape[1]):
            state[row, column] = column if row == POSITION else blank


def initial_state(constraints: Constraints, alpha: Vector, gradient: Vector, width: int) -> Matrix:
    n, state = len(alpha), _empty_state(width)
    state[GRADIENT, :n], state[BETA, :n] = gradient, constraints.sign * alpha
    bound = constraints.sign * constraints.upper
    state[LOWER, :n], state[UPPER, :n] = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
    if len(constraints.groups) == 2:
        state[GROUP, :n] = constraints.indicators[1]
    elif not constraints.groups:  # the added variable at the origin
        state[LOWER, n], state[UPPER, n] = -math.inf, math.inf
    return state


def initial_states(constraints: Constraints, target: Matrix) -> Matrix:
    """Return the state at α = 0 for each problem of a stack, which has one group."""
    (n, count), bound = target.shape, (constraints.sign * constraints.upper).T
    states = np.tile(_empty_state(n), (count, 1, 1))
    states[:, GRADIENT, :n] = target.T
    states[:, LOWER, :n], states[:, UPPER, :n] = np.minimum(bound, 0.0), np.maximum(bound, 0.0)
    return states


def state_of_some(state: Matrix, variables: Indices) -> Matrix:
    """Return a copy of these variables' columns of the state."""
    part = _empty_state(len(variables))
    part[GRADIENT:RISE, : len(variables)] = state[GRADIENT:RISE].take(variables, axis=1)
    return part


def smo(block: Block, goal: float, run: Run, most_steps: int) -> tuple[Vector, bool]:
    """Return α after at most `most_steps`, and whether its KKT violation is within `goal`."""
    run.use("smo")
    n = len(block.alpha)
    state = initial_state(block.constraints, block.alpha, block.gradient, len(block.padded))
    n_groups = max(len(block.constraints.groups), 1)
    if goal < 1e-12 * block.decision_scale:  # no violation below g's own rounding can be seen
        goal = max(goal, 8 * UNIT_ROUNDOFF * float(np.median(abs(block.gradient))))
    batch = BATCH // state.shape[1] if run.trace is None else 1
    while True:
        before = state[BETA].copy()
        allowed = min(batch, most_steps, run.iterations_left(most_steps))
        taken, violation, i, j = take_steps(block.padded, state, n_groups, goal, allowed)
        run.iterations += taken
        most_steps -= taken
        if run.trace is not None and taken:
            pair = [int(block.variables[k]) if k < n else None for k in (i, j)]
            step = state[BETA, i] - before[i] if i < n else before[j] - state[BETA, j]
            run.trace.append(SMOStep(pair[0], pair[1], step, *abs(state[BETA, [i, j]])))
        if taken < batch or violation <= goal or run.limit_reached():
            return abs(state[BETA, :n]), violation <= goal
