from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from qpsvm.cli.answers import ALPHA_HELP, B_HELP, W_HELP, PassMark, load_exercise, read_answer
from qpsvm.cli.marks import UNREADABLE, Mark, mark_of, mark_of_program, print_marks, unreadable
from qpsvm.cli.options import Data, RangeFile, Tol, option, with_shared_options
from qpsvm.cli.output import BAD_INPUT, NOT_CERTIFIED, for_terminal, say, say_notes
from qpsvm.errors import QPSVMError

_MOST_ROWS = 2000  # on more, the other problems that mistakes lead to are solved only on request


@with_shared_options
def check(
    data: Data,
    stated: dict[str, Any],
    reading: Any,
    course: Any,
    alpha: Annotated[list[Path] | None, option(ALPHA_HELP, metavar="FILE")] = None,
    w: Annotated[list[str] | None, option(W_HELP, "-w", metavar="NUMBERS")] = None,
    b: Annotated[list[str] | None, option(B_HELP, "-b", metavar="NUMBER")] = None,
    model: Annotated[
        list[Path] | None, option("A model of qpsvm's, LIBSVM's or LIBLINEAR's.", metavar="FILE")
    ] = None,
    answers: Annotated[
        Path | None, option("A file for each student: α, w and b, or a program.", metavar="FOLDER")
    ] = None,
    run_code: Annotated[
        bool, option("Run the .py files and notebooks. This is no sandbox.", "--run-code")
    ] = False,
    exercises: Annotated[
        bool, option("Run programs on our own exercises too.", "--exercises")
    ] = False,
    time_limit: Annotated[float, option("Seconds for a program, on each problem.")] = 20.0,
    memory_limit_gb: Annotated[float, option("Gigabytes for a program.")] = 2.0,
    answer_encoding: Annotated[str | None, option("The answers', if not the data's.")] = None,
    ranges: RangeFile = None,
    pass_mark: PassMark = None,
    class_weight: Annotated[
        str | None, option("The factors for C used in training: 0=1,1=5.")
    ] = None,
    tol: Tol = 1e-8,
    format: Annotated[
        Literal["table", "json", "csv"], option("How to print the result.")
    ] = "table",
) -> None:
    """Mark answers and programs: how far from optimal each is, and why.

    An answer is --alpha, -w or both, perhaps with -b; or it is a model file. Repeat the options
    for a table with a row for each answer, or give a whole class's folder with --answers.
    With no answer at all, it says which mistakes this problem cannot expose.

    A program is a .py file or a notebook that defines solve(X, y, C). It runs only with --run-code,
    and can then do whatever you can.

    A model file supplies the machine and the kernel. LIBSVM's and LIBLINEAR's hold no parameters,
    so give those of -C, --nu and --epsilon that its machine has.

    \b
    Example:
      qpsvm check homework.csv -C 10 --answers handed-in --format csv
      qpsvm check heart_scale --model heart_scale.model -C 1
      qpsvm check four-points --hard -w 1,-1 -b -1 -w 2,-2 -b -2 --format csv
    """
    from qpsvm.numerics.arrays import positive
    from qpsvm.results.summary import ASSUMED_NOTE

    if sum(map(bool, (alpha or w, model, answers))) > 1 or (b and not (alpha or w)):
        raise ValueError(
            "give --alpha FILE or -w, with -b if you have it; or give --model FILE, or "
            "--answers FOLDER"
        )
    if (run_code and not answers) or (exercises and not run_code):
        raise ValueError("--run-code goes with --answers FOLDER, and --exercises with --run-code")
    counts = {len(given) for given in (alpha, w, b, model) if given}
    if len(counts) > 1:
        raise ValueError("give --alpha, -w and -b once for each answer, or not at all")
    marking = {"tol": positive(tol, "--tol"), "max_rows": 10, "course": course}
    marking["pass_mark"] = None if pass_mark is None else positive(pass_mark, "--pass-mark")
    encoding = answer_encoding or reading.encoding

    if model:
        if not course.is_usual:
            raise ValueError("a model file has its own C, so it takes no course's scale")
        marks = _of_models(model, ranges, data, stated, reading, class_weight, marking)
    else:
        problem = load_exercise(data, stated, reading, course, class_weight)
        if not (answers or counts):
            return print(for_terminal("\n".join(_hidden(problem, marking) or [_NONE_HIDDEN])))
        given = zip_longest(alpha or [], w or [], b or [])
        marks = _on_command_line(problem, given, encoding, marking)
    if answers:
        memory = 1e9 * positive(memory_limit_gb, "--memory-limit-gb")
        limits = positive(time_limit, "--time-limit"), memory
        run = partial(_run, problem, data, exercises, limits, marking) if run_code else None
        marks = _in_folder(answers, problem, encoding, run, marking)

    results, is_single = list[Mark](), counts == {1}
    for mark, report in marks:
        if isinstance(report, Exception):
            if is_single:
                raise report
            name = mark["answer"]
            say(f"error: {report}" if name in str(report) else f"error: {name}: {report}")
        elif is_single and format == "table":
            print(for_terminal(f"\n{report!r}" if results else repr(report)))
        results.append(mark)
    if format != "table" or not is_single:
        print_marks(results, format)
        if any(ASSUMED_NOTE in result["findings"] for result in results):
            say_notes([ASSUMED_NOTE])
    if answers:
        if len(problem.y) <= _MOST_ROWS and not (exercises or problem.declaration.is_general):
            say_notes(_hidden(problem, marking))
        say(f"{sum(result['passed'] for result in results)} of {len(results)} passed.")
    if any(result["verdict"] == UNREADABLE for result in results):
        raise typer.Exit(BAD_INPUT)
    if not all(result["passed" if pass_mark else "optimal"] for result in results):
        raise typer.Exit(NOT_CERTIFIED)


