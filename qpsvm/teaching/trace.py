"""The real solvers' steps, as a table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.certificate.assessment import Assessment, assess
from qpsvm.certificate.gap import estimated_gap
from qpsvm.numerics.arrays import Vector
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem, as_problem, refuse_if_general
from qpsvm.problems.tasks import REGRESSION
from qpsvm.solution.solution import Status
from qpsvm.solvers.custom import call_solver, name_of
from qpsvm.solvers.run import InteriorStep, Run, SMOStep, new_run
from qpsvm.teaching.marking.certify import assess_primal
from qpsvm.teaching.marking.submission import Optimum, Submission

_SMO_COLUMNS = ["i", "j", "step", "clipped", "objective", "violation", "gap"]
_BRACKET_COLUMNS = ["primal", "dual", "gap"]
_ITERATE_COLUMNS = ["alpha", "b", "w"]


class _EnoughSteps(BaseException):
    """Stops a user's solver at `max_iter`, also one that catches every `Exception`."""


def trace(
    problem: BaseProblem,
    solver: str | Callable[..., Any] = "smo",
    *,
    tol: float = 1e-8,
    max_iter: int = 10_000,
    iterates: bool = False,
) -> pd.DataFrame:
    """Return a row for each iteration on the whole problem, with no presolve and no polish.

    Args:
        problem: Any machine, small enough for the whole of K to be held.
        solver: "smo", "interior-point", or your own function, as `solve` takes one. That must call
            `report(alpha, b)` at each step, or `report(None, b, w)` if it has no α.
        tol, max_iter: Where to stop.
        iterates: Add the columns `alpha`, `b` and `w`, with the model after each step. Where the
            solver has no b, it is the best for that α.

    Returns:
        For "smo": the rows i and j; the `step` by which the coefficient βᵢ rose and βⱼ fell, where
        β is αy for a classifier; whether the box `clipped` it; then the dual `objective`, the
        largest KKT `violation` and the `gap`. It starts at α = 0, or in a ν machine at a feasible
        α. In regression, `i_wall` and `j_wall` say which of a row's variables moved: "upper" is α,
        for y above the tube, and "lower" is α*. With no intercept there is no equality to keep, so
        a variable may move with no partner: j is then missing if it rose, and i if it fell.

        For the others: the certified `primal`, `dual` and `gap`, and the interior-point method's
        barrier parameter `mu`. A step with no α is held against the optimum's dual bound.
        While a model is outside a hard tube, `primal` is infinite and `gap` is its worst residual.

    >>> import qpsvm
    >>> step = trace(qpsvm.Problem([[0], [2]], [-1, 1]), iterates=True).loc[1]
    >>> step.alpha.tolist(), float(step.b)
    ([0.5, 0.5], -1.0)
    """
    if not callable(solver) and solver not in ("smo", "interior-point"):
        raise ValueError(f'trace follows "smo", "interior-point" or a function, not {solver!r}')
    problem, run = as_problem(problem), new_run(tol, max_iter=max_iter)
    refuse_if_general(problem, "trace")
    extra = _ITERATE_COLUMNS if iterates else []
    if callable(solver):
        rows, status = _follow_function(problem, solver, run)
        frame = pd.DataFrame(rows, columns=_BRACKET_COLUMNS + extra)
    else:
        steps: list[Any] = []
        run.trace = steps
        status = execute(problem, solver, run, presolve=False, decompose=False, polish=False).status
        if solver == "smo":
            frame = _smo_frame(problem, steps, iterates)
        else:
            columns = ["mu", *_BRACKET_COLUMNS, *extra]
            frame = pd.DataFrame(_interior_rows(problem, steps, tol), columns=columns)
    first = 0 if solver == "interior-point" else 1  # its row 0 is the starting point
    frame.index = pd.RangeIndex(first, first + len(frame), name="iteration")
    frame.attrs = {"solver": name_of(solver) if callable(solver) else solver}
    frame.attrs |= {"status": status.value, "kernel_check": problem.check_kernel().grounds}
    return frame


