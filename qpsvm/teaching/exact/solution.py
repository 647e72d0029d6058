"""α, w and b as fractions, for problems small enough to check by hand."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from qpsvm.errors import TrivialSolutionError
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.sums import Sums
from qpsvm.problems.base import BaseProblem, as_problem, refuse_if_general
from qpsvm.problems.loss import Interval
from qpsvm.problems.primal import Offsets, Primal, sum_by_row, totals_of
from qpsvm.results.predicts import Predicts
from qpsvm.solvers.refusals.separability import refusal
from qpsvm.teaching.exact.rational import (
    as_fraction,
    as_fractions,
    rational_features,
    rational_kernel_matrix,
)
from qpsvm.teaching.exact.rational_qp import RationalQP, UnboundedError, is_positive_semidefinite

MOST_ROWS = 60  # the fractions grow long, and so does the time
_ZERO: Any = Fraction(0)


@dataclass(frozen=True, eq=False)
class ExactSolution(Predicts):
    """An optimum whose primal and dual objectives are equal as fractions.

    It predicts as a `Solution` does, in floats.

    Attributes:
        alpha: One for each row; with two terms a row, as in regression, a pair (α, α*).
        coef: β, one for each row.
        w: None without explicit features, or if they are irrational.
        b, b_interval: The intercept, and the range of those that are optimal.
        rho, epsilon: Where the machine has them, and otherwise None.
        margins: yᵢ f(xᵢ); for one-class, w·φ(xᵢ); in regression, the residuals yᵢ - f(xᵢ).
        norm_squared, objective: ‖w‖², and P = D.
    """

    problem: BaseProblem
    alpha: list[Any]
    w: list[Fraction] | None
    b: Fraction
    b_interval: tuple[Fraction, Fraction]
    margins: list[Fraction]
    norm_squared: Fraction
    objective: Fraction
    coef: list[Fraction]
    rho: Fraction | None
    epsilon: Fraction | None
    _qp: RationalQP = field(repr=False)
    _shortfall: Any = field(repr=False)
    _primal: Primal = field(repr=False)

    @cached_property
    def alpha_is_unique(self) -> bool:
        """False if other α are optimal too. They all give the same w."""
        dual, alpha = self.problem.dual, np.ravel(self.alpha)
        on_margin = (self._shortfall == 0) & ~dual.is_mirror(alpha.astype(float))
        return not alpha.any() or self._qp.is_only_optimum(alpha * self._primal.sign, on_margin)

    def __repr__(self) -> str:
        parts = {"alpha": self.alpha, "w": self.w, "b": self.b, "rho": self.rho}
        parts |= {"epsilon": self.epsilon, "objective": self.objective}
        if not self.alpha_is_unique:
            parts["alpha_is_unique"] = False  # type: ignore[assignment]
        shown = [f"{name}={_text(value)}" for name, value in parts.items() if value is not None]
        return f"ExactSolution({', '.join(shown)})"


def solve_exact(problem: BaseProblem) -> ExactSolution:
    """Solve a small problem in fractions, and prove the answer optimal.

    Each float is taken as the number that was meant: 1/10 for 0.1, and 1/3 for 1 / 3.

    Args:
        problem: Any machine, on at most 60 rows. Its kernel is linear or polynomial, a sum or
            product of those, or a `FeatureMap` or `Precomputed` matrix whose values are fractions.

    Returns:
        An `ExactSolution`.

    Raises:
        ValueError: For other kernels, more rows, or kernel values of over 1,200 digits.
        NotSeparableError, TrivialSolutionError, IndefiniteKernelError: As `solve` does.

    >>> import qpsvm
    >>> solve_exact(qpsvm.Problem([[0], [3]], [-1, 1], C=10))
    ExactSolution(alpha=(2/9, 2/9), w=(2/3), b=-1, objective=2/9)
    """
    problem = as_problem(problem)
    refuse_if_general(problem, "solve_exact")
    if (n := problem.data.n_rows) > MOST_ROWS:
        raise ValueError(f"exact answers are for at most {MOST_ROWS} rows, not {n}")
    K = rational_kernel_matrix(problem)
    primal = _primal_in_fractions(problem)
    qp = _dual_in_fractions(problem, primal, _valid_kernel(problem, K))
    try:
        beta = qp.solve(_start(primal, qp))
    except UnboundedError as error:
        ray = abs(error.direction)
        weights = ray / sum(ray) * (2 if problem.intercept else 1)
        raise refusal(problem, weights.astype(float), 0.0) from None
    if problem.variables_per_row == 2 and len(primal.offsets) < 2:
        # With ε = 0, α and α* may share a part that does nothing.
        pairs = beta.reshape(-1, 2)
        shared = np.where(pairs.prod(axis=1) < 0, abs(pairs).min(axis=1), _ZERO)
        beta = beta - primal.sign * shared.repeat(2)
    return _proved_solution(problem, primal, K, qp, beta)


def _valid_kernel(problem: BaseProblem, K: Any) -> Any:
    """Return a positive semidefinite matrix with the same dual as K, or refuse."""
    problem.check_kernel()  # raises, with a witness, for a clearly indefinite kernel
    if problem.kernel._always_valid:
        return K
    kept = problem.data.kept
    if problem.dual.sums_to_zero:  # moving the origin of φ to a row changes nothing
        first = K[kept[0]]
        K = K - first - first[:, None] + first[kept[0]]
    if not is_positive_semidefinite(K[np.ix_(kept, kept)]):
        raise ValueError("as fractions, these kernel values are not positive semidefinite")
    return K


def _primal_in_fractions(problem: BaseProblem) -> Primal:
    """Declare the machine again, with each parameter as the fraction that was meant."""
    given = {name: getattr(problem, name) for name in problem.parameter_names}
    exact = {k: as_fraction(v) if isinstance(v, float) else v for k, v in given.items()}
    y, weights = as_fractions(problem.y), as_fractions(problem.sample_weight)
    primal = Primal.declared(type(problem).declare(**exact), problem.task, y, weights, add_up=sum)
    # A declaration may hold plain numbers too.
    loss = replace(
        primal.loss, cost=as_fractions(primal.loss.cost), huber=as_fractions(primal.loss.huber)
    )
    return replace(
        primal, sign=primal.sign.astype(int), margin=as_fractions(primal.margin), loss=loss
    )


def _dual_in_fractions(problem: BaseProblem, primal: Primal, K: Any) -> RationalQP:
    """Return the dual of `problems/dual.py`, in the variables β = sign·α."""
    row, sign, limit = problem.dual.row, primal.sign, primal.loss.upper
    Q = K[np.ix_(row, row)] + np.diag(primal.loss.ridge)
    target = primal.level + sign * primal.margin
    lower, upper = np.where(sign > 0, _ZERO, -limit), np.where(sign > 0, limit, _ZERO)
    return RationalQP(Q, target, lower, upper, list(problem.dual.constraints.indicators > 0))


def _totals(primal: Primal) -> list[Fraction]:
    return [as_fraction(total) for total in totals_of(primal.offsets)]


def _start(primal: Primal, qp: RationalQP) -> Any:
    """Return a feasible β: each group filled in order up to its total."""
    beta = qp.target * 0
    for group, left in zip(qp.groups, _totals(primal), strict=True):
        for i in np.flatnonzero(group):
            beta[i] = min(max(left, qp.lower[i]), qp.upper[i])
            left -= beta[i]
    return beta


def _best_multipliers(qp: RationalQP, beta: Any, gradient: Any) -> list[Interval]:
    """Return, for each group, the range of multipliers that meet the KKT conditions."""
    return [
        Interval(
            max(gradient[group & (beta < qp.upper)], default=-math.inf),
            min(gradient[group & (beta > qp.lower)], default=math.inf),
        )
        for group in qp.groups
    ]


def _offsets(problem: BaseProblem, ranges: list[Interval]) -> Any:
    """Return the offsets from the groups' multipliers. Two of those are b ∓ ρ, or b ± ε."""
    ranges = ranges or [Interval(_ZERO, _ZERO)]
    low, high = (sum(ends) / len(ranges) for ends in zip(*ranges, strict=True))
    first, last = ranges[0].middle, ranges[-1].middle
    values = {"b": (first + last) / 2}
    for offset in problem.declaration.offsets[1:]:
        value = offset.strictness * (last - first) / 2
        values[offset.name] = max(value, _ZERO) if offset.name == "epsilon" else value
    offsets = problem.offsets_from(values, Interval(low, high))
    return Offsets._make(as_fraction(v) if isinstance(v, float) else v for v in offsets)


