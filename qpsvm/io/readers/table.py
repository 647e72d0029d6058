"""From a table's columns to features and labels: choose the columns, and then the rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm.io.dataset import Dataset, Reading, as_table_of
from qpsvm.io.readers.column_values import (
    CATEGORIES,
    FREE_TEXT,
    NUMBERS,
    coded_values,
    free_text_fault,
    kind_of,
    missing_fault,
    refuse_two_spellings,
)
from qpsvm.io.readers.columns import CellTable, Column
from qpsvm.io.readers.heading import LABEL_NAMES
from qpsvm.io.readers.identifiers import holds_identifiers, is_named_like_identifier
from qpsvm.io.readers.label_column import guess_label_column
from qpsvm.numerics.arrays import Mask, dense
from qpsvm.problems.labels import as_label, as_labels, clean
from qpsvm.problems.tasks import ONE_CLASS, REGRESSION
from qpsvm.reporting.spelling import counted
from qpsvm.results.encoding import spelt_as_known
from qpsvm.results.preparation import Layout

_MOST_LISTED = 30  # columns in a note
_NO_ENCODING = ". To take raw categories, a model must be saved with the pipeline that encodes them"
_DROP = "--missing drop leaves those rows out"
_FILL = "--missing median fills in each column's median, or its commonest category"


def read_table(table: CellTable, reading: Reading) -> Dataset:
    names, width, like = table.names, len(table.columns), reading.like
    asked = () if like else reading.categorical  # a model knows its own
    categorical = _listed_columns(asked, names, width, "--categorical")
    position, positions = _chosen_columns(table, reading, categorical)
    features = [table.columns[j] for j in positions]
    label = None if position is None else table.columns[position].whole()
    chosen = None if names is None else [names[j] for j in positions]
    unused = sorted(set(range(width)) - {position, *positions})
    layout = Layout(len(features), chosen, label.name if label else None, position, unused)
    layout = replace(layout, missing=reading.missing or (like.missing if like else None))
    if reading.task is ONE_CLASS or (like and label and not label.values):
        label = None

    if like is None:
        _check_names(chosen or [], positions)
        is_numeric = reading.as_in_0_3 or reading.precomputed
        kinds = [
            CATEGORIES if c.position in categorical else NUMBERS if is_numeric else kind_of(c)
            for c in features
        ]
        for column, kind in zip(features, kinds, strict=True):
            if kind == CATEGORIES and not (column.declared or column.position in categorical):
                refuse_two_spellings(table, column)
    else:  # a category that training had is never taken for a missing value
        known = like.categories or [None] * len(features)
        kinds = [NUMBERS if words is None else CATEGORIES for words in known]
        features = [
            replace(column, declared=[*words, *(column.declared or ())]) if words else column
            for column, words in zip(features, known, strict=True)
        ]
    _refuse_text_and_gaps(table, dict(zip(features, kinds, strict=True)), label, layout, like)
    data = _dataset(table, features, [kind == CATEGORIES for kind in kinds], label, layout, reading)
    if reading.attributes is None:
        return data
    column = table.columns[_column(reading.attributes, names, width, "attributes")].whole()
    return replace(data, attributes=as_labels(column.cells)[data.is_kept])


def _chosen_columns(
    table: CellTable, reading: Reading, categorical: list[int]
) -> tuple[int | None, list[int]]:
    """Return the position of the labels, if there are any, and those of the features."""
    names, width, notes = table.names, len(table.columns), table.notes
    ignored = _listed_columns(reading.ignore, names, width, "--ignore")
    for column in table.columns:
        if not column.name and not any(column.cells):
            notes.append(f"column {table.margin + column.position + 1} is empty, and is skipped")
            ignored.append(column.position)
    label = None if reading.label is None else _column(reading.label, names, width, "--label")
    if reading.like is None:
        kept = _listed_columns(reading.keep, names, width, "--keep")
        identifiers = _identifiers(table, [label, *kept, *categorical, *ignored], reading)
        if label is None and reading.task is REGRESSION and width - 1 in identifiers:
            raise ValueError("the last column names the rows. Name the targets with --label.")
        ignored += identifiers
        if label is None:
            label = guess_label_column(table, [*ignored, *categorical], reading)
        features = [column for column in range(width) if column not in (label, *ignored)]
    else:
        label, features = _columns_like(reading.like, names, width, label, ignored, reading, notes)
    if not features:
        raise ValueError(
            "there is no feature column. If the lines were not split, use --delimiter."
            + "".join(f" Also, {note}." for note in notes[-1:])
        )
    return label, features


def _refuse_text_and_gaps(
    table: CellTable,
    kinds: dict[Column, str],
    label: Column | None,
    layout: Layout,
    like: Layout | None,
) -> None:
    """Say in one message all that needs an option. Rows to predict need no labels."""
    free_text = [column for column, kind in kinds.items() if kind == FREE_TEXT]
    faults = [free_text_fault(free_text)] if free_text else []
    needed = [c for c in (*kinds, None if like else label) if c and c.gaps and c not in free_text]
    can_fill = like is None or like.missing == "median"
    if needed and not (layout.missing == "drop" or (layout.missing and can_fill)):
        ways = f"{_DROP}, and {_FILL}" if can_fill else f"{_DROP}. In training, {_FILL}"
        faults.append(
            f"{missing_fault(table, needed, label)} {_DROP if needed == [label] else ways}."
        )
    if like is None and (empty := [column for column in kinds if not column.values]):
        arguments = ",".join(column.argument for column in empty)
        faults.append(f"{empty[0]} has no value at all. Leave it out with --ignore {arguments}.")
    if faults:
        raise ValueError(" Also, ".join(faults))


def _dataset(
    table: CellTable, features: list[Column], is_categorical: list[bool], label: Column | None,
    layout: Layout, reading: Reading,
) -> Dataset:  # fmt: skip
    """Read the values, and leave out the rows that cannot be used."""
    y: Any = None
    if label and reading.task is REGRESSION:  # targets share the features' decimal mark
        both, categories = coded_values(
            table, [*features, label], [*is_categorical, False], reading.decimal
        )
        values, y = both[:, :-1], dense(both[:, [-1]])[:, 0]
    else:
        values, categories = coded_values(table, features, is_categorical, reading.decimal)
    if known := reading.like and reading.like.categories:
        pairs = zip(categories, known, strict=False)
        categories = [words and spelt_as_known(words, own or ()) for words, own in pairs]
    if any(is_categorical) or (reading.like or layout).missing == "median":
        layout = replace(layout, categories=categories[: len(features)])

    notes, has_gap, lacks_label = table.notes, _gaps(table, features), _gaps(table, [label])
    is_kept = ~has_gap | (layout.missing != "drop")
    if has_gap.any():
        fate = "left out" if layout.missing == "drop" else "filled in"
        notes.append(f"{fate}: {counted(has_gap.sum(), 'row')} with a missing value")
    if count := (lacks_label & is_kept).sum():
        fate = "not scored" if reading.keeps_unlabelled else "left out"
        notes.append(f"{fate}: {counted(count, 'row')} with no label")
        is_kept &= ~lacks_label | reading.keeps_unlabelled
    if not (is_kept.any() or reading.keeps_unlabelled):
        raise ValueError(f"no row is complete. {missing_fault(table, [*features], label)}")
    if label:
        rows = is_kept & ~lacks_label
        y = as_labels(np.array(label.cells)[rows]) if y is None else y[rows]
        if y.dtype.kind == "U" and len(set(y)) > len({name.casefold() for name in set(y)}):
            notes.append("some labels differ only in case, and count as different classes")

    X = as_table_of(values if is_kept.all() else values[np.flatnonzero(is_kept)], layout)
    if reading.like and known:
        notes += X.unseen(known, reading.like.column_names)
    elif any(is_categorical):
        notes.append(_note_on_categories(layout.column_names, X.categories_in_use()))
    return Dataset(X, y, layout, notes, is_kept, ~lacks_label[is_kept])


def _gaps(table: CellTable, columns: Sequence[Column | None]) -> Mask:
    """Return the rows that lack a value in any of these columns."""
    has_gap = np.zeros(len(table.line_numbers), bool)
    for column in filter(None, columns):
        has_gap[column.row_of(column.missing_cells)] = True
    return has_gap


def _note_on_categories(names: Sequence[str], categories: Any) -> str:
    pairs = zip(names, categories, strict=True)
    listed = [f"{name} ({len(words)})" for name, words in pairs if words]
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED:] = [f"and {len(listed) - _MOST_LISTED} more"]
    return f"each category becomes an indicator in {', '.join(listed)}"


def _identifiers(table: CellTable, settled: list[Any], reading: Reading) -> list[int]:
    """Return the columns that name the rows, but for those that the user has `settled`."""
    found, notes = [], table.notes
    for column in table.columns:
        name, argument = column.name or "", column.argument
        if column.position in settled or not is_named_like_identifier(name):
            continue
        verdict = not reading.as_in_0_3 and holds_identifiers(column.whole().cells)
        if verdict is None:
            raise ValueError(
                f"{name} seems to identify groups of rows. Leave it out with --ignore {argument}, "
                f"or make it a feature with --keep {argument}."
            )
        if verdict:
            notes.append(f"{name} only names the rows, and is left out; --keep {argument} uses it")
            found.append(column.position)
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
    label: int | None,
    ignored: list[int],
    reading: Reading,
    notes: list[str],
) -> tuple[int | None, list[int]]:
    """Return the label's column, if there is one, and the model's features in its own order."""
    if names and layout.feature_names:
        found = {name: _find(name, names) for name in layout.feature_names}
        if absent := [name for name, column in found.items() if column is None]:
            advice = _NO_ENCODING if any("=" in name for name in absent) else ""
            raise ValueError(f"the training columns {absent} are not in the header{advice}")
        features = [column for column in found.values() if column is not None]
        if label is None and layout.label_name:
            known = (_find(name, names) for name in (layout.label_name, *LABEL_NAMES))
            label = next((j for j in known if j is not None and j not in features), None)
        if spare := [name for j, name in enumerate(names) if j not in (label, *features, *ignored)]:
            notes.append(f"the model does not use the columns {', '.join(map(repr, spare))}")
            notes[-1] += "; if one holds labels, --label gives a score" * (label is None)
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
    for name, column in zip(names, columns, strict=False):
        if not name or name.startswith("Unnamed: "):
            raise ValueError(
                f"column {column + 1} has no name. If it numbers the rows, leave it out with "
                f"--ignore {column + 1}; otherwise name it."
            )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"several columns are named {repeated[0]!r}; rename all but one")
