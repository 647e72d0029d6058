"""SMO on a growing chunk of rows, which "auto" tries first on small problems."""

import numpy as np
import pytest

import qpsvm
from qpsvm.solvers.run import Run
from qpsvm.solvers.smo.chunking import solve_by_chunking
from tests.helpers import blobs, machine, may_be_uncertified


@pytest.mark.parametrize("n", [40, 700])
@pytest.mark.parametrize("name", ["svc", "nu-svc", "one-class"])
def test_it_reaches_the_interior_point_methods_optimum_unaided(name, n):
    problem = machine(name, n, d=8, kernel=qpsvm.RBF(0.2))
    answer = solve_by_chunking(problem.dual, 10**6, Run(), None)
    certificate = qpsvm.certify(problem, answer.alpha)
    assert answer.converged
    assert certificate.passes()
    assert certificate.dual == pytest.approx(qpsvm.solve(problem, "interior-point").objective, 1e-7)
    scores = problem.kernel_block() @ problem.dual.coef(answer.alpha)
    np.testing.assert_allclose(answer.scores, scores, atol=1e-10)


def test_rows_far_from_the_margin_get_no_kernel_row(monkeypatch):
    X, y = blobs(2000, apart=2.5)
    order = np.argsort(y)  # files are often sorted by class
    problem, filled = qpsvm.Problem(X[order], y[order], kernel=qpsvm.RBF(0.1)), []
    fill = problem.data.gram.fill
    monkeypatch.setattr(
        problem.data.gram, "fill", lambda rows, *rest: (filled.extend(rows), fill(rows, *rest))
    )
    assert qpsvm.solve(problem).status == "optimal"
    assert 0 < len(filled) == len(set(filled)) < 500


@may_be_uncertified
def test_it_keeps_an_iteration_limit():
    solution = qpsvm.solve(machine("svc", 700, kernel=qpsvm.RBF(2.0)), max_iter=150)
    assert (solution.status, solution.stats.iterations) == ("iteration_limit", 150)


def test_the_polish_finishes_where_smo_is_too_slow():
    solution = qpsvm.solve(machine("one-class", 700, kernel=qpsvm.RBF(2.0)))
    assert (solution.status, solution.raw.status) == ("optimal", "handed over")
