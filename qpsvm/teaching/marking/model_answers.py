"""From a model file and its training data back to problems and their α, to be certified."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from qpsvm.fit.recipe import NOT_GIVEN, Recipe, flag_of, row_weights
from qpsvm.fit.train import pair_problem
from qpsvm.io.dataset import Reading, label_keys
from qpsvm.io.models.model_file import load
from qpsvm.io.models.saved import SavedModel
from qpsvm.io.prepare import positive_class
from qpsvm.io.read import read_data
from qpsvm.kernels.definitions import Kernel
from qpsvm.kernels.names import describe
from qpsvm.numerics.arrays import Features, Indices, Vector, summed_by, with_column
from qpsvm.problems.answers import from_model, penalised_intercept
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.machines.by_name import MACHINES, task_of
from qpsvm.problems.parameters import FLAGS, LISTS, NEUTRAL
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.reporting.spelling import counted
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import class_pairs

LIBSVM_DIGITS, ALL_DIGITS = 8, 17  # of each feature in a model file


@dataclass(frozen=True, eq=False)
class StoredAnswer:
    """A problem, and what `certify` takes with it."""

    problem: BaseProblem
    alpha: NDArray[np.float64] | None
    b: float | None
    w: Vector | None = None


def answers_in_model(
    path: Path, source: str, stated: dict[str, Any], reading: Reading, class_weight: str | None
) -> Iterator[StoredAnswer]:
    """Yield the answer of each of the model's functions. Options override its stored parameters."""
    saved = load(path)
    if saved.parameters.get("weighted"):
        raise ValueError(f"{path} was trained with sample weights; check it with qpsvm.certify")
    kind = _machine_to_check(saved, stated)

    data = read_data(source, saved._reading(reading))
    data = saved._selection.apply(data) if saved._selection else data
    scale = None if saved._scaling else stated.get("scale")
    classes = None if saved._selection else stated.get("classes")
    prepared = (recipe := Recipe(source, classes, scale, machine=kind)).prepare(data)
    if "lambda" in stated:
        stated = stated | {"C": recipe.with_lambda(stated["lambda"], len(prepared.y)).C}
    parameters = _parameters(saved, kind, stated)
    model, X = saved._ready(prepared.X)
    # The linear estimators find b as the weight of an added column with this value.
    constant = saved.parameters.get("intercept_scaling")
    solved_on = with_column(X, constant) if constant else X

    subproblems = _subproblems(saved, prepared.y, class_weight)
    for (rows, labels, weights), function in zip(subproblems, model.functions, strict=True):
        problem = pair_problem(solved_on, labels, rows, kind, parameters, model.kernel, weights)
        if model.vectors is None:  # its rows are those of the whole data
            coef = summed_by(function.rows, function.coef, X.shape[0])[rows]
            function = replace(function, rows=np.arange(len(rows)), coef=coef)
        yield _answer(problem, X[rows], replace(saved, _model=model), function, constant)


def answer_to(problem: BaseProblem, saved: SavedModel) -> StoredAnswer:
    """Return a model's answer to a problem, or say why it is no answer to that one."""
    model, constant = saved._model, saved.parameters.get("intercept_scaling")
    if len(model.functions) > 1:
        raise ValueError("the model has over two classes, and so several problems: use qpsvm check")
    if model.task is not problem.task:
        raise ValueError(f"the model is for {model.task.name}, not {problem.task.name}")
    _check_same_kernel(model.kernel, problem.kernel)
    if constant and problem.intercept:
        raise ValueError(penalised_intercept(constant))
    X = problem.X[:, :-1] if constant else problem.X
    if X.shape[1] > model.n_features and not saved._layout.exact_width:
        model = model.widened(X.shape[1])  # its file shows only the features that it uses
    if X.shape[1] != model.n_features:
        hint = f". {penalised_intercept(constant)}" if constant else ""
        width = counted(model.n_features, "feature")
        raise ValueError(f"the model takes {width}, not {X.shape[1]}{hint}")
    (function,) = model.functions
    if problem.task is CLASSIFICATION:
        theirs, ours = label_keys(model.classes).tolist(), label_keys(problem.classes).tolist()
        if theirs == ours[::-1]:
            w = None if function.w is None else -function.w
            function = replace(function, coef=-function.coef, b=-function.b, w=w)
        elif theirs != ours:
            raise ValueError(f"the model has the classes {theirs}, but the problem has {ours}")
    return _answer(problem, X, replace(saved, _model=model), function, constant)


def _check_same_kernel(theirs: Kernel, ours: Kernel) -> None:
    stated = describe(ours)
    for name, value in describe(theirs).items():
        if stated[name] != value and not _is_close(stated[name], value):
            raise ValueError(
                f"the model's kernel is {theirs.formula}, but the problem's is {ours.formula}"
            )


def _answer(
    problem: BaseProblem, X: Features, saved: SavedModel, function: DecisionFunction, constant: Any
) -> StoredAnswer:
    """X holds the problem's rows as the model takes them, without the column of `constant`."""
    b, w, vectors = function.b, function.dense_w, saved._model.vectors
    if constant and w is not None:
        b, w = 0.0, np.append(w, b / constant)
    if function.has_only_w:
        return StoredAnswer(problem, None, b, w)
    if vectors is None:
        coef = summed_by(function.rows, function.coef, X.shape[0])
    else:
        digits = ALL_DIGITS if saved.parameters else LIBSVM_DIGITS
        coef = _coef_by_row(problem, X, vectors, function, digits)
    return StoredAnswer(problem, *from_model(problem, coef, b, w))


