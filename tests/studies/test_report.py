"""Reports and bundles. The reports' rows are written out here, so each right value is known."""

import json
import re
import shutil
import subprocess
import zipfile

import numpy as np
import pytest

from qpsvm import experiment
from qpsvm.studies.report.curves import curves
from qpsvm.studies.report.details import detail_tables
from qpsvm.studies.report.figures import figures
from qpsvm.studies.report.notes import caveats
from qpsvm.studies.report.panels import solver_style
from qpsvm.studies.report.summaries import options_tables, summary_tables
from qpsvm.studies.results import Results
from qpsvm.studies.spec.parse import parse_spec
from tests.helpers import HERE

SPEC = 'solvers = ["smo"]\nproblems = ["xor"]\n'
OPTIMUM = 2.0
ODD = r"ν λ σ Ω $\rho_0$ 5% é 中"


def answer(seconds, error, **more):
    """Return a row whose objective lies above the optimum by its error."""
    times = dict.fromkeys(("raw_seconds", "raw_seconds_min", "raw_seconds_max"), seconds)
    row = {"status": "inaccurate", "solver_status": "optimal", "repeats": 1, "options": {}}
    row |= {"raw_error": error, "raw_gap": error, "primal": OPTIMUM * (1 + error), "dual": 1.0}
    return row | times | {"solver_seconds": seconds / 4, "accuracy": 0.9} | more


def point(seconds, error):
    figures = {"gap": error, "error": error, "primal": OPTIMUM * (1 + error), "accuracy": 0.8}
    return {"iteration": 10 * seconds, "seconds": seconds} | figures


PATH = [point(1, 0.1), point(4, 1e-4), point(11, 1e-7)]
RUNS = [
    # It just misses 1e-3, and a quicker run at the next tolerance passes.
    ("near", 1e-3, answer(3.0, 2e-3, options={"eps": 1e-3, "rho": 2}, got_time_limit=False)),
    ("near", 1e-6, answer(2.0, 1e-5, options={"eps": 1e-6, "rho": 2}, compile_seconds=1.5)),
    # It has no stopping rule, and was killed. Its last point came after the limit of 10 s.
    ("killed", 1e-6, {"status": "time_limit", "points": PATH}),
    (ODD, 1e-6, answer(1.0, 1e-7, seed=0, repeats=3, raw_seconds_min=0.9, raw_seconds_max=1.1)),
    (ODD, 1e-6, answer(0.5, 1e-7, seed=1, repeats=3, raw_seconds_min=0.1)),
    (ODD, 1e-6, answer(5.0, 1e-4, seed=2)),
]  # fmt: skip


def store(folder, runs_of, problems=None):
    problems = problems or [{"problem": name} for name in runs_of]
    runs = [(name, *run) for name, own in runs_of.items() for run in own]
    facts = {"family": "f", "n": 9, "d": 2, "C": 1.0, "data_hash": "0", "kernel": "linear"}
    optimum = {"primal": OPTIMUM, "dual": OPTIMUM, "accuracy_range": [0.85, 0.95]}
    manifest = json.loads((HERE / "samples/study-v1/study.json").read_text()) | {
        "spec": SPEC,
        "tiers": [1e-3, 1e-6],
        "problems": [facts | problem for problem in problems],
        "optima": [{"problem": name} | optimum for name in runs_of],
        "contestants": [
            {"label": label, "solver": "mine:f", "polish": False}
            for label in dict.fromkeys(run[1] for run in runs)
        ],
        "runs": [[*run[:3], str(key)] for key, run in enumerate(runs)],
    }
    manifest["settings"]["time_limit"] = 10
    (folder / "study.json").write_text(json.dumps(manifest))
    lines = [json.dumps({"key": str(key)} | run[3]) + "\n" for key, run in enumerate(runs)]
    (folder / "rows.jsonl").write_text("".join(lines))
    return Results.read(folder)


@pytest.fixture
def results(tmp_path):
    return store(tmp_path, {"p": RUNS})


def table(results, stem):
    made = [*summary_tables(results), *options_tables(results), *detail_tables(results)]
    return next(item.table for item in made if item.stem == stem)


