"""Seeded problems of the kinds on which SVM solvers hang or answer wrongly."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

import qpsvm

KINDS = (
    "plain", "column scales", "far from origin", "tiny or huge", "extreme C",
    "uncentred polynomial", "low rank", "nearly singular", "duplicates", "opposite duplicates",
    "zero rows, constant columns", "one row in a class", "wide", "no free vector", "grid",
    "w = 0", "weights", "hard margin", "thin margin", "touching hulls",
)  # fmt: skip
SOFT_KINDS = KINDS[:17]  # the others force the hard margin

OUTLIERS = 2

MACHINES = (
    "svc", "svc-combined-kernel", "svc-squared", "svc-no-intercept", "svc-squared-no-intercept",
    "svr", "svr-squared", "svr-no-intercept", "svr-squared-no-intercept",
    "nu-svc", "nu-svr", "one-class",
    "svc-huber", "svc-pinball", "svc-pinball-huber-no-intercept", "svr-huber", "svr-quantile",
    "svr-quantile-squared", "svr-hard",
)  # fmt: skip
LOSSES = {
    "huber": lambda rng: 10 ** rng.uniform(-4, 1),
    "pinball": lambda rng: rng.choice([1e-6, rng.uniform(), 1.0]),
    "quantile": lambda rng: rng.choice([0.001, rng.uniform(), 0.9]),
}
TARGET_KINDS = (
    "constant targets", "tiny targets", "huge targets", "targets far from 0",
    "targets nearly constant",
)  # fmt: skip
# Half of a machine's problems have one of its own degenerate cases mixed in.
DEGENERATE_KINDS = {
    "svr": ("tube holds every row", "ε = 0", *TARGET_KINDS),
    "nu-svc": ("largest ν", "ν = 1", "tiny ν"),
    "nu-svr": ("ν = 1", "tiny ν", *TARGET_KINDS),
    "one-class": ("ν = 1", "tiny ν"),
}


@dataclass(frozen=True)
class Data:
    """A classification problem's parts, from which a problem of any machine is made."""

    X: np.ndarray
    y: np.ndarray
    C: float
    kernel: Any
    gamma: float  # suits an RBF kernel on these rows
    weights: np.ndarray | None
    is_sparse: bool


def make(seed: int, most_rows: int = 40, machine: str = "svc") -> tuple[str, Any]:
    """Return a problem of the kind that `seed` selects; one in four has a second kind mixed in."""
    rng = np.random.default_rng(seed)
    kinds = _kinds(rng, seed)
    data = _draw(rng, kinds, int(rng.integers(6, most_rows + 1)), separations=(0.3, 1.0, 3.0))
    if machine != "svc":  # so that each machine has its own choices, on the same rows
        rng = np.random.default_rng([seed, MACHINES.index(machine)])
        if machine == "svc-combined-kernel" or rng.random() < 0.15:
            data = replace(data, kernel=_combined_kernel(rng, data))
    return _problem(rng, machine, kinds, data)


def make_medium(seed: int, machine: str = "svc") -> tuple[str, Any]:
    """Return a problem of 1,000 to 8,000 rows, often with wild weights or a combined kernel."""
    rng = np.random.default_rng([seed, MACHINES.index(machine)])
    kinds = _kinds(rng, seed)
    n = round(1000 * 8 ** rng.random())
    # This many rows are separable only if the classes are far apart.
    data = _draw(rng, kinds, n, (3.0, 6.0) if "hard margin" in kinds else (0.3, 1.0, 3.0))
    if machine == "svc-combined-kernel" or rng.random() < 0.15:
        data = replace(data, kernel=_combined_kernel(rng, data))
        kinds.append("combined kernel")
    if "wide" in kinds and data.kernel != qpsvm.Linear():  # the judge's work is rows² × columns
        n = 1000
        weights = None if data.weights is None else data.weights[:n]
        data = replace(data, X=data.X[:n], y=data.y[:n], weights=weights)
    if rng.random() < 0.3:
        decades = rng.choice([3, 6, 12])
        weighted = rng.random(n) < rng.choice([0.01, 1.0])
        weights = np.where(weighted, 10 ** rng.uniform(-decades, decades, n), 1.0)
        data = replace(data, weights=weights)
        kinds.append(f"weights 1e±{decades}")
    if data.is_sparse:
        if rng.random() < 0.5:
            data = replace(data, X=data.X * (rng.random(data.X.shape) < 0.4))
        kinds.append("sparse")
    return _problem(rng, machine, kinds, data)


