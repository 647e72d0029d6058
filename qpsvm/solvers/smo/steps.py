"""Sequential minimal optimisation with second-order selection (Fan, Chen and Lin, 2005).

SMO solves the dual two variables at a time, which is the fewest that can keep Σ αᵢyᵢ = 0.

Write βᵢ = αᵢyᵢ. Then the equality is Σβ = 0, each βᵢ lies in a box, and the dual's gradient is
gᵢ = yᵢ - Σⱼ Hᵢⱼβⱼ, where H is the kernel matrix. At the optimum, no variable that can rise has a
larger g than one that can fall. Until then, each step takes

    i   the variable that can rise with the largest g,
    j   of those that can fall and have gⱼ < gᵢ, the one with the largest gain,
        which is (gᵢ - gⱼ)² / 2(Hᵢᵢ + Hⱼⱼ - 2Hᵢⱼ).

It raises βᵢ and lowers βⱼ by the same amount. Along that line the dual is a parabola, and the step
goes to its top or to the edge of the box.

The other machines add little. A squared loss adds to the diagonal of H. A ν machine has two
equalities, so its variables form two *groups*, and each step stays within the worse one.

`state` has a row for each of β, its bounds and g. Its rows RISE and FALL are masks: 0 for a
variable that can move that way, and otherwise -∞ and +∞. The two searches below handle several
variables at once, in the `Lanes` of the processor's registers.
"""

from __future__ import annotations

import math

from qpsvm.numerics.arrays import Matrix
from qpsvm.numerics.compilation import compiled, inlined
from qpsvm.numerics.simd import (
    LANES,
    Lanes,
    if_greater,
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    smallest,
    splat,
    store,
)
from qpsvm.solvers.smo.state import (
    BETA,
    DIAGONAL,
    FALL,
    GRADIENT,
    LOWER,
    POSITION,
    RISE,
    UPPER,
    set_beta,
)

_FLATTEST = 1e-300  # stands in for a curvature that rounding has made zero or negative
_LONGEST_STEP = 1e200  # a longer one means that the dual is unbounded along the pair


@compiled
def take_steps(
    H: Matrix, state: Matrix, n_groups: int, goal: float, most: int
) -> tuple[int, float, int, int]:
    """Take up to `most` steps. Return their count, the violation left, and the last pair."""
    beta, lower, upper, g = state[BETA], state[LOWER], state[UPPER], state[GRADIENT]
    taken, i, j, step = 0, 0, 0, 0.0
    while True:
        violation, worst_group, best_riser = -math.inf, 0, 0
        for group in range(n_groups):
            riser, excess = _update_and_select(H, state, group, i, j, step)
            step = 0.0  # g is up to date now
            if excess > violation:
                violation, worst_group, best_riser = excess, group, riser
        if not violation > goal or taken == most:
            return taken, violation, i, j
        i = best_riser
        j = _best_partner(H, state, worst_group, i)
        curvature = max(H[i, i] + H[j, j] - 2 * H[i, j], _FLATTEST)
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        step = min((g[i] - g[j]) / curvature, room_i, room_j)
        if not 0 < step < _LONGEST_STEP:
            return taken, violation, i, j
        set_beta(state, i, upper[i] if step == room_i else min(beta[i] + step, upper[i]))
        set_beta(state, j, lower[j] if step == room_j else max(beta[j] - step, lower[j]))
        taken += 1


@inlined
def _update_and_select(
    H: Matrix, state: Matrix, group: int, i: int, j: int, step: float
) -> tuple[int, float]:
    """Update g for a step from j to i. Return the group's next i, and its KKT violation."""
    width = state.shape[1]
    top, bottom, starts = splat(-math.inf), splat(math.inf), splat(0.0)
    for start in range(0, width, LANES):
        difference = load(H, j * width + start) - load(H, i * width + start)
        g = multiply_add(difference, step, _lanes(state, GRADIENT, start))
        store(state, GRADIENT * width + start, g)
        rising = g + _lanes(state, RISE + 2 * group, start)
        starts = if_greater(rising, top, start, starts)
        top = maximum(rising, top)
        bottom = minimum(g + _lanes(state, FALL + 2 * group, start), bottom)
    return _argmax(top, starts, state), largest(top) - smallest(bottom)


@inlined
def _best_partner(H: Matrix, state: Matrix, group: int, i: int) -> int:
    """Return the j of the group for which a step from j to i gains most, ignoring the bounds."""
    width = state.shape[1]
    best, starts = splat(-1.0), splat(0.0)
    for start in range(0, width, LANES):
        falling = _lanes(state, GRADIENT, start) + _lanes(state, FALL + 2 * group, start)
        slope = maximum(state[GRADIENT, i] - falling, 0.0)
        diagonals = _lanes(state, DIAGONAL, start) + state[DIAGONAL, i]
        curvature = multiply_add(load(H, i * width + start), -2.0, diagonals)
        gain = slope * slope / maximum(curvature, _FLATTEST)
        starts = if_greater(gain, best, start, starts)
        best = maximum(gain, best)
    return _argmax(best, starts, state)


@inlined
def _lanes(state: Matrix, row: int, start: int) -> Lanes:
    return load(state, row * state.shape[1] + start)


@inlined
def _argmax(values: Lanes, starts: Lanes, state: Matrix) -> int:
    """Return the position of the largest value. `starts` has the offset of each lane's maximum."""
    positions = starts + _lanes(state, POSITION, 0)
    return int(smallest(if_greater(largest(values), values, math.inf, positions)))