def test_time_is_to_the_quickest_certified_answer_of_any_run_or_path(results):
    loose, tight = results.summary("raw", 1e-3), results.summary("raw", 1e-6)
    assert loose.seconds.tolist() == pytest.approx([2, 4, 1])
    assert tight.seconds.tolist() == pytest.approx([10, 10, 1])
    assert (loose.met.tolist(), tight.met.tolist()) == ([0, 0, 0], [0, 0, 1])
    assert table(results, "summary-raw-0.001").rows[1][4] == "not asked"
    assert table(results, "time-raw-1e-06").rows[0][1:3] == ["stall, 1e-5", "time limit"]


def test_compilation_can_be_left_out_and_the_best_is_bold(results):
    assert table(results, "summary-raw-0.001").bold == {(2, 2), (0, 3)}
    assert table(results, "time-raw-0.001").bold == {(0, 3)}
    without = table(results.presented(compilation=False), "time-raw-0.001")
    assert (without.rows[0][1], without.bold) == ("0.50", {(0, 1)})


def test_seeds_are_kept_apart_from_the_clocks_noise(results):
    assert table(results, "time-raw-1e-06").rows[0][3] == "1.0"
    (times,) = (each for each in detail_tables(results) if each.stem == "time-raw-1e-06")
    assert "Repeats differ by ±10% at most" in times.caption
    assert table(results, "seeds-raw-1e-06").rows == [["p", "2/3: 0.5 to 1"]]


def test_more_seeds_do_not_add_to_a_solvers_total_time(results):
    phases = table(results, "phases-raw")
    assert [row[1] for row in phases.rows] == ["1/1", "0/1", "3/3"]  # the killed run has no times
    assert set(phases.rows[1][2:]) == {""}
    assert not any("test" in heading for heading in table(results, "summary-raw-0.001").header)
    assert phases.rows[2][phases.header.index("solver", 1)] == f"{(1 + 0.5 + 5) / 4 / 3:.3g}"


def test_a_difference_in_rounding_alone_is_not_set_in_bold(tmp_path):
    scores = {"a": 0.1 + 0.2, "b": 0.3}
    runs = [(label, 1e-6, answer(1, 0, accuracy=score)) for label, score in scores.items()]
    assert not table(store(tmp_path, {"p": runs}), "accuracy-raw").bold


def test_one_lucky_seed_of_two_is_no_success(tmp_path):
    assert store(tmp_path, {"p": RUNS[-2:]}).summary("raw", 1e-6).solved.tolist() == [0]


def test_splits_share_a_row_beside_the_exact_optimums_range(tmp_path):
    runs = {f"p {k}": [("a", 1e-6, answer(1, 0, accuracy=x))] for k, x in enumerate((0.8, 0.9, 1))}
    results = store(tmp_path, runs, [{"problem": name, "split_of": "p"} for name in runs])
    assert table(results, "accuracy-raw").rows == [["p", "85.000% to 95.000%", "90.000% ± 10.000%"]]


def test_the_options_and_what_was_not_handed_are_stated(results):
    assert table(results, "options").rows[0] == ["near", "eps=TOL, rho=2, no time limit"]


def test_a_solver_that_took_no_tolerance_is_not_blamed_for_missing_it(tmp_path):
    runs = [("deaf", 1e-6, answer(1, 1e-2, got_tolerance=False)), ("near", 1e-6, answer(1, 1e-2))]
    results = store(tmp_path, {"p": runs})
    rows = table(results, "summary-raw-1e-06").rows
    assert [row[3:5] for row in rows] == [["not asked", "no claim"], ["0/1", "1/1"]]
    (stopped_short,) = caveats(results)
    assert table(results, "options").rows[0][1].endswith("no tolerance")
    assert stopped_short.endswith("does so): near.")


def test_osqp_rows_of_the_first_release_are_marked_as_polished():
    results = Results.read(HERE / "samples/study-v1")
    name, options = table(results, "options").rows[1]
    assert name == "osqp (OSQP's polish)"
    assert options == "none stored"


