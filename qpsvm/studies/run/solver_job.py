"""The runs that a spec asks for, each with a key that changes exactly when its inputs do."""

from __future__ import annotations

import ast
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from qpsvm.certificate.assessment import Assessment
from qpsvm.fit.recipe import Prepared, Recipe
from qpsvm.io.dataset import Dataset
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.labels import label_keys
from qpsvm.problems.parameters import NEUTRAL
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.results.answer import Answer
from qpsvm.solvers.request import SEEDED, check_request
from qpsvm.studies.data_folder import DataFolder, digest_of
from qpsvm.studies.run.contestants import (
    BASELINES,
    MAY_BE_LIBLINEAR,
    estimator_for,
    osqp_polishes,
    users_function,
    why_unsupported,
)
from qpsvm.studies.run.programs import arguments_of
from qpsvm.studies.run.timing import Replay
from qpsvm.studies.spec import Case, Contestant, Spec
from qpsvm.teaching.marking.optimum import Optimum

_TIGHTEST_TIER = 1e-9  # that a study has by default
_JUDGING_TOL = 1e-10  # below any tier in use, so that rounding is settled wherever it matters


@dataclass(frozen=True, eq=False)
class LoadedProblem:
    """A case's data, read and scaled."""

    problem: BaseProblem
    test: tuple[Any, Any] | None
    facts: dict[str, Any]  # size, parameters and hashes, for the manifest
    modules: tuple[str, ...] = ()  # the user's, if a function of theirs built it

    @property
    def key(self) -> str:
        return digest_of(self.facts)

    @cached_property
    def optimum(self) -> Optimum:
        return Optimum(self.problem, _TIGHTEST_TIER)

    def assess(self, answer: Answer) -> Assessment:
        return self.optimum.assess(answer, _JUDGING_TOL)


@dataclass(frozen=True, eq=False)
class Code:
    """What a contestant brings of its own."""

    sources: dict[str, str]  # a user's solver module, and the modules beside it that it imports
    files: dict[str, bytes]  # those that the spec names, by their path from the module's folder
    takes_seed: bool = False
    folder: Path = Path()  # where a command runs

    @cached_property
    def file_hashes(self) -> list[str]:
        return [hashlib.sha256(content).hexdigest() for content in self.files.values()]

    @property
    def digest(self) -> str | None:
        if self.files:
            return digest_of([self.sources, self.file_hashes])
        return digest_of(self.sources) if self.sources else None


@dataclass(frozen=True, eq=False)
class Job:
    """One contestant on one problem at one tolerance. It holds all that a worker needs."""

    case: Case
    contestant: Contestant
    tolerance: float
    loaded: LoadedProblem
    code: Code
    settings: dict[str, Any]
    traces_path: bool = False
    one_of_seeds: bool = False  # whether the study has several
    replay: Replay | None = None  # of a stored row that is being verified

    @property
    def sources(self) -> dict[str, str]:
        return self.code.sources

    @property
    def data(self) -> str:
        return self.case.recipe.data

    @property
    def facts(self) -> dict[str, Any]:
        return self.loaded.facts

    @property
    def seed(self) -> int:
        return int(self.settings["seed"])

    @property
    def name(self) -> str:
        seed = self.seed if self.one_of_seeds else None
        return run_name(self.case.name, self.contestant.label, self.tolerance, seed)

    @property
    def key(self) -> str:
        """Names and labels are left out, so that renaming reruns nothing.

        What qpsvm 0.1 did not have is added only where it applies, so that its keys still hold.
        """
        solver = asdict(self.contestant) | dict.fromkeys(("label", "key", "ladder"))
        del solver["path"], solver["files"]
        if self.contestant.command is None:
            del solver["command"]
        if self.traces_path and not self.sources:
            solver["path"] = True
        if self.code.files:
            solver["files"] = self.code.file_hashes
        if _is_handed_other_options(self.contestant):
            solver["revision"] = 2
        return digest_of([self.loaded.facts, solver, self.tolerance, self.sources, self.settings])


def _is_handed_other_options(contestant: Contestant) -> bool:
    """Return whether qpsvm 0.1 ran it differently: with OSQP's polish, or with no tolerance."""
    if contestant.solver == "osqp":
        now = osqp_polishes(contestant.options, default=contestant.polish)
        return now != osqp_polishes(contestant.options, default=True)
    return contestant.solver in ("daqp", "proxqp", "cvxopt")


def run_name(problem: str, label: str, tolerance: float, seed: int | None = None) -> str:
    name = f"{problem} / {label} / {tolerance:g}"
    return name if seed is None else f"{name} / seed={seed}"


