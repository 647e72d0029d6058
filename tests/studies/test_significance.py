"""The tests across data sets, against Tables 2 and 6 of Demšar (2006)."""

import numpy as np
import pytest
from scipy import stats

from qpsvm.studies.report.significance import average_ranks, friedman, holm, leads, signed_rank_p

# The AUC of C4.5, and of it with m, cf or both tuned. The paper ranks voting's last two by more
# digits than it prints.
AUC = np.array([
    [0.763, 0.768, 0.771, 0.798], [0.599, 0.591, 0.590, 0.569], [0.954, 0.971, 0.968, 0.967],
    [0.628, 0.661, 0.654, 0.657], [0.882, 0.888, 0.886, 0.898], [0.936, 0.931, 0.916, 0.931],
    [0.661, 0.668, 0.609, 0.685], [0.583, 0.583, 0.563, 0.625], [0.775, 0.838, 0.866, 0.875],
    [1.000, 1.000, 1.000, 1.000], [0.940, 0.962, 0.965, 0.962], [0.619, 0.666, 0.614, 0.669],
    [0.972, 0.981, 0.9751, 0.975], [0.957, 0.978, 0.946, 0.970],
])  # fmt: skip


def test_the_ranks_and_friedmans_statistic_are_the_papers():
    assert average_ranks(AUC).round(3).tolist() == [3.143, 2.0, 2.893, 1.964]
    assert friedman(AUC)[0] == pytest.approx(9.28, abs=0.005)
    untied = np.random.default_rng(0).random((9, 5))
    assert friedman(untied) == pytest.approx(tuple(stats.friedmanchisquare(*untied.T)))


def test_wilcoxons_rank_sums_are_the_papers():
    ahead = leads(AUC[:, 1], AUC[:, 0], has_unit=False)
    ranks = stats.rankdata(abs(ahead))
    assert ranks @ (ahead < 0) + ranks @ (ahead == 0) / 2 == 12
    assert signed_rank_p(ahead) == pytest.approx(0.011, abs=0.002)


def test_holm_rejects_what_the_paper_does():
    assert holm(np.array([0.607, 0.016, 0.019])) == pytest.approx([0.607, 0.048, 0.048])


def test_a_data_sets_unit_changes_nothing():
    errors, units = -1 - np.random.default_rng(0).random((2, 8)), 10.0 ** np.arange(8)
    np.testing.assert_allclose(leads(*errors, True), leads(*errors * units, True))


def test_equal_models_seldom_differ():
    rng, first, second = np.random.default_rng(0), *np.triu_indices(5, 1)
    alarms = [
        holm(np.array([signed_rank_p(d) for d in scores[first] - scores[second]])).min() < 0.05
        for scores in rng.random((150, 5, 12))
    ]
    assert np.mean(alarms) <= 0.06
