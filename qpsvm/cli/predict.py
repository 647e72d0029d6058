from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from qpsvm.cli.options import Data, Format, RangeFile, option, with_shared_options
from qpsvm.cli.output import for_terminal, say, say_notes


@with_shared_options
def predict(
    data: Data,
    model: Annotated[
        Path, option("A model file of qpsvm's, LIBSVM's or LIBLINEAR's.", metavar="FILE")
    ],
    reading: Any,
    output: Annotated[Path | None, option("Write here, not to stdout.", metavar="FILE")] = None,
    ranges: RangeFile = None,
    format: Format = "table",
) -> None:
    """Print a label for each row, or in regression a value. One-class gives -1 outside, else 1.

    A row that --missing drop leaves out gets NA.
    The accuracy, the RMS error or the share outside goes to stderr, where the data allows.

    \b
    Example:
      qpsvm predict wdbc --model wdbc.json --output labels.txt
    """
    import numpy as np

    from qpsvm.io.files import check_writable
    from qpsvm.io.models.model_file import load
    from qpsvm.io.read import read_data
    from qpsvm.io.scores import Score, comparable
    from qpsvm.problems.tasks import REGRESSION
    from qpsvm.reporting.output_files import UNMARKED, write_text
    from qpsvm.reporting.tables import for_spreadsheet, to_csv, to_json

    if output is not None:
        check_writable(output, UNMARKED, model, data, ranges)
    saved = load(model, ranges=ranges)
    rows = read_data(data, replace(reading.for_model(saved), keeps_unlabelled=True))
    say_notes(rows.notes)
    labels, score = saved.predict(rows.X), None
    if rows.y is not None and len(rows.y):
        score = Score.of(saved.task, *comparable(saved, rows, labels[rows.is_labelled]))
    if rows.is_kept is not None:  # a row that was left out keeps its line
        absent = None if format == "json" else "?" if "NA" in saved.classes.tolist() else "NA"
        labels, predicted = np.full(len(rows.is_kept), absent, object), labels
        labels[rows.is_kept] = predicted
    if format == "json":
        key = "values" if saved.task is REGRESSION else "labels"
        figure = None if score is None else score.value
        text = to_json({key: labels, saved.task.score: figure}) + "\n"
    elif output is not None and output.suffix.lower() == ".csv":  # a spreadsheet will open it
        text = to_csv(({"": label} for label in labels.tolist()), [""]).partition("\n")[2]
        text = for_spreadsheet(text)
    else:
        text = "".join(" ".join(str(label).splitlines()) + "\n" for label in labels.tolist())
    if output is None:
        print(for_terminal(text), end="")
    else:
        write_text(output, text, UNMARKED)
    if score is not None:
        say(str(score))
