"""Rewrite each study's report, and the tables of the two READMEs, from the stored rows.

Run `python -m experiments.tables` from the project's root. It solves nothing.
"""

import re
from dataclasses import replace
from pathlib import Path

from qpsvm import experiment
from qpsvm.reporting.tables import TextTable
from qpsvm.studies.report.accuracy import AccuracyReport
from qpsvm.studies.results import Results
from qpsvm.studies.run.store import Store

HERE = Path(__file__).parent
PAGES = (HERE.parent / "README.md", HERE / "README.md")
NAMES = {"smo": "SMO", "osqp": "OSQP", "ecos": "ECOS", "scs": "SCS", "clarabel": "Clarabel"}
HEADLINE = (
    "smo (decomposed)",
    "svm-train",
    "osqp primal",
    "ecos primal",
    "scs primal",
    "clarabel primal",
)
# Hsu, Chang and Lin, "A practical guide to support vector classification", appendix A.1.
PUBLISHED = {
    "raw": ("Raw", "66.925%"),
    "scaled": ("Scaled to [−1, 1]", "96.15%"),
    "tuned": ("Scaled to [−1, 1]", "96.875%"),
}


def solvers_table() -> TextTable:
    results = Results.read(HERE / "solvers")
    loose, middle, tight = (results.summary("raw", tier) for tier in (1e-3, 1e-6, 1e-9))
    header = ["Solver", "Within 1e-3", "1e-6", "1e-9", "Proved to 1e-9 by its own α"]
    rows = [
        [
            line.name,
            *(str(tier.solved[line.Index]) for tier in (loose, middle, tight)),
            str(tight.proved[line.Index]),
            f"{line.seconds:.3f} s",
        ]
        for line in middle.itertuples()
    ]
    return TextTable([*header, "Mean time to 1e-6"], rows)


def headline_table() -> TextTable:
    table = solvers_table()
    return replace(table, rows=[row for row in table.rows if row[0] in HEADLINE])


def fair_table() -> TextTable:
    accuracy, gap = (
        item.table for item in AccuracyReport(Results.read(HERE / "fair")).tables()[:2]
    )
    header = ["Data", "Accuracy (%), plain", "fair", "Gap in true-positive rate, plain", "fair"]
    return TextTable(header, [[*a, *g[1:]] for a, g in zip(accuracy.rows, gap.rows, strict=False)])


def sensitivity_table() -> TextTable:
    results = Results.read(HERE / "sensitivity")
    rows = {}
    for answer in ("raw", "polished"):
        counts = results.at_tier(answer, 1e-8).groupby(["solver", "presolve"], sort=False).proved
        for (solver, _), count in counts.sum().items():
            rows.setdefault(solver, [NAMES[solver]]).append(str(count))
    header = ["Solver", "Alone", "With presolve", "With polish", "With both"]
    return TextTable(header, list(rows.values()))


def svmguide1_table() -> TextTable:
    rows = []
    records = [r for r in Results.read(HERE / "svmguide1").records if r["solver"] == "smo"]
    for problem, (features, published) in PUBLISHED.items():
        runs = {r["tolerance"]: r for r in records if r["problem"] == problem}
        parameters = f"{runs[1e-3]['C']:g}, {runs[1e-3]['gamma']:g}"
        measured = [f"{100 * runs[tier]['accuracy']:g}%" for tier in (1e-3, 1e-9)]
        rows.append([features, parameters, published, *measured])
    return TextTable(["Features", "C, γ", "Published", "Asked for 1e-3", "Asked for 1e-9"], rows, 2)


def multiclass_table() -> TextTable:
    return AccuracyReport(Results.read(HERE / "multiclass")).tables()[0].table


TABLES = {
    "fair": fair_table,
    "headline": headline_table,
    "multiclass": multiclass_table,
    "solvers": solvers_table,
    "sensitivity": sensitivity_table,
    "svmguide1": svmguide1_table,
}


def updated(text: str) -> str:
    """Return a page with each table under a comment of ours, and each count of runs, made anew."""

    def table(match: re.Match[str]) -> str:
        return f"{match[1]}{TABLES[match[2]]().markdown()}\n"

    def count(match: re.Match[str]) -> str:
        return f"{match[1]}{len(Store(HERE / match[2]).manifest()['runs'])}"

    text = re.sub(r"(<!-- experiments/tables.py: (\w+) -->\n\n)(?:\|.*\n)+", table, text)
    return re.sub(r"(?m)^(\| \[\w+\]\((\w+)/report/tables.md\)[^|]*\| )\d+", count, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(updated(page.read_text(encoding="utf-8")), encoding="utf-8")
    for manifest in sorted(HERE.glob("*/study.json")):
        experiment.report(manifest.parent)
