"""The points at which a general problem evaluates f: the training rows, and its constraints'."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.kernels.definitions import Precomputed
from qpsvm.kernels.points import Points
from qpsvm.numerics.arrays import Features, Indices, as_features, dense, in_column_order
from qpsvm.problems.general.statements import Constraint, ValueConstraint
from qpsvm.problems.training_set import TrainingSet


def with_constraint_points(
    data: TrainingSet, constraints: Sequence[Constraint]
) -> tuple[TrainingSet, list[Indices | None]]:
    """Return all the points, and where X and then each constraint's points are among them.

    A point that is there already is not added again. A constraint on w has None.
    """
    n = data.n_rows
    tables = {c: _like_rows(c.points, data) for c in constraints if isinstance(c, ValueConstraint)}
    if not tables:
        return data, [np.arange(n), *[None] * len(constraints)]
    every = TrainingSet.from_input(_stacked([data.X, *tables.values()]), data.kernel, None, False)
    first = np.append(np.arange(n), every.first_duplicate[n:])
    distinct, positions = np.unique(first, return_inverse=True)
    ends = np.cumsum([n, *(table.shape[0] for table in tables.values())])
    own, *theirs = np.split(positions, ends[:-1])
    where: dict[Constraint, Indices] = dict(zip(tables, theirs, strict=True))
    points = replace(every.subset(distinct), feature_names=data.feature_names)
    return points, [own, *map(where.get, constraints)]


def _like_rows(points: Any, data: TrainingSet) -> Features:
    if isinstance(data.kernel, Precomputed):
        raise ValueError(
            "a ValueConstraint needs the kernel's values at its points, which a precomputed matrix "
            "lacks. For a constraint on training rows, use a CustomProblem with cost=inf."
        )
    points = in_column_order(points, data.feature_names)
    if isinstance(data.X, Points):
        return Points.of(points)
    rows = as_features(points, "a ValueConstraint's points")
    if rows.shape[1] != data.X.shape[1]:
        raise ValueError(
            f"a ValueConstraint's points need X's {data.X.shape[1]} columns, not {rows.shape[1]}"
        )
    return rows


def _stacked(tables: list[Any]) -> Any:
    """Return the tables one below the other, stored as the first is."""
    first = tables[0]
    if isinstance(first, Points):
        items = [table.items for table in tables]
        if isinstance(first.items, list):
            return Points([point for points in items for point in points])
        if hasattr(first.items, "iloc"):
            from pandas import concat

            return Points(concat(items))
        return Points(_stacked(items))
    if sparse.issparse(first):
        return sparse.vstack([sparse.csr_array(table) for table in tables], format="csr")
    return np.concatenate([dense(table) for table in tables])
