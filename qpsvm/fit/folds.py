"""Share out the work of a cross-validation among threads, processes or a cluster.

Its unit of work is one *group* of cells on one fold. The cells of a group have the same kernel, and
so share its matrix. If the features do not depend on the fold, all the folds share that matrix too.
"""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import Any, NamedTuple, TypeVar

import numpy as np

from qpsvm.fit.outcomes import Outcome
from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import Indices
from qpsvm.numerics.memory import available_bytes
from qpsvm.numerics.threads import available_threads, thread_pool
from qpsvm.problems.labels import label_keys
from qpsvm.problems.tasks import CLASSIFICATION, Task
from qpsvm.problems.training_set import TrainingSet
from qpsvm.solvers.budget import Budget, budget_in_force
from qpsvm.solvers.kernel_cache import shared
from qpsvm.solvers.run import Run

Group = TypeVar("Group")


@dataclass(frozen=True, eq=False)
class Fold:
    """Which rows are trained on, and which are held out."""

    training: Indices
    held: Indices
    # Both sets of rows, if they have been transformed, as by a scaler fitted to the first:
    transformed: tuple[Any, Any] | None = None
    transformer: Any = None
    error: Exception | None = None  # if that failed


class Limits(NamedTuple):
    deadline: float = math.inf  # no unit is begun after this, and solves stop at it
    memory: float | None = None
    # As in joblib, whose backend in force is used. By default it is that of `parallel_config`, or
    # else a thread for each core.
    n_jobs: int | None = None


NO_LIMITS = Limits()


def shuffled_folds(task: Task, y: Any, count: int, seed: int = 0) -> list[Fold]:
    """A classifier's folds are stratified."""
    from sklearn.model_selection import KFold, StratifiedKFold

    most, whose = len(y), "the data's"
    if task is CLASSIFICATION:
        classes, sizes = np.unique(y, return_counts=True)
        most, whose = sizes.min(), f"the smallest class's ({classes[sizes.argmin()]})"
    if not 2 <= count <= most:
        raise ValueError(
            f"cross-validation (--cv) takes from 2 folds to {whose} {most} rows, not {count}"
        )
    splitter = StratifiedKFold if task is CLASSIFICATION else KFold
    splits = splitter(count, shuffle=True, random_state=seed).split(y, label_keys(y))
    return [Fold(*split) for split in splits]


class SharedKernel:
    """A group's kernel matrix on all the rows, which the first fold to ask for it computes."""

    def __init__(self, budget: Budget, is_useful: bool = True) -> None:
        self.budget, self.lock = budget, threading.Lock()
        self.gram: Gram | None = None
        self.is_due = is_useful

    def matrix(self, all_rows: Callable[[], TrainingSet], n_fits: int) -> Gram | None:
        """Return K, stored whole, or None if that would not fit or not pay."""
        with self.lock, thread_pool(available_threads()):
            if self.is_due and (data := all_rows()).features is None:
                gram = shared(data.gram, self.budget.limited(Run()), data.n_rows, n_fits)
                self.gram = None if gram is data.gram else gram
            self.is_due = False
        return self.gram

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedKernel, (self.budget, False)  # in another process it would serve one fold


def cross_validate(
    work: Callable[[Group, Fold, SharedKernel], dict[int, Outcome]],
    groups: Sequence[Group],
    folds: Sequence[Fold],
    limits: Limits,
    transform: Callable[[Fold], Fold] | None = None,
    is_thread_safe: bool = True,
) -> Generator[tuple[int, int, Outcome], None, None]:
    """Yield the numbers of a cell and a fold, and the outcome, as each unit is finished.

    Args:
        work: Returns the outcome of each cell of a group, by its number.
        transform: Called once for each fold, as to scale its rows.
        is_thread_safe: If not, joblib's own defaults hold: one job, or else processes.
    """
    from joblib import effective_n_jobs
    from joblib.parallel import get_active_backend
    from sklearn.utils.parallel import Parallel, delayed

    cores, outer = available_threads(), budget_in_force.get() or Budget()
    n_jobs = limits.n_jobs or get_active_backend()[1] or (cores if is_thread_safe else 1)
    workers = min(effective_n_jobs(n_jobs), len(groups) * len(folds)) or 1
    # A shared matrix is let go after its last fold, so at most one more is held than are in use.
    memory = available_bytes(math.inf, limits.memory or outer.memory) / (workers + (workers > 1))
    budget = Budget(min(limits.deadline, outer.deadline), memory, max(cores // workers, 1))

    def units() -> Iterator[Any]:
        if transform is None:
            for group in groups:
                kernel = SharedKernel(budget, len(folds) > 1)
                yield from ((number, group, fold, kernel) for number, fold in enumerate(folds))
            return
        for number, fold in enumerate(map(transform, folds)):
            yield from ((number, group, fold, SharedKernel(budget, False)) for group in groups)

    jobs = (
        delayed(_run_unit)(work, *unit)
        for unit in takewhile(lambda _: not budget.is_spent, units())
    )
    prefer = "threads" if is_thread_safe else None
    if not get_active_backend(prefer=prefer)[0].supports_return_generator:
        yield from chain(*Parallel(workers, prefer=prefer, batch_size=1)(jobs))
        return
    results = Parallel(workers, prefer=prefer, return_as="generator_unordered", batch_size=1)(jobs)
    try:
        for outcomes in results:
            yield from outcomes
    finally:
        budget.stop()
        with warnings.catch_warnings(action="ignore"):  # joblib's, that results went unused
            results.close()


def _run_unit(
    work: Callable[..., dict[int, Outcome]],
    number: int,
    group: Any,
    fold: Fold,
    kernel: SharedKernel,
) -> list[tuple[int, int, Outcome]]:
    token = budget_in_force.set(kernel.budget)
    try:
        with thread_pool(kernel.budget.n_threads):
            return [(cell, number, outcome) for cell, outcome in work(group, fold, kernel).items()]
    finally:
        budget_in_force.reset(token)
