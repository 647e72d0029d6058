"""The proximal point method (Rockafellar, 1976), which turns a general problem into ordinary ones.

Two things keep the ordinary solvers from a general problem: b enters its terms with any factor, and
with λ = 1 nothing is quadratic in w. Both go away if we add a small *proximal term*, which
penalises the distance from a centre (w₀, b₀):

    ½ν (b - b₀)² + ½ Σ μₖ (wₖ - w₀ₖ)².

b is then one more weight, and the ℓ1 penalty is two hinges on each weight. What is left is a
machine with no intercept. Its optimum is the next centre, and one that stays put is the answer.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from qpsvm.kernels.combinations import CombinationGram
from qpsvm.kernels.definitions import Linear
from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import Features, Indices, Vector, as_features
from qpsvm.problems.dual import Dual
from qpsvm.problems.general.dual import GeneralDual
from qpsvm.results.answer import Answer

# Weights of the proximal term. A smaller one takes fewer steps, but each is worse conditioned.
NEGLIGIBLE_WEIGHT = 1e-12  # the interior-point method on features ignores the scale of a column
SMALL_WEIGHT = 1e-4  # a kernel matrix loses as many digits
UNIT_WEIGHT = 1.0  # coordinate ascent slows down in proportion

_FEWEST_COLUMNS = 200  # a working set of features starts at this size
_FEW_ROWS = 3000  # one solve in so few rows, on every feature, beats many on a growing set
_NEARLY_IN = 1e-3  # a feature whose |v| is within this share of λ may be about to enter w
_ROUNDING = 1e-13  # a weight that adds less than this share to f is what rounding left of a 0


@dataclass(frozen=True, eq=False, kw_only=True)
class _StepDual(Dual):
    """Its sizes are those of the general problem. The proximal term would distort its own."""

    general: GeneralDual

    @property
    def target_scale(self) -> float:
        return self.general.target_scale

    @property
    def typical_diagonal(self) -> float:
        return self.general.typical_diagonal


class ProximalStep:
    """The ordinary dual `qp` around one centre. Its weights are √(curvature)·(w - centre).

    `weight` is the size of ν and μ beside the problem's own curvature. Only the features `columns`
    take part, and the others have a weight of 0.
    """

    def __init__(
        self, dual: GeneralDual, centre: Answer, weight: float, columns: Indices | None = None
    ) -> None:
        self.dual, self.centre, self.b = dual, centre, centre.b or 0.0
        # With the term ½ν(b - b₀)², b is the weight of one more feature, whose value is e / √ν.
        self.nu = weight * _typical_alpha(dual) / dual.unit
        b_feature = dual.factor / np.sqrt(self.nu)
        if dual.features is None:
            assert isinstance(dual.gram, CombinationGram)
            gram: Gram = dual.gram.with_feature(b_feature)
            target = dual.target - dual.factor * self.b
            self.qp = _StepDual(gram, None, dual.sign, target, dual.loss, (), general=dual)
            return

        part, self.columns = dual, slice(None) if columns is None else columns
        if columns is not None:
            part = replace(dual, features=as_features(dual.features[:, columns]))
        self.mu = self.w_centre = np.zeros(part.features.shape[1])
        if dual.l1_ratio:
            assert centre.w is not None
            self.sizes = dual.column_sizes[self.columns]  # these put the hinges in the units of f
            part = part.with_penalty_as_terms(self.sizes)
            self.mu = weight * dual.l1_ratio * self.sizes / dual.unit
            self.w_centre = centre.w[self.columns] * self.mu / (dual.curvature + self.mu)
        # Scaling each feature turns the penalty ½ Σ (curvature + μₖ)(wₖ - centre)² into ½‖w‖².
        self.roots = np.sqrt(dual.curvature + self.mu)
        features = _scaled(part.features, 1 / self.roots, part.factor / np.sqrt(self.nu))
        target = part.target - part.factor * self.b - part.features @ self.w_centre
        gram = Linear()._gram(features, features)
        self.qp = _StepDual(gram, features, part.sign, target, part.loss, (), general=dual)

    def start(self) -> Answer:
        """Return the centre as a point of `qp`."""
        dual, centre = self.dual, self.centre
        if dual.features is None:
            return replace(centre, b=None)
        alpha, w = centre.alpha, centre.w
        if dual.l1_ratio:  # the hinges on a weight take up as much of its v as they can
            assert w is not None
            v, own_w = (dual.coef(alpha) @ dual.features)[self.columns], w[self.columns]
            beta = -np.where(own_w == 0, v, np.sign(own_w) * dual.l1_ratio) / self.sizes
            hinges = np.maximum(np.column_stack([beta, -beta]), 0.0).ravel()
            alpha = np.minimum(np.append(alpha, hinges), self.qp.upper)
        if w is not None:
            w = np.append(self.roots * (w[self.columns] - self.w_centre), 0.0)
        return replace(centre, alpha=alpha, b=None, w=w)

    def to_general(self, answer: Answer) -> Answer:
        """Return an answer to `qp` as one to the general problem."""
        dual, alpha = self.dual, answer.alpha[: self.dual.n_variables]
        if dual.features is None:
            b = self.b + float(dual.factor @ dual.coef(alpha)) / self.nu
            return replace(answer, b=b)
        moves = self.qp.coef(answer.alpha) @ self.qp.features if answer.w is None else answer.w
        w = np.zeros(dual.features.shape[1])
        w[self.columns] = self.w_centre + moves[:-1] / self.roots
        b = self.b + float(moves[-1] / np.sqrt(self.nu))
        return with_exact_zeros(dual, replace(answer, alpha=alpha, b=b, w=w))

    def error(self, answer: Answer) -> float:
        """Return the relative KKT violation that the proximal term and unused features cause."""
        dual, change = self.dual, abs((answer.b or 0.0) - self.b)
        error = self.nu * change / (float(answer.alpha @ abs(dual.factor)) or self.nu * dual.unit)
        if dual.l1_ratio:
            assert answer.w is not None and self.centre.w is not None
            excess = abs(dual.coef(answer.alpha) @ dual.features) - dual.l1_ratio
            excess[self.columns] = self.mu * abs(answer.w - self.centre.w)[self.columns]
            error = max(error, float(excess.max()) / dual.l1_ratio)
        return error


def proximal_point(
    dual: GeneralDual,
    solve: Callable[[Dual, Answer], Answer],
    weight: float,
    accuracy: float,
    most_steps: int,
    start: Answer | None,
) -> Answer:
    """Take steps until the centre stays put. With an ℓ1 penalty, the features double each step."""
    point = start or Answer(np.zeros(dual.n_variables))
    point, count = completed(dual, point), _FEWEST_COLUMNS
    for _ in range(most_steps):
        columns = working_columns(dual, point, count)
        step = ProximalStep(dual, point, weight, columns)
        point = step.to_general(solve(step.qp, step.start()))
        if point.limit or step.error(point) <= accuracy:
            break
        if point.w is not None:
            count = max(count * 5 // 4, 2 * int(np.count_nonzero(point.w)))
    return point


def completed(dual: GeneralDual, answer: Answer) -> Answer:
    """Return the answer with a w and a b, to be a centre."""
    coef, w, b = dual.coef(answer.alpha), answer.w, answer.b
    if dual.features is not None and w is None:
        w = dual.weights_from(coef @ dual.features)
    if b is None and dual.factor.any() and coef.any():
        every = np.arange(dual.n_rows)
        scores = dual.gram.times(every, every, coef) if w is None else dual.features @ w
        b = dual.best_multipliers(scores)[0].middle
    return with_exact_zeros(dual, replace(answer, w=w, b=b or 0.0))


def with_exact_zeros(dual: GeneralDual, answer: Answer) -> Answer:
    """At the optimum wₖ = 0 or |vₖ| ≥ λ. Set wₖ to 0 where that is the nearer of the two."""
    if dual.l1_ratio == 0 or answer.w is None:
        return answer
    room = 1 - abs(dual.coef(answer.alpha) @ dual.features) / dual.l1_ratio
    is_zero = abs(answer.w) * dual.column_sizes / dual.unit <= np.maximum(room, _ROUNDING)
    return replace(answer, w=np.where(is_zero, 0.0, answer.w))


def working_columns(dual: GeneralDual, point: Answer, count: int) -> Indices | None:
    """Return the features in w, and of the others those nearest to entering it; or None for all.

    On only some features, hard terms might have no solution. They get all that are not empty.
    """
    if dual.l1_ratio == 0 or dual.features.shape[1] <= _FEWEST_COLUMNS:
        return None
    if dual.loss.has_hard or dual.n_rows <= min(_FEW_ROWS, 2 * count):
        return np.union1d(np.flatnonzero(abs(dual.features).sum(axis=0)), 0)  # at least one
    assert point.w is not None
    alpha = point.alpha
    if not alpha.any():  # the loss then says which features would enter w first
        slack = np.maximum(dual.sign * dual.target, 0.0)
        alpha = dual.constraints.nearest_feasible(dual.loss.best_alpha(slack) * (slack > 0))
    priority = np.where(point.w == 0, abs(dual.coef(alpha) @ dual.features), np.inf)
    near = int((priority > (1 - _NEARLY_IN) * dual.l1_ratio).sum())
    count = max(count, 1, min(near, 2 * int(np.count_nonzero(point.w))))
    return np.sort(np.argsort(-priority)[:count])


def _typical_alpha(dual: GeneralDual) -> float:
    """Return about the size of a free α."""
    with np.errstate(divide="ignore"):
        costs = np.minimum(dual.upper, dual.unit / dual.ridge)
    return min(dual.unit / dual.typical_diagonal, float(np.median(costs)))


def _scaled(X: Features, factors: Vector, last_column: Vector) -> Features:
    """Return X with each column multiplied by its factor, and with one more column."""
    if not sparse.issparse(X):
        return np.column_stack([X * factors, last_column])
    scaled = sparse.csr_array((X.data * factors[X.indices], X.indices, X.indptr), shape=X.shape)
    return as_features(sparse.hstack([scaled, sparse.csr_array(last_column[:, None])], "csr"))
