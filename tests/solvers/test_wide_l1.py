"""The hinge loss with an ℓ1 penalty, on more features than rows."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import qpsvm


def by_simplex(X, y, C, intercept):
    """Return the optimum of the linear program in w⁺, w⁻, b⁺, b⁻ and ξ."""
    rows, b = sparse.diags_array(y) @ sparse.csr_array(X), sparse.csr_array(intercept * y[:, None])
    A = sparse.hstack([rows, -rows, b, -b, sparse.eye_array(len(y))])
    costs = np.r_[np.ones(2 * X.shape[1]), 0, 0, np.full(len(y), C)]
    return linprog(costs, -A, -np.ones(len(y))).fun


DATA = {
    "sparse": lambda rng: sparse.random_array((100, 50_000), density=6e-4, rng=rng, format="csr"),
    "dense": lambda rng: rng.normal(size=(60, 1500)),
    "unscaled": lambda rng: rng.normal(size=(60, 1500)) * np.logspace(-2, 2, 1500) + 5,
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", DATA)
def test_the_system_is_in_the_rows_and_gives_the_simplex_methods_optimum(kind, intercept):
    rng = np.random.default_rng(0)
    X = DATA[kind](rng)
    y = rng.choice([-1.0, 1.0], X.shape[0])
    problem = qpsvm.Problem(X, y, C=10, l1_ratio=1, intercept=intercept)
    solution = qpsvm.solve(problem, memory_limit=2e6)  # too little for a system in 200 features
    assert solution.status == "optimal"
    assert solution.stats.iterations < 60
    assert solution.objective == pytest.approx(by_simplex(X, y, 10, intercept), rel=1e-7)
