"""scikit-learn's grid search, with the work that its fits have in common done once."""

from __future__ import annotations

import math
import time
import warnings
from contextlib import closing
from functools import partial
from inspect import signature
from numbers import Real
from operator import attrgetter
from typing import Any, Self

import numpy as np
import sklearn
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing

from qpsvm.estimator.scoring import SINGLE, Scoring
from qpsvm.estimator.shared_search import SharedSearch, has_attachments
from qpsvm.fit.folds import Fold, Limits
from qpsvm.fit.outcomes import Outcome, Outcomes, edges, ranks
from qpsvm.numerics.arrays import positive
from qpsvm.pickling import Pickled
from qpsvm.problems.general.statements import ValueConstraint

# Since version 1.7, scikit-learn's search hands `sample_weight` to its scorer too.
_WEIGHS_SCORES = not sklearn.__version__.startswith("1.6.")
_EXACT_DIGITS = 17  # scikit-learn lets the rounding of a mean break a tie


class GridSearchCV(Pickled, model_selection.GridSearchCV):
    """`sklearn.model_selection.GridSearchCV`, with every fit certified, and much of it shared.

    It shares work among the fits of a qpsvm estimator, alone or at the end of a `Pipeline`, and
    with `n_jobs=None` it then uses a thread for each core. Any other estimator, and any subclass,
    is fitted separately for each cell and fold. A search with callbacks, or a subclass of this
    one, is left to scikit-learn, and takes no limits.

    Args:
        time_limit: Seconds, not counting the refit. The cells that are not finished score NaN.
            Another library's fit is never interrupted, but none is begun after the limit.
        memory_limit: Bytes for our kernel matrices, in all threads; by default half the machine's.
        progress: Show a progress bar on stderr.

    Attributes:
        cv_results_: scikit-learn's, with each cell's `worst_certificate` and `status`. For
            plain or balanced accuracy, R² and squared error, the exact optima's mean score is
            proven to lie between `lowest_test_score` and `highest_test_score`.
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
        limits = {name: getattr(self, name) for name in ("time_limit", "memory_limit")}
        seconds, memory = (
            v if v is None else positive(v, k, infinite=True) for k, v in limits.items()
        )
        cells = list(model_selection.ParameterGrid(self.param_grid))
        if not cells:
            raise ValueError("param_grid has no cells")
        estimators = [clone(self.estimator).set_params(**clone(cell, safe=False)) for cell in cells]
        for estimator in estimators:
            _refuse_untransformed_points(estimator)
        if not self._is_plain():
            if given := [name for name, limit in limits.items() if limit is not None]:
                raise ValueError(
                    "a search with callbacks, or a subclass, is run by scikit-learn, which has no "
                    f"{given[0]}: leave out one or the other"
                )
            super().fit(X, y, **params)
            self._judge_winner(None)
            return self

        shared = Limits(time.time() + (seconds or math.inf), memory, self.n_jobs)
        X, y = indexable(X, y)
        scoring, folds = self._scoring_and_folds(X, y, params)
        last_step = self.estimator.steps[-1][0] if type(self.estimator) is Pipeline else None
        search = SharedSearch(scoring, self.scoring, dict(enumerate(estimators)), last_step)
        found = self._printing(search.run(cells, folds, shared), cells, len(folds))
        may_fail = () if self.error_score == "raise" else Exception
        outcomes = Outcomes.of(found, len(cells), len(folds), may_fail, self.progress)
        outcomes.check(self.error_score)
        self.cv_results_ = self._results(cells, outcomes)
        self.n_splits_ = len(folds)
        self.multimetric_ = f"rank_test_{SINGLE}" not in self.cv_results_
        self._choose_and_refit(scoring)
        self._judge_winner(outcomes)
        return self

    def _is_plain(self) -> bool:
        """Whether our `fit` does all that scikit-learn's would, which also refuses bad values."""
        is_valid = isinstance(self.error_score, Real) or self.error_score == "raise"
        is_valid &= isinstance(self.refit, bool | str) or callable(self.refit)
        return is_valid and type(self) is GridSearchCV and not has_attachments(self)

    def _scoring_and_folds(
        self, X: Any, y: Any, params: dict[str, Any]
    ) -> tuple[Scoring, list[Fold]]:
        """Hand each of the parameters of `fit` to the estimator, the scorer or the splitter."""
        check = partial(check_scoring, self.estimator, raise_exc=self.error_score == "raise")
        self.scorer_ = scorer = check(self.scoring)
        if isinstance(self.scoring, dict | list | tuple | set):
            named = self.scoring if isinstance(self.scoring, dict) else {k: k for k in self.scoring}
            self.scorer_ = {name: check(each) for name, each in named.items()}
            self._check_refit_among(list(named))
        elif hasattr(scorer, "get_metadata_routing"):
            scorer = check({SINGLE: scorer})  # in this form it drops weights that it cannot take
        if sklearn.get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            params = routed.estimator.fit
            for_scorer = routed.scorer.score
            for_splitter = routed.splitter.split
        else:
            for_splitter, for_scorer = {"groups": params.pop("groups", None)}, {}
            takes_weights = (
                scorer is not self.scoring or "sample_weight" in signature(scorer).parameters
            )
            if _WEIGHS_SCORES and takes_weights and params.get("sample_weight") is not None:
                for_scorer["sample_weight"] = params["sample_weight"]
        splitter = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        every = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
        folds = [Fold(every[a], every[b]) for a, b in splitter.split(X, y, **for_splitter)]
        if not folds:
            raise ValueError("cv gives no splits")
        how = scorer, self.return_train_score, self.error_score
        return Scoring(X, y, params, for_scorer, *how), folds

    def _check_refit_among(self, names: list[str]) -> None:
        if self.refit is not False and not callable(self.refit) and self.refit not in names:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be False, a function, or one "
                f"of {names}, not {self.refit!r}"
            )

    def _printing(self, found: Any, cells: list[dict[str, Any]], n_folds: int) -> Any:
        """Pass on the outcomes, and print the lines that scikit-learn's search would."""
        if self.verbose > 0:
            candidates = f"each of {len(cells)} candidates"
            print(
                f"Fitting {n_folds} folds for {candidates}, totalling {len(cells) * n_folds} fits"
            )
        with closing(found):
            for cell, fold, outcome in found:
                yield cell, fold, outcome
                if self.verbose > 1:
                    print(_fit_line(cells[cell], f"{fold + 1}/{n_folds}", outcome, self.verbose))

    def _results(self, cells: list[dict[str, Any]], outcomes: Outcomes) -> dict[str, Any]:
        """Return scikit-learn's `cv_results_`, with our further columns."""
        results: dict[str, Any] = {}
        for name in ("fit_time", "score_time"):
            seconds = outcomes.each(attrgetter(name))
            results |= {f"mean_{name}": seconds.mean(axis=1), f"std_{name}": seconds.std(axis=1)}
        for name in dict.fromkeys(name for cell in cells for name in cell):
            results[f"param_{name}"] = _column_of(name, cells)
        results["params"] = cells

        def score(name: str, outcome: Outcome) -> float:
            if isinstance(outcome.error, TimeoutError):
                return np.nan
            scores: Any = {} if outcome.error else outcome.scored.score
            return scores.get(name, self.error_score)

        scored = (o.scored.score for row in outcomes.table for o in row if o.error is None)
        has_model = outcomes.each(lambda outcome: outcome.error is None) > 0
        for name in max(scored, key=len):  # a function that fails has no names for its scores
            scores = outcomes.each(partial(score, name))
            results |= {f"split{fold}_{name}": column for fold, column in enumerate(scores.T)}
            results |= {f"mean_{name}": scores.mean(axis=1), f"std_{name}": scores.std(axis=1)}
            if not np.isfinite(scores[has_model]).all():
                warnings.warn(f"Some of the scores in {name} are non-finite", stacklevel=3)
            if name.startswith("test_"):
                results[f"rank_{name}"] = ranks(scores.mean(axis=1), _EXACT_DIGITS).astype(np.int32)
        results["status"] = outcomes.statuses
        if not np.isnan(outcomes.worst_certificates).all():
            results["worst_certificate"] = outcomes.worst_certificates
        if outcomes.ranges is not None:
            results["lowest_test_score"], results["highest_test_score"] = outcomes.ranges.T
        return results

    def _choose_and_refit(self, scoring: Scoring) -> None:
        results, metric = self.cv_results_, self.refit if self.multimetric_ else SINGLE
        if self.multimetric_:
            ranked = (key for key in results if key.startswith("rank_"))
            self._check_refit_among([key.removeprefix("rank_test_") for key in ranked])
        if callable(self.refit):
            self.best_index_ = range(len(results["params"]))[self.refit(results)]
        elif metric:
            self.best_index_ = results[f"rank_test_{metric}"].argmin()
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        if metric:
            self.best_params_ = results["params"][self.best_index_]
        if self.refit:
            best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
            started, y = time.time(), () if scoring.y is None else (scoring.y,)
            best.fit(scoring.X, *y, **scoring.fit_params)
            self.best_estimator_, self.refit_time_ = best, time.time() - started
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_

    def _judge_winner(self, outcomes: Outcomes | None) -> None:
        if self.refit or not self.multimetric_:
            self.tied_ = outcomes and outcomes.rivals(self.best_index_)
            self.edges_ = edges(self.cv_results_["params"], self.best_index_)


