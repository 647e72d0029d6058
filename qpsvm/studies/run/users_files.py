"""The modules and files that a spec names, read once so that they can be hashed and sent."""

from __future__ import annotations

import ast
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qpsvm.numerics.caching import cached_property
from qpsvm.solvers.request import SEEDED, check_request
from qpsvm.studies.data_folder import digest_of
from qpsvm.studies.run.contestants import BASELINES
from qpsvm.studies.run.programs import arguments_of
from qpsvm.studies.spec.records import Contestant


@dataclass(frozen=True, eq=False)
class Code:
    """What a contestant brings of its own."""

    # A user's solver module, and the modules beside it that it imports:
    sources: dict[str, str] = field(default_factory=dict)
    # Those that the spec names, by their path from the module's folder:
    files: dict[str, bytes] = field(default_factory=dict)
    takes_seed: bool = False
    folder: Path = Path()  # where a command runs

    @cached_property
    def file_hashes(self) -> list[str]:
        return [hashlib.sha256(content).hexdigest() for content in self.files.values()]

    @property
    def digest(self) -> str | None:
        if self.files:
            return digest_of([self.sources, self.file_hashes])
        return digest_of(self.sources) if self.sources else None


def read_code(contestant: Contestant, folder: Path) -> Code:
    """Check a contestant, and read the files that it depends on."""
    solver = contestant.solver
    if contestant.command is not None:
        files = _files(own_files(contestant, folder), folder, folder)
        return Code({}, files, "{seed}" in contestant.command, folder.resolve())
    if ":" not in solver:
        if solver not in BASELINES:
            check_request(solver, contestant.form, contestant.decompose, contestant.options)
        return Code({}, _files(contestant.files, folder, folder), solver in SEEDED)
    sources, tree = sources_of(solver, folder, "solver")
    files = _files(contestant.files, folder, (folder / module_path(solver)).parent)
    return Code(sources, files, _may_name_seed(tree, solver.rpartition(":")[2]))


def own_files(contestant: Contestant, folder: Path) -> list[str]:
    """Return the spec's `files`, and any file beside the spec that a command names."""
    named = arguments_of(contestant.command, contestant.options) if contestant.command else []
    beside = [name for name in named if not os.path.isabs(name) and os.path.isfile(folder / name)]
    return list(dict.fromkeys([*contestant.files, *beside]))


def module_path(name: str) -> Path:
    """Return the file of "module:function", from the spec's folder."""
    module = name.rpartition(":")[0]
    return Path(module if module.endswith(".py") else module.replace(".", "/") + ".py")


def sources_of(name: str, folder: Path, key: str) -> tuple[dict[str, str], ast.Module]:
    """Return the text of a user's function's modules, and the syntax of the first."""
    path, function = folder / module_path(name), name.rpartition(":")[2]
    if not path.is_file():
        raise ValueError(f"{key} {name}: there is no {path}")
    sources: dict[str, str] = {}
    tree = _collect(path, sources)
    defined = {
        getattr(node, "asname", None) or getattr(node, "name", getattr(node, "id", None))
        for node in ast.walk(tree)
    }
    if function not in defined:
        raise ValueError(f"{key} {name}: {path.name} defines no {function}")
    return sources, tree


def _files(names: Sequence[str], folder: Path, home: Path) -> dict[str, bytes]:
    """Return the files that the spec names, by their path from `home` if they lie in it."""
    contents = {}
    for name in names:
        path = (folder / name).absolute()
        if not path.is_file():
            raise ValueError(f"files: there is no {path}")
        inside = path.is_relative_to(home.absolute())
        contents[str(path.relative_to(home.absolute()) if inside else path)] = path.read_bytes()
    return contents


def _may_name_seed(module: ast.Module, function: str) -> bool:
    """Return False if the text shows that the function has no parameter `seed`."""
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and node.name == function and not node.decorator_list:
            return any(
                parameter.arg == "seed" for parameter in node.args.args + node.args.kwonlyargs
            )
    return True


def _collect(path: Path, sources: dict[str, str]) -> ast.Module:
    """Add a module's text, first, and then that of each module beside it that it imports."""
    sources[path.stem] = path.read_text(encoding="utf-8-sig")
    try:
        tree = ast.parse(sources[path.stem])
    except SyntaxError as error:
        raise ValueError(f"{path.name}, line {error.lineno}: {error.msg}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            raise ValueError(f"{path.name}, line {node.lineno}: import modules beside it by name")
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in [node.module or ""] if isinstance(node, ast.ImportFrom) else names:
            if name not in sources and (sibling := path.with_name(name + ".py")).is_file():
                _collect(sibling, sources)
    return tree
