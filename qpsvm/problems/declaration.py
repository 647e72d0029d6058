"""What a machine is, apart from any data: the terms that each row pays for, and the offsets.

    minimise  ½‖w‖² + Σ (price × offset) + Σᵢ Σ (the loss of each term on row i)

A term wants the row's *measure* m on one side of a bound. The machine's task says what m is: the
margin y·f(x) for a classifier, and the residual y - f(x) in regression.

The numbers here are floats, or fractions for the exact solver. Costs and prices are those of a row
of weight 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qpsvm.pickling import Pickled


@dataclass(frozen=True)
class Term:
    """A wish that m ≥ `bound` if `side` is +1, or m ≤ `bound` if it is -1, and the cost of missing.

    A shortfall s > 0 pays cost·s. With `squared` it pays cost·s². With `huber` = δ it pays
    cost·s² / 2δ up to δ, and cost·(s - δ/2) from there on. An infinite cost forbids it.
    """

    side: int
    bound: Any
    cost: Any
    squared: bool = False
    huber: Any = 0
    symbols: tuple[str, str] | None = None  # for the bound and the cost; by default their values

    def __post_init__(self) -> None:
        if not self.cost > 0:
            raise ValueError(f"a term's cost must be positive, not {self.cost!r}")
        if self.squared and self.huber:
            raise ValueError("huber and squared are two different losses: choose one")
        if self.is_hard and self.huber:
            raise ValueError("with C = inf there is no slack, so huber means nothing")

    @property
    def is_hard(self) -> bool:
        return bool(self.cost == math.inf)

    @property
    def is_curved(self) -> bool:
        """Whether its loss gives the dual a ridge."""
        return bool(self.squared or self.huber) and not self.is_hard


def at_least(bound: Any, **loss: Any) -> Term:
    return Term(+1, bound, **loss)


def at_most(bound: Any, **loss: Any) -> Term:
    return Term(-1, bound, **loss)


@dataclass(frozen=True)
class Offset(Pickled):
    """A variable besides w, which adds `price` times its value to the objective.

    "b" is added to f. "rho" makes every term's bound stricter, and "epsilon" makes it looser.
    """

    name: str
    price: Any = 0
    symbol: str = "0"  # for the size of the price over all rows, such as "νW"
    negative: str | None = None  # the name of -b, where the textbook uses that in place of b

    @property
    def strictness(self) -> int:
        """What one unit of it adds to every shortfall, apart from moving f."""
        return {"b": 0, "rho": 1, "epsilon": -1}[self.name]


INTERCEPT = Offset("b")


@dataclass(frozen=True)
class Declaration:
    """The terms of a row, and the offsets: none, b, or b and one other.

    Terms on the same side are listed in the order in which they begin to pay.
    """

    terms: Sequence[Term]
    offsets: Sequence[Offset] = ()
    l1_ratio: float = 0.0  # λ: the penalty is λ‖w‖₁ + ½(1 - λ)‖w‖²
    constraints: Sequence[Any] = ()
    custom_terms: Sequence[Any] = ()  # on combinations of rows, in place of `terms`

    def __post_init__(self) -> None:
        names = [offset.name for offset in self.offsets]
        if names not in ([], ["b"], ["b", "rho"], ["b", "epsilon"]):
            raise ValueError(f"the offsets must be b, and then perhaps rho or epsilon, not {names}")
        if self.is_general and (len(names) > 1 or any(o.price for o in self.offsets)):
            raise ValueError("a machine with ρ or ε as a variable takes no constraints or l1_ratio")

    @property
    def is_general(self) -> bool:
        """Whether it needs more than the one dual: see `problems/general`."""
        return bool(self.l1_ratio or self.constraints or self.custom_terms)

    def has_offset(self, name: str) -> bool:
        return any(offset.name == name for offset in self.offsets)

    @property
    def is_scale_free(self) -> bool:
        """Whether ρ alone sets the size of f, so that the optimum may be w = 0 and ρ = 0."""
        return any("rho" in (offset.name, offset.negative) for offset in self.offsets)
