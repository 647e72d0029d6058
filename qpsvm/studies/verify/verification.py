"""Run a stored study again, and check every figure in it that does not depend on the clock."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from qpsvm.reporting.tables import Page, Printable, to_json
from qpsvm.studies.data_folder import DataFolder
from qpsvm.studies.results import Results, points_of
from qpsvm.studies.run.manifest import contestant_entry, problem_entry
from qpsvm.studies.run.optima import ENOUGH, optimum_of
from qpsvm.studies.run.programs import ABSENT
from qpsvm.studies.run.solver_job import Job, plan, run_name
from qpsvm.studies.run.store import Store, as_stored
from qpsvm.studies.run.timing import Replay
from qpsvm.studies.spec import Spec, parse_spec
from qpsvm.studies.study_code import code_of
from qpsvm.studies.verify.agreement import Row, ScoreRule, bracket, differences, reached_points
from qpsvm.studies.verify.consistency import contradictions_in_row, contradictions_with_spec

NOT_CHECKED = (
    "Not checked: times and memory, and so which runs met a limit; and the files in report/, which "
    "`qpsvm experiment report` writes again from the rows."
)
LIMITS = ("time_limit", "memory_limit", "crashed")
_PATIENCE = 3  # times the limit, for a slower machine to reach the iteration that a stored run did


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

    def add(
        self,
        name: str,
        stored: Row,
        again: Row,
        accuracy_tolerance: float,
        test: tuple[Any, Any] | None,
    ) -> None:
        """File a run under its outcome. `test` holds the held-out rows and their labels."""
        if again.get("solver_status") == ABSENT:  # like a backend that is not installed
            self.unchecked.append(f"{name}: {again['message']}")
            return
        found = list(differences(stored, again, _score_rule(again, accuracy_tolerance, test)))
        statuses = f"{stored['status']}, now {again['status']}"
        points, reached = points_of(stored), reached_points(stored, again)
        # A replay stops at the iteration where the clock stopped the stored run.
        is_replayed = bool(points) and again.get("iterations") == _last_iteration(stored)
        if contradictions := [words for words, contradicts in found if contradicts]:
            self.failed.append(f"{name}: {contradictions[0]}")
        elif {stored["status"], again["status"]} & set(LIMITS) and not is_replayed:
            checked = f"{len(reached)} of its path's {len(points)} points are" if points else ""
            self.hit_limit.append(f"{name}: {statuses}; {checked or 'only its bracket is'} checked")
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
    stored = {_name_of(row, spec): row for row in results.records}
    unseeded = {row["label"] for row in results.records if _ran_unseeded(row)}
    for name, job in list(jobs.items()):
        if job.contestant.label in unseeded and name not in stored and job.seed != spec.seeds[0]:
            del jobs[name]
    outcome.failed.extend(_contradictions_in_manifest(results, spec))

    waiting: dict[str, Job] = {}
    for name in choose(list(stored | jobs | _unplanned_runs(spec, faults))):
        if name not in stored:
            outcome.missing.append(f"{name}: it has no stored row")
        elif not run_code and name in jobs and _needs_code(jobs[name]):
            outcome.not_run.append(name)
        elif _can_be_run(name, stored[name], jobs.get(name), faults, outcome):
            waiting[name] = _as_it_was_run(jobs[name], stored[name])
    optima = {}
    for problem, job in {job.case.name: job for job in waiting.values()}.items():
        optima[problem] = optimum_of(job)
        _check_optimum(problem, results.reference(problem), optima[problem], outcome)
    fresh = run(list(waiting.values()))
    for name, job in waiting.items():
        optimum = optima[job.case.name]
        was, now = _with_excess(stored[name], optimum), _with_excess(as_stored(fresh[job]), optimum)
        outcome.add(name, was, now, accuracy_tolerance, job.loaded.test)
    return outcome


def _needs_code(job: Job) -> bool:
    return bool(job.case.build or code_of(job.contestant))


def _ran_unseeded(row: Row) -> bool:
    """Up to qpsvm 0.2, coordinate ascent ran once, with the seed 0, whatever the study's seeds."""
    return row["solver"] == "coordinate" and "seed" not in row.get("options", {"seed": None})


def _name_of(row: Row, spec: Spec) -> str:
    seed = row["seed"] if len(spec.seeds) > 1 else None
    return run_name(row["problem"], row["label"], row["tolerance"], seed)


