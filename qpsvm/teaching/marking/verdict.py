"""The verdict on someone's answer, and in plain words what is off."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from qpsvm.formulation.textbook import dual_equalities
from qpsvm.numerics.arrays import Vector
from qpsvm.problems.notation import Notation
from qpsvm.teaching.kkt_report import NOISE, ROW_TOLERANCE, KKTReport
from qpsvm.teaching.marking.mistakes import common_mistakes
from qpsvm.teaching.marking.submission import MOST_DECIMALS, Submission

OPTIMAL, NOT_OPTIMAL = "optimal", "not optimal"
_MOST_LISTED = 10  # row numbers in one finding
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight")


class Verdict(NamedTuple):
    words: str  # "optimal", "correct to three decimals" or "not optimal"
    findings: list[str]
    causes: list[str]


def verdict_on(answer: Submission, report: KKTReport, tol: float) -> Verdict:
    if answer.certificate.passes(tol):
        return Verdict(OPTIMAL, [f"Optimal: the certificate passes at {tol:g}."], [])
    if decimals := answer.correct_decimals():
        words = f"correct to {_decimal_words(decimals)}"
        finding = (
            f"{words.capitalize()}: these are an optimum's numbers, rounded. "
            f"The certificate at {tol:g} would need more digits."
        )
        return Verdict(words, [finding], [])
    mistakes = common_mistakes(answer)
    reasons = [mistake.sentence for mistake in mistakes] or list(_what_is_off(answer, report))
    names = [mistake.name for mistake in mistakes]
    return Verdict(NOT_OPTIMAL, [f"Not optimal at {tol:g}.", *reasons], names)


def listed(rows: Iterable[int]) -> str:
    numbers = [str(row) for row in rows]
    return ", ".join(numbers if len(numbers) <= _MOST_LISTED else [*numbers[:_MOST_LISTED], "..."])


def _what_is_off(answer: Submission, report: KKTReport) -> Iterator[str]:
    if answer.alpha is not None:
        yield from _broken_dual_constraints(answer, answer.alpha)
    yield from _faults_of_the_model(answer, report)
    figures = answer.certificate
    if not answer.optimum.is_known:
        if math.isfinite(figures.worst):
            yield f"The certificate passes only at a tolerance of {figures.worst:.2g} or more."
        return
    agreeing = [d for d in range(1, MOST_DECIMALS + 1) if answer.is_within(0.5 * 10.0**-d)]
    optimum = answer.optimum.solution.objective
    if agreeing:
        yield f"It agrees with an optimum to {_decimal_words(max(agreeing))}."
    elif math.isfinite(report.primal) and report.primal - optimum > NOISE * abs(optimum):
        cost = "margin is too narrow: its P" if report.notation.is_hard_margin else "objective P"
        excess = report.primal - optimum
        yield f"Its {cost} is {excess:.3g} above the least possible, {optimum:.6g}."
    elif answer.alpha is not None and NOISE * abs(optimum) < optimum - report.dual < math.inf:
        yield f"Its D is {optimum - report.dual:.3g} below the greatest possible, {optimum:.6g}."
    elif math.isfinite(figures.worst):
        yield f"The certificate passes only at a tolerance of {figures.worst:.2g} or more."


def _broken_dual_constraints(answer: Submission, alpha: Vector) -> Iterator[str]:
    problem, notation = answer.problem, Notation(answer.problem)
    dual, noise = problem.dual, NOISE * abs(alpha).max()
    if (negative := alpha < -noise).any():
        yield f"α is negative in {_rows(dual.row[negative])}."
    if (too_large := alpha > dual.upper + noise).any():
        yield f"α exceeds its bound {_bounds(notation)} in {_rows(dual.row[too_large])}."
    for offset, factors, wanted, _ in dual_equalities(dual):
        if abs((found := float(factors @ alpha)) - wanted) > NOISE * abs(alpha).sum():
            equality = notation.equality(offset)
            yield f"α must have {equality}, but the sum is {found:.6g}, not {wanted:.6g}."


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
    elif (
        broken := problem.dual.loss.is_hard
        & (report.shortfall > ROW_TOLERANCE * report.decision_scale)
    ).any():
        yield f"No slack is allowed, but there is some in {_rows(problem.dual.row[broken])}."


def _bounds(notation: Notation) -> str:
    return " or ".join(dict.fromkeys(term.cost for term in notation.terms))


def _rows(rows: Iterable[int]) -> str:
    distinct = np.unique(list(rows)).tolist()
    return f"{'row' if len(distinct) == 1 else 'rows'} {listed(distinct)}"


def _decimal_words(count: int) -> str:
    return "one decimal" if count == 1 else f"{_COUNTS[count - 1]} decimals"
