"""Sweep problems with constraints, an ℓ1 penalty or custom terms, against a statement of their own.

python -m experiments.robustness.general [--medium]

Each claim is recomputed from the solution's public attributes in long double, which has 19 digits
on x86. Whether the constraints can hold is known from how they were drawn.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import qpsvm
from experiments.robustness import report
from experiments.robustness.claims import TOL, attempt, failure
from experiments.robustness.report import SOLVERS, Result

MACHINES = ["svc", "svr", "ranking", "svc-rbf", "svr-rbf", "ranking-rbf", "svc-l1", "svr-l1", "net"]
KINDS = (
    "plain", "redundant", "tight", "nearly infeasible", "infeasible", "badly scaled", "fair",
    "equal columns", "column scales", "hardly depends on b", "wide", "slope", "curvature",
)  # fmt: skip
DIFFERENCES = {"slope": [-1, 1], "curvature": [1, -2, 1]}
GAMMA, MOST_SECONDS = 0.3, 30
Long = np.longdouble
LONG_ROUNDING = 100 * np.finfo(Long).eps


class Rows(NamedTuple):
    """A function A·f(points), or with no points A·w."""

    A: Any
    points: Any


def make(seed: int, machine: str, medium: bool) -> tuple[str, Any]:
    """Return a kind and a problem. A linear model or a sum of bumps meets its constraints."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    n, d = int(rng.integers(1000, 4000) if medium else rng.integers(8, 40)), int(rng.integers(2, 7))
    is_rbf, l1_ratio = "rbf" in machine, 1.0 if "l1" in machine else 0.6 * (machine == "net")
    d = (300 if medium else 60) if kind == "wide" else d
    X = rng.normal(size=(n, d)) / (np.sqrt(d) if kind == "wide" else 1)
    y = X[:, 0] - X[:, 1] + 0.5 * rng.normal(size=n)
    if kind == "equal columns":
        X = np.column_stack([X, X[:, 0], -X[:, 1]])
    if kind == "column scales" and not is_rbf:
        X = X * 10.0 ** rng.uniform(-3, 3, d)
    given = {"kernel": qpsvm.RBF(GAMMA) if is_rbf else None, "intercept": rng.random() < 0.75}
    constraints = (
        [] if l1_ratio and kind in ("equal columns", "wide") else _drawn(rng, kind, X, is_rbf)
    )
    given |= {"l1_ratio": l1_ratio, "constraints": constraints}
    C, loss = (
        10.0 ** rng.uniform(-1.5, 1.5),
        [{}, {"squared": True}, {"huber": 0.5}][rng.integers(3)],
    )
    if "ranking" in machine:
        pairs = np.array([rng.choice(n, 2, replace=False) for _ in range(2 * n)])
        signs = np.sign(y[pairs[:, 0]] - y[pairs[:, 1]])[:, None] * [1, -1]
        A = sparse.csr_array((signs.ravel(), pairs.ravel(), np.arange(0, 4 * n + 1, 2)), (2 * n, n))
        return kind, qpsvm.CustomProblem(X, [qpsvm.Terms(A, 1.0, cost=C, **loss)], **given)
    given |= {"C": C, "sample_weight": np.append([1, 1], rng.integers(0, 3, n - 2))} | loss
    if "svr" in machine:
        return kind, qpsvm.RegressionProblem(X, y, epsilon=rng.choice([0, 0.2]), **given)
    return kind, qpsvm.Problem(X, np.append([1, -1], np.sign(y[2:])), **given)


