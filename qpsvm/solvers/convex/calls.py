"""Hand a QP to a CVXPY backend, and bring back its answer and its own status."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np

from qpsvm.errors import SolverFailedError
from qpsvm.formulation.backends import BYTES_PER_ENTRY, Backend
from qpsvm.formulation.dual import (
    SquaredNorm,
    dual_qp,
    norm_by_features,
    norm_by_kernel,
    upper_bounds,
)
from qpsvm.formulation.primal import primal_qp
from qpsvm.formulation.recovery import Recovered, from_dual, from_primal
from qpsvm.kernels.factor import centred, mercer_factor, shortest_row
from qpsvm.numerics.arrays import Matrix, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.constraints import Constraints
from qpsvm.problems.dual import Dual
from qpsvm.results.answer import Answer
from qpsvm.results.status import Status
from qpsvm.solvers.convex.scaling import Units, natural_units
from qpsvm.solvers.decomposition.block import Block, feasible_ascent_step
from qpsvm.solvers.run import Run

_RESCALINGS = 3
_TIGHTEST = 1e-12  # of a backend's tolerances, on a block
# CVXPY numbers its objects globally, and backends swap the process's Ctrl-C handler.
_one_at_a_time = threading.RLock()


class _ClaimsNoSolution(SolverFailedError):
    """The backend ran to its end without a point, as when it says "infeasible" or "unbounded"."""


@dataclass(frozen=True, eq=False)
class BackendSolver:
    """A backend, and how the kernel may be handed to it."""

    backend: Backend
    dual: Dual
    rescale: bool  # otherwise it gets the user's own numbers
    valid_by_construction: bool  # otherwise K may be valid only where Σc = 0
    resolution: float  # of the number type that the kernel's values came in

    @cached_property
    def units(self) -> Units:
        return natural_units(self.dual) if self.rescale else Units()

    def solve_whole(self, form: str, run: Run) -> Answer:
        """Solve the whole QP, and again in other units if the backend wrongly finds no solution."""
        units = self.units
        for _ in range(_RESCALINGS if self.rescale else 0):
            try:
                return self._solve_in_units(units, form, run)
            except _ClaimsNoSolution:
                if run.limit_reached():
                    raise
            run.check_separability(None, force=True)
            # A thin margin makes α so large that the dual looks unbounded.
            units = replace(units, kernel=units.kernel / 4**7)
        return self._solve_in_units(units, form, run)

    def _solve_in_units(self, units: Units, form: str, run: Run) -> Answer:
        dual, n = self.dual, self.dual.n_rows
        run.reserve(
            BYTES_PER_ENTRY * (n * n if dual.features is None else dual.features.size),
            f"the whole {form} QP on {n:,} rows",
            'Use form="dual" with decompose=True, or solver="auto".',
        )
        with run.phase("kernel"):
            X = None
            if dual.features is not None:
                X, origin = dual.features / np.sqrt(units.kernel), np.zeros(n)
                norm = norm_by_features(X)
            else:
                K = dual.gram.square(np.arange(n))[:, :n] / units.kernel
                if form == "primal":
                    X, origin = self._factor(K, dual.sums_to_zero)
                else:
                    norm, origin = self._squared_norm(K, dual.sums_to_zero)
        with _one_at_a_time:
            with run.phase("compile"):
                scaled = units.applied_to(dual)
                qp = primal_qp(scaled, X) if form == "primal" else dual_qp(scaled, norm, X)
            # Where α alone gives w, that is left to the certificate, which first makes α feasible.
            read = partial(from_dual, qp, scaled, None if dual.curvature == 1 else X)
            read = partial(from_primal, qp, scaled) if form == "primal" else read
            answer = _call(qp, read, self.backend, run.tol, run)
        b, w = answer.b, None
        if b is not None:
            b = units.decision * (b - float(origin @ dual.coef(answer.alpha)))
        if dual.features is not None and answer.w is not None:
            w = answer.w * (units.decision / np.sqrt(units.kernel))
        return replace(answer, alpha=answer.alpha * units.alpha, b=b, w=w)

    def _factor(self, K: Matrix, sums_to_zero: bool) -> tuple[Matrix, Vector]:
        """Return a factor of K, and the kernel values of the point that is its origin."""
        origin = K[shortest_row(K)] if sums_to_zero else np.zeros(len(K))
        return mercer_factor(K, sums_to_zero, self.resolution), origin

    def _squared_norm(self, K: Matrix, sums_to_zero: bool) -> tuple[SquaredNorm, Vector]:
        """Return ‖w‖² in a form that the backend takes, and the kernel values of its origin."""
        if not self.backend.takes_quadratic:
            factor, origin = self._factor(K, sums_to_zero)
            return norm_by_features(factor), origin
        if sums_to_zero and not self.valid_by_construction:
            return norm_by_kernel(centred(K)), K.mean(axis=0)
        return norm_by_kernel(K), np.zeros(len(K))

    def solve_block(self, block: Block, goal: float, run: Run) -> Vector:
        """Solve a block of the working-set loop."""
        constraints, units = block.constraints, self.units
        if self.rescale and self.dual.target_scale == 0:  # by now the size of ρ is known
            units = replace(units, decision=block.decision_scale)
        # The equalities ignore a constant in a group's gradient, so its multiplier is taken out.
        gradient, free = block.gradient.copy(), constraints.is_free(block.alpha)
        for members in constraints.indicators > 0:
            if (free & members).any():
                gradient[members] -= np.median(gradient[free & members])
        with _one_at_a_time:
            with run.phase("compile"):
                norm, _ = self._squared_norm(block.hessian / units.kernel, bool(constraints.groups))
                scaled = replace(constraints, upper=constraints.upper / units.alpha)
                start = block.alpha / units.alpha
                qp, read = _block_dual(scaled, start, gradient / units.decision, norm)
            # A backend's tolerance is not a KKT violation. If it proves too loose, it is tightened.
            tol = float(np.clip(goal / units.decision / 10, _TIGHTEST, 1e-3))
            enough = max(goal, block.violation(block.alpha) / 2)
            while True:
                proposal = _call(qp, read, self.backend, tol, run).alpha * units.alpha
                alpha = feasible_ascent_step(block, proposal)
                if block.violation(alpha) <= enough or tol == _TIGHTEST or run.limit_reached():
                    return alpha
                tol = max(tol / 1e4, _TIGHTEST)


def _block_dual(
    constraints: Constraints, alpha: Vector, gradient: Vector, squared_norm: SquaredNorm
) -> tuple[cp.Problem, Callable[[], Recovered]]:
    """A block's dual in the change from `alpha`, so that a backend's start at 0 is a warm one."""
    change, sign = cp.Variable(len(alpha)), constraints.sign
    conditions = [(sign * indicator) @ change == 0 for indicator in constraints.indicators]
    conditions.append(change >= -alpha)
    conditions += upper_bounds(change, constraints.upper - alpha)
    objective = cp.Minimize(squared_norm(change, sign) / 2 - (sign * gradient) @ change)
    return cp.Problem(objective, conditions), lambda: Recovered(alpha + change.value, None, {})


def _call(
    qp: cp.Problem, read: Callable[[], Recovered], backend: Backend, tol: float, run: Run
) -> Answer:
    """Solve in CVXPY's three steps: `Problem.solve` would hide a Ctrl-C and warn on its own."""
    run.use(backend.name)
    name, allowed = backend.name.upper(), run.iterations_left(backend.iterations)
    try:
        with run.phase("compile"):
            data, chain, inverse = qp.get_problem_data(name, solver_opts=dict(run.options))
        options = backend.options(tol, allowed, run.seconds_left, run.polish) | run.options
        run.record_options(dict(options))
        verbose = options.pop("verbose", False)
        raw = chain.solve_via_data(qp, data, False, verbose, options)
        if backend.interrupted(raw):
            raise KeyboardInterrupt
        result = chain.invert(raw, inverse)
    except Exception as error:  # each backend has exceptions of its own
        raise SolverFailedError(f"{backend.name} failed: {error}") from error

    iterations = int(result.attr.get(cp.settings.NUM_ITERS) or 0)
    run.iterations += iterations
    run.report_progress(float("nan"))
    limit = None
    if result.status != cp.OPTIMAL:
        if iterations >= options.get(backend.iteration_option or "", np.inf):
            limit = Status.ITERATION_LIMIT
        elif run.seconds_left <= 0 or result.status == cp.USER_LIMIT:
            limit = Status.TIME_LIMIT if run.time_limit else Status.ITERATION_LIMIT
    if result.status in cp.settings.SOLUTION_PRESENT:
        qp.unpack(result)
        alpha, w, offsets = read()
        b = offsets.get("b", 0.0)
        if alpha is not None and all(v is None or np.isfinite(v).all() for v in (alpha, b, w)):
            b, converged = None if b is None else float(b), result.status == cp.OPTIMAL
            return Answer(alpha, b, w, status=result.status, converged=converged, limit=limit)
    raise _ClaimsNoSolution(
        f"{backend.name} returned no point: its status is {result.status!r}. "
        'Try solver="auto", or scale the features.',
        result.status,
    )
