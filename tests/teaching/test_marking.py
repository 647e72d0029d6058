import numpy as np
import pytest

import qpsvm
from tests.helpers import blobs, every_machine, machine

X, Y = np.array([[1, 2], [2, 3], [3, 3], [2, 1], [3, 2]]), np.array([1, 1, 1, -1, -1])
HARD = qpsvm.Problem(X, Y, C=np.inf)  # w = (-1, 2), b = -2, α = (1/2, 0, 2, 0, 5/2)
SOFT = qpsvm.Problem(*blobs(20, 2), C=1)
GAUSSIAN = SOFT.replace(kernel=qpsvm.RBF(sigma=0.4))


def test_a_line_is_marked_and_predicts():
    report = qpsvm.explain(HARD, w=[-1, 2], b=-2)
    assert (report.verdict, report.alpha, report.b) == ("optimal", None, -2)
    assert report.decision_function(X).tolist() == [1, 2, 1, -2, -1]
    assert report.predict(X).tolist() == Y.tolist()


@every_machine
def test_a_rounded_optimum_is_correct_and_its_neighbour_less_so(name):
    problem = machine(name, 12)
    best = qpsvm.solve(problem)
    b, nudge = round(best.b, 3), 0.002 * np.eye(3)[0]
    alpha = best.coef if "svr" in name else best.alpha
    for answer in ({"alpha": alpha.round(3)}, {"w": best.w.round(3)}):
        report = qpsvm.explain(problem, **answer, b=b)
        assert report.verdict in ("correct to three decimals", "optimal")
        assert "off by" not in repr(report) and len(report.findings) == 1
    neighbour = qpsvm.explain(problem, w=(best.w + nudge).round(3), b=b)
    assert neighbour.verdict in ("correct to two decimals", "correct to a solver's usual accuracy")
    assert not qpsvm.explain(problem, w=(best.w + 100 * nudge).round(3), b=b).passed


def test_any_of_several_optimal_alpha_may_be_rounded():
    square = qpsvm.Problem([[0, 0], [0, 1], [3, 0], [3, 1]], [0, 0, 1, 1], C=np.inf)
    for first, second in ((0.222, 0), (0.05, 0.172), (0, 0.222)):
        assert qpsvm.explain(square, [first, second] * 2).verdict == "correct to three decimals"
    assert qpsvm.explain(square, [0.05, 0.172, 0.172, 0.05]).verdict == "not optimal"


def test_rounding_that_leaves_nothing_is_not_correct():
    far_apart = qpsvm.Problem([[-1000], [1000]], [0, 1], C=np.inf)  # α = 5e-7
    assert qpsvm.explain(far_apart, [0, 0], b=0.001).verdict == "not optimal"
    assert qpsvm.explain(far_apart, [0, 0], w=[0.001], b=0).verdict == "not optimal"


def test_a_loose_tolerance_does_not_contradict_its_rows():
    report = qpsvm.explain(HARD, [0.5, 1e-4, 2.0001, 0, 2.5002], b=-2, tol=1e-2)
    assert report.findings == ["Optimal: the certificate passes at 0.01."]
    assert "off by" not in repr(report)


def test_noise_is_no_support_vector_and_breaks_no_equality():
    corner = qpsvm.Problem([[0, 0], [2, 0], [2, 1], [5, 5]], [0, 1, 1, 1], C=np.inf)
    for alpha in ([0.5, 0.5, 1e-11, -1e-11], [0.4, 0.4, 1e-11, 1e-11]):
        text = repr(qpsvm.explain(corner, alpha))
        assert "2 free" in text
        assert "must have" not in text and "negative" not in text


def test_the_working_adds_up_for_an_infeasible_alpha():
    text = repr(qpsvm.explain(HARD.replace(C=1), [1, 0, 1, 1, 0], b=0))
    assert "‖w‖² = 20" in text
    assert "Σ Cᵢ ξᵢ = 34\n" in text  # 20 / 2 + 9 + 15
    assert "½‖w‖² = -7\n" in text
    assert "the sum is 1, not 0" in text


@pytest.mark.parametrize("digits", [3, 15])
@pytest.mark.parametrize(
    ("problem", "solved", "parts", "cause"),
    [
        (HARD, HARD.replace(y=-Y), "w", "swapped labels"),
        (HARD, HARD.replace(y=-Y), "alpha", "sign of b, or swapped labels"),
        (HARD, HARD.replace(C=0.7), "w", "soft margin for hard"),
        (HARD, HARD.replace(C=0.7), "alpha", "soft margin for hard"),
        (HARD.replace(C=0.3), HARD, "alpha", "hard margin for soft"),
        (SOFT, SOFT.replace(C=1 / 20), "w", "C/n for C"),
        (SOFT, SOFT.replace(C=1 / 20), "alpha", "C/n for C"),
        (SOFT, SOFT.replace(C=0.5), "w", "missing ½"),
        (SOFT, SOFT.replace(C=0.3), "alpha", "another C"),
        (GAUSSIAN, GAUSSIAN.replace(kernel=qpsvm.RBF(0.4)), "alpha", "γ against σ"),
    ],
)
def test_the_cause_is_named_unless_something_else_is_wrong_too(
    problem, solved, parts, cause, digits
):
    theirs = qpsvm.solve(solved)
    answer = {parts: getattr(theirs, parts).round(digits)}
    assert qpsvm.explain(problem, **answer, b=round(theirs.b, digits)).causes == [cause]
    assert qpsvm.explain(problem, **answer, b=round(theirs.b, digits) + 7).causes == []


def test_a_rescaled_line_and_a_dual_without_its_half_are_named():
    assert "multiply both by 2," in qpsvm.explain(HARD, w=[-0.5, 1], b=-1).findings[2]
    assert qpsvm.explain(HARD, [0.25, 0, 1, 0, 1.25]).causes == ["missing ½"]
    assert qpsvm.explain(SOFT, qpsvm.solve(SOFT.replace(C=2)).alpha / 2).causes == ["missing ½"]


def test_without_a_cause_it_says_what_is_off():
    report = qpsvm.explain(HARD, w=[1, 1], b=-4)
    assert "does not separate the classes: see rows 0 and 4" in repr(report)
    assert "inf" not in repr(report)
    assert "margin is too narrow" in repr(qpsvm.explain(HARD, w=[-2, 3], b=-2))
