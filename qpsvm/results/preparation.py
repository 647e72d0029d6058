"""What a model remembers of its training data, so that it treats new rows alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qpsvm.numerics.arrays import Features, Matrix, Vector, dense
from qpsvm.pickling import Pickled

_MOST_DENSE_CELLS = 2**28  # scaling fills in a sparse table; this many cells are 2 GiB


@dataclass(frozen=True)
class Layout(Pickled):
    """How a training file was laid out, so that later files are read to match."""

    n_features: int
    feature_names: Sequence[str] | None = None
    label_name: str | None = None
    label_column: int | None = None  # counted from 0, among all of a table's columns
    ignored_columns: Sequence[int] = ()
    exact_width: bool = True  # False for LIBSVM's files, which show only the features they use
    first_index: int = 1  # of a LIBSVM file's features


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
