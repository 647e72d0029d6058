"""The sweeps' judges agree with each other, and catch false claims."""

from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest

import qpsvm
from experiments.robustness import general, medium, sweep
from experiments.robustness.claims import hidden_error
from experiments.robustness.double_double import DoubleDouble
from experiments.robustness.kinds import MACHINES, make, with_flat_intercept
from experiments.robustness.oracle import Oracle
from tests.helpers import blobs, case_table, four_points


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("seed", [0, 8, 16, 36])
def test_the_oracles_optimum_has_no_gap_for_either_judge(seed, machine):
    oracle = Oracle(make(seed, 12, machine)[1])
    optimum = oracle.optimum()
    true = oracle.evaluate(optimum.rounded())
    quick = DoubleDouble(oracle.problem).evaluate(optimum.rounded())
    size = max(true.scale, Decimal(1))
    assert abs(true.primal - optimum.objective) <= Decimal("1e-8") * size
    assert abs(true.dual - optimum.objective) <= Decimal("1e-8") * size
    assert abs(quick.primal - true.primal) <= Decimal("1e-22") * size
    assert abs(quick.dual - true.dual) <= Decimal("1e-22") * size


@pytest.mark.parametrize(
    ("status", "b", "outcome"),
    [
        ("optimal", -1.0, "certified"),
        ("optimal", -1 + 1e-8, "false optimal"),
        ("inaccurate", -1 + 1e-8, "false certificate"),
    ],
)
def test_a_claim_of_no_gap_is_checked(status, b, outcome):
    oracle = Oracle(four_points(C=10))
    alpha = np.array([0.5, 0.5, 1, 0])
    claim = SimpleNamespace(
        problem=oracle.problem,
        status=status,
        alpha=alpha,
        coef=alpha * oracle.problem.y,
        b=b,
        w=None,
        objective=1.0,
        certificate=SimpleNamespace(gap=0.0, rounding=1e-14),
    )
    assert sweep.outcome_of(oracle, oracle.optimum(), claim)[0] == outcome


def test_a_witness_is_checked():
    problem = qpsvm.Problem([[0], [1], [2], [3]], [1, -1, 1, -1], C=np.inf)
    oracle = Oracle(problem)
    for witness, outcome in ([0.5, 1, 0.5, 0], "refused"), ([1, 1, 0, 0], "false refusal"):
        refusal = qpsvm.NotSeparableError("", np.array(witness, dtype=float), 1e-15)
        assert sweep.outcome_of(oracle, oracle.optimum(), refusal)[0] == outcome
        assert medium.judge_error(DoubleDouble(problem), refusal)[1] == outcome


def test_the_medium_judge_checks_the_witness_of_a_trivial_optimum():
    problem = qpsvm.NuProblem(*case_table("nusvc_trivial_nu"), nu=0.2)
    with pytest.raises(qpsvm.TrivialSolutionError) as refusal:
        qpsvm.solve(problem)
    assert medium.judge_error(DoubleDouble(problem), refusal.value)[1] == "refused"
    refusal.value.witness = np.full(len(problem.y), 0.2)
    assert medium.judge_error(DoubleDouble(problem), refusal.value)[1] == "false refusal"


@pytest.mark.parametrize(("offset", "excused"), [(0.0, False), (1e12, True)])
def test_the_rounding_floor_excuses_only_what_float64_cannot_hold(offset, excused):
    X, y = blobs(20)
    problem = qpsvm.RegressionProblem(X, X[:, 0] + y + offset, kernel=qpsvm.RBF(0.5))
    judge, point = DoubleDouble(problem), Oracle(problem).optimum().rounded()
    for candidate, expected in (point, excused), (replace(point, b=point.b + 10), False):
        true = judge.evaluate(candidate)
        floor = medium.rounding_floor(judge, candidate, true)
        assert (medium.truth_of(float(true.gap), floor) == "beyond float64") == expected


def test_an_answer_that_only_the_outliers_make_optimal_is_caught_by_its_predictions():
    X, y = blobs(20)
    targets = np.append(X[:-2, 0] + y[:-2], [1e15, -1e15])
    oracle = Oracle(qpsvm.RegressionProblem(X, targets))
    best = oracle.optimum().rounded()
    right, flat = oracle.evaluate(best), oracle.evaluate(replace(best, w=best.w / 2))
    assert flat.gap < 1e-12
    assert hidden_error(oracle, flat, right) and not hidden_error(oracle, right, flat)


def test_an_intercept_at_the_end_of_its_range_is_caught():
    problem = with_flat_intercept(0, "", qpsvm.Problem(*blobs(10), huber=0.5))[1]
    oracle, best = Oracle(problem), qpsvm.solve(problem)
    at_end = qpsvm.solve(problem, lambda _: (best.alpha, best.b_interval[1]), polish=False)
    assert sweep.off_centre(oracle, oracle.optimum(), best) is None
    assert "from that of the middle b" in sweep.off_centre(oracle, oracle.optimum(), at_end)


def test_a_model_that_ignores_a_slope_is_caught():
    x, step = np.linspace(0, 3, 9)[:, None], 1e-8
    free = qpsvm.RegressionProblem(x, -x[:, 0], kernel=qpsvm.RBF(general.GAMMA))
    rising = qpsvm.ValueConstraint([[1], [1 + step]], [-1 / step, 1 / step], low=0)
    best = qpsvm.solve(free)
    claim = SimpleNamespace(alpha=best.alpha, b=best.b, w=None, multipliers=[np.zeros(1)])
    assert general.Statement(free.replace(constraints=[rising])).figures(claim)[2] > 0.01
