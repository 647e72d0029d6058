"""Problems to mark programs on, and the mistakes that a problem cannot expose."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import Literal

import numpy as np

from qpsvm.errors import QPSVMError
from qpsvm.kernels.definitions import RBF
from qpsvm.numerics.arrays import Matrix, Vector, positive
from qpsvm.problems.base import BaseProblem, as_problem, refuse_if_general
from qpsvm.problems.machines.classification import Problem
from qpsvm.results.answer import Answer
from qpsvm.teaching.marking.calling import LAMBDAS
from qpsvm.teaching.marking.course import USUAL, Course, with_b_apart, with_b_in_w
from qpsvm.teaching.marking.optimum import Optimum
from qpsvm.teaching.marking.other_problems import OtherProblem, other_problems
from qpsvm.teaching.marking.submission import DEFAULT_PASS_MARK, Submission

# The rows of each class, how far apart their centres are, where the middle is, and C. No C is 1 or
# 2, or a power of the rows' count, since two mistakes would then give one answer.
_EXERCISES = {
    "overlap": ((20, 20), 1.5, (0.5, -0.5, 0), 0.7),
    "no free support vector": ((15, 15), 5.0, (1, 0.5, 0), 0.002),
    "unequal classes": ((30, 10), 2.0, (0, 0.5, -0.5), 3.0),
    "data off the origin": ((18, 18), 5.0, (3, -2, 2), 0.1),
    "a large C": ((16, 16), 3.0, (0.5, 0, 0.5), 30.0),
}
_SPREADS = np.array([1.3, 0.7, 1.0])  # unequal, so that standardising changes the answer
_WIDE_APART = 7.0  # between the centres, for the hard margin
_GAMMA = 0.3


def exercises(parameters: Collection[str], course: Course) -> dict[str, BaseProblem]:
    """Return the problems for a program with these parameters, by what each is there to show.

    They are linear unless it takes `gamma`, and have a hard margin unless it takes C or λ. If it
    takes K and no `gamma`, one more has the RBF kernel.
    """
    asked, problems = {name.lower() for name in parameters}, {}
    is_soft = course.letter == "λ" or bool(asked & {"c", "problem", *LAMBDAS})
    kernel = RBF(_GAMMA) if "gamma" in asked else None
    for seed, (name, (sizes, apart, middle, C)) in enumerate(_EXERCISES.items()):
        if is_soft:
            problems[name] = Problem(*_rows(seed, sizes, apart, middle), C=C, kernel=kernel)
        elif name in ("unequal classes", "data off the origin"):
            problems[name] = Problem(
                *_rows(seed, sizes, _WIDE_APART, middle), C=math.inf, kernel=kernel
            )
    if "k" in asked and kernel is None:
        problems["an RBF kernel"] = problems["unequal classes"].replace(kernel=RBF(_GAMMA))
    return {name: course.restated(problem) for name, problem in problems.items()}


def _rows(
    seed: int, sizes: tuple[int, int], apart: float, middle: tuple[float, ...]
) -> tuple[Matrix, Vector]:
    """RandomState's stream is frozen, so these are the same everywhere."""
    rng = np.random.RandomState(seed)
    y = rng.permutation(np.repeat([-1.0, 1.0], sizes))
    centres = np.outer(y, [0.8, 0.48, -0.36]) * apart / 2 + middle
    return (centres + _SPREADS * rng.standard_normal((len(y), 3))).round(2), y


def hidden_mistakes(
    problem: BaseProblem,
    given: Literal["w", "alpha"] = "w",
    *,
    pass_mark: float | None = None,
    course: Course | None = None,
) -> list[str]:
    """Return the usual mistakes that this problem cannot expose, since their answers would pass.

    Args:
        problem: The exercise that you plan to set.
        given: Whether students hand in w and b, or α and b. With a kernel it is always α.
        pass_mark, course: As in `explain`.

    >>> import qpsvm
    >>> problem = qpsvm.Problem(*qpsvm.load_data("four-points"), C=1)
    >>> "hard margin for soft" in hidden_mistakes(problem)
    True
    >>> "hard margin for soft" in hidden_mistakes(problem.replace(C=0.2))
    False
    """
    if given not in ("w", "alpha"):
        raise ValueError(f'given must be "w" or "alpha", not {given!r}')
    course, mark = course or USUAL, positive(pass_mark or DEFAULT_PASS_MARK, "pass_mark")
    optimum = Optimum(problem := course.restated(as_problem(problem)), 1e-8)
    refuse_if_general(problem, "hidden_mistakes")
    hidden, has_w = [], given == "w" and problem.data.features is not None
    for name, (alpha, b, w) in _mistaken_answers(optimum, course):
        handed_in = Answer(None, b, w) if has_w else Answer(alpha, b)
        if (w if has_w else alpha) is not None and (problem.intercept or not handed_in.b):
            hidden += [name] * (Submission(*handed_in, optimum=optimum).error <= mark)
    return list(dict.fromkeys(hidden))


def _mistaken_answers(optimum: Optimum, course: Course) -> Iterator[tuple[str, Answer]]:
    problem, best = optimum.problem, optimum.solution
    alpha, others = best.assessment.alpha, list(other_problems(problem, course))
    if problem.intercept:
        yield "sign of b", Answer(alpha, -best.b, best.w)
    if problem.intercept and len(problem.dual.totals) == 1 and not problem.hard and alpha.any():
        on_margin = best.b + (problem.dual.sign * best.assessment.shortfall)[alpha > 0]
        yield "b from bounded rows", Answer(alpha, float(on_margin.mean()), best.w)
    if "C" in problem.parameters and not problem.hard:
        C = problem.parameters["C"]
        for factor, words in ((10, "ten times"), (0.1, "a tenth of")):
            cost = C / factor if course.letter == "λ" else C * factor
            others.append(OtherProblem(f"{words} {course.letter}", "", problem.replace(C=cost)))
        if course.is_usual:
            yield "α/C for α", Answer(alpha / C, best.b)
    for name, _, other, _ in others:
        try:
            found = Optimum(other, optimum.tol).solution
        except QPSVMError:  # the student would notice
            continue
        own = None if other.declaration.l1_ratio else found.assessment.alpha
        yield name, with_b_in_w(with_b_apart(Answer(own, found.b, found.w), other), problem)
