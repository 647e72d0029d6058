"""SMO by the maximal violating pair (Keerthi, Shevade, Bhattacharyya and Murthy, 2001).

    maximise  Σ αᵢ - ½ Σ αᵢ αⱼ yᵢ yⱼ Kᵢⱼ   subject to  0 ≤ αᵢ ≤ Cᵢ  and  Σ αᵢ yᵢ = 0

The equality lets no α move alone, so each step moves two: αᵢyᵢ rises by as much as αⱼyⱼ falls.
Along that line the objective is a parabola. The step goes to its top, or to the edge of the box.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from qpsvm.numerics.arrays import Matrix, Vector

_LEAST_CURVATURE = 1e-12  # two equal rows have none, and the step then ends at the box's edge


def maximal_violating_pair(K: Matrix, y: Vector, C: Vector) -> Iterator[Vector]:
    """Yield α after each step."""
    # With β = αy the equality is Σ β = 0, and the two classes differ only in their bounds.
    beta = np.zeros(len(y))
    lowest, highest = np.minimum(y * C, 0.0), np.maximum(y * C, 0.0)
    gradient = y.copy()  # of the objective in β, which is y - Kβ
    while True:
        # Of the β that can rise, i gains most. Of those that can fall, j loses least.
        i = np.argmax(np.where(beta < highest, gradient, -np.inf))
        j = np.argmin(np.where(beta > lowest, gradient, np.inf))
        violation = gradient[i] - gradient[j]
        if violation <= 0:  # no pair can raise the objective, which is what the KKT conditions say
            return

        curvature = max(K[i, i] + K[j, j] - 2 * K[i, j], _LEAST_CURVATURE)
        step = min(violation / curvature, highest[i] - beta[i], beta[j] - lowest[j])
        beta[i] += step
        beta[j] -= step
        gradient -= step * (K[i] - K[j])
        yield abs(beta)
