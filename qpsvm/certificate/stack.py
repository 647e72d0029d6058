"""The certificate for many small problems at once. It is the same `judge`, on wider arrays."""

from __future__ import annotations

import numpy as np

from qpsvm.certificate import rounding
from qpsvm.certificate.assessment import judge
from qpsvm.certificate.gap import UNDILUTED_GAP, Certificate
from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.sums import Sums
from qpsvm.numerics.threads import for_each_problem
from qpsvm.problems.stack import ProblemStack


@np.errstate(all="ignore")
def assess_stack(stack: ProblemStack, alpha: Vector) -> tuple[Vector, Vector, list[Certificate]]:
    """Judge an answer to each problem of a stack. Return α̂, the intercepts and the certificates.

    These are the steps of `assess` for a kernel that is valid by construction, in float64 alone.
    An α that misses its equality is not repaired, and pays for that in `rounding`.
    """
    dual = stack.dual
    boxed = np.clip(alpha, 0.0, dual.upper)
    imbalance = rounding.imbalance_of(dual, boxed)
    model = rounding.evaluate_kernel(dual, boxed, imbalance, _scores(stack, boxed))
    result = judge(stack, alpha, boxed, imbalance, None, model)
    figures, names = result.certificate, list(result.certificate.residuals)
    table = np.broadcast_arrays(
        figures.primal, figures.dual, figures.gap, figures.rounding, *figures.residuals.values()
    )
    certificates = []
    for P, D, gap, error, *sizes in np.transpose(table).tolist():
        residuals = dict(zip(names, sizes, strict=True))
        if residuals.get(UNDILUTED_GAP) == 0:  # only others in the stack are diluted
            del residuals[UNDILUTED_GAP]
        certificates.append(Certificate(P, D, gap, error, residuals, figures.kernel_check))
    return boxed, np.asarray(result.offsets.b), certificates


def _scores(stack: ProblemStack, alpha: Vector) -> Sums:
    """Return `kernel_scores` for each problem of a stack. Its padding scores zero."""
    gram, coef, scores = stack.data.gram, stack.dual.coef(alpha), np.zeros((3, *alpha.T.shape))

    def score(number: int) -> None:
        rows, support = stack.members[number], coef[:, number].nonzero()[0]
        scores[:, number, : len(rows)] = gram.sums(rows, rows[support], coef[support, number])

    for_each_problem(score, range(len(stack.members)), len(alpha))
    return Sums(*(part.T for part in scores))
