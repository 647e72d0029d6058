"""The outcome of each cell of a search on each fold, and whether its winner really is the best."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpsvm.errors import NotCertifiedWarning
from qpsvm.fit.training import Training
from qpsvm.numerics.arrays import Indices, Matrix, Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.reporting.progress import counting_bar
from qpsvm.results.summary import ASSUMED_NOTE

UNFINISHED, NO_MODEL, NO_CERTIFICATE = "time_limit", "no_model", "no_certificate"
MEAN_DIGITS = 12  # means that agree this far differ only by how they were added


class Scored(NamedTuple):
    """What a fit scores, and the range in which the exact optimum's score must lie."""

    score: Any
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True)
class Outcome:
    """Of one cell on one fold."""

    scored: Scored = field(default=Scored(math.nan))
    worst_certificate: float = math.nan
    is_certified: bool = True
    is_kernel_assumed: bool = False
    fit_time: float = 0.0
    score_time: float = 0.0
    error: Exception | None = None  # why there is no model; a `TimeoutError` if time ran out

    @classmethod
    def of(cls, scored: Scored, training: Training, *seconds: float) -> Outcome:
        worst = float(training.pairs.records["worst"].max())
        fit_time, score_time = seconds
        flags = training.is_certified, training.is_kernel_assumed
        return cls(scored, worst, *flags, fit_time, score_time)


@dataclass(frozen=True, eq=False)
class Outcomes:
    table: list[list[Outcome]]  # a row for each cell, and a column for each fold

    @classmethod
    def of(
        cls,
        found: Generator[tuple[int, int, Outcome], None, None],
        n_cells: int,
        n_folds: int,
        may_fail: Any = (),
        progress: bool = False,
    ) -> Outcomes:
        """Collect what a search yields. An error is raised at once, unless it is of `may_fail`."""
        table = [[Outcome(error=TimeoutError())] * n_folds for _ in range(n_cells)]
        with closing(found), counting_bar(n_cells * n_folds, "fits", progress) as count:
            for cell, fold, outcome in found:
                if outcome.error is not None and not isinstance(outcome.error, may_fail):
                    raise outcome.error
                table[cell][fold] = outcome
                count()
        return cls(table)

    def each(self, read: Callable[[Outcome], Any]) -> NDArray[Any]:
        """Return an array of something about each outcome, by cell and by fold."""
        return np.array([[read(outcome) for outcome in row] for row in self.table], dtype=float)

    @cached_property
    def statuses(self) -> NDArray[np.str_]:
        return np.array([_status(row) for row in self.table])

    @cached_property
    def worst_certificates(self) -> Vector:
        return self.each(lambda outcome: outcome.worst_certificate).max(axis=1)

    @cached_property
    def ranges(self) -> Matrix | None:
        """The least and the most that each cell's exact optima may score, in the mean."""
        ends = self.each(lambda outcome: outcome.scored[1:])
        return None if np.isnan(ends).all() else ends.mean(axis=1)

    def rivals(self, best: int) -> list[int] | None:
        """Return the other cells whose exact optima may score as high, or None with no ranges.

        A cell with no model is no rival. One that was not finished, or has no range, is.
        """
        if self.ranges is None:
            return None
        least = self.ranges[best, 0]
        is_beaten = self.ranges[:, 1] < least - abs(least) / 10**MEAN_DIGITS
        may_win = ~is_beaten & (self.statuses != NO_MODEL)
        return [cell for cell in np.flatnonzero(may_win).tolist() if cell != best]

    def check(self, error_score: Any = math.nan) -> None:
        """Warn of cells that have no certified score, and raise if no cell has a score."""
        from sklearn.exceptions import FitFailedWarning

        counts, total = Counter(self.statuses.tolist()), len(self.table)
        outcomes = [outcome for row in self.table for outcome in row]
        errors = [o.error for o in outcomes if o.error and not isinstance(o.error, TimeoutError)]
        if counts[UNFINISHED] and counts[UNFINISHED] + counts[NO_MODEL] == total:
            raise TimeoutError("time_limit ran out before any cell was finished on every fold")
        if len(errors) == len(outcomes):
            first = errors[0]
            raise ValueError(f"all {len(errors)} fits failed. The first: {first}") from first
        if errors:
            message = (
                f"{len(errors)} of {len(outcomes)} fits have no model, and score {error_score}"
            )
            warnings.warn(f"{message}. The first: {errors[0]}", FitFailedWarning, stacklevel=3)
        if counts["inaccurate"]:
            message = f"{counts['inaccurate']} of {total} cells are not certified on every fold"
            warnings.warn(f"{message}; see each cell's status", NotCertifiedWarning, stacklevel=3)
        if any(outcome.is_kernel_assumed for outcome in outcomes):
            warnings.warn(ASSUMED_NOTE, stacklevel=3)
        if counts[UNFINISHED]:
            message = f"time_limit left {counts[UNFINISHED]} of {total} cells unfinished"
            warnings.warn(f"{message}; the best is chosen among the others", stacklevel=3)


def _status(folds: list[Outcome]) -> str:
    if errors := [outcome.error for outcome in folds if outcome.error is not None]:
        return UNFINISHED if all(isinstance(e, TimeoutError) for e in errors) else NO_MODEL
    if any(math.isnan(outcome.worst_certificate) for outcome in folds):
        return NO_CERTIFICATE
    return "optimal" if all(outcome.is_certified for outcome in folds) else "inaccurate"


def ranks(means: Iterable[float], digits: int = MEAN_DIGITS) -> Indices:
    """Return each cell's rank from 1, highest mean first. The winner is the first of rank 1.

    Means that agree to so many digits are tied, and a cell with no mean comes last.
    """
    rounded = np.array([-math.inf if math.isnan(m) else float(f"{m:.{digits}g}") for m in means])
    return 1 + np.searchsorted(np.sort(-rounded), -rounded)


def edges(cells: Sequence[Mapping[str, Any]], best: int) -> list[str]:
    """Return the parameters whose best value is the smallest or the largest of three or more."""
    found = []
    for name, value in cells[best].items():
        tried: set[Any] = {cell[name] for cell in cells if isinstance(cell.get(name), Real)}
        can_go_further = isinstance(value, Real) and math.isfinite(value)
        if can_go_further and len(tried) >= 3 and value in (min(tried), max(tried)):
            found.append(name)
    return found
