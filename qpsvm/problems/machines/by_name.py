"""The machines by name, for the command line, specs, model files and the estimators."""

from __future__ import annotations

from typing import Any

from qpsvm.problems.base import BaseProblem
from qpsvm.problems.machines.classification import Problem
from qpsvm.problems.machines.nu_classification import NuProblem
from qpsvm.problems.machines.one_class import OneClassProblem
from qpsvm.problems.machines.regression import NuRegressionProblem, RegressionProblem

MACHINES: dict[str, Any] = {
    kind.machine: kind
    for kind in (Problem, RegressionProblem, NuProblem, NuRegressionProblem, OneClassProblem)
}
CLASSIFIERS = ("svc", "nu-svc")
REGRESSORS = ("svr", "nu-svr")


def named_problem(machine: str, X: Any, y: Any, **keywords: Any) -> BaseProblem:
    """Return the problem of the machine with that name. The one-class machine ignores y."""
    if machine not in MACHINES:
        raise ValueError(f"unknown machine {machine!r}: choose from {', '.join(MACHINES)}")
    if machine == OneClassProblem.machine:
        return OneClassProblem(X, **keywords)
    return MACHINES[machine](X, y, **keywords)
