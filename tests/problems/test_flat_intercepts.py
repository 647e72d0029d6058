"""Where many b are optimal, every route finds all of them and takes the middle one."""

import numpy as np
import pytest
from sklearn import model_selection

import qpsvm
from qpsvm.problems.machines.by_name import named_problem

CLASSIFIERS = [
    {},
    {"huber": 0.5},
    {"huber": 0.1},
    {"squared": True},
    {"pinball": 0.25},
    {"pinball": 1, "huber": 0.3},
]
REGRESSIONS = [
    {"epsilon": 0.1},
    {"epsilon": 0.1, "huber": 0.3},
    {"epsilon": 0, "huber": 0.1, "quantile": 0.25},
    {"epsilon": 9, "squared": True},
    {"epsilon": 9, "huber": 0.7},
]


def balanced(seed, classes=2):
    """Return classes of equal size, and a C so small that every α may reach its bound."""
    rng = np.random.default_rng(seed)
    y = np.arange(classes * rng.integers(2, 7)) % classes
    X = (rng.normal(size=(len(y), 2)) + y[:, None]).round(1)
    return X, y, rng.choice([0.003, 0.007, 0.01, 0.03, 0.1])


@pytest.mark.parametrize(
    ("machine", "loss"),
    [("svc", loss) for loss in CLASSIFIERS] + [("svr", loss) for loss in REGRESSIONS],
)
def test_the_range_of_b_is_that_of_exact_fractions(machine, loss):
    widths = []
    for seed in range(12):
        X, y, C = balanced(seed)
        if machine == "svr":
            X, y = np.vstack([X, X + 1]), 4.0 * np.r_[y, y + 2] / 3
        problem = named_problem(machine, X, y, C=C, **loss)
        low, high = map(float, qpsvm.solve_exact(problem).b_interval)
        solution = qpsvm.solve(problem)
        assert solution.b_interval == pytest.approx((low, high), abs=1e-7), seed
        assert solution.b == pytest.approx((low + high) / 2, abs=1e-7)
        (least,), (most,) = solution.decision_bounds([[0, 0]])
        assert least <= low <= high <= most
        widths.append(high - low)
    assert (max(widths) > 0.1) == (loss != {"squared": True})  # that loss is never flat here


@pytest.mark.parametrize("loss", CLASSIFIERS)
def test_pairs_that_are_solved_together_take_the_middle_b(loss):
    for seed in range(8):
        X, y, C = balanced(seed, classes=3)
        pairs = [y != left_out for left_out in (2, 1, 0)]
        exact = [qpsvm.solve_exact(qpsvm.Problem(X[k], y[k], C=C, **loss)).b for k in pairs]
        fitted = qpsvm.SVC(kernel="linear", C=C, **loss).fit(X, y)
        assert -fitted.intercept_ == pytest.approx(np.array(exact, float), abs=1e-7), seed


def test_a_search_scores_a_flat_huber_loss_as_separate_fits_do():
    X, y = qpsvm.load_data("iris")
    ours, theirs = (
        library.GridSearchCV(qpsvm.SVC(huber=0.1), {"C": [0.01, 0.1]}).fit(X, y).cv_results_
        for library in (qpsvm, model_selection)
    )
    assert ours["mean_test_score"] == pytest.approx(theirs["mean_test_score"])
    assert ours["mean_test_score"].min() > 0.9
