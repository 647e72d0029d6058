"""Kernel functions on points that are not rows of numbers, in estimators and in problems."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import qpsvm
from qpsvm.problems.machines.by_name import named_problem
from tests.helpers import MACHINES, blobs, every_machine

X, Y = blobs(24, 4)


def shared_letters(A, B):
    return [[len(set(a) & set(b)) for b in B] for a in A]


def traces(A, B):
    return np.einsum("aij,bij->ab", A, B)


def by_index(A, B):
    return X[A[:, 0]] @ X[B[:, 0]].T


def by_column(A, B):
    return shared_letters(A["word"], B["word"]) + np.outer(A["size"], B["size"])


WORDS = ["".join(np.compress(row > 0, list("abcd"))) + "xyz"[i % 3] for i, row in enumerate(X)]
INPUTS = {
    "strings": (WORDS, shared_letters),
    "series": (pd.Series(WORDS, index=np.arange(24)[::-1]), shared_letters),
    "ragged": ([[ord(letter) for letter in word] for word in WORDS], shared_letters),
    "three axes": (X.reshape(24, 2, 2), traces),
    "mixed frame": (pd.DataFrame({"word": WORDS, "size": X[:, 0]}), by_column),
    "indices": (np.arange(24)[:, None], qpsvm.Function(by_index, convert=False)),
}


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
@pytest.mark.parametrize("kind", INPUTS)
def test_an_estimator_passes_points_through(kind, name):
    points, kernel = INPUTS[kind]
    K = np.array(getattr(kernel, "function", kernel)(points, points))
    estimator = (
        partial(qpsvm.OneClassSVM, nu=0.9) if name == "OneClassSVM" else getattr(qpsvm, name)
    )
    method = "predict" if name == "SVR" else "decision_function"
    expected = getattr(estimator(kernel="precomputed").fit(K, Y), method)(K[:5])
    fitted = estimator(kernel=kernel).fit(points, Y)
    assert getattr(fitted, method)(points[:5]) == pytest.approx(expected, abs=1e-6)


@every_machine
def test_a_problem_passes_points_through(name):
    kind, parameters = MACHINES[name]
    X, y = blobs(24, 4, apart=2 if "hard" in name else 0.3)
    rows = X + 2 * (kind == "one-class")
    expected = qpsvm.solve(named_problem(kind, rows, y, **parameters))
    problem = named_problem(kind, rows.reshape(24, 2, 2), y, kernel=traces, **parameters)
    solution = qpsvm.solve(problem.replace(sample_weight=np.ones(24)))
    assert solution.objective == pytest.approx(expected.objective)
    decisions = solution.decision_function(X.reshape(24, 2, 2))
    assert decisions == pytest.approx(expected.decision_function(X), abs=1e-6)


def test_strings_work_with_the_other_tools():
    K, y = np.array(shared_letters(WORDS, WORDS)), np.arange(24) % 3
    scores = cross_val_score(qpsvm.SVC(kernel=shared_letters, probability=True), WORDS, y, cv=2)
    assert (scores == cross_val_score(qpsvm.SVC(kernel="precomputed"), K, y, cv=2)).all()
    problem = qpsvm.Problem(WORDS, Y, kernel=shared_letters)
    assert qpsvm.certify(problem, qpsvm.SVC(kernel=shared_letters).fit(WORDS, Y)).passes()
    assert qpsvm.solve(pickle.loads(pickle.dumps(problem)), "osqp").status == "optimal"
    stored = qpsvm.Problem(K, Y, kernel=qpsvm.Precomputed())
    ours, expected = (qpsvm.sweep(p, C=[0.5], cv=2).to_frame() for p in (problem, stored))
    assert ours["objective"].tolist() == pytest.approx(expected["objective"].tolist())
    with pytest.raises(ValueError, match="a sequence of points"):
        qpsvm.solve(problem).predict("abx")


def test_numeric_tables_arrive_as_float64():
    seen = set()

    def kernel(A, B):
        seen.add((type(A), A.dtype.name, type(B), B.dtype.name))
        return A @ B.T

    table = pd.DataFrame((3 * X).astype(int))
    qpsvm.SVC(kernel=kernel).fit(table, Y).predict(table)
    assert seen == {(np.ndarray, "float64", np.ndarray, "float64")}


@pytest.mark.parametrize("kernel", [np.dot, lambda x, z: np.exp(-np.sum((x - z) ** 2))])
def test_a_function_of_two_single_points_is_shown_the_batch_form(kernel):
    with pytest.raises(ValueError, match=r"\[\[k\(x, z\) for z in B\] for x in A\]"):
        qpsvm.SVC(kernel=kernel).fit(X, Y)
