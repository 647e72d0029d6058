"""What it costs the certificate that a user's kernel is valid only up to rounding.

Weak duality needs a concave dual. Mercer's test proves that for K + diag(e), where e is what it
forgave. On K itself the dual may curve the wrong way in places, and have several local optima.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qpsvm.kernels.mercer import ASSUMED, TESTED, KernelCheck, check_rows, first_failure, row_sizes
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Vector
from qpsvm.problems.primal import sum_by_row
from qpsvm.problems.term_list import TermList

_SUPPORT_TEST_ROWS = 2000  # the test is cubic: at this size it costs about as much as the solve


def nonconvexity_bound(
    problem: TermList,
    check: KernelCheck,
    alpha: Vector,
    shortfall: Vector,
    scale: float,
    enough: float,
) -> float:
    """Return what to add to P - D, trying harder only if the first bound is above `enough`.

    With K + diag(e) in place of K, D falls by ½ Σ eᵢβᵢ² and P rises by no more. So Σ eᵢβᵢ² widens
    the bracket to that of a valid kernel within rounding of the user's.
    """
    bound = float(check.forgiven @ problem.point_coef(alpha) ** 2)
    if bound > enough and check.grounds == TESTED and not problem.declaration.is_general:
        bound = min(bound, _bound_by_margins(problem, alpha, shortfall, scale, check.forgiven))
    return bound


def check_support(problem: TermList, alpha: Vector) -> KernelCheck:
    """Test a kernel that is too large to test whole on its support rows, the free ones first.

    The other rows are assumed to need as much forgiving as the tested ones do on average.
    """
    data, dual = problem.data, problem.dual
    if len(support := np.flatnonzero(problem.point_coef(alpha))) == 0:
        return KernelCheck(ASSUMED)
    is_free = problem.point_coef(alpha * dual.constraints.is_free(alpha))[support] != 0
    shuffled = np.random.default_rng(0).random(len(support))
    rows = np.sort(support[np.argsort(shuffled - is_free)[:_SUPPORT_TEST_ROWS]])
    tested = check_rows(data.gram, rows, data.stored_resolution, dual.sums_to_zero)
    untested = np.setdiff1d(np.arange(data.n_rows), rows)
    for figures in (tested.forgiven, tested.asymmetry):
        figures[untested] = figures[rows].mean()
    return replace(tested, grounds=ASSUMED)


def _bound_by_margins(
    problem: TermList, alpha: Vector, shortfall: Vector, scale: float, forgiven: Vector
) -> float:
    """Bound how far above P the dual can go on K itself, or return infinity.

    Moving a variable off its bound costs the dual |shortfall| a unit. Over the variable's range
    that is at least as much as a curvature of 2|shortfall| / range would cost. If K plus those
    curvatures, and the ridge, is convex, then no better optimum is hidden.
    """
    data, dual = problem.data, problem.dual
    variables = dual.variables_of(data.kept)
    alpha, shortfall, upper = alpha[variables], shortfall[variables], dual.upper[variables]
    shortfall = shortfall - dual.ridge[variables] * alpha
    at_upper = (shortfall > 0) & np.isfinite(upper)
    # A classifier's optimum has Σα ≤ 2P, which gives even the hard margin a range.
    ranges = np.minimum(upper, 2 * scale) if dual.loss.is_hard_margin else upper
    needed = forgiven[dual.row[variables]]  # more curvature than this is never needed
    curvature = np.minimum(2 * abs(shortfall) / ranges, 2 * problem.variables_per_row * needed)
    # The variables of a row change its coefficient together, like springs in series.
    compliance = 1 / (curvature + dual.ridge[variables])
    K = data.gram.block(data.kept, data.kept)
    sizes = row_sizes(K)
    # Nothing is forgiven here, and the factorisation's own rounding is held against it.
    extra = 1 / sum_by_row(compliance, len(K)) - 8 * UNIT_ROUNDOFF * np.sqrt(len(K)) * sizes**2
    if first_failure((K + K.T) / 2, extra, sizes, dual.sums_to_zero) is not None:
        return np.inf
    return float(curvature @ np.where(at_upper, upper - alpha, alpha) ** 2)
