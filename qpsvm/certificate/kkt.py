"""The KKT conditions. A model (w, b) and multipliers α are optimal exactly when all four hold.

For the usual classifier, with the margin mᵢ = yᵢ(w·xᵢ + b), they are

    stationarity               w = Σ αᵢyᵢxᵢ
    dual feasibility           0 ≤ αᵢ ≤ C  and  Σ αᵢyᵢ = 0
    primal feasibility         mᵢ ≥ 1 - ξᵢ  and  ξᵢ ≥ 0
    complementary slackness    αᵢ(mᵢ - 1 + ξᵢ) = 0  and  (C - αᵢ)ξᵢ = 0

Each function here measures how far one of them is from holding, as a number with no unit.
`judge` in `assessment.py` puts them beside the duality gap, and all five must be within `tol`.

A row's *shortfall* is 1 - mᵢ, and its slack ξᵢ is the positive part of that. Other machines have
other shortfalls, such as y - f(x) - ε for the upper wall of a regression's tube.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.stacks import ratio, total
from qpsvm.problems.loss import Loss


def stationarity(w: Vector, w_from_alpha: Vector, term_sizes: float) -> float:
    """‖w - Σ αᵢyᵢxᵢ‖ / (‖w‖ + Σ αᵢ‖xᵢ‖). `term_sizes` is that last sum.

    A kernel model has no w of its own, since α defines it. So there this is always 0.
    """
    return ratio(float(np.linalg.norm(w - w_from_alpha)), float(np.linalg.norm(w)) + term_sizes)


def dual_feasibility(alpha: Vector, feasible: Vector) -> float:
    """Σ|αᵢ - α̂ᵢ| / Σ α̂ᵢ, where α̂ is a `feasible` point near α.

    To get α̂, clip α to [0, C], and then scale down the heavier class until Σ α̂ᵢyᵢ = 0.
    """
    return ratio(total(abs(alpha - feasible)), total(feasible))


def primal_feasibility(loss: Loss, shortfall: Vector, sizes: Any, error: Any = 0.0) -> float:
    """The largest 1 - mᵢ under a hard margin. A soft margin always holds, since ξ is fitted to it.

    Any other hard term, such as a user's constraint, is measured against its own size, and with
    its rounding `error` added. A hard margin's rounding is counted in the duality gap instead.
    """
    if not loss.has_hard:
        return 0.0
    misses = np.maximum(shortfall if loss.is_hard_margin else shortfall + error, 0.0)
    return float(ratio(misses, sizes)[loss.is_hard].max())


def complementarity(loss: Loss, alpha: Vector, shortfall: Vector, objective: float) -> float:
    """Σ [αᵢ(mᵢ - 1 + ξᵢ) + (C - αᵢ)ξᵢ] / P, where P is the primal objective.

    For a feasible α no product is negative, so none can hide another.
    """
    return ratio(total(slackness(loss, alpha, shortfall)), objective)


def slackness(loss: Loss, alpha: Vector, shortfall: Vector) -> Vector:
    """Return the two products of complementary slackness, added up for each row."""
    xi, surplus = np.maximum(shortfall, 0.0), np.maximum(-shortfall, 0.0)  # surplus is m - 1 + ξ
    if not (loss.has_ridge or loss.has_hard):
        C = loss.upper
        return alpha * surplus + (C - alpha) * xi

    # With another loss, C becomes the slope of the loss at ξ. See `problems/loss.py`.
    slope = loss.best_alpha(xi)
    # A hard term has no finite slope. Its condition is αᵢ·|shortfall| = 0, and 2α - α gives that.
    # A hard margin's model is first divided by its least margin, which leaves no ξ to count.
    if loss.has_hard:
        slope = np.where(loss.is_hard, alpha if loss.is_hard_margin else 2 * alpha, slope)
    return alpha * surplus + (slope - alpha) * (xi - loss.ridge * (slope + alpha) / 2)
