"""The runs of a solver study."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import chain, product
from typing import Any

import numpy as np

from qpsvm.fit.recipe import Prepared, Recipe
from qpsvm.io.dataset import Dataset
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.parameters import NEUTRAL, as_written
from qpsvm.problems.tasks import REGRESSION
from qpsvm.studies.data_folder import DataFolder, digest_of
from qpsvm.studies.run.contestants import (
    BASELINES,
    MAY_BE_LIBLINEAR,
    estimator_for,
    users_function,
    why_unsupported,
)
from qpsvm.studies.run.job import Difference, Job, Row, divided, labels_like, without_defaults
from qpsvm.studies.run.loaded_problem import LoadedProblem
from qpsvm.studies.run.measure import measure
from qpsvm.studies.run.timing import Replay, Setup
from qpsvm.studies.run.users_files import Code, sources_of
from qpsvm.studies.spec.entries import placed_at
from qpsvm.studies.spec.records import Case, Contestant, Spec
from qpsvm.studies.study_code import code_of
from qpsvm.studies.verify.agreement import ScoreRule, differences, last_iteration, with_excess
from qpsvm.studies.verify.consistency import contradictions_in_row
from qpsvm.teaching.marking.optimum import Optimum

_PATIENCE = 3  # times the limit, for a slower machine to reach the iteration that a stored run did
_TIGHTEST_TIER = 1e-9  # that a study has by default
_LEAST_SECONDS = 60.0  # for the optimum. A study's own limit may be far too short for any solver


@dataclass(frozen=True, eq=False, kw_only=True)
class SolverJob(Job, Setup):
    """One contestant on one problem at one tolerance."""

    def fields(self) -> Iterator[Any]:
        return measure(self)

    def contradictions(self, stored: Row) -> Iterator[str]:
        return chain(super().contradictions(stored), contradictions_in_row(stored))

    @property
    def needs_code(self) -> bool:
        return bool(self.case.build or code_of(self.contestant))

    def modules(self) -> dict[str, Iterable[str]]:
        return {
            self.contestant.solver: self.code.sources,
            self.case.build or "": self.loaded.modules,
        }

    def as_it_was_run(self, stored: Row) -> Job:
        """Return the job that repeats a stored row once, with its path at the same iterations."""
        settings, replay = self.settings | {"repeats": 1.0}, None
        if points := stored.get("points"):
            replay = Replay(frozenset(int(point["iteration"]) for point in points))
            # A function that is told the limit may stop by itself, just short of it.
            is_long = stored.get("raw_seconds", 0.0) > settings["time_limit"] / 2
            watches_clock = stored.get("got_time_limit") and is_long
            if self.code.sources and (stored["status"] == "time_limit" or watches_clock):
                replay = replay._replace(last=last_iteration(stored))
                settings["time_limit"] *= _PATIENCE
        options = stored.get("implied_options", {}) | self.contestant.options
        contestant = replace(self.contestant, options=options)
        return replace(self, contestant=contestant, settings=settings, replay=replay)

    def differences(self, stored: Row, again: Row, tolerance: float) -> Iterator[Difference]:
        rule, optimum = ScoreRule("accuracy", tolerance, 1.0), self.loaded.optimum_entry
        if self.loaded.test is not None and self.loaded.problem.task is REGRESSION:
            # An error may be near zero, so the targets' spread sets the scale.
            unit = max(float(np.std(self.loaded.test[1])), again.get("rmse", 0.0))
            rule = ScoreRule("rmse", tolerance, unit)
        return differences(with_excess(stored, optimum), with_excess(again, optimum), rule)


def solver_jobs(
    spec: Spec, case: Case, folder: DataFolder, run_code: bool, codes: dict[str, Code]
) -> Iterator[Job]:
    """Yield a job for each tolerance and seed of each contestant that has its code in `codes`.

    Without `run_code`, a problem that has a `build` function is left as it is stated.
    """
    loaded = _load(case, folder, run_code, max(spec.time_limit, _LEAST_SECONDS))
    problem, entry = loaded.problem, {"problem": case.name, "family": case.family} | loaded.facts
    entry |= {"machine": problem.machine, "C": None} | as_written(problem.parameters)
    if gamma := getattr(problem.kernel, "gamma", None):
        entry["gamma_used"] = f"{gamma:.3g}"
    if case.lambda_:
        entry["lambda"] = case.lambda_
    if split := case.split:
        entry |= {"split": split.seed, "test_share": split.test_share, "split_of": split.of}
    for contestant in (each for each in spec.contestants if each.label in codes):
        code, solver = codes[contestant.label], contestant.solver
        if solver in BASELINES and contestant.options and not why_unsupported(solver, problem):
            with placed_at(contestant.key):
                estimator_for(problem, contestant.options)  # refuses an unknown option
        # LIBLINEAR, which gets the problems with no intercept, visits the rows in a random order.
        takes_seed = code.takes_seed or (solver in MAY_BE_LIBLINEAR and not problem.intercept)
        # Rows have `options` of their own.
        switches = {
            k: v for k, v in asdict(contestant).items() if k not in ("key", "options", "path")
        }
        switches |= {"traces_path": contestant.path, "source_hash": code.digest}
        seeds = spec.seeds if takes_seed else spec.seeds[:1]
        for tolerance, seed in product(spec.tolerances(contestant), seeds):
            settings = spec.settings | {"seed": float(seed)}
            # A function reports its own path. Any other's is found once, at the tightest tier.
            own = replace(
                contestant,
                path=contestant.path and tolerance == min(spec.tiers) and not code.sources,
            )
            unnamed = Contestant(own.label, own.key, "", ladder=own.ladder, files=own.files)
            inputs = [
                loaded.facts,
                without_defaults(own, unnamed),
                code.digest,
                tolerance,
                settings,
            ]
            yield SolverJob(
                case=case,
                problem_entry=entry,
                contestant_entry=switches,
                variant=tolerance,
                settings=settings,
                has_other_seeds=len(spec.seeds) > 1,
                key=digest_of(inputs),
                loaded=loaded,
                contestant=own,
                tolerance=tolerance,
                code=code,
                tiers=spec.tiers,
            )


def _load(case: Case, folder: DataFolder, run_code: bool, seconds: float) -> LoadedProblem:
    recipe, data = case.recipe, folder.training(case.recipe)
    held_out = None
    if split := case.split:
        data, held_out = divided(data, recipe.task, split.seed, test_size=split.test_share)
    prepared = recipe.prepare(data)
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
        sources = sources_of(case.build, folder.home, "build")[0]
        problem = _built(case.build, sources, problem) if run_code else problem
        built = {"build": case.build, "build_hash": digest_of(sources)}
    problem.check_kernel()  # an indefinite kernel is a mistake in the spec
    stated = {k: v for k, v in asdict(recipe).items() if k not in ("data", "reading")}
    # At its default each of these stays out of the key, so that a release may add more.
    for name in ("machine", "squared", "intercept", "nu", "epsilon", "positive", *NEUTRAL):
        if stated[name] == getattr(Recipe, name):
            del stated[name]
    facts = {"n": len(problem.y), "d": problem.X.shape[1], **stated}
    facts |= built | {"data_hash": prepared.data.digest(), "test_hash": test_hash}
    return LoadedProblem(Optimum(problem, _TIGHTEST_TIER, seconds), test, facts, tuple(sources))


def _built(name: str, sources: dict[str, str], stated: BaseProblem) -> BaseProblem:
    with users_function(name, sources, {}) as build:
        try:
            problem = build(stated)
        except Exception as error:  # the user's own code may raise anything
            raise ValueError(f"build {name} raised {type(error).__name__}: {error}") from None
    if not isinstance(problem, BaseProblem):
        raise ValueError(f"build {name} must return a problem, not {type(problem).__name__}")
    return problem


def _test_rows(case: Case, held_out: Dataset, prepared: Prepared) -> tuple[Any, Any]:
    extra = held_out.X.shape[1] - prepared.data.X.shape[1]
    if extra < 0 or (extra > 0 and prepared.data.layout.exact_width):
        raise ValueError(f"{case.test} and {case.recipe.data} differ in their number of features")
    y = labels_like(held_out, prepared, case.recipe.task)
    y = replace(prepared, data=replace(held_out, y=y)).y_to_solve
    return case.recipe.transform(held_out.X, prepared.encoding, prepared.scaling), y
