"""Choosing some of a data set's classes, and which of them is positive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.io.dataset import Dataset
from qpsvm.numerics.arrays import Mask
from qpsvm.pickling import Pickled
from qpsvm.problems.labels import as_label, as_labels, label_keys
from qpsvm.upgrades import released_class

__getattr__ = released_class  # earlier pickles look for classes here
REST = "rest"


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
        return replace(data.on_rows(np.flatnonzero(selected)), y=labels)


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