def plan(
    spec: Spec, folder: DataFolder, run_code: bool, faults: dict[str, str] | None = None
) -> list[Job]:
    """Read all the data and check every solver. Faults go into `faults` by name, or are raised.

    Without `run_code`, a problem that has a `build` function is left as it is stated.
    """

    def usable(entries: list[Any], name: str, read: Any) -> Iterator[tuple[Any, Any]]:
        for entry in entries:
            try:
                yield entry, read(entry)
            except (ValueError, OSError) as error:
                if faults is None:
                    raise ValueError(f"{entry.key}: {error}") from None
                faults[getattr(entry, name)] = str(error)

    cases = list(usable(spec.cases, "name", partial(_load, folder=folder, run_code=run_code)))
    problems = [loaded.problem for _, loaded in cases]
    read_code = partial(_code, folder=folder.home, problems=problems)
    contestants = list(usable(spec.contestants, "label", read_code))
    names = ("repeats", "time_limit", "memory_limit_gb", "threads")
    limits = {name: float(getattr(spec, name)) for name in names}
    jobs = []
    for (case, loaded), (contestant, code) in product(cases, contestants):
        # LIBLINEAR, which gets the problems with no intercept, visits the rows in a random order.
        is_liblinear = contestant.solver in MAY_BE_LIBLINEAR and not loaded.problem.intercept
        seeds = spec.seeds if code.takes_seed or is_liblinear else spec.seeds[:1]
        for tolerance, seed in product(spec.tolerances(contestant), seeds):
            settings = limits | {"seed": float(seed)}
            traces_path = contestant.path and tolerance == min(spec.tiers)
            several = len(spec.seeds) > 1
            jobs.append(
                Job(case, contestant, tolerance, loaded, code, settings, traces_path, several)
            )
    return jobs


def _load(case: Case, folder: DataFolder, run_code: bool) -> LoadedProblem:
    recipe, data = case.recipe, folder.training(case.recipe)
    training, held_out = _divided(data, case) if case.split else (data, None)
    prepared = recipe.prepare(training)
    if case.lambda_:
        recipe = recipe.with_lambda(case.lambda_, len(prepared.y))
    if case.test:
        held_out = folder.test(case.test, recipe)
    test, test_hash = None, None
    if held_out is not None:
        held_out = prepared.selection.apply(held_out) if prepared.selection else held_out
        test, test_hash = _test_rows(case, held_out, prepared), held_out.digest()
    problem = recipe.problem(prepared)
    built, sources = {}, dict[str, str]()
    if case.build:
        sources = _sources_of(case.build, folder.home, "build")[0]
        problem = _built(case.build, sources, problem) if run_code else problem
        built = {"build": case.build, "build_hash": digest_of(sources)}
    problem.check_kernel()  # an indefinite kernel is a mistake in the spec
    stated = {k: v for k, v in asdict(recipe).items() if k not in ("data", "reading")}
    # Stored studies have none of these fields, so at its default each stays out of the key.
    for name in ("machine", "squared", "intercept", "nu", "epsilon", "positive", *NEUTRAL):
        if stated[name] == getattr(Recipe, name):
            del stated[name]
    facts = {"n": len(problem.y), "d": problem.X.shape[1], **stated}
    facts |= built | {"data_hash": prepared.data.digest(), "test_hash": test_hash}
    return LoadedProblem(problem, test, facts, tuple(sources))


def _built(name: str, sources: dict[str, str], stated: BaseProblem) -> BaseProblem:
    with users_function(name, sources, {}) as build:
        try:
            problem = build(stated)
        except Exception as error:  # the user's own code may raise anything
            raise ValueError(f"build {name} raised {type(error).__name__}: {error}") from None
    if not isinstance(problem, BaseProblem):
        raise ValueError(f"build {name} must return a problem, not {type(problem).__name__}")
    return problem


def _divided(data: Dataset, case: Case) -> tuple[Dataset, Dataset]:
    """Return the training and the held-out rows. Each class is divided in the same shares."""
    from sklearn.model_selection import train_test_split

    assert case.split is not None
    parts = train_test_split(
        np.arange(len(data.labels)),
        test_size=case.split.test_share,
        random_state=case.split.seed,
        stratify=data.labels if case.recipe.task is CLASSIFICATION else None,
    )
    training, held_out = (
        replace(data, X=data.X[rows], y=data.labels[rows], notes=()) for rows in map(np.sort, parts)
    )
    return training, held_out


