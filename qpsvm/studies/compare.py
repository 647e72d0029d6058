"""Several solvers on one problem, judged by one certificate."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from qpsvm.certificate.gap import Certificate
from qpsvm.errors import QPSVMError, SolverFailedError, TooLargeError
from qpsvm.formulation.backends import find_backend, how_to_install
from qpsvm.numerics.stacks import ratio
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.results.solution import Solution
from qpsvm.results.status import Status
from qpsvm.results.summary import caveats, problem_line
from qpsvm.solvers.custom import name_of
from qpsvm.solvers.request import NATIVE, ONE_FORM, Solver, check_request, own_form
from qpsvm.solvers.run import new_run
from qpsvm.studies.comparison import COLUMNS, Comparison
from qpsvm.studies.run.contestants import BASELINES, estimator_for, why_unsupported
from qpsvm.studies.run.timing import Setup, Trial, timed_trials
from qpsvm.studies.run.warm_up import warm_up
from qpsvm.studies.run.worker import Stopped, Worker, hard_cap
from qpsvm.teaching.marking.optimum import Optimum

DEFAULT_SOLVERS = ("smo", "osqp", "ecos", "scs", "clarabel")
# With more dual variables a backend may overrun a time limit badly, and must be killable.
_OWN_PROCESS_VARIABLES = 300
_REFERENCE_TOL = 1e-8  # so that the seven digits shown of the optimum are right


class _Answered(NamedTuple):
    trial: Trial
    options: dict[str, Any]  # that the solver was handed


class _NoAnswer(NamedTuple):
    status: str
    message: str


def compare(
    problem: BaseProblem,
    *,
    solvers: Sequence[Solver] = DEFAULT_SOLVERS,
    forms: Sequence[str] = ("primal", "dual"),
    tol: float = 1e-8,
    time_limit: float | None = 60.0,
    presolve: bool = True,
    decompose: bool = False,
    polish: bool = True,
    show_options: bool = False,
) -> Comparison:
    """Run each solver on each form that it has. A solver that fails gets a row that says so.

    Args:
        problem: Any machine.
        solvers: Names or functions, as in `solve`. "svc" is scikit-learn's estimator for the same
            problem, and "libsvm" and "liblinear" name the library. Where a solver does not solve
            that problem, the row's status is "unsupported".
        forms: "primal", "dual" or both.
        tol, presolve, polish: As in `solve`.
        time_limit: Seconds for each row.
        decompose: A backend gets the whole QP unless this is true. It applies to the dual.
        show_options: Add a note of the options that each solver was handed. Its row has them too.

    Returns:
        A table with `to_frame`, `to_markdown` and `to_latex`. The `raw_` columns are about the
        solver's own answer, and the others about that answer after our polish, if `polish` is
        true. `alpha_distance` and `decision_distance` are the largest differences from SMO's
        answer, or else from that of "auto", as shares of the largest α and of f's scale. Each time
        is that of a single run; for timings to quote, use `experiment.run`.

    >>> import qpsvm
    >>> result = compare(qpsvm.Problem([[0], [2]], [-1, 1]), solvers=["interior-point"])
    >>> [(row["form"], row["status"]) for row in result.rows]
    [('primal', 'optimal'), ('dual', 'optimal')]
    """
    problem = as_problem(problem)
    new_run(tol, time_limit)  # checks both
    common = Setup("auto", tol, time_limit, presolve=presolve, decompose="auto", polish=polish)
    setups = list(_setups(common, solvers, forms, decompose))
    problem.check_kernel()  # an invalid kernel is the problem's fault, not a solver's
    with closing(Worker()) as worker:
        outcomes = [_outcome(worker, problem, setup) for setup in setups]

    solved = [o.trial.solution for o in outcomes if isinstance(o, _Answered) and o.trial.solution]
    # An unpolished answer is too rough to measure from, and so is one that only meets a loose tol.
    strict = min(tol, _REFERENCE_TOL)
    by_smo = (s for s in solved if polish and s.stats.solver == "smo")
    reference = next((s for s in by_smo if s.certificate.passes(strict)), None)
    notes = []
    if reference is None:
        reference = execute(problem, "auto", new_run(strict, time_limit))
    if not reference.certificate.passes(tol):
        notes.append("The answer from which differences are measured is itself not certified.")
    notes += caveats(reference)

    rows = []
    for setup, outcome in zip(setups, outcomes, strict=True):
        name = name_of(setup.solver) if callable(setup.solver) else setup.solver
        row = dict.fromkeys(COLUMNS) | {"solver": name, "form": setup.form, "raw_certified": False}
        if isinstance(outcome, _NoAnswer):
            status = outcome.status if outcome.status in ("time_limit", "unsupported") else "failed"
            row |= {"solver_status": outcome.status, "status": status, "message": outcome.message}
        else:
            row |= _figures(outcome.trial, reference, setup) | {"options": outcome.options}
            notes += _notes_on(name, setup.solver, problem, outcome.trial)
        rows.append(row)
    handed: dict[Any, Any] = {row["solver"]: row["options"] for row in rows if row["options"]}
    if show_options:
        notes += [f"{name} got {_in_words(options)}." for name, options in handed.items()]
    if any(row["decomposed"] for row in rows):
        notes.append("dual* was solved a block of rows at a time.")
    notes += [f"{row['solver']} {row['form']}: {row['message']}" for row in rows if row["message"]]
    title = f"{problem_line(problem)}, tol = {tol:g}"
    return Comparison(title, rows, list(dict.fromkeys(notes)), polish, tol, _bracket(reference))


def _bracket(reference: Solution) -> tuple[float, float]:
    """Return two numbers between which the optimum is proven to lie."""
    answer, figures = reference.assessment, reference.certificate
    upper = figures.primal if reference.status is Status.OPTIMAL else answer.upper_bound
    rounding = figures.rounding * answer.scale if math.isfinite(answer.scale) else 0.0
    return figures.dual - rounding, upper + rounding


def _setups(
    common: Setup, solvers: Sequence[Solver], forms: Sequence[str], decompose: bool
) -> Iterator[Setup]:
    """Yield a setup for each form that each solver has."""
    solvers = [solvers] if isinstance(solvers, str) or callable(solvers) else solvers
    forms = [forms] if isinstance(forms, str) else forms
    if not solvers or not forms or not set(forms) <= {"primal", "dual"}:
        raise ValueError(f'compare needs solvers, and forms among "primal" and "dual", not {forms}')
    for solver in solvers:
        solver = solver.lower() if isinstance(solver, str) else solver
        # With its own polish, OSQP's raw answer would not be what OSQP gives by itself.
        options = {"polishing": False} if solver == "osqp" else {}
        setup = replace(common, solver=solver, options=options)
        if callable(solver) or solver in ("auto", *BASELINES):
            yield setup
        elif solver in ONE_FORM:
            yield replace(setup, form=own_form(solver))
        else:
            # An absent backend gets a row, but a misspelt one is refused.
            if not how_to_install(solver):
                check_request(solver, "auto", "auto", None)
            for form in forms:
                yield replace(setup, form=form, decompose=decompose and form == "dual")


def _outcome(worker: Worker, problem: BaseProblem, setup: Setup) -> _Answered | _NoAnswer:
    """Solve here, or in the worker process if the solver might have to be killed."""
    solver, may_hang = setup.solver, False
    if reason := why_unsupported(solver, problem):
        return _NoAnswer("unsupported", reason)
    if solver in BASELINES:
        may_hang = True  # scikit-learn takes no time limit
    elif isinstance(solver, str) and solver not in NATIVE:
        if find_backend(solver) is None:
            return _NoAnswer("absent", f"not installed: {how_to_install(solver)}")
        may_hang = problem.dual.n_variables > _OWN_PROCESS_VARIABLES
    arguments = problem.without_cache(), setup
    try:
        if may_hang and setup.time_limit is not None:
            seconds = hard_cap(setup.time_limit)
            items = worker.stream(_timed, *arguments, seconds=seconds, memory=math.inf)
        else:
            items = _timed(*arguments)
        return list(items)[-1]
    except Stopped as stop:
        return _NoAnswer(stop.status, str(stop))


def _timed(problem: BaseProblem, setup: Setup) -> Iterator[Any]:
    """Yield None whenever the clock is about to start, and last the outcome."""
    warm_up(setup.solver if isinstance(setup.solver, str) else "auto", problem)
    told: list[Any] = []
    try:
        (trial,) = yield from timed_trials(problem, setup, 1, told.append)
        yield _Answered(trial, next((item for item in told if isinstance(item, dict)), {}))
    except SolverFailedError as failure:
        yield _NoAnswer(failure.status, str(failure))
    except TooLargeError as refusal:
        yield _NoAnswer("too large", str(refusal))
    except Exception as error:
        is_ours = isinstance(setup.solver, str) and setup.solver not in BASELINES
        if isinstance(error, QPSVMError) or is_ours:
            raise
        yield _NoAnswer("error", f"{type(error).__name__}: {error}")


def _figures(trial: Trial, reference: Solution, setup: Setup) -> dict[str, Any]:
    """Return the columns of an answer."""
    raw = Optimum(reference.problem, setup.tol, setup.time_limit).assess(trial.answer)
    failure = Status.TIME_LIMIT if trial.out_of_time else Status.INACCURATE
    status = Status.OPTIMAL if raw.certificate.passes(setup.tol) else failure
    primal = replace(reference.stats, form="primal", decomposed=False)
    solution = trial.solution or replace(reference, assessment=raw, status=status, stats=primal)
    only_w = {} if trial.solution else dict.fromkeys(("kkt", "support", "alpha_distance"))
    stats, certificate = solution.stats, solution.certificate
    return (
        {
            "form": stats.form,
            "decomposed": stats.decomposed,
            "solver_status": trial.answer.status,
            "status": solution.status.value,
            "gap": certificate.gap,
            "kkt": max(certificate.residuals.values()),
            "support": len(solution.support),
            "b": solution.b,
            "alpha_distance": _alpha_distance(solution, reference),
            "decision_distance": _decision_distance(solution, reference),
            "iterations": trial.iterations or (0 if setup.solver in NATIVE else None),
            "seconds": trial.seconds["polished"],
            "raw_seconds": trial.seconds["raw"],
            "objective": solution.objective,
            "message": "ran out of time" if solution.status == "time_limit" else None,
        }
        | _raw_figures(raw.certificate, setup.tol)
        | only_w
    )


def _raw_figures(certificate: Certificate, tol: float) -> dict[str, Any]:
    passes = bool(certificate.passes(tol))
    return {"raw_gap": certificate.gap, "raw_error": certificate.worst, "raw_certified": passes}


def _alpha_distance(solution: Solution, reference: Solution) -> float | None:
    """Return the largest difference in β, as a share of the largest. Only a unique β has one."""
    if reference.alpha_is_unique is False or not reference.coef.any():
        return None
    return float(abs(solution.coef - reference.coef).max() / abs(reference.coef).max())


def _decision_distance(solution: Solution, reference: Solution) -> float:
    """Return the largest difference in f(xᵢ), as a share of the decision values' scale."""
    difference = solution.assessment.decision - reference.assessment.decision
    low, high = reference.b_interval
    if high > low:  # any b in the interval is right, so only what lies outside it counts
        difference -= np.clip(solution.b, low, high) - reference.b
    return ratio(float(abs(difference[solution.problem.data.kept]).max()), reference.decision_scale)


def _notes_on(name: str, solver: Solver, problem: BaseProblem, trial: Trial) -> Iterator[str]:
    """Yield what a reader must know to compare this solver's row with the others."""
    if solver in BASELINES:
        yield f"{name}: scikit-learn's {type(estimator_for(problem, {})[0]).__name__}."
    elif isinstance(solver, str) and solver not in NATIVE:
        backend = find_backend(solver)
        if backend and not backend.tolerances:
            yield f"{name} was given no tolerance, and ran at its own default."
    if trial.solution is None:
        yield f"{name} gives w and no α, so it is not polished, and its gap is from our dual bound."


def _in_words(options: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in options.items()
    )
