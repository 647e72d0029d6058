"""Answers given on the command line, for `check` and `explain`."""

from fractions import Fraction
from os.path import isfile
from pathlib import Path
from typing import Any

ALPHA_HELP = "An α for each row; in regression α and α*, or α - α*."
W_HELP = "The weights: numbers such as -1,2 or 1/3,2/3, or a file."
B_HELP = "The intercept, such as -2 or 1/3; by default the best."


def read_answer(problem: Any, alpha: Path | None, w: str | None, b: str | None) -> dict[str, Any]:
    """Return the keywords that give this answer to `qpsvm.explain`."""
    from qpsvm.io.readers.alpha_file import read_alpha

    answer: dict[str, Any] = {"alpha": None}
    if alpha is not None:
        answer["alpha"] = read_alpha(alpha, len(problem.y), problem.variables_per_row)
    if w is not None:
        text = Path(w).read_text(encoding="utf-8-sig") if isfile(w) else w
        cells = text.translate(str.maketrans("[](),", "     ")).split()
        answer["w"] = [_number(cell, "-w takes numbers or a file of them") for cell in cells]
    if b is not None:
        answer["b"] = _number(b, "-b takes a number")
    return answer


def _number(text: str, expected: str) -> float:
    try:
        text = text.replace("−", "-")
        return float(Fraction(text)) if "/" in text else float(text)
    except (ValueError, ArithmeticError):
        raise ValueError(f"{expected}, not {text[:40]!r}") from None
