"""The search for an estimator that the user made, on the same folds and features as any other."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sklearn import metrics
from sklearn.model_selection import ParameterGrid

from qpsvm.fit.folds import Fold, Limits, cross_validate
from qpsvm.fit.held_out import HeldOut, held_out_score
from qpsvm.fit.outcomes import Outcome, Outcomes, Scored
from qpsvm.fit.recipe import Prepared
from qpsvm.fit.search import Cell
from qpsvm.fit.tuning import SCORES, Tuned
from qpsvm.results.model import Model


def fitted(estimator: Any, setting: Mapping[str, Any], X: Any, y: Any, attributes: Any) -> Any:
    """Fit it. It gets the attributes if its `fit`, or that of its last step, asks for them."""
    name, last = last_step(estimator.set_params(**setting))
    is_asked = attributes is not None and "attributes" in inspect.signature(last.fit).parameters
    return estimator.fit(X, y, **{f"{name}attributes": attributes} if is_asked else {})


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return a pipeline's last step with the prefix of its parameters, or else the estimator."""
    if not hasattr(estimator, "steps"):
        return "", estimator
    name, step = estimator.steps[-1]
    return f"{name}__", step


def certificate_of(estimator: Any) -> tuple[float, bool]:
    """Return the worst certificate and whether it passes. Another library's has NaN."""
    last = last_step(estimator)[1]
    worst = max((each.worst for each in getattr(last, "certificates_", [])), default=math.nan)
    return worst, math.isnan(worst) or last.fit_status_ == 0


def named_score(name: str, positive: Any, model: Any, X: Any, y: Any, _: Any) -> float:
    """Return one of `SCORES`, for our model or any estimator, so that more is better.

    `positive` is the label of the positive class, if the user named one.
    """
    key, classes = SCORES[name][1], list(getattr(model, "classes_", ()))
    if key == "f1":
        positive = classes[-1] if positive is None else positive
        which = {"pos_label": positive} if len(classes) == 2 else {"average": "macro"}
        return float(metrics.f1_score(y, model.predict(X), zero_division=0, **which))
    if isinstance(model, Model):
        found = HeldOut.unbounded(model.decision_values(X))
        return float(held_out_score(key, model, found, y).score)
    key = "roc_auc_ovr" if key == "roc_auc" and len(classes) > 2 else key
    return float(metrics.get_scorer(key)(model, X, y))


def search_estimator(
    make: Callable[[], Any], grid: Mapping[str, Sequence[Any]], prepared: Prepared,
    folds: Sequence[Fold], score: Callable[..., float], limits: Limits,
) -> Tuned:  # fmt: skip
    """`score` takes a fitted estimator and its held-out X, y and attributes."""
    cells = [Cell(number, setting, None) for number, setting in enumerate(ParameterGrid(grid))]  # type: ignore[arg-type]
    y, attributes_of = prepared.y, prepared.data.attributes_of

    def work(cell: Cell, fold: Fold, _: Any) -> dict[int, Outcome]:
        assert fold.transformed is not None
        (X, X_held), rows, held = fold.transformed, fold.training, fold.held
        try:  # the copies keep an estimator that changes its input from changing the next one's
            model = fitted(make(), cell.setting, X.copy(), y[rows], attributes_of(rows))
            value = float(score(model, X_held.copy(), y[held], attributes_of(held)))
        except Exception as error:  # a user's estimator may raise anything
            return {cell.number: Outcome(error=error)}
        return {cell.number: Outcome(Scored(value), *certificate_of(model))}

    found = cross_validate(work, cells, folds, limits, prepared.with_own_features, False)
    return Tuned(cells, Outcomes.of(found, len(cells), len(folds), may_fail=Exception))
