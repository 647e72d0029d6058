"""What each solver was really handed: its options, and whether it got a tolerance and limits."""

from __future__ import annotations

from typing import Any

Record = dict[str, Any]

_LIMITS = {
    "got_tolerance": "tolerance",
    "got_iteration_limit": "iteration limit",
    "got_time_limit": "time limit",
}


def missing_limits(records: list[Record]) -> list[str]:
    """Return which of a tolerance, an iteration limit and a time limit some run was not given."""
    return [
        words for field, words in _LIMITS.items() if any(r.get(field) is False for r in records)
    ]


def options_in_words(records: list[Record]) -> list[str]:
    """Return each option of one solver's runs as name=value, with TOL for the tolerance."""
    with_options = [record for record in records if record.get("options")]
    words = []
    for name in dict.fromkeys(name for record in with_options for name in record["options"]):
        runs = [record for record in with_options if name in record["options"]]
        values = [record["options"][name] for record in runs]
        is_tolerance = values == [record["tolerance"] for record in runs]
        words.append(f"{name}={'TOL' if is_tolerance else _values_in_words(values)}")
    return words


def _values_in_words(values: list[Any]) -> str:
    if not all(type(value) in (int, float) for value in values):
        return " or ".join(dict.fromkeys(map(str, values)))
    low, high = (f"{v:g}" if isinstance(v, float) else str(v) for v in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"
