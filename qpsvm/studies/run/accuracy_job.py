"""The runs of an accuracy study: one model, tuned and scored on one division of a data set."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from qpsvm.fit.folds import Limits, shuffled_folds
from qpsvm.fit.outcomes import NO_CERTIFICATE, NO_MODEL, UNFINISHED
from qpsvm.fit.own_estimator import certificate_of, fitted, last_step, named_score, search_estimator
from qpsvm.fit.recipe import Prepared, Recipe
from qpsvm.fit.train import train
from qpsvm.fit.tuning import Tuned, Tuning, sign_of
from qpsvm.io.dataset import Dataset
from qpsvm.numerics.compile_clock import working_time
from qpsvm.numerics.threads import thread_pool
from qpsvm.results.preparation import Layout, transformed
from qpsvm.studies.data_folder import DataFolder, digest_of
from qpsvm.studies.run.contestants import users_function
from qpsvm.studies.run.job import (
    LIMITS,
    Difference,
    Job,
    Row,
    changed,
    divided,
    labels_like,
    rows_of_data,
    without_defaults,
)
from qpsvm.studies.run.users_files import sources_of
from qpsvm.studies.spec.records import Case, Spec, TunedModel

_SUPPORT_TOLERANCE = 0.05  # α need not be unique, as where rows repeat


@dataclass(frozen=True, eq=False, kw_only=True)
class AccuracyJob(Job):
    tuning: Tuning
    training: Dataset
    held_out: Dataset
    model: TunedModel
    scores: Sequence[str]
    sources: dict[str, dict[str, str]]  # for each of the user's functions, the text of its modules

    def modules(self) -> dict[str, Iterable[str]]:
        return dict(self.sources)

    def fields(self) -> Iterator[Any]:
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"):  # the row says it all
            try:
                functions = {
                    name: stack.enter_context(users_function(name, sources, {}))
                    for name, sources in self.sources.items()
                }
                yield None
                row = _tuned_and_scored(self, functions)
            except TimeoutError as error:
                row = {"status": UNFINISHED, "message": str(error)}
            except Exception as error:  # the user's own code may raise anything
                name = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
                row = {"status": NO_MODEL, "message": f"{name}{error}"}
        yield row

    def contradictions(self, stored: Row) -> Iterator[str]:
        if stored["key"] != self.key:
            yield "its row is not of the model and the rows that the spec asks for"

    def differences(self, stored: Row, again: Row, tolerance: float) -> Iterator[Difference]:
        stored, again = (row | row.get("scores", {}) for row in (stored, again))

        def is_within(name: str, distance: float) -> bool:
            return (
                name not in stored | again
                or abs(stored.get(name, np.nan) - again.get(name, np.nan)) <= distance
            )

        if {stored["status"], again["status"]} & set(LIMITS):
            return
        unit = 1.0 if self.tuning.sign > 0 else float(self.held_out.labels.std())
        if stored["status"] != again["status"]:
            yield changed("status", stored, again, contradicts=True)
        for name in ("cross_validated", "score", *self.scores[1:]):
            if not is_within(name, 1e-9 * unit):
                yield changed(name, stored, again, not is_within(name, tolerance * unit))
        if stored.get("chosen") != again.get("chosen"):  # only a tie can explain that
            yield changed("chosen", stored, again, 0 in (stored.get("tied"), again.get("tied")))
        elif not is_within("support", _SUPPORT_TOLERANCE * again.get("support", 0)):
            yield changed("support", stored, again, contradicts=True)


def accuracy_jobs(spec: Spec, case: Case, folder: DataFolder) -> Iterator[Job]:
    """Yield a job for each model, on each division of the case's rows."""
    recipe, (seed,) = replace(spec.contestants[0].on(case).recipe, scale=None), spec.seeds
    prepared = replace(recipe, classes=case.recipe.classes).prepare(folder.training(recipe))
    data, task, test = prepared.data, recipe.task, None
    if case.rows is not None and case.rows < len(data.labels):
        data = divided(data, task, seed, train_size=case.rows)[0]
    divisions = {}
    if split := case.split:
        divisions[f"split {split.seed}"] = divided(
            data, task, split.seed, test_size=split.test_share
        )
    folds = shuffled_folds(task, data.labels, case.folds, seed) if case.folds else []
    for number, fold in enumerate(folds, 1):
        parts = fold.training, fold.held
        divisions[f"fold {number}"] = [rows_of_data(data, rows) for rows in parts]
    if case.test:
        test = folder.test(case.test, recipe)
        test = prepared.selection.apply(test) if prepared.selection else test
        divisions["test"] = [data, replace(test, y=labels_like(test, prepared, task))]
    entry = {
        "problem": split.of if split else case.name,
        "n": len(data.labels),
        "d": prepared.X.shape[1],
    }
    entry |= {"data_hash": data.digest(), "test_hash": test and test.digest()}

    for model, (name, (training, held_out)) in product(spec.contestants, divisions.items()):
        tuning = model.on(case)
        tuning.check(training)
        if model.estimator and tuning.class_weight:
            raise ValueError(
                f"class_weight cannot reach {model.estimator}; give it to each machine"
            )
        own = [name for name in (model.estimator, *spec.scores) if name and ":" in name]
        sources = {name: sources_of(name, folder.home, "the function")[0] for name in own}
        source_hash = {"source_hash": digest_of(sources)} if sources else {}
        stated = asdict(replace(tuning, grid=tuning.whole_grid(training.y)))
        stated["recipe"] = without_defaults(tuning.recipe, Recipe(recipe.data))
        stated["recipe"].pop("reading", None)
        if sources or spec.scores[1:]:
            stated |= {"own": [model.estimator, model.grid, spec.scores]} | source_hash
        yield AccuracyJob(
            case=case,
            problem_entry=entry,
            contestant_entry={"label": model.label} | source_hash,
            variant=name,
            settings=spec.settings | {"seed": seed},
            key=digest_of([[training.digest(), held_out.digest()], stated, spec.settings]),
            tuning=tuning,
            training=training,
            held_out=held_out,
            model=model,
            scores=spec.scores,
            sources=sources,
        )


