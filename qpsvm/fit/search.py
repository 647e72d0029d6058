"""The one search: every cell of a grid is trained on every fold, and scored on its held-out rows.

`GridSearchCV`, `tune`, `sweep`, `--cv`, the probabilities and accuracy studies each give it their
cells and a way to score, and present its outcomes. It shares two things. Cells with the same
kernel share its matrix. Those that differ only in C form a *path*, on which each fit starts from
the one before.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from qpsvm.fit.folds import NO_LIMITS, Fold, Limits, SharedKernel, cross_validate
from qpsvm.fit.held_out import HeldOut, held_out_values
from qpsvm.fit.outcomes import Outcome, Outcomes, Scored
from qpsvm.fit.train import train_along
from qpsvm.fit.trainer import Trainer, TrainingTask
from qpsvm.fit.training import Training
from qpsvm.kernels.definitions import Precomputed
from qpsvm.kernels.gram import Gram, SubsetGram
from qpsvm.numerics.arrays import Features, rows_of
from qpsvm.numerics.compilation import compile_from_now_on
from qpsvm.numerics.compile_clock import working_time
from qpsvm.problems.training_set import TrainingSet, input_rows
from qpsvm.results.status import Status
from qpsvm.solvers.budget import TINY_ROWS
from qpsvm.solvers.kernel_cache import with_kernel_cache

_OF_KERNEL = ("", "kernel", "gamma", "degree", "coef0")  # "" stands for a whole other trainer
_MOST_UNCOMPILED_FITS = 50  # so many take as long as compiling does


class Cell(NamedTuple):
    number: int  # in the grid
    setting: Mapping[str, Any]  # its values in the grid, which tell it from the other cells
    trainer: Trainer


@dataclass(frozen=True, eq=False)
class FittedPath:
    """The cells of one path, trained on one fold."""

    cells: list[Cell]
    trainings: list[Training]
    task: TrainingTask
    fold: Fold
    X_held: Features
    whole_kernel: Gram | None  # on the training and the held-out rows, if the folds share it

    def held_out(self) -> list[HeldOut]:
        """Return each cell's decision values on the held-out rows, with their error bounds."""
        if "constraints" in self.task.parameters:  # only the model has the constraints' points
            values = [each.model.decision_values(self.X_held) for each in self.trainings]
            return list(map(HeldOut.unbounded, values))
        X = self.task.trainer.features(self.X_held)
        return held_out_values(self.task.data, self.trainings, X, self.fold, self.whole_kernel)


@dataclass(frozen=True, eq=False)
class Search:
    """The rows of a search, and how a fit is scored. It is sent to every worker."""

    X: Features
    y: Any
    folds: Sequence[Fold]
    score: Callable[[FittedPath], Iterable[Scored]]  # for each cell of the path
    sample_weight: Any = None
    attributes: Any = None

    def run(
        self,
        cells: Sequence[Cell],
        limits: Limits = NO_LIMITS,
        transform: Callable[[Fold], Fold] | None = None,
    ) -> Generator[tuple[int, int, Outcome], None, None]:
        """Yield the numbers of a cell and a fold, and the outcome, as each is finished."""
        from joblib.parallel import ThreadingBackend, get_active_backend

        if len(cells) * len(self.folds) > _MOST_UNCOMPILED_FITS:
            compile_from_now_on()
        is_in_threads = isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend)
        if is_in_threads and self.folds and len(self.folds[0].training) <= TINY_ROWS:
            limits = limits._replace(n_jobs=1)
        groups = grouped(cells, lambda name: name.partition("__")[0] in _OF_KERNEL)
        return cross_validate(self._fit_group, groups, self.folds, limits, transform)

    def outcomes(self, cells: Sequence[Cell], *how: Any, **collecting: Any) -> Outcomes:
        """Return what `run` yields, as a table."""
        return Outcomes.of(self.run(cells, *how), len(cells), len(self.folds), **collecting)

    def _fit_group(self, cells: list[Cell], fold: Fold, shared: SharedKernel) -> dict[int, Outcome]:
        """Return the outcome of each cell that was finished in time."""
        unit, outcomes = _Unit(self, fold, shared, len(cells)), dict[int, Outcome]()
        paths = grouped(cells, lambda name: name != "C")
        while paths and not shared.budget.is_spent:
            path = paths.pop(0)
            try:
                outcomes |= dict(unit.fit_path(path))
            except Exception as error:
                if len(path) == 1:
                    outcomes[path[0].number] = Outcome(error=error)
                else:  # one bad C must not take the others with it
                    paths += [[cell] for cell in path]
        return outcomes


