"""Train a machine. A classifier gets a certified problem for each pair of classes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.certificate.decision_bounds import decision_error_bound
from qpsvm.errors import (
    IndefiniteKernelError,
    InfeasibleError,
    NotSeparableError,
    QPSVMError,
    TrivialSolutionError,
)
from qpsvm.fit.crammer_singer import train_crammer_singer
from qpsvm.fit.stacks import has_room_for_rows, stacked_answers, suits_stack
from qpsvm.fit.subproblems import OneAgainstOne, Subproblem
from qpsvm.fit.trainer import Trainer, TrainingTask
from qpsvm.fit.training import Certificates, Pair, Pairs, Training
from qpsvm.kernels.definitions import Precomputed
from qpsvm.numerics.arrays import Indices, summed_by
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.results.answer import from_model
from qpsvm.results.decision_function import DecisionFunction, Functions
from qpsvm.results.model import Model
from qpsvm.results.predicts import function_of
from qpsvm.results.preparation import Layout
from qpsvm.results.solution import Solution
from qpsvm.results.status import Status
from qpsvm.results.summary import caveats, polish_notes, why_not_certified
from qpsvm.solvers.budget import run_together
from qpsvm.solvers.kernel_cache import FEW_ROWS, with_kernel_cache
from qpsvm.solvers.run import Run
from qpsvm.solvers.warm_start import following_cost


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
    if task.trainer.multiclass == "crammer_singer":
        for each in map(task.with_cost, costs):
            by_class = dict(enumerate(train_crammer_singer(each, classes)))
            yield _assembled(each, classes, Pairs.of(by_class))
        return
    if earlier is not None and (
        len(earlier.pairs) != len(subproblems) or earlier.support.max(initial=0) >= task.data.n_rows
    ):
        earlier = None
    may_stack = earlier is None and not task.trainer.keeps_solutions
    task, most_rows, stacked = _shared_work(task, subproblems, costs, may_stack)
    last_cost = None
    for number, C in enumerate(costs):
        growth = C / last_cost if last_cost and math.inf > C else 1.0  # of C, since `earlier`
        at_cost = task.with_cost(C)
        try:
            first_answers = stacked[number] if number < len(stacked) else None
            pairs = _solve_pairs(at_cost, subproblems, most_rows, first_answers, earlier, growth)
        except QPSVMError as refusal:
            yield refusal
        else:
            earlier, last_cost = _assembled(at_cost, classes, pairs), C
            yield earlier


def _shared_work(
    task: TrainingTask, subproblems: Sequence[Subproblem], costs: Sequence[Any], may_stack: bool
) -> tuple[TrainingTask, int, list[Pairs]]:
    """Return the task with a kernel cache, its largest problem's rows, and any stacked answers."""
    if len(subproblems) * len(costs) == 1:
        return task, task.data.n_rows, []
    are_pairs, run = isinstance(subproblems, OneAgainstOne), task.new_run()
    largest = subproblems[0]
    if isinstance(subproblems, OneAgainstOne):
        largest = subproblems.largest()
        if "nu" in task.parameters and len(subproblems) > 1:
            _check_nu(task, subproblems.least_balanced())
    problem, most_rows = task.with_cost(costs[0]).problem(largest), len(largest.rows)
    may_stack &= task.trainer.solver == "auto" and task.trainer.form in ("auto", "dual")
    may_stack &= not (task.trainer.keeps_error_bounds and problem.dual.has_ridge)
    may_stack = may_stack and (are_pairs or len(subproblems) == 1) and suits_stack(problem, run)
    if not may_stack or most_rows > FEW_ROWS:
        task = replace(task, data=with_kernel_cache(task.data, run, most_rows, len(costs)))
    if not (may_stack and (task.data.gram.is_stored or has_room_for_rows(most_rows, run))):
        return task, most_rows, []
    soft_costs = [C for C in costs if math.inf != C]
    return task, most_rows, stacked_answers(task, subproblems, soft_costs)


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
    stacked: Pairs | None,
    earlier: Training | None,
    growth: float,
) -> Pairs:
    """Solve what the stacks have left."""
    trainer, n = task.trainer, task.data.n_rows

    def solve(number: int, start_run: Callable[[], Run]) -> Pair:
        subproblem, run = subproblems[number], start_run()
        problem, old = task.problem(subproblem), stacked and stacked[number]
        if old:
            run.iterations, run.solvers = old.stats.iterations, old.stats.solver.split("+")
        elif earlier is not None:
            old = earlier.pairs[number]
        start = old and _start_from(old, problem, subproblem.rows, n, 1.0 if stacked else growth)
        with _refusals_named(subproblem, n):
            solution = execute(problem, trainer.solver, run, trainer.form, warm_start=start)
        return _record(solution, subproblem, trainer, is_alone=len(subproblems) == 1)

    is_final = np.zeros(len(subproblems), bool) if stacked is None else stacked.records["is_final"]
    left = np.flatnonzero(~is_final).tolist()
    alone = run_together(solve, left, most_rows, task.new_run)
    return Pairs.of(dict(zip(left, alone, strict=True)), stacked)


