"""Rows as they came from a file, and the choices that say how to read one."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray
from scipy import sparse

from qpsvm.kernels.definitions import Precomputed
from qpsvm.numerics.arrays import Features, Indices, as_features
from qpsvm.problems.machines.by_name import plain_machine, task_of
from qpsvm.problems.tasks import Task
from qpsvm.results.encoding import RawTable
from qpsvm.results.model import Model
from qpsvm.results.preparation import Layout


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
    categorical: Sequence[str] = ()  # columns of categories that do not look it, such as codes
    missing: str | None = None  # "drop" or "median"
    attributes: str | None = None  # a column that is also handed on as it is
    like: Layout | None = None  # read for this model; labels are then optional
    machine: str = "svc"  # regression reads real targets, and one-class needs no labels
    precomputed: bool = False  # the rows are kernel values, perhaps in LIBSVM's layout
    text_labels: bool = False  # keep a LIBSVM label such as 01 as text, as an older model has it
    keeps_unlabelled: bool = False  # rows whose label is missing stay in X, to be predicted
    # A study that version 0.3 ran keeps its columns: the likeliest labels, and all as numbers.
    as_in_0_3: bool = False

    @property
    def task(self) -> Task:
        return task_of(self.machine)

    def for_model(self, model: Model) -> Reading:
        """Return how to read a file for this model."""
        groups: Any = model.class_groups or [model.classes]
        is_padded = any(re.match(r"[-+]?0\d", str(label)) for group in groups for label in group)
        is_precomputed = isinstance(model.kernel, Precomputed)
        reading = replace(self, precomputed=is_precomputed, text_labels=is_padded)
        return replace(reading, like=model.layout, machine=plain_machine(model.task))


@dataclass(frozen=True, eq=False)
class Dataset:
    """X and the labels y. `notes` lists what the reader skipped or decided."""

    X: Any  # features, or a `RawTable` that has yet to be encoded
    y: NDArray[Any] | None
    layout: Layout
    notes: Sequence[str] = field(default=())
    # For predictions: which of a table's rows are in X, and which of those are in y.
    is_kept: Any = None
    is_labelled: Any = field(default_factory=lambda: slice(None))
    attributes: NDArray[Any] | None = None

    @property
    def labels(self) -> NDArray[Any]:
        if self.y is None:
            raise ValueError("the data has no label column")
        return self.y

    def attributes_of(self, rows: Indices) -> NDArray[Any] | None:
        return None if self.attributes is None else self.attributes[rows]

    def on_rows(self, rows: Indices) -> Dataset:
        return replace(
            self, X=self.X[rows], y=self.labels[rows], attributes=self.attributes_of(rows)
        )

    @property
    def values(self) -> Features:
        return self.X.values if isinstance(self.X, RawTable) else self.X

    def digest(self) -> str:
        """Return a hash of the numbers and labels, whatever file format they came in."""
        X = sparse.csr_array(self.values)
        digest = hashlib.sha256(repr((X.shape, self.labels.astype(str).tolist())).encode())
        for part in (X.data.astype("<f8"), X.indices.astype("<i8"), X.indptr.astype("<i8")):
            digest.update(part.tobytes())
        if any(self.layout.categories or ()):
            digest.update(json.dumps(self.layout.categories).encode())
        if self.attributes is not None:
            digest.update(repr(self.attributes.astype(str).tolist()).encode())
        return digest.hexdigest()[:16]


def as_table_of(values: Features, layout: Layout) -> Any:
    """Return a data set's X. It stays raw if the layout has categories, or medians to fill in."""
    if layout.categories is not None:
        return RawTable(values, layout.categories)
    return as_features(values)
