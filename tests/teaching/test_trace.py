import numpy as np
import pandas as pd
import pytest

import qpsvm
from tests.helpers import every_machine, machine


@every_machine
def test_the_smo_trace_climbs_to_the_optimum(name):
    problem = machine(name, 15, kernel=qpsvm.RBF(0.5), sample_weight=np.arange(15) % 3)
    steps, solution = qpsvm.trace(problem), qpsvm.solve(problem)
    assert steps.objective.iloc[-1] == pytest.approx(solution.objective, rel=1e-7)
    assert np.diff(steps.objective).min() > -1e-12
    coef = np.zeros(15)
    coef[problem.data.kept] = problem.kept_dual.coef(problem.kept_dual.start())
    for step in steps.itertuples():
        for row, change in ((step.i, step.step), (step.j, -step.step)):
            if not pd.isna(row):
                coef[row] += change
    assert coef == pytest.approx(solution.coef, abs=1e-3)


@every_machine
def test_the_interior_point_trace_brackets_the_optimum(name):
    problem = machine(name, 15)
    steps, optimum = qpsvm.trace(problem, "interior-point"), qpsvm.solve(problem).objective
    assert steps.dual.max() - 1e-12 <= optimum <= steps.primal.min() + 1e-12
    assert steps.gap.iloc[-1] < 1e-8


def test_a_step_names_its_walls_and_a_missing_partner():
    problem = qpsvm.RegressionProblem([[0.0], [1.0]], [0.0, 2.0], C=5, epsilon=0.5)
    first = qpsvm.trace(problem).iloc[0]
    assert first[["i", "i_wall", "j", "j_wall", "step"]].tolist() == [1, "upper", 0, "lower", 1]
    alone = qpsvm.trace(qpsvm.RegressionProblem([[1.0]], [2.0], C=5, epsilon=0.5, intercept=False))
    assert alone[["i", "i_wall", "step"]].to_numpy().tolist() == [[0, "upper", 1.5]]
    assert alone[["j", "j_wall"]].isna().all(axis=None)
    assert qpsvm.trace(problem.replace(epsilon=5)).gap.empty


@pytest.mark.parametrize("solver", ["smo", "interior-point"])
@pytest.mark.parametrize("name", ["svc", "svr"])
def test_iterates_end_at_the_optimum(name, solver):
    problem = machine(name, 15, sample_weight=np.arange(15) % 3)
    steps = qpsvm.trace(problem, solver, iterates=True)
    first, last = steps.iloc[0], steps.iloc[-1]
    assert qpsvm.certify(problem, last.alpha, last.b, w=last.w).passes(1e-6)
    assert not qpsvm.certify(problem, first.alpha, first.b, w=first.w).passes(1e-2)


def test_a_users_solver_is_followed_through_its_reports():
    problem = qpsvm.Problem([[-1], [1]], [0, 1], C=10)  # α = (1/2, 1/2) and w = 1

    def halving(problem, report):
        alpha = np.zeros(2)
        for _ in range(40):
            alpha += (0.5 - alpha) / 2
            report(alpha, 0.0)
        return alpha, 0.0

    def primal_only(problem, report):
        report(None, 0.0, [2.0])
        return None, 0.0, [2.0]

    steps = qpsvm.trace(problem, halving, iterates=True)
    assert (steps.alpha[1].tolist(), steps.dual[1]) == ([0.25, 0.25], 0.375)
    assert (len(steps), steps.attrs["status"]) == (40, "optimal")
    assert len(qpsvm.trace(problem, halving, max_iter=3)) == 3
    assert qpsvm.trace(problem, primal_only).loc[1].tolist()[:3] == pytest.approx([2, 0.5, 0.75])
    with pytest.raises(ValueError, match="reported no step"):
        qpsvm.trace(problem, lambda problem: ([0.5, 0.5], 0))


@pytest.mark.parametrize(
    "solver", ["smo", "interior-point", "coordinate", "mvp", "projected-gradient", "pegasos"]
)
def test_every_native_solver_brackets_the_optimum(solver):
    problem = machine("svc", 15, sample_weight=np.arange(15) % 3)
    steps, optimum = qpsvm.trace(problem, solver, max_iter=300), qpsvm.solve(problem).objective
    assert steps.dual.max() - 1e-12 <= optimum <= steps.primal.min() + 1e-12
    assert steps.gap.iloc[-1] < 0.05 < steps.gap.iloc[0]
    assert steps.index.is_monotonic_increasing and steps.index.is_unique
    assert 1 < len(qpsvm.trace(problem, solver, max_iter=3)) <= 4
    P, D = qpsvm.plot.convergence(steps, bounds=True).lines
    assert (P.get_ydata()[-1], D.get_ydata()[-1]) == (steps.primal.iloc[-1], steps.dual.iloc[-1])


@every_machine
def test_smos_bounds_are_the_certificates(name):
    problem = machine(name, 15)
    step = qpsvm.trace(problem, iterates=True, max_iter=4).iloc[-1]
    certificate = qpsvm.certify(problem, step.alpha)
    assert step.dual == pytest.approx(certificate.dual)
    assert step.primal == (np.inf if name == "hard svr" else pytest.approx(certificate.primal))


def test_mvp_names_its_pair_and_a_function_may_number_its_steps():
    problem = qpsvm.Problem([[0], [2]], [-1, 1])
    assert qpsvm.trace(problem, "mvp")[["i", "j", "step"]].to_numpy().tolist() == [[1, 0, 0.5]]

    def numbered(problem, report):
        report([0.1, 0.1], iteration=100)
        report([0.5, 0.5], iteration=200)
        return [0.5, 0.5], None

    assert qpsvm.trace(problem, numbered).index.tolist() == [100, 200]
