"""A recipe states any machine, and reads its data as that machine needs."""

import numpy as np
import pytest

import qpsvm
from qpsvm.fit.recipe import Recipe


@pytest.mark.parametrize(
    ("stated", "kind", "parameters"),
    [
        ({"squared": True}, qpsvm.Problem, {"C": 1, "squared": True, "intercept": True}),
        ({"machine": "nu-svc", "nu": 0.2}, qpsvm.NuProblem, {"nu": 0.2}),
        ({"machine": "nu-svr", "C": 3}, qpsvm.NuRegressionProblem, {"C": 3, "nu": 0.5}),
        ({"machine": "one-class"}, qpsvm.OneClassProblem, {"nu": 0.5}),
        (
            {"machine": "svr", "epsilon": 0, "intercept": False},
            qpsvm.RegressionProblem,
            {"C": 1, "epsilon": 0, "squared": False, "intercept": False},
        ),
    ],
)
def test_a_recipe_states_its_machine(stated, kind, parameters):
    recipe = Recipe("four-points", **stated)
    problem = recipe.problem(recipe.load())
    assert (type(problem), problem.parameters, recipe.unused()) == (kind, parameters, [])


def test_parameters_that_the_machine_lacks_are_unused():
    recipe = Recipe("moons", machine="nu-svc", C=2, epsilon=0, intercept=False, gamma=1)
    assert recipe.unused() == ["gamma", "C", "intercept", "epsilon"]


@pytest.mark.parametrize(
    "text",
    ["1,.5\n2,1e30\n3,007\n", "a;target\n1;0,5\n2;1e30\n3;7\n", ".5 1:1\n1e30 1:2\n007 1:3\n"],
)
def test_targets_are_numbers_and_not_labels(text, tmp_path):
    (tmp_path / "rows").write_text(text)
    X, y = (data := Recipe(str(tmp_path / "rows"), machine="svr").load()).X, data.y
    assert X.shape == (3, 1)
    assert y.tolist() == [0.5, 1e30, 7.0]


@pytest.mark.parametrize(
    ("text", "width"),
    [
        ("1.5,0\n2.5,1\n3.5,1\n", 2),
        ("a,label\n1.5,g\n2.5,h\n3.5,g\n", 1),
        ("a,class\n1.5,0\n2.5,1\n3.5,\n", 1),
        ("x,y\n1.5,0\n2.5,1\n3.5,1\n", 2),
        ("1:1 2:1\n1:2\n1:3\n", 2),
        ("5 1:1 2:1\n6 1:2\n7 1:3\n", 2),
    ],
)
def test_one_class_leaves_out_only_a_column_that_is_plainly_labels(text, width, tmp_path):
    (tmp_path / "rows").write_text(text)
    prepared = Recipe(str(tmp_path / "rows"), machine="one-class").load()
    assert prepared.X.shape == (3, width)
    assert np.array_equal(prepared.y, [1, 1, 1])
