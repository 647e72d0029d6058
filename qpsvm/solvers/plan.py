"""Which solver runs, on which form, whole or in blocks. The rules look at shape alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np

from qpsvm.arrays import Vector
from qpsvm.kernels.mercer import mercer_factor, thin_factor
from qpsvm.solvers.block import Block
from qpsvm.solvers.convex.backends import (
    BACKENDS,
    Backend,
    find_backend,
    how_to_install,
    installed_backends,
)
from qpsvm.solvers.interior_point import interior_point_block, solve_dense, solve_low_rank
from qpsvm.solvers.polish import CHEAP_POLISH_ROWS, MOST_FREE
from qpsvm.solvers.presolve import Reduced
from qpsvm.solvers.run import Answer, Run
from qpsvm.solvers.smo import smo, smo_steps
from qpsvm.solvers.working_set import Method, solve_in_blocks

NATIVE = ("auto", "smo", "interior-point")
WHOLE_QP_ROWS = 1000  # a backend gets a kernel dual whole up to this size
WHOLE_INTERIOR_ROWS = 3000  # so does the interior-point method, at a quarter second a step
LOW_RANK_FEATURES = 1000  # beyond this many, a d × d factor a step is slower than SMO
SMO_FIRST_ROWS = 500  # on so few rows SMO usually ends before NumPy has taken five Newton steps
_SLOW_STEPS_PER_ROW = 50  # SMO usually needs under ten
_THIN_RANK = 400
_DEAR_ENTRY = 150  # multiplications for one kernel value
_DENSE_INTERIOR_BYTES = 48  # for each entry: K and the copies that are factored


@dataclass(frozen=True)
class Attempt:
    """One run of one solver. `solve` may start from the previous attempt's answer."""

    form: str
    solve: Callable[[Answer | None], Answer]


def check_request(solver: Any, form: str, decompose: Any, options: Any) -> None:
    if form not in ("auto", "primal", "dual"):
        raise ValueError(f'form must be "auto", "primal" or "dual", not {form!r}')
    if decompose not in ("auto", True, False):
        raise ValueError(f'decompose must be "auto", True or False, not {decompose!r}')
    if form == "primal" and (solver == "smo" or decompose not in ("auto", False)):
        raise ValueError('SMO and decomposition work on the dual, so form cannot be "primal"')
    if callable(solver):
        if decompose is True:
            raise ValueError("a solver function takes the whole problem, and is never decomposed")
    elif solver in NATIVE:
        if options:
            raise ValueError(f"{solver} takes no options; they are for a backend or a function")
    elif not isinstance(solver, str) or find_backend(solver) is None:
        raise ValueError(_unknown(solver))


