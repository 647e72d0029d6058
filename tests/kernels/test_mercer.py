import pickle
from functools import partial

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


@pytest.mark.parametrize("intercept", [True, False])
def test_one_large_row_excuses_nothing_in_the_others(intercept):
    labels = np.resize([1, -1], 30)
    rows = np.random.default_rng(11).normal(size=(30, 5)) + 0.6 * labels[:, None]
    rows[0] = 1000
    kernel = qpsvm.Polynomial(3, 1.0, -1.0)
    with pytest.raises(qpsvm.IndefiniteKernelError) as refusal:
        qpsvm.solve(qpsvm.Problem(rows, labels, C=0.01, kernel=kernel, intercept=intercept))
    c = refusal.value.witness
    assert c @ (rows @ rows.T - 1) ** 3 @ c < -0.1
    assert abs(c.sum()) < 1e-12 or not intercept


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_large_entry_excuses_no_asymmetry(dtype):
    K = qpsvm.RBF(1.0)(X).astype(dtype)
    K[0, 0], K[5, 9] = 1e20, K[5, 9] + 0.01
    with pytest.raises(qpsvm.IndefiniteKernelError, match="not symmetric"):
        qpsvm.solve(stored(K))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("outlier", [0, 1e-6, 1e3, 1e8])
@pytest.mark.parametrize(
    "gram",
    [lambda A: A @ A.T, lambda A: (A @ A.T + 1) ** 2, lambda A: -cdist(A, A, "sqeuclidean")],
)
def test_a_valid_kernel_with_an_outlier_passes(gram, outlier, dtype):
    rows = X.copy()
    rows[0] *= outlier
    assert qpsvm.certify(stored(gram(rows).astype(dtype)), 0 * y).kernel_check == "tested"


def test_float32_that_rounding_made_asymmetric_is_certified():
    K = qpsvm.RBF(1.0)(X).astype(np.float32)
    K[np.triu_indices(80, 1)] *= np.float32(1 + 2**-23)
    exact = qpsvm.solve(qpsvm.Problem(X, y, kernel=qpsvm.RBF(1.0)))
    assert qpsvm.solve(stored(K)).objective == pytest.approx(exact.objective, rel=1e-5)


def test_what_is_forgiven_in_float64_is_counted():
    # The dual is 2α + 2⁻⁴⁷α² along its one direction, and rounding could explain that curvature.
    K = np.array([[1, 1 + 2**-47], [1 + 2**-47, 1]])
    problem = qpsvm.Problem(K, [0, 1], C=1e5, kernel=qpsvm.Precomputed())
    assert qpsvm.certify(problem, [1e5, 1e5]).rounding > 2**-47 * 1e5


@pytest.mark.parametrize(
    "state", [qpsvm.OneClassProblem, partial(qpsvm.Problem, y=y, intercept=False)]
)
def test_without_a_zero_sum_the_kernel_must_be_valid_in_full(state):
    with pytest.raises(qpsvm.IndefiniteKernelError):
        qpsvm.solve(state(-cdist(X, X, "sqeuclidean") / 2, kernel=qpsvm.Precomputed()))


@pytest.fixture
def too_large_to_test(monkeypatch):
    monkeypatch.setattr("qpsvm.kernels.mercer.FULL_TEST_ROWS", 100)
    monkeypatch.setattr("qpsvm.kernels.suspects._SAMPLE_ROWS", 100)
    monkeypatch.setattr("qpsvm.kernels.suspects._EXTREME_ROWS", 5)
    rows, labels = blobs(600, 5)
    return qpsvm.RBF(0.2)(rows), labels


def test_a_large_kernel_is_said_to_be_assumed_wherever_it_is_shown(too_large_to_test):
    solution = qpsvm.solve(qpsvm.Problem(*too_large_to_test, kernel=qpsvm.Precomputed()))
    for shown in (solution, solution.certificate, qpsvm.explain(solution)):
        assert "assumed" in repr(shown)


@pytest.mark.parametrize("entry", [-1000, 0.5])
def test_the_whole_diagonal_of_a_large_kernel_is_tested(too_large_to_test, entry):
    K, labels = too_large_to_test
    row = K.sum(axis=1).argmax()  # it has close neighbours, so 0.5 is too little as well
    K[row, row] = entry
    with pytest.raises(qpsvm.IndefiniteKernelError):
        qpsvm.certify(qpsvm.Problem(K, labels, kernel=qpsvm.Precomputed()), 0 * labels)


