"""An answer is α, b and w, whoever gave it. This also reads the shapes in which users write α."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

import numpy as np

from qpsvm.numerics.arrays import Vector, as_vector
from qpsvm.pickling import Pickled, pickled_by_name
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.term_list import TermList
from qpsvm.reporting.spelling import counted
from qpsvm.results.status import Status


@pickled_by_name
class Origin(StrEnum):
    """Where an answer comes from, which says how much of it the polish may trust."""

    WORKING_SET = auto()  # α lies exactly on its bounds, and `scores` are current
    INEXACT = auto()  # α only comes near its bounds, as in an interior-point method or ADMM
    USER = auto()  # a user's function, which may be anywhere


@dataclass(frozen=True, eq=False)
class Answer(Pickled):
    """What a solver or a person proposes. It unpacks as `alpha, b, w`.

    Attributes:
        alpha: The dual variables, or None from a method that has only w.
        b, w: The intercept and the weights, or None to have them found from α.
        status, certificate: In `Solution.raw`, the solver's own word for how it ended, and the
            certificate of this answer.
    """

    alpha: Any
    b: float | None = None
    w: Vector | None = None
    origin: Origin = Origin.INEXACT
    status: str = "converged"
    converged: bool = True  # whether it met its own test of optimality
    limit: Status | None = None  # the limit that stopped it, if one did
    scores: Any = None  # w·φ(x) for each row
    at_rounding_level: bool = False  # whether its KKT violation leaves nothing to polish
    rough: Any = None  # the solver's `Scores`, if some of them are only float32's
    certificate: Any = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.alpha, self.b, self.w))

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __repr__(self) -> str:
        return f"Answer(alpha={self.alpha!r}, b={self.b!r}, w={self.w!r})"


def as_alpha(problem: BaseProblem, values: Any, name: str, multipliers: Any = None) -> Vector:
    """Return a value for each variable of the dual, from an α as users write it."""
    places, sign = problem.with_all_terms.places, problem.with_all_terms.primal.sign
    if multipliers is None and np.shape(values) == sign.shape:  # one for every term, in order
        return as_vector(values, name, len(sign))
    if len([] if multipliers is None else multipliers) != len(places):
        raise ValueError(
            f"this problem has {counted(len(places), 'constraint')}, so {name} goes with as many "
            "multipliers, an array for each, as in solution.multipliers. Or else append to it, "
            "flattened, an α for each finite bound in order"
        )
    parts = [_own_alpha(problem, values, name)]
    given = () if multipliers is None else multipliers
    for (constraint, terms, rows), prices in zip(places, given, strict=True):
        prices = as_vector(np.ravel(prices), "a constraint's multipliers", constraint.A.shape[0])
        parts.append(np.maximum(sign[terms] * prices[rows], 0.0))
    return np.concatenate(parts)


def _own_alpha(problem: BaseProblem, values: Any, name: str) -> Vector:
    n, count = problem.dual.n_rows, problem.variables_per_row
    if count == 1:
        return as_vector(values, name, n)
    if np.shape(values) == (n, count):
        return as_vector(np.ravel(values), name, count * n)
    if np.size(values) != n:
        raise ValueError(
            f"{name} must be {n} × {count}, with α and α* for each row, or their {n} differences; "
            f"but its shape is {np.shape(values)}"
        )
    return problem.dual.alpha_from_coef(net_alpha(problem, as_vector(values, name, n)))


def net_alpha(problem: TermList, coef: Vector) -> Vector:
    """Turn each row's β into α or α - α*, which has the sign of the row's first term; or back."""
    return problem.dual.sign[:: problem.variables_per_row] * coef


def from_model(
    problem: BaseProblem, coef: Vector, b: float = 0.0, w: Vector | None = None
) -> Answer:
    """Return α, b and w as `certify` takes them, from those of a model that may hold f / ρ."""
    rho = 1.0
    if problem.declaration.has_offset("rho") and coef.any():  # then Σ α = νW gives ρ
        rho = abs(problem.dual.offsets[1].price) / abs(coef).sum()
    return Answer(net_alpha(problem, rho * coef), rho * b, None if w is None else rho * w)
