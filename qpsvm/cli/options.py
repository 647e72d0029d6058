"""Options that several commands share."""

import copy
import inspect
import math
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from qpsvm.cli.output import announce_compilation, say, say_notes


def option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar)


def as_number(text: str, expected: str = "expected a number") -> float:
    """Read a number, or a fraction such as 100/873."""
    try:
        top, _, bottom = text.replace("−", "-").partition("/")
        return float(top) / float(bottom) if "/" in text else float(top)
    except (ValueError, ArithmeticError):
        raise ValueError(f"{expected}, not {text[:40]!r}") from None


def number(help: str, *names: str) -> Any:
    """An option that takes a fraction too."""
    return typer.Option(*names, help=help, metavar="NUMBER", parser=as_number)


Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A file, or a name such as wdbc or moons.")
]
Tol = Annotated[float, option("What the certificate must reach.")]
TimeLimit = Annotated[float | None, option("Seconds for each solve.")]
ModelFile = Annotated[Path | None, option("The model file.", metavar="FILE")]
RangeFile = Annotated[
    str | None,
    option("svm-scale's file, or none. By default MODEL.range.", "--range", metavar="FILE"),
]
Format = Annotated[Literal["table", "json"], option("How to print the result.")]
AnyFormat = Annotated[
    Literal["table", "json", "csv", "markdown", "latex"], option("How to print the result.")
]


def reading_options(
    label: Annotated[
        str | None, option("The labels' column: a name, or a position from 1.", metavar="COLUMN")
    ] = None,
    ignore: Annotated[
        list[str] | None, option("Columns to leave out: id, or 1,2,3.", metavar="COLUMNS")
    ] = None,
    keep: Annotated[
        list[str] | None, option("Columns like id that are features after all.", metavar="COLUMNS")
    ] = None,
    categorical: Annotated[
        list[str] | None,
        option("Columns whose numbers are codes of categories.", metavar="COLUMNS"),
    ] = None,
    missing: Annotated[
        Literal["drop", "median"] | None,
        option("Leave out rows with a missing value, or fill it in."),
    ] = None,
    header: Annotated[
        bool | None, option("Whether the first row names the columns.", "--header/--no-header")
    ] = None,
    delimiter: Annotated[
        str | None, option("comma, semicolon, tab, space, or a character.")
    ] = None,
    decimal: Annotated[str | None, option("The decimal mark: . or ,")] = None,
    encoding: Annotated[str | None, option("The text's encoding, if not UTF-8.")] = None,
    sheet: Annotated[str | None, option("The sheet of an .xlsx workbook.")] = None,
) -> Any:
    from qpsvm.io.dataset import Reading

    columns = keep or (), categorical or ()
    return Reading(
        label, ignore or (), header, delimiter, decimal, encoding, sheet, *columns, missing
    )


