"""Pack a stored study into one zip file, which anyone can unpack and verify."""

from __future__ import annotations

import json
import os
import zipfile
from pathlib import Path
from typing import Any

from qpsvm.io.files import check_writable
from qpsvm.studies.results import Results
from qpsvm.studies.run.jobs import Job, module_path, plan
from qpsvm.studies.run.store import Store
from qpsvm.studies.spec import parse_spec

_README = """\
# {title}

A qpsvm study: `results/study.json` says what was asked, and `results/rows.jsonl` what was measured.
It was run with Python {python}. In the folder where this file was unpacked:

    pip install -r requirements.txt
    qpsvm experiment verify results    # run it again, and compare with the stored rows
    qpsvm experiment report results    # tables and figures, from the stored rows

The spec is `{spec}`. Verifying runs any solver code that is beside it, so read that first.

`data.json` has the hash of each problem's parsed data. A run whose data differ is not verified.
Data sets that the spec names, such as `a1a`, are built in or are downloaded.
"""


def write_bundle(folder: Path, archive: Path, with_data: bool) -> list[str]:
    """Write the archive, and return the names in it."""
    results, store = Results.read(folder), Store(folder)
    home = Path(os.path.normpath(folder.resolve() / results.manifest["spec_folder"]))
    jobs = plan(parse_spec(results.manifest["spec"]), home)
    if not results.records:
        raise ValueError("the study has no stored rows yet")
    _refuse_changes(results, jobs)
    code, data = _solver_files(jobs), _data_files(jobs, home)
    check_writable(archive, *(home / name for name in [*code, *data]))
    if archive.suffix != ".zip":
        raise ValueError(f"{archive}: a bundle's name must end in .zip")
    if fixed := [name for name in code if not _is_relative(name)]:
        raise ValueError(f"{fixed[0]} cannot travel: name it relative to the spec")
    packed = [name for name in data if with_data and _is_relative(name)]

    # Files keep their places relative to the spec, also those in a folder above it.
    paths = [Path(os.path.normpath(home / name)) for name in [*code, *packed]]
    root = Path(os.path.commonpath([home, *(path.parent for path in paths)]))
    spec_folder = "spec" / home.relative_to(root)
    spec, manifest = (spec_folder / "study.toml").as_posix(), results.manifest
    environment = manifest["environment"]
    readme = _README.format(title=manifest["title"], python=environment["python"], spec=spec)
    if absent := [name for name in data if name not in packed]:
        readme += f"\nThese data files are not included: {', '.join(absent)}.\n"
    moved = manifest | {"spec_folder": f"../{spec_folder.as_posix()}"}
    texts = {
        "README.md": readme,
        "requirements.txt": _requirements(results),
        "data.json": json.dumps(_data_hashes(results, jobs), indent=1, ensure_ascii=False),
        spec: manifest["spec"],
        "results/study.json": json.dumps(moved, indent=1, ensure_ascii=False),
    }
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as bundle:
        for name, text in texts.items():
            bundle.writestr(name, text)
        bundle.write(store.rows_path, "results/rows.jsonl")
        for path in dict.fromkeys(paths):
            bundle.write(path, "spec" / path.relative_to(root))
        return bundle.namelist()


def _refuse_changes(results: Results, jobs: list[Job]) -> None:
    """The archive must hold the data and the code that made the rows, not later ones."""
    problems = {entry["problem"]: entry for entry in results.manifest["problems"]}
    contestants = {entry["label"]: entry for entry in results.manifest["contestants"]}
    advice = "changed since the study was run. Restore that, or run the study again."
    for job in jobs:
        stored = problems[job.case.name]
        if any(stored[key] != job.loaded.facts[key] for key in ("data_hash", "test_hash")):
            raise ValueError(f"the data of {job.case.name} {advice}")
        if stored.get("build_hash") != job.loaded.facts.get("build_hash"):
            raise ValueError(f"the source of {job.case.build} {advice}")
        if contestants[job.contestant.label]["source_hash"] != job.code.digest:
            raise ValueError(f"the source of {job.contestant.label} {advice}")


def _is_relative(name: str) -> bool:
    return not Path(name).expanduser().is_absolute()


def _solver_files(jobs: list[Job]) -> list[str]:
    """Return the files of the users' solvers and builders, as paths from the spec's folder."""
    names = []
    for job in jobs:
        users = (job.contestant.solver, job.sources), (job.case.build, job.loaded.modules)
        for function, stems in users:
            names += [(module_path(str(function)).parent / f"{s}.py").as_posix() for s in stems]
        names += job.contestant.files
    return list(dict.fromkeys(names))


def _data_files(jobs: list[Job], home: Path) -> list[str]:
    """Return the data that the spec gives as files, and not by a data set's name."""
    names = dict.fromkeys(name for job in jobs for name in (job.case.recipe.data, job.case.test))
    return [name for name in names if name and (home / Path(name).expanduser()).is_file()]


def _data_hashes(results: Results, jobs: list[Job]) -> list[dict[str, Any]]:
    cases = {job.case.name: job.case for job in jobs}
    return [
        {"data": cases[entry["problem"]].recipe.data, "test": cases[entry["problem"]].test}
        | {key: entry[key] for key in ("problem", "n", "d", "data_hash", "test_hash")}
        for entry in results.manifest["problems"]
    ]


def _requirements(results: Results) -> str:
    """Pin the versions that the rows were measured with, which need not be those installed now."""
    versions: dict[str, list[str]] = {}
    for record in results.records:
        for name, version in record.get("environment", {}).get("packages", {}).items():
            versions.setdefault(name, []).append(version)
    lines = []
    for name, used in versions.items():
        commonest = max(dict.fromkeys(used), key=used.count)
        others = ", ".join(sorted(set(used) - {commonest}))
        lines.append(f"{name}=={commonest}" + (f"  # some rows: {others}" if others else ""))
    return "\n".join(lines) + "\n"
