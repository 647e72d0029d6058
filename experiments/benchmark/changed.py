"""Changed machines: constraints and other losses, the ℓ1 penalty, and Crammer–Singer.

Both sides run in this process, in turn. Each time is the median of three, or one if that is long.
"""

from __future__ import annotations

import statistics
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from sklearn import svm

import qpsvm
from experiments.benchmark import datasets as data
from qpsvm.numerics.arrays import dense
from qpsvm.numerics.compile_clock import working_time
from qpsvm.reporting.tables import TextTable

_LONG_SECONDS = 1.5


def _timed(task: Callable[[], Any]) -> tuple[float, Any]:
    times: list[float] = []
    while len(times) < 3 and sum(times) < _LONG_SECONDS:
        with warnings.catch_warnings(action="ignore"):
            start, result = working_time(), task()  # which leaves out first-run compilation
        times.append(working_time() - start)
    return statistics.median(times), result


def _table(header: list[str], rows: list[tuple[str, float, bool, float, str]]) -> TextTable:
    cells = [
        [
            name,
            f"{ours:.3g} s" + ", not certified" * (not ok),
            f"{theirs:.3g} s{note}",
            f"{theirs / ours:.2f}×",
        ]
        for name, ours, ok, theirs, note in rows
    ]
    mean = statistics.geometric_mean(theirs / ours for _, ours, _, theirs, _ in rows)
    return TextTable(header, [*cells, ["geometric mean", "", "", f"{mean:.2f}×"]], 1)


def _pairs_with_rehline() -> Iterator[tuple[str, Callable[[], Any], Callable[[], Any]]]:
    """Yield a name, our problem and ReHLine's fit. A column of ones gives both a penalised b."""
    from rehline import ReHLine, plqERM_ElasticNet

    def theirs(X: Any, **arrays: Any) -> Any:
        return ReHLine(max_iter=10_000, **arrays).fit(X)

    def net(X: Any, y: Any) -> Any:
        return plqERM_ElasticNet(loss={"name": "svm"}, l1_ratio=0.5, max_iter=10_000).fit(X, y)

    for name in ("a9a", "magic04", "ijcnn1"):
        X, y = data.public(name) if name == "a9a" else data.standardised(name)
        X, y = np.column_stack([dense(X), np.ones(len(y))]), 2.0 * y - 1
        ours, ones = partial(qpsvm.Problem, X, y, intercept=False), np.ones((1, len(y)))
        hinge, signs = partial(theirs, X, U=-y[None], V=ones), np.eye(X.shape[1])[:-1]
        z = X[:, 1] > X[:, 1].mean()
        fair = (z - z.mean()) @ X / len(y)
        yield (
            f"{name}, Huber",
            partial(ours, huber=1),
            partial(theirs, X, S=-y[None], T=ones, Tau=ones),
        )
        yield (
            f"{name}, w ≥ 0",
            partial(ours, constraints=[qpsvm.WeightConstraint(signs, low=0)]),
            partial(hinge, A=signs, b=np.zeros(len(signs))),
        )
        yield (
            f"{name}, fair",
            partial(ours, constraints=[qpsvm.WeightConstraint(fair, low=-0.01, high=0.01)]),
            partial(hinge, A=np.array([fair, -fair]), b=np.full(2, 0.01)),
        )
        yield f"{name}, elastic net", partial(ours, l1_ratio=0.5), partial(net, X, y)
    for name in ("cpusmall", "cal_housing"):
        X, y = data.standardised(name, "svr")
        X, y = np.column_stack([X, np.ones(len(y))]), data.standard(y)
        ours = partial(qpsvm.RegressionProblem, X, y, epsilon=0, intercept=False)
        sides, costs = np.outer([1, -1], np.ones(len(y))), np.array([[1.8], [0.2]])
        yield (
            f"{name}, Huber",
            partial(ours, huber=1),
            partial(theirs, X, S=-sides, T=sides * y, Tau=abs(sides)),
        )
        yield (
            f"{name}, quantile 0.9",
            partial(ours, quantile=0.9),
            partial(theirs, X, U=-costs * sides, V=costs * sides * y),
        )


