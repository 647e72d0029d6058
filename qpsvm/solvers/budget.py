"""Many independent solves, such as the pairs of classes or the folds of a sweep."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from qpsvm.numerics.threads import for_each_problem, thread_pool
from qpsvm.solvers.run import Run

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_together(
    work: Callable[[Task, Callable[[], Run]], Result],
    tasks: Sequence[Task],
    rows: int,
    new_run: Callable[[], Run],
    n_threads: int | None = None,
) -> list[Result]:
    """Return `work(task, start_run)` for each task, side by side if the problems are small.

    After Ctrl-C or an error, every run that `start_run` handed out finds its time is up.
    """
    runs: list[Run] = []
    stopped = False

    def start_run() -> Run:
        runs.append(run := new_run())
        run.time_limit = 0.0 if stopped else run.time_limit
        return run

    with thread_pool(n_threads):
        try:
            return for_each_problem(lambda task: work(task, start_run), tasks, rows)
        finally:
            stopped = True
            for run in runs:
                run.time_limit = 0.0
