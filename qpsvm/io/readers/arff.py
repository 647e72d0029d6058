"""Weka's ARFF format, cut into the cells of a table by the rules of Weka's own tokenizer.

Spaces and commas both separate words, % begins a comment, and a brace is a word by itself. Within
either kind of quotes, a backslash escapes the next character.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from qpsvm.io.readers.columns import CellTable, Column
from qpsvm.io.readers.numbers import TypedNumber, looks_numeric
from qpsvm.problems.labels import clean
from qpsvm.reporting.spelling import counted

_DATA_LINE = re.compile(r"(?im)^[ \t]*@data\b")
_TOKEN = re.compile(
    r"""(?P<comment>%.*)
      | (?P<quote>['"]) (?P<quoted>(?:\\.|(?!(?P=quote))[^\\])*) (?P=quote)
      | (?P<open>['"])
      | [{}]
      | [^\x00-\x20,%'"{}]+""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\([0-3]?[0-7]{1,2}|.)")
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


class _Word(NamedTuple):
    text: str
    is_quoted: bool = False


_OPEN, _CLOSE, _UNKNOWN = _Word("{"), _Word("}"), _Word("?")


class _Attribute(NamedTuple):
    name: str
    is_numeric: bool
    values: list[str] | None  # those that a nominal attribute may take


def is_arff(text: str) -> bool:
    return bool(re.search(r"(?im)^[ \t]*@attribute\s", text[: 2**20]) and _DATA_LINE.search(text))


def arff_table(text: str) -> CellTable:
    """Return the table. If any row is sparse, so is every column."""
    attributes: list[_Attribute] = []
    rows: dict[int, dict[int, str]] = {}  # by the line's number, and then by the attribute's
    is_in_data = False
    for number, line in enumerate(text.split("\n"), 1):
        try:
            words = _words(line)
            if words and not is_in_data:
                if (keyword := words[0].text.lower()) == "@attribute":
                    attributes.append(_attribute(words[1:]))
                elif keyword not in ("@relation", "@data"):
                    raise ValueError(f"expected @attribute or @data, not {words[0].text[:40]!r}")
                is_in_data, words = keyword == "@data", words[1:]  # a row may follow at once
            if words and is_in_data:
                rows[number] = _row(words, attributes)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    if not rows:
        raise ValueError("there is a header but no rows")

    by_column: list[dict[int, str]] = [{} for _ in attributes]
    for position, row in enumerate(rows.values()):
        for j, cell in row.items():
            by_column[j][position] = cell
    is_sparse, columns = any(len(cells) < len(rows) for cells in by_column), []
    for j, ((name, _, declared), cells) in enumerate(zip(attributes, by_column, strict=True)):
        listed = np.array(list(cells), np.intp) if is_sparse else None
        default = declared[0] if declared else "0"
        columns.append(
            Column(j, clean(name), len(rows), [*cells.values()], listed, default, declared)
        )
    return CellTable(columns, list(rows), [], has_labels_last=True)


def _words(line: str) -> list[_Word]:
    words = []
    for token in _TOKEN.finditer(line):
        if token["open"]:
            raise ValueError(f"a quote {token['open']} is left open")
        if token["quote"]:
            words.append(_Word(_ESCAPE.sub(_unescaped, token["quoted"]), is_quoted=True))
        elif not token["comment"]:
            words.append(_Word(token[0]))
    return words


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPED.get(code, code)


def _attribute(words: list[_Word]) -> _Attribute:
    if len(words) < 2:
        raise ValueError("an attribute needs a name and a type")
    name, kind = words[0].text, words[1].text.lower()
    if words[1] == _OPEN and words[-1] == _CLOSE:
        return _Attribute(name, False, [word.text for word in words[2:-1]])
    if kind not in ("numeric", "real", "integer", "string", "date"):
        raise ValueError(
            f"{name} has the type {kind!r}, not numeric, string, date or a list such as {{a,b}}"
        )
    return _Attribute(name, kind not in ("string", "date"), None)


def _row(words: list[_Word], attributes: list[_Attribute]) -> dict[int, str]:
    if _OPEN in words[1:]:
        raise ValueError("a row's weight, in braces at its end, is not read. Remove it.")
    positions = list(range(len(words)))
    if words[0] == _OPEN:
        positions, words = _sparse_positions(words, len(attributes)), words[2:-1:2]
    elif len(words) != len(attributes):
        width = counted(len(attributes), "attribute")
        raise ValueError(f"there are {counted(len(words), 'value')} for {width}")
    return {j: _cell(word, attributes[j]) for j, word in zip(positions, words, strict=True)}


def _sparse_positions(words: list[_Word], width: int) -> list[int]:
    """A sparse row lists positions and values. The others are 0, or the first of their list."""
    positions = [int(word.text) if word.text.isdecimal() else -1 for word in words[1:-1:2]]
    is_in_order = positions == sorted(set(positions)) and all(0 <= j < width for j in positions)
    if words[-1] != _CLOSE or len(words) % 2 or not is_in_order:
        raise ValueError(f"a sparse row is {{position value, ...}}, rising from 0 to {width - 1}")
    return positions


def _cell(word: _Word, attribute: _Attribute) -> str:
    if word == _UNKNOWN:
        return ""
    if attribute.values is not None and word.text not in attribute.values:
        raise ValueError(f"{word.text[:40]!r} is not among the values of {attribute.name}")
    if attribute.is_numeric and looks_numeric(word.text):
        return TypedNumber(float(word.text))  # ARFF's decimal mark is always a point
    return word.text
