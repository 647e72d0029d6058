"""Train a machine by name. A classifier gets a certified problem for each pair of classes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.certificate.gap import Certificate
from qpsvm.errors import (
    IndefiniteKernelError,
    InfeasibleError,
    NotCertifiedWarning,
    NotSeparableError,
    TrivialSolutionError,
)
from qpsvm.kernels.definitions import Kernel, Precomputed
from qpsvm.model.decision_function import DecisionFunction
from qpsvm.model.of_answer import function_of
from qpsvm.model.trained import Model
from qpsvm.numerics.arrays import Features, Indices, Vector, summed_by
from qpsvm.numerics.threads import thread_pool
from qpsvm.pipeline import execute
from qpsvm.problems.answers import from_model
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.declaration import Declaration
from qpsvm.problems.machines.by_name import named_problem, task_of
from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS
from qpsvm.problems.training_set import TrainingSet
from qpsvm.released import renamed
from qpsvm.solution.solution import Solution, Stats, Status
from qpsvm.solution.summary import caveats, why_not_certified
from qpsvm.solvers.kernel_cache import FEW_ROWS, with_kernel_cache
from qpsvm.solvers.run import Run
from qpsvm.solvers.stack import suits_stack
from qpsvm.solvers.together import run_together
from qpsvm.training.stacks import stacked_answers
from qpsvm.training.subproblems import (
    OneAgainstOne,
    Subproblem,
    one_against_rest,
    weighted_classes,
)

_STACK_ENTRIES = 2**15  # rows of all the problems in one stack, whose arrays then stay in cache


@dataclass(frozen=True, eq=False)
class Pair:
    """What is kept of one solve. `function.rows` are rows of the whole training set."""

    function: DecisionFunction
    certificate: Certificate
    status: Status
    stats: Stats
    complaint: str | None  # why it is not certified
    notes: list[str]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(renamed(state, machine="function"))


@dataclass(frozen=True, eq=False)
class Training:
    """A model with the record of each solve. Regression and one-class have a single `Pair`."""

    model: Model
    support: Indices  # grouped by class, as the model's vectors are
    pairs: list[Pair]

    def warn(self) -> None:
        """Warn once if any solve is not certified."""
        complaints = [pair.complaint for pair in self.pairs if pair.complaint]
        if not complaints:
            return
        message = complaints[0]
        if len(complaints) > 1:
            others = "classes" if self.model.one_vs_rest else "pairs"
            message += f" So it is for {len(complaints) - 1} more {others}."
        warnings.warn(message, NotCertifiedWarning, stacklevel=3)


def pair_problem(
    X: Features,
    labels: Any,
    rows: Indices,
    machine: str,
    parameters: dict[str, Any],
    kernel: Kernel,
    weights: Vector,
) -> BaseProblem:
    """Return the machine's problem on some of the rows. One-class needs no labels."""
    if len(rows) < len(weights):
        X = X[rows][:, rows] if isinstance(kernel, Precomputed) else X[rows]
    y = None if labels is None else labels[rows]
    return named_problem(machine, X, y, kernel=kernel, sample_weight=weights[rows], **parameters)


def train(
    X: Features,
    y: Any,
    machine: str,
    parameters: dict[str, Any],
    kernel: Kernel,
    weights: Vector,
    new_run: Callable[[], Run],
    earlier: Training | None = None,
    n_threads: int | None = None,
    notes: bool = False,
    *,
    rest_weights: Vector | None = None,
    **settings: Any,
) -> Training:
    """Solve each of the machine's problems with `execute(**settings)`.

    Args:
        machine, parameters: A name from `MACHINES`, and its constructor's keywords.
        weights: One for each row. A class with no weight does not exist.
        earlier: A training on the same rows to start from.
        notes: Keep the caveats of the solution, if there is only one.
        rest_weights: If given, three or more classes go one against the rest, not in pairs, and
            a row has this weight wherever it is among the rest.
    """
    n, task, one_vs_rest = len(weights), task_of(machine), False
    is_classifier = task is CLASSIFICATION
    subproblems: Sequence[Subproblem]
    if is_classifier:
        classes = weighted_classes(y, weights)
        if rest_weights is not None and len(classes) > 2:
            subproblems, one_vs_rest = one_against_rest(y, classes, weights, rest_weights), True
        else:
            subproblems = OneAgainstOne(y, classes, weights)
    else:
        classes = np.array([-1, 1] if task is ONE_CLASS else [])
        subproblems = [Subproblem("", np.arange(n), y, weights)]
    if "constraints" in parameters:
        if len(subproblems) > 1:
            raise ValueError(
                f"constraints are on one function f, and {len(classes)} classes need several: "
                "choose two classes"
            )
        earlier = None  # it lacks the constraints' multipliers
    if earlier is not None and (
        len(earlier.pairs) != len(subproblems) or earlier.support.max(initial=0) >= n
    ):
        earlier = None

    data = TrainingSet.from_input(X, kernel, weights, copy=False)

    def state(subproblem: Subproblem) -> BaseProblem:
        part = data if subproblem.weights is weights else replace(data, weights=subproblem.weights)
        part = part if len(subproblem.rows) == n else part.subset(subproblem.rows)
        labels = None if subproblem.labels is None else subproblem.labels[subproblem.rows]
        return named_problem(machine, part, labels, **parameters)

    most_rows, stacked = n, dict[int, Pair]()
    if isinstance(subproblems, OneAgainstOne) and len(subproblems) > 1:
        if "nu" in parameters:
            _check_nu(state, subproblems.least_balanced())
        largest, run = state(subproblems.largest()), new_run()
        most_rows, is_stacked = (
            largest.data.n_rows,
            earlier is None and suits_stack(largest, settings, run),
        )
        with thread_pool(n_threads):
            if not is_stacked or most_rows > FEW_ROWS:
                data = with_kernel_cache(data, run, most_rows)
            if is_stacked:
                stacked = _in_stacks(data, subproblems, largest.declaration, new_run)
    starts = dict(enumerate(earlier.pairs)) if earlier else stacked

    whole_models: list[Model] = []  # with the points of the constraints among their vectors

    def solve(number: int, start_run: Callable[[], Run]) -> Pair:
        subproblem, start = subproblems[number], None
        problem, run = state(subproblem), start_run()
        if starts:
            old = starts[number].function
            start = from_model(problem, summed_by(old.rows, old.coef, n)[subproblem.rows])[0]
        if stacked:
            run.iterations = stacked[number].stats.iterations
        with _refusals_named(subproblem, n):
            solution = execute(problem, run=run, warm_start=start, **settings)
        if problem.constraints:
            whole_models.append(solution._model)
        return _record(solution, subproblem, run.tol, notes and len(subproblems) == 1)

    numbers = range(len(subproblems))
    left = [k for k in numbers if not stacked or stacked[k].status is not Status.OPTIMAL]
    alone = run_together(solve, left, most_rows, new_run, n_threads) if left else []
    by_number = stacked | dict(zip(left, alone, strict=True))
    pairs = [by_number[k] for k in numbers]
    support = np.unique(np.concatenate([pair.function.rows for pair in pairs]))
    if is_classifier:
        support = support[np.argsort(y[support], kind="stable")]
    vectors, functions = _share_vectors(X, kernel, support, pairs)
    if whole_models:
        vectors, functions = whole_models[0].vectors, list(whole_models[0].functions)
    model = Model(
        kernel, classes, vectors, functions, X.shape[1], kind=machine, one_vs_rest=one_vs_rest
    )
    return Training(model, support, pairs)


