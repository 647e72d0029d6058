import sys
from contextlib import nullcontext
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
    from qpsvm.io.files import check_writable
    from qpsvm.reporting.output_files import MODEL_FILE
    from qpsvm.reporting.progress import progress_bar

    if model is not None:
        check_writable(model, MODEL_FILE, data, test)
    elif test is None and cv is None:
        say("note: the model will not be saved; --model FILE keeps it")
    recipe, prepared = load(data, stated, reading)
    held_out = recipe.read_test(test, prepared) if test else None
    scores, folds_certified = {}, True
    with progress_bar(tol, None) if sys.stderr.isatty() else nullcontext() as callback:
        limits = {"tol": tol, "time_limit": time_limit, "callback": callback}
        trainer = recipe.trainer(prepared, class_weight, solver=solver, form=form, **limits)
        if cv is not None:
            scores["cross-validation"], folds_certified = _cross_validated(trainer, prepared, cv)
        training = prepared.train(trainer)
    final_scores, confusion = save_and_test(training.model, model, prepared, held_out)
    scores = {"training": final_scores["training"]} | scores | final_scores
    result = summary(recipe, prepared, training, scores) | confusion
    if format == "json":
        print_json(result)
    else:
        print_summary(result, recipe, training, scores)
    if result["status"] != "optimal" or not folds_certified:
        raise typer.Exit(NOT_CERTIFIED)


def _cross_validated(trainer: Any, prepared: Any, count: int) -> tuple[Any, bool]:
    """Return the score over all held-out rows, and whether every fit was certified."""
    from qpsvm.fit.folds import shuffled_folds
    from qpsvm.fit.outcomes import Scored
    from qpsvm.fit.search import Cell
    from qpsvm.io.scores import Score

    task, y = trainer.machine.task, prepared.y_to_solve

    def score(path: Any) -> list[Scored]:
        (training,) = path.trainings
        training.warn()
        return [Scored(Score.of(task, y[path.fold.held], training.model.predict(path.X_held)))]

    folds = shuffled_folds(task, prepared.y, count)
    outcomes = prepared.search([Cell(0, {}, trainer)], folds, score)
    first, *others = (outcome.scored.score for outcome in outcomes.table[0])
    return sum(others, start=first), outcomes.statuses[0] == "optimal"
