"""Call a solver, and check what it claims against the true objectives."""

from __future__ import annotations

import math
import time
import traceback
import warnings
from decimal import Decimal
from typing import Any

import numpy as np
from numba.core import event

import qpsvm
from experiments.robustness.kinds import OUTLIERS
from experiments.robustness.objectives import Evaluation, Objectives, Point, exact, extended

TOL = 1e-8
# A gap of TOL leaves predictions open to about its square root. This is a hundred times that.
MOST_DRIFT = Decimal("0.01")
FAULTS = ("false optimal", "false certificate", "false refusal", "overran", "traceback")


def attempt(problem: Any, solver: str, **options: Any) -> tuple[Any, float]:
    """Return the solution or whatever was raised, and the seconds taken, less any compiling.

    A stray warning is raised too.
    """
    start, compiling = time.perf_counter(), event.TimingListener()
    with (
        warnings.catch_warnings(action="error"),
        event.install_listener("numba:compile", compiling),
    ):
        warnings.simplefilter("ignore", qpsvm.NotCertifiedWarning)
        try:
            answer = qpsvm.solve(problem, solver, tol=TOL, n_threads=1, **options)
        except Exception as error:
            answer = error
    return answer, time.perf_counter() - start - (compiling.duration if compiling.done else 0.0)


def failure(error: Exception) -> tuple[str, str]:
    """Return the outcome of an error that is no refusal, and where it was raised."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    detail = f"{type(error).__name__} in {place.name}, line {place.lineno}: {str(error)[:80]}"
    return "failed" if isinstance(error, qpsvm.SolverFailedError) else "traceback", detail


def point_of(solution: Any) -> Point:
    machine = solution.problem.machine
    rho = solution.rho if machine == "nu-svc" else None
    epsilon = solution.epsilon if machine == "nu-svr" else None
    return Point(solution.alpha, solution.b, solution.w, rho, epsilon)


@extended
def verdict(judge: Objectives, solution: Any, true: Evaluation, lower: Decimal) -> tuple[str, str]:
    """Return a solution's outcome and figures. `lower` is the best known bound on the optimum."""
    claimed = solution.certificate
    detail = (
        f"{solution.status}, gap {claimed.gap:.2g} ± {claimed.rounding:.1g}, "
        f"truly {float(true.gap):.2g}"
    )
    if not np.array_equal(solution.coef, judge.coefficients(solution.alpha)):
        return "false certificate", "coef does not match alpha"
    if solution.b != 0 and not judge.problem.intercept:
        return "false certificate", "b is not 0"

    if solution.status == "optimal":
        if true.primal.is_infinite():
            return "false optimal", detail
        if judge.hard_tube:  # there "optimal" means within the tube, and P near D, both to TOL
            lower = true.dual
            if _outside_tube(judge, true) > TOL:
                return "false optimal", f"{detail}, outside the tube"
        if true.scale == 0 and not judge.has_rho:
            lower = true.primal  # it is 0, and these objectives are never negative
        errors = true.primal - lower, Decimal(solution.objective) - true.primal
        if max(map(abs, errors)) > Decimal(TOL) * true.scale:
            return "false optimal", detail
    if math.isfinite(claimed.gap + claimed.rounding):
        error = abs(true.gap - Decimal(claimed.gap))
        # An infinite gap is no surprise where the rounding is said to exceed the objective.
        if error > claimed.rounding and (error.is_finite() or claimed.rounding < 1):
            return "false certificate", f"{detail}, off by {float(error):.2g}"
    return "certified" if solution.status == "optimal" else "not certified", detail


def _outside_tube(judge: Objectives, true: Evaluation) -> Decimal:
    """Return how far the worst row is outside the tube, as a share of the walls' size."""
    y, worst = judge.y[judge.counted], true.violations[judge.counted].max()
    size = (np.ptp(y) / 2 if judge.intercept else abs(y).max()) + Decimal(judge.problem.epsilon)
    return worst / size if worst > 0 else Decimal(0)


@extended
def hidden_error(judge: Objectives, true: Evaluation, rival: Evaluation) -> str | None:
    """Say how an answer misleads, if a better model predicts the ordinary rows otherwise.

    A common shift is left out, since b need not be unique. It still counts in which is better.
    """
    ordinary = np.flatnonzero(judge.counted[:-OUTLIERS])
    better = rival.decisions[ordinary]
    targets = judge.y[ordinary] if not judge.has_rho else better
    drift, size = np.ptp(true.decisions[ordinary] - better), max(np.ptp(better), np.ptp(targets))
    if rival.primal < true.primal and drift > MOST_DRIFT * size > 0:
        return f"the ordinary rows' predictions are off by {float(drift / size):.2g} of their range"
    return None


@extended
def worst_figure(judge: Objectives, point: Point, true: Evaluation) -> Decimal:
    """Return the largest of a point's true gap and the residuals that the gap does not bound.

    Those are the hard margin's, whose P is taken after rescaling the model. With a soft margin
    the model is feasible, and complementarity and ½‖w - Σ βᵢφ(xᵢ)‖² are terms of P - D.
    """
    if not judge.problem.hard or true.gap.is_infinite():
        return true.gap
    if judge.hard_tube:
        return max(abs(true.gap), _outside_tube(judge, true))
    infeasibility = true.violations[judge.counted].max()
    beyond_margin = np.maximum(-true.violations, 0)
    complementarity = exact(point.alpha) @ beyond_margin / true.primal
    return max(true.gap, infeasibility, complementarity)
