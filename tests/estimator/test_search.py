"""`GridSearchCV`, against scikit-learn's own search over separate certified fits."""

import pickle
import signal
import threading
import time
import tracemalloc
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, model_selection
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.gaussian_process import kernels
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import qpsvm
from qpsvm import SVC, GridSearchCV
from tests.helpers import blobs

X, Y = (part[::2] for part in datasets.load_iris(return_X_y=True))
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(Y))
GRID = {"C": [30, 0.5, 4], "gamma": [0.1, 1.0]}


def assert_same_as_separate_fits(estimator, grid, X, y, fit=None, **options):
    options = {"cv": 3} | options
    ours = GridSearchCV(estimator, grid, **options).fit(X, y, **fit or {})
    theirs = model_selection.GridSearchCV(estimator, grid, **options).fit(X, y, **fit or {})
    for key, values in theirs.cv_results_.items():
        if key.startswith(("split", "mean_t", "std_t")):
            np.testing.assert_allclose(ours.cv_results_[key], values, atol=1e-6, err_msg=key)
    assert theirs.cv_results_.keys() <= ours.cv_results_.keys()
    assert {name for name in vars(theirs) if name.endswith("_") and name[0] != "_"} <= vars(
        ours
    ).keys()
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)
    assert (ours.cv_results_["worst_certificate"] <= 1e-8).all()
    return ours


@pytest.mark.parametrize("is_scaled", [False, True])
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVC(class_weight="balanced"), GRID),
        (SVC(multi_class="ovr"), GRID),
        (SVC(), [{"kernel": ["linear", "poly"], "C": [0.3, 3]}, {"squared": [True], "C": [1, 9]}]),
        (qpsvm.NuSVC(), {"nu": [0.2, 0.5], "gamma": ["scale", 0.5]}),
        (qpsvm.SVR(), {"C": [1, 10], "epsilon": [0.05, 0.2], "gamma": [0.3]}),
        (qpsvm.NuSVR(), {"C": [1, 10], "nu": [0.3, 0.6]}),
        (qpsvm.LinearSVC(), {"C": [0.1, 10], "multi_class": ["ovr", "crammer_singer"]}),
        (qpsvm.LinearSVR(), {"C": [0.1, 10]}),
    ],
)
def test_every_cell_scores_as_a_separate_fit_does(estimator, grid, is_scaled):
    fit = {"sample_weight": WEIGHTS}
    if is_scaled:
        estimator, fit = (
            Pipeline([("scale", StandardScaler()), ("svm", estimator)]),
            {"svm__sample_weight": WEIGHTS},
        )
        grid = [{f"svm__{k}": v for k, v in part.items()} for part in np.ravel(grid)]
    folds = model_selection.KFold(3, shuffle=True, random_state=0)
    assert_same_as_separate_fits(estimator, grid, X, Y, fit, cv=folds, return_train_score=True)


def test_larger_problems_in_chains_of_c_score_as_separate_fits_do():
    assert_same_as_separate_fits(SVC(), {"C": [0.1, 3, 1000], "gamma": [0.01, 1]}, *blobs(900, 4))


def test_any_scorer_splitter_and_groups():
    scoring = {"loss": "neg_log_loss", "vectors": lambda fitted, X, y: -fitted.n_support_.sum()}
    options = {"cv": model_selection.GroupKFold(2), "scoring": scoring, "refit": "loss"}
    fit = {"groups": np.arange(len(Y)) % 4}
    search = assert_same_as_separate_fits(
        SVC(probability=True), {"C": [1, 9]}, X, Y, fit, **options
    )
    assert search.tied_ is None
    assert search.predict_proba(X).shape == (len(Y), 3)


def test_one_class_takes_a_scorer_with_no_labels():
    def score(fitted, X):
        return fitted.decision_function(X).mean()

    assert_same_as_separate_fits(qpsvm.OneClassSVM(), {"nu": [0.1, 0.5]}, X, None, scoring=score)


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_matrix, np.ndarray.tolist])
def test_any_table(form):
    assert_same_as_separate_fits(SVC(), GRID, form(X), Y.tolist())


def test_a_precomputed_kernel_is_cut_on_both_sides():
    assert_same_as_separate_fits(SVC(kernel="precomputed"), {"C": [0.3, 9]}, qpsvm.RBF(1)(X), Y)


def test_cells_that_differ_in_a_kernels_own_parameter_do_not_share_its_matrix():
    grid = {"kernel__length_scale": [0.02, 2.0], "C": [1, 10]}
    assert_same_as_separate_fits(SVC(kernel=kernels.RBF()), grid, X, Y)


def test_the_hard_margin_is_no_edge_of_the_grid():
    search = GridSearchCV(SVC(gamma=0.1), {"C": [1e-4, 1e-3, np.inf]}, cv=3).fit(X, Y)
    assert (search.best_params_, search.edges_) == ({"C": np.inf}, [])


