"""A slope or a curvature is a small difference of large terms, and must hold as a slope."""

import numpy as np
import pytest

import qpsvm
from qpsvm import ValueConstraint
from tests.helpers import may_be_uncertified

GRID = np.linspace(0, 6, 15)[:, None]
KERNELS = [qpsvm.RBF(0.5), qpsvm.Polynomial(3, 0.1), qpsvm.Linear()]


def sine(kernel=KERNELS[0], wild=0.0):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 6, (40, 1))
    y = np.sin(x[:, 0]) + rng.normal(size=40) / 10 + wild * (np.arange(40) == 0)
    return qpsvm.RegressionProblem(x, y, C=10, kernel=kernel)


def derivative(order, step, grid=GRID, **bounds):
    weights = {1: [-1, 1], 2: [1, -2, 1]}[order]
    points = np.vstack([grid + k * step for k in range(order + 1)])
    return ValueConstraint(points, np.kron(weights, np.eye(len(grid))) / step**order, **bounds)


@pytest.mark.parametrize("kernel", KERNELS[:2])
@pytest.mark.parametrize(("order", "step"), [(1, 1e-5), (1, 1e-8), (1, 1e-11), (2, 1e-5)])
@pytest.mark.parametrize("wild", [0, 1e20])
def test_a_model_that_ignores_a_short_steps_bound_fails(kernel, order, step, wild):
    free = qpsvm.solve(sine(kernel, wild))
    problem = free.problem.replace(constraints=[derivative(order, step, low=0)])
    answer = {"b": free.b, "multipliers": [np.zeros(15)]}
    assert qpsvm.certify(problem, free.alpha, **answer).residuals["primal_feasibility"] > 1e-5
    assert "missed" in str(qpsvm.explain(problem, free.alpha, **answer))


def test_a_long_step_is_certified_and_a_short_one_is_said_to_be_swamped():
    rising = derivative(1, 0.1, low=0)
    solution = qpsvm.solve(sine().replace(constraints=[rising]))
    assert (rising.A @ solution.predict(rising.points)).min() > -1e-7
    with pytest.warns(qpsvm.NotCertifiedWarning, match=r"Rounding swamps rows .* of constraint 0"):
        qpsvm.solve(sine().replace(constraints=[derivative(1, 1e-8, low=0)]))


def test_a_short_steps_bound_that_holds_with_room_to_spare_is_certified():
    loose = sine().replace(constraints=[derivative(1, 1e-6, low=-50)])
    assert qpsvm.solve(loose).objective == pytest.approx(qpsvm.solve(sine()).objective)


@may_be_uncertified
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("step", [1e-8, 1e-11, 1e-14])
def test_a_slope_that_a_model_can_have_is_not_refused(kernel, step):
    steep = derivative(1, step, GRID[[4]], low=1)
    solution = qpsvm.solve(sine(kernel).replace(constraints=[steep]))
    assert solution.status != "optimal" or steep.A @ solution.predict(steep.points) > 0.9


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("count", [100, 3000])
@pytest.mark.parametrize("step", [None, 1e-2, 1e-9])
def test_two_opposed_bounds_are_found_among_many(kernel, count, step):
    grid = np.linspace(0, 6, count)[:, None]
    many = derivative(1, step, grid, low=-0.5) if step else ValueConstraint(grid, low=-0.5)
    opposed = ValueConstraint(many.points, -3 * many.A[[37]], low=1.8)
    with pytest.raises(qpsvm.InfeasibleError, match="row 37 of constraint 0; row 0 of") as refusal:
        qpsvm.solve(sine(kernel).replace(constraints=[many, opposed]))
    first, second = refusal.value.witness
    assert (first[37], second[0]) == pytest.approx((0.75, 0.25))


def test_two_bounds_that_only_meet_are_no_contradiction():
    floor, ceiling = ValueConstraint([[2]], [3], low=0.3), ValueConstraint([[2]], high=0.1)
    solution = qpsvm.solve(sine().replace(constraints=[floor, ceiling]))
    assert solution.predict([[2]]) == pytest.approx([0.1])
