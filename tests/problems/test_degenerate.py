"""Degenerate problems get the true answer, or a refusal that says what to do."""

import pickle

import numpy as np
import pytest

import qpsvm
from qpsvm.solvers.refusals import trivial
from tests.helpers import blobs, case_table, every_solver, machine

RBF = qpsvm.RBF(0.5)


def test_a_nu_too_large_is_refused_with_the_largest_which_is_solved():
    X, y = blobs(30)[0], np.arange(30) < 9
    with pytest.raises(ValueError, match=r"at most 0\.6,"):
        qpsvm.NuProblem(X, y, nu=0.61)
    assert qpsvm.solve(qpsvm.NuProblem(X, y, nu=0.6, kernel=RBF)).alpha[y] == pytest.approx([1] * 9)


@every_solver
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.Polynomial(1)])
def test_a_nu_too_small_is_refused_with_the_threshold(solver, form, kernel):
    problem = qpsvm.NuProblem(*case_table("nusvc_trivial_nu"), nu=0.2, kernel=kernel)
    with pytest.raises(qpsvm.TrivialSolutionError, match=r"up to 0\.5488930628") as refusal:
        qpsvm.solve(problem, solver, form=form)
    assert pickle.loads(pickle.dumps(refusal.value)).nu_threshold == pytest.approx(0.54889306286)


def test_above_that_threshold_it_is_solved():
    solution = qpsvm.solve(qpsvm.NuProblem(*case_table("nusvc_trivial_nu"), nu=0.71))
    expected = [0.6678245, 0.5065542, 0.2681222]
    assert np.append(solution.w, solution.b) / solution.rho == pytest.approx(expected, abs=1e-7)


def test_a_linear_one_class_machine_on_centred_rows_is_refused():
    X = np.vstack([blobs()[0], -blobs()[0]])
    with pytest.raises(qpsvm.TrivialSolutionError, match=r"every nu on these rows.*RBF"):
        qpsvm.solve(qpsvm.OneClassProblem(X))


@every_solver
def test_one_class_at_the_ends_of_nu(solver, form):
    X = np.column_stack(case_table("oneclass_small_nu"))
    problem = qpsvm.OneClassProblem(X, nu=1e-5, kernel=qpsvm.RBF(1))
    tiny = qpsvm.solve(problem, solver, form=form)
    assert tiny.support.tolist() == [0, 7, 10, 23]
    assert tiny.rho / 30e-5 == pytest.approx(0.585858567285, abs=1e-12)
    assert (tiny.predict(X) == 1).all()
    whole = qpsvm.solve(problem.replace(nu=1), solver, form=form)
    assert whole.alpha == pytest.approx(np.ones(30))
    assert whole.b_interval == (-np.inf, pytest.approx(-30 * 0.86493390165))


@every_solver
def test_tiny_targets(solver, form):
    X, y = case_table("svr_small_targets")
    problem = qpsvm.RegressionProblem(X, y, C=1e-3, epsilon=1e-5, kernel=RBF)
    solution = qpsvm.solve(problem, solver, form=form)
    expected = pytest.approx([3.21845337187e-8, 3.63132332771e-5], rel=1e-10, abs=0)
    assert ([solution.objective, solution.b], len(solution.support)) == (expected, 9)


@pytest.mark.parametrize("name", ["svr", "nu-svr", "squared svr"])
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), RBF])
@pytest.mark.parametrize(("factor", "offset"), [(2.0**-27, 0), (2.0**27, 0), (1, 2.0**20)])
def test_targets_in_other_units_give_the_same_function(name, kernel, factor, offset):
    plain = machine(name, 40, kernel=kernel)
    changes = {"y": factor * plain.y + offset, "C": plain.C * (1 if plain.squared else factor)}
    if name != "nu-svr":
        changes["epsilon"] = factor * plain.epsilon
    moved = qpsvm.solve(plain.replace(**changes)).predict(plain.X)
    assert (moved - offset) / factor == pytest.approx(qpsvm.solve(plain).predict(plain.X), abs=1e-7)


@every_solver
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), RBF])
def test_a_tube_that_holds_every_row_costs_nothing(solver, form, kernel):
    X, constant = blobs(8)[0], np.full(8, 0.3)
    for problem, interval in (
        (qpsvm.RegressionProblem(X, np.arange(8), epsilon=4, kernel=kernel), (3, 4)),
        (qpsvm.RegressionProblem(X, np.arange(8), epsilon=3.5, squared=True), (3.5, 3.5)),
        (qpsvm.RegressionProblem(X, constant, epsilon=0, kernel=kernel), (0.3, 0.3)),
        (qpsvm.NuRegressionProblem(X, constant, nu=0.3, kernel=kernel), (0.3, 0.3)),
    ):
        solution = qpsvm.solve(problem, solver, form=form)
        assert (solution.objective, len(solution.support), solution.b_interval) == (0, 0, interval)
        assert solution.predict(X) == pytest.approx(np.full(8, np.mean(interval)))


