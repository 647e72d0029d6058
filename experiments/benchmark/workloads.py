"""The other sections: CVXPY, growth, whole jobs, a narrower processor, start-up and time limits."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from sklearn import datasets, svm
from sklearn.model_selection import GridSearchCV

import qpsvm
from experiments.benchmark import datasets as data
from experiments.benchmark import peers, tasks
from experiments.benchmark.timing import measure
from qpsvm.numerics.arrays import dense
from qpsvm.numerics.compile_clock import working_time
from qpsvm.reporting.tables import TextTable

_TEXTBOOK_CAP = 15  # seconds


def held_to_avx2() -> TextTable:
    """Time qpsvm on the large problems with Numba and OpenBLAS kept from AVX-512."""
    held = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "", "OPENBLAS_CORETYPE": "Haswell"}
    rows = []
    for workload in peers.LARGE:
        arguments = "qpsvm", workload.estimator, workload.settings, *workload.load()
        usual = measure(tasks.fit, *arguments)
        with mock.patch.dict(os.environ, held):
            narrow = measure(tasks.fit, *arguments, process="avx2")
        rows.append([workload.name, str(usual), str(narrow), narrow.over(usual)])
    return TextTable(["workload", "qpsvm", "held to AVX2", "held / usual time"], rows)


def against_cvxpy() -> TextTable:
    """Time qpsvm against the script that people write: the textbook QP, whole, in CVXPY."""
    X, y = qpsvm.load_data("digits")
    digits = X / 16, y % 2, {"C": 10.0, "kernel": qpsvm.RBF(1 / 64)}
    entries = [
        (
            f"{name}, linear",
            (*data.public(name), {"C": 1.0, "kernel": qpsvm.Linear()}),
            "auto",
            "ECOS",
        )
        for name in ("spambase", "magic04", "a9a", "ijcnn1")
    ]
    entries += [("digits, RBF", digits, name, name.upper()) for name in ("osqp", "scs")]
    rows = []
    for name, problem, solver, backend in entries:
        ours = measure(tasks.solve, *problem, solver)
        textbook = measure(tasks.textbook, *problem, backend, cap=_TEXTBOOK_CAP, process="cvxpy")
        rows.append([name, solver, str(ours), backend, str(textbook), textbook.over(ours)])
    return TextTable(["problem", "solver", "qpsvm", "backend", "textbook QP", "ratio"], rows, 2)


def growth() -> TextTable:
    """Time qpsvm at one size, and at ten times the rows, the features or the classes."""

    def blobs(n: int, d: int) -> tuple[Any, Any]:
        return qpsvm.load_data(f"blobs:n={n},d={d}")

    rbf = {"C": 1, "gamma": "scale"}
    sizes = [
        ("RBF, 20 features: 8,000 and 80,000 rows", rbf, blobs(8000, 20), blobs(80_000, 20)),
        ("RBF, 5,000 rows: 50 and 500 features", rbf, blobs(5000, 50), blobs(5000, 500)),
        (
            "RBF, 200 rows each: 3 and 30 classes",
            rbf,
            data.clusters(3, 200),
            data.clusters(30, 200),
        ),
        (
            "linear, 50 features: 50,000 and 500,000 rows",
            peers.LINEAR,
            blobs(50_000, 50),
            blobs(500_000, 50),
        ),
    ]
    rows = [
        [name, *(str(measure(tasks.fit, "qpsvm", "SVC", settings, *table)) for table in tables)]
        for name, settings, *tables in sizes
    ]
    return TextTable(["C = 1", "smaller", "ten times larger"], rows)


def _job(name: str, ours: Any, theirs: Any, outcome: Any) -> list[str]:
    """`ours` and `theirs` each prepare, off the clock, and return the work to be timed."""
    mine = measure(tasks.plain, ours, lambda result: [result])
    peer = measure(tasks.plain, theirs, lambda result: [result], process="scikit-learn")
    times = mine.time_and_memory(), peer.time_and_memory()
    return [name, *times, peer.over(mine), outcome(mine.result[0], peer.result[0])]


def _prediction(name: str, training: tuple[Any, Any], new: Any, **settings: Any) -> list[str]:
    return _job(
        f"predict {name}",
        lambda: partial(qpsvm.SVC(**settings).fit(*training).predict, new),
        lambda: partial(svm.SVC(**settings).fit(*training).predict, new),
        lambda mine, theirs: f"{np.mean(mine == theirs):.2%} of labels agree",
    )


def _sweep() -> list[str]:
    X, y = data.public("splice")
    X, grid = dense(X), {"C": 2.0 ** np.arange(-3, 10, 2), "gamma": 2.0 ** np.arange(-11, -2, 2)}
    return _job(
        "sweep on splice, against GridSearchCV",
        lambda: partial(qpsvm.sweep, qpsvm.Problem(X, y, kernel=qpsvm.RBF(1)), **grid, cv=5),
        lambda: partial(GridSearchCV(svm.SVC(), grid, cv=5, n_jobs=-1, refit=False).fit, X, y),
        lambda mine, theirs: f"best error {mine.best['error']:.3f}, {1 - theirs.best_score_:.3f}",
    )


def whole_jobs() -> TextTable:
    magic, classes, digits = data.magic_sample(), data.clusters(50, 10), data.mnist(False)
    rows = [
        _prediction("19,020 rows of magic04", magic, data.standardised("magic04")[0], C=10),
        _prediction("one row of magic04", magic, magic[0][:1], C=10),
        _prediction("50,000 rows, 50 classes", classes, np.tile(classes[0], (100, 1))),
        _prediction("one row, 50 classes", classes, classes[0][:1]),
        _prediction("one row of mnist_5k", digits, digits[0][:1], C=10, gamma=0.02),
        _sweep(),
    ]
    return TextTable(["work", "qpsvm", "scikit-learn", "theirs / ours", "outcome"], rows)


def _process_seconds(arguments: list[str], cache: str | None = None) -> float:
    """Return the median time of a new Python process. With no `cache`, nothing is compiled yet."""
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as empty:
            environment, start = (
                os.environ | {"NUMBA_CACHE_DIR": cache or empty},
                time.perf_counter(),
            )
            subprocess.run(
                [sys.executable, *arguments], check=True, capture_output=True, env=environment
            )
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def cold_start() -> TextTable:
    """Time whole processes that find no compiled code, against the same in scikit-learn."""
    calls = {
        "iris": "load_iris(return_X_y=True)",
        "300 rows, RBF": "make_moons(300, noise=0.3, random_state=0)",
        "wdbc, 569 rows": "load_breast_cancer(return_X_y=True)",
    }
    rows = []
    for name, call in calls.items():
        script = f"from sklearn import datasets; X, y = datasets.{call}; SVC().fit(X, y).predict(X)"
        ours, theirs = (
            _process_seconds(["-c", f"from {library} import SVC; {script}"])
            for library in ("qpsvm", "sklearn.svm")
        )
        rows.append([name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}×"])
    return TextTable(["SVC, fit and predict", "qpsvm", "scikit-learn", "ours / theirs"], rows)


def start_up() -> TextTable:
    rows = []
    for command in (
        "compare wdbc --scale standard",
        "train blobs:n=8000 --kernel rbf --test blobs",
    ):
        arguments = ["-m", "qpsvm", *command.split()]
        with tempfile.TemporaryDirectory() as cache:  # the median leaves out the run that fills it
            times = _process_seconds(arguments), _process_seconds(arguments, cache)
        rows.append([f"qpsvm {command}", *(f"{seconds:.1f} s" for seconds in times)])
    return TextTable(["command", "first run", "later runs"], rows)


def at_time_limits() -> TextTable:
    """Show what a limit leaves of 200,000 noisy rows. The accuracy is on 10,000 more."""
    X, y = datasets.make_classification(
        210_000, 20, n_informative=10, n_clusters_per_class=4, flip_y=0.1, random_state=0
    )
    X, n, rows = data.standard(X), 200_000, []
    problem = qpsvm.Problem(X[:n], y[:n], kernel=qpsvm.RBF(0.05))
    warnings.simplefilter("ignore")
    for solver, limit in (("smo", 5), ("auto", 1), ("auto", 5), ("auto", 15), ("auto", None)):
        runs = []
        for _ in range(3 if limit else 1):
            start, solution = working_time(), qpsvm.solve(problem, solver, time_limit=limit)
            seconds = working_time() - start
            runs.append([seconds, solution.objective, np.mean(solution.predict(X[n:]) == y[n:])])
        seconds, objective, accuracy = np.median(runs, axis=0)
        figures = f"{seconds:.1f} s", f"{objective:,.0f}", f"{accuracy:.1%}"
        rows.append([solver, f"{limit} s" if limit else "none", *figures])
    return TextTable(["solver", "limit", "time", "P", "accuracy"], rows)