def _unplanned_runs(spec: Spec, faults: dict[str, str]) -> dict[str, None]:
    """Name the runs whose data or solver is not here. Each must have been run with some seed."""
    names = (
        run_name(case.name, contestant.label, tolerance, spec.seeds[0] if spec.seeds[1:] else None)
        for case, contestant in product(spec.cases, spec.contestants)
        if case.name in faults or contestant.label in faults
        for tolerance in spec.tolerances(contestant)
    )
    return dict.fromkeys(names)


def _contradictions_in_manifest(results: Results, spec: Spec) -> Iterator[str]:
    names = ("title", "tiers", "repeats", "time_limit", "memory_limit_gb", "threads")
    planned = json.loads(to_json({name: getattr(spec, name) for name in names}))
    for words in contradictions_with_spec(results.manifest | results.manifest["settings"], planned):
        yield f"study.json: {words}"


def _can_be_run(
    name: str, row: Row, job: Job | None, faults: dict[str, str], outcome: Verification
) -> bool:
    """Return whether a row is worth running again. If it is not, file it with the reason."""
    problem, label = row["problem"], row["label"]
    lacking = None
    if problem in faults:
        lacking, why = problem, faults[problem]
    elif label in faults:  # a backend that is not installed is no fault of the study's
        lacking, why = label if ":" in row["solver"] else None, faults[label]
    elif job is None:
        outcome.failed.append(f"{name}: the spec has no such run")
        return False
    elif any(row[key] != job.loaded.facts[key] for key in ("data_hash", "test_hash")):
        lacking, why = problem, "the data differ from those that were run"
    elif row["source_hash"] != job.code.digest:
        lacking, why = label, "the solver's source differs from that which was run"
    else:
        planned = as_stored(problem_entry(job) | contestant_entry(job))
        del planned["form"]  # a row has the form that was really solved
        found = [*contradictions_with_spec(row, planned), *contradictions_in_row(row)]
        outcome.failed.extend(f"{name}: {words}" for words in found[:1])
        return not found
    outcome.unchecked.append(f"{name}: {why}")
    if lacking is not None and f"{lacking}: {why}" not in outcome.missing:
        outcome.missing.append(f"{lacking}: {why}")
    return False


def _as_it_was_run(job: Job, row: Row) -> Job:
    """Return the job that repeats a stored row once, with its path at the same iterations."""
    options, settings, replay = job.contestant.options, job.settings | {"repeats": 1.0}, None
    if row.get("solver_polish"):  # the first release left OSQP's polish on
        options = {"polishing": True} | options
    if _ran_unseeded(row):
        settings["seed"] = 0.0
    if points := points_of(row):
        replay = Replay(frozenset(int(point["iteration"]) for point in points))
        # A function that is told the limit may stop by itself, just short of it.
        is_long = row.get("raw_seconds", 0.0) > settings["time_limit"] / 2
        watches_clock = row.get("got_time_limit") and is_long
        if job.sources and (row["status"] == "time_limit" or watches_clock):
            replay = replay._replace(last=_last_iteration(row))
            settings["time_limit"] *= _PATIENCE
    contestant = replace(job.contestant, options=options)
    return replace(job, contestant=contestant, settings=settings, replay=replay)


def _last_iteration(row: Row) -> int:
    """A run that was killed has only its path."""
    return row.get("iterations") or int(points_of(row)[-1]["iteration"])


def _check_optimum(problem: str, stored: Row, fresh: Row | None, outcome: Verification) -> None:
    """Both are proofs about one optimum, so their ranges must meet."""
    if not stored:
        return
    if fresh is None:
        outcome.unchecked.append(f"{problem}: its stored optimum could not be certified here")
        return
    low, high = bracket(fresh)
    width = 2 * ENOUGH * fresh["gap_scale"]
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


def _with_excess(row: Row, optimum: Row | None) -> Row:
    """Give each point of the path its distance from the optimum, which is what figures show."""
    if optimum is None or not optimum["gap_scale"] or "points" not in row:
        return row
    points = [
        point | {"excess": (point["primal"] - optimum["dual"]) / optimum["gap_scale"]}
        for point in row["points"]
    ]
    return row | {"points": points}


def _score_rule(again: Row, tolerance: float, test: tuple[Any, Any] | None) -> ScoreRule:
    if test is None or not any("rmse" in figures for figures in (again, *points_of(again))):
        return ScoreRule("accuracy", tolerance, 1.0)
    # An error may be near zero, so the targets' spread sets the scale.
    return ScoreRule("rmse", tolerance, max(float(np.std(test[1])), again.get("rmse", 0.0)))
