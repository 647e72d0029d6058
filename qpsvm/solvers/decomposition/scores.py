"""The score w·φ(x) of each row, kept up to date as the coefficients change.

Most rows are far from the margin, and their scores only have to show that. Those may be *rough*:
updated in float32, which is faster. The certificate computes its own scores, and trusts none here.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import Indices, Mask, Vector


@dataclass(eq=False)
class Scores:
    gram: Gram
    values: Vector
    is_rough: Mask | None = None  # for each row; None if no row ever is
    rough_error: float = 0.0  # an estimate of how far a rough score is off

    def copy(self) -> Scores:
        is_rough = None if self.is_rough is None else self.is_rough.copy()
        return replace(self, values=self.values.copy(), is_rough=is_rough)

    def add(self, rows: Indices, changed: Indices, change: Vector) -> None:
        """Update the scores of `rows` for a change in the coefficients of the rows `changed`."""
        changed, change = changed[change != 0], change[change != 0]
        if len(changed) == 0:
            return
        if self.is_rough is not None and (is_rough := self.is_rough[rows]).any():
            rough = self.gram.rough
            assert rough is not None
            far = rows if is_rough.all() else rows[is_rough]
            unit = abs(change).max()  # keeps the coefficients within float32's range
            self.values[far] += unit * rough.times(far, changed, change / unit)
            # Independent roundings add up in squares. Twice that estimate is seldom passed.
            error = 2 * rough.resolution * unit * float(np.linalg.norm(change / unit))
            rows, self.rough_error = rows[~is_rough], math.hypot(self.rough_error, error)
        if len(rows):
            self.values[rows] += self.gram.times(rows, changed, change)

    def any_rough(self, rows: Indices) -> bool:
        return self.is_rough is not None and bool(self.is_rough[rows].any())

    def refine_to_float64(self, rows: Indices, coef: Vector) -> None:
        """Compute again in float64 those of `rows` that are rough, and keep them so from now on."""
        if self.is_rough is not None:
            rows = np.unique(rows[self.is_rough[rows]])
            self.values[rows], self.is_rough[rows] = 0.0, False
            self.add(rows, np.arange(len(coef)), coef)
