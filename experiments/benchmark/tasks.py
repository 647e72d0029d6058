"""What the benchmark times. Each task runs in a worker process, and yields once a repeat."""

from __future__ import annotations

import ctypes
import gc
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np

import qpsvm
from qpsvm.kernels.names import named_kernel
from qpsvm.numerics.arrays import as_features, dense
from qpsvm.numerics.compilation import compile_from_now_on
from qpsvm.numerics.compile_clock import working_time
from qpsvm.problems.machines.by_name import named_problem

LEAST_SECONDS = 1.5  # quick work is repeated this long, so that one burst of noise cannot decide
REPEATS, MOST_SECONDS = 3, 4  # slower work is repeated three times, or for this long
LIBRARIES = {"qpsvm": "qpsvm", "scikit-learn": "sklearn.svm", "intelex": "sklearnex.svm"}
_MACHINES = {"SVC": "svc", "SVR": "svr", "NuSVC": "nu-svc", "NuSVR": "nu-svr"}
_WARM_UP_ROWS = 1500


def repeated(work: Callable[[], Any], judge: Callable[[Any], Any]) -> Iterator[Any]:
    """Yield None when ready, then the seconds of each run, then the judgement of the last."""
    warnings.simplefilter("ignore")
    compile_from_now_on()
    gc.collect()
    with suppress(AttributeError, OSError):  # glibc keeps freed memory, which would hide growth
        ctypes.CDLL(None).malloc_trim(0)
    yield None
    spent = 0.0
    for done in count(1):
        result, start = None, working_time()
        result = work()
        spent += (seconds := working_time() - start)
        yield seconds
        if spent > (LEAST_SECONDS if done >= REPEATS else MOST_SECONDS):
            break
    yield "judging"
    yield judge(result)


def fit(library: str, name: str, settings: dict[str, Any], X: Any, y: Any) -> Iterator[Any]:
    """Fit one library's estimator."""
    warnings.simplefilter("ignore")
    kind, options = getattr(import_module(LIBRARIES[library]), name), dict(settings)
    if name == "LinearSVC":
        options = {"C": settings["C"], "loss": "hinge", "max_iter": settings.get("max_iter", 1000)}
    else:
        options.pop("max_iter", None)  # it is for LinearSVC alone
        options["cache_size"] = 2000
    if library == "intelex" and "C" in options:  # it has no hard margin
        options["C"] = min(options["C"], 1e10)
    if settings.get("kernel") == "precomputed":
        X = qpsvm.RBF(options.pop("gamma"))(X)
    else:  # a small fit loads the library's compiled code
        rows = np.argsort(y, kind="stable")[:: len(y) // _WARM_UP_ROWS + 1]  # of every class
        easy = {"C": 1.0} if library != "qpsvm" and "C" in options else {}
        kind(**options | easy).fit(X[rows], y[rows])

    def judge(fitted: Any) -> float:
        if library == "qpsvm":
            return max(certificate.worst for certificate in fitted.certificates_)
        return _gap_of_peer(fitted, name, settings, X, y)

    yield from repeated(lambda: kind(**options).fit(X, y), judge)


def _gap_of_peer(fitted: Any, name: str, settings: dict[str, Any], X: Any, y: Any) -> float:
    """Return the gap that a peer's answer really has, or NaN where it solves several problems."""
    is_classifier = name.endswith("SVC")
    if name == "LinearSVC" or (is_classifier and len(np.unique(y)) > 2):
        return math.nan
    numbers = {key: settings.get(key) for key in ("gamma", "coef0", "degree")}
    kernel = named_kernel(settings.get("kernel", "rbf"), as_features(X), **numbers)
    keywords = {key: settings[key] for key in ("C", "nu", "epsilon") if key in settings}
    problem = named_problem(_MACHINES.get(name, "one-class"), X, y, kernel=kernel, **keywords)
    coef, b = np.zeros(len(y)), float(np.ravel(fitted.intercept_)[0])
    coef[fitted.support_] = dense(fitted.dual_coef_)[0]
    if name == "NuSVC":  # LIBSVM has divided by ρ
        rho = settings["nu"] * len(y) / abs(coef).sum()
        coef, b = rho * coef, rho * b
    return qpsvm.certify(problem, abs(coef) if is_classifier else coef, b, tol=1e-6).gap


def solve(X: Any, y: Any, options: dict[str, Any], solver: str = "auto") -> Iterator[Any]:
    qpsvm.solve(qpsvm.Problem(*qpsvm.load_data("moons")), solver)  # imports what the solver needs
    yield from repeated(
        lambda: qpsvm.solve(qpsvm.Problem(X, y, **options), solver),
        lambda solution: solution.certificate.worst,
    )


def textbook(X: Any, y: Any, options: dict[str, Any], solver: str) -> Iterator[Any]:
    """The script that people write: the primal for a linear kernel, and otherwise the dual."""
    import cvxpy as cp
    from sklearn.metrics.pairwise import rbf_kernel

    problem, C = qpsvm.Problem(X, y, **options), options["C"]
    signs = problem.y

    def primal() -> Any:
        w, b, slack = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
        margins = cp.multiply(signs, X @ w + b) >= 1 - slack
        objective = cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(slack))
        cp.Problem(objective, [margins, slack >= 0]).solve(solver)
        return margins.dual_value, b.value, w.value

    def dual() -> Any:
        Q = rbf_kernel(X, gamma=options["kernel"].gamma) * np.outer(signs, signs)
        alpha = cp.Variable(len(y))
        balance = signs @ alpha == 0
        objective = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2)
        cp.Problem(objective, [balance, alpha >= 0, alpha <= C]).solve(solver)
        return alpha.value, balance.dual_value, None

    yield from repeated(
        primal if options["kernel"] == qpsvm.Linear() else dual,
        lambda point: qpsvm.certify(problem, point[0], point[1], w=point[2]).gap,
    )


def plain(prepare: Callable[[], Callable[[], Any]], judge: Callable[[Any], Any]) -> Iterator[Any]:
    yield from repeated(prepare(), judge)
