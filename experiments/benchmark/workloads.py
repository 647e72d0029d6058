"""The other sections: CVXPY, growth, whole jobs, a narrower processor, and start-up."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from sklearn import svm
from sklearn.model_selection import GridSearchCV

import qpsvm
from experiments.benchmark import datasets as data
from experiments.benchmark import peers, tasks
from experiments.benchmark.timing import measure
from qpsvm.numerics.arrays import dense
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


def start_up() -> TextTable:
    def seconds(arguments: list[str], repeats: int = 3, **variables: str) -> str:
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            command, environment = [sys.executable, *arguments], os.environ | variables
            subprocess.run(command, check=True, capture_output=True, env=environment)
            times.append(time.perf_counter() - start)
        return f"{statistics.median(times):.2f} s"

    rows = [["import qpsvm", seconds(["-c", "import qpsvm"])]]
    rows.append(["qpsvm --help", seconds(["-m", "qpsvm", "--help"])])
    train = ["-m", "qpsvm", "train", "blobs:n=8000", "--kernel", "rbf", "--test", "blobs"]
    with tempfile.TemporaryDirectory() as cache:
        rows.append(["a first `train`, which compiles", seconds(train, 1, NUMBA_CACHE_DIR=cache)])
        rows.append(["the same again", seconds(train, 1, NUMBA_CACHE_DIR=cache)])
    return TextTable(["in a new process", "time"], rows)
