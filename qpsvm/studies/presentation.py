"""What a report shows, and how: the `[report]` table of a spec. None of it changes a run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Presentation:
    solvers: Sequence[str] = ()  # labels, in the order to show them; none means all
    problems: Sequence[str] = ()
    tier: float | None = None  # the one that leads the page; by default the middle one
    columns: int = 2  # the width of the figures, in columns of a two-column page
    math: bool = False  # whether $...$ in a name is mathematics
    compilation: bool = True  # whether times hold CVXPY's compilation


def wildcard(text: str) -> re.Pattern[str]:
    """Return a pattern in which a * stands for anything, and all else for itself."""
    return re.compile(re.escape(text).replace(r"\*", ".*"))


def chosen(names: list[str], patterns: Sequence[str], key: str) -> list[str]:
    """Return the names that the patterns match, in the patterns' order."""
    found = []
    for pattern in patterns:
        matches = list(filter(wildcard(pattern).fullmatch, names))
        if not matches:
            raise ValueError(f"report.{key}: there is no {pattern!r}; there are {', '.join(names)}")
        found += [pattern] if pattern in names else matches
    return list(dict.fromkeys(found)) or names
