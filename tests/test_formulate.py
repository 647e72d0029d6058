import cvxpy as cp
import numpy as np
import pytest
from scipy import io, sparse

import qpsvm
from tests.helpers import every_machine, four_points, machine


@every_machine
@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.5)])
def test_every_formulation_leads_back_to_the_optimum(name, form, kernel):
    problem = machine(name, 15, kernel=kernel, sample_weight=np.arange(15) % 3)
    qp, optimum = qpsvm.formulate(problem, form=form), qpsvm.solve(problem).objective
    assert qp.cvxpy.solve("CLARABEL") == pytest.approx(optimum, rel=1e-6)
    P, q, G, h, A, b, names = qp.matrices
    x = cp.Variable(len(names))
    constraints = [G @ x <= h] + ([A @ x == b] if len(b) else [])
    objective = cp.Minimize(cp.quad_form(x, cp.psd_wrap(P)) / 2 + q @ x)
    least = cp.Problem(objective, constraints).solve("CLARABEL")
    assert least == pytest.approx(optimum if form == "primal" else -optimum, rel=1e-6)
    for point in (qp.recover(), qp.recover(x.value, constraints[0].dual_value)):
        assert qpsvm.certify(problem, point.alpha, point.b, w=point.w).passes(1e-4)


def test_regression_is_written_with_the_textbooks_variables():
    problem = qpsvm.NuRegressionProblem([[1.0], [2.0]], [3.0, 5.0], C=2, nu=0.25)
    primal, dual = (qpsvm.formulate(problem, form=form) for form in ("primal", "dual"))
    assert primal.matrices.variables == [
        "w[0]",
        "b",
        "epsilon",
        "xi[0]",
        "xi*[0]",
        "xi[1]",
        "xi*[1]",
    ]
    assert r"- 2 w_{1} - b + \varepsilon + \xi^*_{1} \ge -5" in primal.to_latex()
    assert r"\alpha_{0} + \alpha^*_{0} + \alpha_{1} + \alpha^*_{1} = 1" in dual.to_latex()


@pytest.mark.parametrize(
    ("name", "form", "rows", "present", "absent"),
    [
        ("squared", "primal", 2, r"2 \xi_{1}^2", r"\ge 0"),
        ("squared", "dual", 30, r"\frac{\alpha_i^2}{4 C_i}", r"\le C_i"),
        ("no intercept", "dual", 30, r"\le C_i", "= 0"),
        ("svr, no intercept", "primal", 30, r"\le \varepsilon + \xi^*_i", "+ b"),
        ("nu-svc", "primal", 2, r"- 1.4 \rho", "+ -"),
        ("nu-svr", "dual", 30, r"= \nu \sum_i C_i", r"\varepsilon"),
        ("one-class", "dual", 30, r"\sum_i \alpha_i = \nu W", "y_i"),
    ],
)
def test_the_latex_is_the_machines_own(name, form, rows, present, absent):
    text = qpsvm.formulate(machine(name, rows), form=form).to_latex()
    assert present in text
    assert absent not in text


@every_machine
@pytest.mark.parametrize("form", ["primal", "dual"])
def test_highs_solves_the_saved_qp(name, form, tmp_path):
    highs = pytest.importorskip("highspy").Highs()
    problem = machine(name, 8)
    qp, optimum = qpsvm.formulate(problem, form=form), qpsvm.solve(problem)
    qp.save(tmp_path / "svm.qps")
    highs.silent()
    highs.setOptionValue("qp_iteration_limit", 10_000)
    highs.readModel(str((tmp_path / "svm.qps").rename(tmp_path / "svm.mps")))
    highs.run()
    least = optimum.objective if form == "primal" else -optimum.objective
    assert highs.getObjectiveValue() == pytest.approx(least, rel=1e-5)
    assert qp.recover(highs.getSolution().col_value).w == pytest.approx(optimum.w, abs=1e-3)


def test_a_large_sparse_primal_is_saved_for_matlab(tmp_path):
    n = 20_000
    X = sparse.csr_array((np.ones(n), np.arange(n) % 100, np.arange(n + 1)))
    qp = qpsvm.formulate(qpsvm.Problem(X, np.arange(n) % 2), form="primal")
    qp.save(tmp_path / "svm.mat")
    saved = io.loadmat(tmp_path / "svm.mat")
    assert (saved["G"].shape, saved["G"].nnz) == ((2 * n, n + 101), 4 * n)
    assert (saved["G"] != qp.sparse_matrices.G).nnz == 0
    assert (saved["q"].sum(), saved["P"].sum(), saved["variables"][100].strip()) == (n, 100, "b")
    with pytest.raises(ValueError, match=r"\.mps or \.mat"):
        qp.save(tmp_path / "svm.txt")


