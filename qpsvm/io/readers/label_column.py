"""Which column of a training table holds the labels, when the user does not say."""

from __future__ import annotations

from dataclasses import dataclass

from qpsvm.io.dataset import Reading
from qpsvm.io.readers.cells import Line
from qpsvm.io.readers.heading import LABEL_NAMES
from qpsvm.io.readers.numbers import is_truth_value, looks_numeric
from qpsvm.problems.labels import as_label
from qpsvm.problems.tasks import ONE_CLASS, REGRESSION

_FEW_CLASSES = 5  # even a short table may have this many
_USUAL_CLASSES = 10  # a column with more values than this is likelier to be a feature


@dataclass(frozen=True)
class _Column:
    position: int
    name: str | None
    values: frozenset[str]
    n_rows: int

    @property
    def is_constant(self) -> bool:
        return len(self.values) == 1

    @property
    def is_text(self) -> bool:
        return not any(map(looks_numeric, self.values))

    @property
    def has_fractions(self) -> bool:
        numbers = (text for text in self.values if looks_numeric(text) and not is_truth_value(text))
        return not all(isinstance(as_label(text), int) for text in numbers)

    @property
    def holds_classes(self) -> bool:
        """Whether it has two values at most, or words or whole numbers that recur."""
        if len(self.values) <= 2:
            return True
        return len(self.values) <= max(self.n_rows // 2, _FEW_CLASSES) and not self.has_fractions

    @property
    def argument(self) -> str:
        return column_argument(self.position, self.name)

    def __str__(self) -> str:
        return column_title(self.position, self.name)


def column_title(position: int, name: str | None) -> str:
    return f"column {position + 1} ({name})" if name else f"column {position + 1}"


def column_argument(position: int, name: str | None) -> str:
    """Return how to give a column to an option. A name that a shell would split is avoided."""
    return name if name and name.isidentifier() else str(position + 1)


def guess_label_column(
    lines: list[Line], names: list[str] | None, ignored: list[int], reading: Reading,
    has_labels_last: bool, notes: list[str],
) -> int | None:  # fmt: skip
    """Return the column of labels or targets, if any, or stop if two are plausible."""
    positions = [j for j in range(len(lines[0][1])) if j not in ignored] or [0]
    columns = [
        _Column(j, names[j] if names else None, frozenset(row[j] for _, row in lines), len(lines))
        for j in positions
    ]
    lowered = [name.lower() for name in names or ()]
    plural = () if reading.as_in_0_3 else ("labels",)
    # Beside a column named x, y is a coordinate.
    telling = [name for name in (*LABEL_NAMES, *plural) if not (name == "y" and "x" in lowered)]
    named = [column for column in reversed(columns) if (column.name or "").lower() in telling]
    if reading.task is ONE_CLASS:
        return _unused_labels(columns, named, notes)
    last, is_regression = columns[-1], reading.task is REGRESSION
    if has_labels_last and not reading.as_in_0_3:
        fits = not named or is_regression or (last.holds_classes and not last.is_constant)
        plausible = [*named, last] if fits else named
    else:
        plausible = _targets(last, named) if is_regression else _classes(columns, named)
    # In the middle of a table, a column of text or a passenger's class is as likely a feature.
    is_surely_named = plausible[0] in named and lowered[plausible[0].position] != "class"
    if not (is_surely_named or plausible[0] is columns[0]):
        plausible.append(last)
    chosen, *rivals = dict.fromkeys(plausible)
    what = "targets" if is_regression else "labels"
    if rivals and not reading.as_in_0_3:
        raise ValueError(
            f"{chosen} and {rivals[0]} could both hold the {what}. Choose with --label "
            f"{chosen.argument} or --label {rivals[0].argument}. The other is then a feature, "
            f"unless you leave it out, as in --ignore {chosen.argument}."
        )
    if chosen is not last or (is_regression and not named and not has_labels_last):
        notes.append(f"the {what} are taken from {chosen}; see --label")
    return chosen.position


def _alone(columns: list[_Column]) -> list[_Column]:
    return columns if len(columns) == 1 else []


def _targets(last: _Column, named: list[_Column]) -> list[_Column]:
    if not named and last.is_constant:
        raise ValueError("the last column is the same in every row. Name the targets with --label.")
    return named or [last]


def _unused_labels(columns: list[_Column], named: list[_Column], notes: list[str]) -> int | None:
    for column in named or _alone([column for column in columns if column.is_text]):
        if column.holds_classes:
            notes.append(f"{column} holds labels, and is left out")
            return column.position
    if columns[-1].holds_classes:
        notes.append(f"{columns[-1]} is used as a feature; if it holds labels, give --label")
    return None


def _classes(columns: list[_Column], named: list[_Column]) -> list[_Column]:
    """Return the likeliest column of labels, and then any that is as plausible."""
    first, last = columns[0], columns[-1]
    text = _alone([column for column in columns if column.is_text and not column.is_constant])
    truths = _alone([column for column in columns if all(map(is_truth_value, column.values))])
    in_order = dict.fromkeys([*(named or text), last, first, *truths])
    candidates = [c for c in in_order if c.holds_classes and not c.is_constant]
    if not any(column in named for column in candidates):
        # The header says that this holds the labels, so no other column is guessed instead.
        candidates = [column for column in named if column.is_constant] or candidates
    if not candidates:
        fault = "does not look like classes"
        if last.is_constant:
            fault = "is the same in every row" if any(last.values) else "is empty"
        raise ValueError(
            f"the last column {fault}. Name the labels with --label, "
            "or for regression give --machine svr."
        )

    chosen = candidates[0]
    rivals = [column for column in candidates[1:] if not column.has_fractions]
    if chosen in named:
        rivals = [column for column in rivals if column in named]
    elif chosen is last:  # small whole numbers are also common as features
        most = max(len(chosen.values), _USUAL_CLASSES if chosen.name and not chosen.is_text else 0)
        most = min(most, (chosen.n_rows + 1) // 2)  # classes recur
        rivals = [column for column in rivals if len(column.values) <= most]
    return [chosen, *rivals]
