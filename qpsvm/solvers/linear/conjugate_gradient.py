"""Conjugate gradients on the free variables (Hestenes and Stiefel, 1952).

Once the variables at their bounds are known, the rest solve a linear system. Coordinate ascent is
Gauss-Seidel on that system, and needs about its condition number in passes. Conjugate gradients
need about the square root, at the same cost for each.
"""

from __future__ import annotations

import numpy as np

from qpsvm.numerics.arrays import Features, Indices, Vector
from qpsvm.numerics.compilation import compiled, reordered
from qpsvm.numerics.rows import add_row, row_dot
from qpsvm.numerics.sums import Table, as_table

_MOST_STEPS = 60  # by then, which variables are free may be out of date
_REDUCTION = 1e-3  # of the gradient, likewise


def newton_direction(
    X: Features, ridge: Vector, gradient: Vector, group: Indices, n_groups: int, room: Vector
) -> tuple[Vector, int]:
    """Return d that nearly maximises gradient·d - ½ dᵀ(XXᵀ + ridge)d, and the steps taken.

    d sums to zero in each of the `n_groups` groups. The search ends early once d is far beyond
    `room` for many variables, as it soon is along a direction with no curvature.
    """
    change, direction, product = np.zeros((3, len(gradient)))
    vectors = gradient.copy(), change, direction, product, np.empty(X.shape[1])
    return change, _take_steps(as_table(X), ridge, group, n_groups, room, vectors)


@compiled
def _take_steps(
    X: Table,
    ridge: Vector,
    group: Indices,
    n_groups: int,
    room: Vector,
    vectors: tuple[Vector, ...],
) -> int:
    residual, change, direction, product, w = vectors
    n = len(residual)
    _subtract_group_means(residual, group, n_groups)
    size = previous_size = _dot(residual, residual)
    enough = _REDUCTION**2 * size
    for step in range(_MOST_STEPS):
        if size <= enough:
            return step
        for i in range(n):
            direction[i] = residual[i] + (size / previous_size) * direction[i]
        _times_hessian(X, ridge, direction, w, product)
        _subtract_group_means(product, group, n_groups)
        curvature = _dot(direction, product)
        if not curvature > 0:
            return step
        length, beyond_room = size / curvature, 0
        for i in range(n):
            beyond_room += abs(change[i] + length * direction[i]) > room[i]
        if step > 0 and beyond_room > n / 20:
            return step
        for i in range(n):
            change[i] += length * direction[i]
            residual[i] -= length * product[i]
        size, previous_size = _dot(residual, residual), size
    return _MOST_STEPS


@reordered
def _times_hessian(X: Table, ridge: Vector, vector: Vector, w: Vector, out: Vector) -> None:
    """Write (XXᵀ + ridge)·vector to `out`, by way of w = Xᵀ·vector."""
    for k in range(len(w)):
        w[k] = 0.0
    for i in range(len(vector)):
        add_row(X, i, vector[i], w)
    for i in range(len(vector)):
        out[i] = row_dot(X, i, w) + ridge[i] * vector[i]


@reordered
def _subtract_group_means(vector: Vector, group: Indices, n_groups: int) -> None:
    for number in range(n_groups):
        total, count = 0.0, 0
        for i in range(len(vector)):
            if group[i] == number:
                total, count = total + vector[i], count + 1
        for i in range(len(vector)):
            if group[i] == number:
                vector[i] -= total / count


@reordered
def _dot(first: Vector, second: Vector) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
