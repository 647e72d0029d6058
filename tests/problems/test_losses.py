"""The Huber, pinball and quantile losses and the hard tube, against outside truth."""

import math
from dataclasses import replace
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

import qpsvm
from qpsvm.problems.loss import Loss
from tests.helpers import blobs, every_solver, machine, may_be_uncertified

INF = math.inf


@pytest.mark.parametrize(
    ("kind", "paid", "upper", "ridge"),
    [
        ({}, [0, 1.5, 6], 3, 0),
        ({"squared": True}, [0, 0.75, 12], INF, 1 / 6),
        ({"huber": 1.0}, [0, 0.375, 4.5], 3, 1 / 3),
    ],
    ids=["hinge", "squared", "huber"],
)
def test_each_loss_by_hand(kind, paid, upper, ridge):
    loss = Loss(np.full(3, 3.0), **kind)
    assert loss.paid(np.array([-1, 0.5, 2])) == pytest.approx(paid)
    assert (loss.upper[0], loss.ridge[0]) == pytest.approx((upper, ridge))


@may_be_uncertified
@pytest.mark.parametrize("name", ["squared", "huber", "squared svr", "quantile svr"])
@pytest.mark.parametrize("factor", [0.5, 2])
def test_the_certificate_itself_catches_a_wrong_ridge(name, factor, monkeypatch):
    optimum, problem = qpsvm.solve(machine(name)).objective, machine(name)
    right = vars(Loss)["ridge"].__get__
    monkeypatch.setattr(Loss, "ridge", property(lambda loss: factor * right(replace(loss))))
    solution = qpsvm.solve(problem, "interior-point")
    assert solution.status != "optimal" and solution.objective >= optimum * (1 - 1e-8)


@given(st.integers(0, 10**6))
def test_the_best_offset_of_any_mixture_of_losses(seed):
    rng, n = np.random.default_rng(seed), 6
    squared, sign = rng.random(n) < 0.3, np.resize([1.0, -1.0], n)
    loss = Loss(np.ones(n), squared, ~squared * rng.choice([0, 0.5, 2], n))
    kinks = rng.integers(-4, 5, n).astype(float)

    def paid(b):
        return loss.paid(sign * (kinks - b)).sum()

    (low, high), least = loss.best_offset(kinks, sign), minimize_scalar(paid, (-9, 9)).fun
    assert [paid(low), paid(high)] == pytest.approx([least, least], abs=1e-7)
    assert min(paid(low - 0.01), paid(high + 0.01)) > paid(low) + 1e-6


@pytest.mark.parametrize("quantile", [0.15, 0.5, 0.85])
def test_with_no_features_the_intercept_is_the_quantile_or_the_expectile(quantile):
    y = np.arange(11.0) ** 2
    problem = qpsvm.RegressionProblem(np.zeros((11, 1)), y, epsilon=0, quantile=quantile)
    assert qpsvm.solve(problem).b == np.quantile(y, quantile, method="inverted_cdf")
    residuals = y - qpsvm.solve(problem.replace(squared=True)).b
    assert np.where(residuals > 0, quantile, 1 - quantile) @ residuals == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("huber", [0, 0.5])
def test_the_pinball_loss_is_the_textbooks(huber):
    (X, y), w, b = blobs(), cp.Variable(3), cp.Variable()

    def paid(s):
        return cp.sum(cp.huber(cp.pos(s), huber)) / (2 * huber) if huber else cp.sum(cp.pos(s))

    s = 1 - cp.multiply(y, X @ w + b)
    least = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 2 * paid(s) + 0.6 * paid(-s)))
    solution = qpsvm.solve(qpsvm.Problem(X, y, C=2, pinball=0.3, huber=huber))
    assert solution.objective == pytest.approx(least.solve("CLARABEL"), rel=1e-7)


def test_the_hard_tube_by_hand():
    problem = qpsvm.RegressionProblem([[0], [1], [2]], [0, 1, 4], C=INF, epsilon=0.75)
    exact, solution = qpsvm.solve_exact(problem), qpsvm.solve(problem)
    assert (exact.w, exact.b) == ([Fraction(3, 2)], Fraction(1, 4))
    low, high = solution.decision_bounds([[4]])
    assert 6.25 - 1e-5 < low[0] <= 6.25 <= high[0] < 6.25 + 1e-5
    assert not qpsvm.certify(problem, solution.alpha, 0.3).passes(1e-3)


@every_solver
@pytest.mark.parametrize("intercept", [True, False])
def test_a_tube_that_fits_nothing_is_refused_with_a_witness(solver, form, intercept):
    problem = machine("svr", C=INF, intercept=intercept)
    with pytest.raises(qpsvm.NotSeparableError, match="a wider tube") as refusal:
        qpsvm.solve(problem, solver, form=form)
    c = refusal.value.witness
    assert c @ problem.X == pytest.approx(0, abs=1e-12)
    assert not intercept or c.sum() == pytest.approx(0, abs=1e-12)
    assert c @ problem.y > problem.epsilon * abs(c).sum() + 1e-3


