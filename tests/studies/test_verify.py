"""Every figure of a study that does not depend on the clock is checked."""

import json
import shutil

import pytest

from qpsvm import experiment
from qpsvm.studies import commands
from qpsvm.studies.run import dispatch
from tests.helpers import HERE

pytestmark = pytest.mark.usefixtures("shared_worker")

SPEC = """
tiers = [1e-9]
repeats = 1
time_limit = 0.3
seed = [1, 2]
problems = [{ name = "p", data = "moons:n=80", split = 0, intercept = false }]
solvers = ["smo", { solver = "osqp", options = { max_iter = 25 } },
    { solver = "interior-point", path = true }, { solver = "mine:pegasos", path = true }]
"""
PEGASOS = """
import itertools, numpy as np
def pegasos(problem, seed, report):
    rng, Z = np.random.default_rng(seed), problem.X * problem.y[:, None]
    w, regulariser = np.zeros(2), 1 / (problem.C * len(Z))
    for t in itertools.count(1):
        z = Z[rng.integers(len(Z))]
        w = (1 - 1 / t) * w + (z @ w < 1) * z / (regulariser * t)
        report(None, 0.0, w)
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory, lasting_worker):
    folder = tmp_path_factory.mktemp("honest")
    (folder / "s.toml").write_text(SPEC)
    (folder / "mine.py").write_text(PEGASOS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "Worker", lambda threads: lasting_worker)
        patch.setattr(commands, "report", lambda folder: None)
        experiment.run(folder / "s.toml", folder / "out")
    return folder


@pytest.fixture
def verify_edited(original, tmp_path):
    """Verify one solver's runs, after a function has changed its first row and the manifest."""
    out = shutil.copytree(original, tmp_path / "study") / "out"

    def verify(label, edit):
        manifest = json.loads((out / "study.json").read_text())
        rows = [json.loads(line) for line in (out / "rows.jsonl").read_text().splitlines()]
        key = next(run[3] for run in manifest["runs"] if run[1] == label)
        edit(next(row for row in rows if row["key"] == key), manifest)
        (out / "study.json").write_text(json.dumps(manifest))
        (out / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows if row))
        return experiment.verify(out, only=[f"{label} / 1e-09 / seed=1"], run_code=True)

    return verify


def test_an_honest_study_agrees_also_where_the_clock_ended_a_method(original):
    outcome = experiment.verify(original / "out", run_code=True)
    assert outcome.ok and not outcome.changed_status
    # A very busy machine may not get as far in three times the limit.
    assert len(outcome.agreed) + len(outcome.hit_limit) == 5
    assert all("points are checked" in line for line in outcome.hit_limit)
    assert "Not checked: times and memory" in str(outcome)


def flatter(row, manifest):
    """Make the answer the optimum, with figures that agree among themselves."""
    best = manifest["optima"][0]["primal"]
    row |= {"primal": best, "dual": best, "gap_scale": best, "raw_gap": 0.0, "raw_error": 1e-13}


def flatter_in_other_iterations(row, manifest):
    flatter(row, manifest)
    row |= {"iterations": 24, "status": "optimal"}


def invent_path(row, manifest):
    row["points"] = [{"iteration": 1, "seconds": 0, "gap": 0, "error": 0, "primal": row["primal"]}]


def slander(row, manifest):
    dual = 0.99 * row["primal"]
    gap = (row["primal"] - dual) / row["gap_scale"]
    row |= {"dual": dual, "raw_gap": gap, "raw_error": gap, "status": "inaccurate"}


def on_path(**factors):
    def edit(row, manifest):
        for point in row["points"]:
            point |= {name: factor * point[name] for name, factor in factors.items()}

    return edit


def first_point(**figures):
    return lambda row, manifest: row["points"][0].update(figures)


def optimal_objectives(row, manifest):
    for point in row["points"]:
        point["primal"] = manifest["optima"][0]["primal"]


