import math
import os
import time
from dataclasses import replace

import numpy as np
import pytest

import qpsvm
from qpsvm.kernels import precise
from qpsvm.studies.run import warm_up
from qpsvm.worker import Stopped, Worker
from tests.helpers import BACKENDS, blobs, case_problem, every_machine, machine


@pytest.mark.parametrize(
    ("name", "note"), [("alpha_not_unique", "α is not unique"), ("no_free_sv", "b is not unique")]
)
@pytest.mark.slow
def test_what_is_not_unique_is_not_a_disagreement(name, note):
    comparison = qpsvm.compare(case_problem(name), solvers=["smo", "svc", *BACKENDS])
    frame = comparison.to_frame()
    assert note in repr(comparison)
    assert (frame.status == "optimal").all()
    assert frame.decision_distance.max() < 1e-9
    assert frame.alpha_distance.isna().all() == (name == "alpha_not_unique")


ESTIMATORS = {
    "svc": "SVC",
    "no intercept": "LinearSVC",
    "squared, no intercept": "LinearSVC",
    "svr": "SVR",
    "svr, no intercept": "LinearSVR",
    "nu-svc": "NuSVC",
    "nu-svr": "NuSVR",
    "one-class": "OneClassSVM",
}


@every_machine
@pytest.mark.parametrize("kernel", [None, qpsvm.RBF(0.5)], ids=["linear", "rbf"])
def test_scikit_learn_enters_with_the_same_problem_or_not_at_all(name, kernel):
    problem = machine(name, kernel=kernel, sample_weight=np.resize([1.0, 2.0, 0.5, 0.0, 1.0], 30))
    comparison = qpsvm.compare(
        problem, solvers=["smo", "interior-point", "svc"], forms="dual", tol=1e-6, time_limit=None
    )
    *ours, theirs = comparison.rows
    assert [row["status"] for row in ours] == ["optimal", "optimal"]
    assert ours[1]["decision_distance"] < 1e-6
    if name in ESTIMATORS and (problem.intercept or kernel is None):
        assert f"scikit-learn's {ESTIMATORS[name]}." in " ".join(comparison.notes)
        assert abs(theirs["raw_gap"]) < 1e-4  # before our polish could have mended it
        assert theirs["objective"] == pytest.approx(ours[0]["objective"], rel=1e-5)
        assert theirs["decision_distance"] < 1e-3
        assert (theirs["support"] is None) == (not problem.intercept)
    else:
        assert theirs["status"] == "unsupported"
        assert "has no estimator" in repr(comparison)
        assert repr(comparison).split("\n\n")[1].endswith("n/a")


def test_own_answers_are_shown_apart_from_polished_ones():
    problem = qpsvm.Problem(*blobs(40), kernel=qpsvm.RBF(1.0))
    settings = {"solvers": ["osqp", "libsvm", "liblinear"], "forms": "dual", "time_limit": None}
    osqp, libsvm, liblinear = qpsvm.compare(problem, tol=1e-10, **settings).rows
    assert osqp["options"]["polishing"] is False
    assert liblinear["status"] == "unsupported"
    # LIBSVM keeps kernel values in single precision, so only the polish reaches this tolerance.
    assert (libsvm["raw_certified"], libsvm["status"]) == (False, "optimal")
    unpolished = qpsvm.compare(problem, tol=1e-10, polish=False, **settings)
    assert unpolished.rows[1]["status"] == "inaccurate"
    assert "polish" not in repr(unpolished)


def test_the_table_explains_itself_in_every_format():
    problem = qpsvm.Problem(*blobs(40), kernel=qpsvm.RBF(1.0))
    settings = {"solvers": ["smo", "libsvm"], "tol": 1e-10, "time_limit": None}
    result = qpsvm.compare(problem, **settings)
    for text in (repr(result), result.to_markdown(), result.to_latex(), result._repr_html_()):
        assert "own answer" in text and "polished" in text and "optimal" not in text
    assert "Of 2 runs, 1 ended within 1e-10, and 1 proved it. After the polish, 2" in repr(result)
    assert " got " not in repr(result)
    assert "smo got tol=1e-10" in repr(qpsvm.compare(problem, show_options=True, **settings))


