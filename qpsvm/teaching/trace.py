"""The real solvers' steps, as a table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.certificate.assessment import Assessment, assess, assess_unrepaired
from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.columns import full_width
from qpsvm.numerics.compile_clock import working_time
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem, as_problem, refuse_if_general
from qpsvm.problems.tasks import REGRESSION
from qpsvm.results.answer import Answer
from qpsvm.results.as_answer import as_answer
from qpsvm.results.status import Status
from qpsvm.solvers.custom import call_solver, name_of
from qpsvm.solvers.request import NATIVE
from qpsvm.solvers.run import IterateStep, Run, SMOStep, new_run
from qpsvm.teaching.marking.calling import as_solver
from qpsvm.teaching.marking.course import USUAL, Course, with_b_apart
from qpsvm.teaching.marking.optimum import Optimum

_TRACED = [name for name in NATIVE if name != "auto"]  # that one chains the others
_SMO_COLUMNS = ["i", "j", "step", "clipped", "objective", "violation", "gap", "primal", "dual"]
_BRACKET_COLUMNS = ["primal", "dual", "gap"]
_ITERATE_COLUMNS = ["alpha", "b", "w"]


def trace(
    problem: BaseProblem,
    solver: str | Callable[..., Any] = "smo",
    *,
    tol: float = 1e-8,
    max_iter: int = 10_000,
    iterates: bool = False,
    options: Mapping[str, Any] | None = None,
    course: Course | None = None,
) -> pd.DataFrame:
    """Return a row for each iteration on the whole problem, with no presolve and no polish.

    Args:
        problem: Any machine, small enough for the whole of K to be held.
        solver: Any of ours but "auto", or your own function, as `solve` or `check` takes one.
            That must call `report(alpha, b)` at each step, or `report(w=w, b=b)` if it has no α.
            With `iteration=k` it numbers the row. Any other named number becomes a column, as in
            `report(alpha, b, residual=0.3)`. A row of "coordinate" or "pegasos" is a pass.
        tol, max_iter: Where to stop.
        iterates: Add the columns `alpha`, `b` and `w`, with the model after each step. Where the
            solver has no b, it is the best for that α.
        options: Handed to your function, as in {"rho": 10}.
        course: A `Course`, in whose scale α and the objectives are.

    Returns:
        The bounds `primal` and `dual` on the optimum, and their `gap`. A step with no α is held
        against the optimum's dual bound. While a model is outside a hard tube, `primal` is
        infinite and `gap` is its worst residual. "interior-point" adds its barrier parameter `mu`.
        `seconds` is the solver's own time so far. "smo" and "coordinate" have none, since tracing
        slows them many times over.

        "mvp" and "smo" add the rows i and j, and the `step` by which βᵢ rose and βⱼ fell, where β
        is αy for a classifier. "smo" also says whether the box `clipped` the step, and gives the
        dual `objective` and the largest KKT `violation`. It starts at α = 0, or in a ν machine at
        a feasible α. In regression, `i_wall` and `j_wall` say which of a row's variables moved:
        "upper" is α, for y above the tube, and "lower" is α*. With no intercept a variable may
        move with no partner: j is then missing if it rose, and i if it fell.

    >>> import qpsvm
    >>> step = trace(qpsvm.Problem([[0], [2]], [-1, 1]), iterates=True).loc[1]
    >>> step.alpha.tolist(), float(step.b)
    ([0.5, 0.5], -1.0)
    """
    course = course or USUAL
    problem, run = course.restated(as_problem(problem)), new_run(tol, None, max_iter, None, options)
    refuse_if_general(problem, "trace")
    if callable(solver):
        frame, status = _follow_function(problem, as_solver(solver, course), run)
    elif solver in _TRACED:
        frame, status = _follow_native(problem, solver, run)
    else:
        raise ValueError(f"trace follows {', '.join(_TRACED)} or a function, not {solver!r}")
    frame.attrs["has_alpha"] = bool(frame["alpha"].notna().all())
    if not course.is_usual:
        _put_in_scale(frame, problem, course.unit(problem))
    if not iterates:
        frame = frame.drop(columns=_ITERATE_COLUMNS)
    frame.index.name = "iteration"
    frame.attrs["solver"] = name_of(solver) if callable(solver) else solver
    frame.attrs |= {"status": status.value, "kernel_check": problem.check_kernel().grounds}
    return frame


def _put_in_scale(frame: pd.DataFrame, problem: BaseProblem, unit: float) -> None:
    frame.attrs["unit"] = unit
    models = [with_b_apart(Answer(*row), problem) for row in frame[_ITERATE_COLUMNS].to_numpy()]
    frame["alpha"] = [None if model.alpha is None else unit * model.alpha for model in models]
    frame["b"], frame["w"] = [model.b for model in models], [model.w for model in models]
    frame[frame.columns.intersection(["primal", "dual", "objective", "step", "mu"])] *= unit


class _TimedSteps(list[Any]):
    """A solver's steps, with the time at which it recorded each."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def append(self, step: Any) -> None:
        super().append(step)
        self.times.append(working_time())


