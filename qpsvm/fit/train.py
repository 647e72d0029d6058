"""Train a machine by name. A classifier gets a certified problem for each pair of classes."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.certificate.decision_bounds import Reach, reach_of
from qpsvm.certificate.gap import Certificate
from qpsvm.errors import (
    IndefiniteKernelError,
    InfeasibleError,
    NotCertifiedWarning,
    NotSeparableError,
    QPSVMError,
    TrivialSolutionError,
)
from qpsvm.fit.stacks import stacked_answers
from qpsvm.fit.subproblems import OneAgainstOne, Subproblem
from qpsvm.fit.task import TrainingTask
from qpsvm.kernels.definitions import Kernel, Precomputed
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.numerics.arrays import Features, Indices, Vector, summed_by
from qpsvm.pickling import Pickled
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.machines.by_name import named_problem, task_of
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.results.answer import from_model
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import Model
from qpsvm.results.predicts import function_of
from qpsvm.results.preparation import Layout
from qpsvm.results.solution import Solution
from qpsvm.results.status import Stats, Status
from qpsvm.results.summary import caveats, polish_notes, why_not_certified
from qpsvm.solvers.budget import run_together
from qpsvm.solvers.kernel_cache import FEW_ROWS, with_kernel_cache
from qpsvm.solvers.run import Run
from qpsvm.solvers.stack import suits_stack
from qpsvm.solvers.warm_start import following_cost

_STACK_ENTRIES = 2**15  # rows of all the problems in one stack, whose arrays then stay in cache


@dataclass(frozen=True, eq=False)
class Pair(Pickled):
    """What is kept of one solve. `function.rows` are rows of the whole training set."""

    function: DecisionFunction
    certificate: Certificate
    status: Status
    stats: Stats
    complaint: str | None  # why it is not certified
    notes: list[str]
    reach: Reach | None = None


@dataclass(frozen=True, eq=False)
class Training(Pickled):
    """A model with the record of each solve. Regression and one-class have a single `Pair`."""

    model: Model
    support: Indices  # grouped by class, as the model's vectors are
    pairs: list[Pair]

    @property
    def is_kernel_assumed(self) -> bool:
        return any(pair.certificate.kernel_check == ASSUMED for pair in self.pairs)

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


def train(task: TrainingTask, earlier: Training | None = None) -> Training:
    """Solve each of the task's problems. `earlier` is a training on the same rows to start from."""
    (outcome,) = train_along(task, [task.parameters.get("C")], earlier)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def train_along(
    task: TrainingTask, costs: Sequence[Any], earlier: Training | None = None
) -> Iterator[Training | QPSVMError]:
    """Yield the training for each C, or the refusal. Each starts from the last: C must rise."""
    classes, subproblems = task.classes_and_subproblems()
    if earlier is not None and (
        len(earlier.pairs) != len(subproblems) or earlier.support.max(initial=0) >= task.data.n_rows
    ):
        earlier = None
    task, most_rows, stacked = _shared_work(task, subproblems, costs, may_stack=earlier is None)
    last_cost = None
    for number, C in enumerate(costs):
        growth = C / last_cost if last_cost and math.inf > C else 1.0  # of C, since `earlier`
        try:
            first_answers = stacked[number] if number < len(stacked) else {}
            pairs, whole = _solve_pairs(
                task.with_cost(C), subproblems, most_rows, first_answers, earlier, growth
            )
        except QPSVMError as refusal:
            yield refusal
        else:
            earlier, last_cost = _assembled(task, classes, subproblems, pairs, whole), C
            yield earlier