def _follow_function(
    problem: BaseProblem, function: Callable[..., Any], run: Run
) -> tuple[list[dict[str, Any]], Status]:
    """Return a row for each step that a user's solver reports, and the status of its answer."""
    problem.check_kernel()
    rows: list[dict[str, Any]] = []
    optimum = Optimum(problem, run.tol)

    def judged(alpha: Any, b: Any, w: Any) -> tuple[Submission, Assessment]:
        answer = Submission.checked(problem, alpha, b, w, run.tol)
        if answer.alpha is not None:
            return answer, assess(problem, answer.alpha, answer.b, answer.w, run.tol)
        assert answer.w is not None
        return answer, assess_primal(optimum.solution, answer.b, answer.w, run.tol)

    def report(alpha: Any, b: Any = None, w: Any = None) -> None:
        if len(rows) == run.max_iter:
            raise _EnoughSteps
        answer, assessment = judged(alpha, b, w)
        rows.append(_certified_row(problem, answer.alpha, assessment))

    run.report = report
    try:
        _, last = judged(*call_solver(function, problem, run))
    except _EnoughSteps:
        return rows, Status.ITERATION_LIMIT
    if not rows:
        raise ValueError(
            f"{name_of(function)} reported no step: give it a parameter named report, and call "
            "report(alpha, b) in its loop"
        )
    return rows, Status.OPTIMAL if last.certificate.passes(run.tol) else Status.INACCURATE


def _certified_row(problem: BaseProblem, alpha: Vector | None, model: Assessment) -> dict[str, Any]:
    """The arrays are copied, since a solver may go on to change them in place."""
    figures = model.certificate
    return {
        "primal": model.upper_bound,
        "dual": figures.dual,
        "gap": figures.gap if model.is_feasible else figures.worst,
        "alpha": None if alpha is None else problem.shaped(alpha.copy()),
        "b": model.offsets.b,
        "w": None if model.w is None else model.w.copy(),
    }


def _smo_frame(problem: BaseProblem, steps: list[SMOStep], iterates: bool) -> pd.DataFrame:
    columns = _SMO_COLUMNS + _ITERATE_COLUMNS if iterates else _SMO_COLUMNS
    frame = pd.DataFrame(_smo_rows(problem, steps, iterates), columns=columns)
    if not problem.intercept:  # Int64 can hold a missing partner
        frame = frame.astype({"i": "Int64", "j": "Int64"})
    if problem.task is REGRESSION:
        frame.insert(1, "i_wall", [_wall(step.i) for step in steps])
        frame.insert(3, "j_wall", [_wall(step.j) for step in steps])
    return frame


def _wall(variable: int | None) -> str | None:
    if variable is None:
        return None
    return "upper" if variable % 2 == 0 else "lower"


def _smo_rows(
    problem: BaseProblem, steps: list[SMOStep], iterates: bool
) -> Iterator[dict[str, Any]]:
    """Replay the steps on the whole dual."""
    dual, kept = problem.kept_dual, problem.data.kept
    alpha, K = dual.start(), problem.kernel_block(kept, kept)
    scores = K @ dual.coef(alpha)
    for step in steps:
        moved = {v: a for v, a in ((step.i, step.alpha_i), (step.j, step.alpha_j)) if v is not None}
        for variable, value in moved.items():
            scores += K[dual.row[variable]] * dual.sign[variable] * (value - alpha[variable])
            alpha[variable] = value
        violation = dual.constraints.violations(alpha, dual.gradient(alpha, scores)).largest
        row: dict[str, Any] = {
            "i": None if step.i is None else int(kept[dual.row[step.i]]),
            "j": None if step.j is None else int(kept[dual.row[step.j]]),
            "step": step.step,
            "clipped": not dual.constraints.is_free(alpha)[list(moved)].all(),
            "objective": dual.objective(alpha, float(dual.coef(alpha) @ scores)),
            "violation": max(violation, 0.0),
            "gap": estimated_gap(dual, alpha, scores),
        }
        if iterates:
            row["alpha"] = problem.shaped(_on_every_row(problem, alpha))
            row["b"] = problem.best_offsets(scores, None).b
            row["w"] = None if dual.features is None else dual.coef(alpha) @ dual.features
        yield row


def _interior_rows(
    problem: BaseProblem, steps: list[InteriorStep], tol: float
) -> Iterator[dict[str, Any]]:
    for iterate, mu in steps:
        alpha = _on_every_row(problem, iterate.alpha)
        model = assess(problem, alpha, None, iterate.w, tol)
        yield {"mu": mu} | _certified_row(problem, alpha, model)


def _on_every_row(problem: BaseProblem, alpha: Vector) -> Vector:
    """Return α with zeros for the rows of zero weight, which solvers never see."""
    whole = np.zeros(problem.dual.n_variables)
    whole[problem.dual.variables_of(problem.data.kept)] = alpha
    return whole