def grouped(cells: Iterable[Cell], must_agree: Callable[[str], bool]) -> list[list[Cell]]:
    """Return the cells in groups that have the same values of some parameters."""
    groups = defaultdict(list)
    for cell in cells:
        # A grid hands out the same objects again and again, so identity tells equal values. The
        # type counts too, since 1 often means a count where 1.0 means a share.
        key = frozenset(
            (name, type(value), value if isinstance(value, Real | str) else id(value))
            for name, value in cell.setting.items()
            if must_agree(name)
        )
        groups[key].append(cell)
    return list(groups.values())


@dataclass(eq=False)
class _Unit:
    """The cells that share a kernel, on one fold."""

    search: Search
    fold: Fold
    shared: SharedKernel
    n_cells: int
    gram: Gram | None = None  # on the training rows, once it is stored

    def fit_path(self, cells: list[Cell]) -> Iterator[tuple[int, Outcome]]:
        started, search, fold = working_time(), self.search, self.fold
        if fold.error is not None:
            raise fold.error
        cells = sorted(cells, key=lambda cell: cell.trainer.parameters.get("C", 0))
        trainer, costs = cells[0].trainer, [cell.trainer.parameters.get("C") for cell in cells]
        is_precomputed = trainer.kernel in ("precomputed", Precomputed())
        X, X_held = fold.transformed or (
            input_rows(search.X, rows, fold.training, is_precomputed)
            for rows in (fold.training, fold.held)
        )
        n_rows = len(search.X) if isinstance(search.X, list | tuple) else search.X.shape[0]
        by_row = search.y, search.sample_weight, search.attributes
        task = trainer.task(X, *(rows_of(each, fold.training, n_rows) for each in by_row))
        task = self._with_stored_kernel(task)

        path = FittedPath([], [], task, fold, X_held, self.shared.gram)
        for cell, found in zip(cells, train_along(task, costs), strict=True):
            if self.shared.budget.is_spent and _was_cut_short(found):
                break
            if isinstance(found, Exception):
                yield cell.number, Outcome(error=found)
            else:
                path.cells.append(cell)
                path.trainings.append(found)
        fitted = working_time()
        scores = list(search.score(path)) if path.cells else []
        seconds = np.array([fitted - started, working_time() - fitted]) / max(len(scores), 1)
        for cell, training, scored in zip(path.cells, path.trainings, scores, strict=True):
            yield cell.number, Outcome.of(scored, training, *seconds)

    def _with_stored_kernel(self, task: TrainingTask) -> TrainingTask:
        """Return the task with its kernel matrix, if that is worth storing."""
        search, data = self.search, task.data
        if self.gram is None and data.features is None and task.trainer.has_one_kernel:
            all_rows = partial(TrainingSet.from_input, search.X, data.kernel, None, copy=False)
            if whole := self.shared.matrix(all_rows, self.n_cells * len(search.folds)):
                self.gram = SubsetGram(whole, self.fold.training)
        if self.gram is None and data.features is None and self.n_cells > 1:
            gram = with_kernel_cache(data, task.new_run(), data.n_rows, self.n_cells).gram
            self.gram = gram if gram.is_stored else None
        return task if self.gram is None else replace(task, data=data.with_gram(self.gram))


def _was_cut_short(found: Training | Exception) -> bool:
    pairs = found.pairs.alone.values() if isinstance(found, Training) else ()
    return any(pair.status is Status.TIME_LIMIT for pair in pairs)
