import csv
import json
from itertools import cycle

import numpy as np
import pytest
from sklearn import datasets, model_selection, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import qpsvm
from qpsvm.fit.outcomes import Scored
from qpsvm.fit.tuning import parse_values
from tests.helpers import public


def test_values_are_lists_or_ranges_of_powers():
    assert parse_values("10, 1,2^−1") == [0.5, 1, 10]
    assert parse_values("2^3..2^-1:2") == [0.5, 2, 8]
    assert parse_values("10^-1..10^1") == [0.1, 1, 10]


@pytest.mark.parametrize(
    ("score", "scoring"),
    [
        ("accuracy", "accuracy"),
        ("balanced-accuracy", "balanced_accuracy"),
        ("f1", "f1"),
        ("auc", "roc_auc"),
    ],
)
def test_each_folds_score_is_scikit_learns(cli, score, scoring):
    command = "tune wdbc --kernel rbf --scale minmax -C 1,100 --gamma 0.1 --seed 3 --cv 3"
    found = json.loads(cli(f"{command} --score {score} --format json")[1])
    peer = make_pipeline(MinMaxScaler((-1, 1)), svm.SVC(tol=1e-9, **found["best"]))
    folds = model_selection.StratifiedKFold(3, shuffle=True, random_state=3)
    X, y = datasets.load_breast_cancer(return_X_y=True)
    expected = model_selection.cross_val_score(peer, X, y, scoring=scoring, cv=folds)
    np.testing.assert_allclose(found["fold_scores"], expected)
    assert found[f"cross_validation_{score.replace('-', '_')}"] == max(
        c["mean"] for c in found["cells"]
    )


def test_it_searches_refits_tests_saves_and_draws(cli, tmp_path):
    code, out, _ = cli(
        "tune iris --kernel rbf --scale minmax --test iris --model m.json --plot map.png"
    )
    assert code == 0
    assert "of 110 cells" in out
    assert "test accuracy" in out
    assert max(map(len, out.splitlines())) <= 100
    assert (tmp_path / "map.png").stat().st_size > 10_000
    X, y = qpsvm.load_data("iris")
    assert np.mean(qpsvm.load("m.json").predict(X) == y) > 0.95


@pytest.mark.parametrize(
    "options",
    [
        "diabetes --machine svr --scale standard -C 10,100 --score mae",
        "diabetes --machine nu-svr --kernel rbf --gamma scale -C 100 --scale standard",
        "iris --machine nu-svc --nu 0.2,0.5 --score auc",
        "iris --classes 1,2 --positive 1 --no-intercept --class-weight 1=2 --score f1",
        "iris --kernel poly --degree 2,3 -C 1 --scale standard",
    ],
)
def test_other_machines_and_options(cli, options):
    code, out, _ = cli(f"tune {options} --cv 2 --format csv --plot map.svg")
    cells = list(csv.DictReader(out.splitlines()))
    assert code == 0
    assert len(cells) > 1
    assert all(cell["status"] == "optimal" and float(cell["fold_2"]) > 0 for cell in cells)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-C ,", "a grid takes numbers"),
        ("-C 0,1", "C must be"),
        ("--gamma 1", "the linear kernel has no --gamma"),
        ("--kernel rbf --gamma -1,1", "gamma must be"),
        ("--cv 51", "the smallest class's (0) 50 rows"),
        ("--score rmse", "scores are accuracy"),
        ("--machine one-class", "cannot be tuned"),
        ("--plot map.txt", "--plot writes"),
        ("--kernel rbf -C 2^-60..2^60 --gamma 2^-60..2^60", "above the limit"),
    ],
)
def test_a_mistake_gets_a_clear_answer(cli, options, message):
    code, out, error = cli(f"tune iris {options}")
    assert (code, out) == (2, "")
    assert message in error


@pytest.mark.slow
def test_the_practical_guides_accuracy_on_svmguide1(cli):
    files = public("svmguide1"), "--test", public("svmguide1.t")
    out = cli("tune --kernel rbf --scale minmax --format json", *files)[1]
    assert json.loads(out)["test_accuracy"] == pytest.approx(0.969, abs=0.004)


def test_a_tie_goes_to_the_smallest_c_whatever_the_rounding(cli, monkeypatch):
    scores = {1.0: [0.3, 0.2, 0.1], 10.0: [0.1, 0.2, 0.3]}  # the second adds up to a little more
    assert np.mean(scores[1.0]) < np.mean(scores[10.0])

    def scripted(name, model, *_):
        return Scored(scores[next(costs)].pop(0))

    costs = cycle(scores)
    monkeypatch.setattr("qpsvm.fit.tuning.held_out_score", scripted)
    out = cli("tune moons:n=30 -C 1,10 --cv 3 --format json")[1]
    assert json.loads(out)["best"] == {"C": 1}


def test_where_nothing_is_proven_no_cell_is_said_to_tie(cli):
    out = cli("tune moons:n=40 --l1-ratio 1 -C 0.001,10 --cv 2")[1]
    assert "no winner can be proven" in " ".join(out.split()) and "may tie" not in out
