import sys
from contextlib import nullcontext
from dataclasses import replace
from typing import Annotated, Any, Literal

import typer

from qpsvm.cli.model_summary import print_json, print_summary, save_and_test, summary
from qpsvm.cli.options import (
    Data,
    Format,
    ModelFile,
    TimeLimit,
    Tol,
    load,
    option,
    with_shared_options,
)
from qpsvm.cli.output import NOT_CERTIFIED, say


@with_shared_options
def train(
    data: Data,
    stated: dict[str, Any],
    reading: Any,
    model: ModelFile = None,
    test: Annotated[str | None, option("Report the score on this data.", metavar="DATA")] = None,
    cv: Annotated[int | None, option("Report a cross-validated score.", metavar="FOLDS")] = None,
    class_weight: Annotated[str | None, option("balanced, or factors for C: 0=1,1=5.")] = None,
    solver: Annotated[str, option("auto, one of ours such as smo, or a CVXPY solver.")] = "auto",
    form: Annotated[Literal["auto", "primal", "dual"], option("Which QP to solve.")] = "auto",
    tol: Tol = 1e-8,
    time_limit: TimeLimit = None,
    format: Format = "table",
) -> None:
    """Train a machine; a classifier one against one, if there are several classes.

    The score is the accuracy, the RMS error in regression, or the share outside for one-class.

    \b
    Example:
      qpsvm train wdbc --kernel rbf --scale standard --cv 5 --model wdbc.json
      qpsvm train diabetes --machine svr -C 100 --epsilon 10 --scale standard --cv 5
    """
    from qpsvm.fit.trainer import Trainer
    from qpsvm.io.files import check_writable
    from qpsvm.reporting.output_files import MODEL_FILE
    from qpsvm.reporting.progress import progress_bar

    if model is not None:
        check_writable(model, MODEL_FILE, data, test)
    elif test is None and cv is None:
        say("note: the model will not be saved; --model FILE keeps it")
    recipe, prepared = load(data, stated, reading)
    held_out = recipe.read_test(test, prepared) if test else None
    trainer = Trainer(recipe, class_weight, solver, form, tol, time_limit)
    scores, folds_certified = {}, True
    with progress_bar(tol, None) if sys.stderr.isatty() else nullcontext() as callback:
        trainer = replace(trainer, callback=callback)
        if cv is not None:
            scores["cross-validation"], folds_certified = trainer.cross_validate(prepared, cv)
        saved, training = trainer.fit(prepared)
    final_scores, confusion = save_and_test(saved, model, prepared, held_out)
    scores = {"training": final_scores["training"]} | scores | final_scores
    result = summary(recipe, prepared, saved, training, scores) | confusion
    if format == "json":
        print_json(result)
    else:
        print_summary(result, recipe, training, scores)
    if result["status"] != "optimal" or not folds_certified:
        raise typer.Exit(NOT_CERTIFIED)