def against_rehline() -> TextTable:
    rows = []
    for name, state, fit in _pairs_with_rehline():
        ours, solution = _timed(lambda state=state: qpsvm.solve(state()))
        theirs, peer = _timed(fit)
        gap = qpsvm.certify(solution.problem, w=peer.coef_).worst
        rows.append((name, ours, solution.status == "optimal", theirs, f", {gap:.0e}"))
    return _table(["Problem", "qpsvm", "ReHLine, and its error", "Speed"], rows)


def against_liblinear(settings: dict[str, Any], sets: dict[str, Any]) -> TextTable:
    rows = []
    for name, (load, C) in sets.items():
        X, y = load()
        ours, fitted = _timed(partial(qpsvm.LinearSVC(C=C, **settings).fit, X, y))
        theirs, peer = _timed(partial(svm.LinearSVC(C=C, **settings).fit, X, y))
        note = ", at its limit" * (peer.n_iter_ >= peer.max_iter)
        rows.append((name, ours, fitted.fit_status_ == 0, theirs, note))
    return _table(["Data", "qpsvm", "LIBLINEAR", "Speed"], rows)


L1_SETS = {
    "news20, two classes": (partial(data.news, True), 1),
    "mnist_5k, even against odd, C = 0.1": (partial(data.mnist, True), 0.1),
    "madelon, standardised": (partial(data.standardised, "madelon.mat"), 1),
    "a9a": (partial(data.public, "a9a"), 1),
}
CRAMMER_SINGER_SETS = {
    "news20": (partial(data.news, False), 1),
    "satimage.scale": (partial(data.public, "satimage.scale"), 1),
    "segment.scale": (partial(data.public, "segment.scale"), 1),
}


def cost_of_constraints() -> TextTable:
    """RBF on 20,000 rows of ijcnn1."""
    X, y = (part[:20_000] for part in data.public("ijcnn1"))
    X, kernel = dense(X), qpsvm.RBF(1.0)
    z = X[:, 10] > np.median(X[:, 10])
    cases = {
        "none": [],
        "f ≥ 0 at five points": [qpsvm.ValueConstraint(X[y == 0][:5] + 0.01, low=0)],
        "fairness, over every row": [
            qpsvm.ValueConstraint(X, (z - z.mean()) / len(y), low=0, high=0)
        ],
    }
    times = {
        name: _timed(lambda c=c: qpsvm.solve(qpsvm.Problem(X, y, kernel=kernel, constraints=c)))
        for name, c in cases.items()
    }
    cells = [
        [name, f"{seconds:.3g} s", solution.status.value, f"{seconds / times['none'][0]:.1f}×"]
        for name, (seconds, solution) in times.items()
    ]
    return TextTable(["Constraints", "Time", "Status", "Of the plain fit's"], cells, 1)


def wide_l1() -> TextTable:
    """Time ℓ1 with the hinge on 200,000 sparse columns. Clarabel gets only those in use."""

    def by_clarabel(X: Any, y: Any) -> float:
        used = X[:, np.unique(X.indices)]
        w, b = cp.Variable(used.shape[1]), cp.Variable()
        hinge = cp.sum(cp.pos(1 - cp.multiply(y, used @ w + b)))
        return cp.Problem(cp.Minimize(cp.norm1(w) + 10 * hinge)).solve("CLARABEL")

    rng, rows = np.random.default_rng(0), []
    for n in (200, 2000):
        X = sparse.random_array((n, 200_000), density=1.5e-4, rng=rng, format="csr")
        y = rng.choice([-1, 1], n)
        ours, solution = _timed(partial(qpsvm.solve, qpsvm.Problem(X, y, C=10, l1_ratio=1)))
        theirs, _ = _timed(partial(by_clarabel, X, y))
        rows.append((f"{n:,} rows", ours, solution.status == "optimal", theirs, ""))
    return _table(["Data", "qpsvm", "Clarabel", "Speed"], rows)