def with_outliers(seed: int, name: str, problem: Any, mild: bool = False) -> tuple[str, Any]:
    """Add last rows whose loss no model can remove: wild targets, or two heavy rows that disagree.

    With `mild`, they are too small to hide the other rows.
    """
    rng, n = np.random.default_rng([seed, 7]), len(problem.y)
    rows = np.append(np.arange(n), [0] * OUTLIERS)
    y, weights = problem.y[rows], problem.sample_weight[rows]
    weights[n:] = np.median(weights[weights > 0])
    changes: dict[str, Any] = {} if problem.machine == "one-class" else {"y": y}
    if problem.machine in ("svr", "nu-svr") and rng.random() < 0.75:
        unit = (np.ptp(y) or 1.0) * rng.choice([-1, 1], OUTLIERS)
        y[n:] += unit * (100 if mild else 10 ** rng.uniform(6, 20))
        name += " + wild targets"
    else:
        y[n:] = y[:n].min(), y[:n].max()
        weights[n:] *= 100 if mild else 10 ** rng.uniform(6, 14)
        name += " + heavy opposed rows"
    return name, problem.replace(X=problem.X[rows], sample_weight=weights, **changes)


def with_flat_intercept(seed: int, name: str, problem: Any) -> tuple[str, Any]:
    """Balance the rows and lower C until every α can reach its bound, which leaves b a range."""
    n = len(problem.y) // 2 * 2
    y = np.resize([1.0, -1.0], n)
    unit = float(np.ptp(problem.y)) if problem.machine == "svr" else 1.0
    largest_score = n * problem.kernel_block().diagonal().max()
    C = 10 ** np.random.default_rng(seed).uniform(-3, -1) * (unit or 1.0) / (largest_score or 1.0)
    if problem.machine == "svr":  # two groups of targets, far apart beside ε and δ
        y = problem.y[:n] + 2 * y * (unit + problem.epsilon + problem.huber)
    changes = {"X": problem.X[:n], "y": y, "sample_weight": None, "C": C}
    return f"{name} + flat intercept", problem.replace(**changes)


def _kinds(rng: np.random.Generator, seed: int) -> list[str]:
    kind = KINDS[seed % len(KINDS)]
    return [kind, str(rng.choice(SOFT_KINDS))] if rng.random() < 0.25 else [kind]


def _draw(
    rng: np.random.Generator, names: list[str], n: int, separations: tuple[float, ...]
) -> Data:
    kinds = set(names)
    d = int(rng.integers(60, 300) if "wide" in kinds else rng.integers(1, 7))
    y = np.resize([1.0, -1.0], n)
    y[2:] = rng.choice([1.0, -1.0], n - 2, p=[0.85, 0.15] if "w = 0" in kinds else None)
    if "one row in a class" in kinds:
        y[2:] = 1.0
    separation = 0.0 if "w = 0" in kinds else rng.choice(separations)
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
    return Data(X, y, C, kernel, gamma, weights, is_sparse=rng.random() < 0.15)


def _combined_kernel(rng: np.random.Generator, data: Data) -> Any:
    rbf, factor = qpsvm.RBF(data.gamma * 10 ** rng.uniform(-4, 0)), 10 ** rng.uniform(-3, 3)
    choices = [
        data.kernel + rbf,
        data.kernel * rbf,
        factor * data.kernel + qpsvm.Linear(),
        (data.kernel + factor) * qpsvm.Laplacian(math.sqrt(data.gamma)),
    ]
    return choices[rng.integers(len(choices))]


