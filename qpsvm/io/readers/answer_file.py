"""A student's answer, however it was saved: α, or w and b, or scikit-learn's attributes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from qpsvm.io.readers.answer_formats import Named, named_arrays, number_in, part_named
from qpsvm.numerics.arrays import Vector, as_vector, dense
from qpsvm.problems.base import BaseProblem
from qpsvm.results.answer import from_model


def answer_files(folder: Path) -> list[Path]:
    """Return the files in a folder and below it, but for those that a system hides there."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    hidden = (".", "__MACOSX", "~$", "Thumbs.db", "desktop.ini")
    shown = [p for p in paths if not any(n.startswith(hidden) for n in p.relative_to(folder).parts)]
    if not shown:
        raise ValueError(f"{folder} holds no answers")
    return shown


def read_answer_file(path: Path, problem: BaseProblem, is_alpha: bool = False) -> dict[str, Any]:
    """Return the keywords that give this answer to `explain`. `is_alpha` names bare numbers."""
    features = None if is_alpha else problem.data.features
    width = None if features is None else features.shape[1]  # of a w that has no name
    try:
        return _as_answer(_parts(named_arrays(path, problem, width)), problem, width)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        message = str(error)
        raise ValueError(message if str(path) in message else f"{path}: {message}") from None


def _parts(named: Named) -> dict[str, Vector]:
    """Join the arrays of each part, and drop those that are no part, such as a student's name."""
    found: dict[str, list[Any]] = {}
    for name, values in sorted(named, key=lambda entry: number_in(entry[0])):
        if (part := part_named(name)) is not None:
            found.setdefault(part, []).append(np.ravel(np.array(dense(values), dtype=np.float64)))
    for other in ("perhaps alpha", "alpha*"):  # a star may also mean "optimal"
        if other in found and not found.keys() & {"alpha", "w", "dual_coef_"}:
            found["alpha"] = found.pop(other)
    if not found.keys() - {"index", "b", "rho", "support_"}:
        names = ", ".join(dict.fromkeys(name[:20] for name, _ in named[:8])) or "nothing"
        raise ValueError(f"it holds {names}, but no alpha, w or dual_coef_")
    return {part: np.concatenate(arrays) for part, arrays in found.items()}


def _as_answer(parts: dict[str, Vector], problem: BaseProblem, width: int | None) -> dict[str, Any]:
    n, features = len(problem.y), problem.data.features
    if "" in parts and not parts.keys() & {"alpha", "w", "dual_coef_"}:
        parts = parts | _by_count(parts[""], problem, width, "b" in parts)
    alpha, w, b = parts.get("alpha"), parts.get("w"), parts.get("b")
    if alpha is None and b is None and "rho" in parts:
        raise ValueError("it gives rho and no b. LIBSVM's rho is -b, so give that as b")
    if w is not None and b is None and features is not None and len(w) == features.shape[1] + 1:
        raise ValueError("w has one entry too many. If that is the intercept, name it b")
    if b is not None and len(b := np.unique(b[~np.isnan(b)])) != 1:  # a column may repeat it
        raise ValueError(f"b must be one number, but there are {len(b)}")
    rows = parts.get("support_", parts.get("index"))
    if alpha is None and "dual_coef_" in parts:
        coef = parts["dual_coef_"]
        if rows is None or not _numbers_rows(rows, coef, "support_" in parts):
            raise ValueError("dual_coef_ needs support_, with a row's number for each coefficient")
        coef = _on_rows(coef, rows, n)
        alpha, intercept, w = from_model(problem, coef, 0.0 if b is None else b[0], w)
        b = None if b is None else np.array([intercept])
    elif alpha is not None and "alpha*" in parts:
        alpha = np.column_stack([as_vector(alpha, "α", n), as_vector(parts["alpha*"], "α*", n)])
    elif alpha is not None and rows is not None and _numbers_rows(rows, alpha, "support_" in parts):
        alpha = _on_rows(alpha, rows, n)
    elif alpha is not None and len(alpha) == n * problem.variables_per_row > n:
        alpha = alpha.reshape(n, -1)
    if features is None and alpha is not None:
        w = None  # students often compute Σ αᵢyᵢxᵢ, which with a kernel is no part of the model
    return {"alpha": alpha, "w": w, "b": None if b is None else float(b[0])}


def _numbers_rows(rows: Vector, alpha: Vector, is_support: bool) -> bool:
    """An index that merely counts, from 0 or 1, says nothing of which rows were kept."""
    return len(rows) == len(alpha) and (is_support or bool((np.diff(rows) != 1).any()))


def _by_count(
    values: Vector, problem: BaseProblem, width: int | None, has_b: bool
) -> dict[str, Vector]:
    """Tell numbers that have no name by how many they are."""
    n = len(problem.y)
    readings = [{"alpha": values}] if len(values) in (n, n * problem.variables_per_row) else []
    if len(values) == width:
        readings.append({"w": values})
    if len(values) - 1 == width and not has_b:
        readings.append({"w": values[:-1], "b": values[-1:]})
    if len(readings) != 1:
        doubt = "could be α or w" if readings else f"are neither an α for each of {n} rows, nor w"
        raise ValueError(
            f"its {len(values)} numbers {doubt}. Name them, as in alpha = ... or w = ..."
        )
    return readings[0]


def _on_rows(values: Vector, rows: Vector, n: int) -> Vector:
    if not np.isin(rows, np.arange(n)).all() or len(set(rows)) < len(rows):
        raise ValueError(f"the support vectors' rows must be distinct, and from 0 to {n - 1}")
    whole = np.zeros(n)
    whole[rows.astype(np.intp)] = values
    return whole