@pytest.mark.parametrize("name", ["svc", "no intercept", "svr", "nu-svc", "nu-svr", "one-class"])
@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("kernel", [qpsvm.Linear(), qpsvm.RBF(0.5)])
def test_with_no_added_constraint_it_predicts_as_the_optimum(name, form, kernel):
    problem = machine(name, 14, kernel=kernel)  # with 15 rows, nu-svr has a range of b
    extended, new = qpsvm.formulate(problem, form=form).solve_with(), problem.X + 0.3
    expected = qpsvm.solve(problem).decision_function(new)
    assert extended.decision_function(new) == pytest.approx(expected, abs=2e-3)


def test_an_added_constraint_holds_and_is_said_not_to_be_certified():
    problem = qpsvm.Problem([[0, 2], [2, 0]], ["no", "yes"], C=np.inf)
    qp = qpsvm.formulate(problem, form="primal")
    w = qp.cvxpy.var_dict["w"]
    extended = qp.solve_with(w >= 0)
    assert [*extended.w, extended.b] == pytest.approx([1, 0, -1], abs=1e-6)
    assert extended.predict([[1.5, 9]]).tolist() == ["yes"]
    assert "certificate does not cover" in repr(extended)
    with pytest.raises(qpsvm.QPSVMError, match="infeasible"):
        qp.solve_with(w == 0)


def test_a_constraint_on_another_formulations_variable_is_refused():
    import cvxpy as cp

    qp, other = (qpsvm.formulate(four_points(C=C), form="primal") for C in (1, 10))
    own, foreign = qp.cvxpy.var_dict["w"], other.cvxpy.var_dict["w"]
    for constraint in (foreign >= 0, own + foreign >= 0, cp.Variable(2, name="w") >= 0):
        with pytest.raises(ValueError, match="variable w that is not this formulation's"):
            qp.solve_with(constraint)
    bound = cp.Variable()
    assert abs(qp.solve_with(bound <= 0.1, cp.abs(own) <= bound).w).max() == pytest.approx(0.1)


def test_a_bound_on_alpha_gives_the_machine_with_that_cost():
    qp = qpsvm.formulate(qpsvm.Problem([[1], [-1]], [1, -1], C=2))
    result = qp.solve_with(qp.cvxpy.var_dict["alpha"] <= 0.25)
    # At C = 1/4, w = 1/2 leaves slacks that sum to 1.
    assert (result.objective, *result.w) == pytest.approx((0.375, 0.5))


def test_a_robust_machine_has_its_own_objective_and_the_backends_status():
    import cvxpy as cp

    problem = qpsvm.Problem([[1], [-1]], [1, -1], C=10)
    qp = qpsvm.formulate(problem, form="primal")
    w, b, xi = (qp.cvxpy.var_dict[name] for name in ("w", "b", "xi"))
    # Each row may move by 0.9, so a margin of w / 10 is left. P = w²/2 + 20(1 - w/10).
    result = qp.solve_with(cp.multiply(problem.y, problem.X @ w + b) >= 1 - xi + 0.9 * cp.norm(w))
    assert (result.status, result.objective) == ("optimal", pytest.approx(18))


def test_a_hard_margin_that_constraints_widen_keeps_its_own_objective():
    qp = qpsvm.formulate(qpsvm.Problem([[1], [-1]], [1, -1], C=np.inf), form="primal")
    assert qp.solve_with(qp.cvxpy.var_dict["w"] >= 3).objective == pytest.approx(4.5)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_solve_with_takes_a_tolerance_and_options():
    qp = qpsvm.formulate(four_points(C=10), form="primal")
    loose, tight = (abs(qp.solve_with(tol=tol).objective - 1) for tol in (1e-2, 1e-11))
    assert tight < 1e-9 < 1e-6 < loose
    with pytest.raises(qpsvm.QPSVMError, match="user_limit"):
        qp.solve_with(options={"max_iter": 1})


@pytest.mark.parametrize("C", [0.5, np.inf])
@pytest.mark.parametrize("form", ["primal", "dual"])
def test_the_textbooks_classifier_is_the_general_machine_with_nothing_added(form, C, monkeypatch):
    problem = qpsvm.Problem([[0, 0], [2, 2], [2, 0], [3, 0]], [-1, -1, 1, 1], C=C)
    assert problem.dual.is_plain_classifier
    assert not problem.replace(squared=True, C=1).dual.is_plain_classifier
    answers = []
    for is_plain in (True, False):
        monkeypatch.setattr(type(problem.dual), "is_plain_classifier", is_plain)
        qp = qpsvm.formulate(problem, form=form)
        qp.cvxpy.solve(solver="CLARABEL")
        answers.append([qp.cvxpy.value, *qp.recover().w])
    assert answers[0] == pytest.approx(answers[1], abs=1e-9)
    assert answers[0][0] == pytest.approx(qpsvm.solve(problem).objective, rel=1e-6)
