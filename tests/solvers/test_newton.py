"""SMO in turns with Newton's method, which is how "auto" solves a block."""

import numpy as np
import pytest

import qpsvm
from qpsvm.solvers.request import Request
from qpsvm.solvers.run import Run
from qpsvm.solvers.stages import smo_attempt
from tests.helpers import blobs, every_machine, machine, may_be_uncertified


def unaided(problem, solver="auto"):
    """Return the working-set loop's answer, with no presolve or polish, and its steps."""
    run = Run()
    return smo_attempt(problem.dual, Request(solver, "dual", "auto"), run).solve(None), run


@every_machine
@pytest.mark.parametrize("n", [40, 600])
def test_it_reaches_the_optimum_unaided_in_a_few_steps_a_row(name, n):
    problem = machine(name, n, d=8, kernel=qpsvm.RBF(0.2))
    answer, run = unaided(problem)
    assert answer.converged
    assert qpsvm.certify(problem, problem.shaped(answer.alpha)).passes()
    assert run.iterations <= 30 * n
    scores = problem.kernel_block() @ problem.dual.coef(answer.alpha)
    np.testing.assert_allclose(answer.scores, scores, atol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kernel", [qpsvm.RBF(0.3), qpsvm.Polynomial(2)])
def test_on_a_kernel_of_low_rank_it_needs_a_fraction_of_smos_steps(kernel, intercept):
    problem = qpsvm.Problem(*blobs(300, 2, apart=0.5), C=1000, kernel=kernel, intercept=intercept)
    (answer, run), (_, plain) = unaided(problem), unaided(problem, "smo")
    assert qpsvm.certify(problem, answer.alpha).passes()
    assert (run.solvers, plain.solvers) == (["smo", "newton"], ["smo"])
    assert run.iterations < plain.iterations / 10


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


def test_blocks_smaller_than_the_free_set_still_finish():
    problem = qpsvm.Problem(*blobs(1500, 4, apart=0.5), C=10, kernel=qpsvm.RBF(0.5))
    assert qpsvm.solve(problem, memory_limit=2e5).status == "optimal"


def test_a_stall_at_rounding_level_ends_although_the_loop_shrinks():
    X, y = blobs(2500, 3, apart=1.0)
    constraints, rounds = [qpsvm.ValueConstraint(X[y < 0][:5], low=0)], []
    problem = qpsvm.Problem(X, y, kernel=qpsvm.RBF(1.0), constraints=constraints)
    assert qpsvm.solve(problem, callback=rounds.append).status == "optimal"
    assert len(rounds) < 400
