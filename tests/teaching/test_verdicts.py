"""Answers as a class hands them in: from solvers at their defaults, cut off, or mistaken."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn import svm
from sklearn.preprocessing import scale

import qpsvm
from tests.helpers import HERE

FILES = HERE / "teaching/files"
USUAL = "correct to a solver's usual accuracy"


def noisy(seed, **options):
    return qpsvm.Problem(*qpsvm.load_data(f"blobs:n=60,noise=1,seed={seed}"), **options)


def assignment(seed):
    """Return a problem of the kind that is set, and scikit-learn's arguments for it."""
    X, y = qpsvm.load_data(
        f"{('blobs', 'moons')[seed % 2]}:n={30 + 2 * seed},noise=0.6,seed={seed}"
    )
    C, is_linear = (0.1, 1, 10, 100)[seed // 2 % 4], seed % 3 > 0
    problem = qpsvm.Problem(X, y, C=C, kernel=None if is_linear else qpsvm.RBF(0.5))
    return problem, {"C": C, "kernel": "linear" if is_linear else "rbf", "gamma": 0.5}


def cut_off(values, decimals):
    return np.trunc(np.multiply(values, 10**decimals)) / 10**decimals


@pytest.mark.parametrize("seed", range(40))
def test_default_answers_pass_and_cut_off_ones_get_no_cause(seed):
    problem, arguments = assignment(seed)
    y, best = problem.y, qpsvm.solve(problem)
    alpha, Q = cp.Variable(len(y)), cp.psd_wrap(problem.kernel_block() * np.outer(y, y))
    constraints = [y @ alpha == 0, alpha >= 0, alpha <= problem.C]
    cp.Problem(cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, Q) / 2), constraints).solve("SCS")
    for answer in (svm.SVC(**arguments).fit(problem.X, y), alpha.value):
        report = qpsvm.explain(problem, answer)
        assert (report.verdict in (USUAL, "optimal"), report.causes) == (True, [])
    for decimals in (1, 2, 3):
        for name in ["alpha"] if best.w is None else ["alpha", "w"]:
            answer = {name: cut_off(getattr(best, name), decimals), "b": cut_off(best.b, decimals)}
            assert qpsvm.explain(problem, **answer).causes == []


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_a_better_answer_never_gets_a_worse_verdict(seed):
    problem, random = noisy(seed), np.random.default_rng(seed)
    best, direction = qpsvm.solve(problem), random.normal(size=3)
    for written in (lambda w: w, lambda w: w.round(4)):
        passed = [
            qpsvm.explain(problem, w=written(best.w + t * direction[:2]), b=best.b).passed
            for t in np.geomspace(1, 1e-6, 13)
        ]
        assert passed == sorted(passed) and passed[-1] and not passed[0]
    rounded = best.w.round(1)
    nearer = qpsvm.explain(problem, w=(rounded + 9 * rounded + best.w) / 11, b=best.b)
    assert nearer.passed >= qpsvm.explain(problem, w=rounded, b=best.b).passed


def test_few_digits_or_a_tiny_gap_do_not_excuse_a_useless_line():
    X, y = qpsvm.load_data("wine", classes="0,1")
    unscaled = qpsvm.Problem(X[:, [0, 12]], y)
    best = qpsvm.solve(unscaled)
    assert not qpsvm.explain(unscaled, w=best.w.round(1), b=round(best.b, 1)).passed
    assert qpsvm.explain(unscaled, w=1.01 * best.w, b=1.01 * best.b).passed
    tiny = noisy(0, C=1e-7)
    assert not qpsvm.explain(tiny, w=-qpsvm.solve(tiny).w, b=0).passed


def test_the_pass_mark_decides():
    problem = noisy(1)
    best = qpsvm.solve(problem)
    for share, pass_mark, verdict in (
        (0.2, None, "not optimal"),
        (0.2, 0.5, "correct to within 50%"),
        (0.002, None, USUAL),
        (0.002, 0.0001, "not optimal"),
    ):
        report = qpsvm.explain(problem, w=(1 + share) * best.w, b=best.b, pass_mark=pass_mark)
        assert report.verdict == verdict


def test_cvxopts_answer_and_decimals_that_were_cut_off_are_correct():
    assert qpsvm.explain(noisy(1), np.loadtxt(FILES / "cvxopt-alpha.txt")).verdict == USUAL
    for seed, w, b in ((7, [0.85, 0.89], -0.04), (1, [1.57, 1.31], 0.13)):
        report = qpsvm.explain(noisy(seed), w=w, b=b)
        assert (report.verdict, report.causes) == ("correct to about two decimals", [])
        assert "within one unit of the last digit" in report.findings[0]


def test_the_causes_of_a_class():
    assert qpsvm.explain(noisy(0), w=[0.9754, 1.0917], b=-0.5203).causes == ["b from bounded rows"]
    shares = np.loadtxt(FILES / "alpha-over-C.txt")
    assert qpsvm.explain(noisy(0, C=10), shares).causes == ["α/C for α"]
    problem = noisy(0)
    for cause, solved in (
        ("squared hinge", problem.replace(squared=True)),
        ("standardised features", problem.replace(X=scale(problem.X))),
    ):
        theirs = qpsvm.solve(solved)
        assert qpsvm.explain(problem, theirs.alpha).causes == [cause]
        line = {"w": theirs.w.round(3), "b": round(theirs.b, 3)}
        assert qpsvm.explain(problem, **line).causes == [cause]


def test_w_is_blamed_before_b():
    problem = qpsvm.Problem(*qpsvm.load_data(FILES / "two-outliers.csv"), C=10)
    assert "w is too long" in qpsvm.explain(problem, w=[1, 1], b=0).findings[1]
    finding = qpsvm.explain(problem, w=[0.9, 0.1], b=0).findings[1]
    assert "w points the wrong way" in finding and "(0.345, 0.345)" in finding
