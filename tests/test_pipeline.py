"""Limits, interruption, manners, and users' own solvers."""

import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from joblib import Parallel, delayed
from numba.core import event
from threadpoolctl import threadpool_info

import qpsvm
from qpsvm.solvers.decomposition.working_set import solve_in_blocks
from tests.helpers import BACKENDS, SOLVERS, blobs, every_solver, four_points

PROBLEM = qpsvm.Problem(*blobs(150), C=10, kernel=qpsvm.RBF(0.5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solver": "osqq"}, "Did you mean 'osqp'"),
        ({"solver": "smo", "form": "primal"}, "dual"),
        ({"solver": "osqp", "form": "primal", "decompose": True}, "dual"),
        ({"form": "both"}, "form must be"),
        ({"tol": 0}, "tol must be"),
        ({"max_iter": 0}, "max_iter"),
        ({"time_limit": -1}, "time_limit"),
        ({"options": {"eps": 1}}, "takes no options"),
        ({"warm_start": [1, 2]}, "warm_start"),
    ],
)
def test_bad_requests_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        qpsvm.solve(PROBLEM, **arguments)


def test_an_absent_backend_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("qpsvm.formulation.backends.installed_backends", lambda: ["osqp"])
    with pytest.raises(ValueError, match="pip install ecos"):
        qpsvm.solve(PROBLEM, "ecos")
    assert "pip install ecos" in repr(qpsvm.compare(PROBLEM, solvers=["ecos"]))


@every_solver
def test_an_iteration_limit_returns_a_feasible_point_with_its_true_gap(solver, form):
    with pytest.warns(qpsvm.NotCertifiedWarning, match="the gap is"):
        solution = qpsvm.solve(PROBLEM, solver, form=form, max_iter=2)
    assert solution.status == "iteration_limit"
    assert ((solution.alpha >= 0) & (solution.alpha <= 10)).all()
    assert abs(solution.alpha @ PROBLEM.y) < 1e-10
    assert solution.certificate.dual < qpsvm.solve(PROBLEM).objective < solution.objective


@pytest.mark.parametrize("solver", ["auto", "smo", "interior-point", "osqp", "scs", "clarabel"])
def test_a_time_limit_is_reported(solver):
    problem = qpsvm.Problem(*blobs(500), C=100, kernel=qpsvm.RBF(0.5))
    with pytest.warns(qpsvm.NotCertifiedWarning):
        assert qpsvm.solve(problem, solver, time_limit=1e-6).status == "time_limit"


@pytest.mark.parametrize("solver", ["osqp", "smo", "interior-point"])
def test_a_dense_qp_too_large_for_memory_is_refused_with_the_way_round(solver):
    problem = qpsvm.Problem(*blobs(300_000), kernel=qpsvm.RBF(1.0))
    with pytest.raises(qpsvm.TooLargeError, match=r"needs about .* GB.*decompose"):
        qpsvm.solve(problem, solver, decompose=False)


