"""Mark a student's program on several problems."""

from __future__ import annotations

import math
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import cloudpickle

from qpsvm.io.readers.answer_file import B_IS_NAN, ReadAnswer
from qpsvm.kernels.definitions import RBF
from qpsvm.numerics.arrays import positive
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.reporting.tables import Page, Printable, TextTable
from qpsvm.teaching.explain import Explanation, explain
from qpsvm.teaching.marking import programs
from qpsvm.teaching.marking.calling import arguments_for, read_result
from qpsvm.teaching.marking.course import USUAL, Course, kind_of_b, plain_kernel
from qpsvm.teaching.marking.exercises import exercises
from qpsvm.teaching.marking.optimum import Optimum
from qpsvm.teaching.marking.other_problems import OTHER_COSTS
from qpsvm.teaching.marking.programs import Program, Raised
from qpsvm.teaching.marking.verdict import in_doubt
from qpsvm.worker import Stopped, Worker

if TYPE_CHECKING:
    import pandas as pd

Row: TypeAlias = dict[str, Any]
UNREADABLE, RAISED, NOT_RUN = "unreadable", "raised", "not run"
_STOPS = {"time_limit": "timed out", "memory_limit": "out of memory", "crashed": "crashed"}
_TOL = 1e-6  # what a program is asked for, if it takes `tol`
_MOST_UNREAD = 8  # names that are listed


@dataclass(frozen=True, repr=False)
class ProgramReport(Printable):
    """What `check` found. It prints as a table, with what went wrong below it.

    Attributes:
        passed: Whether the program passed on every problem.
        causes, why: The usual mistakes that fit all of its wrong answers, and those as one phrase.
        note: Says so if the program's arguments chose a hard margin or a kernel for the exercises.
        rows: For each problem: its name, `verdict`, `passed`, `error`, `causes` and `findings`. The
            verdicts are those of `explain`; or else "raised", "timed out", "out of memory",
            "crashed", "unreadable" for a result of the wrong shape, or "not run".
    """

    rows: list[Row]
    causes: list[str]
    why: str
    note: str = ""

    @property
    def passed(self) -> bool:
        return all(row["passed"] for row in self.rows)

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.rows, columns=[*_failure("", "", "")]).set_index("problem")

    def _page(self) -> Page:
        cells = [
            [row["problem"], row["verdict"], in_doubt(row["causes"]), _error_words(row["error"])]
            for row in self.rows
        ]
        count = sum(row["passed"] for row in self.rows)
        summary = f"It passed on {count} of {len(self.rows)} problems."
        summary += f" The cause is {self.why}." if self.why else ""
        summary += f" {self.note}" if self.note else ""
        details = [
            f"{row['problem']}: {' '.join(row['findings'])}"
            for row in self.rows
            if row["verdict"] != NOT_RUN and (row["not_checked"] or not row["passed"])
        ]
        return Page(
            [TextTable(["problem", "verdict", "cause", "error"], cells, 3), summary, *details]
        )


def _error_words(error: float) -> str:
    return "" if math.isnan(error) else f"{error:.1e}"


