import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import qpsvm
from qpsvm.kernels.mercer import FULL_TEST_ROWS
from tests.helpers import blobs, every_solver

X, y = blobs(80, 2)


def stored(K, **options):
    return qpsvm.Problem(K, y, kernel=qpsvm.Precomputed(), **options)


def test_asymmetry_is_refused_with_a_pair_of_rows():
    K = qpsvm.RBF(1.0)(X)
    K[5, 9] += 1e-6
    with pytest.raises(qpsvm.IndefiniteKernelError, match="not symmetric") as refusal:
        qpsvm.solve(stored(K))
    assert pickle.loads(pickle.dumps(refusal.value)).witness == (5, 9)


def test_a_slightly_negative_eigenvalue_is_refused_by_certify_too():
    K = X @ X.T - 1e-8 * np.eye(80)
    with pytest.raises(qpsvm.IndefiniteKernelError) as refusal:
        qpsvm.certify(stored(K), np.zeros(80))
    c = refusal.value.witness
    assert abs(c.sum()) < 1e-12
    assert c @ K @ c < -5e-9


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.01)])
def test_rounding_noise_is_not_indefiniteness(kernel, dtype):
    K = kernel(X).astype(dtype)
    assert np.linalg.eigvalsh(K.astype(float))[0] < 0
    solution = qpsvm.solve(stored(K))
    assert solution.certificate.kernel_check == "tested"
    exact = qpsvm.solve(qpsvm.Problem(X, y, kernel=kernel))
    assert solution.objective == pytest.approx(exact.objective, rel=1e-5)


@every_solver
def test_a_kernel_valid_only_where_c_sums_to_zero_is_solved(solver, form):
    solution = qpsvm.solve(stored(-cdist(X, X, "sqeuclidean") / 2), solver, form=form)
    assert solution.objective == pytest.approx(qpsvm.solve(qpsvm.Problem(X, y)).objective, rel=1e-8)


def test_an_answer_that_leans_on_forgiven_rounding_is_not_optimal():
    # Both rows are one point but for float32's rounding, and here "‖w‖²" comes out negative.
    K = np.array([[1, 1 + 2**-23], [1 + 2**-23, 1]], np.float32)
    problem = qpsvm.Problem(K, [0, 1], C=1e6, kernel=qpsvm.Precomputed())
    assert not qpsvm.certify(problem, [1e6, 1e6]).passes(1e-2)


def test_a_callable_too_large_to_test_is_said_to_be_assumed():
    problem = qpsvm.Problem(*blobs(FULL_TEST_ROWS + 1), kernel=lambda A, B: A @ B.T)
    assert qpsvm.certify(problem, 0 * problem.y).kernel_check == "assumed"


@pytest.mark.filterwarnings("ignore::qpsvm.errors.NotCertifiedWarning")
def test_a_local_optimum_of_a_float32_matrix_is_not_called_optimal():
    rows = np.random.default_rng(136).normal(size=(20, 3))
    K = (rows @ rows.T).astype(np.float32)
    problem = qpsvm.Problem(K, [1, -1] * 10, C=1e6, kernel=qpsvm.Precomputed())
    starts = [None, *1e6 * np.random.default_rng(1).random((5, 20))]
    solutions = [qpsvm.solve(problem, warm_start=start) for start in starts]
    highest = max(solution.certificate.dual for solution in solutions)
    for solution in solutions:
        assert solution.status != "optimal" or solution.objective >= highest * (1 - 1e-8)
