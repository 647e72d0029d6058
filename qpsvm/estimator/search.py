"""scikit-learn's grid search, with the work that its fits have in common done once."""

from __future__ import annotations

import math
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from joblib.parallel import ThreadingBackend, get_active_backend
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.validation import has_fit_parameter

from qpsvm.errors import NotCertifiedWarning
from qpsvm.estimator.base import BaseSVM
from qpsvm.estimator.scoring import (
    BY_ROW,
    CellOutcome,
    CostPath,
    FoldRows,
    GridCell,
    SearchInput,
    fit_and_score,
    fit_other_steps,
    fit_separately,
    plain_score,
)
from qpsvm.fit.folds import cross_validate
from qpsvm.fit.outcomes import edges, rivals
from qpsvm.numerics.arrays import positive
from qpsvm.numerics.threads import TINY_ROWS
from qpsvm.pickling import Pickled
from qpsvm.problems.general.statements import ValueConstraint
from qpsvm.reporting.progress import counting_bar
from qpsvm.results.summary import ASSUMED_NOTE

_KERNEL_PARAMETERS = ("", "kernel", "gamma", "degree", "coef0")  # "" is the last step itself
_UNFINISHED = "time_limit"


class GridSearchCV(Pickled, model_selection.GridSearchCV):
    """`sklearn.model_selection.GridSearchCV`, with every fit certified, and much of it shared.

    It shares work among the fits of a qpsvm estimator, alone or at the end of a `Pipeline`, and
    with `n_jobs=None` it then uses a thread for each core. Any other estimator, and any subclass,
    is fitted separately for each cell and fold. A search with callbacks, or with a `_run_search` of
    its own, is left to scikit-learn, and takes no limits.

    Args:
        time_limit: Seconds, not counting the refit. The cells that are not finished score NaN.
            Another library's fit is never interrupted, but none is begun after the limit.
        memory_limit: Bytes for our kernel matrices, in all threads; by default half the machine's.
        progress: Show a progress bar on stderr.

    Attributes:
        cv_results_: scikit-learn's, with each cell's `worst_certificate` and `status`. For
            accuracy, R² and squared error, the exact optima's mean score is proven to lie between
            `lowest_test_score` and `highest_test_score`.
        tied_: The other cells, by index, that the exact optima may score as high as the best. If it
            is empty, the winner is proven. It is None for other scores.
        edges_: The parameters whose best value is the smallest or the largest of three or more.

    >>> import qpsvm
    >>> X, y = qpsvm.load_data("iris")
    >>> search = GridSearchCV(qpsvm.SVC(), {"C": [0.03, 1, 10]}).fit(X, y)
    >>> search.best_params_, search.tied_, search.edges_
    ({'C': 10}, [], ['C'])
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: Any = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
        time_limit: float | None = None,
        memory_limit: float | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(
            estimator, param_grid, scoring=scoring, n_jobs=n_jobs, refit=refit, cv=cv,
            verbose=verbose, pre_dispatch=pre_dispatch, error_score=error_score,
            return_train_score=return_train_score,
        )  # fmt: skip
        self.time_limit, self.memory_limit, self.progress = time_limit, memory_limit, progress

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every cell on every fold, and refit the best. `params` may hold `groups`."""
        self._validate_params()
        limits = {name: getattr(self, name) for name in ("time_limit", "memory_limit")}
        seconds, memory = (
            v if v is None else positive(v, k, infinite=True) for k, v in limits.items()
        )
        deadline = time.time() + (seconds or math.inf)
        cells = list(model_selection.ParameterGrid(self.param_grid))
        if not cells:
            raise ValueError("param_grid has no cells")
        estimators = [clone(self.estimator).set_params(**clone(cell, safe=False)) for cell in cells]
        for estimator in estimators:
            _refuse_untransformed_points(estimator)
        if _has_callbacks(self) or type(self)._run_search is not GridSearchCV._run_search:
            if given := [name for name, limit in limits.items() if limit is not None]:
                raise ValueError(
                    "a search with callbacks or its own _run_search is run by scikit-learn, "
                    f"which has no {given[0]}: leave out one or the other"
                )
            super().fit(X, y, **params)
            self._judge_winner()
            return self

        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(params)
        splitter = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        every = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
        splits = splitter.split(X, y, **routed.splitter.split)
        folds = [FoldRows(every[training], every[held]) for training, held in splits]
        if not folds:
            raise ValueError("cv gives no splits")
        scorer, metric = self._get_scorers()
        search = SearchInput(
            X, y, routed.estimator.fit, routed.scorer.score, scorer, self.scoring, self._last_step,
            self.return_train_score, len(folds), self.error_score,
        )  # fmt: skip
        table = [[CellOutcome(error=TimeoutError())] * len(folds) for _ in cells]
        found = self._outcomes(search, cells, estimators, folds, deadline, memory)
        n_fits = len(cells) * len(folds)
        if self.verbose > 0:
            candidates = f"each of {len(cells)} candidates"
            print(f"Fitting {len(folds)} folds for {candidates}, totalling {n_fits} fits")
        with closing(found), counting_bar(n_fits, "fits", self.progress) as count:
            for cell, fold, outcome in found:
                if outcome.error is not None and self.error_score == "raise":
                    raise outcome.error
                table[cell][fold] = outcome
                count()
                if self.verbose > 1:
                    print(_fit_line(cells[cell], f"{fold + 1}/{len(folds)}", outcome, self.verbose))
        self.n_splits_, self.scorer_ = len(folds), getattr(scorer, "_scorers", scorer)
        self._keep_results(cells, table, estimators)
        self._choose_and_refit(metric, X, y, routed.estimator.fit)
        return self

    @property
    def _last_step(self) -> str | None:
        return self.estimator.steps[-1][0] if type(self.estimator) is Pipeline else None

    def _can_share_work(self, estimator: Any, fit_params: dict[str, Any]) -> bool:
        """Only our own classes are known to do just what the shortcuts do in their place."""
        last, prefix = self._last_step, f"{self._last_step}__" if self._last_step else ""
        machine = estimator[-1] if last else estimator
        is_ours = isinstance(machine, BaseSVM) and type(machine).__module__.startswith("qpsvm.")
        own = [name for name in fit_params if name.startswith(prefix) or "__" not in name]
        if not is_ours or _has_callbacks(estimator):
            return False
        return set(own) <= {prefix + name for name in BY_ROW if has_fit_parameter(machine, name)}

    def _outcomes(
        self, search: SearchInput, cells: list[dict[str, Any]], estimators: list[Any],
        folds: list[FoldRows], deadline: float, memory: float | None,
    ) -> Any:  # fmt: skip
        """Yield the numbers of a cell and a fold, and the outcome, as each is finished."""
        sharing = {
            number: cell
            for number, cell in enumerate(cells)
            if self._can_share_work(estimators[number], search.fit_params)
        }
        prefix = f"{self._last_step}__" if self._last_step else ""
        others = {k: v for k, v in search.fit_params.items() if not k.startswith(prefix)}
        own = {k.removeprefix(prefix): v for k, v in search.fit_params.items() if k not in others}
        work = partial(fit_and_score, replace(search, fit_params=own))
        # On tiny problems the time goes to Python, where threads only wait for each other.
        is_in_threads = isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend)
        n_jobs = 1 if is_in_threads and len(folds[0].training) <= TINY_ROWS else self.n_jobs

        def loops() -> Iterator[Any]:
            for first, groups in _grouped(sharing, estimators, self._last_step):
                prepare = None
                if self._last_step and len(estimators[first]) > 1:
                    prepare = partial(fit_other_steps, search, estimators[first], others)
                yield cross_validate(work, groups, folds, prepare, n_jobs, deadline, memory)
            if rest := [each for each in enumerate(estimators) if each[0] not in sharing]:
                alone = partial(fit_separately, search)
                yield cross_validate(alone, rest, folds, None, self.n_jobs, deadline, memory, False)

        for units in loops():
            with closing(units):
                for _, fold, outcomes in units:
                    yield from ((cell, fold, outcome) for cell, outcome in outcomes.items())

    def _keep_results(
        self, cells: list[dict[str, Any]], table: list[list[CellOutcome]], estimators: list[Any]
    ) -> None:
        outcomes = [outcome for row in table for outcome in row]
        statuses = [_status(row) for row in table]
        _report(outcomes, statuses, self.error_score)
        several = [o.test_scores for o in outcomes if isinstance(o.test_scores, dict)]
        self.multimetric_ = bool(several)

        def as_scikit_learn(outcome: CellOutcome) -> dict[str, Any]:
            missing = np.nan if isinstance(outcome.error, TimeoutError) else self.error_score
            scores = {"test_scores": outcome.test_scores, "train_scores": outcome.train_scores}
            for name, score in scores.items():
                scores[name] = score = missing if outcome.error else score
                if several and not isinstance(score, dict):
                    scores[name] = dict.fromkeys(several[0], score)
            return scores | {"fit_time": outcome.fit_time, "score_time": outcome.score_time}

        with warnings.catch_warnings():
            if any(outcome.error for outcome in outcomes):  # `_report` has said why
                warnings.filterwarnings("ignore", "One or more of the", UserWarning)
            results = self._format_results(
                cells, self.n_splits_, list(map(as_scikit_learn, outcomes))
            )
        results["status"] = np.array(statuses)
        if set(statuses) & {"optimal", "inaccurate"}:
            certificates = [[outcome.certificate for outcome in row] for row in table]
            results["worst_certificate"] = np.max(certificates, axis=1)
        machines = (e for e in estimators if self._can_share_work(e, {}))
        if any(plain_score(self.scoring, machine) for machine in machines):
            ranges = np.mean([[outcome.score_range for outcome in row] for row in table], axis=1)
            results["lowest_test_score"], results["highest_test_score"] = ranges.T
        self.cv_results_ = results

    def _choose_and_refit(self, metric: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        results = self.cv_results_
        if callable(self.scoring) and self.multimetric_:
            names = [
                key.removeprefix("rank_test_") for key in results if key.startswith("rank_test_")
            ]
            self._check_refit_for_multimetric(names)
            metric = self.refit
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
            self.best_params_ = results["params"][self.best_index_]
        self._judge_winner()
        if self.refit:
            self.best_estimator_ = clone(self.estimator).set_params(
                **clone(self.best_params_, safe=False)
            )
            started = time.time()
            self.best_estimator_.fit(X, *(() if y is None else (y,)), **fit_params)
            self.refit_time_ = time.time() - started
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_

    def _judge_winner(self) -> None:
        if self.refit or not self.multimetric_:
            self.tied_ = rivals(self.cv_results_, self.best_index_)
            self.edges_ = edges(self.cv_results_["params"], self.best_index_)


def _refuse_untransformed_points(estimator: Any) -> None:
    """A pipeline transforms the rows that reach its last step, but not that step's constraints."""
    for pipeline in (part for part in _parts_of(estimator) if isinstance(part, Pipeline)):
        *earlier, last = (step for _, step in pipeline.steps)
        transforming = [step for step in earlier if hasattr(step, "transform")]
        given = [getattr(part, "constraints", ()) for part in _parts_of(last)]
        fixed = [c for each in given for c in (each if isinstance(each, list | tuple) else [each])]
        if not (transforming and any(isinstance(c, ValueConstraint) for c in fixed)):
            continue
        raise ValueError(
            f"the points of a fixed ValueConstraint would skip {type(transforming[0]).__name__}, "
            "and so bound f in the wrong places. Build it from each fit's own rows, with a "
            "function: constraints=lambda X, y, attributes: [ValueConstraint(X, ...)]"
        )


def _parts_of(estimator: Any) -> list[Any]:
    """Return the estimator, and all that it wraps at any depth."""
    return [estimator, *getattr(estimator, "get_params", dict)().values()]


def _has_callbacks(estimator: Any) -> bool:
    """scikit-learn has no public way to ask this."""
    return any("callbacks" in name and name.startswith("_") for name in vars(estimator))


def _fit_line(cell: dict[str, Any], fold: str, outcome: CellOutcome, verbose: int) -> str:
    """Return the line that scikit-learn's search prints for a fit."""
    words = ", ".join(f"{name}={value}" for name, value in sorted(cell.items())) + ";"
    scores = np.nan if outcome.error else outcome.test_scores
    if verbose > 2 and isinstance(scores, dict):
        words += "".join(f" {name}: (test={scores[name]:.3f})" for name in sorted(scores))
    elif verbose > 2:
        words += f", score={scores:.3f}"
    start = f"[CV {fold}] END " if verbose > 2 else "[CV] END "
    end = f"{words} total time= {outcome.fit_time + outcome.score_time:5.1f}s"
    return start + end.rjust(80 - len(start), ".")


def _grouped(
    cells: dict[int, dict[str, Any]], estimators: list[Any], last: str | None
) -> Iterator[tuple[int, list[list[CostPath]]]]:
    """For each setting of the other steps, yield one of its cells, and its paths by kernel."""
    tree: Any = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for number, cell in cells.items():
        of_steps, of_kernel, of_path = [], [], []
        for name, value in sorted(cell.items()):
            step, _, own = name.partition("__") if last else (None, None, name)
            # A grid hands out the same objects again and again, so identity tells equal values.
            # The type counts too, since 1 often means a count where 1.0 means a share.
            key = name, type(value), value if isinstance(value, Real | str) else id(value)
            if step != last:
                of_steps.append(key)
            elif own.partition("__")[0] in _KERNEL_PARAMETERS:
                of_kernel.append(key)
            elif own != "C" or not (isinstance(value, Real) and float(value) > 0):
                of_path.append(key)
        tree[tuple(of_steps)][tuple(of_kernel)][tuple(of_path)].append(number)

    def path(numbers: list[int]) -> CostPath:
        machines = [estimators[k][-1] if last else estimators[k] for k in numbers]
        along = [
            GridCell(k, getattr(machine, "C", None))
            for k, machine in zip(numbers, machines, strict=True)
        ]
        is_ordered = all(isinstance(cell.C, Real) for cell in along)
        return CostPath(
            machines[0], sorted(along, key=lambda cell: cell.C) if is_ordered else along
        )

    for kernels in tree.values():
        groups = [list(map(path, paths.values())) for paths in kernels.values()]
        yield groups[0][0].cells[0].number, groups


def _status(folds: list[CellOutcome]) -> str:
    errors = [outcome.error for outcome in folds if outcome.error is not None]
    if errors:
        return _UNFINISHED if all(isinstance(e, TimeoutError) for e in errors) else "no_model"
    if any(np.isnan(outcome.certificate) for outcome in folds):
        return "no_certificate"
    return "optimal" if all(outcome.is_certified for outcome in folds) else "inaccurate"


def _report(outcomes: list[CellOutcome], statuses: list[str], error_score: Any) -> None:
    """Warn of cells that have no certified score, and raise if no cell has a score."""
    counts, total = Counter(statuses), len(statuses)
    errors = [o.error for o in outcomes if o.error and not isinstance(o.error, TimeoutError)]
    if counts[_UNFINISHED] and counts[_UNFINISHED] + counts["no_model"] == total:
        raise TimeoutError("time_limit ran out before any cell was finished on every fold")
    if len(errors) == len(outcomes):
        raise ValueError(f"all {len(outcomes)} fits failed. The first: {errors[0]}") from errors[0]
    if errors:
        message = f"{len(errors)} of {len(outcomes)} fits have no model, and score {error_score}"
        warnings.warn(f"{message}. The first: {errors[0]}", FitFailedWarning, stacklevel=4)
    if counts["inaccurate"]:
        message = f"{counts['inaccurate']} of {total} cells are not certified on every fold"
        warnings.warn(f'{message}; see cv_results_["status"]', NotCertifiedWarning, stacklevel=4)
    if any(outcome.is_kernel_assumed for outcome in outcomes):
        warnings.warn(ASSUMED_NOTE, stacklevel=4)
    if counts[_UNFINISHED]:
        message = f"time_limit left {counts[_UNFINISHED]} of {total} cells unfinished"
        warnings.warn(f"{message}; the best is chosen among the others", stacklevel=4)
