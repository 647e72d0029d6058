"""Every machine in a model file, and to and from real LIBSVM."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import qpsvm
from qpsvm.problems.machines.by_name import named_problem
from tests.helpers import HERE

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(60, 3)).round(4), rng.normal(size=(50, 3))
X[45:] = X[:15]  # equal rows with other targets, which a model file cannot tell apart
TARGETS = (X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=60)).round(4)
CLASSES = np.array([7, 2, 5])[np.digitize(TARGETS, np.quantile(TARGETS, [1 / 3, 2 / 3]))]
# Each machine, as LIBSVM's options and as ours.
TYPES = {
    "svc": ("-s 0 -c 2", "-C 2"),
    "nu-svc": ("-s 1 -n 0.6", "--nu 0.6"),
    "one-class": ("-s 2 -n 0.3", "--nu 0.3"),
    "svr": ("-s 3 -c 2 -p 0.25", "-C 2 --epsilon 0.25"),
    "nu-svr": ("-s 4 -c 2 -n 0.4", "-C 2 --nu 0.4"),
}


def libsvm_predictions(path, rows):
    """Call LIBSVM's C function. Its Python wrapper overruns a buffer on a three-class ν model."""
    from libsvm.svm import gen_svm_nodearray, libsvm
    from libsvm.svmutil import svm_load_model

    model = svm_load_model(path)
    return [libsvm.svm_predict(model, gen_svm_nodearray(row)[0]) for row in rows]


def write_data(machine):
    dump_svmlight_file(X, TARGETS if "svr" in machine else CLASSES, "data", zero_based=False)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("machine", "parameters"),
    [
        ("svc", {}),
        ("svc", {"squared": True}),
        ("svc", {"intercept": False}),
        ("nu-svc", {"nu": 0.6}),
        ("svr", {"epsilon": 0.2}),
        ("svr", {"epsilon": 100}),  # no support vectors
        ("nu-svr", {}),
        ("one-class", {}),
    ],
)
def test_a_solution_reloads_from_its_file(tmp_path, machine, parameters, store):
    y = TARGETS if "svr" in machine else TARGETS > 0
    solution = qpsvm.solve(named_problem(machine, store(X), y, kernel=qpsvm.RBF(0.5), **parameters))
    qpsvm.save(solution, tmp_path / "m")
    loaded = qpsvm.load(tmp_path / "m")
    assert np.array_equal(loaded.decision_function(NEW), solution.decision_function(NEW))
    assert np.array_equal(loaded.predict(NEW), solution.predict(NEW))
    assert (loaded.machine, loaded.certificates) == (machine, [solution.certificate])
    assert loaded.parameters.items() >= parameters.items()


def test_version_2_still_opens():
    """The sample is the flattest line within 1/2 of (0, 0), (1, 2) and (2, 4): 3x/2 + 1/2."""
    model = qpsvm.load(HERE / "samples/model-v2.json")
    assert model.predict([[0], [10]]) == pytest.approx([0.5, 15.5])
    assert (model.machine, model.parameters["epsilon"]) == ("svr", 0.5)
    assert model.certificates[0].passes(1e-8)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("machine", TYPES)
def test_real_libsvm_predicts_with_our_model_as_we_do(cli, machine, kernel):
    libsvm = pytest.importorskip("libsvm.svmutil")
    write_data(machine)
    if (machine, kernel) == ("one-class", "linear"):  # a half-space must leave out the origin
        dump_svmlight_file(X + 1, CLASSES, "data", zero_based=False)
    options = f"--machine {machine} {TYPES[machine][1]} --kernel {kernel}"
    assert cli(f"train data {options} --model m")[0] == 0
    assert cli("check data --model m")[0] == 0
    assert cli("convert m theirs --to libsvm")[0] == 0
    theirs = libsvm.svm_load_model("theirs")
    assert theirs.get_svm_type() == list(TYPES).index(machine)
    predicted = libsvm_predictions("theirs", NEW.tolist())
    assert predicted == pytest.approx(qpsvm.load("m").predict(NEW), abs=1e-9)
    assert cli(f"check data --model theirs {TYPES[machine][1]}")[0] == 0


@pytest.mark.parametrize("machine", TYPES)
def test_we_predict_with_and_check_each_of_real_libsvms_types(cli, machine):
    libsvm = pytest.importorskip("libsvm.svmutil")
    write_data(machine)
    theirs, ours = TYPES[machine]
    trained = libsvm.svm_train(*libsvm.svm_read_problem("data"), f"-q -g 0.5 -e 1e-6 {theirs}")
    libsvm.svm_save_model("m", trained)
    predicted = libsvm_predictions("m", NEW.tolist())
    assert cli("convert m m.json --to qpsvm")[0] == 0
    for model in map(qpsvm.load, ("m", "m.json")):
        assert model.machine == machine
        assert model.predict(NEW) == pytest.approx(predicted, abs=1e-9)

    assert "does not record" in cli("check data --model m")[2]
    assert cli(f"check data --model m {ours} --tol 1e-4")[0] == 0
    wrong = ours.replace("-C 2", "-C 3").replace("--nu 0.", "--nu 0.1")
    assert cli(f"check data --model m {wrong} --tol 1e-4")[0] == 1


def test_a_model_with_no_support_vectors_goes_both_ways(cli):
    libsvm = pytest.importorskip("libsvm.svmutil")
    Path("data").write_text("1 1:1 2:1\n3 1:2\n")
    libsvm.svm_save_model("m", libsvm.svm_train(*libsvm.svm_read_problem("data"), "-q -s 3 -p 5"))
    assert cli("predict data --model m")[1] == "2.0\n2.0\n"
    assert cli("check data --model m -C 1 --epsilon 5")[0] == 0
    cli("train data --machine svr --epsilon 5 --model ours")
    cli("convert ours m --to libsvm")
    assert libsvm_predictions("m", [[1, 1]]) == [2]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SVC", {}),
        ("NuSVC", {}),
        ("SVR", {}),
        ("NuSVR", {}),
        ("OneClassSVM", {}),
        ("LinearSVC", {"intercept_scaling": 3, "class_weight": {2: 4}}),
        ("LinearSVC", {"fit_intercept": False, "loss": "hinge"}),
        ("LinearSVR", {}),
    ],
)
def test_every_estimator_is_saved_and_checked(cli, name, settings):
    y = TARGETS if name.endswith("SVR") else CLASSES
    estimator = getattr(qpsvm, name)(**settings).fit(X, y)
    qpsvm.save(estimator, "m")
    loaded = qpsvm.load("m")
    assert np.array_equal(loaded.predict(NEW), estimator.predict(NEW))
    if hasattr(estimator, "decision_function"):
        assert np.array_equal(loaded.decision_function(NEW), estimator.decision_function(NEW))
    np.savez("data.npz", X=X, y=y)
    assert cli("check data.npz --model m")[0] == 0
