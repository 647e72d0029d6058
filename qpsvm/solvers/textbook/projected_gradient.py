"""Accelerated projected gradient on the dual: FISTA with backtracking (Beck and Teboulle, 2009).

    maximise  Σ αᵢ - ½ αᵀQα   subject to  0 ≤ αᵢ ≤ Cᵢ  and  Σ αᵢ yᵢ = 0,   where Qᵢⱼ = yᵢ yⱼ Kᵢⱼ

Each step goes up the gradient, from a point a little ahead of α, and is projected back onto the
constraints. The momentum starts again whenever it points downhill (O'Donoghue and Candès, 2015).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Vector

_LEAST_CURVATURE = 1e-100  # features that are all but zero must not make the step overflow


def projected_gradient(
    K_times: Callable[[Vector], Vector], trace: float, y: Vector, C: Vector, intercept: bool
) -> Iterator[Vector]:
    """Yield α after each step. `trace` is the sum of K's diagonal."""
    alpha, gradient = np.zeros(len(y)), np.ones(len(y))  # the gradient is 1 - Qα
    ahead, gradient_ahead, t = alpha, gradient, 1.0
    # L must reach the curvature along each step. Q's eigenvalues have the mean trace / n.
    L = max(trace / len(y), _LEAST_CURVATURE)
    while True:
        new = project(ahead + gradient_ahead / L, y, C, intercept)
        new_gradient = 1 - y * K_times(y * new)
        step = new - ahead
        if step @ (gradient_ahead - new_gradient) > L * (step @ step) and trace > L:
            L *= 2  # the step was too long, so try again with a shorter one
            continue

        if step @ (new - alpha) < 0:
            t = 1.0
        next_t = (1 + math.sqrt(1 + 4 * t * t)) / 2
        momentum = (t - 1) / next_t
        ahead = new + momentum * (new - alpha)
        gradient_ahead = new_gradient + momentum * (new_gradient - gradient)  # it is linear in α
        alpha, gradient, t = new, new_gradient, next_t
        yield alpha


def project(point: Vector, y: Vector, C: Vector, intercept: bool) -> Vector:
    """Return the feasible α nearest to a point. With no intercept there is only the box."""
    from scipy.optimize import brentq

    def clipped(multiplier: float) -> Vector:
        return np.clip(point - multiplier * y, 0.0, C)

    if not intercept:
        return clipped(0.0)
    # Σ αᵢyᵢ falls as the equality's multiplier rises, and at ±reach one class is all 0.
    reach = abs(point).max() or 1.0
    return clipped(brentq(lambda m: y @ clipped(m), -reach, reach, xtol=UNIT_ROUNDOFF * reach))
