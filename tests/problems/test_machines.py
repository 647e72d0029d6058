"""Every machine, through every solver, against outside truth."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_svmlight_file

import qpsvm
from experiments.robustness.oracle import Oracle
from qpsvm.numerics.arrays import dense
from qpsvm.problems.machines.by_name import named_problem
from tests.helpers import BACKENDS, MACHINES, blobs, every_machine, every_solver, machine, public


@every_solver
@every_machine
def test_every_solver_reaches_the_exact_optimum(solver, form, name):
    for kernel in (qpsvm.Linear(), qpsvm.RBF(0.5)):
        problem = machine(name, 14, kernel=kernel, sample_weight=1 + np.arange(14) % 3)
        truth, solution = Oracle(problem).optimum(), qpsvm.solve(problem, solver, form=form)
        assert solution.objective == pytest.approx(float(truth.objective), rel=1e-9)
        exact = problem.dual.coef(truth.alpha.astype(float).ravel())
        assert solution.coef == pytest.approx(exact, abs=1e-7)
        # Where the solver says that it finished, its own answer has the right units and signs.
        assert solution.raw.certificate.worst < 1e-3 or solution.raw.status.endswith("_limit")


@every_machine
@pytest.mark.parametrize("solver", ["smo", "interior-point", BACKENDS[0], BACKENDS[-1]])
def test_small_blocks_reach_it_with_no_help(name, solver):
    problem = machine(name, 60, kernel=qpsvm.RBF(0.5))
    bytes_per_entry = {"smo": 8, "interior-point": 48}.get(solver, 160)
    solution = qpsvm.solve(
        problem, solver, decompose=True, presolve=False, polish=False, tol=1e-5,
        memory_limit=bytes_per_entry * 45**2,
    )  # fmt: skip
    assert solution.stats.decomposed
    assert solution.objective == pytest.approx(qpsvm.solve(problem).objective, rel=2e-5)


@every_machine
def test_a_weight_is_a_number_of_repeats(name):
    weights, kernel = np.arange(30) % 3, qpsvm.RBF(0.5)
    weighted, rows = (
        machine(name, 30, kernel=kernel, sample_weight=weights),
        np.repeat(range(30), weights),
    )
    repeated = weighted.replace(
        X=sparse.csr_array(weighted.X[rows]), y=weighted.y[rows], sample_weight=None
    )
    first, second = qpsvm.solve(weighted), qpsvm.solve(repeated)
    assert first.coef == pytest.approx(np.bincount(rows, second.coef, 30), abs=1e-7)
    X = weighted.X
    assert first.decision_function(X) == pytest.approx(second.decision_function(X), abs=1e-7)


@every_machine
def test_warm_starts_and_limits(name):
    problem = machine(name, 80, kernel=qpsvm.RBF(0.5))
    cold = qpsvm.solve(problem)
    for start in (cold, cold.alpha):
        assert qpsvm.solve(problem, "smo", warm_start=start).stats.iterations == 0
    with pytest.warns(qpsvm.NotCertifiedWarning):
        stopped = qpsvm.solve(problem, "smo", max_iter=2)
    assert stopped.status == "iteration_limit"
    assert stopped.certificate.dual < cold.objective < stopped.assessment.upper_bound


@every_machine
def test_a_damaged_answer_fails(name):
    problem = machine(name, 30, kernel=qpsvm.RBF(0.5))
    solution = qpsvm.solve(problem)
    assert qpsvm.certify(problem, solution.alpha, solution.b).passes()
    assert not qpsvm.certify(problem, solution.alpha * 0.999).passes()
    if problem.intercept:
        assert not qpsvm.certify(problem, solution.alpha, solution.b + 1e-2).passes()


@pytest.mark.parametrize("name", [name for name in MACHINES if "hard" not in name])  # no costs
@pytest.mark.parametrize("factor", [0.9, 1.1])
@pytest.mark.filterwarnings("ignore::qpsvm.errors.NotCertifiedWarning")
def test_a_wrong_reduction_is_caught(name, factor, monkeypatch):
    problem = machine(name, 30)
    right = type(problem).reduce

    def wrong(self, target_shift=0.0):
        dual = right(self, target_shift)
        return replace(dual, loss=replace(dual.loss, cost=factor * dual.loss.cost))

    monkeypatch.setattr(type(problem), "reduce", wrong)
    assert qpsvm.solve(problem).status != "optimal"


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("svr", svm.SVR(C=2, epsilon=0.2)),
        ("nu-svr", svm.NuSVR(C=2, nu=0.4)),
        ("nu-svc", svm.NuSVC(nu=0.7)),
        ("one-class", svm.OneClassSVM(nu=0.3)),
    ],
)
def test_decisions_are_libsvms(name, peer):
    problem, new = machine(name, 50, kernel=qpsvm.RBF(0.5)), blobs(seed=1)[0]
    solution = qpsvm.solve(problem)
    peer.set_params(gamma=0.5, tol=1e-8).fit(problem.X, problem.y)
    expected = getattr(peer, "decision_function", peer.predict)(new)
    assert solution.decision_function(new) == pytest.approx(expected, abs=1e-5)
    assert solution.predict(new) == pytest.approx(peer.predict(new), abs=1e-5)
    assert solution.support.tolist() == sorted(peer.support_)
    assert qpsvm.certify(problem, peer).passes(1e-5)


@pytest.mark.parametrize("name", ["svr", "nu-svr"])
def test_regression_is_certified_from_alpha_or_from_coef(name):
    solution = qpsvm.solve(problem := machine(name, 30))
    assert solution.coef == pytest.approx(solution.alpha[:, 0] - solution.alpha[:, 1])
    assert qpsvm.certify(problem, solution.coef).passes()
    residuals = abs(problem.y - solution.predict(problem.X))
    assert solution.slack == pytest.approx(np.maximum(residuals - solution.epsilon, 0), abs=1e-12)
    with pytest.raises(ValueError, match="30 × 2"):
        qpsvm.certify(problem, solution.alpha.T)


def test_squared_regression_with_no_tube_is_ridge_regression():
    X, y = machine("svr", 30).X, machine("svr", 30).y
    problem = qpsvm.RegressionProblem(X, y, C=3, epsilon=0, squared=True, intercept=False)
    assert qpsvm.solve(problem).w == pytest.approx(
        np.linalg.solve(X.T @ X + np.eye(3) / 6, X.T @ y)
    )


@pytest.mark.parametrize("number", range(21))
def test_public_problems_reach_their_listed_optimum(number):
    row = list(csv.DictReader(public("optima-family.csv").read_text().splitlines()))[number]
    X, y = load_svmlight_file(public(row["file"]))
    X = (dense(X) - dense(X).mean(0)) / dense(X).std(0) if row["standardize"] == "True" else X
    keywords = {name: float(row[name]) for name in ("C", "epsilon", "nu") if row[name]}
    if row["machine"] in ("svc", "svr"):
        keywords |= {name: row[name] == "True" for name in ("squared", "intercept")}
    kernel = qpsvm.RBF(float(row["gamma"])) if row["gamma"] else None
    problem = named_problem(row["machine"], X, y, kernel=kernel, **keywords)
    figures, slack = qpsvm.solve(problem).certificate, 1e-12 * abs(float(row["upper"]))
    assert figures.dual <= float(row["upper"]) + slack
    assert figures.primal >= float(row["lower"]) - slack
