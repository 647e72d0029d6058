import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from qpsvm import experiment
from qpsvm.studies.results import Results
from tests.helpers import HERE

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_figures", "shared_worker")]

SPEC = """
title = "50% <b>better</b>"
tiers = [1e-6]
repeats = 2
time_limit = 2
[[problems]]
name = "a_b|c"
data = "d.csv"
test = "d.csv"
C = 10
[[problems]]
data = "blobs:n=30"
[[solvers]]
solver = "smo"
polish = [false, true]
[[solvers]]
solver = "svc"
label = "=<$x_1$> & 100%"
ladder = true
[[solvers]]
solver = ["mine:lazy", "mine:primal"]
"""
MINE = """
import os, time, numpy as np, qpsvm
def lazy(problem, report):
    problem.y[:] = 1
    report(np.zeros(len(problem.y)), 0.0)
    return np.zeros(len(problem.y)), 0.0
def primal(problem):
    solution = qpsvm.solve(problem)
    return None, solution.b, solution.w
def hang(problem, report):
    report(np.zeros(len(problem.y)), 0.0, iteration=7)
    time.sleep(600)
def crash(problem):
    os._exit(1)
def gated(problem, gate):
    while problem.C > 2 and not os.path.exists(gate):
        time.sleep(0.02)
    return qpsvm.solve(problem).alpha, None
"""
# The last two of these runs wait for a file, so that a test can kill something while they are due.
GATED = """
tiers = [1e-6]
repeats = 1
solvers = [{{ solver = "mine:gated", options = {{ gate = '{gate}' }} }}]
problems = [{{ data = "xor:n=20", C = [1, 2, 3, 4] }}]
"""


def write(folder, spec):
    (folder / "s.toml").write_text(spec)
    (folder / "mine.py").write_text(MINE)
    (folder / "d.csv").write_text("0,0,-1\n2,2,-1\n2,0,1\n3,0,1\n")
    return folder / "s.toml", folder / "out"


def stored(out):
    path = out / "rows.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    experiment.run(*write(folder, SPEC), workers=2)  # with its figures
    return folder


