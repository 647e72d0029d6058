"""The time and the memory that many solves share, and how they are all stopped at once."""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from qpsvm.numerics.threads import parallel_map
from qpsvm.solvers.run import Run

Task = TypeVar("Task")
Result = TypeVar("Result")

TINY_ROWS = 200  # below this the time goes to Python, where threads only wait for each other
_SMALL_ROWS = 4000  # below this the cores take a problem each; above it they share one


@dataclass(eq=False)
class Budget:
    """One deadline for all the solves, and the memory and threads of each."""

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


# That of the search which this thread works for. An estimator keeps to it, wherever it is nested.
budget_in_force: ContextVar[Budget | None] = ContextVar("budget", default=None)


def run_together(
    work: Callable[[Task, Callable[[], Run]], Result],
    tasks: Sequence[Task],
    rows: int,
    new_run: Callable[[], Run],
) -> list[Result]:
    """Return `work(task, start_run)` for each task, side by side if the problems are small."""
    budget = Budget()
    each: Any = parallel_map if TINY_ROWS < rows <= _SMALL_ROWS else map
    try:
        return list(each(lambda task: work(task, lambda: budget.limited(new_run())), tasks))
    finally:
        budget.stop()
