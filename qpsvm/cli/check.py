from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import typer

from qpsvm.cli.answers import ALPHA_HELP, B_HELP, W_HELP, PassMark, read_answer
from qpsvm.cli.options import Data, RangeFile, Tol, load, option, with_shared_options
from qpsvm.cli.output import BAD_INPUT, NOT_CERTIFIED, for_terminal, say, say_notes
from qpsvm.errors import QPSVMError

_UNREADABLE = "unreadable"
_CSV_COLUMNS = (
    "answer", "classes", "verdict", "optimal", "primal", "dual", "gap", "causes", "findings",
    "passed", "error",
)  # fmt: skip

Reader: TypeAlias = tuple[str, Callable[[Any], dict[str, Any]]]  # a name, and what reads its answer


@with_shared_options
def check(
    data: Data,
    stated: dict[str, Any],
    reading: Any,
    alpha: Annotated[list[Path] | None, option(ALPHA_HELP, metavar="FILE")] = None,
    w: Annotated[list[str] | None, option(W_HELP, "-w", metavar="NUMBERS")] = None,
    b: Annotated[list[str] | None, option(B_HELP, "-b", metavar="NUMBER")] = None,
    model: Annotated[
        list[Path] | None, option("A model of qpsvm's, LIBSVM's or LIBLINEAR's.", metavar="FILE")
    ] = None,
    answers: Annotated[
        Path | None, option("A file for each student: α, or w and b.", metavar="FOLDER")
    ] = None,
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
    """Certify answers from elsewhere: how far from optimal, and which rows break what.

    An answer is --alpha, -w or both, perhaps with -b; or it is a model file. Repeat the options
    for a table with a row for each answer, or give a whole class's folder with --answers.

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

    if sum(map(bool, (alpha or w, model, answers))) != 1 or (b and not (alpha or w)):
        raise ValueError(
            "give --alpha FILE or -w, with -b if you have it; or give --model FILE, or "
            "--answers FOLDER"
        )
    counts = {len(given) for given in (alpha, w, b, model) if given}
    if len(counts) > 1:
        raise ValueError("give --alpha, -w and -b once for each answer, or not at all")
    is_single = counts == {1}
    marking = {"tol": positive(tol, "--tol"), "max_rows": 10, "pass_mark": pass_mark}
    if pass_mark is not None:
        positive(pass_mark, "--pass-mark")
    if model:
        reports = _of_models(model, ranges, data, stated, reading, class_weight, marking)
    else:
        readers = _in_folder(answers) if answers else _on_command_line(alpha, w, b)
        reports = _of_numbers(readers, data, stated, reading, class_weight, marking)

    results: list[dict[str, Any]] = []
    for name, report in reports:
        if isinstance(report, Exception):
            if is_single:
                raise report
            # One bad file should not stop the marking of the others.
            say(f"error: {report}" if name in str(report) else f"error: {name}: {report}")
        elif is_single and format == "table":
            print(for_terminal(f"\n{report!r}" if results else repr(report)))
        results.append(_result(name, report, tol))
    if format != "table" or not is_single:
        _print_results(results, format)
        if any(ASSUMED_NOTE in result["findings"] for result in results):
            say_notes([ASSUMED_NOTE])
    if answers:
        say(f"{sum(result['passed'] for result in results)} of {len(results)} passed.")
    if any(result["verdict"] == _UNREADABLE for result in results):
        raise typer.Exit(BAD_INPUT)
    if not all(result["passed" if pass_mark else "optimal"] for result in results):
        raise typer.Exit(NOT_CERTIFIED)


def _in_folder(folder: Path) -> list[Reader]:
    from qpsvm.io.readers.answer_file import answer_files, read_answer_file

    return [
        (path.relative_to(folder).as_posix(), partial(read_answer_file, path))
        for path in answer_files(folder)
    ]


def _on_command_line(alphas: Any, ws: Any, bs: Any) -> list[Reader]:
    readers: list[Reader] = []
    for alpha, w, b in zip_longest(alphas or [], ws or [], bs or []):
        parts = {"": alpha, "w=": w, "b=": b}
        name = " ".join(f"{prefix}{part}" for prefix, part in parts.items() if part is not None)
        readers.append((name, partial(read_answer, alpha=alpha, w=w, b=b)))
    return readers


def _of_numbers(
    readers: list[Reader], data: str, stated: Any, reading: Any, class_weight: Any, marking: Any
) -> Iterator[tuple[str, Any]]:
    """Yield each answer's name, with its explanation or the reason that it cannot be read."""
    from qpsvm.fit.recipe import row_weights
    from qpsvm.teaching.explain import explain

    recipe, prepared = load(data, stated, reading)
    problem = recipe.problem(prepared, row_weights(recipe.machine, class_weight, prepared.y))
    for name, read in readers:
        try:
            answer = read(problem)
            report = explain(problem, **answer, **marking)
            if problem.intercept and answer["alpha"] is None and answer.get("b") is None:
                report.findings.append("No b was found in this answer, so the best one is used.")
            yield name, report
        except QPSVMError:  # a fault of the problem, and so of every answer
            raise
        except (ValueError, OSError) as error:
            yield name, error


def _of_models(
    paths: list[Path],
    ranges: str | None,
    data: str,
    stated: Any,
    reading: Any,
    class_weight: Any,
    marking: Any,
) -> Iterator[tuple[str, Any]]:
    """Yield the same for each machine of each model."""
    from qpsvm.io.models.model_file import load as load_model
    from qpsvm.teaching.explain import explain
    from qpsvm.teaching.marking.model_answers import answers_in_model

    for path in paths:
        try:
            model = load_model(path, ranges=ranges)
            for problem, given in answers_in_model(model, data, stated, reading, class_weight):
                yield str(path), explain(problem, given.alpha, b=given.b, w=given.w, **marking)
        except (ValueError, OSError) as error:
            yield str(path), error


def _result(name: str, report: Any, tol: float) -> dict[str, Any]:
    from qpsvm.teaching.kkt_report import reported_violation

    if isinstance(report, Exception):
        outcome = {"verdict": _UNREADABLE, "optimal": False, "passed": False}
        return {"answer": name, **outcome, "findings": [str(report)]}
    return {
        "answer": name,
        "verdict": report.verdict,
        "causes": report.causes,
        "classes": getattr(report.problem, "classes", []),
        "optimal": report.certificate.passes(tol),
        "passed": report.passed,
        "error": report.error,
        "certificate": asdict(report.certificate),
        "findings": report.findings,
        "violations": [row for row in report.rows if not report.passed and reported_violation(row)],
    }


def _print_results(results: list[dict[str, Any]], format: str) -> None:
    from qpsvm.reporting.tables import TextTable, to_csv, to_json

    records = [
        result
        | result.get("certificate", {})
        | {key: ", ".join(map(str, result.get(key, []))) for key in ("classes", "causes")}
        | {"findings": " ".join(result["findings"])}
        for result in results
    ]
    if format == "json":
        optimal = all(result["optimal"] for result in results)
        text = to_json({"optimal": optimal, "pairs": results}, indent=2)
    elif format == "csv":
        text = to_csv(records, _CSV_COLUMNS).removesuffix("\n")
    else:
        for record, result in zip(records, results, strict=True):
            reasons = result["findings"]
            if result["verdict"] != _UNREADABLE:
                reasons = reasons[1:]  # the first finding states the verdict
            record["why"] = record["causes"] or "".join(reasons[:1])
        has_pairs = len({record["classes"] for record in records} - {""}) > 1
        header = ["answer", "classes", "verdict", "why"]
        if not has_pairs:
            header.remove("classes")
        cells = [[record[key] for key in header] for record in records]
        text = TextTable(header, cells, len(header)).text()
    print(for_terminal(text))
