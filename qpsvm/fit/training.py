"""What is kept of a training: the model, and a record of each solve."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from qpsvm.certificate.decision_bounds import DecisionErrorBound
from qpsvm.certificate.gap import Certificate
from qpsvm.errors import NotCertifiedWarning
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.numerics.arrays import Indices
from qpsvm.pickling import Pickled
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import Model
from qpsvm.results.solution import Solution
from qpsvm.results.status import Stats, Status


@dataclass(frozen=True, eq=False)
class Pair(Pickled):
    """What is kept of one solve. `function.rows` are rows of the whole training set."""

    function: DecisionFunction
    certificate: Certificate
    status: Status
    stats: Stats
    complaint: str | None  # why it is not certified
    notes: Sequence[str]
    error_bound: DecisionErrorBound | None = None
    solution: Solution | None = None


@dataclass(frozen=True, eq=False)
class Training(Pickled):
    """A model with the record of each solve. Regression and one-class have a single `Pair`."""

    model: Model
    support: Indices  # grouped by class, as the model's vectors are
    pairs: list[Pair]

    @property
    def is_certified(self) -> bool:
        return not any(pair.complaint for pair in self.pairs)

    @property
    def is_kernel_assumed(self) -> bool:
        return any(pair.certificate.kernel_check == ASSUMED for pair in self.pairs)

    def warn(self) -> None:
        """Warn once if any solve is not certified."""
        complaints = [pair.complaint for pair in self.pairs if pair.complaint]
        if not complaints:
            return
        message = complaints[0]
        if len(complaints) > 1:
            others = "classes" if self.model.one_vs_rest else "pairs"
            message += f" So it is for {len(complaints) - 1} more {others}."
        warnings.warn(message, NotCertifiedWarning, stacklevel=3)
