import csv
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import qpsvm
from qpsvm.cli import main
from tests.helpers import BACKENDS, HERE, public

COMMANDS = ["", "compare", "train", "tune", "predict", "check", "explain", "convert", "experiment"]
COMMANDS += [f"experiment {name}" for name in ("run", "report", "verify")]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(cli, command):
    code, out, _ = cli(f"{command} --help")
    assert code == 0
    assert f"qpsvm {command}" in out.partition("Example:")[2]


def test_help_and_import_load_no_numerical_library():
    script = "import sys, qpsvm.cli; sys.exit(bool({'numpy', 'numba', 'cvxpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    assert all(getattr(qpsvm, name) for name in qpsvm.__all__)


def test_compare_fits_a_terminal(cli):
    code, out, _ = cli(
        "compare iris --classes 1,2 --kernel rbf --solvers smo interior-point", *BACKENDS
    )
    polished = [
        line.split()[-1] for line in out.splitlines() if re.match(r"\S+ +(primal|dual) ", line)
    ]
    assert (code, polished) == (0, ["yes"] * (3 + 2 * len(BACKENDS)))
    assert max(map(len, out.splitlines())) <= 100
    assert "exp(-" in out


def test_compare_in_machine_formats(cli):
    command = "compare four-points --hard --solvers smo,osqp --format"
    assert [
        row["objective"] for row in json.loads(cli(command, "json")[1])["rows"]
    ] == pytest.approx([1] * 3)
    assert [
        float(row["b"]) for row in csv.DictReader(cli(command, "csv")[1].splitlines())
    ] == pytest.approx([-1] * 3)
    assert r"\toprule" in cli(command, "latex")[1]
    assert "| smo | dual |" in cli(command, "markdown")[1]


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("compare nowhere.csv", 2, "neither a file nor"),
        ("compare iris", 2, "--classes 0,1"),
        ("compare iris --classes 1,9", 2, "no row has the label '9'"),
        ("compare wdbc --solvers simplex", 2, "unknown solver"),
        ("compare wdbc --gamma 2", 2, "has no --gamma"),
        ("compare wdbc -C 0", 2, "C must be a positive"),
        ("compare wdbc -C 1 --hard", 2, "not both"),
        ("compare moons:n=x", 2, "takes n, d"),
        ("train wdbc --scale standard", 0, "will not be saved"),
        ("train wdbc --model no/folder/m", 2, "does not exist"),
        ("train wdbc --cv 1", 2, "--cv"),
        ("train wdbc --cv 2 --class-weight 7=1", 2, "--class-weight"),
        ("predict wdbc --model absent", 2, "no model file"),
        ("check wdbc -b 1", 2, "--alpha"),
        ("explain wdbc --exact", 2, "at most 60"),
        ("experiment report .", 2, "holds no study"),
        ("train moons --hard --model m", 3, "no hyperplane"),
        ("train moons --kernel sigmoid --model m", 3, "not positive semidefinite"),
        ("train wdbc --solver smo --time-limit 1e-6 --model m", 1, "not certified"),
    ],
)
@pytest.mark.filterwarnings("default::qpsvm.errors.NotCertifiedWarning")
def test_failures_have_their_exit_code_and_a_message(cli, command, code, message):
    result = cli(command)
    assert result[0] == code
    assert message in result[2]


@pytest.mark.parametrize(
    ("options", "accuracy"),
    [("--gamma 0.25", "66.925%"), ("--gamma 2 -C 2 --scale minmax", "96.875%")],
)
def test_the_published_svmguide1_accuracies(cli, options, accuracy):
    assert cli(f"train --kernel rbf {options} --model m", public("svmguide1"))[0] == 0
    code, out, err = cli("predict --model m", public("svmguide1.t"))
    assert (code, len(out.splitlines())) == (0, 4000)
    assert accuracy in err


def test_prediction_matches_columns_by_name_and_applies_the_stored_scaling(cli):
    Path("new.csv").write_text("note;x2;x1\nfirst;1;5\nsecond;3,5;0\n")
    code, out, err = cli("predict new.csv --model", HERE / "samples/model-v1.json")
    assert (code, out) == (0, "yes\nno\n")
    assert "note" in err
    assert "accuracy" not in err


def test_a_test_file_may_be_narrower_or_wider(cli):
    Path("train").write_text("1 1:1\n-1 2:1\n")
    Path("narrow").write_text("1 1:1\n")
    Path("wide").write_text("-1 2:1 9:2\n")
    cli("train train --kernel rbf --gamma 1 --hard --model m")
    assert [cli("predict --model m", name)[1] for name in ("narrow", "wide")] == ["1\n", "-1\n"]
    far = qpsvm.load_data("wide")[0]
    assert qpsvm.load("m").decision_function(far) == pytest.approx([-np.exp(-4)])


