"""A few wild rows must not hide the error in all the others."""

import numpy as np
import pytest
from scipy.special import expit

import qpsvm
from experiments.robustness import sweep
from tests.helpers import blobs, every_solver

KERNELS = pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.3)], ids=repr)


def with_wild_targets(size, n=60, count=3):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, 3))
    y = X[:, 0] + 0.1 * rng.normal(size=n)
    y[:count] = size * np.resize([1, 1, -1], count)
    return X, y


def with_opposed_rows(weight, n=80):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(n, 3))
    y = (X[:, 2] + 0.3 * rng.normal(size=n) > 0) * 1
    X[5:7], y[5:7] = [1, 0, 0], [0, 1]
    return X, y, np.where(np.isin(np.arange(n), [5, 6]), weight, 1.0)


@every_solver
@KERNELS
@pytest.mark.parametrize("size", [1e12, 1e100])
def test_wild_targets_give_the_model_that_mild_ones_do(solver, form, kernel, size):
    X, y = with_wild_targets(size)
    mild = qpsvm.solve(qpsvm.RegressionProblem(*with_wild_targets(100), kernel=kernel))
    wild = qpsvm.solve(qpsvm.RegressionProblem(X, y, kernel=kernel), solver, form=form)
    assert wild.predict(X) == pytest.approx(mild.predict(X), abs=1e-6)
    assert wild.objective == pytest.approx(3 * size)


@pytest.mark.parametrize("name", ["LinearSVR", "SVR", "NuSVR"])
@pytest.mark.parametrize("count", [5, 200])
def test_an_estimator_is_certified_through_a_missing_value_code(name, count):
    mild, wild = (
        getattr(qpsvm, name)().fit(*with_wild_targets(size, 900, count)) for size in (1e3, 1e20)
    )
    X = with_wild_targets(0)[0]
    assert wild.predict(X) == pytest.approx(mild.predict(X), abs=1e-3)


def test_wild_targets_are_found_where_most_targets_are_zero():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    problems = (
        qpsvm.RegressionProblem(
            X,
            np.append([size] * 20, np.maximum(X[20:, 0] - 2, 0)),
            epsilon=0,
            kernel=qpsvm.RBF(0.3),
        )
        for size in (100, 1e15)
    )
    mild, wild = map(qpsvm.solve, problems)
    assert wild.predict(X) == pytest.approx(mild.predict(X), abs=1e-4)


def test_targets_that_fade_away_are_not_outliers():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    assert qpsvm.LinearSVR().fit(X, expit(40 * (X[:, 0] - 1))).fit_status_ == 0


@KERNELS
@pytest.mark.parametrize("weights", [0.97 ** np.arange(2000), np.repeat([1, 1e-12], [900, 1100])])
def test_nor_are_ordinary_rows_among_many_that_hardly_count(kernel, weights):
    X, y = blobs(2000)
    assert qpsvm.solve(
        qpsvm.Problem(X, y, kernel=kernel, sample_weight=weights)
    ).certificate.passes()


@KERNELS
@pytest.mark.parametrize("weight", [3e10, 1e11, 2e11, 7e11])
def test_two_heavy_rows_that_cancel_leave_the_model_to_the_others(kernel, weight):
    mild, heavy = (
        qpsvm.solve(qpsvm.Problem(X, y, kernel=kernel, sample_weight=weights))
        for X, y, weights in map(with_opposed_rows, (1e3, weight))
    )
    X = mild.problem.X
    assert heavy.decision_function(X) == pytest.approx(mild.decision_function(X), abs=1e-4)


@KERNELS
def test_a_tiny_gap_does_not_excuse_a_model_that_ignores_the_ordinary_rows(kernel):
    X, y, weights = with_opposed_rows(1e13)
    heavy = qpsvm.Problem(X, y, kernel=kernel, sample_weight=weights)
    wild = qpsvm.RegressionProblem(
        *with_wild_targets(1e13, count=2), kernel=kernel, intercept=False
    )
    for problem, alpha in ((heavy, weights * (weights > 1)), (wild, 1.0 * (wild.y > 1e12))):
        figures = qpsvm.certify(problem, alpha, 0.0)
        assert figures.gap + figures.rounding < 1e-8 < 1e-3 < figures.residuals["undiluted_gap"]
        assert not figures.passes(1e-4)


def test_nor_does_it_excuse_a_w_of_its_own():
    problem = qpsvm.RegressionProblem(*with_wild_targets(1e13))
    best = qpsvm.solve(problem)
    assert qpsvm.certify(problem, w=best.w).passes()
    assert not qpsvm.certify(problem, w=best.w / 2).passes(1e-4)


def test_the_undiluted_gap_by_hand():
    # With w = 0, the shortfalls that count are 1, 1 and 1e9, and the wild row's α is at its bound.
    problem = qpsvm.RegressionProblem([[1], [1], [0]], [1, 1, 1e9], epsilon=0, intercept=False)
    figures = qpsvm.certify(problem, [0, 0, 1])
    assert (figures.primal, figures.dual) == (1e9 + 2, 1e9)
    # An ordinary row would pay 2 for one more unit of error, so the wild row counts as 2.
    assert figures.residuals["undiluted_gap"] == pytest.approx(2 / (10 * (1 + 1 + 2)))


@pytest.mark.parametrize("classes", [2, 3])
def test_weights_beyond_float64_are_not_optimal_and_the_warning_names_their_rows(classes):
    X, y, weights = with_opposed_rows(1e18)
    y[:4] = classes - 1  # a third class shifts the rows' numbers within the pair
    with pytest.warns(qpsvm.NotCertifiedWarning, match="comes from rows 5 and 6, which can hide"):
        assert qpsvm.SVC().fit(X, y, weights).fit_status_ == 1


def test_an_ordinary_problem_has_the_four_residuals_alone():
    X, y, _ = with_opposed_rows(1)
    assert len(qpsvm.solve(qpsvm.Problem(X, y, C=100)).certificate.residuals) == 4


@pytest.mark.parametrize("machine", ["svc", "svr", "svr-no-intercept", "nu-svr", "svr-squared"])
@pytest.mark.parametrize("seed", [0, 8, 14, 20])
def test_the_sweeps_judge_finds_no_fault_among_outliers(machine, seed):
    (result,) = sweep.trial(seed, [("auto", "auto")], machine, most_rows=16, outliers=True)
    assert not result.fault, str(result)
    if "wild targets" in result.kind and "squared" not in machine:
        assert result.outcome == "certified", str(result)
