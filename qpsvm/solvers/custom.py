"""A user's function as a solver."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

from qpsvm.errors import SolverFailedError
from qpsvm.numerics.compile_clock import working_time
from qpsvm.problems.base import BaseProblem
from qpsvm.results.answer import Answer
from qpsvm.results.as_answer import as_answer
from qpsvm.solvers.run import IterateStep, Run


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


class _Stop(BaseException):
    """Ends a function from inside `report`. Its own `except Exception` does not catch this."""


def call_solver(function: Callable[..., Any], problem: BaseProblem, run: Run) -> Answer:
    """Return the function's answer, which may have no α. It gets the extras that it names."""
    name, counter = name_of(function), count(1)

    def report(
        alpha: Any = None,
        b: Any = None,
        w: Any = None,
        iteration: int | None = None,
        **numbers: Any,
    ) -> None:
        number = next(counter)
        number = number if iteration is None else int(iteration)
        if run.should_stop_at(IterateStep(number, Answer(alpha, b, w), None, numbers)):
            raise _Stop(alpha, b, w)

    offered = {"tol": run.tol, "time_limit": run.time_limit, "seed": run.seed, "report": report}
    named = inspect.signature(function).parameters
    arguments = {key: value for key, value in offered.items() if key in named} | run.options
    if "y" in named and named["y"].default is inspect.Parameter.empty and "y" not in arguments:
        raise SolverFailedError(
            f"{name} takes X and y, but here a solver takes one problem, as in solver(problem). "
            "qpsvm.check and qpsvm.trace take a function of X, y and C."
        )
    run.use(name)
    run.record_options({key: value for key, value in arguments.items() if key != "report"})
    # What the function does to its own copy cannot change what it is judged on.
    own, run.started = problem.writable_copy(), working_time()
    with run.phase("solver"):
        try:
            result = function(own, **arguments)
        except _Stop as stop:
            result = stop.args
    if not isinstance(result, tuple | list | Answer) or len(parts := tuple(result)) not in (2, 3):
        raise SolverFailedError(
            f"{name} must return (alpha, b) or (alpha, b, w), not {type(result).__name__}"
        )
    try:
        return replace(as_answer(problem, *parts), status="returned")
    except ValueError as error:
        raise SolverFailedError(f"{name} returned no usable point: {error}") from None
