"""What "auto" does about a kernel of low rank, which is a linear problem in a few features.

With a smooth loss nearly every variable is free, and too many for Newton's method on K. SMO alone
is then at its slowest, while the interior-point method is quick on a factor of K.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from qpsvm.kernels.factor import mercer_factor, thin_factor
from qpsvm.numerics.arrays import Matrix
from qpsvm.problems.dual import Dual
from qpsvm.results.answer import Answer
from qpsvm.solvers.decomposition.working_set import solve_in_blocks
from qpsvm.solvers.request import Request
from qpsvm.solvers.run import Run
from qpsvm.solvers.stages import Attempt, smo_method, solve_on_factor

SLOW_STEPS_PER_ROW = 30  # SMO and Newton's method seldom need more
THIN_RANK = 400  # a factor is built this far, which costs about as much as those steps


def smo_then_thin_factor(dual: Dual, request: Request, run: Run) -> Iterator[Attempt]:
    """Yield SMO, which gives way if it is slow and K has a thin factor, and then that factor."""
    method, factor = smo_method(dual, request, run), cache(lambda: _thin_factor(dual, run))

    def by_smo(start: Answer | None) -> Answer:
        brief = replace(method, most_iterations=SLOW_STEPS_PER_ROW * dual.n_rows)
        answer = solve_in_blocks(dual, brief, run, start)
        if answer.limit is None or run.limit_reached() or factor() is not None:
            return answer
        return solve_in_blocks(dual, method, run, answer)

    yield Attempt("dual", by_smo)
    if factor() is not None:
        yield Attempt("dual", lambda _: solve_on_factor(dual, factor(), run))
        yield Attempt("dual", lambda start: solve_in_blocks(dual, method, run, start))


def _thin_factor(dual: Dual, run: Run) -> Matrix | None:
    """The rank on a sample of the rows is quick to find, and rules out most kernels."""
    sample = np.arange(dual.n_rows)[:: max(dual.n_rows // (THIN_RANK + 100), 1)]
    if not run.fits(16 * THIN_RANK * dual.n_rows + 48 * len(sample) ** 2):
        return None
    with run.phase("kernel"):
        rank = mercer_factor(dual.gram.block(sample, sample), False, resolution=1e-13).shape[1]
        return thin_factor(dual.gram, THIN_RANK) if rank < THIN_RANK else None
