"""From lines of cells to features and labels: find the label column and the numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from qpsvm.io.dataset import Dataset, Reading
from qpsvm.io.readers.cells import Line
from qpsvm.io.readers.heading import LABEL_NAMES, body, has_header
from qpsvm.io.readers.identifiers import holds_identifiers, is_named_like_identifier
from qpsvm.io.readers.label_column import column_argument, column_title, guess_label_column
from qpsvm.io.readers.numbers import MISSING, looks_numeric, parse_numbers
from qpsvm.numerics.arrays import Matrix
from qpsvm.problems.labels import as_label, as_labels, clean
from qpsvm.problems.tasks import ONE_CLASS, REGRESSION
from qpsvm.reporting.spelling import counted
from qpsvm.results.preparation import Layout


def read_table(
    lines: list[Line], reading: Reading, semicolons: bool = False, has_labels_last: bool = False
) -> Dataset:
    """`has_labels_last` is for a format that says so, as ARFF does."""
    notes: list[str] = []
    lines, margin = body(lines, notes, reading.header)
    is_headed = has_header(lines) if reading.header is None else reading.header
    names = [clean(cell) for cell in lines.pop(0)[1]] if is_headed else None
    if not lines:
        raise ValueError("there is a header but no rows")
    width = len(lines[0][1])
    ignored = _listed_columns(reading.ignore, names, width, "--ignore")
    for column in range(width):
        if not (names and names[column]) and not any(cells[column] for _, cells in lines):
            notes.append(f"column {margin + column + 1} is empty, and is skipped")
            ignored.append(column)
    label: int | None
    if reading.like is None:
        label = None if reading.label is None else _column(reading.label, names, width, "--label")
        wanted = [label, *_listed_columns(reading.keep, names, width, "--keep")]
        identifiers = _identifiers(lines, names or [], [*wanted, *ignored], reading, notes)
        if label is None and reading.task is REGRESSION and width - 1 in identifiers:
            raise ValueError("the last column names the rows. Name the targets with --label.")
        ignored += identifiers
        if label is None:
            label = guess_label_column(lines, names, ignored, reading, has_labels_last, notes)
        features = [column for column in range(width) if column not in (label, *ignored)]
    else:
        label, features = _columns_like(reading.like, names, width, ignored, reading, notes)
    if not features:
        raise ValueError(
            "there is no feature column. If the lines were not split, use --delimiter."
            + "".join(f" Also, {note}." for note in notes[-1:])
        )

    def place(row: int, column: int) -> str:
        title = column_title(margin + column, names[column] if names else None)
        return f"line {lines[row][0]}, {title}"

    def numbers_in(columns: list[int]) -> Matrix:
        rows = [[cells[column] for column in columns] for _, cells in lines]
        return parse_numbers(rows, reading.decimal, lambda i, j: place(i, columns[j]), semicolons)

    chosen = None if names is None else [names[column] for column in features]
    if chosen and reading.like is None:
        _check_names(chosen, features)
    X, y = None, None
    if label is not None and reading.task is not ONE_CLASS:
        texts = [cells[label] for _, cells in lines]
        gaps = _missing_labels(texts)
        if gaps and (reading.like is None or len(gaps) < len(texts)):
            raise ValueError(f"{place(gaps[0], label)}: the label is missing")
        if not gaps and reading.task is REGRESSION:
            # Features and targets are parsed together, since they share one decimal mark.
            both = numbers_in([*features, label])
            X, y = both[:, :-1].copy(), both[:, -1].copy()
        elif not gaps:
            y = as_labels(texts)
            if len(set(y)) > len({str(name).casefold() for name in set(y)}):
                notes.append("some labels differ only in case, and count as different classes")
    if X is None:
        X = numbers_in(features)
    label_name = names[label] if names and label is not None else None
    unused = sorted(set(range(width)) - {label, *features})
    return Dataset(X, y, Layout(len(features), chosen, label_name, label, unused), notes)


def _identifiers(
    lines: list[Line], names: list[str], settled: list[Any], reading: Reading, notes: list[str]
) -> list[int]:
    """Return the columns that name the rows, but for those that the user has `settled`."""
    found = []
    for column, name in enumerate(names):
        if column in settled or not is_named_like_identifier(name):
            continue
        argument = column_argument(column, name)
        verdict = not reading.as_in_0_3 and holds_identifiers([row[column] for _, row in lines])
        if verdict is None:
            raise ValueError(
                f"{name} seems to identify groups of rows. Leave it out with --ignore {argument}, "
                f"or make it a feature with --keep {argument}."
            )
        if verdict:
            notes.append(f"{name} only names the rows, and is left out; --keep {argument} uses it")
            found.append(column)
        else:
            notes.append(f"{name} is read as a feature; if it names the rows, --ignore {argument}")
    return found


def _listed_columns(
    choices: Sequence[str], names: Sequence[str] | None, width: int, flag: str
) -> list[int]:
    """Return the columns that an option lists. Commas separate them, unless they are in a name."""
    columns = []
    for choice in choices:
        is_name = names is not None and _find(choice, names) is not None
        for part in [choice] if is_name else choice.split(","):
            columns.append(_column(part, names, width, flag))
    return list(dict.fromkeys(columns))


def _column(choice: str, names: Sequence[str] | None, width: int, flag: str) -> int:
    """Return the position of a column given by name, from 1, from -1, or as first or last."""
    if names and (found := _find(choice, names)) is not None:
        return found
    position = as_label({"first": "1", "last": "-1"}.get(choice, choice))
    if isinstance(position, int) and 1 <= abs(position) <= width:
        return position - 1 if position > 0 else width + position
    known = f"a name ({', '.join(names[:12])}{', ...' * (width > 12)}) or " if names else ""
    raise ValueError(f"{flag} {choice}: no such column. Give {known}a position from 1 to {width}.")


def _find(name: str, names: Sequence[str]) -> int | None:
    for fold in (str, str.casefold):
        matches = [j for j, other in enumerate(names) if fold(other) == fold(clean(name))]
        if len(matches) > 1:
            raise ValueError(f"{len(matches)} columns are named {name!r}; rename all but one")
        if matches:
            return matches[0]
    return None


def _columns_like(
    layout: Layout,
    names: list[str] | None,
    width: int,
    ignored: list[int],
    reading: Reading,
    notes: list[str],
) -> tuple[int | None, list[int]]:
    """Return the label's column, if there is one, and the model's features in its own order."""
    label = None if reading.label is None else _column(reading.label, names, width, "--label")
    if names and layout.feature_names:
        found = {name: _find(name, names) for name in layout.feature_names}
        if absent := [name for name, column in found.items() if column is None]:
            raise ValueError(f"the training columns {absent} are not in the header")
        features = [column for column in found.values() if column is not None]
        if label is None and layout.label_name:
            known = (_find(name, names) for name in (layout.label_name, *LABEL_NAMES))
            label = next((j for j in known if j is not None and j not in features), None)
        if spare := [name for j, name in enumerate(names) if j not in (label, *features, *ignored)]:
            notes.append(f"the model does not use the columns {spare}")
        return label, features

    trained = layout.n_features + len(layout.ignored_columns)
    if layout.ignored_columns and not ignored and width in (trained, trained + 1):
        after = layout.label_column if width == trained else None  # the label's column is absent
        ignored = [j - (after is not None and j > after) for j in layout.ignored_columns]
    columns = [column for column in range(width) if column not in ignored]
    if not layout.exact_width and len(columns) > layout.n_features + 1:
        if label is None:
            raise ValueError(
                "there are more columns than the model uses; name the labels with --label"
            )
        return label, [column for column in columns if column != label]
    # Nothing later would catch a wrong guess at a one-class model's spare column.
    may_guess = reading.task is not ONE_CLASS or layout.label_column is not None
    if label is None and may_guess and len(columns) == layout.n_features + 1:
        label = layout.label_column if layout.label_column in columns else columns[-1]
    features = [column for column in columns if column != label]
    if len(features) != layout.n_features:
        raise ValueError(
            f"the model takes {counted(layout.n_features, 'feature')}, but the table has "
            + counted(width, "column")
            + ("; see --label and --ignore" if len(features) > layout.n_features else "")
        )
    return label, features


def _check_names(names: list[str], columns: list[int]) -> None:
    for name, column in zip(names, columns, strict=True):
        if not name or name.startswith("Unnamed: "):
            raise ValueError(
                f"column {column + 1} has no name. If it numbers the rows, leave it out with "
                f"--ignore {column + 1}; otherwise name it."
            )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"several columns are named {repeated[0]!r}; rename all but one")


def _missing_labels(texts: list[str]) -> list[int]:
    """Return the rows with no label. Among words, "none" or "-" may well be a class."""
    numeric = all(looks_numeric(text) or text.lower() in MISSING for text in set(texts))
    markers = MISSING if numeric else {"", "?", "nan", "n/a", "#n/a", "na", "null"}
    return [row for row, text in enumerate(texts) if text.lower() in markers]
