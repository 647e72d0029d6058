"""The working-set loop's point: α, and the scores that are kept up to date with it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from qpsvm.numerics.arrays import Indices, Mask, Vector, read_only, spans
from qpsvm.numerics.compilation import compiled
from qpsvm.problems.constraints import Violations
from qpsvm.problems.dual import Dual
from qpsvm.problems.primal import sum_by_row
from qpsvm.results.answer import Answer, Origin
from qpsvm.solvers.decomposition.block import Block
from qpsvm.solvers.decomposition.scores import Scores
from qpsvm.solvers.run import Run

_WORK_BETWEEN_CHECKS = 2**31  # multiplications between looks at the clock: a few tenths of a second


class Survey(NamedTuple):
    """The active variables at the start of a round."""

    gradient: Vector  # of the dual, in β
    is_free: Mask
    n_free: int
    alpha_sum: float
    alpha_norm: float
    violations: Violations


class _Shrunk(NamedTuple):
    """Rows whose scores were last right when the rows `moving` had the coefficients `coef`."""

    rows: Indices
    moving: Indices
    coef: Vector


class Iterate:
    """`scores` are current on the rows of the `active` variables, which `constraints` are about."""

    def __init__(self, dual: Dual, start: Answer | None, run: Run, rough: bool = False) -> None:
        self.dual, self.run = dual, run
        self.alpha = dual.start() if start is None else start.alpha.copy()
        self.running_scores = Scores(
            dual.gram, np.zeros(dual.n_rows), np.ones(dual.n_rows, bool) if rough else None
        )
        self.scores, self.has_scores = self.running_scores.values, True
        arrays = dual.row, dual.sign, dual.upper, dual.ridge, dual.target
        self._arrays = tuple(map(read_only, arrays))
        self._activate_all()
        if start is not None and start.origin is Origin.WORKING_SET and start.rough is None:
            self.scores += start.scores
        elif self.alpha.any():
            self._compute_scores()

    def _activate_all(self) -> None:
        self.active, self.rows = np.arange(self.dual.n_variables), np.arange(self.dual.n_rows)
        self.constraints, self._shrunk = self.dual.constraints, list[_Shrunk]()

    def _compute_scores(self) -> None:
        """Make the first pass over the kernel, which may take longer than the time limit allows.

        If it does, only the part of α that was reached is kept, where the equalities permit. Its
        certificate, which needs the same pass again, then costs no more than the limit did.
        """
        dual, coef = self.dual, self.dual.coef(self.alpha)
        support = np.flatnonzero(coef)
        step = len(support) if dual.features is not None else 0
        step = max(step, _WORK_BETWEEN_CHECKS // (dual.n_rows * dual.gram.cost), 16)
        for span in spans(len(support), step):
            if span.start > 0 and self.run.seconds_left <= 0:
                if not dual.has_nonzero_total:
                    self.alpha[dual.variables_of(support[span.start :])] = 0.0
                self.alpha, self.has_scores = dual.constraints.nearest_feasible(self.alpha), False
                return
            self._add_to_scores(self.rows, support[span], coef[support[span]])

    def _add_to_scores(self, rows: Indices, changed: Indices, change: Vector) -> None:
        with self.run.phase("kernel"):
            self.running_scores.add(rows, changed, change)

    def refine_to_float64(self, violations: Violations) -> bool:
        """Score in float64 any active rows that float32 leaves in doubt, and say if there were."""
        if self.running_scores.is_rough is None:
            return False
        rows, error = self.dual.row[self.active], self.running_scores.rough_error
        excess = np.maximum(violations.rising, violations.falling)
        if not self.running_scores.any_rough(rows[excess >= -error]):
            return False
        # Taking some more rows now saves coming back for them in every round.
        is_near = excess >= -2 * error - max(violations.largest, 0.0)
        with self.run.phase("kernel"):
            self.running_scores.refine_to_float64(rows[is_near], self.dual.coef(self.alpha))
        return True

    def _coef(self, rows: Indices) -> Vector:
        variables = self.dual.variables_of(rows)
        return sum_by_row(self.dual.sign[variables] * self.alpha[variables], len(rows))

    def survey(self) -> Survey:
        """Return how the active variables stand."""
        alpha, gradient = np.empty((2, len(self.active)))
        is_free = np.empty(len(self.active), bool)
        out = alpha, gradient, is_free
        n_free, total, norm = survey_variables(
            *self._arrays, self.alpha, self.scores, self.active, *out
        )
        return Survey(
            gradient, is_free, n_free, total, norm, self.constraints.violations(alpha, gradient)
        )

    def gradient(self, variables: Indices) -> Vector:
        """Return the gradient in β for some of the active variables."""
        out = *np.empty((2, len(variables))), np.empty(len(variables), bool)
        survey_variables(*self._arrays, self.alpha, self.scores, variables, *out)
        return out[1]

    def move(self, block: Block, alpha: Vector) -> None:
        """Give the block's variables their new α."""
        dual, change, rows = self.dual, block.change_to(alpha), self.dual.row[block.variables]
        self.alpha[block.variables] = alpha
        if (
            len(rows) == len(self.rows) and (rows == self.rows).all()
        ):  # the block already holds every kernel value needed
            self.scores[rows] += block.hessian_times(change) - dual.ridge[block.variables] * change
        else:
            self._add_to_scores(self.rows, rows, change)

    @property
    def is_shrunk(self) -> bool:
        return len(self.active) < self.dual.n_variables

    def shrink(self, firm: Mask) -> None:
        """Stop following these active variables, and any row that has no other."""
        self.active = self.active[~firm]
        self.constraints = self.dual.constraints.restricted(self.active, self.alpha[self.active])
        stays = np.zeros(self.dual.n_rows, bool)
        stays[self.dual.row[self.active]] = True
        leaving, self.rows = self.rows[~stays[self.rows]], self.rows[stays[self.rows]]
        # Later rounds move only the rows that stay, so those are all that must be remembered.
        self._shrunk.append(_Shrunk(leaving, self.rows, self._coef(self.rows)))

    def unshrink(self) -> None:
        """Bring every score up to date, and follow every variable again."""
        for rows, moving, coef in self._shrunk:
            self._add_to_scores(rows, moving, self._coef(moving) - coef)
        self._activate_all()


@compiled
def survey_variables(
    row: Indices, sign: Vector, upper: Vector, ridge: Vector, target: Vector,
    alpha: Vector, scores: Vector, active: Indices,
    active_alpha: Vector, gradient: Vector, is_free: Mask,
) -> tuple[int, float, float]:  # fmt: skip
    """Write the last three arrays, and return the three numbers of a `Survey`."""
    n_free, alpha_sum, squares = 0, 0.0, 0.0
    for position, i in enumerate(active):
        active_alpha[position], is_free[position] = alpha[i], 0 < alpha[i] < upper[i]
        gradient[position] = target[i] - scores[row[i]] - ridge[i] * sign[i] * alpha[i]
        n_free += is_free[position]
        alpha_sum += alpha[i]
        squares += alpha[i] * alpha[i]
    return n_free, alpha_sum, math.sqrt(squares)
