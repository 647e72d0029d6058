"""How a model did on some rows: its accuracy, its error, or the share that it leaves outside."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from qpsvm.io.dataset import label_keys
from qpsvm.problems.machines.by_name import CLASSIFIERS, REGRESSORS

_WORDS = {"accuracy": "accuracy", "rmse": "RMS error", "share_outside": "share outside"}


def score_name(machine: str) -> str:
    """Return the name of a machine's score, as JSON output has it."""
    if machine in CLASSIFIERS:
        return "accuracy"
    return "rmse" if machine in REGRESSORS else "share_outside"


@dataclass(frozen=True)
class Score:
    """A sum over rows, so that the scores of several folds can be added."""

    name: str
    total: float  # the rows that are right, the squared errors, or the rows outside
    rows: int

    @classmethod
    def of(cls, machine: str, truth: NDArray[Any], predicted: NDArray[Any]) -> Score:
        if machine in CLASSIFIERS:
            each = label_keys(truth) == label_keys(predicted)
        elif machine in REGRESSORS:
            each = (truth - predicted) ** 2
        else:
            each = predicted < 0
        return cls(score_name(machine), each.sum().item(), len(truth))

    @property
    def value(self) -> float:
        mean = self.total / self.rows
        return math.sqrt(mean) if self.name == "rmse" else mean

    def __add__(self, other: Score) -> Score:
        return Score(self.name, self.total + other.total, self.rows + other.rows)

    def __str__(self) -> str:
        if self.name == "rmse":
            return f"{_WORDS[self.name]}: {self.value:.6g} ({self.rows} rows)"
        return f"{_WORDS[self.name]}: {100 * self.value:.6g}% ({self.total}/{self.rows})"
