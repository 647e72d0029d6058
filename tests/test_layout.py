"""Imports run one way."""

import ast
from pathlib import Path

import qpsvm

LEVELS = (
    "notebook numerics errors kernels problems certificate model solution reporting solvers "
    "pipeline primal_answer tasks multiclass io selection teaching theory plot estimator "
    "studies experiment cli __main__"
)


def test_each_part_imports_only_from_those_below_it():
    root, levels = Path(qpsvm.__file__).parent, LEVELS.split()
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        part = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                package, _, rest = name.partition(".")
                if package == "qpsvm" and rest:
                    assert levels.index(rest.split(".")[0]) <= levels.index(part), (path, name)
                assert package != "cvxpy" or path.parent.name == "convex", path
