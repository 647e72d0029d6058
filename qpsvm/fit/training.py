"""What is kept of a training: the model, and a record of each solve."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.certificate.decision_bounds import DecisionErrorBound
from qpsvm.certificate.gap import Certificate
from qpsvm.certificate.stack import FIGURES, certificate_from
from qpsvm.errors import NotCertifiedWarning
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.numerics.arrays import Indices
from qpsvm.pickling import Pickled
from qpsvm.results.decision_function import DecisionFunction, Functions
from qpsvm.results.model import Model
from qpsvm.results.solution import Solution
from qpsvm.results.status import Stats, Status
from qpsvm.solvers.run import PHASES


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


# What `Pairs` has for each pair. The last four fields are filled in only by a stack.
RECORD = np.dtype(
    [
        ("worst", float),  # of its certificate
        ("iterations", np.intp),
        ("error_bound", float, 3),
        ("is_final", bool),
        ("figures", float, len(FIGURES)),
        ("used", bool, 2),  # Newton's method, and more than one block
        ("seconds", float, len(PHASES)),
    ]
)


@dataclass(frozen=True, eq=False)
class Pairs(Pickled, Sequence[Pair]):
    """Every solve of a training. A stack's stay in arrays, and each `Pair` is made on request."""

    functions: Functions
    records: NDArray[Any]
    alone: dict[int, Pair] = field(default_factory=dict)  # those that no stack has finished

    @classmethod
    def of(cls, alone: dict[int, Pair], stacked: Pairs | None = None) -> Pairs:
        """Return the pairs that were solved alone, with those of `stacked` in the other places."""
        if stacked is not None and not alone:
            return stacked
        functions = Functions.of([pair.function for pair in alone.values()])
        records = np.zeros(len(alone), RECORD) if stacked is None else stacked.records.copy()
        if stacked is not None:
            order = np.arange(len(stacked))
            order[list(alone)] = len(stacked) + np.arange(len(alone))
            functions = Functions.joined([stacked.functions, functions]).taken(order)
        for number, pair in alone.items():
            summary = pair.certificate.worst, pair.stats.iterations, pair.error_bound or np.inf
            records[["worst", "iterations", "error_bound"]][number] = summary
        return cls(functions, records, alone)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, number: Any) -> Any:
        if (number := range(len(self))[number]) in self.alone:
            return self.alone[number]
        _, iterations, bound, is_final, figures, used, seconds = self.records[number].item()
        solver = "smo+newton" if used[0] else "smo"
        by_phase = dict(zip(PHASES, seconds.tolist(), strict=True))
        return Pair(
            self.functions[number], certificate_from(figures),
            Status.OPTIMAL if is_final else Status.INACCURATE,
            Stats(solver, "dual", bool(used[1]), iterations, 0, by_phase),
            None, (), DecisionErrorBound(*bound),
        )  # fmt: skip


@dataclass(frozen=True, eq=False)
class Certificates(Pickled, Sequence[Certificate]):
    """The certificate of each pair, made on request."""

    pairs: Pairs

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, number: Any) -> Any:
        return self.pairs[number].certificate


@dataclass(frozen=True, eq=False)
class Training(Pickled):
    """A model with the record of each solve. Regression and one-class have a single `Pair`."""

    model: Model
    support: Indices  # grouped by class, as the model's vectors are
    pairs: Pairs

    @property
    def is_certified(self) -> bool:
        return not any(pair.complaint for pair in self.pairs.alone.values())

    @property
    def is_kernel_assumed(self) -> bool:
        return any(pair.certificate.kernel_check == ASSUMED for pair in self.pairs.alone.values())

    def warn(self) -> None:
        """Warn once if any solve is not certified."""
        complaints = [pair.complaint for pair in self.pairs.alone.values() if pair.complaint]
        if not complaints:
            return
        message = complaints[0]
        if len(complaints) > 1:
            others = "classes" if self.model.one_vs_rest else "pairs"
            message += f" So it is for {len(complaints) - 1} more {others}."
        warnings.warn(message, NotCertifiedWarning, stacklevel=3)