def test_an_answer_with_no_alpha_is_judged_on_its_own_w():
    problem = machine("svr, no intercept", squared=True)
    rough, fine = (
        qpsvm.compare(problem, solvers="svc", tol=tol, time_limit=None).rows[0]
        for tol in (0.5, 1e-8)
    )
    assert fine["status"] == "optimal"
    assert rough["objective"] > fine["objective"] * (1 + 1e-6)
    assert rough["gap"] == pytest.approx(1 - fine["objective"] / rough["objective"], abs=1e-8)


def test_twice_the_hard_margins_w_is_not_judged_optimal():
    problem = qpsvm.Problem([[1.0], [-1.0]], [1, -1], C=float("inf"))
    solvers = [lambda _, w=w: (None, 0.0, [w]) for w in (1.0, 2.0)]
    rows = qpsvm.compare(problem, solvers=solvers).rows
    assert [row["status"] for row in rows] == ["optimal", "inaccurate"]


def test_scikit_learn_gets_a_kernel_that_it_lacks_as_a_function():
    problem = machine("svr", kernel=qpsvm.RBF(0.5) + qpsvm.Linear())
    assert abs(qpsvm.compare(problem, solvers="svc", time_limit=None).rows[0]["raw_gap"]) < 1e-4


@pytest.mark.parametrize(
    ("kernel", "needed"),
    [
        (qpsvm.RBF(0.5), set()),
        (qpsvm.RBF(0.5) * qpsvm.Laplacian(1.0), {"fill_block"}),
        (qpsvm.Sigmoid(0.01, 0.0), {"fill_block", "tanh_in_place"}),
    ],
)
def test_the_warm_up_compiles_the_precise_code_of_this_kernel_alone(monkeypatch, kernel, needed):
    called = set()
    for name in ("fill_block", "tanh_in_place"):
        monkeypatch.setattr(precise, name, lambda *_, name=name: called.add(name))
    with np.errstate(all="ignore"):  # the stand-ins leave their outputs unfilled
        warm_up.warm_up("smo", machine("svr", kernel=kernel))
    assert called == needed


def test_failures_and_time_limits_get_rows():
    def broken(problem):
        raise RuntimeError("bad step")

    problem = qpsvm.Problem(*blobs(900), kernel=qpsvm.RBF(1.0))
    comparison = qpsvm.compare(
        problem, solvers=[broken, *BACKENDS[:2]], forms=["primal"], time_limit=0.05
    )
    assert comparison.to_frame().status.tolist() == ["failed", "time_limit", "time_limit"]
    assert "bad step" in repr(comparison)


def test_a_backend_is_decomposed_only_when_asked_and_the_table_says_so():
    problem = qpsvm.Problem(*blobs(290), kernel=qpsvm.RBF(1.0))
    whole, split = (
        qpsvm.compare(problem, solvers=["scs"], forms=["dual"], decompose=d) for d in (False, True)
    )
    assert ("dual*" in repr(whole), "dual*" in repr(split)) == (False, True)


def misbehave(how):
    yield "ready"
    if how == "crashed":
        os._exit(1)
    held = np.ones(10**8 if how == "memory_limit" else 1)
    time.sleep(0 if how == "fine" else 600)
    yield held[0]


@pytest.mark.parametrize("how", ["crashed", "time_limit", "memory_limit"])
@pytest.mark.slow
def test_a_worker_survives_a_task_that_does_not(how):
    worker = Worker()
    with pytest.raises(Stopped) as stop:
        list(worker.stream(misbehave, how, seconds=1 if how == "time_limit" else 60, memory=2e8))
    assert stop.value.status == how
    assert list(worker.stream(misbehave, "fine", seconds=60, memory=math.inf)) == ["ready", 1]
    worker.close()


@pytest.mark.parametrize("polish", [True, False])
def test_the_optimum_that_is_printed_is_not_a_rough_solvers(polish):
    problem = qpsvm.Problem(*qpsvm.load_data("blobs:n=40,noise=0.8"))
    best = qpsvm.solve(problem)
    solvers = [lambda _: (None, best.b, 1.02 * best.w), "smo"]
    result = qpsvm.compare(problem, solvers=solvers, tol=1e-2, polish=polish)
    assert result.rows[0]["status"] == "optimal" and result.rows[0]["gap"] > 1e-5
    assert f"objective is {best.objective:.7g}," in " ".join(str(result).split())
    assert "between 1 and 1.01" in " ".join(str(replace(result, optimum=(1, 1.01))).split())
