"""Which column of a training table holds the labels, when the user does not say."""

from __future__ import annotations

from qpsvm.io.dataset import Reading
from qpsvm.io.readers.columns import CellTable, Column
from qpsvm.io.readers.heading import LABEL_NAMES
from qpsvm.io.readers.numbers import is_truth_value, looks_numeric
from qpsvm.problems.labels import as_label
from qpsvm.problems.tasks import ONE_CLASS, REGRESSION

_FEW_CLASSES = 5  # even a short table may have this many
_USUAL_CLASSES = 10  # a column with more values than this is likelier to be a feature


def _is_constant(column: Column) -> bool:
    return len(column.values) <= 1


def _is_text(column: Column) -> bool:
    return bool(column.words) and not any(map(looks_numeric, column.values))


def _has_fractions(column: Column) -> bool:
    numbers = (text for text in column.values if looks_numeric(text) and not is_truth_value(text))
    return not all(isinstance(as_label(text), int) for text in numbers)


def _holds_classes(column: Column) -> bool:
    """Return whether it has two values at most, or words or whole numbers that recur."""
    if len(column.values) <= 2:
        return True
    recur = len(column.values) <= max(column.n_rows // 2, _FEW_CLASSES)
    return recur and not _has_fractions(column)


def guess_label_column(table: CellTable, not_labels: list[int], reading: Reading) -> int | None:
    """Return the column of labels or targets, if any, or stop if two are plausible."""
    columns = [c for c in table.columns if c.position not in not_labels] or table.columns[:1]
    names, notes, has_labels_last = table.names, table.notes, table.has_labels_last
    lowered = [name.lower() for name in names or ()]
    plural = () if reading.as_in_0_3 else ("labels",)
    # Beside a column named x, y is a coordinate.
    telling = [name for name in (*LABEL_NAMES, *plural) if not (name == "y" and "x" in lowered)]
    named = [column for column in reversed(columns) if (column.name or "").lower() in telling]
    if reading.task is ONE_CLASS:
        return _unused_labels(columns, named, reading, notes)
    last, is_regression = columns[-1], reading.task is REGRESSION
    if has_labels_last and not reading.as_in_0_3:
        fits = not named or is_regression or (_holds_classes(last) and not _is_constant(last))
        plausible = [*named, last] if fits else named
    else:
        plausible = _targets(last, named) if is_regression else _classes(columns, named, reading)
    # In the middle of a table, a passenger's class is as likely a feature.
    is_surely_named = plausible[0] in named and lowered[plausible[0].position] != "class"
    if not (is_surely_named or plausible[0] is columns[0]):
        plausible.append(last)
    chosen, *rivals = dict.fromkeys(plausible)
    what = "targets" if is_regression else "labels"
    if rivals and not reading.as_in_0_3:
        raise ValueError(
            f"{chosen} and {rivals[0]} could both hold the {what}. Choose with --label "
            f"{chosen.argument} or --label {rivals[0].argument}. The other is then a feature, "
            f"unless you leave it out, as in --ignore {rivals[0].argument}."
        )
    if chosen is not last or (is_regression and not named and not has_labels_last):
        notes.append(f"the {what} are taken from {chosen}; see --label")
    return chosen.position


def _alone(columns: list[Column]) -> list[Column]:
    return columns if len(columns) == 1 else []


def _targets(last: Column, named: list[Column]) -> list[Column]:
    if not named and _is_constant(last):
        raise ValueError("the last column is the same in every row. Name the targets with --label.")
    return named or [last]


def _unused_labels(
    columns: list[Column], named: list[Column], reading: Reading, notes: list[str]
) -> int | None:
    for column in named or _alone([column for column in columns if _is_text(column)]):
        if _holds_classes(column):
            if not (named or reading.as_in_0_3):
                raise ValueError(
                    f"{column} could hold labels or a feature. Leave it out with --label "
                    f"{column.argument}, or use it with --categorical {column.argument}."
                )
            notes.append(f"{column} holds labels, and is left out")
            return column.position
    if _holds_classes(columns[-1]):
        notes.append(f"{columns[-1]} is used as a feature; if it holds labels, give --label")
    return None


def _classes(columns: list[Column], named: list[Column], reading: Reading) -> list[Column]:
    """Return the likeliest column of labels, and then any that is as plausible."""
    first, last = columns[0], columns[-1]
    text = [column for column in columns if _is_text(column) and not _is_constant(column)]
    truths = _alone(
        [column for column in columns if all(map(is_truth_value, column.values or [""]))]
    )
    likeliest = named or (_alone(text) if reading.as_in_0_3 else [])
    in_order = dict.fromkeys([*likeliest, last, first, *truths])
    candidates = [c for c in in_order if _holds_classes(c) and not _is_constant(c)]
    if not any(column in named for column in candidates):
        # The header says that this holds the labels, so no other column is guessed instead.
        candidates = [column for column in named if _is_constant(column)] or candidates
    if not candidates:
        fault = "does not look like classes"
        if _is_constant(last):
            fault = "is the same in every row" if any(last.values) else "is empty"
        raise ValueError(
            f"the last column {fault}. Name the labels with --label, "
            "or for regression give --machine svr."
        )

    chosen = candidates[0]
    rivals = [column for column in candidates[1:] if not _has_fractions(column)]
    if chosen in named:
        rivals = [column for column in rivals if column in named]
    elif chosen is last:  # small whole numbers are also common as features
        usual = _USUAL_CLASSES if chosen.name and not _is_text(chosen) else 0
        most = min(max(len(chosen.values), usual), (chosen.n_rows + 1) // 2)  # classes recur
        if not (chosen.gaps and _is_text(chosen)):  # labels are seldom missing
            rivals = [column for column in rivals if len(column.values) <= most]
        if len(chosen.values) > 2 and not _is_text(chosen):  # it may be a count or a grade
            rivals += filter(_holds_classes, text)
    return [chosen, *rivals]
