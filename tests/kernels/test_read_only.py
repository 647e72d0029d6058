"""Kernels work on data that cannot be written to, and a user's code gets copies."""

import numpy as np
import pytest
from scipy import sparse

from qpsvm import RBF, FeatureMap, Laplacian, Linear
from qpsvm.kernels import panels, precise
from qpsvm.kernels.definitions import as_kernel
from qpsvm.numerics import sums
from qpsvm.numerics.arrays import as_features, dense
from qpsvm.numerics.duplicates import first_equal_rows

every_storage = pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])


def table(storage, n=20):
    rng = np.random.default_rng(0)
    return as_features(storage(rng.normal(size=(n, 8)) * (rng.random((n, 8)) < 0.3)))


def freeze(X):
    for array in (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,):
        array.flags.writeable = False


@every_storage
def test_read_only_input_gives_the_same_values_and_compiles_nothing(storage):
    X, rows, columns = table(storage, 600), np.arange(600), np.arange(8)
    coef = np.linspace(-1, 1, 8)
    loops = (panels.fill_block, panels.fill_product, precise.fill_product, sums._accumulate)

    def everything():
        results = [sums.precise_product(X, coef), sums.precise_combination(X, columns, coef)]
        for kernel in (Linear(), RBF(0.1), Laplacian(0.1)):
            gram = kernel._gram(X, X)
            results += [gram.block(rows, columns), gram.square(columns), gram.diagonal]
            results += [gram.times(rows, columns, coef), gram.sums(rows, columns, coef, True)]
        return [*results, first_equal_rows(X)]

    expected, compilations = everything(), [len(loop.dispatcher.signatures) for loop in loops]
    for array in (X, rows, columns, coef):
        freeze(array)
    np.testing.assert_equal(everything(), expected)
    assert [len(loop.dispatcher.signatures) for loop in loops] == compilations


def doubled_in_place(A):
    A *= 2
    return A


@every_storage
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "kernel",
    [
        FeatureMap(doubled_in_place),
        as_kernel(lambda A, B: doubled_in_place(A) @ doubled_in_place(B).T),
    ],
    ids=["feature map", "function"],
)
def test_a_users_code_may_write_to_its_input(kernel, frozen, storage):
    X, original, rows = table(storage), dense(table(storage)), np.arange(20)
    if frozen:
        freeze(X)
    assert kernel._gram(X, X).block(rows, rows) == pytest.approx(4 * original @ original.T)
    assert np.array_equal(dense(X), original)


def test_a_feature_map_may_reuse_the_array_that_it_returns():
    A, buffer = table(np.asarray), np.empty((20, 8))
    kernel = FeatureMap(lambda X: np.multiply(X, 2, out=buffer))
    assert kernel(A, A + 1) == pytest.approx(4 * A @ (A + 1).T)
