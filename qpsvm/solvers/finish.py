"""From a solver's answer to the best certified point: polish, back to the user's rows, certify."""

from __future__ import annotations

import numpy as np

from qpsvm.arrays import UNIT
from qpsvm.certificate import Assessment, assess
from qpsvm.solvers.polish import Polisher
from qpsvm.solvers.presolve import Reduced
from qpsvm.solvers.run import Answer, Run

# Multiples of the free rows' remaining error by which to push them beyond the margin. Rounding
# leaves some just inside, where each costs C times its error; outside it costs only α times.
_PADS = (0.0, 2.0, 8.0)
_WORTH_POLISHING = 1000  # free rows beyond which an exact solver's certified answer is left alone


def judged(problem: Reduced, answer: Answer, run: Run) -> Assessment:
    """Certify an answer that is on the user's rows."""
    with run.phase("certificate"):
        return assess(problem.source, answer.alpha, answer.b, answer.w, run.tol)


def better(first: Assessment | None, second: Assessment) -> Assessment:
    def rank(answer: Assessment) -> tuple[float, float]:
        return answer.certificate.worst, -answer.certificate.dual

    return second if first is None or rank(second) < rank(first) else first


def finish(problem: Reduced, answer: Answer, raw: Answer, run: Run) -> Assessment:
    """Return the polished point if it is certified, or else the best point seen."""
    unpolished = Answer(raw.alpha, None, raw.w)
    best = None
    n_free = np.count_nonzero((answer.alpha > 0) & (answer.alpha < problem.costs))
    if answer.scores is not None and answer.status == "converged" and n_free > _WORTH_POLISHING:
        best = judged(problem, unpolished, run)
        if best.certificate.passes(run.tol):
            return best
    raw_judged = best is not None

    with run.phase("polish"), np.errstate(all="ignore"):
        polisher, error = Polisher(problem, answer, run), 0.0
        for attempt, pad in enumerate((0.0, *_PADS)):
            try:
                polished = polisher.polish(pad * error, precise=attempt > 0)
            except np.linalg.LinAlgError:
                break
            if polished is None:
                break
            result = judged(problem, problem.expand(polished), run)
            if result.certificate.passes(run.tol):
                return result
            best = better(best, result)
            if not polisher.settled:
                break
            if pad == 0:
                free = (result.alpha > 0) & (result.alpha < problem.source.costs)
                error = abs(result.shortfall[free]).max(initial=0.0) + 4 * UNIT * (
                    1 + abs(result.b)
                )
    return (
        best if best is not None and raw_judged else better(best, judged(problem, unpolished, run))
    )
