"""Which variables the working-set loop takes next, and their kernel matrix."""

from __future__ import annotations

import math

import numpy as np

from qpsvm.numerics.arrays import Indices, Mask, Matrix, Vector
from qpsvm.numerics.compilation import compiled, inlined
from qpsvm.numerics.simd import aligned, padded
from qpsvm.problems.dual import Dual
from qpsvm.solvers.decomposition.block import Block, hessian_of
from qpsvm.solvers.decomposition.iterate import Iterate, Survey
from qpsvm.solvers.run import Run


class BlockSelector:
    """Chooses each round's variables, and forms their QP in memory that is used again."""

    def __init__(self, dual: Dual, first_size: int, largest_size: int, run: Run) -> None:
        self.dual, self.run, self.first_size = dual, run, first_size
        self.largest_size = min(largest_size, dual.n_variables)
        self.memory: Vector = np.empty(0)
        self.rows: Indices = np.empty(0, np.intp)  # those whose matrix is in `memory`
        self.ridge: Vector = np.empty(0)  # on its diagonal
        self.hessian: Matrix = np.empty((0, 0))
        self.last_chosen, self.round = np.full(dual.n_variables, -1.0), 0

    def choose(self, iterate: Iterate, survey: Survey, only_violators: bool) -> tuple[Indices, int]:
        """Return the worst violators on either side, and the free variables that they disturb.

        They are positions among the active variables. The number is how many are not free.
        Unless `only_violators`, the block is filled up with those nearest to being one.
        """
        rising, falling, _, _ = survey.violations
        size = min(max(self.first_size, int(1.5 * survey.n_free)), self.largest_size)
        is_free, n_eligible = survey.is_free, len(rising)
        if len(iterate.active) > len(iterate.rows):
            eligible = self._one_for_each_row(iterate, np.maximum(rising, falling))
            if (n_eligible := int(eligible.sum())) <= min(1.25 * size, self.largest_size):
                return eligible.nonzero()[0], 0
            eligible[[rising.argmax(), falling.argmax()]] = True
            rising, falling = (np.where(eligible, side, -np.inf) for side in (rising, falling))
            is_free = is_free & eligible
        elif n_eligible <= min(1.25 * size, self.largest_size):
            return np.arange(n_eligible), 0
        self.run.decomposed, self.round = True, self.round + 1
        taken, (keys, scratch) = np.zeros(len(rising), bool), np.empty((2, len(rising)))
        least = 0.0 if only_violators else -math.inf
        history = iterate.active, self.last_chosen, self.round
        n_bound = mark_block(rising, falling, is_free, size, least, *history, taken, keys, scratch)
        return taken.nonzero()[0], n_bound

    def omits_free(self, survey: Survey) -> bool:
        """Return whether even the largest block must leave out some of the free variables."""
        return self.largest_size < len(survey.is_free) and survey.n_free > 0.75 * self.largest_size

    def _one_for_each_row(self, iterate: Iterate, violation: Vector) -> Mask:
        """Of a row's opposite variables, keep the worse violator, or else the one that is not 0.

        Only ν-regression with ε near 0 wants both to be positive. They must then move together,
        and both are kept.
        """
        eligible, alpha = np.ones(len(violation), bool), iterate.alpha[iterate.active]
        rows, sign = self.dual.row[iterate.active], self.dual.sign[iterate.active]
        first = np.flatnonzero((np.diff(rows) == 0) & (np.diff(sign) != 0))
        lead = violation[first] > violation[first + 1]
        tie = (violation[first] == violation[first + 1]) & (alpha[first] >= alpha[first + 1])
        eligible[np.where(lead | tie, first + 1, first)] = False
        if len(self.dual.totals) == 2:
            wanted = (alpha > 0) | (violation > 0)
            both = first[wanted[first] & wanted[first + 1] & (alpha[first] + alpha[first + 1] > 0)]
            eligible[both] = eligible[both + 1] = True
        return eligible

    def block(self, iterate: Iterate, chosen: Indices, gradient: Vector, scale: float) -> Block:
        dual, variables = self.dual, iterate.active[chosen]
        same_rows = np.array_equal(dual.row[variables], self.rows)
        if not (same_rows and np.array_equal(dual.ridge[variables], self.ridge)):
            with self.run.phase("kernel"):
                self._form_hessian(variables)
        alpha = iterate.alpha[variables]
        constraints = dual.constraints.restricted(variables, alpha)
        return Block(self.hessian, constraints, alpha, gradient, variables, scale)

    def _form_hessian(self, variables: Indices) -> None:
        side = len(variables) + 1
        if len(self.memory) < side * padded(side):
            self.memory = self.hessian = np.empty((0, 0))  # free the old before taking the new
            roomy = max(side, min(2 * side, self.largest_size + 3))  # untouched pages cost nothing
            self.memory = aligned(roomy, roomy).ravel()
        self.rows, self.ridge = self.dual.row[variables], self.dual.ridge[variables]
        self.hessian = hessian_of(self.dual, variables, self.memory)


@compiled
def mark_block(
    rising: Vector, falling: Vector, is_free: Mask, size: int, least: float,
    active: Indices, last_chosen: Vector, round_: int, taken: Mask, keys: Vector, scratch: Vector,
) -> int:  # fmt: skip
    """Mark up to `size` variables as `taken`. Return how many of them are not free."""
    n_free, worst_riser, worst_faller = 0, 0, 0
    for i in range(len(keys)):
        keys[i] = last_chosen[active[i]] + 2 if is_free[i] else -math.inf
        n_free += is_free[i]
        worst_riser = i if rising[i] > rising[worst_riser] else worst_riser
        worst_faller = i if falling[i] > falling[worst_faller] else worst_faller
    # If the free variables leave too little room, those most recently worked on are taken.
    count = _take_largest(keys, n_free if n_free <= 0.75 * size else size // 2, taken, scratch)
    for violations, sides_left in ((rising, 2), (falling, 1)):
        for i in range(len(keys)):
            keys[i] = -math.inf if taken[i] or violations[i] <= least else violations[i]
        count += _take_largest(keys, (size - count) // sides_left, taken, scratch)
    taken[worst_riser] = taken[worst_faller] = True  # convergence needs them in every block
    n_bound = 0
    for i in range(len(keys)):
        if taken[i]:
            last_chosen[active[i]] = round_
            n_bound += not is_free[i]
    return n_bound


@inlined
def _take_largest(keys: Vector, count: int, taken: Mask, scratch: Vector) -> int:
    """Mark the variables with the `count` largest finite keys. Return how many there were."""
    n_finite = 0
    for i in range(len(keys)):
        if keys[i] > -math.inf:
            # At α = 0 all are tied, and files are often sorted, so ties are broken irregularly.
            irregular = i * 0.6180339887 - int(i * 0.6180339887)
            scratch[n_finite] = keys[i] = keys[i] * (1 + 1e-9 * irregular)
            n_finite += 1
    count = min(count, n_finite)
    least = _kth_smallest(scratch[:n_finite], n_finite - count) if count > 0 else math.inf
    marked = 0
    for i in range(len(keys)):
        if keys[i] >= least and marked < count:
            taken[i] = True
            marked += 1
    return marked


@inlined
def _kth_smallest(values: Vector, k: int) -> float:
    """Return the value at position k in sorted order, by Hoare's quickselect. It reorders them."""
    first, last = 0, len(values) - 1
    while first < last:
        pivot, left, right = values[k], first, last
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        first, last = left if right < k else first, right if k < left else last
    return values[k]
