"""From the solver that the user names to the attempts that are made."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from qpsvm.solvers.attempts import Attempt, in_blocks, interior, smo_method, through_backend
from qpsvm.solvers.automatic import automatic
from qpsvm.solvers.convex.backends import BACKENDS, find_backend, how_to_install, installed_backends
from qpsvm.solvers.presolve import Reduced
from qpsvm.solvers.run import Run

NATIVE = ("auto", "smo", "interior-point")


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
        yield in_blocks(problem, smo_method(problem, decompose, run), run)
    elif solver == "interior-point" or (solver == "auto" and form == "primal"):
        yield interior(problem, form, decompose, run)
    elif solver == "auto":
        yield from automatic(problem, form, decompose, polish, run)
    else:
        backend = find_backend(solver)
        assert backend is not None
        yield from through_backend(problem, backend, form, decompose, polish, run)
