"""The verdict on someone's answer, and in plain words what is off."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from qpsvm.certificate.gap import Certificate
from qpsvm.numerics.arrays import Indices, Vector
from qpsvm.problems.notation import Notation
from qpsvm.results.summary import named_rows
from qpsvm.teaching.kkt_report import NOISE, ROW_TOLERANCE, KKTReport, short_vector
from qpsvm.teaching.marking.mistakes import Mistake, common_mistakes
from qpsvm.teaching.marking.submission import (
    DEFAULT_PASS_MARK,
    MOST_DECIMALS,
    USUAL_ACCURACY,
    Submission,
)

OPTIMAL, NOT_OPTIMAL = "optimal", "not optimal"
SOLVERS_ACCURACY = "correct to a solver's usual accuracy"
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight")


class Verdict(NamedTuple):
    words: str  # such as "optimal", "correct to three decimals" or "not optimal"
    findings: list[str]
    causes: list[list[str]]  # for each mistake, the names of the guesses that fit it
    error: float  # as in `Submission.error`


def verdict_on(
    answer: Submission, report: KKTReport, tol: float, pass_mark: float | None
) -> Verdict:
    """There is one rule: an answer passes if its error is at most the pass mark."""
    if (figures := answer.assessment.certificate).passes(tol):
        finding = f"Optimal: the certificate passes at {tol:g}."
        return Verdict(OPTIMAL, [finding], [], math.sqrt(figures.worst))
    error, mark = answer.error, pass_mark or DEFAULT_PASS_MARK
    verdict = _verdict_by_error(report.certificate, error, tol, mark)
    # An answer with more digits than are right is better described by its error.
    if error <= mark and any(answer.is_within(10.0**-count) for count in answer.written_decimals()):
        verdict = _verdict_by_decimals(answer) or verdict
    mistakes = common_mistakes(answer)
    reasons = [sentence for guesses in mistakes for sentence in _sentences_on(guesses)]
    if verdict.words == NOT_OPTIMAL and not answer.problem.declaration.is_general:
        # A cause in the numbers' scale already explains the constraints that they break.
        if any(guess.undone.optimum is not answer.optimum for guess in chain(*mistakes)):
            reasons += _broken_dual_constraints(answer, report)
        elif not mistakes:
            reasons += _what_is_off(answer, report)
    causes = [[guess.name for guess in guesses] for guesses in mistakes]
    return verdict._replace(findings=verdict.findings + reasons, causes=causes)


def in_doubt(names: Sequence[str]) -> str:
    """Return the guesses at one mistake as a phrase, which states none of several as a fact."""
    return "".join(names) if len(names) < 2 else f"perhaps {' or '.join(names)}"


def _sentences_on(guesses: list[Mistake]) -> list[str]:
    if len(guesses) == 1:
        return [guesses[0].sentence]
    opening = f"Each of {len(guesses)} mistakes would give this same answer."
    return [opening, *(f"If it is {guess.name}: {guess.sentence}" for guess in guesses)]


def _verdict_by_error(figures: Certificate, error: float, tol: float, mark: float) -> Verdict:
    measure = "duality gap" if figures.worst <= 2 * figures.gap else "largest KKT residual"
    uncertified = f" The {measure} is {figures.worst:.2g}, above the tolerance of {tol:g}."
    if not math.isfinite(figures.worst):
        part, name = "α", "dual_feasibility"
        if figures.residuals.get(name, 0.0) <= NOISE:
            part, name = "model", "primal_feasibility"
        miss = figures.residuals.get(name, math.inf)
        uncertified = f" Its {part} misses a constraint by {miss:.2g}, so it has no duality gap."
    if error > mark:
        missed = f"Not optimal: its error is {error:.2g}, above the pass mark of {mark:g}."
        return Verdict(
            NOT_OPTIMAL, [missed + uncertified if error < math.inf else "Not optimal."], [], error
        )
    words = SOLVERS_ACCURACY if error <= USUAL_ACCURACY else f"correct to within {100 * mark:g}%"
    finding = f"{words.capitalize()}: its error is {error:.2g}.{uncertified}"
    return Verdict(words, [finding], [], error)


def _verdict_by_decimals(answer: Submission) -> Verdict | None:
    """Return to how many decimals the answer is an optimum's, rounded or else cut off."""
    written = answer.written_decimals()
    for decimals in range(max(written, default=MOST_DECIMALS), 0, -1):
        if answer.is_within(0.5 * 10.0**-decimals):
            words, how = f"correct to {_decimal_words(decimals)}", "rounded"
        elif decimals > 1 and answer.is_within(10.0**-decimals):
            words, how = (
                f"correct to about {_decimal_words(decimals)}",
                "to within one unit of the last digit",
            )
        else:
            continue
        why = f"these are an optimum's numbers, {how}. A certificate would need more digits"
        if decimals not in written:
            why = f"its numbers differ from an optimum's by up to {answer.largest_difference:.2g}"
        finding = f"{words.capitalize()}: {why}."
        return Verdict(words, [finding], [], answer.error)
    return None