def _test_rows(case: Case, held_out: Dataset, prepared: Prepared) -> tuple[Any, Any]:
    extra = held_out.X.shape[1] - prepared.X.shape[1]
    if extra < 0 or (extra > 0 and prepared.data.layout.exact_width):
        raise ValueError(f"{case.test} and {case.recipe.data} differ in their number of features")
    if case.recipe.task is CLASSIFICATION:
        seen = set(label_keys(prepared.y).tolist())
        if unseen := set(label_keys(held_out.labels).tolist()) - seen:
            raise ValueError(f"{case.test} has the label {min(unseen)!r}, which training lacks")
    y = held_out.labels
    if prepared.positive is not None:  # the problem then has the labels ±1
        y = np.where(label_keys(y) == label_keys(np.array([prepared.positive])), 1, -1)
    return case.recipe.transform(held_out.X, prepared.scaling), y


def _code(contestant: Contestant, folder: Path, problems: list[BaseProblem]) -> Code:
    """Check a contestant, and read the files that it depends on."""
    solver = contestant.solver
    if contestant.command is not None:
        files = _files(own_files(contestant, folder), folder, folder)
        return Code({}, files, "{seed}" in contestant.command, folder.resolve())
    if solver in BASELINES:
        for problem in problems:
            if contestant.options and not why_unsupported(solver, problem):
                estimator_for(problem, contestant.options)
        return Code({}, _files(contestant.files, folder, folder))
    if ":" not in solver:
        check_request(solver, contestant.form, contestant.decompose, contestant.options)
        return Code({}, _files(contestant.files, folder, folder), solver in SEEDED)
    sources, tree = _sources_of(solver, folder, "solver")
    files = _files(contestant.files, folder, (folder / module_path(solver)).parent)
    return Code(sources, files, _may_name_seed(tree, solver.rpartition(":")[2]))


def own_files(contestant: Contestant, folder: Path) -> list[str]:
    """Return the spec's `files`, and any file beside the spec that a command names."""
    named = arguments_of(contestant.command, contestant.options) if contestant.command else []
    beside = [name for name in named if not os.path.isabs(name) and os.path.isfile(folder / name)]
    return list(dict.fromkeys([*contestant.files, *beside]))


def module_path(name: str) -> Path:
    """Return the file of "module:function", from the spec's folder."""
    module = name.rpartition(":")[0]
    return Path(module if module.endswith(".py") else module.replace(".", "/") + ".py")


def _sources_of(name: str, folder: Path, key: str) -> tuple[dict[str, str], ast.Module]:
    """Return the text of a user's function's modules, and the syntax of the first."""
    path, function = folder / module_path(name), name.rpartition(":")[2]
    if not path.is_file():
        raise ValueError(f"{key} {name}: there is no {path}")
    sources: dict[str, str] = {}
    tree = _collect(path, sources)
    defined = {
        getattr(node, "asname", None) or getattr(node, "name", getattr(node, "id", None))
        for node in ast.walk(tree)
    }
    if function not in defined:
        raise ValueError(f"{key} {name}: {path.name} defines no {function}")
    return sources, tree


def _files(names: Sequence[str], folder: Path, home: Path) -> dict[str, bytes]:
    """Return the files that the spec names, by their path from `home` if they lie in it."""
    contents = {}
    for name in names:
        path = (folder / name).absolute()
        if not path.is_file():
            raise ValueError(f"files: there is no {path}")
        inside = path.is_relative_to(home.absolute())
        contents[str(path.relative_to(home.absolute()) if inside else path)] = path.read_bytes()
    return contents


def _may_name_seed(module: ast.Module, function: str) -> bool:
    """Return False if the text shows that the function has no parameter `seed`."""
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and node.name == function and not node.decorator_list:
            return any(
                parameter.arg == "seed" for parameter in node.args.args + node.args.kwonlyargs
            )
    return True


def _collect(path: Path, sources: dict[str, str]) -> ast.Module:
    """Add a module's text, first, and then that of each module beside it that it imports."""
    sources[path.stem] = path.read_text(encoding="utf-8-sig")
    try:
        tree = ast.parse(sources[path.stem])
    except SyntaxError as error:
        raise ValueError(f"{path.name}, line {error.lineno}: {error.msg}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            raise ValueError(f"{path.name}, line {node.lineno}: import modules beside it by name")
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in [node.module or ""] if isinstance(node, ast.ImportFrom) else names:
            if name not in sources and (sibling := path.with_name(name + ".py")).is_file():
                _collect(sibling, sources)
    return tree
