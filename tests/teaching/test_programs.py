"""`qpsvm.check`, a course's own notation, and traces of students' programs."""

import importlib.util
import json
import sys

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.svm import SVC

import qpsvm
from qpsvm.teaching.marking.exercises import exercises
from tests.helpers import blobs, four_points
from tests.teaching import student_programs as students

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X, Y = blobs(30, 2, apart=1)
X = X + 1


def check(program, *problems, **settings):
    return qpsvm.check(program, *problems, time_limit=None, **settings)


@pytest.mark.parametrize("program", students.RIGHT)
def test_right_programs_pass(program):
    report = check(program)
    assert report.passed and report.causes == [], report


@pytest.mark.parametrize("cause", students.WRONG)
def test_each_mistake_fails_with_its_true_cause_and_no_other(cause):
    report = check(students.WRONG[cause])
    assert (report.passed, report.causes) == (False, [cause]), report
    assert {name for row in report.rows for name in row["causes"]} == {cause}


def test_a_program_that_stops_too_soon_is_given_no_cause():
    def subgradient(X, y, C):
        w, b = np.zeros(X.shape[1]), 0.0
        for step in range(1, 30):
            pull = C * y * (y * (X @ w + b) < 1)
            w, b = w - 0.02 / step * (w - pull @ X), b + 0.02 / step * pull.sum()
        return w, b

    report = check(subgradient)
    assert (report.passed, report.causes) == (False, [])


@pytest.mark.parametrize(
    "solve",
    [
        lambda X, y, C: SVC(kernel="linear", C=C, tol=1e-5).fit(X, y),
        lambda X, Y, C, gamma: students.libsvm(X, Y, C, gamma=gamma),
        lambda X, y: students.libsvm(X, y, 1e4)[::-1],
        lambda X, y, C: np.append(*students.libsvm(X, y, C)[:0:-1]),
        lambda X, y, C: students.libsvm(X, y, C)[0][:, None],
        lambda problem: qpsvm.solve(problem).raw,
    ],
    ids=["estimator", "kernel", "hard margin, any order", "w with b", "column", "problem"],
)
def test_every_way_to_take_a_problem_and_to_give_an_answer(solve):
    report = check(solve)
    assert report.passed, report


@pytest.mark.parametrize(
    ("solve", "verdict", "words"),
    [
        (lambda X, y, C: 1 / 0, "raised", "test_programs.py, line"),
        (lambda X, y, C: sys.exit(), "raised", "SystemExit"),
        (lambda X, y, C: None, "unreadable", "no numbers"),
        (lambda X, y, C: (np.ones((2, 4)), 0), "unreadable", "shape (2, 4)"),
        (lambda X, y, C: {"theta0": 1, "loss": 2}, "unreadable", "must have"),
        (lambda data, y, C: 0, "unreadable", "takes data, but arguments go by name"),
    ],
)
def test_the_report_says_what_went_wrong(solve, verdict, words):
    report = check(solve)
    assert not report.passed and set(report.to_frame().verdict) == {verdict}
    assert words in report.rows[0]["findings"][0]


def test_what_is_not_checked_is_listed():
    report = check(lambda X, y, C: dict(zip("wb", students.by_cvxpy(X, y, C), strict=True), xi=-y))
    assert report.passed and "Not checked: xi." in repr(report)


def test_slacks_in_a_tuple_are_not_taken_for_alpha():
    def solve(X, y, C):
        w, b = students.by_cvxpy(X, y, C)
        return w, b, np.maximum(1 - y * (X @ w + b), 0)

    report = check(solve)
    assert report.passed and "Not checked: the slacks." in repr(report)
    assert not check(lambda X, y, C: (*solve(X, y, C), -np.ones(len(y)))).passed  # this one is α

    def with_the_sign_of_b_wrong(X, y, C):
        w, b, slacks = solve(X, y, C)
        return w, -b, slacks

    assert check(with_the_sign_of_b_wrong).causes == ["sign of b"]


def test_a_right_w_beside_a_wrong_alpha_is_not_blamed_on_the_norm():
    report = check(lambda X, y, C: (*students.by_cvxpy(X, y, C), np.arange(len(y)) * C / 99))
    assert (report.passed, report.causes) == (False, [])
    assert "were read as alpha and w and b" in repr(report)


