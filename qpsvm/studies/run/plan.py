"""The jobs that a spec asks for, and the manifest that lists them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qpsvm.studies.data_folder import DataFolder, digest_of
from qpsvm.studies.run.accuracy_job import accuracy_jobs
from qpsvm.studies.run.job import Job, Row
from qpsvm.studies.run.solver_job import SolverJob, solver_jobs
from qpsvm.studies.run.store import environment
from qpsvm.studies.run.users_files import read_code
from qpsvm.studies.spec.records import Spec


def plan(
    spec: Spec, folder: DataFolder, run_code: bool, faults: dict[str, str] | None = None
) -> list[Job]:
    """Read all the data and the code. Faults go into `faults` by name, or are raised."""

    @contextmanager
    def reading(name: str, place: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            if faults is None:
                raise ValueError(f"{place}: {error}") from None
            faults[name] = str(error)

    jobs, codes = list[Job](), {}
    for contestant in () if spec.score else spec.contestants:
        with reading(contestant.label, contestant.key):
            codes[contestant.label] = read_code(contestant, folder.home)
    for case in spec.cases:
        with reading(case.split.of if spec.score and case.split else case.name, case.key):
            if spec.score:
                jobs += list(accuracy_jobs(spec, case, folder))
            else:
                jobs += list(solver_jobs(spec, case, folder, run_code, codes))
    return jobs


def manifest_of(text: str, spec: Spec, jobs: list[Job], home: Path, out: Path) -> Row:
    """Return what `study.json` says was asked."""
    try:
        way_to_spec = Path(os.path.relpath(home.resolve(), out.resolve()))
    except ValueError:  # another drive
        way_to_spec = home.resolve()
    return {
        "title": spec.title,
        "spec": text,
        "spec_folder": way_to_spec.as_posix(),
        "score": spec.score,
        "tiers": spec.tiers,
        "seeds": spec.seeds,
        "settings": jobs[0].settings,
        "environment": environment(),
        "problems": list({job.run[0]: job.problem_entry for job in jobs}.values()),
        "contestants": list({job.run[1]: job.contestant_entry for job in jobs}.values()),
        "runs": [job.run for job in jobs],
    }


def optima(jobs: list[Job], waiting: list[Job], known: list[Row]) -> list[Row]:
    """Return each problem's certified optimum. It is solved for once it has a job waiting."""
    by_key, entries = {entry["key"]: entry for entry in known}, []
    is_due = {job.case.name for job in waiting}
    for name, loaded in {j.case.name: j.loaded for j in jobs if isinstance(j, SolverJob)}.items():
        entry = by_key.get(digest_of(loaded.facts)) or (name in is_due and loaded.optimum_entry)
        entries += [entry | {"problem": name}] if entry else []
    return entries
