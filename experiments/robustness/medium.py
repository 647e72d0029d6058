"""Solve difficult problems of 1,000 to 8,000 rows, and judge each claim in extended precision.

python -m experiments.robustness.medium

No exact optimum is known here, and none is needed: the true P and D of the returned point
bracket it. A problem counts as attainable unless the judge shows otherwise; see `truth_of`.
"""

from __future__ import annotations

import math
import time
from functools import partial
from typing import Any

import numpy as np

import qpsvm
from experiments.robustness import report
from experiments.robustness.claims import (
    FAULTS,
    TOL,
    attempt,
    failure,
    hidden_error,
    point_of,
    verdict,
    worst_figure,
)
from experiments.robustness.double_double import DoubleDouble
from experiments.robustness.kinds import make_medium, with_outliers
from experiments.robustness.objectives import Evaluation, Point
from experiments.robustness.report import Result

TIME_LIMIT = 10.0
# The time limit does not count the last certificate. A run may pass it by this many seconds,
# plus the time that the judge takes to evaluate the same point, which follows the machine's load.
ALLOWANCE_SECONDS = 2.0
WARM_SHARE = 0.25  # of the problems
WARM_ITERATIONS = 2000  # a count, not a time, so that a seed's start is always the same
UNIT_ROUNDOFF = 2.0**-53
# A point with a gap this many times its rounding floor was stopped by something else.
NEAR_FLOOR = 1000
# A refusal's bound must be below this share of ‖φ(x)‖. The manual promises 1e-7 for any kernel.
NEGLIGIBLE = 1e-6


def trial(
    seed: int,
    solvers: list[tuple[str, str]],
    machine: str = "svc",
    limit: float = TIME_LIMIT,
    outliers: bool = False,
) -> list[Result]:
    kind, problem = make_medium(seed, machine)
    if outliers := outliers and not problem.hard:
        mild_problem = with_outliers(seed, kind, problem, mild=True)[1]
        kind, problem = with_outliers(seed, kind, problem)
    start = warm_start(seed, problem, limit)
    kind = f"{len(problem.y)} rows, {type(problem.kernel).__name__}, {kind}"
    if start is not None:
        kind += " + warm start"
    results = []
    for solver, form in solvers:
        answer, seconds = attempt(problem, solver, form=form, time_limit=limit, warm_start=start)
        judge, began = DoubleDouble(problem), time.perf_counter()
        if isinstance(answer, Exception):
            truth, outcome, detail = judge_error(judge, answer)
            judging = time.perf_counter() - began
        else:
            point = point_of(answer)
            true = judge.evaluate(point)
            judging = time.perf_counter() - began
            outcome, detail = verdict(judge, answer, true, true.dual)
            truth = "attainable"
            if outcome == "certified" and outliers:
                # The model for mild outliers is a rival, which the judge evaluates on this problem.
                mild, _ = attempt(mild_problem, "auto", time_limit=limit)
                rival = true if isinstance(mild, Exception) else judge.evaluate(point_of(mild))
                if fault := hidden_error(judge, true, rival):
                    outcome, detail = "false optimal", fault
            if outcome == "not certified":
                floor = rounding_floor(judge, point, true)
                truth = truth_of(float(worst_figure(judge, point, true)), floor)
                detail += f", floor {floor:.2g}"
        if seconds > limit + ALLOWANCE_SECONDS + judging and outcome not in FAULTS:
            outcome = "overran"
        detail += f"; judged in {judging:.1f} s"
        results.append(Result(seed, machine, kind, truth, solver, form, seconds, outcome, detail))
    return results


def warm_start(seed: int, problem: Any, limit: float) -> Any:
    """Return None, a random α, or a solution, perhaps unfinished, for another C or ν."""
    rng = np.random.default_rng(seed)
    if rng.random() >= WARM_SHARE:
        return None
    n = len(problem.y)
    if problem.hard or rng.random() < 0.3:
        shape = (n, 2) if problem.variables_per_row == 2 else n
        return rng.random(shape) * 10 ** rng.uniform(-3, 3)
    if problem.machine in ("svc", "svr"):
        other = problem.replace(C=problem.C * 10 ** rng.uniform(-1, 1))
    else:
        other = problem.replace(nu=problem.nu * rng.uniform(0.5, 1))
    earlier, _ = attempt(other, "auto", max_iter=WARM_ITERATIONS, time_limit=limit)
    if isinstance(earlier, qpsvm.QPSVMError):
        return None
    if isinstance(earlier, Exception):
        raise earlier
    return earlier