def test_a_cause_that_leaves_some_failures_unexplained_is_not_stated_as_a_fact():
    def least_squares(X, y, C):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum_squares(X @ w + b - y))).solve()
        return w.value, b.value

    assert check(least_squares).why == "perhaps squared hinge"


def test_the_report_says_how_the_arguments_chose_the_problems():
    assert "no argument named C" in repr(check(lambda X, y: students.by_cvxpy(X, y, 1e4)))
    assert "takes gamma" in repr(check(lambda X, y, C, gamma=0.1: students.by_cvxpy(X, y, C)))
    report = check(lambda X, y, C, K=500: students.by_cvxpy(X, y, C + 0 * K))
    assert report.passed and not report.note
    course = qpsvm.Course("lambda/2", "mean")
    assert not check(lambda X, y, reg=1: students.by_cvxpy(X, y, reg), course=course).passed


def test_a_notebook_may_have_the_lines_that_only_jupyter_knows(tmp_path):
    source = [
        "pip install numpy\nget_ipython().run_line_magic('matplotlib', 'inline')\nnp.dot?\n",
        "%time from tests.teaching.student_programs import by_cvxpy as solve\n",
    ]
    cells = [{"cell_type": "code", "source": source}]
    (tmp_path / "n.ipynb").write_text(json.dumps({"cells": cells}))
    assert check(tmp_path / "n.ipynb").passed


def test_a_gap_of_zero_is_drawn():
    steps = qpsvm.trace(qpsvm.Problem([[0], [2]], [-1, 1]))
    assert steps.gap.tolist() == [0]
    assert qpsvm.plot.convergence(steps, ax=Figure().add_subplot()).lines[0].get_ydata() < 1e-15


def test_a_program_from_an_autograders_module_is_stopped_if_it_hangs(tmp_path, monkeypatch):
    (path := tmp_path / "handed_in.py").write_text(
        "def solve(X, y, C):\n    while C < 0.01:\n        print('still going')\n    return y * 0"
    )
    module = importlib.util.module_from_spec(
        spec := importlib.util.spec_from_file_location("handed_in", path)
    )
    monkeypatch.setitem(sys.modules, "handed_in", module)
    spec.loader.exec_module(module)
    verdicts = qpsvm.check(module.solve, time_limit=1).to_frame().verdict.tolist()
    assert verdicts == ["not optimal", "timed out", "not run", "not run", "not run"]


def test_our_exercises_are_what_they_say_and_hide_no_mistake_between_them():
    problems = exercises(["C"], qpsvm.Course())
    assert len(qpsvm.solve(problems["no free support vector"]).free) == 0
    for given in ("w", "alpha"):
        hidden = [set(qpsvm.hidden_mistakes(problem, given)) for problem in problems.values()]
        assert set.intersection(*hidden) == set()


def test_a_hidden_mistake_is_one_whose_answer_passes():
    small = four_points(C=1)  # α is at most 1, so any larger C has the same optimum
    assert {"hard margin for soft", "ten times C", "nC for C"} <= set(qpsvm.hidden_mistakes(small))
    for problem in (small, qpsvm.Problem(X, Y, C=3), qpsvm.Problem(X - X.mean(axis=0), Y, C=50)):
        hidden = qpsvm.hidden_mistakes(problem)
        for cause in ("sign of b", "penalised b", "missing ½", "squared hinge", "C/n for C"):
            assert (cause in hidden) == check(students.WRONG[cause], problem).passed, cause


def in_cvxpy(norm, loss, b_is, X, y, parameter):
    """Return α, w, b and the objective of a course's problem, as it writes it."""
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y), nonneg=True)
    factor = {"1/2": 0.5, "1": 1, "lambda/2": parameter / 2, "lambda": parameter}[norm]
    cost = (1 if "lambda" in norm else parameter) / (len(y) if loss == "mean" else 1)
    margins = cp.multiply(y, X @ w + b * (b_is != "absent")) >= 1 - xi
    size = cp.sum_squares(w) + (b_is != "free") * b**2
    problem = cp.Problem(cp.Minimize(factor * size + cost * cp.sum(xi)), [margins])
    problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    return margins.dual_value, w.value, float(b.value) * (b_is != "absent"), problem.value


