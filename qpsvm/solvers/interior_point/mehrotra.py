"""Mehrotra's predictor-corrector method on the KKT conditions (Nocedal and Wright, chapter 16).

Let g be the dual's gradient in β, and b the multiplier of a variable's group. The shortfall
sign·(g - b) splits into a slack ξ, and a surplus s by which the constraint is more than met:

    shortfall = ξ - s,    Σβ = total,    α + room = upper,    α·s = 0,    room·ξ = 0.

The method keeps α, room, s and ξ positive, and takes Newton steps toward α·s = room·ξ = μ while μ
falls to zero. Without an upper bound there is no room and no ξ.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qpsvm.numerics.arrays import Features, Matrix, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.constraints import Constraints
from qpsvm.problems.dual import Dual
from qpsvm.results.answer import Answer
from qpsvm.results.status import Status
from qpsvm.solvers.decomposition.block import Block, feasible_ascent_step
from qpsvm.solvers.interior_point.newton import DenseNewton, LowRankNewton, Newton
from qpsvm.solvers.run import IterateStep, Run

MOST_STEPS = 200  # twenty to sixty are usual
_TO_BOUNDARY = 0.995  # the share of the way to the boundary that a step may go
_CHECK_SEPARABILITY_AT = 12  # a separable hard margin nearly always separates by this step


@dataclass(frozen=True, eq=False)
class InteriorProblem:
    """A whole dual or a block, as the method needs it."""

    newton: Newton
    constraints: Constraints
    ridge: Vector | float
    typical_diagonal: float  # of K
    decision_scale: float  # a first guess at the size of the decision values
    # Returns about the size of the optimal objective, given α and the groups' multipliers:
    objective_size: Callable[[Vector, Vector], float]
    hopeless_shortfall: float = math.inf  # as in `Dual`

    @cached_property
    def directions(self) -> Matrix:
        """How α and its room move with Δα. A variable with no upper bound has no room to move."""
        is_bounded = self.constraints.upper < math.inf
        if is_bounded.all():
            return np.array([[1.0], [-1.0]])
        return np.array([np.ones(len(is_bounded)), -1.0 * is_bounded][: 1 + is_bounded.any()])


class _Point(NamedTuple):
    """An iterate, or a step from one."""

    distances: Matrix  # from the bounds: α, and below it room
    slacks: Matrix  # their partners in complementary slackness: s, and below it ξ
    multipliers: Vector


@np.errstate(all="ignore")  # overflow means divergence, which ends the loop
def interior_point(problem: InteriorProblem, tol: float, run: Run) -> Answer:
    """Return the best point found on the way to a relative error of `tol`."""
    run.use("interior-point")
    newton, constraints, sign = problem.newton, problem.constraints, problem.constraints.sign
    point = _start(problem)
    best, best_error, limit = Answer(point.distances[0].copy()), math.inf, None
    for iteration in range(MOST_STEPS + 1):
        alpha, products = point.distances[0], point.distances * point.slacks
        gradient = newton.gradient(sign * alpha) - point.multipliers @ constraints.indicators
        shortfall = sign * gradient - problem.ridge * alpha
        residual = shortfall + _net(point.slacks)
        imbalance = constraints.totals - constraints.indicators @ (sign * alpha)

        # The gap is about Σ products. With a tiny C the scores are far smaller than the objective.
        size = problem.objective_size(alpha, point.multipliers)
        centrality = 2 * products.sum() / min(size, alpha.sum() ** 2 * problem.typical_diagonal)
        error = centrality + 2 * alpha @ abs(residual) / size + abs(imbalance).sum() / alpha.sum()
        if size == 0:  # so it is at the start of a ν machine, where ρ = 0
            error = math.inf
        elif not math.isfinite(error):
            break
        if error < best_error or best_error > 0.1:
            b = float(point.multipliers.mean()) if len(point.multipliers) else 0.0
            best, best_error = Answer(alpha.copy(), b, newton.w), error
        run.report_progress(error)
        if run.trace is not None:
            iterate = Answer(alpha, None, newton.w)
            run.trace.append(IterateStep(len(run.trace), iterate, products.mean()))
        limit = run.limit_reached() or (Status.ITERATION_LIMIT if iteration == MOST_STEPS else None)
        # Once μ is far below the error, rounding has stopped the residual from following it.
        if error <= tol or centrality <= 1e-3 * min(tol, best_error) or limit:
            break
        if iteration == _CHECK_SEPARABILITY_AT and shortfall.max() > problem.hopeless_shortfall:
            run.check_separability(alpha)

        try:
            newton.factor((point.slacks / point.distances).sum(axis=0) + problem.ridge)
            step = _predict_and_correct(problem, point, residual, imbalance)
        except np.linalg.LinAlgError:
            break
        length = min(1.0, _TO_BOUNDARY * _longest_step(point, step, most=2.0))
        point = _Point(*(now + length * change for now, change in zip(point, step, strict=True)))
        newton.advance(length)
        run.iterations += 1

    if best_error <= tol:
        return best
    status = str(limit or "stalled")
    return Answer(best.alpha, best.b, best.w, status=status, converged=False, limit=limit)


def _predict_and_correct(
    problem: InteriorProblem, point: _Point, residual: Vector, imbalance: Vector
) -> _Point:
    """Return Mehrotra's step. The predictor aims at μ = 0; how far it gets sets the real aim."""
    distances, slacks, _ = point
    sign = problem.constraints.sign

    def newton_step(aim: Matrix) -> _Point:
        """Return the step for which distance·Δslack + slack·Δdistance = distance·aim."""
        change, multipliers = problem.newton.solve(sign * (residual + _net(aim)), imbalance)
        moves = problem.directions * (sign * change)
        return _Point(moves, aim - slacks * (moves / distances), multipliers)

    predictor = newton_step(-slacks)
    length, second_order = _longest_step(point, predictor), predictor.distances * predictor.slacks
    exists = abs(problem.directions)
    mu = float((distances * slacks).mean() / exists.mean())
    reached = (1 - length) * mu + length**2 * second_order.mean() / exists.mean()
    return newton_step((exists * (mu * (reached / mu) ** 3) - second_order) / distances - slacks)


