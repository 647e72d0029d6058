"""Fit and score estimators on a fold as scikit-learn would, with any of its scorers."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from qpsvm.estimator.base import BaseSVM
from qpsvm.fit.folds import Fold, SharedKernel
from qpsvm.fit.outcomes import Outcome, Scored
from qpsvm.numerics.arrays import Indices, rows_of
from qpsvm.numerics.compile_clock import working_time
from qpsvm.problems.training_set import input_rows

SINGLE = "score"  # scikit-learn's name for the score, where there is only one


@dataclass(frozen=True, eq=False)
class Scoring:
    """The arguments of a search's `fit`, and its scorer. It is sent to every worker."""

    X: Any
    y: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    scorer: Any
    scores_training: bool
    error_score: Any

    def rows(self, values: Any, rows: Indices) -> Any:
        """Return these rows of whatever has an entry for each row, also within a dict."""
        if isinstance(values, dict):
            return {name: self.rows(value, rows) for name, value in values.items()}
        return rows_of(values, rows, self.X.shape[0] if hasattr(self.X, "shape") else len(self.X))

    def data(self, estimator: Any, rows: Indices, fold: Fold) -> tuple[Any, ...]:
        """Return X on these rows, and y if there is one."""
        X = input_rows(self.X, rows, fold.training, get_tags(estimator).input_tags.pairwise)
        return (X,) if self.y is None else (X, self.rows(self.y, rows))

    def scores(self, fitted: Any, fold: Fold) -> dict[str, Any]:
        """Return the scores by the names of their columns, such as "test_score"."""
        parts = {"test": fold.held} | ({"train": fold.training} if self.scores_training else {})
        return {
            f"{part}_{name}": score
            for part, rows in parts.items()
            for name, score in self._scores_on(fitted, rows, fold).items()
        }

    def _scores_on(self, fitted: Any, rows: Indices, fold: Fold) -> dict[str, Any]:
        try:
            data, params = self.data(fitted, rows, fold), self.rows(self.score_params, rows)
            scores = self.scorer(fitted, *data, **params)
        except Exception as error:
            if self.error_score == "raise":
                raise
            scores = repr(error)
        scores = scores if isinstance(scores, dict) else {SINGLE: scores}
        # Of several scorers, one that fails leaves its traceback, and the others still count.
        for name, score in scores.items():
            if isinstance(score, str):
                warnings.warn(
                    f"Scoring failed, and gives {self.error_score}: {score}", stacklevel=2
                )
                scores[name] = self.error_score
        return scores

    def fit_separately(
        self, cell: tuple[int, Any], fold: Fold, shared: SharedKernel
    ) -> dict[int, Outcome]:
        """The general way, for any estimator: fit a clone of it, and share nothing."""
        number, fitted, started = cell[0], clone(cell[1]), working_time()
        try:
            data = self.data(fitted, fold.training, fold)
            fitted.fit(*data, **self.rows(self.fit_params, fold.training))
            fit_time = working_time() - started
            if shared.budget.is_spent:  # a solve may have been cut short
                return {}
            scored = Scored(self.scores(fitted, fold))
        except Exception as error:  # it is recorded, or raised, as `error_score` asks
            return {number: Outcome(error=error)}
        score_time = working_time() - started - fit_time
        while isinstance(fitted, Pipeline):
            fitted = fitted[-1]
        if isinstance(fitted, BaseSVM) and hasattr(fitted, "_training"):
            return {number: Outcome.of(scored, fitted._training, fit_time, score_time)}
        return {number: Outcome(scored, fit_time=fit_time, score_time=score_time)}
