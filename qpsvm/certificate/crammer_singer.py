"""The duality gap of the multiclass SVM of Crammer and Singer (2001), with a wₖ for each class.

    P = ½ Σₖ ‖wₖ‖² + Σᵢ Cᵢ maxₖ ([k ≠ yᵢ] + wₖ·xᵢ - w_yᵢ·xᵢ)
    D = Σᵢ Σ_{k ≠ yᵢ} αᵢₖ - ½ Σₖ ‖Σᵢ βᵢₖ xᵢ‖²

Each row spreads its cost Cᵢ over the classes as α ≥ 0, and βᵢₖ = Cᵢ[k = yᵢ] - αᵢₖ.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from qpsvm.certificate.gap import Certificate, Objective, relative_gap
from qpsvm.certificate.rounding import SUM_ERROR, gap_error
from qpsvm.kernels.mercer import BY_CONSTRUCTION
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Features, Matrix, Vector
from qpsvm.numerics.stacks import ratio, total
from qpsvm.numerics.sums import precise_combination, precise_product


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

    def estimated_gap(self, alpha: Matrix, W: Matrix) -> float:
        """Return the gap in plain float64, which tells a solver when to stop."""
        upper = np.sum(W * W) / 2 + self.costs @ self.shortfalls(self.X @ W).max(axis=1)
        lower = alpha[~self.is_own].sum() - np.sum((self.X.T @ self.coef(alpha)) ** 2) / 2
        return float(ratio(upper - lower, upper))

    def certify(self, given: Matrix, W: Matrix) -> Certificate:
        """Return the certificate of α, and of the model whose weights are the columns of W."""
        X, k = self.X, given.shape[1]
        others = np.where(self.is_own, 0.0, np.maximum(given, 0.0))
        spent = others.sum(axis=1) * (1 + 4 * k * UNIT_ROUNDOFF)
        others *= (self.costs / np.maximum(spent, self.costs))[:, None]
        coef = self.coef(others)

        products = [precise_product(X, w) for w in W.T]
        scores = np.column_stack([product.value for product in products])
        score_errors = np.column_stack([product.error for product in products])
        score_errors += 4 * UNIT_ROUNDOFF * (abs(scores) + 1)
        shortfalls = self.shortfalls(scores)
        errors = ~self.is_own * (score_errors + score_errors[self.is_own][:, None])
        slacks, highest = shortfalls.max(axis=1), (shortfalls + errors).max(axis=1)
        lowest = (shortfalls - errors).max(axis=1)
        upper = total(W.ravel() ** 2) / 2 + total(self.costs * slacks)
        upper_error = total(self.costs * (highest - lowest)) + SUM_ERROR * upper

        sums = [precise_combination(X, np.flatnonzero(c), c[c != 0]) for c in coef.T]
        V, sizes = np.column_stack([part.value for part in sums]), abs(X).T @ abs(coef)
        V_error = (k + 4) * UNIT_ROUNDOFF * sizes  # a row's own β is a rounded sum of k numbers
        linear, norm = total(others.ravel()), total(V.ravel() ** 2) / 2
        lower_error = np.sum((abs(V) + V_error) * V_error) + SUM_ERROR * (linear + norm)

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
        }
        rounding = gap_error(objective, gap, upper_error, float(lower_error))
        return Certificate(upper, linear - norm, gap, rounding, residuals, BY_CONSTRUCTION)
