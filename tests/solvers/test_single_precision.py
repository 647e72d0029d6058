"""Early rounds update the scores in float32. The answer and its certificate must not show it."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import qpsvm
from qpsvm.solvers import stages
from qpsvm.solvers.decomposition.scores import Scores
from tests.helpers import blobs, every_machine, machine


def rows_of(kind):
    X, _ = blobs(300, 60)
    return {"dense": X, "far": X + 1e6, "sparse": sparse.csr_array(X * (abs(X) > 1.8))}[kind]


@pytest.mark.parametrize("kind", ["dense", "far", "sparse"])
def test_rough_scores_are_within_their_estimate_until_sharpened(kind):
    X, rows = rows_of(kind), np.arange(300)
    coef, table = np.random.default_rng(0).normal(size=300), X.toarray() if kind == "sparse" else X
    exact = np.exp(-0.02 * cdist(table, table, "sqeuclidean")) @ coef
    scores = Scores(qpsvm.RBF(0.02)._gram(X, X), np.zeros(300), np.ones(300, bool))
    scores.add(rows, rows, coef)
    assert 1e-9 < abs(scores.values - exact).max() < scores.rough_error < 1e-4
    scores.refine_to_float64(rows[:50], coef)
    scores.add(rows, rows, coef)
    np.testing.assert_allclose(scores.values[:50], 2 * exact[:50], rtol=0, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1e-44, 1e39, 1e200])
def test_coefficients_may_be_beyond_the_range_of_float32(unit):
    X, rows = rows_of("dense"), np.arange(300)
    coef = np.random.default_rng(0).normal(size=300)
    exact = np.exp(-0.02 * cdist(X, X, "sqeuclidean")) @ coef
    scores = Scores(qpsvm.RBF(0.02)._gram(X, X), np.zeros(300), np.ones(300, bool))
    scores.add(rows, rows, unit * coef)
    assert abs(scores.values / unit - exact).max() < scores.rough_error / unit < 1e-4


@pytest.mark.parametrize("wild", [1e4, 1e30, 1e300])
def test_rows_that_float32_cannot_hold_get_no_rough_kernel(wild):
    X, _ = blobs()
    X[0] = wild
    assert qpsvm.RBF(1)._gram(X, X).rough is None


@every_machine
def test_every_machine_reaches_the_same_optimum(name, monkeypatch):
    problem = machine(name, 3100, d=6, kernel=qpsvm.RBF(0.3))
    plain = qpsvm.solve(problem)
    monkeypatch.setattr(stages, "SINGLE_PRECISION_ROWS", 0)
    rough = qpsvm.solve(problem)
    assert vars(problem.data.gram)["rough"] is not None
    assert rough.status == plain.status == "optimal"
    assert rough.objective == pytest.approx(plain.objective, rel=2e-8)