def test_a_search_of_another_estimator_keeps_no_earlier_proof():
    search = GridSearchCV(SVC(), {"C": [0.01, 1]}, cv=3).fit(X, Y)
    assert search.tied_ == []
    assert search.set_params(estimator=LogisticRegression(max_iter=999)).fit(X, Y).tied_ is None


def test_the_grid_may_change_any_step():
    pipeline = Pipeline([("first", PCA()), ("svm", SVC())])
    grid = [
        {"first__n_components": [1, 3], "svm__C": [1, 9]},
        {"first": ["passthrough"], "svm": [qpsvm.NuSVC()]},
    ]
    assert_same_as_separate_fits(pipeline, grid, X, Y)


class Spy(TransformerMixin, BaseEstimator):
    fitted_on = []  # noqa: RUF012

    def fit(self, X, y=None):
        self.fitted_on.append(frozenset(X[:, 0]))
        return self

    def transform(self, X):
        return X[:, 1:]


def test_no_held_out_row_reaches_a_scaler_and_each_is_fitted_once(monkeypatch):
    monkeypatch.setattr(Spy, "fitted_on", [])
    numbered, folds = np.column_stack([np.arange(len(Y)), X]), model_selection.StratifiedKFold(3)
    grid = {f"svc__{name}": values for name, values in GRID.items()}
    GridSearchCV(make_pipeline(Spy(), SVC()), grid, cv=folds, refit=False).fit(numbered, Y)
    assert Spy.fitted_on == [frozenset(training) for training, _ in folds.split(X, Y)]


@pytest.mark.parametrize("gamma", ["scale", 0.5])
def test_no_held_out_row_reaches_a_model(gamma):
    def fingerprint(fitted, X, y):
        return fitted.intercept_.sum() + abs(fitted.dual_coef_).sum()

    folds, wild = list(model_selection.StratifiedKFold(3).split(X, Y)), X.copy()
    wild[folds[0][1]] *= 50
    search = GridSearchCV(SVC(gamma=gamma), {"C": [1, 9]}, cv=folds, scoring=fingerprint)
    first, second = (
        clone(search).fit(rows, Y).cv_results_["split0_test_score"] for rows in (X, wild)
    )
    np.testing.assert_allclose(first, second, rtol=1e-12)


def test_folds_and_costs_share_one_kernel_matrix_for_each_gamma(monkeypatch):
    from qpsvm.kernels.stored import CachedGram

    sizes, store_all = [], CachedGram.store_all
    monkeypatch.setattr(
        CachedGram, "store_all", lambda self: (sizes.append(self.shape[0]), store_all(self))
    )
    monkeypatch.setattr("qpsvm.fit.train.execute", None)
    GridSearchCV(SVC(), GRID, refit=False).fit(X, Y)
    assert sizes == [len(Y)] * 2


@pytest.mark.parametrize(
    "estimator", [SVC, qpsvm.NuSVC, qpsvm.SVR, qpsvm.NuSVR, partial(SVC, squared=True)]
)
@pytest.mark.parametrize("solver", ["auto", "interior-point"])
def test_a_loose_fits_range_holds_the_exact_optimums_score(estimator, solver):
    rows, y = blobs(90, 2, apart=0.4)
    y = y + (rows[:, 1] > 1)
    grid = {"nu": [0.1, 0.13]} if estimator is qpsvm.NuSVC else {"C": [0.5, 20]}
    exact = GridSearchCV(estimator(), grid, cv=3).fit(rows, y).cv_results_
    loose = GridSearchCV(estimator(solver=solver, max_iter=4), grid, cv=3, refit=False)
    with pytest.warns(qpsvm.NotCertifiedWarning):
        ranges = loose.fit(rows, y).cv_results_
    assert (ranges["lowest_test_score"] <= exact["mean_test_score"] + 1e-12).all()
    assert (exact["mean_test_score"] <= ranges["highest_test_score"] + 1e-12).all()
    assert (ranges["lowest_test_score"] < ranges["highest_test_score"]).any()
    assert (exact["highest_test_score"] - exact["lowest_test_score"]).min() < 0.01


def test_it_says_whether_the_winner_is_proven_and_on_an_edge():
    proven = GridSearchCV(SVC(), {"C": [0.1, 0.2, 10]}).fit(X, Y)
    assert (proven.best_params_, proven.tied_, proven.edges_) == ({"C": 10}, [], ["C"])
    tied = GridSearchCV(SVC(kernel="linear"), {"C": [1e-3, 100, 1000, 10]}).fit(X[Y < 2], Y[Y < 2])
    assert {tied.best_index_, *tied.tied_} >= {1, 2, 3}


