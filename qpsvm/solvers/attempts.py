"""Make the attempts that `auto` lists, one after another, and hand over what each proposes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from qpsvm.errors import SolverFailedError
from qpsvm.problems.base import BaseProblem
from qpsvm.results.answer import Answer, Origin
from qpsvm.solvers.auto import choose_attempts
from qpsvm.solvers.custom import call_solver
from qpsvm.solvers.general.choice import general_attempts
from qpsvm.solvers.presolve import Presolved
from qpsvm.solvers.request import Request
from qpsvm.solvers.run import Run


class Proposal(NamedTuple):
    form: str  # "primal" or "dual"
    answer: Answer  # on the presolved rows
    raw: Answer  # the same on the user's rows


def proposals(
    problem: BaseProblem, presolved: Presolved, request: Request, start: Answer | None, run: Run
) -> Iterator[Proposal]:
    """Yield at least one proposal, or raise. The caller stops asking once one is certified."""
    has_proposed = False
    try:
        if not isinstance(request.solver, str):
            raw = _users_answer(request.solver, problem, run)
            own = raw if raw.alpha is None else presolved.from_user(raw)
            yield Proposal("dual" if raw.w is None else "primal", own, raw)
            return
        attempts = general_attempts if problem.declaration.is_general else choose_attempts
        for attempt in attempts(presolved, request, run):
            with run.phase("solver"):
                answer = attempt.solve(start)
            has_proposed = True
            yield Proposal(attempt.form, answer, presolved.to_user(answer))
            if answer.origin is Origin.WORKING_SET:
                start = answer
    except SolverFailedError as failure:
        run.check_separability(None, force=True)
        if has_proposed:  # an earlier answer stands, with its true gap
            return
        if not (limit := run.limit_reached()):
            raise
        answer = Answer(presolved.dual.start(), status=failure.status, converged=False, limit=limit)
        form = "dual" if request.form == "auto" else request.form
        yield Proposal(form, answer, presolved.to_user(answer))


def _users_answer(solver: Callable[..., Any] | Answer, problem: BaseProblem, run: Run) -> Answer:
    answer = call_solver(solver, problem, run) if callable(solver) else solver
    return replace(answer, origin=Origin.USER, limit=run.limit_reached())
