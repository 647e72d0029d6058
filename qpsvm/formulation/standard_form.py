"""Any machine's primal and dual as the matrices that a general QP solver takes."""

from __future__ import annotations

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


class _Offset(NamedTuple):
    """One of the primal's variables b, ρ and ε."""

    name: str
    factors: Vector  # on the left of each constraint "… ≥ sign·target - ξ"
    price: float  # its factor in the objective


def dual_matrices(dual: Dual, K: Matrix, rows: Indices) -> StandardForm:
    """Return the negated dual. `rows` are the user's numbers for the rows of K."""
    n, sign = dual.n_variables, dual.sign
    P = K[np.ix_(dual.row, dual.row)] * np.outer(sign, sign) + np.diag(dual.ridge)
    G, h = -sparse.identity(n), np.zeros(n)
    if dual.constraints.has_upper_bound:
        G, h = sparse.vstack([G, sparse.identity(n)]), np.append(h, dual.upper)
    # Textbooks state a ν machine's two totals by their sum, Σβ = 0, and their difference, Σα.
    A, b = [], []
    if dual.totals:
        A.append(sign)
        b.append(sum(dual.totals))
    if len(dual.totals) == 2:
        A.append(np.ones(n))
        b.append(dual.totals[0] - dual.totals[1])
    q, names = -sign * dual.target, _names("alpha", dual, rows)
    return _standard_form(P, q, G, h, np.reshape(A, (len(b), n)), np.array(b), names)


def primal_matrices(dual: Dual, features: Features, rows: Indices) -> StandardForm:
    """Return the primal in w, then those of b, ρ and ε that the machine has, then the slacks."""
    n, d, offsets = dual.n_variables, features.shape[1], _offsets(dual)
    columns = [sparse.diags(dual.sign) @ sparse.csr_matrix(features)[dual.row]]
    columns += [sparse.csr_matrix(offset.factors[:, None]) for offset in offsets]
    G, h, identity = -sparse.hstack(columns), -dual.sign * dual.target, sparse.identity(n)
    q = np.append(np.zeros(d), [offset.price for offset in offsets])
    diagonal = np.append(np.ones(d), np.zeros(len(offsets)))
    names = [f"w[{j}]" for j in range(d)] + [offset.name for offset in offsets]
    if dual.has_ridge:  # a negative slack would only cost more, so it needs no bound
        G = sparse.hstack([G, -identity])
        q, diagonal = np.append(q, np.zeros(n)), np.append(diagonal, 2 * dual.costs)
        names += _names("xi", dual, rows)
    elif not dual.may_be_unbounded:
        G, h = sparse.bmat([[G, -identity], [None, -identity]]), np.pad(h, (0, n))
        q, diagonal = np.append(q, dual.costs), np.append(diagonal, np.zeros(n))
        names += _names("xi", dual, rows)
    P = sparse.diags(diagonal)
    return _standard_form(P, q, G, h, np.zeros((0, len(q))), np.zeros(0), names)


def _offsets(dual: Dual) -> list[_Offset]:
    """Return the primal's variable for each equality of the dual."""
    ones = np.ones(dual.n_variables)
    if not dual.totals:
        return []
    if not dual.sums_to_zero:  # one-class, where b = -ρ
        return [_Offset("rho", -ones, -dual.totals[0])]
    b = _Offset("b", dual.sign, 0.0)
    if len(dual.totals) == 1:
        return [b]
    price = dual.totals[0] - dual.totals[1]
    if dual.n_variables > dual.n_rows:
        return [b, _Offset("epsilon", ones, price)]
    return [b, _Offset("rho", -ones, -price)]


def _names(letter: str, dual: Dual, rows: Indices) -> list[str]:
    """Return a name for each constraint. In regression, a row's second one has a star."""
    stars = ("", "*") if dual.n_variables > dual.n_rows else ("",)
    return [f"{letter}{star}[{row}]" for row in rows.tolist() for star in stars]


def _standard_form(
    P: Any, q: Vector, G: Any, h: Vector, A: Any, b: Vector, names: list[str]
) -> StandardForm:
    """Adding zero turns each -0.0 into 0.0, which is easier to read."""
    P, G, A = map(sparse.csc_matrix, (P, G, A))
    for matrix in (P, G, A):
        matrix.eliminate_zeros()
    return StandardForm(P, q + 0.0, G, h + 0.0, A, b + 0.0, names)
