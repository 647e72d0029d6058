"""Newton steps on a face of the box, from explicit features and without K.

K = XXᵀ has the square of the features' condition number, and may be too large to form. So these
take the place of `smo.newton` where the model keeps w. The free variables move until none has a
shortfall.

With G the groups' indicators and H = K + ridge on the free variables, the step d of β solves

    H d + Gᵀb = gradient,    G d = imbalance.

Without a ridge that is singular whenever the variables outnumber the kernel's rank. The dual then
rises along a direction with no curvature, and the step is to follow it to a bound.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import lapack

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Features, Mask, Matrix, Vector
from qpsvm.problems.constraints import Constraints
from qpsvm.solvers.interior_point.newton import LowRankNewton


class Face(ABC):
    """The variables that were free when it was made. Those still `moving` have met no bound."""

    w: Vector  # the weights, which the face moves itself
    cost: float  # the operations that it takes to fix a variable and step again

    def __init__(self, gradient: Vector, indicators: Matrix) -> None:
        self.gradient, self.indicators = gradient, indicators
        self.moving: Mask = np.ones(len(gradient), bool)

    @abstractmethod
    def step(self, imbalance: Vector) -> tuple[Vector, float]:
        """Return the Newton step of β, and the multiple of it that is best."""

    @abstractmethod
    def move(self, change: Vector, whole: bool) -> None:
        """Record a change of β, which is the `whole` of the last step or a part of it."""

    def fix(self, variable: int) -> None:
        """Hold a variable at the bound that it has met."""
        self.moving[variable] = False

    def _groups(self, imbalance: Vector) -> tuple[Matrix, Matrix, Vector]:
        """Return G, the matrix that averages each group, and the imbalance, for those that move."""
        G = self.indicators * self.moving
        sizes = G.sum(axis=1)
        return G[sizes > 0], G[sizes > 0] / sizes[sizes > 0, None], imbalance[sizes > 0]


class FeatureFace(Face):
    """Works from explicit features, with no ridge.

    It moves w itself, so that K's squared condition number never enters. `mismatch` is
    Σ βᵢxᵢ - w, which a whole step closes.
    """

    def __init__(
        self,
        X: Matrix,
        gradient: Vector,
        indicators: Matrix,
        w: Vector,
        mismatch: Vector,
        target_scale: float,
    ) -> None:
        super().__init__(gradient, indicators)
        self.X, self.w, self.mismatch, self.target_scale = X, w, mismatch, target_scale
        self.cost = 20.0 * X.size * min(X.shape)
        self.factors: tuple[Matrix, Matrix, Matrix] | None = None

    def step(self, imbalance: Vector) -> tuple[Vector, float]:
        G, average, imbalance = self._groups(imbalance)
        X, G, average = self.X[self.moving], G[:, self.moving], average[:, self.moving]
        means, change = average @ X, np.zeros(len(self.X))
        U, Q, R = self.factors = self.factors or _factor(X, X - G.T @ means, len(X) - len(G))
        gradient = self.gradient[self.moving]
        gradient = gradient - (average @ gradient) @ G
        if U.shape[1] < len(X) - len(G):
            # What no w can fit is a direction in which the dual rises and w stays.
            unfit = gradient - U @ (U.T @ gradient)
            sizes = self.target_scale + (abs(X) @ abs(self.w)).max()
            if abs(unfit).max() > 256 * UNIT_ROUNDOFF * sizes:
                unfit -= U @ (U.T @ unfit)
                change[self.moving] = unfit - (average @ unfit) @ G
                return change, math.inf
        self.w_step, free = self.mismatch + imbalance @ means, np.zeros(len(X))
        if len(R):
            # In the span of the rows, w moves to fit the gradient, and β follows it.
            fitted = lapack.dtrtrs(R, U.T @ gradient, trans=1)[0]
            along = fitted - Q.T @ self.w_step
            across = self.w_step - Q @ (Q.T @ self.w_step) if len(R) < len(Q) else 0.0
            self.w_step, free = across + Q @ fitted, U @ lapack.dtrtrs(R, along)[0]
        change[self.moving] = free + (imbalance - G @ free) @ average
        return change, 1.0

    def move(self, change: Vector, whole: bool) -> None:
        self.mismatch = self.mismatch + change @ self.X
        if whole:
            self.w, self.mismatch = self.w + self.w_step, self.mismatch - self.w_step
            self.gradient = self.gradient - self.X @ self.w_step

    def fix(self, variable: int) -> None:
        super().fix(variable)
        self.factors = None


def _factor(X: Matrix, centred: Matrix, most_rank: int) -> tuple[Matrix, Matrix, Matrix]:
    """Return orthonormal U and Q, and triangular R, with centred = U (QR)ᵀ at its true rank."""
    # The rank is judged with the columns on one scale, and QR takes the largest ones first.
    sizes = np.sqrt((X * X).sum(axis=0))
    sizes[sizes == 0] = 1.0
    U, spectrum, _ = np.linalg.svd(centred / sizes, full_matrices=False)
    rank = int((spectrum > 64 * UNIT_ROUNDOFF * max(X.shape) ** 0.5).sum())
    U = U[:, : min(most_rank, rank)]
    if U.shape[1] == 0:
        return U, np.zeros((X.shape[1], 0)), np.zeros((0, 0))
    order = np.argsort(-sizes)
    packed, pivots, tau, _, _ = lapack.dgeqp3((U.T @ centred).T[order])
    Q = np.empty_like(packed)
    Q[order] = lapack.dorgqr(packed, tau)[0]
    return U[:, pivots - 1], Q, packed[: U.shape[1]]


class RidgeFace(Face):
    """Works from explicit features, with a ridge, which makes every support vector free.

    The system is then that of an interior-point step whose diagonal is the ridge.
    """

    def __init__(
        self,
        X: Features,
        gradient: Vector,
        constraints: Constraints,
        w: Vector,
        mismatch: Vector,
        ridge: Vector,
    ) -> None:
        super().__init__(gradient, constraints.indicators)
        self.X, self.w, self.ridge = X, w, ridge
        self.newton = LowRankNewton(X, gradient, constraints)
        self.newton.mismatch, self.is_factored = mismatch, False
        self.cost = float(X.size * X.shape[1] + X.shape[1] ** 3 + 100 * X.size)

    def step(self, imbalance: Vector) -> tuple[Vector, float]:
        if not self.is_factored:
            self.newton.factor(np.where(self.moving, self.ridge, np.inf))
            self.is_factored = True
        return self.newton.solve(self.gradient, imbalance)[0], 1.0

    def move(self, change: Vector, whole: bool) -> None:
        newton = self.newton
        newton.mismatch = newton.mismatch + change @ self.X
        self.gradient = self.gradient - self.ridge * change
        if whole:
            self.w, newton.mismatch = self.w + newton.w_step, newton.mismatch - newton.w_step
            self.gradient = self.gradient - self.X @ newton.w_step

    def fix(self, variable: int) -> None:
        super().fix(variable)
        self.is_factored = False