def _proved_solution(
    problem: BaseProblem, primal: Primal, K: Any, qp: RationalQP, beta: Any
) -> ExactSolution:
    """Return the model of β, once its P from the declared primal is found to equal D."""
    alpha, coef, loss = abs(beta), sum_by_row(beta, len(K)), primal.loss
    scores = K @ coef
    norm = coef @ scores
    if norm == 0 and problem.declaration.is_scale_free:
        message = "the optimum has w = 0 and ρ = 0, which decides nothing. Raise nu."
        raise TrivialSolutionError(message, alpha.astype(float), 0.0, None)
    gradient = qp.target - scores[problem.dual.row] - loss.ridge * beta
    offsets = _offsets(problem, _best_multipliers(qp, beta, gradient))

    shortfall = primal.shortfalls(Sums.exact(scores + offsets.b), offsets)
    paid = sum(loss.paid(shortfall))
    objective = norm / 2 + paid + primal.offset_term(offsets)
    lower_bound = qp.target @ beta - norm / 2 - loss.ridge @ beta**2 / 2
    on_equalities = [sum(beta[group]) for group in qp.groups] == _totals(primal)
    in_box = all((qp.lower <= beta) & (beta <= qp.upper))
    if not (objective == lower_bound and on_equalities and in_box):
        raise ArithmeticError("the exact solver's proof failed; please report this problem")

    features, measures = rational_features(problem), problem.measures(primal, shortfall, offsets)
    w = None if features is None else list(coef @ features)
    shaped = [tuple(row) if np.ndim(row) else row for row in problem.shaped(alpha)]
    return ExactSolution(
        problem, shaped, w, offsets.b, tuple(offsets.b_interval), list(measures), norm, objective,
        list(coef), offsets.rho, offsets.epsilon, qp, shortfall, primal,
    )  # fmt: skip


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_text, value))})"
    return str(value)
