"""Every problem of a stack, by the working-set loop in compiled code.

On a few thousand rows or fewer, Python takes longer to hand a block over than SMO takes to solve
it. So this is the loop's round with all else left out, such as shrinking. A problem that it leaves
unfinished fails its certificate, and goes to `decomposition/working_set.py`.

Tiny problems are solved many to a call. For a larger one the call *pauses* after choosing each
block. Python then looks at the clock, and computes any rows of K that the block lacks.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from qpsvm.kernels.gram import SubsetGram
from qpsvm.kernels.stored import CachedGram
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Mask, Matrix, Vector, read_only, spans
from qpsvm.numerics.compilation import compiled, inlined
from qpsvm.numerics.simd import LANES, aligned, padded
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

_STEPS_PER_VARIABLE = 100  # ten are usual; a problem that needs more is better off with presolve
_ENTRIES_PER_CALL = 2**19  # of the problems' matrices together: a few milliseconds
_FIRST_BLOCK = 128  # a round costs so little here that small blocks pay
_REDUCTION = 0.1  # while many variables still leave their bounds
_MOST_ROUNDS = 500
# The rows of `_Scratch.vectors`. The first seven have an entry for each variable of a problem, and
# the others for each variable of its block.
_GRADIENT, _RISING, _FALLING, _KEYS, _SPARE, _LAST_CHOSEN, _SCORES = range(7)
_BLOCK_SIGN, _BLOCK_UPPER, _BLOCK_ALPHA, _BLOCK_GRADIENT, _BLOCK_RIDGE = range(7, 12)
_STEPS, _WALKS, _PARTIAL_BLOCKS, _ROUNDS = range(4)  # what is counted for each problem


class _Problem(NamedTuple):
    """The dual. In a stack, each array has a row for each problem."""

    columns: Indices  # of K, for each of its rows
    sign: Vector
    upper: Vector
    ridge: Vector
    target: Vector


class _Settings(NamedTuple):
    """What all the problems have in common."""

    row: Indices  # of each variable
    per_row: int  # variables
    chain: int  # its length
    n_groups: int
    target_scale: float
    tol: float
    most_steps: int
    pauses: bool


class _Scratch(NamedTuple):
    """Memory for one thread, since compiled code takes none itself."""

    every: Indices  # 0, 1, 2, ...
    vectors: Matrix
    is_free: Mask
    is_taken: Mask  # into the block
    chosen: Indices  # the block's columns of K
    ends: Matrix  # of each group's gradients, as `compare_with_partners` writes them
    goal: Vector  # one number: the violation to which the block is solved
    hessian: Vector
    state: Vector
    newton: Workspace

    @classmethod
    def of_size(cls, n_variables: int, largest_block: int) -> _Scratch:
        """Untouched pages cost nothing, so there is room for the largest block."""
        n, H = n_variables, aligned(largest_block, largest_block)
        return cls(
            np.arange(n), np.empty((12, n)), np.empty(n, bool), np.empty(n, bool),
            np.empty(n, np.intp), np.empty((2, 2)), np.empty(1), H.ravel(),
            aligned(STATE_ROWS, n).ravel(), Workspace.of_size(padded(n), largest_block),
        )  # fmt: skip


def solve_each(stack: ProblemStack, run: Run) -> tuple[Matrix, Indices]:
    """Return α, and each problem's counts of steps, walks, partial blocks and rounds."""
    dual, n, chain = stack.dual, len(stack.rows), stack.chain_length
    stored = stack.data.gram.in_whole_matrix(stack.rows)
    columns = stored[1] if stored else np.broadcast_to(stack.kept[:, None], stack.rows.shape)
    parts = columns, dual.sign, dual.upper, dual.ridge, dual.target
    problems, sizes = _Problem(*(read_only(part.T) for part in parts)), read_only(stack.sizes)
    alpha, counts = np.ascontiguousarray(stack.start().T), np.zeros((len(sizes), 4), np.intp)
    most_steps = min(most := _STEPS_PER_VARIABLE * n, run.iterations_left(most))
    settings = _Settings(
        read_only(dual.row), stack.variables_per_row, chain, len(dual.totals), stack.target_scale,
        run.tol, most_steps, n > FEW_ROWS or stored is None,
    )  # fmt: skip
    at_once = chain * (1 if settings.pauses else _ENTRIES_PER_CALL // (n * n * chain) + 1)
    own_row = np.arange(len(stored[0]) if stored else 0)

    def solve(span: slice) -> None:
        scratch = _Scratch.of_size(dual.n_variables, min(dual.n_variables, n + FEW_ROWS))
        k = span.start
        if stored:
            K, slots = stored[0], own_row
        else:
            cache = CachedGram(SubsetGram(stack.data.gram, stack.rows[: sizes[k], k]), math.inf)
            K, slots, needed = cache.cache, cache.slots, alpha[k] > 0
        while k < span.stop and run.seconds_left > 0:
            if not stored:
                cache.store(dual.row[needed])
            k = _solve_all(
                K, slots, problems, sizes, settings, k, span.stop, scratch, alpha, counts
            )
            needed = scratch.is_taken & (dual.row < sizes[span.start])

    parallel_map(solve, spans(len(alpha), at_once))
    return alpha.T, counts


@compiled
def _solve_all(
    K: Matrix, slots: Indices, stack: _Problem, sizes: Indices, settings: _Settings,
    first: int, last: int, scratch: _Scratch, alphas: Matrix, every_count: Indices,
) -> int:  # fmt: skip
    """Solve the problems from `first` to `last`, and return the one at which to go on.

    The row of K that belongs to a column is in `slots`.
    """
    for k in range(first, last):
        n, counts, scores = settings.per_row * sizes[k], every_count[k], scratch.vectors[_SCORES]
        columns, sign, upper = stack.columns[k, : sizes[k]], stack.sign[k, :n], stack.upper[k, :n]
        problem = _Problem(columns, sign, upper, stack.ridge[k, :n], stack.target[k, :n])
        alpha, is_resumed = alphas[k, :n], counts[_ROUNDS] > 0
        if not is_resumed and k % settings.chain:
            _follow_cost(alphas[k - 1], stack.upper[k - 1], upper, settings, alpha, scores)
        elif not is_resumed:
            for i in range(n):
                scores[i] = 0.0
            for i in range(n):
                _add_row(K, slots, columns, settings.row[i], False, sign[i] * alpha[i], scores)
        while is_resumed or _choose_block(K, slots, problem, settings, scratch, alpha, counts):
            if settings.pauses and not is_resumed:
                return k
            is_resumed, steps_left = False, settings.most_steps - counts[_STEPS]
            H, state = _form_block(K, slots, problem, settings, scratch, alpha)
            goal, memory = scratch.goal[0], scratch.newton
            steps, walks, _ = take_turns(H, state, memory, settings.n_groups, goal, steps_left)
            _move(K, slots, problem, settings, scratch, state[BETA], alpha)
            counts[_STEPS] += steps
            counts[_WALKS] += walks
            counts[_PARTIAL_BLOCKS] += len(H) < n
    return last


@inlined
def _follow_cost(
    old: Vector,
    old_upper: Vector,
    upper: Vector,
    settings: _Settings,
    alpha: Vector,
    scores: Vector,
) -> None:
    """Start from the answer at a smaller C, as `warm_start` does. Its scores are still at hand."""
    n_bounded, n_support = 0, 0
    for i in range(len(upper)):
        n_bounded += old[i] == old_upper[i]
        n_support += old[i] > 0
    follows = 2 * n_bounded > n_support and settings.per_row == 1
    ratio = upper[0] / old_upper[0] if follows else 1.0
    for i in range(len(upper)):
        stays_bounded = follows and old[i] == old_upper[i]
        alpha[i] = upper[i] if stays_bounded else min(ratio * old[i], upper[i])
        scores[i] *= ratio


@inlined
def _choose_block(
    K: Matrix, slots: Indices, problem: _Problem, settings: _Settings, scratch: _Scratch,
    alpha: Vector, counts: Indices,
) -> bool:  # fmt: skip
    """Mark the next block as taken, and set its goal. Return False if the problem is finished."""
    (columns, sign, upper, ridge, target), v, n = problem, scratch.vectors, len(alpha)
    gradient, rising, falling = v[_GRADIENT, :n], v[_RISING, :n], v[_FALLING, :n]
    keys, spare, last_chosen = v[_KEYS, :n], v[_SPARE, :n], v[_LAST_CHOSEN]
    every, is_free, taken = scratch.every[:n], scratch.is_free[:n], scratch.is_taken[:n]
    ends, dual = scratch.ends[: settings.n_groups], (settings.row, sign, upper, ridge, target)
    n_free, _, norm = survey_variables(*dual, alpha, v[_SCORES], every, spare, gradient, is_free)
    compare_with_partners(sign, upper, alpha, gradient, settings.n_groups, rising, falling, ends)

    violation, scale = -math.inf, settings.target_scale
    for top, bottom in ends:
        violation = max(violation, top - bottom)
        scale = max(scale, min(abs(top), abs(bottom)))
    free_cost = diagonal = objective = 0.0
    for i in range(n):
        taken[i], last_chosen[i], column = n <= FEW_ROWS, 0.0, columns[settings.row[i]]
        objective += sign[i] * alpha[i] * (target[i] + gradient[i]) / 2
        if is_free[i]:
            free_cost += min(upper[i], 1e6 * alpha[i])
            diagonal = max(diagonal, K[slots[column], column])
    floor = UNIT_ROUNDOFF * max(16 * scale, norm * diagonal)
    # Each free variable adds at most its cost times the violation to the gap.
    enough = settings.tol * abs(objective) / (10 * free_cost) if n_free > FEW_FREE else 0.0
    is_spent = counts[_STEPS] >= settings.most_steps or counts[_ROUNDS] >= _MOST_ROUNDS
    if is_spent or not violation > max(NEAR_FLOOR * floor, enough):
        return False

    scratch.goal[0] = max(floor, enough) / 2
    if not taken[0]:
        size = min(max(_FIRST_BLOCK, len(columns) // 8, int(1.5 * n_free)), len(columns))
        history = every, last_chosen, counts[_ROUNDS]
        n_bound = mark_block(rising, falling, is_free, size, 0.0, *history, taken, keys, spare)
        if 10 * n_bound > n_free:
            scratch.goal[0] = max(scratch.goal[0], _REDUCTION * violation)
    counts[_ROUNDS] += 1
    return True


@inlined
def _form_block(
    K: Matrix, slots: Indices, problem: _Problem, settings: _Settings, scratch: _Scratch,
    alpha: Vector,
) -> tuple[Matrix, Matrix]:  # fmt: skip
    """Return the Hessian and SMO's state for the variables that are marked as taken."""
    v, chosen, size = scratch.vectors, scratch.chosen, 0
    sign, upper, ridge = v[_BLOCK_SIGN], v[_BLOCK_UPPER], v[_BLOCK_RIDGE]
    start, gradient = v[_BLOCK_ALPHA], v[_BLOCK_GRADIENT]
    for i in range(len(alpha)):
        if scratch.is_taken[i]:
            sign[size] = problem.sign[i]
            upper[size] = problem.upper[i]
            ridge[size] = problem.ridge[i]
            start[size], gradient[size] = alpha[i], v[_GRADIENT, i]
            chosen[size] = problem.columns[settings.row[i]]
            size += 1
    width = (size + LANES - 1) // LANES * LANES
    H = scratch.hessian[: size * width].reshape(size, width)
    for i in range(size):
        source, line = K[slots[chosen[i]]], H[i]
        for j in range(size):
            line[j] = source[np.uintp(chosen[j])]
        for j in range(size, width):
            line[j] = 0.0
        line[i] += ridge[i]
    state = scratch.state[: STATE_ROWS * width].reshape(STATE_ROWS, width)
    fill_state(state, H, settings.n_groups, sign, upper, start[:size], gradient)
    scratch.newton.smo_work[0] = 0.0
    return H, state


@inlined
def _move(
    K: Matrix, slots: Indices, problem: _Problem, settings: _Settings, scratch: _Scratch,
    beta: Vector, alpha: Vector,
) -> None:  # fmt: skip
    """Give the block's variables their new β, and update the scores."""
    columns, scores, position, is_range = problem.columns, scratch.vectors[_SCORES], 0, True
    for i in range(len(columns)):
        is_range &= columns[i] == columns[0] + i
    for i in range(len(alpha)):
        if scratch.is_taken[i]:
            change = beta[position] - problem.sign[i] * alpha[i]
            _add_row(K, slots, columns, settings.row[i], is_range, change, scores)
            alpha[i], position = abs(beta[position]), position + 1


@inlined
def _add_row(
    K: Matrix, slots: Indices, columns: Indices, row: int, is_range: bool, factor: float,
    scores: Vector,
) -> None:  # fmt: skip
    if factor == 0:
        return
    values = K[slots[columns[row]]]
    if is_range:  # consecutive columns are read several times as fast
        part = values[columns[0] :]
        for i in range(len(columns)):
            scores[i] += factor * part[i]
    else:
        for i in range(len(columns)):
            scores[i] += factor * values[np.uintp(columns[i])]
