"""Read any data file, or a data set by name."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from qpsvm.io import builtin, public
from qpsvm.io.dataset import Dataset, Reading
from qpsvm.io.files import read_text, split_array_names
from qpsvm.io.prepare import Selection, positive_class
from qpsvm.io.readers.arff import arff_table, is_arff
from qpsvm.io.readers.array_file import read_arrays
from qpsvm.io.readers.cells import sheet_lines, text_lines
from qpsvm.io.readers.columns import CellTable
from qpsvm.io.readers.sparse_text import is_sparse_text, read_sparse_text
from qpsvm.io.readers.table import read_table
from qpsvm.numerics.arrays import dense
from qpsvm.problems.labels import as_label, as_targets
from qpsvm.problems.tasks import ONE_CLASS, REGRESSION
from qpsvm.results.preparation import learn, transformed

_HAND_EXAMPLE_ROWS = 8  # in a two-class example this small, a class of one row is usual
_NOT_READ = {
    **dict.fromkeys((".xls", ".ods", ".numbers"), "save the sheet as .xlsx or .csv"),
    **dict.fromkeys(
        (".rdata", ".rda", ".rds"),
        "R's own format is not read. Load it in R, and save the table with "
        'write.csv(table, "data.csv", row.names = FALSE).',
    ),
    **dict.fromkeys(
        (".parquet", ".feather", ".dta", ".sav", ".sas7bdat", ".h5", ".hdf5", ".pkl"),
        "this format is not read. Open it with pandas, and save the table with "
        'table.to_csv("data.csv", index=False).',
    ),
    ".npy": 'a .npy file holds one array. Save both with numpy.savez("data.npz", X=X, y=y).',
}


def load_data(
    source: str | PathLike[str],
    *,
    classes: str | Sequence[Any] | None = None,
    positive: str | float | None = None,
    label: str | int | None = None,
    ignore: str | int | Sequence[str | int] = (),
    keep: str | int | Sequence[str | int] = (),
    categorical: str | int | Sequence[str | int] = (),
    missing: Literal["drop", "median"] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    machine: str = "svc",
    precomputed: bool = False,
    like: str | PathLike[str] | None = None,
    as_frame: bool = False,
) -> tuple[Any, Any]:
    """Return X and y from a file or a named data set. What the reader skips comes as a warning.

    A column of categories becomes a column of 0s and 1s for each of them, in their sorted order.

    Args:
        classes: The classes to keep: "1,5", "3,rest" or a list of labels.
        positive: One of two classes. y is then +1 for it and -1 for the other.
        label, ignore, keep, categorical: Columns, each by its name or its position from 1. `keep`
            names any that looks like an identifier, and `categorical` any whose numbers are codes.
        missing: "drop" leaves out a row with a missing value. "median" fills in the column's
            median, or its commonest category.
        header, delimiter, decimal, encoding, sheet: As on the command line.
        machine: With "svr", y holds real targets. With "one-class" the file needs no labels,
            and y is all ones.
        precomputed: The rows are kernel values, so LIBSVM's row numbers at index 0 are dropped.
        like: The training file, when `source` holds test rows. X then has that file's columns,
            categories and medians, and y is None if there are no labels.
        as_frame: X is then a pandas DataFrame, whose columns have names such as `age` and
            `sex=male`.

    >>> X, y = load_data("iris", classes="0,rest", positive=0)
    >>> X.shape, y[[0, -1]].tolist()
    ((150, 4), [1, -1])
    """
    ignored, kept, coded = (
        [str(column) for column in ([given] if isinstance(given, str | int) else given)]
        for given in (ignore, keep, categorical)
    )
    column = None if label is None else str(label)
    reading = Reading(column, ignored, header, delimiter, decimal, encoding, sheet, kept)
    reading = replace(
        reading, categorical=coded, missing=missing, machine=machine, precomputed=precomputed
    )
    training = None if like is None else read_data(str(like), reading)
    data = read_data(str(source), replace(reading, like=training.layout if training else None))
    warn_of_notes(data, str(source))
    if classes is not None:
        text = classes if isinstance(classes, str) else ",".join(map(str, classes))
        selection = Selection.parse(text, data.labels)
        data, training = selection.apply(data), training and selection.apply(training)
    learnt, _ = learn((training or data).X, data.layout, None)
    X = transformed(data.X, learnt, None)
    if as_frame:
        import pandas as pd

        X = pd.DataFrame(dense(X), columns=(training or data).layout.names_under(learnt))
    if positive is not None:
        return X, np.where(data.y == positive_class(str(positive), data.labels), 1, -1)
    return X, data.y


def warn_of_notes(data: Dataset, source: str) -> None:
    if data.notes:
        warnings.warn(f"{source}: {'; '.join(data.notes[:5])}", stacklevel=3)


def read_data(source: str, reading: Reading, folder: Path = Path()) -> Dataset:
    """Read the file `source`, relative to `folder`, or else the data set of that name."""
    task = reading.task  # an unknown machine is refused before anything is read
    if reading.missing not in (None, "drop", "median"):
        raise ValueError(f'missing must be "drop" or "median", not {reading.missing!r}')
    if reading.precomputed and (reading.categorical or reading.missing):
        raise ValueError("a precomputed kernel can have neither categories nor missing values")
    data = _read_source(source, reading, folder)
    if reading.categorical and data.is_kept is None:
        raise ValueError(
            f"--categorical is for tables in text, Excel or ARFF, and not for {source}"
        )
    if reading.like and any(reading.like.categories or ()) and data.is_kept is None:
        raise ValueError(f"the model has categories, so it takes a table, which {source} is not")
    if reading.attributes is not None and data.attributes is None:  # it has no named columns
        if as_label(reading.attributes) not in range(1, data.X.shape[1] + 1):
            raise ValueError(f"attributes must be a feature's number, from 1 to {data.X.shape[1]}")
        data = replace(data, attributes=dense(data.X[:, [int(reading.attributes) - 1]])[:, 0])
    if task is ONE_CLASS:  # every row is of the one class, whatever its label says
        return replace(data, y=np.ones(data.X.shape[0], dtype=int))
    if task is REGRESSION and data.y is not None:
        return replace(data, y=as_targets(data.y))
    if reading.like is None:
        return replace(data, notes=[*data.notes, *_lone_classes(data.labels)])
    return data


def _lone_classes(labels: NDArray[Any]) -> list[str]:
    """Return a note on the classes that have one row, which is usually a typing slip."""
    classes, counts = np.unique(labels, return_counts=True)
    lone = classes[counts == 1].tolist()
    if not lone or (len(classes) <= 2 and len(labels) <= _HAND_EXAMPLE_ROWS):
        return []
    if len(lone) > 1:
        return [f"{len(lone)} classes have one row each, such as {lone[:3]}; are they mistyped?"]
    return [f"the class {lone[0]!r} has only one row; is it mistyped?"]


def _read_source(source: str, reading: Reading, folder: Path) -> Dataset:
    source, arrays = split_array_names(source)
    path = folder / Path(source).expanduser()
    if not path.exists() or (path.is_dir() and (builtin.knows(source) or source in public.SETS)):
        if builtin.knows(source):
            if reading.like is None and (reading.label or reading.ignore):
                raise ValueError(f"--label and --ignore are for files; {source} is built in")
            return builtin.load(source)
        if source not in public.SETS:
            raise ValueError(
                f"{source} is neither a file nor a data set's name. Built in: "
                f"{', '.join(builtin.NAMES)}. Public: {', '.join(public.SETS)}."
            )
        path = public.fetch(source)
        if source in public.TABLES and reading.label is None:
            reading = replace(reading, label="last")
    if path.is_dir():
        raise ValueError(f"{source} is a folder, not a data file")
    try:
        return _read_file(path, reading, arrays)
    except ValueError as error:
        message = str(error)
        raise ValueError(message if str(path) in message else f"{path}: {message}") from None


def _read_file(path: Path, reading: Reading, arrays: list[str]) -> Dataset:
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        lines = sheet_lines(path, reading.sheet)
        return read_table(CellTable.of_lines(lines, reading), reading)
    if suffix in _NOT_READ:
        raise ValueError(_NOT_READ[suffix])
    if suffix in (".npz", ".mat"):
        if reading.ignore and not reading.as_in_0_3:
            raise ValueError("--ignore is for tables; save the array without those columns")
        return read_arrays(path, reading, arrays)
    text = read_text(path, reading.encoding)
    if is_arff(text):
        return read_table(arff_table(text), reading)
    if reading.delimiter is None and is_sparse_text(text):
        return read_sparse_text(text, reading)
    lines, delimiter = text_lines(text, reading.delimiter)
    return read_table(CellTable.of_lines(lines, reading, delimiter == ";"), reading)
