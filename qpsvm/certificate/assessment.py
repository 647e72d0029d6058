"""From anyone's answer to its certificate: make α feasible, evaluate the model, take the gap."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qpsvm.certificate import general, kkt, rounding
from qpsvm.certificate.dilution import undiluted_gap
from qpsvm.certificate.gap import (
    UNDILUTED_GAP,
    Certificate,
    primal_objective,
    relative_gap,
)
from qpsvm.certificate.nonconvexity import check_support, nonconvexity_bound
from qpsvm.certificate.rounding import Evaluation, Imbalance
from qpsvm.kernels.mercer import ASSUMED, KernelCheck
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Vector
from qpsvm.numerics.columns import UsedColumns, full_width
from qpsvm.numerics.stacks import choose, ratio
from qpsvm.numerics.sums import Sums
from qpsvm.pickling import Pickled
from qpsvm.problems.general.form import GeneralForm
from qpsvm.problems.primal import Offsets, for_each_term, sum_by_row
from qpsvm.problems.term_list import TermList


@dataclass(frozen=True, eq=False)
class Assessment(Pickled):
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
    is_feasible: bool = True  # False if it may miss a hard term, and cannot be scaled to meet it
    decision_error: Vector | float = math.inf  # a bound on the rounding of `decision`

    @property
    def upper_bound(self) -> float:
        """P bounds the optimum only if the model is feasible, and not just within `tol` of it."""
        return self.certificate.primal if self.is_feasible else math.inf

    @property
    def w(self) -> Vector | None:
        return full_width(self.narrow_w, self.columns)


# A diverged answer may overflow. Its figures are then infinite, and fail.
@np.errstate(all="ignore")
def assess(
    problem: TermList, alpha: Vector, b: float | None, w: Vector | None, tol: float
) -> Assessment:
    """Judge an answer that is on the user's rows."""
    if isinstance(terms := problem.with_all_terms, GeneralForm):
        return _assess_general(terms, alpha, b, w, tol)
    data, dual, check = problem.data, problem.dual, problem.check_kernel()
    feasible = dual.with_exact_coef(dual.constraints.nearest_feasible(alpha))
    imbalance = rounding.imbalance_of(dual, feasible)
    judge_model = partial(judge, problem, alpha, feasible, imbalance, b)
    if data.features is not None:
        w = data.narrow_w(w)
        return judge_model(rounding.evaluate_explicit(data, dual, feasible, imbalance, w))

    def judge_scores(scores: Sums, check: KernelCheck) -> Assessment:
        scores = rounding.with_asymmetry(scores, check.asymmetry, dual.coef(feasible))
        return judge_model(rounding.evaluate_kernel(dual, feasible, imbalance, scores))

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


def assess_model(
    problem: TermList, optimal_alpha: Vector, b: float | None, w: Vector | None, tol: float
) -> Assessment:
    """Judge a model that came with no α, by the bound of an α from elsewhere."""
    result = assess(problem, optimal_alpha, b, w, tol)
    # Every optimal model is complementary to every optimal α. That residual must stay: a hard
    # margin's P is that of the model divided by its least margin, so 2w would have no gap.
    residuals = dict(result.certificate.residuals)
    del residuals["dual_feasibility"], residuals["stationarity"]
    return replace(result, certificate=replace(result.certificate, residuals=residuals))


@np.errstate(all="ignore")
def assess_unrepaired(
    problem: TermList, alpha: Vector, b: float | None, w: Vector | None, scores: Vector
) -> Assessment:
    """Return P and D of these very numbers, to show someone's working. They prove nothing.

    `scores` are Σ βⱼ k(xⱼ, xᵢ) for each row, and are taken as exact. α need not be feasible.
    """
    data, dual, balanced = problem.data, problem.dual, Imbalance(0.0, 0.0)
    if data.features is None:
        model = rounding.evaluate_kernel(dual, alpha, balanced, Sums.exact(scores))
    else:
        model = rounding.evaluate_explicit(data, dual, alpha, balanced, data.narrow_w(w))
    result = judge(problem, alpha, alpha, balanced, b, model)
    # Shifting the targets changes D wherever Σβ is not zero.
    lower = result.certificate.dual + problem.target_shift * float(dual.sign @ alpha)
    return replace(result, certificate=replace(result.certificate, dual=lower))