@pytest.mark.parametrize("solve", [qpsvm.solve, qpsvm.solve_exact])
def test_equal_rows_whose_targets_no_tube_holds(solve):
    problem = qpsvm.RegressionProblem([[1], [2], [1]], [0, 9, 1], C=INF, epsilon=0.25)
    with pytest.raises(qpsvm.NotSeparableError, match=r"rows 0 and 2 coincide.* by 0\.25"):
        solve(problem.replace(kernel=qpsvm.Polynomial(2)))
    assert float(solve(problem.replace(epsilon=0.5)).objective) == pytest.approx(32)


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("svc", {"huber": 1, "squared": True}, "choose one"),
        ("svc", {"huber": 1, "C": INF}, "huber means nothing"),
        ("svc", {"pinball": 1, "C": INF}, "pinball means nothing"),
        ("svr", {"quantile": 0.9, "C": INF}, "quantile means nothing"),
        ("svr", {"squared": True, "C": INF}, "squared means nothing"),
        ("nu-svr", {"C": INF}, "no hard margin"),
        ("svc", {"pinball": -1}, "pinball must be zero or a positive"),
        ("svr", {"huber": math.nan}, "huber must be"),
        ("svr", {"quantile": 1}, "quantile must be between 0 and 1"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(name, changes, words):
    with pytest.raises(ValueError, match=words):
        machine(name, **changes)


@pytest.mark.parametrize("format", ["qpsvm", "libsvm"])
def test_pinball_on_several_classes_keeps_libsvms_layout(tmp_path, format):
    X, y = blobs(45)[0], np.arange(45) % 3
    svc = qpsvm.SVC(pinball=0.5, gamma=0.5, decision_function_shape="ovo").fit(X + y[:, None], y)
    assert svc.dual_coef_[0, : svc.n_support_[0]].min() < 0  # a sign that the hinge never has
    qpsvm.save(svc, tmp_path / "m", format=format)
    assert qpsvm.load(tmp_path / "m").predict(X).tolist() == svc.predict(X).tolist()
    first_pair = slice(svc.n_support_[:2].sum())
    K = qpsvm.RBF(0.5)(X, svc.support_vectors_[first_pair])
    values = K @ svc.dual_coef_[0, first_pair] + svc.intercept_[0]
    assert values == pytest.approx(svc.decision_function(X)[:, 0])


def test_a_sweep_of_a_quantile_is_judged_by_the_quantile_loss():
    X, y = np.zeros((5, 1)), np.arange(5.0)
    problem = qpsvm.RegressionProblem(X, y, epsilon=0, quantile=0.9)  # f = 4
    assert qpsvm.sweep(problem, test=(X[:2], [2, 5])).best["error"] == pytest.approx(0.55)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("moons --huber 0.5 --pinball 0.25", "Huber δ = 0.5, pinball τ = 0.25"),
        ("diabetes --machine svr --quantile 0.9 --scale standard", "quantile q = 0.9"),
        ("diabetes --machine svr --hard --epsilon 140", "hard tube"),
    ],
)
def test_the_command_line_trains_and_checks_each_loss(cli, options, words):
    code, out, _ = cli(f"train {options} --model m.json")
    assert code == 0 and words in out
    assert cli(f"check {options.split()[0]} --model m.json")[0] == 0


def test_help_lists_the_main_parameters_first():
    import inspect

    assert list(inspect.signature(qpsvm.SVC).parameters)[:3] == ["C", "kernel", "degree"]


@pytest.mark.parametrize(("step", "miss"), [(1e6, 0.01), (1e9, 1.0)])
def test_a_narrow_tube_that_nothing_fits_is_refused_on_wide_targets(step, miss):
    y = step * np.arange(4) + [0, miss, 0, miss]
    problem = qpsvm.RegressionProblem([[0], [1], [2], [3]], y, C=np.inf, epsilon=miss / 4)
    with pytest.raises(qpsvm.NotSeparableError):
        qpsvm.solve(problem)


@pytest.mark.parametrize("cv", [2, "loo"])
def test_a_sweep_goes_from_the_hinge_to_the_pinball_loss(cv):
    X, y = np.random.default_rng(0).normal(size=(12, 2)), np.arange(12) % 2
    frame = qpsvm.sweep(qpsvm.Problem(X, y), pinball=[0, 0.5], cv=cv).to_frame()
    assert frame.status.eq("optimal").all() and set(frame.pinball) == {0, 0.5}
