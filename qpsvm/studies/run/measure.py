"""Time one solver and certify its answer, for a study or for `compare`."""

from __future__ import annotations

import ctypes
import gc
import statistics
import traceback
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from qpsvm.certificate.assessment import Assessment
from qpsvm.errors import NotSeparableError, SolverFailedError, TooLargeError, TrivialSolutionError
from qpsvm.formulation.backends import BACKENDS
from qpsvm.numerics.compilation import compile_from_now_on
from qpsvm.numerics.threads import thread_pool
from qpsvm.results.answer import Answer
from qpsvm.solvers.request import NATIVE
from qpsvm.solvers.run import PHASES
from qpsvm.studies.run.contestants import (
    BASELINES,
    NO_ITERATION_LIMIT,
    users_function,
    why_unsupported,
)
from qpsvm.studies.run.job import Row
from qpsvm.studies.run.paths import Point, budget_points, in_order, reported_points, trial_point
from qpsvm.studies.run.programs import AnotherProblemError, arguments_of, program_on
from qpsvm.studies.run.timing import ReportedIterate, Setup, Trial, timed_trials
from qpsvm.studies.run.warm_up import warm_up
from qpsvm.studies.yardstick import model_figures, worst_condition
from qpsvm.worker import Stopped, Untimed, note


def measure(job: Setup) -> Iterator[Any]:
    """Yield the row's fields, as `Job.fields` does. The answer's assessment comes too."""
    entry, code, problem = job.contestant, job.code, job.loaded.problem
    if reason := why_unsupported(entry.solver, problem):
        yield {"status": "unsupported", "message": reason}
        return
    handed: Row = {}

    def listener(item: Any) -> None:
        if isinstance(item, dict):
            handed.update(item := _handed(job, item))
        note(item)

    with ExitStack() as stack:
        stack.enter_context(thread_pool(int(job.settings["threads"])))
        compile_from_now_on()
        # The clock leaves out compilation, but a measure of memory would not.
        if job.settings["memory_limit_gb"]:
            warm_up("auto" if code.sources or entry.command else entry.solver, problem)
            _release_memory()
        yield None
        try:
            if code.sources:
                function = stack.enter_context(
                    users_function(entry.solver, code.sources, code.files)
                )
                job = replace(job, function=function)
            elif entry.command:
                yield Untimed
                arguments = arguments_of(entry.command, entry.options)
                program = stack.enter_context(program_on(problem, arguments, code.folder))
                job = replace(job, function=program)
                yield {"program_hash": program.digest}
            trials = yield from timed_trials(job, listener)
            yield Untimed
            yield from _answer_and_row(job, trials, handed)
        except Exception as error:  # a user's solver may raise anything
            yield _row_without_answer(job, error)
            return
        try:
            yield (yield from _path(job, _median_trial(trials)))
        except ValueError as error:  # what it reported was no point at all
            yield {"message": f"its path is left out: {error}", "points": []}


def certify_iterates(job: Setup, iterates: list[ReportedIterate]) -> Iterator[Any]:
    """Yield last the path of a function that failed or was killed."""
    with suppress(ValueError):  # what it reported was no point at all
        yield {"points": _shortened((yield from reported_points(iterates, job.loaded)))}


def _handed(job: Setup, options: dict[str, Any]) -> Row:
    """Return what a row says of the options that its solver was really given."""
    name = job.contestant.solver
    if name in NATIVE:
        got = True, True, True
    elif name in BASELINES or job.function:
        has_limit = options.get("max_iter", NO_ITERATION_LIMIT) not in (-1, NO_ITERATION_LIMIT)
        got = "tol" in options, has_limit, "time_limit" in options
    elif backend := BACKENDS.get(name):
        got = bool(backend.tolerances), bool(backend.iteration_option), bool(backend.time_option)
    else:
        got = False, False, False
    fields: Row = {"options": options}
    fields |= zip(("got_tolerance", "got_iteration_limit", "got_time_limit"), got, strict=True)
    if name == "osqp":
        fields["solver_polish"] = bool(options.get("polish", options.get("polishing")))
    return fields


