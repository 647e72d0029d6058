"""Whether a search's best cell really is the best."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

_MEAN_ROUNDING = 1e-12  # scores that differ by a smaller share differ only by how they were added


def rivals(results: dict[str, Any], best: int) -> list[int] | None:
    """Return the other cells whose exact optima may score as high, or None if there are no ranges.

    A cell with no model is no rival. One that was not finished, or has no range, is.
    """
    if "lowest_test_score" not in results:
        return None
    least = results["lowest_test_score"][best]
    is_beaten = results["highest_test_score"] < least - _MEAN_ROUNDING * abs(least)
    is_beaten |= results["status"] == "no_model"
    return [cell for cell in np.flatnonzero(~is_beaten).tolist() if cell != best]


def edges(cells: list[dict[str, Any]], best: int) -> list[str]:
    """Return the parameters whose best value is the smallest or the largest of three or more."""
    found = []
    for name, value in cells[best].items():
        tried: set[Any] = {cell[name] for cell in cells if isinstance(cell.get(name), Real)}
        can_go_further = isinstance(value, Real) and math.isfinite(value)
        if can_go_further and len(tried) >= 3 and value in (min(tried), max(tried)):
            found.append(name)
    return found
