"""The binary problems that a classifier of several classes is made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.numerics.arrays import Indices, Vector
from qpsvm.results.model import class_pairs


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


class OneAgainstOne(Sequence[Subproblem]):
    """A problem for each pair of classes. They may be many, so each is made when asked for."""

    def __init__(self, labels: NDArray[Any], classes: NDArray[Any], weights: Vector) -> None:
        self.labels, self.classes, self.weights = labels, classes, weights
        self.members = [np.flatnonzero(labels == label) for label in classes]
        self.pairs = class_pairs(len(classes))

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, number: Any) -> Any:
        return self.between(*self.pairs[number])

    def between(self, *pair: int) -> Subproblem:
        first, second = sorted(pair)
        prefix = f"classes {self.classes[first]} and {self.classes[second]}: "
        rows = np.sort(np.concatenate([self.members[first], self.members[second]]))
        return Subproblem(prefix if len(self) > 1 else "", rows, self.labels, self.weights)

    def largest(self) -> Subproblem:
        return self.between(*np.argsort(list(map(len, self.members)), kind="stable")[-2:])

    def least_balanced(self) -> Subproblem:
        order = np.argsort([self.weights[rows].sum() for rows in self.members], kind="stable")
        return self.between(order[0], order[-1])


def one_against_rest(
    labels: NDArray[Any], classes: NDArray[Any], weights: Vector, rest_weights: Vector
) -> list[Subproblem]:
    rows, subproblems = np.arange(len(labels)), []
    for label in classes:
        prefix, own = f"class {label} against the rest: ", labels == label
        subproblems.append(Subproblem(prefix, rows, own, np.where(own, weights, rest_weights)))
    return subproblems
