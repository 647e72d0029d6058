"""How a solve ended, and what it took."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from qpsvm.pickling import Pickled, pickled_by_name


@pickled_by_name
class Status(StrEnum):
    """How a solve ended. Each member equals its name in lower case.

    Attributes:
        OPTIMAL: The certificate passes. No solver's own claim can set this.
        INACCURATE: The solver finished, but the certificate does not pass.
        ITERATION_LIMIT, TIME_LIMIT: That limit stopped it before the certificate passed.

    >>> Status.TIME_LIMIT == "time_limit"
    True
    """

    OPTIMAL = "optimal"
    INACCURATE = "inaccurate"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"


@dataclass(frozen=True)
class Stats(Pickled):
    """How the answer was reached. `solver` joins with "+" the solvers that "auto" chained."""

    solver: str
    form: str
    decomposed: bool
    iterations: int
    polish_rounds: int
    seconds: dict[str, float]  # presolve, kernel, compile, solver, polish, certificate
