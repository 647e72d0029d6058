"""Any machine's primal and dual as the matrices that a general QP solver takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import Features, Indices, Matrix, Vector
from qpsvm.problems.dual import Dual


class StandardForm(NamedTuple):
    """Minimise ½ xᵀPx + qᵀx subject to Gx ≤ h and Ax = b, where x is `variables`.

    P, G and A are all NumPy arrays, or all SciPy's CSC matrices.
    """

    P: Any
    q: Vector
    G: Any
    h: Vector
    A: Any
    b: Vector
    variables: list[str]


def dual_matrices(dual: Dual, K: Matrix, rows: Indices) -> StandardForm:
    """Return the negated dual. `rows` are the user's numbers for the rows of K."""
    n, sign, equalities = dual.n_variables, dual.sign, dual.equalities()
    P = K[np.ix_(dual.row, dual.row)] * np.outer(sign, sign) / (dual.curvature or np.inf)
    P += np.diag(dual.ridge)
    identity, is_bounded = sparse.eye_array(n, format="csr"), dual.upper < np.inf
    G = sparse.vstack([-identity, identity[is_bounded]])
    h = np.append(np.zeros(n), dual.upper[is_bounded])
    A = np.reshape([equality.factors for equality in equalities], (len(equalities), n))
    b = np.array([equality.side for equality in equalities])
    if dual.curvature == 0:  # the pure ℓ1 penalty has Σ βx = 0 in place of a quadratic term
        A = sparse.vstack([sparse.csr_array(A), sparse.csr_array(dual.features.T * sign)])
        b = np.append(b, np.zeros(dual.features.shape[1]))
    names = _names("alpha", dual, rows, np.arange(n))
    return _standard_form(P, -sign * dual.target, G, h, A, b, names)


def primal_matrices(dual: Dual, features: Features, rows: Indices) -> StandardForm:
    """Return `primal_qp` in w, then those of b, ρ and ε that the machine has, then the slacks."""
    blocks = list(_primal_variables(dual, features, rows))
    q = np.concatenate([np.broadcast_to(block.linear, len(block.names)) for block in blocks])
    P = np.concatenate([np.broadcast_to(block.curvature, len(block.names)) for block in blocks])
    is_nonnegative = [block.is_nonnegative for block in blocks for _ in block.names]
    terms = sparse.hstack([sparse.csr_array(block.columns) for block in blocks])
    G = -sparse.vstack([terms, sparse.eye_array(len(q), format="csr")[np.array(is_nonnegative)]])
    h = np.append(-dual.sign * dual.target, np.zeros(sum(is_nonnegative)))
    names = [name for block in blocks for name in block.names]
    return _standard_form(sparse.diags_array(P), q, G, h, np.zeros((0, len(q))), np.zeros(0), names)


class _PrimalVariables(NamedTuple):
    """A vector x of the primal's variables, which costs linear·x + ½ Σ curvature·x²."""

    names: list[str]
    columns: Any  # its factors on the left of each constraint
    linear: Any = 0.0
    curvature: Any = 0.0
    is_nonnegative: bool = False


def _primal_variables(dual: Dual, features: Features, rows: Indices) -> Iterator[_PrimalVariables]:
    names = [f"w[{j}]" for j in range(features.shape[1])]
    yield _PrimalVariables(
        names, sparse.diags_array(dual.sign) @ features[dual.row], 0.0, dual.curvature
    )
    for offset, factors, side, sign in dual.equalities():
        sign = -sign if offset.negative else sign
        yield _PrimalVariables(
            [offset.negative or offset.name], sign * factors[:, None], sign * side
        )
    identity = sparse.eye_array(dual.n_variables, format="csc")
    if len(linear := np.flatnonzero(dual.upper < np.inf)):
        names = _names("xi", dual, rows, linear)
        yield _PrimalVariables(names, identity[:, linear], dual.upper[linear], is_nonnegative=True)
    if len(squared := np.flatnonzero(dual.ridge)):
        names = _names("zeta" if len(linear) else "xi", dual, rows, squared)
        yield _PrimalVariables(names, identity[:, squared], curvature=1 / dual.ridge[squared])


def _names(letter: str, dual: Dual, rows: Indices, terms: Any) -> list[str]:
    """Return a name for each of these terms. A row's second term has a star."""
    places = zip(*np.divmod(terms, dual.n_variables // dual.n_rows), strict=True)
    return [f"{letter}{'*' * term}[{rows[row]}]" for row, term in places]


def _standard_form(
    P: Any, q: Vector, G: Any, h: Vector, A: Any, b: Vector, names: list[str]
) -> StandardForm:
    """Adding zero turns each -0.0 into 0.0, which is easier to read."""
    P, G, A = map(sparse.csc_matrix, (P, G, A))
    for matrix in (P, G, A):
        matrix.eliminate_zeros()
    return StandardForm(P, q + 0.0, G, h + 0.0, A, b + 0.0, names)
