"""Many certified fits over C, ν, ε and kernels, each starting from the one before."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.errors import NotCertifiedWarning, NotSeparableError, TrivialSolutionError
from qpsvm.fit.folds import Budget, SharedKernel, cross_validate
from qpsvm.fit.leave_one_out import is_leave_one_out, solve_subset
from qpsvm.kernels.definitions import Kernel, as_kernel
from qpsvm.kernels.gram import SubsetGram
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Vector, as_vector, positive
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.problems.parameters import NuTooLargeError, checked
from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS, REGRESSION
from qpsvm.results.solution import Solution
from qpsvm.results.summary import ASSUMED_NOTE
from qpsvm.solvers.budget import run_together
from qpsvm.solvers.kernel_cache import with_kernel_cache
from qpsvm.solvers.request import Solver
from qpsvm.solvers.run import Run, new_run

# The statuses of settings that have no model: no hard margin, w = 0, and ν beyond the classes.
NOT_SEPARABLE, TRIVIAL, NU_TOO_LARGE = "not_separable", "trivial", "nu_too_large"
_TIE = 1e-12  # mean errors that differ by a smaller share differ only by the rounding of the mean


@dataclass(frozen=True, eq=False)
class Sweep:
    """What `sweep` returns. `plot.sweep_curves` and `plot.sweep_map` draw it.

    Attributes:
        best: The winner's parameters, `kernel` and held-out `error`; None without held-out rows.
    """

    _frame: pd.DataFrame
    best: dict[str, Any] | None
    _parameters: tuple[str, ...] = ()  # those of C, nu and epsilon that the machine is given

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each kernel, setting of the parameters, and split."""
        return self._frame.copy()

    def __repr__(self) -> str:
        best = [f"best: {self.best}"] if self.best else []
        return "\n".join([repr(self._frame), *best, *self._notes()])

    def _repr_html_(self) -> str:
        return self._frame._repr_html_() + "".join(f"<p>{note}</p>" for note in self._notes())

    def _notes(self) -> list[str]:
        return [ASSUMED_NOTE] if self._frame.attrs["kernel_assumed"] else []


