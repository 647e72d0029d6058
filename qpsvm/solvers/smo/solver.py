"""SMO as a block solver, alone or in turns with Newton's method.

SMO is quick to find which variables are on a bound, and may be very slow to settle the others.
Newton's method settles them at once, for the price of a factorisation. Nobody knows beforehand
which will be cheaper. So Newton has its turn whenever SMO has spent that price without finishing.
"""

from __future__ import annotations

import math

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Matrix, Vector
from qpsvm.numerics.compilation import compiled
from qpsvm.solvers.decomposition.block import Block
from qpsvm.solvers.run import Run, SMOStep
from qpsvm.solvers.smo.newton import Workspace, factoring_work, walk
from qpsvm.solvers.smo.state import BETA, DIAGONAL, initial_state, list_free
from qpsvm.solvers.smo.steps import take_steps

_BATCH = 2**25  # variables × steps between looks at the clock and at Ctrl-C: about 20 ms
_DAMPING = 0.1  # of the KKT violation
_FEWEST_STEPS = 0.25  # for each variable: so many cost less than forming the block did


def smo(block: Block, goal: float, run: Run, steps_per_variable: int, most_free: int) -> Vector:
    """Return α with a KKT violation within `goal`, or as far as the steps have taken it.

    Newton's method takes part while at most `most_free` variables are free. With 0 it never does.
    """
    run.use("smo")
    H, n, n_groups = block.padded, len(block.alpha), max(len(block.constraints.groups), 1)
    state = initial_state(H, block.constraints, block.alpha, block.gradient)
    memory = Workspace.of_size(state.shape[1], min(len(H), most_free))
    if goal < 1e-12 * block.decision_scale:  # no violation below g's own rounding can be seen
        goal = max(goal, 8 * UNIT_ROUNDOFF * float(np.median(abs(block.gradient))))
    elif most_free:
        fewest = min(int(_FEWEST_STEPS * n), run.iterations_left(n))
        run.iterations += take_steps(H, state, n_groups, goal / 1000, fewest)[0]
    steps_left = steps_per_variable * n
    batch = _BATCH // state.shape[1] if run.trace is None else 1
    while True:
        allowed = min(batch, steps_left, run.iterations_left(steps_left))
        if run.trace is None:
            taken, walks, violation = take_turns(H, state, memory, n_groups, goal, allowed)
        else:
            taken, walks, violation = _traced_step(block, state, n_groups, goal, allowed, run.trace)
        run.iterations += taken
        steps_left -= taken
        if walks:
            run.use("newton")
        if taken < batch or violation <= goal or run.limit_reached():
            return abs(state[BETA, :n])


@compiled
def take_turns(
    H: Matrix, state: Matrix, memory: Workspace, n_groups: int, goal: float, most_steps: int
) -> tuple[int, int, float]:
    """Return the SMO steps and the Newton walks that were taken, and the violation left."""
    width, spent = state.shape[1], memory.smo_work
    # In about nanoseconds. The rows of a wide block come from further off in memory.
    step_work = 40 + width * (0.5 + width / 1000)
    steps, walks, violation = 0, 0, 0.0
    while True:
        n_free = list_free(state, memory.free)
        has_room = n_free * n_free < len(memory.factor)
        price = factoring_work(n_free, width) if has_room else math.inf
        if spent[0] >= price:
            walk(H, state, memory, n_free, _DAMPING * violation)
            walks, spent[0] = walks + 1, 0.0
            for i in memory.free[:n_free]:  # a smaller violation could not move a large β at all
                goal = max(goal, UNIT_ROUNDOFF * abs(state[BETA, i] * state[DIAGONAL, i]))
        turn = int(min((price - spent[0]) / step_work + 1, most_steps - steps))
        taken, violation, _, _ = take_steps(H, state, n_groups, goal, turn)
        steps += taken
        spent[0] += taken * step_work
        if taken < turn or steps == most_steps or violation <= goal:
            return steps, walks, violation


def _traced_step(
    block: Block, state: Matrix, n_groups: int, goal: float, allowed: int, trace: list[SMOStep]
) -> tuple[int, int, float]:
    before, n = state[BETA].copy(), len(block.alpha)
    taken, violation, i, j = take_steps(block.padded, state, n_groups, goal, allowed)
    if taken:
        pair = [int(block.variables[k]) if k < n else None for k in (i, j)]
        step = state[BETA, i] - before[i] if i < n else before[j] - state[BETA, j]
        trace.append(SMOStep(pair[0], pair[1], step, *abs(state[BETA, [i, j]])))
    return taken, 0, violation
