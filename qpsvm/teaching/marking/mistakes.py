"""The mistakes that people usually make, from stating the problem to reading off b.

Each guess comes with the answer that results from undoing it: other numbers, or the same numbers
as the answer to another problem. A guess is offered only if that answer is right, and if the
answer's own few digits do not explain it as well.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qpsvm.certificate.assessment import assess
from qpsvm.errors import QPSVMError
from qpsvm.kernels.definitions import RBF, Linear, Polynomial
from qpsvm.numerics.arrays import dense
from qpsvm.problems.notation import Notation
from qpsvm.problems.primal import for_each_term
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION
from qpsvm.teaching.marking.submission import USUAL_ACCURACY, Submission, raw_scores

_CLEAR_GAIN = 10  # undoing a mistake shrinks the answer's error at least so many times
_MOST_ROWS_SOLVED = 2000  # on more, no other problem is solved just to test a guess
_MOST_ENTRIES = 10**7  # of a table that is standardised just to test a guess
_NEGLIGIBLE_SHARE = 1e-2  # of the largest α: a person would take a smaller one for zero
_SEARCHED_COSTS = 1e-4, 1e4  # the range in which the C of a line is looked for


class Mistake(NamedTuple):
    name: str  # a few words, for a table
    sentence: str
    undone: Submission
    magnification: float = 1.0  # of the answer's rounding, by undoing the mistake


def common_mistakes(answer: Submission) -> list[Mistake]:
    """Return the usual mistakes that account in full for a wrong answer."""
    if answer.error <= USUAL_ACCURACY or answer.is_off_by_its_last_digit():
        return []
    if answer.alpha is not None and not answer.alpha.any():
        return []
    if signed := _signed_alpha(answer):  # LIBSVM's users often make a second mistake too
        if _makes_right(signed, answer):
            return [signed]
        others = common_mistakes(signed.undone)
        return [signed, *others] if others else []
    # Several guesses may fit, so the simplest come first.
    for guesses in (_misread_results, _misstated_problems, _other_costs):
        for guess in guesses(answer):
            if _makes_right(guess, answer):
                return [guess]
    return []


def _makes_right(guess: Mistake, answer: Submission) -> bool:
    undone, allowed = guess.undone, min(USUAL_ACCURACY, answer.error / _CLEAR_GAIN)
    try:
        if answer.problem.data.n_rows > _MOST_ROWS_SOLVED and undone.optimum is not answer.optimum:
            return undone.alpha is not None and undone.assessment.certificate.worst <= allowed**2
        if undone.error <= allowed:
            return True
    except QPSVMError:  # the other problem has no optimum
        return False
    # A short answer stays short when it is undone. One decimal would fit too many guesses.
    decimals = max(answer.written_decimals(), default=0)
    last_digit = guess.magnification * 10.0**-decimals
    if decimals < 2 or not (answer.optimum.is_known and undone.is_within(last_digit)):
        return False
    return answer.largest_difference >= _CLEAR_GAIN * max(undone.largest_difference, last_digit / 2)


def _signed_alpha(answer: Submission) -> Mistake | None:
    alpha, problem = answer.alpha, answer.problem
    if alpha is None or problem.task is not CLASSIFICATION or problem.variables_per_row > 1:
        return None
    used = abs(alpha) > _NEGLIGIBLE_SHARE * abs(alpha).max()
    if (alpha[used] > 0).all() or np.ptp(np.sign(alpha * problem.y)[used]) > 0:
        return None
    sentence = (
        "These look like y·α, not α: their signs follow the labels. scikit-learn's dual_coef_ "
        "and LIBSVM's coefficients are y·α. Take their absolute values."
    )
    return Mistake("y·α for α", sentence, replace(answer, alpha=abs(alpha)))


def _misread_results(answer: Submission) -> Iterator[Mistake]:
    """Yield guesses in which the right problem was solved."""
    yield from _signs(answer)
    yield from _scales(answer)
    if answer.b is not None:
        yield from _b_from_all_support_vectors(answer, answer.b)


def _signs(answer: Submission) -> Iterator[Mistake]:
    problem, is_classifier = answer.problem, answer.problem.task is CLASSIFICATION
    if answer.b:
        name = "sign of b"
        sentence = (
            f"b has the wrong sign: it should be {-answer.b:.6g}. Here f(x) = w·x + b; LIBSVM's "
            "rho and some solvers' multiplier of the equality are -b."
        )
        if is_classifier and answer.w is None:
            name = "sign of b, or swapped labels"
            sentence += " Or the labels are swapped, which changes the sign of b and leaves α."
        yield Mistake(name, sentence, answer.scaled(b=-1))
    if is_classifier and answer.w is not None:
        positive = np.unique(problem.labels)[1]
        sentence = f"The labels are swapped: here class {positive} is +1. Negate w and b."
        yield Mistake("swapped labels", sentence, answer.scaled(w=-1, b=-1))
    if problem.task is REGRESSION and answer.alpha is not None:
        swapped = replace(answer, alpha=problem.shaped(answer.alpha)[:, ::-1].ravel())
        sentence = "α and α* are swapped. Here α is for y above the tube, and β = α - α*."
        yield Mistake("α and α* swapped", sentence, swapped)


def _scales(answer: Submission) -> Iterator[Mistake]:
    problem, alpha, w = answer.problem, answer.alpha, answer.w
    if alpha is not None and problem.declaration.is_scale_free and alpha.sum() > 0:
        # Without targets the dual can be scaled at will, and each source does so in its own way.
        factor = float(abs(problem.dual.constraints.totals).sum() / alpha.sum())
        others = "Schölkopf's paper has Σ αᵢ = 1"
        if problem.declaration.has_offset("rho"):
            others = "Schölkopf's paper has Σ αᵢ = ν, and LIBSVM divides α by ρ"
        sentence = f"α is on another scale: multiply it by {factor:.6g}. Here Σ αᵢ = νW; {others}."
        undone = answer.scaled(alpha=factor, w=factor, b=factor)
        yield Mistake("α rescaled", sentence, undone, factor)
    if alpha is not None and not any(problem.dual.totals):
        for factor, word in ((0.5, "twice"), (2.0, "half")):
            sentence = f"α is {word} the optimum: check the ½ in front of the quadratic term."
            for undone in _with_alpha_scaled(answer, factor):
                yield Mistake("missing ½", sentence, undone, max(factor, 1))
    if alpha is not None and 1 != (C := problem.parameters.get("C", 1)) < math.inf:
        sentence = f"α was divided by C: multiply it by {C:g}. Here α lies between 0 and C, not 1."
        for undone in _with_alpha_scaled(answer, C):
            yield Mistake("α/C for α", sentence, undone, C)
    if w is not None and w.any() and problem.task is not REGRESSION and answer.optimum.is_known:
        factor = answer.optimum.solution.assessment.norm / float(np.linalg.norm(w))
        sentence = (
            f"The boundary is right, but w is too {'long' if factor < 1 else 'short'}. w and b are "
            f"rescaled: multiply both by {factor:.6g}, so "
            f"that rows on the margin have m = {Notation(problem).terms[0].required}."
        )
        yield Mistake("w and b rescaled", sentence, answer.scaled(w=factor, b=factor), factor)


def _with_alpha_scaled(answer: Submission, factor: float) -> Iterator[Submission]:
    """w and b may come from the primal, or may have been computed from the wrong α."""
    yield answer.scaled(alpha=factor)
    if answer.w is not None or answer.b is not None:
        yield replace(answer.scaled(alpha=factor, w=factor), b=None)


def _b_from_all_support_vectors(answer: Submission, b: float) -> Iterator[Mistake]:
    problem, alpha = answer.problem, answer.alpha
    if alpha is None:  # if w is right, then its support vectors are the optimum's
        alpha = answer.optimum.solution.assessment.alpha
    dual, support = problem.reduce(), alpha > _NEGLIGIBLE_SHARE * abs(alpha).max()
    notation = Notation(problem)
    formula, bound = notation.b_on_free_row, notation.terms[0].cost
    if not (formula and not problem.hard and len(dual.totals) == 1 and support.any()):
        return
    scores = raw_scores(problem, alpha) if answer.w is None else problem.data.features @ answer.w
    best = problem.best_offsets(scores[problem.data.kept], None).b
    # Each constraint is met with equality at this value of b.
    on_margin = dual.target - for_each_term(scores, len(alpha))
    if abs(on_margin[support].mean() - b) < abs(best - b) / 10:
        sentence = (
            f"b was averaged over all support vectors, as the mean of {formula}. Those with "
            f"α = {bound} are not on the margin; average over 0 < α < {bound} only, which gives "
            f"{best:.6g}."
        )
        yield Mistake("b from bounded rows", sentence, replace(answer, b=None))


def _misstated_problems(answer: Submission) -> Iterator[Mistake]:
    """Yield guesses in which another problem was solved correctly."""
    problem = answer.problem
    if problem.parameters.get("intercept"):
        sentence = "This is the SVM with b fixed at 0. Let b vary."
        if answer.alpha is not None:
            left_side = Notation(problem).equality(problem.dual.offsets[0]).removesuffix(" = 0")
            sentence = (
                f"This solves the dual without its equality: {left_side} = "
                f"{problem.dual.sign @ answer.alpha:.4g}, not 0. That is the SVM with b fixed at "
                "0. Add the constraint."
            )
        if answer.alpha is not None or not answer.b:
            undone = replace(answer, b=None).to_other_problem(intercept=False)
            yield Mistake("no intercept", sentence, undone)
    if "C" in problem.parameters and not problem.hard:
        yield from _misplaced_factors(answer, problem.parameters["C"])
        yield from _other_loss(answer, problem.parameters["C"])
    yield from _standardised_features(answer)
    if isinstance(problem.kernel, RBF):
        gamma = problem.kernel.gamma
        for used, slip in (
            (0.5 / gamma / gamma, "γ was taken for σ"),
            (math.sqrt(0.5 / gamma), "σ was taken for γ"),
            (2 * gamma, "the 2 of 2σ² is missing"),
            (gamma / 2, "γ was taken for 1/σ²"),
        ):
            sentence = (
                f"This is the optimum for γ = {used:.6g}, not {gamma:.6g}: {slip}. "
                "Here k(x, z) = exp(-γ ‖x - z‖²), so γ = 1 / 2σ²."
            )
            if 0 < used < math.inf:
                yield Mistake("γ against σ", sentence, answer.to_other_problem(kernel=RBF(used)))


def _misplaced_factors(answer: Submission, C: float) -> Iterator[Mistake]:
    problem, n = answer.problem, answer.problem.data.n_rows
    if (
        problem.task is CLASSIFICATION
        and problem.variables_per_row == 1
        and not problem.dual.has_ridge
    ):
        sentence = "This is the hard margin: the slacks, or the bound α ≤ C, are missing."
        if answer.alpha is None or (answer.alpha > problem.dual.upper).any():
            yield Mistake("hard margin for soft", sentence, answer.to_other_problem(C=math.inf))
    for name, used in (("C/n", C / n), ("nC", C * n)):
        sentence = (
            f"This is the optimum for {name} = {used:.6g} in place of C. Here C multiplies the sum "
            "of the slacks, not their mean."
        )
        yield Mistake(f"{name} for C", sentence, answer.to_other_problem(C=used))
    # Doubling an objective doubles its multipliers too.
    sentence = "This minimises ‖w‖² plus the loss: the ½ is missing, which is like halving C."
    halved = answer.to_other_problem(C=C / 2)
    yield Mistake("missing ½", sentence, halved)
    if answer.alpha is not None:
        yield Mistake("missing ½", sentence, halved.scaled(alpha=0.5))
        sentence = "This solves the dual without the ½ in front of its quadratic term."
        for undone in _with_alpha_scaled(answer.to_other_problem(C=2 * C), 2):
            yield Mistake("missing ½", sentence, undone, 2)


def _other_loss(answer: Submission, C: float) -> Iterator[Mistake]:
    problem = answer.problem
    if "squared" not in problem.parameters or "huber" in problem.parameters:
        return
    if problem.squared:
        sentence = "This pays for the slacks themselves. Here it is their squares that count."
        yield Mistake("hinge for squared", sentence, answer.to_other_problem(squared=False))
        return
    for cost, loss in ((C, "C Σ ξᵢ², as LinearSVC does by default"), (C / 2, "½ C Σ ξᵢ²")):
        sentence = f"This is the optimum of the squared hinge: it pays {loss}. Here it is C Σ ξᵢ."
        yield Mistake("squared hinge", sentence, answer.to_other_problem(squared=True, C=cost))


def _standardised_features(answer: Submission) -> Iterator[Mistake]:
    problem, X = answer.problem, answer.problem.X
    if type(problem.kernel) not in (Linear, Polynomial, RBF) or math.prod(X.shape) > _MOST_ENTRIES:
        return
    X = dense(X)
    sentence = (
        "This is the optimum for standardised features, each less its mean and over its standard "
        "deviation. The problem is on the features as they are."
    )
    # NumPy divides by n, where pandas, R and MATLAB divide by n - 1.
    for ddof in range(min(2, len(X))):
        deviations = X.std(axis=0, ddof=ddof)
        standard = (X - X.mean(axis=0)) / np.where(deviations > 0, deviations, 1.0)
        yield Mistake("standardised features", sentence, answer.to_other_problem(X=standard))


def _other_costs(answer: Submission) -> Iterator[Mistake]:
    """Yield the guess that C was another number, which is read from the answer."""
    problem = answer.problem
    if "C" not in problem.parameters or problem.dual.has_ridge:
        return
    if answer.alpha is None:
        estimate = _cost_with_the_same_slack(answer)
    else:
        weights = problem.replace(C=1.0).dual.upper
        estimate = float((answer.alpha[weights > 0] / weights[weights > 0]).max())
    if not 0 < estimate < math.inf:
        return
    # People choose round numbers, so the roundest is tried first.
    rounded = [float(f"{estimate:.{digits}g}") for digits in (1, 2, 3, 12)]
    for C in dict.fromkeys([10.0 ** round(math.log10(estimate)), *rounded]):
        name, stated = "another C", f"not {problem.parameters['C']:g}"
        if problem.hard:
            kind = "margin" if problem.dual.loss.is_hard_margin else "tube"
            name, stated = "soft margin for hard", f"a soft {kind}. The hard {kind} has no slack"
        sentence = f"This is the optimum for C = {C:.6g}, {stated}."
        yield Mistake(name, sentence, answer.to_other_problem(C=C))


def _cost_with_the_same_slack(answer: Submission) -> float:
    """Return the C whose optimum has as much slack as the answer, or NaN. Slack falls with C."""
    from scipy.optimize import brentq

    problem = answer.problem
    if problem.data.n_rows > _MOST_ROWS_SOLVED or problem.squared:
        return math.nan
    soft = problem.replace(C=1.0)
    shortfall = assess(soft, np.zeros(soft.dual.n_variables), answer.b, answer.w, 1.0).shortfall
    slack = soft.dual.upper @ np.maximum(shortfall, 0.0)

    def surplus(log_cost: float) -> float:
        best = answer.to_other_problem(C=math.exp(log_cost)).optimum.solution
        return float(soft.dual.upper @ np.maximum(best.assessment.shortfall, 0.0) - slack)

    low, high = map(math.log, _SEARCHED_COSTS)
    if not surplus(low) > 0 > surplus(high):
        return math.nan
    return math.exp(brentq(surplus, low, high, xtol=1e-8, disp=False))
