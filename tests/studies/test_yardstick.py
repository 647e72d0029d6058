"""Every solver takes the same test, at the same fineness, and a failure gives its cause."""

import math
import sys

import numpy as np
import psutil
import pytest

import qpsvm
from qpsvm import experiment
from qpsvm.studies.report.notes import method_notes
from qpsvm.studies.results import Results
from qpsvm.studies.run.programs import arguments_of
from tests.helpers import four_points, program
from tests.studies.test_programs import TOP, run, solver

pytestmark = pytest.mark.usefixtures("shared_worker", "no_figures")
MINE = """
import time, qpsvm
def wrong_alpha(problem):
    best = qpsvm.solve(problem)
    return best.alpha / 2, best.b, best.w
def no_alpha(problem):
    return None, *wrong_alpha(problem)[1:]
def right(problem):
    time.sleep(0.15)
    return qpsvm.solve(problem).raw.alpha, None
def stalls(problem):
    _, b, w = no_alpha(problem)
    return None, 1.5 * b, 1.5 * w
def raises(problem):
    return 1 / 0
"""


def study(folder, *names):
    (folder / "mine.py").write_text(MINE)
    solvers = [f"mine:{name}" for name in names]
    run(folder, f'{TOP}solvers = {solvers}\nproblems = [{{ data = "wdbc", scale = "minmax" }}]\n')
    return Results.read(folder / "results")


def test_withholding_alpha_changes_no_rank_and_failures_have_their_cause(tmp_path):
    results = study(tmp_path, "wrong_alpha", "no_alpha", "right", "stalls", "raises")
    summary = results.summary("raw", 1e-3)
    assert summary.solved.tolist() == [1, 1, 1, 0, 0]
    assert summary.proved.tolist() == [0, 0, 1, 0, 0]
    assert summary.fails.tolist()[:3] == ["complementarity", "", ""]
    text = (tmp_path / "results/report/tables.md").read_text(encoding="utf-8")
    assert "| stall, " in text and "| error |" in text and "no α" in text
    assert f"| {qpsvm.solve(results_problem()).objective:#.7g} |" in text
    (busy,) = [note for note in method_notes(results) if "busy machine" in note]
    assert "mine:right" in busy


def results_problem():
    X, y = qpsvm.load_data("wdbc")
    return qpsvm.Problem(2 * (X - X.min(axis=0)) / np.ptp(X, axis=0) - 1, y)


@pytest.mark.parametrize("C", [10, math.inf])
def test_compare_gives_one_model_one_error(C):
    def with_alpha(problem):
        return [0.1, 0.1, 0.2, 0], -1.0, [1.0, -1.0]

    def without(problem):
        return None, -1.0, [1.0, -1.0]

    def too_short(problem):  # its hard margin has a lower P than the optimum, but is not feasible
        return None, -0.9, [0.9, -0.9]

    result = qpsvm.compare(four_points(C=C), solvers=[with_alpha, without, too_short])
    first, second, third = (row["raw_model_error"] for row in result.rows)
    assert first == second < 1e-9 and third > 0.1
    assert "no: complementarity" in repr(result) and "no α" in repr(result)


def test_a_baselines_crossing_is_found_to_within_a_tenth(tmp_path):
    problems = 'problems = [{ data = "wdbc", scale = "minmax" }]\n'
    run(
        tmp_path,
        f'tiers = [1e-2, 1e-9]\nrepeats = 1\npath = true\nsolvers = ["libsvm"]\n{problems}',
    )
    results = Results.read(tmp_path / "results")
    (best,), path = results.at_tier("raw", 1e-2).itertuples(), results.path(0)
    before = path.iterations[path.iterations < best.iterations].max()
    first = path.iterations[path.model_error <= 1e-2].min()
    assert not best.is_upper_bound and before > 20
    assert first <= 1.1 * path.iterations[path.iterations < first].max() + 1


@pytest.mark.parametrize("flags", ["-s 3", "-s 2 -B 1"])
def test_a_program_that_solves_another_problem_is_unsupported(tmp_path, flags):
    command = f"{program('liblinear-train')} {flags} {{data}} {{model}}"
    problem = '[[problems]]\ndata = "moons:n=40"\nsquared = true\n'
    assert run(tmp_path, TOP + problem + solver(command)).status.tolist() == ["unsupported"]


def test_liblinears_intercept_is_free_with_the_flag_r(tmp_path):
    """Debian's LIBLINEAR is too old for -R, so a script writes the file that a newer one does."""
    best = qpsvm.solve(four_points(C=1, squared=True))
    text = "solver_type L2R_L2LOSS_SVC\nnr_class 2\nlabel 1 -1\nnr_feature 2\nbias 1\nw\n"
    text += "\n".join(map(str, [*best.w, best.b, ""]))
    (tmp_path / "train.py").write_text(f"import sys\nopen(sys.argv[-1], 'w').write({text!r})")
    commands = [f'"{sys.executable}" train.py -B 1 {r} {{data}} {{model}}' for r in ("-R", "")]
    spec = TOP + '[[problems]]\ndata = "four-points"\nsquared = true\n'
    rows = run(tmp_path, spec + solver(commands[0], "free") + solver(commands[1], "penalised"))
    assert rows.status.tolist() == ["optimal", "unsupported"]


def test_a_windows_path_keeps_its_backslashes():
    command = r'"C:\Program Files\svm.exe" -f D:\new\table {data} {model}'
    assert arguments_of(command, {})[:3] == [r"C:\Program Files\svm.exe", "-f", r"D:\new\table"]


def test_no_child_of_a_program_outlives_the_study(tmp_path):
    (tmp_path / "leaves.py").write_text(
        "import subprocess as s, sys\n"
        "child = s.Popen([sys.executable, '-c', 'import time; time.sleep(99)'],"
        " stdout=s.DEVNULL, stderr=s.DEVNULL, start_new_session=True)\n"
        "open('pid', 'w').write(str(child.pid))\n"
    )
    command = f'"{sys.executable}" leaves.py {{data}} {{model}}'
    run(tmp_path, f'{TOP}[[problems]]\ndata = "four-points"\n{solver(command)}')
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_an_edited_objective_fails_verification(tmp_path):
    study(tmp_path, "stalls")
    assert experiment.verify(tmp_path / "results", run_code=True).ok
    record, rows = Results.read(tmp_path / "results").records[0], tmp_path / "results/rows.jsonl"
    best = repr(qpsvm.solve(results_problem()).objective)
    text = rows.read_text()
    start = text.index('"raw_objective"')
    rows.write_text(text[:start] + text[start:].replace(repr(record["raw_objective"]), best, 1))
    assert not experiment.verify(tmp_path / "results", run_code=True).ok


def test_the_clocks_noise_does_not_choose_the_iterates_that_are_kept(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import time, qpsvm\n"
        "def solve(problem, report, pause):\n"
        "    best = qpsvm.solve(problem)\n"
        "    for k in range(1, 200):\n"
        "        time.sleep(pause * (k == 102))\n"
        "        report(w=best.w * (1 + 1 / k), b=best.b)\n"
        "    return None, best.b, best.w\n"
    )
    entry = '{ solver = "mine:solve", grid = { pause = [0, 0.005] } }'
    run(tmp_path, f'{TOP}solvers = [{entry}]\nproblems = [{{ data = "four-points" }}]\n')
    records = Results.read(tmp_path / "results").records
    steady, paused = ([point["iteration"] for point in row["points"]] for row in records)
    assert steady == paused and max(np.divide(steady[20:], steady[19:-1])) < 1.1
