from dataclasses import asdict
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer

from qpsvm.cli.answers import ALPHA_HELP, B_HELP, W_HELP, PassMark, load_exercise, read_answer
from qpsvm.cli.options import (
    AnyFormat,
    Data,
    TimeLimit,
    Tol,
    check_plot,
    option,
    with_shared_options,
)
from qpsvm.cli.output import NOT_CERTIFIED, print_report, say


@with_shared_options
def explain(
    data: Data,
    stated: dict[str, Any],
    reading: Any,
    course: Any,
    exact: Annotated[bool, option("Solve in fractions; for small problems.", "--exact")] = False,
    alpha: Annotated[Path | None, option(ALPHA_HELP, metavar="FILE")] = None,
    w: Annotated[str | None, option(W_HELP, "-w", metavar="NUMBERS")] = None,
    b: Annotated[str | None, option(B_HELP, "-b", metavar="NUMBER")] = None,
    pass_mark: PassMark = None,
    plot: Annotated[Path | None, option("Draw it, as .png, .pdf or .svg.", metavar="FILE")] = None,
    max_rows: Annotated[int, option("Rows to print; csv and json have all.")] = 30,
    tol: Tol = 1e-8,
    time_limit: TimeLimit = None,
    format: AnyFormat = "table",
) -> None:
    """Solve, and explain the answer: each row's KKT condition, b, and strong duality.

    With --alpha or -w, it marks that answer instead of solving.

    \b
    Example:
      qpsvm explain four-points --hard --exact --plot four.png
      qpsvm explain four-points --hard -w 1,-1 -b -1
      qpsvm explain moons --machine one-class --kernel rbf --nu 0.1 --plot region.png
    """
    import qpsvm
    from qpsvm.teaching.check import explained

    has_answer = alpha is not None or w is not None
    if b is not None and not has_answer:
        raise ValueError("-b is only part of an answer: give -w or --alpha too")
    if has_answer and exact:
        raise ValueError("--exact finds the optimum; leave it out to mark --alpha or -w")
    check_plot(plot, data, alpha)
    problem = load_exercise(data, stated, reading, course)
    if reading.missing == "drop":
        say("note: rows are numbered from 0, without any that were left out")
    shown: dict[str, Any] = {"tol": tol, "max_rows": max_rows, "course": course}
    if has_answer and plot is not None and not _fits_in_a_plane(problem):
        raise ValueError("--plot draws your own answer only on two features, or one in regression")
    if has_answer:
        answer = read_answer(problem, course, reading.encoding, alpha, w, b)
        report, _ = explained(problem, answer, shown | {"pass_mark": pass_mark})
        solution: Any = report
    elif exact:
        report = qpsvm.explain(qpsvm.solve_exact(problem), **shown)
        if plot is not None:  # pictures are drawn from floats
            solution = qpsvm.solve(problem, tol=tol, time_limit=time_limit)
    else:
        solution = qpsvm.solve(problem, tol=tol, time_limit=time_limit)
        report = qpsvm.explain(solution, **shown)
    rows = [
        {k: str(v) if isinstance(v, Fraction) else v for k, v in row.items()} for row in report.rows
    ]
    whole = {"certificate": asdict(report.certificate), "findings": report.findings, "rows": rows}
    whole |= {"verdict": report.verdict, "causes": report.causes}
    print_report(report, format, rows, whole)
    if plot is not None:
        _save_picture(solution, plot)
    if not (report.passed if pass_mark else report.certificate.passes(tol)):
        raise typer.Exit(NOT_CERTIFIED)


def _fits_in_a_plane(problem: Any) -> bool:
    from qpsvm import Precomputed
    from qpsvm.problems.tasks import REGRESSION

    drawable = 1 if problem.task is REGRESSION else 2  # regression needs an axis for y
    return problem.X.shape[1] == drawable and not isinstance(problem.kernel, Precomputed)


def _save_picture(solution: Any, path: Path) -> None:
    """Draw the model on its features if they fit in a plane, and otherwise along w."""
    from matplotlib.figure import Figure

    from qpsvm import plot
    from qpsvm.reporting.output_files import write_figure

    figure = Figure(layout="constrained")
    draw = plot.boundary if _fits_in_a_plane(solution.problem) else plot.projection
    draw(solution, ax=figure.add_subplot())
    write_figure(path, figure, dpi=130, bbox_inches="tight")
