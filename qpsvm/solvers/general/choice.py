"""Which solver takes the proximal steps of a general problem."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from qpsvm.problems.dual import Dual
from qpsvm.problems.general.dual import GeneralDual
from qpsvm.results.answer import Answer
from qpsvm.solvers.general.proximal import (
    NEGLIGIBLE_WEIGHT,
    SMALL_WEIGHT,
    UNIT_WEIGHT,
    proximal_point,
)
from qpsvm.solvers.general.sparse_newton import sparse_newton
from qpsvm.solvers.interior_point import mehrotra
from qpsvm.solvers.interior_point.newton import LowRankNewton, WideNewton
from qpsvm.solvers.linear.coordinate import coordinate_ascent
from qpsvm.solvers.linear.driver import is_low_rank, is_stalled
from qpsvm.solvers.presolve import Presolved
from qpsvm.solvers.request import NATIVE, Request
from qpsvm.solvers.run import Run
from qpsvm.solvers.stages import (
    Attempt,
    backend_attempts,
    interior_fits,
    interior_point_attempt,
    smo_attempt,
)


def general_attempts(presolved: Presolved, request: Request, run: Run) -> Iterator[Attempt]:
    """Yield what to try, in order, until an answer is certified."""
    dual, solver = presolved.dual, request.solver
    assert isinstance(dual, GeneralDual)
    _check_request(dual, request)
    # If a constant pays for nothing, the optimum is 0, which no solver's relative error comes near.
    if presolved.enabled and dual.shortfalls(zeros := np.zeros(dual.n_rows))[0].max() <= 0:
        w = None if dual.features is None else np.zeros(dual.features.shape[1])
        yield Attempt(
            "dual" if request.form == "auto" else request.form, lambda _: Answer(zeros, None, w)
        )
    if solver not in NATIVE:
        yield _backend(presolved, request, run)
        return

    def steps(solve: Callable[..., Answer], proximal_weight: float, most: int) -> Attempt:
        is_primal = proximal_weight == NEGLIGIBLE_WEIGHT and request.form != "dual"
        form = "primal" if is_primal else "dual"
        return Attempt(
            form, partial(proximal_point, dual, solve, proximal_weight, run.tol / 1000, most)
        )

    is_auto, is_whole = solver == "auto", request.decompose is not True
    is_narrow = dual.l1_ratio > 0 or (is_low_rank(dual, run) and is_whole)
    if is_auto and dual.l1_ratio and dual.ridge.all():
        yield Attempt("primal", partial(sparse_newton, dual, run))
    if is_narrow and solver in ("auto", "interior-point"):
        yield steps(
            partial(_on_features, dual.n_rows, run), NEGLIGIBLE_WEIGHT, 30 if dual.l1_ratio else 3
        )
        if dual.l1_ratio or not is_auto:
            return
    if solver == "interior-point":
        yield steps(partial(_on_kernel, request, run), SMALL_WEIGHT, 5)
        return
    if solver == "coordinate" or (is_auto and dual.features is not None and not is_narrow):
        yield steps(partial(_by_coordinates, is_auto, run), UNIT_WEIGHT, 100)
        if not is_auto:
            return
    yield steps(partial(_by_smo, request, run), SMALL_WEIGHT, 10)
    if is_auto and not is_narrow and interior_fits(dual.n_rows, run):
        # On equalities that repeat each other, Newton's steps may have run far away.
        afresh = steps(partial(_on_kernel, request, run), SMALL_WEIGHT, 5)
        yield Attempt(afresh.form, lambda _: afresh.solve(None))


def _check_request(dual: GeneralDual, request: Request) -> None:
    solver = request.solver
    if dual.l1_ratio and (solver in ("smo", "coordinate") or request.decompose is True):
        what = "decomposition" if request.decompose is True else f'"{solver}"'
        raise ValueError(
            f'{what} cannot take an ℓ1 penalty: "auto", "interior-point" and any CVXPY backend '
            "can, on the whole problem"
        )
    if solver not in NATIVE and request.decompose is True:
        raise ValueError(
            'a backend takes constraints and custom terms only undecomposed: "auto", "smo" and '
            '"interior-point" can decompose them'
        )
    if solver == "coordinate" and dual.features is None:
        raise ValueError('"coordinate" keeps w, so it needs the linear kernel or a FeatureMap')


def _on_features(n: int, run: Run, qp: Dual, _: Answer) -> Answer:
    """Newton's system is solved in the smaller of the two dimensions."""
    d, parts = qp.features.shape[1], (qp.features, qp.target, qp.constraints)
    way_round = "Lower C, or use a squared or Huber loss with no constraints."
    run.reserve(100 * min(n, d) ** 2, f"the Newton system of {min(n, d):,} unknowns", way_round)
    newton = WideNewton(*parts, n) if n < d else LowRankNewton(*parts)
    # Its last two digits cost a step, and let small weights be told from zeros.
    return mehrotra.interior_point(mehrotra.whole_problem(qp, newton), run.tol / 1000, run)


def _on_kernel(request: Request, run: Run, qp: Dual, start: Answer) -> Answer:
    attempt = interior_point_attempt(replace(qp, features=None), replace(request, form="dual"), run)
    return attempt.solve(replace(start, w=None))


def _by_coordinates(is_auto: bool, run: Run, qp: Dual, start: Answer) -> Answer:
    def give_up(passes: float, violation: float, _: int) -> bool:
        if is_auto:
            return is_stalled(passes, violation)
        return run.max_iter is None and is_stalled(passes, 0.0)

    return coordinate_ascent(qp, run, start, give_up, 0 if is_auto else run.seed)


def _by_smo(request: Request, run: Run, qp: Dual, start: Answer) -> Answer:
    return smo_attempt(qp, request, run).solve(start if start.alpha.any() else None)


def _backend(presolved: Presolved, request: Request, run: Run) -> Attempt:
    """A backend gets the whole textbook QP, with no proximal term."""
    dual = presolved.dual
    assert isinstance(dual, GeneralDual)
    textbook = replace(presolved, dual=dual.with_penalty_as_terms())
    whole = next(backend_attempts(textbook, replace(request, decompose=False), run))

    def solve(_: Answer | None) -> Answer:
        answer = whole.solve(None)
        return replace(answer, alpha=answer.alpha[: dual.n_variables])

    return Attempt(whole.form, solve)
