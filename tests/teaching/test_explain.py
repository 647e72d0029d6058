import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import qpsvm
from qpsvm.cli import app
from qpsvm.kernels.mercer import ASSUMED, KernelCheck
from tests.helpers import HERE, every_machine, machine


@every_machine
def test_the_optimum_meets_every_condition_and_a_spoilt_alpha_does_not(name):
    problem = machine(name, kernel=qpsvm.RBF(0.5), sample_weight=np.arange(30) % 3)
    solution = qpsvm.solve(problem)
    f = problem.kernel_block() @ solution.coef + solution.b
    for report in (qpsvm.explain(solution), qpsvm.explain(problem, solution.alpha)):
        frame = report.to_frame()
        assert frame.violation.max() < 1e-6
        assert frame.index[frame.role == "free"].tolist() == solution.free.tolist()
        assert frame.index[frame.role == "bounded"].tolist() == solution.bounded.tolist()
        assert frame.slack.to_numpy() == pytest.approx(solution.slack, abs=1e-9)
        if "svr" in name:
            assert frame.residual.to_numpy() == pytest.approx(problem.y - f)
        else:
            margins = f - solution.b if name == "one-class" else problem.y * f
            assert frame.margin.to_numpy() == pytest.approx(margins)
        assert "off by" not in repr(report)
    spoilt = qpsvm.explain(problem, solution.alpha * np.roll(solution.alpha > 0, 3, axis=0))
    assert spoilt.findings[0].startswith("Not optimal")
    assert "off by" in repr(spoilt)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_violations_do_not_depend_on_the_targets_unit(unit):
    problem = machine("svr")
    scaled = problem.replace(y=unit * problem.y, C=2 * unit, epsilon=0.2 * unit)
    alpha = qpsvm.solve(problem).alpha / 3
    expected = qpsvm.explain(problem, alpha).to_frame().violation.to_numpy()
    found = qpsvm.explain(scaled, unit * alpha).to_frame().violation.to_numpy()
    assert found == pytest.approx(expected, abs=1e-9)


def test_a_tube_through_two_points_is_explained():
    """The flattest line within 1/2 of (0, 0) and (1, 2) is x + 1/2, with β = (-1, 1)."""
    problem = qpsvm.RegressionProblem([[0.0], [1.0]], [0.0, 2.0], C=5, epsilon=0.5)
    report = qpsvm.explain(problem, [-1, 1])
    conditions = ["0 < α* < C needs -r = ε", "0 < α < C needs r = ε"]
    assert [row["condition"] for row in report.rows] == conditions
    assert "b = 0.5, the value of yᵢ ∓ ε - w·xᵢ" in repr(report)
    assert "ε Σ (αᵢ + αᵢ*) - ½‖w‖² = 0.5" in repr(report)


def test_an_unbounded_range_of_b_has_no_midpoint():
    problem = machine("nu-svc", nu=1)
    solution = qpsvm.solve(problem)
    assert "one point of [-inf, inf]" in repr(qpsvm.explain(solution))
    assert "Every b in [-inf, inf]" in repr(qpsvm.explain(problem, solution.alpha, b=1))


def test_an_assumed_kernel_is_said_wherever_a_result_is_shown(monkeypatch):
    too_large = KernelCheck(ASSUMED)  # what the test of a kernel on thousands of rows returns
    monkeypatch.setattr("qpsvm.problems.training_set.check_kernel", lambda *_: too_large)
    problem = machine("svr", kernel=lambda A, B: qpsvm.RBF(0.5)(A, B))
    solution = qpsvm.solve(problem)
    assert "assumed" in findings(problem, solution.alpha)
    assert "assumed" in repr(qpsvm.sweep(problem))
    assert "assumed" in qpsvm.plot.projection(solution, ax=Figure().add_subplot()).get_title()
    assert qpsvm.trace(problem, max_iter=2).attrs["kernel_check"] == "assumed"


def findings(problem, alpha, b=None):
    return " ".join(qpsvm.explain(problem, alpha, b=b).findings)


@pytest.mark.parametrize("name", ["svr", "squared", "squared svr"])
def test_a_missing_equality_is_a_mistake_only_with_an_intercept(name):
    problem = machine(name).replace(X=machine(name).X + 1)
    without = problem.replace(intercept=False)
    alpha = qpsvm.solve(without).alpha
    assert "without its equality" in findings(problem, alpha)
    assert "without its equality" not in findings(without, alpha.round(4))


@pytest.mark.parametrize("name", ["nu-svc", "one-class"])
@pytest.mark.parametrize("factor", [2, 1 / 30])
def test_another_scaling_of_a_nu_machine_is_not_blamed_on_the_half(name, factor):
    problem = machine(name)
    text = findings(problem, factor * qpsvm.solve(problem).alpha)
    assert f"multiply it by {1 / factor:g}." in text
    assert "½" not in text
    assert "exceed" not in text


def test_regressions_own_mistakes_are_named():
    problem = machine("svr")
    solution = qpsvm.solve(problem)
    assert "swapped" in findings(problem, -solution.coef)
    assert "wrong sign" in findings(problem, solution.alpha, -solution.b)
    assert "twice" in findings(problem, 2 * solution.alpha)


@pytest.mark.parametrize(
    ("options", "field"),
    [("--machine nu-svr", "residual"), ("--machine one-class --kernel rbf --nu 0.1", "margin")],
)
def test_the_shell_explains_and_draws_other_machines(options, field, tmp_path):
    picture = tmp_path / "model.png"
    arguments = ["explain", "moons", *options.split(), "--format", "json", "--plot", str(picture)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    assert field in json.loads(result.stdout)["rows"][0]
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_latex_sets_neighbouring_symbols_as_one_formula():
    text = qpsvm.explain(qpsvm.solve(machine("nu-svr"))).to_latex()
    assert r"$\frac{1}{2}\|w\|^2$" in text
    assert "$$" not in text
    assert text.isascii()


def test_support_vectors_come_first_and_training_errors_are_named():
    X, y = qpsvm.load_data(HERE / "teaching/files/two-outliers.csv")
    text = repr(qpsvm.explain(qpsvm.solve(qpsvm.Problem(X, y, C=10))))
    table = [line.split() for line in text.split("\n\n")[1].splitlines()[2:]]
    is_support = [cells[2] != "outside" for cells in table]
    assert is_support == sorted(is_support, reverse=True)
    assert {"50", "51"} <= {cells[0] for cells in table}
    assert "Misclassified: 2 of 52 training rows: rows 50 and 51." in text


@every_machine
def test_a_linear_problem_is_explained_without_phi(name):
    assert "φ" not in repr(qpsvm.explain(qpsvm.solve(machine(name))))
