"""Constraints, the ℓ1 penalty and custom terms, against closed forms and CVXPY's own statement."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import qpsvm
from experiments.robustness import general
from qpsvm import CustomProblem, Problem, Terms, ValueConstraint, WeightConstraint
from qpsvm.certificate.general import general_imbalance
from tests.helpers import BACKENDS, blobs, every_solver, may_be_uncertified

X, Y = blobs(24)
X = X * [1, -1, 0.3]
RBF, NEW = qpsvm.RBF(0.5), blobs(5, seed=1)[0]
PAIRS = np.diff(np.eye(24), axis=0) * np.sign(np.diff(X[:, 0]))[:, None]
SIGNS = WeightConstraint(np.eye(3), low=0)
VALUES = ValueConstraint(NEW[:3], [[1, -1, 0], [0, 0, 2]], low=[0.3, -np.inf], high=[0.3, -3])
CASES = {
    "signs": lambda: Problem(X, Y, constraints=[SIGNS], sample_weight=np.arange(24) % 3),
    "values": lambda: Problem(X, Y, kernel=RBF, constraints=[VALUES]),
    "l1": lambda: Problem(X, Y, C=0.3, l1_ratio=1),
    "net": lambda: qpsvm.RegressionProblem(X, Y + 5, huber=0.5, l1_ratio=0.5, constraints=[VALUES]),
    "ranking": lambda: CustomProblem(X, [Terms(PAIRS, 1.0, cost=2)], kernel=RBF, intercept=False),
}
every_case = pytest.mark.parametrize("name", CASES)


def by_cvxpy(name):
    """Return the optimum and f on NEW, from a statement that shares nothing with the package."""
    points = np.vstack([X, NEW])
    features = np.linalg.cholesky(RBF(points)) if name in ("values", "ranking") else points
    w, b = cp.Variable(features.shape[1]), 0 if name == "ranking" else cp.Variable()
    f, new, half_square = features[:24] @ w + b, features[24:] @ w + b, cp.sum_squares(w) / 2
    hinges, values = cp.pos(1 - cp.multiply(Y, f)), [new[0] - new[1] == 0.3, 2 * new[2] <= -3]
    huber = cp.sum(cp.huber(cp.pos(cp.abs(Y + 5 - f) - 0.1), 0.5))
    objective, constraints = {
        "signs": (half_square + (np.arange(24) % 3) @ hinges, [w >= 0]),
        "values": (half_square + cp.sum(hinges), values),
        "l1": (cp.norm1(w) + 0.3 * cp.sum(hinges), []),
        "net": ((cp.norm1(w) + half_square) / 2 + huber, values),
        "ranking": (half_square + 2 * cp.sum(cp.pos(1 - PAIRS @ f)), []),
    }[name]
    return cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL"), new.value


@every_case
@every_solver
def test_every_solver_reaches_the_optimum(name, solver, form):
    problem, (least, values) = CASES[name](), by_cvxpy(name)
    if solver == "smo" and problem.l1_ratio:
        with pytest.raises(ValueError, match='"auto", "interior-point" and any CVXPY backend can'):
            qpsvm.solve(problem, solver)
        return
    solution = qpsvm.solve(problem, solver, form=form)
    assert solution.objective == pytest.approx(least, rel=1e-7)
    assert solution.decision_function(NEW) == pytest.approx(values, abs=1e-3)
    assert solution.raw.certificate.worst < 0.05 or solution.raw.status.endswith("_limit")


@every_case
def test_it_goes_through_the_rest_of_the_product(name, tmp_path):
    solution = pickle.loads(pickle.dumps(qpsvm.solve(CASES[name]())))
    problem, f = solution.problem, solution.decision_function(NEW)
    answer = {"b": solution.b, "w": solution.w, "multipliers": solution.multipliers}
    assert qpsvm.certify(problem, solution.alpha, **answer).passes()
    assert not qpsvm.certify(problem, 0.99 * solution.alpha, **answer).passes(1e-5)
    for report in (qpsvm.explain(solution), qpsvm.explain(problem, solution.alpha, **answer)):
        assert report.verdict == "optimal" and report.to_frame().violation.max() < 1e-6
        assert report.decision_function(NEW) == pytest.approx(f)
        assert ("binds" in str(report)) == bool(problem.constraints)
    for form in ("primal", "dual"):
        qp = qpsvm.formulate(problem, form=form)
        assert qp.cvxpy.solve("CLARABEL") == pytest.approx(solution.objective, rel=1e-6)
        point = qp.recover()
        assert qpsvm.certify(problem, point.alpha, point.b, w=point.w).passes(1e-4)
        P, q, G, h, A, b, _ = qp.matrices
        x = cp.Variable(len(q))
        objective = cp.Minimize(cp.quad_form(x, cp.psd_wrap(P)) / 2 + q @ x)
        least = cp.Problem(objective, [G @ x <= h, *([A @ x == b] if len(b) else [])]).solve(
            "CLARABEL"
        )
        assert abs(least) == pytest.approx(solution.objective, rel=1e-6)
        assert qp.to_latex().isascii()
    rows = qpsvm.compare(problem, solvers=["auto", "clarabel", "svc"], time_limit=None).rows
    assert [row["status"] for row in rows] == ["optimal"] * 3 + ["unsupported"]
    qpsvm.save(solution, tmp_path / "model.json")
    assert qpsvm.load(tmp_path / "model.json").decision_function(NEW) == pytest.approx(f)
    with pytest.raises(ValueError, match="LIBSVM has no model with"):
        qpsvm.save(solution, tmp_path / "model", format="libsvm")
    assert qpsvm.solve(problem, warm_start=solution).objective == pytest.approx(solution.objective)
    assert "optimal" in solution._repr_html_()


@pytest.mark.parametrize("call", [qpsvm.solve_exact, qpsvm.trace, qpsvm.solution_path])
def test_what_cannot_take_constraints_does_not_ignore_them(call):
    with pytest.raises(ValueError, match="takes no problem with constraints"):
        call(CASES["signs"]())


def test_a_multiplier_is_the_price_of_its_bound():
    def solve(high):
        return qpsvm.solve(
            Problem([[-1], [1]], [0, 1], constraints=WeightConstraint([1], high=high))
        )

    # P = w²/2 + 2(1 - w) up to w = 1, so its slope is w - 2.
    assert solve(0.5).objective == pytest.approx(1.125)
    assert solve(0.5).multipliers[0] == pytest.approx([-1.5])
    assert solve(3).multipliers[0].tolist() == [0]
    assert "No constraint binds" in str(qpsvm.explain(solve(3)))


def test_a_model_that_ignores_its_constraint_fails_and_proves_no_bound():
    free, problem = qpsvm.solve(Problem(X, Y)), Problem(X, Y, constraints=[SIGNS])
    figures = qpsvm.certify(problem, free.alpha, free.b, multipliers=[np.zeros(3)])
    assert abs(figures.gap) < 1e-8 < 0.1 < figures.residuals["primal_feasibility"]
    assert "missed" in str(qpsvm.explain(problem, w=free.w, b=free.b))
    assert np.isinf(qpsvm.solve(problem).decision_bounds(NEW)).all()


def test_the_elastic_nets_bounds_hold_the_optimum():
    problem = Problem(X, Y, l1_ratio=0.9)
    best = qpsvm.solve(problem)
    rough = qpsvm.solve(problem, lambda _: (0.999 * best.alpha, None), polish=False, tol=0.5)
    low, high = rough.decision_bounds(NEW)
    assert (low < best.decision_function(NEW)).all() and (best.decision_function(NEW) < high).all()
    assert np.isfinite(high - low).all()


@pytest.mark.parametrize("kernel", [qpsvm.Linear(), RBF])
def test_constraints_that_clash_are_refused_with_a_witness(kernel):
    A = np.array([[1, -1, 0], [0, 1, -1], [1, 0, -1]])  # the third row is the sum of the others
    clash = ValueConstraint(NEW[:3], A, low=[1, 1, -9], high=[9, 9, 1.5])
    with pytest.raises(qpsvm.InfeasibleError, match="rows 0, 1 and 2 of constraint 0") as caught:
        qpsvm.solve(Problem(X, Y, kernel=kernel, constraints=[clash]))
    assert pickle.loads(pickle.dumps(caught.value)).witness[0] == pytest.approx(
        [1 / 3, 1 / 3, -1 / 3]
    )


def test_a_hard_margin_and_a_constraint_may_clash():
    with pytest.raises(qpsvm.InfeasibleError) as caught:
        qpsvm.solve(
            Problem([[0], [1]], [1, -1], C=np.inf, constraints=WeightConstraint([1], low=0))
        )
    assert caught.value.row_witness == pytest.approx([1 / 3, -1 / 3])


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (lambda: WeightConstraint([[1, 2]], low=1, high=0), "no number lies between"),
        (lambda: WeightConstraint([[1, np.nan]], low=0), "A has NaN at row 0, column 1"),
        (lambda: WeightConstraint([[1, 2]], low=np.nan), "low has NaN"),
        (lambda: WeightConstraint([[1, 2]], low=[0, 0]), "one for each of 1 rows"),
        (lambda: ValueConstraint(NEW, [[1, 2]], low=0), "a column for each of 5 points"),
        (lambda: Problem(X[:, :2], Y, constraints=[SIGNS]), "each of 2 features, not 3"),
        (lambda: Problem(X[:, :2], Y, constraints=[VALUES]), "X's 2 columns, not 3"),
        (lambda: Problem(X, Y, constraints=["w >= 0"]), "a list of WeightConstraint"),
        (lambda: Problem(X, Y, kernel=RBF, constraints=[SIGNS]), "no explicit features"),
        (lambda: Problem(X, Y, kernel=RBF, l1_ratio=0.5), "no explicit features"),
        (lambda: Problem(X, Y, l1_ratio=2), "from 0 to 1"),
        (
            lambda: Problem(RBF(X), Y, kernel=qpsvm.Precomputed(), constraints=[VALUES]),
            "precomputed",
        ),
        (lambda: CustomProblem(X, []), "at least one term"),
        (lambda: CustomProblem(X[:5], [Terms(PAIRS, 1)]), "X's 5 rows, not 24"),
        (lambda: Terms(PAIRS, 1, cost=-1), "cost is negative"),
        (lambda: qpsvm.certify(CASES["signs"](), np.zeros(24)), "as many multipliers"),
        (lambda: qpsvm.certify(CASES["l1"](), np.zeros(24)), "give w too"),
        (lambda: qpsvm.SVC(constraints=[VALUES]).fit(X, np.arange(24) % 3), "choose two classes"),
    ],
)
def test_bad_input_is_named(state, words):
    with pytest.raises(ValueError, match=words):
        state()


def test_points_are_matched_by_name_and_need_not_be_numbers():
    table = pd.DataFrame(X, columns=list("abc"))
    anchor = ValueConstraint(pd.DataFrame(NEW[:1, ::-1], columns=list("cba")), low=7, high=7)
    assert qpsvm.solve(Problem(table, Y, constraints=[anchor])).decision_function(
        NEW[:1]
    ) == pytest.approx([7])

    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A], float)

    words, anchor = ["ab", "bc", "xy", "yz"], ValueConstraint(["q"], low=3)
    solution = qpsvm.solve(
        Problem(words, [1, 1, 0, 0], kernel=shared_letters, constraints=[anchor])
    )
    assert solution.decision_function(["q"]) == pytest.approx([3])


@pytest.mark.parametrize("loss", [{}, {"squared": True}, {"huber": 0.5}])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_zeros_of_wide_rows_are_exact(loss, store):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(40, 600)) * (rng.random((40, 600)) < 0.2)
    problem = Problem(store(wide), np.arange(40) % 2, l1_ratio=1, **loss)
    solution = qpsvm.solve(problem, polish=False)
    assert solution.stats.solver == ("newton" if loss else "interior-point")
    has_room = abs(solution.coef @ wide) < 1 - 1e-6
    assert has_room.sum() > 550 and not solution.w[has_room].any()


def test_a_ranking_computes_no_kernel_value_once_for_each_pair():
    rng, counts = np.random.default_rng(0), []

    def kernel(A, B):
        counts.append(len(A) * len(B))
        return RBF(A, B)

    points, (first, second) = rng.normal(size=(80, 2)), np.triu_indices(80, 1)
    eye = sparse.eye_array(80, format="csr")
    A = sparse.diags_array(np.sign(points[first, 0] - points[second, 0])) @ (
        eye[first] - eye[second]
    )
    solution = qpsvm.solve(
        CustomProblem(points, [Terms(A, 1.0, cost=0.1)], kernel=kernel, intercept=False)
    )
    assert solution.stats.decomposed and max(counts) <= 80**2
    assert sum(counts) < len(first) ** 2 / 50


@pytest.mark.parametrize("solver", ["smo", "coordinate"])
def test_a_first_order_solver_reaches_it_with_no_polish(solver):
    rows, y = blobs(700, 5)
    z = rows[:, 0] > 0
    fair = ValueConstraint(rows, (z - z.mean()) / 700, low=-0.01, high=0.01)
    problem = Problem(rows, y, C=0.1, kernel=RBF if solver == "smo" else None, constraints=[fair])
    solution = qpsvm.solve(problem, solver, polish=False, tol=1e-6)
    assert np.mean((z - z.mean()) * solution.decision_function(rows)) == pytest.approx(
        0.01, abs=1e-6
    )


def test_a_sweep_follows_the_weights_as_they_enter():
    problem = CASES["l1"]()
    frame = qpsvm.sweep(problem, C=[0.01, 0.3, 100], cv=2).to_frame()
    assert frame.status.eq("optimal").all()
    assert frame.nonzero[frame.C == 0.01].max() == 0 < frame.nonzero[frame.C == 100].min()
    lines = qpsvm.plot.weight_path(problem, [0.01, 0.3, 100]).get_lines()
    w = qpsvm.solve(problem.replace(C=100)).w
    assert sorted(line.get_ydata()[-1] for line in lines) == pytest.approx(sorted(w[w != 0]))
    assert qpsvm.sweep(CASES["values"](), C=[1], cv="loo").to_frame().status.eq("optimal").all()


@pytest.mark.parametrize("name", ["values", "l1"])
def test_an_estimator_solves_the_same_problem(name, tmp_path):
    problem = CASES[name]()
    given = {"C": problem.C, "l1_ratio": problem.l1_ratio, "constraints": problem.constraints}
    svc = (
        qpsvm.SVC(kernel=problem.kernel, probability=True, warm_start=True, **given)
        .fit(X, Y)
        .fit(X, Y)
    )
    qpsvm.save(svc, tmp_path / "model.json")
    for model in (svc, qpsvm.load(tmp_path / "model.json")):
        assert model.decision_function(NEW) == pytest.approx(by_cvxpy(name)[1], abs=1e-3)


@may_be_uncertified
@pytest.mark.parametrize("seed", range(39))
def test_the_sweep_finds_no_fault(seed):
    (result,) = general.trial(seed, [("auto", "auto")], general.MACHINES[seed % 9])
    assert not result.fault, result
    assert not result.miss or result.kind in ("hardly depends on b", *general.DIFFERENCES), result


def test_the_sweeps_judge_catches_a_wrong_answer():
    _, problem = general.make(2, "svr", medium=False)
    loosened = qpsvm.solve(problem.replace(C=problem.C * 1.01))
    assert general.outcome_of(general.Statement(problem), loosened, False)[0] == "false optimal"


@pytest.mark.parametrize("case", ["loose bound", "tiny column", "weight of a tiny column"])
def test_nothing_excuses_a_model_that_ignores_a_constraint(case):
    rows, y = np.array([[-1.0, -1], [1, 1], [-2, -1], [2, 1]]), np.array([-1, 1, -1, 1])
    free, constraints = Problem(rows * [1e-9, 1], y), [WeightConstraint([1, 1], high=0)]
    if case == "loose bound":
        free = CustomProblem(rows, [Terms(np.diag(y), 1)])
        constraints.append(ValueConstraint(rows, low=-1e9, high=1e9))
    elif case == "weight of a tiny column":
        constraints = [WeightConstraint([1, 0], low=2)]
    ignoring, problem = qpsvm.solve(free), free.replace(constraints=constraints)
    zeros = [np.zeros(constraint.A.shape[0]) for constraint in constraints]
    assert not qpsvm.certify(problem, ignoring.alpha, multipliers=zeros).passes(1e-2)
    assert qpsvm.solve(problem).objective > ignoring.objective + 0.2


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_an_optimum_of_zero_is_certified(l1_ratio):
    given = {"epsilon": 1, "l1_ratio": l1_ratio, "constraints": WeightConstraint([1], low=0)}
    assert (
        qpsvm.solve(qpsvm.RegressionProblem([[0], [1], [2]], [0, 0.1, 0.2], **given)).objective == 0
    )


def test_an_alpha_beyond_the_l1_duals_bound_proves_no_more_than_the_optimum():
    # P = |w| + 2·10·(1 - w)₊ is least at w = 1. With α = 5, v is 10 where at most 1 is allowed.
    figures = qpsvm.certify(Problem([[-1], [1]], [-1, 1], C=10, l1_ratio=1), [5, 5], 0, w=[1])
    assert figures.primal == 1 and figures.dual == pytest.approx(1) and not figures.passes(0.5)


@pytest.mark.parametrize("l1_ratio", [0, 1e-12])
def test_a_tiny_gap_does_not_excuse_the_wrong_w_under_constraints(l1_ratio):
    loose = WeightConstraint(np.eye(3), low=-9)
    best = qpsvm.solve(Problem(X, Y, C=1e-11))
    problem = best.problem.replace(constraints=[loose], l1_ratio=l1_ratio)
    figures = qpsvm.certify(problem, best.alpha, w=-best.w, multipliers=[np.zeros(3)])
    assert figures.gap < 1e-8 and figures.residuals["stationarity"] > 0.1


def test_the_rounding_of_a_general_problems_equality_is_counted():
    # Far from the origin, an α that misses Σ βe = 0 by two roundings lifts D above the optimum.
    far = Problem([[1e12], [1e12 + 2]], [-1, 1], constraints=WeightConstraint([1], low=-9))
    figures = qpsvm.certify(far, [0.5 + 2**-52, 0.5], w=[1], multipliers=[[0]])
    assert figures.dual - figures.rounding * figures.primal <= 0.5 < figures.dual - 1e-4


def test_the_bound_on_restoring_a_general_problems_equality():
    form = Problem(
        [[0], [1], [2]], [-1, 1, 1], constraints=WeightConstraint([1], low=-9)
    ).with_all_terms
    imbalance, changes = general_imbalance(form, np.array([0.5, 0.25, 0.375, 0]))
    needed = np.array([0, 0.05, 0.075, 0])  # scales the heavier side by 4/5
    assert (changes >= needed).all() and imbalance.mass >= needed.sum()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_backend_takes_a_dual_in_which_nothing_depends_on_b(backend):
    ranking = CASES["ranking"]().replace(intercept=True)
    solution = qpsvm.solve(ranking, backend, form="dual")
    assert solution.objective == pytest.approx(by_cvxpy("ranking")[0], rel=1e-7)
