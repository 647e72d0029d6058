"""Sums and products of kernels certify, and keep to the memory that they are given."""

import threading

import numpy as np
import pytest
from scipy import sparse

import qpsvm
from qpsvm import RBF, FeatureMap, Laplacian, Linear, Polynomial
from qpsvm.numerics.threads import thread_pool
from tests.helpers import blobs, peak_bytes, public

NESTED = (RBF(0.5) + 0.5 * Linear()) * (Laplacian(0.1) + 1) + 2


def test_blocks_squares_and_products_agree_across_tiles():
    X, rows = blobs(600)[0], np.random.default_rng(0).permutation(600)
    K = ((RBF(0.5)(X) + 0.5 * X @ X.T) * (Laplacian(0.1)(X) + 1) + 2)[np.ix_(rows, rows)]
    gram, coef = NESTED._gram(X, X), np.linspace(-1, 1, 600)
    np.testing.assert_allclose(gram.block(rows, rows[:300]), K[:, :300], atol=1e-13)
    np.testing.assert_allclose(gram.square(rows)[:, :600], K, atol=1e-13)
    np.testing.assert_allclose(gram.diagonal[rows], K.diagonal(), atol=1e-13)
    np.testing.assert_allclose(gram.times(rows, rows, coef), K @ coef, atol=1e-10)
    assert not gram.sums(rows, rows[:0], coef[:0]).value.any()


def test_a_combination_costs_at_least_its_parts_and_little_more():
    X = blobs(d=500)[0]
    parts = RBF(1.0)._gram(X, X).cost + Linear()._gram(X, X).cost
    assert parts <= (RBF(1.0) * Linear())._gram(X, X).cost <= 1.1 * parts


def test_a_users_function_is_called_from_one_thread_and_keeps_its_resolution():
    X, rows, threads = blobs(600)[0], np.arange(600), set()

    def function(A, B):
        threads.add(threading.get_ident())
        return (A @ B.T).astype(np.float32)

    gram = (RBF(1.0) * function + 1)._gram(X, X)
    with thread_pool(2):
        gram.times(rows, rows, np.ones(600))
    assert threads == {threading.get_ident()}
    assert gram.resolution == np.finfo(np.float32).eps


@pytest.mark.parametrize(
    "kernel",
    [
        RBF(1e-4) + Linear(),
        0.3 * Polynomial(2, 1e-3) + 1,
        (RBF(1e-5) + 0.1) * (Linear() + 1),
        FeatureMap(abs) * Laplacian(1e-5) + Linear(),
    ],
    ids=lambda kernel: kernel.formula,
)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_combinations_certify_on_unscaled_columns(kernel, storage):
    X, y = blobs(80, 6)
    X *= [1, 1, 3, 10, 100, 1000] * (np.random.default_rng(1).random(X.shape) < 0.4)
    solution = qpsvm.solve(qpsvm.Problem(storage(X), y, C=30, kernel=kernel))
    assert solution.status == "optimal"


def test_rbf_plus_linear_certifies_on_german_numer():
    X, y = qpsvm.load_data(public("german.numer"))
    assert qpsvm.solve(qpsvm.Problem(X, y, kernel=RBF(1e-4) + Linear())).status == "optimal"


def test_a_block_takes_little_more_memory_than_it_fills():
    X, rows = blobs(1500)[0], np.arange(1500)
    gram, coef, scratch = NESTED._gram(X, X), np.ones(1500), 4e6
    for precise in (False, True):  # compile before measuring
        gram.sums(rows[:9], rows, coef, precise)
    with thread_pool(1):
        assert peak_bytes(lambda: gram.block(rows, rows)) < 8 * 1500**2 + scratch
        assert peak_bytes(lambda: gram.square(rows)) < 8 * 1500**2 + scratch
        assert peak_bytes(lambda: gram.times(rows, rows, coef)) < scratch
        assert peak_bytes(lambda: gram.sums(rows, rows, coef)) < scratch
        assert peak_bytes(lambda: gram.sums(rows[:300], rows, coef, precise=True)) < scratch


def test_a_solve_keeps_to_its_memory_limit():
    X, y = blobs(2500, apart=0.4)
    kernel, limit = RBF(0.5) * (Linear() + 1) + Laplacian(0.1), 8e6

    def solve():
        problem = qpsvm.Problem(X, y, C=0.1, kernel=kernel)
        assert qpsvm.solve(problem, memory_limit=limit, n_threads=1).status == "optimal"

    solve()  # compile before measuring
    assert peak_bytes(solve) < 1.5 * limit
