"""LIBSVM's data format: `label index:value ...` on each line."""

from __future__ import annotations

import io
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.io.dataset import Dataset, Reading
from qpsvm.io.files import MOST_FEATURES
from qpsvm.numerics.arrays import as_features
from qpsvm.problems.labels import as_labels, as_targets
from qpsvm.problems.tasks import ONE_CLASS, REGRESSION
from qpsvm.results.preparation import Layout

_ROW = re.compile(r"(?m)^[ \t]*(?:[^\s,;#:]+[ \t]+)?(?:qid:\d+[ \t]+)?-?\d+:[^\s:;]+(?=\s|$)")
_LABEL = re.compile(r"(?m)^[ \t]*([^\s#:]+)(?=\s|$|#)")
_QUERY = re.compile(r"(?m)^[^#\n]*\bqid:")
_UNLABELLED = re.compile(r"(?m)^(?=[ \t]*\d+:)")


def is_sparse_text(text: str) -> bool:
    return bool(_ROW.search(text, 0, 2**16))


def read_sparse_text(text: str, reading: Reading) -> Dataset:
    if reading.label is not None or set(reading.ignore) - {"qid"}:
        raise ValueError("--label and --ignore are for tables; a LIBSVM line starts with its label")
    if not (reading.like or reading.ignore or reading.as_in_0_3) and _QUERY.search(text):
        raise ValueError(
            "its rows have a qid, so this is ranking data, whose labels compare rows only within "
            'a query. To train on it, state a term for each such pair, as under "A ranking SVM" '
            "in the guide to changing the problem. To use them as classes, give --ignore qid."
        )
    text = text.replace("\u00a0", " ").replace("−", "-").rstrip("\x1a\n")
    labels = _LABEL.findall(text)
    if unlabelled := _UNLABELLED.search(text):
        if labels or (reading.like is None and reading.task is not ONE_CLASS):
            line = text.count("\n", 0, unlabelled.start()) + 1
            raise ValueError(f"line {line}: the label is missing")
        X = parse_rows(_UNLABELLED.sub("0 ", text))
    else:
        X = parse_rows(_LABEL.sub("0", text))  # the library reads only numbers as labels

    like, notes = reading.like, []
    n_training_rows = like.n_features if like else X.shape[0]
    if (X.indices == 0).any() and X.shape[1] > n_training_rows:
        if reading.precomputed:
            X = _without_row_numbers(X, is_training=like is None)
        elif like is None and _is_numbered_in_order(X):
            notes.append("index 0 numbers the rows; for kernel values, give --kernel precomputed")
    first = like.first_index if like else int(not (X.indices == 0).any())
    if first and X[:, :1].count_nonzero():
        raise ValueError("features are numbered from 0 here, but from 1 in the training data")
    if not first and not like:
        notes.append("features are numbered from 0")
    X.resize(X.shape[0], max(X.shape[1], first + (like.n_features if like else 1)))
    X = as_features(X[:, first:])
    if odd := _stray_word(labels):
        line = text.count("\n", 0, list(_LABEL.finditer(text))[labels.index(odd)].start(1)) + 1
        raise ValueError(f"line {line}: the label {odd!r} is not a number, as the others are")
    as_classes = as_labels if reading.text_labels else _as_classes
    interpret = as_targets if reading.task is REGRESSION else as_classes
    y = interpret(labels) if labels else None
    return Dataset(X, y, Layout(X.shape[1], exact_width=False, first_index=first), notes)


def _is_numbered_in_order(X: Any) -> bool:
    return np.array_equal(X[:, :1].toarray().ravel(), np.arange(1, X.shape[0] + 1))


def _without_row_numbers(X: Any, is_training: bool) -> Any:
    """Clear index 0, where LIBSVM's precomputed layout numbers each row. Index j is k(x, xⱼ)."""
    if is_training and not _is_numbered_in_order(X):
        raise ValueError(
            "a precomputed kernel's training rows must start 0:1, 0:2 and so on, in that order"
        )
    return sparse.hstack([sparse.csr_array((X.shape[0], 1)), X[:, 1:]], format="csr")


def _as_classes(labels: list[str]) -> NDArray[Any]:
    """LIBSVM reads labels as numbers, so 1, 01 and 1. are one class. Words stay words."""
    try:
        numbers = np.array(labels, dtype=np.float64)
    except ValueError:
        return as_labels(labels)
    return as_labels(numbers) if np.isfinite(numbers).all() else as_labels(labels)


def _stray_word(labels: list[str]) -> str | None:
    words = [label for label in labels if not label.lstrip("+-.")[:1].isdigit()]
    is_stray = words and 2 * len(words) < len(labels) and labels.count(words[0]) == 1
    return words[0] if is_stray else None


def parse_rows(text: str) -> Any:
    """Return the features, with column j for index j, or say which line is at fault."""
    try:
        return _load(text)
    except (ValueError, OverflowError):
        lines = text.split("\n")
    low, high = 0, len(lines)
    while True:  # the library names no line, so halve the file until one is left
        middle = max((low + high) // 2, low + 1)
        try:
            _load("\n".join(lines[low:middle]))
            low = middle
        except (ValueError, OverflowError) as error:
            high = middle
            if high - low == 1:
                raise ValueError(f"line {high}: {_fault(lines[low], error)}") from None


def _load(text: str) -> Any:
    from sklearn.datasets import load_svmlight_file

    X = sparse.csr_array(load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0])
    if X.shape[1] > MOST_FEATURES + 1:
        raise OverflowError
    for entry in np.flatnonzero(~np.isfinite(X.data)):
        raise ValueError(f"feature {X.indices[entry]} is {X.data[entry]}")
    return X


def _fault(line: str, error: Exception) -> str:
    if isinstance(error, OverflowError):
        return f"a feature index is above the limit of {MOST_FEATURES:,}"
    for entry in line.partition("#")[0].split()[1:]:
        if not re.fullmatch(r"(\d+|qid):[-+]?[\d.]+([eE][-+]?\d+)?", entry):
            return f"{entry[:40]!r} is not index:number"
    return str(error)
