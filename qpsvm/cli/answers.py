"""Answers given on the command line, for `check` and `explain`."""

from os.path import isfile
from pathlib import Path
from typing import Annotated, Any

from qpsvm.cli.options import as_number, load, option

ALPHA_HELP = "An α for each row; in regression α and α*, or α - α*."
W_HELP = "The weights: numbers such as -1,2 or 1/3,2/3, or a file."
B_HELP = "The intercept, such as -2 or 1/3; by default the best for that w."
PassMark = Annotated[
    float | None,
    option("The largest relative error that passes. By default 0.05.", metavar="ERROR"),
]


def read_answer(
    problem: Any,
    course: Any,
    encoding: str | None,
    alpha: Path | None,
    w: str | None,
    b: str | None,
) -> Any:
    """Return the answer that --alpha, -w and -b give."""
    from qpsvm.io.files import read_text
    from qpsvm.io.readers.answer_file import ReadAnswer, read_answer_file

    answer = ReadAnswer(dict.fromkeys(("alpha", "w", "b")), [])
    if alpha is not None:
        answer = read_answer_file(alpha, problem, course.names, encoding, is_alpha=True)
    if w is not None:
        text = read_text(Path(w), encoding) if isfile(w) else w
        cells = text.translate(str.maketrans("[](),", "     ")).split()
        answer.given["w"] = [
            as_number(cell, "-w takes numbers or a file of them") for cell in cells
        ]
    if b is not None:
        answer.given["b"] = as_number(b, "-b takes a number")
    return answer


def load_exercise(
    data: str, stated: dict[str, Any], reading: Any, course: Any, class_weight: str | None = None
) -> Any:
    """Return the problem that the options state, with -C or --lambda in the course's own sense."""
    from qpsvm.fit.recipe import row_weights
    from qpsvm.numerics.arrays import positive

    has_own_scale = (course.norm, course.loss) != ("1/2", "sum")
    if has_own_scale and ("lambda" in stated) != (course.letter == "λ"):
        raise ValueError(
            "--lambda goes with --norm lambda/2 or --norm lambda, and -C with the others"
        )
    parameter = stated.get("lambda", stated.get("C", 1.0))
    stated = {k: v for k, v in stated.items() if not (has_own_scale and k == "lambda")}
    recipe, prepared = load(data, stated, reading)
    problem = recipe.problem(prepared, row_weights(recipe.machine, class_weight, prepared.y))
    if course.b == "penalised" and not problem.intercept:
        raise ValueError("give --penalised-b or --no-intercept, not both")
    problem = course.restated(problem)
    if not has_own_scale or problem.hard:
        return problem
    return problem.replace(C=course.cost(positive(parameter, course.letter), len(problem.y)))
