"""train, predict and check for the machines other than the plain classifier."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import svm
from sklearn.model_selection import KFold, cross_val_predict

import qpsvm

LINE = "x,height\n0,0\n1,2\n2,4\n"  # with ε = 1/2, f(x) = 3x/2 + 1/2, and β = (-3/4, 0, 3/4)
TUBE = "line.csv --machine svr -C 10 --epsilon 0.5"


def test_regression_reports_its_error_and_predicts_values(cli):
    Path("line.csv").write_text(LINE)
    code, out, _ = cli(f"train {TUBE} --model m --test line.csv")
    assert code == 0
    assert "regression" in out
    assert "test RMS error: 0.408248 (3 rows)" in out  # √(1/6)
    result = json.loads(cli("predict line.csv --model m --format json")[1])
    assert result == {"values": pytest.approx([0.5, 2, 3.5]), "rmse": pytest.approx(6**-0.5)}
    Path("new.csv").write_text("x\n-1\n1.23456789012\n")
    assert cli("predict new.csv --model m --output out.csv")[0] == 0
    assert np.loadtxt("out.csv") == pytest.approx([-1, 2.35185183518], abs=1e-9)


def test_cross_validated_scores_agree_with_scikit_learn(cli):
    rng = np.random.default_rng(0)
    X, folds = rng.normal(size=(60, 2)), KFold(3, shuffle=True, random_state=0)
    y = X[:, 0] ** 2 + rng.normal(size=60)
    np.savez("d.npz", X=X, y=y)
    np.savez("unlabelled.npz", X=X)
    options = "--kernel rbf --gamma 0.5 --cv 3 --format json"

    values = cross_val_predict(svm.NuSVR(gamma=0.5, tol=1e-8), X, y, cv=folds)
    result = json.loads(cli(f"train d.npz --machine nu-svr {options}")[1])
    assert result["cross_validation_rmse"] == pytest.approx(np.mean((values - y) ** 2) ** 0.5, 1e-5)
    sides = cross_val_predict(svm.OneClassSVM(gamma=0.5, nu=0.2, tol=1e-8), X, cv=folds)
    result = json.loads(cli(f"train unlabelled.npz --machine one-class --nu 0.2 {options}")[1])
    assert result["cross_validation_share_outside"] == np.mean(sides < 0)


def test_one_class_needs_no_labels_and_guesses_none(cli):
    Path("d").write_text("0.1,0.2\n0.3,0.1\n0.2,0.4\n0.4,0.3\n")
    Path("new").write_text("0.25,0.25\n9,9\n")
    Path("wider").write_text("1,0.25,0.25\n2,9,9\n")
    cli("train d --machine one-class --kernel rbf --gamma 1 --model m")
    assert cli("predict new --model m") == (0, "1\n-1\n", "share outside: 50% (1/2)\n")
    assert "--ignore" in cli("predict wider --model m")[2]
    assert cli("predict wider --model m --ignore 1")[1] == "1\n-1\n"


@pytest.mark.parametrize(
    "options",
    [
        "iris --squared",
        "iris --no-intercept",
        "iris --machine nu-svc --class-weight 1=2",
        "iris --machine svr --squared --no-intercept --epsilon 0",
        "iris --machine nu-svr --nu 1",
        "iris --machine one-class --kernel rbf",
    ],
)
def test_a_model_is_checked_as_the_machine_that_it_is(cli, options):
    assert cli(f"train {options} --scale standard --model m")[0] == 0
    assert cli("check iris --model m")[0] == 0


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("-0.75\n0\n0.75\n", 0),
        ("beta\n-0,75\n0,0\n0,75\n", 0),
        ("0 3/4\n0 0\n3/4 0\n", 0),
        ("alpha;alpha*\n0;0,75\n0;0\n0,75;0\n", 0),
        ("0,0.75\n0,0\n0.75,0\n", 0),
        ("[[0, 0.75],\n [0, 0],\n [0.75, 0]]", 0),
        ("alpha*,alpha\n0.75,0\n0,0\n0,0.75\n", 0),
        ("0.75 0\n0 0\n0 0.75\n", 1),
        ("alpha,alpha*\n0,1\n0,0\n1,0\n", 1),
        ("0,1\n0,0\n1,0\n", 2),  # two columns, or decimal commas?
        ("0 0 0.75 0.75 0 0", 0),  # α stacked on α*
    ],
)
def test_a_regressions_alpha_has_one_column_or_two(cli, text, code):
    Path("line.csv").write_text(LINE)
    Path("alpha").write_text(text)
    assert cli(f"check {TUBE} --alpha alpha")[0] == code


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train moons --nu 0.5 --cv 2", "svc machine has no --nu"),
        ("train moons --machine nu-svc -C 1 --cv 2", "has no -C"),
        ("train moons --machine one-class --hard --cv 2", "has no --hard"),
        ("train moons --machine nu-svr --hard --cv 2", "no hard margin"),
        ("train iris --machine svr --classes 0,1 --cv 2", "no classes"),
        ("train iris --machine svr --class-weight balanced --cv 2", "no classes"),
        ("check four-points --model m --nu 0.5", "has no --nu"),
        ("check four-points --model m --machine svr", "the model's is svc"),
    ],
)
def test_an_option_that_the_machine_lacks_is_refused(cli, command, message):
    qpsvm.save(qpsvm.solve(qpsvm.Problem(*qpsvm.load_data("four-points"))), "m")
    code, _, err = cli(command)
    assert code == 2
    assert message in err


def test_a_kernel_that_is_only_assumed_valid_is_reported(cli, monkeypatch):
    monkeypatch.setattr("qpsvm.kernels.mercer.FULL_TEST_ROWS", 5)
    monkeypatch.setattr("qpsvm.kernels.suspects._SAMPLE_ROWS", 5)
    X = np.random.default_rng(0).normal(size=(300, 2))
    np.savez("gram.npz", X=qpsvm.RBF(1.0)(X), y=np.arange(300) % 3)
    assert "assumed" in cli("train gram.npz --kernel precomputed --model m")[2]
    code, out, err = cli("check gram.npz --model m")
    assert code == 0
    assert "assumed" in out + err
