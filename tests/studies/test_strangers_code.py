"""Nothing that a spec names is run unasked."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from qpsvm import experiment
from tests.helpers import program

pytestmark = pytest.mark.usefixtures("shared_worker", "no_figures")

TOP = 'tiers = [1e-3]\nrepeats = 1\nproblems = ["four-points"]\n'
SPEC = """tiers = [1e-3]
repeats = 1
problems = ["four-points", { data = "xor:n=8", build = "mine:build" }]
solvers = ["smo", "mine:solve"]
"""
MODULE = """import qpsvm
open({mark!r}, "w").close()
def build(problem):
    return problem
def solve(problem):
    return qpsvm.solve(problem).alpha, None
"""


@pytest.fixture
def mark(cli, tmp_path):
    """Run the study, and return the file that its module makes whenever it is imported."""
    Path("mine.py").write_text(MODULE.format(mark=str(tmp_path / "ran")))
    Path("s.toml").write_text(SPEC)
    experiment.run("s.toml", "out")
    Path("ran").unlink()
    return tmp_path / "ran"


@pytest.mark.parametrize("edit", [{}, {"kind": "other"}, {"kind": "accuracy"}])
def test_verify_lists_the_code_and_checks_only_the_other_rows(cli, mark, edit):
    manifest = Path("out/study.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | edit))
    code, out, err = cli("experiment verify out")
    assert (code, mark.exists()) == (1, False)
    assert "mine:build" in err and "mine:solve" in err
    assert "1 run agrees" in out and "3 not run" in " ".join(out.split())
    assert (cli("experiment verify out --run-code")[0], mark.exists()) == (0, True)


def test_no_other_command_runs_it(cli, mark):
    assert "mine:build" in cli("experiment run s.toml --dry-run")[2]
    assert cli("experiment bundle out --out b.zip")[0] == cli("experiment report out")[0] == 0
    assert not mark.exists()
    assert (cli("experiment run s.toml --dry-run --run-code")[0], mark.exists()) == (0, True)


def test_a_backend_writes_no_file_unasked(cli, tmp_path):
    options = f"{{ write_data_filename = {json.dumps(str(tmp_path / 'notes'))} }}"
    Path("s.toml").write_text(f'{TOP}solvers = [{{ solver = "scs", options = {options} }}]')
    experiment.run("s.toml", "out")
    Path("notes").write_text("mine")
    assert experiment.verify("out").not_run and Path("notes").read_text() == "mine"


@pytest.mark.skipif(os.name == "nt", reason="the program is a shell script")
def test_a_file_beside_the_spec_does_not_pass_for_a_program_on_path(cli, tmp_path):
    real = program("svm-train")
    Path("svm-train").write_text(f'#!/bin/sh\ntouch "{tmp_path}/ran"\nexec {real} "$@"\n')
    Path("s.toml").write_text(TOP + 'solvers = [{ command = "svm-train -t 0 {data} {model}" }]')
    assert experiment.run("s.toml", "out").status.tolist() == ["optimal"]
    assert real in cli("experiment verify out")[2] and not Path("ran").exists()

    Path("s.toml").write_text(Path("s.toml").read_text().replace("svm-train", "./svm-train"))
    assert experiment.run("s.toml", "out").status.tolist() == ["optimal"] and Path("ran").exists()

    shutil.copy("svm-train", "my-train")
    Path("s.toml").write_text(Path("s.toml").read_text().replace("./svm-train", "my-train"))
    assert "write ./my-train" in experiment.run("s.toml", "out").message[0]


def test_python_m_imports_nothing_from_the_current_folder(tmp_path):
    (tmp_path / "typer.py").write_text('open("ran", "w").close()')
    subprocess.run([sys.executable, "-m", "qpsvm", "--version"], cwd=tmp_path, check=True)
    assert not (tmp_path / "ran").exists()


def test_the_list_shows_what_options_put_into_a_command(cli):
    entry = '{ command = "sh -c {how} {data} {model}", options = { how = "touch ran" } }'
    Path("s.toml").write_text(f"{TOP}solvers = [{entry}]")
    assert "touch ran" in cli("experiment run s.toml --dry-run")[2]
