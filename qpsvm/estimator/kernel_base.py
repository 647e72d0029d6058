"""What the five estimators with a kernel share: its parameters, and the support vectors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from qpsvm.estimator.base import BaseSVM
from qpsvm.estimator.fitted import WeightsOfSparseFit
from qpsvm.fit.trainer import Trainer, TrainingTask
from qpsvm.fit.training import Training
from qpsvm.kernels.definitions import Linear, Precomputed, as_kernel
from qpsvm.kernels.points import Points
from qpsvm.numerics.arrays import Features, Matrix, summed_by
from qpsvm.problems.machines.by_name import task_of
from qpsvm.problems.tasks import ONE_CLASS
from qpsvm.results.model import coefficient_table


@dataclass(kw_only=True, eq=False, repr=False)
class KernelSVM(BaseSVM):
    """An estimator with the parameters and attributes of those that scikit-learn has on LIBSVM."""

    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    cache_size: float = 200

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        tags.input_tags.sparse = not self._is_precomputed
        return tags

    @property
    def _is_precomputed(self) -> bool:
        return self.kernel in ("precomputed", Precomputed())

    def _training_data(self, X: Any, y: Any) -> tuple[Features, Any]:
        """Return X and y, checked. One-class has no y."""
        has_targets = task_of(self._machine) is not ONE_CLASS
        if not isinstance(self.kernel, str) and as_kernel(self.kernel)._takes_as_they_are(X):
            for name in ("n_features_in_", "feature_names_in_"):  # an earlier fit may have set them
                self.__dict__.pop(name, None)
            points = Points.of(X)
            y = column_or_1d(y, warn=True) if has_targets else None
            check_consistent_length(points.items, y)
            return points, y
        # A precomputed matrix keeps its type, which says how much rounding to forgive.
        dtype = [np.float64, np.float32] if self._is_precomputed else np.float64
        # Training looks for NaN too, and one scan of an n × n matrix is enough.
        checks = {
            "accept_sparse": "csr",
            "dtype": dtype,
            "ensure_all_finite": not self._is_precomputed,
        }
        if has_targets:
            X, y = validate_data(self, X, y, **checks)
        else:
            X, y = validate_data(self, X, **checks), None
        if self._is_precomputed and X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed kernel must be square, not {X.shape}")
        return X, y

    def _new_rows(self, X: Any) -> Any:
        return X if isinstance(self._training.model.vectors, Points) else super()._new_rows(X)

    def _trainer(self) -> Trainer:
        kernel = self.kernel if isinstance(self.kernel, str) else as_kernel(self.kernel)
        numbers = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        return replace(super()._trainer(), kernel=kernel, kernel_numbers=numbers)

    def _adopt(self, X: Features, task: TrainingTask, training: Training) -> None:
        """Set the support vectors and their coefficients too, in scikit-learn's layout."""
        super()._adopt(X, task, training)
        model, support = training.model, training.support
        functions, counts = training.pairs.functions, np.array([len(support)])
        self.n_iter_: Any = int(training.pairs.records["iterations"][0])
        if is_classifier(self):
            owners = np.searchsorted(model.classes, task.y)
            counts = np.bincount(owners[support], minlength=len(model.classes))
            self.n_iter_ = training.pairs.records["iterations"].copy()
        if len(functions) == 1 or model.one_vs_rest:
            table = np.array([summed_by(f.rows, f.coef, X.shape[0]) for f in functions])
        else:
            table = coefficient_table(replace(model, functions=functions), owners)
        self.shape_fit_ = X.shape[:1] if isinstance(X, Points) else X.shape
        has_features = not (self._is_precomputed or isinstance(X, Points))
        dual_coef = self._sign * table[:, support]
        vectors: Features = X[support] if has_features else np.empty((0, 0))
        if sparse.issparse(vectors):
            vectors.sum_duplicates()  # SciPy would otherwise try to, once the values are locked
        self._show(
            support_=support.astype(np.int32),
            support_vectors_=vectors,
            n_support_=counts.astype(np.int32),
            dual_coef_=type(X)(dual_coef) if sparse.issparse(X) else dual_coef,
            intercept_=self._sign * functions.b,
        )

    @property
    def _sign(self) -> float:
        """With more than two classes, scikit-learn makes a pair's first class the positive one."""
        model = self._training.model
        return -1.0 if len(model.classes) > 2 and not model.one_vs_rest else 1.0

    @property
    def coef_(self) -> Matrix:
        """The weights w, a row for each entry of `intercept_`. Linear kernel only."""
        check_is_fitted(self)
        model = self._training.model
        if not isinstance(model.kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._weights_by_function(self._sign)
        return weights.view(WeightsOfSparseFit) if sparse.issparse(self.dual_coef_) else weights
