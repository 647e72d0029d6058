"""Rows as they came from a file, and the choices that say how to read one."""

from __future__ import annotations

import hashlib
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.numerics.arrays import Features, Vector
from qpsvm.pickling import Pickled
from qpsvm.problems.machines.by_name import task_of
from qpsvm.problems.tasks import Task


@dataclass(frozen=True)
class Layout(Pickled):
    """How a training file was laid out, so that later files are read to match."""

    n_features: int
    feature_names: Sequence[str] | None = None
    label_name: str | None = None
    label_column: int | None = None  # counted from 0, among all of a table's columns
    ignored_columns: Sequence[int] = ()
    exact_width: bool = True  # False for LIBSVM's files, which show only the features they use
    first_index: int = 1  # of a LIBSVM file's features


@dataclass(frozen=True)
class Reading:
    """None lets the reader decide, where the file leaves no doubt."""

    label: str | None = None
    ignore: Sequence[str] = ()
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    keep: Sequence[str] = ()  # columns that look like identifiers, but are features
    like: Layout | None = None  # read for this model; labels are then optional
    machine: str = "svc"  # regression reads real targets, and one-class needs no labels
    precomputed: bool = False  # the rows are kernel values, perhaps in LIBSVM's layout
    text_labels: bool = False  # keep a LIBSVM label such as 01 as text, as an older model has it
    # A study that version 0.3 ran keeps its columns: the likeliest labels, and every identifier.
    as_in_0_3: bool = False

    @property
    def task(self) -> Task:
        return task_of(self.machine)


@dataclass(frozen=True, eq=False)
class Dataset:
    """X and the labels y. `notes` lists what the reader skipped or decided."""

    X: Features
    y: NDArray[Any] | None
    layout: Layout
    notes: Sequence[str] = field(default=())

    @property
    def labels(self) -> NDArray[Any]:
        if self.y is None:
            raise ValueError("the data has no label column")
        return self.y

    def digest(self) -> str:
        """Return a hash of the numbers and labels, whatever file format they came in."""
        X = sparse.csr_array(self.X)
        digest = hashlib.sha256(repr((X.shape, self.labels.astype(str).tolist())).encode())
        for part in (X.data.astype("<f8"), X.indices.astype("<i8"), X.indptr.astype("<i8")):
            digest.update(part.tobytes())
        return digest.hexdigest()[:16]


def clean(text: str) -> str:
    """Return text without outer space, and with accented letters in one spelling."""
    return unicodedata.normalize("NFC", text.strip())


def as_label(text: str) -> Any:
    """Return 1 for "1", "+1", "1." and "1.0", and the text itself for "yes" or "007"."""
    text = clean(text)
    if not re.fullmatch(r"[-+−]?(0|[1-9][0-9]{0,14})(,0+|\.[0-9]*)?([eE][-+]?[0-9]{1,2})?", text):
        return text
    value = float(text.replace("−", "-").replace(",", "."))
    return int(value) if value == math.floor(value) else value


def as_labels(values: Any) -> NDArray[Any]:
    """Return labels as integers, else as floats, else as text."""
    distinct, where = np.unique(np.asarray(values).astype(str), return_inverse=True)
    labels = [as_label(text) for text in distinct]
    if any(isinstance(label, str) for label in labels):
        labels = [clean(text) for text in distinct]
    return np.array(labels)[where]


def as_targets(values: Any) -> Vector:
    """Return a regression's targets as they are, with no reading of them as classes."""
    try:
        targets = np.asarray(values).astype(np.float64)
    except ValueError as error:
        raise ValueError(f"regression needs numbers as targets: {error}") from None
    if not np.isfinite(targets).all():
        raise ValueError(f"the target of row {np.argmin(np.isfinite(targets)) + 1} is not finite")
    return targets


def label_keys(labels: NDArray[Any]) -> NDArray[np.str_]:
    """Return text that is equal where two labels mean the same, as 1 and "1.0" do."""
    distinct, where = np.unique(labels.astype(str), return_inverse=True)
    return np.array([str(as_label(text)) for text in distinct], dtype=str)[where]
