"""The certificate for many small problems at once. It is the same `judge`, on wider arrays."""

from __future__ import annotations

import numpy as np

from qpsvm.certificate import rounding
from qpsvm.certificate.assessment import Assessment, judge
from qpsvm.certificate.gap import UNDILUTED_GAP, Certificate
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Matrix, Vector
from qpsvm.numerics.stacks import total
from qpsvm.numerics.sums import Sums
from qpsvm.problems.stack import ProblemStack


@np.errstate(all="ignore")
def assess_stack(stack: ProblemStack, alpha: Matrix) -> Assessment:
    """Judge an answer to each problem of a stack. Every figure is a vector.

    These are the steps of `assess` for a kernel that is valid by construction, in float64 alone.
    An α that misses its equality is not repaired, and pays for that in `rounding`.
    """
    dual = stack.dual
    boxed = np.clip(alpha, 0.0, dual.upper)
    imbalance = rounding.imbalance_of(dual, boxed)
    scores = stack.data.gram.stacked_sums(stack.rows, dual.coef(boxed))
    if stack.data.features is not None:
        scores = _with_rounded_w(scores, boxed, np.sqrt(dual.gram.diagonal))
    model = rounding.evaluate_kernel(dual, boxed, imbalance, scores)
    return judge(stack, alpha, boxed, imbalance, stack.offsets_at(boxed, scores.value), model)


def _with_rounded_w(scores: Sums, alpha: Matrix, lengths: Matrix) -> Sums:
    """A linear model keeps w = Σ βᵢxᵢ as float64 adds it up, and the certificate is about that w.

    With m rows it is off by δ ≤ (m + 1)·u·Σ αᵢ‖xᵢ‖, which moves a score by at most δ‖x‖. Three
    times as much also covers ‖w‖², whose bound sums the scores' errors with the weights α.
    """
    distance = (len(alpha) + 1) * UNIT_ROUNDOFF * total(alpha * lengths)
    return scores._replace(error=scores.error + 3 * distance * lengths)


def worst_of_each(figures: Certificate) -> Vector:
    """Return `Certificate.worst` for each problem."""
    parts = abs(figures.gap) + figures.rounding, *figures.residuals.values()
    return np.max(np.broadcast_arrays(*parts), axis=0)


def certificate_of_each(figures: Certificate) -> list[Certificate]:
    names, certificates = list(figures.residuals), []
    table = np.broadcast_arrays(
        figures.primal, figures.dual, figures.gap, figures.rounding, *figures.residuals.values()
    )
    for P, D, gap, error, *sizes in np.transpose(table).tolist():
        residuals = dict(zip(names, sizes, strict=True))
        if residuals.get(UNDILUTED_GAP) == 0:  # only others in the stack are diluted
            del residuals[UNDILUTED_GAP]
        certificates.append(Certificate(P, D, gap, error, residuals, figures.kernel_check))
    return certificates