def _row_without_answer(job: Setup, error: Exception) -> Row:
    row: Row = {"message": str(error)}
    if isinstance(error, NotSeparableError):
        return row | {"status": "not_separable", "margin_bound": error.margin_bound}
    if isinstance(error, TrivialSolutionError):
        return row | {"status": "trivial", "norm_bound": error.norm_bound}
    if isinstance(error, AnotherProblemError):
        return row | {"status": "unsupported"}
    if isinstance(error, Stopped):
        return row | {"status": error.status}
    if isinstance(error, SolverFailedError):
        return row | {"status": "failed", "solver_status": error.status}
    if isinstance(error, TooLargeError | MemoryError):
        return row | {"status": "memory_limit"}
    place = ""  # the last line of the user's own code that ran
    for frame in traceback.extract_tb(error.__traceback__):
        if Path(frame.filename).stem in job.code.sources:
            place = f"{Path(frame.filename).name}, line {frame.lineno}: "
    return {"status": "failed", "message": f"{place}{type(error).__name__}: {error}"}


def _release_memory() -> None:
    """Hand back what earlier jobs freed, or this one would grow into it unseen."""
    gc.collect()
    with suppress(AttributeError, OSError, TypeError):  # only glibc keeps it, and has this call
        ctypes.CDLL(None).malloc_trim(0)


def _answer_and_row(job: Setup, trials: list[Trial], handed: Row) -> tuple[Assessment, Row]:
    """Return the last trial's answer, certified, and its row with the times of all the trials."""
    last, assess = trials[-1], job.loaded.assess
    solution, final = last.solution, assess(last.answer)
    assessments = {"raw": final}
    if job.contestant.polish:
        if solution is not None:  # the polish needs an α
            final = assess(Answer(solution.assessment.alpha, solution.b, solution.w))
        assessments["polished"] = final
    if last.out_of_time:
        status = "time_limit"
    elif final.certificate.passes(job.tolerance):
        status = "optimal"
    elif solution is None or solution.status == "optimal":
        status = "inaccurate"
    else:
        status = solution.status.value
    row: Row = {
        "status": status,
        "solver_status": last.answer.status,
        "form": solution.stats.form if solution else "primal",
        "decomposed": bool(solution and solution.stats.decomposed),
        "iterations": last.iterations or (0 if job.contestant.solver in NATIVE else None),
        "support": solution and len(solution.support),
        "primal": final.upper_bound,
        "dual": final.certificate.dual,
        "rounding": final.certificate.rounding,
        "gap_scale": final.scale,
        "kernel_check": final.certificate.kernel_check,
        "repeats": len(trials),
    }
    row |= handed | job.loaded.held_out_figure(final)
    row["cpu_seconds"] = _short(statistics.median(trial.cpu_seconds for trial in trials))
    for answer, assessment in assessments.items():
        times, certificate = [trial.seconds[answer] for trial in trials], assessment.certificate
        figures: Row = {"gap": certificate.gap, "error": certificate.worst}
        figures |= model_figures(assessment, job.loaded.problem)
        figures["condition"] = solution and worst_condition(certificate)
        row |= {f"{answer}_{name}": value for name, value in figures.items()}
        summary = {"": statistics.median(times), "_min": min(times), "_max": max(times)}
        row |= {f"{answer}_seconds{suffix}": _short(value) for suffix, value in summary.items()}
    for phase in PHASES:
        times = [trial.seconds[phase] for trial in trials]
        row[f"{phase}_seconds"] = _short(statistics.median(times))
    return final, row


def _median_trial(trials: list[Trial]) -> Trial:
    """Return the trial of median time, so that a path gains nothing from a lucky repeat."""
    return sorted(trials, key=lambda trial: trial.seconds["raw"])[len(trials) // 2]


def _path(job: Setup, whole: Trial) -> Generator[Any, None, Row]:
    """Return the fields of the run's path, which ends on its answer if that came in time."""
    if whole.iterates:
        points = yield from reported_points(whole.iterates, job.loaded)
    elif job.contestant.path:
        points = yield from budget_points(job, whole)
    else:
        return {}
    yield Untimed
    points += [] if whole.out_of_time else [trial_point(whole, job.loaded)]
    return {"points": _shortened(points if whole.iterates else in_order(points))}


def _shortened(points: list[Point]) -> list[Point]:
    times = ("seconds", "compile_seconds")
    return [point | {name: _short(point[name]) for name in times} for point in points]


def _short(seconds: float) -> float:
    return float(f"{seconds:.4g}")
