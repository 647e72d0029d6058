"""What `train` and `tune` say of a model."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from qpsvm.cli.output import for_terminal, say, say_notes
from qpsvm.reporting.spelling import counted

_MOST_CLASSES = 30  # in a confusion matrix that is printed
_MOST_WEIGHTS = 1000  # in JSON; a model file holds any number


def save_and_test(
    saved: Any, model: Path | None, prepared: Any, held_out: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the scores by where they were taken, and a classifier's confusion matrix as JSON."""
    from qpsvm.io.models.model_file import save
    from qpsvm.io.scores import Score, comparable, confusion_matrix
    from qpsvm.problems.tasks import CLASSIFICATION

    if model is not None:
        save(saved, model)
        say(f"The model is saved as {model}.")
    task = saved.task
    scores = {"training": Score.of(task, prepared.y, saved.predict(prepared.data.X))}
    if held_out is None:
        return scores, {}
    say_notes(held_out.notes)
    truth, predicted = comparable(saved, held_out, saved.predict(held_out.X))
    scores["test"] = Score.of(task, truth, predicted)
    if task is not CLASSIFICATION:
        return scores, {}
    return scores, {"test_confusion": confusion_matrix(saved.classes, truth, predicted)}


def _single_function(prepared: Any, training: Any) -> dict[str, Any]:
    """Return b, the margin and w, where the model is one function and has them."""
    import numpy as np

    from qpsvm.problems.tasks import CLASSIFICATION

    if len(training.pairs) > 1:
        return {}
    function, model = training.pairs[0].function, training.model
    figures, w = {"b": float(function.b)}, function.dense_w
    if model.task is CLASSIFICATION:
        if w is None:  # ‖w‖² = Σ βᵢ w·φ(xᵢ)
            scores = model.decision_values(prepared.data.X[function.rows])[:, 0] - function.b
            norm = max(float(function.coef @ scores), 0.0) ** 0.5
        else:
            norm = float(np.linalg.norm(w))
        figures["margin"] = 1 / norm if norm else np.inf
    if w is None or len(w) > _MOST_WEIGHTS:
        return figures
    return figures | {"w": w, "feature_names": training.model.feature_names}


def summary(recipe: Any, prepared: Any, training: Any, scores: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of the JSON output."""
    pairs, layout = training.pairs, prepared.data.layout
    result = {
        "rows": len(prepared.y),
        "features": prepared.X.shape[1],
        "machine": recipe.machine,
        "classes": training.model.classes.tolist(),
        "label_column": None if layout.label_column is None else layout.label_column + 1,
        "label_name": layout.label_name,
        "kernel": training.model.kernel.formula,
        **recipe.parameters,
        "solver": ", ".join(dict.fromkeys(_solver_words(pair.stats) for pair in pairs)),
        "status": next((pair.status for pair in pairs if pair.complaint), pairs[0].status).value,
        "gap": max(pair.certificate.gap for pair in pairs),
        "support_vectors": len(training.support),
        **_single_function(prepared, training),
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
    from qpsvm.io.readers.columns import column_title
    from qpsvm.kernels.mercer import ASSUMED
    from qpsvm.problems.parameters import parameter_words
    from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS
    from qpsvm.results.summary import ASSUMED_NOTE
    from qpsvm.teaching.kkt_report import ALL_WEIGHTS, short_vector

    task, parameters = recipe.task, parameter_words(recipe.parameters)
    what = f"classes {result['classes']}" if task is CLASSIFICATION else task.name
    if result["label_column"] is not None and task is not ONE_CLASS:
        what += f" from {column_title(result['label_column'] - 1, result['label_name'])}"
    count = len(result["certificates"])
    objective = f"objective {result['certificates'][0]['primal']:.10g}, gap"
    size = f"{counted(result['rows'], 'row')}, {counted(result['features'], 'feature')}"
    print(f"{size}, {for_terminal(what)}")
    print(f"k(x, z) = {result['kernel']}, {parameters}")
    figures = objective if count == 1 else f"{count} pairs of classes, worst gap"
    print(f"{result['status']}: {figures} {result['gap']:.1e}")
    print(f"{counted(result['support_vectors'], 'support vector')}, by {result['solver']}")
    if "b" in result:
        margin = f", margin 1/‖w‖ = {result['margin']:.6g}" if "margin" in result else ""
        print(f"b = {result['b'] + 0.0:.6g}{margin}")
    if "b" in result and (w := training.pairs[0].function.dense_w) is not None:
        weights = short_vector(w, names=training.model.feature_names)
        print(for_terminal(f"w = {weights}{', on the scaled features' if recipe.scale else ''}"))
        if len(w) > ALL_WEIGHTS:
            print(f"{'--format json' if 'w' in result else 'The model file'} has all of w.")
    for where, score in scores.items():
        print(f"{where} {score}")
    if (confusion := result.get("test_confusion")) and len(confusion) <= _MOST_CLASSES:
        print(for_terminal(f"\n{_confusion_table(confusion)}"))
    notes = [note for pair in training.pairs for note in pair.notes]
    if any(pair.certificate.kernel_check == ASSUMED for pair in training.pairs):
        notes.append(ASSUMED_NOTE)
    say_notes(dict.fromkeys(notes))


def _confusion_table(confusion: dict[str, dict[str, int]]) -> str:
    from qpsvm.reporting.tables import TextTable

    predicted = next(iter(confusion.values()))
    header = ["true class", *(f"predicted {label}" for label in predicted)]
    rows = [[label, *map(str, counts.values())] for label, counts in confusion.items()]
    return TextTable(header, rows).text()
