"""Studies whose [[models]] are tuned inside the training rows."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from sklearn import datasets, model_selection, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from qpsvm import experiment
from qpsvm.studies.report.accuracy import AccuracyReport
from qpsvm.studies.results import Results
from tests.helpers import HERE

pytestmark = pytest.mark.usefixtures("shared_worker")

SAMPLE = HERE / "samples/study-v3"
SPEC = """
[[problems]]
data = "wine"
folds = 3
scale = "minmax"

[[problems]]
name = "=50% & <b>"
data = "train.csv"
test = "test.csv"
class_weight = "balanced"

[[problems]]
data = "iris"
rows = 60
split = [0, 1]

[[models]]
label = "pairs"
kernel = "rbf"
C = [0.1, 16]
gamma = "2^-4..2^0:4"
cv = 2

[[models]]
label = "rest"
multiclass = "ovr"
C = [1, 16]
cv = 2

[[models]]
label = "together"
multiclass = "crammer_singer"
C = 1
cv = 2
"""


def write(folder, spec=SPEC):
    X, y = datasets.load_iris(return_X_y=True)
    for name, start in (("train.csv", 0), ("test.csv", 1)):
        np.savetxt(folder / name, np.column_stack([X, y])[start::3], delimiter=",", fmt="%g")
    (folder / "study.toml").write_text(spec, encoding="utf-8")
    return folder / "study.toml", folder / "out"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    spec, out = write(tmp_path_factory.mktemp("accuracy"))
    return out, experiment.run(spec, out)


def test_the_scores_are_those_of_scikit_learns_nested_cross_validation(study):
    def folds(count):
        return model_selection.StratifiedKFold(count, shuffle=True, random_state=0)

    pipeline = make_pipeline(MinMaxScaler((-1, 1)), svm.SVC(tol=1e-9))
    search = model_selection.GridSearchCV(
        pipeline, {"svc__C": [0.1, 16], "svc__gamma": [1 / 16, 1]}, cv=folds(2)
    )
    expected = model_selection.cross_val_score(
        search, *datasets.load_wine(return_X_y=True), cv=folds(3)
    )
    rows = study[1]
    assert (
        rows.score[(rows.problem == "wine") & (rows.label == "pairs")].tolist() == expected.tolist()
    )
    assert rows.status.tolist() == ["optimal"] * 18


def test_no_held_out_row_reaches_a_choice(study, tmp_path):
    spec, out = write(tmp_path)
    table = np.loadtxt(tmp_path / "test.csv", delimiter=",")
    np.savetxt(tmp_path / "test.csv", table * [9, -9, 9, -9, 1], delimiter=",", fmt="%g")
    changed, rows = experiment.run(spec, out, only=["50%"]).dropna(subset="score"), study[1]
    same = ["C", "cross_validated"]
    assert (
        changed[same].to_numpy(float).tolist()
        == rows.loc[changed.index, same].to_numpy(float).tolist()
    )
    assert (changed.score != rows.score[changed.index]).all()


def test_the_report_keeps_a_name_as_text(study):
    texts = {
        name: (study[0] / "report" / name).read_text("utf-8")
        for name in ("tables.md", "tables/scores.tex", "report.html", "results.csv")
    }
    assert all(
        words in texts["tables.md"]
        for words in ("average rank", "Wilcoxon", " ± ", "Support", "C = 16")
    )
    assert r"=50\% \& \textless{}b" in texts["tables/scores.tex"]
    assert "<b>" not in texts["report.html"]
    assert "'=50%" in texts["results.csv"]


def test_ranks_and_wilcoxons_test_on_a_case_worked_by_hand():
    leads = [-0.01, 0.02, 0.03, 0.04, 0.05, 0.06]  # the losses have the rank sum 1: p = 2 · 2 / 64
    records = [
        {"problem": f"p{k}", "label": label, "status": "optimal", "score": score, "chosen": {}}
        for k, lead in enumerate(leads)
        for label, score in (("a", 0.5 + lead), ("b", 0.5))
    ]
    manifest = {
        "score": "accuracy",
        "problems": [{"problem": f"p{k}", "n": 9, "d": 2} for k in range(len(leads))],
        "contestants": [{"label": "a"}, {"label": "b"}],
    }
    tables = AccuracyReport(Results(manifest, records)).tables()
    assert tables[0].table.rows[-1] == ["average rank", "1.17", "1.83"]
    assert tables[-1].table.rows == [["a", "b", "5", "0", "1", "0.062"]]


def test_it_resumes_and_shows_no_mean_of_only_some_folds(tmp_path):
    spec, out = write(tmp_path)
    experiment.run(spec, out, only=["wine / pairs / fold 1"])
    assert "| wine | not run |" in (out / "report/tables.md").read_text("utf-8")
    first = (out / "rows.jsonl").read_text()
    experiment.run(spec, out, only=["wine / pairs"])
    assert (out / "rows.jsonl").read_text().startswith(first)
    assert (out / "rows.jsonl").read_text().count("\n") == 3


def test_a_bundle_is_verified_elsewhere(study, tmp_path):
    assert "spec/test.csv" in experiment.bundle(study[0], tmp_path / "study.zip")
    zipfile.ZipFile(tmp_path / "study.zip").extractall(tmp_path)
    assert len(experiment.verify(tmp_path / "results").agreed) == 18
    (tmp_path / "spec/test.csv").write_text("1,2,3,4,0\n2,2,3,4,1\n")
    assert (
        "the data differ" in experiment.verify(tmp_path / "results", only=["<b> / rest"]).missing[0]
    )


@pytest.mark.parametrize(
    "edit", [{"score": 0.5}, {"cross_validated": 0.5}, {"support": 1}, {"status": "inaccurate"}]
)
def test_an_edit_fails(study, tmp_path, edit):
    out = shutil.copytree(study[0].parent, tmp_path / "copy") / "out"
    rows = [json.loads(line) | edit for line in (out / "rows.jsonl").read_text().splitlines()]
    (out / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert next(iter(edit)) in experiment.verify(out, only=["wine / pairs / fold 1"]).failed[0]


@pytest.mark.parametrize("tied", [0, 1])
def test_another_winner_in_place_of_a_proven_one_fails(tmp_path, tied):
    out = shutil.copytree(SAMPLE, tmp_path / "copy")
    rows = [json.loads(line) for line in (out / "rows.jsonl").read_text().splitlines()]
    assert [(row["tied"], row["chosen"]["C"]) for row in rows] == [(0, 16)] * 2
    rows[0] |= {"tied": tied, "chosen": rows[0]["chosen"] | {"C": 0.1}}
    (out / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (failure,) = experiment.verify(out).failed
    assert "chosen was" in failure


def test_regression_reports_its_error(cli, tmp_path):
    spec = """problems = [{ data = "diabetes", rows = 80, folds = 2, scale = "standard" }]
    models = [{ machine = "svr", C = 10, cv = 2 }]"""
    code, out, _ = cli("experiment run --out out", write(tmp_path, spec)[0])
    assert (code, out[:13]) == (0, "Held-out rmse")
    assert 45 < experiment.report("out").score.mean() < 80


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("folds = 3", "folds = 60", r"problems\[1\]: cross-validation .* takes"),
        ("folds = 3", "folds = 3\nsplit = 1", "one of test, split and folds"),
        ("folds = 3", "fold = 3", "did you mean folds"),
        ('label = "rest"', 'label = "pairs"', "both called"),
        ('label = "rest"', 'label = "rest"\ngamma = 1', r"models\[2\].gamma"),
        ('label = "together"', 'kernel = "rbf"', "needs the linear kernel"),
        ("C = [1, 16]", "C = []", r"models\[2\].C must be"),
        ('kernel = "rbf"', 'kernel = ["rbf", "poly"]', "an entry for each"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        experiment.planned_runs(write(tmp_path, SPEC.replace(old, new))[0])


def test_the_stored_sample_opens_and_passes(tmp_path):
    assert experiment.verify(SAMPLE).ok
    assert experiment.report(shutil.copytree(SAMPLE, tmp_path / "copy")).score.notna().all()


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_rows(study, tmp_path):
    distributed = pytest.importorskip("distributed")
    shape = {
        "n_workers": 1,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**shape) as cluster:
        rows = experiment.run(*write(tmp_path), scheduler=cluster.scheduler_address)
    assert rows.score.tolist() == study[1].score.tolist()
