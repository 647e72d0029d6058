"""Several solvers on one problem, judged by one certificate. It is a study that is not stored."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm.certificate.assessment import Assessment
from qpsvm.formulation.backends import BACKENDS, find_backend, how_to_install
from qpsvm.numerics.stacks import ratio
from qpsvm.numerics.threads import available_threads
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.results.solution import Solution
from qpsvm.results.status import Status
from qpsvm.results.summary import caveats, problem_line
from qpsvm.solvers.custom import name_of
from qpsvm.solvers.request import NATIVE, ONE_FORM, Solver, check_request, own_form
from qpsvm.solvers.run import new_run
from qpsvm.studies.comparison import COLUMNS, Comparison
from qpsvm.studies.run.contestants import BASELINES, estimator_for, why_unsupported
from qpsvm.studies.run.job import Row
from qpsvm.studies.run.loaded_problem import LoadedProblem
from qpsvm.studies.run.measure import measure
from qpsvm.studies.run.programs import ABSENT
from qpsvm.studies.run.timing import Setup
from qpsvm.studies.spec.records import Contestant
from qpsvm.teaching.marking.optimum import Optimum
from qpsvm.worker import Stopped, Worker, hard_cap

DEFAULT_SOLVERS = ("smo", "osqp", "ecos", "scs", "clarabel")
# With more dual variables a backend may overrun a time limit badly, and must be killable.
_OWN_PROCESS_VARIABLES = 300


def compare(
    problem: BaseProblem,
    *,
    solvers: Sequence[Solver] = DEFAULT_SOLVERS,
    forms: Sequence[str] = ("primal", "dual"),
    tol: float = 1e-8,
    time_limit: float | None = 60.0,
    presolve: bool = True,
    decompose: bool = False,
    polish: bool | None = None,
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
        solver's own answer, and the others about that answer after our polish, where it runs.
        `model_error` is how far the model's P is from the optimum, or the model from feasible.
        `raw_certified` also needs the solver's own α to prove it, and `raw_condition` names the
        KKT condition that this α is furthest from. `alpha_distance` and `decision_distance` are
        the largest differences from the certified answer of "auto", as shares of the largest α and
        of f's scale. Each time is that of a single run; for timings to quote, use `experiment.run`.

    >>> import qpsvm
    >>> result = compare(qpsvm.Problem([[0], [2]], [-1, 1]), solvers=["interior-point"])
    >>> [(row["form"], row["status"]) for row in result.rows]
    [('primal', 'optimal'), ('dual', 'optimal')]
    """
    problem = as_problem(problem)
    new_run(tol, time_limit)  # checks both
    common = Contestant(
        "", "", "auto", presolve=presolve, decompose="auto", polish=polish is not False
    )
    contestants = list(_contestants(common, solvers, forms, decompose, bool(polish)))
    loaded = LoadedProblem(Optimum(problem.without_cache(), tol, time_limit))
    # This raises if the problem has no answer, or its kernel is invalid.
    reference = loaded.optimum.solution
    notes = caveats(reference)
    if not reference.certificate.passes(tol):
        notes.insert(0, "The answer from which differences are measured is itself not certified.")

    rows, settings = [], {"time_limit": time_limit, "memory_limit_gb": None}
    settings |= {"repeats": 1, "threads": available_threads(), "seed": 0}
    with closing(Worker()) as worker:
        for entry, function in contestants:
            setup = Setup(
                loaded=loaded, contestant=entry, tolerance=tol, settings=settings, function=function
            )
            rows.append(row := _row(setup, _measured(setup, worker)))
            notes += _notes_on(setup, row) if row["gap"] is not None else []
    handed: dict[Any, Any] = {row["solver"]: row["options"] for row in rows if row["options"]}
    if show_options:
        notes += [f"{name} got {_in_words(options)}." for name, options in handed.items()]
    if any(row["decomposed"] for row in rows):
        notes.append("dual* was solved a block of rows at a time.")
    notes += [f"{row['solver']} {row['form']}: {row['message']}" for row in rows if row["message"]]
    title = f"{problem_line(problem)}, tol = {tol:g}"
    return Comparison(
        title, rows, list(dict.fromkeys(notes)), common.polish, tol, _bracket(reference)
    )


def _bracket(reference: Solution) -> tuple[float, float]:
    """Return two numbers between which the optimum is proven to lie."""
    answer, figures = reference.assessment, reference.certificate
    upper = figures.primal if reference.status is Status.OPTIMAL else answer.upper_bound
    rounding = figures.rounding * answer.scale if math.isfinite(answer.scale) else 0.0
    return figures.dual - rounding, upper + rounding


