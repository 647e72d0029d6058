"""LIBSVM's model files, both ways.

There f = Σ coef·k - rho is positive for a pair's first label, and labels come in any order. Here
classes are sorted, and f is positive for the second. Regression and one-class have a single
f and no labels, so only the sign of rho differs: b = -rho.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.io.models.model_text import split_at
from qpsvm.io.readers.sparse_text import parse_rows
from qpsvm.kernels.names import KERNELS, describe, parameters_of
from qpsvm.numerics.arrays import Features, Indices, Matrix, Vector, as_features, as_vector
from qpsvm.problems.labels import as_labels
from qpsvm.problems.machines.by_name import plain_machine, task_of
from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import Model, class_pairs, coefficient_table
from qpsvm.results.preparation import Layout

_KERNEL_TYPES = {"linear": "linear", "poly": "polynomial", "rbf": "rbf", "sigmoid": "sigmoid"}
_SVM_TYPES = {
    "svc": "c_svc",
    "nu-svc": "nu_svc",
    "one-class": "one_class",
    "svr": "epsilon_svr",
    "nu-svr": "nu_svr",
}
# The header's keys, from read_model_header in LIBSVM's svm.cpp.
_SINGLE_KEYS = ("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv")
_LIST_KEYS = ("rho", "label", "nr_sv")
_PROBABILITY_KEYS = ("probA", "probB", "prob_density_marks")


def to_libsvm(model: Model) -> str:
    numbers = describe(model.kernel)
    if (name := numbers.pop("name")) not in _KERNEL_TYPES:
        raise ValueError(f"LIBSVM export takes the kernels {', '.join(_KERNEL_TYPES)}, not {name}")
    if model.encoding is not None:
        raise ValueError(
            "LIBSVM's format cannot hold this model's categories or the values that it fills in. "
            "Keep qpsvm's format, or train on the numbers that qpsvm.load_data gives."
        )
    if model.one_vs_rest:
        raise ValueError("LIBSVM's format holds one against one, not one against the rest")
    if any(function.has_only_w for function in model.functions):
        raise ValueError("LIBSVM's format needs support vectors, and this model has only w")
    vectors = sparse.csr_array(model.vectors)
    arrange = _arrange_pairs if model.task is CLASSIFICATION else _arrange_single
    header, table, order = arrange(model, vectors.shape[0])
    lines = [
        f"svm_type {_SVM_TYPES.get(model.machine, _SVM_TYPES[plain_machine(model.task)])}",
        f"kernel_type {_KERNEL_TYPES[name]}",
        *(f"{key} {value!r}" for key, value in numbers.items()),
        f"nr_class {len(table) + 1}",
        f"total_sv {len(order)}",
        *(" ".join([key, *map(repr, values)]) for key, values in header.items()),
        "SV",
    ]
    for row in order:
        span = slice(*vectors.indptr[row : row + 2])
        entries = zip(vectors.indices[span].tolist(), vectors.data[span].tolist(), strict=True)
        features = (f"{column + 1}:{value!r}" for column, value in entries)
        lines.append(" ".join([*map(repr, (table[:, row] + 0.0).tolist()), *features]))
    return "\n".join(lines) + "\n"


def _arrange_pairs(model: Model, n_vectors: int) -> tuple[dict[str, Any], Matrix, Indices]:
    """Return a classifier's header entries, its coefficients, and its vectors' order by class."""
    model = _in_tie_order(model)
    labels = as_labels(model.classes)
    if labels.dtype.kind != "i" or abs(labels).max() >= 2**31:
        raise ValueError(f"LIBSVM's labels are whole numbers, but these are {labels.tolist()}")
    # A vector's class is in every pair that uses it. If only one does, either class will do.
    claims = np.zeros((n_vectors, len(labels)))
    for (first, second), function in zip(class_pairs(len(labels)), model.functions, strict=True):
        claims[function.rows, first] += 1 + (function.coef < 0) / len(labels)
        claims[function.rows, second] += 1 + (function.coef > 0) / len(labels)
    owners = claims.argmax(axis=1)
    header = {
        "rho": [float(function.b) for function in model.functions],
        "label": labels.tolist(),
    }
    if model.sigmoids is not None:  # there the first label has the chance 1 / (1 + exp(A·f + B))
        header["probA"], header["probB"] = (model.sigmoids * [-1, 1] + 0.0).T.tolist()
    header["nr_sv"] = np.bincount(owners, minlength=len(labels)).tolist()
    return header, -coefficient_table(model, owners), np.argsort(owners, kind="stable")


def _in_tie_order(model: Model) -> Model:
    """Return the model with its classes in the order that breaks ties, as LIBSVM's are."""
    if model.tie_order is None:
        return model
    number_of = {pair: k for k, pair in enumerate(class_pairs(len(model.classes)))}
    pairs = model.tie_order[np.array(list(number_of))].tolist()
    numbers = [number_of[min(pair), max(pair)] for pair in pairs]
    signs = [1.0 if first < second else -1.0 for first, second in pairs]
    functions = [
        model.functions[k] if sign > 0 else model.functions[k].negated()
        for k, sign in zip(numbers, signs, strict=True)
    ]
    sigmoids = model.sigmoids
    if sigmoids is not None:
        sigmoids = np.column_stack([sigmoids[numbers, 0], signs * sigmoids[numbers, 1]])
    classes = model.classes[model.tie_order]
    return replace(model, classes=classes, functions=functions, sigmoids=sigmoids, tie_order=None)


