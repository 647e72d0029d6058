"""Each solver as a stage of a solve: on which form it runs, and whether whole or in blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qpsvm.formulation.backends import BYTES_PER_ENTRY, find_backend
from qpsvm.kernels.factor import mercer_factor
from qpsvm.numerics.arrays import Features
from qpsvm.problems.dual import Dual
from qpsvm.results.answer import Answer
from qpsvm.solvers.decomposition.block import BlockSolver
from qpsvm.solvers.decomposition.working_set import Method, solve_in_blocks
from qpsvm.solvers.interior_point import mehrotra
from qpsvm.solvers.kernel_cache import FEW_ROWS
from qpsvm.solvers.linear.coordinate import coordinate_ascent
from qpsvm.solvers.linear.driver import is_low_rank, solve_linear
from qpsvm.solvers.presolve import Presolved
from qpsvm.solvers.request import Request, own_form
from qpsvm.solvers.run import Run
from qpsvm.solvers.smo.newton import factoring_work
from qpsvm.solvers.smo.solver import smo
from qpsvm.solvers.textbook.attempt import solve_textbook

# `python -m experiments.benchmark.run thresholds` times these against other values.
SINGLE_PRECISION_ROWS = 5000  # below this, float32 saves less than scoring twice costs
WHOLE_INTERIOR_ROWS = 3000  # a Cholesky factor of this size takes a quarter of a second
WHOLE_QP_ROWS = 1000  # backends take seconds on a dense QP of this size, and it grows as n³

# The first and the largest block of each kind of solver. Blocks grow with the free variables.
SMO_BLOCKS = 200, 6144  # below the first, a round's overhead outweighs the kernel values saved
INTERIOR_BLOCKS = 400, 2000  # a factor of the first takes about as long as a round's overhead
BACKEND_BLOCKS = 160, 1000  # the first takes a backend about as long as CVXPY takes to state it

_INTERIOR_BYTES = 48  # for each entry of K: itself, and the copies that are factored
_MOST_PASSES = 10_000  # ten times LIBLINEAR's default limit, for eight more digits


@dataclass(frozen=True)
class Attempt:
    """One run of one solver. `solve` may start from an earlier answer."""

    form: str
    solve: Callable[[Answer | None], Answer]


def smo_attempt(dual: Dual, request: Request, run: Run) -> Attempt:
    return _in_blocks(dual, smo_method(dual, request, run), run)


def smo_method(dual: Dual, request: Request, run: Run) -> Method:
    """The named solver is SMO as published. For "auto", Newton's method and float32 help it."""
    n, is_auto = dual.n_rows, request.solver == "auto"
    least, largest = SMO_BLOCKS
    # Four times the least still stays in the processor's cache. Expensive values are worth more.
    first = min(max(least, n // 8), least * (8 if dual.gram.is_expensive else 4))
    first = dual.n_variables if n <= FEW_ROWS else first
    if request.decompose is False:
        run.reserve(8 * n * n, f"the whole kernel matrix of {n:,} rows", "Leave decompose on.")
        first = largest = dual.n_variables
    most_free = min(SMO_BLOCKS[1], dual.n_variables) + 1 if is_auto else 0
    # A factorisation cannot be stopped, so it may take only a tenth of a time limit.
    nanoseconds = 1e8 * (run.time_limit or math.inf)
    while most_free and not (
        run.fits(32 * most_free**2) and factoring_work(most_free, 0) < nanoseconds
    ):
        most_free = most_free * 3 // 4
    # On inseparable data α grows without bound, and "auto" may change solver: both need the loop.
    steps = 50 if dual.loss.has_hard or is_auto else 2000
    solve = partial(smo, steps_per_variable=steps, most_free=most_free)
    # Beside a block lies its factor, or the part of it that a cache lacks.
    needs_second_matrix = (is_auto or run.cache_bytes) and request.decompose is not False
    method = _method(
        solve, (first, largest), 16 if needs_second_matrix else 8, max(10**6, 5000 * n), run
    )
    if is_auto:
        method = replace(method, is_exact=True, single_precision=n > SINGLE_PRECISION_ROWS)
    return method


def coordinate_attempt(dual: Dual, request: Request, run: Run) -> Attempt:
    """The named solver goes on to the end. For "auto", the interior-point method may finish."""
    if dual.features is None:
        raise ValueError('"coordinate" keeps w, so it needs the linear kernel or a FeatureMap')
    if request.solver == "auto":
        return Attempt("dual", partial(solve_linear, dual, run))
    most = _MOST_PASSES if run.max_iter is None else math.inf
    ascend = partial(coordinate_ascent, give_up=lambda passes, *_: passes >= most, seed=run.seed)
    return Attempt("dual", partial(ascend, dual, run))


def textbook_attempt(dual: Dual, request: Request, run: Run) -> Attempt:
    """These always start from α = 0, as their papers do."""
    solver = str(request.solver)
    return Attempt(own_form(solver), lambda _: solve_textbook(solver, dual, run))


def interior_fits(n: int, run: Run) -> bool:
    return n <= WHOLE_INTERIOR_ROWS and run.fits(_INTERIOR_BYTES * n * n)


def interior_point_attempt(dual: Dual, request: Request, run: Run) -> Attempt:
    """On few features the method works with those; otherwise with K, whole or in blocks."""
    n, form, decompose = dual.n_rows, request.form, request.decompose
    if decompose is not True and is_low_rank(dual, run):
        form = "primal" if form == "auto" else form
        return Attempt(form, lambda _: mehrotra.solve_low_rank(dual, dual.features, run))
    too_large = form != "primal" and not interior_fits(n, run)
    if decompose is True or (decompose == "auto" and too_large):
        method = _method(
            mehrotra.solve_block, INTERIOR_BLOCKS, _INTERIOR_BYTES, 10**4 + 10 * n, run
        )
        return _in_blocks(dual, method, run)
    way_round = 'Use form="dual" and decompose=True.'
    run.reserve(_INTERIOR_BYTES * n * n, f"the whole dense QP on {n:,} rows", way_round)

    def solve_whole(_: Answer | None) -> Answer:
        with run.phase("kernel"):
            K = dual.gram.square(np.arange(n))[:, :n]
            factor = mercer_factor(K, dual.sums_to_zero) if form == "primal" else None
        if factor is not None:
            return solve_on_factor(dual, factor, run)
        return replace(mehrotra.solve_dense(dual, K, run), b=None)  # its b is the anchored K's

    return Attempt("primal" if form == "primal" else "dual", solve_whole)


def solve_on_factor(dual: Dual, factor: Features, run: Run) -> Answer:
    """Solve on a factor of K. Its w and b belong to the factor, and only α to the kernel."""
    return replace(mehrotra.solve_low_rank(dual, factor, run), b=None, w=None)


def backend_attempts(presolved: Presolved, request: Request, run: Run) -> Iterator[Attempt]:
    """A backend gets the whole QP if that is small or has explicit features, and else blocks."""
    from qpsvm.solvers.convex.calls import BackendSolver

    dual, problem, backend = presolved.dual, presolved.problem, find_backend(str(request.solver))
    assert backend is not None
    solver = BackendSolver(
        backend, dual, presolved.enabled, problem.data.kernel._always_valid, problem.data.resolution
    )
    n, features, form, decompose = dual.n_rows, dual.features, request.form, request.decompose
    if decompose == "auto":
        fits = run.fits(BYTES_PER_ENTRY * (n * n if features is None else features.size))
        decompose = form != "primal" and (not fits or (features is None and n > WHOLE_QP_ROWS))
    if not decompose:
        if form == "auto":
            form = "primal" if features is not None and features.shape[1] < n else "dual"
        yield Attempt(form, lambda _: solver.solve_whole(form, run))
        return
    iterations = max(backend.iterations, 1) * (100 + n // 10)
    method = _method(solver.solve_block, BACKEND_BLOCKS, BYTES_PER_ENTRY, iterations, run)
    if request.polish:  # a backend's blocks are expensive, so the polish is tried early
        yield _in_blocks(dual, replace(method, handover=1e-2), run)
        yield _in_blocks(dual, replace(method, handover=1e-4), run)
    yield _in_blocks(dual, method, run)


def _method(
    solve: BlockSolver, sizes: tuple[int, int], bytes_per_entry: int, iterations: int, run: Run
) -> Method:
    """Return the method with blocks that fit in memory, and the user's limit if there is one."""
    first, largest = sizes
    while largest > 2 and not run.fits(bytes_per_entry * largest**2):
        largest = largest * 3 // 4
    return Method(solve, first, largest, iterations if run.max_iter is None else math.inf)


def _in_blocks(dual: Dual, method: Method, run: Run) -> Attempt:
    return Attempt("dual", partial(solve_in_blocks, dual, method, run))
