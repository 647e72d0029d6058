"""Labels and categories as files spell them."""

from __future__ import annotations

import math
import re
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.numerics.arrays import Vector

# How a missing value is written, in lower case. Among words, "none" or "-" may well be a category.
MISSING_AMONG_WORDS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
MISSING = MISSING_AMONG_WORDS | {"none", "-", "."}
TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def clean(text: str) -> str:
    """Return text without outer space, and with accented letters in one spelling."""
    return unicodedata.normalize("NFC", text.strip())


def as_label(text: str) -> Any:
    """Return 1 for "1", "+1", "1." and "1.0", and the text itself for "yes" or "007"."""
    text = clean(text)
    if not re.fullmatch(r"[-+−]?(0|[1-9][0-9]{0,14})(,0+|\.[0-9]*)?([eE][-+]?[0-9]{1,2})?", text):
        return text
    value = float(text.replace("−", "-").replace(",", "."))
    return int(value) if value == math.floor(value) else value


def as_labels(values: Any) -> NDArray[Any]:
    """Return labels as integers, else as floats, else as text."""
    distinct, where = np.unique(np.asarray(values).astype(str), return_inverse=True)
    labels = [as_label(text) for text in distinct]
    if any(isinstance(label, str) for label in labels):
        labels = [clean(text) for text in distinct]
    return np.array(labels)[where]


def as_targets(values: Any) -> Vector:
    """Return a regression's targets as they are, with no reading of them as classes."""
    try:
        targets = np.asarray(values).astype(np.float64)
    except ValueError as error:
        raise ValueError(f"regression needs numbers as targets: {error}") from None
    if not np.isfinite(targets).all():
        raise ValueError(f"the target of row {np.argmin(np.isfinite(targets)) + 1} is not finite")
    return targets


def label_keys(labels: NDArray[Any]) -> NDArray[np.str_]:
    """Return text that is equal where two labels mean the same, as 1 and "1.0" do."""
    distinct, where = np.unique(labels.astype(str), return_inverse=True)
    return np.array([str(as_label(text)) for text in distinct], dtype=str)[where]