def _arrange_single(model: Model, n_vectors: int) -> tuple[dict[str, Any], Matrix, Indices]:
    """Return the same for regression and one-class."""
    (function,) = model.functions
    table = np.zeros((1, n_vectors))
    table[0, function.rows] = function.coef
    return {"rho": [-float(function.b)]}, table, np.arange(n_vectors)


def is_libsvm_model(text: str) -> bool:
    return bool(re.search(r"(?m)^[ \t]*svm_type\s", text))


def from_libsvm(text: str) -> tuple[Model, list[str]]:
    """Return the model, and notes on what in the file is unused or in doubt."""
    header_lines, rows, notes = split_at("SV", text, "support vector")
    header = _read_header(header_lines)
    kind = _our_name(_SVM_TYPES, header["svm_type"][0], "types")
    task = task_of(kind)
    has_sigmoids = task is CLASSIFICATION and {"probA", "probB"} <= header.keys()
    if not has_sigmoids and (unused := [key for key in _PROBABILITY_KEYS if key in header]):
        notes.append(f"its probability estimates ({', '.join(unused)}) are not used")
    name = _our_name(_KERNEL_TYPES, header["kernel_type"][0], "kernels")
    numbers = {
        key: (int if key == "degree" else float)(header[key][0]) for key in parameters_of(name)
    }
    promised = int(header["total_sv"][0])
    if len(rows) != promised:
        raise ValueError(f"its header promises {promised} support vectors, and it has {len(rows)}")

    k = len(header["label"]) if task is CLASSIFICATION else 2
    if int(header.get("nr_class", [k])[0]) != k:
        raise ValueError(f"its nr_class is {header['nr_class'][0]}, where {k} is needed")
    table, vectors, first_index = _read_vectors(rows, k - 1)
    rhos = as_vector(header["rho"], "rho", k * (k - 1) // 2)
    rank: Any
    if task is CLASSIFICATION:
        labels, counts = (np.array(header[key], dtype=np.int64) for key in ("label", "nr_sv"))
        if len(counts) != k or len(set(labels)) != k or not len(rows) == counts.sum() > 0:
            raise ValueError(f"its labels and nr_sv do not fit its {len(rows)} support vectors")
        classes, rank = np.sort(labels), np.argsort(np.argsort(labels))
        functions = _pair_functions(table, rhos, counts, rank)
    else:
        classes = np.array([-1, 1] if task is ONE_CLASS else [])
        rank = np.array([1, 0]) if task is ONE_CLASS else None  # LIBSVM puts f = 0 outside
        functions = [DecisionFunction(np.arange(len(rows)), table[0], float(-rhos[0]))]
    if numbers.get("degree") == 0:  # k(x, z) = 1, so f(x) = Σ coef + b
        notes.append("its kernel has degree 0, so it predicts the same for every row")
        name, numbers, vectors = "linear", {}, as_features(sparse.csr_array(vectors.shape))
        functions = [
            replace(function, b=function.b + function.coef.sum()) for function in functions
        ]
    layout = Layout(vectors.shape[1], exact_width=False, first_index=first_index)
    sigmoids = _pair_sigmoids(header, rank) if has_sigmoids else None
    model = Model(KERNELS[name](**numbers), classes, vectors, functions, layout, kind)
    return replace(model, tie_order=rank, sigmoids=sigmoids), notes


def _read_header(lines: list[list[str]]) -> dict[str, list[str]]:
    """Return each key's values. A line that is not understood might change the predictions."""
    header: dict[str, list[str]] = {}
    for key, *values in lines:
        line = " ".join([key, *values])[:60]
        if key not in (*_SINGLE_KEYS, *_LIST_KEYS, *_PROBABILITY_KEYS):
            raise ValueError(f"the header line {line!r} is not one of LIBSVM's own")
        if key in header:
            raise ValueError(f"the header line {line!r} repeats an earlier one")
        if key in _SINGLE_KEYS and len(values) != 1:
            raise ValueError(f"the header line {line!r} should have one value")
        header[key] = values
    return header


def _our_name(names: dict[str, str], theirs: str, what: str) -> str:
    for ours, name in names.items():
        if name == theirs:
            return ours
    raise ValueError(f"only the {what} {', '.join(names.values())} are read, not {theirs}")


def _read_vectors(rows: list[list[str]], n_coefficients: int) -> tuple[Matrix, Features, int]:
    """Return the coefficients, a column for each support vector; the vectors; their first index."""
    if not rows:  # a tube that holds every row
        return np.empty((n_coefficients, 0)), np.empty((0, 1)), 1
    for word in (word for words in rows for word in words if "#" in word or "qid" in word):
        raise ValueError(f"a support vector holds {word!r}, which is not index:number")
    table = as_features([words[:n_coefficients] for words in rows], "its table of coefficients")
    vectors = parse_rows("\n".join(" ".join(["0", *words[n_coefficients:]]) for words in rows))
    first_index = 0 if (vectors.indices == 0).any() else 1
    vectors.resize(len(rows), max(vectors.shape[1], first_index + 1))
    return table.T, as_features(vectors[:, first_index:]), first_index


def _pair_sigmoids(header: dict[str, list[str]], rank: Any) -> Matrix:
    """Return the sigmoids in our order. Where a pair's classes change places, so do its chances."""
    first, second = rank[np.array(class_pairs(len(rank))).T]
    A, B = (as_vector(header[key], key, len(first)) for key in ("probA", "probB"))
    order = np.lexsort([np.maximum(first, second), np.minimum(first, second)])
    return np.column_stack([-A, np.where(first < second, B, -B)])[order]


def _pair_functions(
    table: Matrix, rhos: Vector, counts: Indices, rank: Indices
) -> list[DecisionFunction]:
    """Return the functions in our order. LIBSVM's i-th class is our `rank[i]`-th."""
    pairs, owners, functions = class_pairs(len(rank)), np.repeat(np.arange(len(rank)), counts), {}
    for (first, second), rho in zip(pairs, rhos, strict=True):
        coef = np.select([owners == first, owners == second], [table[second - 1], table[first]])
        sign, used = 1.0 if rank[first] > rank[second] else -1.0, np.flatnonzero(coef)
        pair = min(rank[first], rank[second]), max(rank[first], rank[second])
        functions[pair] = DecisionFunction(used, sign * coef[used], float(-sign * rho))
    return [functions[pair] for pair in pairs]
