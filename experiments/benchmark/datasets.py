"""The benchmark's data, each set as (X, y)."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfTransformer

import qpsvm
from qpsvm.numerics.arrays import dense


@cache
def public(name: str, machine: str = "svc") -> tuple[Any, Any]:
    local = Path(os.environ.get("QPSVM_DATA", "."), name)
    X, y = qpsvm.load_data(local if local.is_file() else name, machine=machine)
    return X, y if machine == "svr" else np.unique(y, return_inverse=True)[1]


def standard(values: Any) -> Any:
    values = dense(values)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def standardised(name: str, machine: str = "svc") -> tuple[Any, Any]:
    X, y = public(name, machine)
    return standard(X), y


def magic_sample(n: int = 8000) -> tuple[Any, Any]:
    (X, y), rows = standardised("magic04"), np.random.default_rng(0).permutation(19020)[:n]
    return X[rows], y[rows]


def mnist(even_against_odd: bool) -> tuple[Any, Any]:
    X, y = public("mnist_5k.csv.gz")
    return X / 255, y % 2 if even_against_odd else y


def news(two_classes: bool) -> tuple[Any, Any]:
    X, y = public("news20")
    return TfidfTransformer().fit_transform(X), y >= 10 if two_classes else y


def embeddings(n: int, d: int = 768) -> tuple[Any, Any]:
    """Normal columns scaled by 1/√j, moved by 0.01 of one normal vector, each row of length 1."""
    rng, y = np.random.default_rng(0), np.resize([1, -1], n)
    X = rng.normal(size=(n, d)) / np.sqrt(np.arange(1, d + 1))
    X += 0.01 * y[:, None] * rng.normal(size=d)
    return X / np.linalg.norm(X, axis=1)[:, None], y


def short_documents(n: int = 66_000, terms: int = 69_000, length: int = 20) -> tuple[Any, Any]:
    """Words drawn by Zipf's law, as tf-idf, labelled by a random direction plus noise."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, terms + 1)
    words = rng.choice(terms, n * length, p=shares / shares.sum())
    counts = sparse.csr_array((np.ones(n * length), (np.arange(n * length) // length, words)))
    counts.resize(n, terms)
    X = TfidfTransformer().fit_transform(counts)
    scores = X @ rng.normal(size=terms)
    return X, scores + 0.3 * scores.std() * rng.normal(size=n) > np.median(scores)


def clusters(classes: int, rows_each: int, d: int = 5) -> tuple[Any, Any]:
    rng, y = np.random.default_rng(0), np.repeat(np.arange(classes), rows_each)
    return rng.normal(size=(len(y), d)) + 2 * rng.normal(size=(classes, d))[y], y


def faces(classes: int, rows_each: int, d: int) -> tuple[Any, Any]:
    """Embeddings of length 1, a few for each of many classes."""
    rng, y = np.random.default_rng(0), np.repeat(np.arange(classes), rows_each)
    X = rng.normal(size=(classes, d))[y] + 0.7 * rng.normal(size=(len(y), d))
    return X / np.linalg.norm(X, axis=1)[:, None], y


def one_useful_column(n: int, d: int, noise: float, classes: bool) -> tuple[Any, Any]:
    """Normal rows. The target is the first column plus noise, or the sign of that."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y = X[:, 0] + noise * rng.normal(size=n)
    return X, y > 0 if classes else y


def ten_classes(n: int, d: int) -> tuple[Any, Any]:
    """Two clusters for each class, in twelve of the columns."""
    return make_classification(n, d, n_informative=12, n_classes=10, class_sep=2, random_state=0)


def first_letters() -> tuple[Any, Any]:
    X, y = public("letter.scale")
    return X[y <= 10], y[y <= 10]


def pooled_mnist() -> tuple[Any, Any]:
    """The central 24 × 24 pixels, averaged down to 8 × 8."""
    X, y = mnist(False)
    images = dense(X).reshape(-1, 28, 28)[:, 2:26, 2:26]
    return images.reshape(-1, 8, 3, 8, 3).mean(axis=(2, 4)).reshape(-1, 64), y