def _shared_work(
    task: TrainingTask, subproblems: Sequence[Subproblem], costs: Sequence[Any], may_stack: bool
) -> tuple[TrainingTask, int, list[dict[int, Pair]]]:
    """Return the task with a kernel cache, its largest problem's rows, and any stacked answers."""
    most_rows, run, largest = task.data.n_rows, task.new_run(), None
    if len(subproblems) * len(costs) == 1:
        return task, most_rows, []
    soft_costs = [C for C in costs if math.inf != C]
    if isinstance(subproblems, OneAgainstOne):
        if "nu" in task.parameters and len(subproblems) > 1:
            _check_nu(task, subproblems.least_balanced())
        largest = task.with_cost(costs[0]).problem(subproblems.largest())
        most_rows = largest.data.n_rows
        may_stack &= not (task.keeps_reach and largest.dual.has_ridge)  # see `ProblemStack`
    is_stacked = may_stack and largest is not None and suits_stack(largest, task.settings, run)
    if not is_stacked or most_rows > FEW_ROWS:
        task = replace(task, data=with_kernel_cache(task.data, run, most_rows, len(costs)))
    if not is_stacked or not isinstance(subproblems, OneAgainstOne):
        return task, most_rows, []
    stacked: list[dict[int, Pair]] = [{} for _ in soft_costs]
    statuses = Status.INACCURATE, Status.OPTIMAL
    for cost, number, is_final, function, certificate, stats, reach in stacked_answers(
        task, subproblems, soft_costs
    ):
        stacked[cost][number] = Pair(
            function, certificate, statuses[is_final], stats, None, [], reach
        )
    return task, most_rows, stacked


def _check_nu(task: TrainingTask, least_balanced: Subproblem) -> None:
    """Refuse a ν that is too large. The limit of the least balanced pair holds for all."""
    try:
        task.problem(least_balanced)
    except ValueError as refusal:
        raise ValueError(f"{least_balanced.prefix}{refusal}") from None


def _solve_pairs(
    task: TrainingTask,
    subproblems: Sequence[Subproblem],
    most_rows: int,
    stacked: dict[int, Pair],
    earlier: Training | None,
    growth: float,
) -> tuple[list[Pair], Model | None]:
    """Solve what the stacks have left. With constraints, also return the one solution's model."""
    n, whole_models = task.data.n_rows, list[Model]()

    def solve(number: int, start_run: Callable[[], Run]) -> Pair:
        subproblem, start = subproblems[number], None
        problem, run = task.problem(subproblem), start_run()
        if stacked:
            old, run.iterations = stacked[number].function, stacked[number].stats.iterations
            run.solvers = stacked[number].stats.solver.split("+")
            start = from_model(problem, summed_by(old.rows, old.coef, n)[subproblem.rows]).alpha
        elif earlier and not problem.constraints:  # it lacks the constraints' multipliers
            old = earlier.pairs[number].function
            start = from_model(problem, summed_by(old.rows, old.coef, n)[subproblem.rows]).alpha
            if problem.variables_per_row == 1:  # in regression, scaling α overshoots the tube
                start = following_cost(start, growth, problem)
        with _refusals_named(subproblem, n):
            solution = execute(problem, run=run, warm_start=start, **task.settings)
        if problem.constraints:
            whole_models.append(solution._model)
        pair = _record(solution, subproblem, run.tol, task.keeps_notes and len(subproblems) == 1)
        if task.keeps_notes and task.settings.get("solver", "auto") != "auto":
            pair.notes.extend(subproblem.prefix + note for note in polish_notes(solution))
        if task.keeps_reach:
            pair = replace(pair, reach=reach_of(problem, solution.assessment))
        return pair

    numbers = range(len(subproblems))
    left = [k for k in numbers if not stacked or stacked[k].status is not Status.OPTIMAL]
    alone = run_together(solve, left, most_rows, task.new_run) if left else []
    by_number = stacked | dict(zip(left, alone, strict=True))
    return [by_number[k] for k in numbers], whole_models[0] if whole_models else None


def _assembled(
    task: TrainingTask,
    classes: NDArray[Any],
    subproblems: Sequence[Subproblem],
    pairs: list[Pair],
    whole: Model | None,
) -> Training:
    """`whole` has the points of the constraints among its vectors."""
    X, kernel, is_support = task.data.X, task.data.kernel, np.zeros(task.data.n_rows, bool)
    is_support[np.concatenate([pair.function.rows for pair in pairs])] = True
    support = is_support.nonzero()[0]
    if task_of(task.machine) is CLASSIFICATION:
        support = support[np.argsort(task.y[support], kind="stable")]
    vectors, functions = _share_vectors(X, kernel, support, pairs)
    if whole is not None:
        vectors, functions = whole.vectors, list(whole.functions)
    one_vs_rest = len(classes) > 2 and not isinstance(subproblems, OneAgainstOne)
    model = Model(
        kernel,
        classes,
        vectors,
        functions,
        Layout(X.shape[1]),
        task.machine,
        one_vs_rest=one_vs_rest,
    )
    return Training(model, support, pairs)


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
