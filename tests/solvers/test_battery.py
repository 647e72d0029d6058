"""The same problems with known answers, put to every solver and form."""

from importlib.util import find_spec

import numpy as np
import pytest
from scipy import sparse

import qpsvm
from experiments.robustness.oracle import Oracle
from tests.helpers import (
    BACKENDS,
    CASES,
    blobs,
    case_problem,
    every_solver,
    four_points,
    may_be_uncertified,
)

SOLVABLE = [name for name, case in CASES.items() if "objective" in case["expected"]]


@every_solver
@pytest.mark.parametrize("C", [np.inf, 10.0, 1e10])
def test_four_points(solver, form, C):
    solution = qpsvm.solve(four_points(C=C), solver, form=form)
    assert solution.alpha == pytest.approx([0.5, 0.5, 1, 0], abs=1e-12)
    assert [*solution.w, solution.b, solution.margin] == pytest.approx([1, -1, -1, 0.5**0.5])
    assert solution.support.tolist() == solution.free.tolist() == [0, 1, 2]
    assert solver == "auto" or (solution.stats.solver, solution.stats.form) == (solver, form)


@every_solver
@pytest.mark.parametrize("C", [2.0, np.inf])
@pytest.mark.parametrize("presolve", [False, True])
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.5), qpsvm.Polynomial(2, 0.1)])
def test_a_solvers_own_answer_has_the_right_signs(solver, form, C, presolve, kernel):
    X, y = blobs(20, apart=2 if np.isinf(C) else 0.5)
    problem = qpsvm.Problem(X + 1, y, C=C, kernel=kernel)
    truth = Oracle(problem).optimum()
    solution = qpsvm.solve(problem, solver, form=form, presolve=presolve, tol=1e-9)
    assert solution.alpha == pytest.approx(truth.alpha.astype(float), abs=1e-8)
    assert solution.raw.alpha == pytest.approx(truth.alpha.astype(float), abs=3e-3)
    assert solution.raw.b is None or solution.raw.b == pytest.approx(float(truth.b), abs=1e-3)


@every_solver
@pytest.mark.parametrize("name", sorted(set(SOLVABLE) - {"poly_uncentred"}))
def test_known_traps_are_solved(solver, form, name):
    expected, solution = CASES[name]["expected"], qpsvm.solve(case_problem(name), solver, form=form)
    assert solution.objective == pytest.approx(expected["objective"], rel=1e-8)
    assert solution.b_interval == pytest.approx(expected["b_interval"], abs=1e-7)
    assert solution.b == pytest.approx(np.mean(expected["b_interval"]), abs=1e-7)
    if "w" in expected:
        assert solution.w == pytest.approx(expected["w"], rel=1e-7, abs=1e-7)
    assert solution.alpha_is_unique == ("alpha" in expected)
    if "alpha" in expected:
        assert solution.alpha == pytest.approx(expected["alpha"], rel=1e-6)
        assert (len(solution.support), len(solution.bounded)) == (
            expected["n_support"],
            expected["n_at_bound"],
        )


@may_be_uncertified
def test_an_uncentred_polynomial_is_nearly_solved_and_honestly_labelled():
    problem = case_problem("poly_uncentred")
    solution = qpsvm.solve(problem)
    error = (
        float(Oracle(problem).primal(solution.alpha, solution.b, None))
        / CASES["poly_uncentred"]["expected"]["objective"]
        - 1
    )
    assert error < (1e-8 if solution.status == "optimal" else 1e-5)
    assert solution.status in ("optimal", "inaccurate")


@pytest.mark.parametrize("name", SOLVABLE)
def test_the_oracle_agrees_with_the_listed_optima(name):
    optimum = Oracle(case_problem(name)).optimum()
    assert float(optimum.objective) == pytest.approx(
        CASES[name]["expected"]["objective"], rel=1e-15
    )


@every_solver
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.Polynomial(1)])
def test_inseparable_data_is_refused_with_a_witness(solver, form, kernel):
    case = case_problem("hard_not_separable")
    with pytest.raises(qpsvm.NotSeparableError, match="convex hull") as refusal:
        qpsvm.solve(qpsvm.Problem(case.X, case.y, C=np.inf, kernel=kernel), solver, form=form)
    witness = refusal.value.witness
    assert witness.min() >= 0
    assert [witness[case.y > 0].sum(), witness[case.y < 0].sum()] == pytest.approx([1, 1])
    assert np.linalg.norm((witness * case.y) @ case.X) / 2 <= refusal.value.margin_bound + 1e-15
    assert refusal.value.margin_bound < (1e-13 if kernel == qpsvm.Linear() else 1e-6)


@every_solver
def test_an_indefinite_kernel_is_refused_with_a_witness(solver, form):
    problem = case_problem("sigmoid_indefinite")
    with pytest.raises(qpsvm.IndefiniteKernelError) as refusal:
        qpsvm.solve(problem, solver, form=form)
    c = refusal.value.witness
    assert abs(c.sum()) < 1e-12
    assert c @ np.tanh(problem.X @ problem.X.T + 1) @ c < -0.1


@every_solver
@pytest.mark.parametrize("presolve", [False, True])
def test_a_weight_is_a_number_of_repeats(solver, form, presolve):
    (X, y), weights, kernel = blobs(30), np.arange(30) % 4, qpsvm.RBF(0.5)
    rows = np.repeat(np.arange(30), weights)
    weighted, repeated = (
        qpsvm.solve(problem, solver, form=form, presolve=presolve)
        for problem in (
            qpsvm.Problem(X, y, kernel=kernel, sample_weight=weights),
            qpsvm.Problem(sparse.csr_array(X[rows]), y[rows], kernel=kernel),
        )
    )
    assert weighted.alpha == pytest.approx(np.bincount(rows, repeated.alpha, 30), abs=1e-7)
    assert weighted.decision_function(X) == pytest.approx(repeated.decision_function(X), abs=1e-7)


@every_solver
@pytest.mark.parametrize("C", [1.0, np.inf])
def test_a_wild_row_of_zero_weight_changes_nothing(solver, form, C):
    X, y = np.vstack([four_points().X, [1e20, -1e15]]), [-1, -1, 1, 1, -1]
    problem = qpsvm.Problem(X, y, C=C, sample_weight=[1, 1, 1, 1, 0])
    assert qpsvm.solve(problem, solver, form=form).alpha == pytest.approx([0.5, 0.5, 1, 0, 0])


@may_be_uncertified
def test_one_distant_row_does_not_make_the_others_look_inseparable():
    X, y = blobs(30, apart=3)
    X[0] *= 1e16
    problem = qpsvm.Problem(X, y, C=np.inf)
    assert (
        qpsvm.solve(problem).certificate.dual <= float(Oracle(problem).optimum().objective) * 1.001
    )


@pytest.mark.parametrize("solver", [name for name in ("piqp", "highspy") if find_spec(name)])
def test_other_cvxpy_solvers_work_by_name(solver):
    solution = qpsvm.solve(four_points(), solver.removesuffix("py").upper())
    assert solution.objective == pytest.approx(1)


@pytest.mark.parametrize("solver", BACKENDS)
def test_options_reach_the_backend(solver):
    with pytest.raises(qpsvm.SolverFailedError, match=solver):
        qpsvm.solve(four_points(), solver, options={"no_such_option": 1})
