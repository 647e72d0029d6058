"""Solve each problem of a stack, and certify them all at once.

On a small problem, `solve` spends most of its time in Python, to state, presolve and certify it.
A stack pays for those once. What does not pass is left to `solve`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm.certificate.assessment import Assessment
from qpsvm.certificate.stack import assess_stack
from qpsvm.kernels.stored import CachedGram
from qpsvm.numerics.arrays import Matrix
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.stack import ProblemStack, can_be_stacked
from qpsvm.solution.solution import Stats
from qpsvm.solvers import auto
from qpsvm.solvers.kernel_cache import FEW_ROWS, cached
from qpsvm.solvers.request import check_request
from qpsvm.solvers.run import Run
from qpsvm.solvers.smo.stack import solve_each
from qpsvm.solvers.stages import smo_attempt
from qpsvm.solvers.together import run_together

_STEPS_PER_ROW = 100  # ten are usual; a problem that needs more is better off with presolve
_SETTINGS: dict[str, list[Any]] = {
    "solver": ["auto"], "form": ["auto", "dual"], "decompose": ["auto"],
    "presolve": [True], "polish": [True],
}  # fmt: skip


def suits_stack(largest: BaseProblem, settings: dict[str, Any], run: Run) -> bool:
    """Return whether problems, of which this is the largest, can be solved as a stack."""
    if run.options or any(value not in _SETTINGS[name] for name, value in settings.items()):
        return False
    return can_be_stacked(largest) and auto.stages_for(largest.kept_dual, run)[0] == "smo"


def solve_stack(stack: ProblemStack, new_run: Callable[[], Run]) -> tuple[Assessment, list[Stats]]:
    """Return an answer to each problem, with its certificate, which need not pass."""
    run, gram, n = new_run(), stack.data.gram, len(stack.rows)
    needs_clock = n > FEW_ROWS and run.time_limit is not None
    K = gram.cache if isinstance(gram, CachedGram) and gram.is_whole and not needs_clock else None
    if K is not None:
        most_steps = min(_STEPS_PER_ROW * n, run.iterations_left(_STEPS_PER_ROW * n))
        with run.phase("solver"):
            alpha, counts = solve_each(stack, K, run.tol, most_steps)
    else:
        alpha, runs = _solve_each_in_blocks(stack, new_run)
    with run.phase("certificate"):
        result = assess_stack(stack, alpha)
    share = {phase: seconds / len(stack.sizes) for phase, seconds in run.seconds.items()}
    if K is not None:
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

    def solve(number: int, start_run: Callable[[], Run]) -> Run:
        dual, run = stack.dual_of(number), start_run()
        dual = replace(dual, gram=cached(dual.gram, run))
        with run.phase("solver"):
            alpha[: dual.n_rows, number] = smo_attempt(dual, request, run).solve(None).alpha
        return run

    return alpha, run_together(solve, range(len(stack.sizes)), len(stack.rows), new_run)
