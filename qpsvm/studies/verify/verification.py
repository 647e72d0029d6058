"""Run a stored study again, and check every figure in it that does not depend on the clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from qpsvm.reporting.tables import Page, Printable
from qpsvm.studies.data_folder import DataFolder
from qpsvm.studies.results import NOT_RUN, Results
from qpsvm.studies.run.job import LIMITS, Difference, Job, Row, contradictions_with_spec, run_name
from qpsvm.studies.run.loaded_problem import STORED_GAP
from qpsvm.studies.run.plan import plan
from qpsvm.studies.run.programs import ABSENT
from qpsvm.studies.run.solver_job import SolverJob
from qpsvm.studies.run.store import Store, as_stored
from qpsvm.studies.spec.parse import parse_spec
from qpsvm.studies.spec.records import Spec
from qpsvm.studies.verify.agreement import bracket, last_iteration, reached_points

NOT_CHECKED = (
    "Not checked: times and memory, and so which runs met a limit; and the files in report/, which "
    "`qpsvm experiment report` writes again from the rows."
)


@dataclass(frozen=True, repr=False)
class Verification(Printable):
    """The runs by outcome, each as "problem / solver / tolerance: why".

    `missing` names the rows, data and sources that the study should have, and has not.
    `not_run` has the runs that need the study's own code, if that was not allowed to run.
    """

    agreed: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    hit_limit: list[str] = field(default_factory=list)
    changed_status: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether something was confirmed, and nothing contradicted, missing or not run."""
        is_confirmed = bool(self.agreed or self.changed_status)
        return is_confirmed and not (self.failed or self.missing or self.not_run)

    def _page(self) -> Page:
        groups = {
            "FAILED": self.failed,
            "MISSING": self.missing,
            "NOT RUN, since they need --run-code": self.not_run,
            "Hit a limit": self.hit_limit,
            "Changed within what another machine or version explains": self.changed_status,
            "Could not be checked": self.unchecked,
        }
        lists = ["\n".join([f"{title}:", *runs]) for title, runs in groups.items() if runs]
        counts = (
            f"{len(self.agreed)} {'run agrees' if len(self.agreed) == 1 else 'runs agree'}; "
            f"{len(self.failed)} failed, "
            f"{len(self.missing)} missing, {len(self.hit_limit)} hit a limit, "
            f"{len(self.changed_status)} changed, {len(self.unchecked)} could not be checked."
        )
        if self.not_run:
            counts += f" {len(self.not_run)} not run: read the study's code, and add --run-code."
        return Page([*lists, NOT_CHECKED, counts])

    def add(self, name: str, stored: Row, again: Row, found: list[Difference]) -> None:
        """File a run under its outcome."""
        statuses = f"{stored['status']}, now {again['status']}"
        points, reached = stored.get("points", []), reached_points(stored, again)
        # A replay stops at the iteration where the clock stopped the stored run.
        is_replayed = bool(points) and again.get("iterations") == last_iteration(stored)
        if again.get("solver_status") == ABSENT:  # like a backend that is not installed
            self.unchecked.append(f"{name}: {again['message']}")
        elif contradictions := [words for words, contradicts in found if contradicts]:
            self.failed.append(f"{name}: {contradictions[0]}")
        elif {stored["status"], again["status"]} & set(LIMITS) and not is_replayed:
            checked = "only its bracket is" if "tolerance" in stored else "nothing is"
            if points:
                checked = f"{len(reached)} of its path's {len(points)} points are"
            self.hit_limit.append(f"{name}: {statuses}; {checked} checked")
        elif stored["status"] not in (again["status"], *LIMITS):
            self.changed_status.append(f"{name}: {statuses}")
        elif found:
            self.changed_status.append(f"{name}: {'; '.join(words for words, _ in found)}")
        elif stored["status"] == "failed":
            self.unchecked.append(f"{name}: the solver failed both times")
        elif stored["status"] == "unsupported":
            self.unchecked.append(f"{name}: {again['message']}")
        else:
            self.agreed.append(name)


