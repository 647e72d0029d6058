"""Every public name has an example, and every example in a docstring is true."""

import doctest
import inspect
from importlib import import_module

import pytest
from matplotlib import pyplot

import qpsvm
from tests.helpers import HERE

ROOT = HERE.parent
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("qpsvm/**/*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
STUDY = 'solvers = ["smo"]\ntiers = [1e-6]\nrepeats = 1\nproblems = [{ data = "four-points" }]'


@pytest.mark.parametrize("home", ["qpsvm", "qpsvm.plot", "qpsvm.theory", "qpsvm.experiment"])
def test_every_public_name_has_an_example(home):
    module = import_module(home)
    values = {name: getattr(module, name) for name in module.__all__}
    lacking = [
        name
        for name, value in values.items()
        if not inspect.ismodule(value) and ">>>" not in (value.__doc__ or "")
    ]
    assert lacking == []


@pytest.mark.parametrize("name", MODULES)
def test_examples_are_true(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # some examples write files
    if name == "qpsvm.studies.commands":  # its examples share one small study
        (tmp_path / "study.toml").write_text(STUDY)
        qpsvm.experiment.run("study.toml", "results")
    result = doctest.testmod(import_module(name), optionflags=doctest.ELLIPSIS, verbose=False)
    pyplot.close("all")
    assert result.attempted > 0
    assert result.failed == 0


def test_results_show_their_figures_in_a_notebook():
    solution = qpsvm.solve(qpsvm.Problem([[0], [4], [9]], [-1, 1, 1]))
    assert "Solution: optimal" in solution._repr_html_()
    assert "2 (2 free, 0 bounded)" in solution._repr_html_()
    assert ">0.125<" in solution.certificate._repr_html_()
    assert "(x·z + 1)^2" in qpsvm.Polynomial(2)._repr_html_()
    assert "[5.]" in qpsvm.theory.mercer(qpsvm.Linear(), [[1], [2]])._repr_html_()


def test_a_name_in_a_notebook_stays_text():
    assert "&lt;lambda&gt;" in qpsvm.Function(lambda A, B: A @ B.T)._repr_html_()
