"""A small problem compiles nothing, and gets the same certified answer in plain Python."""

import os
import subprocess
import sys
import threading
from fractions import Fraction

import numba
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import qpsvm
from qpsvm.numerics import threads
from qpsvm.numerics.sums import precise_product
from tests.helpers import HERE, blobs

COLD = """
import sys, qpsvm
from numba.core import event
with event.install_recorder("numba:compile") as compilations:
    X, y = qpsvm.load_data("moons:n=" + sys.argv[1])
    assert qpsvm.solve(qpsvm.Problem(X, y, kernel=qpsvm.RBF(1))).status == "optimal"
    if len(y) < 600:
        X, y = qpsvm.load_data("iris")
        assert qpsvm.SVC().fit(X, y).score(X, y) > 0.9
print(len(compilations.buffer))
"""


@pytest.mark.parametrize(
    ("rows", "compiles"), [(300, False), pytest.param(700, True, marks=pytest.mark.slow)]
)
def test_with_an_empty_cache_only_a_larger_problem_compiles(tmp_path, rows, compiles):
    variables = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(HERE.parent)}
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", COLD, str(rows)]
    assert (int(subprocess.check_output(command, env=os.environ | variables)) > 0) == compiles


@pytest.fixture
def in_plain_python(monkeypatch):
    return lambda: monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["auto", "smo", "interior-point"])
@pytest.mark.parametrize(
    "kernel", [qpsvm.Linear(), qpsvm.RBF(0.5), qpsvm.Laplacian(0.5), qpsvm.Polynomial(5, 0.2)]
)
def test_plain_python_finds_the_same_optimum(in_plain_python, kernel, solver, storage):
    X, y = blobs(40)
    problem = qpsvm.Problem(storage(X), y, C=3, kernel=kernel)
    compiled = qpsvm.solve(problem, solver)
    in_plain_python()
    plain = qpsvm.solve(problem.without_cache(), solver)
    assert plain.status == "optimal"
    assert plain.objective == pytest.approx(compiled.objective, rel=1e-8)
    assert plain.decision_function(X) == pytest.approx(compiled.decision_function(X), abs=1e-6)


@pytest.mark.parametrize("kernel", [qpsvm.RBF(0.3), qpsvm.Polynomial(7), qpsvm.Sigmoid(0.2, 0.1)])
def test_its_kernel_values_keep_their_error_bounds(in_plain_python, kernel):
    X, every = blobs(20)[0] + 3, np.arange(20)
    gram = kernel._gram(X, X)
    exact = gram.precise_block(every, every)  # test_error_bounds.py holds these to 120 digits
    in_plain_python()
    precise, block = gram.precise_block(every, every), gram.block(every, every)
    assert (abs((precise.high - exact.high) + (precise.low - exact.low)) <= exact.error).all()
    assert (abs((block - exact.high) - exact.low) <= gram.block_error(every, every)).all()


def test_its_products_keep_what_rounding_loses(in_plain_python):
    in_plain_python()
    row, vector = [0.1, 0.7, -0.3], [3.0, 1e-17, 1.0]
    high, low, error = precise_product(np.array([row]), np.array(vector))
    true = sum(Fraction(a) * Fraction(b) for a, b in zip(row, vector, strict=True))
    assert abs(Fraction(high[0]) + Fraction(low[0]) - true) <= error[0] < 1e-30


def blas_threads():
    """Return the most threads of any BLAS. Some backends bring one that only ever has one."""
    return max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")


def test_blas_has_one_thread_in_every_worker_of_a_search():
    seen = []

    def scorer(estimator, X, y):
        seen.append(blas_threads())
        return 0.0

    with threadpool_limits(2):
        search = qpsvm.GridSearchCV(qpsvm.SVC(), {"gamma": [0.1, 1, 10]}, scoring=scorer, n_jobs=2)
        search.fit(*blobs(400))
        assert (seen, blas_threads()) == ([1] * 15, 2)


def test_blas_is_held_and_let_go_whichever_of_a_users_threads_leaves_last():
    entered, may_leave, seen = threading.Event(), threading.Event(), []

    def other():
        with threads.thread_pool():
            entered.set()
            may_leave.wait()
            seen.append(blas_threads())

    with threadpool_limits(2):
        with threads.thread_pool():
            (thread := threading.Thread(target=other)).start()
            entered.wait()
        may_leave.set()
        thread.join()
        assert (seen, blas_threads()) == ([1], 2)
