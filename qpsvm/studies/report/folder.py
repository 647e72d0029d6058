"""A report's folder, which the user may keep files in too.

A record there has the hash of each file that we wrote. Only a file that still has it is replaced,
or removed once it is out of date.
"""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path

from qpsvm.reporting.output_files import replacing, write_text
from qpsvm.studies.report.paper import MARK

_RECORD = ".written-by-qpsvm.json"
_PAGES = ("results.csv", "tables.md", "tables.tex", "page.tex", "report.html")


def replace_report(folder: Path, files: dict[str, bytes]) -> None:
    """Write the files, by their names in the folder, in place of the earlier report."""
    ours, new = _earlier_files(folder), [[name, _hash(files[name])] for name in files]
    for name in files:
        path = folder / name
        if path.exists() and name not in ours and path.read_bytes() != files[name]:
            raise ValueError(
                f"{path} is not as qpsvm wrote it, so no report is written over it. The rows are "
                "stored: move that file, and run `qpsvm experiment report`."
            )
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    # Until the last file is written, each may be of either report.
    write_text(folder / _RECORD, json.dumps([*ours.items(), *new]), None)
    for name, content in files.items():
        with replacing(folder / name, None) as draft:
            draft.write_bytes(content)
    for name in ours.keys() - files.keys():  # it would pass for current
        (folder / name).unlink()
    write_text(folder / _RECORD, json.dumps(new) + "\n", None)


def _earlier_files(folder: Path) -> dict[str, str]:
    """Return the files that we wrote and nobody has changed, with their hashes."""
    paths = [path for path in (*folder.glob("*"), *folder.glob("tables/*")) if path.is_file()]
    present = {path.relative_to(folder).as_posix(): path for path in paths}
    if _RECORD not in present:
        for name in _written_by_0_3(present):  # nothing says whether it has been edited
            (kept := folder / "before-0.4" / name).parent.mkdir(parents=True, exist_ok=True)
            present[name].rename(kept)
        return {}
    recorded = json.loads(present[_RECORD].read_bytes())
    return {n: h for n, h in recorded if n in present and _hash(present[n].read_bytes()) == h}


def _written_by_0_3(present: dict[str, Path]) -> set[str]:
    """Those versions kept no record, but their page names their figures."""
    page = present["report.html"].read_bytes() if "report.html" in present else b""
    if b"hash of the parsed data" not in page:
        return set()
    stems = [stem.decode() for stem in re.findall(rb'<img alt="([^"]+)"', page)]
    figures = [stem + suffix for stem in stems for suffix in (".png", ".pdf")]
    tables = [name for name in present if name.startswith("tables/") and name.endswith(".tex")]
    marked = [name for name in tables if present[name].read_bytes().startswith(MARK.encode())]
    return present.keys() & {*_PAGES, *figures, *marked}


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
