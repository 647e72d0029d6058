"""Conjugate gradients against a direct solve of the same system."""

import numpy as np
import pytest
from scipy import sparse

from qpsvm.solvers.linear.conjugate_gradient import newton_direction


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_groups", [0, 1, 2])
def test_the_direction_solves_the_kkt_system_of_the_free_variables(store, n_groups):
    rng = np.random.default_rng(0)
    X, ridge, gradient = rng.normal(size=(20, 60)), rng.uniform(size=20), rng.normal(size=20)
    group = np.arange(20) % max(n_groups, 1)
    A = (group == np.arange(n_groups)[:, None]).astype(float)
    system = np.block([[X @ X.T + np.diag(ridge), A.T], [A, np.zeros((n_groups, n_groups))]])
    exact = np.linalg.solve(system, np.append(gradient, np.zeros(n_groups)))[:20]
    found, _ = newton_direction(store(X), ridge, gradient, group, n_groups, np.full(20, np.inf))
    assert np.linalg.norm(found - exact) < 1e-2 * np.linalg.norm(exact)
    np.testing.assert_allclose(A @ found, 0, atol=1e-14)
