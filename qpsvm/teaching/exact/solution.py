"""α, w and b as fractions, for problems small enough to check by hand."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from qpsvm.errors import TrivialSolutionError
from qpsvm.model.predicts import Predicts
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.problems.dual import sum_by_row
from qpsvm.problems.loss import Interval
from qpsvm.problems.machines.by_name import REGRESSORS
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
        alpha: One for each row; in regression a pair (α, α*).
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

    @cached_property
    def alpha_is_unique(self) -> bool:
        """False if other α are optimal too. They all give the same w."""
        beta = np.ravel(self.alpha) * self.problem.dual.sign.astype(int)
        return self.problem.dual.has_ridge or self._qp.is_only_optimum(beta, self._shortfall == 0)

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
    if (n := problem.data.n_rows) > MOST_ROWS:
        raise ValueError(f"exact answers are for at most {MOST_ROWS} rows, not {n}")
    K = rational_kernel_matrix(problem)
    qp = _dual_in_fractions(problem, _valid_kernel(problem, K))
    try:
        beta = qp.solve(_start(problem, qp))
    except UnboundedError as error:
        ray = abs(error.direction)
        witness = ray / sum(ray) * (2 if problem.intercept else 1)
        raise refusal(problem, witness.astype(float), 0.0) from None
    if problem.machine == "svr":  # with ε = 0, α and α* may share a part that does nothing
        coef = sum_by_row(beta, n)
        beta = np.column_stack([np.maximum(coef, _ZERO), np.minimum(coef, _ZERO)]).ravel()
    return _proved_solution(problem, K, qp, beta)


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


def _costs(problem: BaseProblem) -> Any:
    """Return Cᵢ for each variable."""
    C, weights = as_fraction(problem.parameters.get("C", 1)), as_fractions(problem.sample_weight)
    return np.array([C * weight if weight else _ZERO for weight in weights])[problem.dual.row]


def _dual_in_fractions(problem: BaseProblem, K: Any) -> RationalQP:
    """Return the dual of `problems/dual.py`, in the variables β = sign·α."""
    dual, costs = problem.dual, _costs(problem)
    Q, target = K[np.ix_(dual.row, dual.row)], as_fractions(problem.y)[dual.row]
    if problem.machine == "svr":
        target = target - dual.sign.astype(int) * as_fraction(problem.parameters["epsilon"])
    elif problem.machine in ("nu-svc", "one-class"):
        target = target * 0
    limit = costs
    if dual.has_ridge:
        Q = Q + np.diag([1 / (2 * cost) if cost else _ZERO for cost in costs])
        limit = np.array([math.inf if cost else _ZERO for cost in costs], dtype=object)
    lower, upper = np.where(dual.sign > 0, _ZERO, -limit), np.where(dual.sign > 0, limit, _ZERO)
    return RationalQP(Q, target, lower, upper, list(dual.constraints.indicators > 0))


def _start(problem: BaseProblem, qp: RationalQP) -> Any:
    """Return a feasible β: zero, or in a ν machine each group filled in order up to its total."""
    beta = qp.target * 0
    if "nu" not in problem.parameters:
        return beta
    costs = _costs(problem)
    total = as_fraction(problem.parameters["nu"]) * sum(costs) / problem.variables_per_row
    share = min(total / len(qp.groups), *(sum(costs[group]) for group in qp.groups))
    for group in qp.groups:
        left = share
        for i in np.flatnonzero(group):
            beta[i] = min(left, costs[i]) * int(problem.dual.sign[i])
            left -= abs(beta[i])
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


def _offsets(problem: BaseProblem, ranges: list[Interval]) -> tuple[Any, Any, Any, Any]:
    """Return b, its range, ρ and ε. Two multipliers are b ∓ ρ, or in regression b ± ε."""
    ranges = ranges or [Interval(_ZERO, _ZERO)]
    low, high = (sum(ends) / len(ranges) for ends in zip(*ranges, strict=True))
    first, last = ranges[0].middle, ranges[-1].middle
    b = (first + last) / 2
    rho = {"nu-svc": (last - first) / 2, "one-class": -b}.get(problem.machine)
    epsilon = as_fraction(problem.parameters["epsilon"]) if problem.machine == "svr" else None
    if problem.machine == "nu-svr":
        epsilon = max((first - last) / 2, _ZERO)
    return b, (low, high), rho, epsilon


def _proved_solution(problem: BaseProblem, K: Any, qp: RationalQP, beta: Any) -> ExactSolution:
    """Return the model of β, once its P from the machine's own statement is found to equal D."""
    dual, costs, y = problem.dual, _costs(problem), as_fractions(problem.y)
    alpha, coef = abs(beta), sum_by_row(beta, len(K))
    scores = K @ coef
    norm, sign = coef @ scores, dual.sign.astype(int)
    if norm == 0 and problem.machine in ("nu-svc", "one-class"):
        message = "the optimum has w = 0 and ρ = 0, which decides nothing. Raise nu."
        raise TrivialSolutionError(message, alpha.astype(float), 0.0, None)
    ridge = np.diag(qp.Q) * 0
    if dual.has_ridge:
        ridge = np.array([1 / (2 * cost) if cost else _ZERO for cost in costs])
    gradient = qp.target - scores[dual.row] - ridge * beta
    b, b_interval, rho, epsilon = _offsets(problem, _best_multipliers(qp, beta, gradient))

    if problem.machine in REGRESSORS:
        margins = y - scores - b
        shortfall = sign * margins[dual.row] - epsilon
    else:
        margins = scores if problem.machine == "one-class" else y * (scores + b)
        shortfall = (1 if rho is None else rho) - margins
    power = 2 if dual.has_ridge else 1
    slacks = zip(costs, shortfall, strict=True)
    primal = norm / 2 + sum(cost * slack**power for cost, slack in slacks if cost and slack > 0)
    if "nu" in problem.parameters:  # Σ α is νW, or in regression ν Σ Cᵢ
        primal += sum(alpha) * (epsilon if rho is None else -rho)
    lower_bound = qp.target @ beta - norm / 2 - ridge @ beta**2 / 2
    start = _start(problem, qp)
    on_equalities = all(sum(beta[group]) == sum(start[group]) for group in qp.groups)
    in_box = all((qp.lower <= beta) & (beta <= qp.upper))
    if not (primal == lower_bound and on_equalities and in_box):
        raise ArithmeticError("the exact solver's proof failed; please report this problem")

    features = rational_features(problem)
    w = None if features is None else list(coef @ features)
    shaped = list(alpha) if len(alpha) == len(K) else [tuple(a) for a in alpha.reshape(-1, 2)]
    return ExactSolution(
        problem, shaped, w, b, b_interval, list(margins), norm, primal, list(coef), rho, epsilon,
        qp, shortfall,
    )  # fmt: skip


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_text, value))})"
    return str(value)
