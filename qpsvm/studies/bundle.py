"""Pack a stored study into one zip file, which anyone can unpack and verify."""

from __future__ import annotations

import json
import os
import zipfile
from pathlib import Path
from typing import Any

from qpsvm.io.files import check_writable
from qpsvm.reporting.output_files import BUNDLE, replacing
from qpsvm.studies.data_folder import DataFolder
from qpsvm.studies.run.job import Job
from qpsvm.studies.run.plan import plan
from qpsvm.studies.run.solver_job import SolverJob
from qpsvm.studies.run.store import Store, line_of
from qpsvm.studies.run.users_files import module_path, own_files
from qpsvm.studies.spec.parse import parse_spec
from qpsvm.studies.study_code import code_in

_README = """\
# {title}

A qpsvm study: `results/study.json` says what was asked, and `results/rows.jsonl` what was measured.
It was run with Python {python}. Install qpsvm from its source, at the version that
`requirements.txt` names. Then, in the folder where this file was unpacked:

    pip install -r requirements.txt
    qpsvm experiment verify results    # run it again, and compare with the stored rows
    qpsvm experiment report results    # tables and figures, from the stored rows

The spec is `{spec}`.

`data.json` has the hash of each problem's parsed data. A run whose data differ is not verified.
Data sets that the spec names, such as `a1a`, are built in or are downloaded.
Where a data file held more than the study used, a `.npz` file has the used part in its place.
"""
_ABOUT_CODE = """
Some rows need the code below. Read it, install any program, and then verify with `--run-code`.

"""


def write_bundle(folder: Path, archive: Path, with_data: bool) -> list[str]:
    """Write the archive, and return the names in it."""
    store = Store(folder)
    manifest, home, rows = store.manifest(), store.spec_folder(), store.rows()
    records = [rows[key] for key in dict.fromkeys(r[-1] for r in manifest["runs"]) if key in rows]
    if not records:
        raise ValueError("the study has no stored rows yet")
    folder_of_data = DataFolder(home, manifest)
    jobs = plan(parse_spec(manifest["spec"]), folder_of_data, run_code=False)
    _refuse_changes(manifest, jobs)
    code = _users_files(jobs, home)
    data = folder_of_data.files()
    check_writable(archive, BUNDLE, *(home / name for name in [*code, *data]))
    if archive.suffix != ".zip":
        raise ValueError(f"{archive}: a bundle's name must end in .zip")
    if fixed := [name for name in code if not _is_relative(name)]:
        raise ValueError(f"{fixed[0]} cannot go into a bundle: name it relative to the spec")
    packed = [name for name in data if with_data and _is_relative(name)]

    # Files keep their places relative to the spec, also those in a folder above it.
    files = {name: (home / name).read_bytes() for name in code} | folder_of_data.to_pack(packed)
    paths = {Path(os.path.normpath(home / name)): content for name, content in files.items()}
    root = Path(os.path.commonpath([home, *(path.parent for path in paths)]))
    spec_folder = "spec" / home.relative_to(root)
    spec = (spec_folder / "study.toml").as_posix()
    environment = manifest["environment"]
    readme = _README.format(title=manifest["title"], python=environment["python"], spec=spec)
    if absent := [name for name in data if name not in packed]:
        readme += f"\nThese data files are not included: {', '.join(absent)}.\n"
    if code_lines := "".join(f"    {words}\n" for words in code_in(manifest["spec"])):
        readme += f"{_ABOUT_CODE}{code_lines}"
    moved = manifest | {"spec_folder": f"../{spec_folder.as_posix()}"}
    texts = {
        "README.md": readme,
        "requirements.txt": _requirements(records),
        "data.json": json.dumps(_data_hashes(jobs), indent=1, ensure_ascii=False),
        spec: manifest["spec"],
        "results/study.json": json.dumps(moved, indent=1, ensure_ascii=False),
        "results/rows.jsonl": "".join(line_of(_anonymous(record, home)) for record in records),
    }
    with (
        replacing(archive, BUNDLE) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as bundle,
    ):
        for name, text in texts.items():
            bundle.writestr(name, text)
        for path, content in paths.items():
            bundle.writestr(f"spec/{path.relative_to(root).as_posix()}", content)
        return bundle.namelist()


def _anonymous(row: dict[str, Any], home: Path) -> dict[str, Any]:
    """Return a row without the computer's name, or the user's folders in its message."""
    message = row.get("message", "").replace(str(home), ".").replace(str(Path.home()), "~")
    return row | {"host": None, "message": message or None}


def _refuse_changes(manifest: dict[str, Any], jobs: list[Job]) -> None:
    """The archive must hold the data and the code that made the rows, not later ones."""
    problems = {entry["problem"]: entry for entry in manifest["problems"]}
    contestants = {entry["label"]: entry for entry in manifest["contestants"]}
    for job in jobs:
        if change := job.changed_input(problems[job.run[0]] | contestants[job.run[1]]):
            raise ValueError(f"{': '.join(change)}. Restore that, or run the study again.")


def _is_relative(name: str) -> bool:
    return not Path(name).expanduser().is_absolute()


def _users_files(jobs: list[Job], home: Path) -> list[str]:
    """Return the files of the users' functions and programs, as paths from the spec's folder."""
    names = []
    for job in jobs:
        for function, stems in job.modules().items():
            names += [(module_path(function).parent / f"{s}.py").as_posix() for s in stems]
        names += own_files(job.contestant, home) if isinstance(job, SolverJob) else []
    return list(dict.fromkeys(names))


def _data_hashes(jobs: list[Job]) -> list[dict[str, Any]]:
    return [
        {"data": job.case.recipe.data, "test": job.case.test}
        | {key: job.problem_entry[key] for key in ("problem", "n", "d", "data_hash", "test_hash")}
        for job in {job.run[0]: job for job in jobs}.values()
    ]


def _requirements(records: list[dict[str, Any]]) -> str:
    """Pin the versions that the rows were measured with, which need not be those installed now."""
    versions: dict[str, list[str]] = {}
    for record in records:
        for name, version in record.get("environment", {}).get("packages", {}).items():
            versions.setdefault(name, []).append(version)
    lines = []
    for name, used in versions.items():
        commonest = max(dict.fromkeys(used), key=used.count)
        others = ", ".join(sorted(set(used) - {commonest}))
        lines.append(f"{name}=={commonest}" + (f"  # some rows: {others}" if others else ""))
    return "\n".join(lines) + "\n"
