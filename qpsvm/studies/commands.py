"""Run, report and verify a study."""

from __future__ import annotations

from collections.abc import Container, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from qpsvm.io.files import read_text
from qpsvm.reporting.progress import new_bar
from qpsvm.studies.bundle import write_bundle
from qpsvm.studies.data_folder import DataFolder, digest_of
from qpsvm.studies.presentation import wildcard
from qpsvm.studies.report.write import write_report
from qpsvm.studies.results import Results
from qpsvm.studies.run.dispatch import run_locally, run_on_cluster
from qpsvm.studies.run.job import Job
from qpsvm.studies.run.plan import manifest_of, optima, plan
from qpsvm.studies.run.solver_job import SolverJob
from qpsvm.studies.run.store import Store
from qpsvm.studies.spec.entries import placed_at
from qpsvm.studies.spec.parse import parse_spec
from qpsvm.studies.spec.records import Spec
from qpsvm.studies.study_code import announce_code
from qpsvm.studies.verify.verification import Verification, verify_study
from qpsvm.upgrades.studies import key_before_0_4

Location = str | PathLike[str]


def planned_runs(spec: Location, *, only: Sequence[str] = (), run_code: bool = False) -> list[str]:
    """Check a spec and its data, and name each run as problem / solver / tolerance.

    Args:
        spec, only: As in `run`. Nothing is solved.
        run_code: Also call each problem's `build` function. Otherwise none of the spec's code runs,
            and it is listed on stderr.

    >>> planned_runs("study.toml")
    ['four-points / smo / 1e-06']
    """
    text, _, jobs = _read(Path(spec), DataFolder(Path(spec).parent), run_code)
    announce_code(text, Path(spec).parent, is_run=True)
    return [job.name for job in _selected(jobs, only)]