def _unknown(solver: Any) -> str:
    if isinstance(solver, str) and (advice := how_to_install(solver)):
        return f"{solver} is not installed: {advice}"
    known = [*NATIVE, *(name for name in installed_backends() if name in BACKENDS)]
    close = get_close_matches(str(solver), known, 1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return (
        f"unknown solver {solver!r}.{guess} Choose from {', '.join(known)}, any other installed "
        "CVXPY solver, or pass a function."
    )


def attempts(
    problem: Reduced, solver: str, form: str, decompose: Any, polish: bool, run: Run
) -> Iterator[Attempt]:
    """Yield what to try, in order, until an answer is certified. Only "auto" changes solver."""
    if solver == "smo":
        yield _in_blocks(problem, _smo_method(problem, decompose, run), run)
    elif solver == "interior-point" or (solver == "auto" and form == "primal"):
        yield _interior(problem, form, decompose, run)
    elif solver == "auto":
        yield from _automatic(problem, form, decompose, polish, run)
    else:
        backend = find_backend(solver)
        assert backend is not None
        yield from _through_backend(problem, backend, form, decompose, polish, run)


def _in_blocks(problem: Reduced, method: Method, run: Run) -> Attempt:
    return Attempt("dual", partial(solve_in_blocks, problem, method, run))


def _is_low_rank(problem: Reduced, run: Run) -> bool:
    if problem.features is None:
        return False
    n, d = problem.features.shape
    return d <= min(LOW_RANK_FEATURES, max(n, 100)) and run.fits(100 * d * d)


def _smo_method(problem: Reduced, decompose: Any, run: Run) -> Method:
    n = len(problem.y)
    method = Method(smo, 768, 2048, 8, max(10**6, 5000 * n))
    if problem.gram.cost > _DEAR_ENTRY:  # larger blocks mean fewer entries computed twice
        method = replace(method, size=1536, largest=6144)
    if decompose is False:
        run.reserve(8 * n * n, f"the whole kernel matrix of {n:,} rows", "Leave decompose on.")
        return replace(method, size=n, largest=n)
    return method


def _interior(problem: Reduced, form: str, decompose: Any, run: Run) -> Attempt:
    y, costs, n = problem.y, problem.costs, len(problem.y)
    features, every = problem.features, np.arange(n)
    if features is not None and decompose is not True and _is_low_rank(problem, run):
        return Attempt(
            "primal" if form == "auto" else form,
            lambda _: solve_low_rank(features, y, costs, problem.curvature, run),
        )
    size = _DENSE_INTERIOR_BYTES * n * n
    too_large = not _interior_fits(n, run)
    if decompose is True or (decompose == "auto" and form != "primal" and too_large):
        method = Method(interior_point_block, 400, 2000, _DENSE_INTERIOR_BYTES, 10**4 + 10 * n)
        return _in_blocks(problem, method, run)
    run.reserve(size, f"the whole dense QP on {n:,} rows", 'Use form="dual" and decompose=True.')

    def whole(_: Answer | None) -> Answer:
        with run.phase("kernel"):
            K = problem.gram.square(every)
            factor = mercer_factor(K[:, :n]) if form == "primal" else None
        if factor is not None:
            return replace(solve_low_rank(factor, y, costs, problem.curvature, run), b=None, w=None)
        block = Block(K, y, costs, np.zeros(n), np.ones(n), problem.rows)
        return solve_dense(block, run.tol / 10, run, run.doubt)

    return Attempt("primal" if form == "primal" else "dual", whole)


def _automatic(
    problem: Reduced, form: str, decompose: Any, polish: bool, run: Run
) -> Iterator[Attempt]:
    n, low_rank = len(problem.y), _is_low_rank(problem, run) and decompose is not True
    if low_rank and n > SMO_FIRST_ROWS:
        yield _interior(problem, form, decompose, run)
        decompose = "auto" if decompose is False and not run.fits(8 * n * n) else decompose
    method = _smo_method(problem, decompose, run)
    if n <= method.size:  # one block: if SMO is slow on it, the whole problem moves on
        method = replace(method, solve=_brief_smo, iterations=_patience(n), brief=True)
    else:
        method = replace(method, solve=_smo_until_stalled)
    first = replace(method, handover=1e-4, polish_pays=_polish_beats_smo) if polish else method
    if n > method.size and problem.features is None and problem.source.kernel._always_valid:
        yield Attempt("dual", partial(_smo_or_thin_factor, problem, first, run))
    elif polish:
        yield _in_blocks(problem, first, run)
    yield _in_blocks(problem, method, run)
    tried = low_rank and n > SMO_FIRST_ROWS
    if not tried and (low_rank or _interior_fits(n, run)):
        yield _interior(problem, form, False, run)


def _smo_or_thin_factor(problem: Reduced, method: Method, run: Run, start: Answer | None) -> Answer:
    """SMO is slowest on kernels of low rank, which are linear problems in a few features."""
    n = len(problem.y)
    brief = replace(method, solve=_brief_smo, iterations=_SLOW_STEPS_PER_ROW * n, brief=True)
    answer = solve_in_blocks(problem, brief, run, start)
    if answer.limit is None or run.limit_reached():
        return answer
    with run.phase("kernel"):
        factor = thin_factor(problem.gram, _THIN_RANK) if run.fits(16 * _THIN_RANK * n) else None
    if factor is None:
        return solve_in_blocks(problem, method, run, answer)
    answer = solve_low_rank(factor, problem.y, problem.costs, problem.curvature, run)
    return replace(answer, b=None, w=None)


def _polish_beats_smo(free: int, iterations: int) -> bool:
    """SMO needs about as many steps again, each a pass over the free rows; the polish is cubic."""
    return free <= CHEAP_POLISH_ROWS or (free <= MOST_FREE and iterations > 8 * free + free**2 / 60)


def _patience(n: int) -> int:
    """Return the SMO steps that cost about as much as an interior-point solve of n rows."""
    return 5000 + n * n // 4


def _brief_smo(block: Block, goal: float, run: Run) -> Vector:
    return smo_steps(block, goal, run, _patience(len(block.y)))[0]


def _smo_until_stalled(block: Block, goal: float, run: Run) -> Vector:
    """SMO, with the interior-point method for each block that SMO is slow to finish."""
    n = len(block.y)
    alpha, done = smo_steps(block, goal, run, _patience(n))
    if done or run.limit_reached() or not _interior_fits(n, run):
        return alpha
    slope = block.slope - block.curved(alpha - block.alpha)
    return interior_point_block(replace(block, alpha=alpha, slope=slope), goal, run)


def _interior_fits(n: int, run: Run) -> bool:
    return n <= WHOLE_INTERIOR_ROWS and run.fits(_DENSE_INTERIOR_BYTES * n * n)


def _through_backend(
    problem: Reduced, backend: Backend, form: str, decompose: Any, polish: bool, run: Run
) -> Iterator[Attempt]:
    from qpsvm.solvers.convex.calls import BYTES_PER_ENTRY, solve_block, solve_whole

    n, features = len(problem.y), problem.features
    if decompose == "auto":
        fits = run.fits(BYTES_PER_ENTRY * (n * n if features is None else features.size))
        decompose = form != "primal" and (not fits or (features is None and n > WHOLE_QP_ROWS))
    if not decompose:
        if form == "auto":
            form = "primal" if features is not None and features.shape[1] < n else "dual"
        yield Attempt(form, lambda _: solve_whole(problem, backend, form, run))
        return
    solve = partial(solve_block, problem, backend)
    method = Method(solve, 160, 1000, BYTES_PER_ENTRY, max(backend.iterations, 1) * (100 + n // 10))
    if polish:
        for handover in (1e-2, 1e-4):
            yield _in_blocks(problem, replace(method, handover=handover), run)
    yield _in_blocks(problem, method, run)
