"""The layout that LIBSVM's and LIBLINEAR's model files share: a header, a marker, then numbers."""

from __future__ import annotations

from typing import NamedTuple


class ModelText(NamedTuple):
    header: list[list[str]]  # the words of each line before the marker
    body: list[list[str]]  # and of each line after it
    notes: list[str]


def split_at(marker: str, text: str, entry: str) -> ModelText:
    """Split at the line that holds only `marker`. `entry` names what the body lists."""
    lines = [words for line in text.splitlines() if (words := line.split())]
    if [marker] not in lines:
        raise ValueError(f"it is cut short: the line {marker} is missing")
    position = lines.index([marker])
    notes = []
    if not text.rstrip(" \t").endswith("\n"):
        notes.append(f"it has no final line break, so its last {entry} may be cut short")
    return ModelText(lines[:position], lines[position + 1 :], notes)
