"""A course's own way to write the SVM, as a view of ours.

A course minimises a‖w‖² + c Σ ξᵢ. That is 2a times our ½‖w‖² + C Σ ξᵢ, with C = c / 2a. So w and b
are ours, while the objectives and the multipliers α are 2a times ours.

A penalised b is the weight of one more feature, which is 1 in every row.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from qpsvm.kernels.definitions import Combination, Constant, FeatureMap, Kernel, Linear
from qpsvm.numerics.arrays import as_features, as_vector, positive, with_column
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.machines.classification import Problem
from qpsvm.results.answer import Answer

NORMS = {"1/2": "½‖w‖²", "1": "‖w‖²", "lambda/2": "λ/2 ‖w‖²", "lambda": "λ‖w‖²"}
_CHOICES = {"norm": tuple(NORMS), "loss": ("sum", "mean"), "b": ("free", "penalised", "absent")}


@dataclass(frozen=True)
class Course:
    """How a course writes the SVM. Answers are then read, and objectives and α shown, in its scale.

    Give it as `course=` to `explain`, `check`, `trace` or `hidden_mistakes`. All but `names` is for
    the classifier with the hinge loss.

    Args:
        norm: The factor of ‖w‖²: "1/2", "1", "lambda/2" or "lambda". With the first two, C
            multiplies the loss.
        loss: "sum" or "mean", over the rows.
        b: "free", "penalised" like an entry of w, or "absent".
        names: The course's own names for "alpha", "w" and "b", as in {"w": "beta", "b": "beta0"}.

    >>> import qpsvm
    >>> course = Course("lambda/2", "mean")
    >>> problem = course.problem([[0], [2]], [-1, 1], 0.1)
    >>> report = qpsvm.explain(problem, [0.05, 0.05], course=course)
    >>> problem.C, report.verdict, round(report.certificate.primal, 9)
    (5.0, 'optimal', 0.05)
    """

    norm: Literal["1/2", "1", "lambda/2", "lambda"] = "1/2"
    loss: Literal["sum", "mean"] = "sum"
    b: Literal["free", "penalised", "absent"] = "free"
    names: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        if not self.names.keys() <= {"alpha", "w", "b"}:
            raise ValueError(f"names are for alpha, w and b, not for {', '.join(self.names)}")

    def problem(self, X: Any, y: Any, parameter: float, *, kernel: Any = None) -> BaseProblem:
        """Return the problem that the course states with this C, or with this λ."""
        C = self.cost(positive(parameter, self.letter, infinite=self.letter == "C"), len(y))
        return self.restated(Problem(X, y, C=C, kernel=kernel))

    @property
    def letter(self) -> str:
        return "λ" if self.norm.startswith("lambda") else "C"

    @property
    def has_half(self) -> bool:
        return self.norm.endswith("/2")

    @property
    def is_usual(self) -> bool:
        return (self.norm, self.loss) == ("1/2", "sum") and self.b != "penalised"

    def cost(self, parameter: float, n_rows: int) -> float:
        """Return our C, given the course's C or λ."""
        return self._cost_at_1(n_rows) * (1 / parameter if self.letter == "λ" else parameter)

    def parameter(self, cost: float, n_rows: int) -> float:
        """Return the course's C or λ, given our C. The last digit would only be rounding."""
        ratio = cost / self._cost_at_1(n_rows)
        return float(f"{1 / ratio if self.letter == 'λ' else ratio:.15g}")

    def _cost_at_1(self, n_rows: int) -> float:
        return (1 if self.has_half else 0.5) / (n_rows if self.loss == "mean" else 1)

    def unit(self, problem: BaseProblem) -> float:
        """Return 2a, by which our objectives and α become the course's."""
        has_lambda = self.letter == "λ"
        size = self.parameter(problem.parameters["C"], len(problem.y)) if has_lambda else 1.0
        return size if self.has_half else 2 * size

    def restated(self, problem: BaseProblem) -> BaseProblem:
        """Return the problem with the course's b. One that has no free b is left as it is."""
        is_plain = type(problem) is Problem and problem.parameters.keys() <= _PLAIN_PARAMETERS
        if not self.is_usual and (not is_plain or problem.squared):
            raise ValueError("a course's own scale is for the classifier with the hinge loss")
        if self.letter == "λ" and problem.hard:
            raise ValueError('the hard margin has no λ; its norm is "1/2" or "1"')
        return with_b(problem, self.b) if problem.intercept and self.b != "free" else problem


_PLAIN_PARAMETERS = {"C", "squared", "intercept"}
USUAL = Course()


def with_ones(X: Any) -> Any:
    return with_column(as_features(X), 1.0)


def plain_kernel(problem: BaseProblem) -> Kernel:
    """Return the kernel without the feature that a penalised b adds."""
    kernel = problem.kernel
    if isinstance(kernel, FeatureMap) and kernel.phi is with_ones:
        return Linear()
    adds_one = isinstance(kernel, Combination) and kernel == kernel.left + Constant(1.0)
    return kernel.left if adds_one and not problem.intercept else kernel  # type: ignore[attr-defined]


def kind_of_b(problem: BaseProblem) -> str:
    if problem.intercept:
        return "free"
    return "absent" if plain_kernel(problem) is problem.kernel else "penalised"


def with_b(problem: BaseProblem, kind: str) -> BaseProblem:
    """Return the problem with a b that is "free", "penalised" or "absent"."""
    kernel = plain_kernel(problem)
    if kind == "penalised":
        kernel = FeatureMap(with_ones) if isinstance(kernel, Linear) else kernel + Constant(1.0)
    return problem.replace(kernel=kernel, intercept=kind == "free")


def with_b_in_w(answer: Answer, problem: BaseProblem) -> Answer:
    """Return a person's answer as `problem` takes it. A penalised b becomes the last entry of w."""
    if kind_of_b(problem) != "penalised" or answer.b is None:
        return answer
    if answer.w is None:  # α decides it
        return replace(answer, b=None)
    w = as_vector(answer.w, "w", problem.X.shape[1])
    return replace(answer, b=None, w=np.append(w, answer.b))


def with_b_apart(answer: Answer, problem: BaseProblem) -> Answer:
    """Undo `with_b_in_w`."""
    if kind_of_b(problem) != "penalised":
        return answer
    if answer.w is None:
        return replace(answer, b=float(problem.y @ answer.alpha))
    return replace(answer, b=float(answer.w[-1]), w=answer.w[:-1])
