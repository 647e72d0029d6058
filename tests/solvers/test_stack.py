"""Many pairs of classes, solved and certified at once."""

from dataclasses import astuple, replace
from fractions import Fraction
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, svm

import qpsvm
from qpsvm.certificate.stack import assess_stack, certificate_from, figures_of_each
from qpsvm.fit.train import train_along
from qpsvm.problems.stack import ProblemStack
from qpsvm.problems.training_set import TrainingSet
from qpsvm.solvers.kernel_cache import stored_whole
from qpsvm.solvers.run import Run

KERNELS = [qpsvm.RBF(0.5), qpsvm.Polynomial(2), qpsvm.Linear()]


def classes(sizes, d=3):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(y), d)) + rng.normal(size=(len(sizes), d))[y], y


MACHINES = [
    partial(qpsvm.Problem, C=3),
    partial(qpsvm.Problem, C=3, squared=True),
    partial(qpsvm.Problem, C=3, huber=0.5),
    partial(qpsvm.NuProblem, nu=0.3),
]


def stack_and_problems(kernel, state=MACHINES[0]):
    X, y = classes([9, 7, 20, 12], d=30 if kernel == qpsvm.Linear() else 3)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    members = [np.flatnonzero(np.isin(y, pair)) for pair in combinations(range(4), 2)]
    problems = [state(X[r], y[r], kernel=kernel, sample_weight=weights[r]) for r in members]
    sizes = np.array(list(map(len, members)))
    rows = np.array([np.pad(r, (0, sizes.max() - len(r))) for r in members]).T
    signs = np.where(y[rows] == [y[r].max() for r in members], 1.0, -1.0)
    data = TrainingSet.from_input(X, kernel, weights)
    data = data.with_gram(stored_whole(data.gram, Run()))
    return ProblemStack(data, rows, sizes, signs, problems[0]), problems


def certificates_of(stack, alpha):
    figures, _ = figures_of_each(assess_stack(stack, alpha, 1e-8).certificate)
    return list(map(certificate_from, figures))


def padded(stack, alphas):
    return np.array([np.pad(alpha, (0, len(stack.rows) - len(alpha))) for alpha in alphas]).T


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("state", MACHINES)
def test_a_stack_gets_the_certificates_that_its_problems_get_alone(kernel, state):
    stack, problems = stack_and_problems(kernel, state)
    solutions = list(map(qpsvm.solve, problems))
    alpha = padded(stack, [solution.alpha for solution in solutions])
    for solution, stacked in zip(solutions, certificates_of(stack, alpha), strict=True):
        alone = solution.certificate
        assert stacked.passes()
        assert astuple(stacked)[:3] == pytest.approx(astuple(alone)[:3], rel=1e-10, abs=1e-10)
        assert stacked.rounding >= 0.7 * alone.rounding


@pytest.mark.parametrize("state", MACHINES)
@pytest.mark.parametrize("share", [0.0, 0.5, 0.999])
def test_short_of_the_optimum_a_stacks_bounds_still_hold(state, share):
    stack, problems = stack_and_problems(KERNELS[0], state)
    solutions = list(map(qpsvm.solve, problems))
    alpha = share * padded(stack, [s.alpha for s in solutions]) + (1 - share) * stack.start()
    for number, stacked in enumerate(certificates_of(stack, alpha)):
        alone = qpsvm.certify(problems[number], alpha[: stack.sizes[number], number])
        assert not stacked.passes()
        assert stacked.dual == pytest.approx(alone.dual, rel=1e-11, abs=1e-12)
        assert stacked.dual < solutions[number].objective < alone.primal <= stacked.primal + 1e-12


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("sizes", [[8, 9, 12, 10, 8], [260, 270, 250]])
@pytest.mark.parametrize(
    ("name", "settings"),
    [("SVC", {}), ("SVC", {"kernel": "linear"}), ("NuSVC", {}), ("NuSVC", {"kernel": "linear"})],
)
def test_stacks_need_no_help_and_agree_with_libsvm(name, settings, sizes, storage, monkeypatch):
    X, y = classes(sizes, d=8)
    if settings and sizes[0] > 250:  # larger linear problems go to the methods that keep w
        X, y = X[:700], y[:700]
    monkeypatch.setattr("qpsvm.fit.train.execute", None)
    monkeypatch.setattr("qpsvm.fit.stacks._STACK_ENTRIES", 100)  # several groups of classes
    ours = getattr(qpsvm, name)(**settings, decision_function_shape="ovo").fit(storage(X), y)
    theirs = getattr(svm, name)(**settings, decision_function_shape="ovo", tol=1e-9).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
    assert ours.n_iter_.max() <= 10 * 2 * max(sizes)  # ten steps a row


