"""The model within anything that `save` takes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from qpsvm.problems.parameters import as_written
from qpsvm.results.model import Model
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
        from qpsvm.io.models.pipeline_steps import with_steps

        *steps, last = (step for _, step in source.steps if step not in (None, "passthrough"))
        return with_steps(model_to_save(last), steps) if steps else model_to_save(last)
    if hasattr(source, "_storable"):
        return source._storable()
    if not isinstance(source, Solution):
        raise TypeError("save takes a Solution, a fitted qpsvm estimator or search, or a model")
    problem = source.problem
    weighted = {"weighted": bool((problem.sample_weight != 1).any())}
    parameters = as_written(problem.parameters) | weighted
    return replace(source._model, parameters=parameters, certificates=[source.certificate])
