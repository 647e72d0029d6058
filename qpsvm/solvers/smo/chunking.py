"""SMO on a growing chunk of the rows (Boser, Guyon and Vapnik, 1992), for small problems.

Only a row whose α has moved ever needs its kernel values. So each round admits the worst violators
to the chunk, computes their rows of K once, and has SMO solve for the chunk. The rows are kept,
which makes a round far cheaper than one of the working-set loop, and limits this to a few thousand
rows. It takes the duals that have a box, an equality and one variable for each row.
"""

from __future__ import annotations

import numpy as np

from qpsvm.certificate.gap import estimated_gap
from qpsvm.kernels.stored import gather
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Matrix, Vector
from qpsvm.numerics.simd import LANES, aligned, compiled, load, multiply_add, padded, store
from qpsvm.problems.dual import Dual
from qpsvm.solution.solution import Status
from qpsvm.solvers.polish.finish import CHEAP_POLISH_VARIABLES
from qpsvm.solvers.run import Answer, Origin, Run
from qpsvm.solvers.smo import steps as smo
from qpsvm.solvers.smo.steps import BETA, GRADIENT

ONE_CHUNK_ROWS = 200  # up to here all of K costs less than the rounds that would avoid some of it
ROUNDING_LEVEL = 32 * UNIT_ROUNDOFF  # of the largest gradient: no smaller violation can be seen
_FEWEST_ADMITTED = 64  # rows in a round; fewer would not repay the round's overhead
_REDUCTION = 0.1  # while rows are admitted, a chunk is solved to this share of the violation
_LAST_REDUCTION = 1e-6  # and afterwards to this share


def can_take(dual: Dual) -> bool:
    has_box = dual.constraints.has_upper_bound and not dual.has_ridge
    return has_box and bool(dual.totals) and dual.n_variables == dual.n_rows


