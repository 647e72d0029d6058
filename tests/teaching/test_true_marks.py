"""A report has one P, right answers pass, and no cause is stated that may be false."""

import re

import numpy as np
import pytest

import qpsvm

X, Y = qpsvm.load_data("blobs:n=40,noise=0.8")


def test_an_alpha_without_its_equality_has_the_p_of_its_own_model():
    problem = qpsvm.Problem(X + 1, Y, C=10)
    alpha = qpsvm.solve(qpsvm.Problem(np.c_[X + 1, np.ones(40)], Y, C=10, intercept=False)).alpha
    report = qpsvm.explain(problem, alpha)
    own = (
        report.w @ report.w / 2 + 10 * np.maximum(1 - Y * report.decision_function(X + 1), 0).sum()
    )
    assert report.certificate.primal == pytest.approx(own)
    assert (report.passed, report.causes, report.certificate.dual) == (
        False,
        ["penalised b"],
        -np.inf,
    )
    assert f"the sum is {alpha @ Y:.6g}, not 0" in " ".join(report.findings)
    assert not re.search(r"gap (\(.*)?is \d", repr(report))


def test_alpha_may_be_stacked_on_its_star_but_not_swapped():
    x = np.arange(11.0)[:, None] / 2
    tube = qpsvm.RegressionProblem(x, np.sin(2 * x[:, 0]), C=10, epsilon=0.2, kernel=qpsvm.RBF(1))
    best = qpsvm.solve(tube)
    for alpha in (best.alpha.T.ravel(), best.alpha.ravel()):
        assert qpsvm.explain(tube, alpha, b=best.b).verdict == "optimal"
    assert not qpsvm.explain(tube, best.alpha.T[::-1].ravel(), b=best.b).passed


@pytest.mark.parametrize(
    "problem",
    [qpsvm.Problem(*qpsvm.load_data("iris", classes="1,2")), qpsvm.Problem(X, Y, l1_ratio=1)],
    ids=["off the origin", "ℓ1"],
)
def test_one_rule_decides_for_rounded_and_for_wrong_answers(problem):
    best = qpsvm.solve(problem)
    rounded = {"w": best.w.round(2), "b": round(best.b, 2)}
    assert qpsvm.explain(problem, **rounded).verdict == "correct to two decimals"
    for answer in (
        rounded,
        {"w": 1.03 * best.w, "b": 1.03 * best.b},
        {"w": best.w, "b": best.b + 0.3},
    ):
        error = qpsvm.explain(problem, **answer).error
        assert qpsvm.explain(problem, **answer).passed == (error <= 0.05)
        passes = [qpsvm.explain(problem, **answer, pass_mark=k * error).passed for k in (0.9, 1.1)]
        assert passes == [False, True]
    assert error > 0.05


def test_alpha_on_the_simplex_is_called_rescaled():
    alpha = qpsvm.solve(squared := qpsvm.Problem(X, Y, squared=True)).alpha
    assert qpsvm.explain(squared, alpha / alpha.sum()).causes == ["α rescaled"]


def test_a_users_function_is_polished_only_on_request():
    def no_equality(problem):
        return qpsvm.solve(problem.replace(intercept=False)).alpha, None

    problem = qpsvm.Problem(X, Y)
    with pytest.warns(qpsvm.NotCertifiedWarning):
        assert not qpsvm.explain(qpsvm.solve(problem, no_equality)).passed
    assert qpsvm.compare(problem, solvers=[no_equality]).rows[0]["status"] == "inaccurate"
    assert qpsvm.solve(problem, no_equality, polish=True).status == "optimal"


def test_solve_takes_a_function_with_no_alpha():
    best = qpsvm.solve(problem := qpsvm.Problem(X, Y))
    solution = qpsvm.solve(problem, lambda _: (None, best.b, best.w))
    assert (solution.status, solution.raw.alpha) == ("optimal", None)
    assert "qpsvm's α" in solution.stats.solver
    with pytest.warns(qpsvm.NotCertifiedWarning):
        wrong = qpsvm.solve(problem, lambda _: (None, best.b, 2 * best.w))
    np.testing.assert_allclose(wrong.decision_function(X), X @ (2 * best.w) + best.b)


def test_mistakes_that_give_one_answer_are_all_listed_and_none_is_stated():
    problem = qpsvm.Problem([[-1], [1]], [0, 1], C=0.2)  # w = 2C
    report = qpsvm.explain(problem, w=[0.2], b=0)
    assert {"C/n for C", "missing ½"} <= set(report.causes)
    assert report.why.startswith("perhaps ") and "this same answer" in report.findings[1]
    assert all(text.startswith("If it is ") for text in report.findings[2 : 2 + len(report.causes)])
