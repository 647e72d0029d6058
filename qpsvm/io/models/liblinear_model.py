"""LIBLINEAR's model files, which hold w and no α.

After the header comes a line for each feature, with a weight for each function. If `bias` is not
negative, each row had one more feature with that value, whose weight is on the last line.
Of two classes, f is positive for the first label. More classes are each set against the rest.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm.io.models.model_text import split_at
from qpsvm.kernels.definitions import Linear
from qpsvm.numerics.arrays import Matrix, as_vector
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import Model
from qpsvm.results.preparation import Layout

# The solver types that are SVMs, from solver_type_table in linear.cpp, and the problem of each.
_SOLVER_TYPES: dict[str, tuple[str, dict[str, Any]]] = {
    "L2R_L1LOSS_SVC_DUAL": ("svc", {"squared": False}),
    "L2R_L2LOSS_SVC_DUAL": ("svc", {"squared": True}),
    "L2R_L2LOSS_SVC": ("svc", {"squared": True}),
    "L1R_L2LOSS_SVC": ("svc", {"squared": True, "l1_ratio": 1.0}),
    "MCSVM_CS": ("svc", {"crammer_singer": True}),
    "L2R_L1LOSS_SVR_DUAL": ("svr", {"squared": False}),
    "L2R_L2LOSS_SVR_DUAL": ("svr", {"squared": True}),
    "L2R_L2LOSS_SVR": ("svr", {"squared": True}),
    "ONECLASS_SVM": ("one-class", {}),
}
_KEYS = ("solver_type", "nr_class", "label", "nr_feature", "bias", "rho")


def is_liblinear_model(text: str) -> bool:
    return bool(re.search(r"(?m)^[ \t]*solver_type\s", text))


def from_liblinear(text: str) -> tuple[Model, list[str]]:
    """Return the model, and notes on what in the file is in doubt."""
    header_lines, rows, notes = split_at("w", text, "weight")
    header = {key: values for key, *values in header_lines}
    if len(header) < len(header_lines) or not header.keys() <= set(_KEYS):
        raise ValueError(
            f"its header may have one line for each of {', '.join(_KEYS)}, and no other"
        )
    if (solver_type := header["solver_type"][0]) not in _SOLVER_TYPES:
        raise ValueError(f"its solver type {solver_type} is not a support vector machine")
    kind, parameters = _SOLVER_TYPES[solver_type]
    d, bias = int(header["nr_feature"][0]), float(header["bias"][0])
    labels = np.array(header["label"] if kind == "svc" else [], dtype=np.int64)
    count = len(labels) if len(labels) > 2 or "crammer_singer" in parameters else 1
    entries = [word for words in rows for word in words]
    W = as_vector(entries, "w", (d + (bias >= 0)) * count).reshape(-1, count).T
    intercepts = bias * W[:, d] if bias >= 0 else np.zeros(count)
    if kind == "one-class":
        labels, intercepts = np.array([1, -1]), -as_vector(header["rho"], "rho", 1)
    else:
        parameters = parameters | {"intercept": False}
        parameters |= {"intercept_scaling": bias} if bias > 0 else {}

    table = _in_sorted_order(np.column_stack([W[:, :d], intercepts]), labels)
    no_rows, rank = np.zeros(0, np.intp), np.argsort(np.argsort(labels)) if len(labels) else None
    functions = [DecisionFunction(no_rows, np.zeros(0), float(f[-1]), f[:-1].copy()) for f in table]
    layout = Layout(d, exact_width=False)
    model = Model(Linear(), np.sort(labels), np.empty((0, d)), functions, layout, kind)
    return replace(model, one_vs_rest=len(labels) > 2, tie_order=rank, parameters=parameters), notes


def _in_sorted_order(table: Matrix, labels: Any) -> Matrix:
    """Return a row (w, b) for each class in order; of two classes, one that is for the second."""
    if len(labels) == 1 or len(set(labels)) < len(labels):
        raise ValueError("its labels are not two or more different ones")
    if len(labels) > 2:
        return table[np.argsort(labels)]
    if len(table) == 2:  # Crammer–Singer has a function for each of two classes
        table = table[:1] - table[1:]
    return -table if len(labels) == 2 and labels[0] < labels[1] else table
