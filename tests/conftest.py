import matplotlib
import pytest
from hypothesis import settings

from qpsvm.cli import main
from qpsvm.numerics.compilation import compile_from_now_on

matplotlib.use("Agg")
compile_from_now_on()  # test_first_run.py is about the loops in plain Python
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Keep the notes of what the tests wrote out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("platformdirs.user_cache_path", lambda _: tmp_path_factory.getbasetemp())
        yield


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder. Return its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *map(str, more)])
        return (stop.value.code, *capsys.readouterr())

    return run
