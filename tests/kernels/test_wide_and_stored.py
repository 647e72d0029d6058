"""Kernel values from matrix products and from memory are the same values, within their bounds."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import qpsvm
from qpsvm.kernels.native import NativeGram
from qpsvm.kernels.stored import CachedGram, StoredGram
from qpsvm.kernels.wide import WideRBFGram
from tests.helpers import blobs

RNG = np.random.default_rng(0)


def assert_within_bound(sums, truth):
    """`truth` is by direct differences in double-double, which mpmath checks elsewhere."""
    assert (abs((sums.high - truth.high) + (sums.low - truth.low)) <= sums.error).all()


@pytest.mark.parametrize(("offset", "spread"), [(0, 1), (1e8, 1), (3, 0.01), (0, 5)])
def test_matrix_products_keep_their_error_bound(offset, spread):
    X = offset + spread * RNG.normal(size=(70, 600))
    X[1] = X[0]
    gram, rows, coef = qpsvm.RBF(1 / 600)._gram(X, X), np.arange(70), 1e3 * RNG.normal(size=70)
    assert isinstance(gram, WideRBFGram)
    block = gram.precise_block(rows, rows)._replace(error=gram.block_error(rows, rows))
    assert (abs((gram.block(rows, rows) - block.high) - block.low) <= block.error).all()
    truth = gram.sums(rows, rows, coef, precise=True)
    for source in (gram, CachedGram(gram, 1e6)):
        sums = source.sums(rows, rows, coef)
        assert_within_bound(sums, truth)
        assert sums.error.max() < 1e-11 * abs(coef).sum()


def test_clusters_too_far_apart_for_the_expansion_get_direct_differences():
    X = RNG.normal(size=(10, 200)) / 20
    X[::2] += 1e6
    assert isinstance(qpsvm.RBF(1.0)._gram(X, X), NativeGram)
    assert qpsvm.RBF(1.0)(X)[0, 2] == pytest.approx(np.exp(-((X[0] - X[2]) ** 2).sum()), rel=1e-14)


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_model_on_wide_rows_serves_one_table_of_new_rows_after_another(offset, store):
    X = offset + RNG.normal(size=(60, 300))
    fitted = qpsvm.SVR(gamma=1 / 300).fit(store(X), X[:, 0] - offset)
    for new in (X[:1] + 0.5, X[:5] + 1e4, X, X[:1] + 0.5):
        K = np.exp(-cdist(new, X[fitted.support_], "sqeuclidean") / 300)
        expected = K @ fitted.dual_coef_.T + fitted.intercept_
        assert fitted.predict(store(new)) == pytest.approx(expected.ravel(), abs=1e-10)
    assert pickle.loads(pickle.dumps(fitted)).predict(new) == fitted.predict(new)


@pytest.mark.parametrize("rows_held", [0, 130, 700])
def test_a_cache_of_any_size_gives_the_matrix(rows_held):
    X = RNG.normal(size=(700, 5))
    source, K = qpsvm.RBF(0.3)._gram(X, X), qpsvm.RBF(0.3)(X)
    cached = CachedGram(source, 8 * 700 * rows_held)
    for size in (40, 300, 100, 600):
        rows, columns = (RNG.choice(700, size, replace=False) for _ in range(2))
        coef = RNG.normal(size=size)
        assert cached.square(rows)[:, :size] == pytest.approx(K[np.ix_(rows, rows)], abs=1e-15)
        expected = K[np.ix_(rows, columns)] @ coef
        assert cached.times(rows, columns, coef) == pytest.approx(expected, abs=1e-12)
        assert_within_bound(
            cached.sums(rows, columns, coef), source.sums(rows, columns, coef, True)
        )
    assert cached.used <= rows_held


def test_a_stored_matrix_counts_the_rounding_of_its_sums():
    K, rows = np.ones((40, 40)), np.arange(40)
    coef = np.append(1.0, np.full(39, 2.0**-54))  # a plain sum drops the small terms
    gram = StoredGram(K, symmetric=True)
    assert_within_bound(gram.sums(rows, rows, coef), gram.sums(rows, rows, coef, precise=True))


def test_no_kernel_value_of_a_dear_kernel_is_computed_more_than_about_once():
    def kernel(A, B):
        computed.append(len(A) * len(B))
        return qpsvm.RBF(0.5)(A, B)

    problem, computed = qpsvm.Problem(*blobs(900), kernel=kernel), []
    problem.check_kernel()
    computed.clear()
    solution = qpsvm.solve(problem)
    assert sum(computed) < 1.5 * 900**2
    exact = qpsvm.solve(problem.replace(kernel=qpsvm.RBF(0.5)))
    assert solution.objective == pytest.approx(exact.objective, rel=1e-8)


def test_pairs_of_classes_that_share_one_matrix_get_their_own_optimum():
    X, y = RNG.normal(size=(90, 200)), np.arange(90) % 3
    fitted = qpsvm.SVC(gamma=0.005).fit(X, y)
    alone = qpsvm.solve(qpsvm.Problem(X[y != 1], y[y != 1], kernel=qpsvm.RBF(0.005)))
    assert fitted.certificates_[1].primal == pytest.approx(alone.objective, rel=1e-8)
