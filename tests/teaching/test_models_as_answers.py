"""`certify` takes a loaded model and scikit-learn's linear estimators."""

import subprocess

import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline

import qpsvm
from tests.helpers import blobs, every_machine, machine, program

X, Y = blobs(40)
WITH_ONES = np.column_stack([X, np.ones(40)])


@every_machine
def test_a_loaded_model_is_certified(name, tmp_path):
    problem = machine(name, kernel=qpsvm.RBF(0.5))
    qpsvm.save(qpsvm.solve(problem), tmp_path / "model.json")
    assert qpsvm.certify(problem, qpsvm.load(tmp_path / "model.json")).passes(1e-7)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (qpsvm.Problem(X, Y, kernel=qpsvm.RBF(2)), "the model's kernel is"),
        (qpsvm.Problem(X, Y + 5), "has the classes"),
        (qpsvm.Problem(2 * X, Y), "not a row of this data"),
        (qpsvm.Problem(WITH_ONES, Y), "takes 3 features"),
        (qpsvm.RegressionProblem(X, Y), "is for classification"),
    ],
)
def test_a_model_of_another_problem_is_refused_with_the_reason(other, message, tmp_path):
    qpsvm.save(qpsvm.solve(qpsvm.Problem(X, Y)), tmp_path / "model.json")
    with pytest.raises(ValueError, match=message):
        qpsvm.certify(other, qpsvm.load(tmp_path / "model.json"))


def test_scikit_learns_linear_estimators_are_judged_on_their_own_problem():
    fitted, own = svm.LinearSVC(tol=1e-10).fit(X, Y), {"squared": True, "intercept": False}
    assert qpsvm.certify(qpsvm.Problem(WITH_ONES, Y, **own), fitted).passes(1e-6)
    assert not qpsvm.certify(qpsvm.Problem(WITH_ONES, Y, C=0.1, **own), fitted).passes(1e-3)
    regressor = svm.LinearSVR(fit_intercept=False, tol=1e-9, max_iter=10**6).fit(X, Y)
    problem = qpsvm.RegressionProblem(X, Y, epsilon=0, intercept=False)
    assert qpsvm.certify(problem, regressor).passes(1e-5)
    for problem, model, message in (
        (qpsvm.Problem(X, Y, squared=True), fitted, "penalises its intercept"),
        (qpsvm.Problem(X, Y), fitted, "squared_hinge"),
        (qpsvm.Problem(X, Y), svm.LinearSVC(), "Fit it first"),
        (qpsvm.Problem(X, Y), make_pipeline(fitted), "give the SVM itself"),
    ):
        with pytest.raises(ValueError, match=message):
            qpsvm.certify(problem, model)


@pytest.mark.parametrize("options", ["-s 3", "-s 1 -B 2", "-s 4 -B 1", "-s 5", "-s 13 -B 1"])
@pytest.mark.parametrize("labels", [(1, -1), (2, 7), (5, 3, 4)])
def test_liblinears_models_predict_as_liblinear_does(options, labels, tmp_path):
    data, model, predicted = (tmp_path / name for name in ("data", "model", "predicted"))
    y = np.resize(labels, 40)
    dump_svmlight_file(X + y[:, None] / 4, y, str(data), zero_based=False)
    subprocess.run([program("liblinear-train"), "-q", *options.split(), data, model], check=True)
    subprocess.run([program("liblinear-predict"), "-q", data, model, predicted], check=True)
    ours = qpsvm.load(model).predict(X + y[:, None] / 4)
    assert ours == pytest.approx(np.loadtxt(predicted), rel=1e-5)


def test_check_takes_a_model_of_liblinears(cli):
    dump_svmlight_file(X, Y, "data", zero_based=False)
    train = [
        program("liblinear-train"),
        *["-q", "-s", "3", "-B", "1", "-c", "0.1", "-e", "1e-9", "data", "model"],
    ]
    subprocess.run(train, check=True)
    assert cli("check data --model model -C 0.1 --tol 1e-4")[0] == 0
    assert cli("check data --model model -C 10 --tol 1e-4")[0] == 1
    assert "does not record C" in cli("check data --model model")[2]
    assert "has only w" in cli("convert model other --to libsvm")[2]
