"""The text of a study's report: how it was run, and what a reader must know not to misread it."""

from __future__ import annotations

from qpsvm.kernels.mercer import ASSUMED
from qpsvm.reporting.spelling import counted
from qpsvm.studies.results import SHIFT_SECONDS, Results
from qpsvm.studies.run.job import Row
from qpsvm.studies.run.programs import COMMAND

_LIMITS = {
    "got_tolerance": "tolerance",
    "got_iteration_limit": "iteration limit",
    "got_time_limit": "time limit",
}


def method_notes(results: Results) -> list[str]:
    """Return how the study was run and judged, and on which machines."""
    manifest, settings = results.manifest, results.manifest["settings"]
    seeds = ", ".join(f"{seed:g}" for seed in results.frame.seed.unique())
    compilation = "CVXPY's compilation, " if results.presentation.compilation else ""
    notes = [
        f"{len(results.records)} of {len(manifest['runs'])} runs are stored. Each has "
        f"{counted(int(settings['repeats']), 'repeat')} on "
        f"{counted(int(settings['threads']), 'thread')}, within "
        f"{settings['time_limit']:g} s and {settings['memory_limit_gb']:g} GB. Seeds: {seeds}.",
        "An answer is certified to a tolerance when its relative duality gap and every KKT "
        "residual are within it. Solvers mean different things by a tolerance, so a solver's time "
        "is that of its quickest certified answer: from a run at any tolerance, or an iterate on "
        "its path. Whether it met the very tolerance that it was asked for is counted separately.",
        f"Time holds presolve, the kernel, {compilation}the solver, and the polish for polished "
        "answers. It is the median of the repeats. The mean over problems is geometric, shifted "
        f"by {SHIFT_SECONDS:g} s, with the time limit for each failure. The best entry is in bold.",
        *caveats(results),
    ]
    for machine in (record["environment"] for record in results.records if "environment" in record):
        versions = ", ".join(f"{name} {version}" for name, version in machine["packages"].items())
        notes.append(
            f"{machine['cpu']}, {machine['cores']} cores, {machine['system']}, "
            f"Python {machine['python']}; {versions}."
        )
    return list(dict.fromkeys(notes))


def caveats(results: Results) -> list[str]:
    """Return what a reader must know so as not to misread the summary."""
    notes, runs = [], results.shown
    if len(runs) < len(results.frame):
        study = results.frame
        notes.append(
            f"This report shows {runs.label.nunique()} of the study's {study.label.nunique()} "
            f"solvers, on {runs.problem.nunique()} of its {study.problem.nunique()} problems."
        )
    if not results.presentation.compilation:
        notes.append("Times leave out CVXPY's compilation.")
    for label, own in runs[runs.status == "unsupported"].groupby("label", sort=False):
        notes.append(
            f"{label} is left out of {own.problem.nunique()} of the {runs.problem.nunique()} "
            f"problems, so its counts and means are over the others alone: "
            f"{'; '.join(own.message.unique())}."
        )
    if len(programs := runs.label[runs.solver == COMMAND].unique()):
        notes.append(
            "An outside program's time includes starting it, and its own reading of the data and "
            f"writing of the model, which the others are spared: {', '.join(programs)}."
        )
    notes += _notes_on_options(results)
    notes += _note_on_the_tightest_tier(results)
    if (runs.groupby(["problem", "label"]).seed.nunique() > 1).any():
        notes.append(
            "A solver with several seeds has the time of its median seed, so it is certified on a "
            "problem only if most of its seeds are."
        )
    if assumed := runs.problem[runs.kernel_check == ASSUMED].unique().tolist():
        notes.append(
            f"The kernel is too large to test in full, so its validity is assumed in: "
            f"{', '.join(assumed)}."
        )
    return notes


def _notes_on_options(results: Results) -> list[str]:
    labels_by_note: dict[str, list[str]] = {}
    for label, runs in results.shown.groupby("label", sort=False):
        records = [results.records[row] for row in runs.index]
        notes = [f"Handed no {limit}" for limit in missing_limits(records)]
        if any(record.get("solver_polish") for record in records):
            notes.append("Polished by OSQP itself, which CVXPY turns on and OSQP alone does not")
        for note in notes:
            labels_by_note.setdefault(note, []).append(label)
    return [f"{note}: {', '.join(labels)}." for note, labels in labels_by_note.items()]


def _note_on_the_tightest_tier(results: Results) -> list[str]:
    """A near miss is made good by a run at a tighter tolerance, if the study has one."""
    tier = results.manifest["tiers"][-1]
    names = []
    for answer in results.answers:
        tightest = results.runs(answer).groupby("label").tolerance.min()
        best = results.counted(results.at_tier(answer, tier))
        best = best[best.got_tolerance.ne(False)]  # asking more of the others changes nothing
        stopped_short = best[~best.solved & (best.status == "inaccurate")]
        names += [label for label in stopped_short.label.unique() if tightest[label] >= tier]
    if not names:
        return []
    return [
        f"Stopped short of {tier:g}, and never asked for a tighter tolerance, which might have "
        f"reached it (ladder = true does so): {', '.join(names)}."
    ]


def missing_limits(records: list[Row]) -> list[str]:
    """Return which of a tolerance, an iteration limit and a time limit some run was not given."""
    return [
        words for field, words in _LIMITS.items() if any(r.get(field) is False for r in records)
    ]