def test_a_linear_stacks_certificate_holds_for_the_w_that_is_kept():
    X, y = classes([6, 7, 5], d=4)
    fitted = qpsvm.SVC(kernel="linear", C=2).fit(X + 30, y)
    exact = np.vectorize(Fraction)
    for number, pair in enumerate(combinations(range(3), 2)):
        rows, w = np.isin(y, pair), exact(fitted.coef_[number])
        values = exact(X[rows] + 30) @ w + Fraction(fitted.intercept_[number])
        P = w @ w / 2 + 2 * np.maximum(1 - np.where(y[rows] == pair[0], 1, -1) * values, 0).sum()
        certificate = fitted.certificates_[number]
        assert abs(P - Fraction(certificate.primal)) <= certificate.rounding * P <= 1e-8 * P


def test_an_impossible_nu_is_refused_before_any_kernel_value():
    def never(A, B):
        raise AssertionError

    with pytest.raises(ValueError, match="classes 1 and 2"):
        qpsvm.NuSVC(kernel=never).fit(*classes([20, 40, 5]))


def test_a_nu_that_is_too_small_for_one_pair_is_refused():
    X, y = classes([40, 40, 40], d=1)
    with pytest.raises(qpsvm.TrivialSolutionError, match="classes"):
        qpsvm.NuSVC(kernel="linear", nu=0.05).fit(X, y)


@pytest.mark.parametrize("fault", [1e-5, -1e-5, 100.0, np.nan, np.inf])
def test_an_infeasible_answer_fails_and_the_others_in_its_stack_still_pass(fault):
    stack, problems = stack_and_problems(KERNELS[0])
    solutions = [qpsvm.solve(problem) for problem in problems]
    alpha = padded(stack, [solution.alpha for solution in solutions])
    alpha[solutions[3].free[0], 3] += fault
    passes = [certificate.passes() for certificate in certificates_of(stack, alpha)]
    assert passes == [True, True, True, False, True, True]


@pytest.mark.parametrize("sizes", [[5, 9, 20, 3], [150, 460, 220]])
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


def test_a_pair_that_fails_in_its_stack_goes_on_from_where_it_stopped(monkeypatch):
    monkeypatch.setattr("qpsvm.certificate.stack._refined", lambda _, __, scores, ___: scores)
    X, y = datasets.load_wine(return_X_y=True)
    together = qpsvm.SVC(C=1e6, gamma=1e-6).fit(X, y)
    alone = qpsvm.SVC(C=1e6, gamma=1e-6).fit(X[y < 2], y[y < 2])
    assert together.fit_status_ == 0
    assert together._training.pairs[0].stats.seconds["presolve"] > 0  # a stack has no presolve
    assert together.n_iter_[0] <= 1.5 * alone.n_iter_[0]


@pytest.mark.parametrize("C", [np.longdouble(0.5), Fraction(1, 2)])
def test_a_stack_takes_any_real_number_as_c(C):
    X, y = classes([9, 9, 9])
    expected = qpsvm.SVC(C=0.5).fit(X, y).dual_coef_
    np.testing.assert_array_equal(qpsvm.SVC(C=C).fit(X, y).dual_coef_, expected)


@pytest.mark.parametrize("name", ["solver", "form"])
def test_a_stack_does_not_hide_a_wrong_setting(name):
    with pytest.raises(ValueError, match=name):
        qpsvm.SVC(**{name: True}).fit(*classes([9, 9, 9]))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_where_b_is_not_unique_a_stack_takes_the_middle_as_solve_does(kernel):
    X, y = classes([20, 30, 60, 45, 70])
    settings = {"C": 1e-3, "kernel": kernel, "class_weight": "balanced"}
    stacked, alone = (qpsvm.SVC(**settings, solver=name).fit(X, y) for name in ("auto", "smo"))
    np.testing.assert_allclose(stacked.intercept_, alone.intercept_, atol=1e-9)


