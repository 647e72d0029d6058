"""Range files, ranking data and other files that come from other programs."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import qpsvm
from tests.helpers import blobs, program

X, Y = blobs(60)
X = X * [100, 1, 0.01] + [500, 0, 3]


@pytest.fixture
def exported(cli):
    dump_svmlight_file(X, Y, "rows", zero_based=False)
    cli("train rows --kernel rbf --scale standard --model ours")
    cli("convert ours theirs --to libsvm")
    return qpsvm.load("ours").decision_function(X)


def test_the_range_file_beside_a_model_is_used_and_converted(cli, exported):
    code, out, err = cli("predict rows --model theirs")
    assert (code, out) == cli("predict rows --model ours")[:2]
    assert "theirs.range" in err and "--range none" in err
    assert cli("predict rows --model theirs --range none")[1] != out
    cli("convert theirs again --to qpsvm")
    np.testing.assert_allclose(qpsvm.load("again").decision_function(X), exported, atol=1e-9)


def test_an_earlier_models_range_file_does_not_stay_beside_a_new_model(cli, exported):
    qpsvm.save(plain := qpsvm.SVC().fit(X, Y), "theirs", format="libsvm")
    assert not Path("theirs.range").exists()
    Path("theirs.range").write_text("x\n0 1\n1 2 3\n")
    with pytest.raises(ValueError, match=r"theirs\.range exists"):
        qpsvm.save(plain, "theirs", format="libsvm")


@pytest.mark.parametrize("trainer", ["svm", "liblinear"])
@pytest.mark.parametrize("ends", [[], ["-l", "0", "-u", "3"]])
def test_we_predict_as_svm_scale_and_the_real_programs_do(cli, trainer, ends):
    dump_svmlight_file(np.c_[X[:, :1], np.ones(60), X[:, 1:]], Y, "rows", zero_based=False)
    scaled = subprocess.check_output([program("svm-scale"), *ends, "-s", "ranges", "rows"])
    Path("scaled").write_bytes(scaled)
    subprocess.run([program(f"{trainer}-train"), "-q", "scaled", "m"], check=True)
    subprocess.run([program(f"{trainer}-predict"), "-q", "scaled", "m", "labels"], check=True)
    assert cli("predict rows --model m --range ranges")[1] == Path("labels").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [("y\n0 1\n2 3\nx\n0 1\n", "targets"), ("x\n-1 1\n1 2\n", "three numbers"), ("x 1 0", "order")],
)
def test_a_range_file_that_cannot_be_used_is_refused(cli, exported, text, message):
    Path("ranges").write_text(text)
    code, _, err = cli("predict rows --model theirs --range ranges")
    assert code == 2 and message in err


def test_ranking_data_is_not_taken_for_classes(cli):
    Path("queries").write_text("2 qid:1 1:2\n1 qid:1 1:1\n2 qid:2 1:-3\n1 qid:2 1:-4\n")
    code, _, err = cli("train queries")
    assert code == 2 and "ranking data" in err and "--ignore qid" in err
    assert (
        cli("train queries --ignore qid --model m")[0] == cli("predict queries --model m")[0] == 0
    )


def test_a_model_of_svm_light_is_named(tmp_path):
    (tmp_path / "m").write_text("SVM-light Version V6.20\n0 # kernel type\n")
    with pytest.raises(ValueError, match="is not read: it is a model of SVM-light's"):
        qpsvm.load(tmp_path / "m")


def test_the_advice_names_arrays_that_the_file_has(cli):
    savemat("views.mat", {"y": Y[:, None], "left": X, "right": X[:, :2]})
    assert "views.mat:left,y" in cli("train views.mat")[2]
    assert cli("train views.mat:left,y")[0] == 0


@pytest.mark.parametrize("width", [10, 30])
def test_the_largest_weight_is_always_shown(cli, width):
    rows = np.random.default_rng(0).normal(size=(80, width))
    header = ",".join([*(f"v{j + 1}" for j in range(width)), "class"])
    np.savetxt("t.csv", np.c_[rows, rows[:, -1] > 0], delimiter=",", header=header, comments="")
    out = cli("train t.csv")[1]
    if width == 10:
        assert all(f"v{j + 1}: " in out for j in range(10))
    else:
        assert "w = (v30: " in out and "the largest 10 of 30\n--format json has all of w" in out


def test_only_a_users_own_values_are_blamed_on_float32():
    sigmoid = qpsvm.Sigmoid(1, -1)
    for kernel, is_own in ((sigmoid, False), (lambda A, B: sigmoid(A, B), True)):
        with pytest.raises(qpsvm.IndefiniteKernelError) as refusal:
            qpsvm.solve(qpsvm.Problem(*blobs(), kernel=kernel))
        assert ("float32" in str(refusal.value)) == is_own
