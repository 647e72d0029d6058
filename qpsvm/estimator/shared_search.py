"""Hand the cells of a `GridSearchCV` to qpsvm's own search, which shares work among them.

That is for our own estimators alone, since only they are known to do just what a `Trainer` does.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import column_or_1d, has_fit_parameter

from qpsvm.estimator.base import BaseSVM
from qpsvm.estimator.scoring import SINGLE, Scoring
from qpsvm.fit.folds import Fold, Limits, cross_validate
from qpsvm.fit.held_out import FROM_SQUARED_ERROR, FROM_VOTES, held_out_score
from qpsvm.fit.outcomes import Outcome, Scored
from qpsvm.fit.search import Cell, FittedPath, Search, grouped
from qpsvm.kernels.points import Points

_BY_ROW = ("sample_weight", "attributes")  # the arguments of our `fit`, after X and y


@dataclass(frozen=True, eq=False)
class SharedSearch:
    scoring: Scoring
    score_name: Any  # the search's `scoring`, as the user gave it
    estimators: dict[int, Any]  # of each cell, by its number
    last_step: str | None  # its name, if the estimators are pipelines

    def _machine(self, number: int) -> Any:
        return self.estimators[number][-1] if self.last_step else self.estimators[number]

    @property
    def prefix(self) -> str:
        return f"{self.last_step}__" if self.last_step else ""

    def _cell(self, number: int, setting: dict[str, Any]) -> Cell | None:
        """Return the cell for our search, or None if it must be fitted the general way."""
        machine, params = self._machine(number), self.scoring.fit_params
        is_ours = isinstance(machine, BaseSVM) and type(machine).__module__.startswith("qpsvm.")
        if not is_ours or has_attachments(self.estimators[number]):
            return None
        if machine._has_named_constraints():  # only `fit` sees the names of the columns
            return None
        own = {name for name in params if name.startswith(self.prefix) or "__" not in name}
        if not own <= {self.prefix + name for name in _BY_ROW if has_fit_parameter(machine, name)}:
            return None
        try:
            trainer = machine._trainer()
        except (TypeError, ValueError):  # the general way records the error
            return None
        has_range = self._plain_score(machine) is not None
        # The parameters of the other steps go under "/", and the last step itself under "".
        if last := self.last_step:
            setting = {
                name.partition("__")[2] if name.partition("__")[0] == last else f"/__{name}": value
                for name, value in setting.items()
            }
        return Cell(number, setting, replace(trainer, keeps_error_bounds=has_range))

    def run(
        self, settings: list[dict[str, Any]], folds: list[Fold], limits: Limits
    ) -> Generator[tuple[int, int, Outcome], None, None]:
        """Yield the numbers of a cell and a fold, and the outcome, as each is finished."""
        general, scoring = dict(self.estimators), self.scoring
        weights, attributes = (scoring.fit_params.get(self.prefix + name) for name in _BY_ROW)
        cells = filter(None, map(self._cell, self.estimators, settings))
        # The other steps, and which kernel it is, decide how the rows are prepared.
        for group in grouped(cells, lambda name: name.partition("__")[0] in ("", "kernel", "/")):
            try:
                X, y, transform = self._prepared(group[0].number)
            except (TypeError, ValueError):  # the general way records the error of each fold
                continue
            search = Search(X, y, folds, partial(self._scores, y), weights, attributes)
            yield from search.run(group, limits, transform)
            for cell in group:
                del general[cell.number]
        work, rest = scoring.fit_separately, list(general.items())
        yield from cross_validate(work, rest, folds, limits, is_thread_safe=False)

    def _prepared(self, number: int) -> tuple[Any, Any, Callable[[Fold], Fold] | None]:
        """Return X and y, and what fits a pipeline's other steps on each fold, if it has any."""
        X, y, machine = self.scoring.X, self.scoring.y, copy.copy(self._machine(number))
        if self.last_step is None or len(self.estimators[number]) == 1:
            X, y = machine._checked_data(X, y)
            return X, y, None
        return X, None if y is None else column_or_1d(y), partial(self._transformed, number)

    def _transformed(self, number: int, fold: Fold) -> Fold:
        """Fit all but the last step of a pipeline. They see no held-out row until that is done."""
        scoring, pipeline = self.scoring, self.estimators[number]
        params = {k: v for k, v in scoring.fit_params.items() if not k.startswith(self.prefix)}
        others, machine = clone(pipeline[:-1]), copy.copy(pipeline[-1])
        try:
            X, *y = scoring.data(pipeline, fold.training, fold)
            X = others.fit_transform(X, *y, **scoring.rows(params, fold.training))
            X_held = scoring.data(pipeline, fold.held, fold)[0]
            for _, step in others.steps:
                X_held = X_held if step in (None, "passthrough") else step.transform(X_held)
            rows = machine._checked_data(X, *y or [None])[0]
            as_rows = Points.of if isinstance(rows, Points) else partial(BaseSVM._new_rows, machine)
            held = as_rows(X_held)
        except Exception as error:  # it is recorded, or raised, as `error_score` asks
            return replace(fold, error=error)
        return replace(fold, transformed=(rows, held), transformer=(others.steps, X))

    def _plain_score(self, machine: Any) -> str | None:
        """Return the score's name, if it follows from this machine's decision values alone."""
        name = self.score_name or ("accuracy" if is_classifier(machine) else "r2")
        of_regression = tuple(FROM_SQUARED_ERROR) if is_regressor(machine) else ()
        known = FROM_VOTES if is_classifier(machine) else of_regression
        is_usual = not any(getattr(machine, key, False) for key in ("break_ties", "constraints"))
        return name if is_usual and isinstance(name, str) and name in known else None

    def _scores(self, y: Any, path: FittedPath) -> Iterator[Scored]:
        scoring, fold = self.scoring, path.fold
        name = self._plain_score(self._machine(path.cells[0].number))
        truth = scoring.rows(y, fold.held)
        weights = scoring.rows(scoring.score_params.get("sample_weight"), fold.held)
        weights = None if weights is None else np.asarray(weights, float)
        # scikit-learn has rules of its own for the R² of equal targets.
        counted = truth if weights is None else truth[weights > 0]
        if name is None or (name == "r2" and np.ptp(counted) == 0):
            yield from (Scored(scoring.scores(fitted, fold)) for fitted in self._fitted(path))
            return
        by_scorer = self._fitted(path)
        for training, found in zip(path.trainings, path.held_out(), strict=True):
            score, low, high = held_out_score(name, training.model, found, truth, weights)
            scores = scoring.scores(next(by_scorer), fold) if scoring.scores_training else {}
            yield Scored(scores | {f"test_{SINGLE}": score}, low, high)

    def _fitted(self, path: FittedPath) -> Iterator[Any]:
        """Yield the fitted estimator that each training makes, for a scorer to take."""
        fold = path.fold
        for cell, training in zip(path.cells, path.trainings, strict=True):
            machine = clone(self._machine(cell.number))
            first_to_see = machine if fold.transformer is None else self.estimators[cell.number]
            X, *y = self.scoring.data(first_to_see, fold.training, fold)
            steps, X = fold.transformer or ([], X)
            task = path.task.with_cost(cell.trainer.parameters.get("C"))
            machine._adopt(machine._checked_data(X, *y or [None])[0], task, training)
            yield Pipeline([*steps, (self.last_step, machine)]) if self.last_step else machine


def has_attachments(estimator: Any) -> bool:
    """Return whether it holds more than its parameters and fitted attributes, such as callbacks."""
    unfitted = {name for name in vars(estimator) if not name.endswith("_")}
    return bool(unfitted - estimator.get_params(deep=False).keys())