_NONE_HIDDEN = "This problem exposes every usual mistake."


def _hidden(problem: Any, marking: dict[str, Any]) -> list[str]:
    """Return a sentence on the mistakes that would pass, for each form of answer."""
    from qpsvm.teaching.marking.exercises import hidden_mistakes

    forms: dict[Any, str] = {"w": "w and b"} if problem.data.features is not None else {}
    forms["alpha"], lines = "α and b", []
    for given, words in forms.items():
        names = hidden_mistakes(
            problem, given, pass_mark=marking["pass_mark"], course=marking["course"]
        )
        start = f"On this problem, an answer of {words} still passes with any of these mistakes"
        lines += [f"{start}: {'; '.join(names)}."] * bool(names)
    return lines


def _marked(name: str, problem: Any, read: Callable[[], Any], marking: Any) -> tuple[Mark, Any]:
    """Return an answer's mark, with its explanation or the reason that it cannot be read."""
    from qpsvm.teaching.check import explained

    try:
        report, not_checked = explained(problem, read(), marking)
    except QPSVMError:  # a fault of the problem, and so of every answer
        raise
    except Exception as error:  # one bad file must not stop the marking of the others
        fault = error if isinstance(error, ValueError | OSError) else ValueError(repr(error))
        return unreadable(name, fault), fault
    return mark_of(name, report, not_checked, marking["tol"]), report


def _in_folder(
    folder: Path, problem: Any, encoding: str | None, run: Any, marking: Any
) -> Iterator[tuple[Mark, Any]]:
    from qpsvm.io.readers.answer_file import answer_files, read_answer_file
    from qpsvm.io.readers.answer_formats import PROGRAMS

    for path in answer_files(folder):
        name = path.relative_to(folder).as_posix()
        if run and path.suffix.lower() in PROGRAMS:
            yield mark_of_program(name, run(path.resolve())), None
        else:
            read = partial(read_answer_file, path, problem, marking["course"].names, encoding)
            yield _marked(name, problem, read, marking)


def _run(problem: Any, data: str, exercises: bool, limits: Any, marking: Any, path: Path) -> Any:
    from qpsvm.teaching.check import mark_program

    data_file = Path(data) if Path(data).is_file() else None
    return mark_program(path, {data: problem}, exercises, limits, marking, data_file)


def _on_command_line(
    problem: Any, given: Any, encoding: str | None, marking: Any
) -> Iterator[tuple[Mark, Any]]:
    for parts in given:
        named = zip(("", "w=", "b="), parts, strict=True)
        name = " ".join(f"{prefix}{part}" for prefix, part in named if part is not None)
        read = partial(read_answer, problem, marking["course"], encoding, *parts)
        yield _marked(name, problem, read, marking)


def _of_models(
    paths: list[Path], ranges: str | None, data: str, stated: Any, reading: Any,
    class_weight: Any, marking: Any,
) -> Iterator[tuple[Mark, Any]]:  # fmt: skip
    """Yield a mark for each machine of each model."""
    from qpsvm.io.models.model_file import load
    from qpsvm.teaching.explain import explain
    from qpsvm.teaching.marking.model_answers import answers_in_model

    for path in paths:
        try:
            model = load(path, ranges=ranges)
            for problem, given in answers_in_model(model, data, stated, reading, class_weight):
                report = explain(problem, given.alpha, b=given.b, w=given.w, **marking)
                yield mark_of(str(path), report, [], marking["tol"]), report
        except (ValueError, OSError) as error:
            yield unreadable(str(path), error), error
