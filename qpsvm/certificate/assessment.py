"""From anyone's answer to its certificate: make α feasible, evaluate the model, take the gap."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from qpsvm.certificate import rounding
from qpsvm.certificate.dilution import gap_by_terms, shares_of
from qpsvm.certificate.gap import UNDILUTED_GAP, Certificate, primal, relative_gap
from qpsvm.certificate.nonconvexity import check_support, nonconvexity_bound
from qpsvm.certificate.rounding import Evaluation, Imbalance
from qpsvm.kernels.mercer import ASSUMED, KernelCheck
from qpsvm.numerics.arrays import Indices, Vector, as_vector, positive
from qpsvm.numerics.columns import UsedColumns, full_width
from qpsvm.numerics.stacks import choose, ratio, total
from qpsvm.numerics.sums import Sums
from qpsvm.numerics.threads import thread_pool
from qpsvm.problems.base import BaseProblem, Offsets, as_problem
from qpsvm.problems.dual import for_each_variable, sum_by_row
from qpsvm.problems.fitted import read_fitted
from qpsvm.problems.stack import ProblemStack


@dataclass(frozen=True, eq=False)
class Assessment:
    """A certificate together with the model that it is about."""

    alpha: Vector  # α̂, the nearest feasible α, with an entry for each variable of the dual
    narrow_w: Vector | None  # on `columns`
    offsets: Offsets
    decision: Vector  # f(xᵢ) for each row
    shortfall: Vector  # for each variable's constraint, such as 1 - yᵢ f(xᵢ)
    norm: float  # ‖w‖
    scale: float  # S, which the gap is relative to
    certificate: Certificate
    columns: UsedColumns | None = None  # those that the rows use, if most are unused

    @property
    def w(self) -> Vector | None:
        return full_width(self.narrow_w, self.columns)


def certify(
    problem: BaseProblem, alpha: Any, b: float | None = None, *, w: Any = None, tol: float = 1e-8
) -> Certificate:
    """Return the certificate of anyone's answer.

    Args:
        alpha: An entry for each row, or a fitted scikit-learn estimator of the same machine. For
            regression it is n × 2, with α and α*, or their difference β.
        b: The intercept; by default the best for the model. ρ and ε are always the best.
        w: The weights on explicit features; by default Σ βᵢ xᵢ.
        tol: Where rounding alone would decide whether it passes at `tol`, the kernel is evaluated
            again in double-double arithmetic.

    >>> import qpsvm
    >>> problem = qpsvm.Problem([[1.0], [-1.0]], [1, -1], C=2)
    >>> certify(problem, [0.5, 0.5]).passes(), certify(problem, [0.25, 0.25]).passes()
    (True, False)
    """
    problem = as_problem(problem)
    alpha, b, w = checked_answer(problem, alpha, b, w)
    with thread_pool():
        return assess(problem, alpha, b, w, positive(tol, "tol")).certificate


def checked_answer(
    problem: BaseProblem, alpha: Any, b: Any, w: Any
) -> tuple[Vector, float | None, Vector | None]:
    """Return a user's α, b and w as floats of the right shapes, or say what is wrong."""
    if hasattr(alpha, "_answer_to"):  # LinearSVC and LinearSVR
        alpha, fitted_w = alpha._answer_to(problem)
        w = fitted_w if w is None else w
    if hasattr(alpha, "dual_coef_"):
        alpha, intercept = read_fitted(problem, alpha)
        b = intercept if b is None else b
    alpha = as_alpha(problem, alpha, "alpha")
    if b is not None:
        b = float(as_vector(np.ravel(b), "b", 1)[0])
        if b != 0 and not problem.intercept:
            raise ValueError(f"this problem has no intercept, so b must be 0 or None, not {b:g}")
    if w is not None:
        if problem.data.features is None:
            raise ValueError("w is for the linear kernel and feature maps; give α and b alone")
        w = as_vector(w, "w", problem.data.features.shape[1])
    return alpha, b, w


