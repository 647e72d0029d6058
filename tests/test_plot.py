import io
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from pandas import DataFrame
from sklearn import svm

import qpsvm
from qpsvm import plot
from tests.helpers import blobs, four_points, machine

PROBLEM = qpsvm.Problem(blobs(30, 2)[0], np.resize(["$a", "_b$"], 30))


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(io.BytesIO())  # drawing is where bad text fails
    pyplot.close("all")


def drawn(ax, label):
    (artist,) = [
        item for item in (*ax.lines, *ax.collections) if item.get_label().startswith(label)
    ]
    return artist


def test_the_boundary_marks_support_vectors_and_slacks_end_on_their_margins(ax):
    solution = qpsvm.solve(PROBLEM)
    assert plot.boundary(solution, ax=ax) is ax
    assert np.array_equal(drawn(ax, "free").get_offsets(), PROBLEM.X[solution.free])
    ends = np.array(drawn(ax, "slack").get_segments())[:, 1]
    assert solution.decision_function(ends) == pytest.approx(PROBLEM.y[solution.bounded])


def test_the_projection_puts_the_threshold_at_minus_b_over_the_norm(ax):
    plot.projection(qpsvm.solve(four_points()), ax=ax)
    assert drawn(ax, "threshold").get_xdata()[0] == pytest.approx(0.5**0.5)


def test_hulls_show_their_closest_points(ax):
    plot.hulls(four_points(), ax=ax)
    assert drawn(ax, "closest").get_xydata() == pytest.approx(np.array([[1, 1], [2, 0]]))


def test_hulls_that_meet_show_a_common_point(ax):
    plot.hulls(qpsvm.Problem([[0, 0], [2, 2], [0, 2], [2, 0]], [0, 0, 1, 1]), ax=ax)
    assert drawn(ax, "in both").get_xydata() == pytest.approx(np.array([[1, 1]]))


def test_curves_show_the_solvers_numbers(ax):
    steps = qpsvm.trace(PROBLEM, "interior-point")
    assert drawn(plot.convergence(steps, ax=ax), "interior").get_ydata()[0] == steps.gap[0]
    row = drawn(plot.alpha_path(four_points(), [10, 100]), "row 2")
    assert row.get_ydata() == pytest.approx([1, 1])
    spectrum = drawn(plot.spectrum(PROBLEM), "x·z").get_offsets()[:, 1]
    assert spectrum.tolist() == pytest.approx(np.linalg.svd(PROBLEM.X)[1] ** 2)


@pytest.mark.parametrize("name", ["svr", "squared svr", "nu-svr"])
def test_slacks_end_on_the_walls_of_the_tube(name, ax):
    solution = qpsvm.solve(machine(name, d=1, kernel=qpsvm.RBF(1)))
    plot.boundary(solution, ax=ax)
    x, wall = drawn(ax, "tube").get_data()
    assert wall == pytest.approx(solution.predict(x[:, None]) + solution.epsilon)
    ends = np.array(drawn(ax, "slack").get_segments())[:, 1]
    assert len(ends) == (solution.slack > 1e-9).sum()
    assert abs(ends[:, 1] - solution.predict(ends[:, :1])) == pytest.approx(solution.epsilon)


@pytest.mark.parametrize("name", ["squared", "no intercept", "nu-svc", "one-class"])
def test_slacks_end_on_each_machines_own_margin(name, ax):
    solution = qpsvm.solve(machine(name, d=2))
    plot.boundary(solution, ax=ax)
    ends = np.array(drawn(ax, "slack").get_segments())[:, 1]
    assert len(ends) >= (solution.slack > 1e-9).sum()
    level = 0 if name == "one-class" else 1
    assert abs(solution.decision_function(ends)) == pytest.approx(level, abs=1e-9)


@pytest.mark.parametrize(("name", "line"), [("nu-svc", "margins"), ("one-class", "threshold")])
def test_free_rows_project_onto_their_margin(name, line, ax):
    solution = qpsvm.solve(machine(name, kernel=qpsvm.RBF(0.5)))
    plot.projection(solution, ax=ax)
    along = np.array(drawn(ax, "free").get_offsets())[solution.problem.y[solution.free] > 0, 0]
    assert along == pytest.approx(drawn(ax, line).get_xdata()[0])


