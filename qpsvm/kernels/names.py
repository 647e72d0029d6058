"""Kernels by name, for the command line, specs, model files and the estimator."""

from __future__ import annotations

import math
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.kernels import definitions
from qpsvm.kernels.definitions import Kernel
from qpsvm.numerics.arrays import Features, Vector, row_lengths, squared_norms

KERNELS: dict[str, Any] = {
    "linear": definitions.Linear,
    "rbf": definitions.RBF,
    "poly": definitions.Polynomial,
    "laplacian": definitions.Laplacian,
    "sigmoid": definitions.Sigmoid,
    "precomputed": definitions.Precomputed,
}


def parameters_of(name: str) -> list[str]:
    """Return the names of the numbers that the kernel `name` takes."""
    if name not in KERNELS:
        raise ValueError(f"unknown kernel {name!r}: choose from {', '.join(KERNELS)}")
    return [field.name for field in fields(KERNELS[name])]


def named_kernel(name: str, X: Features, weights: Vector | None = None, **given: Any) -> Kernel:
    """Build a kernel from those of gamma, degree and coef0 that it has. None means the default."""
    values = {"gamma": "scale", "degree": 3, "coef0": 1.0 if name == "poly" else 0.0}
    values |= {key: value for key, value in given.items() if value is not None}
    needed = parameters_of(name)
    if "gamma" in needed and values["gamma"] in ("scale", "auto"):
        variance = _variance(X, weights) if values["gamma"] == "scale" else 1.0
        values["gamma"] = gamma = 1 / (X.shape[1] * variance) if variance != 0 else 1.0
        if not 0 < gamma < math.inf:
            raise ValueError(
                'gamma="scale" is 1 / (features × variance), which float64 cannot hold for values '
                f"of the size {abs(X).max():.1g}. Scale the features."
            )
    return KERNELS[name](**{key: values[key] for key in needed})


def describe(kernel: Any) -> dict[str, Any]:
    """Return the name and numbers that rebuild a kernel, or refuse one that holds code."""
    for name, kind in KERNELS.items():
        if type(kernel) is kind:
            description: dict[str, Any] = {"name": name}
            for parameter, value in asdict(kernel).items():
                description[parameter] = int(value) if parameter == "degree" else float(value)
            return description
    raise ValueError(f"only the kernels {', '.join(KERNELS)} can be written to a file")


@np.errstate(over="ignore", invalid="ignore")
def _variance(X: Features, weights: Vector | None) -> float:
    """Return the variance of all entries, with each row counted by its weight."""
    shares = np.ones(X.shape[0]) if weights is None else weights
    shares = shares / shares.sum() / X.shape[1]
    mean = shares @ X.sum(axis=1)
    if not sparse.issparse(X):
        return float(shares @ squared_norms(X - mean))
    # Each entry that is not stored is 0, and so lies `mean` from the mean.
    stored = sparse.csr_array((X.data - mean, X.indices, X.indptr), shape=X.shape)
    return float(shares @ (squared_norms(stored) + (X.shape[1] - row_lengths(X)) * mean**2))
