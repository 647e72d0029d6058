"""Constraints that each fit builds from its own rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qpsvm
from qpsvm import SVC, SVR, GridSearchCV, ValueConstraint
from tests.helpers import blobs

X, Y = blobs(60)
X = 100 * X + 500
Z = X[:, 0] > 500


def fair(X, y, attributes):
    z = np.ravel(attributes)
    return [ValueConstraint(X, (z - z.mean()) / len(z), low=-0.01, high=0.01)]


@pytest.mark.parametrize("estimator", [SVC, SVR])
@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, pd.Series, pd.DataFrame])
def test_a_fair_model_behind_a_scaler_is_fair(estimator, form, tmp_path):
    model = make_pipeline(StandardScaler(), estimator(constraints=fair))
    model.fit(X, Y, **{f"{model.steps[-1][0]}__attributes": form(Z)})
    qpsvm.save(pickle.loads(pickle.dumps(model)), tmp_path / "model.json")
    saved = qpsvm.load(tmp_path / "model.json")
    assert np.mean((Z - Z.mean()) * saved.decision_function(X)) == pytest.approx(0.01)
    assert saved.parameters["constraints"] == 1


def test_a_search_scores_as_separate_fits_do():
    model = make_pipeline(StandardScaler(), SVC(constraints=fair))
    grid = {"svc__C": [1, 10], "svc__constraints": [(), fair]}
    ours, theirs = (
        library.GridSearchCV(model, grid, cv=3).fit(X, Y, svc__attributes=Z).cv_results_
        for library in (qpsvm, model_selection)
    )
    assert ours["mean_test_score"] == pytest.approx(theirs["mean_test_score"])
    assert ours["mean_test_score"][0] > ours["mean_test_score"][1]


def test_no_held_out_row_reaches_a_constraint():
    seen = []

    def spy(rows, y, numbers):
        assert np.array_equal(rows, X[numbers]) and np.array_equal(y, Y[numbers])
        seen.append(set(numbers))
        return []

    folds, every = model_selection.StratifiedKFold(3), np.arange(60)
    GridSearchCV(SVC(constraints=spy), {"C": [1, 9]}, cv=folds).fit(X, Y, attributes=every)
    assert seen == [*(set(training) for training, _ in folds.split(X, Y)), set(every)]
    seen.clear()
    SVC(constraints=spy, probability=True).fit(X, Y, every >= 10, attributes=every)
    assert sorted(map(len, seen)) == [40] * 5 + [50] and min(map(min, seen)) == 10


@pytest.mark.parametrize("wrapped", [lambda it: it, make_pipeline, OneVsRestClassifier])
def test_a_search_refuses_fixed_points_behind_a_scaler(wrapped):
    model = make_pipeline(StandardScaler(), wrapped(SVC(constraints=fair(X, Y, Z))))
    with pytest.raises(ValueError, match=r"skip StandardScaler.*lambda X, y, attributes"):
        GridSearchCV(wrapped(model), {}).fit(X, Y)
    assert GridSearchCV(model, {"standardscaler": ["passthrough"]}, cv=2).fit(X, Y).best_score_ > 0


@pytest.mark.parametrize(
    ("build", "attributes", "words"),
    [(fair, Z[:9], "an entry for each of 60 rows"), (lambda *_: None, None, "must be a list of")],
)
def test_a_mistake_is_named(build, attributes, words):
    with pytest.raises(ValueError, match=words):
        SVC(constraints=build).fit(X, Y, attributes=attributes)


def test_a_constraint_from_a_data_frame_goes_by_name():
    X, y = qpsvm.load_data("blobs:n=40,d=3")
    frame, point = pd.DataFrame(X, columns=[*"abc"]), pd.DataFrame({"c": [1], "b": 2, "a": 3})
    by_position = [
        qpsvm.WeightConstraint([0, 0, 1], high=0),
        qpsvm.ValueConstraint([[3, 2, 1]], high=1),
    ]
    by_name = [
        qpsvm.WeightConstraint(pd.Series({"c": 1}), high=0),
        qpsvm.ValueConstraint(point, high=1),
    ]
    expected = qpsvm.solve(qpsvm.Problem(X, y, constraints=by_position))
    assert all(abs(prices[0]) > 0.1 for prices in expected.multipliers)  # both bind
    problem = qpsvm.Problem(frame, y, constraints=by_name)
    assert qpsvm.solve(problem).w == pytest.approx(expected.w, abs=1e-7)
    reordered = problem.replace(X=frame[[*"cab"]])
    assert qpsvm.solve(reordered).w == pytest.approx(expected.w[[2, 0, 1]], abs=1e-7)
    named, plain = (
        qpsvm.GridSearchCV(qpsvm.SVC(kernel="linear", constraints=given), {"C": [1]}).fit(frame, y)
        for given in (by_name, by_position)
    )
    assert named.best_score_ == plain.best_score_
    assert named.best_estimator_.coef_[0] == pytest.approx(expected.w, abs=1e-7)
    with pytest.raises(ValueError, match=r"names \['d'\]"):
        problem.replace(constraints=[qpsvm.WeightConstraint(pd.Series({"d": 1}), low=0)])
    with pytest.warns(UserWarning, match="constrains no weight"):
        qpsvm.WeightConstraint([0, 0, 0], low=0)
