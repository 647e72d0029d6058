"""Run every solver on difficult problems, and judge each claim in 120-digit arithmetic.

python -m experiments.robustness.sweep [--problems 2000] [--out FILE]
"""

from __future__ import annotations

import argparse
import time
import warnings
from decimal import Decimal
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

import qpsvm
from experiments.robustness.kinds import make
from experiments.robustness.oracle import Optimum, Oracle

TOL = 1e-8
HANG_SECONDS = 30
SOLVERS = [("auto", "auto"), ("smo", "dual")] + [
    (solver, form)
    for solver in ("interior-point", "osqp", "ecos", "scs", "clarabel")
    for form in ("primal", "dual")
]
FAULTS = ("false optimal", "false certificate", "false refusal", "hang", "traceback")


def attainable(problem: qpsvm.Problem, optimum: Optimum) -> bool:
    """Whether the exact answer, rounded to float64, passes the certificate."""
    w = None if optimum.w is None else optimum.w.astype(float)
    alpha = optimum.alpha.astype(float)
    return any(qpsvm.certify(problem, alpha, b, w=w).passes(TOL) for b in (float(optimum.b), None))


def outcome(oracle: Oracle, optimum: Optimum, solver: str, form: str) -> str:
    try:
        with warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", qpsvm.NotCertifiedWarning)
            solution = qpsvm.solve(oracle.problem, solver, form=form, tol=TOL, n_threads=1)
    except qpsvm.NotSeparableError as refusal:
        return "refused" if optimum.margin <= Decimal(refusal.margin_bound) else "false refusal"
    except qpsvm.SolverFailedError:
        return "failed"
    except Exception:
        return "traceback"
    primal, claimed = oracle.primal(solution.alpha, solution.b, solution.w), solution.certificate
    if solution.status == "optimal":
        errors = [primal - optimum.objective, Decimal(solution.objective) - optimum.objective]
        if optimum.margin == 0 or max(map(abs, errors)) > Decimal(TOL) * primal:
            return "false optimal"
    if primal.is_finite() and claimed.gap < float("inf"):
        gap = (primal - oracle.dual(solution.alpha)) / primal
        if abs(gap - Decimal(claimed.gap)) > Decimal(claimed.rounding):
            return "false certificate"
    return "certified" if solution.status == "optimal" else "not certified"


def trial(seed: int, solvers: list[tuple[str, str]]) -> list[dict[str, object]]:
    kind, problem = make(seed)
    oracle = Oracle(problem)
    optimum = oracle.optimum()
    truth = "inseparable"
    if optimum.margin > 0:
        truth = "attainable" if attainable(problem, optimum) else "beyond float64"
    rows = []
    for solver, form in solvers:
        start = time.perf_counter()
        result = outcome(oracle, optimum, solver, form)
        seconds = time.perf_counter() - start
        names = {"seed": seed, "kind": kind, "truth": truth, "solver": solver, "form": form}
        rows.append(names | {"outcome": "hang" if seconds > HANG_SECONDS else result, "s": seconds})
    return rows


def summary(rows: pd.DataFrame) -> str:
    counts = rows.drop_duplicates("seed").truth.value_counts()
    truths = {"attainable": "certified", "beyond float64": "certified", "inseparable": "refused"}
    heads = [f"{word} of {counts.get(truth, 0)} {truth}" for truth, word in truths.items()]
    lines = ["| " + " | ".join(["solver", "form", *heads, "faults", "slowest"]) + " |"]
    lines.append("|---" * 7 + "|")
    for (solver, form), own in rows.groupby(["solver", "form"], sort=False):
        rates = [(own[own.truth == truth].outcome == word).mean() for truth, word in truths.items()]
        cells = [solver, form, *(f"{rate:.1%}" for rate in rates)]
        cells += [str(own.outcome.isin(FAULTS).sum()), f"{own.s.max():.1f} s"]
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--solvers", nargs="+", default=[solver for solver, _ in SOLVERS])
    parser.add_argument("--out", type=Path, help="write the table here too")
    arguments = parser.parse_args()
    solvers = [pair for pair in SOLVERS if pair[0] in arguments.solvers]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.problems)
    trials = Parallel(n_jobs=-1)(delayed(trial)(seed, solvers) for seed in seeds)
    rows = pd.DataFrame([row for rows in trials for row in rows])
    print(summary(rows))
    if arguments.out:
        arguments.out.write_text(summary(rows), encoding="utf-8")
    expected = rows.truth.map({"attainable": "certified", "inseparable": "refused"})
    missed = (rows.solver == "auto") & expected.notna() & (rows.outcome != expected)
    print(rows[missed | rows.outcome.isin(FAULTS)].to_string(index=False))
    raise SystemExit(int(rows.outcome.isin(FAULTS).any()))


if __name__ == "__main__":
    main()
