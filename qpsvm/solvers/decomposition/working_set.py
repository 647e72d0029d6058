"""One working-set loop for every block solver (Osuna et al., 1997; Joachims, 1999).

Each round picks a block of variables that break the KKT conditions, has the block solver improve
them with the others held still, and updates the gradient. A small problem is the case of one
block. Variables that sit firmly on a bound are *shrunk*: left out of the updates, and brought up
to date before the answer is believed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from qpsvm.certificate.gap import estimated_gap
from qpsvm.numerics.arrays import UNIT_ROUNDOFF
from qpsvm.problems.constraints import Violations
from qpsvm.problems.dual import Dual
from qpsvm.solution.solution import Status
from qpsvm.solvers.decomposition.block import BlockSolver
from qpsvm.solvers.decomposition.iterate import Iterate
from qpsvm.solvers.decomposition.selection import BlockSelector
from qpsvm.solvers.run import Answer, Origin, Run

_REDUCTION = 0.25  # a block is solved until its violation is this share of the whole problem's
_SMALL_BLOCK = 500  # on fewer variables, a round of this loop costs as much as hundreds of steps
_WORTH_SHRINKING = 0.1  # the share of active variables that must go, to pay for a saved copy of β
_IDLE_ROUNDS = 30  # with neither the dual rising nor the violation falling, the loop has stalled
_MOST_VISITS = 1000  # to each variable, on average; this ends rounds that take a step or two each


@dataclass(frozen=True)
class Method:
    """A block solver, the blocks that suit it, and when to stop. `auto.py` decides these."""

    solve: BlockSolver
    first_size: int  # variables in a block; it grows with the number that are free
    largest_size: int
    most_iterations: float  # over all blocks
    first_tolerance: float = 1e-3  # the violation at which the gap is first looked at
    # Given the free variables and the iterations so far, the violation at which to stop early and
    # let the polish finish, as a share of the decision values:
    handover: Callable[[int, int], float] = lambda free, iterations: 0.0
    single_precision: bool = False  # whether early rounds may update the scores in float32


def solve_in_blocks(dual: Dual, method: Method, run: Run, start: Answer | None) -> Answer:
    """Improve block after block until the gap, as the loop's own gradient has it, is small.

    `run.tol` is the gap that the user wants. `tolerance` is the KKT violation, as a share of the
    decision values' `scale`, at which the gap is next looked at. `floor`, `handover` and `goal`
    are violations themselves: the least that can be seen, that at which the polish takes over,
    and that to which this round's block is solved.
    """
    may_be_rough = method.single_precision and start is None and dual.gram.rough is not None
    iterate = Iterate(dual, start, run, may_be_rough)
    selector = BlockSelector(dual, method.first_size, method.largest_size, run)
    last_iteration, tolerance = run.iterations + method.most_iterations, method.first_tolerance
    smallest_violation, idle_rounds, variables_visited = math.inf, 0, 0
    while iterate.has_scores:
        alpha, gradient = iterate.alpha[iterate.active], iterate.gradient()
        violations = iterate.constraints.violations(alpha, gradient)
        violation, free = violations.largest, iterate.constraints.is_free(alpha)
        scale, floor = _scale_and_floor(iterate, violations)
        handover = scale * method.handover(int(free.sum()), run.iterations)
        run.report_progress(max(violation, 0.0))

        # Is it time to stop?
        hand_over = handover > 0 and violation <= handover
        stalled = violation <= floor or idle_rounds >= _IDLE_ROUNDS
        may_stop = hand_over or stalled or violation <= tolerance * scale
        if (may_stop or violation <= iterate.tracked.rough_error) and iterate.sharpen(violations):
            smallest_violation, idle_rounds = math.inf, 0
            continue
        if may_stop:
            if iterate.is_shrunk:
                iterate.unshrink()
                idle_rounds = min(idle_rounds, _IDLE_ROUNDS - 2)
                continue
            if hand_over:
                return _answer(iterate, "handed over")
            if (gap := estimated_gap(dual, iterate.alpha, iterate.scores)) <= run.tol / 2:
                answer = _answer(iterate, "converged", converged=True)
                return replace(answer, at_rounding_level=violation <= floor)
            if stalled:
                return _answer(iterate, "stalled")
            # The gap falls about as fast as the violation does.
            tolerance = violation / scale * min(0.5, run.tol / 4 / min(gap, 1.0))
        worn_out = run.max_iter is None and variables_visited > _MOST_VISITS * dual.n_variables
        if run.limit_reached() or run.iterations >= last_iteration or worn_out:
            break
        # On inseparable data α grows without bound while the violation stays large.
        had_time = max(variables_visited, run.iterations) >= 3 * dual.n_variables
        if violation > dual.hopeless_shortfall and had_time:
            run.check_separability(iterate.alpha)

        # Shrink, choose a block, solve it, and move.
        rising, falling = violations.rising, violations.falling
        firm = (rising < 0) & (falling < 0)
        if len(alpha) > method.first_size and firm.sum() >= _WORTH_SHRINKING * len(alpha):
            iterate.shrink(firm)
            rising, falling, gradient = rising[~firm], falling[~firm], gradient[~firm]
            free = free[~firm]
        chosen = selector.choose(iterate, rising, falling, free)
        goal = max(tolerance * scale, floor / 2, handover)
        if len(chosen) < len(iterate.active):  # the rest will disturb it, so precision is wasted
            goal = max(goal / 2, _REDUCTION * violation)
        elif len(chosen) > _SMALL_BLOCK:  # come back now and then, to shrink or to hand over
            goal = max(goal, _REDUCTION**2 * violation)
        block = selector.block(iterate, chosen, gradient[chosen], scale)
        proposal = method.solve(block, goal, run)
        iterate.move(block, proposal)
        variables_visited += len(chosen)

        # Did that help?
        mean_gradient = (block.gradient + iterate.gradient(chosen)) / 2
        rise = float(block.change_to(proposal) @ mean_gradient)
        rounding = 64 * UNIT_ROUNDOFF * alpha.sum() * max(scale, dual.target_scale)
        progressed = rise > rounding or violation < 0.9 * smallest_violation
        idle_rounds = 0 if progressed else idle_rounds + 1
        if np.array_equal(proposal, block.alpha) and not run.limit_reached():
            idle_rounds = _IDLE_ROUNDS
        smallest_violation = min(smallest_violation, violation)
        del block  # or its matrix would still be held while a larger one is formed

    if limit := run.limit_reached():  # nobody will go on from here, so no scores are needed
        alpha = dual.constraints.rebalance(iterate.alpha)
        return Answer(alpha, status=str(limit), converged=False, limit=limit)
    iterate.unshrink()
    return _answer(iterate, str(Status.ITERATION_LIMIT), limit=Status.ITERATION_LIMIT)


def _scale_and_floor(iterate: Iterate, violations: Violations) -> tuple[float, float]:
    """Return the size of the decision values, and the least violation that rounding lets us see."""
    dual, multipliers = iterate.dual, np.array(violations.multipliers)
    scale = dual.target_scale
    if scale == 0 and any(dual.totals):  # without targets, the multipliers give the margin ρ
        scale = abs(dual.constraints.totals @ multipliers) / abs(dual.constraints.totals).sum()
    # The gradient has the rounding of its own size, and that of the terms βⱼ·k(xⱼ, x) in it.
    own_size = max(scale, abs(multipliers).max(initial=0.0))
    terms = float(np.linalg.norm(iterate.alpha)) * dual.typical_diagonal
    floor = UNIT_ROUNDOFF * max(16 * own_size, terms)
    # With a tiny C every decision value is tiny too.
    return float(min(scale, dual.largest_score) or floor or 1.0), float(floor)


def _answer(
    iterate: Iterate, status: str, converged: bool = False, limit: Status | None = None
) -> Answer:
    alpha = iterate.dual.constraints.rebalance(iterate.alpha)
    answer = Answer(alpha, None, None, Origin.WORKING_SET, status, converged, limit, iterate.scores)
    return answer if iterate.tracked.is_rough is None else replace(answer, rough=iterate.tracked)