def test_the_support_rows_of_a_large_kernel_are_tested(too_large_to_test):
    K, labels = too_large_to_test
    i, j = qpsvm.solve(qpsvm.Problem(K, labels, kernel=qpsvm.Precomputed())).bounded[-2:]
    K[i, j] = K[j, i] = -1.5 * labels[i] * labels[j]
    problem = qpsvm.Problem(np.arange(600)[:, None], labels, kernel=looked_up(K))
    assert problem.check_kernel().grounds == "assumed"  # the first test misses these two rows
    with pytest.raises(qpsvm.IndefiniteKernelError):
        qpsvm.solve(problem)


def looked_up(K):
    return lambda A, B: K[np.ix_(A[:, 0].astype(int), B[:, 0].astype(int))]


def check_matrix(K, intercept=True):
    y = np.resize([1, -1], len(K))
    return qpsvm.Problem(K, y, kernel=qpsvm.Precomputed(), intercept=intercept).check_kernel()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("change", "is_mirrored"), [(2.5, True), (-2.5, True), (1e-9, False)])
def test_every_entry_of_a_large_matrix_is_tested(too_large_to_test, intercept, change, is_mirrored):
    for i, j in np.random.default_rng(0).integers(600, size=(5, 2)):
        K = too_large_to_test[0].copy()
        K[i, j] += change
        K[j, i] += change * is_mirrored
        with pytest.raises(qpsvm.IndefiniteKernelError):
            check_matrix(K, intercept)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_negative_direction_that_no_few_rows_show_is_found(too_large_to_test, intercept):
    v = np.random.default_rng(0).choice([-1, 1], 600) / 600**0.5
    K = too_large_to_test[0] + np.eye(600) - 2 * np.outer(v, v)
    with pytest.raises(qpsvm.IndefiniteKernelError) as refusal:
        check_matrix(K, intercept)
    c = refusal.value.witness
    assert c @ K @ c < -0.1 and (not intercept or abs(c.sum()) < 1e-12)
    assert check_matrix(K + 1.5 * np.outer(v, v), intercept).grounds == "assumed"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shift", [0, 1e4])
@pytest.mark.parametrize(
    "gram", [lambda A: A @ A.T, lambda A: 0 * A @ A.T, lambda A: -cdist(A, A, "sqeuclidean")]
)
def test_a_large_valid_matrix_is_not_refused(too_large_to_test, gram, shift, dtype):
    assert check_matrix(gram(blobs(600)[0] + shift).astype(dtype)).grounds == "assumed"


def test_an_estimator_says_that_its_kernel_is_assumed(too_large_to_test):
    estimator = qpsvm.SVC(kernel="precomputed")
    for fitted in (estimator, qpsvm.GridSearchCV(estimator, {"C": [1]}, cv=2, refit=False)):
        with pytest.warns(UserWarning, match="its validity is assumed"):
            fitted.fit(*too_large_to_test)


def test_a_few_outlying_rows_of_a_large_kernel_are_tested():
    rows, labels = blobs(FULL_TEST_ROWS + 500, 5)
    rows *= 1e-4  # so short that tanh is linear on them, to rounding
    rows[[11, 1500, 3000, 4400]] *= 1e5
    with pytest.raises(qpsvm.IndefiniteKernelError):
        qpsvm.certify(qpsvm.Problem(rows, labels, kernel=qpsvm.Sigmoid(0.01, 0)), 0 * labels)


def test_the_asymmetry_of_a_large_kernel_is_charged(too_large_to_test):
    K, labels = too_large_to_test
    alpha = qpsvm.solve(qpsvm.Problem(K, labels, kernel=qpsvm.Precomputed())).alpha
    skewed = K * (1 + 1e-14 * np.triu(np.ones_like(K), 1))
    even, uneven = (
        qpsvm.certify(qpsvm.Problem(matrix, labels, kernel=qpsvm.Precomputed()), alpha).rounding
        for matrix in (K, skewed)
    )
    assert uneven > 3 * even