def check(
    program: Callable[..., Any] | str | PathLike[str],
    problems: BaseProblem | Sequence[BaseProblem] | Mapping[str, BaseProblem] | None = None,
    *,
    course: Course | None = None,
    pass_mark: float | None = None,
    time_limit: float | None = 20.0,
    memory_limit: float = 2e9,
) -> ProgramReport:
    """Run a plain `solve(X, y, C)` on several problems, and mark each answer as it stands.

    The program runs in a process of its own, and what it prints is discarded. That is no sandbox:
    it can do whatever you can.

    Args:
        program: A function, or a .py file or notebook that defines `solve`. It gets the arguments
            that it names, of X, y (±1), C, K, gamma, tol and report. In a course with λ, that is
            `lam`. It returns α, (α, b), (w, b), a dict by name, or a fitted estimator.
        problems: One, a list, or a dict by name. By default they are our own small exercises, on
            which every usual mistake shows. Those are linear unless the program takes `gamma`, and
            have a hard margin unless it takes C. With K, one more has the RBF kernel.
        course, pass_mark: As in `explain`.
        time_limit, memory_limit: Seconds and bytes, for each problem. With `time_limit=None` the
            program runs in this process, with no limits, so that you can print and debug.

    Returns:
        A `ProgramReport`, for `assert report.passed, report`.

    >>> from sklearn.svm import SVC
    >>> def solve(X, y, C):
    ...     fitted = SVC(kernel="linear", C=C / len(y)).fit(X, y)
    ...     return fitted.coef_, fitted.intercept_
    >>> report = check(solve, time_limit=None)
    >>> report.passed, report.causes
    (False, ['C/n for C'])
    """
    if isinstance(problems, BaseProblem):
        problems = [problems]
    if problems is not None and not isinstance(problems, Mapping):
        problems = {f"problem {number}": each for number, each in enumerate(problems, 1)}
    if problems is not None and not problems:
        raise ValueError("there is no problem to check the program on")
    if not callable(program) and not Path(program).is_file():
        raise ValueError(f"there is no file {program}")
    seconds = None if time_limit is None else positive(time_limit, "time_limit", infinite=True)
    limits = seconds, positive(memory_limit, "memory_limit", infinite=True)
    own = program if callable(program) else Path(program).resolve()
    marking = {"course": course or USUAL, "pass_mark": pass_mark}
    return mark_program(own, problems or {}, problems is None, limits, marking)


def mark_program(
    program: Program, problems: Mapping[str, BaseProblem], adds_exercises: bool,
    limits: tuple[float | None, float], marking: dict[str, Any], data_file: Path | None = None,
) -> ProgramReport:  # fmt: skip
    """`marking` has keywords of `explain`. The program's folder gets a copy of `data_file`."""
    course, rows = marking["course"], list[Row]()
    problems = {name: course.restated(as_problem(each)) for name, each in problems.items()}
    with _runner(program, limits, data_file) as run:
        names, note = ["loading"], ""
        try:
            if isinstance(parameters := run(None), Raised):
                return ProgramReport([_failure(names[0], RAISED, parameters.message)], [], "")
            if adds_exercises:
                problems |= (ours := exercises(parameters, course))
                note = _note_on(next(iter(ours.values())))
            names = list(problems)
            for name, problem in problems.items():
                rows.append(_marked_run(run, parameters, problem, marking) | {"problem": name})
        except Stopped as stop:  # the others would most likely be stopped too
            first, *others = names[len(rows) :]
            rows.append(_failure(first, _STOPS[stop.status], f"It ended early: {stop}."))
            rows += [_failure(name, NOT_RUN, "") for name in others]
    return replace(_report(rows), note=note)


def _note_on(exercise: BaseProblem) -> str:
    """A program may take gamma as a step size, or have C written into it."""
    notes = ["It has no argument named C, so the exercises have a hard margin."] * exercise.hard
    has_rbf = isinstance(plain_kernel(exercise), RBF)
    return " ".join(notes + ["It takes gamma, so the exercises have the RBF kernel."] * has_rbf)


@contextmanager
def _runner(
    program: Program, limits: tuple[float | None, float], data_file: Path | None
) -> Iterator[Callable[[Any], Any]]:
    """Yield what calls the program with some arguments, and returns what `programs.run` found."""
    seconds, memory = limits
    if seconds is None:
        yield lambda arguments: list(programs.run(program, arguments))[-1]
        return
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        worker = stack.enter_context(closing(Worker()))
        if data_file is not None:
            shutil.copy(data_file, folder)
        # The worker may be unable to import a function's module, as in an autograder.
        module = sys.modules.get(getattr(program, "__module__", "") if callable(program) else "")
        if module is not None and module.__name__ != "__main__":
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)

        def stream(*task: Any) -> Any:
            return list(worker.stream(*task, seconds=seconds, memory=memory))[-1]

        stream(programs.isolate, folder)
        yield lambda arguments: stream(programs.run, program, arguments)


