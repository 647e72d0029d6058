import json

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_wine

import qpsvm
from qpsvm.io.models.model_file import VERSION
from tests.helpers import HERE, blobs

X, y = load_wine(return_X_y=True)
X = (X - X.mean(0)) / X.std(0)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian", "precomputed"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_reloading_gives_identical_decision_values(tmp_path, kernel, store):
    rows = X @ X.T if kernel == "precomputed" else store(X * (X > 0.8))
    svc = qpsvm.SVC(kernel=kernel, break_ties=True).fit(rows, np.array(list("αβγ"))[y])
    qpsvm.save(svc, tmp_path / "m.json")
    loaded = qpsvm.load(tmp_path / "m.json")
    assert np.array_equal(loaded.decision_function(rows), svc.decision_function(rows))
    assert np.array_equal(loaded.predict(rows), svc.predict(rows))
    assert loaded.certificates == svc.certificates_


def test_a_hard_margin_solution_is_saved_too(tmp_path):
    solution = qpsvm.solve(qpsvm.Problem(X, y == 0, C=np.inf))
    qpsvm.save(solution, tmp_path / "m.json.gz")
    loaded = qpsvm.load(tmp_path / "m.json.gz")
    assert np.array_equal(loaded.decision_function(X), solution.decision_function(X))
    assert loaded.parameters["C"] == np.inf


def test_version_1_still_opens():
    """The sample is four points, scaled by minmax, with a hard margin: f(x) = x₁ - x₂ - 1."""
    model = qpsvm.load(HERE / "samples/model-v1.json")
    assert model.decision_function([[5, 1], [0, 3]]) == pytest.approx([3, -4])
    assert model.predict([[5, 1], [0, 3]]).tolist() == ["yes", "no"]
    assert model.certificates[0].passes(1e-8)


def test_a_damaged_or_newer_file_is_refused(tmp_path):
    text, path = (HERE / "samples/model-v1.json").read_text(), tmp_path / "m.json"
    newer = json.dumps(json.loads(text) | {"version": VERSION + 1})
    for content, message in [
        (text[:200], "damaged"),
        (text.replace("yes", "yep"), "checksum"),
        ("[]", "not a model"),
        (newer, "upgrade"),
    ]:
        path.write_text(content)
        with pytest.raises(ValueError, match=message):
            qpsvm.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space")

    (tmp_path / "m").write_text("old")
    with pytest.raises(ValueError, match="can be written"):
        qpsvm.save(
            qpsvm.solve(qpsvm.Problem(*blobs(), kernel=lambda A, B: A @ B.T)), tmp_path / "m"
        )
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        qpsvm.save(qpsvm.solve(qpsvm.Problem(*blobs())), tmp_path / "m")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


LABELS = [np.where(y == 1, 1, -1), np.where(y == 0, 4, 2), np.array([7, 2, 5])[y]]
NEW = 2 * np.random.default_rng(0).normal(size=(400, 13))  # far enough out to tie some votes


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_real_libsvm_reads_our_models(tmp_path, labels, kernel):
    libsvm = pytest.importorskip("libsvm.svmutil")
    svc = qpsvm.SVC(kernel=kernel, coef0=1, decision_function_shape="ovo").fit(X, labels)
    qpsvm.save(svc, tmp_path / "m", format="libsvm")
    predicted, _, values = libsvm.svm_predict(
        [], NEW.tolist(), libsvm.svm_load_model(str(tmp_path / "m")), "-q"
    )
    assert predicted == svc.predict(NEW).tolist()
    assert abs(np.squeeze(values)) == pytest.approx(abs(svc.decision_function(NEW)), abs=1e-9)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("kernel", [0, 1, 2])
