"""What the search's shortcuts do not recognise takes the general way, with the same result."""

import threading
import time

import joblib
import numpy as np
import pytest
from sklearn import model_selection
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import qpsvm
from qpsvm import SVC, GridSearchCV
from tests.helpers import blobs

X, Y = blobs(90, apart=0.4)


class Cautious(SVC):
    def predict(self, X):
        return self.classes_[(self.decision_function(X) > -0.8).astype(int)]


class Contrary(qpsvm.SVR):
    def score(self, X, y):
        return -super().score(X, y)


class OtherPipeline(Pipeline):
    """As imbalanced-learn's does, it trains on other rows than it is given."""

    def fit(self, X, y):
        return super().fit(X[::3], y[::3])


SCALED_SVR = Pipeline([("s", StandardScaler()), ("m", qpsvm.SVR())])
TEXTS = [f"{'good' if label > 0 else 'bad'} word{i}" for i, label in enumerate(Y)]


@pytest.mark.parametrize(
    ("estimator", "grid", "rows"),
    [
        (Cautious(), {"C": [0.1, 10]}, X),
        (Contrary(), {"C": [0.1, 10]}, X),
        (SCALED_SVR, {"m": [qpsvm.SVR(), SVC(), Cautious()]}, X),
        (OtherPipeline(SCALED_SVR.steps), {"m__C": [0.1, 10]}, X),
        (
            make_pipeline(TfidfVectorizer(), qpsvm.LinearSVC()),
            {"tfidfvectorizer__max_df": [1, 1.0]},
            TEXTS,
        ),
    ],
    ids=["own predict", "own score", "mixed tasks", "own pipeline", "1 and 1.0"],
)
def test_the_scores_are_scikit_learns(estimator, grid, rows):
    ours, theirs = (
        library.GridSearchCV(estimator, grid, cv=3).fit(rows, Y).cv_results_
        for library in (qpsvm, model_selection)
    )
    assert ours["mean_test_score"] == pytest.approx(theirs["mean_test_score"], abs=1e-6)
    assert len(set(ours["mean_test_score"])) > 1 and set(ours["status"]) == {"optimal"}


def test_every_fit_starts_from_the_same_random_state():
    estimator = SVC(probability=True, random_state=np.random.RandomState(0))
    ours, theirs = (
        library.GridSearchCV(estimator, {"C": [1, 9]}, cv=2, scoring="neg_log_loss").fit(X, Y)
        for library in (qpsvm, model_selection)
    )
    assert ours.cv_results_["mean_test_score"] == pytest.approx(
        theirs.cv_results_["mean_test_score"], abs=1e-6
    )


class FirstCellOnly(GridSearchCV):
    def _run_search(self, evaluate_candidates):
        evaluate_candidates([{"C": 1}])


def test_a_search_with_its_own_order_of_cells_keeps_it_and_refuses_a_limit():
    search = FirstCellOnly(SVC(), {"C": [1, 9]}, cv=2)
    assert search.fit(X, Y).cv_results_["params"] == [{"C": 1}] and search.tied_ is None
    with pytest.raises(ValueError, match="has no time_limit"):
        search.set_params(time_limit=9).fit(X, Y)


def test_callbacks_are_called():
    pytest.importorskip("sklearn.callback")
    tasks = []

    class Recorder:
        def setup(self, estimator, context):
            pass

        teardown = on_fit_task_begin = setup

        def on_fit_task_end(self, estimator, context):
            tasks.append(context.task_name)

    GridSearchCV(SVC(), {"C": [1, 9]}, cv=2).set_callbacks(Recorder()).fit(X, Y)
    assert tasks.count("candidate-split-evaluation") == 4


def test_one_job_in_joblibs_settings_means_one_thread():
    threads = set()

    def score(fitted, X, y):
        threads.add(threading.current_thread())
        return 0.0

    with joblib.parallel_config(n_jobs=1):
        GridSearchCV(SVC(), {"gamma": [1, 2]}, scoring=score, refit=False).fit(*blobs(300))
    assert threads == {threading.current_thread()}


@pytest.mark.parametrize("verbose", [1, 2, 3])
def test_verbose_prints_scikit_learns_lines(verbose, capsys):
    printed = []
    for library in (qpsvm, model_selection):
        library.GridSearchCV(SVC(), {"C": [1, 9]}, cv=2, verbose=verbose).fit(X, Y)
        printed.append(sorted(line[:74] for line in capsys.readouterr().out.splitlines()))
    assert printed[0] == printed[1] != []


def test_the_time_limit_holds_for_any_pipeline_and_reaches_its_solver(monkeypatch):
    now, limits, execute = [0.0], [], qpsvm.fit.train.execute

    def slow_solve(problem, solver, run, *more, **settings):
        limits.append(run.time_limit)
        now[0] += 1000
        return execute(problem, solver, run, *more, **settings)

    monkeypatch.setattr(time, "time", lambda: now[0])
    monkeypatch.setattr("qpsvm.fit.train.execute", slow_solve)
    search = GridSearchCV(
        OtherPipeline(SCALED_SVR.steps), {"m__C": [1, 2, 3]}, cv=2, time_limit=2500, refit=False
    )
    with pytest.warns(UserWarning, match="left 2 of 3 cells unfinished"):
        search.fit(X, Y)
    assert limits == [2500, 1500, 500]


def fails_at_a_large_c(fitted, X, y):
    return 1 / (fitted.C < 1)


@pytest.mark.filterwarnings("ignore:One or more of the")
@pytest.mark.parametrize("estimator", [SVC(), Cautious()])
def test_a_scorer_that_fails_leaves_the_other_scores(estimator):
    scoring = {"right": "accuracy", "odd": fails_at_a_large_c}
    search = GridSearchCV(estimator, {"C": [0.01, 9]}, cv=2, scoring=scoring, refit="right")
    with pytest.warns(UserWarning, match="Scoring failed"):
        results = search.fit(X, Y).cv_results_
    assert search.best_params_ == {"C": 9} and set(results["status"]) == {"optimal"}
    assert np.isnan(results["mean_test_odd"]).tolist() == [False, True]


def test_scores_that_are_no_numbers_are_warned_of():
    with pytest.warns(UserWarning, match="non-finite"):
        GridSearchCV(SVC(), {"C": [1]}, cv=2, scoring=lambda *_: np.nan).fit(X, Y)


class WithSteps(DummyClassifier):
    def __init__(self, steps=1):
        super().__init__()
        self.steps = steps


def test_steps_do_not_make_an_estimator_a_pipeline():
    assert GridSearchCV(WithSteps(), {"steps": [1, 2]}).fit(X, Y).best_score_ == 0.5