class _Chunk:
    """The rows admitted so far, their rows of K, and SMO's state for every variable."""

    def __init__(self, dual: Dual, alpha: Vector, run: Run) -> None:
        self.dual, self.run, n = dual, run, dual.n_rows
        self.every_row = np.arange(n)
        self.kernel_rows, self.size = aligned(n, n), 0  # untouched pages cost nothing
        self.memory = aligned(n, n).ravel()  # for each round's Hessian
        self.slots = np.full(n, -1)  # each row's place in `kernel_rows`
        self.state = smo.initial_state(dual.constraints, alpha, dual.target, n)
        support = alpha.nonzero()[0]
        self.admit(self.every_row if n <= ONE_CHUNK_ROWS else support)
        if len(support):
            self._update_gradient(support, self.state[BETA, support])

    def admit(self, rows: Indices) -> None:
        if len(rows):
            first, self.size = self.size, self.size + len(rows)
            with self.run.phase("kernel"):
                self.dual.gram.fill(rows, self.every_row, self.kernel_rows[first : self.size])
            self.slots[rows] = np.arange(first, self.size)

    def worst_outside(self, violations: Vector) -> Indices:
        """Return the rows outside the chunk that most break the KKT conditions, of either sign."""
        outside = ((violations > 0) & (self.slots < 0)).nonzero()[0]
        count = max(_FEWEST_ADMITTED, self.size // 3) // 2
        if len(outside) <= 2 * count:
            return outside
        # At α = 0 all are tied, and files are often sorted, so ties are broken irregularly.
        keys = violations[outside] * (1 + 1e-9 * (outside * 0.618 % 1))
        order = outside[np.argsort(-keys)]
        is_positive = self.dual.sign[order] > 0
        return np.concatenate([order[is_positive][:count], order[~is_positive][:count]])

    def solve(self, rows: Indices, goal: float, most_steps: int) -> int:
        """Run SMO on these rows of the chunk, with the others held still. Return its steps."""
        if len(rows) == self.dual.n_rows <= ONE_CHUNK_ROWS:  # the rows of K are already in order
            return self._take_steps(self.kernel_rows, self.state, goal, most_steps)
        hessian = self.memory[: len(rows) * padded(len(rows))].reshape(len(rows), -1)
        hessian[:, len(rows) :] = 0.0
        gather(self.kernel_rows, self.slots[rows], rows, hessian)
        part = smo.state_of_some(self.state, rows)
        taken = self._take_steps(hessian, part, goal, most_steps)
        beta = part[BETA, : len(rows)]
        self._update_gradient(rows, beta - self.state[BETA, rows])
        self.state[BETA, rows] = beta
        return taken

    def _take_steps(self, hessian: Matrix, state: Matrix, goal: float, most_steps: int) -> int:
        most_steps = min(most_steps, smo.BATCH // state.shape[1])
        return smo.take_steps(hessian, state, len(self.dual.totals), goal, most_steps)[0]

    def _update_gradient(self, rows: Indices, change: Vector) -> None:
        _subtract_rows(self.kernel_rows, self.slots[rows], change, self.state[GRADIENT])

    def answer(self, status: str, limit: Status | None = None, exact: bool = False) -> Answer:
        dual, n = self.dual, self.dual.n_rows
        beta, scores = self.state[BETA, :n], dual.target - self.state[GRADIENT, :n]
        alpha, converged = abs(beta), status == "converged"
        if any(dual.totals) or abs(beta.sum()) > UNIT_ROUNDOFF * alpha.sum():
            alpha = dual.constraints.rebalance(alpha)
        return Answer(
            alpha, None, None, Origin.WORKING_SET, status, converged, limit, scores, exact
        )


def solve_by_chunking(dual: Dual, most_steps: int, run: Run, start: Answer | None) -> Answer:
    """Solve to rounding level or, with many free variables, until the gap is small.

    `most_steps` includes the steps that the run has already taken, as it may have in a stack.
    """
    run.use("smo")
    chunk = _Chunk(dual, dual.start() if start is None else start.alpha, run)
    while True:
        alpha, gradient = (
            abs(chunk.state[BETA, : dual.n_rows]),
            chunk.state[GRADIENT, : dual.n_rows],
        )
        rising, falling, violation, _ = dual.constraints.violations(alpha, gradient)
        floor = ROUNDING_LEVEL * abs(gradient).max()
        run.report_progress(max(violation, 0.0))
        if violation <= floor:
            return chunk.answer("converged", exact=True)
        if limit := run.limit_reached():
            return chunk.answer(str(limit), limit)
        if run.iterations >= most_steps:
            return chunk.answer("handed over")
        # The gap falls about as fast as the violation, so it is of no interest until then.
        if (
            violation <= 1e4 * run.tol
            and dual.constraints.is_free(alpha).sum() > CHEAP_POLISH_VARIABLES
        ):
            answer = chunk.answer("converged")
            if estimated_gap(dual, answer.alpha, answer.scores) <= run.tol / 2:
                return answer

        if chunk.size == dual.n_rows <= ONE_CHUNK_ROWS:
            rows, reduction = chunk.every_row, 0.0
        else:
            run.decomposed, violations = True, np.maximum(rising, falling)
            chunk.admit(newcomers := chunk.worst_outside(violations))
            # Free variables are among these. The others press on their bounds, and stay there.
            rows = ((chunk.slots >= 0) & (violations >= 0)).nonzero()[0]
            reduction = _REDUCTION if len(newcomers) > len(rows) / 50 else _LAST_REDUCTION
        steps_left = min(most_steps - run.iterations, run.iterations_left(most_steps))
        taken = chunk.solve(rows, max(reduction * violation, floor / 2), steps_left)
        run.iterations += taken
        if taken == 0:
            return chunk.answer("stalled")


@compiled
def _subtract_rows(matrix: Matrix, rows: Indices, factors: Vector, out: Vector) -> None:
    """Subtract Σ factors[j]·matrix[rows[j]] from `out`, which is as wide as the padded matrix."""
    width = matrix.shape[1]
    for j, row in enumerate(rows):
        if factors[j] != 0:
            for start in range(0, width, LANES):
                values = load(matrix, row * width + start)
                store(out, start, multiply_add(values, -factors[j], load(out, start)))