def _drawn(rng: Any, kind: str, X: Any, is_rbf: bool) -> list[Any]:
    sizes = abs(X).mean(axis=0)
    w, points = rng.normal(size=X.shape[1]) / sizes, rng.normal(size=(4, X.shape[1])) * sizes
    if differences := DIFFERENCES.get(kind):  # along the first feature, over a step of any length
        order = len(differences) - 1
        step = 10 ** rng.uniform(-9 / order, 0) * sizes[0]
        points = np.vstack([points + k * step * np.eye(len(w))[0] for k in range(order + 1)])
    f = qpsvm.RBF(GAMMA)(points, X[:3]) @ [2, -2, 1] if is_rbf else points @ w
    if differences:
        A = np.kron(differences, np.eye(4)) / step**order
        return [qpsvm.ValueConstraint(points, A, low=A @ f - 0.01)]
    if kind == "fair":
        z = np.arange(len(X)) % 2 + (X[:, 0] > 0)
        return [qpsvm.ValueConstraint(X, (z - z.mean()) / len(X), low=-0.01, high=0.01)]
    A = rng.normal(size=(3, 4))
    if kind == "hardly depends on b":
        A += 1e-9 - A.mean(axis=1, keepdims=True)
    groups = [(partial(qpsvm.ValueConstraint, points), A, f)]
    if not is_rbf:
        groups.append((qpsvm.WeightConstraint, rng.normal(size=(2, len(w))) * sizes, w))
    constraints = []
    for constraint, A, values in groups:
        if kind == "redundant":
            A = np.vstack([A, A[0], 2 * A[1], A[0] + A[1]])
        if kind == "badly scaled":
            A = A * 10.0 ** rng.uniform(-8, 8, (len(A), 1))
        value, size = A @ values, abs(A) @ abs(values)
        room = size * {"tight": 0, "redundant": 0, "nearly infeasible": 1e-9}.get(kind, 0.1)
        high = np.where(np.arange(len(A)) % 3 == 2, np.inf, value + room)
        constraints.append(constraint(A, low=value - room, high=high))
    if kind == "infeasible":  # the sum of two rows must be above what each allows
        excess = 10.0 ** rng.uniform(-5, 0) * size[:2].sum()
        constraints.append(constraint(A[0] + A[1], low=high[:2].sum() + excess))
    return constraints


class Statement:
    """The problem's terms, and then its constraints, each as `Rows`."""

    def __init__(self, problem: Any) -> None:
        self.problem, self.is_rbf = problem, isinstance(problem.kernel, qpsvm.RBF)
        self.bounds = [Rows(c.A, getattr(c, "points", None)) for c in problem.constraints]

    def combined(self, parts: list[tuple[Rows, Any]]) -> tuple[Any, Any, Any, Any]:
        """Return Σ c·rows as points and their coefficients, as a vector, and as a factor of b."""
        d = self.problem.X.shape[1]
        points, coef, vector = [np.zeros((0, d))], [np.zeros(0, Long)], np.zeros(d, Long)
        for rows, c in parts:
            total = rows.A.astype(Long).T @ np.asarray(c, Long)
            if rows.points is None:
                vector += total
            else:
                points.append(rows.points)
                coef.append(total)
        Z, c = np.vstack(points).astype(Long), np.concatenate(coef)
        return Z[c != 0], c[c != 0], vector + c @ Z, c.sum() * self.problem.intercept

    def scores(self, Z: Any, coef: Any, w: Any, X: Any) -> Any:
        if not self.is_rbf:
            return np.asarray(X, Long) @ np.asarray(w, Long)
        return np.array([np.exp(-Long(GAMMA) * ((Z - x) ** 2).sum(axis=1)) @ coef for x in X])

    def lengths(self, rows: Rows) -> Any:
        """Return the length of each row's direction."""
        squares = []
        for c in np.eye(rows.A.shape[0]):
            Z, coef, v, _ = self.combined([(rows, c)])
            squares.append(coef @ self.scores(Z, coef, None, Z) if self.is_rbf else v @ v)
        return np.sqrt(np.abs(squares))

    def figures(self, solution: Any) -> tuple[float, float, float]:
        """Return P, D, and the worst miss of a constraint as a share of its row's size."""
        p, alpha = self.problem, np.asarray(solution.alpha, Long)
        if p.machine == "custom":
            (terms,) = p.terms
            own, beta, linear, costs = Rows(terms.A, p.X), alpha, alpha.sum(), terms.cost
            squared, huber = terms.squared, terms.huber
        else:
            own, costs, squared, huber = (
                Rows(sparse.eye_array(len(p.y)), p.X),
                p.costs,
                p.squared,
                p.huber,
            )
            beta, linear = alpha @ [1, -1] if alpha.ndim == 2 else alpha * p.y, alpha.sum()
            if p.machine == "svr":
                linear = beta @ p.y - p.epsilon * alpha.sum()
        prices = solution.multipliers
        Z, coef, v, imbalance = self.combined([(own, beta), *zip(self.bounds, prices, strict=True)])

        def values(rows: Rows) -> Any:
            if rows.points is None:
                return rows.A.astype(Long) @ solution.w
            return rows.A.astype(Long) @ (
                self.scores(Z, coef, solution.w, rows.points) + solution.b
            )

        f = values(own)
        if p.machine == "svr":
            slack = np.maximum(abs(p.y - f) - p.epsilon, 0)
        else:
            slack = np.maximum(1 - (f if p.machine == "custom" else p.y * f), 0)
        paid = slack**2 if squared else slack
        if huber:
            paid = np.where(slack < huber, slack**2 / 2 / huber, slack - huber / 2)
        by_row = alpha.reshape(len(costs), -1)[costs > 0]
        lower = linear - (0.25 if squared else huber / 2) * (by_row**2).sum(axis=1) @ (
            1 / costs[costs > 0]
        )
        is_feasible = by_row.min() >= 0 and (squared or (costs[costs > 0] >= by_row.T).all())
        is_feasible &= abs(imbalance) <= 1e-12 * (alpha.sum() + abs(coef).sum())

        share = p.l1_ratio
        if self.is_rbf:
            penalty = conjugate = coef @ self.scores(Z, coef, None, Z) / 2
        else:
            w = np.asarray(solution.w, Long)
            penalty = share * abs(w).sum() + (1 - share) * (w @ w) / 2
            conjugate = (np.maximum(abs(v) - share, 0) ** 2).sum() / 2 / (1 - share or np.inf)
            is_feasible &= share < 1 or abs(v).max() <= 1 + 1e-12
        miss = 0.0
        for constraint, rows, price in zip(p.constraints, self.bounds, prices, strict=True):
            lower += np.where(price > 0, constraint.low, constraint.high)[price != 0] @ price[
                price != 0
            ].astype(Long)
            value, ordinary = values(rows), np.ones(rows.A.shape[1]) * max(1, np.ptp(p.y))
            size = abs(rows.A) @ (
                ordinary / abs(p.X).mean(axis=0) if rows.points is None else ordinary
            )
            if rows.points is not None:  # the entries may cancel, so that no model moves it far
                longest_w = np.sqrt(2 * (penalty + costs @ paid))
                movement = self.lengths(rows) * longest_w + abs(rows.A.sum(axis=1)) * ordinary[0]
                size = np.minimum(size, movement + LONG_ROUNDING / TOL * size)
            miss = max(
                miss, (np.maximum(constraint.low - value, value - constraint.high) / size).max()
            )
        return (
            float(penalty + costs @ paid),
            float(lower - conjugate) if is_feasible else -np.inf,
            float(miss),
        )

    def is_proof(self, witness: Any) -> bool:
        """Return whether these weights add the constraints up to 0 ≥ something positive."""
        Z, coef, v, factor = self.combined(list(zip(self.bounds, witness, strict=True)))
        demand = sum(
            np.where(c > 0, constraint.low, constraint.high)[c != 0] @ c[c != 0]
            for constraint, c in zip(self.problem.constraints, witness, strict=True)
        )
        square = coef @ self.scores(Z, coef, None, Z) if self.is_rbf and len(Z) else v @ v
        return bool(np.sqrt(abs(square)) + abs(factor) < 1e-3 * demand)