def sweep(
    problem: BaseProblem,
    *,
    C: Any = None,
    nu: Any = None,
    epsilon: Any = None,
    gamma: Any = None,
    kernels: Sequence[Any] | None = None,
    cv: Any = None,
    groups: Any = None,
    test: tuple[Any, Any] | None = None,
    solver: Solver = "auto",
    tol: float = 1e-8,
    huber: Any = None,
    pinball: Any = None,
    l1_ratio: Any = None,
) -> Sweep:
    """Solve for every C, ν and ε, with every `gamma` of the problem's kernel or each of `kernels`.

    Args:
        problem: Any machine. Whatever is not swept keeps the problem's value.
        C, nu, epsilon, huber, pinball, l1_ratio: A value or a list, for those that the machine has.
        gamma: Values for the problem's kernel, if it has a gamma. Or else:
        kernels: A list of kernels.
        cv: A number of folds, "loo" to leave out each row in turn, or a scikit-learn splitter.
            Leaving out a row that is no support vector takes no solve, unless the machine has a ν.
        groups: Handed to the splitter.
        test: Held-out rows (X, y), in place of `cv`.
        solver, tol: As in `solve`.

    Returns:
        A `Sweep`. An error is the share of rows misclassified, or in regression the mean squared
        error. With a `quantile` q it is the mean of q·|r| above f and (1 - q)·|r| below, in squares
        for an expectile. The best has the least mean held-out error; ties go to the smallest C, and
        then to the largest of the other parameters.

    One-class reports the share of rows outside its region. That is no error, since a region that
    holds everything would win. It has a best only if `test` labels its rows, +1 for inside and -1
    for outside; without labels, give `test=(X, None)`.

    A setting with no model is a row with the status "not_separable", "trivial" or "nu_too_large".

    >>> import qpsvm
    >>> problem = qpsvm.Problem([[0], [1], [2], [5], [6], [7]], [0, 0, 0, 1, 1, 1])
    >>> sweep(problem, C=[0.001, 1, 10], cv="loo").best
    {'C': 1.0, 'kernel': Linear(), 'error': 0.0}
    """
    problem = as_problem(problem)
    grid = _grid(
        problem,
        {
            "C": C,
            "nu": nu,
            "epsilon": epsilon,
            "huber": huber,
            "pinball": pinball,
            "l1_ratio": l1_ratio,
        },
    )
    settings = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    candidates = _kernels(problem.kernel, gamma, kernels)
    splits = _splits(problem, cv, groups, test)
    if not settings or not candidates:
        raise ValueError(f"sweep needs at least one {', one '.join(grid)} and one kernel")
    labels = None if problem.task is ONE_CLASS else problem.labels
    if "nu" in grid:  # its own ν may be too large for the classes of a fold
        problem = problem.replace(nu=UNIT_ROUNDOFF)

    def solve_whole(kernel: Kernel, start_run: Any) -> list[Solution | str]:
        whole = problem if kernel == problem.kernel else problem.replace(kernel=kernel)
        return list(along_path(whole, settings, solver, start_run))

    # With ν, the dual's totals change with every row that is left out, and so does α.
    wholes = None
    if "nu" not in grid and problem.general is None and is_leave_one_out(splits, len(problem.y)):
        wholes = run_together(solve_whole, candidates, len(problem.y), lambda: new_run(tol))

    def chain(
        number: int, split: int, shared: SharedKernel, budget: Budget
    ) -> list[dict[str, Any]]:
        kernel, (training, held), held_out = candidates[number], splits[split], test
        part = problem.subset(training)
        part = part if kernel == problem.kernel else part.replace(kernel=kernel)
        if gram := shared.matrix(
            lambda: problem.data.changed(kernel=kernel), len(settings) * len(splits)
        ):
            part = part.with_gram(SubsetGram(gram, training))
        elif len(settings) > 1:
            data = with_kernel_cache(part.data, budget.limited(Run()), len(training), len(settings))
            part = part.with_gram(data.gram)

        def start_run() -> Run:
            return budget.limited(new_run(tol))

        if held is not None:
            truth = None if labels is None else labels[held]
            held_out = problem.data.rows_for(held, training), truth
        names = {"kernel": kernel, "gamma": getattr(kernel, "gamma", np.nan), "split": split}
        if wholes is None:
            outcomes = along_path(part, settings, solver, start_run)
        else:
            outcomes = _from_wholes(part, training, settings, wholes[number], solver, start_run)
        return [
            {"candidate": number, **names, **setting} | _figures(outcome, held_out)
            for setting, outcome in zip(settings, outcomes, strict=True)
        ]

    chains = sorted(cross_validate(chain, range(len(candidates)), range(len(splits))))
    fits = [row for _, _, rows in chains for row in rows]
    assumed = [row.pop("kernel_check", None) == ASSUMED for row in fits]
    frame = pd.DataFrame(fits).sort_values(["candidate", *grid, "split"], ignore_index=True)
    if failed := int((~frame.status.isin(["optimal", NOT_SEPARABLE, TRIVIAL, NU_TOO_LARGE])).sum()):
        message = f"{failed} of {len(frame)} fits are not certified; see the status column"
        warnings.warn(message, NotCertifiedWarning, stacklevel=2)
    table = frame.drop(columns="candidate")
    table.attrs["kernel_assumed"] = any(assumed)
    return Sweep(table, _best(frame, list(grid), candidates), tuple(grid))


def along_path(
    problem: BaseProblem,
    settings: Sequence[dict[str, float]],
    solver: Solver = "auto",
    start_run: Any = Run,
) -> Iterator[Solution | str]:
    """Yield the solution for each setting of valid parameters, or the status that says why none."""
    earlier = None
    for setting in settings:
        try:
            changed = problem.replace(**setting)
        except NuTooLargeError:
            yield NU_TOO_LARGE
            continue
        try:
            earlier = execute(changed, solver, start_run(), warm_start=earlier)
            yield earlier
        except NotSeparableError:
            yield NOT_SEPARABLE
        except TrivialSolutionError:
            yield TRIVIAL


def _from_wholes(
    part: BaseProblem,
    rows: Indices,
    settings: Sequence[dict[str, float]],
    wholes: Sequence[Solution | str],
    solver: Solver,
    start_run: Any,
) -> Iterator[Solution | str]:
    """Like `along_path` for the problem on `rows`, given each setting's outcome on all rows."""
    for setting, whole in zip(settings, wholes, strict=True):
        if isinstance(whole, Solution):
            yield solve_subset(whole, part.replace(**setting), rows, solver, start_run())
        else:  # fewer rows may be separable
            yield from along_path(part, [setting], solver, start_run)


def _grid(problem: BaseProblem, given: dict[str, Any]) -> dict[str, list[float]]:
    """Return the checked values of each parameter that the machine has, in the order to solve."""
    grid = {}
    for name, values in given.items():
        if values is not None and name not in problem.parameter_names:
            own = " and ".join(key for key in given if key in problem.parameters)
            raise ValueError(f"{problem.machine} has no {name} to sweep; it has {own or 'none'}")
        if values is not None or name in problem.parameters:
            values = np.ravel(problem.parameters[name] if values is None else values)
            grid[name] = sorted({checked(name, value) for value in values}, reverse=name != "C")
    return grid


