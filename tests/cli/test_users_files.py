"""We replace only what we wrote, and in one step."""

import shutil
from pathlib import Path

import pytest
from scipy.io import loadmat, savemat

import qpsvm
from qpsvm import experiment
from tests.helpers import HERE, four_points

TABLE = "a,y\n0,0\n1,1\n"
TUNE = "tune blobs:n=20 -C 1,2 --cv 2"
COMMANDS = {
    "test.csv": "train four-points --model",
    "rows.txt.gz": f"{TUNE} --model",
    "map.png": f"{TUNE} --plot",
    "four.pdf": "explain four-points --plot",
    "four.svg": "explain four-points --plot",
    "labels.csv": "predict four-points --model m.json --output",
    "labels.json": "predict four-points --model m.json --format json --output",
    "four.model": "convert --to libsvm m.json",
    "study.zip": "experiment bundle study --out",
}


@pytest.fixture
def folder(cli, tmp_path):
    qpsvm.save(qpsvm.solve(four_points()), "m.json")
    shutil.copytree(HERE / "samples/study-v1", "study")
    return tmp_path


def full_disk(_):
    raise OSError("no space")


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_its_own_file_and_no_other(cli, folder, name, monkeypatch):
    Path(name).write_text(TABLE)
    code, _, err = cli(COMMANDS[name], name)
    assert (code, Path(name).read_text()) == (2, TABLE) and f"{name} exists and is not" in err
    Path(name).unlink()
    assert [cli(COMMANDS[name], name)[0] for _ in range(2)] == [0, 0]

    before = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    monkeypatch.setattr("os.fsync", full_disk)
    assert "no space" in cli(COMMANDS[name], name)[2]
    assert {path: path.read_bytes() for path in folder.iterdir() if path.is_file()} == before


@pytest.mark.parametrize("was_ours", [False, True])
def test_true_labels_are_not_taken_for_earlier_predictions(cli, folder, was_ours):
    command = "predict four-points --model m.json --output y.txt"
    assert not was_ours or cli(command)[0] == 0
    Path("y.txt").write_text("1\n-1\n1\n1\n")
    assert (cli(command)[0], Path("y.txt").read_text()) == (2, "1\n-1\n1\n1\n")


def test_a_backup_that_holds_a_study_is_no_bundle(cli, folder):
    shutil.copytree("study", "project/results")
    shutil.make_archive("backup", "zip", "project")
    assert "exists and is not" in cli("experiment bundle study --out backup.zip")[2]


def test_a_model_of_libsvms_is_not_replaced_by_one_of_ours(cli):
    Path("heart.model").write_text("svm_type c_svc\n")
    assert "exists and is not" in cli("train four-points --model heart.model")[2]


def test_one_file_is_not_both_the_model_and_the_plot(cli):
    assert "each its own file" in cli(f"{TUNE} --model out.png --plot ./out.png")[2]


def test_python_keeps_other_files_too(folder):
    savemat("data.mat", {"X": 1})
    qp = qpsvm.formulate(four_points())
    for save in (qp.save, lambda path: qpsvm.save(qpsvm.load("m.json"), path)):
        with pytest.raises(ValueError, match="exists and is not"):
            save("data.mat")
    for name in ("qp.mat", "qp.qps") * 2:
        qp.save(name)
    assert loadmat("data.mat")["X"] == 1 and loadmat("qp.mat")["P"].shape == (4, 4)


def report_files():
    return {path.name for path in Path("study/report").glob("*")}


@pytest.fixture
def one_figure(monkeypatch):
    from qpsvm.studies.report import write

    every = write.figures
    monkeypatch.setattr(write, "figures", lambda results: [next(iter(every(results)))])
    return lambda: monkeypatch.setattr(write, "figures", lambda results: [])


@pytest.mark.parametrize("is_of_version_0_3", [False, True])
def test_a_report_removes_only_its_own_outdated_files(folder, one_figure, is_of_version_0_3):
    experiment.report("study")
    if is_of_version_0_3:
        Path("study/report/.written-by-qpsvm.json").unlink()
    mine = ["test-setup.pdf", "profile-mine.png", "tables/mine.tex"]
    for name in mine:
        Path("study/report", name).write_text(TABLE)
    assert "profile-raw.pdf" in report_files()
    one_figure()
    experiment.report("study")
    assert "profile-raw.pdf" not in report_files()
    assert Path("study/report/before-0.4/page.tex").exists() == is_of_version_0_3
    assert [Path("study/report", name).read_text() for name in mine] == [TABLE] * 3


@pytest.mark.parametrize("was_ours", [False, True])
def test_a_report_is_not_written_over_a_users_file(folder, one_figure, was_ours):
    one_figure()
    if was_ours:
        experiment.report("study")
    Path("study/report").mkdir(exist_ok=True)
    Path("study/report/results.csv").write_text(TABLE)
    with pytest.raises(ValueError, match=r"results\.csv is not as qpsvm wrote it"):
        experiment.report("study")
    assert Path("study/report/results.csv").read_text() == TABLE


def test_a_study_does_not_append_to_a_users_file(folder):
    Path("rows.jsonl").write_text('{"mine": 1}')
    with pytest.raises(ValueError, match="is not a study's"):
        experiment.run("study/study.toml", ".")
    assert Path("rows.jsonl").read_text() == '{"mine": 1}'
