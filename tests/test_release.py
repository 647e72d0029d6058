"""What a release promised: its names, signatures and flags, and the estimators that it pickled."""

import inspect
import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import typer
from sklearn.base import clone

import qpsvm
from qpsvm import pickling
from qpsvm.cli import app
from tests.helpers import HERE, blobs, four_points

RELEASED = json.loads((HERE / "samples/interface-0.1.json").read_text(encoding="utf-8"))


def parameters_of(function):
    """Return each parameter's name, kind and default, as the sample file has them."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]


def flags_of(command, path="qpsvm"):
    """Return each command's flags and arguments, with their defaults."""
    flags = {
        name: "required" if option.required else repr(option.default)
        for option in command.params
        for name in [*option.opts, *option.secondary_opts]
    }
    found = {path: flags}
    for name, inner in getattr(command, "commands", {}).items():
        found |= flags_of(inner, f"{path} {name}")
    return found


def assert_takes_the_same_calls(function, released):
    now = parameters_of(function)
    positional = [name for name, kind, _ in released if kind == "POSITIONAL_OR_KEYWORD"]
    assert [name for name, kind, _ in now if kind != "KEYWORD_ONLY"][
        : len(positional)
    ] == positional
    defaults = {name: default for name, _, default in now}
    for name, _, default in released:
        assert name in defaults
        # CHANGELOG.md has the one default that changed.
        assert default in (None, defaults[name]) or (name, defaults[name]) == ("polish", "None")
    added = defaults.keys() - {name for name, _, _ in released}
    assert all(defaults[name] is not None for name in added)


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_takes_the_same_calls(name):
    module, _, attribute = name.rpartition(".")
    home = getattr(qpsvm, module) if module else qpsvm
    assert attribute in home.__all__
    if (released := RELEASED["names"][name]) is not None:
        assert_takes_the_same_calls(getattr(home, attribute), released)


def test_commands_keep_their_flags():
    now = flags_of(typer.main.get_command(app))
    for command, flags in RELEASED["commands"].items():
        assert {flag: now[command].get(flag) for flag in flags} == flags


@pytest.mark.parametrize("name", ["rbf", "sparse linear", "precomputed", "combined"])
def test_a_pickled_estimator_opens_whole(name, tmp_path):
    svc, X, decisions = pickle.loads((HERE / "samples/svc-0.1.pickle").read_bytes())[name]
    assert svc.decision_function(X) == pytest.approx(decisions, abs=1e-12)
    assert all(certificate.passes(1e-8) for certificate in svc.certificates_)
    assert svc.get_params()["C"] == 2
    assert clone(svc).get_params().keys() == qpsvm.SVC().get_params().keys()
    assert repr(svc).startswith("SVC(C=2") and not hasattr(svc, "predict_proba")
    assert pickle.loads(pickle.dumps(svc)).predict(X).tolist() == svc.predict(X).tolist()
    if name != "combined":
        qpsvm.save(svc, tmp_path / "model.json")
        assert qpsvm.load(tmp_path / "model.json").decision_function(X) == pytest.approx(decisions)
    if name == "sparse linear":
        assert X @ svc.coef_[0] + svc.intercept_[0] == pytest.approx(decisions)
    if name == "rbf":
        refitted = svc.set_params(warm_start=True).fit(blobs(30)[0], np.arange(30) % 3)
        assert refitted.decision_function(X) == pytest.approx(decisions, abs=1e-6)


def samples_of(kind):
    return {
        f"{name}, {path.stem.partition('-')[2]}": stored
        for path in sorted(HERE.glob(f"samples/{kind}-*.pickle"))
        for name, stored in pickle.loads(path.read_bytes()).items()
    }