@pytest.fixture
def study(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved")


def test_the_certificate_decides_success(study):
    results = Results.read(study / "out")
    summary = results.summary("raw", 1e-6).set_index("name")
    assert summary.solved.tolist() == [2, 2, 0, 2]
    assert summary.seconds["mine:lazy"] == pytest.approx(2)  # the time limit, however fast it was
    rows = results.frame.query("problem == 'a_b|c' and status == 'optimal'")
    assert rows.primal.to_numpy() == pytest.approx(1, rel=1e-2)
    assert (rows.accuracy == 1).all()
    assert results.frame.polished_gap.notna().tolist() == results.frame.polish.tolist()
    assert [r["points"][0]["gap"] for r in results.records if "points" in r] == [1, 1]


def test_reports_repeat_to_the_byte_and_names_stay_text(study, monkeypatch):
    monkeypatch.undo()  # the page holds the figures, so they are drawn
    report = study / "out/report"
    names = ["results.csv", "tables.md", "tables.tex", "report.html"]
    before = [(report / name).read_text(encoding="utf-8") for name in names]
    shutil.rmtree(report)
    for name in ("s.toml", "d.csv", "mine.py"):
        (study / name).unlink()
    experiment.report(study / "out")
    assert [(report / name).read_text(encoding="utf-8") for name in names] == before
    assert "'=<$x_1$>" in before[0]
    assert r"a\_b\|c" in before[1]
    assert "<b>" not in before[3]
    assert (report / "profile-raw.pdf").exists()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(study):
    import qpsvm
    from tests.helpers import four_points

    pieces = [r"\input{tables}", qpsvm.explain(qpsvm.solve(four_points(C=0.5))).to_latex()]
    pieces += [qpsvm.compare(four_points(), solvers=["smo"]).to_latex()]
    for C in (1e-7, np.inf):
        pieces += [
            f"\\[{qpsvm.formulate(four_points(C=C), form=f).to_latex()}\\]"
            for f in ("primal", "dual")
        ]
    preamble = r"\documentclass{article}\usepackage{booktabs,amsmath}\begin{document}"
    (study / "out/report/t.tex").write_text(
        "\n\n".join([preamble, *pieces, r"\end{document}"]), encoding="utf-8"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=study / "out/report", capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode()[-1500:]


def test_a_change_reruns_its_own_rows_and_no_others(study):
    def added():
        before = len(stored(study / "out"))
        experiment.run(study / "s.toml", study / "out")
        return len(stored(study / "out")) - before

    (study / "s.toml").write_text(SPEC.replace("a_b|c", "renamed") + "# a comment")
    assert added() == 0
    (study / "mine.py").write_text(MINE + "\nchanged = True")
    assert added() == 4
    (study / "d.csv").write_text("0,0,-1\n2,2,-1\n2,0,1\n4,0,1\n")
    assert added() == 11


def test_verify_sorts_what_it_finds_and_touches_nothing(study):
    rows = stored(study / "out")
    keys = {(p, label): key for p, label, _, key in Results.read(study / "out").manifest["runs"]}
    changes = {
        keys["a_b|c", "smo no-polish"]: {"primal": 1.1, "dual": 1.1},
        keys["a_b|c", "smo +polish"]: {"accuracy": 0.75},
        keys["blobs:n=30", "smo no-polish"]: {"status": "time_limit"},
        keys["blobs:n=30", "smo +polish"]: {"status": "inaccurate"},
    }
    text = "".join(json.dumps(row | changes.get(row["key"], {})) + "\n" for row in rows)
    (study / "out/rows.jsonl").write_text(text)
    (study / "mine.py").unlink()
    outcome = experiment.verify(study / "out")
    groups = (outcome.failed, outcome.hit_limit, outcome.changed_status, outcome.unchecked)
    assert [len(group) for group in (*groups, outcome.agreed)] == [2, 1, 1, 4, 14]
    assert outcome.failed[0].startswith("a_b|c / smo no-polish / 1e-06")
    assert not outcome.ok
    assert (study / "out/rows.jsonl").read_text() == text

    (study / "d.csv").write_text("0,0,-1\n9,9,1\n")
    outcome = experiment.verify(study / "out", only=["smo"])
    assert outcome.changed_status and not outcome.failed and not outcome.ok
    assert outcome.missing == ["a_b|c: the data differ from those that were run"]
    assert "the data differ" in outcome.unchecked[0]


def test_version_1_still_opens_and_keeps_its_keys(tmp_path):
    folder = shutil.copytree(HERE / "samples/study-v1", tmp_path / "study")
    frame = experiment.report(folder)
    assert frame.status.tolist() == ["optimal", "optimal"]
    assert frame.primal.tolist() == pytest.approx([1, 1])
    assert [row.get("solver_polish") for row in Results.read(folder).records] == [None, True]
    assert experiment.verify(folder).ok
    experiment.run(folder / "study.toml", folder)
    # SMO's row stands. OSQP's had OSQP's own polish, so it is run again without.
    assert [row.get("solver_polish") for row in stored(folder)] == [None, None, False]
    before, after = Results.read(HERE / "samples/study-v1").manifest, Results.read(folder).manifest
    assert (after["version"], after["problems"]) == (4, before["problems"])


def test_a_hang_or_a_crash_costs_one_row_and_keeps_the_path(tmp_path):
    spec = """
    tiers = [1e-6]
    time_limit = 0.5
    problems = ["xor"]
    solvers = ["mine:hang", "mine:crash", "smo"]
    """
    assert experiment.run(*write(tmp_path, spec)).status.tolist() == [
        "time_limit",
        "crashed",
        "optimal",
    ]
    hung = stored(tmp_path / "out")[0]
    assert [(point["iteration"], point["gap"]) for point in hung["points"]] == [(7, 1)]


def test_a_killed_run_resumes_with_nothing_lost_or_doubled(tmp_path):
    spec, out = write(tmp_path, GATED.format(gate=tmp_path / "gate"))
    with subprocess.Popen(
        [sys.executable, "-m", "qpsvm", "experiment", "run", spec, "--out", out]
    ) as child:
        wait_for(lambda: len(stored(out)) >= 2)
        with pytest.raises(ValueError, match="another run is writing"):
            experiment.run(spec, out)
        workers = psutil.Process(child.pid).children(recursive=True)
        child.kill()
    assert workers
    wait_for(lambda: not any(map(is_alive, workers)))
    first = stored(out)
    assert len(first) == 2
    (tmp_path / "gate").touch()
    with open(out / "rows.jsonl", "a") as rows:
        rows.write('{"key": "cut sh')
    experiment.run(spec, out)
    assert stored(out)[: len(first)] == first
    assert len(stored(out)) == len({row["key"] for row in stored(out)}) == 4


def test_a_dask_cluster_finishes_although_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    spec, out = write(tmp_path, GATED.format(gate=tmp_path / "gate"))
    shape = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**shape) as cluster, ThreadPoolExecutor(1) as pool:
        running = pool.submit(experiment.run, spec, out, scheduler=cluster.scheduler_address)
        try:
            wait_for(lambda: stored(out))
            psutil.Process(cluster.workers[0].pid).kill()
            assert len(stored(out)) < 4
        finally:
            (tmp_path / "gate").touch()
        running.result(300)
        for nanny in cluster.workers.values():
            wait_for(lambda pid=nanny.pid: not pid or not psutil.Process(pid).children())
    assert [row["status"] for row in stored(out)] == ["optimal"] * 4
    assert all(row["host"] for row in stored(out))
