"""Newton's method on the free variables, with the others held on their bounds.

In each group, the free variable that is furthest from its bounds is the *partner* of the others:
whatever they gain, it loses. That keeps the equalities, and leaves a problem with none (the
null-space method: Nocedal and Wright, section 16.2). For variables i and j with partners p and q,
its gradient is gᵢ - gₚ and its Hessian is Hᵢⱼ - Hᵢq - Hₚⱼ + Hₚq.

The Newton step goes as far as the first bound that it meets. That variable is then held too, the
Cholesky factor loses its column, and the walk goes on. Each step raises the dual.

The Hessian is singular when the free variables outnumber the kernel's rank. The least ridge that
lets it be factored turns a direction with no curvature into a very long step, which meets a bound.
Far from the optimum a larger ridge is better, the *damping*: it keeps such a step about as long as
the box, so that fewer bounds are met for nothing (Levenberg, 1944; Marquardt, 1963).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Matrix, Vector
from qpsvm.numerics.cholesky import drop_column, factor_in_place, solve_transposed, solve_upper
from qpsvm.numerics.compilation import compiled, inlined
from qpsvm.numerics.simd import LANES, load, multiply_add, store
from qpsvm.solvers.smo.state import BETA, GRADIENT, GROUP, LOWER, UPPER, room, set_beta

_MOST_WORK = 1e9  # for one walk, which Ctrl-C has to wait for
_RIDGE_TRIALS = 12  # each has 16 times the last ridge; by the end H is plainly indefinite


class Workspace(NamedTuple):
    """Memory for a walk, since compiled code takes none itself. Untouched pages cost nothing."""

    free: Indices  # the variables that move
    step: Vector  # for each of them
    start: Vector  # β before the walk
    factor: Vector
    smo_work: Vector  # one number: what SMO has spent since the last walk

    @classmethod
    def of_size(cls, width: int, most_free: int) -> Workspace:
        step, start = np.empty((2, width))
        factor = np.empty(most_free * (most_free + 1))
        return cls(np.empty(width, np.intp), step, start, factor, np.zeros(1))


@compiled
def walk(H: Matrix, state: Matrix, memory: Workspace, count: int, damping: float) -> float:
    """Move the first `count` of `memory.free` to their optimum. Return the work that it took."""
    free, work, is_done = memory.free, 0.0, False
    while not is_done:
        moving = _arrange(state, free, count)
        # R is the Cholesky factor. Its last column is y, for which Rᵀy is the gradient.
        R = memory.factor[: moving * (moving + 1)].reshape(moving, moving + 1)
        if moving == 0 or not _factor(H, state, free[:count], damping, R):
            break
        solve_transposed(R, memory.step)
        work += factoring_work(moving, state.shape[1])
        for variable in range(len(H)):
            memory.start[variable] = state[BETA, variable]
        most_work = work + _MOST_WORK
        while True:
            blocked = _take_step(state, free[:count], R, moving, memory.step)
            work += moving * moving / 3
            if blocked < 0 or blocked >= moving or work > most_work:
                break  # if a partner is blocked, the whole factor goes with it
            _move_to_end(free, blocked, count)
            drop_column(R, moving, blocked)
            count, moving = count - 1, moving - 1
        update_gradient(H, state, memory.start)
        is_done = blocked < 0 or work > _MOST_WORK
        if not is_done:
            _move_to_end(free, blocked, count)
            count -= 1
    return work


@inlined
def factoring_work(n_free: int, width: int) -> float:
    """Return the cost of starting a walk, in about nanoseconds."""
    return n_free**3 / 90 + 3 * n_free**2 + n_free * width / 2 + 1000


@inlined
def _arrange(state: Matrix, free: Indices, count: int) -> int:
    """Put the partners last in `free`, and return how many variables come before them.

    Those are sorted by falling room, since a late column is the cheapest to drop from the factor.
    """
    for position in range(1, count):
        variable, own_room = free[position], room(state, free[position])
        while position > 0 and room(state, free[position - 1]) < own_room:
            free[position] = free[position - 1]
            position -= 1
        free[position] = variable
    for group in (1, 0):
        for position in range(count):
            if state[GROUP, free[position]] == group:
                _move_to_end(free, position, count)
                count -= 1
                break
    return count


@inlined
def _move_to_end(free: Indices, position: int, count: int) -> None:
    variable = free[position]
    for later in range(position + 1, count):
        free[later - 1] = free[later]
    free[count - 1] = variable


@inlined
def _factor(H: Matrix, state: Matrix, free: Indices, damping: float, R: Matrix) -> bool:
    """Write R and the gradient. Return whether a small ridge made the Hessian positive definite."""
    moving, g, ridge = len(R), state[GRADIENT], 16 * UNIT_ROUNDOFF
    partners = free[moving], free[-1]  # those of the two groups, or one twice
    for _ in range(_RIDGE_TRIALS):
        for row in range(moving):
            i = free[row]
            p = partners[int(state[GROUP, i])]
            for column in range(row, moving):
                j = free[column]
                q = partners[int(state[GROUP, j])]
                R[row, column] = (H[i, j] - H[p, j]) - (H[i, q] - H[p, q])
            R[row, row] += ridge * max(abs(H[i, i]) + abs(H[p, p]), 1e-100)
            R[row, row] += damping / (state[UPPER, i] - state[LOWER, i])
            R[row, moving] = g[i] - g[p]
        if factor_in_place(R):
            return True
        ridge *= 16
    return False


@inlined
def _take_step(state: Matrix, free: Indices, R: Matrix, moving: int, step: Vector) -> int:
    """Take the Newton step as far as it can go. Return the position that met a bound, or -1."""
    solve_upper(R, moving, step)
    for partner in range(moving, len(free)):
        step[partner] = 0.0
        for position in range(moving):
            if state[GROUP, free[position]] == state[GROUP, free[partner]]:
                step[partner] -= step[position]
    length, blocked = 1.0, -1
    for position, i in enumerate(free):
        if not math.isfinite(step[position]):
            return -1
        distance = abs(state[UPPER if step[position] > 0 else LOWER, i] - state[BETA, i])
        if distance < length * abs(step[position]):
            length, blocked = distance / abs(step[position]), position
    for position, i in enumerate(free):
        beta = state[BETA, i] + (math.inf if position == blocked else length) * step[position]
        set_beta(state, i, min(max(beta, state[LOWER, i]), state[UPPER, i]))
    for row in range(moving):  # the gradient has fallen by the share of the step that was taken
        R[row, moving] *= 1 - length
    return blocked


@inlined
def update_gradient(H: Matrix, state: Matrix, start: Vector) -> None:
    """Bring the gradient up to date, given that it is right for β = `start`."""
    g, width = state[GRADIENT], state.shape[1]
    for i in range(len(H)):
        change = state[BETA, i] - start[i]
        if change != 0:
            for first in range(0, width, LANES):
                store(g, first, multiply_add(load(H, i * width + first), -change, load(g, first)))
