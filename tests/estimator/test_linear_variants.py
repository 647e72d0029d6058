"""LinearSVC's ℓ1 penalty and Crammer–Singer machine are scikit-learn's own problems."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_iris

import qpsvm
from qpsvm.certificate.crammer_singer import CrammerSinger
from qpsvm.solvers.linear import crammer_singer
from qpsvm.solvers.run import Run

X, Y = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    "settings", [{"penalty": "l1"}, {"multi_class": "crammer_singer"}], ids=str
)
@pytest.mark.parametrize("classes", [2, 3])
def test_the_weights_are_liblinears(settings, classes, tmp_path):
    rows, y = (X - X.mean(axis=0))[-50 * classes :], Y[-50 * classes :]
    settings = settings | {"C": 0.1, "class_weight": {1: 2.0}, "intercept_scaling": 2}
    ours = qpsvm.LinearSVC(**settings).fit(sparse.csr_array(rows), y)
    peer = svm.LinearSVC(**settings, tol=1e-9, max_iter=10**6, random_state=0).fit(rows, y)
    assert ours.coef_ == pytest.approx(peer.coef_, abs=1e-4)
    assert ours.intercept_ == pytest.approx(peer.intercept_, abs=1e-4)
    assert np.array_equal(ours.coef_ == 0, peer.coef_ == 0)
    qpsvm.save(ours, tmp_path / "model.json")
    assert np.array_equal(qpsvm.load(tmp_path / "model.json").predict(rows), peer.predict(rows))


@pytest.mark.parametrize("solve", [crammer_singer._interior_point, crammer_singer._row_ascent])
def test_each_crammer_singer_solver_reaches_the_reference_optimum(solve):
    problem = CrammerSinger(X, Y[:, None] == np.arange(3), np.ones(150))
    alpha, W = solve(problem, Run())
    certificate = problem.certify(alpha, W)
    assert certificate.passes() and certificate.primal == pytest.approx(22.450058067, rel=1e-8)
    for damaged in (problem.certify(0.999 * alpha, W), problem.certify(alpha, 1.001 * W)):
        assert not damaged.passes(1e-7) and damaged.dual < 22.45005807 < damaged.primal + 1e-8


def test_crammer_singer_warns_at_its_limit():
    wide = np.random.default_rng(0).normal(size=(30, 900)) + 3
    with pytest.warns(qpsvm.NotCertifiedWarning, match="iteration_limit"):
        fitted = qpsvm.LinearSVC(multi_class="crammer_singer", max_iter=1).fit(
            wide, np.arange(30) % 3
        )
    assert fitted.fit_status_ == 1


def with_opposed_rows(C, weight):
    """Two copies of a row with different labels, whose pulls on the weights cancel."""
    rows, y = ((X - X.mean(axis=0)) / X.std(axis=0))[np.r_[:150, 70, 70]], np.r_[Y, 1, 2]
    return CrammerSinger(rows, y[:, None] == np.arange(3), C * np.r_[np.ones(150), weight, weight])


@pytest.mark.parametrize(
    ("mild", "wild"), [((1, 1e3), (1, 1e8)), ((1e-6, 1), (1e-12, 1)), ((1e-6, 1), (1e-30, 1))]
)
def test_crammer_singer_keeps_its_weights_under_heavy_rows_or_a_tiny_c(mild, wild):
    weights = []
    for C, weight in (mild, wild):
        problem = with_opposed_rows(C, weight)
        alpha, W = crammer_singer.solve_crammer_singer(problem, Run())
        assert problem.certify(alpha, W).passes()
        weights.append(W / C)
    assert weights[1] == pytest.approx(weights[0], rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(("C", "weight"), [(1e-13, 1), (1, 1e13)])
def test_crammer_singer_refuses_wrong_weights_whose_gap_is_tiny(C, weight):
    problem = with_opposed_rows(C, weight)
    alpha = problem.costs[:, None] * ~problem.is_own / 2  # each row pulls against both others alike
    W = problem.X.T @ problem.coef(alpha)
    if weight > 1:  # the light rows do nothing, and the heavy ones pull against each other
        alpha = problem.costs[:, None] * np.r_[problem.is_own[:150], [[0, 0, 1], [0, 1, 0]]]
        W = 0 * W
    certificate = problem.certify(alpha, W)
    assert certificate.gap < 1e-9 and not certificate.passes(1e-3)
