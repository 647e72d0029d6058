"""Many pairs of classes, solved and certified at once."""

from dataclasses import astuple
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from sklearn import datasets, svm

import qpsvm
from qpsvm.certificate.stack import assess_stack
from qpsvm.problems.stack import ProblemStack
from qpsvm.problems.training_set import TrainingSet
from qpsvm.solvers import auto as choice
from tests.helpers import four_points

KERNELS = [qpsvm.RBF(0.5), qpsvm.Polynomial(2), qpsvm.Laplacian(0.5)]


def classes(sizes, d=3):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(y), d)) + rng.normal(size=(len(sizes), d))[y], y


def stack_and_problems(kernel):
    X, y = classes([1, 7, 30, 12])
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    members = [np.flatnonzero(np.isin(y, pair)) for pair in combinations(range(4), 2)]
    is_positive = [y[rows] == y[rows].max() for rows in members]
    data, declaration = TrainingSet.from_input(X, kernel, weights), four_points(C=3).declaration
    stack = ProblemStack(data, members, is_positive, declaration)
    return stack, [
        qpsvm.Problem(X[rows], y[rows], C=3, kernel=kernel, sample_weight=weights[rows])
        for rows in members
    ]


def padded(stack, alphas):
    return np.array([np.pad(alpha, (0, len(stack.rows) - len(alpha))) for alpha in alphas]).T


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("share", [0.0, 0.5, 1 - 1e-6, 1.0])
def test_a_stack_gets_the_certificates_that_its_problems_get_alone(kernel, share):
    stack, problems = stack_and_problems(kernel)
    alphas = [share * qpsvm.solve(problem).alpha for problem in problems]
    _, _, certificates = assess_stack(stack, padded(stack, alphas))
    for problem, alpha, stacked in zip(problems, alphas, certificates, strict=True):
        alone = qpsvm.certify(problem, alpha)
        assert stacked.passes() == alone.passes() == (share == 1)
        assert astuple(stacked)[:3] == pytest.approx(astuple(alone)[:3], rel=1e-11, abs=1e-12)
        assert stacked.rounding == pytest.approx(alone.rounding, rel=0.2, abs=0)
        assert stacked.residuals == pytest.approx(alone.residuals, abs=1e-12)


@pytest.mark.parametrize("fault", [1e-5, -1e-5, 100.0, np.nan, np.inf])
def test_an_infeasible_answer_fails_and_the_others_in_its_stack_still_pass(fault):
    stack, problems = stack_and_problems(KERNELS[0])
    solutions = [qpsvm.solve(problem) for problem in problems]
    alpha = padded(stack, [solution.alpha for solution in solutions])
    alpha[solutions[3].free[0], 3] += fault
    passes = [certificate.passes() for certificate in assess_stack(stack, alpha)[2]]
    assert passes == [True, True, True, False, True, True]


@pytest.mark.parametrize("sizes", [[5, 9, 20, 3], [150, 260, 90]])
@pytest.mark.parametrize("C", [1.0, 3000.0])  # at the larger, some pairs are left to `solve`
def test_each_pair_of_a_fit_is_the_optimum_of_its_own_problem(sizes, C):
    X, y = classes(sizes)
    X[1], y[1] = X[0], y[0]
    weights = np.resize([1.0, 2.0, 0.5, 1.0, 0.0], len(y))
    X[weights == 0] = 1e200  # rows of zero weight may be wild
    fitted = qpsvm.SVC(C=C, gamma=0.3, decision_function_shape="ovo").fit(X, y, weights)
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    for number, pair in enumerate(combinations(range(len(sizes)), 2)):
        rows = np.isin(y, pair)
        problem = qpsvm.Problem(
            X[rows], y[rows], C=C, kernel=qpsvm.RBF(0.3), sample_weight=weights[rows]
        )
        optimum = qpsvm.solve(problem, "interior-point")
        assert fitted.certificates_[number].passes()
        assert fitted.certificates_[number].primal == pytest.approx(optimum.objective, rel=2e-8)
        values = -fitted.decision_function(X)[:, number]
        np.testing.assert_allclose(values, optimum.decision_function(X), atol=1e-4)


def test_fifty_small_classes_agree_with_libsvm():
    X, y = classes([6] * 50, d=8)
    ours, theirs = qpsvm.SVC().fit(X, y), svm.SVC(tol=1e-10).fit(X, y)
    np.testing.assert_array_equal(ours.support_, theirs.support_)
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-4)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


def test_an_iteration_limit_holds_for_each_pair():
    with pytest.warns(qpsvm.NotCertifiedWarning):
        fitted = qpsvm.SVC(max_iter=5).fit(*classes([30, 30, 30]))
    assert fitted.n_iter_.tolist() == [5, 5, 5]


def test_an_iteration_limit_that_is_enough_for_libsvm_is_not_spent_on_the_last_digits():
    X, y = datasets.load_digits(return_X_y=True)
    assert svm.SVC(max_iter=300).fit(X, y).fit_status_ == 0
    assert qpsvm.SVC(max_iter=300).fit(X, y).fit_status_ == 0


def test_a_pair_that_fails_in_its_stack_takes_no_more_steps_than_it_would_alone():
    X, y = datasets.load_wine(return_X_y=True)
    together = qpsvm.SVC(C=1e4, gamma=1e-6).fit(X, y)
    alone = qpsvm.SVC(C=1e4, gamma=1e-6).fit(X[y < 2], y[y < 2])
    assert together.fit_status_ == 0
    assert choice.TINY_STEPS_PER_ROW * sum(y < 2) <= together.n_iter_[0] <= 1.1 * alone.n_iter_[0]


@pytest.mark.parametrize("C", [np.longdouble(0.5), Fraction(1, 2)])
def test_a_stack_takes_any_real_number_as_c(C):
    X, y = classes([9, 9, 9])
    expected = qpsvm.SVC(C=0.5).fit(X, y).dual_coef_
    np.testing.assert_array_equal(qpsvm.SVC(C=C).fit(X, y).dual_coef_, expected)


@pytest.mark.parametrize("name", ["solver", "form"])
def test_a_stack_does_not_hide_a_wrong_setting(name):
    with pytest.raises(ValueError, match=name):
        qpsvm.SVC(**{name: True}).fit(*classes([9, 9, 9]))