def problem_options(
    machine: Annotated[
        Literal["svc", "svr", "nu-svc", "nu-svr", "one-class"] | None,
        option("svc (default) and nu-svc classify; svr and nu-svr are regression."),
    ] = None,
    kernel: Annotated[
        str | None, option("linear (default), rbf, poly, laplacian, sigmoid or precomputed.")
    ] = None,
    C: Annotated[
        float | None, number("The cost of slack, such as 10 or 1/3; 1 by default.", "-C")
    ] = None,
    lambda_: Annotated[
        float | None, number("In place of -C: minimise λ/2 ‖w‖² + the mean loss.", "--lambda")
    ] = None,
    hard: Annotated[
        bool, option("No slack at all: the hard margin, or svr's hard tube.", "--hard")
    ] = False,
    nu: Annotated[float | None, number("For the ν machines and one-class; 0.5 by default.")] = None,
    epsilon: Annotated[
        float | None, number("The half-width of svr's tube; 0.1 by default.")
    ] = None,
    squared: Annotated[bool, option("Pay for the squares of the slacks.", "--squared")] = False,
    huber: Annotated[
        float | None,
        option("The Huber loss: squared up to this slack, then linear.", metavar="DELTA"),
    ] = None,
    pinball: Annotated[
        float | None, option("For svc: a margin above 1 costs TAU × C.", metavar="TAU")
    ] = None,
    quantile: Annotated[
        float | None, option("For svr: the quantile of the targets to fit.", metavar="Q")
    ] = None,
    l1_ratio: Annotated[
        float | None, option("The ℓ1 share of the penalty on w, from 0 to 1.", metavar="SHARE")
    ] = None,
    no_intercept: Annotated[bool, option("Fix b at 0.", "--no-intercept")] = False,
    gamma: Annotated[
        str | None, option("A number, or scale (default): 1 / (features × variance).")
    ] = None,
    degree: Annotated[int | None, option("For poly; 3 by default.")] = None,
    coef0: Annotated[float | None, option("For poly (1 by default) and sigmoid (0).")] = None,
    scale: Annotated[
        Literal["standard", "minmax"] | None,
        option("Scale each column of numbers; minmax is to [-1, 1]."),
    ] = None,
    classes: Annotated[str | None, option("Select classes: 1,5 or 3,rest or 0+2,1+3.")] = None,
    positive: Annotated[
        str | None, option("The class that is +1; by default the last in order.", metavar="LABEL")
    ] = None,
) -> dict[str, Any]:
    """Return the options that were given."""
    try:
        width = gamma if gamma in (None, "scale", "auto") else as_number(gamma or "")
    except ValueError:
        raise ValueError(f"--gamma takes a number, scale or auto, not {gamma!r}") from None
    if hard and C is not None:
        raise ValueError("give -C or --hard, not both")
    if lambda_ is not None and (hard or C is not None):
        raise ValueError("--lambda sets C, so it goes with neither -C nor --hard")
    given = {"kernel": kernel, "C": math.inf if hard else C, "gamma": width, "degree": degree}
    given |= {"coef0": coef0, "scale": scale, "classes": classes, "positive": positive}
    given |= {"machine": machine, "nu": nu, "epsilon": epsilon, "lambda": lambda_}
    given |= {"huber": huber, "pinball": pinball, "quantile": quantile, "l1_ratio": l1_ratio}
    given |= {"squared": True if squared else None, "intercept": False if no_intercept else None}
    return {name: value for name, value in given.items() if value is not None}


def course_options(
    norm: Annotated[
        Literal["1/2", "1", "lambda/2", "lambda"], option("The factor of ‖w‖² in your course.")
    ] = "1/2",
    mean_loss: Annotated[bool, option("Your course averages the loss.", "--mean-loss")] = False,
    penalised_b: Annotated[
        bool, option("Your course penalises b like an entry of w.", "--penalised-b")
    ] = False,
    names: Annotated[str, option("Your course's own names, as in w=beta,b=beta0.")] = "",
) -> Any:
    from qpsvm.teaching.marking.course import Course

    pairs = [part.partition("=")[::2] for part in names.replace(" ", "").split(",") if part]
    if not all(name for _, name in pairs):
        raise ValueError(f"--names takes a list such as w=beta,b=beta0, not {names!r}")
    loss, b = "mean" if mean_loss else "sum", "penalised" if penalised_b else "free"
    return Course(norm, loss, b, dict(pairs))  # type: ignore[arg-type]


_GROUPS: dict[str, Callable[..., Any]] = {
    "stated": problem_options,
    "reading": reading_options,
    "course": course_options,
}
_SECTIONS = "Arguments", "Options", "Problem", "Notation", "Data", "Output"
_MORE_DATA = "scale", "classes", "positive", "test"
_OUTPUT = "format", "plot", "output", "out", "max_rows", "show_options"


