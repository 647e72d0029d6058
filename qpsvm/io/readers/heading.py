"""Tell a table's rows from its title, comments and header."""

from __future__ import annotations

import re
from collections import Counter

from qpsvm.io.readers.cells import Line
from qpsvm.io.readers.numbers import is_truth_value, looks_numeric
from qpsvm.problems.labels import MISSING
from qpsvm.reporting.spelling import counted

LABEL_NAMES = ("y", "label", "class", "target")
_SAMPLE_ROWS = 100  # enough to tell what kind of cells a column holds
SHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


def _commonest(values: list[int]) -> int:
    return Counter(reversed(values)).most_common(1)[0][0]  # a tie goes to the file's end


def _numbers(cells: list[str]) -> int:
    return sum(map(looks_numeric, cells))


def body(lines: list[Line], notes: list[str], header: bool | None) -> tuple[list[Line], int]:
    """Drop titles, comments and empty outer columns. Also return the columns cut in front.

    `header` is true if the user says that there is one.
    """
    if not lines:
        raise ValueError("the file has no rows")
    filled = _commonest([sum(map(bool, cells)) for _, cells in lines])
    kept: list[Line] = []
    for position, (number, cells) in enumerate(lines):
        words = [cell for cell in cells if cell]
        if kept and not words[0].startswith("#"):  # neither a title nor a comment
            kept.append((number, cells))
            continue
        is_prose = 2 * _numbers(words) < filled and not SHEET_ERROR.fullmatch(words[0])
        if header and len(words) == filled:
            kept.append((number, cells))
        elif words[0].startswith("#") and is_prose and len(words) != filled:
            notes.append(f"line {number} is skipped as a comment")
        elif not kept and is_prose and _is_title(cells, lines[position + 1 :], filled):
            notes.append(f"line {number} is skipped as a title")
        else:
            kept.append((number, cells))
    if not kept:
        raise ValueError("the file has no rows of numbers")
    number, first = kept[0]
    skipped = [line for line in lines if line[0] < number]
    if len(first) == len(kept[-1][1]) - 1 and not _numbers(first):
        kept[0] = (number, ["", *first])  # R leaves its column of row names out of the header
    kept, margin = _trimmed(kept)
    if header and skipped:
        _check_header_is_kept(skipped[-1], kept)
    return kept, margin


def _check_header_is_kept(skipped: Line, kept: list[Line]) -> None:
    """Refuse to use a row of data as the header, when the line above it holds several names."""
    number, cells = skipped
    names = [cell for cell in cells if cell not in ("", "#")]
    try:
        is_data = not has_header(kept)
    except ValueError:  # it could be either, and the user has said which
        is_data = False
    if is_data and (len(names) > 1 or _has_label_name(names)):
        raise ValueError(
            f"line {number} seems to be the header, but does not give one name to each of the "
            f"{len(kept[0][1])} columns. Correct it, or skip it with --no-header."
        )


def _has_label_name(cells: list[str]) -> bool:
    return any(cell.lower() in LABEL_NAMES for cell in cells)


def _is_header_of(cells: list[str], rows: list[Line]) -> bool:
    """Return whether a line of words names the columns, and is not itself one of the rows."""
    words = [cell for cell in cells if cell]
    if MISSING & {word.lower() for word in words} or len(set(words)) < len(words):
        return False
    below = [row for _, row in rows[:_SAMPLE_ROWS]]
    recurs = any(
        cell and cell == other for row in below for cell, other in zip(cells, row, strict=False)
    )
    return not recurs and any(map(_numbers, below))


def _is_title(cells: list[str], rest: list[Line], filled: int) -> bool:
    words = [cell for cell in cells if cell]
    if not rest or looks_numeric(words[0]) or words[0].lower() in MISSING:
        return False
    column, following = cells.index(words[0]), rest[0][1]
    if any(other[column : column + 1] == words[:1] for _, other in rest):
        return False  # a row that has only its label
    if len(rest) > 1 and not _numbers(following) and sum(map(bool, following)) >= filled:
        is_fuller = len(words) == len(following) and not all(following)  # a row with a gap is next
        if len(words) >= filled and (is_fuller or _has_label_name(words)):
            return False
        if len(words) >= filled:
            return _is_header_of(following, rest[1:])
        return not MISSING & {cell.lower() for cell in following if cell}  # the header is next
    if len(cells) != len(rest[-1][1]):
        return len(words) != filled and not (len(words) == filled - 1 > 1 and _numbers(following))
    return 2 * len(words) <= filled


def _trimmed(lines: list[Line]) -> tuple[list[Line], int]:
    used = [[column for column, cell in enumerate(cells) if cell] for _, cells in lines]
    start, end = min(columns[0] for columns in used), _commonest([c[-1] + 1 for c in used])
    if len(lines[0][1]) == len(lines[-1][1]):  # a named column counts even if it is empty
        end = max(end, used[0][-1] + 1)
    for number, cells in lines:
        if len(cells) < end or any(cells[end:]):
            raise ValueError(
                f"line {number} has {counted(len(cells), 'cell')} where others have {end}. "
                "If the lines were split wrongly, use --delimiter."
            )
    return [(number, cells[start:end]) for number, cells in lines], start


def has_header(lines: list[Line]) -> bool:
    (number, first), rest = lines[0], [cells for _, cells in lines[1 : _SAMPLE_ROWS + 1]]
    if not rest:
        return not _numbers(first)
    columns = zip(*rest, strict=True)
    numeric = [j for j, column in enumerate(columns) if 2 * _numbers(list(column)) > len(rest)]

    def is_value(column: int) -> bool:
        if is_truth_value(first[column]):  # above plain numbers, "true" is a name
            return is_truth_value(rest[0][column])
        return looks_numeric(first[column])

    words = [j for j in numeric if not is_value(j) and first[j].lower() not in MISSING]
    numbers = [first[j] for j in numeric if is_value(j)]
    mixed = words and numbers and first[-1].lower() not in LABEL_NAMES
    # pandas heads unnamed columns 0, 1, 2...; such a row is data only if its label is seen again.
    counting = not words and len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
    if mixed or (counting and all(cells[-1] != first[-1] for _, cells in lines[1:])):
        column = (words or [0])[0]
        raise ValueError(
            f"line {number}, column {column + 1}: {first[column]!r} could belong to a header or "
            "to a row of data. Say which with --header or --no-header."
        )
    if not (numeric or _numbers(first)):  # among categories, only a header's words never recur
        n_recurring = sum(
            any(row[j] == cell for row in rest) for j, cell in enumerate(first) if cell
        )
        if 0 < 2 * n_recurring < len(first):
            raise ValueError(
                f"line {number} could be a header or a row of data. "
                "Say which with --header or --no-header."
            )
        return n_recurring == 0
    is_broken_row = any(SHEET_ERROR.fullmatch(cell) for cell in first)
    return not is_broken_row and bool(words)
