"""Each machine's formulas, as the KKT report prints them. Its numbers come from the dual."""

from __future__ import annotations

from dataclasses import dataclass, replace

from qpsvm.problems.base import BaseProblem


@dataclass(frozen=True)
class Notation:
    """The defaults are those of the usual classifier."""

    measure: str = "m = y f(x)"  # what a row's constraints are about
    required: str = "1"  # the value that it has on a free row
    bound: str = "C"  # on α
    inactive_role: str = "outside"  # of a row with α = 0
    coefficient: str = "αᵢ yᵢ"
    primal: str = "½‖w‖² + Σ Cᵢ ξᵢ"
    dual: str = "Σ αᵢ - ½‖w‖²"
    equalities: tuple[str, ...] = ("Σ αᵢyᵢ = 0",)
    b_on_free_row: str = "yᵢ - w·φ(xᵢ)"


_NU_CLASSIFIER = Notation(
    required="ρ",
    bound="s",
    primal="½‖w‖² + Σ sᵢ ξᵢ - νWρ",
    dual="-½‖w‖²",
    equalities=("Σ αᵢyᵢ = 0", "Σ αᵢ = νW"),
    b_on_free_row="ρyᵢ - w·φ(xᵢ)",
)
_ONE_CLASS = replace(
    _NU_CLASSIFIER,
    measure="m = w·φ(x)",
    inactive_role="inside",
    coefficient="αᵢ",
    equalities=("Σ αᵢ = νW",),
    b_on_free_row="-w·φ(xᵢ)",
)
_REGRESSION = Notation(
    measure="r = y - f(x)",
    required="ε",
    inactive_role="inside",
    coefficient="(αᵢ - αᵢ*)",
    dual="Σ yᵢ (αᵢ - αᵢ*) - ε Σ (αᵢ + αᵢ*) - ½‖w‖²",
    equalities=("Σ (αᵢ - αᵢ*) = 0",),
    b_on_free_row="yᵢ ∓ ε - w·φ(xᵢ)",
)
_NU_REGRESSION = replace(
    _REGRESSION,
    primal="½‖w‖² + Σ Cᵢ (ξᵢ + νε)",
    dual="Σ yᵢ (αᵢ - αᵢ*) - ½‖w‖²",
    equalities=("Σ (αᵢ - αᵢ*) = 0", "Σ (αᵢ + αᵢ*) = ν Σ Cᵢ"),
)
_NOTATIONS = {
    "svc": Notation(),
    "svr": _REGRESSION,
    "nu-svc": _NU_CLASSIFIER,
    "nu-svr": _NU_REGRESSION,
    "one-class": _ONE_CLASS,
}


def notation_of(problem: BaseProblem) -> Notation:
    notation = _NOTATIONS[problem.machine]
    if not problem.intercept:
        notation = replace(notation, equalities=())
    if problem.hard:
        return replace(notation, primal="½‖w‖² / (least m)²")
    if problem.squared:
        squares = "αᵢ²" if problem.variables_per_row == 1 else "(αᵢ² + αᵢ*²)"
        dual = f"{notation.dual} - Σ {squares} / 4Cᵢ"
        return replace(notation, primal="½‖w‖² + Σ Cᵢ ξᵢ²", dual=dual)
    return notation


def kkt_condition(problem: BaseProblem, role: str, starred: bool) -> str:
    """Return the condition for a row in this role. `starred` chooses regression's α* over α."""
    notation, is_regression = notation_of(problem), problem.variables_per_row == 2
    alpha, required, bound = "α*" if starred else "α", notation.required, notation.bound
    if role == "zero weight":
        return "none"
    if role == "infeasible":
        return f"{alpha} ≥ 0" if problem.squared else f"0 ≤ {alpha} ≤ {bound}"
    if role == notation.inactive_role:
        return "α = α* = 0 needs |r| ≤ ε" if is_regression else f"α = 0 needs m ≥ {required}"
    # A margin falls short by being too small, and a residual by being too large.
    measure, falls_short, towards_slack = "m", "≤", "-"
    if is_regression:
        measure, falls_short, towards_slack = "-r" if starred else "r", "≥", "+"
    if role == "bounded":
        return f"{alpha} = {bound} needs {measure} {falls_short} {required}"
    if problem.hard:
        return f"{alpha} > 0 needs {measure} = {required}"
    if problem.squared:
        return f"{alpha} > 0 needs {measure} = {required} {towards_slack} {alpha}/2C"
    return f"0 < {alpha} < {bound} needs {measure} = {required}"
