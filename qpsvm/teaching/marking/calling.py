"""How a student's `solve(X, y, C)` is called, and how what it returns is read."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from itertools import product
from typing import Any

import numpy as np

from qpsvm.io.readers.answer_file import ReadAnswer, read_answer
from qpsvm.numerics.arrays import dense
from qpsvm.problems.base import BaseProblem
from qpsvm.results.answer import Answer
from qpsvm.results.as_answer import as_answer
from qpsvm.solvers.custom import name_of
from qpsvm.teaching.marking.course import Course, plain_kernel, with_b_in_w
from qpsvm.teaching.marking.programs import Returned, parameters_of, plain_result

LAMBDAS = ("lam", "lambda_", "lambd", "lmbda")  # lambda itself is one of Python's words


def arguments_for(
    parameters: Mapping[str, bool], problem: BaseProblem, course: Course, tol: float,
    given: Collection[str] = (),
) -> dict[str, Any]:  # fmt: skip
    """Return what a program asks for by name. `parameters` says of each whether it is required."""
    kernel, numbers = plain_kernel(problem), problem.parameters
    offered: dict[str, Callable[[], Any]] = {
        "X": lambda: dense(problem.X).copy(),
        "y": problem.y.copy,
        "K": lambda: problem.replace(kernel=kernel).kernel_block(),
        "tol": lambda: tol,
        "report": lambda: _ignore,
        "problem": problem.writable_copy,
    }
    values: dict[str, Any] = {name: numbers[name] for name in ("nu", "epsilon") if name in numbers}
    values |= {name: getattr(kernel, name) for name in ("gamma",) if hasattr(kernel, name)}
    if "C" in numbers:
        letters = LAMBDAS if course.letter == "λ" else ("C",)
        values |= dict.fromkeys(letters, course.parameter(numbers["C"], len(problem.y)))
    # A capital is forgiven, as in Y, where it is the only way to call the program.
    spellings = {name.lower(): name for name in (*offered, *values)}
    arguments = {}
    for name, is_required in parameters.items():
        key = spellings.get(name.lower(), name) if is_required else name
        if key in offered or key in values:
            arguments[name] = values[key] if key in values else offered[key]()
        elif is_required and name not in given:
            known = ", ".join((*offered, *values))
            raise ValueError(
                f"it takes {name}, but arguments go by name, and those here are {known}"
            )
    return arguments


def _ignore(*_: Any, **__: Any) -> None:
    pass


def read_result(result: Returned, problem: BaseProblem, course: Course) -> ReadAnswer:
    """Return the answer in what a program gave. A tuple's parts are told apart by their sizes."""
    if result and result[0][0] is None:
        result = _named_by_size([values for _, values in result], problem)
    return read_answer(lambda _: list(result), problem, course.names)  # type: ignore[arg-type]


def _named_by_size(values: list[Any], problem: BaseProblem) -> Returned:
    n, d = len(problem.y), problem.X.shape[1]
    sizes = {"alpha": {n, n * problem.variables_per_row}, "b": {1}, "w": {d}}
    if problem.data.features is not None:
        sizes["w"].add(problem.data.features.shape[1])
    found = [None if each is None else np.size(each) for each in values]
    if sizes["alpha"] & sizes["w"] & set(found):
        raise ValueError("α and w are equally long here, so return a dict that names them")
    if found == [None]:
        raise ValueError("it returned no numbers. Is its return statement missing?")
    if not (sizes["alpha"] | sizes["w"]) & set(found):
        shapes = ", ".join("no numbers" if v is None else f"shape {np.shape(v)}" for v in values)
        raise ValueError(f"it returned {shapes}; but α has {n} entries, and w has {d}")
    # With one feature only the order tells w from b: it is (w, b), or else (α, b, w).
    left = ["w", "b", "alpha"] if found[0] == d else ["alpha", "b", "w"]
    named: Returned = []
    for number, (each, size) in enumerate(zip(values, found, strict=True), 1):
        if _are_slacks(each, values, problem):
            named.append(("the slacks", None))
            continue
        part = next((part for part in left if size in sizes[part]), None)
        left = [other for other in left if other != part]
        if part or (each is not None or number > 1):
            named.append((part or f"value {number} of the tuple", each if part else None))
    return named


def _are_slacks(given: Any, values: list[Any], problem: BaseProblem) -> bool:
    """A primal method may return (w, b, ξ), and ξ is as long as α. Its b may have either sign."""
    vectors = [np.ravel(each) for each in values if each is not None]
    weights = [each for each in vectors if len(each) == problem.X.shape[1]]
    intercepts = [0.0, *(sign * each[0] for each in vectors if len(each) == 1 for sign in (1, -1))]
    candidates = (1 - problem.y * (problem.X @ w + b) for w, b in product(weights, intercepts))
    return np.size(given) == len(problem.y) and any(
        np.allclose(np.ravel(given), np.maximum(shortfall, 0), rtol=1e-3, atol=1e-3)
        for shortfall in candidates
    )


def as_solver(function: Callable[..., Any], course: Course) -> Callable[..., Any]:
    """Return a program that takes X and y as a function of the problem, as `solve` takes one."""
    parameters = parameters_of(function)
    if "y" not in map(str.lower, parameters) and course.is_usual:
        return function

    def ours(problem: BaseProblem, result: Any) -> Answer:
        given = Answer(**read_result(plain_result(result), problem, course).given)
        alpha, b, w = as_answer(problem, *with_b_in_w(given, problem))
        return Answer(None if alpha is None else alpha / course.unit(problem), b, w)

    def solver(
        problem: BaseProblem, tol: float, report: Callable[..., None], **options: Any
    ) -> Any:
        def own_report(*parts: Any, **named: Any) -> None:
            keys = {"alpha", "b", "w", *course.names.values()} & named.keys()
            by_name = {key: named.pop(key) for key in keys}
            by_place = read_result(plain_result(parts), problem, course).given if parts else {}
            given = {name: value for name, value in by_place.items() if value is not None}
            report(*ours(problem, given | by_name), **named)

        arguments = arguments_for(parameters, problem, course, tol, options) | options
        if "report" in parameters:
            arguments["report"] = own_report
        return ours(problem, function(**arguments))

    solver.__name__ = name_of(function)
    return solver
