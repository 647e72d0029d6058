"""A user's function as a solver."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from qpsvm.errors import SolverFailedError
from qpsvm.problems.answers import checked_answer
from qpsvm.problems.base import BaseProblem
from qpsvm.solvers.run import Answer, Origin, Run


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def call_solver(
    function: Callable[..., Any], problem: BaseProblem, run: Run
) -> tuple[Any, Any, Any]:
    """Return the function's α, b and w, unchecked. It gets the extras that it names."""
    name = name_of(function)
    run.use(name)
    offered = {"tol": run.tol, "time_limit": run.time_limit, "seed": run.seed, "report": run.report}
    named = inspect.signature(function).parameters
    arguments = {key: value for key, value in offered.items() if key in named} | run.options
    # What the function does to its own copy cannot change what it is judged on.
    own = problem.writable_copy()
    with run.phase("solver"):
        result = function(own, **arguments)
    if not isinstance(result, tuple | list) or len(result) not in (2, 3):
        raise SolverFailedError(
            f"{name} must return (alpha, b) or (alpha, b, w), not {type(result).__name__}"
        )
    alpha, b, w = (*result, None)[:3]
    return alpha, b, w


def solve_custom(function: Callable[..., Any], problem: BaseProblem, run: Run) -> Answer:
    alpha, b, w = call_solver(function, problem, run)
    if alpha is None:
        raise SolverFailedError(
            f"{name_of(function)} returned no α, so there is no lower bound to certify it by. "
            "A study judges such a method against another solver's bound."
        )
    try:
        alpha, b, w = checked_answer(problem, alpha, b, w)
    except ValueError as error:
        raise SolverFailedError(f"{name_of(function)} returned no usable point: {error}") from None
    return Answer(alpha, b, w, Origin.USER, "returned", limit=run.limit_reached())
