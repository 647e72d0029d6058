"""Formats and conventions that people's files really have."""

import hashlib
import json
import shutil
import stat
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat, savemat

import qpsvm
from qpsvm.io.readers.alpha_file import read_alpha
from qpsvm.numerics.arrays import dense
from tests.helpers import HERE


@pytest.fixture
def files(cli, tmp_path):
    """Put the sample files in the folder where commands run."""
    shutil.copytree(HERE / "io/files", tmp_path, dirs_exist_ok=True)
    return tmp_path


def objective(cli, arguments):
    code, out, err = cli(f"train {arguments} --model m.json --format json")
    assert code == 0, err
    return json.loads(out)["certificates"][0]["primal"]


def read(folder, text, **options):
    (folder / "rows").write_text(text, encoding="utf-8")
    X, y = qpsvm.load_data(folder / "rows", **options)
    return dense(X).tolist(), y.tolist()


def test_true_and_false_are_one_and_zero(cli, files):
    assert objective(cli, "true_false.csv --label mood") == pytest.approx(6.75)
    assert read(files, "a;b;y\nTRUE;1,5;TRUE\nfalse;2;FALSE\n") == (
        [[1, 1.5], [0, 2]],
        ["TRUE", "FALSE"],
    )
    assert read(files, "a,true\n1.5,1\n2.5,0\n") == ([[1.5], [2.5]], [1, 0])


