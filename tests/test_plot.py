import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import qpsvm
from qpsvm import plot
from tests.helpers import blobs, four_points

PROBLEM = qpsvm.Problem(blobs(30, 2)[0], np.resize(["$a", "_b$"], 30))


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(io.BytesIO())  # drawing is where bad text fails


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
    assert drawn(
        plot.alpha_path(four_points(), [10, 100]), "rows of class 1"
    ).get_ydata() == pytest.approx([1, 1])
    spectrum = drawn(plot.spectrum(PROBLEM), "x·z").get_offsets()[:, 1]
    assert spectrum.tolist() == pytest.approx(np.linalg.svd(PROBLEM.X)[1] ** 2)
