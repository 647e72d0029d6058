"""Studies of the machines other than the plain classifier."""

import json
import math
import shutil

import pytest

from qpsvm import experiment
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.studies.report import write as report
from qpsvm.studies.report.details import detail_tables
from qpsvm.studies.report.write import summary_page
from qpsvm.studies.results import Results
from qpsvm.studies.run import dispatch
from qpsvm.studies.verify.agreement import ScoreRule, differences
from qpsvm.studies.verify.verification import Verification
from tests.helpers import HERE

pytestmark = pytest.mark.usefixtures("no_figures", "shared_worker")

SAMPLE = HERE / "samples/study-v2"
MORE = """
[[problems]]
name = "rbf"
data = "moons:n=30"
test = "moons:n=30"
kernel = "rbf"
machine = ["nu-svc", "nu-svr", "one-class"]

[[problems]]
name = "origin"
data = "train.csv"
test = "test.csv"
label = "y"
machine = "svr"
C = 100
epsilon = 0.5
intercept = false
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory, lasting_worker):
    folder = shutil.copytree(SAMPLE, tmp_path_factory.mktemp("machines") / "spec")
    spec = (folder / "study.toml").read_text(encoding="utf-8")
    (folder / "study.toml").write_text("polish = true\n" + spec + MORE, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "Worker", lambda threads: lasting_worker)
        patch.setattr(report, "figures", lambda results: [])
        experiment.run(folder / "study.toml", folder / "out")
    return Results.read(folder / "out")


def test_regression_reports_its_held_out_error(results):
    runs = results.frame.set_index("problem")
    # The flattest line within 0.5 of both rows is 1.5x + 1, which misses the test rows by 0 and 2.
    assert runs.rmse["line no-squared"].tolist() == pytest.approx([math.sqrt(2)] * 2)
    # Through the origin it is 2x, which misses them by 0.5 and 1.
    assert runs.rmse["origin"].tolist() == pytest.approx([math.sqrt(0.625)] * 2, rel=1e-5)
    assert runs.accuracy["origin"].isna().all()
    assert any("test RMSE" in item.caption for item in detail_tables(results))


def test_what_cannot_be_solved_counts_against_nobody(results):
    runs = results.frame.set_index(["problem", "solver"])
    assert runs.status["line +squared"].tolist() == ["optimal", "unsupported"]
    assert runs.status["xor:n=20", "smo"] == "trivial"
    summary = results.summary("polished", 1e-6)
    assert summary.problems.tolist() == summary.solved.tolist() == [7, 6]
    assert "svc is left out of 1 of the 8 problems" in summary_page(results).text()


def test_rows_name_their_machine_and_its_parameters(results):
    row = results.frame.set_index("problem").loc["rbf one-class"].iloc[0]
    assert (row.machine, row.nu, math.isnan(row.C)) == ("one-class", 0.5, True)
    assert row.primal < 0 < row.gap_scale
    assert results.manifest["version"] == 4


def test_a_report_says_when_the_kernel_was_assumed_valid(results):
    assert {row.get("kernel_check") for row in results.records} == {"by construction", None}
    assert "assumed" not in summary_page(results).text()
    records = [results.records[0] | {"kernel_check": ASSUMED}, *results.records[1:]]
    text = summary_page(Results(results.manifest, records)).text()
    assert "assumed in: line no-squared." in " ".join(text.split())


def test_version_2_opens_and_verify_checks_the_error(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "study")
    assert experiment.report(folder).rmse[0] == pytest.approx(math.sqrt(2))
    first, *others = (folder / "rows.jsonl").read_text(encoding="utf-8").splitlines()
    changed = json.dumps(json.loads(first) | {"rmse": 1.5})
    (folder / "rows.jsonl").write_text("\n".join([changed, *others, ""]), encoding="utf-8")
    outcome = experiment.verify(folder, only=["smo", "+squared"], run_code=True)
    assert [line.split(",")[0] for line in outcome.failed] == [
        "line no-squared / smo / 1e-06: rmse was 1.5"
    ]
    assert len(outcome.agreed) == 3
    assert "no estimator" in outcome.unchecked[0]


@pytest.mark.parametrize(
    ("again", "agrees"),
    [
        ({}, True),
        ({"primal": -1 + 1e-7, "dual": -1 + 1e-7}, True),  # within the rounding, relative to S
        ({"primal": -1 + 1e-5, "dual": -1 + 1e-5}, False),
        ({"status": "trivial", "norm_bound": 1e-8}, False),
    ],
)
def test_the_bracket_of_a_negative_objective(again, agrees):
    row = {"status": "optimal", "primal": -1, "dual": -1, "rounding": 1e-9, "gap_scale": 100}
    outcome = Verification()
    found = differences(row, row | again, ScoreRule("accuracy", 0.005, 1.0))
    outcome.add("run", row, row | again, list(found))
    assert (bool(outcome.agreed), bool(outcome.failed)) == (agrees, not agrees)


LOSSES = """
tiers = [1e-6]
repeats = 1
solvers = ["auto", "svc", { solver = "interior-point", path = true }, "scs"]
problems = [
    { name = "smooth", data = "moons:n=30", huber = [0, 0.5] },
    { name = "pinball", data = "moons:n=30", pinball = 0.25 },
    { name = "high", data = "train.csv", label = "y", machine = "svr", quantile = 0.9 },
    { name = "tube", data = "train.csv", label = "y", machine = "svr", epsilon = 0.5, C = "hard" },
]
"""


@pytest.mark.slow
def test_a_spec_states_every_loss(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "spec")
    (folder / "study.toml").write_text(LOSSES)
    experiment.run(folder / "study.toml", folder / "out")
    results = Results.read(folder / "out")
    ours, peer = (results.frame.query(f"label == '{label}'") for label in ("auto", "svc"))
    assert ours.status.eq("optimal").all()
    assert peer.status.eq("unsupported").tolist() == [False, True, True, True, True]
    assert (ours.huber.max(), ours.pinball.max(), ours["quantile"].max()) == (0.5, 0.25, 0.9)
    # The flattest line within 0.5 of both rows has slope 1.5. A model outside proves no bound.
    low, high = results.optimum("tube")
    assert low <= 1.125 + 1e-14 and 1.125 - 1e-14 <= high < low + 1e-8
    assert experiment.verify(folder / "out", run_code=True).ok


BUILT = """
polish = true
tiers = [1e-6]
repeats = 1
solvers = ["auto", "smo", "clarabel"]
problems = [
    { name = "sparse", data = "moons:n=30", l1_ratio = 1 },
    { name = "flat", data = "train.csv", label = "y", machine = "svr", build = "mine:flat" },
]
"""
FLAT = """
import qpsvm
def flat(problem):
    return problem.replace(constraints=[qpsvm.WeightConstraint([1], high=0.5)])
"""


def test_a_spec_states_an_l1_penalty_and_builds_a_problem(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "spec")
    (folder / "study.toml").write_text(BUILT)
    (folder / "mine.py").write_text(FLAT)
    experiment.run(folder / "study.toml", folder / "out")
    results = Results.read(folder / "out")
    assert results.frame.status.tolist() == ["optimal", "unsupported"] + ["optimal"] * 4
    # The targets are 4 apart and the rows 2, so a slope of 0.5 leaves 3, less the tube's 0.2.
    assert results.optimum("flat") == pytest.approx([0.125 + 2.8] * 2)
    assert experiment.verify(folder / "out", run_code=True).ok
    assert "spec/mine.py" in experiment.bundle(folder / "out", tmp_path / "study.zip")
    (folder / "mine.py").write_text(FLAT.replace("0.5", "0.4"))
    assert not experiment.verify(folder / "out", run_code=True).ok
