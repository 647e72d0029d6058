"""The text of a study's report: how it was run, and what a reader must know not to misread it."""

from __future__ import annotations

from qpsvm.kernels.mercer import ASSUMED
from qpsvm.reporting.spelling import counted
from qpsvm.studies.report.tables import tier_words
from qpsvm.studies.results import SHIFT_SECONDS, Results
from qpsvm.studies.run.programs import COMMAND

_LONG_ENOUGH = 0.1  # seconds. On a shorter run, the processor's time is too coarse to compare
_APART = 1.25  # the factor by which it may differ from the clock's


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
        "Every solver takes one test. Its model is within a tolerance if its objective is that "
        "near the optimum, relatively, and it breaks no constraint by more. Solvers mean different "
        "things by a tolerance, so a solver's time is that of its quickest such model: from a run "
        "at any tolerance, or an iterate on its path. Its own α proves that, if the duality gap "
        "and every KKT residual are within the tolerance too.",
        f"Time includes presolve, the kernel, {compilation}the solver, and the polish for polished "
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
    notes += _notes_on_the_clock(results)
    notes += _note_on_the_tightest_tier(results)
    if (runs.groupby(["problem", "label"]).seed.nunique() > 1).any():
        notes.append(
            "A solver with several seeds has the time of its median seed, so it solves a "
            "problem only if most of its seeds do."
        )
    if assumed := runs.problem[runs.kernel_check == ASSUMED].unique().tolist():
        notes.append(
            f"The kernel is too large to test in full, so its validity is assumed in: "
            f"{', '.join(assumed)}."
        )
    return notes


def _notes_on_the_clock(results: Results) -> list[str]:
    """Say where the processor's time and the clock's part."""
    runs = results.shown[results.shown.raw_seconds >= _LONG_ENOUGH]
    shares, threads = runs.cpu_seconds / runs.raw_seconds, results.manifest["settings"]["threads"]
    cases = {
        "took longer than their processor time, as on a busy machine": shares < 1 / _APART,
        "used more threads than the study gave them": shares > _APART * threads,
    }
    return [
        f"{found.sum()} of the {len(runs)} runs of over {_LONG_ENOUGH:g} s {words}: "
        f"{', '.join(runs.label[found].unique())}."
        for words, found in cases.items()
        if found.any()
    ]


def _note_on_the_tightest_tier(results: Results) -> list[str]:
    """A near miss is made good by a run at a tighter tolerance, if the study has one."""
    tier = results.manifest["tiers"][-1]
    names = []
    for answer in results.answers:
        tightest = results.runs(answer).groupby("label").tolerance.min()
        best = results.counted(results.at_tier(answer, tier))
        best = best[best.got_tolerance.ne(False)]  # asking more of the others changes nothing
        stopped_short = best[~best.solved & best.status.isin(["optimal", "inaccurate"])]
        names += [label for label in stopped_short.label.unique() if tightest[label] >= tier]
    if not names:
        return []
    return [
        f"Stopped short of {tier_words(tier)}, and never asked for a tighter tolerance, "
        f"which might have reached it (ladder = true does so): {', '.join(names)}."
    ]