def test_free_rows_project_onto_the_walls_of_the_tube(ax):
    plot.projection(qpsvm.solve(machine("svr", kernel=qpsvm.RBF(0.5))), ax=ax)
    along, y = np.array(drawn(ax, "free").get_offsets()).T
    assert abs(y - np.interp(along, *drawn(ax, "f(x)").get_data())) == pytest.approx(0.2)


def test_the_alpha_path_of_regression_follows_c_until_the_tube_is_met(ax):
    problem = qpsvm.RegressionProblem([[0.0], [1.0]], [0.0, 2.0], epsilon=0.5)
    plot.alpha_path(problem, [0.5, 10], ax=ax)
    assert drawn(ax, "row 1").get_ydata() == pytest.approx([0.5, 1])


def test_a_figure_that_does_not_suit_the_machine_says_why():
    with pytest.raises(ValueError, match="one feature for regression, not 3"):
        plot.boundary(qpsvm.solve(machine("svr")))
    with pytest.raises(ValueError, match="one-class has no C"):
        plot.alpha_path(machine("one-class"), [1])
    with pytest.raises(ValueError, match="two classes"):
        plot.hulls(machine("svr", d=2))
    with pytest.raises(ValueError, match="intercept"):
        plot.hulls(machine("no intercept", d=2))


def test_a_few_points_show_their_numbers_their_alpha_and_w(ax):
    solution = qpsvm.solve(four_points())
    plot.boundary(solution, ax=ax, show_rows=True, show_alpha=True, show_w=True)
    arrow, *labels = ax.texts
    assert [text.get_text() for text in labels] == ["0: α = 0.5", "1: α = 0.5", "2: α = 1", "3"]
    assert solution.decision_function([arrow.xyann, arrow.xy]) == pytest.approx([0, 1])
    assert drawn(ax, "along w").get_label() == "along w = (1, -1)"


def test_an_exact_solution_shows_its_fractions(ax):
    plot.boundary(qpsvm.solve_exact(four_points()), ax=ax, show_alpha=True)
    assert [text.get_text() for text in ax.texts] == ["α = 1/2", "α = 1/2", "α = 1"]


def test_a_students_line_that_misses_the_picture_says_so(ax):
    plot.boundary(qpsvm.explain(four_points(), w=[1, -1], b=100), ax=ax)
    assert drawn(ax, "f = 0").get_label() == "f = 0: outside the picture"


def test_a_wrong_answer_is_drawn_with_its_own_slacks(ax):
    def f(X):
        return X @ [0.5, -0.5] - 0.25

    alpha = [Fraction(1, 3), 0, Fraction(1, 3), 0]
    answer = SimpleNamespace(problem=four_points(), decision_function=f, alpha=alpha)
    plot.boundary(answer, ax=ax, show_alpha=True)
    assert f(np.array(drawn(ax, "slack").get_segments())[:, 1]) == pytest.approx([-1, -1, 1])
    assert [text.get_text() for text in ax.texts] == ["α = 1/3"] * 2


@pytest.mark.parametrize("estimator", [qpsvm.SVC, svm.SVC])
@pytest.mark.parametrize("width", [1, 2])
def test_an_estimator_with_three_classes_has_its_rows_and_support_vectors(estimator, width, ax):
    y = np.arange(30) % 3
    X = DataFrame(blobs(30, width)[0] + 2 * y[:, None], columns=["$u", "v"][:width])
    fitted = estimator().fit(X, y)
    plot.boundary(fitted, X.iloc[:, ::-1], y, ax=ax)
    assert drawn(ax, "class 2").get_offsets()[:, 0].tolist() == X["$u"][y == 2].tolist()
    marked = drawn(ax, "support").get_offsets()[:, 0]
    assert marked.tolist() == fitted.support_vectors_[:, 0].tolist()
    assert f"{(fitted.predict(X) != y).sum()} of 30 rows misclassified" in ax.get_title()


