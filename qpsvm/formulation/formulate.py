"""The textbook QP on the user's own rows, to read, to extend, or to hand to any other solver."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qpsvm.certificate.assessment import assess
from qpsvm.errors import QPSVMError
from qpsvm.formulation.backends import find_backend, installed_backends
from qpsvm.formulation.dual import dual_qp, norm_by_features
from qpsvm.formulation.extended import ExtendedSolution, with_constraints
from qpsvm.formulation.files import write_mat, write_qps
from qpsvm.formulation.latex import qp_in_latex
from qpsvm.formulation.primal import primal_qp
from qpsvm.formulation.recovery import Recovered, from_dual, from_primal
from qpsvm.formulation.standard_form import StandardForm, dual_matrices, primal_matrices
from qpsvm.kernels.factor import mercer_factor
from qpsvm.numerics.arrays import Features, Indices, Matrix, Vector, as_vector, positive, summed_by
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.memory import reserve
from qpsvm.problems.base import BaseProblem, as_problem, refuse_if_general
from qpsvm.problems.dual import Dual
from qpsvm.problems.general.dual import GeneralDual
from qpsvm.reporting.output_files import QP_FILE, replacing
from qpsvm.results.answer import Answer

_MOST_IN_NUMBERS = 12  # constraints, or features, that still fit on a page


@dataclass(frozen=True, eq=False)
class Formulation:
    """A machine's primal or dual, with no presolve. A kernel primal is on the Mercer factor of K.

    Any loss but the hinge leaves out rows of zero weight; their α comes back as 0.
    A row with two terms, as in regression, has their variables side by side: α and α*, or ξ and ξ*.

    With constraints, `l1_ratio` or custom terms, the variables are numbered by term: the machine's
    own, then each finite bound of each constraint, then two hinges that make up each λ|wₖ|.
    """

    problem: BaseProblem
    form: str

    @cached_property
    def cvxpy(self) -> Any:
        """The `cvxpy.Problem`.

        Its `var_dict` has alpha; or w, and those of b, rho, epsilon and xi that the machine has.
        For one-class it has b, which is -ρ. The Huber loss has zeta too, its squared slack.
        """
        machine, X = self._dual, self._features
        # The dual is stated through a factor, not K itself, so that every backend can take it.
        qp = (
            primal_qp(machine, X)
            if self.form == "primal"
            else dual_qp(machine, norm_by_features(X), X)
        )
        for variable in qp.variables():
            variable.belongs_to_a_qp = True
        return qp

    @cached_property
    def matrices(self) -> StandardForm:
        """The same QP as dense matrices. The dual is negated, so that it is minimised."""
        width = self._dual.n_variables + (self._features.shape[1] if self.form == "primal" else 0)
        what = f"the dense standard form of {len(self._rows):,} rows"
        reserve(8 * 8 * width**2, what, "Use sparse_matrices.")
        qp = self.sparse_matrices
        return qp._replace(P=qp.P.toarray(), G=qp.G.toarray(), A=qp.A.toarray())

    @cached_property
    def sparse_matrices(self) -> StandardForm:
        """`matrices` with P, G and A in SciPy's CSC format. The dual's P still holds all of K."""
        if self.form == "dual":
            return dual_matrices(self._dual, self._K, self._row_numbers)
        return primal_matrices(self._dual, self._features, self._row_numbers)

    def save(self, path: str | Path) -> None:
        """Write `sparse_matrices` for a solver outside Python; `recover` takes that solver's x.

        Args:
            path: Ends in .qps, for free-format MPS with QUADOBJ, or in .mat, for MATLAB and Octave.
                HiGHS reads the first only if it is named .mps, so that suffix writes it too.

        >>> import qpsvm, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     formulate(qpsvm.Problem([[0], [2]], [-1, 1])).save(f"{folder}/svm.qps")
        """
        path = Path(path)
        write = {".qps": write_qps, ".mps": write_qps, ".mat": write_mat}.get(path.suffix.lower())
        if write is None:
            raise ValueError(f"the name must end in .qps, .mps or .mat, but is {path.name!r}")
        with replacing(path, QP_FILE) as draft:
            write(self.sparse_matrices, draft)

    def solve_with(
        self,
        *constraints: Any,
        solver: str = "clarabel",
        tol: float | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> ExtendedSolution:
        """Solve the QP with constraints of your own. No certificate covers the result.

        To constrain the model, use the primal. A constraint on α is not one on the model: it
        changes the loss or the penalty instead, and `objective` is then that other machine's.

        Args:
            constraints: CVXPY constraints on the variables of this `cvxpy.var_dict`, and perhaps
                on your own. A kernel primal's w and b belong to the Mercer factor, and cannot be
                constrained.
            solver: Any installed CVXPY solver.
            tol: Handed to the backend as each of its tolerances; by default it has its own.
            options: Handed to the backend unchanged.

        Raises:
            QPSVMError: If the backend finds no solution.

        >>> import qpsvm
        >>> qp = formulate(qpsvm.Problem([[0, 2], [2, 0]], [-1, 1], C=10), form="primal")
        >>> w = qp.cvxpy.var_dict["w"]
        >>> qp.solve_with(w >= 0).decision_function([[3, 5]]).round(3).tolist()
        [2.0]
        """
        problem, features = self.problem, self.problem.data.features
        refuse_if_general(problem, "solve_with")
        extended = with_constraints(self.cvxpy, list(constraints))
        used = {variable.name() for added in constraints for variable in added.variables()}
        if features is None and self.form == "primal" and used & {"w", "b"}:
            raise ValueError("to constrain w or b, use the linear kernel or a FeatureMap")
        backend = find_backend(solver.lower())
        if backend is None:
            raise ValueError(f"solver must be one of {', '.join(installed_backends())}")
        tolerances = {} if tol is None else dict.fromkeys(backend.tolerances, positive(tol, "tol"))
        extended.solve(solver=solver.upper(), warm_start=False, **tolerances | dict(options or {}))
        if extended.status not in ("optimal", "optimal_inaccurate"):
            raise QPSVMError(f"{solver} finds the QP with these constraints {extended.status}")

        alpha, w, found = self._recovered()
        b = found.get("b", 0.0)
        alpha = self._on_every_row(alpha)
        coef: Any = problem.dual.coef(alpha)
        if features is None:  # the Mercer factor may have another origin, which moves b
            w, b = None, np.mean(self._features @ w + b - self._K @ coef[self._rows])
        elif self.form == "primal":
            coef = None
        offsets = problem.offsets_from({k: float(v) for k, v in found.items()} | {"b": float(b)})
        numbers = offsets.b, offsets.rho, offsets.epsilon, float(extended.value)
        return ExtendedSolution(problem, problem.shaped(alpha), coef, w, *numbers, extended.status)

    def recover(self, x: Any = None, multipliers: Any = None) -> Answer:
        """Return α, b and w from the solved CVXPY problem, or from a solution `x` of `matrices`.

        The primal's α is the leading `multipliers` of Gx ≤ h; without them it is None. With
        constraints, α has an entry for every term, which `certify` takes as it is.

        >>> import qpsvm
        >>> point = formulate(qpsvm.Problem([[0], [2]], [-1, 1])).recover([0.5, 0.5])
        >>> point.w.tolist(), point.b
        ([1.0], -1.0)
        """
        problem, b, w = self.problem, None, None
        if x is None:
            if self.cvxpy.variables()[0].value is None:
                raise ValueError("solve the CVXPY problem first, or give a solution x")
            alpha, w, found = self._recovered()
            b = found.get("b", 0.0)
        elif self.form == "dual":
            alpha = as_vector(x, "x", self._dual.n_variables)
            if self._dual.curvature == 0:
                raise ValueError('with l1_ratio=1, α does not decide w: use form="primal"')
        else:
            alpha, b, w = self._read_primal(x, multipliers)
        if problem.data.features is None:
            if alpha is None:
                raise ValueError("a kernel model is defined by α: give the multipliers too")
            b, w = None, None  # they belong to the Mercer factor, not to the kernel
        if alpha is not None:
            alpha = self._on_every_row(alpha)
            if self.form == "dual" or b is None:
                model = assess(problem, alpha, None, w, 1e-8)
                b, w = model.offsets.b, model.w
            alpha = alpha if problem.constraints else problem.shaped(alpha)
        assert b is not None
        return Answer(alpha, float(b), w)

    def _recovered(self) -> Recovered:
        if self.form == "primal":
            return from_primal(self.cvxpy, self._dual)
        return from_dual(self.cvxpy, self._dual, self._features)

    def _on_every_row(self, alpha: Vector) -> Vector:
        whole = self.problem.with_all_terms.dual
        variables = whole.variables_of(self._rows)
        return summed_by(variables, alpha[: len(variables)], whole.n_variables)

    def _read_primal(self, x: Any, multipliers: Any) -> tuple[Any, float, Vector]:
        qp, alpha = self.sparse_matrices, None
        x = as_vector(x, "x", len(qp.q))
        if multipliers is not None:
            alpha = as_vector(multipliers, "multipliers", len(qp.h))[: self._dual.n_variables]
        d, b = self._features.shape[1], 0.0
        if offsets := self._dual.offsets:
            b = -x[d] if offsets[0].negative else x[d]
        return alpha, b, x[:d]

    def to_latex(self) -> str:
        """Return the QP for amsmath: in numbers up to 12 rows (6 in regression), or in symbols."""
        is_small = self._dual.n_variables <= _MOST_IN_NUMBERS and (
            self.form == "dual" or self._features.shape[1] <= _MOST_IN_NUMBERS
        )
        return qp_in_latex(self.problem, self.form, self.matrices if is_small else None)

    def _repr_latex_(self) -> str:
        return f"$$\n{self.to_latex()}\n$$"

    @cached_property
    def _rows(self) -> Indices:
        """A row of zero weight can stay only where an upper bound of 0 holds its α."""
        terms = self.problem.with_all_terms
        is_hinge = terms.kept_dual.constraints.has_upper_bound and not terms.kept_dual.has_ridge
        is_whole = is_hinge and not terms.declaration.is_general
        return np.arange(terms.dual.n_rows) if is_whole else terms.kept

    @cached_property
    def _dual(self) -> Dual:
        """The hinges of an ℓ1 penalty come after the variables of `_rows`."""
        dual = self.problem.with_all_terms.reduce().on_rows(self._rows)
        return dual.with_penalty_as_terms() if isinstance(dual, GeneralDual) else dual

    @property
    def _row_numbers(self) -> Indices:
        hinges = np.arange(self._dual.n_rows - len(self._rows))
        return np.append(self._rows, self.problem.with_all_terms.dual.n_rows + hinges)

    @cached_property
    def _K(self) -> Matrix:
        n = self._dual.n_rows
        reserve(48 * n * n, f"the kernel matrix of {n:,} rows", "Use qpsvm.solve.")
        return self._dual.gram.block(np.arange(n), np.arange(n))

    @cached_property
    def _features(self) -> Features:
        if self.problem.data.features is None:
            return mercer_factor(self._K, self._dual.sums_to_zero, self.problem.data.resolution)
        if self.problem.declaration.is_general:
            return self._dual.features
        return self.problem.data.features[self._rows]  # with the columns that no row uses


def formulate(problem: BaseProblem, *, form: str = "dual") -> Formulation:
    """Return any machine's textbook primal or dual: for CVXPY, as matrices, or in LaTeX.

    Args:
        problem: Any machine. The dual, and a kernel's primal, need the whole of K in memory.
        form: "primal" or "dual".

    Returns:
        A `Formulation`, with `cvxpy`, `matrices`, `sparse_matrices`, `to_latex`, `save`, `recover`
        and `solve_with`.

    >>> import qpsvm
    >>> qp = formulate(qpsvm.Problem([[1], [2]], [-1, 1]))
    >>> qp.matrices.P.tolist(), qp.matrices.variables
    ([[1.0, -2.0], [-2.0, 4.0]], ['alpha[0]', 'alpha[1]'])
    """
    if form not in ("primal", "dual"):
        raise ValueError(f'form must be "primal" or "dual", not {form!r}')
    problem = as_problem(problem)
    problem.check_kernel()  # raises for an indefinite kernel
    return Formulation(problem, form)
