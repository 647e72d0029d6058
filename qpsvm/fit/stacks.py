"""Cut the pairs of classes into stacks, and turn each stack's answers into decision functions.

The classes go into groups of like size, and a stack holds the pairs between two groups. Its pairs
then have few rows among them, so their kernel matrix is small enough to compute once and keep.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, cycle, repeat
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.certificate.assessment import Assessment
from qpsvm.certificate.decision_bounds import DecisionErrorBound, decision_error_bound
from qpsvm.certificate.stack import certificate_of_each, worst_of_each
from qpsvm.fit.subproblems import OneAgainstOne
from qpsvm.fit.trainer import TrainingTask
from qpsvm.fit.training import Pair
from qpsvm.kernels.gram import SubsetGram
from qpsvm.numerics.arrays import Indices, Mask, dense
from qpsvm.problems.parameters import checked
from qpsvm.problems.stack import ProblemStack
from qpsvm.problems.training_set import TrainingSet
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.status import Status
from qpsvm.solvers.kernel_cache import FEW_ROWS, fits_whole, stored_whole
from qpsvm.solvers.run import Run
from qpsvm.solvers.stack import solve_stack

_STACK_ENTRIES = 2**16  # rows of all the problems in one stack, whose arrays then stay in cache
_GROUP_ROWS = 1000  # so that a stack's kernel matrix takes at most 32 MB


def stacked_answers(
    task: TrainingTask, pairs: OneAgainstOne, costs: Sequence[Any]
) -> Iterator[tuple[int, int, Pair]]:
    """Yield the numbers of a C and of a pair, and the answer. Only an optimal one is final."""
    data, tol = task.data, task.trainer.tol
    members = [rows[data.weights[rows] > 0] for rows in pairs.members]
    # Every cost is C times a weight, so the problems share one declaration, in which C = 1.
    has_cost = costs[0] is not None
    declaration = task.with_cost(1.0 if has_cost else None).problem(pairs.largest()).declaration
    factors = np.array([checked("C", C) for C in costs] if has_cost else [1.0])
    for one, other in combinations_with_replacement(_groups(members, len(costs)), 2):
        grid = np.array(np.meshgrid(one, other)).reshape(2, -1)
        first, second = grid[:, grid[0] < grid[1]] if one is other else np.sort(grid, axis=0)
        if len(first) == 0:
            continue
        first, second = first.repeat(len(costs)), second.repeat(len(costs))
        part, used, rows, sizes, is_positive = _columns_of(
            data, members, first, second, task.new_run()
        )
        stack = ProblemStack(part, rows, sizes, is_positive, declaration, factors)
        result, stats = solve_stack(stack, task.new_run)
        is_final = worst_of_each(result.certificate) <= tol
        if result.offsets.rho is not None:  # ν may be too small, which `solve` finds out
            is_final &= result.offsets.rho > 0
        numbers = first * (2 * len(members) - first - 1) // 2 + (second - first - 1)
        bounds: Any = repeat(None)
        if task.trainer.keeps_error_bounds:
            by_problem = np.transpose(decision_error_bound(stack, result)).tolist()
            bounds = map(DecisionErrorBound._make, by_problem)
        statuses = [Status.OPTIMAL if passes else Status.INACCURATE for passes in is_final.tolist()]
        parts = _functions(stack, used, result, is_final), certificate_of_each(result.certificate)
        answers = map(Pair, *parts, statuses, stats, repeat(None), repeat(()), bounds)
        yield from zip(cycle(range(len(costs))), numbers.tolist(), answers)


def _groups(members: list[Indices], n_costs: int) -> list[list[int]]:
    groups: list[list[int]] = [[]]
    for label in sorted(range(len(members)), key=lambda label: len(members[label])):
        size, count = len(members[label]), len(groups[-1]) + 1
        is_small = 2 * size <= FEW_ROWS
        if 2 * size * count**2 * n_costs > _STACK_ENTRIES or (
            is_small and size * count > _GROUP_ROWS
        ):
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


def _functions(
    stack: ProblemStack, used: Indices, result: Assessment, is_final: Any
) -> Iterator[DecisionFunction]:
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
    rows, own = used[rows], list(map(slice, ends[:-1].tolist(), ends[1:].tolist()))
    return map(
        DecisionFunction,
        [rows[s] for s in own],
        [coef[s] for s in own],
        (b / divisor).tolist(),
        weights,
    )