@pytest.mark.parametrize("name", ["NuSVC", "LinearSVC", "OneClassSVM", "SVR", "NuSVR", "LinearSVR"])
def test_every_estimator_is_drawn_as_its_own_curve(name, ax):
    X, y = blobs(20, 1, apart=1.5)
    fitted = getattr(qpsvm, name)().fit(X, y)
    x, f = drawn(plot.boundary(fitted, X, y, ax=ax), "f(x)").get_data()
    assert f == pytest.approx(getattr(fitted, "decision_function", fitted.predict)(x[:, None]))


def test_rows_that_an_estimator_was_not_fitted_on_are_no_support_vectors(ax):
    X, y = blobs(20, 2)
    plot.boundary(qpsvm.SVC().fit(X, y), X + 1, y, ax=ax)
    assert "support vector" not in ax.get_legend_handles_labels()[1]


@pytest.mark.parametrize("stretch", [0.6, 1, 3])
def test_a_plain_savefig_cuts_off_nothing(stretch):
    X, y = blobs(200, 2)
    kernel = qpsvm.RBF(1) + qpsvm.Polynomial(2) + qpsvm.Polynomial(3, 0.125, 0)
    ax = plot.boundary(qpsvm.solve(qpsvm.Problem(X * [1, stretch], y, C=0.01, kernel=kernel)))
    ax.figure.savefig(io.BytesIO())
    for part in (ax.title, ax.get_legend(), ax.xaxis.label, ax.yaxis.label):
        assert ax.figure.bbox.count_contains(part.get_window_extent().corners()) == 4
    assert "exp(-‖x - z‖²) + (x·z + 1)²) + (0.125 x·z)³" in ax.get_title().replace("\n", " ")
    assert "slack (area)" not in ax.get_legend_handles_labels()[1]  # there are too many


def test_the_projection_puts_each_class_on_one_line(ax):
    plot.projection(qpsvm.solve(machine("svc")), ax=ax)
    assert set(drawn(ax, "class -1").get_offsets()[:, 1]) == {-1}


def test_hulls_in_feature_space_are_twice_the_kernels_margin_apart(ax):
    X, y = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [0, 0, 1, 1]
    kernel = qpsvm.theory.polynomial_map(qpsvm.Polynomial(2))
    plot.hulls(qpsvm.Problem(X, y, kernel=kernel), ax=ax)
    assert np.linalg.norm(np.subtract(*drawn(ax, "closest").get_xydata())) == pytest.approx(8**0.5)


def test_an_alpha_of_zero_is_left_off_the_logarithmic_axis(ax):
    plot.alpha_path(PROBLEM, [0.01, 100], ax=ax)
    values = np.array([line.get_ydata() for line in ax.lines])
    assert np.isnan(values).any() and np.nanmin(values) > 0


def test_a_path_is_drawn_with_the_figures_of_direct_solves(ax):
    X, y = blobs(40, 2, seed=1)
    problem = qpsvm.Problem(X[:15], y[:15], C=50, kernel=qpsvm.RBF(1))
    path = qpsvm.solution_path(problem)
    costs, errors = drawn(plot.error_path(path, (X[15:], y[15:]), ax=ax), "test").get_data()
    named = [line for line in plot.alpha_path(path).lines if line.get_label().startswith("row ")]
    row, shares = int(named[0].get_label().split()[1]), named[0].get_ydata()
    assert len(named) == 6
    for point in range(0, len(costs), 60):
        solution = qpsvm.solve(problem.replace(C=costs[point]))
        assert errors[point] == np.mean(solution.predict(X[15:]) != y[15:])
        assert shares[point] == pytest.approx(solution.alpha[row] / costs[point])


