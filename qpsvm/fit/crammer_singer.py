"""Train the Crammer–Singer machine, which is one problem for all the classes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.certificate.crammer_singer import CrammerSinger
from qpsvm.certificate.gap import UNDILUTED_GAP
from qpsvm.fit.trainer import TrainingTask
from qpsvm.fit.training import Pair
from qpsvm.numerics.arrays import compact, positive
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.status import Stats, Status
from qpsvm.solvers.linear.crammer_singer import solve_crammer_singer


def train_crammer_singer(task: TrainingTask, classes: NDArray[Any]) -> list[Pair]:
    """Return a function for each class, all with the one certificate. Two classes share one."""
    if (task.trainer.solver, task.trainer.form) != ("auto", "auto"):
        raise ValueError('only solver="auto" takes multi_class="crammer_singer"')
    X, kept, run = task.data.X, task.data.kept, task.new_run()
    costs = positive(task.parameters["C"], "C") * task.data.weights[kept]
    problem = CrammerSinger(compact(X[kept]), task.y[kept, None] == classes, costs)
    with run.phase("solver"):
        alpha, W = solve_crammer_singer(problem, run)
    with run.phase("certificate"):
        certificate = problem.certify(alpha, W)

    status, complaint = Status.OPTIMAL, None
    if not certificate.passes(run.tol):
        status = run.limit_reached() or Status.INACCURATE
        complaint = (
            f"{run.solvers[0]} is not certified at tol={run.tol:g} ({status}): the gap is "
            f"{certificate.gap:.2g} ± {certificate.rounding:.1g}, and the undiluted gap is "
            f"{certificate.residuals[UNDILUTED_GAP]:.2g}. Scale the features, lower C, or look for "
            "an extreme weight."
        )
    stats = Stats(run.solvers[0], "dual", False, run.iterations, 0, run.seconds)
    # The weights say all, so no support vector is kept.
    none, weights = np.zeros(0, np.intp), W.T if len(classes) > 2 else [W[:, 1] - W[:, 0]]
    functions = [DecisionFunction(none, np.zeros(0), 0.0, w.copy()) for w in weights]
    # The one complaint goes with the first function.
    first, *others = (
        Pair(function, certificate, status, stats, None, []) for function in functions
    )
    return [replace(first, complaint=complaint), *others]