def _problem(
    rng: np.random.Generator, machine: str, kinds: list[str], data: Data
) -> tuple[str, Any]:
    """Return the names of the kinds, and the machine's problem on the data."""
    family = machine[:3] if machine.startswith(("svc", "svr")) else machine
    if family in DEGENERATE_KINDS and rng.random() < 0.5:
        kinds = [*kinds, str(rng.choice(DEGENERATE_KINDS[family]))]
    name, C, y, weights = " + ".join(kinds), data.C, data.y, data.weights
    variant = {"squared": "squared" in machine, "intercept": "no-intercept" not in machine}
    losses = {loss: draw(rng) for loss, draw in LOSSES.items() if loss in machine}
    if math.isinf(C) and (family != "svc" or variant["squared"] or losses):
        C = 10 ** rng.uniform(0, 6)
    variant |= losses
    if family == "nu-svc" and "ν = 1" in kinds:  # which only classes of equal weight allow
        y, weights = np.resize([1.0, -1.0], len(y)), np.ones(len(y))
        weights[-1] = 1 - len(y) % 2
    X = sparse.csr_array(data.X) if data.is_sparse else data.X
    common = {"kernel": data.kernel, "sample_weight": weights}

    if family == "svc":
        return name, qpsvm.Problem(X, y, C=C, **variant, **common)
    if family == "one-class":
        return name, qpsvm.OneClassProblem(X, nu=_nu(rng, kinds), **common)
    if family == "nu-svc":
        s = np.ones(len(y)) if weights is None else weights
        largest = min(2 * min(s[y > 0].sum(), s[y < 0].sum()) / s.sum(), 1.0)
        return name, qpsvm.NuProblem(X, y, nu=largest * _nu(rng, kinds), **common)
    targets, epsilon, unit = _targets(rng, kinds, data)
    if rng.random() < 0.5 and not variant["squared"]:
        C *= unit  # the same problem in the targets' new unit
    if "huber" in losses:
        variant["huber"] *= unit
    if "hard" in machine:  # wide enough for about half of these problems to have a tube that fits
        C, epsilon = math.inf, epsilon * rng.choice([1, 4])
    if family == "svr":
        return name, qpsvm.RegressionProblem(X, targets, C=C, epsilon=epsilon, **variant, **common)
    return name, qpsvm.NuRegressionProblem(X, targets, C=C, nu=_nu(rng, kinds), **common)


def _nu(rng: np.random.Generator, kinds: list[str]) -> float:
    """Return ν as a share of the largest that the problem allows."""
    if "ν = 1" in kinds or "largest ν" in kinds:
        return 1.0
    return 10 ** rng.uniform(-9, -2) if "tiny ν" in kinds else rng.uniform(0.05, 0.95)


def _targets(
    rng: np.random.Generator, kinds: list[str], data: Data
) -> tuple[np.ndarray, float, float]:
    """Return a regression's targets, its ε, and the unit that both are in."""
    standardised = (data.X - data.X.mean(axis=0)) / np.maximum(data.X.std(axis=0), 1e-300)
    trend = standardised @ rng.normal(size=data.X.shape[1]) / math.sqrt(data.X.shape[1])
    noise = rng.choice([0.0, 0.1, 1.0]) * rng.normal(size=len(trend))
    # The labels carry their kinds over: opposite duplicates get different targets.
    targets = trend + data.y / 2 + noise
    epsilon, unit = 10 ** rng.uniform(-2, 0), 1.0
    if "grid" in kinds:  # many rows exactly on the tube's edge
        targets, epsilon = np.round(targets), 0.5
    if "ε = 0" in kinds:
        epsilon = 0.0
    if "tube holds every row" in kinds:
        epsilon = float(rng.choice([np.ptp(targets) / 2, np.ptp(targets), 2 * abs(targets).max()]))
    if "constant targets" in kinds:
        targets = np.full(len(targets), rng.choice([0.0, 0.1, 1e-8, 1e8]))
        epsilon *= rng.integers(2)
    if "tiny targets" in kinds or "targets nearly constant" in kinds:
        unit = 1e-8
    if "huge targets" in kinds:
        unit = 1e8
    targets, epsilon = unit * targets, unit * epsilon
    if "targets far from 0" in kinds:
        targets += rng.choice([-1e8, 1e8])
    if "targets nearly constant" in kinds:
        targets += rng.choice([1e-8, 1.0])
    return targets, epsilon, unit
