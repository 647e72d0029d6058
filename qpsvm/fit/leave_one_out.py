"""Leaving out a row that is not a support vector changes neither α nor w, so it needs no solve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qpsvm.certificate.assessment import assess
from qpsvm.numerics.arrays import Indices
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem
from qpsvm.results.answer import Answer
from qpsvm.results.solution import Solution
from qpsvm.results.status import Status
from qpsvm.solvers.request import Solver
from qpsvm.solvers.run import Run


def is_leave_one_out(splits: Sequence[tuple[Indices, Indices | None]], n_rows: int) -> bool:
    """Return whether there are several splits, each training on all rows but one."""
    return len(splits) > 1 and all(len(training) == n_rows - 1 for training, _ in splits)


def solve_subset(
    whole: Solution, part: BaseProblem, rows: Indices, solver: Solver, run: Run
) -> Solution:
    """Return the solution of `part`, which is the problem of `whole` on some of its rows."""
    alpha = whole.alpha[rows]
    if np.isin(whole.support, rows).all():
        # b is found again: where it is not unique, a row with α = 0 may have bounded its range.
        answer = assess(part, alpha.ravel(), None, whole.w, run.tol)
        if answer.certificate.passes(run.tol):
            raw = Answer(answer.alpha, None, whole.w)
            return replace(
                whole, problem=part, status=Status.OPTIMAL, proposal=raw, assessment=answer
            )
    return execute(part, solver, run, warm_start=alpha)
