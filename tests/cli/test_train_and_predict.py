import json
from pathlib import Path

import numpy as np
import pytest

import qpsvm
from qpsvm.fit.recipe import Recipe

# With class 0 as +1, the hard margin is f(x) = 1 - x.
ROWS = "x,label\n-1,0\n0,0\n2,1\n3,1\n4,2\n5,2\n"


def test_a_model_remembers_its_positive_class(cli):
    Path("rows").write_text(ROWS)
    train = "train rows --classes 0,rest -C 100 --class-weight 0=2 --model m.json"
    assert cli(train)[0] == 0
    assert qpsvm.load("m.json").decision_function([[0], [3]]) == pytest.approx([-1, 2])
    _, out, err = cli(train, "--positive", 0, "--test", "rows")
    assert "100%" in out
    assert "the class 0 is solved for as +1" in err
    model = qpsvm.load("m.json")
    assert model.decision_function([[0], [3]]) == pytest.approx([1, -2])
    assert (model.classes.tolist(), model.parameters["class_weights"]) == (["rest", "0"], [1, 2])
    assert cli("predict rows --model m.json")[1].split() == ["0"] * 2 + ["rest"] * 4
    assert cli("check rows --model m.json")[0] == 0
    assert cli("check rows --model m.json --positive rest")[0] == 2


def test_a_positive_class_survives_folds_and_export(cli):
    Path("rows").write_text(ROWS)
    assert cli("train rows --classes 0,2 --positive 0 -C 100 --cv 2 --model m.json")[0] == 0
    assert cli("convert m.json m --to libsvm")[0] == 0
    assert qpsvm.load("m").predict([[0], [5]]).tolist() == [0, 2]


def test_the_positive_class_in_python(tmp_path):
    (path := tmp_path / "rows").write_text(ROWS)
    signs = [1, 1, -1, -1, -1, -1]
    assert qpsvm.load_data(path, classes="0,rest", positive=0)[1].tolist() == signs
    recipe = Recipe(str(path), classes="0,rest", positive="0")
    assert np.array_equal(recipe.problem(recipe.load()).y, signs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--positive 0", "--classes 0,rest"),
        ("--classes 0,1 --positive 2", "not among"),
        ("--machine svr --positive 0", "no classes"),
        ("--kernel poly --degree 100000000000000000000", "degree must be"),
    ],
)
def test_a_mistaken_option_is_named(cli, options, message):
    Path("rows").write_text(ROWS)
    code, _, err = cli(f"train rows {options} --model m.json")
    assert code == 2
    assert message in err


def test_control_characters_in_a_file_do_not_reach_the_terminal(cli):
    odd = "a\x1b[2J\x9b"
    Path("rows").write_text(f"kind{odd},x\n{odd},0.5\n{odd},1.5\nb,4.5\nb,5.5\n", encoding="utf-8")
    for command in ("train", "predict"):
        for format in ("table", "json"):
            code, out, err = cli(f"{command} rows --model m.json --format {format}")
            assert code == 0
            assert not {"\x1b", "\x9b"} & set(out + err)
    assert json.loads(out)["labels"] == [odd, odd, "b", "b"]
    assert cli("predict rows --model m.json --output labels")[0] == 0
    assert Path("labels").read_text(encoding="utf-8").startswith(odd + "\n")


def test_lambda_and_fractions_state_the_same_problem(cli):
    objectives = {
        json.loads(cli(f"train blobs:n=50 {options} --format json")[1])["certificates"][0]["primal"]
        for options in ("-C 0.2", "-C 1/5", "--lambda 0.1", "--lambda 1/10")
    }
    assert len(objectives) == 1
    for options in ("-C 1/0", "--lambda 0", "--lambda 1 -C 1", "--lambda 1 --machine nu-svc"):
        assert cli(f"train blobs {options}")[0] == 2
    assert "1/3" in cli("explain four-points -C 1/3 --exact")[1]


def test_train_gives_the_numbers_that_homework_asks_for(cli):
    Path("test.csv").write_text("x1,x2,y\n3,0,1\n0,3,1\n0,4,-1\n")
    command = "train four-points --hard --test test.csv"
    result = json.loads(cli(f"{command} --format json")[1])
    assert [result["b"], result["margin"], *result["w"]] == pytest.approx([-1, 0.5**0.5, 1, -1])
    assert result["training_accuracy"] == 1
    assert result["test_confusion"] == {"-1": {"-1": 1, "1": 0}, "1": {"-1": 1, "1": 1}}
    for words in ("b = -1, margin 1/‖w‖ = 0.707107", "w = (1, -1)", "true class", "training acc"):
        assert words in cli(command)[1]
    margin = qpsvm.solve(qpsvm.Problem(*qpsvm.load_data("moons"), kernel=qpsvm.RBF(1))).margin
    out = cli("train moons --kernel rbf --gamma 1 --format json")[1]
    assert json.loads(out)["margin"] == pytest.approx(margin)
