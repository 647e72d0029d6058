"""Pegasos: stochastic subgradient descent on the primal (Shalev-Shwartz et al., 2011).

    minimise  λ/2 ‖w‖² + the mean of max(0, 1 - yᵢ f(xᵢ)),   which is our problem if λ = 1 / nC

Step t has the length 1 / λt, and looks at one row. It shrinks w by 1 - 1/t, and adds yᵢφ(xᵢ) / λt
if the row is inside its margin. The shrinking telescopes: after t steps, w is the sum of those
yᵢφ(xᵢ), divided by λt. So only the sum is kept, and counting each row's share in it gives an α.

The intercept takes the same steps, but is not shrunk, since it is not penalised.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from qpsvm.numerics.arrays import Vector
from qpsvm.solvers.textbook.row_sums import RowSum


def pegasos(total: RowSum, y: Vector, C: Vector, intercept: bool, seed: int) -> Iterator[Vector]:
    """Yield α after each pass, which visits every row once in a random order."""
    n, random = len(y), np.random.default_rng(seed)
    times_inside, b, t = np.zeros(n), 0.0, 0
    while True:
        for i in random.permutation(n):
            # Row i has its own 1 / λ = nCᵢ. That is in `total`, so w = total / t.
            f = total.dot(i) / t + b if t else 0.0
            t += 1
            if y[i] * f < 1:
                times_inside[i] += 1
                total.add(i, n * C[i] * y[i])
                if intercept:
                    b += n * C[i] * y[i] / t
        yield n * C * times_inside / t