def _column_of(name: str, cells: list[dict[str, Any]]) -> np.ma.MaskedArray:
    """Return each cell's value of a parameter, masked in the cells that lack it."""
    values = {number: cell[name] for number, cell in enumerate(cells) if name in cell}
    are_numbers = all(isinstance(value, Real) for value in values.values())
    dtype = np.array([*values.values()]).dtype if are_numbers else object
    column = np.ma.masked_all(len(cells), dtype)
    for number, value in values.items():
        column[number] = value
    return column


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


def _fit_line(cell: dict[str, Any], fold: str, outcome: Outcome, verbose: int) -> str:
    """Return the line that scikit-learn's search prints for a fit."""
    words = ", ".join(f"{name}={value}" for name, value in sorted(cell.items())) + ";"
    scores = {f"test_{SINGLE}": np.nan} if outcome.error else outcome.scored.score
    tests = {name[5:]: score for name, score in sorted(scores.items()) if name.startswith("test_")}
    if verbose > 2 and SINGLE in tests:
        words += f", score={tests[SINGLE]:.3f}"
    elif verbose > 2:
        words += "".join(f" {name}: (test={score:.3f})" for name, score in tests.items())
    start = f"[CV {fold}] END " if verbose > 2 else "[CV] END "
    end = f"{words} total time= {outcome.fit_time + outcome.score_time:5.1f}s"
    return start + end.rjust(80 - len(start), ".")
