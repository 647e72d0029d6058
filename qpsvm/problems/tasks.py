"""What a machine is for. Its task reads the labels, and says what its terms measure.

The measure of a row is m = orientation·(f(x) - level).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.numerics.arrays import Vector, as_vector

_LARGEST_TARGET = 1e150  # the objective holds squares of the targets


class Task:
    """The defaults are a classifier's, whose measure is the margin y·f(x)."""

    name = "classification"
    score = "accuracy"  # how predictions are judged, by its name in JSON output
    measure = "m = y f(x)"
    inactive_role = "outside"  # where a row with α = 0 lies

    def read_labels(self, y: Any, weights: Vector) -> tuple[NDArray[Any] | None, Vector]:
        """Return the labels that predictions choose from, if any, and a number for each row."""
        return two_classes(y, weights)

    def orientation_and_level(self, y: Vector) -> tuple[Vector, Vector]:
        return y, np.zeros_like(y)


class _Regression(Task):
    name, score, measure, inactive_role = "regression", "rmse", "r = y - f(x)", "inside"

    def read_labels(self, y: Any, weights: Vector) -> tuple[None, Vector]:
        targets = as_vector(y, "y", len(weights))
        if abs(targets).max(initial=0.0) > _LARGEST_TARGET:
            raise ValueError("the squares of the targets overflow float64: scale y down")
        return None, targets

    def orientation_and_level(self, y: Vector) -> tuple[Vector, Vector]:
        return -np.ones_like(y), y


class _OneClass(Task):
    """Every row is of the class +1, which is inside the region. Its measure is written with ρ."""

    name, score, measure, inactive_role = "one class", "share_outside", "m = w·φ(x)", "inside"

    def read_labels(self, y: Any, weights: Vector) -> tuple[NDArray[Any], Vector]:
        return np.array([-1, 1]), np.ones(len(weights))


CLASSIFICATION, REGRESSION, ONE_CLASS = Task(), _Regression(), _OneClass()
TASKS = {task.name: task for task in (CLASSIFICATION, REGRESSION, ONE_CLASS)}


def two_classes(y: Any, weights: Vector) -> tuple[NDArray[Any], Vector]:
    """Return the classes and the signs, if both classes have some weight."""
    classes, signs = _signs(y, len(weights))
    for label, sign in zip(classes.tolist(), (-1, 1), strict=True):
        if not weights[signs == sign].any():
            raise ValueError(f"every row of class {label!r} has zero weight")
    return classes, signs


def _signs(y: Any, n: int) -> tuple[NDArray[Any], Vector]:
    """Return the two classes in order, and each row's label as -1 or +1."""
    labels = np.asarray(y)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(f"X has {n} rows, so y needs {n} labels, but its shape is {labels.shape}")
    labels = labels.ravel()
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        row = np.argmin(np.isfinite(labels))
        raise ValueError(f"y has {'NaN' if np.isnan(labels[row]) else 'infinity'} at row {row}")
    if labels.dtype.kind == "O":
        from pandas import isna

        if isna(labels).any():
            raise ValueError(f"y has no label at row {np.argmax(isna(labels))}")
    try:
        classes = np.unique(labels)
    except TypeError:
        raise ValueError("the labels in y cannot be sorted: they mix numbers and text") from None
    if len(classes) != 2:
        shown = ", ".join(map(repr, classes[:6].tolist())) + ", ..." * (len(classes) > 6)
        found = f"only one class, {shown}" if len(classes) == 1 else f"{len(classes)}: {shown}"
        advice = " Select two, or use qpsvm.SVC." if len(classes) > 2 else ""
        raise ValueError(f"y must have two classes, but has {found}.{advice}")
    return classes, np.where(labels == classes[1], 1.0, -1.0)
