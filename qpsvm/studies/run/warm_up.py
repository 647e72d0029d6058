"""Load and compile code before a study's run, so that its memory is the solver's alone."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from importlib import import_module

import numpy as np
from scipy import sparse

from qpsvm.errors import QPSVMError
from qpsvm.kernels.definitions import RBF, Linear
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.machines.classification import Problem
from qpsvm.solvers.kernel_cache import FEW_ROWS
from qpsvm.solvers.linear.conjugate_gradient import newton_direction
from qpsvm.solvers.run import Run
from qpsvm.studies.run.contestants import BASELINES, why_unsupported


def warm_up(solver: str = "auto", problem: BaseProblem | None = None) -> None:
    """Prepare what `solver` may use on `problem`, or by default on a classifier with an RBF."""
    problem = _tiny_problems()[0] if problem is None else problem
    # Every machine runs the same compiled loops, so a classifier stands for them all.
    for name in ("smo", "interior-point", "auto" if solver in BASELINES else solver):
        _solve_tiny_problems(name)
    if solver in ("auto", "coordinate") and problem.data.features is not None:
        _solve_tiny_problems("coordinate")
        newton_direction(np.eye(2), np.ones(2), np.ones(2), np.zeros(2, np.intp), 1, np.ones(2))
    if solver == "auto":
        _solve_larger_problem()
    if solver in BASELINES:
        import_module("sklearn.svm")

    # Double-double code is slow to compile and differs by kernel, so only this kernel's is.
    rows = problem.data.kept[:2]
    problem.data.gram.sums(rows, rows, np.ones(len(rows)), precise=True)
    if problem.hard or problem.declaration.is_scale_free:
        import_module("scipy.optimize")  # for the proof that such a problem has no answer


@cache
def _solve_tiny_problems(solver: str) -> None:
    for problem in _tiny_problems():
        if not why_unsupported(solver, problem):
            with suppress(QPSVMError):  # a backend that fails is reported when it is timed
                execute(problem, solver, Run())


@cache
def _solve_larger_problem() -> None:
    """Run the loops that "auto" keeps for more rows: for blocks, the cache and float32."""
    rows = np.arange(FEW_ROWS + 1)
    problem = Problem(rows[:, None] / len(rows), rows > len(rows) / 2, kernel=RBF(1.0))
    execute(problem, "auto", Run())
    if rough := problem.data.gram.rough:
        rough.times(rows, rows, np.ones(len(rows)))


def _tiny_problems() -> list[Problem]:
    """Return a dense problem with a kernel, and a sparse linear one."""
    X, y = np.vstack([np.eye(6), np.eye(6)[::2] / 2]), np.resize([1, -1], 9)
    return [Problem(X, y, kernel=RBF(1.0)), Problem(sparse.csr_array(X), y, kernel=Linear())]
