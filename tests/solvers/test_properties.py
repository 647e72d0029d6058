"""Seeded properties over the difficult kinds of problem."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qpsvm
from experiments.robustness.kinds import make
from experiments.robustness.sweep import FAULTS, trial
from tests.helpers import SOLVERS, blobs

seeds = st.integers(0, 10**6)
kernels = st.sampled_from([qpsvm.Linear(), qpsvm.RBF(0.5), qpsvm.Laplacian(0.5)])


@given(seeds, st.sampled_from(SOLVERS))
def test_no_claim_is_false_in_extended_precision(seed, solver):
    assert [row for row in trial(seed, [solver]) if row["outcome"] in FAULTS] == []


@pytest.mark.parametrize("seed", [*range(60), 411, 658, 805, 825, 918])
def test_auto_certifies_what_float64_can_and_refuses_the_inseparable(seed):
    (row,) = trial(seed, [("auto", "auto")])
    allowed = {"attainable": ["certified"], "inseparable": ["refused"]}
    assert row["outcome"] in allowed.get(row["truth"], ["certified", "not certified", "refused"])


@given(seeds)
@pytest.mark.filterwarnings("ignore::qpsvm.errors.NotCertifiedWarning")
def test_row_order_and_label_swap_keep_the_bracket(seed):
    _, problem = make(seed)
    order = np.random.default_rng(seed).permutation(len(problem.y))
    brackets = []
    for rows, sign in ((np.sort(order), 1), (order, 1), (order, -1)):
        options = {
            "C": min(problem.C, 1e6),
            "kernel": problem.kernel,
            "sample_weight": problem.sample_weight[rows],
        }
        figures = qpsvm.solve(
            qpsvm.Problem(problem.X[rows], sign * problem.y[rows], **options)
        ).certificate
        slack = figures.primal * figures.rounding
        brackets.append((figures.dual - slack, figures.primal + slack))
    assert max(low for low, _ in brackets) <= min(high for _, high in brackets)


@given(seeds, kernels, st.integers(0, 20))
def test_translation_and_label_swap_keep_the_classifier(seed, kernel, power):
    X, y = blobs(25, seed=seed)
    X = np.round(X * 1024) / 1024  # so that the shift is exact
    here = qpsvm.solve(qpsvm.Problem(X, y, kernel=kernel))
    there = qpsvm.solve(qpsvm.Problem(X + 2.0**power, -y, kernel=kernel))
    assert there.objective == pytest.approx(here.objective, rel=2e-8)
    assert there.decision_function(X + 2.0**power) == pytest.approx(
        -here.decision_function(X), abs=1e-6
    )


@given(seeds, st.floats(-30, 30))
def test_matched_scaling_of_features_and_c_keeps_the_classifier(seed, power):
    (X, y), s = blobs(25, seed=seed), 10**power
    plain, scaled = qpsvm.solve(qpsvm.Problem(X, y)), qpsvm.solve(qpsvm.Problem(X * s, y, C=s**-2))
    assert scaled.w * s == pytest.approx(plain.w, abs=1e-7)


@given(
    st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=2, max_size=9),
    st.sampled_from([0.125, 1, 64, np.inf]),
    st.sampled_from([qpsvm.Linear(), qpsvm.Polynomial(2)]),
)
def test_small_integer_problems_agree_with_exact_fractions(points, C, kernel):
    problem = qpsvm.Problem(points, np.arange(len(points)) % 2, C=C, kernel=kernel)
    try:
        exact = qpsvm.solve_exact(problem)
    except qpsvm.NotSeparableError:
        with pytest.raises(qpsvm.NotSeparableError):
            qpsvm.solve(problem)
    else:
        solution = qpsvm.solve(problem)
        assert solution.objective == pytest.approx(float(exact.objective), rel=1e-8)
        assert solution.b == pytest.approx(float(exact.b), abs=1e-6)
