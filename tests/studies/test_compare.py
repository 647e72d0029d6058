import math
import os
import time

import numpy as np
import pytest

import qpsvm
from qpsvm.studies.worker import Stopped, Worker
from tests.helpers import BACKENDS, blobs, case_problem


@pytest.mark.parametrize(
    ("name", "note"), [("alpha_not_unique", "α is not unique"), ("no_free_sv", "b is not unique")]
)
def test_what_is_not_unique_is_not_a_disagreement(name, note):
    comparison = qpsvm.compare(case_problem(name), solvers=["smo", "svc", *BACKENDS])
    frame = comparison.to_frame()
    assert note in repr(comparison)
    assert (frame.status == "optimal").all()
    assert frame.decision_distance.max() < 1e-9
    assert frame.alpha_distance.isna().all() == (name == "alpha_not_unique")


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
def test_a_worker_survives_a_task_that_does_not(how):
    worker = Worker()
    with pytest.raises(Stopped) as stop:
        list(worker.stream(misbehave, how, seconds=1 if how == "time_limit" else 60, memory=2e8))
    assert stop.value.status == how
    assert list(worker.stream(misbehave, "fine", seconds=60, memory=math.inf)) == ["ready", 1]
    worker.close()
