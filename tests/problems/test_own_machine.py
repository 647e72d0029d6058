"""A machine that the package lacks needs only a declaration."""

import pickle
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import qpsvm
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.declaration import INTERCEPT, Declaration, at_least
from qpsvm.problems.tasks import CLASSIFICATION
from tests.helpers import blobs, every_solver


class RejectOption(BaseProblem):
    """The hinge gets steeper below m = 0, so that f stays near 0 where it is unsure."""

    machine, task = "reject-option", CLASSIFICATION

    def __init__(self, X, y, *, C=1.0, slope=3.0, smooth=False, kernel=None, sample_weight=None):
        super().__init__(X, y, kernel, sample_weight, C=C, slope=slope, smooth=smooth)

    @staticmethod
    def declare(C, slope, smooth):
        hinge = at_least(1, cost=C, symbols=("1", "C"))
        steeper = at_least(0, cost=(slope - 1) * C, squared=smooth, symbols=("0", "(a - 1)C"))
        return Declaration([hinge, steeper], [INTERCEPT])


X, Y = blobs(30)


@every_solver
@pytest.mark.parametrize("smooth", [False, True])
def test_every_solver_reaches_the_optimum_of_its_own_statement(solver, form, smooth):
    w, b = cp.Variable(3), cp.Variable()
    m = cp.multiply(Y, X @ w + b)
    loss = cp.sum(cp.pos(1 - m)) + 2 * cp.sum(cp.pos(-m) ** (2 if smooth else 1))
    least = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss)).solve("CLARABEL")
    solution = qpsvm.solve(RejectOption(X, Y, smooth=smooth), solver, form=form)
    assert solution.objective == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.5)])
def test_it_goes_through_the_rest_of_the_product(kernel, tmp_path):
    problem = RejectOption(X[:, :2], Y, kernel=kernel)
    solution = pickle.loads(pickle.dumps(qpsvm.solve(problem)))
    report = qpsvm.explain(solution)
    assert report.verdict == "optimal" and report.to_frame().violation.max() < 1e-6
    assert "P = ½‖w‖² + Σ Cᵢ ξᵢ + Σ (a - 1)Cᵢ ξᵢ*" in str(report)
    assert "D = Σ αᵢ - ½‖w‖²" in str(report)
    for form in ("primal", "dual"):
        qp = qpsvm.formulate(problem, form=form)
        assert qp.cvxpy.solve("CLARABEL") == pytest.approx(solution.objective, rel=1e-6)
    assert r"0 \le \alpha^*_i \le (a - 1)C_i" in qp.to_latex()
    assert qpsvm.sweep(problem, C=[0.1, 1], cv=3).to_frame().status.eq("optimal").all()
    assert "slope = 3" in qpsvm.plot.boundary(solution).get_title()
    rows = qpsvm.compare(problem, solvers=["smo", "svc"], time_limit=None).rows
    assert [row["status"] for row in rows] == ["optimal", "unsupported"]
    qpsvm.save(solution, tmp_path / "model.json")
    loaded = qpsvm.load(tmp_path / "model.json")
    assert (loaded.machine, loaded.parameters["slope"]) == ("reject-option", 3)
    assert np.array_equal(loaded.predict(problem.X), solution.predict(problem.X))


def test_it_is_solved_in_fractions():
    # Three rows in one place: P = 2(1 - b)₊ + (1 + b)₊ + 2(b)₊ + 4(-b)₊ is least at b = 0.
    exact = qpsvm.solve_exact(RejectOption([[0]] * 3, [1, 1, -1]))
    assert (exact.b, exact.objective) == (0, Fraction(3))
