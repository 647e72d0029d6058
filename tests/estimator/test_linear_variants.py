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
