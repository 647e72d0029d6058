"""A QP in fractions, solved by an active-set method with no rounding.

Free variables stay on the margin while one violating variable moves, until it reaches the margin
too or some variable meets its bound. Arrays hold `Fraction` objects; only bounds may be infinite.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from qpsvm.numerics.arrays import Mask
from qpsvm.pickling import Pickled


class UnboundedError(ArithmeticError):
    """The objective rises without end along `direction`."""

    def __init__(self, direction: Any) -> None:
        self.direction = direction


@dataclass(frozen=True, eq=False)
class RationalQP(Pickled):
    """Maximise target·β - ½ βᵀQβ, with lower ≤ β ≤ upper and Σβ fixed in each group."""

    Q: Any
    target: Any
    lower: Any
    upper: Any
    groups: list[Mask]

    def gradient(self, beta: Any) -> Any:
        used = np.flatnonzero(beta)
        return self.target - self.Q[:, used] @ beta[used]

    def solve(self, start: Any) -> Any:
        """Return the best β with the same group totals as `start`.

        Ties go to the lowest variable, which is Bland's rule against cycling.
        """
        beta, entering = start.copy(), None
        # Each group always has a free variable, whose gradient is the group's multiplier.
        free = [int(np.argmax(group & (self.lower < self.upper))) for group in self.groups]
        while True:
            excess = self.gradient(beta)
            for group in self.groups:
                excess[group] -= excess[next(i for i in free if group[i])]
            if entering is None:
                violates = np.where(excess > 0, beta < self.upper, beta > self.lower)
                violators = np.flatnonzero(violates & (excess != 0))
                if len(violators) == 0:
                    return beta
                entering = int(violators[0])
            moving = [*free, entering]
            direction = self._direction(free, entering, 1 if excess[entering] > 0 else -1)
            curvature = direction[moving] @ self.Q[np.ix_(moving, moving)] @ direction[moving]
            to_margin = abs(excess[entering]) / curvature if curvature > 0 else math.inf
            to_bound, blocked = min(
                (self._room(i, beta[i], direction[i]), i) for i in moving if direction[i]
            )
            if to_margin == to_bound == math.inf:
                raise UnboundedError(direction)
            beta += min(to_margin, to_bound) * direction
            if to_margin <= to_bound:
                free, entering = moving, None
            elif blocked == entering:
                entering = None
            else:
                free.remove(blocked)
                if not all(group[free].any() for group in self.groups):
                    free, entering = [*free, entering], None

    def _direction(self, free: list[int], entering: int, sign: int) -> Any:
        """Return the change of β that moves `entering` by `sign` and keeps `free` on the margin."""
        groups, Q = [group.astype(int).tolist() for group in self.groups], self.Q
        margins = [[*Q[i, free], *(g[i] for g in groups), -sign * Q[i, entering]] for i in free]
        totals = [[*(g[i] for i in free), *[0] * len(groups), -sign * g[entering]] for g in groups]
        direction = self.target * 0
        direction[entering] = Fraction(sign)
        if free:
            direction[free] = _solve_linear(margins + totals)[: len(free)]
        return direction

    def _room(self, i: int, value: Fraction, rate: Fraction) -> Any:
        """Return the step at which variable i meets a bound."""
        bound = self.upper[i] if rate > 0 else self.lower[i]
        return math.inf if abs(bound) == math.inf else (bound - value) / rate

    def is_only_optimum(self, beta: Any, on_margin: Mask) -> bool:
        """Return whether no feasible change δ of the optimum β leaves the objective as it is.

        Only variables on the margin may change. With Q positive semidefinite, δ must have
        δᵀQδ = 0 and keep every total, which together say δᵀMδ = 0 for the M below.
        """
        M = self.Q + sum(np.outer(group, group).astype(int) for group in self.groups)
        free = (self.lower < beta) & (beta < self.upper)
        for k in np.flatnonzero(free).tolist():
            if M[k, k] == 0:  # the free variables can trade among themselves
                return False
            M = _schur_complement(M, k)
        at_bound = np.flatnonzero(on_margin & ~free & (self.lower < self.upper))
        if len(at_bound) == 0:
            return True
        # These can only move inward. Scale such a move to a total of 1, and minimise δᵀMδ.
        inward = np.where(beta == self.lower, 1, -1)[at_bound]
        M = M[np.ix_(at_bound, at_bound)] * np.outer(inward, inward)
        zeros, everyone = self.target[at_bound] * 0, np.ones(len(at_bound), dtype=bool)
        start = zeros.copy()
        start[0] = Fraction(1)
        move = RationalQP(M, zeros, zeros, zeros + 1, [everyone]).solve(start)
        return bool(move @ M @ move > 0)


def is_positive_semidefinite(M: Any) -> bool:
    """Test a symmetric matrix by elimination: no pivot is negative, and a zero one stands alone."""
    while len(M):
        if M[0, 0] < 0 or (M[0, 0] == 0 and any(M[0])):
            return False
        M = (_schur_complement(M, 0) if M[0, 0] else M)[1:, 1:]
    return True


def _schur_complement(M: Any, k: int) -> Any:
    """Return the quadratic form that is left once variable k takes its best value."""
    return M - np.outer(M[k], M[k] / M[k, k])


def _solve_linear(augmented: list[list[Any]]) -> list[Fraction]:
    """Solve a linear system by Gauss-Jordan elimination. Its right side is the last column."""
    system = np.array([[Fraction(entry) for entry in row] for row in augmented], dtype=object)
    for k in range(len(system)):
        pivot = k + np.flatnonzero(system[k:, k])[0]
        system[[k, pivot]] = system[[pivot, k]]
        row = system[k] / system[k, k]
        system -= np.outer(system[:, k], row)
        system[k] = row
    return list(system[:, -1])
