"""How a model did on some rows: its accuracy, its error, or the share that it leaves outside."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.io.dataset import Dataset
from qpsvm.io.prepare import Selection
from qpsvm.problems.labels import label_keys
from qpsvm.problems.tasks import CLASSIFICATION, REGRESSION, Task
from qpsvm.reporting.spelling import counted
from qpsvm.results.model import Model

_WORDS = {"accuracy": "accuracy", "rmse": "RMS error", "share_outside": "share outside"}


@dataclass(frozen=True)
class Score:
    """A sum over rows, so that the scores of several folds can be added."""

    name: str
    total: float  # the rows that are right, the squared errors, or the rows outside
    rows: int

    @classmethod
    def of(cls, task: Task, truth: NDArray[Any], predicted: NDArray[Any]) -> Score:
        if task is CLASSIFICATION:
            each = label_keys(truth) == label_keys(predicted)
        elif task is REGRESSION:
            each = (truth - predicted) ** 2
        else:
            each = predicted < 0
        return cls(task.score, each.sum().item(), len(truth))

    @property
    def value(self) -> float:
        mean = self.total / self.rows
        return math.sqrt(mean) if self.name == "rmse" else mean

    def __add__(self, other: Score) -> Score:
        return Score(self.name, self.total + other.total, self.rows + other.rows)

    def __str__(self) -> str:
        if self.name == "rmse":
            return f"{_WORDS[self.name]}: {self.value:.6g} ({counted(self.rows, 'row')})"
        return f"{_WORDS[self.name]}: {100 * self.value:.6g}% ({self.total}/{self.rows})"


def comparable(model: Model, data: Dataset, predicted: NDArray[Any]) -> tuple[Any, Any]:
    """Return the true and the predicted labels, on the rows of the model's classes."""
    truth = data.labels
    if model.class_groups:
        selected, truth = Selection(model.class_groups).relabel(truth)
        predicted = predicted[selected]
    is_classifier = model.task is CLASSIFICATION
    if is_classifier and not np.isin(label_keys(truth), label_keys(model.classes)).any():
        raise ValueError(
            f"none of the data's labels {np.unique(data.labels)[:6].tolist()} is among the "
            f"model's classes {model.classes[:6].tolist()}. Correct them, or to predict without a "
            "score, remove their column."
        )
    return truth, predicted


def confusion_matrix(
    classes: NDArray[Any], truth: NDArray[Any], predicted: NDArray[Any]
) -> dict[str, dict[str, int]]:
    """Return the rows by true class and then by predicted class. A true class may be a new one."""
    known, true_keys = label_keys(classes).tolist(), label_keys(truth).tolist()
    counts = Counter(zip(true_keys, label_keys(predicted).tolist(), strict=True))
    return {
        true: {guess: counts[true, guess] for guess in known}
        for true in dict.fromkeys(known + true_keys)
    }
