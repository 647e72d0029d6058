"""An accuracy study of the author's own estimator, with their own score."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import qpsvm
from qpsvm import experiment
from qpsvm.studies.results import Results
from tests.helpers import blobs
from tests.io.test_categories import people

pytestmark = [
    pytest.mark.usefixtures("shared_worker"),
    pytest.mark.filterwarnings("ignore:.*indicator"),
]
MINE = """
import numpy as np, qpsvm
from sklearn.linear_model import LogisticRegression
def parity(X, y, attributes):
    men = attributes == "male"
    return [qpsvm.WeightConstraint(X[men].mean(0) - X[~men].mean(0), low=0, high=0)]
def fair(): return qpsvm.SVC(kernel="linear", constraints=parity)
def logistic(): return LogisticRegression(max_iter=999)
def gap(model, X, y, attributes):
    f, men = model.decision_function(X), attributes == "male"
    return abs(f[men].mean() - f[~men].mean())
"""
SPEC = """
scores = ["balanced-accuracy", "f1", "mine:gap"]
problems = [{ data = "t.csv", test = "t.csv", attributes = "sex", ignore = "port" }]
models = [
    { label = "plain", C = [0.1, 1], cv = 3 },
    { label = "fair", estimator = "mine:fair", grid = { C = [0.1, 1] }, cv = 3 },
    { label = "logistic", estimator = "mine:logistic", grid = { C = [0.001, 1] }, cv = 3 },
]
"""


@pytest.fixture
def spec(tmp_path):
    people(gaps=False).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "s.toml").write_text(SPEC)
    return tmp_path / "s.toml"


def test_it_is_scored_as_by_hand_and_verifies_from_its_bundle(spec, tmp_path):
    rows = experiment.run(spec, tmp_path / "out")
    assert rows.status.tolist() == ["optimal", "optimal", "no_certificate"]
    plain, fair, logistic = Results.read(tmp_path / "out").records
    assert fair["scores"]["mine:gap"] < 1e-6 < 0.5 < plain["scores"]["mine:gap"]
    assert plain["tied"] is not None  # the winner's proof covers balanced accuracy

    X, y = qpsvm.load_data(tmp_path / "t.csv", ignore="port")
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    peer = GridSearchCV(LogisticRegression(max_iter=999), {"C": [0.001, 1]}, cv=folds)
    peer.set_params(scoring="balanced_accuracy").fit(X, y)
    assert logistic["chosen"] == peer.best_params_
    assert [logistic["cross_validated"], logistic["score"]] == pytest.approx(
        [peer.best_score_, peer.score(X, y)]
    )

    experiment.bundle(tmp_path / "out", tmp_path / "b.zip")
    zipfile.ZipFile(tmp_path / "b.zip").extractall(tmp_path / "copy")
    assert not experiment.verify(tmp_path / "copy/results").ok  # its code did not run
    assert experiment.verify(tmp_path / "copy/results", run_code=True).ok


def test_only_a_change_of_the_code_runs_it_again(spec, tmp_path):
    first = experiment.run(spec, tmp_path / "out").seconds.tolist()
    assert experiment.run(spec, tmp_path / "out").seconds.tolist() == first
    (tmp_path / "mine.py").write_text(MINE.replace("LogisticRegression(max_iter=999)", "1 / 0"))
    rows = experiment.run(spec, tmp_path / "out")
    assert rows.status.tolist() == ["optimal", "optimal", "no_model"]
    assert "division by zero" in rows.message[2]
    assert "division by zero" in (tmp_path / "out/report/tables.md").read_text("utf-8")


@pytest.mark.slow
def test_a_dask_cluster_gets_the_code(spec, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = experiment.run(spec, tmp_path / "local")
    with distributed.LocalCluster(1, threads_per_worker=1, dashboard_address=None) as cluster:
        rows = experiment.run(spec, tmp_path / "out", scheduler=cluster.scheduler_address)
    assert rows.score.tolist() == local.score.tolist()


@pytest.mark.filterwarnings("ignore::qpsvm.NotCertifiedWarning")
def test_a_rough_fits_range_holds_the_exact_balanced_accuracy():
    X, y = blobs(150, 2, apart=1)
    y = np.where(np.arange(150) % 4, y, y[0])
    rough, exact = (
        qpsvm.GridSearchCV(qpsvm.SVC(**settings), {"C": [0.5, 30]}, scoring="balanced_accuracy")
        .fit(X, y)
        .cv_results_
        for settings in ({"max_iter": 20, "solver": "smo"}, {})
    )
    peer = GridSearchCV(qpsvm.SVC(), {"C": [0.5, 30]}, scoring="balanced_accuracy").fit(X, y)
    truth = peer.cv_results_["mean_test_score"]
    np.testing.assert_allclose(exact["lowest_test_score"], truth)
    assert (rough["lowest_test_score"] < truth).all() and (
        truth < rough["highest_test_score"]
    ).all()


@pytest.mark.parametrize("first", ["f1", "mine:found"])
def test_the_users_code_gets_the_files_labels_whichever_is_positive(spec, tmp_path, first):
    table = people(gaps=False).replace({"label": {0: "no", 1: "yes"}})
    table.to_csv(tmp_path / "t.csv", index=False)
    found = "def found(model, X, y, _): return np.mean(model.predict(X)[y == 'no'] == 'no')"
    named = (
        "def named(m, X, y, _): return np.mean(m.classes_[1 * (m.decision_function(X) > 0)] == y)"
    )
    (tmp_path / "mine.py").write_text(f"{MINE}{found}\n{named}\n")
    scores = list(dict.fromkeys([first, "f1", "auc", "mine:found", "mine:named"]))
    spec.write_text(
        f'scores = {scores}\nproblems = [{{ data = "t.csv", test = "t.csv", positive = "no" }}]\n'
        'models = [{ C = 1 }, { estimator = "mine:logistic", grid = { tol = [1e-4] } }]'
    )
    experiment.run(spec, tmp_path / "out")
    rows = pd.read_csv(tmp_path / "out/report/results.csv").rename(columns={"score": first})
    X, y = qpsvm.load_data(tmp_path / "t.csv")
    for row, peer in enumerate([qpsvm.SVC(kernel="linear"), LogisticRegression(max_iter=999)]):
        predicted = peer.fit(X, y).predict(X)
        expected = {"f1": f1_score(y, predicted, pos_label="no"), "mine:named": peer.score(X, y)}
        expected["auc"] = roc_auc_score(y, peer.decision_function(X))
        expected["mine:found"] = recall_score(y, predicted, pos_label="no")
        assert rows.loc[row, list(expected)].to_dict() == pytest.approx(expected)
    assert rows["chosen tol"][1] == 1e-4
