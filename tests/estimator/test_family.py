"""The six estimators besides SVC, against scikit-learn's own and against its checks."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.utils.estimator_checks import parametrize_with_checks

import qpsvm
from qpsvm.numerics.arrays import dense
from tests.helpers import blobs

NAMES = ["NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"]
both_storages = pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])


def data_for(name, n_classes=2):
    rng = np.random.default_rng(n_classes)
    y = np.arange(60) % n_classes
    X = rng.normal(size=(60, 3)) + 1.5 * np.eye(3)[y] + 1
    if "SVR" in name:
        return X, 2 + X[:, 0] + rng.normal(size=60) / 2
    return X, np.array(list("cba"))[y]


# These weight the classes so unevenly that no solution has ν = 0.5.
UNEVEN_CHECKS = {
    "check_class_weight_classifiers": None,
    "check_sample_weight_equivalence_on_dense_data": 0.3,
    "check_sample_weight_equivalence_on_sparse_data": 0.3,
}


@parametrize_with_checks([getattr(qpsvm, name)() for name in NAMES])
def test_scikit_learns_checks(estimator, check):
    name = check.func.__name__
    if not (isinstance(estimator, qpsvm.NuSVC) and name in UNEVEN_CHECKS):
        check(estimator)
        return
    with pytest.raises(ValueError, match="too large for these classes"):
        check(estimator)
    if (smaller_nu := UNEVEN_CHECKS[name]) is not None:
        check(qpsvm.NuSVC(nu=smaller_nu))


@pytest.mark.parametrize("name", ["SVC", *NAMES])
def test_every_parameter_of_scikit_learn_is_there_with_its_default(name):
    ours, theirs = getattr(qpsvm, name)().get_params(), getattr(svm, name)().get_params()
    different = {key for key, value in theirs.items() if ours[key] != value}
    assert different <= {"tol", "probability"} | ({"max_iter"} if "Linear" in name else set())


@both_storages
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    ("name", "n_classes"),
    [("NuSVC", 2), ("NuSVC", 3), ("SVR", 2), ("NuSVR", 2), ("OneClassSVM", 2)],
)
def test_kernel_estimators_match_scikit_learn(name, n_classes, kernel, store):
    X, y = data_for(name, n_classes)
    options = {"kernel": kernel} | ({} if name == "SVR" else {"nu": 0.63})
    ours = getattr(qpsvm, name)(**options).fit(store(X), y)
    theirs = getattr(svm, name)(tol=1e-7, **options).fit(store(X), y)
    for attribute in [key for key in vars(theirs) if key.endswith("_") and key[0] != "_"]:
        mine, expected = dense(getattr(ours, attribute)), dense(getattr(theirs, attribute))
        assert np.shape(mine) == np.shape(expected), attribute
        if attribute == "classes_":
            assert mine.tolist() == expected.tolist()
        elif attribute != "n_iter_":
            assert mine == pytest.approx(expected, abs=2e-3), attribute
    assert ours.n_support_.tolist() == theirs.n_support_.tolist()
    if kernel == "linear":
        assert ours.coef_ == pytest.approx(dense(theirs.coef_), abs=2e-3)
    new = store(1.3 * X)
    for method in ("decision_function", "score_samples", "predict"):
        assert hasattr(ours, method) == hasattr(theirs, method)
        if hasattr(theirs, method):
            expected = getattr(theirs, method)(new).ravel().tolist()
            assert getattr(ours, method)(new).ravel().tolist() == pytest.approx(expected, abs=2e-3)
    assert all(certificate.passes(1e-8) for certificate in ours.certificates_)


@both_storages
@pytest.mark.parametrize(
    ("name", "n_classes", "options"),
    [
        ("LinearSVC", 2, {"class_weight": {"c": 3}}),
        ("LinearSVC", 3, {"class_weight": {"c": 3}, "intercept_scaling": 0.2}),
        ("LinearSVC", 3, {"class_weight": "balanced", "loss": "hinge", "C": 0.3}),
        ("LinearSVC", 2, {"fit_intercept": False}),
        ("LinearSVR", 2, {"intercept_scaling": 3}),
        ("LinearSVR", 2, {"loss": "squared_epsilon_insensitive", "epsilon": 0.3}),
    ],
)
def test_linear_estimators_solve_scikit_learns_problem(name, n_classes, options, store):
    (X, y), weights = data_for(name, n_classes), 1 + np.arange(60) % 4 / 2
    ours = getattr(qpsvm, name)(**options).fit(store(X), y, weights)
    theirs = getattr(svm, name)(tol=1e-9, max_iter=10**6, random_state=0, **options)
    theirs.fit(store(X), y, weights)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-5)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-5)
    assert ours.predict(X).tolist() == pytest.approx(theirs.predict(X).tolist(), abs=1e-4)
    if name == "LinearSVC":
        assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-4)
    assert all(certificate.passes(1e-8) for certificate in ours.certificates_)


@pytest.mark.parametrize("options", [{"penalty": "l0"}, {"multi_class": "ovo"}, {"loss": "log"}])
def test_other_linear_problems_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options.values()))):
        qpsvm.LinearSVC(**options).fit(*blobs())


def test_one_number_weights_every_row():
    expected = qpsvm.LinearSVC(C=2).fit(*blobs()).coef_
    assert qpsvm.LinearSVC().fit(*blobs(), sample_weight=2).coef_ == pytest.approx(expected)


def test_a_linear_iteration_is_a_pass_over_the_rows():
    with pytest.warns(qpsvm.NotCertifiedWarning):
        stopped = qpsvm.LinearSVC(max_iter=1, C=100, solver="smo").fit(*blobs())
    assert (stopped.n_iter_, stopped.fit_status_) == (1, 1)


@pytest.mark.parametrize("name", ["SVC", *NAMES])
def test_certify_takes_a_fitted_estimator(name):
    (X, y), kernel = data_for(name), qpsvm.RBF(0.5)
    wider = np.column_stack([X, np.ones(len(X))])
    problem = {
        "SVC": lambda: qpsvm.Problem(X, y, kernel=kernel),
        "NuSVC": lambda: qpsvm.NuProblem(X, y, kernel=kernel),
        "SVR": lambda: qpsvm.RegressionProblem(X, y, kernel=kernel),
        "NuSVR": lambda: qpsvm.NuRegressionProblem(X, y, kernel=kernel),
        "OneClassSVM": lambda: qpsvm.OneClassProblem(X, kernel=kernel),
        "LinearSVC": lambda: qpsvm.Problem(wider, y, squared=True, intercept=False),
        "LinearSVR": lambda: qpsvm.RegressionProblem(wider, y, epsilon=0, intercept=False),
    }[name]()
    fitted = getattr(qpsvm, name)(**({} if "Linear" in name else {"gamma": 0.5})).fit(X, y)
    assert qpsvm.certify(problem, fitted).passes(1e-8)
    other = problem.replace(**{problem.parameter_names[0]: 0.3})
    assert not qpsvm.certify(other, fitted).passes(1e-8)
    if "Linear" in name:
        with pytest.raises(ValueError, match="one more column, all 1"):
            qpsvm.certify(problem.replace(X=X), fitted)


@pytest.mark.parametrize("name", NAMES)
def test_a_warm_start_reuses_the_last_fit(name):
    X, y = data_for(name, 3)
    estimator = getattr(qpsvm, name)(warm_start=True, solver="smo")
    assert np.min(estimator.fit(X, y).n_iter_) > 0
    assert np.max(estimator.fit(X, y).n_iter_) == 0


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_estimator_predicts_the_same(name, tmp_path):
    X, y = data_for(name, 3)
    fitted = getattr(qpsvm, name)().fit(X, y)
    qpsvm.save(fitted, tmp_path / "model.json")
    loaded = qpsvm.load(tmp_path / "model.json")
    assert loaded.predict(2 * X).tolist() == pytest.approx(fitted.predict(2 * X).tolist())
    assert list(loaded.certificates) == fitted.certificates_


def test_a_large_nu_is_refused_with_the_limit_that_suits_every_pair():
    X, y = blobs(60)[0], np.repeat(["a", "b", "c"], [20, 30, 10])
    with pytest.raises(ValueError, match=r"classes b and c: .* at most 0\.5,"):
        qpsvm.NuSVC(nu=0.9).fit(X, y)
    assert qpsvm.NuSVC(nu=0.5).fit(X, y).fit_status_ == 0
