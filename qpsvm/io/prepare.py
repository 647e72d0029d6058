"""What is done to data only when the user asks: choosing classes, and scaling features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.io.dataset import Dataset, as_label, as_labels, label_keys
from qpsvm.numerics.arrays import Features, Mask, Matrix, Vector, dense
from qpsvm.pickling import Pickled

REST = "rest"
_MOST_DENSE_CELLS = 2**28  # scaling fills in a sparse table; this many cells are 2 GiB


@dataclass(frozen=True)
class Selection(Pickled):
    """Groups of labels, each of which becomes one class. An empty group is all the rest."""

    groups: Sequence[Sequence[str]]

    @classmethod
    def parse(cls, text: str, labels: NDArray[Any]) -> Selection:
        """Read "1,5", "3,rest" or "0+2+4,1+3"."""
        known = np.unique(label_keys(np.unique(labels))).tolist()
        groups = []
        for part in text.split(","):
            whole = str(as_label(part))
            members = [whole] if whole in known else [str(as_label(m)) for m in part.split("+")]
            groups.append([] if members == [REST] and REST not in known else members)
        named = [member for group in groups for member in group]
        if unknown := [member for member in named if member not in known]:
            raise ValueError(f"no row has the label {unknown[0]!r}; the labels are {known[:30]}")
        if len(groups) < 2 or len(set(named)) < len(named) or groups.count([]) > 1:
            raise ValueError(f"classes takes different labels, as in 1,5 or 3,rest; not {text!r}")
        return cls(groups)

    def relabel(self, labels: NDArray[Any]) -> tuple[Mask, NDArray[Any]]:
        """Return which rows are selected, and their new labels."""
        keys, groups = label_keys(labels), list(self.groups)
        chosen = np.full(len(labels), groups.index([]) if [] in groups else -1)
        for position, group in enumerate(groups):
            chosen[np.isin(keys, label_keys(np.array(group)))] = position
        names = as_labels(["+".join(group) or REST for group in groups])
        return chosen >= 0, names[chosen[chosen >= 0]]

    def apply(self, data: Dataset) -> Dataset:
        selected, labels = self.relabel(data.labels)
        return replace(data, X=data.X[np.flatnonzero(selected)], y=labels)


def positive_class(name: str, labels: NDArray[Any]) -> Any:
    """Return the label that `name` means, which must be one of exactly two classes."""
    classes = np.unique(labels)
    matches = classes[label_keys(classes) == str(as_label(name))]
    if len(matches) == 0:
        raise ValueError(f"the positive class {name!r} is not among {classes[:30].tolist()}")
    if len(classes) != 2:
        raise ValueError(
            f"a positive class needs two classes, and there are {len(classes)}. "
            f"Choose them, as in --classes {name},rest."
        )
    return matches[0]


@dataclass(frozen=True, eq=False)
class Scaling(Pickled):
    """x becomes (x - centre) / spread. A column that was constant in training becomes 0."""

    method: str
    centre: Vector
    spread: Vector

    @classmethod
    def fit(cls, method: str, X: Features) -> Scaling:
        if method not in ("standard", "minmax"):
            raise ValueError(f"scale must be standard or minmax, not {method!r}")
        X = _filled(X)
        low, high = X.min(axis=0), X.max(axis=0)
        if method == "minmax":
            return cls(method, low / 2 + high / 2, high / 2 - low / 2)
        return cls(method, X.mean(axis=0), np.where(high > low, X.std(axis=0), 0.0))

    def apply(self, X: Features) -> Matrix:
        """Return the scaled rows, less any columns beyond the training data's."""
        centred = _filled(X[:, : len(self.centre)]) - self.centre
        return centred / np.where(self.spread > 0, self.spread, np.inf)


def _filled(X: Features) -> Matrix:
    if not isinstance(X, np.ndarray) and X.shape[0] * X.shape[1] > _MOST_DENSE_CELLS:
        raise ValueError(
            f"scaling would fill in {X.shape[0]:,} × {X.shape[1]:,} sparse values; leave it off"
        )
    return dense(X)
