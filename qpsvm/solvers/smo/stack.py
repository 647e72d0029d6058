"""SMO and Newton's method on each problem of a stack, in one compiled call.

A small problem is a single block, and Python would take longer to hand it over than to solve it.
"""

from __future__ import annotations

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Matrix, Vector, read_only, spans
from qpsvm.numerics.simd import LANES, aligned, compiled
from qpsvm.numerics.threads import parallel_map
from qpsvm.problems.stack import ProblemStack
from qpsvm.solvers.smo.newton import Workspace, update_gradient
from qpsvm.solvers.smo.solver import take_turns
from qpsvm.solvers.smo.state import BETA, GRADIENT, STATE_ROWS, fill_state

_ENTRIES_PER_TASK = 2**19  # of the problems' matrices together: a few milliseconds
_ROUNDING_LEVEL = 64 * UNIT_ROUNDOFF  # of the largest gradient: no smaller violation can be seen


def solve_each_whole(stack: ProblemStack, K: Matrix, most_steps: int) -> tuple[Matrix, Indices]:
    """Return α, and each problem's counts of steps and of walks. K is the data's whole matrix."""
    dual, n = stack.dual, len(stack.rows)
    # The compiled loop takes a row for each problem.
    given = [read_only(part.T) for part in (dual.sign, dual.upper, dual.ridge, dual.target)]
    rows, alpha = read_only(stack.rows.T), np.ascontiguousarray(stack.start().T)
    counts = np.zeros((len(rows), 2), np.intp)

    def solve(span: slice) -> None:
        H, state = aligned(n, n), aligned(STATE_ROWS, n)
        memory = H.ravel(), state.ravel(), Workspace.of_size(H.shape[1], n)
        problems = rows[span], stack.sizes[span], tuple(part[span] for part in given)
        _solve_each(K, *problems, len(dual.totals), most_steps, *memory, alpha[span], counts[span])

    parallel_map(solve, spans(len(rows), _ENTRIES_PER_TASK // n**2 + 1))
    return alpha.T, counts


@compiled
def _solve_each(
    K: Matrix, rows: Indices, sizes: Indices, duals: tuple[Matrix, ...], n_groups: int,
    most_steps: int, H_memory: Vector, state_memory: Vector, memory: Workspace,
    alpha: Matrix, counts: Indices,
) -> None:  # fmt: skip
    sign, upper, ridge, target = duals
    for k, n in enumerate(sizes):
        width = (n + LANES - 1) // LANES * LANES
        H = H_memory[: n * width].reshape(n, width)
        state = state_memory[: STATE_ROWS * width].reshape(STATE_ROWS, width)
        _gather_hessian(K, rows[k], ridge[k], H)
        fill_state(state, H, n_groups, sign[k], upper[k], alpha[k, :n], target[k])
        for i in range(n):  # the gradient is the target at β = 0
            memory.start[i] = 0.0
        update_gradient(H, state, memory.start)
        goal, memory.smo_work[0] = 0.0, 0.0
        for i in range(n):
            goal = max(goal, _ROUNDING_LEVEL * abs(state[GRADIENT, i]))
        counts[k, 0], counts[k, 1], _ = take_turns(H, state, memory, n_groups, goal, most_steps)
        for i in range(n):
            alpha[k, i] = abs(state[BETA, i])


@compiled
def _gather_hessian(K: Matrix, rows: Indices, ridge: Vector, H: Matrix) -> None:
    n, width = H.shape
    for i in range(n):
        source, line = K[rows[i]], H[i]
        for j in range(n):
            line[j] = source[np.uintp(rows[j])]
        for j in range(n, width):
            line[j] = 0.0
        line[i] += ridge[i]
