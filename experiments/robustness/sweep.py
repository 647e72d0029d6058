"""Run every solver on small difficult problems, and judge each claim in 120-digit arithmetic.

python -m experiments.robustness.sweep
"""

from __future__ import annotations

from decimal import Decimal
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
from experiments.robustness.kinds import make, with_flat_intercept, with_outliers
from experiments.robustness.objectives import extended
from experiments.robustness.oracle import Optimum, Oracle
from experiments.robustness.report import SOLVERS, Result

HANG_SECONDS = 30


def truth_of(oracle: Oracle, optimum: Optimum) -> str:
    """Say what to expect. A problem is attainable if its optimum, rounded to float64, passes."""
    if optimum.margin == 0 or (oracle.has_rho and optimum.margin.is_infinite()):
        return "no model"
    point = optimum.rounded()
    passes = worst_figure(oracle, point, oracle.evaluate(point)) <= TOL
    return "attainable" if passes else "beyond float64"


def outcome_of(oracle: Oracle, optimum: Optimum, answer: Any) -> tuple[str, str]:
    """Judge a solution or an error, and give the figures that decided."""
    if isinstance(answer, qpsvm.NotSeparableError):
        proved = oracle.witness_margin(answer.witness)
        # The oracle's own rounding can make a distance of 0 this large.
        noise = Decimal("1e-50") * oracle.diagonal().max().sqrt()
        holds = max(optimum.margin, proved - noise) <= answer.margin_bound
        detail = f"margin {float(optimum.margin):.2g}, witness {float(proved):.2g}"
        return "refused" if holds else "false refusal", f"{detail}, bound {answer.margin_bound:.2g}"
    if isinstance(answer, qpsvm.TrivialSolutionError):
        norm = 1 / optimum.margin
        detail = f"‖w‖ {float(norm):.2g}, bound {answer.norm_bound:.2g}"
        return "refused" if norm <= answer.norm_bound else "false refusal", detail
    if isinstance(answer, Exception):
        return failure(answer)
    return verdict(oracle, answer, oracle.evaluate(point_of(answer)), optimum.objective)


@extended
def off_centre(oracle: Oracle, optimum: Optimum, solution: Any) -> str | None:
    """Say so if the answer's b is not the middle of the optimal ones, or its bounds miss that."""
    alpha = optimum.alpha
    exact = oracle.scores(
        (alpha * oracle.signs.reshape(alpha.shape)).reshape(len(alpha), -1).sum(1)
    )
    exact += optimum.b
    low, high = solution.decision_bounds(oracle.problem.X)
    if not ((low <= exact) & (exact <= high)).all():
        return "decision_bounds miss the exact optimum"
    drift = abs(solution.decision_function(oracle.problem.X) - exact.astype(float)).max()
    unit = np.ptp(oracle.problem.y)
    return f"f is {drift / unit:.2g} from that of the middle b" if drift > 1e-3 * unit > 0 else None


def trial(
    seed: int,
    solvers: list[tuple[str, str]],
    machine: str = "svc",
    most_rows: int = 40,
    outliers: bool = False,
) -> list[Result]:
    kind, problem = make(seed, most_rows, machine)
    if outliers := outliers and not problem.hard:
        kind, problem = with_outliers(seed, kind, problem)
    # Three shares no factor with the other cycles.
    is_flat = seed % 3 == 1 and problem.machine in ("svc", "svr") and problem.intercept
    if is_flat := is_flat and not (outliers or problem.hard):
        kind, problem = with_flat_intercept(seed, kind, problem)
    oracle = Oracle(problem)
    optimum = oracle.optimum()
    truth = truth_of(oracle, optimum)
    results = []
    for solver, form in solvers:
        answer, seconds = attempt(problem, solver, form=form, time_limit=HANG_SECONDS)
        outcome, detail = outcome_of(oracle, optimum, answer)
        if outcome == "certified" and outliers:
            true, best = oracle.evaluate(point_of(answer)), oracle.evaluate(optimum.rounded())
            if fault := hidden_error(oracle, true, best):
                outcome, detail = "false optimal", fault
        if outcome == "certified" and is_flat and (fault := off_centre(oracle, optimum, answer)):
            outcome, detail = "false certificate", fault
        if seconds >= HANG_SECONDS and outcome not in FAULTS:
            outcome = "overran"
        results.append(Result(seed, machine, kind, truth, solver, form, seconds, outcome, detail))
    return results


if __name__ == "__main__":
    report.run(trial, report.flags(__doc__, 2000, list(dict(SOLVERS))).parse_args())