def test_a_linear_stack_costs_no_memory_for_unused_columns():
    columns = np.random.default_rng(0).integers(2**40, size=40)
    X = sparse.csr_array((np.ones(40), (np.arange(40), columns)), shape=(40, 2**40))
    assert qpsvm.SVC(kernel="linear").fit(X, np.arange(40) % 4).score(X, np.arange(40) % 4) == 1


@pytest.mark.parametrize("kind", [qpsvm.SVC, qpsvm.NuSVC])
def test_pairs_too_many_to_store_compute_their_rows_to_the_same_answers(kind, monkeypatch):
    X, y = classes([300, 320, 280])
    monkeypatch.setattr("qpsvm.fit.train.execute", None)
    with monkeypatch.context() as patch:
        patch.setattr("qpsvm.solvers.smo.stack.CachedGram", None)
        stored = kind().fit(X, y)
    monkeypatch.setattr("qpsvm.solvers.kernel_cache.SMALL_KERNEL_ROWS", 0)
    np.testing.assert_allclose(kind().fit(X, y).intercept_, stored.intercept_, atol=1e-7)


def along(estimator, X, y, costs, weights=None):
    trainer = replace(estimator._trainer(), keeps_error_bounds=True)
    return list(train_along(trainer.task(X, y, weights), costs))


@pytest.mark.parametrize("rows", [60, 700])
@pytest.mark.parametrize("epsilon", [0.0, 0.2])
@pytest.mark.parametrize("level", [0.0, 1e4])
def test_regressions_costs_share_a_stack_and_agree_with_libsvm(rows, epsilon, level, monkeypatch):
    X, y = datasets.make_friedman1(rows, noise=1, random_state=0)
    y, weights, costs = y + level, np.resize([1, 2, 0, 0.5], rows), [0.01, 1, 30]
    monkeypatch.setattr("qpsvm.fit.train.execute", None)
    trainings = along(qpsvm.SVR(gamma=0.5, epsilon=epsilon), X, y, costs, weights)
    monkeypatch.undo()
    for C, training in zip(costs, trainings, strict=True):
        settings = {"C": C, "epsilon": epsilon, "sample_weight": weights}
        alone = qpsvm.solve(qpsvm.RegressionProblem(X, y, kernel=qpsvm.RBF(0.5), **settings))
        (pair,), f = training.pairs, training.model.predict(X)
        assert pair.certificate.primal == pytest.approx(alone.objective, rel=2e-8)
        radius, below, above = pair.error_bound
        assert abs(f - alone.predict(X)).max() <= radius + max(below, above) < 0.1
        theirs = svm.SVR(C=C, gamma=0.5, epsilon=epsilon, tol=1e-8).fit(X, y, weights)
        # Where a whole interval of b is optimal, LIBSVM may pick any of them.
        b = np.clip(theirs.intercept_[0], *alone.b_interval)
        np.testing.assert_allclose(f - pair.function.b + b, theirs.predict(X), atol=2e-3)


def test_precise_scores_settle_a_whole_chain(monkeypatch):
    X, y = classes([60, 60], d=20)
    costs, estimator = [1e5, 3e5], qpsvm.SVC(gamma=0.05)
    with monkeypatch.context() as patch:
        patch.setattr("qpsvm.certificate.stack._refined", lambda _, __, scores, ___: scores)
        assert all(training.pairs.alone for training in along(estimator, X, y, costs))
    for C, training in zip(costs, along(estimator, X, y, costs), strict=True):
        assert not training.pairs.alone
        problem, (pair,) = qpsvm.Problem(X, y, C=C, kernel=qpsvm.RBF(0.05)), training.pairs
        alpha = np.bincount(pair.function.rows, abs(pair.function.coef), len(y))
        again = qpsvm.certify(problem, alpha, pair.function.b, tol=1e-12)
        assert abs(again.gap - pair.certificate.gap) <= again.rounding + pair.certificate.rounding


def test_a_stacks_pairs_become_objects_only_on_request(monkeypatch):
    with monkeypatch.context() as patch:
        for name in ("Pair", "certificate_from"):
            patch.setattr(f"qpsvm.fit.training.{name}", None)
        X, y = classes([4] * 12)
        fitted = qpsvm.SVC().fit(X, y)
        fitted.predict(X)
    assert [certificate.passes() for certificate in fitted.certificates_] == [True] * 66
