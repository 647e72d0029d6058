"""Many certified fits over C, ν, ε and kernels, with the margin and support vectors of each."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from qpsvm.errors import NotCertifiedWarning, NotSeparableError, TrivialSolutionError
from qpsvm.fit.folds import Fold
from qpsvm.fit.outcomes import Outcome, Scored, ranks
from qpsvm.fit.search import Cell, FittedPath, Search
from qpsvm.fit.trainer import Trainer
from qpsvm.kernels.definitions import Kernel, Precomputed, as_kernel
from qpsvm.kernels.mercer import ASSUMED
from qpsvm.numerics.arrays import (
    Vector,
    as_vector,
    in_column_order,
    positive,
)
from qpsvm.pipeline import execute
from qpsvm.problems.base import BaseProblem, as_problem
from qpsvm.problems.parameters import NuTooLargeError, checked
from qpsvm.problems.tasks import CLASSIFICATION, ONE_CLASS, REGRESSION
from qpsvm.problems.training_set import input_rows
from qpsvm.results.answer import Answer
from qpsvm.results.solution import Solution
from qpsvm.results.status import Status
from qpsvm.results.summary import ASSUMED_NOTE
from qpsvm.solvers.request import Solver
from qpsvm.solvers.run import new_run

# The statuses of settings that have no model: no hard margin, w = 0, and ν beyond the classes.
NOT_SEPARABLE, TRIVIAL, NU_TOO_LARGE = "not_separable", "trivial", "nu_too_large"
_REFUSALS = {
    NotSeparableError: NOT_SEPARABLE,
    TrivialSolutionError: TRIVIAL,
    NuTooLargeError: NU_TOO_LARGE,
}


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
    losses = {"huber": huber, "pinball": pinball, "l1_ratio": l1_ratio}
    grid = _grid(problem, {"C": C, "nu": nu, "epsilon": epsilon} | losses)
    folds, candidates = _folds(problem, cv, groups, test), _kernels(problem.kernel, gamma, kernels)
    # Of settings that are tied the first wins, so they are in the order of preference.
    settings = [
        dict(zip([*grid, "kernel"], values, strict=True))
        for values in product(*grid.values(), candidates)
    ]
    if not settings:
        raise ValueError(f"sweep needs at least one {', one '.join(grid)} and one kernel")
    cells = _cells(problem, settings, solver=solver, tol=tol)

    def figures(solution: Solution, fold: Fold) -> dict[str, Any]:
        if cv is None:
            held_out = test and (in_column_order(test[0], problem.feature_names), test[1])
            return _figures(solution, held_out)
        X = input_rows(problem.X, fold.held, fold.training, isinstance(problem.kernel, Precomputed))
        truth = None if problem.task is ONE_CLASS else problem.labels[fold.held]
        return _figures(solution, (X, truth))

    # With ν, the dual's totals change with every row that is left out, and so does α.
    leaves_one_out = len(folds) > 1 and all(len(f.training) == len(problem.y) - 1 for f in folds)
    if leaves_one_out and "nu" not in grid and not problem.declaration.is_general:
        table = [_leaving_one_out(problem, cell, folds, figures) for cell in cells]
    else:
        table = _solved(problem, cells, folds, figures)

    rows = [
        {"kernel": (kernel := setting["kernel"]), "gamma": getattr(kernel, "gamma", np.nan)}
        | {"split": split, **setting, **found, "candidate": number % len(candidates)}
        for number, setting in enumerate(settings)
        for split, found in enumerate(table[number])
    ]
    is_assumed = [row.pop("kernel_check", None) == ASSUMED for row in rows]
    frame = pd.DataFrame(rows).sort_values(["candidate", *grid, "split"], ignore_index=True)
    del frame["candidate"]
    frame.attrs["kernel_assumed"] = any(is_assumed)
    if failed := int((~frame.status.isin(["optimal", *_REFUSALS.values()])).sum()):
        message = f"{failed} of {len(frame)} fits are not certified; see the status column"
        warnings.warn(message, NotCertifiedWarning, stacklevel=2)
    errors = np.mean([[found.get("test_error", np.nan) for found in row] for row in table], axis=1)
    winner = ranks(-errors).argmin()
    best = None if np.isnan(errors[winner]) else settings[winner] | {"error": float(errors[winner])}
    return Sweep(frame, best, tuple(grid))


def solutions_along(problem: BaseProblem, costs: Sequence[float]) -> list[Any]:
    """Return the solution at each C. Where there is none, a dict has the status that says why."""
    cells, folds = _cells(problem, [{"C": C} for C in costs]), _folds(problem, None, None, None)
    return [found for (found,) in _solved(problem, cells, folds, lambda solution, _: solution)]


def _cells(problem: BaseProblem, settings: list[dict[str, Any]], **solving: Any) -> list[Cell]:
    cells = []
    for number, setting in enumerate(settings):
        parameters = problem.parameters | setting
        kernel = parameters.pop("kernel", problem.kernel)
        trainer = Trainer(type(problem), parameters, kernel, keeps_solutions=True, **solving)
        cells.append(Cell(number, setting, trainer))
    return cells


def _solved(
    problem: BaseProblem, cells: list[Cell], folds: list[Fold], read: Callable[..., Any]
) -> list[list[Any]]:
    """Return `read(solution, fold)` by cell and by fold, or the status where there is no model."""

    def score(path: FittedPath) -> list[Scored]:
        return [Scored(read(training.pairs[0].solution, path.fold)) for training in path.trainings]

    def found(outcome: Outcome) -> Any:
        statuses = [word for kind, word in _REFUSALS.items() if isinstance(outcome.error, kind)]
        return {"status": statuses[0]} if statuses else outcome.scored.score

    X = problem.data.in_given_type(problem.X)
    search = Search(X, problem.labels, folds, score, problem.sample_weight)
    outcomes = search.outcomes(cells, may_fail=tuple(_REFUSALS))
    return [list(map(found, row)) for row in outcomes.table]


def _leaving_one_out(
    problem: BaseProblem, cell: Cell, folds: list[Fold], read: Callable[..., Any]
) -> list[Any]:
    """Leaving out a row that is no support vector changes neither α nor w, and needs no solve."""
    alone, known = [cell._replace(number=0)], dict[Fold, Any]()
    ((whole,),) = _solved(problem, alone, _folds(problem, None, None, None), lambda it, _: it)
    for fold in folds if isinstance(whole, Solution) else ():
        if np.isin(whole.support, fold.training).all():
            # b is found again: where it is not unique, a row with α = 0 may have bounded its range.
            answer = Answer(whole.alpha[fold.training].ravel(), None, whole.w)
            part = whole.problem.subset(fold.training)
            solution = execute(part, answer, new_run(whole.tol), polish=False)
            known |= {fold: read(solution, fold)} if solution.status is Status.OPTIMAL else {}
    rest = [fold for fold in folds if fold not in known]
    known |= zip(rest, _solved(problem, alone, rest, read)[0], strict=True)
    return [known[fold] for fold in folds]


def _grid(problem: BaseProblem, given: dict[str, Any]) -> dict[str, list[float]]:
    """Return the checked values of each of the machine's parameters, most preferred first."""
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


def _folds(problem: BaseProblem, cv: Any, groups: Any, test: Any) -> list[Fold]:
    every = np.arange(len(problem.y))
    if cv is None:
        return [Fold(every, every[:0])]
    if test is not None:
        raise ValueError("give cv or test, not both")
    if problem.declaration.custom_terms:
        raise ValueError(
            "a CustomProblem's terms tie its rows together, so it cannot be split into folds: "
            "state a problem for each, and solve those"
        )
    from sklearn.model_selection import LeaveOneOut, check_cv

    cv = LeaveOneOut() if isinstance(cv, str) and cv == "loo" else cv
    splitter = check_cv(cv, problem.y, classifier=problem.task is CLASSIFICATION)
    splits = splitter.split(problem.X, problem.y, groups)
    return [Fold(every[training], every[held]) for training, held in splits]


def _figures(outcome: Solution, held_out: tuple[Any, Any] | None) -> dict[str, Any]:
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