# Each solver gets a task that it cannot finish, and prints its iteration count as it goes.
# OSQP and SCS can lose a Ctrl-C at other times (docs/solvers.md), so the signal waits for a count.
ENDLESS_SOLVES = """
import signal, sys, numpy as np, qpsvm
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(20_000, 5))
problem = lambda n, C: qpsvm.Problem(X[:n], np.arange(n) % 2, C=C, kernel=qpsvm.RBF(0.1))
native = {"callback": lambda progress: print(progress.iterations, "iterations")}
backend = {"max_iter": 10**9, "options": {"verbose": True, "eps_abs": 1e-300, "eps_rel": 0}}
tasks = {"smo": (20_000, native), "interior-point": (1000, native)}
for solver in sys.argv[1:]:
    n, settings = tasks.get(solver, (200, backend))
    qpsvm.solve(problem(50, 1), solver)  # compiles
    try:
        while True:
            qpsvm.solve(problem(n, 1e7), solver, tol=1e-14, **settings)
    except KeyboardInterrupt:
        print("KeyboardInterrupt in", solver)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.slow
def test_one_ctrl_c_arrives_as_keyboard_interrupt():
    solvers = ["smo", "interior-point", "osqp", "scs"]
    command = [sys.executable, "-u", "-c", ENDLESS_SOLVES, *solvers]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(300, child.kill)  # so that a lost signal fails and does not hang
        watchdog.start()
        try:
            for solver in solvers:
                assert any(re.match(r" *[1-9]\d*[ |]", line) for line in child.stdout), solver
                time.sleep(0.1)  # for it to get from printing back into compiled code
                child.send_signal(signal.SIGINT)
                assert f"KeyboardInterrupt in {solver}\n" in child.stdout
        finally:
            watchdog.cancel()
            child.kill()


def test_solving_prints_nothing_and_changes_nothing(capfd):
    X, y = blobs()
    weights, before = np.ones(60), X.copy()
    for array in (X, y, weights):
        array.flags.writeable = False
    problem = qpsvm.Problem(X, y, sample_weight=weights)
    qpsvm.solve(problem, "osqp")  # imports add warning filters of their own

    def state():
        return threadpool_info(), np.geterr(), list(warnings.filters), np.random.get_state()[2]

    earlier = state()
    for solver, form in SOLVERS:
        qpsvm.solve(problem, solver, form=form).predict(X)
    assert state() == earlier
    assert capfd.readouterr() == ("", "")
    assert np.array_equal(problem.X, before)


@pytest.mark.slow
def test_solves_are_safe_in_threads_and_joblib_workers():
    names = ["auto", "smo", "interior-point", *BACKENDS] * 2
    expected, threads = qpsvm.solve(PROBLEM).objective, threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        solutions = list(pool.map(lambda name: qpsvm.solve(PROBLEM, name), names))
    assert all(library in threadpool_info() for library in threads)
    solutions += Parallel(2)(delayed(qpsvm.solve)(PROBLEM) for _ in range(2))
    assert [s.objective for s in solutions] == pytest.approx([expected] * len(solutions), rel=1e-8)
    assert pickle.loads(pickle.dumps(solutions[0])).b == solutions[0].b


def test_a_callback_sees_progress_and_a_bar_can_be_asked_for(capsys, monkeypatch):
    monkeypatch.setattr("qpsvm.reporting.progress._QUIET_SECONDS", 0)
    seen = []
    qpsvm.solve(PROBLEM, "interior-point", callback=seen.append, progress=True)
    assert seen[0].error > 1e-3 > 1e-8 > seen[-1].error
    assert "interior-point" in capsys.readouterr().err


def test_a_users_solver_gets_what_it_names_and_is_polished_only_when_near():
    def mine(problem, tol, factor):
        assert tol == 1e-8
        return factor * np.array([0.5, 0.5, 1, 0]), None

    near = qpsvm.solve(four_points(), mine, options={"factor": 1.01}, polish=True)
    assert (near.stats.solver, near.raw.alpha[2], near.alpha[2]) == ("mine", 1.01, pytest.approx(1))
    assert not near.raw.certificate.passes(1e-8)
    for arguments in ({"options": {"factor": 0}, "polish": True}, {"options": {"factor": 1.01}}):
        with pytest.warns(qpsvm.NotCertifiedWarning):
            assert qpsvm.solve(four_points(), mine, **arguments).status == "inaccurate"


@pytest.mark.parametrize("result", [None, (None, 0.0), ([1, 2], 0.0), ([np.nan] * 4, 0.0)])
def test_a_users_solver_that_returns_no_point_has_failed(result):
    with pytest.raises(qpsvm.SolverFailedError):
        qpsvm.solve(four_points(), lambda problem: result)


def test_compilation_is_not_charged_to_the_time_limit():
    def compiles(progress):
        with event.trigger_event("numba:compiler_lock"):
            clock[0] += 100

    clock = [0.0]
    with mock.patch("time.perf_counter", lambda: clock[0]):
        assert qpsvm.solve(PROBLEM, time_limit=1, callback=compiles).status == "optimal"
    assert clock[0] >= 100


def test_a_warm_starts_first_pass_stops_at_the_time_limit(monkeypatch):
    monkeypatch.setattr("qpsvm.solvers.decomposition.iterate._WORK_BETWEEN_CHECKS", 1)
    with pytest.warns(qpsvm.NotCertifiedWarning):
        solution = qpsvm.solve(PROBLEM, "smo", warm_start=np.ones(150), time_limit=1e-9)
    assert (solution.status, len(solution.support)) == ("time_limit", 16)


def test_a_backends_later_failure_keeps_its_earlier_answer(monkeypatch):
    def once(dual, method, run, start):
        if start is not None:
            raise qpsvm.SolverFailedError("it gave up")
        return solve_in_blocks(dual, method, run, start)

    monkeypatch.setattr("qpsvm.solvers.stages.solve_in_blocks", once)
    with pytest.warns(qpsvm.NotCertifiedWarning):
        solution = qpsvm.solve(PROBLEM, "osqp", decompose=True, tol=1e-16)
    assert solution.objective == pytest.approx(qpsvm.solve(PROBLEM, "interior-point").objective)


@pytest.mark.parametrize("solver", ["interior-point", "clarabel"])
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.Polynomial(2)])
def test_an_unpolished_answer_knows_whether_alpha_is_unique(solver, kernel):
    X, y = blobs(60, 2)
    unique = qpsvm.solve(qpsvm.Problem(X, y, kernel=kernel), solver, polish=False, tol=1e-7)
    doubled = qpsvm.Problem(np.vstack([X, X]), np.tile(y, 2), kernel=kernel)
    shared = qpsvm.solve(doubled, solver, polish=False, tol=1e-7)
    assert (unique.alpha_is_unique, shared.alpha_is_unique) == (True, False)
