"""The classifier's solution for every C (Hastie, Rosset, Tibshirani and Zhu, 2004).

Hold each row in its place: α = 0 outside the margin, α = Cᵢ inside it, or α free with y f(x) = 1.
The KKT conditions are then linear in α, b and C, so the solution moves along a straight line as C
falls. At C = 0 that line would end with α = 0 on all but the free rows, whose β = αy would solve

    Σⱼ βⱼ k(xᵢ, xⱼ) + b = yᵢ  for each free row i,   and   Σ β = 0.

The path follows the line until some row breaks its condition, moves that row, and goes on.

Starting from the problem's own C means that unbalanced classes need no special first step. Rows
that tie are moved one at a time, by steps of length zero. The last free row stays free even at a
bound, so that b is always determined. A row that depends on the free rows, such as a copy of one,
stays on the margin without ever breaking its condition, so it never makes the equations singular.
Where all this fails, a warm solve steps over the trouble.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import lstsq

from qpsvm.errors import SolverFailedError
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Mask, Matrix, Vector, dense, positive
from qpsvm.numerics.threads import thread_pool
from qpsvm.pipeline import execute, solve
from qpsvm.problems.base import BaseProblem, as_problem, refuse_if_general
from qpsvm.problems.machines.classification import Problem
from qpsvm.reporting.spelling import counted
from qpsvm.results.solution import Solution
from qpsvm.results.status import Status
from qpsvm.results.summary import why_not_certified
from qpsvm.solvers.run import Run

MOST_ROWS = 2000  # K is stored, and so is α at each of several breakpoints a row
PLACES = np.array(["inside", "on", "outside"])  # a row's margin y f(x) is below, at or above 1

_ON_MARGIN = 1e-9  # a margin this near to 1 counts as 1: a tenth of the certificate's tolerance
_SCORE_ROUNDING = 64 * UNIT_ROUNDOFF  # of the size of a score's terms
_MOST_ROUNDING = 1e-3  # margins that may be off by more than this cannot tell the next event
_TIE = 1e-10  # values of C that differ by a smaller share are one breakpoint
_FIRST_SKIP = 1e-6
_LONGEST_SKIP = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class SolutionPath:
    """What `solution_path` returns.

    Attributes:
        problem: The problem, whose C is the path's upper end.
        events: A DataFrame with a line for each row that changes place as C grows: `C`, `row`,
            and where it is `before` and `after`, which is "inside", "on" or "outside" the margin.
        skipped: The ranges (low, high) of C that a solve stepped over. Events within one are
            listed at its upper end, and `alpha` is only interpolated there. Usually none.
    """

    problem: Problem
    events: pd.DataFrame
    skipped: list[tuple[float, float]]
    _knots: Vector  # the values of C, from 0 up, between which α is linear
    _alphas: Matrix  # α at each knot

    @property
    def breakpoints(self) -> Vector:
        """The values of C, in rising order, at which some row reaches or leaves the margin."""
        return np.unique(self.events["C"].to_numpy(np.float64))

    def alpha(self, C: float) -> Vector:
        """Return an optimal α for C in (0, problem.C], read off the path with no certificate."""
        if positive(C, "C", infinite=True) > self.problem.C:
            raise ValueError(f"the path ends at the problem's C = {self.problem.C:g}, before {C:g}")
        if self._knots[-1] <= C:
            return self._alphas[-1].copy()
        above = np.searchsorted(self._knots, C, side="right")
        low, high = self._knots[above - 1 : above + 1]
        before, after = self._alphas[above - 1 : above + 1]
        alpha = before + (C - low) / (high - low) * (after - before)
        weights = self.problem.sample_weight
        is_bounded = (before == low * weights) & (after == high * weights)
        return np.where(is_bounded, C * weights, alpha)

    def at(self, C: float) -> Solution:
        """Return the certified `Solution` for C in (0, problem.C], started from the path's α."""
        alpha = self.alpha(C)
        return solve(self.problem.replace(C=C), warm_start=alpha)

    def __repr__(self) -> str:
        notes = f", {len(self.skipped)} ranges skipped" if self.skipped else ""
        count = counted(len(self.breakpoints), "breakpoint")
        return f"SolutionPath({count}, C ≤ {self.problem.C:g}{notes})"


