"""What the user asks of the solvers, checked once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import Any, Literal, TypeAlias

from qpsvm.formulation.backends import BACKENDS, find_backend, how_to_install, installed_backends
from qpsvm.results.answer import Answer
from qpsvm.solvers.textbook.attempt import TEXTBOOK

Solver: TypeAlias = str | Callable[..., Any]

NATIVE = ("auto", "smo", "interior-point", "coordinate", *TEXTBOOK)
ONE_FORM = ("smo", "coordinate", *TEXTBOOK)  # these offer no choice of primal or dual
SEEDED = ("coordinate", "pegasos")  # these visit the rows in a random order


@dataclass(frozen=True)
class Request:
    solver: Solver | Answer
    form: str
    decompose: bool | Literal["auto"]
    polish: bool = True


def check_request(
    solver: Any, form: str, decompose: Any, options: Any, polish: bool = True
) -> Request:
    """Return the request, or say what is wrong with it."""
    solver = solver.lower() if isinstance(solver, str) else solver
    if form not in ("auto", "primal", "dual"):
        raise ValueError(f'form must be "auto", "primal" or "dual", not {form!r}')
    if decompose not in ("auto", True, False):
        raise ValueError(f'decompose must be "auto", True or False, not {decompose!r}')
    if form == "primal" and (solver in ("smo", "coordinate") or decompose not in ("auto", False)):
        raise ValueError('SMO, coordinate ascent and decomposition need form="dual"')
    if solver in TEXTBOOK and (form not in ("auto", own_form(solver)) or decompose is True):
        raise ValueError(f"{solver} solves the whole {own_form(solver)}, and nothing else")
    if callable(solver) or isinstance(solver, Answer):
        if decompose is True:
            raise ValueError("a solver function takes the whole problem, and is never decomposed")
    elif solver in SEEDED and set(options or ()) == {"seed"}:
        if not (isinstance(options["seed"], Integral) and 0 <= int(options["seed"]) < 2**64):
            raise ValueError(f"seed must be a whole number from 0 up, not {options['seed']!r}")
    elif solver in NATIVE:
        if options:
            allowed = "no option but seed" if solver in SEEDED else "no options"
            raise ValueError(f"{solver} takes {allowed}; they are for a backend or a function")
    elif not isinstance(solver, str) or find_backend(solver) is None:
        raise ValueError(_unknown(solver))
    return Request(solver, form, "auto" if decompose == "auto" else bool(decompose), polish)


def own_form(solver: Solver) -> str:
    """Return the form of a solver that has only one."""
    return "primal" if solver == "pegasos" else "dual"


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
