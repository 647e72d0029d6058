"""A machine's formulas in words and symbols, derived from its declaration."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

from qpsvm.kernels.definitions import Linear
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.declaration import Offset, Term
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION

LETTERS = {"b": "b", "rho": "ρ", "epsilon": "ε"}


@dataclass(frozen=True)
class TermNotation:
    """A term as it is read, such as "m ≥ 1", "r ≤ ε" or "-r ≤ ε"."""

    term: Term
    star: str  # tells a row's variables apart: α, α*
    measure: str
    side: int  # +1 for ≥
    required: str
    cost: str

    @classmethod
    def of(cls, term: Term, number: int, measure: str) -> TermNotation:
        required, cost = term.symbols or (f"{float(term.bound):g}", f"{float(term.cost):g}s")
        if required.startswith("-"):
            return cls(term, "*" * number, f"-{measure}", -term.side, required[1:], cost)
        return cls(term, "*" * number, measure, term.side, required, cost)

    @property
    def wish(self) -> str:
        return f"{self.measure} {'≥' if self.side > 0 else '≤'} {self.required}"

    @property
    def towards_slack(self) -> str:
        """The sign with which a slack moves the bound."""
        return "-" if self.side > 0 else "+"

    def condition(self, role: str) -> str:
        """Return the KKT condition of a variable that is "free", "bounded" or "infeasible"."""
        alpha, term, required = f"α{self.star}", self.term, self.required
        if role == "infeasible":
            return f"{alpha} ≥ 0" if term.squared or term.is_hard else f"0 ≤ {alpha} ≤ {self.cost}"
        if role == "bounded":
            relation, width = "≤" if self.side > 0 else "≥", f" {self.towards_slack} δ"
            required += width if term.huber else ""
            return f"{alpha} = {self.cost} needs {self.measure} {relation} {required}"
        if term.huber:
            required += f" {self.towards_slack} δ{alpha}/{_factor('', self.cost)}"
        elif term.is_curved:
            required += f" {self.towards_slack} {alpha}/{_factor('2', self.cost)}"
        inside = f"{alpha} > 0" if term.squared or term.is_hard else f"0 < {alpha} < {self.cost}"
        return f"{inside} needs {self.measure} = {required}"


class Notation:
    def __init__(self, problem: BaseProblem) -> None:
        self.task, self.offsets = problem.task, problem.declaration.offsets
        self.is_hard_margin, letter = problem.dual.loss.is_hard_margin, problem.task.measure[0]
        self.point = "xᵢ" if isinstance(problem.kernel, Linear) else "φ(xᵢ)"
        self.terms = [
            TermNotation.of(t, k, letter) for k, t in enumerate(problem.declaration.terms)
        ]

    @property
    def coefficient(self) -> str:
        """β, such as "αᵢ yᵢ" or "(αᵢ - αᵢ*)"."""
        orientation = -1 if self.task is REGRESSION else 1
        net = _signed_sum([(orientation * t.term.side, f"αᵢ{t.star}") for t in self.terms])
        return f"{net} yᵢ" if self.task is CLASSIFICATION else net

    @property
    def loss(self) -> str:
        """What the primal adds to ½‖w‖², with its leading sign."""
        parts, soft = [], [t for t in self.terms if not t.term.is_hard]
        for cost, group in groupby(soft, lambda t: t.cost):
            parts.append(f" + Σ {cost}ᵢ {_signed_sum([(1, _loss_of(t)) for t in group])}")
        for offset in self.offsets:
            if offset.price:
                letter = LETTERS[offset.negative or offset.name]
                sign = "+" if (offset.price > 0) != bool(offset.negative) else "-"
                product = letter + offset.symbol if "Σ" in offset.symbol else offset.symbol + letter
                parts.append(f" {sign} {product}")
        return "".join(parts)

    @property
    def primal(self) -> str:
        return "½‖w‖² / (least m)²" if self.is_hard_margin else f"½‖w‖²{self.loss}"

    def dual(self, squared_norm: str = "½‖w‖²") -> str:
        parts = [f"+ Σ yᵢ {self.coefficient}"] if self.task is REGRESSION else []
        variables = [LETTERS[offset.negative or offset.name] for offset in self.offsets]
        for required, group in groupby(self.terms, lambda t: t.required):
            if required not in ("0", *variables):
                terms = list(group)
                first = terms[0].side
                net = _signed_sum([(first * t.side, f"αᵢ{t.star}") for t in terms])
                factor = "" if required == "1" else f"{required} "
                parts.append(f"{'+' if first > 0 else '-'} {factor}Σ {net}")
        parts.append(f"- {squared_norm}")
        ridged = [t for t in self.terms if t.term.is_curved]
        for (cost, huber), group in groupby(ridged, lambda t: (t.cost, bool(t.term.huber))):
            squares = _signed_sum([(1, f"αᵢ{t.star}²") for t in group])
            parts.append(
                f"- {'δ ' * huber}Σ {squares} / {_factor('2' if huber else '4', f'{cost}ᵢ')}"
            )
        text = " ".join(parts)
        return text.removeprefix("+ ") if text.startswith("+") else f"-{text[2:]}"

    def equality(self, offset: Offset) -> str:
        left = self.coefficient.replace(" yᵢ", "yᵢ")
        if offset.strictness:
            left = _signed_sum([(1, f"αᵢ{t.star}") for t in self.terms])
        return f"Σ {left} = {offset.symbol}"

    @property
    def b_on_free_row(self) -> str | None:
        """The value of b at which a row is on its bound, if one formula serves for every term."""
        required, score = self.terms[0].required, f"w·{self.point}"
        if any(t.required != required or t.term.is_curved for t in self.terms):
            return None
        if self.task is CLASSIFICATION:
            return f"{'' if required == '1' else required}yᵢ - {score}"
        return f"yᵢ ∓ {required} - {score}" if self.task is REGRESSION else f"-{score}"

    @property
    def inactive_condition(self) -> str:
        """The KKT condition of a row whose α are all 0."""
        wishes = [t.wish for t in self.terms]
        if wishes[1:] == [f"-{wishes[0]}"]:
            wishes = [f"|{wishes[0][0]}|{wishes[0][1:]}"]
        return f"{' = '.join(f'α{t.star}' for t in self.terms)} = 0 needs {' and '.join(wishes)}"


def _loss_of(term: TermNotation) -> str:
    slack = f"ξᵢ{term.star}"
    return f"huber({slack})" if term.term.huber else f"{slack}²" if term.term.squared else slack


def _factor(number: str, cost: str) -> str:
    """Return a divisor such as "2C", in brackets if the cost is itself a product."""
    if len(cost.removesuffix("ᵢ")) == 1:
        return number + cost
    return f"({number}·{cost})" if number else f"({cost})"


def _signed_sum(parts: list[tuple[int, str]]) -> str:
    """Return a sum such as "αᵢ" or "(αᵢ - αᵢ*)"."""
    text = " ".join(f"{'+' if sign > 0 else '-'} {name}" for sign, name in parts).removeprefix("+ ")
    return f"({text})" if " " in text else text
