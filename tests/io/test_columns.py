"""Which columns are the labels and the features, when the user does not say."""

import json

import numpy as np
import pytest

import qpsvm
from tests.helpers import HERE

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N = 20
FRACTIONS, BITS, NUMBERS = np.arange(N) / 8, np.arange(N) % 2, np.arange(N) + 100
WORDS = np.where(np.arange(N) % 3, "f", "m")


def table(folder, **columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    (folder / "t.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return folder / "t.csv"


@pytest.mark.parametrize(
    "columns",
    [
        {"height": FRACTIONS, "sex": WORDS, "children": np.arange(N) % 4},
        {"survived": BITS, "age": FRACTIONS, "sex": WORDS},
        {"digit": np.arange(N) % 10, "ink": FRACTIONS, "corner": BITS},
        {"class": BITS, "size": FRACTIONS, "target": WORDS},
        {"age": FRACTIONS, "class": np.arange(N) % 3, "survived": BITS},
    ],
)
def test_two_plausible_columns_of_labels_stop_the_reading(tmp_path, columns):
    with pytest.raises(ValueError, match=r"could both hold the labels. Choose with --label"):
        qpsvm.load_data(table(tmp_path, **columns))


def test_words_in_the_middle_are_never_taken_for_the_labels(tmp_path):
    y = qpsvm.load_data(table(tmp_path, height=FRACTIONS, sex=WORDS, diabetes=BITS))[1]
    assert y.tolist() == BITS.tolist()
    with pytest.raises(ValueError, match=r"does not look like classes. Name the labels"):
        qpsvm.load_data(table(tmp_path, height=FRACTIONS, sex=WORDS, weight=FRACTIONS))


def test_two_named_targets_stop_the_reading(tmp_path):
    with pytest.raises(ValueError, match="could both hold the targets"):
        qpsvm.load_data(table(tmp_path, a=BITS, y=FRACTIONS, target=NUMBERS), machine="svr")


def arff(folder, *names):
    head = "".join(f"@attribute {name} {{0,1}}\n" for name in names)
    (folder / "t.arff").write_text(f"@relation r\n{head}@data\n" + "0,0,1\n1,0,0\n1,1,0\n" * 3)
    return folder / "t.arff"


def test_arffs_labels_are_its_last_attribute(tmp_path):
    assert qpsvm.load_data(arff(tmp_path, "a", "b", "c"))[1].tolist() == [1, 0, 0] * 3
    assert qpsvm.load_data(arff(tmp_path, "a", "b", "c"), label="a")[1].tolist() == [0, 1, 1] * 3
    with pytest.raises(ValueError, match="could both hold the labels"):
        qpsvm.load_data(arff(tmp_path, "class", "b", "c"))


@pytest.mark.parametrize(
    "name",
    ["id", "ID", "patient_id", "PassengerId", "customerID", "Sample code number", "S.No", "userid"],
)
@pytest.mark.parametrize("values", [NUMBERS, NUMBERS.clip(102), [f"P{k}" for k in NUMBERS]])
def test_identifiers_are_left_out_even_if_a_few_repeat(tmp_path, name, values):
    with pytest.warns(UserWarning, match=f"{name} only names the rows.*--keep"):
        X, _ = qpsvm.load_data(table(tmp_path, **{name: values}, a=FRACTIONS, y=BITS))
    assert X.tolist() == FRACTIONS[:, None].tolist()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", FRACTIONS),
        ("NO", NUMBERS),
        ("site_id", BITS),
        ("lipid", NUMBERS),
        ("price_index", NUMBERS),
    ],
)
def test_a_name_or_values_alone_leave_a_feature_in(tmp_path, name, values):
    assert qpsvm.load_data(table(tmp_path, **{name: values}, a=FRACTIONS, y=BITS))[0].shape[1] == 2


def test_identifiers_that_all_repeat_stop_the_reading(tmp_path):
    path = table(tmp_path, patient_id=np.r_[NUMBERS, NUMBERS], y=np.r_[BITS, BITS])
    with pytest.raises(ValueError, match=r"--ignore patient_id.*--keep patient_id"):
        qpsvm.load_data(path)


def test_an_identifier_in_the_last_column_is_no_label(tmp_path):
    path = table(tmp_path, a=FRACTIONS, ill=BITS, id=NUMBERS)
    assert qpsvm.load_data(path)[1].tolist() == BITS.tolist()
    with pytest.raises(ValueError, match="Name the targets with --label"):
        qpsvm.load_data(path, machine="svr")
    assert qpsvm.load_data(path, machine="svr", label="id")[1].tolist() == NUMBERS.tolist()


@pytest.mark.parametrize(("option", "width"), [("", 1), ("--keep id", 2)])
def test_a_model_keeps_the_columns_that_it_was_trained_on(cli, tmp_path, option, width):
    table(tmp_path, id=NUMBERS, a=FRACTIONS, y=FRACTIONS > 1)
    trained = json.loads(cli(f"train t.csv {option} -C 99 --model m.json --format json")[1])
    assert trained["features"] == width
    assert "100%" in cli("predict t.csv --model m.json")[2]
    assert cli("check t.csv --model m.json")[0] == 0


def test_a_model_of_version_0_3_keeps_its_identifiers_and_its_labels(cli):
    folder = HERE / "samples/study-v3-columns"
    assert "100%" in cli("predict", folder / "t.csv", "--model", folder / "model.json")[2]
    assert cli("check", folder / "t.csv", "--model", folder / "model.json")[0] == 0


def test_ignore_is_refused_for_arrays(tmp_path):
    np.savez(tmp_path / "t.npz", X=np.eye(2), y=[0, 1])
    with pytest.raises(ValueError, match="--ignore is for tables"):
        qpsvm.load_data(tmp_path / "t.npz", ignore=1)