def as_alpha(problem: BaseProblem, values: Any, name: str) -> Vector:
    """Return a value for each variable of the dual, from an α as users write it."""
    n = problem.data.n_rows
    if problem.variables_per_row == 1:
        return as_vector(values, name, n)
    if np.shape(values) == (n, 2):
        return as_vector(np.ravel(values), name, 2 * n)
    if np.size(values) != n:
        raise ValueError(
            f"{name} must be {n} × 2, with α and α* for each row, or their {n} differences; "
            f"but its shape is {np.shape(values)}"
        )
    return problem.dual.alpha_from_coef(as_vector(values, name, n))


@np.errstate(all="ignore")  # a wild answer may overflow; its figures are then infinite, and fail
def assess(
    problem: BaseProblem, alpha: Vector, b: float | None, w: Vector | None, tol: float
) -> Assessment:
    """Judge an answer that is on the user's rows."""
    data, dual, check = problem.data, problem.dual, problem.check_kernel()
    feasible = dual.with_exact_coef(dual.constraints.nearest_feasible(alpha))
    imbalance = rounding.imbalance_of(dual, feasible)
    judge = partial(_judge, problem, alpha, feasible, imbalance, b)
    if data.features is not None:
        return judge(rounding.evaluate_explicit(data, dual, feasible, imbalance, data.narrow_w(w)))

    def judge_scores(scores: Sums, check: KernelCheck) -> Assessment:
        scores = rounding.with_asymmetry(scores, check.asymmetry, dual.coef(feasible))
        return judge(rounding.evaluate_kernel(dual, feasible, imbalance, scores))

    scores = rounding.kernel_scores(data, dual, feasible)
    result = judge_scores(scores, check)
    if check.grounds == ASSUMED and result.certificate.gap <= tol:
        check = check_support(problem, feasible)
        result = judge_scores(scores, check)
    if _rounding_decides(result.certificate, tol):
        # A row that has α = 0, and is safely beyond its margin, has no share in the gap.
        matters = (feasible > 0) | ~(result.shortfall + 4 * scores.error.max() < 0)
        rows = np.flatnonzero(sum_by_row(matters, data.n_rows))
        result = judge_scores(rounding.refined_scores(data, dual, feasible, scores, rows), check)
    return _charge_for_nonconvexity(problem, result, check, tol)


@np.errstate(all="ignore")
def assess_stack(stack: ProblemStack, alpha: Vector) -> tuple[Vector, Vector, list[Certificate]]:
    """Judge an answer to each problem of a stack. Return α̂, the intercepts and the certificates.

    These are the steps of `assess` for a kernel that is valid by construction, in float64 alone.
    An α that misses its equality is not repaired, and pays for that in `rounding`.
    """
    dual = stack.dual
    boxed = np.clip(alpha, 0.0, dual.upper)
    imbalance = rounding.imbalance_of(dual, boxed)
    model = rounding.evaluate_kernel(dual, boxed, imbalance, rounding.stack_scores(stack, boxed))
    result = _judge(stack, alpha, boxed, imbalance, None, model)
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


