"""Columns that only name the rows. In a sorted file they give the labels away."""

from __future__ import annotations

import re
from collections.abc import Sequence

from qpsvm.io.readers.numbers import looks_numeric
from qpsvm.problems.labels import MISSING, as_label

_THING = (
    "(?:row|record|sample|case|serial|s|sl|sr|item|order|account|transaction|subject|patient|p"
    "|participant|person|passenger|customer|client|member|employee|user|student)"
)
_NUMBER = "(?:id|no|nr|num|number|code|key|index|idx)"
# "number" and "index" end many a feature's name too, so they need a word that says what is counted.
_WHOLE_NAME = re.compile(rf"{_THING}{_NUMBER}+|row|rownames|serial|subject|nr|index|idx")
_WORDS = {"id", "uid", "uuid", "guid", "identifier"}
_LEAST_DISTINCT = 0.8  # as a share of the rows, since a few may have been entered twice
_LEAST_DOUBTFUL = 0.2  # from here on they may name people who each have a few rows
_MOST_CODES = 10  # so few values are the codes of categories


def is_named_like_identifier(name: str) -> bool:
    """Return whether it is a name such as id, PassengerId, patient_no or "Sample code number"."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]", name)]
    return name in ("#", "No", "No.", "no") or bool(
        _WORDS.intersection(words) or _WHOLE_NAME.fullmatch("".join(words))
    )


def holds_identifiers(cells: Sequence[str]) -> bool | None:
    """Return whether the values are whole numbers or words, and nearly all different.

    None means that they leave it in doubt.
    """
    values = [cell for cell in cells if cell.lower() not in MISSING]
    distinct = set(values)
    if any(looks_numeric(value) and isinstance(as_label(value), float) for value in distinct):
        return False
    if len(distinct) >= max(_LEAST_DISTINCT * len(values), 2):
        return True
    return None if len(distinct) > max(_LEAST_DOUBTFUL * len(values), _MOST_CODES) else False
