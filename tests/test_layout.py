"""Imports run one way."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import qpsvm
from qpsvm.problems.machines.by_name import MACHINES

ROOT = Path(qpsvm.__file__).parent
SOURCES = {
    path.relative_to(ROOT).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted(ROOT.rglob("*.py"))
}
LEVELS = (
    "pickling upgrades reporting errors numerics worker kernels problems certificate results "
    "formulation solvers pipeline io fit teaching theory plot estimator studies experiment cli "
    "__main__ __init__"
)


def test_each_part_imports_only_from_those_below_it():
    levels = LEVELS.split()
    for path, tree in SOURCES.items():
        # Only `pickling` calls the conversions of earlier pickles, and only once it meets one.
        part = "cli" if path == "upgrades/pickles.py" else path.split("/")[0].removesuffix(".py")
        for node in ast.walk(tree):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                package, _, rest = name.partition(".")
                # An error's annotation may name an array type.
                if package == "qpsvm" and rest and part != "errors":
                    assert levels.index(rest.split(".")[0]) <= levels.index(part), (path, name)
                assert package != "cvxpy" or path.startswith(("formulation/", "solvers/convex/"))


def test_no_modules_import_each_other_even_inside_a_function():
    imports = {
        f"qpsvm/{path}".removesuffix(".py").replace("/", "."): {
            node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)
        }
        for path, tree in SOURCES.items()
    }
    assert list(TopologicalSorter(imports).static_order())  # which raises at a circle


def test_no_two_classes_share_a_name():
    names = [n.name for tree in SOURCES.values() for n in tree.body if isinstance(n, ast.ClassDef)]
    assert [name for name, count in Counter(names).items() if count > 1] == []


def test_only_the_machines_and_the_file_formats_compare_a_machines_name():
    for path, tree in SOURCES.items():
        if path.startswith(("problems/", "io/models/", "teaching/marking/model_answers.py")):
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare | ast.Match):
                constants = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
                assert not constants & MACHINES.keys(), (path, node.lineno)