def outcome_of(statement: Statement, answer: Any, is_infeasible: bool) -> tuple[str, str]:
    if isinstance(answer, qpsvm.InfeasibleError):
        holds = is_infeasible and statement.is_proof(answer.witness)
        return "refused" if holds else "false refusal", str(answer)
    if isinstance(answer, Exception):
        return failure(answer)
    (upper, lower, miss), claimed = statement.figures(answer), answer.certificate
    detail = f"P {upper:.12g}, D {lower:.12g}, miss {miss:.1g}; claimed {claimed}"
    if answer.status != "optimal":
        return "not certified", detail
    if is_infeasible or not (abs(upper - lower) <= 1.01 * TOL * upper and miss <= TOL):
        return "false optimal", detail
    # A kernel model's own coefficients are these, rounded.
    allowed = (claimed.rounding + 1e-11) * upper
    # A multiplier nets a row's two bounds, which can only raise D. A lower claim is still true.
    is_true = max(abs(claimed.primal - upper), claimed.dual - lower) <= allowed
    return "certified" if is_true else "false certificate", detail


def trial(
    seed: int,
    solvers: list[tuple[str, str]],
    machine: str,
    outliers: bool = False,
    medium: bool = False,
) -> list[Result]:
    kind, problem = make(seed, machine, medium)
    truth, results = "no model" if kind == "infeasible" else "attainable", []
    for solver, form in solvers:
        if solver == "smo" and problem.l1_ratio:  # it says that it cannot
            continue
        answer, seconds = attempt(problem, solver, form=form, time_limit=8)
        outcome, detail = outcome_of(Statement(problem), answer, kind == "infeasible")
        outcome = "overran" if seconds > MOST_SECONDS else outcome
        results.append(Result(seed, machine, kind, truth, solver, form, seconds, outcome, detail))
    return results


if __name__ == "__main__":
    parser = report.flags(__doc__, 234, list(dict(SOLVERS)), MACHINES)
    parser.add_argument("--medium", action="store_true", help="1,000 to 4,000 rows")
    arguments = parser.parse_args()
    report.run(partial(trial, medium=arguments.medium), arguments)
