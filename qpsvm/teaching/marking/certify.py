"""`certify`: the certificate of anyone's answer."""

from __future__ import annotations

from typing import Any

from qpsvm.certificate.gap import Certificate
from qpsvm.numerics.arrays import positive
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.results.as_answer import as_answer
from qpsvm.teaching.marking.optimum import Optimum


def certify(
    problem: BaseProblem,
    alpha: Any = None,
    b: float | None = None,
    *,
    w: Any = None,
    tol: float = 1e-8,
    multipliers: Any = None,
) -> Certificate:
    """Return the certificate of anyone's answer.

    Args:
        problem: Any machine.
        alpha: An entry for each row. For regression or the pinball loss it is n × 2, with α and α*,
            or their difference. It may also be a fitted estimator, ours or scikit-learn's, or a
            model from `load`. With None, or a model that keeps no α, w is judged against the dual
            bound of our own α. That takes a solve, and may raise as `solve` does.
        b: The intercept; by default the best for the model. ρ and ε are always the best.
        w: The weights, for the linear kernel and feature maps only; by default Σ βᵢ xᵢ.
        tol: Where rounding alone would decide whether it passes at `tol`, the kernel is evaluated
            again in double-double arithmetic.
        multipliers: With `alpha`, for a problem with constraints: as in `Solution.multipliers`.

    Returns:
        A `Certificate`. Without α it has no residuals for dual feasibility and stationarity.

    >>> import qpsvm
    >>> problem = qpsvm.Problem([[1.0], [-1.0]], [1, -1], C=2)
    >>> certify(problem, [0.5, 0.5]).passes(), certify(problem, [0.25, 0.25]).passes()
    (True, False)
    >>> certify(problem, w=[1], b=0).passes(), certify(problem, w=[2], b=0).passes()
    (True, False)
    """
    optimum = Optimum(as_problem(problem), positive(tol, "tol"))
    answer = as_answer(optimum.problem, alpha, b, w, multipliers)
    certificate = optimum.assess(answer).certificate
    optimum.warn_if_undecided(answer, certificate)
    return certificate
