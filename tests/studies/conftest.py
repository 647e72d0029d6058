from contextlib import closing

import pytest

from qpsvm.studies.report import write as report
from qpsvm.studies.run import dispatch
from qpsvm.worker import Worker


@pytest.fixture
def no_figures(monkeypatch):
    """Write reports without their figures, which take most of a small study's time."""
    monkeypatch.setattr(report, "figures", lambda results: [])


class LastingWorker(Worker):
    def retire(self):
        """Stay alive for the next study."""


@pytest.fixture(scope="session")
def lasting_worker():
    with closing(LastingWorker(threads=1)) as worker:
        yield worker


@pytest.fixture
def shared_worker(monkeypatch, lasting_worker):
    """Run studies in one real worker process, since starting one takes seconds."""
    monkeypatch.setattr(dispatch, "Worker", lambda threads: lasting_worker)