def test_a_cell_with_no_model_is_recorded():
    grid = {"C": [1, np.inf, -1]}
    with pytest.warns(FitFailedWarning, match="have no model"):
        search = GridSearchCV(SVC(kernel="linear"), grid, cv=2).fit(*blobs(60))
    assert search.cv_results_["status"].tolist() == ["optimal", "no_model", "no_model"]
    assert (search.best_params_, search.tied_) == ({"C": 1}, [])
    with pytest.raises(qpsvm.NotSeparableError):
        GridSearchCV(SVC(kernel="linear"), {"C": [1, np.inf]}, error_score="raise").fit(*blobs(60))


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"C": []}, {}, "non-empty"),
        ([], {}, "no cells"),
        ({"gama": [1]}, {}, "Invalid parameter 'gama'"),
        ({"C": [-1, 0]}, {}, "all 10 fits failed. The first: C must be"),
        ({"C": [1]}, {"cv": 30}, "n_splits=30"),
        ({"C": [1]}, {"time_limit": 0}, "time_limit"),
    ],
)
def test_a_mistake_gets_a_clear_answer(grid, options, message):
    with pytest.raises(ValueError, match=message):
        GridSearchCV(SVC(), grid, **options).fit(X, Y)


def test_a_class_with_fewer_rows_than_folds_is_warned_of():
    y = np.where(np.arange(len(Y)) == 0, 7, Y)
    with pytest.warns(UserWarning, match="least populated class"):
        assert_same_as_separate_fits(SVC(), GRID, X, y)


def test_a_time_limit_returns_what_is_finished(monkeypatch):
    now = [0.0]

    def score(fitted, X, y):
        now[0] += 1000
        return 1.0

    monkeypatch.setattr(time, "time", lambda: now[0])
    search = GridSearchCV(
        SVC(), {"gamma": [1, 2, 3]}, cv=2, scoring=score, n_jobs=1, time_limit=2500
    )
    with pytest.warns(UserWarning, match="left 2 of 3 cells unfinished"):
        assert search.fit(X, Y).cv_results_["status"].tolist() == ["optimal", *["time_limit"] * 2]
    with pytest.raises(TimeoutError):
        search.set_params(time_limit=500).fit(X, Y)


def test_ctrl_c_ends_the_search():
    calls = []

    def score(fitted, X, y):
        calls.append(1)
        if len(calls) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return 0.0

    if not hasattr(signal, "pthread_kill"):
        pytest.skip("needs POSIX signals")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.raises(KeyboardInterrupt):
        GridSearchCV(SVC(), {"gamma": np.linspace(1, 2, 300)}, scoring=score).fit(*blobs(300))
    assert len(calls) < 500


def test_memory_stays_under_the_limit_whatever_the_grid():
    rows, y = blobs(900, 4, apart=1.5)
    search = GridSearchCV(SVC(), {"C": [1, 4], "gamma": [0.1]}, cv=2, refit=False, memory_limit=4e7)
    search.fit(rows, y)
    tracemalloc.start()
    search.set_params(param_grid={"C": [1, 4], "gamma": np.linspace(0.1, 1, 12)}).fit(rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e7 < 12 * 8 * 900**2


def test_any_other_estimator_is_fitted_separately_and_not_called_optimal():
    search = GridSearchCV(LogisticRegression(max_iter=999), {"C": [1, 9]}).fit(X, Y)
    assert "worst_certificate" not in search.cv_results_
    assert search.score(X, Y) > 0.9 and set(search.cv_results_["status"]) == {"no_certificate"}


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_scores():
    distributed = pytest.importorskip("distributed")
    shape = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**shape) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config("dask"):
            there = GridSearchCV(SVC(), GRID).fit(X, Y)
        assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    here = GridSearchCV(SVC(), GRID).fit(X, Y)
    assert (
        there.cv_results_["mean_test_score"].tolist()
        == here.cv_results_["mean_test_score"].tolist()
    )


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize(
    "scaler", [StandardScaler(), StandardScaler(with_mean=False), MinMaxScaler(), "passthrough"]
)
def test_a_saved_search_predicts_the_same(scaler, multi_class, tmp_path):
    frame = pd.DataFrame(np.column_stack([X, np.ones(len(X))]), columns=list("abcde"))
    pipeline = Pipeline([("scale", scaler), ("svm", SVC(multi_class=multi_class))])
    search = GridSearchCV(pipeline, {"svm__C": [1, 9]}, cv=2).fit(frame, Y)
    qpsvm.save(pickle.loads(pickle.dumps(search)), tmp_path / "model.json")
    values = qpsvm.load(tmp_path / "model.json").decision_function((frame + 0.3)[list("edcba")])
    np.testing.assert_allclose(values, search.decision_function(frame + 0.3), atol=1e-9)


def test_save_refuses_a_step_that_no_model_file_holds(tmp_path):
    with pytest.raises(ValueError, match="PCA"):
        qpsvm.save(make_pipeline(PCA(), SVC()).fit(X, Y), tmp_path / "model.json")


def test_one_against_the_rest_is_scikit_learns():
    from sklearn import multiclass, svm

    ours, theirs = (
        SVC(multi_class="ovr").fit(X, Y),
        multiclass.OneVsRestClassifier(svm.SVC(tol=1e-9)).fit(X, Y),
    )
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)
    K = qpsvm.RBF(1 / 4 / X.var())(X, ours.support_vectors_)
    np.testing.assert_allclose(
        K @ ours.dual_coef_.T + ours.intercept_, ours.decision_function(X), atol=1e-9
    )
