"""What qpsvm raises when it has no answer, and the warning when it has an uncertified one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qpsvm.numerics.arrays import Vector


class QPSVMError(Exception):
    """The base of the errors that mean there is no answer. Bad input is a plain `ValueError`.

    >>> issubclass(NotSeparableError, QPSVMError)
    True
    """

    def __reduce__(self) -> tuple[Any, ...]:
        """Go between processes with every attribute, whatever the constructor takes."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class NotSeparableError(QPSVMError, ValueError):
    """The hard margin or the hard tube has no solution in float64. Use a finite C.

    Attributes:
        witness: Weights on the rows that sum to 1 in each class. The two classes' weighted means
            coincide to rounding. With no intercept the weights sum to 1 over all rows, and
            Σ witnessᵢ yᵢ φ(xᵢ) is zero to rounding. For a tube it is a number cᵢ for each
            row, with Σ cᵢ φ(xᵢ) = 0, Σ cᵢ = 0 if there is an intercept, and Σ cᵢ yᵢ > ε Σ |cᵢ|.
        margin_bound: No model that meets every row has a 1 / ‖w‖ above it.

    >>> import qpsvm
    >>> try:
    ...     qpsvm.solve(qpsvm.Problem([[0], [1], [2]], [1, -1, 1], C=float("inf")))
    ... except NotSeparableError as error:
    ...     print(error.witness.round(6).tolist())  # row 1 is the mean of the other two
    [0.5, 1.0, 0.5]
    """

    def __init__(self, message: str, witness: Vector, margin_bound: float) -> None:
        super().__init__(message)
        self.witness = witness
        self.margin_bound = margin_bound


class InfeasibleError(NotSeparableError):
    """No model meets all the constraints. Adding them up with these weights gives 0 > 0.

    Attributes:
        witness: For each constraint, a number c for each of its rows: positive for its `low`, and
            negative for its `high`. The sum of c times the rows' values is 0 for every model, to
            rounding, but the sum of c times those bounds is positive.
        row_witness: Likewise for the problem's own hard terms, by row; all 0 if they play no part.
        margin_bound: No model that meets every constraint has a 1 / ‖w‖ above it.

    >>> import qpsvm
    >>> clash = qpsvm.WeightConstraint([[1], [1]], low=[1, -5], high=[5, 0])
    >>> try:
    ...     qpsvm.solve(qpsvm.Problem([[0], [1]], [-1, 1], constraints=[clash]))
    ... except InfeasibleError as error:
    ...     print(error.witness[0].round(6).tolist())  # half of w ≥ 1, less half of w ≤ 0
    [0.5, -0.5]
    """

    def __init__(self, message: str, witness: Any, row_witness: Vector, bound: float) -> None:
        super().__init__(message, witness, bound)
        self.row_witness = row_witness


class TrivialSolutionError(QPSVMError, ValueError):
    """ν is so small that the optimum has w = 0 and ρ = 0, and so cannot tell rows apart.

    Attributes:
        witness: A feasible α whose ‖w‖ is at most `norm_bound`. The optimum's is no larger.
        norm_bound: A number of the size of rounding errors.
        nu_threshold: The same happens for every ν up to this; None if it could not be computed.

    >>> import qpsvm
    >>> try:
    ...     qpsvm.solve(qpsvm.NuProblem([[0], [2], [1], [3]], [-1, -1, 1, 1], nu=0.1))
    ... except TrivialSolutionError as error:
    ...     print(round(error.nu_threshold, 4))
    0.6667
    """

    def __init__(
        self, message: str, witness: Vector, norm_bound: float, nu_threshold: float | None
    ) -> None:
        super().__init__(message)
        self.witness = witness
        self.norm_bound = norm_bound
        self.nu_threshold = nu_threshold


class IndefiniteKernelError(QPSVMError, ValueError):
    """The kernel is not an inner product on these rows, so the problem is not convex.

    Attributes:
        witness: A vector c with cᵀKc < 0, or a pair of rows where K is asymmetric. If the machine
            has an intercept and is not one-class, Σc = 0.

    >>> import numpy as np, qpsvm
    >>> K = np.array([[1, 2], [2, 1]])
    >>> try:
    ...     qpsvm.solve(qpsvm.Problem(K, [-1, 1], kernel=qpsvm.Precomputed()))
    ... except IndefiniteKernelError as error:
    ...     print(error.witness @ K @ error.witness < 0)
    True
    """

    def __init__(self, message: str, witness: Vector | tuple[int, int]) -> None:
        super().__init__(message)
        self.witness = witness


class SolverFailedError(QPSVMError):
    """The solver returned nothing that can be used as an answer.

    Attributes:
        status: The solver's own word for what happened, or "error".

    >>> import qpsvm
    >>> def diverges(problem):
    ...     return [float("nan")] * 2, 0.0
    >>> qpsvm.solve(qpsvm.Problem([[0], [2]], [-1, 1]), diverges)
    Traceback (most recent call last):
    qpsvm.errors.SolverFailedError: ...
    """

    def __init__(self, message: str, status: str = "error") -> None:
        super().__init__(message)
        self.status = status


class TooLargeError(QPSVMError, MemoryError):
    """The request would not fit in memory; the message has the estimate and the way round.

    >>> import qpsvm
    >>> problem = qpsvm.Problem(*qpsvm.load_data("moons"), kernel=qpsvm.RBF(1))
    >>> qpsvm.solve(problem, "interior-point", decompose=False, memory_limit=1000)
    Traceback (most recent call last):
    qpsvm.errors.TooLargeError: ...
    """


class NotCertifiedWarning(UserWarning):
    """An answer was returned, but its certificate does not pass at the tolerance asked for.

    The message gives the gap reached, and what to try. To treat it as an error:

    >>> import qpsvm, warnings
    >>> problem = qpsvm.Problem(*qpsvm.load_data("moons"), kernel=qpsvm.RBF(1))
    >>> with warnings.catch_warnings(action="error", category=NotCertifiedWarning):
    ...     qpsvm.solve(problem, "smo", max_iter=1, polish=False)
    Traceback (most recent call last):
    qpsvm.errors.NotCertifiedWarning: smo is not certified at tol=1e-08 (iteration_limit)...
    """
