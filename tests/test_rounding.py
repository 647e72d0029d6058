"""What the certificate's error bounds assume of the arithmetic, and each term of D's bound."""

from fractions import Fraction

import numpy as np
import pytest
from numba import njit

import qpsvm
from qpsvm.certificate import rounding
from qpsvm.numerics.arrays import UNIT_ROUNDOFF
from qpsvm.numerics.compilation import inlined, reordered
from qpsvm.numerics.error_free import two_sum
from qpsvm.numerics.simd import LANES, largest, load
from qpsvm.numerics.stacks import total


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_a_long_sum_is_pairwise(shape):
    # Each run of 8,192 small terms is lost whole, if it is added to 1 on its own.
    values = np.full(300 * 8192, 0.9 * UNIT_ROUNDOFF / 8192)
    values[0] = 1.0
    assert abs(total(values.reshape(shape)) - 1 - 270 * UNIT_ROUNDOFF) <= rounding.SUM_ERROR


def test_a_caller_that_may_reorder_does_not_pass_that_on():
    exact_sum = inlined(two_sum)

    @reordered
    def lost(values):
        lanes = exact_sum(load(values, 0), load(values, LANES))[1]
        return exact_sum(values[0], values[LANES])[1], largest(lanes)

    assert njit(lambda values: lost(values))(np.repeat([1.0, 1e-20], LANES)) == (1e-20, 1e-20)


def dual_objective_and_its_error(problem, alpha):
    """Return them for an α whose terms cancel in w."""
    dual, no_norm = problem.dual, rounding.Rounded(0.0, 0.0)
    imbalance = rounding.imbalance_of(dual, alpha)
    error = rounding.dual_error(dual, alpha, no_norm, imbalance, problem.primal.margin)
    return Fraction(dual.objective(alpha, 0.0)), error


def test_the_error_of_the_dual_covers_an_imbalance():
    # Σ αy misses 0 by 1e-6, which lifts Σ α that far above the optimum of 2.
    problem = qpsvm.Problem([[0.0], [0.0]], [1, -1], sample_weight=[2, 1])
    objective, error = dual_objective_and_its_error(problem, np.array([1 + 1e-6, 1]))
    assert 1e-7 < objective - 2 <= error


def test_the_error_of_the_dual_covers_the_rounding_of_a_wide_tubes_targets():
    # y less its median rounds at the size of ε. Taking ε from that leaves a small target.
    y, epsilon = [0.1, 2**30 + 1.5, -(2**30) + 0.25], 2**30 - 1
    problem = qpsvm.RegressionProblem(np.zeros((3, 1)), y, epsilon=epsilon)
    objective, error = dual_objective_and_its_error(problem, np.array([0.0, 0, 1, 0, 0, 1]))
    assert 1e-7 < abs(objective - Fraction(y[1] - y[2] - 2 * epsilon)) <= error
