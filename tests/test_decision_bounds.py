"""The enclosure holds the 120-digit optimum's decision values, however poor the answer."""

from decimal import localcontext

import numpy as np
import pytest
from scipy import sparse

import qpsvm
from experiments.robustness.oracle import Oracle
from tests.helpers import blobs, every_machine, machine, may_be_uncertified, public

NEW_ROWS = 4  # these have weight 0, so the oracle knows their kernel values but ignores them


def exact_decisions(problem):
    oracle = Oracle(problem)
    best = oracle.optimum()
    with localcontext(prec=120):
        alpha = best.alpha
        coef = alpha[:, 0] - alpha[:, 1] if alpha.ndim == 2 else alpha
        coef = coef if "svr" in problem.machine else coef * problem.y.astype(int)
        return (oracle.K @ coef + best.b) / (best.rho if problem.machine == "nu-svc" else 1)


def check_answers_of_every_quality(problem):
    truth, solution = exact_decisions(problem), qpsvm.solve(problem)
    noise = np.random.default_rng(0).normal(size=solution.alpha.shape) * solution.alpha.max()
    for size in (0, 1e-9, 1e-5, 1e-2, 0.3):
        alpha = solution.alpha + size * noise
        answer = qpsvm.solve(problem, lambda _, alpha=alpha: (alpha, None), polish=False)
        low, high = answer.decision_bounds(problem.X)
        assert (low <= truth).all() and (truth <= high).all()
        is_outside_tube = not answer.assessment.is_feasible  # then nothing is proven
        assert size > 1e-5 or is_outside_tube or np.isfinite(high - low).all()
    low, high = solution.decision_bounds(problem.X)
    assert (low <= truth).all() and (truth <= high).all()
    return (high - low).max() - np.ptp(solution.b_interval)


@may_be_uncertified
@every_machine
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.5) + qpsvm.Polynomial(2, 0.1)])
def test_the_bounds_hold_the_exact_optimum_and_are_tight_at_it(name, kernel):
    weights = np.append(np.random.default_rng(0).uniform(0.5, 2, 14), np.zeros(NEW_ROWS))
    problem = machine(name, n=len(weights), kernel=kernel, sample_weight=weights)
    assert check_answers_of_every_quality(problem) < 1e-3


@may_be_uncertified
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_hard_margin_far_from_the_origin_has_tight_bounds(form):
    X, y = blobs(14, apart=2)
    assert check_answers_of_every_quality(qpsvm.Problem(form(X + 1e4), y, C=np.inf)) < 1e-3


@may_be_uncertified
def test_the_bound_is_nearly_reached():
    """P = ½w² + 2(1 - w/2) has its optimum at w = 1, so at w = 0.9 the radius is exactly 0.1."""
    problem = qpsvm.Problem([[0.5], [-9.0]], [1, -1], C=2, intercept=False)
    answer = qpsvm.solve(problem, lambda _: ([2, 0], None, [0.9]), polish=False)
    low, high = answer.decision_bounds([[1.0]])
    assert low[0] == pytest.approx(0.8) and 1 <= high[0] < 1 + 1e-9


def test_every_optimal_intercept_is_covered():
    solution = qpsvm.solve(qpsvm.Problem([[-1.0], [1.0]], [-1, 1], C=0.1))
    assert np.ravel(solution.decision_bounds([[0.0]])) == pytest.approx([-0.8, 0.8], abs=1e-5)


def test_an_unbounded_rho_gives_no_nan():
    X, y = blobs(10)
    solution = qpsvm.solve(qpsvm.NuProblem(X, y, nu=1))
    low, high = solution.decision_bounds(X)
    assert (low <= solution.decision_function(X)).all()
    assert (solution.decision_function(X) <= high).all()


def test_nothing_is_claimed_for_a_kernel_that_was_only_tested():
    X, y = blobs(10)
    valid_if_sum_is_zero = qpsvm.Polynomial(1, coef0=-50)
    for rows, kernel in [(X @ X.T, qpsvm.Precomputed()), (X, valid_if_sum_is_zero)]:
        low, high = qpsvm.solve(qpsvm.Problem(rows, y, kernel=kernel)).decision_bounds(rows)
        assert (low == -np.inf).all() and (high == np.inf).all()


def test_rows_of_the_wrong_width_are_refused():
    with pytest.raises(ValueError, match="takes 3 columns, not 2"):
        qpsvm.solve(machine("svc")).decision_bounds([[1, 2]])


def test_every_row_of_svmguide1_is_decided():
    X, y = qpsvm.load_data(public("svmguide1"))
    new, truth = qpsvm.load_data(public("svmguide1.t"))
    X, new = (sparse.csr_array(rows).toarray() for rows in (X, new))
    X, new = (2 * (rows - X.min(axis=0)) / np.ptp(X, axis=0) - 1 for rows in (X, new))
    low, high = qpsvm.solve(qpsvm.Problem(X, y, kernel=qpsvm.RBF(0.25))).decision_bounds(new)
    assert ((low > 0) | (high < 0)).all()
    assert ((low > 0) == (truth == 1)).sum() == 3845  # 96.125%
