"""The certificate for many small problems at once. It is the same `judge`, on wider arrays."""

from __future__ import annotations

from itertools import groupby

import numpy as np

from qpsvm.certificate import rounding
from qpsvm.certificate.assessment import Assessment, judge
from qpsvm.certificate.gap import UNDILUTED_GAP, Certificate
from qpsvm.kernels.mercer import BY_CONSTRUCTION
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Matrix, Vector
from qpsvm.numerics.stacks import total
from qpsvm.numerics.sums import Sums
from qpsvm.problems.primal import sum_by_row
from qpsvm.problems.stack import ProblemStack

_RESIDUALS = ("dual_feasibility", "primal_feasibility", "complementarity", "stationarity")
FIGURES = ("primal", "dual", "gap", "rounding", *_RESIDUALS, UNDILUTED_GAP)


@np.errstate(all="ignore")
def assess_stack(stack: ProblemStack, alpha: Matrix, tol: float) -> Assessment:
    """Judge an answer to each problem of a stack. Every figure is a vector.

    These are the steps of `assess` for a kernel that is valid by construction. An α that misses its
    equality is not repaired, and pays for that in `rounding`.
    """
    dual = stack.dual
    boxed = dual.with_exact_coef(np.clip(alpha, 0.0, dual.upper))
    imbalance = rounding.imbalance_of(dual, boxed)

    def judge_scores(scores: Sums) -> Assessment:
        model = rounding.evaluate_kernel(dual, boxed, imbalance, scores)
        return judge(stack, alpha, boxed, imbalance, stack.offsets_at(boxed, scores.value), model)

    scores = stack.data.gram.stacked_sums(stack.rows, dual.coef(boxed))
    if stack.data.features is not None:
        return judge_scores(_with_rounded_w(scores, boxed, np.sqrt(dual.gram.diagonal)))
    result = judge_scores(scores)
    # Where rounding alone keeps an answer from passing, double-double arithmetic may settle it.
    gap, error = abs(result.certificate.gap), result.certificate.rounding
    in_doubt = np.flatnonzero((gap <= tol) & (tol < gap + error))
    return judge_scores(_refined(stack, result, scores, in_doubt)) if len(in_doubt) else result


def _refined(stack: ProblemStack, result: Assessment, scores: Sums, problems: Indices) -> Sums:
    """Return the scores with precise ones for these problems. A chain's share one pass over K."""
    refined, coef = np.array(scores), stack.dual.coef(result.alpha)
    # A row that has α = 0, and is safely beyond its margin, has no share in the gap.
    is_near = ~(result.shortfall + 4 * scores.error.max(axis=0) < 0) & (stack.dual.upper > 0)
    matters = sum_by_row((result.alpha > 0) | is_near, len(coef))
    for _, members in groupby(problems.tolist(), lambda number: number // stack.chain_length):
        chain = list(members)
        rows = np.flatnonzero(matters[:, chain].any(axis=1))
        own = stack.rows[rows, chain[0]]
        sums = stack.data.gram.precise_sums_of_each(own, own, coef[np.ix_(rows, chain)])
        refined[:, rows[:, None], chain] = sums
    return Sums(*refined)


def _with_rounded_w(scores: Sums, alpha: Matrix, lengths: Matrix) -> Sums:
    """A linear model keeps w = Σ βᵢxᵢ as float64 adds it up, and the certificate is about that w.

    With m rows it is off by δ ≤ (m + 1)·u·Σ αᵢ‖xᵢ‖, which moves a score by at most δ‖x‖. Three
    times as much also covers ‖w‖², whose bound sums the scores' errors with the weights α.
    """
    distance = (len(alpha) + 1) * UNIT_ROUNDOFF * total(sum_by_row(alpha, len(lengths)) * lengths)
    return scores._replace(error=scores.error + 3 * distance * lengths)


def figures_of_each(stacked: Certificate) -> tuple[Matrix, Vector]:
    """Return a row of `FIGURES` for each problem, and each one's `Certificate.worst`."""
    by_name = {UNDILUTED_GAP: 0.0} | vars(stacked) | stacked.residuals
    table = np.array(np.broadcast_arrays(*(by_name[name] for name in FIGURES)))
    return table.T, np.maximum(abs(stacked.gap) + stacked.rounding, table[4:].max(axis=0))


def certificate_from(figures: Vector) -> Certificate:
    """Return the certificate that has these `FIGURES`."""
    P, D, gap, error, *sizes, undiluted = figures.tolist()
    residuals = dict(zip(_RESIDUALS, sizes, strict=True))
    residuals |= {UNDILUTED_GAP: undiluted} if undiluted else {}
    return Certificate(P, D, gap, error, residuals, BY_CONSTRUCTION)