class Command(TyperCommand):
    """A command whose help is in sections, and that notices an option with two values."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {title: [] for title in _SECTIONS}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections[self._section_of(parameter)].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def _section_of(self, parameter: Any) -> str:
        if parameter.param_type_name == "argument":
            return "Arguments"
        if parameter.name in (*inspect.signature(reading_options).parameters, *_MORE_DATA):
            return "Data"
        if parameter.name in (*inspect.signature(problem_options).parameters, "class_weight"):
            return "Problem"
        if parameter.name in inspect.signature(course_options).parameters:
            return "Notation"
        is_written = parameter.name == "model" and self.name in ("train", "tune")
        return "Output" if is_written or parameter.name in _OUTPUT else "Options"

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The parser itself would keep only the last value."""
        options = [p for p in self.params if p.param_type_name == "option" and not p.multiple]
        options = [p for p in options if not getattr(p, "is_flag", False)]
        collector = copy.copy(self)
        collector.params = [copy.copy(p) for p in self.params]
        for parameter in collector.params:
            parameter.multiple = True
        given = collector.make_parser(ctx).parse_args(list(args))[0]
        for option in options:
            values = list(dict.fromkeys(given.get(str(option.name), [])))
            if len(values) > 1:
                repeat = f"{option.opts[0]} takes one value, but was given {' and '.join(values)}"
                # The result would pass for that of a problem which was never solved.
                if option.name in inspect.signature(problem_options).parameters:
                    raise ValueError(f"{repeat}. Run the command once for each.")
                say(f"warning: {repeat}. The last is used.")
        return super().parse_args(ctx, args)


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameters `stated`, `reading` and `course` by their groups' options.

    An option that the command declares itself takes the place of the group's.
    """
    own = inspect.signature(command).parameters
    groups = {
        name: {k: p for k, p in inspect.signature(_GROUPS[name]).parameters.items() if k not in own}
        for name in _GROUPS
        if name in own
    }

    @wraps(command)
    def run(**given: Any) -> None:
        announce_compilation()
        for name, options in groups.items():
            given[name] = _GROUPS[name](**{key: given.pop(key) for key in options})
        command(**given)

    flat = [p for p in own.values() if p.name not in groups]
    flat += [p for options in groups.values() for p in options.values()]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run


def check_plot(plot: Path | None, *inputs: str | Path | None) -> None:
    """Refuse the file of --plot before any work is done for it."""
    from qpsvm.io.files import check_writable
    from qpsvm.reporting.output_files import FIGURE, FIGURE_METADATA

    if plot is not None:
        check_writable(plot, FIGURE, *inputs)
        if plot.suffix.lower() not in FIGURE_METADATA:
            raise ValueError(f"--plot writes .png, .pdf or .svg, not {plot.name}")


def load(data: str, stated: dict[str, Any], reading: Any) -> tuple[Any, Any]:
    """Return the recipe that the options state, and its data."""
    from qpsvm.fit.recipe import NOT_GIVEN, Recipe, flag_of
    from qpsvm.problems.machines.by_name import MACHINES

    stated = dict(stated)
    lambda_ = stated.pop("lambda", None)
    recipe = Recipe(data, **stated, reading=reading)
    for name in stated:
        if name in NOT_GIVEN and name not in MACHINES[recipe.machine].parameter_names:
            flag = "--hard" if name == "C" and math.isinf(recipe.C) else flag_of(name)
            raise ValueError(f"the {recipe.machine} machine has no {flag}; see --machine")
    for name in recipe.unused():
        raise ValueError(f"the {recipe.kernel} kernel has no --{name}; choose one with --kernel")
    prepared = recipe.load()
    say_notes(prepared.data.notes)
    if lambda_ is not None:
        recipe = recipe.with_lambda(lambda_, rows := len(prepared.y))
        say(f"note: λ/2 ‖w‖² + the mean loss on {rows} rows has C = 1 / λn = {recipe.C:.6g}")
    if prepared.positive is not None:
        say(f"note: the class {prepared.positive} is solved for as +1, and the other as -1")
    return recipe, prepared
