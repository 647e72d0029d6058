"""What each backend is handed."""

import pytest

import qpsvm
from qpsvm.formulation.backends import how_to_install, installed_backends
from qpsvm.pipeline import execute
from qpsvm.solvers.run import new_run
from tests.helpers import blobs


def own_answer(solver, tol, polish=False, **limits):
    problem = qpsvm.Problem(*blobs(40), kernel=qpsvm.RBF(1.0))
    return execute(problem, solver, new_run(tol, **limits), "dual", False, False, polish)


def test_osqp_polishes_only_when_asked():
    plain = own_answer("osqp", 1e-4)
    by_option = own_answer("osqp", 1e-4, options={"polishing": True})
    by_switch = own_answer("osqp", 1e-4, polish=True)
    assert plain.raw.certificate.worst > 1e-8
    assert by_option.raw.certificate.worst < 1e-10
    assert by_switch.raw.certificate.worst < 1e-10


@pytest.mark.parametrize("name", ["daqp", "proxqp", "cvxopt"])
def test_an_optional_backend_keeps_its_tolerance_and_iteration_limit(name):
    if name not in installed_backends():
        pytest.skip(f"needs {name}")
    loose, tight = own_answer(name, 0.05), own_answer(name, 1e-6)
    assert loose.stats.iterations < tight.stats.iterations
    assert own_answer(name, 1e-6, max_iter=2).status == "iteration_limit"


@pytest.mark.parametrize(("name", "package"), [("highs", "highspy"), ("proxqp", "proxsuite")])
def test_the_advice_names_the_package_that_holds_a_backend(name, package):
    assert f"`pip install {package}`" in how_to_install(name)


def test_osqps_iteration_limit_is_a_limit_and_no_error():
    with pytest.warns(qpsvm.NotCertifiedWarning):
        solution = qpsvm.solve(qpsvm.Problem(*blobs()), "osqp", max_iter=2, polish=False)
    assert solution.status == "iteration_limit"
