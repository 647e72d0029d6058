"""A QP written out for amsmath, in symbols or in numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from qpsvm.formulation.standard_form import StandardForm
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.notation import Notation, TermNotation
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION

_LETTERS = {name: "\\" + name for name in ("alpha", "xi", "zeta", "rho")}
_LETTERS["epsilon"] = r"\varepsilon"
# From the notation's symbols to LaTeX, in this order.
_SPELLINGS = (
    (r"(\([^()]*\)|\S+²) / (\(.*?ᵢ\)|\S+)", r"\\frac{\1}{\2}"), (r"\{\((.*?)\)\}", r"{\1}"),
    (r"ᵢ(\*+)²", r"_i^{\g<1>2}"), (r"([ᵢⱼ])(\*+)", r"^{\2}\1"), (r"\^\{\*\}", "^*"),
    (r"(?<=[\dαδενξρτ])(?=[A-Za-zαδενξρτ])", " "), ("huber", r"\\operatorname{huber}"),
    ("Σ", r"\\sum_i"), ("½‖w‖²", r"\\tfrac12 \\|w\\|^2"), ("·", r" \\cdot "),
    ("ᵢ", "_i"), ("ⱼ", "_j"), ("²", "^2"), ("≥", r"\\ge"), ("≤", r"\\le"),
    ("α", r"\\alpha"), ("δ", r"\\delta"), ("ν", r"\\nu"),
    ("ε", r"\\varepsilon"), ("ξ", r"\\xi"), ("ρ", r"\\rho"), ("τ", r"\\tau"), ("φ", r"\\varphi"),
)  # fmt: skip


def qp_in_latex(problem: BaseProblem, form: str, qp: StandardForm | None) -> str:
    """Return an `aligned` block: with the numbers of the standard form `qp`, or in symbols."""
    if qp is not None:
        parts = _primal_in_numbers(qp) if form == "primal" else _dual_in_numbers(qp)
    elif problem.declaration.is_general:
        parts = list(map(_spelled, _general_in_symbols(problem, form)))
    else:
        in_symbols = _primal_in_symbols if form == "primal" else _dual_in_symbols
        parts = list(map(_spelled, in_symbols(Notation(problem))))
    objective, *constraints = parts
    verb = r"\max" if form == "dual" else r"\min"
    lines = [rf"{verb} \quad & {objective}", rf"\text{{subject to}} \quad & {constraints[0]}"]
    lines += [f"& {constraint}" for constraint in constraints[1:]]
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def _spelled(formula: str) -> str:
    for pattern, spelling in _SPELLINGS:
        formula = re.sub(pattern, spelling, formula)
    return formula


# Each function from here on returns the objective, and then the constraints.


def _primal_in_symbols(notation: Notation) -> list[str]:
    has_b = any(offset.name == "b" and not offset.negative for offset in notation.offsets)
    f = "(w·φ(xᵢ) + b)" if has_b else "w·φ(xᵢ)"
    measures = {"m": f"yᵢ {f}" if notation.task is CLASSIFICATION else f}
    if notation.task is REGRESSION:
        measures = {"r": f"yᵢ - {f}"}
    measures |= {"-r": f"{f} - yᵢ", "-m": f"-{measures.get('m')}"}

    def constraint(term: TermNotation) -> str:
        wish = measures[term.measure] + term.wish.removeprefix(term.measure)
        return wish if term.term.is_hard else f"{wish} {term.towards_slack} ξᵢ{term.star}"

    slacks = [f"ξᵢ{t.star}" for t in notation.terms if not (t.term.is_hard or t.term.squared)]
    bounds = [f"{', '.join(slacks)} ≥ 0"] if slacks else []
    return [f"½‖w‖²{notation.loss}", *map(constraint, notation.terms), *bounds]


def _dual_in_symbols(notation: Notation) -> list[str]:
    beta = notation.coefficient
    squared_norm = rf"\tfrac12 \sum_{{i,j}} {beta} {beta.replace('ᵢ', 'ⱼ')} k(xᵢ, xⱼ)"
    box = [
        f"αᵢ{t.star} ≥ 0" if t.term.squared or t.term.is_hard else f"0 ≤ αᵢ{t.star} ≤ {t.cost}ᵢ"
        for t in notation.terms
    ]
    return [notation.dual(squared_norm), *map(notation.equality, notation.offsets), *box]


def _general_in_symbols(problem: BaseProblem, form: str) -> list[str]:
    """Term j has a direction a, a factor e of b, a target t, an upper bound u and a ridge r."""
    l1_ratio, has_b = problem.declaration.l1_ratio, problem.intercept
    if form == "primal":
        penalty = [f"{_number(l1_ratio)} \\|w\\|_1"] * (l1_ratio > 0)
        penalty += [f"{_number(1 - l1_ratio)} · " * (l1_ratio > 0) + "½‖w‖²"] * (l1_ratio < 1)
        loss = r"\sum_j \max_{0 ≤ α ≤ uⱼ} (α sⱼ - \tfrac12 rⱼ α²)"
        return [" + ".join([*penalty, loss]), "sⱼ = tⱼ - aⱼ·w" + " - eⱼ b" * has_b]
    objective, v = r"\sum_j (tⱼ αⱼ - \tfrac12 rⱼ αⱼ²)", r"\sum_j αⱼ aⱼ"
    constraints = [r"\sum_j αⱼ eⱼ = 0"] * has_b + ["0 ≤ αⱼ ≤ uⱼ"]
    if l1_ratio == 1:
        return [objective, rf"\|{v}\|_\infty ≤ 1", *constraints]
    if l1_ratio:
        v = rf"\operatorname{{soft}}({v}, {_number(l1_ratio)})"
    return [rf"{objective} - {_number(0.5 / (1 - l1_ratio))} \|{v}\|^2", *constraints]


def _primal_in_numbers(qp: StandardForm) -> list[str]:
    names = [_symbol(variable) for variable in qp.variables]
    squares = [f"{{{name}}}^2" if "*" in name else f"{name}^2" for name in names]
    d = sum(name.startswith("w") for name in names)
    objective = rf"\tfrac12 ({' + '.join(squares[:d]) or '0'})"
    if (qp.P.diagonal()[:d] != 1).any():  # an ℓ1 penalty has taken some or all of it
        objective = _sum(qp.P.diagonal()[:d] / 2, squares[:d])
    loss = _sum([*qp.q, *(qp.P.diagonal()[d:] / 2)], names + squares[d:])
    if loss != "0":
        objective += f" {loss}" if loss.startswith("-") else f" + {loss}"
    rows = zip(-qp.G, 0.0 - qp.h, strict=True)
    return [objective, *(rf"{_sum(row, names)} \ge {_number(side)}" for row, side in rows)]


def _dual_in_numbers(qp: StandardForm) -> list[str]:
    names = [_symbol(variable) for variable in qp.variables]
    matrix = r" \\ ".join(" & ".join(map(_number, row)) for row in qp.P)
    columns = "r" * len(names)  # bmatrix stops at ten columns
    array = rf"\begin{{array}}{{{columns}}} {matrix} \end{{array}}"
    objective = rf"- \tfrac12 \alpha^\top \left[{array}\right] \alpha"
    if qp.q.any():
        objective = f"{_sum(-qp.q, names)} {objective}"
    rows = zip(qp.A, qp.b, strict=True)
    equalities = [f"{_sum(row, names)} = {_number(side)}" for row, side in rows]
    limits = dict(zip(qp.G[len(names) :].argmax(axis=1), qp.h[len(names) :], strict=True))
    box = [rf"0 \le {names[place]} \le {_number(limit)}" for place, limit in limits.items()]
    if unbounded := [name for place, name in enumerate(names) if place not in limits]:
        box.append(rf"{', '.join(unbounded)} \ge 0")
    return [objective, *equalities, *box]


def _symbol(variable: str) -> str:
    r"""Return a name such as "alpha*[3]" as "\alpha^*_{3}".

    Rows count from 0, as in every report. Features count from 1, as on a figure's axes.
    """
    if variable.startswith("w["):
        return f"w_{{{int(variable[2:-1]) + 1}}}"
    variable = re.sub("^[a-z]+", lambda word: _LETTERS.get(word[0], word[0]), variable)
    variable = re.sub(
        r"\*+", lambda stars: "^*" if stars[0] == "*" else f"^{{{stars[0]}}}", variable
    )
    return re.sub(r"\[(\d+)\]", r"_{\1}", variable)


def _sum(factors: Iterable[float], names: Sequence[str]) -> str:
    terms = []
    for factor, name in zip(factors, names, strict=True):
        if factor:
            size = "" if abs(factor) == 1 else _number(abs(factor)) + " "
            terms.append(f"{'-' if factor < 0 else '+'} {size}{name}")
    return " ".join(terms).removeprefix("+ ") or "0"


def _number(value: float) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", f"{value:.6g}")