def _kernels(own: Any, gamma: Any, kernels: Sequence[Any] | None) -> list[Kernel]:
    if gamma is None:
        return [own] if kernels is None else [as_kernel(kernel) for kernel in kernels]
    if kernels is not None or not hasattr(own, "gamma"):
        raise ValueError(
            "gamma needs a problem whose kernel has one, such as RBF, and no `kernels`"
        )
    return [replace(own, gamma=positive(value, "gamma")) for value in np.ravel(gamma).tolist()]


def _splits(problem: BaseProblem, cv: Any, groups: Any, test: Any) -> list[tuple[Indices, Any]]:
    if cv is None:
        return [(np.arange(len(problem.y)), None)]
    if test is not None:
        raise ValueError("give cv or test, not both")
    from sklearn.model_selection import LeaveOneOut, check_cv

    every = np.arange(len(problem.y))
    cv = LeaveOneOut() if isinstance(cv, str) and cv == "loo" else cv
    splitter = check_cv(cv, problem.y, classifier=problem.task is CLASSIFICATION)
    splits = splitter.split(problem.X, problem.y, groups)
    return [(every[training], every[held]) for training, held in splits]


def _figures(outcome: Solution | str, held_out: tuple[Any, Any] | None) -> dict[str, Any]:
    if isinstance(outcome, str):
        return {"status": outcome}
    problem, f = outcome.problem, outcome.assessment.decision
    row: dict[str, Any] = {"status": outcome.status.value, "objective": outcome.objective}
    row |= {"gap": outcome.certificate.gap, "kernel_check": outcome.certificate.kernel_check}
    if problem.task is not REGRESSION:
        row["margin"] = outcome.margin
    if outcome.rho is not None:
        row["rho"] = outcome.rho
    if problem.declaration.has_offset("epsilon"):
        row["epsilon"] = outcome.epsilon
    row["support"] = len(outcome.support)
    if problem.declaration.l1_ratio and outcome.w is not None:
        row["nonzero"] = int(np.count_nonzero(outcome.w))
    if problem.task is REGRESSION:
        row["train_error"] = _regression_error(problem, problem.y - f)
    elif problem.task is CLASSIFICATION:
        row["train_error"] = float(np.mean((f >= 0) != (problem.y > 0)))
    else:
        row["train_outside"] = float(np.mean(f < 0))
    return row if held_out is None else row | _held_out_figures(outcome, *held_out)


def _regression_error(problem: BaseProblem, residuals: Vector) -> float:
    """Return the mean squared error. A machine that aims off centre has its own loss instead."""
    terms = problem.declaration.terms
    above, below = (sum(term.cost for term in terms if term.side == side) for side in (-1, 1))
    if above == below:
        return float(np.mean(residuals**2))
    sizes = abs(residuals) ** (2 if problem.squared else 1)
    return float(np.mean(np.where(residuals > 0, above, below) * sizes) / (above + below))


def _held_out_figures(solution: Solution, X: Any, y: Any) -> dict[str, float]:
    problem, predicted = solution.problem, solution.predict(X)
    if problem.task is REGRESSION:
        targets = as_vector(y, "the test set's y", len(predicted))
        return {"test_error": _regression_error(problem, targets - predicted)}
    figures, classes, names = {}, problem.labels, "the problem's two classes"
    if problem.task is ONE_CLASS:
        figures["test_outside"] = float(np.mean(predicted < 0))
        classes, names = np.array([-1, 1]), "+1 for inside and -1 for outside"
        if y is None:
            return figures
    truth = np.ravel(y)
    if truth.shape != predicted.shape or not np.isin(truth, classes).all():
        raise ValueError(f"the test set needs one label a row, from {names}")
    return figures | {"test_error": float(np.mean(predicted != truth))}


def _best(frame: pd.DataFrame, names: list[str], candidates: list[Kernel]) -> dict[str, Any] | None:
    """Return the setting with the least mean error, of those that have a model on every split."""
    if "test_error" not in frame:
        return None
    keys = [*names, "candidate"]
    means = frame.groupby(keys).test_error.agg(lambda errors: errors.mean(skipna=False)).dropna()
    if means.empty:
        return None
    tied = means[means <= means.min() * (1 + _TIE)].reset_index()
    winner = tied.sort_values(keys, ascending=[key in ("C", "candidate") for key in keys]).iloc[0]
    return {name: float(winner[name]) for name in names} | {
        "kernel": candidates[int(winner.candidate)],
        "error": float(winner.test_error),
    }