def truth_of(worst: float, floor: float) -> str:
    """Excuse an uncertified point only if it truly fails, and rounding alone explains that.

    A run that stops far from the optimum proves nothing, so its problem counts as attainable.
    """
    excused = TOL < worst <= NEAR_FLOOR * floor and floor > TOL
    return "beyond float64" if excused else "attainable"


def rounding_floor(judge: DoubleDouble, point: Point, true: Evaluation) -> float:
    """Estimate the gap that is left by holding the model in float64, near this point.

    Each number of the model is off by about one unit roundoff, independently. That moves each
    decision value by some δᵢ, and a row that belongs on the margin pays for it: αᵢ δᵢ if it lands
    outside and (Cᵢ - αᵢ) δᵢ if inside. A solver can aim for the cheaper side, so that is counted.
    """
    problem, beta = judge.problem, judge.coefficients(point.alpha)
    if not 0 < float(true.scale) < math.inf:
        return 0.0
    is_second = judge.paired & (beta * judge.signs[:, 0] < 0)
    alpha, costs = abs(beta), judge.wall_costs[np.arange(len(beta)), 1 * is_second].astype(float)
    free = (alpha > 0) & (problem.squared | (alpha < costs))
    if point.w is None:
        squares = np.zeros(len(beta))
        for j in np.flatnonzero(free):  # a coefficient at its bound is exact
            squares += (beta[j] * judge.kernel_column(j)[0]) ** 2
        dual_loss = 0.0
    else:
        squares = judge.rows**2 @ point.w**2
        # The model keeps its own w, and D falls by ½‖w - Σ βᵢxᵢ‖² when β is rounded.
        centred = problem.intercept and problem.machine != "one-class" and free.any()
        rows = judge.rows[free] - (judge.rows[free].mean(axis=0) if centred else 0.0)
        dual_loss = ((UNIT_ROUNDOFF * beta[free, None] * rows) ** 2).sum() / 2
    delta = UNIT_ROUNDOFF * np.sqrt(squares + point.b**2)[free]
    alpha, costs = alpha[free], costs[free]

    if problem.squared:
        losses = np.minimum(costs * delta**2, alpha * delta)
    else:
        # The pinball loss has a cost on the other side of the margin too.
        beyond = 0.0
        if judge.paired and not judge.regression:
            beyond = judge.wall_costs[np.arange(len(beta)), 1 * ~is_second].astype(float)[free]
        losses = np.minimum(alpha + beyond, costs - alpha) * delta
    if judge.regression:  # a tube thinner than δ has no cheaper side
        epsilon = problem.epsilon if problem.machine == "svr" else point.epsilon
        dearer = costs * delta**2 if problem.squared else (costs - alpha) * delta
        losses = np.where(epsilon < delta, dearer, losses)
    return float(losses.sum() + dual_loss) / float(true.scale)


def judge_error(judge: DoubleDouble, error: Exception) -> tuple[str, str, str]:
    """Return the truth, outcome and figures for a refusal or a failure."""
    if isinstance(error, qpsvm.NotSeparableError):
        bound, proved = error.margin_bound, float(judge.witness_margin(error.witness))
        size = math.sqrt(judge.diagonal()[error.witness != 0].max())
        # The judge's 30 digits of a squared distance give 15 of the distance.
        holds = proved <= bound + (1e-50 if judge.linear else 1e-15) * size
        detail = f"witness {proved:.2g}, bound {bound:.2g}"
        if judge.hard_tube:  # its bound is on 1 / ‖w‖, which has the targets' unit in it
            bound *= np.ptp(judge.problem.y)
    elif isinstance(error, qpsvm.TrivialSolutionError):
        # The witness is feasible, so its ‖w‖ bounds the optimum's.
        bound, point = error.norm_bound, Point(error.witness, 0.0, rho=0.0)
        proved = math.sqrt(max(-2 * float(judge.evaluate(point).dual), 0.0))
        size = math.sqrt(judge.diagonal()[judge.counted].max()) * float(judge.total)
        holds = proved <= bound + 1e-15 * size
        detail = f"witness {proved:.2g}, bound {bound:.2g}"
    else:
        return "attainable", *failure(error)
    if not holds:
        return "attainable", "false refusal", detail
    return "no model" if bound <= NEGLIGIBLE * size else "attainable", "refused", detail


if __name__ == "__main__":
    parser = report.flags(__doc__, 240, ["auto"])
    parser.add_argument("--time-limit", type=float, default=TIME_LIMIT, help="seconds a solve")
    arguments = parser.parse_args()
    report.run(partial(trial, limit=arguments.time_limit), arguments)