def _marked_run(
    run: Callable[[Any], Any], parameters: dict[str, bool], problem: BaseProblem, marking: Any
) -> Row:
    try:
        result = run(arguments_for(parameters, problem, marking["course"], _TOL))
        if isinstance(result, Raised):
            return _failure("", RAISED, result.message)
        answer = read_result(result, problem, marking["course"])
        row = row_of(*explained(problem, answer, marking))
        if not row["passed"] and result[1:] and result[0][0] is None:
            parts = " and ".join(name for name, part in answer.given.items() if part is not None)
            row["findings"].append(f"By their sizes, its tuple's values were read as {parts}.")
        return row
    except ValueError as error:
        sentence = re.sub(r"^[a-z](?=[a-z])", lambda first: first[0].upper(), str(error))
        row = _failure("", UNREADABLE, sentence.removesuffix(".") + "." * (sentence[-1] != "?"))
        if str(error) == B_IS_NAN and not len(Optimum(problem, _TOL).solution.free):
            advice = "b is NaN. Here no α lies strictly between its bounds, so no row fixes b."
            return row | {"causes": ["b needs a free support vector"], "findings": [advice]}
        return row


def explained(
    problem: BaseProblem, answer: ReadAnswer, marking: dict[str, Any]
) -> tuple[Explanation, list[str]]:
    """Return the report on an answer that was read, and the names of what was not checked."""
    given, unread = answer.given, [name[:30] for name in answer.unread]
    report, kind = explain(problem, **given, **marking), kind_of_b(problem)
    if kind == "free" and given["alpha"] is None and given["b"] is None:
        report.findings.append("No b was found in this answer, so the best one is used.")
    if kind == "penalised" and given["w"] is None and given["b"] is not None:
        unread.append("b")  # α decides it
    if len(unread) > _MOST_UNREAD:
        unread[_MOST_UNREAD:] = [f"{len(unread) - _MOST_UNREAD} more"]
    if unread:
        report.findings.append(f"Not checked: {', '.join(unread)}.")
    return report, unread


def row_of(report: Explanation, not_checked: list[str]) -> Row:
    row = _failure("", report.verdict, "") | {"findings": report.findings, "why": report.why}
    row |= {"passed": report.passed, "error": report.error, "causes": report.causes}
    return row | {"not_checked": not_checked}


def _failure(problem: str, verdict: str, finding: str) -> Row:
    row = {"problem": problem, "verdict": verdict, "passed": False, "error": math.nan}
    return row | {"causes": [], "findings": [finding], "not_checked": []}


def _report(rows: list[Row]) -> ProgramReport:
    """One mistake should explain every wrong answer. A guess that fits only one may be chance."""
    marked = [row for row in rows if not math.isnan(row["error"])]
    with_cause = [row for row in marked if row["causes"]]
    n_wrong = sum(bool(row["causes"]) or not row["passed"] for row in marked)
    guesses = dict.fromkeys(name for row in with_cause for name in row["causes"])
    common = [name for name in guesses if all(_fits(name, row["causes"]) for row in with_cause)]
    if len(with_cause) < min(n_wrong, 2):
        common = []
    why = next((row["why"] for row in with_cause if row["causes"] == common), in_doubt(common))
    if why and len(with_cause) < n_wrong:  # it does not explain the other wrong answers
        why = f"perhaps {why.removeprefix('perhaps ')}"
    for row in with_cause:
        if row["causes"] != common:
            row |= {"findings": _narrowed(row["findings"], row["causes"], common), "causes": common}
    others = [name for row in rows if math.isnan(row["error"]) for name in row["causes"]][:1]
    return ProgramReport(rows, common + others, " and ".join(filter(None, [why, *others])))


def _fits(name: str, causes: list[str]) -> bool:
    """On one problem, a program that ignores C may happen to use C/n, or some such value."""
    return name in causes or (name.startswith("another ") and not OTHER_COSTS.isdisjoint(causes))


def _narrowed(findings: list[str], guesses: list[str], common: list[str]) -> list[str]:
    """Return a row's findings without the guesses that the other problems rule out."""
    kept = [text for text in findings if text.startswith(tuple(f"If it is {n}:" for n in common))]
    if len(kept) == 1:
        kept = [kept[0].partition(": ")[2]]
    return [findings[0], *kept, *findings[1 + len(guesses) + (len(guesses) > 1) :]]
