"""Cut a training's problems into stacks, and turn each stack's answers into decision functions.

On a small problem, `solve` spends most of its time in Python, to state, presolve and certify it.
A stack pays for those once. What does not pass is left to `solve`.

The classes go into groups of like size, and a stack holds the pairs between two groups. Its pairs
then have few rows among them, so their kernel matrix is small enough to compute once and keep.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.certificate.assessment import Assessment
from qpsvm.certificate.decision_bounds import decision_error_bound
from qpsvm.certificate.stack import assess_stack, figures_of_each
from qpsvm.fit.subproblems import OneAgainstOne, Subproblem
from qpsvm.fit.trainer import TrainingTask
from qpsvm.fit.training import RECORD, Pairs
from qpsvm.kernels.gram import SubsetGram
from qpsvm.numerics.arrays import Indices, Mask, Vector, dense
from qpsvm.numerics.threads import available_threads
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.parameters import checked
from qpsvm.problems.stack import ProblemStack, can_be_stacked
from qpsvm.problems.training_set import TrainingSet
from qpsvm.results.decision_function import Functions
from qpsvm.solvers import auto
from qpsvm.solvers.kernel_cache import FEW_ROWS, fits_whole, stored_whole
from qpsvm.solvers.run import Run
from qpsvm.solvers.smo.stack import solve_each

_STACK_ENTRIES = 2**16  # rows of all the problems in one stack, whose arrays then stay in cache
_MOST_ROWS = 5000  # beyond this, float32 and shrinking save more than a stack does
_GROUP_ROWS = 1000  # so that a stack's kernel matrix takes at most 32 MB
# A stack, the training row of each row of its data, and the number of each of its subproblems:
_Stacked = tuple[ProblemStack, Indices, Indices]


def suits_stack(largest: BaseProblem, run: Run) -> bool:
    """Return whether problems, of which this is the largest, can be solved as a stack by auto."""
    return can_be_stacked(largest) and auto.stages_for(largest.kept_dual, run)[0] == "smo"


def has_room_for_rows(n_rows: int, run: Run) -> bool:
    """Return whether each thread can keep the kernel rows of a problem of this size."""
    return n_rows <= _MOST_ROWS and run.fits(16 * n_rows**2 * available_threads())


def stacked_answers(
    task: TrainingTask, subproblems: Sequence[Subproblem], costs: Sequence[Any]
) -> list[Pairs]:
    """Return an answer to every subproblem, for each C. Some may not be final."""
    # Every cost is C times a weight, so the problems share one declaration, in which C = 1.
    has_cost = costs[0] is not None
    factors = np.array([checked("C", C) for C in costs] if has_cost else [1.0])
    task = task.with_cost(1.0 if has_cost else None)
    if isinstance(subproblems, OneAgainstOne):
        stacks = _stacks_of_pairs(task, subproblems, factors)
    else:
        stacks = iter([_stack_of_one(task.problem(subproblems[0]), factors)])
    numbers, functions, records = zip(*(_solved(task, *each) for each in stacks), strict=True)
    every_function, every_record = Functions.joined(functions), np.concatenate(records)
    # The stacks list their subproblems in any order, each with all the costs side by side.
    firsts = len(costs) * np.argsort(np.concatenate(numbers))
    orders = (firsts + cost for cost in range(len(costs)))
    return [Pairs(every_function.taken(order), every_record[order]) for order in orders]


def _stack_of_one(problem: BaseProblem, factors: Vector) -> _Stacked:
    data = problem.data
    if not data.gram.is_stored and data.n_rows <= FEW_ROWS:
        data = data.with_gram(stored_whole(data.gram, Run()))
    rows, sizes = np.tile(data.kept[:, None], len(factors)), np.full(len(factors), len(data.kept))
    stack = ProblemStack(data, rows, sizes, problem.y[rows], problem, factors)
    return stack, np.arange(data.n_rows), np.zeros(1, np.intp)


def _stacks_of_pairs(
    task: TrainingTask, pairs: OneAgainstOne, factors: Vector
) -> Iterator[_Stacked]:
    data, like, chain = task.data, task.problem(pairs.largest()), len(factors)
    members = [rows[data.weights[rows] > 0] for rows in pairs.members]
    for one, other in combinations_with_replacement(_groups(members, chain), 2):
        grid = np.array(np.meshgrid(one, other)).reshape(2, -1)
        first, second = grid[:, grid[0] < grid[1]] if one is other else np.sort(grid, axis=0)
        if len(first) == 0:
            continue
        part, used, rows, sizes, is_positive = _columns_of(
            data, members, first.repeat(chain), second.repeat(chain), task.new_run()
        )
        stack = ProblemStack(part, rows, sizes, np.where(is_positive, 1.0, -1.0), like, factors)
        yield stack, used, first * (2 * len(members) - first - 1) // 2 + (second - first - 1)


def _solved(
    task: TrainingTask, stack: ProblemStack, used: Indices, numbers: Indices
) -> tuple[Indices, Functions, NDArray[Any]]:
    run, records = task.new_run(), np.zeros(len(stack.sizes), RECORD)
    with run.phase("solver"):
        alpha, counts = solve_each(stack, run)
    with run.phase("certificate"):
        result = assess_stack(stack, alpha, run.tol)
    records["figures"], records["worst"] = figures_of_each(result.certificate)
    rho = result.offsets.rho  # it is not positive if ν is too small, which `solve` finds out
    records["is_final"] = (records["worst"] <= run.tol) & (rho is None or rho > 0)
    records["iterations"], records["used"] = counts[:, 0], counts[:, 1:3] > 0
    records["seconds"] = np.array(list(run.seconds.values())) / len(records)
    records["error_bound"] = np.inf
    if task.trainer.keeps_error_bounds:
        records["error_bound"] = np.transpose(decision_error_bound(stack, result))
    return numbers, _functions(stack, used, result, records["is_final"]), records


def _groups(members: list[Indices], n_costs: int) -> list[list[int]]:
    groups: list[list[int]] = [[]]
    for label in sorted(range(len(members)), key=lambda label: len(members[label])):
        size, count = len(members[label]), len(groups[-1]) + 1
        has_too_many_rows = 2 * size <= FEW_ROWS and size * count > _GROUP_ROWS
        if has_too_many_rows or 2 * size * count**2 * n_costs > _STACK_ENTRIES:
            groups.append([])
        groups[-1].append(label)
    return list(filter(None, groups))


def _columns_of(
    data: TrainingSet, members: list[Indices], first: Indices, second: Indices, run: Run
) -> tuple[TrainingSet, Indices, Indices, Indices, Mask]:
    """Return a training set that holds the pairs (first[k], second[k]), and its rows in `data`.

    The rest is each pair's rows in that set, their count, and which are positive.
    """
    labels, (first, second) = _unique_and_places(np.array([first, second]))
    used = np.concatenate([members[label] for label in labels])
    sizes = np.array([len(members[label]) for label in labels])
    starts, both = sizes.cumsum() - sizes, sizes[first] + sizes[second]
    # A pair lists its first class's rows and then its second's. Padding repeats the last of them.
    places = np.minimum(np.arange(both.max()), both[:, None] - 1).T
    is_positive = places >= sizes[first]
    rows = places + np.where(is_positive, starts[second] - sizes[first], starts[first])
    if len(members) == 2:  # rows in their own order are read from K several times as fast
        order = np.argsort(used)
        rows, is_positive = rows[order], is_positive[order]
    if data.gram.is_stored or both.max() > FEW_ROWS or not fits_whole(len(used), run):
        return data, np.arange(data.n_rows), used[rows], both, is_positive
    part = data.subset(used).with_gram(stored_whole(SubsetGram(data.gram, used), run))
    return part, used, rows, both, is_positive


def _unique_and_places(values: Indices) -> tuple[Indices, Indices]:
    unique = np.unique(values)
    return unique, np.searchsorted(unique, values)


def _functions(stack: ProblemStack, used: Indices, result: Assessment, is_final: Any) -> Functions:
    """The ν classifier's functions are divided by ρ, as in `function_of`."""
    b, rho, count = result.offsets.b, result.offsets.rho, len(stack.sizes)
    divisor = np.ones(count) if rho is None else np.where(is_final, rho, 1.0)
    coef = (stack.dual.coef(result.alpha) / divisor).T
    is_support = coef != 0
    rows, coef = stack.rows.T[is_support], coef[is_support]
    ends = np.concatenate([[0], is_support.sum(axis=1).cumsum()])
    weights: Any = [None] * count
    if stack.data.features is not None:
        table = sparse.csr_array((coef, rows, ends), shape=(count, len(used)))
        weights = dense(table @ stack.data.narrow_features)
        if stack.data.columns is not None:
            weights = list(map(stack.data.columns.sparse_weights, weights))
    return Functions(used[rows], coef, np.diff(ends), b / divisor, np.fromiter(weights, object))
