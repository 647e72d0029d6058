"""The path's own α is certified, and its events are those of direct solves."""

import numpy as np
import pytest

import qpsvm
from qpsvm.fit import path as path_module
from tests.helpers import blobs, four_points, machine

X, Y = blobs(16, 2)
GRID = np.random.default_rng(3).integers(0, 4, (16, 2))
HARD_CASES = {
    "plain": qpsvm.Problem(X, Y, C=100),
    "unbalanced": qpsvm.Problem(X, np.arange(16) % 4 == 0, C=100, kernel=qpsvm.RBF(1)),
    "w = 0": qpsvm.Problem([[0], [1], [2], [3], [4]], [0, 0, 1, 0, 0], C=100),
    "repeated rows": qpsvm.Problem(np.tile(X[:8], (2, 1)), Y, C=100, kernel=qpsvm.RBF(1)),
    "ties and singular elbows": qpsvm.Problem(GRID, GRID[:, 0] + Y / 2 + X[:, 0] > 1.5, C=100),
    "symmetric": qpsvm.Problem(np.vstack([X, -X]), np.append(Y, -Y), C=10),
    "weights": qpsvm.Problem(X, Y, C=100, sample_weight=np.arange(16) % 3 / 2),
    "no intercept": qpsvm.Problem(X, Y, C=100, intercept=False),
    "precomputed": qpsvm.Problem(X @ X.T - 9, Y, C=100, kernel=qpsvm.Precomputed()),
    "far from the origin": qpsvm.Problem(X + 1e4, Y, C=10),
    "hard margin": qpsvm.Problem(X, Y, C=np.inf, kernel=qpsvm.RBF(1)),
}


def places(solution):
    margins = solution.problem.y * solution.assessment.decision
    return np.where(abs(margins - 1) < 1e-8, "on", np.where(margins < 1, "inside", "outside"))


@pytest.mark.parametrize("name", HARD_CASES)
def test_the_path_agrees_with_direct_solves(name):
    problem = HARD_CASES[name]
    path, kept = qpsvm.solution_path(problem), problem.costs > 0
    assert path.skipped == []
    ends = np.concatenate([[0], path.breakpoints, [min(problem.C, 1e6)]])
    middles = (ends[:-1] + ends[1:]) / 2
    for C in [*middles, *ends[1:], problem.C]:
        assert qpsvm.certify(problem.replace(C=C), path.alpha(C)).passes()
    found = [places(qpsvm.solve(problem.replace(C=C))) for C in middles]
    expected = [
        (C, row, before[row], after[row])
        for C, before, after in zip(path.breakpoints, found, found[1:], strict=False)
        for row in np.flatnonzero((before != after) & kept)
    ]
    assert list(path.events.itertuples(index=False, name=None)) == expected


def test_two_points_reach_their_margins_at_two_over_the_squared_distance():
    path = qpsvm.solution_path(qpsvm.Problem([[0, 0], [3, 4]], [0, 1], C=np.inf))
    assert path.breakpoints == pytest.approx([2 / 25])
    assert path.at(0.01).alpha.tolist() == [0.01, 0.01]
    assert path.at(np.inf).margin == pytest.approx(2.5)


def test_a_solve_steps_over_equations_that_fail(monkeypatch):
    problem, calls, real = HARD_CASES["plain"], [], path_module.lstsq
    expected = qpsvm.solution_path(problem)

    def failing_once(*arguments, **keywords):
        calls.append(None)
        return (real(*arguments, **keywords)[0] * (0 if len(calls) == 4 else 1),)

    monkeypatch.setattr(path_module, "lstsq", failing_once)
    path = qpsvm.solution_path(problem)
    ((low, high),) = path.skipped
    assert low == pytest.approx(high, rel=2e-6) and path.at((low + high) / 2).status == "optimal"
    assert path.breakpoints == pytest.approx(expected.breakpoints, rel=2e-6)


def test_no_path_starts_from_an_answer_that_is_not_certified():
    beyond_float64 = qpsvm.Problem(X[:6] + 1e6, Y[:6], C=100, kernel=qpsvm.Polynomial(4))
    with pytest.raises(qpsvm.SolverFailedError, match="needs the optimum at C = 100"):
        qpsvm.solution_path(beyond_float64)


def test_what_has_no_path_is_refused():
    for name in ("squared", "svr", "nu-svc"):
        with pytest.raises(ValueError, match="hinge loss"):
            qpsvm.solution_path(machine(name))
    with pytest.raises(ValueError, match="at most 2000 rows"):
        qpsvm.solution_path(qpsvm.Problem(*blobs(2001)))
    with pytest.raises(ValueError, match="ends at the problem's C = 1"):
        qpsvm.solution_path(four_points(C=1)).at(2)
