"""A QP written out for amsmath."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

_SUMS = r"\sum_i \alpha_i - \tfrac12 \sum_{i,j} \alpha_i \alpha_j y_i y_j k(x_i, x_j)"
_MARGIN = r"y_i (w \cdot \varphi(x_i) + b) \ge 1"
_IN_SYMBOLS = {
    ("primal", True): [r"\tfrac12 \|w\|^2", _MARGIN],
    ("primal", False): [
        r"\tfrac12 \|w\|^2 + \sum_i C_i \xi_i",
        _MARGIN + r" - \xi_i",
        r"\xi_i \ge 0",
    ],
    ("dual", True): [_SUMS, r"\sum_i \alpha_i y_i = 0", r"\alpha_i \ge 0"],
    ("dual", False): [_SUMS, r"\sum_i \alpha_i y_i = 0", r"0 \le \alpha_i \le C_i"],
}


def qp_in_latex(form: str, hard: bool, qp: Any) -> str:
    """Return an `aligned` block: with the numbers of the standard form `qp`, or in symbols."""
    objective, *constraints = _IN_SYMBOLS[form, hard] if qp is None else _in_numbers(form, hard, qp)
    verb = r"\max" if form == "dual" else r"\min"
    lines = [rf"{verb} \quad & {objective}", rf"\text{{subject to}} \quad & {constraints[0]}"]
    lines += [f"& {constraint}" for constraint in constraints[1:]]
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def _in_numbers(form: str, hard: bool, qp: Any) -> list[str]:
    names = [
        re.sub(r"\[(\d+)\]", r"_{\1}", re.sub("^(alpha|xi)", r"\\\1", v)) for v in qp.variables
    ]
    if form == "primal":
        squares = " + ".join(f"{name}^2" for name in names if name.startswith("w"))
        objective = rf"\tfrac12 ({squares})" + ("" if hard else f" + {_sum(qp.q, names)}")
        rows = zip(-qp.G, 0.0 - qp.h, strict=True)
        return [objective, *(rf"{_sum(row, names)} \ge {_number(side)}" for row, side in rows)]
    matrix = r" \\ ".join(" & ".join(map(_number, row)) for row in qp.P)
    columns = "r" * len(names)  # bmatrix stops at ten columns
    array = rf"\begin{{array}}{{{columns}}} {matrix} \end{{array}}"
    quadratic = rf"\alpha^\top \left[{array}\right] \alpha"
    if hard:
        box = [rf"{', '.join(names)} \ge 0"]
    else:
        limits = zip(names, qp.h[len(names) :], strict=True)
        box = [rf"0 \le {name} \le {_number(limit)}" for name, limit in limits]
    return [rf"{_sum(-qp.q, names)} - \tfrac12 {quadratic}", f"{_sum(qp.A[0], names)} = 0", *box]


def _sum(factors: Iterable[float], names: Sequence[str]) -> str:
    terms = []
    for factor, name in zip(factors, names, strict=True):
        if factor:
            size = "" if abs(factor) == 1 else _number(abs(factor)) + " "
            terms.append(f"{'-' if factor < 0 else '+'} {size}{name}")
    return " ".join(terms).removeprefix("+ ") or "0"


def _number(value: float) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", f"{value:.6g}")
