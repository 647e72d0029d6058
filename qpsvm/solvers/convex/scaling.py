"""Units in which a QP's numbers are near 1, since backends' tolerances are absolute."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import squared_norms
from qpsvm.problems.dual import Dual


@dataclass(frozen=True)
class Units:
    """The backend sees the kernel K / `kernel` and the decision values f / `decision`."""

    kernel: float = 1.0
    decision: float = 1.0

    @property
    def alpha(self) -> float:
        return self.decision / self.kernel

    def applied_to(self, dual: Dual) -> Dual:
        """Return the dual in these units. Its kernel is left for the caller to divide."""
        loss = dual.loss.in_units_of(self.decision)
        loss = replace(loss, cost=loss.cost / self.decision / self.alpha)
        offsets = tuple(replace(offset, price=offset.price / self.alpha) for offset in dual.offsets)
        return replace(dual, target=dual.target / self.decision, loss=loss, offsets=offsets)


def natural_units(dual: Dual) -> Units:
    """Return powers of 4, so that neither dividing by them nor taking their roots rounds."""
    typical = dual.typical_diagonal
    if dual.features is not None and not sparse.issparse(dual.features):
        spreads = squared_norms(dual.features.T) / dual.n_rows
        if spreads.any():  # the median ignores one extreme column
            typical = float(np.quantile(spreads[spreads > 0], 0.5, method="lower")) * len(spreads)
    if dual.target_scale == 0:  # without targets any unit will do, so α is put near 1
        alpha = min(dual.upper.mean(), abs(dual.constraints.totals).max(initial=0.0)) or 1.0
        return Units(_power_of_4(typical), _power_of_4(typical) * _power_of_4(alpha))
    decision = _power_of_4(dual.target_scale)
    # With a tiny C, the box is put near 1 and not the kernel.
    smallest = np.maximum(2 * dual.ridge, decision / dual.upper).min()
    return Units(_power_of_4(max(typical, smallest)), decision)


def _power_of_4(value: float) -> float:
    return 4.0 ** round(np.log2(value) / 2)
