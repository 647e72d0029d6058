from fractions import Fraction

import numpy as np
import pytest

import qpsvm
from tests.helpers import every_machine, machine

XOR = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]]), [0, 0, 1, 1]


@every_machine
@pytest.mark.parametrize("seed", range(3))
def test_every_machine_agrees_with_floats_on_data_full_of_ties(name, seed):
    problem = machine(name, 10, 2, sample_weight=np.roll([0, 1, 2, 1, 1] * 2, seed))
    noise = np.random.default_rng(seed).uniform(-0.5, 0.5, (10, 2))
    problem = problem.replace(X=(problem.X + noise).round())
    if "svr" in name:
        problem = problem.replace(y=problem.y.round())
    try:
        solution = qpsvm.solve(problem)
    except (qpsvm.TrivialSolutionError, qpsvm.NotSeparableError) as refusal:
        with pytest.raises(type(refusal)):
            qpsvm.solve_exact(problem)
        return
    exact = qpsvm.solve_exact(problem)
    assert float(exact.objective) == pytest.approx(solution.objective)
    assert qpsvm.certify(problem, np.array(exact.alpha, float), float(exact.b)).passes()
    assert exact.alpha_is_unique == solution.alpha_is_unique
    assert np.array(exact.b_interval, float) == pytest.approx(solution.b_interval)
    assert exact.decision_function(noise) == pytest.approx(solution.decision_function(noise))
    assert "off by" not in repr(qpsvm.explain(exact))


def test_it_says_when_alpha_is_not_unique():
    square = qpsvm.solve_exact(qpsvm.Problem([[0, 0], [0, 1], [2, 0], [2, 1]], XOR[1], C=np.inf))
    assert "α is not unique" in repr(qpsvm.explain(square))
    assert "alpha_is_unique=False" in repr(square)
    # The third row is on the margin too, but can take no weight.
    corner = qpsvm.Problem([[0, 0], [2, 0], [2, 1]], [0, 1, 1], C=np.inf)
    assert qpsvm.solve_exact(corner).alpha_is_unique


def test_rational_matrices_maps_and_combinations_are_taken():
    X, y = XOR
    K, quadratic = (X @ X.T + 1) ** 2, qpsvm.Polynomial(2)
    for rows, kernel in [
        (K, qpsvm.Precomputed()),
        (K - 20, qpsvm.Precomputed()),  # positive semidefinite only where Σc = 0
        (X, qpsvm.theory.polynomial_map(quadratic)),  # √2 in the map, but not in the kernel
        (X, (qpsvm.Linear() + 1) * qpsvm.Polynomial(1)),
    ]:
        exact = qpsvm.solve_exact(qpsvm.Problem(rows, y, C=np.inf, kernel=kernel))
        assert (exact.alpha, exact.b) == ([Fraction(1, 8)] * 4, 0)
        assert exact.predict(rows).tolist() == y
    squares = qpsvm.Problem([[0.1], [0.3]], [0, 1], C=np.inf, kernel=qpsvm.FeatureMap(np.square))
    assert qpsvm.solve_exact(squares).w == [25]


@pytest.mark.parametrize(
    ("rows", "kernel", "message"),
    [
        (XOR[0], qpsvm.RBF(1), "linear or polynomial"),
        (qpsvm.RBF(1)(XOR[0]), qpsvm.Precomputed(), "these are not"),
        (XOR[0] / 10, qpsvm.Polynomial(10**9, coef0=0.5), "too many"),
    ],
)
def test_irrational_and_huge_kernels_are_refused(rows, kernel, message):
    with pytest.raises(ValueError, match=message):
        qpsvm.solve_exact(qpsvm.Problem(rows, XOR[1], kernel=kernel))


def test_no_line_through_the_origin_is_a_refusal_with_a_witness():
    with pytest.raises(qpsvm.NotSeparableError) as refusal:
        qpsvm.solve_exact(qpsvm.Problem([[1], [2]], [0, 1], C=np.inf, intercept=False))
    assert refusal.value.witness == pytest.approx([2 / 3, 1 / 3])