def _what_is_off(answer: Submission, report: KKTReport) -> Iterator[str]:
    if answer.is_off_by_its_last_digit():
        yield "Each number is right but for its last digit. Give more decimals to pass."
        return
    yield from _broken_dual_constraints(answer, report)
    if report.w is not None and answer.optimum.is_known:
        yield from _faults_of_w(report.w, answer.optimum.solution.w, answer.problem.weight_names)
    yield from _faults_of_the_model(answer, report)
    if not answer.optimum.is_known:
        return
    optimum, P, D = report.unit * np.array(
        [answer.optimum.solution.objective, report.primal, report.dual]
    )
    if math.isfinite(P) and P - optimum > NOISE * abs(optimum):
        cost = "margin is too narrow: its P" if report.notation.is_hard_margin else "objective P"
        yield f"Its {cost} is {P - optimum:.3g} above the least possible, {optimum:.6g}."
    elif answer.alpha is not None and NOISE * abs(optimum) < optimum - D < math.inf:
        yield f"Its D is {optimum - D:.3g} below the greatest possible, {optimum:.6g}."


def _faults_of_w(w: Vector, best: Any, names: Sequence[str] | None) -> Iterator[str]:
    """A wrong w makes b look wrong too, so w is spoken of first."""
    length, best_length = math.hypot(*w), math.hypot(*best)  # which cannot underflow
    if not (0 < length < math.inf and best_length > 0):
        return
    angle = math.acos(np.clip((w / length) @ (best / best_length), -1, 1))
    factor = length / best_length
    faults = []
    if angle > USUAL_ACCURACY:
        faults.append(f"points the wrong way, by {math.degrees(angle):.0f}°")
    if abs(factor - 1) > USUAL_ACCURACY:
        faults.append(
            f"is too {'long' if factor > 1 else 'short'}, at {factor:.3g} times the right length"
        )
    if faults:
        yield f"w {', and '.join(faults)}. The optimum's is {short_vector(best, 3, names)}."


def _broken_dual_constraints(answer: Submission, report: KKTReport) -> Iterator[str]:
    if (alpha := answer.alpha) is None:
        return
    problem, notation = answer.problem, report.notation
    dual, noise = problem.dual, NOISE * abs(alpha).max()
    if (negative := alpha < -noise).any():
        yield f"α is negative in {_rows(dual.row[negative])}."
    if (too_large := alpha > dual.upper + noise).any():
        yield f"α exceeds its bound {_bounds(notation)} in {_rows(dual.row[too_large])}."
    for offset, factors, wanted, _ in dual.equalities():
        if abs((found := float(factors @ alpha)) - wanted) > NOISE * abs(alpha).sum():
            equality = notation.equality(offset)
            shown = report.unit * found
            yield f"α must have {equality}, but the sum is {shown:.6g}, not {wanted:.6g}."


def _faults_of_the_model(answer: Submission, report: KKTReport) -> Iterator[str]:
    problem, best = answer.problem, report.offsets.b_interval
    if answer.alpha is not None and answer.w is not None:
        implied = problem.dual.coef(answer.alpha) @ problem.data.features
        if (distance := abs(implied - answer.w).max()) > ROW_TOLERANCE * abs(answer.w).max():
            formula = f"Σ {report.notation.coefficient} xᵢ"
            yield f"w is not {formula}: an entry differs by {distance:.3g}."
    distance = max(best.low - report.offsets.b, report.offsets.b - best.high)
    if distance > ROW_TOLERANCE * report.decision_scale:
        yield f"b is {distance:.3g} away from the best for this w."
    if report.notation.is_hard_margin:
        kept = problem.data.kept
        margins = 1 - report.shortfall[kept]
        if (margins <= 0).any():
            yield f"The boundary does not separate the classes: see {_rows(kept[margins <= 0])}."
        elif (inside := margins < 1 - ROW_TOLERANCE).any():
            yield f"A hard margin needs m ≥ 1, which fails in {_rows(kept[inside])}."
        elif margins.min() > 1 + ROW_TOLERANCE:
            yield f"No row is on the margin: the least m is {margins.min():.6g}, not 1."
        return
    has_slack = report.shortfall > ROW_TOLERANCE * report.decision_scale
    if (broken := has_slack & problem.dual.loss.is_hard).any():
        yield f"No slack is allowed, but there is some in {_rows(problem.dual.row[broken])}."


def _bounds(notation: Notation) -> str:
    return " or ".join(dict.fromkeys(term.cost for term in notation.terms))


def _rows(rows: Indices) -> str:
    return named_rows(np.unique(rows))


def _decimal_words(count: int) -> str:
    return "one decimal" if count == 1 else f"{_COUNTS[count - 1]} decimals"
