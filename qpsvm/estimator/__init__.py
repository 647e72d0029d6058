"""scikit-learn's interface over certified solves."""

from qpsvm.estimator.classifiers import SVC, NuSVC
from qpsvm.estimator.linear import LinearSVC, LinearSVR
from qpsvm.estimator.one_class import OneClassSVM
from qpsvm.estimator.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM"]
