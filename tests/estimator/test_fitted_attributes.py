"""What a program that comes from scikit-learn does with a fitted estimator."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import qpsvm
from tests.helpers import blobs

X, Y = blobs(30)


def test_coef_is_both_dense_and_sparse_after_a_sparse_fit():
    dense = qpsvm.SVC(kernel="linear").fit(X, Y).coef_
    coef = qpsvm.SVC(kernel="linear").fit(sparse.csr_matrix(X), Y).coef_
    for shown in (coef.toarray(), coef * 1, np.asarray(coef.todense())):
        assert type(shown) is np.ndarray and shown == pytest.approx(dense)
    assert coef[0] @ X[0] == pytest.approx(dense[0] @ X[0])
    assert isinstance(coef.sum(), float)


def test_coef_is_built_once_for_each_fit_and_may_be_sparse():
    svc = qpsvm.LinearSVC().fit(X, Y)
    first, predicted = svc.coef_, svc.predict(X)
    assert svc.coef_ is first
    assert svc.sparsify().coef_.toarray().tolist() == first.tolist()
    assert sparse.issparse(pickle.loads(pickle.dumps(svc)).coef_)
    assert svc.predict(X).tolist() == predicted.tolist()
    assert svc.densify().coef_.tolist() == first.tolist()
    assert svc.sparsify().fit(X, -Y).coef_ == pytest.approx(-first)


@pytest.mark.parametrize("rows", [X, sparse.csr_matrix(X)], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "estimator",
    [
        qpsvm.SVC(kernel="linear", probability=True),
        qpsvm.SVR(),
        qpsvm.OneClassSVM(),
        qpsvm.LinearSVC(),
        qpsvm.LinearSVR(),
    ],
    ids=repr,
)
def test_writing_to_a_fitted_attribute_raises(estimator, rows):
    names = "coef_ intercept_ dual_coef_ support_ support_vectors_ n_support_ offset_ probA_ probB_"
    for fitted in (estimator.fit(rows, Y), pickle.loads(pickle.dumps(estimator))):
        shown = {name: getattr(fitted, name) for name in names.split() if hasattr(fitted, name)}
        assert len(shown) > 1
        for name, value in shown.items():
            with pytest.raises(ValueError, match=r"(?i)read-only|writeable"):
                value[(0,) * value.ndim] = 1
            with pytest.raises(AttributeError, match="cannot be changed"):
                setattr(fitted, name, value)


def test_renaming_the_classes_reaches_the_model():
    svc = qpsvm.SVC().fit(X, Y)
    before = svc.predict(X)
    svc.classes_[0] = -7
    assert svc.predict(X).tolist() == np.where(before > 0, 1, -7).tolist()
    svc.classes_ = ["no", "yes"]
    assert svc.predict(X).tolist() == np.where(before > 0, "yes", "no").tolist()


def test_proba_and_probb_give_the_probabilities_by_libsvms_formula():
    svc = qpsvm.SVC(probability=True).fit(X, Y)
    libsvms_f = -svc.decision_function(X)
    first = 1 / (1 + np.exp(svc.probA_ * libsvms_f + svc.probB_))
    assert first == pytest.approx(svc.predict_proba(X)[:, 0])
    assert qpsvm.SVC().fit(X, Y).probA_.shape == (0,)


@pytest.mark.parametrize("size", [1e300, 1e-160])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_data_near_the_float_limit_is_told_to_be_scaled(size, form):
    with pytest.raises(ValueError, match="Scale the features"):
        qpsvm.SVC().fit(form(size * X), Y)


def test_a_subclass_keeps_its_own_attributes():
    class Encoded(qpsvm.SVC):
        def fit(self, X, y):
            labels, codes = np.unique(y, return_inverse=True)
            super().fit(X, codes)
            self.classes_, self.offset_, self.probA_ = labels, 1, 2
            return self

        def predict(self, X):
            return self.classes_[super().predict(X)]

    assert Encoded().fit(X, Y).predict(X).tolist() == qpsvm.SVC().fit(X, Y).predict(X).tolist()
