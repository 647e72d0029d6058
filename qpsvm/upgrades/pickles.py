"""Bring an object that an earlier release pickled up to date. It has just got its attributes."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import expit

from qpsvm.certificate.assessment import assess
from qpsvm.fit.training import Pairs
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Matrix
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.parameters import as_written, without_neutral
from qpsvm.problems.training_set import TrainingSet
from qpsvm.results.answer import Answer
from qpsvm.results.model import Model
from qpsvm.results.preparation import Layout
from qpsvm.results.solution import Solution


def upgrade(stored: Any) -> None:
    """Call the conversion of each class that the object is an instance of."""
    for kind in reversed(type(stored).__mro__):
        if convert := _CONVERSIONS.get(kind.__name__):
            convert(stored, vars(stored))


def _training_set(data: TrainingSet, state: dict[str, Any]) -> None:
    """Version 0.2 stored what it had computed too, laid out for the writer's processor."""
    for name in state.keys() - {field.name for field in fields(data)}:
        del state[name]


def _problem(problem: BaseProblem, state: dict[str, Any]) -> None:
    """State it again from its rows and labels, with any parameter that it lacked at its default."""
    if "data" not in state:  # in version 0.1 a classifier kept its rows itself
        is_single = state["_resolution"] > 2 * UNIT_ROUNDOFF
        X = state["X"].astype(np.float32) if is_single else state["X"]
        data = TrainingSet.from_input(X, state["kernel"], state["sample_weight"])
        state["data"] = replace(data, feature_names=state["feature_names"])
    again = vars(problem.on(problem.data, problem.labels, state))
    state.clear()
    state |= again


def _solution(solution: Solution, state: dict[str, Any]) -> None:
    if old := state.pop("_answer", None):  # version 0.1 kept less of the assessment
        again = assess(solution.problem, old.alpha, old.b, vars(old)["w"], 1e-8)
        state["assessment"] = replace(again, certificate=old.certificate)
    raw = vars(state.pop("raw"))
    alpha = raw["alpha"].ravel() if raw.get("_every_alpha") is None else raw["_every_alpha"]
    state["proposal"] = Answer(alpha, raw["b"], raw.get("_w", raw.get("w")), status=raw["status"])
    state["tol"] = raw["_tol"]


def _exact_solution(exact: Any, state: dict[str, Any]) -> None:
    """Its working was kept in other forms, and is found again."""
    from qpsvm.teaching.exact.solution import solve_exact

    again = vars(solve_exact(exact.problem))
    state |= again | state | {name: again[name] for name in ("_qp", "_primal")}


def _pair(_: Any, state: dict[str, Any]) -> None:
    state.setdefault("function", state.pop("machine", None))
    state.pop("reach", None)


def _training(_: Any, state: dict[str, Any]) -> None:
    state["pairs"] = Pairs.of(dict(enumerate(state["pairs"])))


def _model(_: Model, state: dict[str, Any]) -> None:
    if "_model" in state:  # what `load` returned was a wrapper around the model
        selection, wrapped = state.pop("_selection"), vars(state.pop("_model"))
        state |= wrapped | state | {"class_groups": selection and selection.groups}
        state["layout"], state["scaling"] = state.pop("_layout"), state.pop("_scaling")
        return
    state.setdefault("functions", state.pop("machines", None))
    state["layout"] = Layout(state.pop("n_features"), state.pop("feature_names"))
    state |= {"machine": state.pop("kind", "svc"), "parameters": {}}


def _estimator(estimator: Any, state: dict[str, Any]) -> None:
    """Its model did not say how it was trained."""
    if (training := state.get("_training")) is None:
        return
    parameters = as_written(without_neutral(estimator._trainer().parameters))
    parameters |= {"tol": estimator.tol, "weighted": state.pop("_weighted")}
    if "class_weight_" in state:
        parameters["class_weights"] = state["class_weight_"].tolist()
    if scaling := state.pop("_scaling", None):
        parameters["intercept_scaling"] = scaling
    model = replace(training.model, parameters=parameters, certificates=state["certificates_"])
    state["_training"] = replace(training, model=model)


def _classifier(estimator: Any, state: dict[str, Any]) -> None:
    if "_training" not in state or "probA_" in state:
        return
    by_class = np.empty((0, 2))
    if stored := state.pop("_sigmoids", None):
        sigmoids = [each.calibrated_classifiers_[0].calibrators[0] for each in stored]
        by_class = -np.array([[sigmoid.a_, sigmoid.b_] for sigmoid in sigmoids])
        model = _ModelWithClassSigmoids(**vars(state["_training"].model), by_class=by_class)
        state["_training"] = replace(state["_training"], model=model)
    estimator._show(probA_=-by_class[:, 0], probB_=by_class[:, 1])


@dataclass(frozen=True, eq=False, kw_only=True)
class _ModelWithClassSigmoids(Model):
    """Up to version 0.2, each class had a sigmoid, and their chances were scaled to add up."""

    by_class: Matrix  # a slope and an intercept for each class, or for the second of two

    def predict_proba(self, X: Any) -> Matrix:
        scores = self.decision_function(X, "ovr").reshape(-1, len(self.by_class))
        logits = scores * self.by_class[:, 0] + self.by_class[:, 1]
        chances = expit(np.hstack([-logits, logits]) if len(self.classes) == 2 else logits)
        return chances / chances.sum(axis=1, keepdims=True)


_CONVERSIONS: dict[str, Any] = {
    "TrainingSet": _training_set,
    "BaseProblem": _problem,
    "Solution": _solution,
    "ExactSolution": _exact_solution,
    "Pair": _pair,
    "Training": _training,
    "Model": _model,
    "BaseSVM": _estimator,
    "KernelClassifier": _classifier,
}
