"""Every problem of a stack in one compiled call, on a kernel matrix that is stored whole.

On a few thousand rows or fewer, Python takes longer to hand a block over than SMO takes to solve
it. So this is the working-set loop's round with all else left out: it needs no cache and no
shrinking. A problem that it leaves unfinished fails its certificate, and goes to that loop.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Mask, Matrix, Vector, read_only, spans
from qpsvm.numerics.compilation import compiled, inlined, merged
from qpsvm.numerics.simd import LANES, aligned
from qpsvm.numerics.threads import parallel_map
from qpsvm.problems.constraints import compare_with_partners
from qpsvm.problems.stack import ProblemStack
from qpsvm.solvers.decomposition.iterate import survey_variables
from qpsvm.solvers.decomposition.selection import mark_block
from qpsvm.solvers.decomposition.working_set import FEW_FREE, NEAR_FLOOR
from qpsvm.solvers.kernel_cache import FEW_ROWS
from qpsvm.solvers.run import Run
from qpsvm.solvers.smo.newton import Workspace
from qpsvm.solvers.smo.solver import take_turns
from qpsvm.solvers.smo.state import BETA, STATE_ROWS, fill_state

_STEPS_PER_ROW = 100  # ten are usual; a problem that needs more is better off with presolve
_ENTRIES_PER_CALL = 2**19  # of the problems' matrices together: a few milliseconds
_FIRST_BLOCK = 128  # a round costs so little here that small blocks pay
_REDUCTION = 0.1  # while many variables still leave their bounds
_MOST_ROUNDS = 500
# The rows of `_Scratch.vectors`. The first six have an entry for each variable of a problem, and
# the others for each variable of the block that is being solved.
_GRADIENT, _RISING, _FALLING, _KEYS, _SPARE, _LAST_CHOSEN = range(6)
_BLOCK_SIGN, _BLOCK_UPPER, _BLOCK_ALPHA, _BLOCK_GRADIENT, _BLOCK_RIDGE = range(6, 11)
_STEPS, _WALKS, _PARTIAL_BLOCKS = range(3)  # what is counted for each problem


class _Problem(NamedTuple):
    """The dual, on these rows of K. In a stack, each array has a row for each problem."""

    rows: Indices
    sign: Vector
    upper: Vector
    ridge: Vector
    target: Vector


class _Scratch(NamedTuple):
    """Memory for one thread, since compiled code takes none itself."""

    every: Indices  # 0, 1, 2, ...
    scores: Vector
    vectors: Matrix
    is_free: Mask
    is_taken: Mask  # into the block
    chosen: Indices  # the block's rows of K
    ends: Matrix  # of each group's gradients, as `compare_with_partners` writes them
    hessian: Vector
    state: Vector
    newton: Workspace

    @classmethod
    def of_size(cls, n: int) -> _Scratch:
        """Untouched pages cost nothing, so there is room for a block of every variable."""
        H, state = aligned(n, n), aligned(STATE_ROWS, n)
        return cls(
            np.arange(n), np.empty(n), np.empty((11, n)), np.empty(n, bool), np.empty(n, bool),
            np.empty(n, np.intp), np.empty((2, 2)), H.ravel(), state.ravel(),
            Workspace.of_size(H.shape[1], n),
        )  # fmt: skip


def solve_each(stack: ProblemStack, K: Matrix, rows: Indices, run: Run) -> tuple[Matrix, Indices]:
    """Return α, and each problem's counts of steps, walks and rounds. `rows` are those of K."""
    dual, n, chain = stack.dual, len(rows), stack.chain_length
    parts = rows, dual.sign, dual.upper, dual.ridge, dual.target
    problems = _Problem(*(read_only(part.T) for part in parts))
    alpha, counts = np.ascontiguousarray(stack.start().T), np.zeros((len(stack.sizes), 3), np.intp)
    limits = run.tol, min(_STEPS_PER_ROW * n, run.iterations_left(_STEPS_PER_ROW * n))
    given = problems, read_only(stack.sizes), chain, len(dual.totals), limits
    at_once = _ENTRIES_PER_CALL // (n * n) + 1

    def solve(chains: slice) -> None:
        scratch = _Scratch.of_size(n)
        for first in range(chains.start, chains.stop, at_once):
            if run.seconds_left > 0:
                _solve_all(
                    K, *given, first, min(first + at_once, chains.stop), scratch, alpha, counts
                )

    parallel_map(solve, spans(len(alpha), chain * (at_once // chain + 1)))
    return alpha.T, counts


@compiled
def _solve_all(
    K: Matrix, stack: _Problem, sizes: Indices, chain: int, n_groups: int,
    limits: tuple[float, int], first: int, last: int, scratch: _Scratch,
    alpha: Matrix, counts: Indices,
) -> None:  # fmt: skip
    for k in range(first, last):
        n = sizes[k]
        rows, sign, upper = stack.rows[k, :n], stack.sign[k, :n], stack.upper[k, :n]
        problem = _Problem(rows, sign, upper, stack.ridge[k, :n], stack.target[k, :n])
        if k % chain:
            _follow_cost(alpha[k - 1], stack.upper[k - 1], upper, alpha[k], scratch.scores)
        else:
            for i in range(n):
                scratch.scores[i] = 0.0
            for i in range(n):
                _add_row(K[rows[i]], rows, False, sign[i] * alpha[k, i], scratch.scores)
        _solve(K, problem, n_groups, limits, scratch, alpha[k, :n], counts[k])


@inlined
def _follow_cost(
    old: Vector, old_upper: Vector, upper: Vector, alpha: Vector, scores: Vector
) -> None:
    """Start from the answer at a smaller C, as `warm_start` does. Its scores are still at hand."""
    n_bounded, n_support = 0, 0
    for i in range(len(upper)):
        n_bounded += old[i] == old_upper[i]
        n_support += old[i] > 0
    ratio = upper[0] / old_upper[0] if 2 * n_bounded > n_support else 1.0
    for i in range(len(upper)):
        alpha[i] = (
            upper[i] if old[i] == old_upper[i] and ratio != 1 else min(ratio * old[i], upper[i])
        )
        scores[i] *= ratio


@merged
def _solve(
    K: Matrix, problem: _Problem, n_groups: int, limits: tuple[float, int], scratch: _Scratch,
    alpha: Vector, counts: Indices,
) -> None:  # fmt: skip
    """Solve one problem, block after block, from the given α and the scores in `scratch`."""
    (rows, sign, upper, ridge, target), (tol, most_steps), n = problem, limits, len(alpha)
    v, every, ends = scratch.vectors, scratch.every[:n], scratch.ends[:n_groups]
    gradient, rising, falling = v[_GRADIENT, :n], v[_RISING, :n], v[_FALLING, :n]
    keys, spare, last = v[_KEYS, :n], v[_SPARE, :n], v[_LAST_CHOSEN]
    is_free, taken = scratch.is_free[:n], scratch.is_taken[:n]
    for round_ in range(_MOST_ROUNDS):
        dual = every, sign, upper, ridge, target
        n_free, alpha_sum, norm = survey_variables(
            *dual, alpha, scratch.scores, every, spare, gradient, is_free
        )
        compare_with_partners(sign, upper, alpha, gradient, n_groups, rising, falling, ends)
        violation, scale, free_cost, diagonal = -math.inf, abs(target[0]), 0.0, 0.0
        for top, bottom in ends:
            violation = max(violation, top - bottom)
            scale = max(scale, min(abs(top), abs(bottom)))
        for i in range(n):
            taken[i], last[i] = n <= FEW_ROWS, 0.0
            free_cost += min(upper[i], 1e6 * alpha[i]) if is_free[i] else 0.0
            diagonal = max(diagonal, K[rows[i], rows[i]] if is_free[i] else 0.0)
        floor = UNIT_ROUNDOFF * max(16 * scale, norm * diagonal)
        # Each free variable adds at most its cost times the violation to the gap.
        enough = tol * scale * alpha_sum / (20 * free_cost) if n_free > FEW_FREE else 0.0
        if not violation > max(NEAR_FLOOR * floor, enough) or counts[_STEPS] >= most_steps:
            return
        goal, size = max(floor, enough) / 2, max(_FIRST_BLOCK, n // 8, int(1.5 * n_free))
        if not taken[0]:
            history = every, last, round_
            n_bound = mark_block(rising, falling, is_free, size, 0.0, *history, taken, keys, spare)
            if 10 * n_bound > n_free:
                goal = max(goal, _REDUCTION * violation)
        _solve_block(K, problem, n_groups, goal, most_steps, scratch, alpha, counts)


@merged
def _solve_block(
    K: Matrix, problem: _Problem, n_groups: int, goal: float, most_steps: int, scratch: _Scratch,
    alpha: Vector, counts: Indices,
) -> None:  # fmt: skip
    """Solve for the variables that are marked as taken, and update α and the scores."""
    v, rows, size = scratch.vectors, problem.rows, 0
    sign, upper, start, gradient = (
        v[_BLOCK_SIGN],
        v[_BLOCK_UPPER],
        v[_BLOCK_ALPHA],
        v[_BLOCK_GRADIENT],
    )
    for i in range(len(alpha)):
        if scratch.is_taken[i]:
            scratch.chosen[size], start[size], gradient[size] = rows[i], alpha[i], v[_GRADIENT, i]
            sign[size], upper[size] = problem.sign[i], problem.upper[i]
            v[_BLOCK_RIDGE, size] = problem.ridge[i]
            size += 1
    width = (size + LANES - 1) // LANES * LANES
    H = scratch.hessian[: size * width].reshape(size, width)
    state = scratch.state[: STATE_ROWS * width].reshape(STATE_ROWS, width)
    _gather_hessian(K, scratch.chosen, v[_BLOCK_RIDGE], H)
    fill_state(state, H, n_groups, sign, upper, start[:size], gradient)
    scratch.newton.smo_work[0] = 0.0
    steps, walks, _ = take_turns(
        H, state, scratch.newton, n_groups, goal, most_steps - counts[_STEPS]
    )
    counts[_STEPS] += steps
    counts[_WALKS] += walks
    counts[_PARTIAL_BLOCKS] += size < len(alpha)
    position, is_range = 0, _is_range(rows)
    for i in range(len(alpha)):
        if scratch.is_taken[i]:
            beta, position = state[BETA, position], position + 1
            _add_row(K[rows[i]], rows, is_range, beta - problem.sign[i] * alpha[i], scratch.scores)
            alpha[i] = abs(beta)


@inlined
def _add_row(row: Vector, columns: Indices, is_range: bool, factor: float, scores: Vector) -> None:
    if factor == 0:
        return
    if is_range:  # consecutive columns are read several times as fast
        part = row[columns[0] :]
        for i in range(len(columns)):
            scores[i] += factor * part[i]
    else:
        for i in range(len(columns)):
            scores[i] += factor * row[np.uintp(columns[i])]


@inlined
def _is_range(rows: Indices) -> bool:
    is_range = True
    for i in range(len(rows)):
        is_range &= rows[i] == rows[0] + i
    return is_range


@inlined
def _gather_hessian(K: Matrix, rows: Indices, ridge: Vector, H: Matrix) -> None:
    n, width = H.shape
    for i in range(n):
        source, line = K[rows[i]], H[i]
        for j in range(n):
            line[j] = source[np.uintp(rows[j])]
        for j in range(n, width):
            line[j] = 0.0
        line[i] += ridge[i]
