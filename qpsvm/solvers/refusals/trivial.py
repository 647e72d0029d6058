"""Proof that ν is so small that the optimum is w = 0 (Chang and Lin, 2001).

Without targets the dual minimises ‖w‖ = ‖Σ βᵢ φ(xᵢ)‖, so any feasible α bounds the optimal ‖w‖.
If one makes it zero, then so does any smaller multiple of it, for a smaller ν. The largest such
ν solves a linear program: maximise Σα / W, with 0 ≤ α ≤ s and Σ βᵢ φ(xᵢ) = 0.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from qpsvm.certificate.assessment import Assessment
from qpsvm.errors import TrivialSolutionError
from qpsvm.kernels.definitions import RBF, Laplacian
from qpsvm.kernels.factor import mercer_factor, thin_factor
from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Matrix, Vector
from qpsvm.problems.term_list import TermList
from qpsvm.solvers.refusals.cancellation import combination_norm, dense_rows
from qpsvm.solvers.run import Run

_SUSPICIOUS = 1e-2  # a w longer than this share of its terms' size is not looked into
_FLOAT_NOISE = 1e5  # roundings that the certificate's ‖w‖² may be off by, on the widest rows
_MOST_ENTRIES = 10**6  # of the linear program's matrix: it then takes seconds
_MOST_KERNEL_ROWS = 600  # for a whole factor of K
_MOST_RANK = 100  # for a thin factor of a larger K


class TrivialSolutionCheck:
    """Does nothing for a machine without ρ. It solves the linear program once at most."""

    def __init__(self, problem: TermList, run: Run) -> None:
        self.problem, self.run = problem, run
        self.searched = False

    def __call__(self, result: Assessment) -> None:
        """Raise if the optimum is trivial. `result` is the best that the solver has found."""
        problem, rho = self.problem, result.offsets.rho
        if rho is None or (rho > 0 and result.certificate.passes(self.run.tol)):
            return
        if result.norm > _SUSPICIOUS * result.alpha.sum() * problem.kept_dual.typical_diagonal**0.5:
            return
        with self.run.phase("certificate"):
            if not self.searched and self.run.seconds_left > 0:
                self.searched = True
                if found := self._search():
                    self._refuse_if_witness(*found)
            if self._may_be_rounding(result):
                self._refuse_if_witness(result.alpha, None)

    def _may_be_rounding(self, result: Assessment) -> bool:
        """Return whether ‖w‖ is worth computing again, which takes many times a certificate."""
        data, dual = self.problem.data, self.problem.dual
        terms = float(abs(dual.coef(result.alpha)) @ np.sqrt(abs(data.gram.diagonal)))
        return result.norm**2 <= _FLOAT_NOISE * data.resolution * terms**2

    def _refuse_if_witness(self, alpha: Vector, threshold: float | None) -> None:
        dual = self.problem.dual
        bound, negligible = combination_norm(self.problem.data, dual.coef(alpha), dual.sums_to_zero)
        if negligible:
            raise self._refusal(alpha, bound, threshold)

    def _search(self) -> tuple[Vector, float] | None:
        """Return a feasible α with w = 0, and the threshold, if ν is not above that."""
        data, nu = self.problem.data, _nu_of(self.problem)
        if (features := _features(self.problem)) is None:
            return None
        largest = _largest_cancelling_alpha(self.problem, features, self.run.seconds_left)
        if largest is None:
            return None
        threshold = float(largest.sum() / data.weights.sum())
        if nu > threshold * (1 + 16 * UNIT_ROUNDOFF):
            return None
        alpha = np.zeros(self.problem.dual.n_variables)
        alpha[self.problem.dual.variables_of(data.kept)] = largest * (nu / threshold)
        return alpha, threshold

    def _refusal(
        self, witness: Vector, bound: float, threshold: float | None
    ) -> TrivialSolutionError:
        nu = _nu_of(self.problem)
        is_local = isinstance(self.problem.data.kernel, RBF | Laplacian)
        other_kernel = "a larger gamma" if is_local else "a kernel such as RBF"
        advice = f"Raise nu, or use {other_kernel}."
        if threshold is not None:
            dual = self.problem.kept_dual
            weights = dual.constraints.indicators @ dual.upper
            largest = len(weights) * weights.min() / weights.sum()
            advice = f"That is so for every nu up to {threshold:.11g}. {advice}"
            if threshold >= largest * (1 - 1e-9):
                advice = f"That is so for every nu on these rows. Use {other_kernel}."
        return TrivialSolutionError(
            f"at nu = {nu:g} the optimum is w = 0 and ρ = 0, to rounding, which decides nothing. "
            + advice,
            witness,
            bound,
            threshold,
        )


def _nu_of(problem: TermList) -> float:
    """Return the share of the weight that ρ's price makes Σα."""
    return abs(problem.declaration.offsets[-1].price)


def _features(problem: TermList) -> Matrix | None:
    """Return φ on the kept rows, if it is small enough for the linear program."""
    dual, n = problem.kept_dual, problem.kept_dual.n_rows
    if dual.features is not None:
        X = dual.features
        width = len(np.unique(X.indices)) if sparse.issparse(X) else X.shape[1]
        return dense_rows(X, dual.sums_to_zero) if n * width <= _MOST_ENTRIES else None
    if n <= _MOST_KERNEL_ROWS:
        K = dual.gram.block(np.arange(n), np.arange(n))
        return mercer_factor(K, dual.sums_to_zero, problem.data.resolution)
    rank = min(_MOST_RANK, _MOST_ENTRIES // n)
    return thin_factor(dual.gram, rank) if problem.data.kernel._always_valid else None


def _largest_cancelling_alpha(problem: TermList, features: Matrix, seconds: float) -> Vector | None:
    """Return the α in the box with the largest sum for which w = 0, and Σβ = 0 if that is due."""
    from scipy.optimize import linprog

    dual, sizes = problem.kept_dual, abs(features).max(axis=0)
    columns = features[:, sizes > 0] / sizes[sizes > 0]
    if dual.sums_to_zero:
        columns = np.column_stack([columns, np.ones(len(columns))])
    system, upper = columns[dual.row].T * dual.sign, dual.upper / dual.upper.max()
    found = linprog(
        -np.ones(len(upper)),
        A_eq=system,
        b_eq=np.zeros(len(system)),
        bounds=np.column_stack([np.zeros(len(upper)), upper]),
        options={"time_limit": min(seconds, 60.0)},
    )
    if not found.success:
        return None
    # One more solve on the variables inside the box takes the equalities to rounding level.
    alpha = np.clip(found.x, 0.0, upper)
    free = (alpha > 0) & (alpha < upper)
    alpha[free] -= np.linalg.lstsq(system[:, free], system @ alpha)[0]
    return np.clip(alpha, 0.0, upper) * dual.upper.max()