def test_a_sweep_is_drawn_as_its_means_over_the_splits(ax):
    problem = machine("svc", kernel=qpsvm.RBF(1))
    result = qpsvm.sweep(problem, C=[0.1, 1, 10], gamma=[2, 0.1], cv=2)
    table = result.to_frame().pivot_table(["support", "test_error"], "gamma", "C")
    plot.sweep_curves(result, "support", against="gamma", ax=ax)
    assert drawn(ax, "C = 10").get_ydata().tolist() == table["support"][10].tolist()
    heat = plot.sweep_map(result)
    assert heat.images[0].get_array().tolist() == table["test_error"].to_numpy().tolist()
    place, row = drawn(heat, "least").get_xydata()[:4].mean(axis=0).astype(int)
    assert table["test_error"].iloc[row, place] == result.best["error"]


def test_a_sweep_over_kernels_leaves_a_setting_with_no_model_blank(ax):
    kernels = [qpsvm.Linear(), qpsvm.RBF(2)]
    result = qpsvm.sweep(PROBLEM, C=[1, np.inf], kernels=kernels)
    cells = plot.sweep_map(result, "margin", ax=ax).images[0].get_array()
    assert cells.mask.tolist() == [[False, True], [False, False]]
    assert [line.get_label() for line in plot.sweep_curves(result).lines] == [
        "k = x·z",
        "k = exp(-2 ‖x - z‖²)",
    ]


def test_a_request_that_cannot_be_drawn_says_why():
    with pytest.raises(ValueError, match=r"boundary\(estimator, X, y\)"):
        plot.boundary(qpsvm.SVC().fit(*blobs(10, 2)))
    with pytest.raises(ValueError, match="show_w needs a linear model"):
        plot.boundary(qpsvm.solve(four_points(kernel=qpsvm.RBF(1))), show_w=True)
    with pytest.raises(TypeError, match="not Problem"):
        plot.boundary(PROBLEM)
    with pytest.raises(ValueError, match="two things that were swept"):
        plot.sweep_map(qpsvm.sweep(PROBLEM, C=[1, 2]))
    with pytest.raises(ValueError, match="measure must be"):
        plot.sweep_curves(qpsvm.sweep(PROBLEM, C=[1, 2]), "accuracy")


def test_labels_cover_no_point_and_no_other_label():
    problem = qpsvm.Problem(*qpsvm.load_data("blobs:n=40,noise=1"))
    ax = plot.boundary(qpsvm.solve(problem), show_rows=True, show_alpha=True)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) == 40
    for number, box in enumerate(boxes):
        assert not box.count_overlaps(boxes[:number])
        assert not box.count_contains(ax.transData.transform(problem.X))


def test_a_marked_answer_is_drawn_beside_the_optimum():
    problem = qpsvm.Problem([[0], [2]], [0, 1], C=10)
    lines = {line.get_label(): line for line in plot.boundary(qpsvm.explain(problem, w=[3])).lines}
    x, f = lines["the optimum's f"].get_data()
    assert f == pytest.approx(x - 1)
    right = plot.boundary(qpsvm.explain(problem, w=[1]))
    assert not any("optimum" in line.get_label() for line in right.lines)


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
def test_in_subplots_no_legend_or_label_covers_anything(layout):
    problem = qpsvm.Problem(*qpsvm.load_data("blobs:n=30,noise=1.2"))
    figure = Figure((10, 10), layout=layout)
    first, second, third, fourth = panels = figure.subplots(2, 2).ravel()
    qpsvm.plot.boundary(solution := qpsvm.solve(problem), ax=first, show_alpha=True)
    qpsvm.plot.projection(solution, ax=second)
    for solver in ("mvp", "interior-point"):
        qpsvm.plot.convergence(qpsvm.trace(problem, solver), ax=third)
    qpsvm.plot.alpha_path(qpsvm.solution_path(problem), ax=fourth)
    figure.draw_without_rendering()
    legends = [ax.get_legend().get_window_extent() for ax in panels]
    assert all(figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1) for box in legends)
    labels = [text.get_window_extent() for text in first.texts]
    assert len(labels) == len(solution.support) > 10
    for boxes in ([*legends, *(ax.bbox for ax in panels)], labels):
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