def verify_study(
    folder: Path,
    choose: Callable[[list[str]], list[str]],
    run: Callable[[list[Job]], dict[Job, Row]],
    accuracy_tolerance: float,
    run_code: bool,
) -> Verification:
    """Check the runs whose names `choose` keeps. `run` returns a fresh row for each job."""
    results, faults, outcome = Results.read(folder), dict[str, str](), Verification()
    spec = parse_spec(results.manifest["spec"])
    home = DataFolder(Store(folder).spec_folder(), results.manifest)
    jobs = {job.name: job for job in plan(spec, home, run_code, faults)}
    stored = {_name_of(row, spec): row for row in results.records if row["status"] != NOT_RUN}
    ran_once = {row["label"] for row in results.records if "seed" in row.get("implied_options", {})}
    due = [n for n, job in jobs.items() if job.run[1] not in ran_once or job.seed == spec.seeds[0]]
    planned: Row = {"title": spec.title, "score": spec.score} | spec.settings
    planned |= {} if spec.score else {"tiers": list(spec.tiers)}
    for words in contradictions_with_spec(results.manifest | results.manifest["settings"], planned):
        outcome.failed.append(f"study.json: {words}")

    waiting: dict[str, Job] = {}
    for name in choose(list(dict.fromkeys([*stored, *due, *_unplanned_runs(spec, faults)]))):
        if name not in stored:
            outcome.missing.append(f"{name}: it has no stored row")
        elif not run_code and name in jobs and jobs[name].needs_code:
            outcome.not_run.append(name)
        elif _can_be_run(name, stored[name], jobs.get(name), faults, outcome):
            waiting[name] = jobs[name].as_it_was_run(stored[name])
    by_problem = {
        job.case.name: job.loaded for job in waiting.values() if isinstance(job, SolverJob)
    }
    for problem, loaded in by_problem.items():
        _check_optimum(problem, results.reference(problem), loaded.optimum_entry, outcome)
    fresh = run(list(waiting.values()))
    for name, job in waiting.items():
        again = as_stored(fresh[job])
        found = job.differences(stored[name], again, accuracy_tolerance)
        outcome.add(name, stored[name], again, list(found))
    return outcome


def _name_of(row: Row, spec: Spec) -> str:
    seed = row["seed"] if len(spec.seeds) > 1 else None
    return run_name(row["problem"], row["label"], row.get("division") or row["tolerance"], seed)


def _unplanned_runs(spec: Spec, faults: dict[str, str]) -> Iterator[str]:
    """Name the solvers' runs whose data or code is not here. Each must have had some seed."""
    for case, contestant in () if spec.score else product(spec.cases, spec.contestants):
        if case.name in faults or contestant.label in faults:
            for tolerance in spec.tolerances(contestant):
                seed = spec.seeds[0] if spec.seeds[1:] else None
                yield run_name(case.name, contestant.label, tolerance, seed)


def _can_be_run(
    name: str, row: Row, job: Job | None, faults: dict[str, str], outcome: Verification
) -> bool:
    """Return whether a row is worth running again. If it is not, file it with the reason."""
    problem, label = row["problem"], row["label"]
    if problem in faults:
        lacking, why = problem, faults[problem]
    elif label in faults:  # a backend that is not installed is no fault of the study's
        lacking, why = label if ":" in row.get("solver", ":") else None, faults[label]
    elif job is not None and (change := job.changed_input(row)):
        lacking, why = change
    else:
        found = list(job.contradictions(row)) if job else ["the spec has no such run"]
        outcome.failed.extend(f"{name}: {words}" for words in found[:1])
        return not found
    outcome.unchecked.append(f"{name}: {why}")
    if lacking is not None and f"{lacking}: {why}" not in outcome.missing:
        outcome.missing.append(f"{lacking}: {why}")
    return False


def _check_optimum(problem: str, stored: Row, fresh: Row | None, outcome: Verification) -> None:
    """Both are proofs about one optimum, so their ranges must meet."""
    if not stored:
        return
    if fresh is None:
        outcome.unchecked.append(f"{problem}: its stored optimum could not be certified here")
        return
    low, high = bracket(fresh)
    width = 2 * STORED_GAP * fresh["gap_scale"]
    if not (low - width <= stored["dual"] <= high and low <= stored["primal"] <= high + width):
        outcome.failed.append(
            f"{problem}: the optimum was in [{stored['dual']:.12g}, {stored['primal']:.12g}], "
            f"and is now in [{low:.12g}, {high:.12g}]"
        )
    for name in stored.keys() & fresh.keys() & {"accuracy_range", "rmse_range"}:
        was, now = np.array(stored[name], float), np.array(fresh[name], float)
        words = f"{problem}: {name} was {stored[name]}, and is now {fresh[name]}"
        if max(was[0], now[0]) > min(was[1], now[1]) * (1 + 1e-9):
            outcome.failed.append(words)
        elif not np.allclose(was, now, rtol=0.01):
            outcome.changed_status.append(words)
