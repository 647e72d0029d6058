"""The published optima of changed machines: other losses, ℓ1, constraints and ranking."""

import csv

import numpy as np
import pytest

import qpsvm
from tests.helpers import public


def variant(number):
    """Return a row of optima-variants.csv as a problem, and its optimum."""
    with open(public("optima-variants.csv"), encoding="utf-8") as file:
        row = list(csv.DictReader(file))[number]
    X, y = qpsvm.load_data(public(row["file"]), machine=row["machine"].replace("rank", "svr"))
    X, y = X[: int(row["rows"])], y[: int(row["rows"])]
    X = X.toarray() if hasattr(X, "toarray") else X
    X = (X - X.mean(axis=0)) / X.std(axis=0) if row["standardize"] == "True" else X
    (n, d), bound, z = X.shape, float(row["bound"]), X[:, 1] > X[:, 1].mean()
    constraints = {
        "nonnegative": lambda: [qpsvm.WeightConstraint(np.eye(d), low=0)],
        "ordered": lambda: [qpsvm.WeightConstraint(np.diff(np.eye(d), axis=0), low=0)],
        "fair": lambda: [qpsvm.ValueConstraint(X, (z - z.mean()) / n, low=-bound, high=bound)],
        "floor": lambda: [qpsvm.ValueConstraint(X[:20], low=bound)],
    }.get(row["constraint"], list)()
    gamma, squared = float(row["gamma"]), row["squared"] == "True"
    given = {"kernel": qpsvm.RBF(gamma) if gamma else None, "intercept": row["intercept"] == "True"}
    if row["machine"] == "rank":
        pairs = (np.sign(np.diff(y))[:, None] * np.diff(np.eye(n), axis=0))[np.diff(y) != 0]
        terms = qpsvm.Terms(pairs, 1.0, cost=float(row["C"]), squared=squared)
        return qpsvm.CustomProblem(X, [terms], **given), float(row["optimum"])
    kind = qpsvm.Problem if row["machine"] == "svc" else qpsvm.RegressionProblem
    given |= {k: float(row[k]) for k in kind.parameter_names if row.get(k, "-")[0].isdigit()}
    return kind(X, y, squared=squared, constraints=constraints, **given), float(row["optimum"])


@pytest.mark.parametrize("number", range(26))
def test_auto_reaches_the_reference_optimum(number):
    problem, optimum = variant(number)
    assert qpsvm.solve(problem).objective == pytest.approx(optimum, rel=1e-8)
