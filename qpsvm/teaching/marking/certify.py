"""`certify` for every answer, also one that is only w and b.

A lower bound needs an α. Where the answer has none, we solve the problem and use our own.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

from qpsvm.certificate.assessment import Assessment, assess
from qpsvm.certificate.gap import Certificate
from qpsvm.errors import NotCertifiedWarning
from qpsvm.io.models.saved import SavedModel
from qpsvm.numerics.arrays import Vector, positive
from qpsvm.numerics.threads import thread_pool
from qpsvm.pipeline import execute
from qpsvm.problems.answers import checked_answer, read_linear
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.results.solution import Solution
from qpsvm.solvers.run import new_run
from qpsvm.teaching.marking.model_answers import answer_to

# Our own gap counts against the answer, so it should take only this share of the tolerance.
_OWN_SHARE = 0.1
_LOOSEST_OWN_TOLERANCE = 1e-8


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
    problem, tol = as_problem(problem), positive(tol, "tol")
    return assess_answer(problem, alpha, b, w, tol, multipliers).certificate


def assess_answer(
    problem: BaseProblem, alpha: Any, b: Any, w: Any, tol: float, multipliers: Any = None
) -> Assessment:
    alpha, b, w = unpacked(problem, alpha, b, w)
    if alpha is not None:
        with thread_pool():
            return assess(problem, *checked_answer(problem, alpha, b, w, multipliers), tol)
    b, w = checked_primal_answer(problem, b, w)
    reference = reference_solution(problem, tol)
    result = assess_primal(reference, b, w, tol)
    warn_if_undecided(reference, result.certificate, tol, depth=4)
    return result


def unpacked(problem: BaseProblem, model: Any, b: Any, w: Any) -> tuple[Any, Any, Any]:
    """Return α, b and w from a model that may have no α. Any other answer is left as it is."""
    if isinstance(model, SavedModel):
        stored = answer_to(problem, model)
        alpha, own_b, own_w = stored.alpha, stored.b, stored.w
    elif not hasattr(model, "fit") or hasattr(model, "dual_coef_") or hasattr(model, "_answer_to"):
        return model, b, w
    elif hasattr(model, "coef_"):
        alpha, (own_b, own_w) = None, read_linear(problem, model)
    else:
        raise ValueError(
            f"this {type(model).__name__} has no dual_coef_ or coef_. Fit it first; of a pipeline "
            "or a search, give the SVM itself, and state the problem on the rows that it got"
        )
    return alpha, own_b if b is None else b, own_w if w is None else w


def checked_primal_answer(problem: BaseProblem, b: Any, w: Any) -> tuple[float | None, Vector]:
    """Return a user's b and w as floats of the right shapes, or say what is wrong."""
    if w is None:
        raise ValueError("an answer needs α or w")
    no_alpha = [0.0] * problem.stated.dual.n_rows
    _, b, w = checked_answer(problem, no_alpha, b, w)
    return b, w


def reference_solution(problem: BaseProblem, tol: float, seconds: float | None = None) -> Solution:
    """Solve well enough to judge other answers at `tol`, or for that many seconds."""
    return execute(problem, "auto", new_run(min(_OWN_SHARE * tol, _LOOSEST_OWN_TOLERANCE), seconds))


def assess_primal(reference: Solution, b: float | None, w: Vector, tol: float) -> Assessment:
    """Judge w and b against the dual bound of the reference's α."""
    with thread_pool():
        result = assess(reference.problem, reference.assessment.alpha, b, w, tol)
    # Every optimal model is complementary to every optimal α. That residual must stay: a hard
    # margin's P is that of the model divided by its least margin, so 2w would have no gap.
    residuals = dict(result.certificate.residuals)
    del residuals["dual_feasibility"], residuals["stationarity"]
    return replace(result, certificate=replace(result.certificate, residuals=residuals))


def warn_if_undecided(
    reference: Solution, certificate: Certificate, tol: float, depth: int = 3
) -> None:
    """Warn if an answer may have failed only because our own bound is loose."""
    if not certificate.passes(tol) and not reference.certificate.passes(tol):
        warnings.warn(
            f"the dual bound is itself certified only to {reference.certificate.worst:.2g}, "
            f"so even the optimum may fail at tol={tol:g}",
            NotCertifiedWarning,
            stacklevel=depth,
        )
