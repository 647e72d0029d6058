"""The machines by name, for the command line, specs, model files and the estimators."""

from __future__ import annotations

from typing import Any

from qpsvm.problems.base import BaseProblem
from qpsvm.problems.machines.classification import Problem
from qpsvm.problems.machines.nu_classification import NuProblem
from qpsvm.problems.machines.nu_regression import NuRegressionProblem
from qpsvm.problems.machines.one_class import OneClassProblem
from qpsvm.problems.machines.regression import RegressionProblem
from qpsvm.problems.tasks import ONE_CLASS, Task

MACHINES: dict[str, Any] = {
    kind.machine: kind
    for kind in (Problem, RegressionProblem, NuProblem, NuRegressionProblem, OneClassProblem)
}


def task_of(machine: str) -> Task:
    if machine not in MACHINES:
        raise ValueError(f"unknown machine {machine!r}: choose from {', '.join(MACHINES)}")
    return MACHINES[machine].task


def plain_machine(task: Task) -> str:
    """Return the first machine for a task. Its files serve for any other."""
    return next(name for name, kind in MACHINES.items() if kind.task is task)


def named_problem(machine: str, X: Any, y: Any, **keywords: Any) -> BaseProblem:
    """Return the problem of the machine with that name. The one-class machine ignores y."""
    data = (X,) if task_of(machine) is ONE_CLASS else (X, y)
    return MACHINES[machine](*data, **keywords)
