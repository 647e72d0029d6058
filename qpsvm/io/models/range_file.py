"""The file in which LIBSVM's `svm-scale` keeps a scaling, apart from the model.

After a line `x` come the two ends of the scaled range, and then each feature's index with its least
and greatest value. A feature that is not listed becomes 0.
"""

from __future__ import annotations

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from qpsvm.io.files import MOST_FEATURES, read_text
from qpsvm.numerics.arrays import as_vector
from qpsvm.results.model import Model
from qpsvm.results.preparation import Scaling


def range_file_of(model: Path) -> Path:
    return model.with_name(model.name + ".range")


def to_ranges(scaling: Scaling) -> str:
    """Return the file that makes `svm-scale -r` apply this scaling."""
    ends = np.column_stack([scaling.centre - scaling.spread, scaling.centre + scaling.spread])
    lines = [
        f"{j} {low!r} {high!r}" for j, (low, high) in enumerate(ends.tolist(), 1) if low < high
    ]
    return "\n".join(["x", "-1 1", *lines]) + "\n"


def with_range_file(model: Model, path: Path, given: str | PathLike[str] | None) -> Model:
    """Return the model that was read from `path`, with the scaling of its range file, if any."""
    file = range_file_of(path) if given is None else Path(given)
    if given == "none" or (given is None and not file.is_file()):
        return model
    if not file.is_file():
        raise ValueError(f"there is no range file {file}")
    try:
        scaling = _scaling(read_text(file).split(), model)
    except ValueError as error:
        raise ValueError(f"its range file {file} cannot be used: {error}") from None
    if given is None:
        warnings.warn(
            f"rows are scaled by {file}. If yours are scaled already, give --range none, or "
            'ranges="none" in Python.',
            stacklevel=3,
        )
    return replace(model.at_width_of(scaling.centre[None]), scaling=scaling)


def _scaling(words: list[str], model: Model) -> Scaling:
    if words[:1] == ["y"]:
        raise ValueError(
            "it scales the targets too. Scale the rows yourself, and give --range none"
        )
    if words[:1] != ["x"] or len(words) % 3:
        raise ValueError("it must hold x, two ends, and then three numbers for each feature")
    lower, upper, *entries = as_vector(words[1:], "its table", len(words) - 1)
    indices, low, high = np.reshape(entries, (-1, 3)).T
    columns = indices.astype(np.intp) - model.layout.first_index
    if lower >= upper or ((columns < 0) | (columns > MOST_FEATURES) | (low > high)).any():
        raise ValueError("an index or a range in it is out of order")
    centre, spread = np.zeros((2, max(model.n_features, columns.max(initial=0) + 1)))
    spread[columns] = (high - low) / (upper - lower)
    centre[columns] = low - lower * spread[columns]
    return Scaling("minmax", centre, spread)
