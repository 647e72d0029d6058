"""OneClassSVM."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import OutlierMixin

from qpsvm.estimator.base import with_main_parameters_first
from qpsvm.estimator.kernel_base import KernelSVM
from qpsvm.fit.trainer import TrainingTask
from qpsvm.fit.training import Training
from qpsvm.numerics.arrays import Features, Vector


@with_main_parameters_first
@dataclass(kw_only=True, eq=False, repr=False)
class OneClassSVM(OutlierMixin, KernelSVM):
    """`sklearn.svm.OneClassSVM` with a certificate: a `OneClassProblem`. It adds what `SVC` adds.

    Attributes:
        offset_: ρ, which `decision_function` subtracts from `score_samples`.

    >>> OneClassSVM(gamma=0.1).fit([[0.0], [1.0]]).predict([[0.5], [9.0]]).tolist()
    [1, -1]
    """

    _machine = "one-class"

    nu: float = 0.5

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve and certify the problem, and warn if the certificate does not pass. y is unused."""
        return self._fit(X, None, sample_weight)

    def _adopt(self, X: Features, task: TrainingTask, training: Training) -> None:
        super()._adopt(X, task, training)
        self._show(offset_=-self.intercept_)

    def decision_function(self, X: Any) -> Vector:
        """Return w·φ(x) - ρ, which is negative for an outlier."""
        return self._evaluate(X, "decision_function")

    def score_samples(self, X: Any) -> Vector:
        """Return w·φ(x)."""
        return self.decision_function(X) + self.offset_
