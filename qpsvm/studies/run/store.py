"""A study's folder: `study.json` says what was asked, and `rows.jsonl` what was measured.

Rows are only ever appended, one JSON object a line. A row counts while the manifest has its key,
and until a later row has the same. A field that a study lacks was not measured.

The manifest has the `spec`'s text and its `spec_folder`, the settings and the `environment`, and:

    problems     Each one's parameters and the hashes of its parsed data. A split is a problem.
    optima       The certified `primal` and `dual` of each, and the range of its held-out score.
    contestants  Each one's switches. `source_hash` covers its modules and its files.
    runs         A list of problem, label, tolerance or fold, and key.

A row has its `key`, `seed`, `host` and `environment`, the measured columns of results.csv, and:

    options      All that the solver was handed. `got_tolerance` and the like say if it got each.
    points       The path of its own iterates: `iteration`, `seconds`, `compile_seconds`, `primal`,
                 `gap`, `error`, `objective`, `infeasibility` and the held-out score.

Version 2 adds machines, seeds and paths. Version 3 adds commands, `lambda`, and accuracy studies.
Those have a `score`, and a fold in place of a tolerance. Their rows have the held-out
`score`, the `chosen` cell and its `cross_validated` score, `tied`, `edges` and `support`.

From version 4 on, identifiers are left out and ambiguous labels are refused. `as_in_0_3` lists the
data files that the study first read under the earlier rules, and so keeps reading under them.
Version 4 also adds `cpu_seconds`, and each answer's `objective` and `infeasibility`, by which it is
ranked, with the `condition` that its α is furthest from. An accuracy study's row has further
`scores`.
"""

from __future__ import annotations

import json
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import locket
import psutil

from qpsvm import __version__
from qpsvm.reporting.output_files import write_text
from qpsvm.reporting.tables import to_json
from qpsvm.upgrades.studies import upgraded_manifest

FORMAT, VERSION = "qpsvm-study", 4
_PACKAGES = (
    "qpsvm", "cvxpy", "osqp", "ecos", "scs", "clarabel", "piqp", "highspy", "scikit-learn",
    "numpy", "scipy", "numba", "daqp", "proxsuite", "cvxopt",
)  # fmt: skip
_TEXT_FIELDS = {"key", "status", "solver_status", "message", "host", "form", "problem"}


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest_path, self.rows_path = folder / "study.json", folder / "rows.jsonl"

    def manifest(self) -> dict[str, Any]:
        if not self.manifest_path.is_file():
            raise ValueError(f"{self.folder} holds no study: there is no study.json")
        try:
            manifest = json.loads(self.manifest_path.read_text(encoding="utf-8"))
            newer = manifest["format"] != FORMAT or manifest["version"] > VERSION
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{self.manifest_path} is damaged: {error}") from None
        if newer:
            raise ValueError(
                f"{self.manifest_path} is in a newer format than {VERSION}: upgrade qpsvm"
            )
        return upgraded_manifest(manifest)

    def spec_folder(self) -> Path:
        return Path(os.path.normpath(self.folder.resolve() / self.manifest()["spec_folder"]))

    def write_manifest(self, content: dict[str, Any]) -> None:
        if self.manifest_path.exists():
            self.manifest()  # never overwrite what we cannot read
        elif self.rows_path.exists() and not self.rows_path.read_bytes().startswith(b'{"key": '):
            raise ValueError(f"{self.rows_path} is not a study's; give another folder")
        self.folder.mkdir(parents=True, exist_ok=True)
        whole: dict[str, Any] = {"format": FORMAT, "version": VERSION} | content
        # One entry a line keeps the file short and its diffs readable.
        lines = [
            f' "{name}": '
            + (
                "[\n  " + ",\n  ".join(map(to_json, value)) + "\n ]"
                if name in ("problems", "optima", "contestants", "runs") and value
                else to_json(value)
            )
            for name, value in whole.items()
        ]
        write_text(self.manifest_path, "{\n" + ",\n".join(lines) + "\n}\n", None)

    def rows(self) -> dict[str, dict[str, Any]]:
        """Return the rows by key. A last line that a kill cut short is not a row."""
        lines = self.rows_path.read_bytes().split(b"\n")[:-1] if self.rows_path.exists() else []
        rows: dict[str, dict[str, Any]] = {}
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    row = with_infinities(json.loads(line))
                    rows[row["key"]] = row
            except (ValueError, KeyError, AttributeError):
                raise ValueError(
                    f"{self.rows_path}, line {number} is damaged. Delete that line to run it again."
                ) from None
        return rows

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, which would repeat our jobs and disturb their times.

        The system frees the lock when its process ends, so a kill leaves nothing to clear away.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with locket.lock_file(str(self.folder.resolve() / ".lock"), timeout=0):
                yield
        except locket.LockError:
            raise ValueError(f"another run is writing to {self.folder}; let it finish") from None

    def append(self, row: dict[str, Any]) -> None:
        with open(self.rows_path, "a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            if file.read() not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
            file.write(line_of(row).encode())
            file.flush()
            os.fsync(file.fileno())


def line_of(row: dict[str, Any]) -> str:
    return to_json({name: value for name, value in row.items() if value not in (None, [])}) + "\n"


def as_stored(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row as it would be read back."""
    return with_infinities(json.loads(line_of(row)))


def with_infinities(row: dict[str, Any]) -> dict[str, Any]:
    if "points" in row:
        row = row | {"points": [with_infinities(point) for point in row["points"]]}
    return {
        name: float(value) if value in ("inf", "-inf") and name not in _TEXT_FIELDS else value
        for name, value in row.items()
    }


@cache
def environment() -> dict[str, Any]:
    """Return the machine and the package versions that a row was measured with."""
    installed = {dist.name.lower(): dist.version for dist in metadata.distributions() if dist.name}
    installed["qpsvm"] = __version__  # an editable installation's record may be out of date
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text(encoding="utf-8").splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "cpu": models[0] if models else platform.processor(),
        "cores": psutil.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "packages": {name: installed[name] for name in _PACKAGES if name in installed},
    }
