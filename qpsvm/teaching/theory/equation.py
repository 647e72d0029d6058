"""A linear or polynomial model written out as a sum of named terms."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from qpsvm.kernels.definitions import Linear, Polynomial
from qpsvm.numerics.arrays import dense
from qpsvm.problems.base import refuse_if_general
from qpsvm.problems.tasks import REGRESSION
from qpsvm.teaching.exact.rational import as_fractions
from qpsvm.teaching.exact.solution import ExactSolution
from qpsvm.teaching.kkt_report import format_number

_MOST_TERMS = 10_000
_HIGHEST_DEGREE = 100  # beyond it the binomial factors leave no correct digit
_NEGLIGIBLE = 1e-10  # a term this much smaller than the largest, on the training rows, is rounding
_CONSTANT = "1"


@dataclass(frozen=True)
class Equation:
    """f(x) as a polynomial. It prints as the boundary f(x) = 0, or in regression as y = f(x).

    Attributes:
        terms: The factor of each term that is not zero, by names such as "x1^2 x2" and "1".
    """

    terms: dict[str, Any]
    _is_regression: bool = False

    def __repr__(self) -> str:
        text = ""
        for name, factor in self.terms.items():
            size = format_number(abs(factor))
            term = size if name == _CONSTANT else name if size == "1" else f"{size} {name}"
            if text:
                text += f" - {term}" if factor < 0 else f" + {term}"
            else:
                text = f"-{term}" if factor < 0 else term
        return f"y = {text or 0}" if self._is_regression else f"{text or 0} = 0"


def equation(answer: Any, names: Sequence[str] | None = None) -> Equation:
    """Write out f(x), with the highest powers first. For `NuProblem` it is not divided by ρ.

    Args:
        answer: A solution, an exact solution or an explanation. Its kernel is linear or
            polynomial, with at most 10,000 terms and a degree of at most 100.
        names: Of the features; by default the columns' own, or x1, x2 and so on.

    Returns:
        An `Equation`, whose factors are fractions if the answer is exact.

    >>> import qpsvm
    >>> X, y = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [0, 0, 1, 1]
    >>> equation(qpsvm.solve_exact(qpsvm.Problem(X, y, kernel=qpsvm.Polynomial(2))))
    -x1 x2 = 0
    """
    if not hasattr(answer, "problem"):
        raise TypeError("equation takes a solution, an exact solution or an explanation")
    problem, is_exact = answer.problem, isinstance(answer, ExactSolution)
    kernel, d = problem.kernel, problem.X.shape[1]
    if not isinstance(kernel, Linear | Polynomial):
        raise ValueError(f"only linear and polynomial kernels give one, not {kernel.formula}")
    degree = kernel.degree if isinstance(kernel, Polynomial) else 1
    if degree > _HIGHEST_DEGREE or math.comb(d + degree, degree) > _MOST_TERMS:
        raise ValueError(f"degree {degree} in {d} features gives too many terms to write out")
    if names is None:
        names = problem.feature_names or [f"x{j + 1}" for j in range(d)]
    if len(names) != d or len(set(names) - {_CONSTANT}) != d:
        raise ValueError(f'give {d} different names for the features, none of them "1"')

    factors: dict[tuple[int, ...], Any]
    if isinstance(kernel, Polynomial):
        refuse_if_general(problem, "a polynomial's equation")
        factors = dict(_expanded(answer, kernel, is_exact))
    else:
        assert answer.w is not None
        factors = {(j,): weight for j, weight in enumerate(answer.w)}
    factors[()] = factors.get((), 0) + answer.b
    if not is_exact:
        extents = dense(abs(problem.X).max(axis=0)).ravel()
        sizes = {term: abs(c) * extents[list(term)].prod() for term, c in factors.items()}
        least = _NEGLIGIBLE * max(sizes.values())
        factors = {term: float(c) for term, c in factors.items() if sizes[term] > least}
    terms = {_name(term, names): factor for term, factor in factors.items() if factor}
    return Equation(terms, problem.task is REGRESSION)


def _expanded(answer: Any, kernel: Polynomial, is_exact: bool) -> Iterator[tuple[Any, Any]]:
    """Expand Σ βₙ (γ xₙ·x + c)ᵖ by the multinomial theorem. A term lists its features."""
    support = np.flatnonzero(answer.coef)
    X, coef = dense(answer.problem.X[support]), np.array(answer.coef)[support]
    gamma, c, p = kernel.gamma, kernel.coef0, int(kernel.degree)
    if is_exact:
        X, gamma, c = as_fractions(X), as_fractions(gamma), as_fractions(c)
    for k in range(p, -1, -1):
        for term in combinations_with_replacement(range(X.shape[1]), k):
            ways = math.perm(p, k) // math.prod(map(math.factorial, Counter(term).values()))
            yield term, ways * gamma**k * c ** (p - k) * (coef @ X[:, list(term)].prod(axis=1))


def _name(term: tuple[int, ...], names: Sequence[str]) -> str:
    powers = [f"{names[j]}^{n}" if n > 1 else f"{names[j]}" for j, n in Counter(term).items()]
    return " ".join(powers) or _CONSTANT
