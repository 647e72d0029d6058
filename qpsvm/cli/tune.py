import math
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from qpsvm.cli.model_summary import print_json, print_summary, save_and_test, summary
from qpsvm.cli.options import (
    AnyFormat,
    Data,
    ModelFile,
    Tol,
    check_plot,
    load,
    option,
    with_shared_options,
)
from qpsvm.cli.output import NOT_CERTIFIED, print_report

Score = Literal["accuracy", "balanced-accuracy", "f1", "auc", "rmse", "mae"]


def _values(help: str, *names: str) -> Any:
    return option(help, *names, metavar="VALUES")


@with_shared_options
def tune(
    data: Data,
    stated: dict[str, Any],
    reading: Any,
    C: Annotated[str | None, _values("Such as 1,10,100. By default 2^-5..2^15:2.", "-C")] = None,
    gamma: Annotated[str | None, _values("Or scale. For rbf, by default 2^-15..2^3:2.")] = None,
    nu: Annotated[str | None, _values("For the ν machines.")] = None,
    epsilon: Annotated[str | None, _values("For svr.")] = None,
    degree: Annotated[str | None, _values("For poly; 3 by default.")] = None,
    model: ModelFile = None,
    test: Annotated[str | None, option("Report the score on this data.", metavar="DATA")] = None,
    cv: Annotated[int, option("The number of folds.", metavar="FOLDS")] = 5,
    score: Annotated[Score | None, option("To choose by: accuracy, or rmse.")] = None,
    seed: Annotated[int, option("Shuffles the folds.")] = 0,
    plot: Annotated[
        Path | None, option("Draw the heat map: .png, .pdf or .svg.", metavar="FILE")
    ] = None,
    class_weight: Annotated[str | None, option("balanced, or factors for C: 0=1,1=5.")] = None,
    solver: Annotated[str, option("auto, smo, interior-point, or a CVXPY solver.")] = "auto",
    form: Annotated[Literal["auto", "primal", "dual"], option("Which QP to solve.")] = "auto",
    tol: Tol = 1e-8,
    time_limit: Annotated[float | None, option("Seconds for the whole search.")] = None,
    format: AnyFormat = "table",
) -> None:
    """Choose parameters by cross-validation, then train with the best, test and save.

    Each fold is scaled by its own training rows. VALUES are a list, or a range of powers of 2 or
    10 with an optional step.

    \b
    Example:
      qpsvm tune wdbc --kernel rbf --scale minmax --model wdbc.json
      qpsvm tune diabetes --machine svr --scale standard -C 10^0..10^3 --score mae
    """
    from qpsvm.fit.folds import Limits
    from qpsvm.fit.tuning import Tuning
    from qpsvm.io.files import check_writable
    from qpsvm.numerics.arrays import positive
    from qpsvm.reporting.output_files import MODEL_FILE
    from qpsvm.studies.tuning_report import TuningReport

    if model is not None:
        check_writable(model, MODEL_FILE, data, test)
    check_plot(plot, data, test)
    if model and plot and model.resolve() == plot.resolve():
        raise ValueError(f"--model and --plot are both {plot}; give each its own file")
    grid = _grid(stated, {"C": C, "gamma": gamma, "nu": nu, "epsilon": epsilon, "degree": degree})
    # Stating one cell finds the options that this machine or kernel does not have.
    recipe, prepared = load(data, stated | {k: values[0] for k, values in grid.items()}, reading)
    held_out = recipe.read_test(test, prepared) if test else None
    tuning = Tuning(recipe, grid, cv, score, seed, class_weight)
    seconds = math.inf if time_limit is None else positive(time_limit, "time_limit", infinite=True)
    limits = Limits(time.time() + seconds)
    tuned = tuning.search(prepared, limits, sys.stderr.isatty(), solver=solver, form=form, tol=tol)
    report = TuningReport(tuning, tuned)

    recipe, training = replace(recipe, **report.best), prepared.train(tuned.best.trainer)
    scores, confusion = save_and_test(training.model, model, prepared, held_out)
    result = summary(recipe, prepared, training, scores) | confusion
    if plot is not None:
        report.draw(plot)
    if format == "json":
        print_json(result | report.figures())
    else:
        print_report(report, format, report.records(), None)
    if format == "table":
        print()
        print_summary(result, recipe, training, scores)
    if result["status"] != "optimal" or "inaccurate" in tuned.outcomes.statuses:
        raise typer.Exit(NOT_CERTIFIED)


def _grid(stated: dict[str, Any], texts: dict[str, str | None]) -> dict[str, list[Any]]:
    from qpsvm.fit.tuning import parse_values
    from qpsvm.problems.parameters import checked

    if "lambda" in stated:
        raise ValueError("tune searches over C: give its values with -C, as 1 / (λ × rows)")
    if "C" in stated and texts["C"] is not None:
        raise ValueError("give -C or --hard, not both")
    grid: dict[str, list[Any]] = {"C": [stated["C"]]} if "C" in stated else {}
    for name, text in texts.items():
        if text is None:
            continue
        grid[name] = [text] if name == "gamma" and text in ("scale", "auto") else parse_values(text)
        if name == "degree":
            grid[name] = [int(value) if value.is_integer() else value for value in grid[name]]
        elif name != "gamma":
            grid[name] = [checked(name, value) for value in grid[name]]
    return grid