def _judge(
    problem: BaseProblem,
    given: Vector,
    alpha: Vector,
    imbalance: Imbalance,
    b: float | None,
    model: Evaluation,
) -> Assessment:
    """Return P from the machine's own statement, D from its dual, and the KKT residuals."""
    kept, loss, norm = problem.kept, problem.loss, model.model_norm_squared
    offsets = problem.best_offsets(model.scores.value[kept], b)
    decision = rounding.decision_values(model.scores, offsets.b)
    shortfall, offset_term = problem.shortfalls(decision, offsets), problem.offset_term(offsets)

    # Rows of zero weight take no part from here on.
    variables, dual = problem.dual.variables_of(kept), problem.kept_dual
    counted, counted_alpha = shortfall[variables], alpha[variables]
    costs = for_each_variable(problem.costs[kept], len(variables))
    upper = primal(loss, costs, norm.value, counted, offset_term)
    lower = dual.objective(counted_alpha, model.dual_norm_squared.value)
    gap = relative_gap(upper, lower)

    errors = for_each_variable(decision.error[kept], len(variables))
    gap_error = rounding.gap_error(
        upper,
        gap,
        rounding.primal_error(loss, costs, norm, counted, errors, offset_term),
        rounding.dual_error(
            dual, counted_alpha, model.dual_norm_squared, imbalance, offsets.epsilon
        ),
    )
    complementarity = total(loss.slackness(counted_alpha, costs, counted))
    residuals = {
        "dual_feasibility": ratio(total(abs(given - alpha)), total(alpha)),
        # With a soft margin the slacks are derived from the model, so they are always feasible.
        "primal_feasibility": ratio(max(float(counted.max()), 0.0), 1.0) if problem.hard else 0.0,
        "complementarity": ratio(complementarity, upper.scale),
        "stationarity": model.stationarity,
    }
    if not problem.hard:
        shares = shares_of(dual, counted_alpha, counted, norm.value, upper.scale)
        if np.any(is_diluted := shares.undiluted_scale < upper.scale):
            # An imbalance in α is worth its mass for each unit that the offsets may yet move.
            absolute_gap = gap_by_terms(dual, counted_alpha, counted, errors)
            absolute_gap += model.distance * model.distance / 2 + imbalance.mass * shares.unit
            undiluted_gap = ratio(absolute_gap, shares.undiluted_scale)
            residuals[UNDILUTED_GAP] = choose(is_diluted, undiluted_gap, 0.0)
    lower = choose(np.isnan(lower), -math.inf, lower)
    grounds = problem.check_kernel().grounds
    certificate = Certificate(upper.objective, lower, gap, gap_error, residuals, grounds)
    return Assessment(
        alpha, model.w, offsets, decision.value, shortfall, norm.value**0.5, upper.scale,
        certificate, problem.data.columns,
    )  # fmt: skip


def dominant_rows(problem: BaseProblem, result: Assessment) -> Indices:
    """Return the rows that make up far more of S than a typical one does, the largest first."""
    dual = problem.kept_dual
    variables = problem.dual.variables_of(problem.kept)
    alpha, shortfall = result.alpha[variables], result.shortfall[variables]
    shares = shares_of(dual, alpha, shortfall, result.norm**2, result.scale)
    sizes = sum_by_row(shares.sizes, dual.n_rows)
    order = np.argsort(-sizes, kind="stable")
    # What is left of S once each row and those before it are taken out:
    left = np.append(np.cumsum(sizes[order][::-1])[-2::-1], 0.0)
    return problem.kept[order[: 1 + np.argmax(left <= shares.undiluted_scale)]]


def _rounding_decides(figures: Certificate, tol: float) -> bool:
    """Return whether a more precise evaluation could change the verdict, or the gap shown."""
    if figures.passes(tol):
        return False
    if figures.gap <= tol < figures.residuals.get(UNDILUTED_GAP, 0.0):
        return True
    could_pass = figures.gap - figures.rounding <= tol < abs(figures.gap) + figures.rounding
    return could_pass or figures.rounding > max(tol, figures.gap) / 10


def _charge_for_nonconvexity(
    problem: BaseProblem, result: Assessment, check: KernelCheck, tol: float
) -> Assessment:
    """Add to `rounding` what Mercer's test forgave in a user's kernel."""
    figures, scale = result.certificate, result.scale
    if len(check.forgiven) == 0 or not math.isfinite(figures.gap):
        return result
    # Only an answer that would otherwise pass is worth a second factorisation.
    room = (tol - abs(figures.gap) - figures.rounding) * scale if figures.passes(tol) else math.inf
    bound = nonconvexity_bound(problem, check, result.alpha, result.shortfall, scale, room)
    charged = replace(figures, rounding=figures.rounding + ratio(bound, scale))
    return replace(result, certificate=charged)
