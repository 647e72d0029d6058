"""The runs of an accuracy study: one model, tuned and scored on one division of a data set."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from qpsvm.fit.folds import Limits, shuffled_folds
from qpsvm.fit.held_out import HeldOut, held_out_score
from qpsvm.fit.outcomes import NO_MODEL, UNFINISHED
from qpsvm.fit.recipe import Recipe
from qpsvm.fit.tuning import SCORES, Tuning
from qpsvm.io.dataset import Dataset
from qpsvm.numerics.arrays import Indices
from qpsvm.numerics.compile_clock import working_time
from qpsvm.problems.labels import label_keys
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.studies.accuracy.spec import AccuracySpec, Source
from qpsvm.studies.data_folder import DataFolder, digest_of


@dataclass(frozen=True, eq=False)
class Division:
    """A data set's training rows and held-out rows."""

    name: str
    training: Dataset
    held_out: Dataset
    hashes: tuple[str, str]


@dataclass(frozen=True, eq=False)
class AccuracyJob:
    source: Source
    label: str
    division: Division
    tuning: Tuning
    settings: dict[str, Any]
    facts: dict[str, Any]  # of the whole data set, for the manifest

    @property
    def name(self) -> str:
        return f"{self.source.name} / {self.label} / {self.division.name}"

    @property
    def data(self) -> str:
        return self.source.data

    @property
    def seed(self) -> int:
        return self.tuning.seed

    @cached_property
    def key(self) -> str:
        """Names and labels are left out, so that renaming reruns nothing."""
        tuning = asdict(replace(self.tuning, grid=self.tuning.whole_grid(self.division.training.y)))
        # A field at its default stays out, so that a later release may add more.
        unstated = asdict(Recipe("")) | {key: tuning["recipe"][key] for key in ("data", "reading")}
        tuning["recipe"] = {k: v for k, v in tuning["recipe"].items() if v != unstated[k]}
        return digest_of([self.division.hashes, tuning, self.settings])


def plan_accuracy(
    spec: AccuracySpec, folder: DataFolder, faults: dict[str, str] | None = None
) -> list[AccuracyJob]:
    """Read all the data. Faults go into `faults` by the data set's name, or are raised."""
    settings = {k: float(getattr(spec, k)) for k in ("time_limit", "memory_limit_gb", "threads")}
    jobs = []
    for source in spec.sources:
        try:
            tunings = [model.on(source) for model in spec.models]
            facts, divisions = _load(source, tunings[0].recipe, spec.seed, folder)
            for model, tuning in zip(spec.models, tunings, strict=True):
                # The classes have been selected by now.
                tuning = replace(tuning, recipe=replace(tuning.recipe, classes=None))
                for division in divisions:
                    tuning.check(division.training)
                    jobs.append(AccuracyJob(source, model.label, division, tuning, settings, facts))
        except (ValueError, OSError) as error:
            if faults is None:
                raise ValueError(f"{source.key}: {error}") from None
            faults[source.name] = str(error)
    return jobs


def _load(
    source: Source, recipe: Recipe, seed: int, folder: DataFolder
) -> tuple[dict[str, Any], list[Division]]:
    prepared = replace(recipe, scale=None).prepare(folder.training(recipe))
    data, is_classes = prepared.data, recipe.task is CLASSIFICATION

    def rows_of(rows: Indices) -> Dataset:
        return replace(data, X=data.X[np.sort(rows)], y=data.labels[np.sort(rows)], notes=())

    def divided(state: int, **size: Any) -> Any:
        every, by = np.arange(len(data.labels)), data.labels if is_classes else None
        return train_test_split(every, random_state=state, stratify=by, **size)

    if source.rows is not None and source.rows < len(data.labels):
        data = rows_of(divided(seed, train_size=source.rows)[0])
    parts, test_hash = dict[str, Any](), None
    for split in source.splits:
        parts[f"split {split}"] = map(rows_of, divided(split, test_size=source.test_share))
    if source.folds:
        for number, fold in enumerate(
            shuffled_folds(recipe.task, data.labels, source.folds, seed), 1
        ):
            parts[f"fold {number}"] = map(rows_of, (fold.training, fold.held))
    if source.test:
        test = folder.test(source.test, recipe)
        test = prepared.selection.apply(test) if prepared.selection else test
        parts["test"], test_hash = (
            (data, _with_labels_of(data, test) if is_classes else test),
            test.digest(),
        )
    facts = {"problem": source.name, "n": len(data.labels), "d": data.X.shape[1]}
    facts |= {"data_hash": data.digest(), "test_hash": test_hash}
    return facts, [
        Division(name, training, held, (training.digest(), held.digest()))
        for name, (training, held) in parts.items()
    ]


def _with_labels_of(training: Dataset, test: Dataset) -> Dataset:
    """Two files may spell a label differently, as 1 and 1.0."""
    classes = np.unique(training.labels)
    known = dict(zip(label_keys(classes).tolist(), range(len(classes)), strict=True))
    keys = label_keys(test.labels).tolist()
    if unseen := set(keys) - known.keys():
        raise ValueError(f"the test file has the label {min(unseen)!r}, which training lacks")
    return replace(test, y=classes[[known[key] for key in keys]])


def tune_and_score(job: AccuracyJob) -> Iterator[dict[str, Any]]:
    """Yield nothing much when ready, and then the row. It runs in a worker process."""
    tuning, held_out = job.tuning, job.division.held_out
    yield {}
    started, prepared = working_time(), tuning.recipe.prepare(job.division.training)
    limits = Limits(time.time() + job.settings["time_limit"], job.settings["memory_limit_gb"] * 5e8)
    with warnings.catch_warnings(action="ignore"):  # the row says all that they would
        try:
            tuned = tuning.search(prepared, limits)
        except (TimeoutError, ValueError) as error:
            status = UNFINISHED if isinstance(error, TimeoutError) else NO_MODEL
            yield {"status": status, "message": str(error)}
            return
        if UNFINISHED in (statuses := tuned.outcomes.statuses):
            yield {"status": UNFINISHED}
            return
        training = prepared.train(tuned.best.trainer)
        model, seconds = training.model, working_time() - started
        found = HeldOut.unbounded(model.decision_values(held_out.X))
        scored = held_out_score(SCORES[str(tuning.score)][1], model, found, held_out.labels)
    certificates = [*tuned.outcomes.worst_certificates, *(c.worst for c in model.certificates)]
    yield {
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
