"""What both sweeps share: their flags, the loop over seeds, and the tables."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed

from experiments.robustness.claims import FAULTS, failure
from experiments.robustness.kinds import MACHINES

SOLVERS = [("auto", "auto"), ("smo", "dual")] + [
    (solver, form)
    for solver in ("interior-point", "osqp", "ecos", "scs", "clarabel")
    for form in ("primal", "dual")
]
# What a solver should do with each sort of problem. "No model" means that the hard margin does
# not exist, or that a ν machine's optimum has w = 0.
EXPECTED = {"attainable": "certified", "beyond float64": "certified", "no model": "refused"}


@dataclass(frozen=True)
class Result:
    """One solver's run on one problem."""

    seed: int
    machine: str
    kind: str
    truth: str
    solver: str
    form: str
    seconds: float
    outcome: str
    detail: str

    @property
    def fault(self) -> bool:
        return self.outcome in FAULTS

    @property
    def miss(self) -> bool:
        """Whether the solver fell short of what float64 allows, but claimed nothing false."""
        return not (self.fault or self.truth == "beyond float64") and (
            self.outcome != EXPECTED[self.truth]
        )

    def __str__(self) -> str:
        return (
            f"seed {self.seed} {self.machine} ({self.kind}; {self.truth}) {self.solver} "
            f"{self.form}: {self.outcome} in {self.seconds:.1f} s [{self.detail}]"
        )


Trial = Callable[..., list[Result]]


def flags(
    description: str | None, problems: int, solvers: list[str], machines: Any = MACHINES
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description,
        epilog="To run one problem again: --first-seed SEED --problems 1 --machines MACHINE",
    )
    names = list(dict(SOLVERS))
    parser.add_argument("--problems", type=int, default=problems)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--solvers", nargs="+", choices=names, default=solvers)
    parser.add_argument("--machines", nargs="+", choices=machines, default=machines)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    parser.add_argument("--out", type=Path, help="write the tables here too")
    return parser


def run(trial: Trial, arguments: argparse.Namespace) -> None:
    """Run the trials and print the report. Exit with 1 if there was a fault."""
    solvers = [pair for pair in SOLVERS if pair[0] in arguments.solvers]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.problems)
    machines = arguments.machines
    # The kinds repeat every 20 seeds, so each of the 19 machines meets every kind.
    jobs = (
        delayed(_guarded)(trial, seed, solvers, machines[seed % len(machines)]) for seed in seeds
    )
    results: list[Result] = []
    parallel = Parallel(min(arguments.jobs, len(seeds)), return_as="generator_unordered")
    for done, new in enumerate(parallel(jobs), start=1):
        results += new
        for result in new:
            if result.fault or len(seeds) == 1:
                print(result, file=sys.stderr)
        if done % max(len(seeds) // 40, 1) == 0:
            faults, misses = sum(r.fault for r in results), sum(r.miss for r in results)
            print(f"{done} of {len(seeds)}: {faults} faults, {misses} misses", file=sys.stderr)

    results.sort(key=lambda result: result.seed)
    tables = table(results, ["machine"]) + "\n" + table(results, ["solver", "form"])
    print(tables)
    if arguments.out:
        arguments.out.write_text(tables, encoding="utf-8")
    faults = [result for result in results if result.fault]
    print("Misses:", *[result for result in results if result.miss] or ["none"], sep="\n")
    print("Faults:", *faults or ["none"], sep="\n")
    raise SystemExit(1 if faults else 0)


def _guarded(trial: Trial, seed: int, solvers: list[tuple[str, str]], machine: str) -> list[Result]:
    """Count an error in stating or judging a problem as a fault, so that the sweep goes on."""
    try:
        # Seven shares no factor with the cycles of the kinds and the machines.
        return trial(seed, solvers, machine, outliers=seed % 7 == 5)
    except Exception as error:
        detail = failure(error)[1]
        return [Result(seed, machine, "?", "attainable", *solvers[0], 0.0, "traceback", detail)]


def table(results: list[Result], keys: list[str]) -> str:
    """Return a Markdown table that counts runs, with a row for each value of the keys."""
    heads = [*keys, *(f"{truth}: {word}" for truth, word in EXPECTED.items()), "faults", "slowest"]
    lines = ["| " + " | ".join(heads) + " |", "|---" * len(heads) + "|"]
    for names, runs in pd.DataFrame(results).groupby(keys):
        cells = list(names)
        for truth, word in EXPECTED.items():
            right = runs.outcome[runs.truth == truth] == word
            cells.append(
                f"{right.sum()} of {len(right)} ({right.mean():.1%})" if len(right) else ""
            )
        cells += [str(runs.outcome.isin(FAULTS).sum()), f"{runs.seconds.max():.1f} s"]
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines) + "\n"
