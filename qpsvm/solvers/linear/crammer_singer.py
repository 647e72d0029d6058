"""Two solvers for the Crammer–Singer dual, in which each row's α lies on a simplex.

With few weights, Mehrotra's method. With many, ascent on one row at a time (Keerthi et al., 2008).
Both return α, and W with a column of weights for each class.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qpsvm.certificate.crammer_singer import CrammerSinger
from qpsvm.numerics.arrays import Indices, Matrix, Vector, dense, read_only, spans, squared_norms
from qpsvm.numerics.cholesky import cholesky, cholesky_solve
from qpsvm.numerics.compilation import compiled, reordered
from qpsvm.numerics.sums import Table, as_table
from qpsvm.solvers.run import Run

_MOST_NEWTON_WORK = 5e9  # rows × weights²: a step then takes about a quarter of a second
_MOST_STEPS = 100
_MOST_ROUNDS = 1000  # each a pass over all rows, and then some over those that still move
_PASSES_A_ROUND = 10
_SMALL_SCORE = 0.25  # two such scores differ by less than the margin of 1


def solve_crammer_singer(problem: CrammerSinger, run: Run) -> tuple[Matrix, Matrix]:
    (n, d), k = problem.X.shape, problem.is_own.shape[1]
    is_narrow = max(n, k * d) * (k * d) ** 2 <= _MOST_NEWTON_WORK
    run.use("interior-point" if is_narrow else "coordinate")
    solve = _interior_point if is_narrow else _row_ascent
    # While no score can reach the margin, every row pays and the optimum is proportional to C. So a
    # tiny C is raised, lest the margin's 1 swamp the scores, and the answer is scaled back.
    lengths = np.sqrt(squared_norms(problem.X))
    largest_score = float(problem.costs @ lengths * lengths.max())
    if not 0 < largest_score < _SMALL_SCORE:
        return solve(problem, run)
    growth = _SMALL_SCORE / largest_score
    alpha, W = solve(replace(problem, costs=growth * problem.costs), run)
    return alpha * ~problem.is_own / growth, W / growth


def _interior_point(problem: CrammerSinger, run: Run) -> tuple[Matrix, Matrix]:
    """Follow α·surplus = μ, where surplus = ξ - shortfall and ξ is the multiplier of Σα = C."""
    X, k = dense(problem.X), problem.is_own.shape[1]
    alpha, W = np.outer(problem.costs / k, np.ones(k)), np.zeros((X.shape[1], k))
    surplus, best, best_gap = 2.0 - problem.shortfalls(X @ W), (alpha, W), np.inf
    for _ in range(_MOST_STEPS):
        if (gap := problem.estimated_gap(alpha, W)) < best_gap:
            best, best_gap = (alpha, W), gap
        is_exhausted = np.sum(alpha * surplus) <= 1e-16 * np.median(problem.costs)
        if gap <= run.tol / 10 or is_exhausted or run.limit_reached():
            break
        system = _NewtonSystem(X, alpha, surplus, X.T @ problem.coef(alpha) - W)
        moves, surplus_moves, _ = system.step(0.0)
        length = _longest(alpha, moves, surplus, surplus_moves)
        mu = np.mean(alpha * surplus)
        reached = np.mean((alpha + length * moves) * (surplus + length * surplus_moves))
        moves, surplus_moves, W_move = system.step(mu * (reached / mu) ** 3 - moves * surplus_moves)
        length = 0.995 * _longest(alpha, moves, surplus, surplus_moves)
        alpha, surplus = alpha + length * moves, surplus + length * surplus_moves
        W = W + length * W_move
        run.iterations += 1
    return best


class _NewtonSystem:
    """Eliminates α and ξ row by row, which leaves a system in the weights alone."""

    def __init__(self, X: Matrix, alpha: Matrix, surplus: Matrix, mismatch: Matrix) -> None:
        self.X, self.alpha, self.surplus, self.mismatch = X, alpha, surplus, mismatch
        (n, d), k = X.shape, alpha.shape[1]
        self.theta = theta = alpha / surplus
        self.shares = theta / theta.sum(axis=1, keepdims=True)
        matrix, roots = np.zeros((k * d, k * d)), np.sqrt(theta * self.shares)
        for rows in spans(n, 2000):
            products = (roots[rows, :, None] * X[rows, None, :]).reshape(-1, k * d)
            matrix -= products.T @ products
        # A class's own block would cancel if it were left as a difference, so it is formed anew.
        others_share = self.shares @ (1 - np.eye(k))
        for own, weights in zip(spans(k * d, d), (theta * others_share).T, strict=True):
            matrix[own, own] = np.eye(d) + (X.T * weights) @ X
        self.factor = cholesky(matrix)

    def _centred(self, values: Matrix) -> Matrix:
        """Take out of each row the mean that keeps its Σα, starting from its weightiest class."""
        values = values - np.take_along_axis(values, self.theta.argmax(axis=1)[:, None], axis=1)
        return values - np.sum(self.shares * values, axis=1, keepdims=True)

    def step(self, aim: Matrix | float) -> tuple[Matrix, Matrix, Matrix]:
        """Return the changes in α, surplus and W that lead to α·surplus = aim."""
        X, push = self.X, aim / self.alpha - self.surplus
        right = self.mismatch - X.T @ (self.theta * self._centred(push))
        W_move = cholesky_solve(self.factor, right.T.ravel()).reshape(-1, X.shape[1]).T
        left = self._centred(push + X @ W_move)
        return self.theta * left, push - left, W_move


def _longest(alpha: Matrix, moves: Matrix, surplus: Matrix, surplus_moves: Matrix) -> float:
    return 1 / max(1.0, -(moves / alpha).min(), -(surplus_moves / surplus).min())


def _row_ascent(problem: CrammerSinger, run: Run) -> tuple[Matrix, Matrix]:
    (n, d), k = problem.X.shape, problem.is_own.shape[1]
    alpha, W = problem.is_own * problem.costs[:, None], np.zeros((d, k))
    norms, classes = np.maximum(squared_norms(problem.X), 1e-100), problem.is_own.argmax(axis=1)
    data = as_table(problem.X), *map(read_only, (classes, problem.costs, norms))
    random = np.random.default_rng(0)
    for _ in range(_MOST_ROUNDS):
        rows, row_gaps = np.arange(n), np.zeros(n)
        for number in range(_PASSES_A_ROUND):
            rows = random.permutation(rows)[: max(run.iterations_left(n), 0)]
            _visit_rows(*data, rows, alpha, W, row_gaps, np.empty(k), np.empty(k))
            run.iterations += len(rows)
            if number == 0:  # the rows' parts of the gap add up to it, as they were when visited
                rough_gap = row_gaps.sum() / (alpha[~problem.is_own].sum() or 1.0)
            rows = rows[row_gaps[rows] > 1e-3 * row_gaps.mean()]
        is_near = rough_gap <= 10 * run.tol
        if run.limit_reached() or (is_near and problem.estimated_gap(alpha, W) <= run.tol / 2):
            break
    return alpha, W


@compiled
def _visit_rows(
    X: Table, classes: Indices, costs: Vector, norms: Vector, rows: Indices, alpha: Matrix,
    W: Matrix, row_gaps: Vector, gradient: Vector, moved: Vector,
) -> None:  # fmt: skip
    """Give each row its best α: the projection of α + gradient / ‖x‖² onto its simplex.

    `gradient` and `moved` are room to work in.
    """
    k, is_sparse = W.shape[1], len(X.starts) > 0
    for i in rows:
        first = X.starts[i] if is_sparse else i * X.width
        last = X.starts[i + 1] if is_sparse else first + X.width
        for m in range(k):
            gradient[m] = m != classes[i]
        for entry in range(first, last):
            column, value = X.columns[entry] if is_sparse else entry - first, X.values[entry]
            for m in range(k):
                gradient[m] += value * W[column, m]
        top, row_gaps[i] = gradient[0], 0.0
        for m in range(k):
            top = max(top, gradient[m])
        for m in range(k):
            row_gaps[i] += alpha[i, m] * (top - gradient[m])
            moved[m] = alpha[i, m] + (gradient[m] - top) / norms[i]
        if row_gaps[i] == 0:
            continue
        level = _simplex_level(moved, costs[i])
        for m in range(k):
            change = max(moved[m] - level, 0.0) - alpha[i, m]
            if change != 0:
                alpha[i, m] += change
                for entry in range(first, last):
                    column = X.columns[entry] if is_sparse else entry - first
                    W[column, m] -= change * X.values[entry]


@reordered
def _simplex_level(values: Vector, amount: float) -> float:
    """Return the level above which the values add up to `amount` (Michelot, 1986)."""
    level, count = -np.inf, len(values) + 1
    while True:
        above, above_sum = 0, 0.0
        for value in values:
            if value > level:
                above, above_sum = above + 1, above_sum + value
        if not 0 < above < count:
            return level
        level, count = (above_sum - amount) / above, above
