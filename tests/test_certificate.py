from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC

import qpsvm
from experiments.robustness.kinds import make
from experiments.robustness.oracle import Oracle
from qpsvm.certificate.assessment import assess
from qpsvm.problems.loss import Loss
from tests.helpers import blobs, four_points


def test_figures_match_a_calculation_by_hand():
    # w = 1/2 and b = 0 leave both slacks at 1/2.
    figures = qpsvm.certify(qpsvm.Problem([[1], [-1]], [1, -1], C=2), [0.25, 0.25], 0.0)
    assert (figures.primal, figures.dual) == (2.125, 0.375)
    assert figures.gap == figures.residuals["complementarity"] == 1.75 / 2.125


def test_the_hard_margin_scales_the_model_to_be_feasible():
    figures = qpsvm.certify(four_points(), [0.25, 0.25, 0.5, 0])
    assert (figures.primal, figures.dual, figures.residuals["primal_feasibility"]) == (1, 0.75, 0.5)
    assert qpsvm.certify(four_points(), [0.5, 0.5, 1, 0], 5.0).gap == np.inf


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.5)])
@pytest.mark.parametrize("damage", ["perturbed", "shifted b", "equality", "negative", "above C"])
def test_a_damaged_answer_fails(kernel, damage):
    problem = qpsvm.Problem(*blobs(), kernel=kernel)
    solution = qpsvm.solve(problem)
    alpha, b, (i, j) = solution.alpha.copy(), solution.b, solution.free[:2]
    assert qpsvm.certify(problem, alpha, b).passes(1e-8)
    if damage == "perturbed":  # still feasible
        alpha[[i, j]] += 1e-4 * np.array([1, -1]) * problem.y[[i, j]]
    elif damage == "shifted b":
        b += 1e-5
    else:
        row, change = {
            "equality": (i, 1e-5),
            "negative": (np.argmin(alpha), -1e-5),
            "above C": (solution.bounded[0], 1e-5),
        }[damage]
        alpha[row] += change
    figures = qpsvm.certify(problem, alpha, b)
    assert not figures.passes(1e-8)
    assert (figures.residuals["dual_feasibility"] > 1e-8) == (
        damage not in ("perturbed", "shifted b")
    )


def test_a_tiny_gap_does_not_excuse_the_wrong_w():
    problem = qpsvm.Problem(*blobs(), C=1e-11)
    solution = qpsvm.solve(problem)
    figures = qpsvm.certify(problem, solution.alpha, w=-solution.w)
    assert figures.gap < 1e-8
    assert not figures.passes(1e-8)


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(1.0)])
@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize(("size", "b"), [(0, 0), (1e300, 0), (1, 1e308), (-1, None)])
def test_wild_answers_fail_without_nan(kernel, C, size, b):
    figures = qpsvm.certify(four_points(C=C, kernel=kernel), np.full(4, float(size)), b)
    assert not figures.passes(0.1)
    assert not np.isnan([figures.gap, figures.rounding, *figures.residuals.values()]).any()


def test_a_flat_stretch_of_the_loss_survives_rounding_in_the_costs():
    y = np.repeat([1.0, -1.0], [10, 1])
    assert Loss(np.where(y > 0, 0.1, 1.0)).best_offset(y, y) == (-1, 1)


@given(st.integers(0, 10**6), st.floats(-9, 3), st.floats(-3, 3))
def test_weak_duality_and_the_rounding_bound_hold_for_any_answer(seed, noise, b):
    _, problem = make(seed, most_rows=12)
    oracle, rng = Oracle(problem), np.random.default_rng(seed)
    optimum = oracle.optimum()
    near = optimum.alpha.astype(float) if optimum.margin else np.ones(len(problem.y))
    alpha = near + 10**noise * near.max() * rng.normal(size=len(near))
    answer = assess(problem, alpha, b if noise > 0 else None, None, 1e-8)
    figures = answer.certificate
    primal, dual = (
        oracle.primal(answer.alpha, answer.offsets.b, answer.w),
        oracle.dual(answer.alpha),
    )
    if optimum.margin:
        assert float(dual) <= float(optimum.objective) <= float(primal)
    if np.isfinite(figures.gap + figures.rounding):
        assert abs((primal - dual) / primal - Decimal(figures.gap)) <= figures.rounding


@pytest.mark.parametrize("weights", [None, np.arange(60) % 3])
def test_a_fitted_scikit_learn_svc_can_be_certified(weights):
    X, y = blobs()
    problem = qpsvm.Problem(X, y, kernel=qpsvm.RBF(0.5), sample_weight=weights)
    gaps = [
        qpsvm.certify(problem, SVC(gamma=0.5, tol=tol).fit(X, y, weights)).gap
        for tol in (1e-2, 1e-8)
    ]
    assert gaps[0] > 1e-4 > 1e-6 > gaps[1] > 0
    with pytest.raises(ValueError, match="not rows of this problem"):
        qpsvm.certify(problem, SVC(gamma=0.5).fit(X + 1, y))
    with pytest.raises(ValueError, match="the model's kernel is"):
        qpsvm.certify(problem, SVC().fit(X, y))
