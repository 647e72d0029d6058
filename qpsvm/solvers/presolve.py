"""Changes that keep the optimum, and the way back to the user's rows.

Rows of zero weight are dropped, equal rows of one class are merged, explicit features are
centred, and a scale is chosen for backends whose tolerances are absolute.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from qpsvm.arrays import Features, Indices, Vector, spans, squared_norms, summed_by
from qpsvm.kernels.definitions import Linear, Precomputed
from qpsvm.kernels.gram import Gram, SubsetGram
from qpsvm.problem import Problem
from qpsvm.solvers.run import Answer


@dataclass(frozen=True, eq=False)
class Reduced:
    """The problem as solvers see it: every cost is positive."""

    source: Problem
    gram: Gram
    y: Vector
    costs: Vector
    features: Features  # None unless the kernel has an explicit map
    rows: Indices  # a user's row for each row here
    groups: Indices  # the row here for each of the user's rows of positive weight
    shift: Vector | None  # what was subtracted from the features
    presolved: bool

    @property
    def hard(self) -> bool:
        return self.source.hard

    @cached_property
    def curvature(self) -> float:
        """The size of a typical kernel value, so that 1 / curvature is a typical free α."""
        return float(abs(self.gram.diagonal).mean()) or 1.0

    @cached_property
    def scale(self) -> float:
        """Return s such that the QP in s·α, with kernel K / s, has numbers near 1."""
        if not self.presolved:
            return 1.0
        typical = self.curvature
        if self.features is not None and not sparse.issparse(self.features):
            spreads = squared_norms(self.features.T) / len(self.y)
            if spreads.any():  # the median ignores one wild column
                typical = float(np.quantile(spreads[spreads > 0], 0.5, method="lower")) * len(
                    spreads
                )
        return 4.0 ** round(np.log2(max(typical, 1 / self.costs.max())) / 2)  # exact in √ too

    def reduce(self, answer: Answer) -> Answer:
        """Return an answer to the user's problem as one to this problem."""
        alpha = summed_by(self.groups, answer.alpha[self.source._kept], len(self.y))
        return replace(answer, alpha=alpha, b=self._moved(answer, +1))

    def expand(self, answer: Answer) -> Answer:
        """Return an answer on the user's rows. Merged rows share their α by weight."""
        source, kept = self.source, self.source._kept
        alpha = np.zeros(len(source.y))
        alpha[kept] = merged = answer.alpha[self.groups]
        if len(self.y) < len(kept):
            weights = source.sample_weight[kept]
            shared = merged * (weights / np.bincount(self.groups, weights)[self.groups])
            alpha[kept] = np.where(merged == self.costs[self.groups], source.costs[kept], shared)
        return replace(answer, alpha=alpha, b=self._moved(answer, -1), scores=None)

    def _moved(self, answer: Answer, sign: int) -> float | None:
        if answer.b is None or self.shift is None:
            return answer.b
        if answer.w is not None:
            return answer.b + sign * float(answer.w @ self.shift)
        if sign > 0:
            return None
        return answer.b - float((answer.alpha * self.y) @ self.features @ self.shift)


def presolve(problem: Problem, enabled: bool = True) -> Reduced:
    rows = kept = problem._kept
    groups, features, shift = np.arange(len(kept)), problem._features, None
    if enabled and not isinstance(problem.kernel, Precomputed):
        twins = first_equal_rows(problem.X, kept, problem.y)
        rows = kept[twins == kept]
        groups = np.searchsorted(rows, twins) if len(rows) < len(kept) else groups
    whole = len(rows) == len(problem.y)
    if features is None:
        gram = problem._gram if whole else SubsetGram(problem._gram, rows)
    else:
        if enabled:
            features, shift = problem._centred.features, problem._centred.shift
        features = features if whole else features[rows]
        gram = Linear()._gram(features, features)
    costs = summed_by(groups, problem.costs[kept], len(rows))
    return Reduced(problem, gram, problem.y[rows], costs, features, rows, groups, shift, enabled)


def first_equal_rows(X: Features, rows: Indices, labels: Vector | None = None) -> Indices:
    """Return, for each of `rows`, the first of them with the same features and label."""
    keys = _hashes(X)[rows]
    if labels is not None:
        keys += labels[rows] > 0
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    twins = rows[first[group]]
    suspects = np.flatnonzero(twins != rows)
    for span in spans(len(suspects), 8192):  # equal hashes prove nothing, so compare
        mine, theirs = rows[suspects[span]], twins[suspects[span]]
        differ = np.ravel((X[mine] != X[theirs]).sum(axis=1)) > 0
        if labels is not None:
            differ |= labels[mine] != labels[theirs]
        twins[suspects[span][differ]] = mine[differ]
    return twins


def _hashes(X: Features) -> np.ndarray:
    """Return an integer for each row; integer sums are the same in any order."""

    def scrambled(values: Vector) -> np.ndarray:
        bits = (values + 0.0).view(np.uint64)  # adding 0 turns -0.0 into 0.0
        return bits ^ (bits >> np.uint64(29)) ^ (bits >> np.uint64(51))

    if sparse.issparse(X):
        terms = scrambled(X.data) * _multipliers()[X.indices % len(_multipliers())]
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        return np.diff(running[X.indptr])
    multipliers = _multipliers()[np.arange(X.shape[1]) % len(_multipliers())]
    pieces = spans(len(X), 2**16 // X.shape[1] + 1)
    return np.concatenate([scrambled(X[piece]) @ multipliers for piece in pieces])


@cache
def _multipliers() -> np.ndarray:
    return np.random.default_rng(0).integers(2**63, size=65521, dtype=np.uint64) | np.uint64(1)