def _follow_native(problem: BaseProblem, solver: str, run: Run) -> tuple[pd.DataFrame, Status]:
    """Return a row for each step that one of our solvers records, and the status of its answer."""
    run.trace = steps = _TimedSteps()
    if solver == "coordinate" and run.max_iter:  # it counts visits, and a row here is a pass
        run.max_iter *= problem.kept_dual.n_variables
    status = execute(problem, solver, run, presolve=False, decompose=False, polish=False).status
    if solver == "smo":
        return _smo_frame(problem, steps), status
    own_columns = {"interior-point": ["mu"], "mvp": ["i", "j", "step"]}.get(solver, [])
    frame = pd.DataFrame(
        _iterate_rows(problem, steps, run.tol),
        index=pd.Index([step.iteration for step in steps], dtype=np.int64),
        columns=own_columns + _BRACKET_COLUMNS + _ITERATE_COLUMNS,
    )
    if solver != "coordinate":
        frame.insert(len(frame.columns) - 3, "seconds", np.array(steps.times) - run.started)
    return frame, status


def _follow_function(
    problem: BaseProblem, function: Callable[..., Any], run: Run
) -> tuple[pd.DataFrame, Status]:
    """Return a row for each step that a user's solver reports, and the status of its answer."""
    problem.check_kernel()
    rows: list[dict[str, Any]] = []
    iterations: list[int] = []
    optimum = Optimum(problem, run.tol)

    def should_stop_at(step: IterateStep) -> bool:
        seconds = working_time() - run.started - run.seconds["certificate"]
        with run.phase("certificate"):
            answer = as_answer(problem, *step.iterate)
            row = _row(problem, answer.alpha, optimum.assess(answer)) | {"seconds": seconds}
        if taken := row.keys() & step.numbers.keys():
            raise ValueError(
                f"a trace has its own column {min(taken)}; report yours by another name"
            )
        rows.append(row | {name: float(value) for name, value in step.numbers.items()})
        iterations.append(step.iteration)
        return len(rows) == run.max_iter

    run.should_stop_at = should_stop_at
    passes = optimum.assess(call_solver(function, problem, run)).certificate.passes(run.tol)
    failure = Status.ITERATION_LIMIT if len(rows) == run.max_iter else Status.INACCURATE
    if not rows:
        raise ValueError(
            f"{name_of(function)} reported no step: give it a parameter named report, and call "
            "report(alpha, b) in its loop"
        )
    status = Status.OPTIMAL if passes else failure
    frame = pd.DataFrame(rows, iterations)
    return frame[[*frame.columns.drop(_ITERATE_COLUMNS), *_ITERATE_COLUMNS]], status


def _row(problem: BaseProblem, alpha: Vector | None, model: Assessment) -> dict[str, Any]:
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


def _smo_frame(problem: BaseProblem, steps: list[SMOStep]) -> pd.DataFrame:
    rows = list(_smo_rows(problem, steps))
    frame = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), _SMO_COLUMNS + _ITERATE_COLUMNS)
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


def _smo_rows(problem: BaseProblem, steps: list[SMOStep]) -> Iterator[dict[str, Any]]:
    """Replay the steps on the whole dual."""
    dual, kept = problem.kept_dual, problem.data.kept
    alpha, K = dual.start(), problem.kernel_block(kept)
    scores = dual.coef(alpha) @ K
    for step in steps:
        moved = {v: a for v, a in ((step.i, step.alpha_i), (step.j, step.alpha_j)) if v is not None}
        for variable, value in moved.items():
            scores += K[dual.row[variable]] * dual.sign[variable] * (value - alpha[variable])
            alpha[variable] = value
        violation = dual.constraints.violations(alpha, dual.gradient(alpha, scores[kept])).largest
        whole = _on_every_row(problem, alpha)
        row = _row(problem, whole, assess_unrepaired(problem, whole, None, None, scores))
        yield row | {
            "i": None if step.i is None else int(kept[dual.row[step.i]]),
            "j": None if step.j is None else int(kept[dual.row[step.j]]),
            "step": step.step,
            "clipped": not dual.constraints.is_free(alpha)[list(moved)].all(),
            "objective": row["dual"],
            "violation": max(violation, 0.0),
        }


def _iterate_rows(
    problem: BaseProblem, steps: list[IterateStep], tol: float
) -> Iterator[dict[str, Any]]:
    """Certify each iterate. If the step moved a pair, i and j are that pair."""
    before = np.zeros(problem.dual.n_rows)
    for _, iterate, mu, _ in steps:
        alpha = _on_every_row(problem, iterate.alpha)
        w = full_width(iterate.w, problem.data.columns)
        coef = problem.dual.coef(alpha)
        change, before = coef - before, coef
        row = {"mu": mu, "i": change.argmax(), "j": change.argmin(), "step": change.max()}
        yield row | _row(problem, alpha, assess(problem, alpha, None, w, tol))


def _on_every_row(problem: BaseProblem, alpha: Vector) -> Vector:
    """Return α with zeros for the rows of zero weight, which solvers never see."""
    whole = np.zeros(problem.dual.n_variables)
    whole[problem.dual.variables_of(problem.data.kept)] = alpha
    return whole