@every_solver
def test_nu_regression_with_nu_of_1_has_no_tube(solver, form):
    problem = machine("nu-svr", 30, kernel=RBF).replace(nu=1)
    plain = qpsvm.RegressionProblem(problem.X, problem.y, C=problem.C, epsilon=0, kernel=RBF)
    solution = qpsvm.solve(problem, solver, form=form)
    assert solution.coef == pytest.approx(qpsvm.solve(plain).coef, abs=1e-6)
    assert solution.epsilon == pytest.approx(0, abs=1e-9)


@every_solver
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.Polynomial(1, 1, 0)])
def test_a_hard_margin_that_needs_its_intercept_is_refused_with_a_witness(solver, form, kernel):
    problem = qpsvm.Problem([[1.0], [2.0], [3.0]], [0, 1, 1], C=np.inf, kernel=kernel)
    assert qpsvm.solve(problem).b == pytest.approx(-3)
    with pytest.raises(qpsvm.NotSeparableError, match="through the origin") as refusal:
        qpsvm.solve(problem.replace(intercept=False), solver, form=form)
    witness = refusal.value.witness
    assert (witness.min() >= 0, witness.sum()) == (True, pytest.approx(1))
    assert abs((witness * problem.y) @ problem.X[:, 0]) <= refusal.value.margin_bound < 1e-6


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda X, y: qpsvm.NuRegressionProblem(X, y, C=np.inf), "finite C"),
        (lambda X, y: qpsvm.RegressionProblem(X, y, epsilon=-1), "epsilon must be"),
        (lambda X, y: qpsvm.RegressionProblem(X, y * np.nan), "nan at row 0"),
        (lambda X, y: qpsvm.NuRegressionProblem(X, y, nu=0), "nu must be"),
        (lambda X, y: qpsvm.OneClassProblem(X, nu=1.5), "nu must be"),
        (lambda X, y: qpsvm.OneClassProblem(X, sample_weight=0 * y), "weight is zero"),
        (lambda X, y: qpsvm.Problem(X, y, intercept="no"), "True or False"),
        (
            lambda X, y: qpsvm.certify(qpsvm.Problem(X, y, intercept=False), 0 * y, 1),
            "no intercept",
        ),
    ],
)
def test_bad_parameters_are_named(state, message):
    with pytest.raises(ValueError, match=message):
        state(*blobs(6))


def test_one_wild_target_pulls_no_harder_than_a_large_one():
    X = np.linspace(0, 6, 200)[:, None]
    large, wild = (
        qpsvm.solve(qpsvm.RegressionProblem(X, np.append(value, np.sin(X[1:, 0])), kernel=RBF))
        for value in (1e3, 1e20)
    )
    assert wild.predict(X) == pytest.approx(large.predict(X), abs=1e-6)


@pytest.mark.filterwarnings("ignore::qpsvm.errors.NotCertifiedWarning")
def test_one_distant_row_does_not_make_w_look_like_zero():
    problem = qpsvm.OneClassProblem([[1], [2], [3], [1e16]], nu=0.5)
    solution = qpsvm.solve(problem, lambda problem: ([1, 1, 0, 1e-16], None), polish=False)
    assert solution.status == "inaccurate"


def test_an_objective_that_underflows_certifies_nothing():
    assert not qpsvm.certify(qpsvm.OneClassProblem([[1e-170], [2e-170]]), [0, 1]).passes()


@pytest.mark.filterwarnings("ignore::qpsvm.errors.NotCertifiedWarning")
def test_an_unfinished_nu_answer_far_from_w_0_is_not_examined_as_a_witness(monkeypatch):
    examined = []
    monkeypatch.setattr(trivial, "combination_norm", lambda *given: examined.append(given))
    problem = qpsvm.NuProblem(*blobs(700, 8, apart=0.2), nu=0.4, kernel=qpsvm.RBF(0.02))
    solution = qpsvm.solve(problem, "smo", max_iter=300)
    assert solution.assessment.norm < 1e-2 * solution.alpha.sum()  # small enough to be suspected
    assert (solution.status, examined) == ("iteration_limit", [])
