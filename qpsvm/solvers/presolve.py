"""Changes that keep the optimum, and the way back to the user's rows.

Rows of zero weight are dropped. Equal rows with the same y are merged, and their costs added,
unless one is so heavy that the other's α would be lost in its rounding.
Where Σβ = 0, explicit features and regression targets are centred, which only moves b.
An extreme target that no model can reach is brought nearer, which changes no α.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from qpsvm.kernels.definitions import Linear
from qpsvm.numerics.arrays import Indices, Vector, summed_by
from qpsvm.numerics.duplicates import first_equal
from qpsvm.numerics.sums import precise_product
from qpsvm.problems.dual import Dual
from qpsvm.problems.term_list import TermList
from qpsvm.results.answer import Answer, Origin

_EXTREME = 1000  # a target this many times the ordinary ones is beyond what a backend can scale


@dataclass(frozen=True, eq=False)
class Presolved:
    """The dual that the solvers get, in which every cost is positive, and where it came from."""

    problem: TermList
    dual: Dual
    rows: Indices  # for each row of `dual`, one of the user's
    merged_into: Indices  # for each of the user's rows of positive weight, its row in `dual`
    feature_shift: Vector | None  # what was taken from the features
    target_shift: float  # and from the targets
    enabled: bool
    row_scale: Vector | float = 1.0  # what each row of `dual` was multiplied by

    def from_user(self, answer: Answer) -> Answer:
        """Return an answer to the user's problem as one to `dual`. The best b is found again."""
        own, merged = self._variables()
        alpha = summed_by(merged, answer.alpha[own], self.dual.n_variables) / self.row_scale
        return replace(answer, alpha=alpha, b=None, w=self.problem.data.narrow_w(answer.w))

    def to_user(self, answer: Answer) -> Answer:
        """Return an answer on the user's rows. Merged rows share their α by weight."""
        whole, (own, merged) = self.problem.dual, self._variables()
        alpha = np.zeros(whole.n_variables)
        alpha[own] = total = (self.row_scale * answer.alpha)[merged]
        if len(own) > self.dual.n_variables:
            weights = self.problem.sample_weight[whole.row[own]]
            shared = total * (weights / np.bincount(merged, weights)[merged])
            alpha[own] = np.where(total == self.dual.upper[merged], whole.upper[own], shared)
        # The scores belong to the presolved rows, so this is no longer a start for the loop.
        origin = Origin.INEXACT if answer.origin is Origin.WORKING_SET else answer.origin
        return replace(answer, alpha=alpha, b=self._users_b(answer), origin=origin)

    def _variables(self) -> tuple[Indices, Indices]:
        """Return the user's variables of positive weight, and the one that each was merged into."""
        own = self.problem.dual.variables_of(self.problem.kept)
        return own, self.dual.variables_of(self.merged_into)

    def _users_b(self, answer: Answer) -> float | None:
        if answer.b is None:
            return None
        if self.feature_shift is None:
            return answer.b + self.target_shift
        w = self.dual.coef(answer.alpha) @ self.dual.features if answer.w is None else answer.w
        return answer.b + self.target_shift - float(w @ self.feature_shift)

    def precise_scores(self, alpha: Vector, w: Vector | None) -> Vector:
        """Return the scores in double-double, from features that centring has not rounded.

        Where there is an intercept, their common level is left to it, and taken out.
        """
        dual, coef = self.dual, self.dual.coef(alpha)
        if w is None:
            support, every = np.flatnonzero(coef), np.arange(dual.n_rows)
            high, low, _ = dual.gram.sums(every, support, coef[support], precise=True)
        else:
            sums = precise_product(self.problem.data.narrow_features, w)
            high, low = sums.high[self.rows], sums.low[self.rows]
        level = high[abs(coef).argmax()] if dual.totals else 0.0
        return (high - level) + low


def presolve(problem: TermList, enabled: bool = True) -> Presolved:
    """Return the dual for the solvers. If not `enabled`, only rows of zero weight are dropped."""
    data, dual = problem.data, problem.dual
    rows, merged_into = data.kept, np.arange(len(data.kept))
    if not enabled:
        textbook = problem.reduce().on_rows(rows) if problem.target_shift else problem.kept_dual
        return Presolved(problem, textbook, rows, merged_into, None, 0.0, enabled)

    shift = None
    if dual.features is not None and dual.sums_to_zero:
        features, shift, _, _ = data.shifted_features(centre=True)
        dual = replace(dual, features=features)
    if len(data.distinct) < data.n_rows:
        weights = problem.sample_weight[data.kept]
        is_heavy = weights > _EXTREME * np.median(weights)
        same_y = first_equal(2 * first_equal(problem.y[data.kept]) + is_heavy)
        first = data.kept[first_equal(data.first_duplicate[data.kept] * data.n_rows + same_y)]
        rows = data.kept[first == data.kept]
        merged_into = np.searchsorted(rows, first)
    dual = dual.on_rows(rows)
    if len(rows) < len(data.kept):  # a row that stands for several has the sum of their costs
        costs = problem.kept_dual.loss.cost
        costs = summed_by(dual.variables_of(merged_into), costs, dual.n_variables)
        dual = replace(dual, loss=replace(dual.loss, cost=costs))
    if dual.features is not None and dual.features is not data.narrow_features:
        dual = replace(dual, gram=Linear()._gram(dual.features, dual.features))
    dual = _with_wild_targets_clipped(dual)
    return Presolved(problem, dual, rows, merged_into, shift, problem.target_shift, enabled)


def _with_wild_targets_clipped(dual: Dual) -> Dual:
    """Beyond the reach of any f(x), a target's α is on a bound however far away the target is."""
    ordinary = _EXTREME * dual.target_scale
    if abs(dual.target).max() <= ordinary or not dual.constraints.has_upper_bound:
        return dual
    # No score exceeds this, and so no offset is further than this from the best one for w = 0.
    reach = float(dual.upper.sum() * abs(dual.gram.diagonal).max())
    offsets = np.abs(dual.best_multipliers(np.zeros(dual.n_rows))).max(initial=0.0)
    limit = offsets + max(3 * reach, ordinary) + 2 * (dual.ridge * dual.upper).max()
    return replace(dual, target=np.clip(dual.target, -limit, limit))
