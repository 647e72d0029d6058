"""A QP written out for amsmath, in symbols or in numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from qpsvm.formulation.standard_form import StandardForm
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.machines.by_name import REGRESSORS

_NORM = r"\tfrac12 \|w\|^2"
_SCORE = r"w \cdot \varphi(x_i)"
_LETTERS = {"alpha": r"\alpha", "xi": r"\xi", "rho": r"\rho", "epsilon": r"\varepsilon"}


def qp_in_latex(problem: BaseProblem, form: str, qp: StandardForm | None) -> str:
    """Return an `aligned` block: with the numbers of the standard form `qp`, or in symbols."""
    if qp is not None:
        parts = _primal_in_numbers(qp) if form == "primal" else _dual_in_numbers(qp)
    elif problem.machine in REGRESSORS:
        parts = _tube_primal(problem) if form == "primal" else _tube_dual(problem)
    else:
        parts = _margin_primal(problem) if form == "primal" else _margin_dual(problem)
    objective, *constraints = parts
    verb = r"\max" if form == "dual" else r"\min"
    lines = [rf"{verb} \quad & {objective}", rf"\text{{subject to}} \quad & {constraints[0]}"]
    lines += [f"& {constraint}" for constraint in constraints[1:]]
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


# Each function from here on returns the objective, and then the constraints.


def _margin_primal(problem: BaseProblem) -> list[str]:
    margin = f"y_i ({_SCORE} + b)" if problem.intercept else rf"y_i \, {_SCORE}"
    if "nu" in problem.parameters:
        margin = _SCORE if problem.machine == "one-class" else margin
        objective = rf"{_NORM} + \sum_i s_i \xi_i - \nu W \rho"
        return [objective, rf"{margin} \ge \rho - \xi_i", r"\xi_i \ge 0"]
    if problem.hard:
        return [_NORM, rf"{margin} \ge 1"]
    if problem.squared:
        return [rf"{_NORM} + \sum_i C_i \xi_i^2", rf"{margin} \ge 1 - \xi_i"]
    return [rf"{_NORM} + \sum_i C_i \xi_i", rf"{margin} \ge 1 - \xi_i", r"\xi_i \ge 0"]


def _margin_dual(problem: BaseProblem) -> list[str]:
    labels = "" if problem.machine == "one-class" else "y_i y_j "
    quadratic = rf"- \tfrac12 \sum_{{i,j}} \alpha_i \alpha_j {labels}k(x_i, x_j)"
    balance = [r"\sum_i \alpha_i y_i = 0"] if problem.dual.sums_to_zero else []
    if "nu" in problem.parameters:
        return [quadratic, *balance, r"\sum_i \alpha_i = \nu W", r"0 \le \alpha_i \le s_i"]
    objective = rf"\sum_i \alpha_i {quadratic}"
    if problem.dual.has_ridge:
        objective += r" - \sum_i \frac{\alpha_i^2}{4 C_i}"
    box = r"\alpha_i \ge 0" if problem.hard or problem.squared else r"0 \le \alpha_i \le C_i"
    return [objective, *balance, box]


def _tube_primal(problem: BaseProblem) -> list[str]:
    f = f"({_SCORE} + b)" if problem.intercept else _SCORE
    walls = [rf"y_i - {f} \le \varepsilon + \xi_i", rf"{f} - y_i \le \varepsilon + \xi^*_i"]
    if problem.squared:
        return [rf"{_NORM} + \sum_i C_i (\xi_i^2 + \xi_i^{{*2}})", *walls]
    price = r" + \nu \varepsilon" if "nu" in problem.parameters else ""
    return [rf"{_NORM} + \sum_i C_i (\xi_i + \xi^*_i{price})", *walls, r"\xi_i, \xi^*_i \ge 0"]


def _tube_dual(problem: BaseProblem) -> list[str]:
    beta_i, beta_j = r"(\alpha_i - \alpha^*_i)", r"(\alpha_j - \alpha^*_j)"
    total = r"\sum_i (\alpha_i + \alpha^*_i)"
    objective = rf"\sum_i y_i {beta_i} - \tfrac12 \sum_{{i,j}} {beta_i} {beta_j} k(x_i, x_j)"
    equalities = [rf"\sum_i {beta_i} = 0"] if problem.intercept else []
    if "nu" in problem.parameters:
        equalities.append(rf"{total} = \nu \sum_i C_i")
    else:
        objective += rf" - \varepsilon {total}"
    if problem.squared:
        objective += r" - \sum_i \frac{\alpha_i^2 + \alpha_i^{*2}}{4 C_i}"
        return [objective, *equalities, r"\alpha_i, \alpha^*_i \ge 0"]
    return [objective, *equalities, r"0 \le \alpha_i, \alpha^*_i \le C_i"]


def _primal_in_numbers(qp: StandardForm) -> list[str]:
    names = [_symbol(variable) for variable in qp.variables]
    squares = [f"{{{name}}}^2" if "*" in name else f"{name}^2" for name in names]
    d = sum(name.startswith("w") for name in names)
    objective = rf"\tfrac12 ({' + '.join(squares[:d]) or '0'})"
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
    if len(qp.h) == len(names):  # there are no upper bounds
        return [objective, *equalities, rf"{', '.join(names)} \ge 0"]
    limits = zip(names, qp.h[len(names) :], strict=True)
    box = [rf"0 \le {name} \le {_number(limit)}" for name, limit in limits]
    return [objective, *equalities, *box]


def _symbol(variable: str) -> str:
    r"""Return a name such as "alpha*[3]" as "\alpha^*_{3}".

    Rows count from 0, as in every report. Features count from 1, as on a figure's axes.
    """
    if variable.startswith("w["):
        return f"w_{{{int(variable[2:-1]) + 1}}}"
    variable = re.sub("^[a-z]+", lambda word: _LETTERS.get(word[0], word[0]), variable)
    return re.sub(r"\[(\d+)\]", r"_{\1}", variable).replace("*", "^*")


def _sum(factors: Iterable[float], names: Sequence[str]) -> str:
    terms = []
    for factor, name in zip(factors, names, strict=True):
        if factor:
            size = "" if abs(factor) == 1 else _number(abs(factor)) + " "
            terms.append(f"{'-' if factor < 0 else '+'} {size}{name}")
    return " ".join(terms).removeprefix("+ ") or "0"


def _number(value: float) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", f"{value:.6g}")