@pytest.mark.parametrize("b_is", ["free", "penalised", "absent"])
@pytest.mark.parametrize("loss", ["sum", "mean"])
@pytest.mark.parametrize("norm", ["1/2", "1", "lambda/2", "lambda"])
def test_answers_are_read_and_shown_in_the_courses_scale(norm, loss, b_is):
    course = qpsvm.Course(norm, loss, b_is)
    alpha, w, b, objective = in_cvxpy(norm, loss, b_is, X, Y, 0.3)
    problem = course.problem(X, Y, 0.3)
    for report in (
        qpsvm.explain(problem, alpha, w=w, b=b, course=course),
        qpsvm.explain(qpsvm.solve(problem), course=course),
    ):
        assert report.error < 1e-3 and f"= {objective:.12g}"[:7] in repr(report)
        assert report.certificate.primal == pytest.approx(objective, rel=1e-6)
        np.testing.assert_allclose(report.to_frame().alpha, alpha, atol=1e-5)
        np.testing.assert_allclose(report.decision_function(X), X @ report.w + report.b, atol=1e-9)
        np.testing.assert_allclose(report.w, w, atol=1e-4)


@pytest.mark.parametrize(
    ("written", "causes"),
    [
        (("lambda", "mean", "penalised"), []),
        (("lambda/2", "mean", "penalised"), ["extra ½"]),
        (("lambda", "sum", "penalised"), ["sum for mean"]),
        (("lambda", "mean", "free"), ["free b"]),
    ],
)
def test_a_program_is_marked_in_the_courses_terms(written, causes):
    def solve(X, y, lam):
        return dict(zip(("beta", "beta0"), in_cvxpy(*written, X, y, lam)[1:3], strict=True))

    course = qpsvm.Course("lambda", "mean", "penalised", {"w": "beta", "b": "beta0"})
    report = check(solve, course=course)
    assert (report.passed, report.causes) == (not causes, causes), report


def test_a_trace_has_seconds_and_the_solvers_own_numbers():
    problem = qpsvm.Problem(X, Y, C=2)
    traces = {rho: qpsvm.trace(problem, students.admm, options={"rho": rho}) for rho in (0.01, 1)}
    for steps in traces.values():
        assert list(steps) == ["primal", "dual", "gap", "seconds", "r", "s"]
        assert steps.seconds.is_monotonic_increasing and steps.gap.iloc[-1] < steps.gap.iloc[0]
    assert traces[0.01].r.iloc[1] != traces[1].r.iloc[1]
    ax = qpsvm.plot.convergence(traces, ax=Figure().add_subplot(), x="seconds", y=["r", "s"])
    assert [line.get_label() for line in ax.lines] == ["0.01: r", "0.01: s", "1: r", "1: s"]
    with pytest.raises(ValueError, match="smo has no seconds"):
        qpsvm.plot.convergence(qpsvm.trace(problem), ax=ax, x="seconds")


def test_our_bound_is_not_called_the_students():
    problem = qpsvm.Problem(X, Y, C=2)
    for program, label in (
        (students.admm, "qpsvm's own D"),
        (students.barrier, "barrier: D, below it"),
    ):
        ax = qpsvm.plot.convergence(
            qpsvm.trace(problem, program), ax=Figure().add_subplot(), bounds=True
        )
        assert ax.lines[1].get_label() == label


def test_a_trace_in_a_courses_scale_is_drawn_on_the_plane():
    course = qpsvm.Course("1", "mean", "penalised")
    problem = course.problem(X, Y, 5)
    alpha, w, b, objective = in_cvxpy("1", "mean", "penalised", X, Y, 5)
    steps = qpsvm.trace(problem, "interior-point", iterates=True, course=course)
    last = steps.iloc[-1]
    assert [last.primal, last.b, *last.w, *last.alpha] == pytest.approx(
        [objective, b, *w, *alpha], abs=1e-4
    )
    ax = qpsvm.plot.iterates(problem, steps, ax=Figure().add_subplot())
    final, optimum = (
        each.get_paths()[0].vertices
        for each in ax.collections
        if hasattr(each, "levels")
        and each in [c for c in ax.collections if hasattr(c, "levels")][-2:]
    )
    np.testing.assert_allclose(final, optimum, atol=1e-3)


def test_solve_says_which_functions_take_a_students_program():
    with pytest.raises(qpsvm.SolverFailedError, match="takes one problem"):
        qpsvm.solve(four_points(), students.by_cvxpy)
