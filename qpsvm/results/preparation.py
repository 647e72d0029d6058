"""What a model remembers of its training data, so that it treats new rows alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import Features, Mask, Matrix, Vector, as_features, dense
from qpsvm.pickling import Pickled
from qpsvm.results.encoding import Categories, Encoding, RawTable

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
    categories: Categories | None = None  # if any column has them, or is to be filled in
    missing: str | None = None  # what becomes of a row with a missing value: "drop" or "median"

    @property
    def column_names(self) -> Sequence[str]:
        """The names of the columns that are read. Without a header, they go by their positions."""
        unused = {*self.ignored_columns, self.label_column} - {None}
        positions = (j for j in range(self.n_features + len(unused)) if j not in unused)
        return self.feature_names or [f"column {j + 1}" for j in positions]

    def names_under(self, encoding: Encoding | None) -> Sequence[str] | None:
        """Return the names of the features, such as age and sex=male, if they have any."""
        return encoding.names(self.column_names) if encoding else self.feature_names


@dataclass(frozen=True, eq=False)
class Scaling(Pickled):
    """x becomes (x - centre) / spread. A column that was constant in training becomes 0."""

    method: str
    centre: Vector
    spread: Vector

    @classmethod
    def fit(cls, method: str, X: Features, is_scaled: Mask | None = None) -> Scaling:
        """`is_scaled` chooses the columns, if some are to stay as they are."""
        if method not in ("standard", "minmax"):
            raise ValueError(f"scale must be standard or minmax, not {method!r}")
        chosen = slice(None) if is_scaled is None else is_scaled
        centre, spread = np.zeros(X.shape[1]), np.ones(X.shape[1])
        X = _filled(X[:, chosen])
        low, high = X.min(axis=0), X.max(axis=0)
        if method == "minmax":
            centre[chosen], spread[chosen] = low / 2 + high / 2, high / 2 - low / 2
        else:
            centre[chosen], spread[chosen] = X.mean(axis=0), np.where(high > low, X.std(axis=0), 0)
        return cls(method, centre, spread)

    def apply(self, X: Features) -> Features:
        """Return the scaled rows, less any columns beyond the training data's."""
        X, divisors = X[:, : len(self.centre)], np.where(self.spread > 0, self.spread, np.inf)
        if not sparse.issparse(X) or 2 * np.count_nonzero(self.centre) >= len(self.centre):
            return (_filled(X) - self.centre) / divisors
        # Most columns keep their zeros, as indicators do.
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self.centre[None])
        X.data /= divisors[X.indices]
        return as_features(X)


def learn(X: Any, layout: Layout, scale: str | None) -> tuple[Encoding | None, Scaling | None]:
    """Return the encoding and the scaling that these training rows give, where any is needed."""
    if not isinstance(X, RawTable):
        return None, Scaling.fit(scale, X) if scale else None
    encoding = Encoding.fit(X, fill=layout.missing == "median")
    return encoding, Scaling.fit(scale, encoding.apply(X), encoding.is_number) if scale else None


def transformed(X: Any, encoding: Encoding | None, scaling: Scaling | None) -> Features:
    """Return the rows as the machine gets them."""
    X = encoding.apply(X) if encoding else X
    return scaling.apply(X) if scaling else X


def _filled(X: Features) -> Matrix:
    if not isinstance(X, np.ndarray) and X.shape[0] * X.shape[1] > _MOST_DENSE_CELLS:
        raise ValueError(
            f"scaling would fill in {X.shape[0]:,} × {X.shape[1]:,} sparse values; leave it off"
        )
    return dense(X)
