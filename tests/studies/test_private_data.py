"""A study keeps the columns that it was made with, and a bundle holds no others."""

import json
import shutil
import socket
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from qpsvm import experiment
from tests.helpers import HERE

pytestmark = [
    pytest.mark.usefixtures("shared_worker", "no_figures"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
TABLE = pd.DataFrame(
    {"name": [f"secret{k}" for k in range(8)], "a": np.arange(8) / 7, "y": list("aabababb")}
)
SOLVERS = 'tiers = [1e-3]\nrepeats = 1\nsolvers = ["smo"]\n'
MODELS = "models = [{ C = 1, cv = 2 }]\n"


def write_files(folder):
    TABLE.to_csv(folder / "d.csv.gz", index=False)
    TABLE.to_csv(folder / "d.csv", index=False)
    TABLE.rename(columns={"name": "patient_id"}).to_csv(folder / "id.csv", index=False)
    TABLE[["a", "y"]].to_csv(folder / "clean.csv", index=False)
    (folder / "title.csv").write_text("Exported by secret\n" + (folder / "clean.csv").read_text())
    (folder / "d.svm").write_text("1 1:2 # secret\n-1 1:-2\n")
    with pd.ExcelWriter(folder / "d.xlsx") as book:
        TABLE[["a", "y"]].to_excel(book, sheet_name="rows", index=False)
        TABLE[["name"]].to_excel(book, sheet_name="names", index=False)
    arrays = {"Z": sparse.csc_array(TABLE[["a"]]), "t": TABLE.y == "a", "names": "secret"}
    io.savemat(folder / "d.mat", arrays)


@pytest.mark.parametrize(
    ("rest", "keys"),
    [
        (SOLVERS, 'data = "d.csv", ignore = "name"'),
        (SOLVERS, 'data = "d.csv.gz", ignore = 1, label = 3, test = "d.csv"'),
        (SOLVERS, 'data = "id.csv", test = "clean.csv"'),
        (SOLVERS, 'data = "clean.csv", test = "d.csv"'),
        (SOLVERS, 'data = "d.xlsx"'),
        (SOLVERS, 'data = "title.csv"'),
        (SOLVERS, 'data = "d.svm"'),
        (SOLVERS, 'data = "d.mat:Z,t"'),
        (MODELS, 'data = "d.csv", ignore = "name", test = "d.csv"'),
    ],
)
def test_a_bundle_holds_nothing_unused_and_still_verifies(tmp_path, monkeypatch, rest, keys):
    monkeypatch.setattr(socket, "gethostname", lambda: "secret-laptop")
    write_files(tmp_path)
    (tmp_path / "study.toml").write_text(f"{rest}problems = [{{ {keys} }}]\n")
    experiment.run(tmp_path / "study.toml", tmp_path / "out")
    names = experiment.bundle(tmp_path / "out", tmp_path / "b.zip")
    assert not any(name.endswith((".gz", ".xlsx", ".mat")) for name in names)
    with zipfile.ZipFile(tmp_path / "b.zip") as bundle:
        for word in (b"secret", "secret".encode("utf-32-le"), b'"host"'):
            assert [name for name in names if word in bundle.read(name)] == []
        bundle.extractall(tmp_path / "there")
    assert experiment.verify(tmp_path / "there/results").ok
    assert len(experiment.planned_runs(tmp_path / "there/spec/study.toml")) == 1
    assert experiment.bundle(tmp_path / "there/results", tmp_path / "again.zip") == names


def test_a_study_of_version_0_3_keeps_its_columns_when_it_goes_on(tmp_path):
    folder = shutil.copytree(HERE / "samples/study-v3-columns", tmp_path / "old")
    spec = (folder / "study.toml").read_text()
    (folder / "study.toml").write_text(spec.replace("[1e-6]", "[1e-3, 1e-6]"))
    for _ in range(2):
        assert experiment.run(folder / "study.toml", folder).d.tolist() == [3, 3]
    assert len((folder / "rows.jsonl").read_text().splitlines()) == 2
    assert json.loads((folder / "study.json").read_text())["version"] == 4
    assert experiment.verify(folder).ok
    with pytest.raises(ValueError, match="could both hold the labels"):
        experiment.run(folder / "study.toml", tmp_path / "new")
    (folder / "t.csv").write_text((folder / "t.csv").read_text() + "a,13,0.5,1\n")
    with pytest.raises(ValueError, match="could both hold the labels"):
        experiment.run(folder / "study.toml", folder)