def _net(slacks: Matrix) -> Vector:
    """Return s - ξ."""
    return slacks[0] - slacks[1] if len(slacks) == 2 else slacks[0]


def _longest_step(point: _Point, step: _Point, most: float = 1.0) -> float:
    """Return the longest multiple of the step, up to `most`, that keeps everything positive."""
    slack_rates = np.fmin.reduce(step.slacks / point.slacks, axis=None)  # an absent ξ gives 0 / 0
    fastest = min((step.distances / point.distances).min(), slack_rates)
    return 1 / max(1 / most, -float(fastest))


def _start(problem: InteriorProblem) -> _Point:
    """Return a point well inside the box, which nearly meets the equalities."""
    constraints, sign = problem.constraints, problem.constraints.sign
    is_bounded = constraints.upper < math.inf
    unbounded_start = problem.decision_scale / (problem.typical_diagonal + problem.ridge)
    alpha = np.where(is_bounded, constraints.upper / 2, unbounded_start)
    if is_bounded.any():
        for members, total in constraints.groups:
            part, is_positive = alpha[members], sign[members] > 0
            plus, minus = part[is_positive].sum(), part[~is_positive].sum()
            if plus > 0 and minus > 0:  # the heavier sign is scaled to match the other
                part *= min(plus, minus) / np.where(is_positive, plus, minus)
            elif total != 0:
                part *= min(abs(total) / (plus + minus), 1.8)
            alpha[members] = part
    room = np.where(is_bounded, constraints.upper - alpha, 1.0)
    distances = np.array([alpha, room][: len(problem.directions)])
    largest = abs(problem.newton.gradient(sign * alpha)).max()
    size = max(problem.decision_scale, largest)
    slacks = np.full(distances.shape, size) * abs(problem.directions)
    return _Point(distances, slacks, np.zeros(len(constraints.groups)))


def whole_problem(dual: Dual, newton: Newton) -> InteriorProblem:
    def objective_size(alpha: Vector, multipliers: Vector) -> float:
        """At the optimum this is between S and 3S, for every machine."""
        linear_term = (dual.sign * alpha) @ dual.target
        return float(abs(linear_term) + abs(dual.constraints.totals @ multipliers))

    scale = dual.target_scale or sum(map(abs, dual.totals)) * dual.typical_diagonal or 1.0
    ridge = dual.ridge if dual.has_ridge else 0.0
    return InteriorProblem(
        newton, dual.constraints, ridge, dual.typical_diagonal, scale, objective_size,
        dual.hopeless_shortfall,
    )  # fmt: skip


def solve_low_rank(dual: Dual, features: Features, run: Run) -> Answer:
    """Solve the whole dual on explicit features, or on a factor of K."""
    newton = LowRankNewton(features, dual.target, dual.constraints)
    return interior_point(whole_problem(dual, newton), run.tol / 10, run)


def solve_dense(dual: Dual, K: Matrix, run: Run) -> Answer:
    """Solve the whole dual on its kernel matrix."""
    origin = np.zeros(dual.n_variables)
    newton = DenseNewton(K, origin, dual.target, dual.constraints, anchor=dual.sums_to_zero)
    return interior_point(whole_problem(dual, newton), run.tol / 10, run)


def solve_block(block: Block, goal: float, run: Run) -> Vector:
    """Solve a block of the working-set loop."""
    constraints, scale = block.constraints, block.decision_scale
    origin, anchor = constraints.sign * block.alpha, bool(constraints.groups)
    newton = DenseNewton(block.hessian, origin, block.gradient, constraints, anchor)
    problem = InteriorProblem(
        newton,
        constraints,
        0.0,
        block.typical_diagonal,
        scale,
        lambda alpha, _: scale * alpha.sum(),
    )
    # Variables are told apart as free or bounded only to the square root of the gap.
    answer = interior_point(problem, float(np.clip((goal / scale) ** 2, 1e-14, 1e-8)), run)
    beyond_float64 = answer.limit and not run.limit_reached()  # it took all of MOST_STEPS
    return block.alpha if beyond_float64 else feasible_ascent_step(block, answer.alpha)