def test_classes_weights_and_cross_validation(cli):
    command = "train wine --classes 1,rest --scale standard -C 0.01"
    command += " --cv 3 --test wine --model m --format json"
    plain = json.loads(cli(command)[1])
    weighted = json.loads(cli(command, "--class-weight", "1=100")[1])
    assert plain["classes"] == ["1", "rest"]
    assert 0.8 < plain["cross_validation_accuracy"] < 1
    assert weighted["test_accuracy"] < plain["test_accuracy"]
    assert cli("check wine --model m")[0] == 0
    assert cli("check wine --model m -C 1")[0] == 1


def test_an_input_is_never_overwritten(cli):
    Path("d").write_text("0,a\n1,b\n")
    cli("train d --model m")
    for command in (
        "train d --model d",
        "predict d --model m --output d",
        "convert m m --to qpsvm",
    ):
        assert "overwrite" in cli(command)[2]
    assert Path("d").read_text() == "0,a\n1,b\n"


def test_a_label_written_for_a_spreadsheet_stays_text(cli):
    Path("d.csv").write_text("x,y\n0,=1+1\n1,b\n")
    cli("train d.csv --hard --model m")
    cli("predict d.csv --model m --output out.csv")
    assert Path("out.csv").read_text() == "'=1+1\nb\n"


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("alpha\n0,5\n0,5\n1\n0\n", 0, "Optimal"),
        ("1/2\n1/2\n1\n0\n", 0, "Optimal"),
        ("[0.5, 0.5, 1, 0]", 0, "Optimal"),
        ("-0.5 -0.5 1 0", 1, "y·α"),
        ("0.5 0.5 0.5 0.5", 1, "rows break their KKT condition"),
    ],
)
def test_check_an_alpha(cli, text, code, message):
    Path("alpha").write_text(text)
    result = cli("check four-points --hard --alpha alpha")
    assert result[0] == code
    assert message in result[1]


def test_explain_exactly_with_a_figure(cli):
    code, out, _ = cli("explain four-points --hard --exact --plot f.png --format json")
    assert (code, [row["alpha"] for row in json.loads(out)["rows"]]) == (
        0,
        ["1/2", "1/2", "1", "0"],
    )
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("command", ["train xor --cv 2", "compare xor", "explain xor"])
@pytest.mark.parametrize("twice", ["-C 0.5 -C 2", "-C0.5 -C 2", "--gamma=0.5 --gamma 2"])
def test_two_values_for_one_of_the_problems_options_are_refused(cli, command, twice):
    code, out, err = cli(f"{command} --kernel rbf {twice}")
    assert (code, out) == (2, "")
    assert "takes one value, but was given 0.5 and 2" in err


def test_any_other_option_that_is_given_twice_says_which_value_counts(cli):
    code, _, err = cli("train xor --cv 2 -C 2 -C 2 --tol 1e-3 --tol 1e-6")
    assert code == 0
    assert "warning: --tol takes one value, but was given 1e-3 and 1e-6. The last" in err
    assert "-C" not in err


def test_help_is_grouped_by_problem_data_and_output(cli):
    text = cli("train --help")[1]
    order = [
        "Options:",
        "--solver",
        "Problem:",
        "--lambda",
        "Data:",
        "--label",
        "Output:",
        "--format",
    ]
    places = [text.index(f"\n  {word}" if word[0] == "-" else word) for word in order]
    assert places == sorted(places)


def test_on_windows_a_csv_has_its_byte_order_mark_and_a_pattern_is_no_file(cli, monkeypatch):
    command = "check four-points --hard -w 1,0 -b -1 --format csv"  # its feedback has a °
    assert cli(command)[1].startswith("answer,")
    with monkeypatch.context() as patch:
        patch.setattr("qpsvm.cli.output.sys", SimpleNamespace(platform="win32", stdout=sys.stdout))
        assert cli(command)[1].startswith("\ufeffanswer,")
    Path("t.csv").write_text("x,label\n0,été\n2,α\n", encoding="utf-8")
    cli("train t.csv --model m")
    cli("predict t.csv --model m --output labels.csv")
    assert Path("labels.csv").read_bytes().split() == "été α".encode("utf-8-sig").split()

    asked = {}
    monkeypatch.setattr("typer.core.TyperGroup.main", lambda *_, **options: asked.update(options))
    main([])
    assert asked["windows_expand_args"] is False
