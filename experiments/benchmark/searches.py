"""Whole grid searches, against scikit-learn's `GridSearchCV` over its own estimators."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from sklearn import datasets, model_selection
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import qpsvm
from experiments.benchmark import datasets as data
from experiments.benchmark import tasks
from experiments.benchmark.timing import ABSENT, measure
from qpsvm.numerics.arrays import dense
from qpsvm.reporting.tables import TextTable

_CAP_SECONDS = 90


class Search(NamedTuple):
    name: str
    load: Callable[[], tuple[Any, Any]]
    scaler: Any
    grid: dict[str, Any]
    folds: int
    estimator: str = "SVC"
    n_jobs: int = 2


def _powers(first: int, last: int) -> list[float]:
    return [2.0**power for power in range(first, last + 1, 2)]


def _magic() -> tuple[Any, Any]:
    (X, y), rows = data.public("magic04"), np.random.default_rng(0).permutation(19020)[:10_000]
    return X[rows], y[rows]


def _abalone() -> tuple[Any, Any]:
    X, y = data.public("abalone_scale.bz2", "svr")
    return X, data.standard(y)


_FULL = {"C": _powers(-5, 15), "gamma": _powers(-15, 3)}
SEARCHES = [
    Search("wine", partial(datasets.load_wine, return_X_y=True), MinMaxScaler, _FULL, 10),
    Search("german.numer", partial(data.public, "german.numer"), MinMaxScaler, _FULL, 5),
    Search("svmguide1", partial(data.public, "svmguide1"), MinMaxScaler, _FULL, 5),
    Search(
        "satimage.scale",
        partial(data.public, "satimage.scale"),
        None,
        {"C": _powers(-1, 9), "gamma": _powers(-7, 1)},
        5,
    ),
    Search(
        "mnist_5k",
        partial(data.mnist, False),
        None,
        {"C": [1, 10, 100, 1000], "gamma": [0.003, 0.01, 0.03]},
        3,
    ),
    Search(
        "magic04, 10,000 rows",
        _magic,
        StandardScaler,
        {"C": _powers(-1, 7), "gamma": _powers(-5, 1)},
        3,
    ),
    Search(
        "abalone_scale, SVR",
        _abalone,
        None,
        {"C": _powers(-1, 7), "gamma": _powers(-3, 3), "epsilon": [0.1, 0.4]},
        5,
        "SVR",
    ),
]


def stated(library: str, search: Search) -> Any:
    estimator, grid = (
        getattr(import_module(tasks.LIBRARIES[library]), search.estimator)(),
        search.grid,
    )
    if search.scaler is not None:
        estimator = Pipeline([("scale", search.scaler()), ("svm", estimator)])
        grid = {f"svm__{name}": values for name, values in grid.items()}
    kind = qpsvm.GridSearchCV if library == "qpsvm" else model_selection.GridSearchCV
    return kind(estimator, grid, cv=search.folds, n_jobs=search.n_jobs)


def _run(library: str, search: Search, X: Any, y: Any) -> Iterator[Any]:
    warnings.simplefilter("ignore")
    # A small search starts the worker processes, and loads compiled code.
    rows = np.argsort(y, kind="stable")[:: len(y) // 1500 + 1]
    corners = {name: [values[0], values[-1]] for name, values in search.grid.items()}
    stated(library, search._replace(grid=corners, folds=2)).fit(X[rows], y[rows])

    def judge(fitted: Any) -> float:
        return float(np.max(fitted.cv_results_.get("worst_certificate", np.nan)))

    yield from tasks.repeated(lambda: stated(library, search).fit(X, y), judge)


def grid_searches() -> TextTable:
    rows, ratios = [], []
    for search in SEARCHES:
        X, y = search.load()
        ours, *peers = (
            measure(_run, library, search, dense(X), y, cap=_CAP_SECONDS, process=library)
            if library != "intelex" or find_spec("sklearnex")
            else ABSENT
            for library in tasks.LIBRARIES
        )
        fits = search.folds * np.prod(list(map(len, search.grid.values())))
        rows.append(
            [
                search.name,
                f"{fits:,}",
                *map(str, [ours, *peers]),
                *(peer.over(ours) for peer in peers),
            ]
        )
        ratios.append([peer.seconds / ours.seconds for peer in peers])
        print(rows[-1], flush=True)
    means = np.exp(np.log(np.ma.masked_invalid(ratios)).mean(axis=0))
    rows.append(["geometric mean", "", "", "", "", *(f"{mean:.1f}×" for mean in means)])
    return TextTable(
        ["data", "fits", *tasks.LIBRARIES, "scikit-learn / qpsvm", "intelex / qpsvm"], rows
    )


def two_workers() -> TextTable:
    """Time qpsvm's search with one worker and with two, each with one core."""
    rows = []
    for search in SEARCHES[1:4]:
        X, y = search.load()
        with mock.patch.dict(os.environ, {"OMP_NUM_THREADS": "1"}):
            one = measure(_run, "qpsvm", search._replace(n_jobs=1), dense(X), y, process="one core")
        two = measure(_run, "qpsvm", search, dense(X), y)
        rows.append([search.name, f"{one.seconds:.3g} s", f"{two.seconds:.3g} s", one.over(two)])
    return TextTable(["data", "one worker", "two workers", "gain"], rows)
