"""How "auto" solves a large problem with explicit features.

Coordinate ascent is cheap for each pass, and may need very many. The interior-point method needs
few steps, each with a d × d factor. Where that factor is affordable, the ascent only finds the rows
near the margin, and the interior-point method solves for those.
"""

from __future__ import annotations

from qpsvm.problems.dual import Dual
from qpsvm.results.answer import Answer
from qpsvm.solvers.interior_point.screening import solve_near_margin
from qpsvm.solvers.linear.coordinate import coordinate_ascent
from qpsvm.solvers.run import Run

LOW_RANK_FEATURES = 1000  # above this, a d × d factor takes a tenth of a second a step
SCREENING_PASSES = 5  # about a tenth of the interior-point method's work on narrow rows
_STALLED_PASSES = 100  # a violation still above 1 by then, as at the start, means no progress


def is_low_rank(dual: Dual, run: Run) -> bool:
    if dual.features is None:
        return False
    n, d = dual.features.shape
    return d <= min(LOW_RANK_FEATURES, max(n, 100)) and run.fits(100 * d * d)


def is_stalled(passes: float, violation: float, _: int = 0) -> bool:
    """Coordinate ascent stalls on unscaled columns."""
    return passes >= (_STALLED_PASSES if violation > 1 else 10 * _STALLED_PASSES)


def solve_linear(dual: Dual, run: Run, start: Answer | None) -> Answer:
    if not is_low_rank(dual, run):
        return coordinate_ascent(dual, run, start, is_stalled)
    (n, d), entries = dual.features.shape, dual.features.size
    # Forming and factoring the d × d matrices costs about as much as the last two terms do.
    most_passes = SCREENING_PASSES + entries / n / 4 + d**3 / (10 * entries)

    def has_screened(passes: float, violation: float, n_free: int) -> bool:
        # On noisy data nearly every variable stays free, and more passes would rule out no row.
        is_hopeless = n_free > max(0.75 * dual.n_variables, 2 * d)
        return passes >= most_passes or is_hopeless or is_stalled(passes, violation)

    rough = coordinate_ascent(dual, run, start, has_screened)
    return rough if rough.converged or run.limit_reached() else solve_near_margin(dual, rough, run)
