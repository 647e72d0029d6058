"""The duality gap of the multiclass SVM of Crammer and Singer (2001), with a wₖ for each class.

    P = ½ Σₖ ‖wₖ‖² + Σᵢ Cᵢ maxₖ ([k ≠ yᵢ] + wₖ·xᵢ - w_yᵢ·xᵢ)
    D = Σᵢ Σ_{k ≠ yᵢ} αᵢₖ - ½ Σₖ ‖Σᵢ βᵢₖ xᵢ‖²

Each row spreads its cost Cᵢ over the classes as α ≥ 0, and βᵢₖ = Cᵢ[k = yᵢ] - αᵢₖ.

Two things can make P so large that any weights have a tiny gap. One is a few heavy rows, as in
`dilution.py`. The other is a tiny C: every row then pays nearly its whole cost whatever the weights
are, and with no intercept to fall back on, the weights alone still decide each class. So the gap is
also summed term by term, and held against what the ordinary rows' scores can change of P:

    P - D = ½ Σₖ ‖wₖ - Σᵢ βᵢₖ xᵢ‖² + Σᵢ Σₖ αᵢₖ (ξᵢ - shortfallᵢₖ).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qpsvm.certificate.dilution import shares_of
from qpsvm.certificate.gap import UNDILUTED_GAP, Certificate, Objective, relative_gap
from qpsvm.certificate.rounding import SUM_ERROR, gap_error
from qpsvm.kernels.mercer import BY_CONSTRUCTION
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Features, Matrix, Vector, squared_norms
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.stacks import largest_ordinary, ratio, total
from qpsvm.numerics.sums import precise_combination, precise_product
from qpsvm.problems.loss import Loss


@dataclass(frozen=True, eq=False)
class CrammerSinger:
    X: Features
    is_own: np.ndarray  # a row for each of X's, which is True at its class
    costs: Vector  # all positive

    def coef(self, alpha: Matrix) -> Matrix:
        """Return β from the other classes' α alone, so that a tiny one does not cancel."""
        others = np.where(self.is_own, 0.0, alpha)
        return self.is_own * others.sum(axis=1, keepdims=True) - others

    def shortfalls(self, scores: Matrix) -> Matrix:
        """Return by how much each class comes within 1 of the row's own. The own class has 0."""
        return ~self.is_own + (scores - scores[self.is_own][:, None])

    @cached_property
    def _decision_unit(self) -> float:
        """The margin's 1, or else the most that the ordinary rows can make a score."""
        sizes = self.costs, np.sqrt(squared_norms(self.X))
        costs, lengths = (np.minimum(each, largest_ordinary(each)) for each in sizes)
        return min(float(costs @ lengths * lengths.max()) or 1.0, 1.0)

    def estimated_gap(self, alpha: Matrix, W: Matrix) -> float:
        """Return the undiluted gap in plain float64, which tells a solver when to stop."""
        scores, mismatch = self.X @ W, W - self.X.T @ self.coef(alpha)
        return self._undiluted_gap(alpha, W, scores, 0 * scores, mismatch)

    def _undiluted_gap(
        self, alpha: Matrix, W: Matrix, scores: Matrix, errors: Matrix, mismatch: Matrix
    ) -> float:
        """Bound the sum above, given the scores' errors, as a share of the undiluted scale."""
        # Taking 1 from the own class leaves the others' tiny scores all their digits.
        gains = scores - self.is_own
        highest = gains + errors
        second, first = np.hsplit(np.sort(highest, axis=1)[:, -2:], 2)
        best_rival = np.where(highest == first, second, first)
        surplus = np.maximum(best_rival - (gains - errors), 0.0)
        gap = total((alpha * surplus).ravel()) + total(mismatch.ravel() ** 2) / 2

        slacks, squared_norm = self.shortfalls(scores).max(axis=1), total(W.ravel() ** 2)
        scale = squared_norm / 2 + float(self.costs @ slacks)
        row_alpha = (alpha * ~self.is_own).sum(axis=1)
        if shares := shares_of(Loss(self.costs), 1.0, row_alpha, slacks, squared_norm, scale):
            scale = min(scale, shares.undiluted_scale)
        return float(ratio(gap, scale * self._decision_unit))

    def certify(self, given: Matrix, W: Matrix) -> Certificate:
        """Return the certificate of α, and of the model whose weights are the columns of W."""
        X, k = self.X, given.shape[1]
        # Each row's α is scaled to sum to its cost. That is exact but for this share of each entry.
        alpha, alpha_error = np.maximum(given, 0.0), (k + 2) * UNIT_ROUNDOFF
        alpha += self.is_own * ~alpha.any(axis=1, keepdims=True)
        alpha *= (self.costs / alpha.sum(axis=1))[:, None]
        others = np.where(self.is_own, 0.0, alpha)
        coef = self.coef(others)

        products = [precise_product(X, w) for w in W.T]
        scores = np.column_stack([product.value for product in products])
        score_errors = np.column_stack([product.error for product in products])
        score_errors += 4 * UNIT_ROUNDOFF * (abs(scores) + self.is_own)
        shortfalls = self.shortfalls(scores)
        errors = ~self.is_own * (score_errors + score_errors[self.is_own][:, None])
        slacks, highest = shortfalls.max(axis=1), (shortfalls + errors).max(axis=1)
        lowest = (shortfalls - errors).max(axis=1)
        upper = total(W.ravel() ** 2) / 2 + total(self.costs * slacks)
        upper_error = total(self.costs * (highest - lowest)) + SUM_ERROR * upper

        sums = [precise_combination(X, np.flatnonzero(c), c[c != 0]) for c in coef.T]
        V, sizes = np.column_stack([part.value for part in sums]), abs(X).T @ abs(coef)
        V_error = 3 * alpha_error * sizes  # a row's own β is a rounded sum of k numbers too
        linear, norm = total(others.ravel()), total(V.ravel() ** 2) / 2
        lower_error = np.sum((abs(V) + V_error) * V_error) + SUM_ERROR * (linear + norm)
        lower_error += alpha_error * linear

        objective = Objective(upper, upper)
        gap = relative_gap(objective, linear - norm)
        repairs = abs(np.where(self.is_own, 0.0, given) - others).sum()
        residuals = {
            "dual_feasibility": ratio(float(repairs), linear),
            "primal_feasibility": 0.0,
            "complementarity": ratio(
                float(self.costs @ slacks - np.sum(others * shortfalls)), upper
            ),
            "stationarity": ratio(float(np.linalg.norm(W - V)), float(np.linalg.norm(sizes))),
            UNDILUTED_GAP: self._undiluted_gap(
                alpha, W, scores, score_errors, abs(W - V) + V_error
            ),
        }
        rounding = gap_error(objective, gap, upper_error, float(lower_error))
        return Certificate(upper, linear - norm, gap, rounding, residuals, BY_CONSTRUCTION)
