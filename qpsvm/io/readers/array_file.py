"""Files of named arrays: NumPy's .npz and MATLAB's .mat."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.io.dataset import Dataset, Reading
from qpsvm.io.files import MOST_FEATURES, refuse_if_large, refuse_if_large_unzipped
from qpsvm.numerics.arrays import as_features, dense
from qpsvm.problems.labels import as_labels, as_targets
from qpsvm.problems.tasks import ONE_CLASS, REGRESSION, Task
from qpsvm.reporting.spelling import counted
from qpsvm.results.preparation import Layout

# Other formats that are saved under the name .mat, by their first bytes.
_NOT_READ = {
    b"# Created by Octave": "Octave's text format",
    b"# name:": "Octave's text format",
    b"Octave-1-": "Octave's binary format",
    b"\x89HDF": "HDF5",
    b"MATLAB 7.3": "MATLAB's 7.3 format",
    b"\x1f\x8b": "a file packed with gzip, as by Octave's save -z",
}


def read_arrays(path: Path, reading: Reading, given: list[str]) -> Dataset:
    """Read the features and the labels. `given` holds the names of none, the first or both."""
    arrays = load_arrays(path)
    features = given[0] if given else None
    label = given[1] if len(given) > 1 else reading.label
    features = features or _features_name(arrays, label)
    needs_labels = reading.like is None and reading.task is not ONE_CLASS
    if features in arrays and label is None:
        label = _labels_name(arrays, features, needs_labels)
    if features not in arrays or (label not in arrays and (needs_labels or label)):
        shapes = ", ".join(f"{name} {np.shape(array)}" for name, array in arrays.items())
        tables = [name for name in arrays if np.ndim(arrays[name]) > 1]
        vectors = [name for name, array in arrays.items() if np.size(array) in np.shape(array)]
        first = next(
            (name for name in (features, *tables) if name in tables and name not in vectors), ""
        )
        second = next((name for name in (label, *vectors) if name in vectors), "")
        raise ValueError(
            f"{path.name} holds the arrays {shapes}. Name the features, with a row for each point, "
            f"and the labels, as in {path.name}:{first or 'FEATURES'},{second or 'LABELS'}"
        )

    y = None if label is None else _as_labels(arrays[label], label, reading.task)
    table, notes = _as_rows(arrays[features], features, y, reading)
    if np.shape(table)[1:] > (MOST_FEATURES,):
        raise ValueError(f"{features} is wider than the limit of {MOST_FEATURES:,} features")
    X = as_features(table, features)
    if y is not None and len(y) != X.shape[0]:
        rows, labels = counted(X.shape[0], "row"), counted(len(y), "label")
        raise ValueError(f"{features} has {rows} but {label} has {labels}")
    if not given and features not in ("X", "x"):
        notes.append(f"the features are taken from the array {features}")
    if len(given) < 2 and label not in ("y", "Y", reading.label, None):
        notes.append(f"the labels are taken from the array {label}")
    return Dataset(X, y, Layout(X.shape[1]), notes)


def _as_rows(array: Any, name: str, y: Any, reading: Reading) -> tuple[Any, list[str]]:
    """Return a row for each point. Points may lie along the last axis, if only that fits."""
    notes, shape = [], np.shape(array)
    if y is not None and len(shape) > 1:
        is_reversed = shape[0] != len(y) == shape[-1]
    else:  # with no labels, the model's width may tell
        width = reading.like.n_features if reading.like else None
        is_reversed = len(shape) == 2 and shape[1] != width == shape[0]
    if is_reversed:
        array = array.T if len(shape) == 2 else np.moveaxis(array, -1, 0)
        notes.append(f"{name} has its {shape[-1]} points in columns, so it is transposed")
    if len(shape) > 2:
        size = " × ".join(map(str, array.shape[1:]))
        array = array.reshape(len(array), -1)
        notes.append(f"each {size} image in {name} is read as a row")
    return array, notes


def load_arrays(path: Path, limit: int | None = None) -> dict[str, Any]:
    """Return the arrays by name. That of a .npy file has the name ""."""
    from scipy.io import loadmat, whosmat

    refuse_if_large(path, path.stat().st_size, limit)
    with path.open("rb") as file:
        start = file.read(max(map(len, _NOT_READ)))
    for signature, name in _NOT_READ.items():
        if start.startswith(signature):
            raise ValueError(
                f"this is {name}, which is not read. Load it in Octave or MATLAB, and save it "
                "with save('data.mat', '-v7')."
            )
    try:
        if path.suffix.lower() == ".mat":
            sizes = (math.prod(shape) for _, shape, kind in whosmat(path) if kind != "sparse")
            refuse_if_large(path, 8 * sum(sizes), limit)  # it may be compressed
            return {
                name: value
                for name, value in loadmat(path, spmatrix=False).items()
                if name[:2] != "__"
            }
        if path.suffix.lower() == ".npy":
            return {"": np.load(path, allow_pickle=False)}
        refuse_if_large_unzipped(path, limit)
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except Exception as error:  # these readers raise many kinds of error on a damaged file
        raise ValueError(f"cannot be read as {path.suffix}: {error}") from None


def _features_name(arrays: dict[str, Any], label: str | None) -> str | None:
    """Return Xval for the labels yval, else X, else the only matrix, else the only X-something."""
    ending = label[1:] if label and label[0] in "yY" else ""
    for name in ("X" + ending, "x" + ending, "X", "x"):
        if name in arrays:
            return name
    tables = [name for name, array in arrays.items() if np.ndim(array) >= 2 and name != label]
    matrices = [name for name in tables if sorted(arrays[name].shape)[-2] > 1]
    candidates = matrices or [name for name in tables if name[0] in "Xx"]
    return candidates[0] if len(candidates) == 1 else None


def _labels_name(arrays: dict[str, Any], features: str, needs_labels: bool) -> str | None:
    """Return yval for the features Xval, else the only vector with a value for each row."""
    if features[0] in "Xx":
        for name in ("y" + features[1:], "Y" + features[1:]):
            if name in arrays:
                return name
        if not needs_labels:  # beside rows to predict, another vector may just number them
            return None
    shape = np.shape(arrays[features])
    for n in (shape[:1], shape[-1:]):  # the second is for points in columns
        shapes = (n, (*n, 1), (1, *n))
        if vectors := [k for k in arrays if k != features and np.shape(arrays[k]) in shapes]:
            return vectors[0] if len(vectors) == 1 else None
    return None


def _as_labels(array: Any, name: str, task: Task) -> NDArray[Any]:
    if array.dtype.names:
        raise ValueError(f"{name} is a struct. Save its field of labels as an array of its own.")
    if sum(length > 1 for length in array.shape) > 1:
        raise ValueError(f"{name} must have one label for each row, but its shape is {array.shape}")
    y: Any = np.ravel(dense(array))
    if y.dtype == object:  # MATLAB's cell array holds each label as an array
        for row, cell in enumerate(y):
            if np.size(cell) != 1 or np.asarray(cell).dtype.kind not in "biufUS":
                fault = "is not one number or word" if np.size(cell) else "is missing"
                raise ValueError(f"the label of row {row} {fault}, in {name}")
        y = [np.ravel(cell)[0] for cell in y]
    is_missing = np.isin(np.char.strip(np.asarray(y).astype(str)), ["", "nan", "inf", "-inf"])
    if is_missing.any():
        raise ValueError(f"the label of row {is_missing.argmax()} is missing, in {name}")
    return as_targets(y) if task is REGRESSION else as_labels(y)
