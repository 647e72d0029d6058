"""A progress bar for long solves, on stderr."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

_QUIET_SECONDS = 0.5  # a solve that ends sooner shows nothing


@dataclass(frozen=True)
class Progress:
    """What a callback receives. `error` is the solver's own measure, which falls toward 0."""

    solver: str
    iterations: int
    seconds: float
    error: float


def new_bar(transient: bool = False) -> Any:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=transient,
        redirect_stdout=False,
        redirect_stderr=False,
    )


@contextmanager
def progress_bar(
    tol: float, callback: Callable[[Progress], None] | None
) -> Iterator[Callable[[Progress], None]]:
    """Yield a callback that draws the digits of accuracy gained, and calls the user's own."""
    bar = new_bar()
    task, digits = bar.add_task("", total=-math.log10(tol)), 0.0

    def draw(state: Progress) -> None:
        nonlocal digits
        if state.error > 0:
            digits = max(digits, -math.log10(state.error))
        bar.update(
            task, completed=digits, description=f"{state.solver}: {state.iterations:,} steps"
        )
        if state.seconds > _QUIET_SECONDS:
            bar.start()
        if callback is not None:
            callback(state)

    try:
        yield draw
        bar.update(task, completed=-math.log10(tol))
    finally:
        if bar.live.is_started:
            bar.stop()


@contextmanager
def counting_bar(total: int, noun: str, is_shown: bool) -> Iterator[Callable[[], None]]:
    """Yield a function to call as each of `total` things is done."""
    if not is_shown:
        yield lambda: None
        return
    with new_bar() as bar:
        task, counter = bar.add_task(f"0/{total} {noun}", total=total), count(1)
        yield lambda: bar.update(task, advance=1, description=f"{next(counter)}/{total} {noun}")
