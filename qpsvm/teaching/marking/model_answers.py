"""From a model file and its training data back to problems and their α, to be certified."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.fit.recipe import NOT_GIVEN, Recipe, flag_of, row_weights
from qpsvm.io.dataset import Reading
from qpsvm.io.prepare import Selection, positive_class
from qpsvm.io.read import read_data, warn_of_notes
from qpsvm.kernels.definitions import Precomputed
from qpsvm.kernels.names import describe
from qpsvm.numerics.arrays import Indices, Vector, summed_by, with_column
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.labels import label_keys
from qpsvm.problems.machines.by_name import MACHINES, named_problem, task_of
from qpsvm.problems.parameters import FLAGS, LISTS, NEUTRAL
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.problems.training_set import input_rows
from qpsvm.results.answer import Answer
from qpsvm.results.as_answer import agrees, as_answer
from qpsvm.results.model import Model, class_pairs
from qpsvm.results.preparation import Layout


def answers_in_model(
    model: Model, source: str, stated: dict[str, Any], reading: Reading, class_weight: str | None
) -> Iterator[tuple[BaseProblem, Answer]]:
    """Yield each function's problem and answer. Options override the model's stored parameters."""
    if model.parameters.get("weighted"):
        raise ValueError("the model was trained with sample weights; check it with qpsvm.certify")
    machine = _machine_to_check(model, stated)

    data = read_data(source, reading.for_model(model))
    warn_of_notes(data, source)
    data = Selection(model.class_groups).apply(data) if model.class_groups else data
    scale = None if model.scaling else stated.get("scale")
    classes = None if model.class_groups else stated.get("classes")
    prepared = (recipe := Recipe(source, classes, scale, machine=machine)).prepare(data)
    if "lambda" in stated:
        stated = stated | {"C": recipe.with_lambda(stated["lambda"], len(prepared.y)).C}
    parameters = _parameters(model, machine, stated)
    X = model.features(prepared.data.X) if model.scaling or model.encoding else prepared.X
    # The linear estimators find b as the weight of an added column with this value.
    if constant := model.parameters.get("intercept_scaling"):
        X = with_column(X, constant)

    subproblems = _subproblems(model, prepared.y, class_weight)
    for (rows, labels, weights), function in zip(subproblems, model.functions, strict=True):
        own = input_rows(X, rows, rows, isinstance(model.kernel, Precomputed))
        given = {"kernel": model.kernel, "sample_weight": weights[rows]}
        problem = named_problem(machine, own, labels[rows], **given, **parameters)
        problem = problem if constant else problem.with_feature_names(model.feature_names)
        alone = replace(model, classes=getattr(problem, "classes", model.classes))
        if model.vectors is None:  # its rows are those of the whole data
            coef = summed_by(function.rows, function.coef, X.shape[0])[rows]
            function = replace(function, rows=np.arange(len(rows)), coef=coef)
            alone = replace(alone, layout=Layout(len(rows)))
        yield problem, as_answer(problem, replace(alone, functions=[function]))


def _machine_to_check(saved: Model, stated: dict[str, Any]) -> str:
    """Return the machine's name, and refuse options that contradict the model."""
    kind = saved.machine
    if kind == "nu-svc" and "C" in stated and not saved.parameters:
        kind = "svc"  # LIBSVM's ν classifier is also the classifier with C = 1 / ρ
    if (
        "positive" in stated
        and positive_class(stated["positive"], saved.classes) != saved.classes[1]
    ):
        raise ValueError(f"the model's positive class is {saved.classes[1]}; leave out --positive")
    numbers = describe(saved.kernel)
    for name, value in ({"machine": kind, "kernel": numbers["name"]} | numbers).items():
        given = stated.get(name, value)
        if not agrees(given, value):
            raise ValueError(f"--{name} is {given}, but the model's is {value}")
    return kind


def _parameters(saved: Model, kind: str, stated: dict[str, Any]) -> dict[str, Any]:
    """Return the machine's keywords. None is guessed, since the verdict rests on them."""
    task_of(kind)  # refuses a user's own machine, which only their program can state
    if saved.parameters.keys() & {"constraints", "crammer_singer"}:
        raise ValueError(
            "a model with constraints, or of Crammer–Singer's, cannot be checked again, since its "
            "file does not hold the whole problem. qpsvm.load(...).certificates has its own proof."
        )
    names = [name for name in MACHINES[kind].parameter_names if name not in LISTS]
    for name in stated:
        if name in NOT_GIVEN and name not in names:
            raise ValueError(f"the model is of the {kind} machine, which has no {flag_of(name)}")
    known = FLAGS | NEUTRAL | saved.parameters | stated
    if missing := [name for name in names if name not in known]:
        advice = f"give {' and '.join(map(flag_of, missing))}"
        largest = max(abs(function.coef).max(initial=0) for function in saved.functions)
        if "C" in missing and largest:
            advice += f" (its largest α is {largest:g})"
        raise ValueError(
            f"a model of LIBSVM's or LIBLINEAR's does not record {' or '.join(missing)}; {advice}"
        )
    return {name: known[name] for name in names}


def _subproblems(
    saved: Model, y: NDArray[Any], class_weight: str | None
) -> Iterator[tuple[Indices, NDArray[Any], Vector]]:
    """Yield the rows that each function was trained on, with a label and a weight for every row."""
    every = np.arange(len(y))
    if saved.task is not CLASSIFICATION:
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
    if len(known) == 2 and saved.classes[0] > saved.classes[1]:  # as --positive may ask
        labels = np.where(owners == 1, 1, -1)
    if saved.one_vs_rest:
        rows = np.flatnonzero(np.isin(keys, known))
        for key in known:  # as in LIBLINEAR, a class's factor does not count among the rest
            yield rows, keys == key, np.where(keys == key, weights, 1.0)
    else:
        for pair in class_pairs(len(known)):
            yield np.flatnonzero(np.isin(keys, known[list(pair)])), labels, weights