def _assess_general(
    form: GeneralForm, given: Vector, b: float | None, w: Vector | None, tol: float
) -> Assessment:
    """`given` has an entry for every term: the machine's own, and then the constraints'."""
    data, n = form.data, form.n_training_rows
    alpha = form.dual.constraints.nearest_feasible(given)
    imbalance, changes = general.general_imbalance(form, alpha)
    if data.features is not None:
        v, error = general.combination(form, alpha, changes)
        if form.dual.curvature == 0:  # the dual needs ‖v‖∞ ≤ 1, and scaling α down gives that
            excess = max(1.0, float((abs(v) + error).max()) * (1 + 4 * UNIT_ROUNDOFF))
            alpha, v, error = alpha / excess, v / excess, error / excess
        model = general.evaluate_weights(form, alpha, v, error, w)
        result = judge(form, given, alpha, imbalance, b, model)
        assert model.w is not None
        decision = (data.features @ model.w)[:n] + result.offsets.b
        return replace(result, decision=decision, norm=float(np.linalg.norm(model.w)))

    coef, check = form.point_coef(alpha), form.check_kernel()
    if check.grounds == ASSUMED:
        check = check_support(form, alpha)
    for precise in (False, True):
        scores = general.point_scores(form, coef, precise)
        scores = rounding.with_asymmetry(scores, check.asymmetry, coef)
        model = general.evaluate_points(form, alpha, changes, scores)
        result = judge(form, given, alpha, imbalance, b, model)
        if not _rounding_decides(result.certificate, tol):
            break
    result = replace(result, decision=scores.value[:n] + result.offsets.b)
    return _charge_for_nonconvexity(form, result, check, tol)


def judge(
    problem: TermList,
    given: Vector,
    alpha: Vector,
    imbalance: Imbalance,
    b: float | Offsets | None,
    model: Evaluation,
) -> Assessment:
    """Here P and D meet. `alpha` is the feasible neighbour of the α that was `given`."""
    # The model gets its best offsets, unless it has its own. They give each term's shortfall.
    kept, norm = problem.kept, model.model_norm_squared
    offsets = b if isinstance(b, Offsets) else problem.best_offsets(model.scores.value[kept], b)
    decision = rounding.decision_values(model.scores, offsets.b, problem.dual.factor)
    every_shortfall = problem.primal.shortfalls(decision, offsets)

    # Rows of zero weight take no part from here on.
    terms, primal, dual = problem.dual.variables_of(kept), problem.kept_primal, problem.kept_dual
    shortfall, kept_alpha = every_shortfall[terms], alpha[terms]
    errors = for_each_term(decision.error[kept], len(terms))
    offset_term = primal.offset_term(offsets)

    # P comes from the declared primal, D from the dual, and the optimum lies between them.
    upper = primal_objective(primal.loss, norm.value, shortfall, offset_term)
    lower = dual.objective(kept_alpha, model.dual_norm_squared.value)
    gap = relative_gap(upper, lower)
    gap_error = rounding.gap_error(
        upper,
        gap,
        rounding.primal_error(primal.loss, norm, shortfall, errors, offset_term),
        rounding.dual_error(dual, kept_alpha, model.dual_norm_squared, imbalance, primal.margin),
    )

    # A small gap alone is not enough, so each KKT condition is measured too.
    sizes = problem.hard_term_size(upper.scale, norm.value**0.5) if dual.loss.has_hard else 1.0
    residuals = {
        "dual_feasibility": kkt.dual_feasibility(given, alpha),
        "primal_feasibility": kkt.primal_feasibility(dual.loss, shortfall, sizes, errors),
        "complementarity": kkt.complementarity(primal.loss, kept_alpha, shortfall, upper.scale),
        "stationarity": model.stationarity,
    }
    other_gaps = model.distance * model.distance / 2, imbalance.mass
    undiluted = undiluted_gap(
        dual, kept_alpha, shortfall, errors, norm.value, upper.scale, *other_gaps
    )
    if undiluted is not None:
        residuals[UNDILUTED_GAP] = undiluted

    lower = choose(np.isnan(lower), -math.inf, lower)
    grounds = problem.check_kernel().grounds
    certificate = Certificate(upper.objective, lower, gap, gap_error, residuals, grounds)
    is_feasible = primal.loss.is_hard_margin or residuals["primal_feasibility"] == 0
    return Assessment(
        alpha, model.w, offsets, decision.value, every_shortfall, norm.value**0.5, upper.scale,
        certificate, problem.data.columns, is_feasible, decision.error,
    )  # fmt: skip


def _rounding_decides(figures: Certificate, tol: float) -> bool:
    """Return whether a more precise evaluation could change the verdict, or the gap shown."""
    if figures.passes(tol):
        return False
    with_rounding = (
        figures.residuals.get(name, 0.0) for name in ("primal_feasibility", UNDILUTED_GAP)
    )
    if figures.gap <= tol < max(with_rounding):
        return True
    could_pass = figures.gap - figures.rounding <= tol < abs(figures.gap) + figures.rounding
    return could_pass or figures.rounding > max(tol, figures.gap) / 10


def _charge_for_nonconvexity(
    problem: TermList, result: Assessment, check: KernelCheck, tol: float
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
