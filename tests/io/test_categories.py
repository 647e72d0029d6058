"""Tables with categories and missing values, against pandas and scikit-learn."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import qpsvm
from qpsvm import experiment
from qpsvm.numerics.arrays import dense
from qpsvm.results.encoding import Encoding
from tests.helpers import HERE, peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore:.*(indicator|filled in|left out)")
SHIFTS = "hours,shift,site,outcome\n" + "".join(
    f"{30 + 7 * k % 11},{['day', 'night'][k % 2]},{['north', 'south', 'east'][k % 3]},"
    f"{['stay', 'leave'][k % 2]}\n"
    for k in range(12)
)


def people(n=120, gaps=True):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(40, 12, n).round(1)})
    table["sex"], table["port"] = rng.choice(["male", "female"], n), rng.choice([*"CQSS"], n)
    table["fare"] = rng.exponential(30, n).round(2)
    table["label"] = (table.age / 10 + 2 * (table.sex == "male") + rng.normal(size=n) > 5) * 1
    if gaps:
        table.loc[::7, "age"], table.loc[3::11, "port"] = np.nan, np.nan
    return table


def by_scikit_learn(**settings):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer((numbers, ["age", "fare"]), (words, ["sex", "port"]))
    return make_pipeline(columns, svm.SVC(tol=1e-9, **settings))


@pytest.fixture
def read(tmp_path):
    def load(text, name="t.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        X, y = qpsvm.load_data(tmp_path / name, **options)
        return dense(X).tolist(), y.tolist()

    return load


def test_words_become_indicators_with_one_note_and_weights_by_name(cli):
    Path("t.csv").write_text(SHIFTS)
    code, out, err = cli("train t.csv --cv 3")
    assert (code, err.count("indicator")) == (0, 1)
    assert "note: each category becomes an indicator in shift (2), site (3)\n" in err
    assert "cross-validation accuracy: 100% (12/12)" in out
    assert "shift=day: 1, shift=night: -1" in out
    assert "shift=day: 1" in cli("explain t.csv")[1]
    X, _ = qpsvm.load_data("t.csv")
    expected = pd.get_dummies(pd.read_csv("t.csv").drop(columns="outcome"), dtype=float)
    np.testing.assert_array_equal(X, expected)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_model_and_its_folds_are_those_of_scikit_learns_pipeline(cli, kernel):
    (table := people()).to_csv("t.csv", index=False)
    options = f"--kernel {kernel}" + " --gamma 0.3" * (kernel == "rbf")
    _, out, _ = cli(
        f"train t.csv {options} --missing median --scale standard --cv 4 --model m",
        "--format",
        "json",
    )
    X, peer = table.drop(columns="label"), by_scikit_learn(kernel=kernel, gamma=0.3)
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    held_out = cross_val_predict(peer, X, table.label, cv=folds)
    assert json.loads(out)["cross_validation_accuracy"] == np.mean(held_out == table.label)
    ours = qpsvm.load("m").decision_function(X[X.columns[::-1]])
    np.testing.assert_allclose(ours, peer.fit(X, table.label).decision_function(X), atol=1e-5)


@pytest.mark.parametrize("command", ["train --cv 4", "tune --cv 4 -C 1,10"])
def test_no_held_out_row_shapes_a_category_or_a_median(cli, monkeypatch, command):
    table = people(40)
    table.loc[5, "port"] = "rare"
    table.to_csv("t.csv", index=False)
    learnt, fit = [], Encoding.fit
    monkeypatch.setattr(Encoding, "fit", lambda *a, **k: learnt.append(fit(*a, **k)) or learnt[-1])
    assert cli(f"{command} t.csv --missing median")[0] == 0
    folds = StratifiedKFold(4, shuffle=True, random_state=0).split(table, table.label)
    for (rows, _), encoding in zip(folds, learnt[1:], strict=True):
        assert encoding.fills[0] == table.age[rows].median()
        assert ("rare" in encoding.categories) == (5 in rows)
    assert len({encoding.fills[0] for encoding in learnt}) > 1


def test_missing_values_stop_the_command_and_are_counted_by_column(cli):
    people().to_csv("t.csv", index=False)
    code, _, err = cli("train t.csv")
    assert code == 2
    for words in ("line 2, column 1 (age)", "27 rows: age in 18, port in 11", "--missing drop"):
        assert words in err
    assert "93 rows" in cli("train t.csv --missing drop")[1]


@pytest.mark.parametrize("missing", ["drop", "median"])
@pytest.mark.parametrize("machine", ["svc", "svr"])
def test_a_row_with_no_label_is_never_filled_in(read, missing, machine):
    text = "x,y\n1,0\n100,\n?,1\n3,1\n7,0\n"
    kept = {"drop": ([[1], [3], [7]], [0, 1, 0]), "median": ([[1], [3], [3], [7]], [0, 1, 1, 0])}
    assert read(text, missing=missing, machine=machine) == kept[missing]


def test_prediction_keeps_a_line_for_each_row(cli):
    Path("t.csv").write_text(SHIFTS)
    Path("new.csv").write_text(
        "site,outcome,shift,hours\nwest,stay,day,31\nnorth,leave,night,\neast,,night,35\n"
    )
    cli("train t.csv --model plain")
    code, _, err = cli("predict new.csv --model plain --missing median")
    assert code == 2 and "In training, --missing median" in err
    code, out, err = cli("predict new.csv --model plain --missing drop")
    assert (code, out) == (0, "stay\nNA\nleave\n")
    for words in ("site in 1 row, such as 'west'", "not scored: 1 row", "100% (1/1)"):
        assert words in err
    for missing, second in (("drop", None), ("median", "leave")):
        cli(f"train t.csv --model m --missing {missing}")
        labels = json.loads(cli("predict new.csv --model m --format json")[1])["labels"]
        assert labels == ["stay", second, "leave"]
    Path("new.csv").write_text("site,shift,hours\nnorth,night,\n")
    assert cli("predict new.csv --model plain --missing drop")[1] == "NA\n"


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx"])
@pytest.mark.parametrize(("missing", "second"), [("drop", "NA"), ("median", "stay")])
def test_a_row_with_no_value_at_all_keeps_its_line(cli, name, missing, second):
    Path("t.csv").write_text(SHIFTS)
    cli(f"train t.csv --model m --missing {missing}")
    rows = pd.read_csv("t.csv").iloc[:3, :3].mask(np.eye(3)[[1] * 3].T == 1)
    (rows.to_csv if name.endswith("csv") else rows.to_excel)(name, index=False)
    _, out, err = cli(f"predict {name} --model m")
    assert out.split() == ["stay", second, "stay"] and "1 empty row, from line 3" in err
    rows.iloc[[1, 0, 1]].to_csv("ends.csv", index=False, header=False)
    assert cli("predict ends.csv --model m")[1].split() == [second, "stay", second]
    Path("titled.csv").write_text(
        "My rows,,\n,,\n30,day,north\n37,night,south\n33,day,east\n,,\n# a note\n"
    )
    assert cli("predict titled.csv --model m")[1].split() == ["stay", "leave", "stay"]


def test_with_no_rule_for_gaps_only_empty_rows_at_the_end_are_skipped(cli):
    Path("t.csv").write_text(SHIFTS)
    cli("train t.csv --model m")
    Path("new.csv").write_text("hours,shift,site\n30,day,north\n\n  \n37,night,south\n,,\n")
    assert cli("predict new.csv --model m")[1] == "stay\nleave\n"
    Path("new.csv").write_text("hours,shift,site\n30,day,north\n,,\n37,night,south\n")
    assert "line 3, column 1 (hours): a value is missing" in cli("predict new.csv --model m")[2]


def test_a_line_of_the_models_own_column_names_is_the_header(cli):
    Path("t.csv").write_text("smoker,site,y\n" + "smoker,north,ill\nno,south,well\n" * 5)
    cli("train t.csv --model m --header")
    Path("new.csv").write_text("smoker,site\nno,south\nsmoker,north\n")
    assert cli("predict new.csv --model m")[1] == "well\nill\n"


def test_a_frame_that_pandas_read_predicts_as_the_file_does(cli):
    rows = [f"0{k % 3},{[True, False, '?'][k % 5 % 3]},{int(k % 3 == 1)}\n" for k in range(30)]
    Path("t.csv").write_text("code,flag,y\n" + "".join(rows))
    cli("train t.csv --model m --missing median --categorical code")
    assert qpsvm.load("m").predict(frame := pd.read_csv("t.csv")).tolist() == frame.y.tolist()
    with pytest.raises(ValueError, match="raw table's 2 columns, not 4"):
        qpsvm.load("m").predict(qpsvm.load_data("t.csv", missing="median", categorical="code")[0])


def test_none_may_be_the_commonest_category(cli):
    Path("t.csv").write_text("dose,y\n" + "None,0\nNone,0\nNone,0\nLow,1\nHigh,1\n" * 4)
    assert "dose=None" in cli("train t.csv --model m --missing median")[1]
    with pytest.warns(UserWarning, match="pandas also reads its category 'None' as NaN"):
        qpsvm.load("m").predict(pd.read_csv("t.csv"))


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        (["1", "-", "3", "1.o"], {}, "line 5.*'1.o' is not a number"),
        (["<0.5"] * 40 + [f"1.{k}" for k in range(15)], {}, "'<0.5' is not a number"),
        (["250.1", "250.10", "401"], {"categorical": "c"}, "may be two categories"),
        (["EU", "NA", "AS", "EU"], {}, r"missing \('NA'\)"),
    ],
)
def test_the_error_names_the_cell_that_is_in_doubt(read, cells, options, words):
    with pytest.raises(ValueError, match=words):
        read("c,y\n" + "".join(f"{cell},{k % 2}\n" for k, cell in enumerate(cells)), **options)


def test_a_last_column_with_gaps_is_not_taken_for_the_labels_unasked(read):
    rows = [f"{'abc'[k % 3]},{k}.5,{['male', 'female', 'male', ''][k % 4]}\n" for k in range(24)]
    with pytest.raises(ValueError, match="could both hold the labels"):
        read("species,mass,sex\n" + "".join(rows), missing="median")


def test_a_frame_names_the_indicators(tmp_path):
    (path := tmp_path / "t.csv").write_text(SHIFTS)
    frame, _ = qpsvm.load_data(path, as_frame=True)
    assert list(frame)[:3] == ["hours", "shift=day", "shift=night"]
    np.testing.assert_array_equal(frame, qpsvm.load_data(path)[0])


def test_test_rows_take_the_training_files_categories_and_medians(read, tmp_path):
    read("n,c,y\n1,red,0\n2,red,1\n9,blue,0\n", "train.csv")
    like = {"like": tmp_path / "train.csv", "missing": "median"}
    with pytest.warns(UserWarning, match="never saw.*c in 1 row"):
        X, _ = read("c,n,y\ngreen,?,0\n,50,1\nblue,70,1\n", **like)
    assert X == [[2, 0, 0], [50, 0, 1], [70, 1, 0]]


def test_codes_are_categories_on_request(read):
    text = "pclass,x,label\n1,0.5,0\n10,1.5,1\n2.0,2.5,0\n2,3.5,1\n"
    assert read(text)[0][1] == [10, 1.5]
    assert [row[:3] for row in read(text, categorical="pclass")[0]] == np.eye(3)[
        [0, 2, 1, 1]
    ].tolist()
    with pytest.raises(ValueError, match="--categorical is for tables"):
        qpsvm.load_data("iris", categorical=1)


@pytest.mark.parametrize("typo", ["3O", "1.2.3", "n.a.", "12 kg", "45%", "#DIV/0!"])
def test_numbers_with_a_typo_never_become_categories(read, typo):
    with pytest.raises(ValueError, match=rf"line 4, column 1 \(n\): '{typo}' is not a number"):
        read(f"n,label\n1,0\n1,1\n{typo},0\n2,1\n2,0\n")


@pytest.mark.parametrize("other", ["Day", "day.", "ｄａｙ"])
def test_two_spellings_of_a_category_are_not_guessed_to_be_one_or_two(read, other):
    text = SHIFTS.replace("day", other, 1)
    with pytest.raises(ValueError, match=rf"line 2, column 2 \(shift\): '{other}' may be another"):
        read(text)
    assert len(read(text, categorical="shift")[0][0]) == len(read(SHIFTS)[0][0]) + 1


@pytest.mark.parametrize("spelling", ["{}%", "${}", "2024-01-{:02}", "{} kg"])
def test_amounts_and_dates_never_become_categories(read, spelling):
    with pytest.raises(ValueError, match="--ignore"):
        read("n,label\n" + "".join(f"{spelling.format(k % 20)},{k % 2}\n" for k in range(100)))


def test_free_text_and_gaps_are_all_named_in_one_message(read):
    table = people()
    table.insert(0, "Full name", [f"Person, No. {k}" for k in range(120)])
    table.insert(1, "ticket", [f"{'PC ' * (k % 4 == 0)}{1000 + k}" for k in range(120)])
    table.insert(2, "cabin", [f"C{k}" if k % 5 == 0 else None for k in range(120)])
    with pytest.raises(ValueError, match=r"--ignore 1,ticket,cabin,.*age in 18, port in 11\."):
        read(table.to_csv(index=False))
    assert len(read(table.to_csv(index=False), ignore="1,ticket,cabin", missing="drop")[0]) == 93


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("header", ["", "size,taste,verdict\n", "A title\nsize,taste,verdict\n"])
@pytest.mark.filterwarnings("ignore:.*title")
def test_a_table_of_only_words_keeps_every_row(read, delimiter, header):
    rows = "very big,sweet,yes\nsmall,sour,no\nmedium,sweet,no\nvery big,sour,yes\n" * 2
    X, y = read((header + rows).replace(",", delimiter))
    assert (np.shape(X), y) == ((8, 5), ["yes", "no", "no", "yes"] * 2)


def test_text_is_no_sign_of_the_labels(read):
    rows = [(k / 2, "ab"[k % 3 > 0], k % 2, k % 4) for k in range(12)]
    assert (
        read("x,kind,passed\n" + "".join(f"{x},{t},{p}\n" for x, t, p, _ in rows))[1] == [0, 1] * 6
    )
    with pytest.raises(ValueError, match=r"--label children or --label kind"):
        read("x,kind,children\n" + "".join(f"{x},{t},{c}\n" for x, t, _, c in rows))
    with pytest.raises(ValueError, match="--label kind, or use it with --categorical kind"):
        read("x,kind\n" + "".join(f"{x},{t}\n" for x, t, *_ in rows), machine="one-class")


def test_many_indicators_stay_sparse_and_unscaled(cli):
    def write(n):
        rows = (f"{k % 97},town {k % (n // 10)},{k % 2}\n" for k in range(n))
        Path("t.csv").write_text("x,town,label\n" + "".join(rows))

    write(2000)
    assert cli("train t.csv --scale standard --model m")[0] == 0
    features = qpsvm.load("m").features(pd.read_csv("t.csv"))
    assert sparse.issparse(features) and set(features[:, 1:].data) == {1.0}
    assert dense(features[:, [0]]).std() == pytest.approx(1)
    small = peak_bytes(lambda: qpsvm.load_data("t.csv"))
    write(20_000)  # dense, its indicators would take a hundred times the memory
    assert peak_bytes(lambda: qpsvm.load_data("t.csv")) < 15 * small


def test_the_other_commands_take_the_raw_table(cli):
    people().to_csv("t.csv", index=False)
    options = "t.csv --missing median --scale minmax"
    assert cli(f"tune {options} -C 1,10 --model m --test t.csv")[0] == 0
    assert cli("check t.csv --model m")[0] == 0
    assert cli(f"compare {options} --solvers smo")[0] == 0
    code, _, err = cli("convert m m.libsvm --to libsvm")
    assert code == 2 and "cannot hold this model's categories" in err


@pytest.mark.parametrize(
    "contestants", ['solvers = ["smo"]\ntiers = [1e-6]', "models = [{ C = [1, 9] }]"]
)
@pytest.mark.slow
def test_a_study_on_a_raw_table_verifies_from_its_bundle(tmp_path, contestants):
    people().assign(secret=range(120)).to_csv(tmp_path / "t.csv", index=False)
    problem = 'data = "t.csv", ignore = "secret", missing = "median", scale = "standard", split = 0'
    (tmp_path / "s.toml").write_text(f"{contestants}\nproblems = [{{ {problem} }}]\n")
    frame = experiment.run(tmp_path / "s.toml", tmp_path / "out")
    assert set(frame.status) == {"optimal"}
    experiment.bundle(tmp_path / "out", tmp_path / "b.zip")
    zipfile.ZipFile(tmp_path / "b.zip").extractall(tmp_path / "copy")
    assert not list((tmp_path / "copy").rglob("t.csv"))
    assert experiment.verify(tmp_path / "copy/results").ok


ARFF = (
    "@relation r\n@attribute colour {1,2,3}\n@attribute x numeric\n@attribute kind {NA,EU}\n@data"
)


def test_arff_follows_its_declarations(read):
    expected = [[1, 0, 0, 0.5], [0, 0, 1, 0], [0, 1, 0, 2]], ["NA", "EU", "NA"]
    assert read(ARFF + " 1,0.5,NA\n3,0,EU\n2,2,NA\n") == expected
    assert read(ARFF + "\n{1 0.5}\n3,0,EU\n?,?,?\n{0 2, 1 2}\n", missing="drop") == expected
    with pytest.raises(ValueError, match=r"line 7.*missing from 1 row"):
        read(ARFF + "\n1,0.5,NA\n?,?,?\n3,0,EU\n")


@pytest.mark.parametrize("kind", ["numeric", "{0,1}"])
def test_sparse_arff_stays_sparse(tmp_path, kind):
    header = "".join(f"@attribute w{j} {kind}\n" for j in range(4000)) + "@attribute c {a,b}\n"
    rows = "".join(f"{{{k} 1, {k + 2000} 1, 4000 {'ab'[k % 2]}}}\n" for k in range(2000))
    (path := tmp_path / "t.arff").write_text(f"@relation r\n{header}@data\n{rows}")
    X, y = qpsvm.load_data(path)
    assert (X.shape, X.nnz, X[499, 2499], y[1]) == ((2000, 4000), 4000, 1, "b")
    assert peak_bytes(lambda: qpsvm.load_data(path)) < 8 * 2000 * 4000 / 3


def test_version_4_still_opens(cli):
    """The sample's f is +1 for the day shift, which is the commonest, and -1 for the night's."""
    Path("new.csv").write_text("site,shift,hours\nnorth,night,\nwest,,31\n")
    assert cli("predict new.csv --model", HERE / "samples/model-v4.json")[1] == "leave\nstay\n"


@pytest.mark.parametrize(
    ("command", "accuracy"),
    [
        ("adult.data.gz --test {}/adult.test.gz", "test accuracy: 84.6"),
        ("breast-cancer-wisconsin.data", "training accuracy: 97.2182% (664/683)"),
    ],
)
@pytest.mark.slow
def test_public_tables_reach_scikit_learns_accuracy(cli, command, accuracy):
    if not (folder := Path(os.environ.get("QPSVM_DATA", ""), "tables")).is_dir():
        pytest.skip("QPSVM_DATA has no tables")
    assert (
        accuracy
        in cli(f"train {folder}/{command.format(folder)} --missing drop --scale standard")[1]
    )
