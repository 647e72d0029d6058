"""Each machine's primal and dual objective in 120-digit arithmetic.

This shares no code with the solvers or the certificate. A subclass supplies the kernel sums.
"""

from __future__ import annotations

import decimal
from abc import ABC, abstractmethod
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, wraps
from typing import Any

import numpy as np
from scipy import sparse

import qpsvm

ZERO, INFINITY = Decimal(0), Decimal("inf")
exact = np.frompyfunc(lambda value: Decimal(float(value)), 1, 1)


def extended(function: Any) -> Any:
    """Run a function with 120 digits."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with decimal.localcontext(prec=120, Emin=-(10**9)):
            return function(*arguments, **keywords)

    return call


@dataclass(frozen=True)
class Point:
    """An answer in float64. With two terms to a row, `alpha` has the columns α and α*."""

    alpha: np.ndarray
    b: float
    w: np.ndarray | None = None
    rho: float | None = None
    epsilon: float | None = None


@dataclass(frozen=True)
class Evaluation:
    """The true figures of a point."""

    primal: Decimal
    dual: Decimal
    scale: Decimal  # S: the primal objective without its term -νWρ, where that is negative
    violations: np.ndarray  # how far each row is inside the margin, or outside the tube
    decisions: np.ndarray  # f(x) for each row

    @property
    @extended
    def gap(self) -> Decimal:
        if self.primal == self.dual:
            return ZERO
        return (self.primal - self.dual) / self.scale if 0 < self.scale < INFINITY else INFINITY


class Objectives(ABC):
    @extended
    def __init__(self, problem: Any) -> None:
        self.problem, self.machine = problem, problem.machine
        self.squared, self.intercept = problem.squared, problem.intercept
        self.rows = problem.X.toarray() if sparse.issparse(problem.X) else np.asarray(problem.X)
        self.y, self.costs = exact(problem.y), exact(problem.costs)
        self.counted = problem.costs > 0
        self.linear = isinstance(problem.kernel, qpsvm.Linear)
        self.regression = self.machine in ("svr", "nu-svr")
        self.has_rho = self.machine in ("nu-svc", "one-class")
        self.hard_tube = self.regression and problem.hard
        self.huber = Decimal(getattr(problem, "huber", 0))
        # The cost of each of a row's constraints: the margin or the upper wall, then the other.
        # The quantile is read as typed: 0.9 of ten rows leaves b a range, and the float does not.
        quantile = Decimal(str(getattr(problem, "quantile", 0.5)))
        pinball = getattr(problem, "pinball", 0)
        factors = [2 * quantile, 2 * (1 - quantile)] if self.regression else [1]
        factors += [Decimal(pinball)] if pinball else []
        self.wall_costs = np.column_stack([factor * self.costs for factor in factors])
        self.paired = len(factors) == 2
        # The sign with which each multiplier enters β.
        first = np.ones(len(self.y), int) if self.regression else problem.y.astype(int)
        self.signs = np.column_stack([first, -first][: len(factors)])
        # What the multipliers of a ν machine sum to: νW, or ν Σ Cᵢ for regression.
        self.total = ZERO
        if self.has_rho or self.machine == "nu-svr":
            self.total = Decimal(problem.nu) * self.costs.sum()
        if self.machine == "nu-svc":  # the largest ν, as a float, may be a rounding too large
            lighter_class = min(self.costs[self.y == label].sum() for label in (1, -1))
            self.total = min(self.total, 2 * lighter_class)

    @abstractmethod
    def scores(self, beta: np.ndarray) -> np.ndarray:
        """Return Σⱼ βⱼ k(xⱼ, xᵢ) for each row i."""

    @abstractmethod
    def diagonal(self) -> np.ndarray:
        """Return k(xᵢ, xᵢ) for each row i."""

    @cached_property
    def X(self) -> np.ndarray:
        return exact(self.rows)

    def coefficients(self, alpha: np.ndarray) -> np.ndarray:
        """Return β, in the arithmetic of `alpha`."""
        return self.signs[:, 0] * (alpha[:, 0] - alpha[:, 1] if self.paired else alpha)

    @extended
    def evaluate(self, point: Point) -> Evaluation:
        primal, scale, violations, decisions = self._primal_terms(point)
        return Evaluation(primal, self.dual(point.alpha), scale, violations, decisions)

    @extended
    def primal(self, alpha: np.ndarray, b: float, w: np.ndarray | None, **offsets: Any) -> Decimal:
        """Return the objective of a float64 model. A ν machine also needs `rho` or `epsilon`."""
        return self._primal_terms(Point(alpha, b, w, **offsets))[0]

    def _primal_terms(self, point: Point) -> tuple[Decimal, Decimal, np.ndarray, np.ndarray]:
        """Return P, S, each row's violation of its constraint at ξ = 0, and its f(x)."""
        if point.w is None:
            beta = exact(self.coefficients(point.alpha))
            scores = self.scores(beta)
            squared_norm = beta @ scores
        else:
            w = exact(point.w)
            scores, squared_norm = self.X @ w, w @ w
        f = scores + Decimal(point.b)

        rho = epsilon = ZERO
        if self.machine == "svc":
            violations = 1 - self.y * f
        elif self.machine == "svr":
            violations = abs(self.y - f) - Decimal(self.problem.epsilon)
        elif self.machine == "nu-svc":
            rho = Decimal(point.rho)
            violations = rho - self.y * f
        elif self.machine == "nu-svr":
            epsilon = Decimal(point.epsilon)
            violations = abs(self.y - f) - epsilon
        else:
            rho = -Decimal(point.b)
            violations = rho - scores

        if self.hard_tube:  # whether the model lies within it is for the caller to check
            return squared_norm / 2, squared_norm / 2, violations, f
        if self.problem.hard:  # dividing the model by its least margin makes it feasible
            least = 1 - violations[self.counted].max()
            primal = squared_norm / 2 / least**2 if least > 0 else INFINITY
            return primal, primal, violations, f
        costs = self.wall_costs[:, 0]
        if self.paired:  # a row misses at most one of its two constraints
            is_second = self.y < f if self.regression else violations < 0
            costs = np.where(is_second, self.wall_costs[:, 1], costs)
            violations = violations if self.regression else abs(violations)
        slacks = np.maximum(violations, ZERO)
        losses = slacks**2 if self.squared else slacks
        if width := self.huber:
            losses = np.where(slacks < width, slacks**2 / (2 * width), slacks - width / 2)
        scale = squared_norm / 2 + costs @ losses + self.total * epsilon
        rho_term = -self.total * rho
        return scale + rho_term, scale + max(rho_term, ZERO), violations, f

    @extended
    def dual(self, alpha: np.ndarray) -> Decimal:
        """Return the dual objective, after a move that makes α exactly feasible."""
        given = exact(self.coefficients(alpha))
        scores = self.scores(given)
        alpha = self._feasible(exact(alpha), scores)
        beta = self.coefficients(alpha)
        squared_norm = beta @ (scores + self.scores(beta - given))
        return self._dual_without_norm(alpha) - squared_norm / 2

    def _dual_without_norm(self, alpha: np.ndarray) -> Decimal:
        """Return the dual objective less its term -½‖w‖²."""
        if self.has_rho:
            return ZERO
        value = self.y @ self.coefficients(alpha)
        if self.machine == "svr":
            value -= Decimal(self.problem.epsilon) * alpha.sum()
        if self.squared or self.huber:
            squares = alpha.reshape(self.signs.shape)[self.counted] ** 2
            factor = self.huber / 2 if self.huber else Decimal("0.25")
            value -= factor * (squares / self.wall_costs[self.counted]).sum()
        return value

    def _feasible(self, alpha: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Clip α to its box, and move it until the machine's equalities hold."""
        shape, signs = alpha.shape, self.signs.ravel()
        upper = np.where(self.counted[:, None] & self.squared, INFINITY, self.wall_costs).ravel()
        alpha = np.clip(alpha.ravel(), ZERO, upper)
        sides = [np.flatnonzero(signs == sign) for sign in set(signs)]

        if self.has_rho:
            wanted = self.total / len(sides)
        elif self.machine == "nu-svr":  # as ε ≥ 0, the multipliers may sum to less than ν Σ Cᵢ
            wanted = min(self.total / 2, *(alpha[side].sum() for side in sides))
        elif self.intercept:
            wanted = min(alpha[side].sum() for side in sides)
        else:
            return alpha.reshape(shape)

        for side in sides:
            present = alpha[side].sum()
            if present > wanted:
                alpha[side] *= wanted / present
            elif present < wanted:  # the rows with the least margins lower the dual least
                order = side[np.argsort((self.y * scores)[side])]
                alpha[order] += fill(upper[order] - alpha[order], wanted - present)
        return alpha.reshape(shape)

    @extended
    def witness_margin(self, witness: np.ndarray) -> Decimal:
        """Return the margin that, by these weights on the rows, no classifier can exceed."""
        weights = exact(witness)
        if self.hard_tube:
            return self._tube_witness(weights)
        sides = [self.y > 0, self.y < 0] if self.intercept else [self.counted]
        sums = [weights[side].sum() for side in sides]
        if witness.min() < 0 or witness[~self.counted].any() or min(sums) == 0:
            return INFINITY
        for side, present in zip(sides, sums, strict=True):
            weights[side] /= present
        beta = weights * self.y
        return max(beta @ self.scores(beta), ZERO).sqrt() / len(sides)

    def _tube_witness(self, weights: np.ndarray) -> Decimal:
        """Return the most that 1 / ‖w‖ can be, for a function within the tube."""
        if self.intercept:  # b must cancel exactly
            weights[weights > 0] *= -weights[weights < 0].sum() / weights[weights > 0].sum()
        demand = weights @ self.y - Decimal(self.problem.epsilon) * abs(weights).sum()
        if demand <= 0 or weights[~self.counted].any():
            return INFINITY
        return max(weights @ self.scores(weights), ZERO).sqrt() / demand


def fill(room: np.ndarray, amount: Decimal) -> np.ndarray:
    """Share out an amount, giving each place in turn all that it has room for."""
    taken_before = np.cumsum(room) - room
    return np.clip(amount - taken_before, ZERO, room)