def _check_nu(state: Callable[[Subproblem], BaseProblem], least_balanced: Subproblem) -> None:
    """Refuse a ν that is too large. The limit of the least balanced pair holds for all."""
    try:
        state(least_balanced)
    except ValueError as refusal:
        raise ValueError(f"{least_balanced.prefix}{refusal}") from None


def _in_stacks(
    data: TrainingSet, pairs: OneAgainstOne, declaration: Declaration, new_run: Callable[[], Run]
) -> dict[int, Pair]:
    """Return a first answer for each pair of classes. Only those that are "optimal" are final."""
    statuses = Status.INACCURATE, Status.OPTIMAL
    answers = stacked_answers(data, pairs, declaration, new_run)
    return {
        number: Pair(function, certificate, statuses[is_final], stats, None, [])
        for number, is_final, function, certificate, stats in answers
    }


def _record(solution: Solution, subproblem: Subproblem, tol: float, notes: bool) -> Pair:
    model = solution.assessment
    function = function_of(
        solution.problem, solution.coef, model.narrow_w, solution.b, solution.rho
    )
    function = replace(function, rows=subproblem.rows[function.rows])
    complaint = None
    if solution.status is not Status.OPTIMAL:
        complaint = subproblem.prefix + why_not_certified(solution, tol, subproblem.rows)
    remarks = caveats(solution) if notes else []
    return Pair(function, solution.certificate, solution.status, solution.stats, complaint, remarks)


@contextmanager
def _refusals_named(subproblem: Subproblem, n: int) -> Iterator[None]:
    """Name the classes in a refusal, and put its witness on the n rows of the training set."""
    try:
        yield
    except (NotSeparableError, IndefiniteKernelError, TrivialSolutionError) as refusal:
        rows, message = subproblem.rows, f"{subproblem.prefix}{refusal}"
        if len(rows) < n and not isinstance(refusal, InfeasibleError):
            message += " (Rows are counted within these two classes.)"
            if isinstance(refusal.witness, tuple):
                refusal.witness = int(rows[refusal.witness[0]]), int(rows[refusal.witness[1]])
            else:
                refusal.witness = summed_by(rows, refusal.witness, n)
        refusal.args = (message,)
        raise


def _share_vectors(
    X: Features, kernel: Kernel, support: Indices, pairs: list[Pair]
) -> tuple[Features | None, list[DecisionFunction]]:
    """Return the support vectors, and the functions with their rows counted among those."""
    functions = [pair.function for pair in pairs]
    if isinstance(kernel, Precomputed):
        return None, functions
    position = np.zeros(X.shape[0], dtype=np.intp)
    position[support] = np.arange(len(support))
    return X[support], [DecisionFunction(position[m.rows], m.coef, m.b, m.w) for m in functions]


def class_weights(
    labels: NDArray[Any], class_weight: Any, weights: Vector
) -> tuple[NDArray[Any], Vector]:
    """Return the classes and a factor for each. "balanced" gives them equal total weight."""
    classes, members = np.unique(labels, return_inverse=True)
    if class_weight == "balanced":
        totals = np.bincount(members, weights)
        present = totals > 0
        return classes, totals.sum() / present.sum() / np.where(present, totals, np.inf)
    given = dict(class_weight or {})
    unknown = [label for label in given if label not in classes.tolist()]
    # A fold may lack a class; a name that matches nothing while a class goes unnamed is a slip.
    if unknown and len(given) - len(unknown) < len(classes):
        raise ValueError(f"class_weight names {unknown}, but the classes are {classes.tolist()}")
    factors = np.array([given.get(label, 1.0) for label in classes.tolist()], dtype=np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class weights must be finite and not negative, not {given}")
    return classes, factors
