"""Time `auto` with its main thresholds moved, one at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from pkgutil import resolve_name
from typing import Any
from unittest import mock

import qpsvm
from experiments.benchmark import datasets as data
from experiments.benchmark import tasks
from experiments.benchmark.timing import measure
from qpsvm.reporting.tables import TextTable

_RBF, _WIDE_RBF = {"kernel": qpsvm.RBF(0.1)}, {"kernel": qpsvm.RBF(1.0)}
# The threshold, another value for it, and a problem on which the two choose differently.
TRIALS: list[tuple[str, Any, str, dict[str, Any]]] = [
    ("solvers.stages.FEW_ROWS", 0, "blobs:n=450,d=10", _RBF),
    ("solvers.auto.FEW_ROWS", 100, "blobs:n=300,d=10", {}),
    ("solvers.auto.FEW_ROWS", 2000, "blobs:n=1500,d=10", {}),
    ("solvers.linear.driver.LOW_RANK_FEATURES", 50, "blobs:n=5000,d=100", {}),
    ("solvers.kernel_cache.SMALL_KERNEL_ROWS", 0, "blobs:n=2000,d=60", {"kernel": qpsvm.RBF(0.02)}),
    ("solvers.kernel_cache.SMALL_KERNEL_ROWS", 8000, "blobs:n=8000,d=10", _RBF),
    ("kernels.gram.EXPENSIVE_COST", math.inf, "embeddings", _WIDE_RBF),
    (
        "solvers.stages.SINGLE_PRECISION_ROWS",
        math.inf,
        "blobs:n=20000,d=20",
        {"kernel": qpsvm.RBF(0.05)},
    ),
    ("solvers.thin_kernel.SLOW_STEPS_PER_ROW", 1, "blobs:n=3000,d=5", _RBF | {"C": 3000}),
]


def _solve_with(name: str, value: Any, X: Any, y: Any, options: dict[str, Any]) -> Iterator[Any]:
    with mock.patch(f"qpsvm.{name}", value), mock.patch.object(tasks, "LEAST_SECONDS", 0.3):
        yield from tasks.repeated(
            lambda: qpsvm.solve(qpsvm.Problem(X, y, **options)),
            lambda found: found.certificate.worst,
        )


def thresholds() -> TextTable:
    rows = []
    for name, other, source, options in TRIALS:
        load = (
            partial(data.embeddings, 3000)
            if source == "embeddings"
            else partial(data.public, source)
        )
        own = resolve_name(f"qpsvm.{name}")
        usual, moved = (
            measure(_solve_with, name, value, *load(), options) for value in (own, other)
        )
        problem = qpsvm.Problem(*load(), **options)
        words = f"{problem.X.shape[0]:,} × {problem.X.shape[1]}, {type(problem.kernel).__name__}"
        rows.append(
            [
                name.split(".")[-1],
                f"{words}, C = {problem.C:g}",
                f"{own:g}",
                f"{other:g}",
                moved.over(usual),
            ]
        )
    return TextTable(
        ["threshold", "problem", "its value", "other value", "other / own time"], rows, 2
    )
