"""From a solver's answer to the best certified point: polish, back to the user's rows, certify."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qpsvm.certificate.assessment import Assessment, assess
from qpsvm.certificate.gap import estimated_gap
from qpsvm.numerics.arrays import UNIT_ROUNDOFF
from qpsvm.problems.dual import Dual
from qpsvm.problems.general.dual import GeneralDual
from qpsvm.results.answer import Answer, Origin
from qpsvm.solvers.decomposition.working_set import FEW_FREE
from qpsvm.solvers.general.polish import polished_points
from qpsvm.solvers.polish.active_set import Polisher
from qpsvm.solvers.presolve import Presolved
from qpsvm.solvers.run import Run

# Rounding leaves some free rows a hair inside the margin, where each costs C times its error.
# Outside it costs only α times. So the polish may aim for y·f = 1 + clearance, with the clearance
# at these multiples of the error that remains.
_CLEARANCES = (2.0, 8.0)
_TOO_FAR = 0.5  # from a gap above this the polish would do the solving, not the user's function


def finish(presolved: Presolved, answer: Answer, raw: Answer, polish: bool, run: Run) -> Assessment:
    """Return the first certified point, polished if possible, or else the best point seen.

    `answer` is on the presolved rows, and `raw` is the same on the user's.
    """
    if not polish:
        return _certify(presolved, raw, run)
    unpolished = Answer(raw.alpha, None, raw.w)  # with the best b, in place of the solver's
    if answer.limit and run.limit_reached():
        feasible = presolved.problem.dual.constraints.nearest_feasible(raw.alpha)
        return _certify(presolved, Answer(feasible, None, raw.w), run)
    best = None
    for result in _candidates(presolved, answer, unpolished, run):
        best = result if best is None or is_better(result, best) else best
        # An equality can hold only to rounding, so a general problem's answer need not clear it.
        is_feasible = result.is_feasible or isinstance(presolved.dual, GeneralDual)
        if result.certificate.passes(run.tol) and is_feasible:
            return result
    assert best is not None
    return best


def is_better(first: Assessment, second: Assessment) -> bool:
    """Return whether `first` is nearer to being certified or, if as near, has the higher dual."""
    ranks = [(result.certificate.worst, -result.certificate.dual) for result in (first, second)]
    return ranks[0] < ranks[1]


def _certify(presolved: Presolved, answer: Answer, run: Run) -> Assessment:
    with run.phase("certificate"):
        return assess(presolved.problem, answer.alpha, answer.b, answer.w, run.tol)


def _candidates(
    presolved: Presolved, answer: Answer, unpolished: Answer, run: Run
) -> Iterator[Assessment]:
    """Yield the points worth certifying, the most promising first."""
    n_free = int(presolved.dual.constraints.is_free(answer.alpha).sum())
    is_converged = answer.origin is Origin.WORKING_SET and answer.converged
    # Only the polish turns a w that cancels into an exact zero.
    is_exact = (
        answer.at_rounding_level and np.ptp(answer.scores) > 1e-9 * presolved.dual.target_scale
    )
    if is_converged and (is_exact or n_free > FEW_FREE):
        yield _certify(presolved, unpolished, run)
        yield from _polished(presolved, answer, run)
    elif answer.origin is Origin.USER:
        as_given = _certify(presolved, unpolished, run)
        if as_given.certificate.gap <= _TOO_FAR:
            yield from _polished(presolved, answer, run)
        yield as_given
    elif n_free > FEW_FREE and _is_far(presolved.dual, answer):
        yield _certify(presolved, unpolished, run)
    else:
        yield from _polished(presolved, answer, run)
        yield _certify(presolved, unpolished, run)


def _is_far(dual: Dual, answer: Answer) -> bool:
    """Return whether the solver's own scores show it too far away for a polish to help."""
    gave_up = answer.origin is Origin.WORKING_SET and not answer.converged
    return (
        gave_up
        and not isinstance(dual, GeneralDual)
        and estimated_gap(dual, answer.alpha, answer.scores) > _TOO_FAR
    )


def _polished(presolved: Presolved, answer: Answer, run: Run) -> Iterator[Assessment]:
    """Polish, and refine while the free variables' error falls. Then allow for what is left."""
    if isinstance(presolved.dual, GeneralDual):
        for polished in polished_points(presolved.dual, answer, run):
            on_users_rows = presolved.to_user(polished)
            # A term that hardly depends on b makes the best b a poor one, so both are tried.
            for b in (None, on_users_rows.b):
                yield _certify(presolved, replace(on_users_rows, b=b), run)
        return
    with run.phase("polish"):
        polisher = Polisher(presolved.dual, answer, run)
        point = polisher.polish()
    error, error_is_falling, clearances = math.inf, True, list(_CLEARANCES)
    while point is not None:
        yield (result := _certify(presolved, presolved.to_user(point), run))
        if not polisher.settled or not clearances or run.seconds_left <= 0:
            return
        if error_is_falling:
            remaining = _error_on_free_variables(presolved, result, polisher.scale)
            error, error_is_falling = remaining, remaining < error / 4
        clearance = 0.0 if error_is_falling else clearances.pop(0) * error
        with run.phase("polish"):
            point = polisher.polish(clearance, presolved.precise_scores(polisher.alpha, polisher.w))


def _error_on_free_variables(presolved: Presolved, result: Assessment, scale: float) -> float:
    """Return how far the free variables are from their KKT condition, b's rounding included."""
    dual = presolved.problem.dual
    free = dual.constraints.is_free(result.alpha)
    misses = result.shortfall[free] - dual.ridge[free] * result.alpha[free]
    error = float(abs(misses).max(initial=0.0))
    if not result.is_feasible:  # a hard tube must be cleared by the certificate's rounding too
        miss = result.certificate.residuals["primal_feasibility"]
        error = max(error, miss * presolved.problem.hard_term_size(result.scale, result.norm))
    return error + 4 * UNIT_ROUNDOFF * (scale + abs(result.offsets.b))
