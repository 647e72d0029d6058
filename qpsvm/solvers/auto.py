"""Every choice of solver: which runs, on which form, whole or in blocks, and what comes next.

The choices go by a problem's shape and by a solver's progress, never by the data's values. They
decide how soon the answer comes. Whether it is right is for the certificate to say.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from qpsvm.formulation.backends import BYTES_PER_ENTRY, find_backend
from qpsvm.kernels.definitions import Precomputed
from qpsvm.kernels.factor import mercer_factor, thin_factor
from qpsvm.kernels.stored import CachedGram
from qpsvm.numerics.arrays import Features, Vector
from qpsvm.numerics.simd import padded
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.dual import Dual
from qpsvm.problems.training_set import TrainingSet
from qpsvm.solvers.decomposition.block import Block, BlockSolver
from qpsvm.solvers.decomposition.working_set import Method, solve_in_blocks
from qpsvm.solvers.interior_point import mehrotra
from qpsvm.solvers.interior_point.screening import solve_near_margin
from qpsvm.solvers.linear.coordinate import coordinate_ascent
from qpsvm.solvers.polish.active_set import MOST_FREE
from qpsvm.solvers.polish.finish import CHEAP_POLISH_VARIABLES
from qpsvm.solvers.presolve import Presolved
from qpsvm.solvers.request import Request
from qpsvm.solvers.run import Answer, Origin, Run
from qpsvm.solvers.smo import chunking
from qpsvm.solvers.smo.steps import smo

# Each threshold has its reason. `python -m experiments.benchmark.run thresholds` times those that
# choose between methods against other values.

# Explicit features, and small problems
TINY_ROWS = 150  # SMO reaches rounding level in less time than Python takes to polish
SMO_FIRST_ROWS = 500  # SMO usually ends before NumPy has taken five Newton steps
SCREENING_ENTRIES = 100_000  # below this, a Newton step on all rows is mostly Python's overhead
SCREENING_FEATURES = 300  # above this, a Newton step on the rows near the margin outweighs a pass
LOW_RANK_FEATURES = 1000  # above this, a d × d factor takes a tenth of a second a step
SCREENING_PASSES = 15  # about a sixth of the interior-point method's work on narrow rows
STALLED_PASSES = 100  # a violation still above 1 by then, as at the start, means no headway
MOST_PASSES = 10_000  # ten times LIBLINEAR's default limit, for eight more digits

# Kernels
EXPENSIVE_KERNEL_COST = 150  # multiplications for one value, above which a cache pays
CACHE_BYTES = 1.5e9  # with the blocks, no more than LIBSVM takes when it is given 2 GB
WHOLE_KERNEL_ROWS = 3000  # problems up to this size come to need nearly all of a dear K
WHOLE_KERNEL_WORK = 1e10  # multiplications: a quarter of a second without a look at the clock
CHUNKING_ROWS = 2500  # beyond this the rows of K are quicker computed again than read back
SINGLE_PRECISION_ROWS = 5000  # below this, float32 saves less than scoring twice costs
TINY_STEPS_PER_ROW = 30  # SMO usually needs under ten for 1e-3, and gains digits at a steady rate
SLOW_STEPS_PER_ROW = 20  # likewise
THIN_RANK = 400  # a kernel's factor is built this far, which costs about as much as those steps
WHOLE_INTERIOR_ROWS = 3000  # a Cholesky factor of this size takes a quarter of a second
WHOLE_QP_ROWS = 1000  # backends take seconds on a dense QP of this size, and it grows as n³

# The KKT violation at which the polish takes over. On 8,000 rows it has to move one row to its
# bound for each 1e-3 of that, so the early one pays only where SMO is very slow.
HANDOVER, EARLY_HANDOVER = 1e-4, 0.02

# The first and the largest block of each kind of solver. The first grows with the problem:
SMO_BLOCKS = 768, 2048  # the first block's matrix stays in the processor's cache
EXPENSIVE_SMO_BLOCKS = 1536, 6144  # larger blocks mean fewer kernel values computed twice
SMALLEST_SMO_BLOCK = 400  # below this, a round's overhead outweighs the kernel values saved
INTERIOR_BLOCKS = 400, 2000  # a factor of the first takes about as long as a round's overhead
BACKEND_BLOCKS = 160, 1000  # the first takes a backend about as long as CVXPY takes to state it

_INTERIOR_BYTES = 48  # for each entry of K: itself, and the copies that are factored
_DEFAULT_SETTINGS = {
    "solver": "auto", "form": "auto", "decompose": "auto", "presolve": True, "polish": True
}  # fmt: skip


@dataclass(frozen=True)
class Attempt:
    """One run of one solver. `solve` may start from an earlier answer."""

    form: str
    solve: Callable[[Answer | None], Answer]


def choose_attempts(presolved: Presolved, request: Request, run: Run) -> Iterator[Attempt]:
    """Yield what to try, in order, until an answer is certified. Only "auto" changes solver."""
    dual, solver = presolved.dual, request.solver
    if presolved.enabled and (answer := _optimal_start(dual)) is not None:
        yield Attempt("dual" if request.form == "auto" else request.form, lambda _: answer)
    if solver == "smo":
        yield _in_blocks(dual, smo_method(dual, request.decompose, run), run)
    elif solver == "coordinate":
        if dual.features is None:
            raise ValueError('"coordinate" keeps w, so it needs the linear kernel or a FeatureMap')
        most_passes = MOST_PASSES if run.max_iter is None else math.inf
        yield _coordinate(dual, lambda passes, *_: passes >= most_passes, run)
    elif solver == "interior-point" or (solver == "auto" and request.form == "primal"):
        yield interior_point_attempt(dual, request.form, request.decompose, run)
    elif solver == "auto":
        yield from _automatic(presolved, request, run)
    else:
        yield from backend_attempts(presolved, request, run)


def with_kernel_cache(problem: BaseProblem, request: Request, run: Run) -> BaseProblem:
    """Return the problem with a cache of kernel rows, if its values are dear to compute."""
    gram, n = problem.data.gram, problem.data.n_rows
    in_blocks = request.solver in ("auto", "smo") or request.decompose is True
    if problem.data.features is not None or gram.cost <= EXPENSIVE_KERNEL_COST or not in_blocks:
        return problem
    capacity = min(CACHE_BYTES, 8 * n * n)
    while not run.fits(2 * capacity):  # the other half is for blocks and their factors
        capacity /= 2
    run.cache_bytes, cached = capacity, CachedGram(gram, capacity)
    is_small = n <= WHOLE_KERNEL_ROWS and n * n * gram.cost <= WHOLE_KERNEL_WORK
    if is_small and gram.thread_safe and capacity == 8 * n * n:
        with run.phase("kernel"):
            cached.store_all()
    return problem.with_gram(cached)


def shared_by_pairs(data: TrainingSet, most_rows: int, run: Run) -> TrainingSet:
    """Return the data with what its pairs of classes have in common computed once.

    Each pair would compute its two classes' own blocks of K again. If the pairs are so small
    that each takes nearly its whole matrix, then all of K is stored, if it fits.
    """
    n = len(data.first_duplicate)
    if data.features is not None or isinstance(data.kernel, Precomputed):
        return data
    if data.gram.cost > EXPENSIVE_KERNEL_COST:
        pays = most_rows <= WHOLE_KERNEL_ROWS and 8 * n * n <= CACHE_BYTES
    else:
        pays = most_rows <= chunking.ONE_CHUNK_ROWS and n <= WHOLE_KERNEL_ROWS
    if not pays or not run.fits(16 * n * n):
        return data
    stored = CachedGram(data.gram, 8 * n * n)
    stored.store_all()
    return data.with_gram(stored)


def _optimal_start(dual: Dual) -> Answer | None:
    """Return w = 0 if that is optimal as it stands, as when a tube holds every row.

    The optimum is then zero, which no solver's relative error could come near.
    """
    if dual.n_variables == dual.n_rows:
        return None
    alpha, scores = dual.start(), np.zeros(dual.n_rows)
    violation = dual.constraints.violations(alpha, dual.gradient(alpha, scores)).largest
    if dual.coef(alpha).any() or violation > 0:
        return None
    return Answer(alpha, origin=Origin.WORKING_SET, scores=scores)


def _automatic(presolved: Presolved, request: Request, run: Run) -> Iterator[Attempt]:
    """Explicit features go to the methods that keep w. All else goes to SMO, while that pays."""
    dual, decompose, n = presolved.dual, request.decompose, presolved.dual.n_rows
    low_rank = is_low_rank(dual, run) and decompose is not True
    if dual.features is not None and n > SMO_FIRST_ROWS:
        # Its iterations are many and cheap, so a limit meant for the other solvers would stop it.
        may_ascend = decompose == "auto" and (run.max_iter or math.inf) >= 5 * STALLED_PASSES * n
        if may_ascend and (not low_rank or dual.features.shape[1] > SCREENING_FEATURES):
            yield from _coordinate_on_wide_rows(dual, request.polish, run)
        elif may_ascend and dual.features.size >= SCREENING_ENTRIES:
            yield Attempt("dual", partial(_coordinate_then_interior_point, dual, run))
        if low_rank:
            yield interior_point_attempt(dual, request.form, decompose, run)
            decompose = "auto" if decompose is False and not run.fits(8 * n * n) else decompose

    chunks_first = request.polish and decompose == "auto" and suits_chunking(dual, run)
    if chunks_first:
        yield chunking_attempt(dual, run)

    method = smo_method(dual, decompose, run)
    interior_is_possible = low_rank or interior_fits(n, run)
    if n <= SMO_FIRST_ROWS and interior_is_possible:  # if SMO is slow, the whole of it moves on
        method = replace(method, solve=_brief_smo, most_iterations=_patience(n))
    else:
        method = replace(
            method, solve=smo_until_stalled, single_precision=n > SINGLE_PRECISION_ROWS
        )

    # First SMO stops early for the polish. If that does not certify it resumes: a slow one to
    # a later handover, and then any to full precision.
    early = replace(method, handover=handover_if_polish_pays) if request.polish else method
    if request.polish and n <= TINY_ROWS and not chunks_first:
        yield _in_blocks(dual, _smo_to_rounding_level(method, n), run)
    elif n > SMO_FIRST_ROWS and dual.features is None and presolved.problem.kernel._always_valid:
        yield Attempt("dual", partial(_smo_or_thin_factor, dual, early, run))
    elif request.polish:
        yield _in_blocks(dual, early, run)
    if request.polish and n > SMO_FIRST_ROWS and run.iterations > SLOW_STEPS_PER_ROW * n:
        yield _in_blocks(dual, replace(method, handover=lambda *_: HANDOVER / 10), run)
    yield _in_blocks(dual, method, run)
    if interior_is_possible and not (low_rank and n > SMO_FIRST_ROWS):
        yield interior_point_attempt(dual, request.form, False, run)


def suits_chunking(dual: Dual, run: Run) -> bool:
    n, is_cheap = dual.n_rows, dual.gram.cost <= EXPENSIVE_KERNEL_COST
    if not chunking.can_take(dual) or run.trace is not None or not run.fits(16 * n * padded(n)):
        return False
    # Its last digits cost several times the steps that the polish needs, so a limit could stop it.
    if (run.max_iter or math.inf) < 10 * TINY_STEPS_PER_ROW * n:
        return False
    return n <= (CHUNKING_ROWS if is_cheap and dual.features is None else SMO_FIRST_ROWS)


def chunking_attempt(dual: Dual, run: Run) -> Attempt:
    steps = TINY_STEPS_PER_ROW * dual.n_rows
    return Attempt("dual", partial(chunking.solve_by_chunking, dual, steps, run))


def suits_stack(largest: BaseProblem, settings: dict[str, Any], run: Run) -> bool:
    """Return whether pairs of classes, of which this is the largest, can be solved as a stack."""
    if not settings.items() <= _DEFAULT_SETTINGS.items() or run.time_limit or run.options:
        return False
    is_plain = largest.dual.totals == (0,) and largest.data.features is None
    return is_plain and largest.kernel._always_valid and suits_chunking(largest.dual, run)


def _smo_to_rounding_level(method: Method, n: int) -> Method:
    """On a tiny problem SMO reaches rounding level in less time than Python takes to polish."""
    solve = partial(_plain_smo, steps_per_variable=TINY_STEPS_PER_ROW)
    return replace(method, solve=solve, first_tolerance=0.0, most_iterations=TINY_STEPS_PER_ROW * n)


def _coordinate(dual: Dual, give_up: Callable[[float, float, int], bool], run: Run) -> Attempt:
    return Attempt("dual", lambda start: coordinate_ascent(dual, run, start, give_up))


def _coordinate_on_wide_rows(dual: Dual, polish: bool, run: Run) -> Iterator[Attempt]:
    """Coordinate ascent, for as long as it makes headway. It stalls on unscaled columns."""
    # Where the interior-point method can take over, twenty of its steps cost about d / 2 passes.
    most_passes = dual.features.shape[1] / 2 if is_low_rank(dual, run) else MOST_PASSES / 10

    def is_stalled(_: float, violation: float, free: int) -> bool:
        passes = run.iterations / dual.n_variables  # over both attempts
        return passes >= (STALLED_PASSES if violation > 1 else most_passes)

    def polish_pays(passes: float, violation: float, free: int) -> bool:
        # It forms and factors K some ten times as fast, for each operation, as a pass runs.
        work = free**2 * (dual.features.size / dual.n_rows + free / 3)
        is_cheaper = work / 10 < passes * dual.features.size and free <= MOST_FREE
        return (is_cheaper and violation <= HANDOVER) or is_stalled(passes, violation, free)

    if polish:
        yield _coordinate(dual, polish_pays, run)
    if not is_stalled(0, 0, 0):
        yield _coordinate(dual, is_stalled, run)


def _coordinate_then_interior_point(dual: Dual, run: Run, start: Answer | None) -> Answer:
    """A few cheap passes find the rows near the margin, and only those take Newton steps."""
    most_passes = SCREENING_PASSES + dual.features.size / dual.n_rows / 4
    rough = coordinate_ascent(
        dual,
        run,
        start,
        lambda passes, violation, _: passes >= most_passes or violation <= HANDOVER * 10,
    )
    if rough.converged or run.limit_reached():
        return rough
    return solve_near_margin(dual, rough, run) or mehrotra.solve_low_rank(dual, dual.features, run)


def _smo_or_thin_factor(dual: Dual, method: Method, run: Run, start: Answer | None) -> Answer:
    """SMO is slowest on kernels of low rank, which are linear problems in a few features."""
    steps = SLOW_STEPS_PER_ROW * dual.n_rows
    brief = replace(
        method,
        solve=lambda block, goal, run: smo(block, goal, run, steps)[0],
        most_iterations=steps,
    )
    answer = solve_in_blocks(dual, brief, run, start)
    if answer.limit is None or run.limit_reached():
        return answer
    with run.phase("kernel"):
        factor = thin_factor(dual.gram, THIN_RANK) if _looks_thin(dual, run) else None
    if factor is None:
        return solve_in_blocks(dual, method, run, answer)
    return _on_factor(dual, factor, run)


def _looks_thin(dual: Dual, run: Run) -> bool:
    """Return whether K has a low rank on a sample of its rows, which is quick to find out."""
    sample = np.arange(dual.n_rows)[:: max(dual.n_rows // (THIN_RANK + 100), 1)]
    if not run.fits(16 * THIN_RANK * dual.n_rows + _INTERIOR_BYTES * len(sample) ** 2):
        return False
    K = dual.gram.block(sample, sample)
    return mercer_factor(K, False, resolution=1e-13).shape[1] < THIN_RANK


def handover_if_polish_pays(free: int, iterations: int) -> float:
    """SMO needs about as many steps again, each a pass over the free rows; the polish is cubic.

    From a rough point the polish also pays a square for each of the many bounds that it meets.
    """
    if free <= MOST_FREE and iterations > 50 * free + free**2 / 6:
        return EARLY_HANDOVER
    smo_is_dearer = free <= MOST_FREE and iterations > 8 * free + free**2 / 60
    return HANDOVER if free <= CHEAP_POLISH_VARIABLES or smo_is_dearer else 0.0


def _patience(n: int) -> int:
    """Return the SMO steps that cost about as much as an interior-point solve of n rows."""
    return 5000 + n * n // 4


def _plain_smo(block: Block, goal: float, run: Run, steps_per_variable: int) -> Vector:
    return smo(block, goal, run, steps_per_variable * len(block.alpha))[0]


def _brief_smo(block: Block, goal: float, run: Run) -> Vector:
    return smo(block, goal, run, _patience(len(block.alpha)))[0]


def smo_until_stalled(block: Block, goal: float, run: Run) -> Vector:
    """SMO, with the interior-point method for each block that SMO is slow to finish."""
    alpha, done = smo(block, goal, run, _patience(len(block.alpha)))
    if done or run.limit_reached() or not interior_fits(len(alpha), run):
        return alpha
    rest = replace(block, alpha=alpha, gradient=block.gradient_at(alpha))
    proposal = mehrotra.solve_block(rest, goal, run)
    # If that cannot improve it either, then no change at all tells the loop that it has stalled.
    return block.alpha if proposal is alpha and not run.limit_reached() else proposal


def smo_method(dual: Dual, decompose: bool | str, run: Run) -> Method:
    n = dual.n_rows
    sizes = EXPENSIVE_SMO_BLOCKS if dual.gram.cost > EXPENSIVE_KERNEL_COST else SMO_BLOCKS
    sizes = min(sizes[0], max(SMALLEST_SMO_BLOCK, n // 8)), sizes[1]
    if decompose is False:
        run.reserve(8 * n * n, f"the whole kernel matrix of {n:,} rows", "Leave decompose on.")
        sizes = dual.n_variables, dual.n_variables
    # On inseparable data α grows without bound, so return early and let the loop test for that.
    solve = partial(_plain_smo, steps_per_variable=50 if dual.loss.has_hard else 2000)
    # The part of a block that a cache lacks is first computed apart.
    bytes_per_entry = 16 if run.cache_bytes and decompose is not False else 8
    return _method(solve, sizes, bytes_per_entry, max(10**6, 5000 * n), run)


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


def is_low_rank(dual: Dual, run: Run) -> bool:
    if dual.features is None:
        return False
    n, d = dual.features.shape
    return d <= min(LOW_RANK_FEATURES, max(n, 100)) and run.fits(100 * d * d)


def interior_fits(n: int, run: Run) -> bool:
    return n <= WHOLE_INTERIOR_ROWS and run.fits(_INTERIOR_BYTES * n * n)


def interior_point_attempt(dual: Dual, form: str, decompose: bool | str, run: Run) -> Attempt:
    """On few features the method works with those; otherwise with K, whole or in blocks."""
    n = dual.n_rows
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
            return _on_factor(dual, factor, run)
        return replace(mehrotra.solve_dense(dual, K, run), b=None)  # its b is the anchored K's

    return Attempt("primal" if form == "primal" else "dual", solve_whole)


def _on_factor(dual: Dual, factor: Features, run: Run) -> Answer:
    """Solve on a factor of K. Its w and b belong to the factor, and only α to the kernel."""
    return replace(mehrotra.solve_low_rank(dual, factor, run), b=None, w=None)


def backend_attempts(presolved: Presolved, request: Request, run: Run) -> Iterator[Attempt]:
    """A backend gets the whole QP if that is small or has explicit features, and else blocks."""
    from qpsvm.solvers.convex.calls import BackendSolver

    dual, problem, backend = presolved.dual, presolved.problem, find_backend(str(request.solver))
    assert backend is not None
    solver = BackendSolver(
        backend, dual, presolved.enabled, problem.kernel._always_valid, problem.data.resolution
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
    if request.polish:  # a backend's blocks are dear, so the polish is tried early
        yield _in_blocks(dual, replace(method, handover=lambda *_: 100 * HANDOVER), run)
        yield _in_blocks(dual, replace(method, handover=lambda *_: HANDOVER), run)
    yield _in_blocks(dual, method, run)
