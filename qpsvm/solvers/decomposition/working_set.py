"""One working-set loop for every block solver (Osuna et al., 1997; Joachims, 1999).

Each round picks a block of variables that break the KKT conditions, has the block solver improve
them with the others held still, and updates the gradient. A small problem is the case of one
block. Variables that sit firmly on a bound are *shrunk*: left out of the updates, and brought up
to date before the answer is believed.

The loop stops once the gap, as its own gradient gives it, is within the user's tolerance. That gap
takes a sort to compute, so it is looked at only when the KKT violation is small enough. If the gap
is still too large then, the violation's threshold is lowered in proportion.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from qpsvm.certificate.gap import estimated_gap
from qpsvm.numerics.arrays import UNIT_ROUNDOFF
from qpsvm.problems.dual import Dual
from qpsvm.results.answer import Answer, Origin
from qpsvm.results.status import Status
from qpsvm.solvers.decomposition.block import BlockSolver
from qpsvm.solvers.decomposition.iterate import Iterate, Survey
from qpsvm.solvers.decomposition.selection import BlockSelector
from qpsvm.solvers.run import Run

FEW_FREE = 300  # up to here a factorisation costs less than the certificate does
NEAR_FLOOR = 32  # times the least violation that can be seen: rounding seldom leaves more
_FIRST_TOLERANCE = 1e-3  # the violation at which the gap is first looked at
_REDUCTION = 0.2  # a block is solved until its violation is this share of the whole problem's
_FEW_FROM_BOUNDS = 0.1  # a block with no more than this share from a bound is solved further
_SMALL_BLOCK = 500  # on fewer variables, a round of this loop costs as much as hundreds of steps
_FEWEST_SHRUNK = 2000  # on fewer variables, shrinking saves nothing if blocks hold only violators
_FIRM = 0.25  # of the worst violation: a variable that presses harder on its bound is shrunk
_WORTH_SHRINKING = 0.1  # the share of active variables that must go, to pay for a saved copy of β
_IDLE_ROUNDS = 30  # with neither the dual rising nor the violation falling, the loop has stalled
_MOST_VISITS = 1000  # to each variable, on average; this ends rounds that take a step or two each


@dataclass(frozen=True)
class Method:
    """A block solver, the blocks that suit it, and when to stop. `stages.py` decides these."""

    solve: BlockSolver
    first_size: int  # variables in a block; it grows with the number that are free
    largest_size: int
    most_iterations: float  # over all blocks
    # The violation, as a share of the decision values, at which to let the polish finish:
    handover: float = 0.0
    # Whether it settles the free variables exactly. Its blocks then need only those and the
    # violators, and a few free variables are taken to rounding level, since that costs no more.
    is_exact: bool = False
    single_precision: bool = False  # whether early rounds may update the scores in float32


@dataclass
class _StallCounter:
    """Counts the rounds in which neither the dual has risen nor the violation fallen."""

    smallest_violation: float = math.inf
    idle_rounds: float = 0.0

    @property
    def has_stalled(self) -> bool:
        return self.idle_rounds >= _IDLE_ROUNDS

    @property
    def is_in_final_rounds(self) -> bool:
        return self.idle_rounds >= _IDLE_ROUNDS - 2

    def allow_final_rounds(self) -> None:
        """After a stall, unshrink and run two more rounds."""
        self.idle_rounds = min(self.idle_rounds, _IDLE_ROUNDS - 2)

    def record(self, has_risen: bool, violation: float, omits_free: bool) -> None:
        if has_risen or violation < 0.9 * self.smallest_violation:
            self.idle_rounds = 0.0
        else:  # blocks that hold only some of the free variables need more rounds to show any
            self.idle_rounds += 0.1 if omits_free else 1.0
        self.smallest_violation = min(self.smallest_violation, violation)


@np.errstate(over="ignore", invalid="ignore")  # a diverged answer then fails its certificate
def solve_in_blocks(dual: Dual, method: Method, run: Run, start: Answer | None) -> Answer:
    """Improve block after block until the gap, as the loop's own gradient has it, is small.

    `run.tol` is the gap that the user wants. `tolerance` is the KKT violation, as a share of the
    decision values' `scale`, at which the gap is next looked at. `floor`, `handover` and `goal`
    are violations themselves: the least that can be seen, that at which the polish takes over,
    and that to which this round's block is solved.
    """
    may_be_rough = method.single_precision and start is None and dual.gram.rough is not None
    iterate, stall = Iterate(dual, start, run, may_be_rough), _StallCounter()
    selector = BlockSelector(dual, method.first_size, method.largest_size, run)
    last_iteration, tolerance = run.iterations + method.most_iterations, _FIRST_TOLERANCE
    fewest_shrunk, visits = _FEWEST_SHRUNK if method.is_exact else method.first_size, 0
    while iterate.has_scores:
        survey = iterate.survey()
        violation, (scale, floor) = survey.violations.largest, _scale_and_floor(dual, survey)
        handover, is_near_floor = method.handover * scale, violation <= NEAR_FLOOR * floor
        # With few free variables, Newton's method reaches rounding level at no further cost.
        goes_to_floor = method.is_exact and survey.n_free <= FEW_FREE
        run.report_progress(max(violation, 0.0))

        # There are three reasons to stop: the polish takes over, a stall, or a small violation.
        hand_over = handover > 0 and violation <= handover
        stalled = violation <= floor or stall.has_stalled
        is_small = violation <= tolerance * scale and (is_near_floor or not goes_to_floor)
        may_stop = hand_over or stalled or is_small
        # A stop must not rest on scores in float32, nor on shrunk variables that are out of date.
        is_in_doubt = may_stop or violation <= iterate.running_scores.rough_error
        if is_in_doubt and iterate.refine_to_float64(survey.violations):
            stall = _StallCounter()
            continue
        if may_stop and iterate.is_shrunk:
            iterate.unshrink()
            stall.allow_final_rounds()
            continue
        if hand_over:
            return _answer(iterate, "handed over")
        if may_stop:
            # If the violation is a million times below `tol`, then the gap is below it too.
            is_far_below = goes_to_floor and is_near_floor and violation <= 1e-6 * run.tol * scale
            gap = 0.0 if is_far_below else estimated_gap(dual, iterate.alpha, iterate.scores)
            if gap <= run.tol / 2:
                answer = _answer(iterate, "converged", converged=True)
                return replace(answer, at_rounding_level=is_near_floor)
            if stalled:
                return _answer(iterate, "stalled")
            # The gap falls about as fast as the violation does.
            tolerance = violation / scale * min(0.5, run.tol / 4 / min(gap, 1.0))
        if run.seconds_per_support_vector:
            n_cached = run.cache_bytes / (8 * dual.n_rows)
            run.reserve_certificate(np.count_nonzero(iterate.alpha) - n_cached)
        has_too_many_visits = run.max_iter is None and visits > _MOST_VISITS * dual.n_variables
        if run.limit_reached() or run.iterations >= last_iteration or has_too_many_visits:
            break
        # On inseparable data α grows without bound while the violation stays large.
        had_time = max(visits, run.iterations) >= 3 * dual.n_variables
        if violation > dual.hopeless_shortfall and had_time:
            run.check_separability(iterate.alpha)

        # Choose a block, solve it, and move.
        if len(iterate.active) > fewest_shrunk and not stall.is_in_final_rounds:
            survey = _after_shrinking(iterate, survey)
        chosen, n_from_bounds = selector.choose(iterate, survey, only_violators=method.is_exact)
        omits_free, wanted = selector.omits_free(survey), 0.0 if goes_to_floor else tolerance
        share = _REDUCTION if omits_free else _reduction(method, survey, len(chosen), n_from_bounds)
        goal = max(wanted * scale, floor / 2, handover, share * violation)
        block = selector.block(iterate, chosen, survey.gradient[chosen], scale)
        proposal = method.solve(block, goal, run)
        iterate.move(block, proposal)
        visits += len(chosen)

        # Count the round as idle if the dual rose by no more than its rounding.
        change = block.change_to(proposal)
        rise = float(change @ (block.gradient + iterate.gradient(block.variables))) / 2
        rounding = 64 * UNIT_ROUNDOFF * survey.alpha_sum * max(scale, dual.target_scale)
        stall.record(rise > rounding, violation, omits_free)
        if not change.any() and not run.limit_reached():
            stall.idle_rounds = _IDLE_ROUNDS
        del block  # or its matrix would still be held while a larger one is formed

    if limit := run.limit_reached():  # nobody will go on from here, so no scores are needed
        alpha = dual.constraints.rebalance(iterate.alpha)
        return Answer(alpha, status=str(limit), converged=False, limit=limit)
    iterate.unshrink()
    return _answer(iterate, str(Status.ITERATION_LIMIT), limit=Status.ITERATION_LIMIT)


def _reduction(method: Method, survey: Survey, size: int, n_from_bounds: int) -> float:
    """Return to what share of the present violation a block of this size is solved.

    Precision is wasted if the variables outside will disturb the block again. A large block comes
    back now and then in any case, to shrink.
    """
    is_small, is_disturbed = size <= _SMALL_BLOCK, size < len(survey.gradient)
    if method.is_exact:  # it can settle the free variables for good, once few others move
        is_disturbed = n_from_bounds > _FEW_FROM_BOUNDS * size
    if not is_disturbed:
        return 0.0 if is_small else _REDUCTION**2
    # SMO takes less time for a small block than this loop takes for a round.
    return _REDUCTION**2 if is_small and method.is_exact else _REDUCTION


def _after_shrinking(iterate: Iterate, survey: Survey) -> Survey:
    """Shrink the variables that press firmly on their bound, if they are many."""
    rising, falling, violation, _ = survey.violations
    is_firm = np.maximum(rising, falling) < -_FIRM * violation
    if np.count_nonzero(is_firm) < _WORTH_SHRINKING * len(is_firm):
        return survey
    iterate.shrink(is_firm)
    return iterate.survey()


def _scale_and_floor(dual: Dual, survey: Survey) -> tuple[float, float]:
    """Return the size of the decision values, and the least violation that rounding lets us see."""
    scale, multipliers = dual.target_scale, survey.violations.multipliers
    if scale == 0 and dual.has_nonzero_total:  # without targets, the multipliers give the margin ρ
        scale = abs(float(dual.constraints.totals @ multipliers)) / sum(map(abs, dual.totals))
    # The gradient has the rounding of its own size, and that of the terms βⱼ·k(xⱼ, x) in it.
    own_size = max([scale, *map(abs, multipliers)])
    floor = UNIT_ROUNDOFF * max(16 * own_size, survey.alpha_norm * dual.typical_diagonal)
    # With a tiny C every decision value is tiny too.
    return float(min(scale, dual.largest_score) or floor or 1.0), float(floor)


def _answer(
    iterate: Iterate, status: str, converged: bool = False, limit: Status | None = None
) -> Answer:
    alpha = iterate.dual.constraints.rebalance(iterate.alpha)
    answer = Answer(alpha, None, None, Origin.WORKING_SET, status, converged, limit, iterate.scores)
    return (
        answer
        if iterate.running_scores.is_rough is None
        else replace(answer, rough=iterate.running_scores)
    )
