"""The problems that people solve by mistake, in place of the one that was set."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qpsvm.kernels.definitions import RBF, Linear, Polynomial, Precomputed
from qpsvm.numerics.arrays import dense
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.teaching.marking.course import Course, kind_of_b, plain_kernel, with_b

_MOST_ENTRIES = 10**7  # of a table that is standardised just to test a guess
OTHER_COSTS = {  # the mistakes that only change C
    "hard margin for soft", "C/n for C", "nC for C", "sum for mean", "mean for sum", "missing ½",
    "extra ½",
}  # fmt: skip
_KINDS_OF_B = {
    "absent": ("no intercept", "This solves the dual without its equality, which fixes b at 0."),
    "penalised": (
        "penalised b",
        "This is the SVM that penalises b like an entry of w, as a column of ones in X does. Its "
        "dual has no equality.",
    ),
    "free": ("free b", "This is the SVM whose b is free, and is not penalised."),
}


class OtherProblem(NamedTuple):
    name: str  # a few words, for a table
    sentence: str
    problem: BaseProblem
    alpha_factor: float = 1.0  # a multiple of an objective has that multiple of its α


def other_problems(problem: BaseProblem, course: Course) -> Iterator[OtherProblem]:
    if "intercept" in problem.parameters:
        own = kind_of_b(problem)
        for kind, (name, sentence) in _KINDS_OF_B.items():
            if kind != own and not (kind == "penalised" and problem.kernel == Precomputed()):
                yield OtherProblem(name, f"{sentence} Here b is {own}.", with_b(problem, kind))
    if "C" in problem.parameters and not problem.hard:
        yield from _misplaced_factors(problem, problem.parameters["C"], course)
        yield from _other_objectives(problem, problem.parameters["C"])
    yield from _standardised_features(problem)
    if isinstance(kernel := plain_kernel(problem), RBF):
        yield from _other_widths(problem, kernel.gamma)


def _misplaced_factors(problem: BaseProblem, C: float, course: Course) -> Iterator[OtherProblem]:
    n, is_single = problem.data.n_rows, problem.variables_per_row == 1
    if problem.task is CLASSIFICATION and is_single and not problem.dual.has_ridge:
        sentence = "This is the hard margin: the slacks, or the upper bound on α, are missing."
        yield OtherProblem("hard margin for soft", sentence, problem.replace(C=math.inf))
    if course.loss == "mean":
        sentence = "This pays for the sum of the slacks. Here it is their mean that counts."
        yield OtherProblem("sum for mean", sentence, problem.replace(C=C * n))
    elif course.letter == "λ":
        sentence = "This pays for the mean of the slacks. Here it is their sum that counts."
        yield OtherProblem("mean for sum", sentence, problem.replace(C=C / n))
    else:
        for name, used in (("C/n", C / n), ("nC", C * n)):
            sentence = (
                f"This is the optimum for {name} = {course.parameter(used, n):.6g} in place of C. "
                "Here C multiplies the sum of the slacks, not their mean."
            )
            yield OtherProblem(f"{name} for C", sentence, problem.replace(C=used))
    if course.has_half:
        sentence = "This weighs ‖w‖² twice as much against the loss: the ½ before it is missing."
        yield OtherProblem("missing ½", sentence, problem.replace(C=C / 2), 2.0)
    else:
        sentence = "This weighs ‖w‖² half as much against the loss. Here there is no ½ before it."
        yield OtherProblem("extra ½", sentence, problem.replace(C=2 * C), 0.5)


def _other_objectives(problem: BaseProblem, C: float) -> Iterator[OtherProblem]:
    if "squared" not in problem.parameters or "huber" in problem.parameters:
        return
    if problem.data.features is not None:
        for cost in (C, 2 * C):  # the ½ may have stayed in front
            sentence = "This penalises ‖w‖₁, the sum of the |wₖ|. Here the penalty is on ‖w‖²."
            yield OtherProblem("ℓ1 norm", sentence, problem.replace(l1_ratio=1.0, C=cost))
    if problem.squared:
        sentence = "This pays for the slacks themselves. Here it is their squares that count."
        yield OtherProblem("hinge for squared", sentence, problem.replace(squared=False))
        return
    for cost, loss in ((C, "ξᵢ², as LinearSVC does by default"), (C / 2, "½ξᵢ²")):
        sentence = (
            f"This is the optimum of the squared hinge, where a row pays {loss}. Here it pays ξᵢ."
        )
        yield OtherProblem("squared hinge", sentence, problem.replace(squared=True, C=cost))


def _standardised_features(problem: BaseProblem) -> Iterator[OtherProblem]:
    is_built_in = type(plain_kernel(problem)) in (Linear, Polynomial, RBF)
    if not is_built_in or math.prod(problem.X.shape) > _MOST_ENTRIES:
        return
    X = dense(problem.X)
    sentence = (
        "This is the optimum for standardised features, each less its mean and over its standard "
        "deviation. The problem is on the features as they are."
    )
    # NumPy divides by n, where pandas, R and MATLAB divide by n - 1.
    for ddof in range(min(2, len(X))):
        deviations = X.std(axis=0, ddof=ddof)
        standard = (X - X.mean(axis=0)) / np.where(deviations > 0, deviations, 1.0)
        yield OtherProblem("standardised features", sentence, problem.replace(X=standard))


def _other_widths(problem: BaseProblem, gamma: float) -> Iterator[OtherProblem]:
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
            other = problem.replace(kernel=RBF(used))
            is_penalised = kind_of_b(problem) == "penalised"
            yield OtherProblem(
                "γ against σ", sentence, with_b(other, "penalised") if is_penalised else other
            )
