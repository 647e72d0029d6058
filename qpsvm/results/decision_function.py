"""One fitted function f(x). A model of several classes has many."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.numerics.arrays import Indices, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.pickling import Pickled


@dataclass(frozen=True, eq=False)
class DecisionFunction(Pickled):
    """One decision function: f(x) = Σ coef[i]·k(vectors[rows[i]], x) + b, or w·φ(x) + b."""

    rows: Indices
    coef: Vector  # βᵢ, which for a classifier is αᵢ yᵢ
    b: float
    w: Any = None  # a vector; a sparse row if most columns are unused; None for a kernel

    @property
    def dense_w(self) -> Vector | None:
        return self.w.toarray()[0] if sparse.issparse(self.w) else self.w

    @property
    def has_only_w(self) -> bool:
        """Whether no support vectors stand behind w, as in a model of LIBLINEAR's."""
        return len(self.rows) == 0 and self.w is not None and bool(abs(self.w).sum())

    def negated(self) -> DecisionFunction:
        return DecisionFunction(self.rows, -self.coef, -self.b, None if self.w is None else -self.w)

    def with_width(self, width: int) -> DecisionFunction:
        """Return the function with w cut short, or padded with zeros."""
        if self.w is None:
            return self
        if sparse.issparse(self.w):
            w = self.w.copy()
            w.resize(1, width)
            return replace(self, w=w)
        return replace(self, w=np.pad(self.w[:width], (0, max(width - len(self.w), 0))))


@dataclass(frozen=True, eq=False)
class Functions(Pickled, Sequence[DecisionFunction]):
    """Many functions in a few arrays. The object for one of them is made when it is asked for."""

    rows: Indices  # those of each function in turn
    coef: Vector
    sizes: Indices  # how many rows each function has
    b: Vector
    w: NDArray[np.object_]

    @classmethod
    def of(cls, functions: Sequence[DecisionFunction]) -> Functions:
        if isinstance(functions, Functions):
            return functions
        rows, coef, b, w = zip(*((f.rows, f.coef, f.b, f.w) for f in functions), strict=True)
        sizes, weights = np.array(list(map(len, rows))), np.fromiter(w, object)
        return cls(np.concatenate(rows), np.concatenate(coef), sizes, np.array(b), weights)

    @classmethod
    def joined(cls, parts: Sequence[Functions]) -> Functions:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def taken(self, numbers: Indices) -> Functions:
        """Return these functions, in this order."""
        sizes = self.sizes[numbers]
        shifts = self.starts[numbers] - (sizes.cumsum() - sizes)
        entries = np.arange(sizes.sum()) + np.repeat(shifts, sizes)
        return Functions(
            self.rows[entries], self.coef[entries], sizes, self.b[numbers], self.w[numbers]
        )

    @cached_property
    def starts(self) -> Indices:
        return np.append(0, self.sizes.cumsum())

    def __len__(self) -> int:
        return len(self.b)

    def __getitem__(self, number: Any) -> Any:
        own = slice(self.starts[:-1][number], self.starts[1:][number])
        return DecisionFunction(
            self.rows[own], self.coef[own], float(self.b[number]), self.w[number]
        )
