"""Paths, seeds, splits and optima: what a study stores for a paper."""

import numpy as np
import pytest

import qpsvm
from qpsvm import experiment
from qpsvm.studies import commands
from qpsvm.studies.report.curves import curves
from qpsvm.studies.results import Results
from qpsvm.studies.run import dispatch
from qpsvm.studies.run.paths import in_order
from qpsvm.studies.verify.agreement import ScoreRule, differences
from qpsvm.studies.verify.verification import Verification

SPEC = """
tiers = [1e-3, 1e-8]
repeats = 1
time_limit = 1
seed = [3, 4]
path = true
problems = [{ data = "blobs:n=24", intercept = false, positive = -1, split = [0] }]
solvers = ["interior-point", "liblinear", "libsvm", { solver = "mine:endless", files = ["step"] }]
"""
MINE = """
import pathlib, time, numpy as np
def endless(problem, report):
    step = int(pathlib.Path(__file__).with_name("step").read_text())
    Z, alpha, k = problem.X * problem.y[:, None], np.zeros(len(problem.y)), 0
    while True:
        for i in list(range(len(Z))) * step:
            alpha[i] = np.clip(alpha[i] + (1 - Z[i] @ (alpha @ Z)) / (Z[i] @ Z[i]), 0, problem.C)
        k += step
        report(alpha, 0.0, iteration=k)
        if step == 1:
            return alpha, 0.0
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory, lasting_worker):
    folder = tmp_path_factory.mktemp("paths")
    for name, text in {"s.toml": SPEC, "mine.py": MINE, "step": "5"}.items():
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "Worker", lambda threads: lasting_worker)
        patch.setattr(commands, "report", lambda folder: None)
        experiment.run(folder / "s.toml", folder / "out")
        yield folder, Results.read(folder / "out")


def rows_of(results, solver):
    return [row for row in results.records if row["solver"] == solver]


def test_a_path_is_one_run_and_only_random_solvers_take_each_seed(study):
    _, results = study
    assert [(row["solver"], row["seed"], row["tolerance"]) for row in results.records] == [
        ("interior-point", 3, 1e-8),
        ("liblinear", 3, 1e-8),
        ("liblinear", 4, 1e-8),
        ("libsvm", 3, 1e-8),
        ("mine:endless", 3, 1e-8),
    ]
    assert [row["options"]["random_state"] for row in rows_of(results, "liblinear")] == [3, 4]
    assert rows_of(results, "libsvm")[0]["status"] == "unsupported"


@pytest.mark.parametrize("solver", ["interior-point", "liblinear", "mine:endless"])
def test_a_path_runs_forward_to_the_optimum(study, solver):
    _, results = study
    points, (optimum,) = rows_of(results, solver)[0]["points"], results.manifest["optima"]
    assert len(points) > 3
    for effort in ("iteration", "seconds"):
        assert (np.diff([point[effort] for point in points]) >= 0).all()
    excess = [point["primal"] / optimum["primal"] - 1 for point in points]
    assert excess[0] > 1e-4 > 1e-6 > excess[-1] > -1e-12
    assert optimum["accuracy_range"] == [points[-1]["accuracy"]] * 2


def test_a_method_with_no_stopping_rule_ends_at_the_limit_with_its_own_count(study):
    (row,) = rows_of(study[1], "mine:endless")
    assert (row["status"], row["points"][0]["iteration"]) == ("time_limit", 5)
    assert (row["got_tolerance"], row["got_iteration_limit"]) == (False, False)
    assert row["raw_error"] < 1e-6


def test_a_split_holds_out_rows_that_training_never_sees(study):
    from sklearn.model_selection import train_test_split
    from sklearn.svm import LinearSVC

    X, y = qpsvm.load_data("blobs:n=24")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, random_state=0, stratify=y)
    peer = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-10, max_iter=10**6).fit(X, y)
    objective = (peer.coef_**2).sum() / 2 + np.maximum(0, 1 - y * peer.decision_function(X)).sum()
    (optimum,) = study[1].manifest["optima"]
    assert optimum["primal"] == pytest.approx(objective)
    assert optimum["accuracy_range"] == [peer.score(X_test, y_test)] * 2


def test_a_changed_file_or_a_request_reruns_rows(study):
    folder, _ = study

    def lines_added(**options):
        before = (folder / "out/rows.jsonl").read_text().count("\n")
        experiment.run(folder / "s.toml", folder / "out", **options)
        return (folder / "out/rows.jsonl").read_text().count("\n") - before

    (folder / "step").write_text("1")
    assert [lines_added(), lines_added(), lines_added(only=["mine"], rerun=True)] == [1, 0, 1]
    assert rows_of(Results.read(folder / "out"), "mine:endless")[0]["iterations"] == 1


def test_noise_does_not_make_a_path_run_backwards():
    points = [{"seconds": seconds, "compile_seconds": 0} for seconds in (1, 5, 3, 4)]
    assert [point["seconds"] for point in in_order(points)] == [1, 3, 3, 4]


@pytest.mark.parametrize(
    ("again", "fails"),
    [
        ({"status": "inaccurate", "raw_error": 0.3}, True),
        ({"status": "failed", "message": "bad step"}, True),
        ({"status": "crashed", "message": "died"}, True),
        ({"status": "inaccurate", "raw_error": 3e-6}, False),
        ({"status": "iteration_limit", "raw_error": 0.3}, False),
        ({"status": "time_limit"}, False),
    ],
)
def test_verify_fails_a_run_that_is_no_longer_certified(again, fails):
    outcome, stored = Verification(), {"status": "optimal", "tolerance": 1e-6}
    found = differences(stored, again, ScoreRule("accuracy", 0.005, 1.0))
    outcome.add("run", stored, again, list(found))
    assert bool(outcome.failed) == fails


@pytest.mark.usefixtures("shared_worker", "no_figures")
def test_work_is_shown_in_named_units_with_the_spread_over_seeds(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import qpsvm\ndef silent(problem):\n    return qpsvm.solve(problem).alpha, None\n"
    )
    (tmp_path / "study.toml").write_text(
        'solvers = ["coordinate", "liblinear", "mine:silent"]\ntiers = [1e-3]\nseed = [0, 1, 2]\n'
        'repeats = 1\npath = true\n[[problems]]\ndata = "blobs:n=80,noise=2"\nintercept = false\n'
    )
    experiment.run(tmp_path / "study.toml", tmp_path / "results")
    rows = experiment.report(tmp_path / "results")
    visits = rows.iterations[rows.label == "coordinate"]
    assert visits.nunique() == 3
    assert rows.iterations[rows.label == "mine:silent"].isna().all()
    (drawn,) = curves(
        Results.read(tmp_path / "results"), "raw", "suboptimality", "iterations"
    ).values()
    passes, gap, (low, high) = drawn["coordinate"]
    assert passes[-1] == visits.max() / 80
    assert (low <= gap).all() and (gap <= high).all() and (low < high).any()
    tables = (tmp_path / "results/report/tables.md").read_text(encoding="utf-8")
    assert (
        "| coordinate, in passes | liblinear, in passes |\n" in tables
    )  # a blank column is left out
