from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from qpsvm.cli.options import Command, Format, option
from qpsvm.cli.output import NOT_CERTIFIED, for_terminal, print_report, say, say_notes
from qpsvm.reporting.spelling import counted

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Reproducible solver comparisons and accuracy studies from a TOML spec.\n\n"
    "\b\nExample:\n  qpsvm experiment run study.toml --out results",
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a stored study.")]
Only = Annotated[
    list[str] | None, option("Runs whose name has this text; * is any. Repeat to add more.")
]
Workers = Annotated[int, option("Local worker processes. More than one disturbs the timings.")]
Scheduler = Annotated[str | None, option("Run on this Dask cluster.", metavar="ADDRESS")]


@app.command(cls=Command)
def run(
    spec: Annotated[Path, typer.Argument(help="The study's TOML file.")],
    out: Annotated[Path | None, option("Where to store rows and report.", metavar="DIR")] = None,
    dry_run: Annotated[bool, option("Check the spec and count its runs.", "--dry-run")] = False,
    run_code: Annotated[
        bool, option("With --dry-run, call the spec's build functions too.", "--run-code")
    ] = False,
    only: Only = None,
    rerun: Annotated[bool, option("Run again even what is already stored.", "--rerun")] = False,
    workers: Workers = 1,
    scheduler: Scheduler = None,
    format: Format = "table",
) -> None:
    """Do the runs that DIR does not hold yet, and write the report.

    \b
    Example:
      qpsvm experiment run experiments/quick.toml --out results
    """
    from qpsvm import experiment
    from qpsvm.reporting.tables import to_json

    if dry_run:
        names = experiment.planned_runs(spec, only=only or (), run_code=run_code)
        lines = [*names, counted(len(names), "run")]
        print(to_json(names) if format == "json" else "\n".join(lines))
        return
    if out is None:
        raise ValueError("give --out DIR, or --dry-run")
    experiment.run(
        spec, out, only=only or (), rerun=rerun, workers=workers, scheduler=scheduler, progress=True
    )
    _print_summary(out, format)


@app.command(cls=Command)
def report(
    folder: Folder,
    solver: Annotated[
        list[str] | None, option("Show this solver or model; * is any. Repeat, in order.")
    ] = None,
    problem: Annotated[list[str] | None, option("Show this problem, likewise.")] = None,
    columns: Annotated[int | None, option("Draw figures for 1 column of a page, or 2.")] = None,
    compilation: Annotated[bool | None, option("Count CVXPY's compilation in the times.")] = None,
    format: Format = "table",
) -> None:
    """Write the tables, figures and page again, from the stored rows alone.

    \b
    Example:
      qpsvm experiment report results
    """
    from qpsvm import experiment

    presentation: dict[str, Any] = {"solvers": solver, "problems": problem}
    presentation |= {"columns": columns, "compilation": compilation}
    experiment.report(folder, **presentation)
    _print_summary(folder, format, **presentation)


@app.command(cls=Command)
def bundle(
    folder: Folder,
    out: Annotated[Path, option("The archive to write.", metavar="FILE.zip")],
    data: Annotated[bool, option("Pack the data files that the spec names.")] = True,
) -> None:
    """Pack a stored study into one archive, from which anyone can verify it. Lists what it packs.

    \b
    Example:
      qpsvm experiment bundle results --out study.zip
    """
    from qpsvm import experiment

    print("\n".join(experiment.bundle(folder, out, data=data)))


@app.command(cls=Command)
def verify(
    folder: Folder,
    only: Only = None,
    accuracy_tolerance: Annotated[
        float,
        option("How far held-out accuracy may move; or RMSE, relative to the targets' spread."),
    ] = 0.005,
    run_code: Annotated[
        bool, option("Run the study's own functions and commands. Read them first.", "--run-code")
    ] = False,
    workers: Workers = 1,
    scheduler: Scheduler = None,
    format: Format = "table",
) -> None:
    """Run a stored study again, and fail if the two contradict each other.

    \b
    Example:
      qpsvm experiment verify results
    """
    from qpsvm import experiment

    outcome = experiment.verify(
        folder,
        only=only or (),
        accuracy_tolerance=accuracy_tolerance,
        run_code=run_code,
        workers=workers,
        scheduler=scheduler,
        progress=True,
    )
    print_report(outcome, format, [], {"ok": outcome.ok} | asdict(outcome))
    if not outcome.ok:
        raise typer.Exit(NOT_CERTIFIED)


def _print_summary(folder: Path, format: str, **presentation: Any) -> None:
    from qpsvm.reporting.tables import to_json
    from qpsvm.studies.report.write import summary_page
    from qpsvm.studies.results import Results

    records = (results := Results.read(folder).presented(**presentation)).records
    print(to_json(records) if format == "json" else for_terminal(summary_page(results).text()))
    failures = [row for row in records if row["status"] in ("failed", "crashed")]
    say_notes(dict.fromkeys(f"{row['label']} failed: {row['message']}" for row in failures))
    say(f"Tables, figures, report.html and page.tex are in {folder / 'report'}")
