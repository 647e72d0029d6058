"""What "auto" does about a time limit that a large kernel problem may not meet.

SMO raises D steadily, but until near the end its model is little better than chance. The optimum
on a random subsample of the rows is a far better model, and is a feasible α for the whole problem.
So subsamples of growing size are solved first, and their times forecast the whole solve's.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import Indices, Vector
from qpsvm.numerics.compile_clock import working_time
from qpsvm.problems.dual import Dual
from qpsvm.problems.term_list import TermList
from qpsvm.results.answer import Answer
from qpsvm.solvers.attempts import Proposal
from qpsvm.solvers.decomposition.working_set import solve_in_blocks
from qpsvm.solvers.kernel_cache import cached
from qpsvm.solvers.request import Request
from qpsvm.solvers.run import Run
from qpsvm.solvers.stages import smo_method

_WORK_PER_SECOND = 3e10  # multiplications on kernel values, roughly, on one core
_MOST_PASSES = 100  # a solve seldom takes as long as this many passes over K
_TIMED_WORK = 2**27  # multiplications that are timed to find the kernel's true speed
_FIRST_ROWS = 1000
_SUBSAMPLE_TOL = 1e-2  # leaving out rows costs far more than this
_FALLBACK_SHARE = 0.03  # of the time that is left
_SCORED_ROWS = 4000  # enough to tell apart two objectives that differ by a few percent


def plan_for_time_limit(
    terms: TermList, request: Request, start: Answer | None, run: Run
) -> Vector | None:
    """Have `run` keep time for the certificate, and return an α to fall back on, or None."""
    data = terms.data
    if request.solver != "auto" or data.features is not None or data.n_rows <= 2 * _FIRST_ROWS:
        return None
    if _MOST_PASSES * data.n_rows**2 * data.gram.cost < _WORK_PER_SECOND * run.seconds_left:
        return None
    with run.phase("solver"):
        run.seconds_per_support_vector = _seconds_per_column(data.gram)
        # A subsample's answer would not meet other rows' hard terms, nor the totals of a ν machine.
        is_feasible = not (
            terms.declaration.is_general or terms.hard or terms.dual.has_nonzero_total
        )
        return _best_subsample(terms, request, run) if is_feasible and start is None else None


def better_of(proposal: Proposal, fallback: Vector | None, dual: Dual, run: Run) -> Proposal:
    """Choose by P on a sample of rows, since there is time for only one certificate."""
    if fallback is None or not proposal.answer.limit:
        return proposal
    with run.phase("solver"):
        if _estimated_primal(dual, proposal.raw.alpha) <= _estimated_primal(dual, fallback):
            return proposal
    run.use("subsample")
    return proposal._replace(raw=replace(proposal.raw, alpha=fallback, b=None))


def _seconds_per_column(gram: Gram) -> float:
    """Time a corner of K, and return how long the certificate will take for each column of K."""
    times = []
    rows = np.arange(min(gram.shape[0], math.isqrt(_TIMED_WORK // gram.cost)))
    for _ in range(2):  # the first call also prepares the rows
        start = working_time()
        gram.sums(rows, rows, np.ones(len(rows)))
        times.append(working_time() - start)
    return min(times) * gram.shape[0] / len(rows) ** 2


def _best_subsample(terms: TermList, request: Request, run: Run) -> Vector | None:
    """Return α for the largest subsample that is worth its time, with 0 on all other rows."""
    dual, n = terms.dual, len(terms.kept)
    order, size, alpha = np.random.default_rng(0).permutation(terms.kept), _FIRST_ROWS, None
    while 2 * size <= n and run.seconds_left > 0:
        start, rows = working_time(), np.sort(order[:size])
        if (found := _solve_subsample(dual, rows, request, run)) is None:
            break
        alpha, seconds = np.zeros(dual.n_variables), working_time() - start
        alpha[dual.variables_of(rows)] = found
        run.reserve_certificate(int(np.count_nonzero(found)))
        if (growth := _next_growth(seconds, n / size, run)) < 1.3:
            break
        size = int(growth * size)
    return alpha


def _solve_subsample(dual: Dual, rows: Indices, request: Request, run: Run) -> Vector | None:
    part = dual.on_rows(rows)
    own_run = Run(_SUBSAMPLE_TOL, run.seconds_left, None, run.memory_limit)
    part = replace(part, gram=cached(part.gram, own_run))
    answer = solve_in_blocks(part, smo_method(part, request, own_run), own_run, None)
    return None if answer.limit else answer.alpha


def _next_growth(seconds: float, to_whole: float, run: Run) -> float:
    """Return by what factor to enlarge a subsample that took these seconds, or 1 to stop.

    With r times the rows, the certificate takes r times as long, and the solver about r^1.7 times.
    """
    certificate, left = run.reserved_seconds, run.seconds_left + run.reserved_seconds
    growths = np.geomspace(1, to_whole, 200)
    solver = seconds * growths**1.7
    forecast = solver + certificate * growths
    if forecast[-1] < left / 4:
        return 1.0
    # While the whole solve may still fit, a fallback is worth only a little of the time.
    fits = solver <= _FALLBACK_SHARE * left if forecast[-1] < 1.5 * left else forecast <= left
    largest = growths[fits & (growths <= to_whole / 2)].max(initial=1.0)
    # A forecast is good only for a short step, so a long way is taken in several.
    return float(largest if largest < 4 else min(largest / 3, 4.0))


def _estimated_primal(dual: Dual, alpha: Vector) -> float:
    """Return the share of P that falls on a fixed sample of rows, since ‖w‖² = Σ coefᵢ·scoreᵢ."""
    rows = np.sort(np.random.default_rng(1).permutation(dual.n_rows)[:_SCORED_ROWS])
    part, coef = dual.on_rows(rows), dual.coef(alpha)
    scores = dual.gram.times(rows, np.flatnonzero(coef), coef[coef != 0])
    # Where Σβ = 0 the scores' common level cancels in the whole sum, but not in a sample of it.
    squared_norm = float(coef[rows] @ (scores - dual.sums_to_zero * scores.mean()))
    return part.loss.objective(squared_norm, part.shortfalls(scores)[0])