def test_curves_share_one_metric_and_never_run_backwards(results):
    lines = curves(results, "raw", "suboptimality", "seconds")["p"]
    assert np.array(lines["killed"][:2]) == pytest.approx(np.array([[1, 4, 11], [0.1, 1e-4, 1e-7]]))
    assert np.array(lines["near"][:2]) == pytest.approx(np.array([[2], [1e-5]]))
    seconds, errors, _ = curves(results, "raw", "test_error", "seconds")["p"]["near"]
    assert (list(seconds), list(errors)) == ([2, 3], pytest.approx([0.1, 0.1]))


def test_no_two_solvers_share_a_colour_or_a_marker():
    for key in ("color", "marker"):
        assert len({solver_style(number)[key] for number in range(100)}) == 100


def test_choosing_solvers_orders_them_keeps_their_style_and_leaves_no_empty_panel(tmp_path):
    results = store(tmp_path, {"p": RUNS, "q": [("near", 1e-6, {"status": "failed"})]})
    results = results.presented(solvers=["k*", "near"], columns=1)
    assert results.summary("raw", 1e-3).name.tolist() == ["killed", "near"]
    drawn = [figure for _, _, figure in figures(results)]
    assert [len(figure.axes) for figure in drawn] == [1] * 4
    assert {figure.get_figwidth() for figure in drawn} == {3.3}
    styles = {(line.get_gid(), line.get_marker()) for f in drawn for line in f.axes[0].lines}
    assert styles == {("near", "o"), ("killed", "^")}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('solvers = ["osqp"]', "report.solvers: there is no 'osqp'; there are smo"),
        ('problems = "xor"', "report.problems must be a list"),
        ("columns = 3", "report.columns must be 1 or 2"),
        ("tier = 0.5", "report.tier must be one of"),
        ("colour = 1", "report.colour: unknown key"),
    ],
)
def test_a_mistake_in_the_report_table_is_named(line, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parse_spec(f"{SPEC}[report]\n{line}")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_page_compiles_with_nothing_sticking_out_and_no_type_3_font(tmp_path, results):
    experiment.report(tmp_path, math=True)
    folder = tmp_path / "report"
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True).stdout.decode(errors="replace")
    assert "Output written" in log, log[-1500:]
    assert "Overfull" not in log
    assert "pk>" not in log.replace("\n", "")  # how pdflatex lists a bitmap font
    assert not any(b"/Type3" in path.read_bytes() for path in folder.glob("*-raw.pdf"))
    text = (folder / "tables/seeds-raw-1e-06.tex").read_text(encoding="utf-8")
    assert r"\label{tab:seeds-raw-1e-06}" in text
    assert r"$\rho_0$" in text


@pytest.mark.usefixtures("no_figures", "shared_worker")
def test_a_bundle_is_verified_in_an_empty_folder(tmp_path):
    home = tmp_path / "author"
    files = {
        "data/d.csv": "0,0,-1\n2,2,-1\n2,0,1\n3,0,1\n",
        "paper/code/inner.py": "from qpsvm import solve",
        "paper/code/mine.py": "import inner\ndef f(p): return inner.solve(p).alpha, None",
        "paper/s.toml": 'tiers=[1e-6]\nsolvers=["code/mine.py:f"]\nproblems=["../data/d.csv"]',
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    experiment.run(home / "paper/s.toml", home / "out")
    assert "spec/data/d.csv" not in experiment.bundle(home / "out", tmp_path / "a.zip", data=False)
    experiment.bundle(home / "out", tmp_path / "a.zip")

    (home / "paper/code/inner.py").write_text("solve = None")
    with pytest.raises(ValueError, match="source differs from that which was run"):
        experiment.bundle(home / "out", tmp_path / "b.zip")

    shutil.rmtree(home)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        archive.extractall(tmp_path / "stranger")
    outcome = experiment.verify(tmp_path / "stranger/results", run_code=True)
    assert (len(outcome.agreed), outcome.unchecked) == (1, [])
    assert f"numpy=={np.__version__}\n" in (tmp_path / "stranger/requirements.txt").read_text()