def _start_from(old: Pair, problem: BaseProblem, rows: Indices, n: int, growth: float) -> Any:
    """Return a warm start, given the answer at a C that was `growth` times smaller."""
    # α alone lacks the constraints' multipliers.
    if old.solution is not None or problem.constraints:
        return old.solution
    alpha = from_model(problem, summed_by(old.function.rows, old.function.coef, n)[rows]).alpha
    # In regression, scaling α overshoots the tube.
    return following_cost(alpha, growth, problem) if problem.variables_per_row == 1 else alpha


def _record(solution: Solution, subproblem: Subproblem, trainer: Trainer, is_alone: bool) -> Pair:
    problem, assessment, prefix = solution.problem, solution.assessment, subproblem.prefix
    function = function_of(problem, solution.coef, assessment.narrow_w, solution.b, solution.rho)
    function = replace(function, rows=subproblem.rows[function.rows])
    complaint, notes = None, caveats(solution) if trainer.keeps_notes and is_alone else []
    if solution.status is not Status.OPTIMAL:
        complaint = prefix + why_not_certified(solution, subproblem.rows)
    if trainer.keeps_notes and trainer.solver != "auto":
        notes += [prefix + note for note in polish_notes(solution)]
    return Pair(
        function, solution.certificate, solution.status, solution.stats, complaint, notes,
        decision_error_bound(problem, assessment) if trainer.keeps_error_bounds else None,
        solution if trainer.keeps_solutions or problem.constraints else None,
    )  # fmt: skip


def _assembled(task: TrainingTask, classes: NDArray[Any], pairs: Pairs) -> Training:
    """Return the one model of all the pairs, whose functions share its support vectors."""
    trainer, X, functions = task.trainer, task.data.X, pairs.functions
    is_support = np.zeros(task.data.n_rows, bool)
    is_support[functions.rows] = True
    support, vectors = np.flatnonzero(is_support), None
    if trainer.machine.task is CLASSIFICATION:
        support = support[np.argsort(task.y[support], kind="stable")]
    if "constraints" in task.parameters and (solution := pairs[0].solution):
        # The constraints' points are support vectors too.
        vectors, functions = solution._model.vectors, Functions.of(solution._model.functions)
        if not trainer.keeps_solutions:
            pairs = Pairs.of({0: replace(pairs[0], solution=None)})
    elif not isinstance(task.data.kernel, Precomputed):
        vectors, position = X[support], np.zeros(X.shape[0], dtype=np.intp)
        position[support] = np.arange(len(support))
        functions = replace(functions, rows=position[functions.rows])
    model = Model(
        task.data.kernel, classes, vectors, functions, Layout(X.shape[1]), trainer.machine.machine,
        trainer.machine.task.name, one_vs_rest=len(classes) > 2 and trainer.multiclass != "ovo",
        parameters=task.description, certificates=Certificates(pairs),
    )  # fmt: skip
    if trainer.intercept_scaling:
        model = _without_last_column(model, trainer.intercept_scaling)
    return Training(model, support, pairs)


def _without_last_column(model: Model, value: float) -> Model:
    """Return the same functions on the user's rows: the added column's part of f becomes b."""

    width = model.layout.n_features - 1

    def folded(function: DecisionFunction) -> DecisionFunction:
        last = function.w[0, -1] if sparse.issparse(function.w) else function.w[-1]
        return replace(function.with_width(width), b=float(value * last))

    assert model.vectors is not None
    functions = [folded(function) for function in model.functions]
    vectors = model.vectors[:, :-1].copy()
    return replace(model, vectors=vectors, functions=functions, layout=Layout(width))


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
