"""The runs of an accuracy study: one model, tuned and scored on one division of a data set."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from qpsvm.fit.folds import Limits, shuffled_folds
from qpsvm.fit.held_out import HeldOut, held_out_score
from qpsvm.fit.outcomes import NO_MODEL, UNFINISHED
from qpsvm.fit.recipe import Recipe
from qpsvm.fit.tuning import SCORES, Tuning
from qpsvm.io.dataset import Dataset
from qpsvm.numerics.compile_clock import working_time
from qpsvm.studies.data_folder import DataFolder, digest_of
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
from qpsvm.studies.spec import Case, Spec

_SUPPORT_TOLERANCE = 0.05  # α need not be unique, as where rows repeat


@dataclass(frozen=True, eq=False, kw_only=True)
class AccuracyJob(Job):
    tuning: Tuning
    training: Dataset
    held_out: Dataset

    def fields(self) -> Iterator[Any]:
        yield None
        yield _tuned_and_scored(self)

    def contradictions(self, stored: Row) -> Iterator[str]:
        if stored["key"] != self.key:
            yield "its row is not of the model and the rows that the spec asks for"

    def differences(self, stored: Row, again: Row, tolerance: float) -> Iterator[Difference]:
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
        for name in ("cross_validated", "score"):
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
    for number, fold in enumerate(
        shuffled_folds(task, data.labels, case.folds, seed) if case.folds else [], 1
    ):
        divisions[f"fold {number}"] = [
            rows_of_data(data, rows) for rows in (fold.training, fold.held)
        ]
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
        stated = asdict(replace(tuning, grid=tuning.whole_grid(training.y)))
        stated["recipe"] = without_defaults(tuning.recipe, Recipe(recipe.data))
        stated["recipe"].pop("reading", None)
        yield AccuracyJob(
            case=case,
            problem_entry=entry,
            contestant_entry={"label": model.label},
            variant=name,
            settings=spec.settings | {"seed": seed},
            key=digest_of([[training.digest(), held_out.digest()], stated, spec.settings]),
            tuning=tuning,
            training=training,
            held_out=held_out,
        )


def _tuned_and_scored(job: AccuracyJob) -> Row:
    tuning, held_out = job.tuning, job.held_out
    started, prepared = working_time(), tuning.recipe.prepare(job.training)
    limits = Limits(time.time() + job.settings["time_limit"], job.settings["memory_limit_gb"] * 5e8)
    with warnings.catch_warnings(action="ignore"):  # the row says all that they would
        try:
            tuned = tuning.search(prepared, limits)
        except (TimeoutError, ValueError) as error:
            status = UNFINISHED if isinstance(error, TimeoutError) else NO_MODEL
            return {"status": status, "message": str(error)}
        if UNFINISHED in (statuses := tuned.outcomes.statuses):
            return {"status": UNFINISHED}
        training = prepared.train(tuned.best.trainer)
        model, seconds = training.model, working_time() - started
        found = HeldOut.unbounded(model.decision_values(held_out.X))
        scored = held_out_score(SCORES[str(tuning.score)][1], model, found, held_out.labels)
    certificates = [*tuned.outcomes.worst_certificates, *(c.worst for c in model.certificates)]
    return {
        "status": "optimal"
        if training.is_certified and "inaccurate" not in statuses
        else "inaccurate",
        "score": tuning.sign * float(scored.score),
        "cross_validated": tuning.sign * float(tuned.scores[tuned.best.number].mean()),
        "chosen": tuned.best.setting,
        "tied": None if tuned.tied is None else len(tuned.tied),
        "edges": tuned.edges,
        "support": None if tuning.multiclass == "crammer_singer" else len(training.support),
        "worst_certificate": float(np.nanmax(certificates)),
        "seconds": seconds,
    }
