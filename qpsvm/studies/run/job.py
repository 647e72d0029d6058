"""A job is one run of a study. It has a key, it runs, and it compares itself with a stored row."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpsvm.fit.recipe import Prepared
from qpsvm.io.dataset import Dataset
from qpsvm.numerics.arrays import Indices
from qpsvm.problems.labels import label_keys
from qpsvm.problems.tasks import CLASSIFICATION, Task
from qpsvm.studies.run.store import as_stored
from qpsvm.studies.spec.records import Case

Row = dict[str, Any]
LIMITS = ("time_limit", "memory_limit", "crashed")


class Difference(NamedTuple):
    """Between a stored row and a fresh one."""

    words: str
    contradicts: bool  # otherwise another processor or version may explain it


@dataclass(frozen=True, eq=False, kw_only=True)
class Job(ABC):
    """It holds all that a worker needs."""

    case: Case
    # These two go into the manifest. They have the names, and the hashes of the data and the code.
    problem_entry: Row
    contestant_entry: Row
    variant: Any  # what tells it from that contestant's other runs there: a tolerance, or a fold
    settings: dict[str, Any]
    has_other_seeds: bool = False  # whether the study has several
    key: str  # changes exactly when its inputs do. Names are left out, so renaming reruns nothing

    @property
    def seed(self) -> int:
        return int(self.settings["seed"])

    @property
    def run(self) -> list[Any]:
        """Its entry in the manifest."""
        return [
            self.problem_entry["problem"],
            self.contestant_entry["label"],
            self.variant,
            self.key,
        ]

    @property
    def name(self) -> str:
        problem, label, variant, _ = self.run
        return run_name(problem, label, variant, self.seed if self.has_other_seeds else None)

    @abstractmethod
    def fields(self) -> Iterator[Any]:
        """Do the work, in a worker. Yield the row's fields, as dicts, as they become known.

        A kill then loses only what comes after. Any other item only starts a new time cap.
        """

    @abstractmethod
    def differences(self, stored: Row, again: Row, tolerance: float) -> Iterator[Difference]:
        """Yield what differs, the gravest first. A held-out score may move by `tolerance`."""

    def contradictions(self, stored: Row) -> Iterator[str]:
        """Yield what is wrong with a stored row on any machine, before it is run again."""
        planned = as_stored(self.problem_entry | self.contestant_entry)
        planned.pop("form", None)  # a row has the form that was really solved
        return contradictions_with_spec(stored, planned)

    @property
    def needs_code(self) -> bool:
        """Whether it runs anything that the study brought with it."""
        return bool(self.modules())

    def modules(self) -> dict[str, Iterable[str]]:
        """Return each of the user's functions that it runs, with the modules that one needs."""
        return {}

    def as_it_was_run(self, stored: Row) -> Job:
        """Return the job that repeats a stored row."""
        return self

    def changed_input(self, stored: Row) -> tuple[str, str] | None:
        """Return the name of what is no longer as it was for a stored row, and why."""
        problem, label = self.run[:2]
        for name, key, why in (
            (problem, "data_hash", "the data differ from those that were run"),
            (problem, "test_hash", "the data differ from those that were run"),
            (problem, "build_hash", "the source of its build differs from that which was run"),
            (label, "source_hash", "the contestant's source differs from that which was run"),
        ):
            if stored.get(key) != (self.problem_entry | self.contestant_entry).get(key):
                return name, why
        return None


def run_name(problem: str, label: str, variant: Any, seed: int | None) -> str:
    name = f"{problem} / {label} / {variant if isinstance(variant, str) else format(variant, 'g')}"
    return name if seed is None else f"{name} / seed={seed}"


def without_defaults(record: Any, default: Any) -> Row:
    """Return the fields that differ. A key of only those holds when a later release adds more."""
    usual = asdict(default)
    return {name: value for name, value in asdict(record).items() if value != usual[name]}


def rows_of_data(data: Dataset, rows: Indices) -> Dataset:
    return replace(data.on_rows(np.sort(rows)), notes=())


def divided(data: Dataset, task: Task, seed: int, **size: Any) -> list[Dataset]:
    """Return two parts, chosen at random. Each class is divided in the same shares."""
    from sklearn.model_selection import train_test_split

    every, classes = np.arange(len(data.labels)), data.labels if task is CLASSIFICATION else None
    parts = train_test_split(every, random_state=seed, stratify=classes, **size)
    return [rows_of_data(data, rows) for rows in parts]


def labels_like(held_out: Dataset, training: Prepared, task: Task) -> NDArray[Any]:
    """Return the held-out labels as training has them. Two files may write 1 and 1.0."""
    if task is not CLASSIFICATION:
        return held_out.labels
    known = dict(zip(label_keys(training.y).tolist(), training.y.tolist(), strict=True))
    keys = label_keys(held_out.labels).tolist()
    if unseen := set(keys) - known.keys():
        raise ValueError(f"the test rows have the label {min(unseen)!r}, which training lacks")
    return np.array([known[key] for key in keys])


def contradictions_with_spec(stored: dict[str, Any], planned: dict[str, Any]) -> Iterator[str]:
    """Yield the stored settings that differ from those which the spec gives."""
    for name, value in stored.items():
        if name in planned and value != planned[name]:
            yield f"{name} is {value!r}, but the spec and its data give {planned[name]!r}"


def changed(name: str, was: Row, now: Row, contradicts: bool) -> Difference:
    before, after = (
        f"{value:.6g}" if isinstance(value, float) else "absent" if value is None else value
        for value in (was.get(name), now.get(name))
    )
    name = "the objective's excess" if name == "excess" else name
    return Difference(f"{name} was {before}, and is now {after}", contradicts)
