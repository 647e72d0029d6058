"""Support vector machines as quadratic programs: a solver proposes, the certificate decides."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qpsvm import released  # noqa: F401  (lets the pickles of earlier releases load)

__version__ = "0.4.0"

if TYPE_CHECKING:
    from qpsvm import experiment, plot, theory
    from qpsvm.certificate.gap import Certificate
    from qpsvm.errors import (
        IndefiniteKernelError,
        InfeasibleError,
        NotCertifiedWarning,
        NotSeparableError,
        QPSVMError,
        SolverFailedError,
        TooLargeError,
        TrivialSolutionError,
    )
    from qpsvm.estimator import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
    from qpsvm.estimator.search import GridSearchCV
    from qpsvm.formulation.formulate import formulate
    from qpsvm.io.models.model_file import load, save
    from qpsvm.io.read import load_data
    from qpsvm.kernels.definitions import (
        RBF,
        FeatureMap,
        Function,
        Laplacian,
        Linear,
        Polynomial,
        Precomputed,
        Sigmoid,
    )
    from qpsvm.pipeline import solve
    from qpsvm.problems.general.statements import Terms, ValueConstraint, WeightConstraint
    from qpsvm.problems.machines.classification import Problem
    from qpsvm.problems.machines.custom import CustomProblem
    from qpsvm.problems.machines.nu_classification import NuProblem
    from qpsvm.problems.machines.nu_regression import NuRegressionProblem
    from qpsvm.problems.machines.one_class import OneClassProblem
    from qpsvm.problems.machines.regression import RegressionProblem
    from qpsvm.selection.path import solution_path
    from qpsvm.selection.sweep import sweep
    from qpsvm.solution.solution import Solution, Status
    from qpsvm.studies.compare import compare
    from qpsvm.teaching.exact.solution import solve_exact
    from qpsvm.teaching.explain import explain
    from qpsvm.teaching.marking.certify import certify
    from qpsvm.teaching.trace import trace

__all__ = [
    "RBF",
    "SVC",
    "SVR",
    "Certificate",
    "CustomProblem",
    "FeatureMap",
    "Function",
    "GridSearchCV",
    "IndefiniteKernelError",
    "InfeasibleError",
    "Laplacian",
    "Linear",
    "LinearSVC",
    "LinearSVR",
    "NotCertifiedWarning",
    "NotSeparableError",
    "NuProblem",
    "NuRegressionProblem",
    "NuSVC",
    "NuSVR",
    "OneClassProblem",
    "OneClassSVM",
    "Polynomial",
    "Precomputed",
    "Problem",
    "QPSVMError",
    "RegressionProblem",
    "Sigmoid",
    "Solution",
    "SolverFailedError",
    "Status",
    "Terms",
    "TooLargeError",
    "TrivialSolutionError",
    "ValueConstraint",
    "WeightConstraint",
    "certify",
    "compare",
    "experiment",
    "explain",
    "formulate",
    "load",
    "load_data",
    "plot",
    "save",
    "solution_path",
    "solve",
    "solve_exact",
    "sweep",
    "theory",
    "trace",
]  # fmt: skip

# Each name is imported on first use, so that `import qpsvm` and `qpsvm --help` cost nothing.
_MODULES = ("experiment", "plot", "theory")
_HOMES = {
    "certificate.gap": "Certificate",
    "errors": "IndefiniteKernelError NotCertifiedWarning NotSeparableError QPSVMError "
    "InfeasibleError SolverFailedError TooLargeError TrivialSolutionError",
    "estimator": "SVC SVR LinearSVC LinearSVR NuSVC NuSVR OneClassSVM",
    "estimator.search": "GridSearchCV",
    "io.models.model_file": "load save",
    "io.read": "load_data",
    "kernels.definitions": "FeatureMap Function Laplacian Linear Polynomial Precomputed RBF "
    "Sigmoid",
    "pipeline": "solve",
    "teaching.marking.certify": "certify",
    "problems.general.statements": "Terms ValueConstraint WeightConstraint",
    "problems.machines.classification": "Problem",
    "problems.machines.custom": "CustomProblem",
    "problems.machines.nu_classification": "NuProblem",
    "problems.machines.one_class": "OneClassProblem",
    "problems.machines.regression": "RegressionProblem",
    "problems.machines.nu_regression": "NuRegressionProblem",
    "solution.solution": "Solution Status",
    "studies.compare": "compare",
    "teaching.exact.solution": "solve_exact",
    "teaching.explain": "explain",
    "formulation.formulate": "formulate",
    "selection.path": "solution_path",
    "selection.sweep": "sweep",
    "teaching.trace": "trace",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # so that a type checker still catches a misspelt name

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return import_module(f"qpsvm.{name}")
        for home, names in _HOMES.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(f"qpsvm.{home}"), name))
        raise AttributeError(f"module 'qpsvm' has no attribute {name!r}")
