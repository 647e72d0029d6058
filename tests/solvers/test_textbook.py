"""The textbook solvers, against closed forms and against their papers' own statements."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import qpsvm
from qpsvm.solvers.textbook.attempt import TEXTBOOK
from qpsvm.solvers.textbook.projected_gradient import project
from tests.helpers import MACHINES, blobs, four_points, machine, may_be_uncertified

X, Y = blobs(40)
WEIGHTS = np.resize([1.0, 2.0, 0.0, 0.5, 1.0], 40)
PROBLEMS = {
    "linear": qpsvm.Problem(X, Y, sample_weight=WEIGHTS),
    "rbf": qpsvm.Problem(X, Y, C=3, kernel=qpsvm.RBF(0.5), sample_weight=WEIGHTS),
    "sparse": qpsvm.Problem(sparse.random_array((40, 90), density=0.1, rng=0), Y),
}


@pytest.mark.parametrize("solver", ["mvp", "projected-gradient"])
def test_the_dual_methods_reach_the_optimum_unaided(solver):
    alpha = qpsvm.solve(four_points(), solver, polish=False, presolve=False).alpha
    assert alpha == pytest.approx([0.5, 0.5, 1, 0], abs=1e-6)
    for problem in PROBLEMS.values():
        solution = qpsvm.solve(problem, solver, polish=False, max_iter=5000)
        assert solution.objective == pytest.approx(qpsvm.solve(problem, "clarabel").objective)
        assert solution.stats.solver == solver


@pytest.mark.parametrize("solver", ["mvp", "projected-gradient"])
def test_a_hard_margin_that_does_not_exist_is_refused(solver):
    with pytest.raises(qpsvm.NotSeparableError):
        qpsvm.solve(qpsvm.Problem(X, Y, C=np.inf), solver, max_iter=3000)


def test_the_projection_is_the_nearest_feasible_point():
    point, C, alpha = 3 * X[:, 0], WEIGHTS + 0.5, cp.Variable(40)
    constraints = [alpha >= 0, alpha <= C, Y @ alpha == 0]
    cp.Problem(cp.Minimize(cp.sum_squares(alpha - point)), constraints).solve("CLARABEL")
    assert project(point, Y, C, True) == pytest.approx(alpha.value, abs=1e-4)


@may_be_uncertified
def test_pegasos_takes_the_steps_of_its_paper():
    lam, w, random = 0.1, np.zeros(3), np.random.default_rng(5)
    for t, i in enumerate(np.concatenate([random.permutation(40) for _ in range(3)]), 1):
        w = (1 - 1 / t) * w + (Y[i] * w @ X[i] < 1) * Y[i] * X[i] / (lam * t)
    problem = qpsvm.Problem(X, Y, C=1 / (lam * 40), intercept=False)
    solution = qpsvm.solve(problem, "pegasos", polish=False, max_iter=3, options={"seed": 5})
    assert solution.raw.w == pytest.approx(w)
    assert (solution.status, solution.stats.form) == ("iteration_limit", "primal")


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", PROBLEMS)
def test_pegasos_reaches_a_loose_tolerance_unaided(name, intercept):
    problem = PROBLEMS[name].replace(intercept=intercept)
    solution = qpsvm.solve(problem, "pegasos", tol=0.02, polish=False)
    assert solution.objective == pytest.approx(qpsvm.solve(problem).objective, rel=0.02)


@may_be_uncertified
@pytest.mark.parametrize("solver", ["coordinate", "pegasos"])
def test_a_seed_sets_the_order_of_the_rows(solver):
    first, again, other = (
        qpsvm.solve(PROBLEMS["linear"], solver, max_iter=30, options={"seed": seed}).raw.alpha
        for seed in (1, 1, 2)
    )
    assert first.tolist() == again.tolist() != other.tolist()
    with pytest.raises(ValueError, match="seed must be"):
        qpsvm.solve(PROBLEMS["linear"], solver, options={"seed": -1})


@pytest.mark.parametrize("solver", TEXTBOOK)
def test_what_they_do_not_fit_is_refused(solver):
    signs = qpsvm.WeightConstraint(np.eye(3), low=0)
    others = [machine(name) for name in MACHINES if name != "svc" and "no intercept" not in name]
    for problem in [*others, machine("svc", l1_ratio=1), machine("svc", constraints=[signs])]:
        with pytest.raises(ValueError, match="only the plain classifier"):
            qpsvm.solve(problem, solver)
    assert qpsvm.compare(machine("svr"), solvers=solver).rows[0]["status"] == "unsupported"
    with pytest.raises(ValueError, match="solves the whole"):
        qpsvm.solve(machine("svc"), solver, decompose=True)


def test_mvp_needs_an_intercept_and_pegasos_a_finite_cost():
    with pytest.raises(ValueError, match="needs an intercept"):
        qpsvm.solve(machine("no intercept"), "mvp")
    with pytest.raises(ValueError, match="no hard margin"):
        qpsvm.solve(four_points(), "pegasos")
