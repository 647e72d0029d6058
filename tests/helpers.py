"""Problems and data that several test files use."""

import json
import os
import shutil
import tracemalloc
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import qpsvm
from qpsvm.kernels.names import named_kernel
from qpsvm.problems.machines.by_name import named_problem

HERE = Path(__file__).parent
CASES = {case["name"]: case for case in json.loads((HERE / "cases/cases.json").read_text())}
BACKENDS = [name for name in ("osqp", "ecos", "scs", "clarabel") if find_spec(name)]
SOLVERS = [("auto", "auto"), ("smo", "dual")] + [
    (name, form) for name in ("interior-point", *BACKENDS) for form in ("primal", "dual")
]
every_solver = pytest.mark.parametrize(("solver", "form"), SOLVERS)
may_be_uncertified = pytest.mark.filterwarnings("ignore::qpsvm.errors.NotCertifiedWarning")


def case_problem(name):
    table = np.genfromtxt(HERE / f"cases/{name}.csv", delimiter=",", names=True)
    X = np.column_stack([table[c] for c in table.dtype.names if c.startswith("x")])
    numbers = dict(CASES[name]["parameters"])
    C, kernel = float(numbers.pop("C")), named_kernel(numbers.pop("kernel"), X, **numbers)
    weights = table["weight"] if "weight" in table.dtype.names else None
    return qpsvm.Problem(X, table["y"], C=C, kernel=kernel, sample_weight=weights)


def blobs(n=60, d=3, seed=0, apart=0.6):
    rng, y = np.random.default_rng(seed), np.resize([1, -1], n)
    return rng.normal(size=(n, d)) + apart * y[:, None], y


def four_points(**options):
    """The optimum is α = (1/2, 1/2, 1, 0), w = (1, -1), b = -1."""
    return qpsvm.Problem(*qpsvm.load_data("four-points"), **{"C": np.inf} | options)


def public(name):
    folder = os.environ.get("QPSVM_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"{name} is not in QPSVM_DATA")
    return Path(folder, name)


def program(name):
    """Return the path of LIBSVM's or LIBLINEAR's own program. CI installs them."""
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    return shutil.which(name)


MACHINES = {
    "svc": ("svc", {"C": 2}),
    "squared": ("svc", {"C": 2, "squared": True}),
    "no intercept": ("svc", {"C": 2, "intercept": False}),
    "squared, no intercept": ("svc", {"C": 2, "squared": True, "intercept": False}),
    "hard, no intercept": ("svc", {"C": np.inf, "intercept": False}),
    "svr": ("svr", {"C": 2, "epsilon": 0.2}),
    "squared svr": ("svr", {"C": 2, "epsilon": 0.2, "squared": True}),
    "svr, no intercept": ("svr", {"C": 2, "epsilon": 0.2, "intercept": False}),
    "nu-svc": ("nu-svc", {"nu": 0.7}),
    "nu-svr": ("nu-svr", {"C": 2, "nu": 0.4}),
    "one-class": ("one-class", {"nu": 0.3}),
    "huber": ("svc", {"C": 2, "huber": 0.5}),
    "pinball": ("svc", {"C": 2, "pinball": 0.25}),
    "quantile svr": ("svr", {"C": 2, "epsilon": 0.2, "quantile": 0.75, "huber": 0.25}),
    "hard svr": ("svr", {"C": np.inf, "epsilon": 0.55}),
}
every_machine = pytest.mark.parametrize("name", MACHINES)


def machine(name, n=30, d=3, **options):
    """Return a well-posed problem for one of MACHINES."""
    kind, parameters = MACHINES[name]
    X, y = blobs(n, d, apart=2 if "hard," in name else 0.6)
    if "svr" in kind:
        y = 3 + np.sin(X[:, 0]) + np.random.default_rng(1).normal(size=n) / 2
    if name == "hard svr":  # a line fits within 0.5
        y = 3 + X[:, 0] + np.random.default_rng(1).uniform(-0.5, 0.5, n)
    return named_problem(kind, X + 2 * (kind == "one-class"), y, **parameters | options)


def case_table(name):
    """Return the features and the last column of a file in `cases`."""
    table = np.loadtxt(HERE / f"cases/{name}.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def peak_bytes(task):
    tracemalloc.start()
    try:
        task()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
