from pathlib import Path
from typing import Annotated, Literal

import typer

from qpsvm.cli.options import RangeFile, option
from qpsvm.cli.output import say


def convert(
    source: Annotated[Path, typer.Argument(help="A model file of qpsvm's or LIBSVM's.")],
    target: Annotated[Path, typer.Argument(help="The file to write.")],
    to: Annotated[Literal["libsvm", "qpsvm"], option("The format to write.")],
    ranges: RangeFile = None,
) -> None:
    """Write a model in LIBSVM's format, or a LIBSVM model in ours.

    \b
    Example:
      qpsvm convert wdbc.json wdbc.model --to libsvm
    """
    from qpsvm.io.files import check_writable
    from qpsvm.io.models.model_file import load, save
    from qpsvm.reporting.output_files import MODEL_FILES

    check_writable(target, MODEL_FILES[to], source)
    saved = load(source, ranges=ranges)
    save(saved, target, format=to)
    if to == "libsvm" and saved.scaling is not None:
        say(f"note: this model takes scaled rows; scale them with svm-scale -r {target}.range")
    if to == "libsvm" and saved.layout.first_index == 0:
        say("note: the training file numbered features from 0; this model numbers them from 1")