def _machine_to_check(saved: SavedModel, stated: dict[str, Any]) -> str:
    """Return the machine's name, and refuse options that contradict the model."""
    kind = saved.machine
    if kind == "nu-svc" and "C" in stated and not saved.parameters:
        kind = "svc"  # LIBSVM's ν classifier is also the classifier with C = 1 / ρ
    if (
        "positive" in stated
        and positive_class(stated["positive"], saved.classes) != saved.classes[1]
    ):
        raise ValueError(f"the model's positive class is {saved.classes[1]}; leave out --positive")
    numbers = describe(saved._model.kernel)
    for name, value in ({"machine": kind, "kernel": numbers.pop("name")} | numbers).items():
        if name in stated and stated[name] != value and not _is_close(stated[name], value):
            raise ValueError(f"--{name} is {stated[name]}, but the model's is {value}")
    return kind


def _is_close(stated: Any, stored: Any) -> bool:
    """Some builds of LIBSVM store gamma in single precision."""
    return not isinstance(stated, str) and math.isclose(stated, stored, rel_tol=1e-6)


def _parameters(saved: SavedModel, kind: str, stated: dict[str, Any]) -> dict[str, Any]:
    """Return the machine's keywords. None is guessed, since the verdict rests on them."""
    task_of(kind)  # refuses a user's own machine, which only their program can state
    if saved.parameters.keys() & {"constraints", "crammer_singer"}:
        raise ValueError("the file does not hold this model's whole problem; see its certificates")
    names = [name for name in MACHINES[kind].parameter_names if name not in LISTS]
    for name in stated:
        if name in NOT_GIVEN and name not in names:
            raise ValueError(f"the model is of the {kind} machine, which has no {flag_of(name)}")
    known = FLAGS | NEUTRAL | saved.parameters | stated
    if missing := [name for name in names if name not in known]:
        advice = f"give {' and '.join(map(flag_of, missing))}"
        largest = max(abs(function.coef).max(initial=0) for function in saved._model.functions)
        if "C" in missing and largest:
            advice += f" (its largest α is {largest:g})"
        raise ValueError(
            f"a model of LIBSVM's or LIBLINEAR's does not record {' or '.join(missing)}; {advice}"
        )
    return {name: known[name] for name in names}


def _subproblems(
    saved: SavedModel, y: NDArray[Any], class_weight: str | None
) -> Iterator[tuple[Indices, NDArray[Any], Vector]]:
    """Yield the rows that each function was trained on, with a label and a weight for every row."""
    every = np.arange(len(y))
    if saved._model.task is not CLASSIFICATION:
        yield every, y, row_weights(saved.machine, class_weight, y)
        return
    keys, known = label_keys(y), label_keys(saved.classes)
    if not np.isin(known, keys).all():
        raise ValueError(f"the data lacks some of the model's classes {saved.classes.tolist()}")
    owners = np.argmax(keys[:, None] == known, axis=1)
    labels = saved.classes[owners]
    if class_weight is None:
        weights = np.array(saved.parameters.get("class_weights", np.ones(len(known))))[owners]
    else:
        weights = row_weights(saved.machine, class_weight, labels)
    if saved._is_reversed:
        labels = np.where(owners == 1, 1, -1)
    if saved._model.one_vs_rest:
        rows = np.flatnonzero(np.isin(keys, known))
        for key in known:  # as in LIBLINEAR, a class's factor does not count among the rest
            yield rows, keys == key, np.where(keys == key, weights, 1.0)
    else:
        for pair in class_pairs(len(known)):
            yield np.flatnonzero(np.isin(keys, known[list(pair)])), labels, weights


def _coef_by_row(
    problem: BaseProblem, X: Features, vectors: Features, function: DecisionFunction, digits: int
) -> Vector:
    """Give each support vector's β to an equal row of X. A model does not say which row it was.

    Equal rows share one f(x), so at the optimum β rises with y. They are dealt out in that order.
    """
    rows_of, coefs_of = defaultdict(list), defaultdict(list)
    for row, key in enumerate(_keys(X, digits)):
        rows_of[key].append(row)
    for key, value in zip(_keys(vectors[function.rows], digits), function.coef, strict=True):
        coefs_of[key].append(value)
    coef = np.zeros(len(problem.y))
    for group, values in coefs_of.items():
        rows = sorted(rows_of[group], key=lambda row: problem.y[row])
        if len(rows) < len(values):
            raise ValueError(
                "the model has a support vector that is not a row of this data. "
                "Check it against the rows it was trained on, scaled the same way."
            )
        values += [0.0] * (len(rows) - len(values))
        coef[rows] = sorted(values)
    return coef


def _keys(X: Features, digits: int) -> Iterator[str]:
    """Return text for each row, equal where two rows agree to so many digits."""
    X = sparse.csr_array(X)
    entries = [
        f"{j}:{v:.{digits}g}" for j, v in zip(X.indices.tolist(), X.data.tolist(), strict=True)
    ]
    return (" ".join(entries[start:end]) for start, end in pairwise(X.indptr.tolist()))
