"""Train the Crammer–Singer machine, which is one problem for all the classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from qpsvm.certificate.crammer_singer import CrammerSinger
from qpsvm.certificate.gap import UNDILUTED_GAP
from qpsvm.fit.subproblems import weighted_classes
from qpsvm.fit.train import Pair, Training
from qpsvm.kernels.definitions import Linear
from qpsvm.numerics.arrays import Features, Vector, compact
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import Model
from qpsvm.results.preparation import Layout
from qpsvm.results.status import Stats, Status
from qpsvm.solvers.linear.crammer_singer import solve_crammer_singer
from qpsvm.solvers.run import Run


def train_crammer_singer(X: Features, y: Any, costs: Vector, run: Run) -> Training:
    """Return a function for each class, all with the one certificate. Two classes share one."""
    classes, kept = weighted_classes(y, costs), np.flatnonzero(costs)
    problem = CrammerSinger(compact(X[kept]), y[kept, None] == classes, costs[kept])
    with run.phase("solver"):
        alpha, W = solve_crammer_singer(problem, run)
    with run.phase("certificate"):
        certificate = problem.certify(alpha, W)

    status, complaint = Status.OPTIMAL, None
    if not certificate.passes(run.tol):
        status = run.limit_reached() or Status.INACCURATE
        complaint = (
            f"{run.solvers[0]} is not certified at tol={run.tol:g} ({status}): the gap is "
            f"{certificate.gap:.2g} ± {certificate.rounding:.1g}, and undiluted gap is "
            f"{certificate.residuals[UNDILUTED_GAP]:.2g}. Scale the features, lower C, or look for "
            "a wild weight."
        )
    stats = Stats(run.solvers[0], "dual", False, run.iterations, 0, run.seconds)
    # The weights say all, so no support vector is kept.
    none, weights = np.zeros(0, np.intp), W.T if len(classes) > 2 else [W[:, 1] - W[:, 0]]
    functions = [DecisionFunction(none, np.zeros(0), 0.0, w.copy()) for w in weights]
    model = Model(
        Linear(), classes, X[none], functions, Layout(X.shape[1]), one_vs_rest=len(classes) > 2
    )
    pairs = [Pair(function, certificate, status, stats, None, []) for function in functions[1:]]
    return Training(
        model, none, [Pair(functions[0], certificate, status, stats, complaint, []), *pairs]
    )
