"""A study's data files: how they are read, and in what form they go into a bundle.

A file may hold more than the study uses, such as a column of names or another sheet. A bundle then
gets only the numbers and labels that were read, in FILE.KEY.npz. The key tells apart different ways
of reading one file. That copy is read wherever the file itself is absent.
"""

from __future__ import annotations

import hashlib
import io
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.fit.recipe import Recipe
from qpsvm.io.dataset import Dataset, Reading, as_table_of
from qpsvm.io.files import read_text, split_array_names
from qpsvm.io.read import read_data, warn_of_notes
from qpsvm.io.readers.array_file import load_arrays
from qpsvm.problems.tasks import ONE_CLASS
from qpsvm.results.preparation import Layout
from qpsvm.studies.spec.keys import READING_KEYS

_HOLD_OTHER_THINGS = (".xlsx", ".mat", ".npz")  # other sheets or arrays, and their author's name
_COMMENT = re.compile("[#%]")  # in LIBSVM's format and in ARFF


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


class _Read(NamedTuple):
    file: str
    data: Dataset
    is_all_used: bool
    encoding: str | None


class DataFolder:
    """Reads each file once. `manifest` is that of the stored study, if there is one."""

    def __init__(self, home: Path, manifest: dict[str, Any] | None = None) -> None:
        self.home, self.as_in_0_3 = home, (manifest or {}).get("as_in_0_3", [])
        self._read: dict[str, _Read] = {}  # by the name of the copy

    def training(self, recipe: Recipe) -> Dataset:
        reading = replace(recipe.reading, as_in_0_3=recipe.data in self.as_in_0_3)
        return self._dataset(recipe.data, reading, None)

    def test(self, source: str, recipe: Recipe) -> Dataset:
        """Read held-out rows that are laid out like the recipe's training rows."""
        reading = replace(recipe.reading, like=self.training(recipe).layout)
        reading = replace(reading, as_in_0_3=recipe.data in self.as_in_0_3)
        test = self._dataset(source, reading, recipe.data)
        if test.y is None:
            raise ValueError(f"{source} has no labels to test against; label names their column")
        return test

    def _dataset(self, source: str, reading: Reading, training: str | None) -> Dataset:
        file = split_array_names(source)[0]
        stated = {key: getattr(reading, key) for key in (*READING_KEYS, "attributes")}
        stated = {key: value for key, value in stated.items() if value not in (None, ())}
        key = digest_of([source, stated, reading.task.name, reading.precomputed, training])
        copy = f"{file}.{key[:8]}.npz"
        if copy in self._read:
            return self._read[copy].data
        if not self._has(file) and self._has(copy):
            file, data, is_all_used = copy, _from_arrays(load_arrays(self.home / copy)), False
        else:
            data = read_data(source, reading, self.home)
            warn_of_notes(data, source)
            has_unused_labels = reading.task is ONE_CLASS and data.layout.label_column is not None
            is_all_used = not (data.layout.ignored_columns or has_unused_labels or data.notes)
            is_all_used &= Path(file).suffix.lower() not in _HOLD_OTHER_THINGS
        self._read[copy] = _Read(file, data, is_all_used, reading.encoding)
        return data

    def _has(self, name: str) -> bool:
        return (self.home / Path(name).expanduser()).is_file()

    def files(self) -> list[str]:
        """Return the files that were read. Any other source is a data set's name."""
        return list(dict.fromkeys(file for file, *_ in self._read.values() if self._has(file)))

    def to_pack(self, files: Sequence[str]) -> dict[str, bytes]:
        """Return what a bundle holds of these files, by its name from the spec's folder."""
        contents = {}
        for copy, (file, data, is_all_used, encoding) in self._read.items():
            if file not in files:
                continue
            path = self.home / file
            if is_all_used and not _COMMENT.search(read_text(path, encoding)):
                contents[file] = path.read_bytes()
            else:
                contents[copy] = _as_arrays(data)
        return contents


def _as_arrays(data: Dataset) -> bytes:
    X, content = data.values, io.BytesIO()
    arrays = {"X": X}
    if sparse.issparse(X):
        arrays = {"values": X.data, "columns": X.indices, "starts": X.indptr}
    arrays |= {} if data.attributes is None else {"attributes": data.attributes}
    np.savez(content, y=data.labels, layout=json.dumps(asdict(data.layout)), **arrays)
    return content.getvalue()


def _from_arrays(arrays: dict[str, Any]) -> Dataset:
    layout = Layout(**json.loads(str(arrays["layout"])))
    if "X" not in arrays:
        parts = arrays["values"], arrays["columns"], arrays["starts"]
        arrays["X"] = sparse.csr_array(parts, shape=(len(arrays["y"]), layout.n_features))
        arrays["X"].check_format()  # the compiled loops trust these indices
    return Dataset(
        as_table_of(arrays["X"], layout), arrays["y"], layout, attributes=arrays.get("attributes")
    )
