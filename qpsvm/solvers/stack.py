"""Solve each problem of a stack, and certify them all at once.

On a small problem, `solve` spends most of its time in Python, to state, presolve and certify it.
A stack pays for those once. What does not pass is left to `solve`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qpsvm.certificate.assessment import Assessment
from qpsvm.certificate.stack import assess_stack
from qpsvm.numerics.arrays import Matrix
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.stack import ProblemStack, can_be_stacked
from qpsvm.results.answer import Answer
from qpsvm.results.status import Stats
from qpsvm.solvers import auto
from qpsvm.solvers.budget import run_together
from qpsvm.solvers.kernel_cache import FEW_ROWS, cached
from qpsvm.solvers.request import check_request
from qpsvm.solvers.run import Run
from qpsvm.solvers.smo.stack import solve_each
from qpsvm.solvers.stages import smo_attempt


def suits_stack(largest: BaseProblem, run: Run) -> bool:
    """Return whether problems, of which this is the largest, can be solved as a stack by auto."""
    return can_be_stacked(largest) and auto.stages_for(largest.kept_dual, run)[0] == "smo"


def solve_stack(stack: ProblemStack, new_run: Callable[[], Run]) -> tuple[Assessment, list[Stats]]:
    """Return an answer to each problem, with its certificate, which need not pass."""
    run, n = new_run(), len(stack.rows)
    # The compiled loop looks at the clock only between problems, which will do in a search.
    needs_clock = n > FEW_ROWS and run.time_limit is not None and stack.chain_length == 1
    stored = None if needs_clock else stack.data.gram.in_whole_matrix(stack.rows)
    if stored is not None:
        with run.phase("solver"):
            alpha, counts = solve_each(stack, *stored, run)
    else:
        alpha, runs = _solve_each_in_blocks(stack, new_run)
    with run.phase("certificate"):
        result = assess_stack(stack, alpha)
    share = {phase: seconds / len(stack.sizes) for phase, seconds in run.seconds.items()}
    if stored is not None:
        return result, [
            Stats("smo+newton" if walks else "smo", "dual", rounds > 0, steps, 0, share)
            for steps, walks, rounds in counts.tolist()
        ]
    for own in runs:
        own.seconds["certificate"] += share["certificate"]
    return result, [own.stats("dual") for own in runs]


def _solve_each_in_blocks(
    stack: ProblemStack, new_run: Callable[[], Run]
) -> tuple[Matrix, list[Run]]:
    alpha, request = np.zeros_like(stack.y), check_request("auto", "dual", "auto", {}, True)

    def solve_chain(first: int, start_run: Callable[[], Run]) -> list[Run]:
        runs, gram = [], None
        for number in range(first, first + stack.chain_length):
            dual, run, start = stack.dual_of(number), start_run(), None
            dual = replace(dual, gram=(gram := gram or cached(dual.gram, run)))
            if number > first:
                start = Answer(alpha[: dual.n_rows, number - 1])
            with run.phase("solver"):
                alpha[: dual.n_rows, number] = smo_attempt(dual, request, run).solve(start).alpha
            runs.append(run)
        return runs

    firsts = range(0, len(stack.sizes), stack.chain_length)
    chains = run_together(solve_chain, firsts, len(stack.rows), new_run)
    return alpha, [run for runs in chains for run in runs]