def _tuned_and_scored(job: AccuracyJob, functions: dict[str, Any]) -> Row:
    started, prepared = working_time(), job.tuning.recipe.prepare(job.training)
    limits = Limits(time.time() + job.settings["time_limit"], job.settings["memory_limit_gb"] * 5e8)
    scorers = {name: partial(named_score, name, prepared.positive) for name in job.scores}
    scorers |= {name: functions[name] for name in job.scores if name in functions}
    if make := functions.get(job.model.estimator or ""):
        tuned, model, row = _with_estimator(job, make, scorers[job.scores[0]], prepared, limits)
    else:
        tuned, model, row = _with_machine(job, functions.get(job.scores[0]), prepared, limits)
    seconds, statuses = working_time() - started, tuned.outcomes.statuses
    if UNFINISHED in statuses:
        return {"status": UNFINISHED}

    X = transformed(job.held_out.X, prepared.encoding, prepared.scaling)
    scores = {
        name: sign_of(name) * float(score(model, X, job.held_out.labels, job.held_out.attributes))
        for name, score in scorers.items()
    }
    worst = np.fmax.reduce([*tuned.outcomes.worst_certificates, row.pop("worst")])
    is_certified = row.pop("is_certified") and "inaccurate" not in statuses
    status = "optimal" if is_certified else "inaccurate"
    return row | {
        "status": NO_CERTIFICATE if np.isnan(worst) else status,
        "score": scores.pop(job.scores[0]),
        "scores": scores or None,
        "cross_validated": sign_of(job.scores[0]) * float(tuned.scores[tuned.best.number].mean()),
        "chosen": tuned.best.setting,
        "tied": None if tuned.tied is None else len(tuned.tied),
        "edges": tuned.edges,
        "worst_certificate": float(worst),
        "seconds": seconds,
    }


def _with_machine(
    job: AccuracyJob, function: Any, prepared: Prepared, limits: Limits
) -> tuple[Tuned, Any, Row]:
    """Return the search, a model that takes features as each fold's does, and what its row says."""
    tuned = job.tuning.search(prepared, limits, function=function)
    with thread_pool():
        training = train(tuned.best.trainer.task(prepared.X, prepared.y_to_solve))
    layout = Layout(prepared.X.shape[1], exact_width=False)
    model = replace(prepared.like_an_estimator(training.model), layout=layout)
    support = None if job.tuning.multiclass == "crammer_singer" else len(training.support)
    worst = float(training.pairs.records["worst"].max())
    return tuned, model, {"support": support, "worst": worst, "is_certified": training.is_certified}


def _with_estimator(
    job: AccuracyJob, make: Any, score: Any, prepared: Prepared, limits: Limits
) -> tuple[Tuned, Any, Row]:
    tuning, y = job.tuning, prepared.y
    folds = shuffled_folds(tuning.recipe.task, y, tuning.folds, tuning.seed)
    tuned = search_estimator(make, job.model.grid, prepared, folds, score, limits)
    model = fitted(make(), tuned.best.setting, prepared.X, y, prepared.data.attributes)
    support = getattr(last_step(model)[1], "support_", None)
    worst, is_certified = certificate_of(model)
    row = {"support": None if support is None else len(support)}
    return tuned, model, row | {"worst": worst, "is_certified": is_certified}
