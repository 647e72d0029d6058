"""Run a stored accuracy study again, and compare every figure but the times."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qpsvm.studies.accuracy.results import accuracy_manifest
from qpsvm.studies.accuracy.spec import parse_accuracy_spec
from qpsvm.studies.data_folder import DataFolder
from qpsvm.studies.run.accuracy_job import AccuracyJob, plan_accuracy
from qpsvm.studies.run.store import Store, as_stored
from qpsvm.studies.verify.verification import LIMITS, Verification

_SUPPORT_TOLERANCE = 0.05  # α need not be unique, as where rows repeat


def verify_accuracy(
    folder: Path,
    choose: Callable[[list[str]], list[str]],
    run: Callable[[list[Any]], dict[Any, dict[str, Any]]],
    tolerance: float,
) -> Verification:
    store, outcome, faults = Store(folder), Verification(), dict[str, str]()
    manifest, rows = store.manifest(), store.rows()
    spec = parse_accuracy_spec(manifest["spec"])
    jobs = plan_accuracy(spec, DataFolder(store.spec_folder(), manifest), faults)
    planned = accuracy_manifest(manifest["spec"], spec, jobs, folder, folder)
    stored_facts = {facts["problem"]: facts for facts in manifest["problems"]}
    for facts in planned["problems"]:
        if stored_facts.get(facts["problem"]) != facts:
            faults[facts["problem"]] = "the data differ from those that were run"
    outcome.missing.extend(f"{problem}: {why}" for problem, why in faults.items())
    runs = [[r for r in each["runs"] if r[0] not in faults] for each in (manifest, planned)]
    if runs[0] != runs[1] or any(manifest[key] != planned[key] for key in ("title", "score")):
        outcome.failed.append("study.json: its runs are not those that its spec asks for")

    by_name = {job.name: job for job in jobs if job.source.name not in faults}
    chosen = [by_name[name] for name in choose(list(by_name))]
    outcome.missing.extend(
        f"{job.name}: it has no stored row" for job in chosen if job.key not in rows
    )
    fresh = run([job for job in chosen if job.key in rows])
    for job in filter(fresh.__contains__, chosen):
        _compare(job, rows[job.key], as_stored(fresh[job]), tolerance, outcome)
    return outcome


def _compare(
    job: AccuracyJob,
    stored: dict[str, Any],
    again: dict[str, Any],
    tolerance: float,
    outcome: Verification,
) -> None:
    def change(name: str) -> str:
        return f"{job.name}: {name} was {stored.get(name)}, and is now {again.get(name)}"

    def differs(name: str, share: float, unit: float) -> bool:
        return not abs(stored.get(name, float("nan")) - again[name]) <= share * unit

    if {stored["status"], again["status"]} & set(LIMITS):
        return outcome.hit_limit.append(change("status"))
    if stored["status"] != again["status"]:
        return outcome.failed.append(change("status"))
    if "score" not in again:
        is_honest = "score" not in stored
        return (
            outcome.agreed.append(job.name) if is_honest else outcome.failed.append(change("score"))
        )
    unit = 1.0 if job.tuning.sign > 0 else float(job.division.held_out.labels.std())
    if differs("cross_validated", tolerance, unit):
        outcome.failed.append(change("cross_validated"))
    elif differs("score", tolerance, unit):
        outcome.failed.append(change("score"))
    elif stored.get("chosen") != again["chosen"]:  # only a tie can explain that
        is_proven = 0 in (stored.get("tied"), again.get("tied"))
        (outcome.failed if is_proven else outcome.changed_status).append(change("chosen"))
    elif "support" in again and differs("support", _SUPPORT_TOLERANCE, again["support"]):
        outcome.failed.append(change("support"))
    elif any(differs(name, 1e-9, unit) for name in ("score", "cross_validated")):
        outcome.changed_status.append(change("score"))
    else:
        outcome.agreed.append(job.name)
    return None
