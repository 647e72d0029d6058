"""Sentences that every report about a problem or a solution shares."""

from __future__ import annotations

import math

import numpy as np

from qpsvm.certificate.dilution import dominant_rows
from qpsvm.certificate.gap import UNDILUTED_GAP
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.numerics.arrays import Indices, Vector
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.general.form import GeneralForm
from qpsvm.problems.parameters import parameter_words
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION
from qpsvm.reporting.spelling import counted
from qpsvm.results.solution import Solution
from qpsvm.results.status import Status

# A range of b narrower than this share of the decision values is a certified answer's own error.
WIDE_INTERVAL = 1e-7
ASSUMED_NOTE = "The kernel is too large to test in full, so its validity is assumed."


def named_rows(rows: Indices, most: int = 5) -> str:
    """Return words such as "rows 5, 13 and 48". Of many, `most` are named and the rest counted."""
    if len(rows) == 1:
        return f"row {rows[0]}"
    last = f"{len(rows) - most} more" if len(rows) > most + 1 else rows[-1]
    return f"rows {', '.join(map(str, rows[: min(most, len(rows) - 1)]))} and {last}"


def named_terms(form: GeneralForm, weights: Vector) -> str:
    """Return words such as "rows 0 and 3 of constraint 1", for the terms of positive weight."""
    parts = {f"constraint {k}": rows for k, rows in enumerate(form.multipliers(weights))}
    whose = "the terms" if form.declaration.custom_terms else "the data"
    parts[whose] = form.machine_multipliers(weights)
    used = {name: np.flatnonzero(by_row) for name, by_row in parts.items() if by_row.any()}
    return "; ".join(f"{named_rows(rows)} of {name}" for name, rows in used.items())


def problem_line(problem: BaseProblem) -> str:
    task = "custom terms" if problem.declaration.custom_terms else problem.task.name
    if problem.task is CLASSIFICATION:
        task = f"class {problem.classes[1]} (+1) against {problem.classes[0]} (-1)"
    return (
        f"{counted(problem.X.shape[0], 'row')}, {counted(problem.X.shape[1], 'feature')}, {task}\n"
        f"k(x, z) = {problem.kernel.formula}, {parameter_words(problem.parameters)}"
    )


def caveats(solution: Solution) -> list[str]:
    """Return what a reader must know so as not to misread the numbers."""
    notes, (low, high) = [], solution.b_interval
    is_optimal = solution.status is Status.OPTIMAL
    if is_optimal and math.isinf(solution.margin):
        if solution.problem.task is REGRESSION:
            notes.append("w = 0: the best function is constant.")
        else:
            notes.append("w = 0: the best classifier is constant, and its margin is infinite.")
    if solution.alpha_is_unique is False:
        notes.append("α is not unique, so the support count depends on the solver.")
    if is_optimal and high - low > WIDE_INTERVAL * solution.decision_scale:
        notes.append(f"b is not unique: any value from {low:.6g} to {high:.6g} is optimal.")
    if solution.certificate.kernel_check == ASSUMED:
        notes.append(ASSUMED_NOTE)
    return notes


def polish_notes(solution: Solution) -> list[str]:
    """Return a note if the polish finished the answer, lest the solver get the credit for it."""
    if (gap := solution._gap_before_polish) is None:
        return []
    return [
        f"The polish finished this answer. That of {solution.stats.solver} alone is not certified: "
        f"its gap is {gap:.2g}."
    ]


def why_not_certified(solution: Solution, row_numbers: Indices | None = None) -> str:
    """Say how far from certified a solution is, and what to try.

    `row_numbers` are the user's own, if the problem is on only some of their rows.
    """
    figures, problem, tol = solution.certificate, solution.problem, solution.tol
    every = problem.with_all_terms
    name, residual = max(figures.residuals.items(), key=lambda item: item[1])
    has_only_nu = "nu" in problem.parameters and "C" not in problem.parameters
    easier = "raise nu" if has_only_nu else "lower C"
    advice = {
        Status.TIME_LIMIT: "Raise time_limit.",
        Status.ITERATION_LIMIT: "Raise max_iter, scale the features, or try another solver.",
    }.get(solution.status, f"Scale the features, {easier}, or try another solver.")
    if solution.status is Status.INACCURATE and problem.data.resolution > 1e-12:
        advice = "The kernel's values have less than float64's precision; compute them in float64."
    if isinstance(every, GeneralForm) and solution.status is not Status.TIME_LIMIT:
        is_at_stake = (solution.assessment.alpha > 0) | (solution.assessment.shortfall > 0)
        if every.hard and (is_swamped := every.cancels(digits=4) & is_at_stake).any():
            rows_at_fault = named_terms(every, is_swamped.astype(float))
            advice = (
                f"Rounding swamps {rows_at_fault}, whose entries nearly cancel. "
                "For a slope or a curvature, take a longer step."
            )
    if figures.residuals.get(UNDILUTED_GAP, 0.0) > tol:
        answer, terms = solution.assessment, every.dual.variables_of(every.kept)
        point = answer.alpha[terms], answer.shortfall[terms], answer.norm**2, answer.scale
        rows = every.kept[dominant_rows(every.kept_dual, *point)]
        if problem.declaration.is_general:  # those are terms
            rows = problem.dual.row[rows[rows < problem.dual.n_variables]]
        rows = rows if row_numbers is None else row_numbers[rows]
        outliers = (
            f"Nearly all of the objective comes from {named_rows(rows)}, which can hide the error "
            "in the others. Look there for a huge target or weight, such as a missing-value code."
        )
        advice = outliers if solution.status is Status.INACCURATE else f"{advice} {outliers}"
    return (
        f"{solution.stats.solver} is not certified at tol={tol:g} ({solution.status}): the gap is "
        f"{figures.gap:.2g} ± {figures.rounding:.1g}, and {name.replace('_', ' ')} is "
        f"{residual:.2g}. {advice}"
    )
