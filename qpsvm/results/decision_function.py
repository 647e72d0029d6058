"""One fitted function f(x). A model of several classes has many."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import Indices, Vector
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
