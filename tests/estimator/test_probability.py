import numpy as np
import pytest
from scipy.special import expit
from sklearn import config_context
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import qpsvm
from qpsvm.results.model import class_pairs
from qpsvm.results.probability import class_probabilities, fit_sigmoid
from tests.helpers import blobs


def many_small_classes(each, seed):
    centres, y = np.random.default_rng(0).normal(size=(12, 64)), np.repeat(np.arange(12), each)
    return (centres[y] + 0.7 * np.random.default_rng(seed).normal(size=(len(y), 64))) / 10, y


@pytest.mark.parametrize("svm_type", [0, 1])
@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_digits])
@pytest.mark.slow
def test_the_log_loss_is_that_of_libsvm(svm_type, load):
    libsvm = pytest.importorskip("libsvm.svmutil")
    X, y = load(return_X_y=True)
    X, y, ours, theirs = scale(X[:600]), y[:600], [], []
    for seed in range(4):  # both sides draw their folds at random
        A, B, a, b = train_test_split(X, y, test_size=0.4, random_state=seed, stratify=y)
        with threadpool_limits(1):  # its threads spin, which starves the other tests' workers
            peer = libsvm.svm_train(a, A, f"-s {svm_type} -n 0.3 -b 1 -q")
            p = np.array(libsvm.svm_predict(b, B, peer, "-b 1 -q")[2])
        theirs.append(log_loss(b, p[:, np.argsort(peer.get_labels())]))
        svc = qpsvm.NuSVC(nu=0.3) if svm_type else qpsvm.SVC()
        svc.set_params(gamma="auto", probability=True, random_state=seed).fit(A, a)
        ours.append(log_loss(b, np.exp(svc.predict_log_proba(B))))
    assert np.mean(ours) < 1.05 * np.mean(theirs)


def test_the_likeliest_of_many_small_classes_is_the_right_one():
    svc = qpsvm.SVC(kernel="linear", probability=True).fit(*many_small_classes(3, seed=1))
    X, y = many_small_classes(10, seed=2)
    assert svc.predict_proba(X).argmax(axis=1).tolist() == y.tolist()


def test_coupling_gives_back_the_distribution_that_the_pairs_came_from():
    p = np.array([0.5, 0.3, 0.15, 0.05])
    logits = np.array([[np.log(p[j] / p[i]) for i, j in class_pairs(4)]])
    assert class_probabilities(logits, np.tile([1.0, 0.0], (6, 1)), 4)[0] == pytest.approx(p)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_sigmoid_through_two_values_meets_platts_targets(unit):
    values, is_later = unit * np.array([-1.0, 3, 3, 3]), np.array([False, True, True, True])
    slope, intercept = fit_sigmoid(values, is_later, np.ones(4))
    assert expit(slope * values[:2] + intercept) == pytest.approx([1 / 3, 4 / 5], abs=1e-5)


def test_the_weights_common_scale_changes_no_probability():
    (X, y), weights = blobs(), np.resize([1.0, 2, 3], 60)
    expected = qpsvm.SVC(probability=True).fit(X, y, weights).predict_proba(X)
    scaled = qpsvm.SVC(C=120, probability=True).fit(X, y, weights / 120)
    assert scaled.predict_proba(X) == pytest.approx(expected, abs=1e-6)


def test_one_heavy_row_does_not_decide_the_curve():
    X, y = blobs(1000, 1, apart=1)  # the true log odds are 2x
    X[0], weights = -1, np.where(np.arange(1000) == 0, 1e4, 1.0)
    assert fit_sigmoid(X[:, 0], y > 0, weights) == pytest.approx((2, 0), abs=0.3)


@pytest.mark.parametrize("seed", range(5))
def test_with_no_signal_the_probabilities_stay_near_a_half(seed):
    X, y = blobs(1100, 20, seed, apart=0)
    svc = qpsvm.SVC(C=10, probability=True).fit(X[:100], y[:100])
    assert log_loss(y[100:], svc.predict_proba(X[100:])) < 0.75


def test_a_class_of_one_row_and_the_largest_nu_have_probabilities():
    X, y = blobs(23, apart=3)
    largest_nu = qpsvm.NuSVC(nu=22 / 23, probability=True).fit(X, y)
    assert (largest_nu.predict_proba(X).argmax(axis=1) == (y > 0)).all()
    assert largest_nu.nu == 22 / 23
    p = qpsvm.SVC(probability=True).fit(X, [2, *y[1:]]).predict_proba(X[1:])
    assert (p.argmax(axis=1) == (y[1:] > 0)).all()


def test_metadata_routing_changes_nothing():
    X, y = blobs()
    with config_context(enable_metadata_routing=True):
        routed = qpsvm.SVC(probability=True).fit(X, y).predict_proba(X)
    assert np.array_equal(routed, qpsvm.SVC(probability=True).fit(X, y).predict_proba(X))


@pytest.mark.parametrize("n", [2, 3, 5, 7, 11, 13, 23])
def test_probabilities_never_fall_on_small_noisy_data(n):
    X, y = blobs(n, seed=n, apart=0)
    svc = qpsvm.SVC(kernel="linear", C=0.01, probability=True).fit(X, y)
    new = blobs()[0]
    assert (np.diff(svc.predict_proba(new)[np.argsort(svc.decision_function(new)), 1]) >= 0).all()


def test_a_precomputed_kernel_and_rows_of_no_weight_change_no_probability():
    (X, y), kernel, kept = blobs(), qpsvm.RBF(0.5), np.arange(60) >= 10
    expected = qpsvm.SVC(kernel=kernel, probability=True).fit(X[kept], y[kept]).predict_proba(X)
    stored = qpsvm.SVC(kernel="precomputed", probability=True).fit(kernel(X), y, kept)
    assert stored.predict_proba(kernel(X)) == pytest.approx(expected, abs=1e-6)


def test_there_are_no_probabilities_unless_asked_for():
    X, y = blobs()
    svc = qpsvm.SVC(probability=False).fit(X, y)
    assert not hasattr(svc, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=True"):
        svc.set_params(probability=True).predict_proba(X)