def in_row(**figures):
    return lambda row, manifest: row.update(figures)


def in_manifest(table, **figures):
    return lambda row, manifest: manifest[table][0].update(figures)


@pytest.mark.parametrize(
    ("label", "edit", "words"),
    [
        ("osqp", in_row(raw_error=1e-13), "raw_error is 1e-13, below the gap"),
        ("osqp", in_row(raw_error=1e-13, raw_gap=0.0), "but P and D make it"),
        ("osqp", in_row(status="optimal"), "it is called optimal"),
        ("osqp", flatter, "raw_gap was 0"),
        ("osqp", flatter_in_other_iterations, "it was certified"),
        ("osqp", in_row(iterations=24, accuracy=0.8), "accuracy was 0.8"),
        ("smo", invent_path, "ends before 1 of its path's points"),
        ("smo", slander, "raw_gap was 0.01"),
        ("osqp", in_row(accuracy=0.05), "accuracy was 0.05"),
        ("osqp", in_row(iterations=2), "iterations was 2"),
        ("osqp", in_row(solver_status="optimal"), "solver_status was optimal"),
        ("osqp", lambda row, _: row["options"].update(max_iter=9999), "option max_iter was 9999"),
        ("smo", in_row(support=500), "support was 500"),
        ("smo", in_row(C=7.0), "C is 7.0"),
        ("smo", in_manifest("problems", n=1000), "n is 1000"),
        ("smo", in_manifest("contestants", presolve=True), "presolve is True"),
        ("smo", lambda _, manifest: manifest["settings"].update(time_limit=9), "time_limit is 9"),
        ("smo", in_manifest("optima", dual=1.0), "the optimum was in [1,"),
        ("smo", in_manifest("optima", accuracy_range=[0.01, 0.02]), "accuracy_range was"),
        ("interior-point", first_point(gap=1e-10, error=1e-10), "at iteration 1, gap was 1e-10"),
        ("interior-point", lambda row, _: row.pop("points"), "its path is missing"),
        ("mine:pegasos", on_path(gap=1e-6, error=1e-6), "at iteration 1, gap was"),
        ("mine:pegasos", on_path(gap=0.2, error=0.2), "off by a factor of 5"),
        ("mine:pegasos", on_path(accuracy=0.01), "accuracy was"),
        ("mine:pegasos", optimal_objectives, "the objective's excess"),
    ],
)
def test_an_edit_fails(verify_edited, label, edit, words):
    outcome = verify_edited(label, edit)
    assert not outcome.ok
    assert words in outcome.failed[0]


@pytest.mark.parametrize(
    "edit", [lambda row, _: row.clear(), lambda _, manifest: manifest["runs"].pop(0)]
)
def test_a_row_that_was_taken_out_is_missing(verify_edited, edit):
    outcome = verify_edited("smo", edit)
    assert outcome.missing == ["p / smo / 1e-09 / seed=1: it has no stored row"]
    assert not outcome.ok


def test_a_range_that_was_widened_is_listed(verify_edited):
    outcome = verify_edited("smo", in_manifest("optima", accuracy_range=[0.0, 1.0]))
    assert "accuracy_range was [0.0, 1.0]" in outcome.changed_status[0]


def test_another_version_of_the_solver_may_take_another_way(verify_edited):
    def edit(row, manifest):
        row["environment"]["packages"]["qpsvm"] = "0.1.0"
        row["iterations"] *= 10

    outcome = verify_edited("smo", edit)
    assert outcome.ok
    assert "iterations was" in outcome.changed_status[0]


@pytest.mark.parametrize(
    "sample",
    [
        "study-v1",
        "study-v2",
        "study-v3-columns",
        *(f"study-v4{kind}/results" for kind in ("", "-paths", "-scores")),
    ],
)
def test_the_releases_own_studies_pass(sample):
    assert experiment.verify(HERE / "samples" / sample).ok
