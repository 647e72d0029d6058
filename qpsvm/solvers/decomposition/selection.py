"""Which variables the working-set loop takes next, and their kernel matrix."""

from __future__ import annotations

import numpy as np

from qpsvm.numerics.arrays import Indices, Mask, Matrix, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.simd import aligned, padded
from qpsvm.problems.dual import Dual
from qpsvm.solvers.decomposition.block import Block
from qpsvm.solvers.decomposition.iterate import Iterate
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
        self.last_chosen, self.round = np.full(dual.n_variables, -1), 0

    @cached_property
    def tie_breaker(self) -> Vector:
        """Breaks ties, as at α = 0, at random: files are often sorted by class or by time."""
        size = 1e-11 * self.dual.target_scale
        return size * np.random.default_rng(0).random(self.dual.n_variables)

    def choose(self, iterate: Iterate, rising: Vector, falling: Vector, free: Mask) -> Indices:
        """Return the worst violators on either side, and the free variables that they disturb.

        The result holds positions among the active variables, as the arguments do.
        """
        eligible = self._one_for_each_row(iterate, np.maximum(rising, falling))
        size = min(max(self.first_size, int(1.5 * free.sum())), self.largest_size)
        if eligible.sum() <= min(1.25 * size, self.largest_size):
            return np.flatnonzero(eligible)
        self.run.decomposed, self.round = True, self.round + 1
        active, taken, free = iterate.active, np.zeros(len(free), bool), free & eligible

        def take(priority: Vector, count: int) -> None:
            among = np.flatnonzero(eligible & ~taken & (priority > -np.inf))
            if 0 < count < len(among):
                keys = priority[among] + self.tie_breaker[active[among]]
                among = among[np.argpartition(keys, -count)[-count:]]
            taken[among[:count]] = True

        if free.sum() <= 0.75 * size:
            taken |= free
        else:  # those most recently worked on
            take(np.where(free, self.last_chosen[active], -np.inf), size // 2)
        take(rising, (size - int(taken.sum())) // 2)
        take(falling, size - int(taken.sum()))
        # Convergence needs the worst pair in every block.
        taken[[np.where(eligible, side, -np.inf).argmax() for side in (rising, falling)]] = True
        self.last_chosen[active[taken]] = self.round
        return np.flatnonzero(taken)

    def _one_for_each_row(self, iterate: Iterate, violation: Vector) -> Mask:
        """Of a row's opposite variables, keep the worse violator, or else the one that is not 0.

        Only ν-regression with ε near 0 wants both to be positive. They must then move together,
        and both are kept.
        """
        eligible = np.ones(len(violation), bool)
        if len(iterate.active) > len(iterate.rows):
            alpha = iterate.alpha[iterate.active]
            rows, sign = self.dual.row[iterate.active], self.dual.sign[iterate.active]
            first = np.flatnonzero((np.diff(rows) == 0) & (np.diff(sign) != 0))
            lead = violation[first] > violation[first + 1]
            tie = (violation[first] == violation[first + 1]) & (alpha[first] >= alpha[first + 1])
            eligible[np.where(lead | tie, first + 1, first)] = False
            if len(self.dual.totals) == 2:
                wanted = (alpha > 0) | (violation > 0)
                both = first[
                    wanted[first] & wanted[first + 1] & (alpha[first] + alpha[first + 1] > 0)
                ]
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
        dual, n = self.dual, len(variables)
        side = n if dual.totals else n + 1  # see `Block.padded`
        if len(self.memory) < side * padded(side):
            self.memory = self.hessian = np.empty((0, 0))  # free the old before taking the new
            roomy = max(side, min(2 * side, self.largest_size + 3))  # untouched pages cost nothing
            self.memory = aligned(roomy, roomy).ravel()
        self.rows, self.ridge = dual.row[variables], dual.ridge[variables]
        self.hessian = self.memory[: side * padded(side)].reshape(side, padded(side))
        dual.gram.square(self.rows, self.hessian[:n])
        self.hessian[n:] = self.hessian[:, n:] = 0.0
        if dual.has_ridge:
            self.hessian[np.arange(n), np.arange(n)] += self.ridge
