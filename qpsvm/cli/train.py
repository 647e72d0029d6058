import sys
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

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
from qpsvm.cli.output import NOT_CERTIFIED, for_terminal, say_notes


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
    from qpsvm.reporting.progress import progress_bar
    from qpsvm.selection.trainer import Trainer

    if model is not None:
        check_writable(model, data, test)
    elif test is None and cv is None:
        raise ValueError("say what to do with the model: give --model FILE, --test or --cv")
    recipe, prepared = load(data, stated, reading)
    held_out = recipe.read_test(test, prepared) if test else None
    trainer = Trainer(recipe, class_weight, solver, form, tol, time_limit)
    scores, folds_certified = {}, True
    with progress_bar(tol, None) if sys.stderr.isatty() else nullcontext() as callback:
        trainer = replace(trainer, callback=callback)
        if cv is not None:
            scores["cross-validation"], folds_certified = trainer.cross_validate(prepared, cv)
        saved, training = trainer.fit(prepared)
    scores |= save_and_test(saved, model, held_out)
    result = summary(recipe, prepared, saved, training, scores)
    if format == "json":
        print_json(result)
    else:
        print_summary(result, recipe, training, scores)
    if result["status"] != "optimal" or not folds_certified:
        raise typer.Exit(NOT_CERTIFIED)


def save_and_test(saved: Any, model: Path | None, held_out: Any) -> dict[str, Any]:
    from qpsvm.io.models.model_file import save

    if model is not None:
        save(saved, model)
    if held_out is None:
        return {}
    say_notes(held_out.notes)
    return {"test": saved._score(held_out, saved.predict(held_out.X))}


def summary(
    recipe: Any, prepared: Any, saved: Any, training: Any, scores: dict[str, Any]
) -> dict[str, Any]:
    """Return the keys of the JSON output."""
    pairs, layout = training.pairs, prepared.data.layout
    result = {
        "rows": len(prepared.y),
        "features": prepared.X.shape[1],
        "machine": recipe.machine,
        "classes": saved.classes.tolist(),
        "label_column": None if layout.label_column is None else layout.label_column + 1,
        "label_name": layout.label_name,
        "kernel": prepared.kernel.formula,
        **recipe.parameters,
        "solver": ", ".join(dict.fromkeys(_solver_words(pair.stats) for pair in pairs)),
        "status": next((pair.status for pair in pairs if pair.complaint), pairs[0].status).value,
        "gap": max(pair.certificate.gap for pair in pairs),
        "support_vectors": len(training.support),
        "certificates": [asdict(pair.certificate) for pair in pairs],
    }
    return result | {f"{where.replace('-', '_')}_{s.name}": s.value for where, s in scores.items()}


def print_json(result: dict[str, Any]) -> None:
    from qpsvm.reporting.tables import to_json

    print(for_terminal(to_json(result, indent=2)))


def _solver_words(stats: Any) -> str:
    return f"{stats.solver} (decomposed)" if stats.decomposed else stats.solver


def print_summary(
    result: dict[str, Any], recipe: Any, training: Any, scores: dict[str, Any]
) -> None:
    from qpsvm.io.readers.label_column import column_title
    from qpsvm.kernels.mercer import ASSUMED
    from qpsvm.problems.parameters import parameter_words
    from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS
    from qpsvm.solution.summary import ASSUMED_NOTE

    task, parameters = recipe.task, parameter_words(recipe.parameters)
    what = f"classes {result['classes']}" if task is CLASSIFICATION else task.name
    if result["label_column"] is not None and task is not ONE_CLASS:
        what += f" from {column_title(result['label_column'] - 1, result['label_name'])}"
    count = len(result["certificates"])
    objective = f"objective {result['certificates'][0]['primal']:.10g}, gap"
    print(f"{result['rows']} rows, {result['features']} features, {for_terminal(what)}")
    print(f"k(x, z) = {result['kernel']}, {parameters}")
    figures = objective if count == 1 else f"{count} pairs of classes, worst gap"
    print(f"{result['status']}: {figures} {result['gap']:.1e}")
    print(f"{result['support_vectors']} support vectors, by {result['solver']}")
    for where, score in scores.items():
        print(f"{where} {score}")
    notes = [note for pair in training.pairs for note in pair.notes]
    if any(pair.certificate.kernel_check == ASSUMED for pair in training.pairs):
        notes.append(ASSUMED_NOTE)
    say_notes(dict.fromkeys(notes))
