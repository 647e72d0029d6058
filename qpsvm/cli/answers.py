"""Answers given on the command line, for `check` and `explain`."""

from os.path import isfile
from pathlib import Path
from typing import Annotated, Any

from qpsvm.cli.options import as_number, option

ALPHA_HELP = "An α for each row; in regression α and α*, or α - α*."
W_HELP = "The weights: numbers such as -1,2 or 1/3,2/3, or a file."
B_HELP = "The intercept, such as -2 or 1/3; by default the best."
PassMark = Annotated[
    float | None,
    option(
        "The largest relative error that passes. By default 0.05.",
        metavar="ERROR",
    ),
]


def read_answer(problem: Any, alpha: Path | None, w: str | None, b: str | None) -> dict[str, Any]:
    """Return the keywords that give this answer to `qpsvm.explain`."""
    from qpsvm.io.readers.answer_file import read_answer_file

    answer: dict[str, Any] = {"alpha": None}
    if alpha is not None:
        answer = read_answer_file(alpha, problem, is_alpha=True)
    if w is not None:
        text = Path(w).read_text(encoding="utf-8-sig") if isfile(w) else w
        cells = text.translate(str.maketrans("[](),", "     ")).split()
        answer["w"] = [as_number(cell, "-w takes numbers or a file of them") for cell in cells]
    if b is not None:
        answer["b"] = as_number(b, "-b takes a number")
    return answer
