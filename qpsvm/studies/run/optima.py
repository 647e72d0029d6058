"""Each problem's certified optimum, from which every solver's distance is measured."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qpsvm.errors import QPSVMError
from qpsvm.pipeline import execute
from qpsvm.solvers.run import new_run
from qpsvm.studies.run.held_out import score_range
from qpsvm.studies.run.solver_job import Job

_WANTED, ENOUGH = 1e-10, 1e-8  # the gap that is asked for, and the largest that is stored
_LEAST_SECONDS = 60.0  # a study's own limit may be far too short for any solver to finish


def optima(
    jobs: Sequence[Job], waiting: Sequence[Job], known: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Return the manifest's entries. A new problem is solved once it has a job waiting."""
    found = {entry["key"]: entry for entry in known}
    for key, job in {job.loaded.key: job for job in waiting}.items():
        if key not in found and (entry := optimum_of(job)):
            found[key] = entry
    keys = {job.case.name: job.loaded.key for job in jobs}
    return [found[key] | {"problem": name} for name, key in keys.items() if key in found]


def optimum_of(job: Job) -> dict[str, Any] | None:
    """Return the manifest's entry for the job's problem, if its optimum can be certified."""
    seconds = max(job.settings["time_limit"], _LEAST_SECONDS)
    run = new_run(_WANTED, seconds, memory_limit=job.settings["memory_limit_gb"] * 1e9)
    try:
        solution = execute(job.loaded.problem.without_cache(), "auto", run)
    except QPSVMError:  # there is no optimum, which the rows will say
        return None
    certificate = solution.certificate
    if not certificate.passes(ENOUGH):
        return None
    names = {"problem": job.case.name, "key": job.loaded.key}
    bracket = {"primal": certificate.primal, "dual": certificate.dual}
    scale = {"gap_scale": solution.assessment.scale}
    return names | bracket | scale | score_range(job.loaded, solution)
