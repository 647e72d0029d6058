import bz2
import csv
import functools
import gzip
import threading
import warnings
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import qpsvm
from qpsvm.numerics.arrays import dense
from tests.helpers import public

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, y = [[1.5, -2000.25], [0.0, 4.0], [5.5, 0.0], [7.0, 8.0]], [1, 0, 1, 0]
CLEAN = "a,b,y\n1.5,-2000.25,1\n0,4,0\n5.5,0,1\n7,8,0\n"
SPARSE = "1 1:1.5 2:-2000.25\n0 2:4\n+1 1:5.5\n0.0 1:7 2:8\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        features, labels = qpsvm.load_data(tmp_path / name, **options)
        return dense(features).tolist(), labels.tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN[6:],
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ",,"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace("-2000.25", '"−2,000.25"'),
        "Measurements, spring\n\n" + CLEAN,
        "Measurements, spring, lab three\n" + CLEAN,
        "Measurements,,\n# by hand\n" + CLEAN,
        "y,a,b\n1,1.5,-2000.25\n0,0,4\n1,5.5,0\n0,7,8\n",
        "1 1.5 -2000.25\n0 0 4\n1 5.5 0\n0 7 8\n",
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS.replace("2000", "2.000"),
        SEMICOLONS.replace(";", " "),
        SPARSE,
        "\ufeff# a comment\n\n" + SPARSE.replace("\n", " # more\r\n"),
        SPARSE.replace("1:", "0:").replace("2:", "1:"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, text):
    assert read(text) == (X, y)


def test_other_formats(read, tmp_path):
    assert read(gzip.compress(SPARSE.encode()), "a.gz") == (X, y)
    assert read(bz2.compress(CLEAN.encode()), "a.bz2") == (X, y)
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == (X, y)
    np.savez(tmp_path / "a.npz", X=X, y=y)
    savemat(tmp_path / "a.mat", {"X": X, "y": np.array(y, float)})
    pd.DataFrame(X, columns=["a", "b"]).assign(y=y).to_excel(
        tmp_path / "a.xlsx", index=False, startrow=2, startcol=1
    )
    for name in ("a.npz", "a.mat", "a.xlsx"):
        assert read((tmp_path / name).read_bytes(), name) == (X, y)
        with pytest.raises(ValueError, match=name):
            read((tmp_path / name).read_bytes()[:150], name)


def test_a_guess_at_the_labels_and_a_skipped_line_are_announced(read):
    with pytest.warns(UserWarning, match=r"line 1 is skipped.*column 1 \(alive\)"):
        read("Passengers\nalive,cabin,fare\n0,3,7.5\n1,1,71.5\n1,1,9.5\n")
    assert read("x,y,colour\n1,2,0\n2,3,1\n3,2,0\n")[1] == [0, 1, 0]


def test_labels_keep_their_text(read):
    assert read("x,y\n1,猫\n2, café\n3,cafe\u0301\n4,none\n")[1] == ["猫", "café", "café", "none"]
    assert read("1,01\n2,1\n3,01\n")[1] == ["01", "1", "01"]


def test_columns_and_classes_can_be_chosen(read):
    text = "id,k,x\nA,3,0.5\nB,1,1.5\nC,2,2.5\n"
    assert read(text, label="k", ignore="id", classes="1,3") == ([[0.5], [1.5]], [3, 1])
    assert read(text, label=2, ignore=1, classes="1+2,rest")[1] == ["rest", "1+2", "1+2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("5.5", ""), r"line 4, column 1 \(a\): a value is missing"),
        (CLEAN.replace("5.5", "NaN"), "line 4, column 1.*missing"),
        (CLEAN.replace(",4,", ",four,"), r"line 3, column 2 \(b\): 'four' is not a number"),
        (CLEAN.replace("5.5", "1_0"), "line 4.*not a number"),
        (CLEAN.replace("7,8,0", "7,8,"), "line 5, column 3.*label is missing"),
        (CLEAN.replace("0,4,0", "0,4"), "line 3 has 2 cells"),
        (CLEAN[6:].replace("1.5,-2000.25", "1.5"), "line 1 has 2 cells"),
        (CLEAN[6:].replace("1.5", "oops"), "--header or --no-header"),
        ("0,1,2\n5,6,1\n7,8,0\n", "--header or --no-header"),
        (",a,y\n0,1.5,1\n1,2.5,0\n", "--ignore 1"),
        ("a;y\n1,234;1\n2,500;0\n", "--decimal"),
        ("a;y\n1,25;1\n2.5;0\n", "decimal mark"),
        ("0.1,0.2\n0.3,0.4\n0.5,0.6\n", "--label"),
        (CLEAN.replace("a", "é").encode("cp1252"), "--encoding"),
        ("", "no rows"),
        ("r,y\n1.5,a\n#DIV/0!,b\n2.5,b\n", "line 3, column 1"),
        ("a,b,y\n1,2,0\n#N/A,#N/A,1\n3,4,1\n", "line 3, column 1.*missing"),
        ("cat,,\ndog,1.5,2.5\ncat,2.5,3.5\ndog,1.5,2.1\n", "line 1, column 2.*missing"),
        ("p;y\n1.200;a\n950;b\n", "--decimal"),
        ('"a" "b" "k"\n"1" 1.5 2 "u"\n"2" 2.5 3 "v"\n', "--ignore 1"),
        (SPARSE + "1 1000000000000:1\n", "line 5.*limit"),
        (SPARSE + "1 100000000:1\n", "line 5.*limit"),
        (SPARSE + "1 1:nan\n", "line 5"),
        (SPARSE + "1 2:1 1:1\n", "line 5.*sorted"),
        (SPARSE + "1:3\n", "line 5: the label is missing"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("qpsvm.io.files.MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="limit"):
        read(gzip.compress(SPARSE.encode() * 100), "a.gz")


FIRST_TARGETS = {"abalone_scale.bz2": 15, "cpusmall": 90, "cal_housing.data": 452600}


@pytest.mark.slow
def test_every_public_file_loads_with_its_listed_rows():
    for row in csv.DictReader(public("SOURCES.tsv").read_text().splitlines(), delimiter="\t"):
        kind = row["classes_or_task"].split()[0]
        machine = "svr" if kind == "regression" else "svc"
        with warnings.catch_warnings(action="ignore"):  # they say which column was taken
            features, labels = qpsvm.load_data(public(row["file"]), machine=machine)
        assert features.shape == (int(row["rows"]), int(row["features"]))
        if kind == "regression":
            assert (labels.dtype, labels[0]) == (float, FIRST_TARGETS[row["file"]])
        else:
            assert len(set(labels)) == (2 if kind == "binary" else int(kind.removesuffix("-class")))


def test_a_named_set_is_downloaded_once_and_offline_says_where_to_put_it(tmp_path, monkeypatch):
    (tmp_path / "heart_scale").write_text(SPARSE)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.delenv("QPSVM_DATA", raising=False)
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("QPSVM_MIRROR", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert qpsvm.load_data("heart_scale")[1].tolist() == y
        server.shutdown()
    assert qpsvm.load_data("heart_scale")[1].tolist() == y
    with pytest.raises(ValueError, match=r"binary/splice and put it at .*cache.splice"):
        qpsvm.load_data("splice")
