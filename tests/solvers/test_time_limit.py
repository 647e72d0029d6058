"""What "auto" returns at a time limit. The clock here counts kernel values, so no test is timed."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import datasets
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

import qpsvm
from qpsvm.kernels.native import NativeGram

pytestmark = pytest.mark.filterwarnings("ignore::qpsvm.NotCertifiedWarning")
X, Y = datasets.make_classification(12_000, 8, n_informative=6, flip_y=0.1, random_state=0)
X, KERNEL = scale(X), qpsvm.RBF(0.1)


@pytest.fixture
def clock(monkeypatch):
    """A kernel value takes 10 ns, and nothing else takes any time."""
    clock, compute = SimpleNamespace(now=0.0), NativeGram._run

    def counted(gram, fill, rows, columns, *out):
        clock.now += 1e-8 * len(rows) * len(columns)
        compute(gram, fill, rows, columns, *out)

    monkeypatch.setattr(NativeGram, "_run", counted)
    time = SimpleNamespace(perf_counter=lambda: clock.now)
    monkeypatch.setattr("qpsvm.numerics.compile_clock.time", time)
    monkeypatch.setattr("qpsvm.solvers.time_limit._TIMED_WORK", 2**20)
    return clock


def test_the_model_is_useful_and_its_certificate_is_true_and_in_time(clock):
    problem = qpsvm.Problem(X, Y, kernel=KERNEL)
    best, clock.now = qpsvm.solve(problem), 0.0
    solution = qpsvm.solve(problem, time_limit=0.5)
    assert clock.now <= 0.55
    assert solution.status == "time_limit"
    assert "subsample" in solution.stats.solver
    assert np.mean(solution.predict(X) == Y) > np.mean(best.predict(X) == Y) - 0.03

    support = solution.support
    scores = rbf_kernel(X, X[support], gamma=0.1) @ solution.coef[support]
    hinge = np.maximum(1 - problem.y * (scores + solution.b), 0).sum()
    assert solution.objective == pytest.approx(solution.coef @ scores / 2 + hinge, rel=1e-10)
    assert solution.certificate.dual < best.objective < solution.objective < 1.2 * best.objective


@pytest.mark.parametrize("share", [1.15, 3])
def test_a_limit_that_is_long_enough_changes_nothing(clock, share):
    problem = qpsvm.Problem(X, Y, kernel=KERNEL)
    best = qpsvm.solve(problem)
    solution = qpsvm.solve(problem, time_limit=share * clock.now)
    assert solution.status == "optimal"
    np.testing.assert_array_equal(solution.alpha, best.alpha)


def test_a_solve_that_nearly_ends_beats_its_subsample(clock):
    problem = qpsvm.Problem(X, Y, kernel=KERNEL)
    best = qpsvm.solve(problem)
    solution = qpsvm.solve(problem, time_limit=0.95 * clock.now)
    assert "subsample" not in solution.stats.solver
    assert solution.objective < 1.05 * best.objective


@pytest.mark.parametrize(
    "problem",
    [
        qpsvm.RegressionProblem(X, 100 + np.sin(2 * X[:, 0]) + Y, kernel=KERNEL),
        qpsvm.Problem(X, Y, kernel=KERNEL, squared=True, sample_weight=np.arange(len(Y)) % 3),
        qpsvm.Problem(X, Y, kernel=KERNEL, intercept=False),
    ],
    ids=["regression", "squared, with weights", "no intercept"],
)
def test_other_machines_beat_smo_at_the_same_limit(clock, problem):
    by_auto, by_smo = (qpsvm.solve(problem, name, time_limit=0.3) for name in ("auto", "smo"))
    assert by_auto.certificate.residuals["dual_feasibility"] < 1e-12
    assert by_auto.objective < by_smo.objective


def test_a_subsample_may_miss_a_rare_class(clock):
    solution = qpsvm.solve(qpsvm.Problem(X, np.arange(len(Y)) < 2, kernel=KERNEL), time_limit=0.1)
    assert 0 <= solution.certificate.dual <= solution.objective < 5
