"""Each part of "auto" does its work unaided, within a count of iterations that it needs it for."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import qpsvm
from qpsvm.solvers.auto import stages_for
from qpsvm.solvers.interior_point import screening
from qpsvm.solvers.kernel_cache import with_kernel_cache
from qpsvm.solvers.linear.coordinate import coordinate_ascent
from qpsvm.solvers.linear.driver import solve_linear
from qpsvm.solvers.presolve import presolve
from qpsvm.solvers.run import Run
from tests.helpers import blobs


def test_the_manual_has_the_table_of_stages():
    manual = (Path(__file__).parents[2] / "docs" / "solvers.md").read_text(encoding="utf-8")
    table = manual.split('## What `"auto"` does')[1].split("\n\n")[2].splitlines()[2:]
    shapes = [
        (500, 5, None),
        (501, 5, qpsvm.RBF(1)),
        (2000, 50, None),
        (501, 1001, None),
    ]
    for line, (n, d, kernel) in zip(table, shapes, strict=True):
        dual = qpsvm.Problem(*blobs(n, d), kernel=kernel).dual
        assert re.findall(r"`(.+?)`", line) == stages_for(dual, Run())


def test_conjugate_gradients_cut_the_passes_of_coordinate_ascent():
    X, y = blobs(200, 600, apart=0.02)
    solution = qpsvm.solve(
        qpsvm.Problem(X / np.arange(1, 601), y, C=1e4), "coordinate", polish=False
    )
    assert solution.stats.iterations <= 6500 * 200  # without them, 10,000 passes are not enough


def test_mehrotras_correction_saves_steps():
    problems = [qpsvm.Problem(*blobs(400, 10, seed), C=100) for seed in range(5)]
    solutions = [qpsvm.solve(problem, "interior-point", polish=False) for problem in problems]
    assert sum(solution.stats.iterations for solution in solutions) <= 110  # and 150 without


def test_screening_takes_back_the_rows_that_it_held_wrongly(monkeypatch):
    problem, run, sizes = qpsvm.Problem(*blobs(6000, 10, apart=0.8)), Run(), []
    rough = coordinate_ascent(problem.dual, Run(max_iter=6000), None, lambda *_: True)  # one pass
    solve_part = screening._solve_part
    monkeypatch.setattr(screening, "solve_low_rank", None)
    monkeypatch.setattr(screening, "_NEAREST_SHARE", 0.002)
    monkeypatch.setattr(
        screening,
        "_solve_part",
        lambda *given: (sizes.append(len(given[2])), solve_part(*given))[1],
    )
    answer = screening.solve_near_margin(problem.dual, rough, run)
    assert qpsvm.certify(problem, answer.alpha, answer.b, w=answer.w).passes()
    assert len(sizes) > 1
    assert max(sizes) < 600


def test_on_noisy_data_screening_gives_way_after_its_first_passes():
    problem, run = qpsvm.Problem(*blobs(6000, 60, apart=0.03)), Run()
    answer = solve_linear(problem.dual, run, None)
    assert qpsvm.certify(problem, answer.alpha, answer.b, w=answer.w).passes()
    assert run.iterations < 8 * 6000


def test_a_thin_factor_finishes_where_too_many_variables_are_free_for_newton(monkeypatch):
    monkeypatch.setattr("qpsvm.solvers.stages.factoring_work", lambda *_: np.inf)
    X, y = blobs(1500, 2, apart=0.3)
    problem = qpsvm.Problem(X, y, C=1e4, kernel=qpsvm.RBF(0.05), squared=True, intercept=False)
    solution = qpsvm.solve(problem)
    assert solution.stats.solver == "smo+interior-point"
    assert solution.stats.iterations < 150 * 1500


def test_sparse_text_beside_one_column_of_prices_is_certified():
    rng = np.random.default_rng(0)
    words = sparse.random_array((600, 3000), density=0.01, random_state=rng) / 3
    X = sparse.hstack([words, np.exp(rng.normal(10, 1, (600, 1)))]).tocsr()
    problem = qpsvm.Problem(X, words @ rng.normal(size=3000) > 0, intercept=False)
    assert qpsvm.solve(problem).status == "optimal"


def test_a_very_heavy_row_is_not_merged_with_its_light_twin():
    X, y = blobs(40)
    X, y, weights = X[[*range(40), 0, 0]], np.r_[y, 1, -1], np.r_[np.ones(40), 1e12, 1e12]
    assert presolve(qpsvm.Problem(X, y, sample_weight=weights)).dual.n_rows == 42
    assert presolve(qpsvm.Problem(X, y)).dual.n_rows == 41


def test_other_costs_and_folds_share_one_cache():
    X, y = blobs(300)
    values = []

    def kernel(A, B):
        values.append(len(A) * len(B))
        return qpsvm.RBF(0.5)(A, B)

    data = with_kernel_cache(qpsvm.Problem(X, y, kernel=kernel).data, Run(), 300)
    problem = qpsvm.Problem(data, y)
    others = [problem.replace(C=3), problem.subset(np.arange(200))]
    for other in others:
        other.check_kernel()
    values.clear()
    assert [qpsvm.solve(other).status for other in others] == ["optimal"] * 2
    assert sum(values) <= 2 * 128 * 300  # only the diagonal


@pytest.mark.parametrize(
    ("kernel", "advice"),
    [(qpsvm.RBF(1), "a larger gamma"), (qpsvm.Linear(), "a kernel such as RBF")],
)
def test_a_trivial_solutions_advice_suits_the_kernel(kernel, advice):
    with pytest.raises(qpsvm.TrivialSolutionError, match=f"se {advice}\\.$"):
        qpsvm.solve(qpsvm.NuProblem([[0], [0], [1], [1]], [0, 1, 0, 1], kernel=kernel))
