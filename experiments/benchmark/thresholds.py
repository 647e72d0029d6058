"""Time `auto` with the main thresholds of `solvers/choice.py` moved, one at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import qpsvm
from experiments.benchmark import datasets as data
from experiments.benchmark import tasks
from experiments.benchmark.timing import measure
from qpsvm.reporting.tables import TextTable
from qpsvm.solvers import auto as choice

_RBF, _WIDE_RBF = {"kernel": qpsvm.RBF(0.1)}, {"kernel": qpsvm.RBF(1.0)}
# The threshold, another value for it, and a problem on which the two choose differently.
TRIALS: list[tuple[str, Any, str, dict[str, Any]]] = [
    ("TINY_ROWS", 0, "blobs:n=100,d=10", _RBF | {"squared": True}),
    ("CHUNKING_ROWS", 0, "blobs:n=1000,d=10", _RBF),
    ("CHUNKING_ROWS", 5000, "blobs:n=4000,d=10", _RBF),
    ("SINGLE_PRECISION_ROWS", math.inf, "blobs:n=20000,d=20", {"kernel": qpsvm.RBF(0.05)}),
    ("SMO_FIRST_ROWS", 100, "blobs:n=300,d=10", {}),
    ("SMO_FIRST_ROWS", 2000, "blobs:n=1500,d=10", {}),
    ("SCREENING_ENTRIES", 0, "blobs:n=2000,d=10", {}),
    ("SCREENING_ENTRIES", math.inf, "blobs:n=20000,d=20", {}),
    ("SCREENING_FEATURES", 50, "blobs:n=5000,d=100", {}),
    ("SCREENING_FEATURES", 1000, "embeddings", {}),
    ("EXPENSIVE_KERNEL_COST", math.inf, "embeddings", _WIDE_RBF),
    ("EXPENSIVE_KERNEL_COST", 0, "blobs:n=8000,d=30", _RBF),
    ("SMALLEST_SMO_BLOCK", 768, "blobs:n=3000,d=10", _RBF),
    ("HANDOVER", 0.0, "blobs:n=3000,d=3", _WIDE_RBF | {"C": 30}),
    ("EARLY_HANDOVER", 1e-4, "blobs:n=3000,d=5", _RBF | {"C": 3000}),
]


def _solve_with(name: str, value: Any, X: Any, y: Any, options: dict[str, Any]) -> Iterator[Any]:
    with mock.patch.object(choice, name, value), mock.patch.object(tasks, "LEAST_SECONDS", 0.3):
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
        own = getattr(choice, name)
        usual, moved = (
            measure(_solve_with, name, value, *load(), options) for value in (own, other)
        )
        problem = qpsvm.Problem(*load(), **options)
        words = f"{problem.X.shape[0]:,} × {problem.X.shape[1]}, {type(problem.kernel).__name__}"
        rows.append(
            [name, f"{words}, C = {problem.C:g}", f"{own:g}", f"{other:g}", moved.over(usual)]
        )
    return TextTable(
        ["threshold", "problem", "its value", "other value", "other / own time"], rows, 2
    )