def solution_path(problem: BaseProblem) -> SolutionPath:
    """Follow a classifier's optimum over every C from 0 to the problem's own.

    Args:
        problem: A `Problem` with the hinge loss and at most 2,000 rows; any kernel and weights,
            with or without an intercept. With `C=math.inf` the path runs to the hard margin.

    Returns:
        A `SolutionPath`, with `breakpoints`, `events`, `alpha(C)` and the certified `at(C)`.
        Where b is not unique, the events are those of the middle of its range.

    Raises:
        SolverFailedError: If the solve that the path starts from is not certified.

    >>> path = solution_path(Problem([[0.0], [1.0], [3.0]], [-1, 1, 1], C=10))
    >>> path.events.round(6)
         C  row  before after
    0  2.0    0  inside    on
    1  2.0    1  inside    on
    >>> path.at(0.5).alpha.tolist()
    [0.5, 0.5, 0.0]
    """
    problem = as_problem(problem)
    refuse_if_general(problem, "solution_path")
    if not isinstance(problem, Problem) or problem.dual.has_ridge or problem.variables_per_row > 1:
        raise ValueError(
            "the exact path is for Problem with the hinge loss; sweep takes any other machine"
        )
    if problem.data.n_rows > MOST_ROWS:
        raise ValueError(
            f"the exact path is for at most {MOST_ROWS} rows, not {problem.data.n_rows}; use sweep"
        )
    with thread_pool():
        start = _certified(problem)
        if problem.hard:  # nothing changes once C is above every α
            kept = problem.data.kept
            largest = (start.alpha[kept] / problem.sample_weight[kept]).max()
            start = _certified(problem.replace(C=2 * largest, squared=False), start.alpha)
        follower = _Follower(start)
        pieces = list(follower.pieces())[::-1]
    knots = np.array([0.0] + [piece.high for piece in pieces])
    alphas = np.zeros((len(knots), problem.data.n_rows))
    alphas[1:, problem.data.kept] = [piece.alpha for piece in pieces]
    return SolutionPath(problem, _events(problem, pieces), follower.skipped[::-1], knots, alphas)


def _certified(problem: Problem, warm_start: Vector | None = None) -> Solution:
    """Solve, or refuse: every piece that follows an uncertified answer would inherit its error."""
    run = Run()
    solution = execute(problem, "auto", run, warm_start=warm_start)
    if solution.status is not Status.OPTIMAL:
        reason = why_not_certified(solution)
        raise SolverFailedError(
            f"the path needs the optimum at C = {problem.C:g}, but {reason}", solution.status
        )
    return solution


class _Piece(NamedTuple):
    """A range of C on which α is linear. It reaches down to the next piece, or to 0."""

    high: float
    alpha: Vector  # at C = high
    places: NDArray[np.int8] | None  # indices into PLACES, or None for a range that was skipped


def _events(problem: Problem, pieces: list[_Piece]) -> pd.DataFrame:
    """Return the changes of place between pieces, which are in rising order."""
    lows = [0.0] + [piece.high for piece in pieces[:-1]]
    known = [(C, p.places) for C, p in zip(lows, pieces, strict=True) if p.places is not None]
    changes = [
        (C, problem.data.kept[row], PLACES[before[row]], PLACES[after[row]])
        for (_, before), (C, after) in pairwise(known)
        for row in np.flatnonzero(before != after)
    ]
    return pd.DataFrame(changes, columns=["C", "row", "before", "after"])


