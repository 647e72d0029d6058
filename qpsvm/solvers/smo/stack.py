"""Solve each problem of a stack by SMO, and certify them all at once.

On a small problem, `solve` spends most of its time in Python, to state, presolve and certify it.
Here a stack pays for those once. What does not pass is left to `solve`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qpsvm.certificate.gap import Certificate
from qpsvm.certificate.stack import assess_stack
from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.compile_clock import working_time
from qpsvm.numerics.simd import aligned
from qpsvm.problems.stack import ProblemStack
from qpsvm.solvers.auto import TINY_STEPS_PER_ROW, chunking_attempt
from qpsvm.solvers.run import Run
from qpsvm.solvers.smo import steps as smo
from qpsvm.solvers.smo.chunking import ONE_CHUNK_ROWS, ROUNDING_LEVEL
from qpsvm.solvers.together import run_together


class StackedAnswer(NamedTuple):
    coef: Vector
    b: float
    certificate: Certificate
    run: Run


def solve_stack(stack: ProblemStack, new_run: Callable[[], Run]) -> list[StackedAnswer]:
    """Return an answer to each problem, with its certificate, which need not pass."""
    is_tiny = len(stack.rows) <= ONE_CHUNK_ROWS
    alpha, runs = (_by_plain_smo if is_tiny else _by_chunking)(stack, new_run)
    started = working_time()
    feasible, intercepts, certificates = assess_stack(stack, alpha)
    seconds_each, coef = (working_time() - started) / len(runs), stack.dual.coef(feasible)
    for run in runs:
        run.seconds["certificate"] += seconds_each
    coefs = [coef[: len(rows), number] for number, rows in enumerate(stack.members)]
    return list(map(StackedAnswer, coefs, intercepts.tolist(), certificates, runs))


def _by_chunking(stack: ProblemStack, new_run: Callable[[], Run]) -> tuple[Vector, list[Run]]:
    alpha = np.zeros_like(stack.y)

    def solve(number: int, start_run: Callable[[], Run]) -> Run:
        dual, run = stack.dual_of(number), start_run()
        with run.phase("solver"):
            alpha[: dual.n_rows, number] = chunking_attempt(dual, run).solve(None).alpha
        return run

    return alpha, run_together(solve, range(len(stack.members)), len(stack.rows), new_run)


def _by_plain_smo(stack: ProblemStack, new_run: Callable[[], Run]) -> tuple[Vector, list[Run]]:
    """Each problem is a single chunk, so one call of SMO solves it, to rounding level."""
    n, gram, runs = len(stack.rows), stack.data.gram, []
    states, memory = smo.initial_states(stack.dual.constraints, stack.dual.target), aligned(n, n)
    for rows, state in zip(stack.members, states, strict=True):
        runs.append(run := new_run())
        hessian, most_steps = memory[: len(rows)], TINY_STEPS_PER_ROW * len(rows)
        with run.phase("solver"):
            gram.fill(rows, rows, hessian)
            run.iterations = smo.take_steps(hessian, state, 1, ROUNDING_LEVEL, most_steps)[0]
    return abs(states[:, smo.BETA, :n]).T, runs
