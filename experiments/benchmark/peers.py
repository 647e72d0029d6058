"""qpsvm's estimators against those of scikit-learn and scikit-learn-intelex."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse

from experiments.benchmark import datasets as data
from experiments.benchmark import tasks
from experiments.benchmark.timing import ABSENT, CAP_SECONDS, Timing, measure
from qpsvm.numerics.arrays import as_features, dense
from qpsvm.reporting.tables import TextTable


@dataclass(frozen=True)
class Workload:
    name: str
    load: Callable[[], tuple[Any, Any]]
    settings: dict[str, Any]
    estimator: str = "SVC"


def _public(name: str, C: float, gamma: float | None, load: Any = data.public) -> Workload:
    if gamma is None:
        return Workload(f"{name}, linear", partial(load, name), {"C": C, "kernel": "linear"})
    return Workload(f"{name}, RBF", partial(load, name), {"C": C, "gamma": gamma})


def _first_rows(name: str, count: int) -> tuple[Any, Any]:
    X, y = data.public(name)
    return X[:count], y[:count]


def _housing() -> tuple[Any, Any]:
    X, y = data.standardised("cal_housing", "svr")
    return X, data.standard(y)


LINEAR = {"C": 1, "kernel": "linear"}
SHAPES = [
    Workload("mnist_5k, ten classes", partial(data.mnist, False), {"C": 10, "gamma": 0.02}),
    Workload("mnist_5k, even against odd", partial(data.mnist, True), {"C": 10, "gamma": 0.02}),
    Workload("madelon", partial(data.public, "madelon.mat"), {"C": 1, "gamma": "scale"}),
    Workload(
        "embeddings 10,000 × 768, RBF", partial(data.embeddings, 10_000), {"C": 1, "gamma": 1}
    ),
    Workload("embeddings 20,000 × 768, linear", partial(data.embeddings, 20_000), LINEAR),
    Workload("news20, two classes", partial(data.news, True), LINEAR),
    Workload("news20, twenty classes", partial(data.news, False), LINEAR),
    _public("letter.scale", 8, 2),
    _public("satimage.scale", 8, 1),
    Workload("magic04 8,000 rows, C = 1000", data.magic_sample, {"C": 1000, "gamma": 0.1}),
    Workload(
        "the same, precomputed, C = 10",
        data.magic_sample,
        {"C": 10, "gamma": 0.1, "kernel": "precomputed"},
    ),
    Workload(
        "ijcnn1 20,000 rows, cubic",
        partial(_first_rows, "ijcnn1", 20_000),
        {"C": 10, "gamma": 1, "coef0": 1, "kernel": "poly"},
    ),
]
ODD_SIZES = [
    Workload("66,000 short documents", data.short_documents, LINEAR | {"max_iter": 10**9}),
    Workload("iris", partial(data.public, "iris"), {"C": 1}),
    Workload("50 classes of 10 rows", partial(data.clusters, 50, 10), {"C": 1}),
    Workload("100 rows, linear", partial(data.public, "blobs:n=100,d=10"), LINEAR),
    _public("mushrooms", math.inf, None),
    _public("splice", 8, 1 / 64),
    _public("a1a", 1, None),
    _public("svmguide1", 1, 0.25),
    _public("spambase", 10, 1 / 57, data.standardised),
]
TEN_CLASSES = [
    Workload("letter, A to J: 5,800 × 16", data.first_letters, {"C": 10}),
    Workload("mnist_5k, pooled: 5,000 × 64", data.pooled_mnist, {"C": 10}),
    *(
        Workload(f"generated: {n:,} × {d}", partial(data.ten_classes, n, d), {"C": 10})
        for n, d in [(4000, 64), (5600, 32), (7500, 16)]
    ),
]
CORNERS = [
    Workload("linear, 60 classes of 5", partial(data.faces, 60, 5, 128), LINEAR),
    Workload("linear, 200 classes of 30", partial(data.faces, 200, 30, 20), LINEAR),
    Workload("NuSVC, 200 classes of 30", partial(data.faces, 200, 30, 20), {}, "NuSVC"),
    Workload(
        "NuSVR, 2,500 × 400, C = 10⁴",
        partial(data.one_useful_column, 2500, 400, 0.5, False),
        {"C": 1e4},
        "NuSVR",
    ),
    Workload(
        "NuSVC, 4,600 × 5, ν = 0.07",
        partial(data.one_useful_column, 4600, 5, 1.0, True),
        {"nu": 0.07},
        "NuSVC",
    ),
    Workload(
        "magic04 4,000 rows, γ = 2, C = 1024",
        partial(data.magic_sample, 4000),
        {"C": 1024, "gamma": 2},
    ),
]
LARGE = [
    _public("magic04", 10, 0.1, data.standardised),
    _public("a9a", 1, 1 / 123),
    _public("w8a", 8, 1 / 32),
    _public("ijcnn1", 32, 2),
]
_cpusmall = partial(data.standardised, "cpusmall", "svr")
FAMILY = [
    Workload("SVR, cpusmall", _cpusmall, {"C": 10, "gamma": 0.125, "epsilon": 0.5}, "SVR"),
    Workload("SVR, cal_housing", _housing, {"C": 10, "gamma": 0.125, "epsilon": 0.1}, "SVR"),
    Workload(
        "OneClassSVM, magic04",
        partial(data.standardised, "magic04"),
        {"nu": 0.1, "gamma": 0.1},
        "OneClassSVM",
    ),
    Workload("NuSVC, magic04 8,000 rows", data.magic_sample, {"nu": 0.4, "gamma": 0.1}, "NuSVC"),
    Workload("NuSVR, cpusmall", _cpusmall, {"C": 10, "nu": 0.5, "gamma": 0.125}, "NuSVR"),
]
_PEERS = [("scikit-learn", "LinearSVC"), ("intelex", None), ("scikit-learn", None)]


def time_fit(library: str, workload: Workload, cap: float, estimator: str | None = None) -> Timing:
    estimator, settings = estimator or workload.estimator, workload.settings
    # intelex has no one-class machine, and hands a precomputed kernel back to scikit-learn.
    lacks_it = estimator == "OneClassSVM" or settings.get("kernel") == "precomputed"
    if library == "intelex" and (lacks_it or not find_spec("sklearnex")):
        return ABSENT
    is_linear = settings.get("kernel") == "linear" and settings["C"] < math.inf
    if estimator == "LinearSVC" and not is_linear:
        return ABSENT
    X, y = workload.load()
    timings = []
    for table in [X] if library == "qpsvm" else _storages(X):
        arguments = library, estimator, settings, table, y
        timings.append(measure(tasks.fit, *arguments, cap=cap, process=library))
        cap = _cap_after(timings[-1], cap)
    return _quickest(timings)


def _quickest(timings: list[Timing]) -> Timing:
    return min(timings, key=lambda timing: timing.seconds)


def _median(timings: list[Timing]) -> Timing:
    return sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]


def _storages(X: Any) -> list[Any]:
    """Return X in each storage that may be a peer's quicker one.

    Only a whole fit tells: on a sample of a9a `SVC` is quicker dense, and on all of it sparse.
    """
    compressed = sparse.csr_matrix(as_features(sparse.csr_array(X)))
    density = compressed.nnz / (X.shape[0] * X.shape[1])
    if density > 0.7:
        return [dense(X)]
    return [compressed] if density < 0.01 else [compressed, dense(X)]


def _cap_after(rival: Timing, cap: float) -> float:
    """A run is stopped once it has taken a fifth longer, and a second, than a rival."""
    return min(cap, 1.2 * rival.seconds + 1)


def _take_turns(workload: Workload) -> tuple[Timing, list[Timing]]:
    """Return qpsvm's timing and each peer's.

    The machine's speed drifts over seconds. So qpsvm and the fastest peer take turns for three
    rounds, and each keeps its median.
    """
    ours, peers, cap = [time_fit("qpsvm", workload, CAP_SECONDS)], [], CAP_SECONDS
    for library, estimator in _PEERS:
        peers.append([time_fit(library, workload, cap, estimator)])
        cap = _cap_after(peers[-1][0], cap)
    (library, estimator), fastest = min(
        zip(_PEERS, peers, strict=True), key=lambda p: p[1][0].seconds
    )
    for _ in range(2):
        ours.append(time_fit("qpsvm", workload, CAP_SECONDS))
        fastest.append(time_fit(library, workload, 2 * cap, estimator))
    return _median(ours), list(map(_median, peers))


def against_fastest(workloads: Sequence[Workload], with_mean: bool) -> TextTable:
    rows, ratios = [], []
    for workload in workloads:
        ours, peers = _take_turns(workload)
        fastest = _quickest(peers)
        rows.append([workload.name, *map(str, [ours, *peers[::-1]]), fastest.over(ours)])
        ratios.append(fastest.seconds / ours.seconds)
        print(rows[-1], flush=True)
    if with_mean:
        rows.append(["geometric mean", "", "", "", "", f"{np.exp(np.log(ratios).mean()):.2f}×"])
    return TextTable(
        ["workload", "qpsvm", "SVC", "intelex", "LinearSVC", "fastest peer / qpsvm"], rows
    )


def against_each(workloads: Sequence[Workload]) -> TextTable:
    """In the geometric mean, a stopped run counts as its cap."""
    rows, ratios = [], []
    for workload in workloads:
        ours, *peers = (time_fit(library, workload, CAP_SECONDS) for library in tasks.LIBRARIES)
        rows.append([workload.name, *map(str, [ours, *peers]), *(p.over(ours) for p in peers)])
        ratios.append([peer.seconds / ours.seconds for peer in peers])
        print(rows[-1], flush=True)
    means = np.exp(np.log(np.ma.masked_invalid(ratios)).mean(axis=0))
    rows.append(["geometric mean", "", "", "", *(f"{m:.1f}×" for m in means)])
    header = ["workload", *tasks.LIBRARIES, "scikit-learn / qpsvm", "intelex / qpsvm"]
    return TextTable(header, rows)
