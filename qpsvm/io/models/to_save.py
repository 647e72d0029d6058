"""The model within anything that `save` takes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from qpsvm.problems.parameters import as_written
from qpsvm.results.model import Model
from qpsvm.results.preparation import Layout, Scaling
from qpsvm.results.solution import Solution


def model_to_save(source: Any) -> Model:
    """Return the storable part of a Solution, a fitted qpsvm estimator or a loaded model."""
    if isinstance(source, Model):
        return source
    if hasattr(source, "param_grid"):
        if not hasattr(source, "best_estimator_"):
            raise ValueError("the search has no best_estimator_: fit it, with refit=True")
        return model_to_save(source.best_estimator_)
    if hasattr(source, "steps"):
        return _of_pipeline(source)
    if hasattr(source, "_storable"):
        return source._storable()
    if not isinstance(source, Solution):
        raise TypeError("save takes a Solution, a fitted qpsvm estimator or search, or a model")
    problem = source.problem
    weighted = {"weighted": bool((problem.sample_weight != 1).any())}
    parameters = as_written(problem.parameters) | weighted
    return replace(source._model, parameters=parameters, certificates=[source.certificate])


def _of_pipeline(pipeline: Any) -> Model:
    """A model file has room for one scaling, x → (x - centre) / spread."""
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    *others, last = (step for _, step in pipeline.steps if step not in (None, "passthrough"))
    saved = model_to_save(last)
    if not others:
        return saved
    scaler, d = others[0], saved.layout.n_features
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
    return replace(saved, layout=layout, scaling=scaling)
