"""The marks that `check` prints, a row for each answer."""

import math
from dataclasses import asdict
from typing import Any, TypeAlias

from qpsvm.cli.output import print_report

Mark: TypeAlias = dict[str, Any]
UNREADABLE = "unreadable"
_CSV_COLUMNS = (
    "answer", "classes", "verdict", "optimal", "primal", "dual", "gap", "causes", "findings",
    "passed", "error", "not_checked",
)  # fmt: skip


def unreadable(name: str, error: Exception) -> Mark:
    outcome = {"verdict": UNREADABLE, "optimal": False, "passed": False}
    return {"answer": name, **outcome, "findings": [str(error)]}


def mark_of(name: str, report: Any, not_checked: list[str], tol: float) -> Mark:
    from qpsvm.teaching.check import row_of
    from qpsvm.teaching.kkt_report import reported_violation

    row = row_of(report, not_checked)
    del row["problem"]
    return {
        "answer": name,
        **row,
        "classes": getattr(report.problem, "classes", []),
        "optimal": report.certificate.passes(tol),
        "certificate": asdict(report.certificate),
        "violations": [row for row in report.rows if not report.passed and reported_violation(row)],
    }


def mark_of_program(name: str, report: Any) -> Mark:
    """A program's mark is that of its worst problem. One that gave no answer comes first."""
    worst = max(
        report.rows, key=lambda row: (not row["passed"], math.isnan(row["error"]), row["error"])
    )
    findings = list(worst["findings"])
    if len(report.rows) > 1 and worst["verdict"] != "optimal":
        findings.append(f'This was on the problem "{worst["problem"]}".')
    findings += filter(None, [report.note])
    mark = {key: worst[key] for key in ("verdict", "passed", "error", "not_checked")}
    mark |= {"causes": report.causes, "why": report.why, "findings": findings}
    optimal = all(row["verdict"] == "optimal" for row in report.rows)
    return {"answer": name, **mark, "optimal": optimal, "problems": report.rows}


def print_marks(marks: list[Mark], format: str) -> None:
    from qpsvm.reporting.tables import TextTable

    records = [
        mark
        | mark.get("certificate", {})
        | {key: ", ".join(map(str, mark.get(key, []))) for key in ("classes", "not_checked")}
        | {"causes": mark.get("why", ""), "findings": " ".join(mark["findings"]), "why": _why(mark)}
        for mark in marks
    ]
    has_pairs = len({record["classes"] for record in records} - {""}) > 1
    header = ["answer", *["classes"] * has_pairs, "verdict", "why"]
    table = TextTable(header, [[record[key] for key in header] for record in records], len(header))
    whole = {"optimal": all(mark["optimal"] for mark in marks), "pairs": marks}
    print_report(table.text(), format, records, whole, _CSV_COLUMNS)


def _why(mark: Mark) -> str:
    """Where there was an answer, the first finding only states the verdict."""
    has_answer = mark.get("error", math.nan) >= 0
    reason = mark.get("why") or "".join(mark["findings"][has_answer:][:1])
    unchecked = [
        text for text in mark["findings"] if text.startswith("Not checked") and text != reason
    ]
    return " ".join([reason, *unchecked])
