"""Each part of the proof that a search's winner is the winner has a case in which it decides."""

import numpy as np
import pytest

import qpsvm
from qpsvm.fit.outcomes import Outcome, Outcomes, Scored
from tests.helpers import blobs, may_be_uncertified


def test_a_rival_is_held_against_the_winners_lowest_score():
    ranges = [(0.7, 0.9), (0.6, 0.8), (0.5, 0.6)]
    outcomes = Outcomes([[Outcome(Scored(low, low, high), 0.0)] for low, high in ranges])
    assert outcomes.rivals(0) == [1]


def error_and_range(x, y):
    """Return a search's squared error on the last two rows, and its range, if w is 0.9."""

    def answer(problem):
        return [-0.45, 0.45], None

    # At this tolerance a poor answer passes, and so the polish has no reason to improve on it.
    machine = qpsvm.SVR(kernel="linear", epsilon=0, solver=answer, tol=0.9)
    folds = [([0, 1], [2, 3])]
    search = qpsvm.GridSearchCV(machine, {}, cv=folds, scoring="neg_mean_squared_error")
    results = search.set_params(refit=False).fit(np.c_[x], y).cv_results_
    return [-results[f"{name}_test_score"][0] for name in ("highest", "mean", "lowest")]


@pytest.fixture
def no_polish(monkeypatch):
    monkeypatch.setattr("qpsvm.solvers.polish.finish._TOO_FAR", -1.0)


@may_be_uncertified
def test_the_range_grows_with_the_held_out_rows_length(no_polish):
    # The optimum has w = 1 and b = 0, so it is exact at x = 100.
    least, found, most = error_and_range([-1, 1, 100, -100], [-1, 1, 100, -100])
    assert least == 0 < 50 < found < most


@may_be_uncertified
def test_the_range_covers_the_error_in_b(no_polish):
    # The optimum has w = 1 and b = -10. Near x = 0 the answer's error is all in b.
    least, found, most = error_and_range([9, 11, 0, 0.001], [-1, 1, -10, -9.999])
    assert least == 0 < 0.5 < found < most


@may_be_uncertified
def test_a_cell_is_optimal_only_if_every_fold_is():
    X, y = blobs(80)
    folds = [(np.arange(2), np.arange(70, 80)), (np.arange(70), np.arange(70, 80))]
    search = qpsvm.GridSearchCV(qpsvm.SVC(max_iter=3), {"C": [9]}, cv=folds[:1], refit=False)
    assert search.fit(X, y).cv_results_["status"].tolist() == ["optimal"]
    assert search.set_params(cv=folds).fit(X, y).cv_results_["status"].tolist() == ["inaccurate"]