ESTIMATORS, SOLUTIONS, SEARCHES = map(samples_of, ("estimators", "solutions", "searches"))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_pickled_estimator_gives_the_values_that_it_gave(name):
    estimator, X, outputs = ESTIMATORS[name]
    for opened in (estimator, pickle.loads(pickle.dumps(estimator))):
        for method, expected in outputs.items():
            assert getattr(opened, method)(X) == pytest.approx(expected, abs=1e-12)
    assert all(certificate.passes(1e-8) for certificate in estimator.certificates_)
    assert clone(estimator).get_params().keys() == type(estimator)().get_params().keys()


@pytest.mark.parametrize("name", SOLUTIONS)
def test_a_pickled_solution_opens_whole_and_its_problem_solves_again(name):
    solution, facts = SOLUTIONS[name]
    problem, facts = solution.problem, dict(facts)
    decisions = facts.pop("decisions")
    assert solution.decision_function(problem.X[:5]) == pytest.approx(decisions, abs=1e-12)
    for attribute, expected in facts.items():
        assert getattr(solution, attribute) == pytest.approx(expected, abs=1e-12), attribute
    assert qpsvm.explain(solution).verdict == "optimal"
    assert solution.raw.certificate.gap < 1e-3
    assert qpsvm.solve(problem).objective == pytest.approx(solution.objective, rel=1e-8)


def test_a_pickle_holds_nothing_that_is_laid_out_for_the_writers_processor():
    solution = SOLUTIONS["sparse, ba97978"][0]  # written where a vector has 32 lanes
    solved_here = qpsvm.solve(solution.problem)
    solved_here.predict(solution.problem.X)
    for stored in (pickle.dumps(solution), pickle.dumps(solved_here)):
        assert b"Gram" not in stored and b"panel_height" not in stored


def test_a_pickle_names_no_module_that_could_move():
    stored = [each[0] for kind in (ESTIMATORS, SOLUTIONS, SEARCHES) for each in kind.values()]
    problem = four_points(C=10)
    stored += [qpsvm.solve(problem), qpsvm.solve_exact(problem)]
    stored.append(qpsvm.GridSearchCV(qpsvm.SVC(probability=True), {"C": [1]}).fit(*blobs(30)))
    assert set(re.findall(rb"qpsvm\.[a-z_.]+", pickle.dumps(stored))) == {b"qpsvm.pickling"}


def test_a_new_process_opens_an_estimator_without_loading_cvxpy_or_matplotlib(tmp_path):
    (path := tmp_path / "svc.pickle").write_bytes(pickle.dumps(qpsvm.SVC().fit(*blobs(30))))
    program = (
        f"import pickle, sys; print(pickle.load(open({str(path)!r}, 'rb')).fit_status_, "
        "{'cvxpy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "0 set()\n"


def test_a_pickle_from_a_later_release_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "VERSION", pickling.VERSION + 1)
        stored = pickle.dumps(qpsvm.RBF(1))
    with pytest.raises(ValueError, match="upgrade qpsvm"):
        pickle.loads(stored)


@pytest.mark.parametrize("name", SEARCHES)
def test_a_pickled_search_opens_whole(name):
    search, X, predictions, facts = SEARCHES[name]
    assert search.predict(X) == pytest.approx(predictions, abs=1e-12)
    assert {attribute: getattr(search, attribute) for attribute in facts} == facts
    assert set(search.cv_results_["status"]) == {"optimal"}


@pytest.mark.parametrize("release", ["ba97978", "eecd2be"])
def test_a_releases_other_answers_open_from_pickles(release):
    stored = pickle.loads((HERE / f"samples/answers-{release}.pickle").read_bytes())
    for name in ("loaded", "exact", "extended"):  # f = x1 - x2 - 1
        assert stored[name].decision_function([[5, 1]]) == pytest.approx([3], abs=1e-5)
    assert qpsvm.explain(stored["exact"]).verdict == "optimal"
    if release == "ba97978":
        assert str(stored["equation"]) == "x1 - x2 - 1 = 0"
        assert stored["matrices"].variables[0] == "alpha[0]"
