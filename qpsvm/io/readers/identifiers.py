"""Columns that only name the rows. In a sorted file they give the labels away."""

from __future__ import annotations

import re

from qpsvm.io.dataset import as_label
from qpsvm.io.readers.numbers import MISSING, looks_numeric

_THING = "(?:row|record|sample|case|serial|subject|patient|participant|customer|user|student|item)"
_NUMBER = "(?:id|no|nr|num|number|code|key|index|idx)"
# "number" and "index" end many a feature's name too, so they need a word that says what is counted.
_WHOLE_NAME = re.compile(rf"{_THING}{_NUMBER}+|row|serial|no|nr|index|idx")
_WORDS = {"id", "uid", "uuid", "guid", "identifier"}
_LEAST_DISTINCT = 0.8  # as a share of the rows, since a few may have been entered twice


def is_named_like_identifier(name: str) -> bool:
    """Return whether it is a name such as id, PassengerId, patient_no or "Sample code number"."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]", name)]
    return name == "#" or bool(_WORDS.intersection(words) or _WHOLE_NAME.fullmatch("".join(words)))


def holds_identifiers(cells: list[str]) -> bool:
    """Return whether the values are whole numbers or words, and nearly all different."""
    values = [cell for cell in cells if cell.lower() not in MISSING]
    has_fractions = any(looks_numeric(v) and isinstance(as_label(v), float) for v in set(values))
    return len(set(values)) >= max(_LEAST_DISTINCT * len(values), 2) and not has_fractions
