"""SVR and NuSVR."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import RegressorMixin

from qpsvm.estimator.base import with_main_parameters_first
from qpsvm.estimator.kernel_base import KernelSVM


@dataclass(kw_only=True, eq=False, repr=False)
class KernelRegressor(RegressorMixin, KernelSVM):
    """Regression with a kernel, which is one certified problem."""

    C: float = 1.0


@with_main_parameters_first
@dataclass(kw_only=True, eq=False, repr=False)
class SVR(KernelRegressor):
    """`sklearn.svm.SVR` with a certificate: a `RegressionProblem`. It adds what `SVC` adds.

    `squared`, `huber` and `quantile` choose the loss, and `C=inf` is the hard tube.
    `l1_ratio` and `constraints` are as in `SVC`.

    >>> svr = SVR(kernel="linear", C=10, epsilon=0.5).fit([[0.0], [1.0]], [0.0, 2.0])
    >>> svr.predict([[2.0]]).round(6).tolist()
    [2.5]
    """

    _machine = "svr"

    epsilon: float = 0.1
    squared: bool = False
    huber: float = 0.0
    quantile: float = 0.5
    l1_ratio: float = 0.0
    constraints: Any = ()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, attributes: Any = None) -> Self:
        """Solve and certify. `attributes` has an entry for each row, for `constraints` to use."""
        return self._fit(X, y, sample_weight, attributes)


@with_main_parameters_first
@dataclass(kw_only=True, eq=False, repr=False)
class NuSVR(KernelRegressor):
    """`sklearn.svm.NuSVR` with a certificate: a `NuRegressionProblem`. It adds what `SVC` adds.

    >>> svr = NuSVR(kernel="linear", C=10).fit([[0.0], [1.0]], [0.0, 2.0])
    >>> svr.predict([[2.0]]).round(6).tolist()
    [4.0]
    """

    _machine = "nu-svr"

    nu: float = 0.5
