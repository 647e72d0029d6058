"""solve: presolve → solver → polish → back to the user's rows → certify."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

from qpsvm.certificate.assessment import assess_model
from qpsvm.errors import NotCertifiedWarning
from qpsvm.numerics.compile_clock import working_time
from qpsvm.numerics.threads import thread_pool
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.problems.general.form import GeneralForm
from qpsvm.problems.term_list import TermList
from qpsvm.reporting.progress import Progress, progress_bar
from qpsvm.results.answer import Answer
from qpsvm.results.solution import Solution
from qpsvm.results.status import Status
from qpsvm.results.summary import why_not_certified
from qpsvm.solvers.attempts import proposals
from qpsvm.solvers.general.presolve import presolve_general
from qpsvm.solvers.kernel_cache import with_kernel_cache
from qpsvm.solvers.polish.finish import finish, is_better
from qpsvm.solvers.presolve import Presolved
from qpsvm.solvers.presolve import presolve as presolve_problem
from qpsvm.solvers.refusals.infeasibility import FeasibilityCheck
from qpsvm.solvers.refusals.separability import SeparabilityCheck, refuse_clashing_duplicates
from qpsvm.solvers.refusals.trivial import TrivialSolutionCheck
from qpsvm.solvers.request import Solver, check_request
from qpsvm.solvers.run import Run, as_count, new_run
from qpsvm.solvers.textbook.attempt import TEXTBOOK, why_unfit
from qpsvm.solvers.time_limit import better_of, plan_for_time_limit
from qpsvm.solvers.warm_start import warm_answer


def solve(
    problem: BaseProblem,
    solver: Solver = "auto",
    *,
    form: str = "auto",
    tol: float = 1e-8,
    presolve: bool = True,
    decompose: bool | Literal["auto"] = "auto",
    polish: bool | None = None,
    warm_start: Any = None,
    time_limit: float | None = None,
    max_iter: int | None = None,
    n_threads: int | None = None,
    memory_limit: float | None = None,
    callback: Callable[[Progress], None] | None = None,
    progress: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Solution:
    """Solve an SVM and certify the answer. Any status but "optimal" comes with a warning.

    Args:
        problem: A `Problem`, or any other machine.
        solver: "auto", "smo", "interior-point", "coordinate"; the textbook's "mvp",
            "projected-gradient" and "pegasos"; an installed CVXPY solver such as "osqp"; or a
            function of the problem that returns (alpha, b) or (alpha, b, w). A primal method has
            no α, and returns (None, b, w). The solution's α and D are then qpsvm's own.
        form: "primal", "dual" or "auto".
        tol: What the certificate must reach.
        presolve, decompose, polish: With all three False, the solver gets the textbook QP and
            its answer is returned as it is. Your own function is polished only if you ask.
        warm_start: An earlier Solution on the same rows, or an α.
        time_limit: Seconds, not counting first-run compilation. "auto" counts the certificate
            too, and may return the optimum of a subsample if that is the better model.
        max_iter: The solver's own iterations, over all blocks.
        n_threads: Cores for kernel work; by default all. The answer does not depend on it.
        memory_limit: Bytes for kernel matrices and their factors; by default half the machine's.
        callback: Called after each block or step, with an object that has `solver`, `iterations`,
            `seconds` and the solver's own `error`.
        progress: Show a progress bar on stderr.
        options: Handed to a CVXPY backend or a function unchanged. "coordinate" and "pegasos" take
            {"seed": k}, for the order in which they visit the rows.

    Returns:
        A `Solution`.

    Raises:
        NotSeparableError, InfeasibleError, TrivialSolutionError, IndefiniteKernelError,
        SolverFailedError, TooLargeError

    >>> import qpsvm
    >>> solution = solve(qpsvm.Problem([[0.0], [2.0]], ["no", "yes"], C=10))
    >>> solution.status.value, solution.w.tolist(), solution.b
    ('optimal', [1.0], -1.0)
    """
    run = new_run(tol, time_limit, max_iter, memory_limit, options)
    with progress_bar(run.tol, callback) if progress else nullcontext(callback) as run.callback:
        settings = form, presolve, decompose, polish
        solution = execute(problem, solver, run, *settings, warm_start, n_threads)
    if solution.status is not Status.OPTIMAL:
        warnings.warn(why_not_certified(solution), NotCertifiedWarning, stacklevel=2)
    return solution


def execute(
    problem: BaseProblem,
    solver: Solver | Answer,
    run: Run,
    form: str = "auto",
    presolve: bool = True,
    decompose: Any = "auto",
    polish: bool | None = None,
    warm_start: Any = None,
    n_threads: int | None = None,
) -> Solution:
    """`solve` without its warning, for callers that report the status themselves.

    In place of a solver it takes an answer that one has already given, to polish and certify.
    """
    problem, polish = as_problem(problem), not callable(solver) if polish is None else polish
    request = check_request(solver, form, decompose, run.options, polish)
    if request.solver in TEXTBOOK and (reason := why_unfit(str(request.solver), problem)):
        raise ValueError(reason)
    run.polish, run.seed = polish, run.options.get("seed", run.seed)
    if isinstance(solver, str):  # checking a backend's name may have imported CVXPY
        run.started = working_time()
    with thread_pool(as_count(n_threads, "n_threads")):
        with run.phase("presolve"):
            problem.check_kernel()
            terms = uncached = problem.with_all_terms
            if request.solver in ("auto", "smo") or request.decompose is True:
                terms = terms.with_gram(with_kernel_cache(terms.data, run).gram)
            presolved = _presolved(problem, terms, presolve, run)
            start = None if warm_start is None else warm_answer(problem, presolved, warm_start)
            refuse_if_trivial = TrivialSolutionCheck(terms, run)

        best, fallback = None, plan_for_time_limit(uncached, request, start, run)
        for proposal in proposals(problem, presolved, request, start, run):  # a solver proposes
            if run.limit_reached():
                proposal = better_of(proposal, fallback, uncached.dual, run)
            if proposal.raw.alpha is None:
                return _against_own_bound(problem, proposal.raw, run)
            # `finish` polishes it, and has the certificate decide.
            result = finish(presolved, proposal.answer, proposal.raw, polish, run)
            if best is None or is_better(result, best):
                best, chosen = result, proposal
            # A poor answer may mean that there is no good one: with ν, or with hard terms.
            refuse_if_trivial(result)
            least_miss = 0.5 if terms.dual.loss.is_hard_margin else run.tol
            if result.certificate.residuals["primal_feasibility"] > least_miss:
                with run.phase("certificate"):
                    run.check_separability(proposal.answer.alpha, force=True)
            if result.certificate.passes(run.tol) or run.limit_reached():
                break

    assert best is not None
    status = run.limit_reached() or proposal.answer.limit or Status.INACCURATE
    # The solver's scores refer to its kernel cache, so they are not kept.
    raw = replace(chosen.raw, scores=None, rough=None)
    return Solution(
        problem,
        Status.OPTIMAL if best.certificate.passes(run.tol) else status,
        raw,
        run.stats(chosen.form),
        best,
        run.tol,
    )


def _against_own_bound(problem: BaseProblem, answer: Answer, run: Run) -> Solution:
    """A model alone gives no lower bound, so "auto" solves the problem too, for its α."""
    with run.phase("certificate"):
        alpha = execute(problem, "auto", Run(tolerance_of_bound(run.tol))).assessment.alpha
        result = assess_model(problem, alpha, answer.b, answer.w, run.tol)
    run.use("qpsvm's α")
    status = Status.OPTIMAL if result.certificate.passes(run.tol) else answer.limit
    return Solution(
        problem, status or Status.INACCURATE, answer, run.stats("primal"), result, run.tol
    )


def tolerance_of_bound(tol: float) -> float:
    """Our own gap counts against the answer that it judges, so it should be far smaller."""
    return min(tol / 10, 1e-8)


def _presolved(problem: BaseProblem, terms: TermList, enabled: bool, run: Run) -> Presolved:
    """Return what the solvers get. With hard terms, `run` gets the check that none can be met."""
    if isinstance(terms, GeneralForm):
        presolved = presolve_general(terms, enabled)
        if terms.hard:
            run.check_separability = FeasibilityCheck(terms, presolved)
        return presolved
    presolved = presolve_problem(terms, enabled)
    if terms.hard:
        refuse_clashing_duplicates(problem)
        run.check_separability = SeparabilityCheck(presolved)
    return presolved
