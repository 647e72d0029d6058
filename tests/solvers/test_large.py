"""Problems of more than one block."""

import csv

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC

import qpsvm
from tests.helpers import BACKENDS, blobs, peak_bytes, public


@pytest.fixture(scope="module")
def curved():
    problem = qpsvm.Problem(*blobs(1300, 4), C=3, kernel=qpsvm.RBF(0.8))
    return problem, qpsvm.solve(problem, "interior-point")


@pytest.mark.parametrize("solver", ["smo", "interior-point", *BACKENDS])
def test_decomposition_reaches_the_whole_optimum(curved, solver):
    problem, whole = curved
    assert len(whole.free) > 160  # more than a backend's first block holds
    assert not whole.stats.decomposed
    solution = qpsvm.solve(problem, solver, decompose=True)
    assert (solution.stats.solver, solution.stats.decomposed) == (solver, True)
    assert solution.objective == pytest.approx(whole.objective, rel=1e-8)


@pytest.mark.parametrize("solver", ["smo", "osqp"])
def test_decomposition_needs_no_polish_and_little_memory(solver):
    problem = qpsvm.Problem(*blobs(400), kernel=qpsvm.RBF(0.5))
    limit = 3e4 if solver == "smo" else 3e6
    solution = qpsvm.solve(problem, solver, polish=False, memory_limit=limit, tol=1e-6)
    assert solution.stats.decomposed
    assert qpsvm.certify(
        problem, SVC(gamma=0.5, tol=1e-7).fit(problem.X, problem.y)
    ).primal == pytest.approx(solution.objective, rel=1e-5)


def test_a_cache_and_the_blocks_share_the_memory_limit():
    X, y = blobs(4000, 200, apart=0.1)
    problem, limit = qpsvm.Problem(X, y, kernel=qpsvm.RBF(1 / 200)), 6e7

    def solve():
        assert qpsvm.solve(problem, memory_limit=limit, n_threads=1).status == "optimal"

    solve()  # compile before measuring
    assert peak_bytes(solve) < limit


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.1)])
@pytest.mark.slow
def test_results_repeat_exactly_on_any_number_of_threads(kernel):
    problem = qpsvm.Problem(*blobs(9000, 30, apart=0.3), kernel=kernel)
    first, *others = (qpsvm.solve(problem, n_threads=count).alpha for count in (2, 2, 1, 3))
    assert all(np.array_equal(first, other) for other in others)


def test_a_warm_start_saves_work_across_c_and_gamma(curved):
    problem, earlier = curved
    for options in ({"C": 3.5, "kernel": problem.kernel}, {"C": 3, "kernel": qpsvm.RBF(0.82)}):
        other = qpsvm.Problem(problem.X, problem.y, **options)
        cold, warm = (
            qpsvm.solve(other, "smo", tol=1e-3, warm_start=start) for start in (None, earlier)
        )
        assert warm.stats.iterations < cold.stats.iterations
    assert qpsvm.solve(problem, "smo", warm_start=earlier.alpha).stats.iterations == 0


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.1)])
def test_wide_sparse_data_is_never_made_dense(kernel):
    rng, n = np.random.default_rng(0), 3000
    columns = rng.zipf(1.3, n * 10) % 10**7  # dense, it would take 240 GB
    X = sparse.csr_array((np.ones(n * 10), (np.repeat(np.arange(n), 10), columns)), (n, 10**7))
    y = X[:, [2]].toarray().ravel() > 1
    assert (qpsvm.solve(qpsvm.Problem(X, y, kernel=kernel)).predict(X) == y).mean() > 0.99


@pytest.mark.parametrize(("kernel", "n"), [(qpsvm.Linear(), 8000), (qpsvm.Polynomial(2), 2500)])
@pytest.mark.slow
def test_a_constant_classifier_with_thousands_of_rows_on_the_margin(kernel, n):
    X, y = blobs(n, 4, apart=0)[0], np.arange(n) % 5 > 0
    solution = qpsvm.solve(qpsvm.Problem(X, y, kernel=kernel))
    assert (solution.margin, solution.b) == (np.inf, pytest.approx(1))
    assert solution.objective == pytest.approx(2 * n / 5, rel=1e-8)
    assert "constant" in repr(qpsvm.explain(solution))


