"""Seeded small problems of the kinds on which SVM solvers hang or answer wrongly."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

import qpsvm

KINDS = (
    "plain", "column scales", "far from origin", "tiny or huge", "extreme C",
    "uncentred polynomial", "low rank", "nearly singular", "duplicates", "opposite duplicates",
    "zero rows, constant columns", "one row in a class", "wide", "no free vector", "grid",
    "w = 0", "weights", "hard margin", "thin margin", "touching hulls",
)  # fmt: skip


def make(seed: int, most_rows: int = 40) -> tuple[str, qpsvm.Problem]:
    """Return a problem of the kind that `seed` selects; one in four has a second kind mixed in."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    kinds = {kind, rng.choice(KINDS[:17])} if rng.random() < 0.25 else {kind}
    n = int(rng.integers(6, most_rows + 1))
    d = int(rng.integers(60, 300) if "wide" in kinds else rng.integers(1, 7))
    y = np.resize([1.0, -1.0], n)
    y[2:] = rng.choice([1.0, -1.0], n - 2, p=[0.85, 0.15] if "w = 0" in kinds else None)
    if "one row in a class" in kinds:
        y[2:] = 1.0
    separation = 0.0 if "w = 0" in kinds else rng.choice([0.3, 1.0, 3.0])
    X = rng.normal(size=(n, d)) + separation * y[:, None] / math.sqrt(d)
    C = math.inf if rng.random() < 0.1 else 10 ** rng.uniform(-2, 3)
    name, weights = rng.choice(["linear", "linear", "rbf", "poly", "laplacian"]), None

    if "grid" in kinds:  # many rows exactly on the margin, so α is not unique
        X = np.round(X)
    if "w = 0" in kinds:
        X[y < 0] *= 0.1
        name = "linear"
    if "low rank" in kinds:
        X = X[:, :2] @ rng.normal(size=(min(d, 2), d + 4))
    if kinds & {"thin margin", "touching hulls"}:
        margin = 10 ** rng.uniform(-12, -2) if "thin margin" in kinds else 0.0
        X[:, 0] = y * (margin + abs(X[:, 0]) * (rng.random(n) < 0.5))
        if rng.random() < 0.5:
            X = X @ np.linalg.qr(rng.normal(size=(X.shape[1],) * 2))[0]
        name = "linear"
    if kinds & {"duplicates", "opposite duplicates"}:
        source, target = rng.integers(0, n, n // 3), rng.integers(2, n, n // 3)
        X[target] = X[source]
        y[target] = y[source] * (-1 if "opposite duplicates" in kinds else 1)
    if "zero rows, constant columns" in kinds:
        X[rng.random(n) < 0.3] = 0.0
        X = np.column_stack([X, np.zeros(n), np.full(n, rng.choice([0.0, 1.0, 1e4]))])
    if "column scales" in kinds:
        X = X * 10 ** rng.uniform(-4, 6, X.shape[1])
    if "tiny or huge" in kinds:
        X = X * 10 ** (rng.choice([-1, 1]) * rng.uniform(3, 8))
    gamma = 10 ** rng.uniform(-1, 1) / (X.var(axis=0).sum() or 1.0)
    if "far from origin" in kinds:
        X = X + 10 ** rng.uniform(2, 8) * rng.normal(size=X.shape[1])
    if "nearly singular" in kinds:
        name, gamma = "rbf", gamma * 10 ** rng.uniform(-7, -2)
    if "uncentred polynomial" in kinds:
        name, gamma, X = "poly", 1.0, 3 * X + rng.uniform(3, 30)
    if "extreme C" in kinds:
        C = 10 ** rng.uniform(-8, 10)
    if "no free vector" in kinds:
        C = 10 ** rng.uniform(-6, -2)
    if kinds & {"hard margin", "thin margin", "touching hulls"}:
        C = math.inf
    if "weights" in kinds:
        weights = rng.integers(0, 4, n) * 10 ** (rng.uniform(-3, 3, n) * rng.integers(2))
        weights[:2] = 1.0
    kernel = {
        "linear": qpsvm.Linear(),
        "rbf": qpsvm.RBF(gamma),
        "laplacian": qpsvm.Laplacian(math.sqrt(gamma)),
        "poly": qpsvm.Polynomial(int(rng.integers(2, 5)), gamma),
    }[name]
    X = sparse.csr_array(X) if rng.random() < 0.15 else X
    return kind, qpsvm.Problem(X, y, C=C, kernel=kernel, sample_weight=weights)
