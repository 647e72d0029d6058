"""The command line: parsing and printing only. Commands import the library when they run."""

from __future__ import annotations

import io
import os
import sys
import warnings
from typing import Annotated

import typer

from qpsvm import __version__
from qpsvm.cli import check, compare, convert, experiment, explain, predict, train, tune
from qpsvm.cli.options import Command
from qpsvm.cli.output import BAD_INPUT, NO_ANSWER, say
from qpsvm.errors import QPSVMError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command(cls=Command, context_settings={"allow_extra_args": True})(compare.compare)
for command in (
    train.train,
    tune.tune,
    predict.predict,
    check.check,
    explain.explain,
    convert.convert,
):
    app.command(cls=Command)(command)
app.add_typer(experiment.app, name="experiment")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"qpsvm {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Support vector machines as quadratic programs, with every answer certified.

    \b
    Example:
      qpsvm compare wdbc --scale standard

    Exit codes: 0 success, 1 not certified, 2 bad input, 3 no answer exists or was found,
    130 interrupted.
    """


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # α and labels in any script, also into a pipe
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            # On Windows, Click would take a pattern such as osqp* for the names of files.
            app(arguments, prog_name="qpsvm", windows_expand_args=False)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (QPSVMError, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}")
        sys.exit(NO_ANSWER)
    except (ValueError, OSError) as error:
        say(f"error: {error}")
        sys.exit(BAD_INPUT)