@pytest.mark.parametrize("decimal", [None, ",", "."])
def test_a_typed_cell_is_not_parsed_again(tmp_path, decimal):
    text = "2,5" if decimal != "." else "2.5"
    frame = pd.DataFrame({"a": [6.101, text], "b": [True, False], "y": [1.125, 2.0]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    X, y = qpsvm.load_data(tmp_path / "a.xlsx", decimal=decimal, machine="svr")
    assert (X.tolist(), y.tolist()) == ([[6.101, 1], [2.5, 0]], [1.125, 2])


@pytest.mark.parametrize(
    ("text", "header", "message"),
    [
        ("colour,size,kind\nred,big,a\nred,small,b\nblue,big,a\n", None, r"\(kind\).*\(colour\)"),
        ("a,b,class\ncm,kg,kind\n1.5,2,1\n2.5,3,0\n3.5,1,1\n", None, r"line 2.*\(a\): 'cm'"),
        ("a,b,c\ncm,kg,kind\n1.5,2,1\n2.5,3,0\n3.5,1,1\n", True, "line 2|--label"),
        ("# a b y\n1.5 2 1\n2.5 3 0\n3.5 1 1\n", True, "line 1 seems to be the header"),
        ("leaf size age kind\n1.5 2 1\n2.5 3 0\n3.5 1 1\n", True, "line 1 seems to be the header"),
    ],
)
def test_a_header_is_never_taken_for_a_title(tmp_path, text, header, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text, header=header)


def test_a_title_may_stand_above_a_header_of_numbers(tmp_path):
    with pytest.warns(UserWarning, match="line 1 is skipped as a title"):
        rows = read(tmp_path, "Spectra\n400,500,kind\n1.5,2.5,a\n2.5,3.5,b\n", header=True)
    assert rows == ([[1.5, 2.5], [2.5, 3.5]], ["a", "b"])


def test_two_plausible_label_columns_are_both_named(cli, files):
    code, _, err = cli("train two_possible_labels.csv --model m.json")
    assert code == 2
    for words in ("column 1 (region)", "column 4 (bought)", "--label bought", "--ignore region"):
        assert words in err
    chosen = "two_possible_labels.csv --label bought --ignore region"
    assert objective(cli, chosen) == pytest.approx(0.1213017751, abs=1e-9)
    result = json.loads(cli(f"train {chosen} --model m.json --format json")[1])
    assert (result["label_column"], result["label_name"]) == (4, "bought")
    with pytest.raises(ValueError, match="column 3 and column 1 could both"):
        read(files, "1,2.5,0\n0,3.5,1\n1,4.5,1\n")


def test_a_constant_column_is_never_guessed_to_be_the_labels(tmp_path):
    with pytest.warns(UserWarning, match="taken from column 1"):
        assert read(tmp_path, "1,2.5,1\n0,3.5,1\n1,4.5,1\n")[1] == [1, 0, 1]
    with pytest.warns(UserWarning, match="indicator in site"):
        assert read(tmp_path, "site,a,b\nnorth,1.5,0\nnorth,2.5,1\nnorth,3.5,1\n")[1] == [0, 1, 1]
    for machine in ("svc", "svr"):
        with pytest.raises(ValueError, match="the same in every row"):
            read(tmp_path, "1.5,1\n2.5,1\n3.5,1\n", machine=machine)


def test_a_class_of_one_row_is_noted(tmp_path):
    with pytest.warns(UserWarning, match="the class 'yse' has only one row"):
        read(tmp_path, "1.5,yes\n2.5,no\n3.5,yes\n4.5,no\n5.5,yse\n")


@pytest.mark.parametrize("ignore", ["1,2,3", "id, when,3", ["1,3", "when", 2], ["a,b", "1,2"]])
def test_several_columns_are_ignored_at_once(tmp_path, ignore):
    text = 'id,when,"a,b",c,y\nA,may,1,1.5,0\nB,june,2,2.5,1\n'
    assert read(tmp_path, text, ignore=ignore) == ([[1.5], [2.5]], [0, 1])


ARFF = """% leaves
@RELATION leaves
@ATTRIBUTE 'leaf size' NUMERIC
@ATTRIBUTE hairy {TRUE,FALSE}
@ATTRIBUTE kind {érable,'oak, red'}
@DATA
1.125,TRUE,'oak, red'

  % the second
2.5,FALSE,érable
"""


def test_arff(cli, files):
    assert objective(cli, "weka.arff") == pytest.approx(0.4965266092, abs=1e-8)
    assert read(files, ARFF, decimal=",") == ([[1.125, 1], [2.5, 0]], ["oak, red", "érable"])
    quoted_later = ARFF.replace("@DATA\n", "@DATA\n0,TRUE,érable\n")
    assert read(files, quoted_later)[1] == ["érable", "oak, red", "érable"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.5", "?", r"line 10, column 1 \(leaf size\): a value is missing"),
        ("FALSE,érable", "FALSE,?", "line 10.*label is missing"),
        ("FALSE,érable", "FALSE,érable,{3}", "line 10: a row's weight"),
        ("FALSE,érable", "FALSE,elm", "elm"),
        ("2.5,FALSE,érable", "{0 2.5", "line 10: a sparse row is"),
        ("NUMERIC", "RELATIONAL", "has the type 'relational'"),
    ],
)
def test_what_an_arff_file_lacks_is_named(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, ARFF.replace(old, new))


def test_a_test_file_may_give_its_arrays_other_names(cli, files):
    code, out, err = cli("train train.mat --test test.mat --model m.json --format json")
    test = loadmat("test.mat")
    right = qpsvm.load("m.json").predict(test["Xtest"]) == test["ytest"].ravel()
    assert (code, json.loads(out)["test_accuracy"]) == (0, right.mean())
    assert "Xtest" in err


@pytest.mark.filterwarnings("ignore:.*taken from the array")
def test_arrays_are_found_or_named(cli, files):
    X, y = np.array([[1.0, 2], [3, 4], [5, 7]]), np.array([0, 1, 1])

    def load(source, **options):
        return [array.tolist() for array in qpsvm.load_data(source, **options)]

    np.savez("one.npz", data=X, kinds=y, scale=[1, 2])
    assert load("one.npz") == [X.tolist(), y.tolist()]
    savemat("both.mat", {"X": X, "y": y, "Xval": -X, "yval": 1 - y})
    assert load("both.mat") == [X.tolist(), y.tolist()]
    held_out = [(-X).tolist(), (1 - y).tolist()]
    assert load("both.mat:Xval,yval") == load("both.mat:Xval") == held_out
    assert load("both.mat", label="yval") == held_out
    assert "overwrite" in cli("train both.mat:Xval --model both.mat")[2]
    np.savez("two.npz", a=X, b=X, kinds=y)
    for source in ("two.npz", "two.npz:c", "two.npz:a,c"):
        with pytest.raises(ValueError, match=r"a \(3, 2\), b \(3, 2\).*two.npz:a,kinds"):
            load(source)


def test_formats_that_are_not_read_are_named(cli, files):
    (files / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    (files / "ESL.RData").write_bytes(b"\x1f\x8b\x08")
    for name, format, advice in [
        ("octave_text.mat", "Octave's text format", "-v7"),
        ("new.mat", "7.3", "-v7"),
        ("ESL.RData", "R's own format", "write.csv"),
    ]:
        code, _, err = cli(f"train {name} --model m.json")
        assert (code, format in err, advice in err) == (2, True, True)


def test_libsvms_precomputed_layout(cli, files):
    assert objective(cli, "precomputed.txt --kernel precomputed") == pytest.approx(0.5)
    K, y = qpsvm.load_data("precomputed.txt", precomputed=True)
    solution = qpsvm.solve(qpsvm.Problem(K, y, kernel=qpsvm.Precomputed()))
    assert solution.alpha == pytest.approx([0.5, 0, 0.5, 0], abs=1e-8)
    (files / "new").write_text("-1 0:9 1:-3 2:-6 3:3 4:6\n1 0:0 1:0.5 2:1 3:-0.5 4:-1\n")
    assert cli("predict new --model m.json")[:2] == (0, "-1\n1\n")
    assert "100%" in cli("train precomputed.txt --kernel precomputed --test new")[1]
    assert cli("check precomputed.txt --model m.json")[0] == 0
    assert "--kernel precomputed" in cli("train precomputed.txt --model m.json")[2]
    with pytest.raises(ValueError, match="in that order"):
        read(files, "1 0:2 1:1 2:4\n-1 0:1 1:2 2:1\n", precomputed=True)
    with pytest.warns(UserWarning, match="from 0"):  # a plain square matrix keeps every column
        assert read(files, "1 0:1 1:2\n-1 0:2 1:5\n", precomputed=True)[0] == [[1, 2], [2, 5]]


def test_libsvms_labels_are_numbers(tmp_path):
    assert read(tmp_path, "1. 1:1\n01 1:2\n+1 1:3\n-1 1:4\n-01.0 1:5\n")[1] == [1, 1, 1, -1, -1]


def test_test_rows_are_read_like_the_training_rows(tmp_path):
    (tmp_path / "train").write_text("1 0:1 3:1\n-1 1:1\n")
    assert read(tmp_path, "1 1:5\n", like=tmp_path / "train") == ([[0, 5, 0, 0]], [1])
    (tmp_path / "train").write_text("a,b,y\n1.5,2.5,0\n2.5,3.5,1\n")
    assert read(tmp_path, "y,b,a\n1,7,8\n", like=tmp_path / "train") == ([[8, 7]], [1])


MODEL = (HERE / "io/files/extra_header.model").read_text().replace("scaling 1:100\n", "")


def test_an_unknown_header_line_is_refused(cli, files):
    code, out, err = cli("predict extra_header.txt --model extra_header.model")
    assert (code, out) == (2, "")
    assert "'scaling 1:100'" in err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rho 3", "rho 3\nrho 4", "'rho 4' repeats"),
        ("total_sv 2", "total_sv 2 3", "one value"),
        ("nr_class 2", "nr_class 3", "nr_class is 3"),
        ("8 1:1", "8 1:1 # 2:5", "'#'"),
        ("-8 1:0.5\n", "", "promises 2"),
    ],
)
def test_nothing_in_a_libsvm_model_is_passed_over(tmp_path, old, new, message):
    (tmp_path / "m").write_text(MODEL.replace(old, new))
    with pytest.raises(ValueError, match=message):
        qpsvm.load(tmp_path / "m")


