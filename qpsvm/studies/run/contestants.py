"""The contestants that are not ours, each as a solver function. This runs in the worker."""

from __future__ import annotations

import importlib
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qpsvm.kernels.definitions import RBF, Linear, Polynomial, Precomputed, Sigmoid
from qpsvm.kernels.names import describe
from qpsvm.numerics.arrays import compact
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.parameters import NEUTRAL
from qpsvm.results.answer import Answer
from qpsvm.results.as_answer import as_answer
from qpsvm.solvers.run import Run
from qpsvm.solvers.textbook.attempt import TEXTBOOK, why_unfit
from qpsvm.studies.run.programs import COMMAND, why_not_written

# The last two are scikit-learn's copies of those libraries. "svc" is whichever suits the problem.
BASELINES = ("svc", "libsvm", "liblinear")
MAY_BE_LIBLINEAR = ("svc", "liblinear")
_LIBSVM_ESTIMATORS = {
    "svc": "SVC", "svr": "SVR", "nu-svc": "NuSVC", "nu-svr": "NuSVR", "one-class": "OneClassSVM",
}  # fmt: skip
_LIBSVM_KERNELS = (Linear, Polynomial, RBF, Sigmoid, Precomputed)
_LIBLINEAR_ESTIMATORS = {"svc": ("LinearSVC", "hinge"), "svr": ("LinearSVR", "epsilon_insensitive")}
# LIBLINEAR's default of 1,000 passes would stop it early. Like LIBSVM, it gets only a time limit.
NO_ITERATION_LIMIT = 2**31 - 1


def why_unsupported(solver: Any, problem: BaseProblem) -> str | None:
    """Return why this solver does not solve exactly this problem, or None if it does."""
    if solver == COMMAND:
        return why_not_written(problem)
    if solver in TEXTBOOK:
        return why_unfit(solver, problem)
    if problem.declaration.l1_ratio and solver in ("smo", "coordinate"):
        return "an ℓ1 penalty needs auto, interior-point or a CVXPY backend"
    if problem.declaration.is_general and solver in BASELINES:
        return "scikit-learn's contestants take no constraints, ℓ1 penalty or custom terms"
    if solver == "coordinate" and problem.data.features is None:
        return "coordinate ascent needs explicit features, not a kernel"
    if solver == "libsvm" and (problem.squared or not problem.intercept):
        return "LIBSVM always has an intercept, and has no squared loss"
    if solver == "liblinear" and problem.intercept:
        return "LIBLINEAR penalises the intercept, so it solves only problems with none"
    return _why_no_estimator(problem) if solver in BASELINES else None


def _why_no_estimator(problem: BaseProblem) -> str | None:
    """Return why no estimator of scikit-learn solves exactly this problem, or None if one does."""
    if problem.machine not in _LIBSVM_ESTIMATORS:
        lacking = f"the machine {problem.machine}"
    elif others := problem.parameters.keys() & NEUTRAL.keys():
        lacking = f"the {min(others)} loss"
    elif problem.hard and not problem.dual.loss.is_hard_margin:
        lacking = "a hard tube"
    elif problem.intercept and not problem.squared:
        return None
    elif problem.intercept:  # LinearSVC and LinearSVR penalise b, which is another problem
        lacking = "a squared loss with an unpenalised intercept"
    elif problem.data.features is None:
        lacking = "a kernel with no intercept"
    elif problem.hard:
        lacking = "a hard margin with no intercept"
    else:
        return None
    return f"scikit-learn has no estimator for {lacking}"


def estimator_for(problem: BaseProblem, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return scikit-learn's estimator and all that it is given. An unknown option is a ValueError.

    The problem must be one that `why_unsupported` has nothing against.
    """
    from sklearn import svm

    # LIBSVM always has an intercept. LIBLINEAR can do without, but gives w and no α.
    name, parameters = (_libsvm if problem.intercept else _liblinear)(problem)
    return getattr(svm, name)(**parameters).set_params(**options), parameters | options


def solve_by_scikit_learn(problem: BaseProblem, run: Run) -> Answer:
    """The run's tolerance is the estimator's `tol`."""
    options: dict[str, Any] = {"tol": run.tol}
    options |= {} if problem.intercept else {"random_state": run.seed}
    options |= run.options | ({} if run.max_iter is None else {"max_iter": run.max_iter})
    estimator, given = estimator_for(problem, options)
    run.record_options(given)
    own = problem.writable_copy()
    X = own.X if problem.intercept else own.data.features
    X = X if isinstance(problem.kernel, Precomputed) else compact(X)
    with run.phase("solver"), warnings.catch_warnings(action="ignore"):  # the status says the same
        estimator.fit(X, own.labels, own.sample_weight)
    run.iterations = int(np.max(estimator.n_iter_))
    status = "iteration_limit" if 0 < estimator.max_iter <= run.iterations else "optimal"
    given_by_it = (estimator,) if problem.intercept else (None, 0.0, np.ravel(estimator.coef_))
    with run.phase("certificate"):
        return replace(as_answer(problem, *given_by_it), status=status)


def _libsvm(problem: BaseProblem) -> tuple[str, dict[str, Any]]:
    """Return the name and the parameters of the estimator for a machine with an intercept."""
    parameters = {k: v for k, v in problem.parameters.items() if k in ("C", "nu", "epsilon")}
    if type(problem.kernel) in _LIBSVM_KERNELS:
        parameters |= describe(problem.kernel)
        parameters["kernel"] = parameters.pop("name")
    else:
        parameters["kernel"] = problem.kernel  # as a function
    return _LIBSVM_ESTIMATORS[problem.machine], parameters


def _liblinear(problem: BaseProblem) -> tuple[str, dict[str, Any]]:
    """Return the same for a linear machine with no intercept."""
    name, loss = _LIBLINEAR_ESTIMATORS[problem.machine]
    parameters = {k: v for k, v in problem.parameters.items() if k in ("C", "epsilon")}
    parameters["loss"] = f"squared_{loss}" if problem.squared else loss
    return name, parameters | {"fit_intercept": False, "max_iter": NO_ITERATION_LIMIT}


@contextmanager
def users_function(
    name: str, sources: dict[str, str], files: dict[str, bytes]
) -> Iterator[Callable[..., Any]]:
    """Import a function from the text that was hashed, which a remote worker has no file of.

    `files` are named from the module's folder. Those inside it are copied too.
    """
    # Windows cannot delete a library that has been loaded.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for place, content in files.items():
            if (copy := Path(folder, place).resolve()).is_relative_to(Path(folder).resolve()):
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
                copy.chmod(0o700)  # it may be a program
        for module, text in sources.items():
            Path(folder, module + ".py").write_text(text, encoding="utf-8")
        shadowed = {module: sys.modules.pop(module) for module in sources if module in sys.modules}
        sys.path.insert(0, folder)
        try:
            yield getattr(importlib.import_module(next(iter(sources))), name.rpartition(":")[2])
        finally:
            sys.path.remove(folder)
            for module in sources:
                sys.modules.pop(module, None)
            sys.modules.update(shadowed)