def test_we_read_and_check_real_libsvms_models(cli, labels, kernel):
    libsvm = pytest.importorskip("libsvm.svmutil")
    dump_svmlight_file(X, labels, "data", zero_based=False)
    libsvm.svm_save_model(
        "m", libsvm.svm_train(*libsvm.svm_read_problem("data"), f"-q -t {kernel} -c 0.5")
    )
    predicted, _, _ = libsvm.svm_predict([], NEW.tolist(), libsvm.svm_load_model("m"), "-q")
    assert qpsvm.load("m").predict(NEW).tolist() == predicted
    assert cli("convert m m.json --to qpsvm")[0] == 0
    assert qpsvm.load("m.json").predict(NEW).tolist() == predicted

    assert "give -C" in cli("check data --model m")[2]
    code, out, _ = cli("check data --model m -C 0.5 --format json")
    assert code == 1
    assert all(1e-8 < pair["certificate"]["gap"] < 1e-2 for pair in json.loads(out)["pairs"])
    assert cli("check data --model m -C 0.5 --tol 1e-2")[0] == 0


@pytest.mark.parametrize("format", ["qpsvm", "libsvm"])
def test_probabilities_are_saved(tmp_path, format):
    svc = qpsvm.SVC(probability=True).fit(X, y)
    qpsvm.save(svc, tmp_path / "m", format=format)
    assert qpsvm.load(tmp_path / "m").predict_proba(X) == pytest.approx(svc.predict_proba(X))
    qpsvm.save(qpsvm.SVC().fit(X, y), tmp_path / "m", format=format)
    with pytest.raises(ValueError, match="no probabilities"):
        qpsvm.load(tmp_path / "m").predict_proba(X)


@pytest.mark.parametrize("labels", [[0, 1, 2], [7, 3, 5], [1, -1, -1], [2, 4, 4]])
def test_libsvm_and_we_get_the_same_probabilities_from_each_others_files(tmp_path, labels):
    libsvm, truth, path = pytest.importorskip("libsvm.svmutil"), np.array(labels)[y], tmp_path / "m"

    def assert_alike():
        peer = libsvm.svm_load_model(str(path))
        theirs = np.array(libsvm.svm_predict(truth, X, peer, "-b 1 -q")[2])
        # LIBSVM ends its coupling at an error of 0.005 / k.
        expected = pytest.approx(theirs[:, np.argsort(peer.get_labels())], abs=5e-3)
        assert qpsvm.load(path).predict_proba(X) == expected

    libsvm.svm_save_model(str(path), libsvm.svm_train(truth, X, "-b 1 -q"))
    assert_alike()
    path.unlink()
    qpsvm.save(qpsvm.SVC(probability=True).fit(X, truth), path, format="libsvm")
    assert_alike()


def test_version_3_still_opens():
    """The sample is f(x) = x - 1, whose sigmoid meets Platt's targets of 1/3 and 2/3."""
    model = qpsvm.load(HERE / "samples/model-v3.json")
    assert model.predict_proba([[0], [2]])[:, 1] == pytest.approx([1 / 3, 2 / 3], abs=1e-5)


def test_a_libsvm_model_breaks_ties_as_libsvm_does_on_both_ways(tmp_path):
    rows = [[0.0], [0.5], [1.0], [2.0]]
    tied = qpsvm.load(HERE / "io/files/tied-vote.model")
    qpsvm.save(tied, tmp_path / "ours.json")
    qpsvm.save(qpsvm.load(tmp_path / "ours.json"), tmp_path / "back.model", format="libsvm")
    assert "label 3 1 2" in (tmp_path / "back.model").read_text()
    assert qpsvm.load(tmp_path / "back.model").predict(rows).tolist() == tied.predict(rows).tolist()

    header = "svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho 0\nlabel 1 -1\n"
    (tmp_path / "zero.model").write_text(header + "nr_sv 1 1\nSV\n0.5 1:1\n-0.5 1:-1\n")
    assert qpsvm.load(tmp_path / "zero.model").predict([[0.0], [0.1]]).tolist() == [-1, 1]