def test_nothing_in_our_own_model_file_is_passed_over(tmp_path):
    content = json.loads((HERE / "samples/model-v1.json").read_text(encoding="utf-8"))
    content["model"]["offset"] = 1
    body = json.dumps(content["model"], sort_keys=True).encode()
    (tmp_path / "m").write_text(json.dumps(content | {"sha256": hashlib.sha256(body).hexdigest()}))
    with pytest.raises(ValueError, match="'offset'"):
        qpsvm.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (MODEL.rstrip(), "no final line break"),
        (MODEL.replace("nr_sv", "probA -2\nnr_sv"), r"\(probA\) are not used"),
    ],
)
def test_what_is_unused_or_in_doubt_in_a_libsvm_model_is_noted(tmp_path, text, note):
    (tmp_path / "m").write_text(text)
    with pytest.warns(UserWarning, match=note):
        model = qpsvm.load(tmp_path / "m")
    assert model.decision_function([[2]]) == pytest.approx([4 * 2 - 3])


@pytest.mark.filterwarnings("ignore:.*degree 0")
@pytest.mark.parametrize(
    "options", ["-t 0", "-t 2", "-t 1 -d 0", "-t 1 -d 0 -s 2", "-t 1 -d 0 -s 3"]
)
def test_models_of_real_libsvm_numbered_from_0_or_of_degree_0(cli, files, options):
    libsvm = pytest.importorskip("libsvm.svmutil")
    (files / "rows").write_text("1 0:3 1:1\n1 0:2 1:-1\n1 0:4\n-1 0:-2 1:1\n-1 0:-3 1:-1\n")
    y, rows = libsvm.svm_read_problem("rows")
    libsvm.svm_save_model("m", libsvm.svm_train(y, rows, f"-q {options}"))
    theirs, _, values = libsvm.svm_predict(y, rows, libsvm.svm_load_model("m"), "-q")
    X = [[row.get(j, 0) for j in range(2)] for row in rows]
    assert qpsvm.load("m").decision_function(X) == pytest.approx(np.ravel(values), abs=1e-12)
    if "-s 2" not in options:  # there f = 0, which LIBSVM calls outside
        assert cli("convert m m.json --to qpsvm")[0] == 0
        ours = cli("predict rows --model m.json")[1].split()
        assert list(map(float, ours)) == pytest.approx(theirs)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_over_a_file_keeps_its_mode(tmp_path, mode):
    path = tmp_path / "m"
    path.touch()
    path.chmod(mode)
    qpsvm.save(qpsvm.load(HERE / "samples/model-v1.json"), path)
    assert (stat.S_IMODE(path.stat().st_mode), qpsvm.load(path).machine) == (mode, "svc")


def test_a_file_of_alpha_with_values_missing_is_refused(tmp_path):
    path = tmp_path / "alpha.csv"
    for text, message in [
        ("alpha,alpha*\n0.5,\n,0.5\n", "each line needs α and α"),
        ("alpha\n#DIV/0!\n0.5\n", "line 2: '#DIV/0!' is not a number"),
    ]:
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            read_alpha(path, 2, per_row=2)
    path.write_text("alpha - alpha*\n0.5\n-0.5\n")
    assert read_alpha(path, 2, per_row=2).tolist() == [0.5, -0.5]


def test_an_empty_last_column_is_called_empty(tmp_path):
    with pytest.raises(ValueError, match="the last column is empty"):
        read(tmp_path, "a,b,kind\n1.5,2.5,\n2.5,3.5,\n3.5,4.5,\n")


def test_a_model_whose_classes_are_padded_with_zeros_still_scores_a_libsvm_file(cli, files):
    qpsvm.save(qpsvm.solve(qpsvm.Problem([[1.0], [3.0]], ["01", "02"])), "m.json")
    (files / "rows").write_text("01 1:1\n02 1:3\n")
    assert cli("predict rows --model m.json")[1:] == ("01\n02\n", "accuracy: 100% (2/2)\n")
