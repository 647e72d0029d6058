"""A student's answer, however it was saved: α, or w and b, or scikit-learn's attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qpsvm.io.readers.answer_formats import AnswerReader, Named, number_in
from qpsvm.numerics.arrays import Vector, as_vector, dense
from qpsvm.problems.base import BaseProblem
from qpsvm.results.answer import from_model

B_IS_NAN = "b is NaN"


def answer_files(folder: Path) -> list[Path]:
    """Return the files in a folder and below it, but for those that a system hides there."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    hidden = (".", "__MACOSX", "~$", "Thumbs.db", "desktop.ini", "__pycache__")
    shown = [p for p in paths if not any(n.startswith(hidden) for n in p.relative_to(folder).parts)]
    if not shown:
        raise ValueError(f"{folder} holds no answers")
    return shown


class ReadAnswer(NamedTuple):
    given: dict[str, Any]  # the keywords that give it to `explain`
    unread: list[str]  # the names of all else that it holds


def read_answer_file(
    path: Path, problem: BaseProblem, names: Mapping[str, str] | None = None,
    encoding: str | None = None, is_alpha: bool = False,
) -> ReadAnswer:  # fmt: skip
    """`names` are the course's own for the parts. `is_alpha` says what bare numbers are."""
    try:
        return read_answer(
            lambda reader: reader.named_arrays(path), problem, names, encoding, is_alpha
        )
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        message = str(error)
        raise ValueError(message if str(path) in message else f"{path}: {message}") from None


def read_answer(
    arrays: Callable[[AnswerReader], Named], problem: BaseProblem,
    names: Mapping[str, str] | None = None, encoding: str | None = None, is_alpha: bool = False,
) -> ReadAnswer:  # fmt: skip
    """Go by the course's names or, if the answer has none of those, by the usual ones."""
    features = None if is_alpha else problem.data.features
    reader = AnswerReader(problem, None if features is None else features.shape[1], {}, encoding)
    if names:
        with suppress(ValueError):
            if any(map((own := replace(reader, names=names)).part_named, dict(arrays(own)))):
                reader = own
    named = arrays(reader)
    part_of = {name: reader.part_named(name) for name, values in named if values is not None}
    parts = _parts(named, part_of)
    given = _as_answer(parts, reader)  # which takes what it uses out of `parts`
    unread = (
        name or "numbers with no name"
        for name, values in named
        if not isinstance(values, str) and part_of.get(name) in (None, *parts)
    )
    return ReadAnswer(given, list(dict.fromkeys(unread)))


def _parts(named: Named, part_of: dict[str, str | None]) -> dict[str, Vector]:
    """Join the arrays of each part, and drop those that are no part, such as a student's name."""
    found: dict[str, list[Any]] = {}
    for name, values in sorted(named, key=lambda entry: number_in(entry[0][:40])):
        if (part := part_of.get(name)) is not None:
            found.setdefault(part, []).append(np.ravel(np.array(dense(values), dtype=np.float64)))
    for other in ("perhaps alpha", "alpha*"):  # a star may also mean "optimal"
        if other in found and not found.keys() & {"alpha", "w", "dual_coef_"}:
            found["alpha"] = found.pop(other)
    if not found.keys() - {"index", "b", "rho", "support_"}:
        names = ", ".join(dict.fromkeys(name[:20] for name, _ in named[:8])) or "nothing"
        raise ValueError(
            f"it holds {names}, but no alpha, w or dual_coef_. --names gives a course's own names"
        )
    return {part: np.concatenate(arrays) for part, arrays in found.items()}


def _as_answer(parts: dict[str, Vector], reader: AnswerReader) -> dict[str, Any]:
    problem, n, features = reader.problem, len(reader.problem.y), reader.problem.data.features
    if "" in parts and not parts.keys() & {"alpha", "w", "dual_coef_"}:
        parts |= _by_count(parts.pop(""), problem, reader.width, "b" in parts)
    alpha, b = parts.pop("alpha", None), parts.pop("b", None)
    # Students often compute Σ αᵢyᵢxᵢ, which with a kernel is no part of the model.
    has_alpha = alpha is not None or "dual_coef_" in parts
    w = None if features is None and has_alpha else parts.pop("w", None)
    if alpha is None and b is None and "rho" in parts:
        raise ValueError("it gives rho and no b. LIBSVM's rho is -b, so give that as b")
    if w is not None and b is None and features is not None and len(w) == features.shape[1] + 1:
        raise ValueError("w has one entry too many. If that is the intercept, name it b")
    if b is not None and np.isnan(b).all():
        raise ValueError(B_IS_NAN)
    if b is not None and len(b := np.unique(b[~np.isnan(b)])) != 1:  # a column may repeat it
        raise ValueError(f"b must be one number, but there are {len(b)}")
    is_support, rows = "support_" in parts, parts.pop("index", None)
    rows = parts.pop("support_", rows) if has_alpha else rows
    if alpha is None and has_alpha:
        coef = parts.pop("dual_coef_")
        if rows is None or not _numbers_rows(rows, coef, is_support):
            raise ValueError("dual_coef_ needs support_, with a row's number for each coefficient")
        coef = _on_rows(coef, rows, n)
        alpha, intercept, w = from_model(problem, coef, 0.0 if b is None else b[0], w)
        b = None if b is None else np.array([intercept])
    elif alpha is not None and "alpha*" in parts:
        alpha = np.column_stack([as_vector(alpha, "α", n), as_vector(parts.pop("alpha*"), "α*", n)])
    elif alpha is not None and rows is not None and _numbers_rows(rows, alpha, is_support):
        alpha = _on_rows(alpha, rows, n)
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
