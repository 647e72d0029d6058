"""What `study.json` says was asked."""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qpsvm.problems.machines.classification import Problem
from qpsvm.problems.parameters import FLAGS, as_written
from qpsvm.studies.run.solver_job import Job
from qpsvm.studies.run.store import environment
from qpsvm.studies.spec import Spec


def problem_entry(job: Job) -> dict[str, Any]:
    """Return a problem for the manifest. All but the plain classifier name their machine."""
    problem = job.loaded.problem
    entry = {"problem": job.case.name, "family": job.case.family} | job.loaded.facts
    if job.case.lambda_:
        entry["lambda"] = job.case.lambda_
    if split := job.case.split:
        entry |= {"split": split.seed, "test_share": split.test_share, "split_of": split.of}
    if isinstance(problem, Problem) and problem.parameters == {"C": problem.C} | FLAGS:
        return entry
    return entry | {"machine": problem.machine, "C": None} | as_written(problem.parameters)


def contestant_entry(job: Job) -> dict[str, Any]:
    entry = {k: v for k, v in asdict(job.contestant).items() if k not in ("key", "options", "path")}
    if job.contestant.command is None:
        del entry["command"]
    # Rows have a field `path` of their own.
    return entry | {"traces_path": job.contestant.path, "source_hash": job.code.digest}


def spec_folder(home: Path, out: Path) -> str:
    """Return the way from the results to the spec."""
    try:
        return Path(os.path.relpath(home.resolve(), out.resolve())).as_posix()
    except ValueError:  # another drive
        return home.resolve().as_posix()


def manifest_of(text: str, spec: Spec, jobs: list[Job], home: Path, out: Path) -> dict[str, Any]:
    problems = {job.case.name: problem_entry(job) for job in jobs}
    contestants = {job.contestant.label: contestant_entry(job) for job in jobs}
    return {
        "title": spec.title,
        "spec": text,
        "spec_folder": spec_folder(home, out),
        "tiers": spec.tiers,
        "seeds": spec.seeds,
        "settings": jobs[0].settings,
        "environment": environment(),
        "problems": list(problems.values()),
        "contestants": list(contestants.values()),
        "runs": [[job.case.name, job.contestant.label, job.tolerance, job.key] for job in jobs],
    }
