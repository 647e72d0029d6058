"""The binary problems that a classifier of several classes is made of."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.model.trained import class_pairs
from qpsvm.numerics.arrays import Indices, Vector


@dataclass(frozen=True, eq=False)
class Subproblem:
    """One problem to solve. `labels` and `weights` cover the whole training set."""

    prefix: str  # starts each message about it
    rows: Indices
    labels: Any
    weights: Vector


def weighted_classes(labels: NDArray[Any], weights: Vector) -> NDArray[Any]:
    classes = np.unique(labels[weights > 0])
    if len(classes) < 2:
        raise ValueError(
            f"training needs two classes of positive weight, but got {len(classes)} class"
        )
    return classes


def one_against_one(
    labels: NDArray[Any], classes: NDArray[Any], weights: Vector
) -> list[Subproblem]:
    members = [np.flatnonzero(labels == label) for label in classes]
    names, subproblems = [f"{label}" for label in classes], []
    for first, second in class_pairs(len(classes)):
        prefix = f"classes {names[first]} and {names[second]}: " if len(classes) > 2 else ""
        rows = np.concatenate([members[first], members[second]])
        rows.sort()
        subproblems.append(Subproblem(prefix, rows, labels, weights))
    return subproblems


def one_against_rest(
    labels: NDArray[Any], classes: NDArray[Any], weights: Vector, rest_weights: Vector
) -> list[Subproblem]:
    rows, subproblems = np.arange(len(labels)), []
    for label in classes:
        prefix, own = f"class {label} against the rest: ", labels == label
        subproblems.append(Subproblem(prefix, rows, own, np.where(own, weights, rest_weights)))
    return subproblems


def balance(subproblem: Subproblem) -> float:
    """Return the lighter class's share of the weight."""
    labels, weights = subproblem.labels[subproblem.rows], subproblem.weights[subproblem.rows]
    return float(min(weights[labels == label].sum() for label in np.unique(labels)) / weights.sum())