class _Follower:
    """The optimum at one C, on the rows of positive weight, and the steps that lower that C."""

    C: float
    alpha: Vector
    margins: Vector  # y f(x)
    free: Mask
    bounded: Mask

    def __init__(self, start: Solution) -> None:
        assert isinstance(start.problem, Problem)
        self.problem = problem = start.problem
        self.kept = kept = problem.data.kept
        self.y, self.weights = problem.y[kept], problem.sample_weight[kept]
        if problem.data.features is None:
            self.K = problem.kernel_block(kept, kept)
        else:  # centring keeps α, and saves the digits that a far origin would cost
            features = problem.data.shifted_features(problem.intercept).features[kept]
            self.K = dense(features @ features.T)
        self.kernel_size = float(abs(self.K).max()) or 1.0
        self.skipped: list[tuple[float, float]] = []
        self._start_from(start)

    def pieces(self) -> Iterator[_Piece]:
        """Yield the path's pieces, from the start down to C = 0."""
        # Below this C no score reaches 1, so no row can change place.
        first_possible = 1 / (self.weights.sum() * self.kernel_size)
        ties, skip = 0, _FIRST_SKIP
        while True:
            high, alpha, margins = self.C, self.alpha, self.margins
            end_alpha, end_margins, is_solved = self._end_of_line()
            if high < first_possible / 2:
                yield _Piece(high, alpha, self._places(margins))
                return
            if not is_solved or ties > 2 * len(alpha):  # so many ties mean that they cycle
                yield _Piece(high, alpha, None)
                self._step_over(skip)
                ties, skip = 0, min(10 * skip, _LONGEST_SKIP)
                continue
            share, row = self._next_event(end_alpha, end_margins)
            if share * high < first_possible / 2:
                yield _Piece(high, alpha, self._places((margins + end_margins) / 2))
                return
            self._move(share, row, end_alpha, end_margins)
            if share > 1 - _TIE:
                ties += 1
            else:
                yield _Piece(high, alpha, self._places((margins + self.margins) / 2))
                ties, skip = 0, _FIRST_SKIP

    def _start_from(self, solution: Solution) -> None:
        self.C, self.alpha = solution.problem.parameters["C"], solution.alpha[self.kept]
        self.bounded = self.alpha >= self.C * self.weights
        self.free = (self.alpha > 0) & ~self.bounded
        f = solution.assessment.decision[self.kept]
        if self.problem.intercept and not self.free.any():
            # Take b to the end of its range, where some row is on the margin.
            f = f + (solution.b_interval[0] - solution.b)
            row = np.argmin(abs(f - self.y))
            self.free[row], self.bounded[row] = True, False
        self.margins = np.where(self.free, 1.0, self.y * f)

    def _step_over(self, skip: float) -> None:
        high, low, alpha = self.C, self.C * (1 - skip), np.zeros(len(self.problem.y))
        alpha[self.kept] = np.where(self.bounded, low * self.weights, (1 - skip) * self.alpha)
        self._start_from(_certified(self.problem.replace(C=low), alpha))
        self.skipped.append((low, high))

    def _end_of_line(self) -> tuple[Vector, Vector, bool]:
        """Return α and the margins at C = 0 if no row changed place, and whether they exist."""
        free, alpha = np.flatnonzero(self.free), np.zeros(len(self.y))
        if len(free) == 0:
            return alpha, np.zeros(len(self.y)), True
        system, targets = self.K[np.ix_(free, free)] / self.kernel_size, self.y[free]
        if self.problem.intercept:
            ones = np.ones((len(free), 1))
            system, targets = np.block([[system, ones], [ones.T, 0]]), np.append(targets, 0)
        # Least squares, since a solver's free rows may depend on one another.
        cutoff = len(system) * UNIT_ROUNDOFF
        unknowns = lstsq(system, targets, cond=cutoff, lapack_driver="gelsy")[0]
        beta, b = unknowns[: len(free)] / self.kernel_size, unknowns[len(free) :].sum()
        alpha[free] = beta * self.y[free]
        margins = self.y * (beta @ self.K[free] + b)
        is_solved = abs(margins[free] - 1).max() <= self._tolerance(alpha) <= _MOST_ROUNDING
        return alpha, margins, is_solved

    def _tolerance(self, alpha: Vector) -> float:
        """Return how far from 1 rounding may leave the margin of a row that is on it."""
        return _ON_MARGIN + _SCORE_ROUNDING * self.kernel_size * float(abs(alpha).sum())

    def _next_event(self, end_alpha: Vector, end_margins: Vector) -> tuple[float, int]:
        """Return the share of C at which the first row breaks its condition, or 0, and that row."""
        # Each row has some room now, and would be some way past its limit at C = 0. A free α is
        # heading for its upper bound if it ends above 0, since that bound ends at 0.
        side = np.where(self.bounded, -1.0, 1.0)
        alpha_room = np.where(end_alpha > 0, self.C * self.weights - self.alpha, self.alpha)
        room = np.where(self.free, alpha_room * self.kernel_size, side * (self.margins - 1))
        excess = np.where(self.free, abs(end_alpha) * self.kernel_size, side * (1 - end_margins))
        breaks = excess > self._tolerance(end_alpha)
        shares = np.zeros(len(room))
        shares[breaks] = excess[breaks] / (excess[breaks] + np.maximum(room[breaks], 0.0))
        row = int(np.argmax(shares))
        return float(shares[row]), row

    def _move(self, share: float, row: int, end_alpha: Vector, end_margins: Vector) -> None:
        """Lower C to this share of itself, and change the place of `row`."""
        self.C *= share
        self.bounded[row] = self.free[row] and end_alpha[row] > 0
        self.free[row] = not self.free[row]
        upper = self.C * self.weights
        moved = np.clip(share * self.alpha + (1 - share) * end_alpha, 0.0, upper)
        self.alpha = np.where(self.free, moved, np.where(self.bounded, upper, 0.0))
        self.margins = np.where(self.free, 1.0, share * self.margins + (1 - share) * end_margins)

    def _places(self, margins: Vector) -> NDArray[np.int8]:
        """Return each row's index into PLACES, with b in the middle of its range."""
        shift = self.problem.best_offsets(self.y * margins, None).b
        distance = margins + self.y * shift - 1
        is_off = abs(distance) > self._tolerance(self.alpha * self.free)
        return (1 + np.sign(distance) * is_off).astype(np.int8)