@pytest.mark.parametrize("solver", ["auto", "smo"])
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.Polynomial(2)])
def test_many_inseparable_rows_are_refused(solver, kernel):
    with pytest.raises(qpsvm.NotSeparableError):
        qpsvm.solve(qpsvm.Problem(*blobs(3000), C=np.inf, kernel=kernel), solver)


def test_auto_finds_the_few_features_of_a_low_rank_kernel():
    X, y = blobs(3000, 2)
    solution = qpsvm.solve(qpsvm.Problem(X, y, C=1000, kernel=qpsvm.Polynomial(3)))
    explicit = qpsvm.Problem(X, y, C=1000, kernel=qpsvm.theory.polynomial_map(qpsvm.Polynomial(3)))
    assert solution.objective == pytest.approx(qpsvm.solve(explicit).objective, rel=1e-8)
    assert solution.stats.iterations < 200 * 3000


def test_auto_moves_on_when_smo_stalls():
    X, y = blobs(200, 6)
    solution = qpsvm.solve(qpsvm.Problem(X * np.logspace(0, 10, 6), y, C=100))
    assert solution.stats.solver == "smo+newton+interior-point"


@pytest.mark.parametrize("number", range(26))
@pytest.mark.slow
def test_public_problems_reach_their_listed_optimum(number):
    row = list(csv.DictReader(public("optima.csv").read_text().splitlines()))[number]
    X, y = qpsvm.load_data(public(row["file"]))
    X = (X - X.mean(0)) / X.std(0) if row["standardize"] == "True" else X
    kernel = qpsvm.RBF(float(row["gamma"])) if row["gamma"] else None
    figures = qpsvm.solve(qpsvm.Problem(X, y, C=float(row["C"]), kernel=kernel)).certificate
    assert figures.dual <= float(row["upper"]) * (1 + 1e-12)
    assert figures.primal >= float(row["lower"]) * (1 - 1e-12)


@pytest.mark.slow
def test_auto_gives_up_on_a_kernel_beyond_float64():
    X, y = blobs(1000, 3)
    with pytest.warns(qpsvm.NotCertifiedWarning, match="(?i)scale the features"):
        solution = qpsvm.solve(qpsvm.Problem(300 * X + 300, y, kernel=qpsvm.Polynomial(4)))
    assert solution.stats.iterations < 10**6


def test_a_sparse_column_far_from_the_origin_only_moves_b():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random((800, 40)) < 0.1, rng.random(800) < 0.9]).astype(float)
    y = X[:, :5].sum(axis=1) + X[:, -1] + rng.normal(size=800) > 1.5
    near = qpsvm.solve(qpsvm.Problem(sparse.csr_array(X), y))
    X[:, -1] += 2.0**20
    far = qpsvm.solve(qpsvm.Problem(sparse.csr_array(X), y))
    assert far.objective == pytest.approx(near.objective, rel=1e-8)
    assert far.w == pytest.approx(near.w, abs=1e-6)


@pytest.mark.parametrize("solver", BACKENDS)
@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_blocks_reach_a_loose_tolerance_without_the_polish(solver, tol):
    problem = qpsvm.Problem(*qpsvm.load_data("blobs:d=250"))
    solution = qpsvm.solve(problem, solver, tol=tol, decompose=True, polish=False, max_iter=5000)
    assert solution.status == "optimal"


def test_auto_keeps_to_smo_when_nothing_else_fits():
    problem = qpsvm.Problem(*blobs(200, 6), C=300, kernel=qpsvm.Polynomial(1))
    solution = qpsvm.solve(problem, memory_limit=5e5, polish=False)
    assert (solution.status, solution.stats.solver) == ("optimal", "smo+newton")
