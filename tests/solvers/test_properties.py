"""Seeded properties over the difficult kinds of problem."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import qpsvm
from experiments.robustness.kinds import MACHINES, make
from experiments.robustness.oracle import Oracle
from experiments.robustness.sweep import trial, truth_of
from tests.helpers import SOLVERS, blobs, every_solver, may_be_uncertified

# Unless a test is marked otherwise, an uncertified solve fails it: the warning is an error.
seeds = st.integers(0, 10**6)
kernels = st.sampled_from([qpsvm.Linear(), qpsvm.RBF(0.5), qpsvm.Laplacian(0.5)])
fewer_examples = settings(max_examples=20)


@every_solver
def test_each_solver_succeeds_and_claims_nothing_false(solver, form):
    first_seed = 1000 + len(MACHINES) * SOLVERS.index((solver, form))
    results = []
    for seed, machine in enumerate(MACHINES, first_seed):
        results += trial(seed, [(solver, form)], machine, most_rows=16)
    assert [str(result) for result in results if result.fault] == []
    assert sum(result.truth != "beyond float64" for result in results) >= 8
    misses = [str(result) for result in results if result.miss]
    assert len(misses) <= 1, misses  # the weakest solvers miss a few problems in a hundred


@pytest.mark.parametrize("seed", [*range(60), 411, 658, 805, 825, 918])
def test_auto_certifies_what_float64_can_and_refuses_the_inseparable(seed):
    (result,) = trial(seed, [("auto", "auto")])
    assert not (result.fault or result.miss or result.outcome == "failed"), str(result)


@pytest.mark.parametrize("machine", MACHINES[1:])
def test_auto_does_the_same_for_every_other_machine(machine):
    for seed in range(MACHINES.index(machine), 100, len(MACHINES) + 1):
        (result,) = trial(seed, [("auto", "auto")], machine, most_rows=16)
        assert not (result.fault or result.miss or result.outcome == "failed"), str(result)


@given(seeds, st.sampled_from(MACHINES))
@settings(max_examples=30)
@may_be_uncertified
def test_row_order_and_a_change_of_sign_keep_the_optimum(seed, machine):
    _, problem = make(seed, 16, machine)
    oracle = Oracle(problem)
    optimum = oracle.optimum()
    assume(truth_of(oracle, optimum) == "attainable")
    order = np.random.default_rng(seed).permutation(len(problem.y))
    changes = {"X": problem.X[order], "sample_weight": problem.sample_weight[order]}
    if machine != "one-class":
        changes["y"] = -problem.y[order]
    if "quantile" in problem.parameters:
        changes["quantile"] = 1 - problem.parameters["quantile"]
    solution = qpsvm.solve(problem.replace(**changes))
    assert solution.status == "optimal"
    scale = float(oracle.evaluate(optimum.rounded()).scale)
    assert solution.objective == pytest.approx(float(optimum.objective), rel=0, abs=2e-8 * scale)


@given(seeds, kernels, st.sampled_from(["svc", "svr", "nu-svc", "nu-svr", "one-class"]))
@fewer_examples
def test_an_integer_weight_repeats_a_row(seed, kernel, machine):
    X, y = blobs(20, seed=seed)
    counts = np.resize([1, 1, 0, 2, 3], 20)
    state = {
        "svc": lambda X, y, **rest: qpsvm.Problem(X, y, squared=True, intercept=False, **rest),
        "svr": qpsvm.RegressionProblem,
        "nu-svc": lambda X, y, **rest: qpsvm.NuProblem(X, y, nu=0.8, **rest),
        "nu-svr": qpsvm.NuRegressionProblem,
        "one-class": lambda X, y, **rest: qpsvm.OneClassProblem(X + 3, **rest),
    }[machine]
    weighted = qpsvm.solve(state(X, y, kernel=kernel, sample_weight=counts))
    repeated = qpsvm.solve(state(X.repeat(counts, axis=0), y.repeat(counts), kernel=kernel))
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-7)


@given(seeds, kernels, st.integers(-26, 26), st.integers(0, 16))
@fewer_examples
def test_regression_follows_the_unit_and_origin_of_its_targets(seed, kernel, power, shift):
    X, y = blobs(20, seed=seed)
    y, unit = np.round((y + X[:, 0]) * 1024) / 1024, 2.0**power  # so that the change is exact
    plain = qpsvm.RegressionProblem(X, y, kernel=kernel)
    moved = plain.replace(y=unit * (y + 2.0**shift), C=unit, epsilon=unit * plain.epsilon)
    assert qpsvm.solve(moved).objective / unit**2 == pytest.approx(
        qpsvm.solve(plain).objective, rel=2e-8
    )


@given(seeds, kernels, st.floats(0.7, 0.95))
@fewer_examples
def test_a_nu_machine_is_the_c_machine_that_its_rho_or_epsilon_names(seed, kernel, nu):
    X, y = blobs(20, seed=seed, apart=1.0)
    by_nu = qpsvm.solve(qpsvm.NuProblem(X, y, nu=nu, kernel=kernel))
    by_c = qpsvm.solve(qpsvm.Problem(X, y, C=1 / by_nu.rho, kernel=kernel))
    assert by_c.objective * by_nu.rho**2 == pytest.approx(
        by_nu.objective + nu * len(y) * by_nu.rho, rel=1e-7
    )

    by_nu = qpsvm.solve(qpsvm.NuRegressionProblem(X[:, 1:], X[:, 0], nu=nu, kernel=kernel))
    tube = qpsvm.RegressionProblem(X[:, 1:], X[:, 0], epsilon=by_nu.epsilon, kernel=kernel)
    assert qpsvm.solve(tube).objective + nu * len(y) * by_nu.epsilon == pytest.approx(
        by_nu.objective, rel=2e-8
    )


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


@pytest.mark.parametrize(
    ("seed", "machine", "solver"),
    [
        (341, "nu-svr", "auto"),  # α and α* both positive, so that their difference rounds
        (3008, "nu-svr", "smo"),  # α and α* must move together
        (590, "one-class", "auto"),  # w = 0 on rows of zeros
        (772, "svc-squared-no-intercept", "auto"),  # wide, and far from the origin
    ],
)
def test_rare_traps_end_well(seed, machine, solver):
    (result,) = trial(seed, [(solver, "auto")], machine)
    assert not (result.fault or result.miss), str(result)
