"""Which solvers run, and in what order.

The choice goes by a problem's shape, never by the data's values. It decides how soon the answer
comes. Whether the answer is right is for the certificate to say.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from qpsvm.problems.dual import Dual
from qpsvm.results.answer import Answer, Origin
from qpsvm.solvers.kernel_cache import FEW_ROWS
from qpsvm.solvers.linear.driver import is_low_rank
from qpsvm.solvers.presolve import Presolved
from qpsvm.solvers.request import Request
from qpsvm.solvers.run import Run
from qpsvm.solvers.stages import (
    Attempt,
    backend_attempts,
    coordinate_attempt,
    interior_fits,
    interior_point_attempt,
    smo_attempt,
    textbook_attempt,
)
from qpsvm.solvers.textbook.attempt import TEXTBOOK
from qpsvm.solvers.thin_kernel import smo_then_thin_factor

Stage: TypeAlias = Callable[[Dual, Request, Run], Attempt]

_BY_NAME: dict[str, Stage] = {
    "smo": smo_attempt,
    "coordinate": coordinate_attempt,
    "interior-point": interior_point_attempt,
} | dict.fromkeys(TEXTBOOK, textbook_attempt)


def stages_for(dual: Dual, run: Run) -> list[str]:
    """Return what "auto" tries, until an answer is certified. docs/solvers.md has this table."""
    if dual.n_rows <= FEW_ROWS:
        return ["smo", "interior-point"]
    if dual.features is None:
        return ["smo", "thin factor", "interior-point"]
    if is_low_rank(dual, run):
        return ["coordinate", "interior-point", "smo"]
    return ["coordinate", "smo", "interior-point"]


def choose_attempts(presolved: Presolved, request: Request, run: Run) -> Iterator[Attempt]:
    """Yield what to try, in order, until an answer is certified. Only "auto" changes solver."""
    dual, solver = presolved.dual, str(request.solver)
    if presolved.enabled and (answer := _optimal_start(dual)) is not None:
        yield Attempt("dual" if request.form == "auto" else request.form, lambda _: answer)
    if solver in _BY_NAME:
        yield _BY_NAME[solver](dual, request, run)
    elif solver != "auto":
        yield from backend_attempts(presolved, request, run)
    elif request.form == "primal":
        yield interior_point_attempt(dual, request, run)
    else:
        yield from _automatic(presolved, request, run)


def _automatic(presolved: Presolved, request: Request, run: Run) -> Iterator[Attempt]:
    """Follow the table, but for the stages that the user's settings or the memory rule out."""
    dual, n, has_tried = presolved.dual, presolved.dual.n_rows, False
    stages = stages_for(replace(dual, features=None) if request.decompose is True else dual, run)
    for name in stages:
        if (
            name == "smo"
            and "thin factor" in stages
            and presolved.problem.data.kernel._always_valid
        ):
            yield from smo_then_thin_factor(dual, request, run)
        elif name == "smo" and (request.decompose or not has_tried or run.fits(8 * n * n)):
            yield smo_attempt(dual, request, run)
        # Its iterations are many and cheap, so a limit meant for the others would stop it.
        elif name == "coordinate" and request.decompose and run.iterations_left(500 * n) >= 500 * n:
            yield coordinate_attempt(dual, request, run)
        elif name == "interior-point" and (is_low_rank(dual, run) or interior_fits(n, run)):
            yield interior_point_attempt(dual, replace(request, decompose=False), run)
        else:
            continue
        has_tried = True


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