def run(
    spec: Location,
    out: Location,
    *,
    only: Sequence[str] = (),
    rerun: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Do the runs that `out` does not hold yet, write the report, and return the tidy rows.

    Args:
        spec: A TOML file of problems, and of solvers or models: see docs/experiments.md.
        out: The folder for the results. A study that was interrupted goes on from there.
        only: Keep the runs whose name contains any of these texts, where * stands for anything.
        rerun: Do those runs even if `out` holds them. The new rows take the old ones' place.
        workers: How many runs go at once. They then compete for the machine, which affects times.
        scheduler: The address of a Dask scheduler, to run on a cluster.
        progress: Show progress on stderr.

    >>> print(Path("study.toml").read_text())
    solvers = ["smo"]
    tiers = [1e-6]
    repeats = 1
    problems = [{ data = "four-points" }]
    >>> run("study.toml", "results").solver.unique().tolist()
    ['smo']
    """
    store, home = Store(Path(out)), Path(spec).parent
    earlier = store.manifest() if store.manifest_path.exists() else {}
    text, parsed, jobs = _read(Path(spec), data := DataFolder(home, earlier), run_code=True)
    # Only a file that still holds what the study ran on is read by the rules of that time.
    hashes = {entry["data_hash"] for entry in earlier.get("problems", [])}
    unchanged = {job.case.recipe.data for job in jobs if job.problem_entry["data_hash"] in hashes}
    if not unchanged.issuperset(data.as_in_0_3):
        kept = {"as_in_0_3": sorted(unchanged.intersection(data.as_in_0_3))}
        text, parsed, jobs = _read(Path(spec), data := DataFolder(home, kept), run_code=True)
    _selected(jobs, only)  # refuses a text that no run has
    with store.locked():
        stored = store.rows()
        jobs = [_under_its_stored_key(job, stored) for job in jobs]
        due = (job for job in _selected(jobs, only) if rerun or job.key not in stored)
        waiting = list({job.key: job for job in due}.values())
        manifest = manifest_of(text, parsed, jobs, home, store.folder)
        manifest["optima"] = optima(jobs, waiting, earlier.get("optima", []))
        store.write_manifest(manifest | {"as_in_0_3": data.as_in_0_3})
        with closing(_rows(waiting, workers, scheduler, progress)) as rows:
            for _, row in rows:
                store.append(row)
        return report(out)


def report(
    folder: Location,
    *,
    solvers: Sequence[str] | None = None,
    problems: Sequence[str] | None = None,
    tier: float | None = None,
    columns: int | None = None,
    math: bool | None = None,
    compilation: bool | None = None,
) -> pd.DataFrame:
    """Write tables, figures and a page into `folder`/report, and return all the tidy rows.

    Args:
        folder: The `out` of `run`. Nothing is solved again.
        solvers, problems, tier, columns, math, compilation: These override the keys of the spec's
            `[report]` table, as in `solvers=["smo", "osqp*"]`. An accuracy study takes the first
            two, and `solvers` are then its models.

    >>> rows = report("results", solvers=["smo"])
    >>> Path("results/report/tables.md").is_file()
    True
    """
    shown = {"solvers": solvers, "problems": problems, "tier": tier, "columns": columns}
    results = Results.read(Path(folder)).presented(**shown, math=math, compilation=compilation)
    write_report(results, Path(folder) / "report")
    return results.frame


def bundle(folder: Location, archive: Location, *, data: bool = True) -> list[str]:
    """Write a .zip from which anyone can verify the study, and return the names in it.

    Args:
        folder: The `out` of `run`.
        archive: The file to write.
        data: Whether to include the data files that the spec names.

    >>> names = bundle("results", "study.zip")
    >>> import zipfile
    >>> sorted(names) == sorted(zipfile.ZipFile("study.zip").namelist())
    True
    """
    return write_bundle(Path(folder), Path(archive), data)


def verify(
    folder: Location,
    *,
    only: Sequence[str] = (),
    accuracy_tolerance: float = 0.005,
    run_code: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Verification:
    """Run a stored study again, once a run, and compare. Nothing in `folder` is changed.

    It first lists the study's own functions and commands, on stderr.

    Args:
        folder: The `out` of `run`.
        only, workers, scheduler, progress: As in `run`.
        accuracy_tolerance: How far a test score may be from the stored one.
        run_code: Run those functions and commands, which can do anything that you can. Without it,
            only the other rows are checked.

    Returns:
        A `Verification`, which lists the runs by outcome. It is `ok` if something was confirmed,
        and nothing contradicted, missing or not run.

    >>> verify("results").ok
    True
    """
    # Only the spec says what would run, whatever the rest of study.json claims.
    store = Store(Path(folder))
    announce_code(store.manifest()["spec"], store.spec_folder(), run_code)

    def run_again(jobs: list[Job]) -> dict[Job, Any]:
        return dict(_rows(jobs, workers, scheduler, progress))

    choose = partial(_matching, only=only)
    return verify_study(Path(folder), choose, run_again, accuracy_tolerance, run_code)


def _read(path: Path, data: DataFolder, run_code: bool) -> tuple[str, Spec, list[Job]]:
    if not path.is_file():
        raise ValueError(f"there is no spec {path}")
    text = read_text(path)
    with placed_at(str(path)):
        spec = parse_spec(text)
        return text, spec, plan(spec, data, run_code)


def _under_its_stored_key(job: Job, stored: Container[str]) -> Job:
    if isinstance(job, SolverJob) and (earlier := key_before_0_4(job, digest_of)) in stored:
        return replace(job, key=earlier)
    return job


def _matching(names: list[str], only: Sequence[str]) -> list[str]:
    texts = [only] if isinstance(only, str) else only
    found = [name for name in names if not texts or any(wildcard(t).search(name) for t in texts)]
    if names and not found:
        raise ValueError(f"no run's name contains {list(texts)}; they look like {names[0]!r}")
    return found


def _selected(jobs: list[Job], only: Sequence[str]) -> list[Job]:
    names = set(_matching([job.name for job in jobs], only))
    return [job for job in jobs if job.name in names]


def _rows(jobs: list[Job], workers: int, scheduler: str | None, progress: bool) -> Any:
    if workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")
    source: Any = run_on_cluster(jobs, scheduler) if scheduler else run_locally(jobs, workers)
    with closing(source), new_bar(True) if progress and jobs else nullcontext() as bar:
        task = bar and bar.add_task(f"0/{len(jobs)}", total=len(jobs))
        for done, (job, row) in enumerate(source, 1):
            yield job, row
            if bar:
                status = row["status"]
                if status == "optimal" and isinstance(job, SolverJob):
                    status = f"certified to {job.tolerance:g}"
                line = f"{done}/{len(jobs)} {job.name}: {status}"
                bar.update(task, completed=done, description=f"{line[:50]:50}")
                if not bar.console.is_terminal:
                    bar.console.out(line, highlight=False)