def _contestants(
    common: Contestant,
    solvers: Sequence[Solver],
    forms: Sequence[str],
    decompose: bool,
    polishes_functions: bool,
) -> Iterator[tuple[Contestant, Any]]:
    """Yield a contestant for each form that each solver has, with the function if it is one."""
    solvers = [solvers] if isinstance(solvers, str) or callable(solvers) else solvers
    forms = [forms] if isinstance(forms, str) else forms
    if not solvers or not forms or not set(forms) <= {"primal", "dual"}:
        raise ValueError(f'compare needs solvers, and forms among "primal" and "dual", not {forms}')
    for solver in solvers:
        if callable(solver):
            entry = replace(common, label=name_of(solver), solver="", polish=polishes_functions)
            yield entry, solver
            continue
        solver = solver.lower()
        # With its own polish, OSQP's raw answer would not be what OSQP gives by itself.
        options = {"polishing": False} if solver == "osqp" else {}
        entry = replace(common, label=solver, solver=solver, options=options)
        if solver in ("auto", *BASELINES, *ONE_FORM):
            yield replace(entry, form=own_form(solver) if solver in ONE_FORM else "auto"), None
            continue
        # An absent backend gets a row, but a misspelt one is refused.
        if not how_to_install(solver):
            check_request(solver, "auto", "auto", None)
        for form in forms:
            yield replace(entry, form=form, decompose=decompose and form == "dual"), None


def _measured(setup: Setup, worker: Worker) -> list[Any]:
    """Solve here, or in the worker process if the solver might have to be killed."""
    solver, time_limit = setup.contestant.solver, setup.settings["time_limit"]
    may_hang = solver in BASELINES  # scikit-learn takes no time limit
    if solver not in ("", *NATIVE, *BASELINES):
        if find_backend(solver) is None:
            message = f"not installed: {how_to_install(solver)}"
            return [{"status": ABSENT, "message": message}]
        may_hang = setup.loaded.problem.dual.n_variables > _OWN_PROCESS_VARIABLES
    if not may_hang or time_limit is None or why_unsupported(solver, setup.loaded.problem):
        return list(measure(setup))
    try:
        return list(worker.stream(measure, setup, seconds=hard_cap(time_limit), memory=math.inf))
    except Stopped as stop:
        return [{"status": stop.status, "message": str(stop)}]


def _row(setup: Setup, items: list[Any]) -> Row:
    """Return the table's columns, from a study's row and the assessment of its answer."""
    found = {name: v for item in items if isinstance(item, dict) for name, v in item.items()}
    row = dict.fromkeys(COLUMNS) | {"form": setup.contestant.form, "solver_status": found["status"]}
    row |= {name: value for name, value in found.items() if name in COLUMNS}
    row["solver"] = setup.contestant.label
    row["raw_certified"] = found.get("raw_error", math.inf) <= setup.tolerance
    final = next((item for item in items if isinstance(item, Assessment)), None)
    if final is None:
        is_excused = row["status"] in ("time_limit", "unsupported")
        return row | {"status": row["status"] if is_excused else "failed", "options": None}
    last = "polished" if "polished_error" in found else "raw"
    for column, answer in (("raw_model_error", "raw"), ("model_error", last)):
        own = found[f"{answer}_objective"], found[f"{answer}_infeasibility"]
        row[column] = setup.loaded.model_error(*own)
    figures, reference = final.certificate, setup.loaded.optimum.solution
    row |= {"gap": figures.gap, "objective": figures.primal, "b": final.offsets.b}
    row["seconds"] = found.get("polished_seconds", found["raw_seconds"])
    row["decision_distance"] = _decision_distance(final, reference)
    if row["support"] is not None:  # it has an α
        row["kkt"] = max(figures.residuals.values())
        row["alpha_distance"] = _alpha_distance(final, reference)
    return row | {"message": "ran out of time"} if row["status"] == "time_limit" else row


def _alpha_distance(answer: Assessment, reference: Solution) -> float | None:
    """Return the largest difference in β, as a share of the largest. Only a unique β has one."""
    if reference.alpha_is_unique is False or not reference.coef.any():
        return None
    coef = reference.problem.row_coef(answer.alpha)
    return float(abs(coef - reference.coef).max() / abs(reference.coef).max())


def _decision_distance(answer: Assessment, reference: Solution) -> float:
    """Return the largest difference in f(xᵢ), as a share of the decision values' scale."""
    difference = answer.decision - reference.assessment.decision
    low, high = reference.b_interval
    if high > low:  # any b in the interval is right, so only what lies outside it counts
        difference -= np.clip(answer.offsets.b, low, high) - reference.b
    return ratio(float(abs(difference[reference.problem.kept]).max()), reference.decision_scale)


def _notes_on(setup: Setup, row: Row) -> Iterator[str]:
    """Yield what a reader must know to compare this solver's row with the others."""
    name, solver, problem = row["solver"], setup.contestant.solver, setup.loaded.problem
    if solver in BASELINES:
        yield f"{name}: scikit-learn's {type(estimator_for(problem, {})[0]).__name__}."
    elif solver not in ("", *NATIVE) and not (solver in BACKENDS and BACKENDS[solver].tolerances):
        yield f"{name} was given no tolerance, and ran at its own default."
    if row["support"] is None:
        yield f"{name} gives w and no α, so it is not polished, and has no proof of its own."
    elif setup.function and not setup.contestant.polish:
        yield f"{name} is judged as it stands, and is not polished."


def _in_words(options: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in options.items()
    )
