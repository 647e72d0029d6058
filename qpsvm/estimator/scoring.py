"""One unit of a grid search: the cells that share a kernel, fitted and scored on one fold."""

from __future__ import annotations

import copy
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from qpsvm.estimator.base import BaseSVM, FitInput
from qpsvm.fit.folds import Budget, SharedKernel
from qpsvm.fit.held_out import StoredRows, accuracies, held_out_values, squared_errors
from qpsvm.fit.train import Training
from qpsvm.kernels.gram import Gram, SubsetGram
from qpsvm.kernels.names import parameters_of
from qpsvm.numerics.arrays import Indices
from qpsvm.problems.training_set import TrainingSet
from qpsvm.results.status import Status
from qpsvm.solvers.kernel_cache import with_kernel_cache

BY_ROW = ("sample_weight", "attributes")  # the arguments of our `fit`, after X and y
# Scores that follow from the mean squared error and the targets' variance, and fall as it rises:
FROM_SQUARED_ERROR: dict[str, Callable[[float, float], float]] = {
    "neg_mean_squared_error": lambda error, _: -error,
    "neg_root_mean_squared_error": lambda error, _: -(error**0.5),
    "r2": lambda error, variance: 1 - error / variance,
}


class GridCell(NamedTuple):
    number: int  # in the grid
    C: Any  # None for a machine that has none


class CostPath(NamedTuple):
    """Cells that differ only by a rising C."""

    machine: BaseSVM
    cells: list[GridCell]


@dataclass(frozen=True)
class CellOutcome:
    """Of one cell on one fold."""

    test_scores: Any = None
    train_scores: Any = None
    score_range: tuple[float, float] = (np.nan, np.nan)  # holds the exact optimum's test score
    certificate: float = np.nan  # the worst
    is_certified: bool = True
    is_kernel_assumed: bool = False
    fit_time: float = 0.0
    score_time: float = 0.0
    error: Exception | None = None  # why there is no model


@dataclass(frozen=True, eq=False)
class FoldRows:
    """A fold, with the pipeline's other steps fitted on its training rows."""

    training: Indices
    held: Indices
    steps: list[tuple[str, Any]] = field(default_factory=list)
    X_training: Any = None
    X_held: Any = None
    error: Exception | None = None


@dataclass(frozen=True, eq=False)
class SearchInput:
    """What every unit of a search needs."""

    X: Any
    y: Any
    fit_params: dict[str, Any]  # for the last step
    score_params: dict[str, Any]
    scorer: Any
    scoring: Any  # as the user gave it
    last_step: str | None  # the name of the pipeline's last step
    scores_training: bool
    n_folds: int
    error_score: Any

    def part(self, values: Any, rows: Indices) -> Any:
        """Return these rows of whatever has one entry for each row."""
        if isinstance(values, dict):
            return {name: self.part(value, rows) for name, value in values.items()}
        n = self.X.shape[0] if hasattr(self.X, "shape") else len(self.X)
        shape = getattr(values, "shape", (len(values),) if isinstance(values, list | tuple) else ())
        return _safe_indexing(values, rows) if shape[:1] == (n,) else values

    def features(self, estimator: Any, rows: Indices, training: Indices) -> Any:
        X = self.part(self.X, rows)
        return _safe_indexing(X, training, axis=1) if get_tags(estimator).input_tags.pairwise else X

    def score(self, fitted: Any, fold: FoldRows, rows: Indices) -> Any:
        """Hand the scorer a fitted estimator, as scikit-learn would."""
        X, y = self.features(fitted, rows, fold.training), self.part(self.y, rows)
        truth = () if y is None else (y,)
        try:
            scores = self.scorer(fitted, X, *truth, **self.part(self.score_params, rows))
        except Exception as error:
            if self.error_score == "raise":
                raise
            scores = repr(error)
        # Of several scorers, one that fails leaves its traceback, and the others still count.
        if isinstance(scores, dict):
            return {name: self._unless_failed(score) for name, score in scores.items()}
        return self._unless_failed(scores)

    def _unless_failed(self, score: Any) -> Any:
        if not isinstance(score, str):
            return score
        warnings.warn(f"Scoring failed, and gives {self.error_score}: {score}", stacklevel=2)
        return self.error_score


def plain_score(scoring: Any, machine: Any) -> str | None:
    """Return the score's name, if it follows from this machine's decision values alone."""
    if is_classifier(machine):
        return "accuracy" if scoring is None or scoring == "accuracy" else None
    name = "r2" if scoring is None else scoring
    is_plain = isinstance(name, str) and name in FROM_SQUARED_ERROR
    return name if is_plain and is_regressor(machine) else None


