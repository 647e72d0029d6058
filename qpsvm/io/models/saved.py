"""A model with everything needed to use it on a file: scaling, layout, and how it was trained."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.certificate.gap import Certificate
from qpsvm.io.dataset import Dataset, Layout, Reading, label_keys
from qpsvm.io.prepare import Scaling, Selection
from qpsvm.io.scores import Score
from qpsvm.kernels.definitions import Precomputed
from qpsvm.numerics.arrays import Features, as_features, in_column_order
from qpsvm.pickling import Pickled
from qpsvm.problems.machines.by_name import plain_machine
from qpsvm.problems.parameters import as_written
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.reporting.spelling import counted
from qpsvm.results.model import Model
from qpsvm.results.solution import Solution


@dataclass(frozen=True, eq=False)
class SavedModel(Pickled):
    """What `qpsvm.load` returns. A model read from LIBSVM has no parameters or certificates."""

    _model: Model
    _layout: Layout
    _scaling: Scaling | None = None
    _selection: Selection | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    certificates: Sequence[Certificate] = ()

    @property
    def machine(self) -> str:
        """One of "svc", "svr", "nu-svc", "nu-svr" and "one-class", or your own machine's name."""
        return self._model.kind

    @property
    def classes(self) -> NDArray[Any]:
        """The labels that `predict` chooses from; of two, the second is positive.

        Regression has none.
        """
        return self._model.classes

    @property
    def _is_reversed(self) -> bool:
        """Whether the user made positive the class that sorts first."""
        return len(self.classes) == 2 and bool(self.classes[0] > self.classes[1])

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return f(x); for several classes, in the saved SVC's shape, or else "ovr"."""
        model, rows = self._ready(X)
        shape = self.parameters.get("decision_function_shape", "ovr")
        return model.decision_function(rows, shape)

    def predict(self, X: Any) -> NDArray[Any]:
        model, rows = self._ready(X)
        return model.predict(rows, break_ties=self.parameters.get("break_ties", False))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return an estimate of each class's probability, if the model was trained to give one."""
        if self._model.sigmoids is None:
            raise ValueError("this model has no probabilities: fit an SVC with probability=True")
        model, rows = self._ready(X)
        return model.probabilities(rows)

    def _reading(self, options: Reading) -> Reading:
        """Return how to read a file for this model."""
        is_precomputed = isinstance(self._model.kernel, Precomputed)
        groups = self._selection.groups if self._selection else [self.classes]
        is_padded = any(re.match(r"[-+]?0\d", str(label)) for group in groups for label in group)
        options = replace(options, precomputed=is_precomputed, text_labels=is_padded)
        return replace(options, like=self._layout, machine=plain_machine(self._model.task))

    def _ready(self, X: Any) -> tuple[Model, Features]:
        """Return the model and the scaled rows, at the same width."""
        model, rows = self._model, as_features(in_column_order(X, self._layout.feature_names))
        extra = rows.shape[1] - model.n_features
        open_ended = not self._layout.exact_width  # then rows may use features unseen in training
        if extra < 0 or (extra > 0 and not (open_ended and model.vectors is not None)):
            width = counted(model.n_features, "feature")
            raise ValueError(f"the model takes {width}, not {rows.shape[1]}")
        if self._scaling is not None:
            return model, self._scaling.apply(rows)
        return model.widened(rows.shape[1]) if extra else model, rows

    def _score(self, data: Dataset, predicted: NDArray[Any]) -> Score:
        return Score.of(self._model.task, *self._comparable(data, predicted))

    def _comparable(self, data: Dataset, predicted: NDArray[Any]) -> tuple[Any, Any]:
        """Return the true and the predicted labels, on the rows of the selected classes."""
        truth = data.labels
        if self._selection is not None:
            selected, truth = self._selection.relabel(truth)
            predicted = predicted[selected]
        is_classifier = self._model.task is CLASSIFICATION
        if is_classifier and not np.isin(label_keys(truth), label_keys(self.classes)).any():
            raise ValueError(
                f"none of the data's labels {np.unique(data.labels)[:6].tolist()} is among the "
                f"model's classes {self.classes[:6].tolist()}"
            )
        return truth, predicted


def as_saved(source: Any) -> SavedModel:
    """Return the storable part of a Solution, a fitted qpsvm estimator or a loaded model."""
    if isinstance(source, SavedModel):
        return source
    if hasattr(source, "param_grid"):
        if not hasattr(source, "best_estimator_"):
            raise ValueError("the search has no best_estimator_: fit it, with refit=True")
        return as_saved(source.best_estimator_)
    if hasattr(source, "steps"):
        return _of_pipeline(source)
    if hasattr(source, "_storable"):
        model, certificates, parameters = source._storable()
        names = getattr(source, "feature_names_in_", None)
    elif isinstance(source, Solution):
        problem = source.problem
        model, certificates, names = source._model, [source.certificate], problem.feature_names
        parameters = as_written(problem.parameters)
        parameters["weighted"] = bool((problem.sample_weight != 1).any())
    else:
        raise TypeError(
            "save takes a Solution, a fitted qpsvm estimator or search, or a loaded model"
        )
    layout = Layout(model.n_features, None if names is None else list(names))
    return SavedModel(
        replace(model, feature_names=None), layout, None, None, parameters, certificates
    )


def _of_pipeline(pipeline: Any) -> SavedModel:
    """A model file has room for one scaling, x → (x - centre) / spread."""
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    *others, last = (step for _, step in pipeline.steps if step not in (None, "passthrough"))
    saved = as_saved(last)
    if not others:
        return saved
    scaler, d = others[0], saved._model.n_features
    if len(others) == 1 and type(scaler) is StandardScaler:
        centre = scaler.mean_ if scaler.with_mean else np.zeros(d)
        scaling = Scaling("standard", centre, scaler.scale_ if scaler.with_std else np.ones(d))
    elif len(others) == 1 and type(scaler) is MinMaxScaler and not scaler.clip:
        scaling = Scaling("minmax", -scaler.min_ / scaler.scale_, 1 / scaler.scale_)
    else:
        raise ValueError(
            "a model file holds one StandardScaler, or one MinMaxScaler without clip, and no other "
            f"step: not {others}"
        )
    names = getattr(scaler, "feature_names_in_", None)
    layout = Layout(d, None if names is None else list(names))
    return replace(saved, _layout=layout, _scaling=scaling)
