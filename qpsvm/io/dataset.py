"""Rows as they came from a file, and the choices that say how to read one."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray
from scipy import sparse

from qpsvm.kernels.definitions import Precomputed
from qpsvm.numerics.arrays import Features
from qpsvm.problems.machines.by_name import plain_machine, task_of
from qpsvm.problems.tasks import Task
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
    like: Layout | None = None  # read for this model; labels are then optional
    machine: str = "svc"  # regression reads real targets, and one-class needs no labels
    precomputed: bool = False  # the rows are kernel values, perhaps in LIBSVM's layout
    text_labels: bool = False  # keep a LIBSVM label such as 01 as text, as an older model has it
    # A study that version 0.3 ran keeps its columns: the likeliest labels, and every identifier.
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
