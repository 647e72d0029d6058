"""What the textbook algorithms leave out: which problems they fit, and when to stop."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from qpsvm.certificate.gap import estimated_gap
from qpsvm.numerics.arrays import Matrix, Vector
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.dual import Dual
from qpsvm.problems.machines.classification import Problem
from qpsvm.results.answer import Answer
from qpsvm.results.status import Status
from qpsvm.solvers.run import IterateStep, Run
from qpsvm.solvers.textbook.mvp import maximal_violating_pair
from qpsvm.solvers.textbook.pegasos import pegasos
from qpsvm.solvers.textbook.projected_gradient import projected_gradient
from qpsvm.solvers.textbook.row_sums import DenseSum, KernelSum, RowSum, SparseSum

# Each solver's own limit, in its own iterations. On a thousand rows each takes some seconds.
_MOST_ITERATIONS = {"mvp": 10**6, "projected-gradient": 20_000, "pegasos": 1000}
TEXTBOOK = tuple(_MOST_ITERATIONS)
_CHECK_GROWTH = 1.1  # the gap costs a pass over K, so it waits for a tenth more iterations


def why_unfit(solver: str, problem: BaseProblem) -> str | None:
    """Return why a textbook solver does not solve this problem, or None if it does."""
    changes = problem.parameters.keys() - {"C", "squared", "intercept"}
    if not isinstance(problem, Problem) or problem.squared or changes:
        return (
            f"{solver} takes only the plain classifier: the hinge loss, with no ℓ1 or constraints"
        )
    if solver == "mvp" and not problem.intercept:
        return "mvp moves pairs for the sake of Σ αᵢyᵢ = 0, so it needs an intercept"
    if solver == "pegasos" and problem.hard:
        return "pegasos takes steps in proportion to C, so it has no hard margin"
    return None


def solve_textbook(solver: str, dual: Dual, run: Run) -> Answer:
    """Take the solver's iterates until the gap is small, or a limit is reached."""
    run.use(solver)
    K_times, iterates = _start(solver, dual, run)
    alpha, next_check = np.zeros(dual.n_variables), 1.0
    for alpha in iterates:
        run.iterations += 1
        if run.trace is not None:
            run.trace.append(IterateStep(run.iterations, _answer(dual, alpha)))
        if run.iterations >= next_check:
            next_check = _CHECK_GROWTH * run.iterations
            run.report_progress(error := _error(dual, K_times, alpha))
            if error <= run.tol / 2:
                break
            if dual.loss.has_hard and error > dual.hopeless_shortfall:
                run.check_separability(alpha)
        if run.iterations_left(_MOST_ITERATIONS[solver] - run.iterations) <= 0:
            return _answer(dual, alpha, Status.ITERATION_LIMIT)
        if run.seconds_left <= 0:
            return _answer(dual, alpha, Status.TIME_LIMIT)
    return _answer(dual, alpha)


def _start(
    solver: str, dual: Dual, run: Run
) -> tuple[Callable[[Vector], Vector], Iterator[Vector]]:
    """Return a function that multiplies by K, and the iterates. Explicit features need no K."""
    X, y, C, intercept = dual.features, dual.sign, dual.upper, bool(dual.offsets)
    K = _whole_kernel(solver, dual, run) if X is None or solver == "mvp" else np.empty((0, 0))

    def K_times(beta: Vector) -> Vector:
        return K @ beta if X is None else X @ (beta @ X)

    if solver == "mvp":
        return K_times, maximal_violating_pair(K, y, C)
    if solver == "projected-gradient":
        trace = float(dual.gram.diagonal.sum())
        return K_times, projected_gradient(K_times, trace, y, C, intercept)
    total: RowSum = KernelSum(K)
    if X is not None:
        total = SparseSum(X) if sparse.issparse(X) else DenseSum(X)
    return K_times, pegasos(total, y, C, intercept, run.seed)


def _whole_kernel(solver: str, dual: Dual, run: Run) -> Matrix:
    n = dual.n_rows
    run.reserve(8 * n * n, f"{solver}'s kernel matrix of {n:,} rows", 'Use solver="smo".')
    with run.phase("kernel"):
        return dual.gram.square(np.arange(n))[:, :n]


def _error(dual: Dual, K_times: Callable[[Vector], Vector], alpha: Vector) -> float:
    """Return the gap, or how far α is from feasible. Pegasos meets Σ αᵢyᵢ = 0 only in the limit."""
    feasible = dual.constraints.nearest_feasible(alpha)
    scores, size = K_times(dual.coef(feasible)), alpha.sum() or 1.0
    errors = [estimated_gap(dual, feasible, scores), abs(alpha - feasible).sum() / size]
    if dual.loss.has_hard:  # that gap hardly sees a margin above 1, which complementarity forbids
        errors.append(2 * feasible @ abs(dual.shortfalls(scores)[0]) / size)
    return max(errors)


def _answer(dual: Dual, alpha: Vector, limit: Status | None = None) -> Answer:
    """The solver's own w goes with it, since the certificate's would be that of a repaired α."""
    w = None if dual.features is None else dual.coef(alpha) @ dual.features
    status = "converged" if limit is None else str(limit)
    return Answer(alpha, None, w, status=status, converged=limit is None, limit=limit)
