"""Data that needs no file: scikit-learn's bundled sets, and seeded generators."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from qpsvm.io.dataset import Dataset
from qpsvm.numerics.arrays import Matrix, Vector, as_features
from qpsvm.problems.labels import as_label
from qpsvm.results.preparation import Layout

_BUNDLED = {
    "wdbc": "breast_cancer",
    "iris": "iris",
    "wine": "wine",
    "digits": "digits",
    "diabetes": "diabetes",
}
_MOST_CELLS = 10**8


def _blobs(y: Vector, d: int, rng: np.random.RandomState) -> Matrix:
    return np.repeat(y[:, None] / np.sqrt(d), d, axis=1)  # centres at distance 1 from the origin


def _moons(y: Vector, d: int, rng: np.random.RandomState) -> Matrix:
    angle = np.pi * rng.random_sample(len(y))
    return y[:, None] * np.column_stack([0.5 - np.cos(angle), 0.25 - np.sin(angle)])


def _circles(y: Vector, d: int, rng: np.random.RandomState) -> Matrix:
    directions = rng.standard_normal((len(y), d))
    return directions * ((0.75 - y / 4) / np.linalg.norm(directions, axis=1))[:, None]


def _xor(y: Vector, d: int, rng: np.random.RandomState) -> Matrix:
    side = rng.choice([-1.0, 1.0], len(y))
    return np.column_stack([side, side * y])


# Each shape, with the noise that suits it.
_SHAPES: dict[str, tuple[Callable[[Vector, int, np.random.RandomState], Matrix], float]] = {
    "blobs": (_blobs, 0.6),
    "moons": (_moons, 0.2),
    "circles": (_circles, 0.1),
    "xor": (_xor, 0.5),
}
NAMES = (*_BUNDLED, "four-points", *_SHAPES)


def knows(source: str) -> bool:
    return source.partition(":")[0] in NAMES


def load(source: str) -> Dataset:
    """Return a set by name. A generator takes settings, as in "blobs:n=500,d=10,seed=1"."""
    name, _, settings = source.partition(":")
    if name in _SHAPES:
        X, y = _generate(name, settings)
    elif settings:
        raise ValueError(f"{name} takes no settings; select classes with --classes")
    elif name == "four-points":
        X, y = np.array([[0.0, 0], [2, 2], [2, 0], [3, 0]]), np.array([-1, -1, 1, 1])
    else:
        from sklearn import datasets

        X, y = getattr(datasets, f"load_{_BUNDLED[name]}")(return_X_y=True)
    return Dataset(as_features(X), y, Layout(X.shape[1]))


def _generate(name: str, settings: str) -> tuple[Matrix, np.ndarray]:
    shape, noise = _SHAPES[name]
    values: dict[str, float] = {"n": 200, "d": 2, "noise": noise, "seed": 0}
    for setting in filter(None, settings.split(",")):
        key, _, text = (part.strip() for part in setting.partition("="))
        value = as_label(text)
        if key not in values or not isinstance(value, int | float if key == "noise" else int):
            raise ValueError(
                f"{name} takes n, d, noise and seed, as in {name}:n=500; not {setting!r}"
            )
        values[key] = value
    n, d, seed = (int(values[key]) for key in ("n", "d", "seed"))
    if n < 2 or d < (1 if name == "blobs" else 2) or n * d > _MOST_CELLS:
        raise ValueError(f"{name} needs n ≥ 2, d ≥ 2 and at most {_MOST_CELLS:,} values in all")
    # RandomState's stream is frozen, and rounding hides the platform's last digit of sin and cos.
    rng, y = np.random.RandomState(seed), np.resize([-1.0, 1.0], n)
    X = rng.standard_normal((n, d))
    X *= values["noise"]
    centres = shape(y, d, rng)
    X[:, : centres.shape[1]] += centres
    return X.round(6, out=X), y.astype(int)
