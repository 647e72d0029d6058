"""The one cross-validation loop: under the search, sweeps, `--cv`, probabilities and studies.

Its unit of work is one *group* of settings on one fold. The settings of a group share a kernel, and
so its matrix. If the features do not depend on the fold, all the folds share that matrix too.
"""

from __future__ import annotations

import math
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, TypeVar

from qpsvm.kernels.gram import Gram
from qpsvm.numerics.memory import available_bytes
from qpsvm.numerics.threads import available_threads, thread_pool
from qpsvm.problems.training_set import TrainingSet
from qpsvm.solvers.kernel_cache import shared
from qpsvm.solvers.run import Run

Group = TypeVar("Group")
Result = TypeVar("Result")


@dataclass(eq=False)
class Budget:
    """The time of a whole cross-validation, and the memory and threads of each of its units."""

    deadline: float = math.inf  # by the wall clock, which other machines share
    memory: float | None = None
    n_threads: int = 1
    _runs: weakref.WeakValueDictionary[int, Run] = field(
        default_factory=weakref.WeakValueDictionary
    )

    @property
    def is_spent(self) -> bool:
        return time.time() >= self.deadline

    def limited(self, run: Run) -> Run:
        """Return the run, held to this budget."""
        if self.deadline < math.inf:
            run.time_limit = min(run.time_limit or math.inf, self.deadline - time.time())
        run.memory_limit = run.memory_limit or self.memory
        self._runs[id(run)] = run
        return run

    def stop(self) -> None:
        """After Ctrl-C or an error, every solve that is under way finds its time is up."""
        self.deadline = 0.0
        for reference in self._runs.valuerefs():
            if (run := reference()) is not None:
                run.time_limit = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Budget, (self.deadline, self.memory, self.n_threads)


# That of the unit which this thread is working on. An estimator keeps to it, wherever it is nested.
budget_in_force: ContextVar[Budget | None] = ContextVar("budget", default=None)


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
    work: Callable[[Group, Any, SharedKernel, Budget], Result],
    groups: Sequence[Group],
    folds: Sequence[Any],
    prepare: Callable[[Any], Any] | None = None,
    n_jobs: int | None = None,
    deadline: float = math.inf,
    memory_limit: float | None = None,
    is_thread_safe: bool = True,
) -> Generator[tuple[int, int, Result], None, None]:
    """Yield the numbers of a group and a fold, and `work` on them, as each is finished.

    Args:
        prepare: Called once for each fold, as to scale its rows. `work` then gets its result.
        n_jobs: As in joblib, whose backend in force is used. By default it is that of
            `parallel_config`, or else a thread for each core.
        deadline: No unit is begun after this, and solves stop at it.
        is_thread_safe: If not, joblib's own defaults hold: one job, or else processes.
    """
    from joblib import effective_n_jobs
    from joblib.parallel import get_active_backend
    from sklearn.utils.parallel import Parallel, delayed

    cores = available_threads()
    n_jobs = n_jobs or get_active_backend()[1] or (cores if is_thread_safe else 1)
    workers = min(effective_n_jobs(n_jobs), len(groups) * len(folds)) or 1
    # A shared matrix is let go after its last fold, so at most one more is held than are in use.
    memory = available_bytes(math.inf, memory_limit) / (workers + (workers > 1))
    budget = Budget(deadline, memory, max(cores // workers, 1))

    def units() -> Iterator[Any]:
        if prepare is None:
            for g, group in enumerate(groups):
                kernel = SharedKernel(budget, len(folds) > 1)
                yield from ((g, f, group, fold, kernel) for f, fold in enumerate(folds))
            return
        for f, fold in enumerate(folds):
            rows, kernel = prepare(fold), SharedKernel(budget, False)
            yield from ((g, f, group, rows, kernel) for g, group in enumerate(groups))

    jobs = (
        delayed(_run_unit)(work, *unit, budget)
        for unit in takewhile(lambda _: not budget.is_spent, units())
    )
    prefer = "threads" if is_thread_safe else None
    if not get_active_backend(prefer=prefer)[0].supports_return_generator:
        yield from Parallel(workers, prefer=prefer, batch_size=1)(jobs)
        return
    results = Parallel(workers, prefer=prefer, return_as="generator_unordered", batch_size=1)(jobs)
    try:
        for result in results:  # noqa: UP028  (`yield from` would close them before the stop)
            yield result
    finally:
        budget.stop()
        with warnings.catch_warnings(action="ignore"):  # joblib's, that results went unused
            results.close()


def _run_unit(
    work: Callable[..., Result],
    g: int,
    f: int,
    group: Any,
    fold: Any,
    kernel: SharedKernel,
    budget: Budget,
) -> tuple[int, int, Result]:
    token = budget_in_force.set(budget)
    try:
        with thread_pool(budget.n_threads):
            return g, f, work(group, fold, kernel, budget)
    finally:
        budget_in_force.reset(token)
