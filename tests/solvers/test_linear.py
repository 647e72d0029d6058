"""Coordinate ascent, screening, and sparse rows far wider than their non-zeros."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import qpsvm
from experiments.robustness.oracle import Oracle
from tests.helpers import HERE, blobs, every_machine, machine, peak_bytes


@every_machine
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_coordinate_ascent_alone_reaches_the_exact_optimum(name, store):
    problem = machine(name, 16, 40)
    problem = problem.replace(X=store(problem.X * (abs(problem.X) > 1.2)))
    solution = qpsvm.solve(problem, "coordinate", polish=False)
    assert solution.stats.solver == "coordinate"
    assert solution.objective == pytest.approx(float(Oracle(problem).optimum().objective), rel=1e-8)


def test_coordinate_ascent_needs_features_and_keeps_limits():
    with pytest.raises(ValueError, match="linear kernel"):
        qpsvm.solve(qpsvm.Problem(*blobs(), kernel=qpsvm.RBF(1)), "coordinate")
    with pytest.warns(qpsvm.NotCertifiedWarning):
        assert qpsvm.solve(qpsvm.Problem(*blobs()), "coordinate", max_iter=5).stats.iterations == 5
    with pytest.raises(qpsvm.NotSeparableError):
        qpsvm.solve(qpsvm.Problem(*blobs(), C=np.inf), "coordinate")


@every_machine
@pytest.mark.parametrize("shape", [(5200, 20), (520, 320)])
def test_auto_on_tall_and_wide_rows_agrees_with_the_interior_point_method(name, shape):
    problem = machine(name, *shape)
    quick, whole = qpsvm.solve(problem), qpsvm.solve(problem, "interior-point")
    assert quick.stats.solver.startswith("coordinate")
    assert quick.objective == pytest.approx(whole.objective, rel=1e-8)


def test_auto_moves_on_when_unscaled_columns_stall_coordinate_ascent():
    X, y = blobs(5200, 20, apart=0.1)
    solution = qpsvm.solve(qpsvm.Problem(X * np.logspace(0, 5, 20), y))
    assert solution.stats.solver == "coordinate+interior-point"


def spread_out(X, width):
    X = sparse.csr_array(X)
    return sparse.csr_array(
        (X.data, X.indices * (width // X.shape[1]), X.indptr), (X.shape[0], width)
    )


@pytest.mark.parametrize(
    "kind", [qpsvm.SVC(kernel="linear"), qpsvm.SVC(gamma=0.3), qpsvm.LinearSVC()]
)
def test_cost_follows_the_non_zeros(kind):
    X, y = blobs(48, 8)[0], np.arange(48) % 4
    expected, wide = kind.fit(X, y).decision_function(X), spread_out(X, 2**26)
    kind.fit(spread_out(X, 2**13), y).predict(spread_out(X, 2**13))  # compiles, outside the count
    peak = peak_bytes(lambda: kind.fit(wide, y).decision_function(wide))
    assert kind.decision_function(wide) == pytest.approx(expected, abs=1e-6)
    assert (peak < 2**24, len(pickle.dumps(kind)) < 2**16) == (True, True)


def test_a_wide_w_keeps_its_shape_wherever_users_meet_it(tmp_path):
    X, y = blobs(20, 4)
    problem, narrow = qpsvm.Problem(spread_out(X, 8000), y), qpsvm.solve(qpsvm.Problem(X, y))
    solution, w = qpsvm.solve(problem, "interior-point"), np.zeros(8000)
    w[::2000] = narrow.w
    assert solution.w == pytest.approx(w)
    assert solution.raw.w == pytest.approx(w, abs=1e-6)
    assert qpsvm.SVC(kernel="linear").fit(problem.X, y).coef_[0] == pytest.approx(w)
    assert qpsvm.certify(problem, solution.alpha, w=w).passes()
    assert qpsvm.explain(problem, solution.alpha, w=w).certificate.passes()
    formulation = qpsvm.formulate(problem, form="primal")
    formulation.cvxpy.solve("CLARABEL")
    assert formulation.recover().w == pytest.approx(w, abs=1e-6)
    qpsvm.save(solution, tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 5000
    unseen = sparse.csr_array(np.random.default_rng(0).normal(size=(3, 8000)))
    for model in (solution, qpsvm.load(tmp_path / "model.json")):
        assert model.decision_function(unseen) == pytest.approx(unseen @ w + narrow.b)
    w[1] = 1e-2  # on a column that no row uses, which still counts in ‖w‖
    assert not qpsvm.certify(problem, solution.alpha, w=w).passes()


def test_hashed_features_cost_the_same_at_any_index():
    wide, narrow = (
        qpsvm.SVC(kernel="linear").fit(*qpsvm.load_data(HERE / f"cases/hashed_{name}.txt"))
        for name in ("wide", "narrow")
    )
    assert [c.primal for c in wide.certificates_] == pytest.approx(
        [c.primal for c in narrow.certificates_], rel=1e-12
    )
    assert len(pickle.dumps(wide)) < 2 * len(pickle.dumps(narrow))


def test_many_classes_vote_in_batches():
    X = np.random.default_rng(0).normal(size=(60, 2)) + 10 * (y := np.arange(60) // 3)[:, None]
    fitted, many = qpsvm.SVC(gamma=0.01).fit(X, y), np.tile(X, (1500, 1))
    fitted.predict(X)
    peak = peak_bytes(lambda: fitted.predict(many))
    assert (fitted.predict(many) == np.tile(y, 1500)).all()
    assert peak < 8 * len(many) * 190  # the size of all the pairs' decision values


def test_a_limit_that_suits_the_interior_point_method_still_certifies():
    assert qpsvm.solve(qpsvm.Problem(*blobs(5200, 20)), max_iter=100).status == "optimal"