def _last_step_of(estimator: Any) -> Any:
    return _last_step_of(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def fit_separately(
    search: SearchInput, cell: tuple[int, Any], fold: FoldRows, _: SharedKernel, budget: Budget
) -> dict[int, CellOutcome]:
    """The general way, for any estimator: fit a clone of it, and share nothing."""
    number, estimator = cell
    fitted, started, rows = clone(estimator), time.perf_counter(), fold.training
    try:
        X, y = search.features(fitted, rows, rows), search.part(search.y, rows)
        fitted.fit(X, *(() if y is None else (y,)), **search.part(search.fit_params, rows))
        fit_time, machine = time.perf_counter() - started, _last_step_of(fitted)
        if budget.is_spent:  # a solve may have been cut short
            return {}
        test = search.score(fitted, fold, fold.held)
        train = search.score(fitted, fold, rows) if search.scores_training else None
    except Exception as error:  # it is recorded, or raised, as `error_score` asks
        return {number: CellOutcome(error=error)}
    score_time = time.perf_counter() - started - fit_time
    outcome = CellOutcome(test, train, fit_time=fit_time, score_time=score_time)
    if isinstance(machine, BaseSVM) and hasattr(machine, "certificates_"):
        worst = max(certificate.worst for certificate in machine.certificates_)
        outcome = replace(outcome, certificate=worst, is_certified=not machine.fit_status_)
    return {number: outcome}


def fit_other_steps(
    search: SearchInput, pipeline: Pipeline, params: dict[str, Any], fold: FoldRows
) -> FoldRows:
    """Fit all but the last step of a pipeline. They see no held-out row until that is done."""
    others, training = clone(pipeline[:-1]), fold.training
    try:
        X, y = search.features(pipeline, training, training), search.part(search.y, training)
        X = others.fit_transform(X, y, **search.part(params, training))
        X_held = search.features(pipeline, fold.held, training)
        for _, step in others.steps:
            X_held = X_held if step in (None, "passthrough") else step.transform(X_held)
    except Exception as error:  # it is recorded, or raised, as `error_score` asks
        return replace(fold, error=error)
    return replace(fold, steps=others.steps, X_training=X, X_held=X_held)


def fit_and_score(
    search: SearchInput, paths: list[CostPath], fold: FoldRows, shared: SharedKernel, budget: Budget
) -> dict[int, CellOutcome]:
    """Return the outcome of each cell that was finished in time."""
    unit = _Unit(search, fold, shared, budget, sum(len(path.cells) for path in paths))
    outcomes: dict[int, CellOutcome] = {}
    for path in paths:
        try:
            if fold.error is not None:
                raise fold.error
            outcomes |= {} if budget.is_spent else dict(unit.along(path))
        except Exception as error:  # it is recorded, or raised, as `error_score` asks
            if len(path.cells) == 1:
                outcomes[path.cells[0].number] = CellOutcome(error=error)
                continue
            # One bad C must not take the others with it.
            singles = [CostPath(path.machine, [cell]) for cell in path.cells]
            outcomes |= fit_and_score(search, singles, fold, shared, budget)
    return outcomes


class _Unit:
    def __init__(
        self,
        search: SearchInput,
        fold: FoldRows,
        shared: SharedKernel,
        budget: Budget,
        n_cells: int,
    ) -> None:
        self.search, self.fold, self.shared, self.budget = search, fold, shared, budget
        self.n_cells = n_cells
        self.gram: Gram | None = None  # on the training rows, once it is stored
        self.stored: StoredRows | None = None

    def along(self, path: CostPath) -> Iterator[tuple[int, CellOutcome]]:
        started, machine = time.perf_counter(), _with_cost(path.machine, path.cells[0].C)
        given = self._stated(machine)
        is_plain = self._is_plain(machine)
        task = replace(given.task, keeps_reach=is_plain)
        trained: list[tuple[GridCell, Training]] = []
        for cell, found in zip(
            path.cells, machine._train_along(task, [cell.C for cell in path.cells]), strict=True
        ):
            if isinstance(found, Exception):
                yield cell.number, CellOutcome(error=found)
            elif any(pair.status is Status.TIME_LIMIT for pair in found.pairs):
                break
            else:
                trained.append((cell, found))
        if not trained:
            return
        fitted = time.perf_counter()
        scores = self._plain_scores(machine, given, trained) if is_plain else None
        scores = scores or [self._any_score(machine, given, *each) for each in trained]
        times = (fitted - started) / len(trained), (time.perf_counter() - fitted) / len(trained)
        for (cell, training), (test, train, ends) in zip(trained, scores, strict=True):
            worst = max(pair.certificate.worst for pair in training.pairs)
            is_certified = not any(pair.complaint for pair in training.pairs)
            yield (
                cell.number,
                CellOutcome(
                    test, train, ends, worst, is_certified, training.is_kernel_assumed, *times
                ),
            )

    def _stated(self, machine: BaseSVM) -> FitInput:
        """Return the fold's training rows, with their kernel matrix if that is worth storing."""
        search, fold = self.search, self.fold
        X = (
            fold.X_training
            if fold.steps
            else search.features(machine, fold.training, fold.training)
        )
        others = (search.fit_params.get(name) for name in BY_ROW)
        given = machine._checked(X, *(search.part(v, fold.training) for v in (search.y, *others)))
        data = given.task.data
        if data.features is not None:
            return given
        if self.gram is None and _has_one_kernel(machine) and not fold.steps:
            all_rows = partial(TrainingSet.from_input, search.X, data.kernel, None, copy=False)
            if whole := self.shared.matrix(all_rows, self.n_cells * search.n_folds):
                self.stored = StoredRows(whole, fold.training, fold.held)
                self.gram = SubsetGram(whole, fold.training)
        if self.gram is None and self.n_cells > 1:
            gram = with_kernel_cache(data, given.task.new_run(), data.n_rows, self.n_cells).gram
            self.gram = gram if gram.is_stored else None
        if self.gram is None:
            return given
        return given._replace(task=replace(given.task, data=data.with_gram(self.gram)))

    def _is_plain(self, machine: BaseSVM) -> bool:
        """Whether decision values are enough, without a fitted estimator for each cell."""
        is_usual = not getattr(machine, "break_ties", False) and not getattr(
            machine, "constraints", ()
        )
        return plain_score(self.search.scoring, machine) is not None and is_usual

    def _plain_scores(
        self, machine: BaseSVM, given: FitInput, trained: list[tuple[GridCell, Training]]
    ) -> list[tuple[Any, ...]] | None:
        search, fold = self.search, self.fold
        X = fold.X_held if fold.steps else search.features(machine, fold.held, fold.training)
        y = np.ravel(search.part(search.y, fold.held))
        weights = search.part(search.score_params.get("sample_weight"), fold.held)
        weights = None if weights is None else np.asarray(weights, float)
        trainings = [training for _, training in trained]
        found = held_out_values(given.task.data, trainings, machine._task_rows(X), self.stored)
        if (name := plain_score(search.scoring, machine)) == "accuracy":
            scores = [accuracies(trainings[0].model, each, y, weights) for each in found]
        else:
            y, score = y.astype(float), FROM_SQUARED_ERROR[str(name)]
            variance = float(np.average((y - np.average(y, weights=weights)) ** 2, weights=weights))
            if variance == 0 or np.ptp(y) == 0:  # scikit-learn has rules of its own for R² here
                return None
            scores = [
                [score(e, variance) for e in squared_errors(each, y, weights)] for each in found
            ]
        return [
            (value, self._any_score(machine, given, *each, held=False)[1], (low, high))
            for (value, low, high), each in zip(scores, trained, strict=True)
        ]

    def _any_score(
        self,
        machine: BaseSVM,
        given: FitInput,
        cell: GridCell,
        training: Training,
        held: bool = True,
    ) -> tuple[Any, ...]:
        """Return the scores of the fitted estimator that this training makes."""
        search, fold = self.search, self.fold
        if not held and not search.scores_training:
            return None, None
        fitted: Any = _with_cost(machine, cell.C)
        fitted._adopt(given._replace(task=given.task.with_cost(cell.C)), training)
        if search.last_step is not None:
            fitted = Pipeline([*fold.steps, (search.last_step, fitted)])
        on_training = search.score(fitted, fold, fold.training) if search.scores_training else None
        return search.score(fitted, fold, fold.held) if held else None, on_training, (np.nan,) * 2


def _with_cost(machine: BaseSVM, C: Any) -> BaseSVM:
    other: Any = copy.copy(machine)
    if hasattr(other, "C"):
        other.C = C
    if hasattr(other, "random_state"):  # every fit starts from the same state, as a clone does
        other.random_state = copy.deepcopy(other.random_state)
    return other


def _has_one_kernel(machine: Any) -> bool:
    """Return whether the kernel is built in and the same on every fold. gamma="scale" is not."""
    if not isinstance(machine.kernel, str):
        return bool(getattr(machine.kernel, "_always_valid", False))
    return "gamma" in parameters_of(machine.kernel) and machine.gamma != "scale"
