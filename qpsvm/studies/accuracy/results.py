"""An accuracy study's manifest, and its stored rows read back."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from qpsvm.fit.tuning import TUNABLE
from qpsvm.studies.accuracy.spec import AccuracySpec
from qpsvm.studies.run.accuracy_job import AccuracyJob
from qpsvm.studies.run.manifest import spec_folder
from qpsvm.studies.run.store import Store, environment

KIND = "accuracy"
ACCURACY_COLUMNS = (
    "problem", "label", "division", "status", "score", "cross_validated", *TUNABLE, "support",
    "seconds", "worst_certificate", "tied", "message",
)  # fmt: skip


def accuracy_manifest(
    text: str, spec: AccuracySpec, jobs: list[AccuracyJob], home: Path, out: Path
) -> dict[str, Any]:
    return {
        "kind": KIND,
        "title": spec.title,
        "spec": text,
        "spec_folder": spec_folder(home, out),
        "score": spec.models[0].tuning.score,
        "environment": environment(),
        "problems": list({job.source.name: job.facts for job in jobs}.values()),
        "runs": [[job.source.name, job.label, job.division.name, job.key] for job in jobs],
    }


def holds_accuracy_study(folder: Path) -> bool:
    return Store(folder).manifest().get("kind") == KIND


@dataclass(frozen=True, eq=False)
class AccuracyResults:
    manifest: dict[str, Any]
    records: list[dict[str, Any]]  # one for every run; a run with no row has the status "not run"

    @classmethod
    def read(cls, folder: Path) -> AccuracyResults:
        store, records = Store(folder), []
        manifest, rows = store.manifest(), store.rows()
        for problem, label, division, key in manifest["runs"]:
            row = rows.get(key, {"status": "not run"})
            records.append(
                row
                | row.get("chosen", {})
                | {"problem": problem, "label": label, "division": division}
            )
        return cls(manifest, records)

    @property
    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.records, columns=list(ACCURACY_COLUMNS))
        return frame.astype(
            dict.fromkeys(
                ("score", "cross_validated", "support", "seconds", "worst_certificate", "tied"),
                float,
            )
        )
