"""The mistakes that people usually make, from stating the problem to reading off b.

Each guess comes with the answer that results from undoing it: other numbers, or the same numbers
as the answer to another problem. A guess is offered only if that answer is right, and if the
answer's own few digits do not explain it as well.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from qpsvm.certificate.assessment import assess
from qpsvm.errors import QPSVMError
from qpsvm.problems.notation import Notation
from qpsvm.problems.primal import for_each_term
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION
from qpsvm.teaching.marking.other_problems import OTHER_COSTS, other_problems
from qpsvm.teaching.marking.submission import USUAL_ACCURACY, Submission, raw_scores

_EXACT = 1e-5  # errors below this are too small to tell one guess from another
_CLEAR_GAIN = 10  # undoing a mistake shrinks the answer's error at least so many times
_MOST_ROWS_SOLVED = 2000  # on more, no other problem is solved just to test a guess
_NEGLIGIBLE_SHARE = 1e-2  # of the largest α: a person would take a smaller one for zero
_SEARCHED_COSTS = 1e-4, 1e4  # the range in which the C of a line is looked for


class Mistake(NamedTuple):
    name: str  # a few words, for a table
    sentence: str
    undone: Submission
    magnification: float = 1.0  # of the answer's rounding, by undoing the mistake


def common_mistakes(answer: Submission) -> list[list[Mistake]]:
    """Return each usual mistake in a wrong answer, as a list of the guesses that fit it equally."""
    if answer.error <= USUAL_ACCURACY or answer.is_off_by_its_last_digit():
        return []
    is_all_zeros = answer.alpha is not None and not answer.alpha.any()
    if is_all_zeros or answer.problem.declaration.is_general:
        return []
    if signed := _signed_alpha(answer):  # LIBSVM's users often make a second mistake too
        if _makes_right(signed, answer):
            return [[signed]]
        others = common_mistakes(signed.undone)
        return [[signed], *others] if others else []
    fitting = _fitting(chain(_misread_results(answer), _misstated_problems(answer)), answer)
    # These two fit a number to the answer. Each is left out where a named mistake gives it.
    if not any(guess.name in OTHER_COSTS for guess in fitting):
        fitting += _fitting(_other_costs(answer), answer)
    fitting = fitting or _fitting(_rescaled_alpha(answer), answer)
    least = max(min((guess.undone.error for guess in fitting), default=0.0), _EXACT)
    closest = [guess for guess in fitting if guess.undone.error <= _CLEAR_GAIN * least]
    return [closest] if closest else []


def _fitting(guesses: Iterable[Mistake], answer: Submission) -> list[Mistake]:
    """Return, of each name, the first guess that makes the answer right."""
    found: dict[str, Mistake] = {}
    for guess in guesses:
        if guess.name not in found and _makes_right(guess, answer):
            found[guess.name] = guess
    return list(found.values())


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
    if answer.b and problem.intercept:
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
    if alpha is not None and not any(problem.dual.totals) and answer.course.is_usual:
        for factor, word in ((0.5, "twice"), (2.0, "half")):
            sentence = f"α is {word} the optimum: check the ½ in front of the quadratic term."
            for undone in _with_alpha_scaled(answer, factor):
                yield Mistake("missing ½", sentence, undone, max(factor, 1))
    C = problem.parameters.get("C", 1)
    if alpha is not None and answer.course.is_usual and C not in (1, math.inf):
        sentence = f"α was divided by C: multiply it by {C:g}. Here α lies between 0 and C, not 1."
        for undone in _with_alpha_scaled(answer, C):
            yield Mistake("α/C for α", sentence, undone, C)
    if w is not None and w.any() and problem.task is not REGRESSION and answer.optimum.is_known:
        factor = answer.optimum.solution.assessment.norm / math.hypot(*w)
        sentence = (
            f"The boundary is right, but w is too {'long' if factor < 1 else 'short'}. w and b are "
            f"rescaled: multiply both by {factor:.6g}, so "
            f"that rows on the margin have m = {Notation(problem).terms[0].required}."
        )
        yield Mistake("w and b rescaled", sentence, answer.scaled(w=factor, b=factor), factor)


def _rescaled_alpha(answer: Submission) -> Iterator[Mistake]:
    """Sources scale the dual in their own ways, as onto the simplex Σ αᵢ = 1."""
    problem, alpha = answer.problem, answer.alpha
    if alpha is None or alpha.sum() <= 0 or not answer.optimum.is_known:
        return
    total = float(answer.optimum.solution.assessment.alpha.sum())
    factor, others = total / float(alpha.sum()), ""
    if problem.declaration.has_offset("rho"):
        others = ", which is νW. Schölkopf's paper has Σ αᵢ = ν, and LIBSVM divides α by ρ"
    elif problem.declaration.is_scale_free:
        others = ", which is νW. Schölkopf's paper has Σ αᵢ = 1"
    sentence = (
        f"α is on another scale: multiply it by {factor:.6g}. "
        f"Here Σ αᵢ = {answer.unit * total:.6g}{others}."
    )
    for undone in (answer.scaled(alpha=factor, w=factor, b=factor), answer.scaled(alpha=factor)):
        yield Mistake("α rescaled", sentence, undone, factor)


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
    formula = notation.b_on_free_row
    bound = notation.terms[0].cost if answer.course.is_usual else "its bound"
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
    for name, sentence, other, alpha_factor in other_problems(problem, answer.course):
        undone = answer.to_problem(other)
        if other.declaration.l1_ratio:  # its α would be that of a linear program
            if answer.w is None or replace(answer, alpha=None).error <= USUAL_ACCURACY:
                continue  # w is right as it stands, so any fault is in α
            undone = replace(undone, alpha=None)
        if undone.w is not None and len(undone.w) != other.data.features.shape[1]:
            continue  # a penalised b that was not given
        if not other.intercept and undone.alpha is not None:  # b may have been found afterwards
            undone = replace(undone, b=None)
        if undone.b and not other.intercept:
            continue
        yield Mistake(name, sentence, undone)
        if answer.alpha is not None and alpha_factor != 1:
            yield Mistake(name, sentence, undone.scaled(alpha=1 / alpha_factor))
    if answer.alpha is not None and "C" in problem.parameters and answer.course.is_usual:
        sentence = "This solves the dual without the ½ in front of its quadratic term."
        doubled = answer.to_problem(problem.replace(C=2 * problem.parameters["C"]))
        for undone in _with_alpha_scaled(doubled, 2):
            yield Mistake("missing ½", sentence, undone, 2)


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
    course, n = answer.course, len(problem.y)
    estimate = course.parameter(estimate, n)
    rounded = [float(f"{estimate:.{digits}g}") for digits in (1, 2, 3, 12)]
    for value in dict.fromkeys([10.0 ** round(math.log10(estimate)), *rounded]):
        name = f"another {course.letter}"
        stated = f"not {course.parameter(problem.parameters['C'], n):g}"
        if problem.hard:
            kind = "margin" if problem.dual.loss.is_hard_margin else "tube"
            name, stated = "soft margin for hard", f"a soft {kind}. The hard {kind} has no slack"
        sentence = f"This is the optimum for {course.letter} = {value:.6g}, {stated}."
        yield Mistake(name, sentence, answer.to_problem(problem.replace(C=course.cost(value, n))))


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
        best = answer.to_problem(problem.replace(C=math.exp(log_cost))).optimum.solution
        return float(soft.dual.upper @ np.maximum(best.assessment.shortfall, 0.0) - slack)

    low, high = map(math.log, _SEARCHED_COSTS)
    if not surplus(low) > 0 > surplus(high):
        return math.nan
    return math.exp(brentq(surplus, low, high, xtol=1e-8, disp=False))
