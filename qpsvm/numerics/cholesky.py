"""Cholesky factors of matrices that are positive semidefinite only up to rounding."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address
from scipy.linalg import lapack

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Matrix, Vector
from qpsvm.numerics.compilation import reordered
from qpsvm.numerics.simd import native

# Compiled code calls LAPACK by a name. An address would differ from one process to the next, and
# so could not be kept on disk.
_DPOTRF = "qpsvm_dpotrf"
binding.add_symbol(_DPOTRF, get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf"))


def cholesky(matrix: Matrix, cancelled: Vector | float = 0.0) -> Matrix:
    """Return upper R with RᵀR = matrix + ridge, for the least ridge that rounding allows.

    `cancelled` is the size of any larger terms that the diagonal was computed from.
    """
    ridge = 4 * UNIT_ROUNDOFF * (abs(matrix.diagonal()) + cancelled)
    ridge[ridge == 0] = ridge.max() or 1.0
    for _ in range(20):
        trial = matrix.copy()
        trial.flat[:: len(trial) + 1] += ridge
        lower, failed = lapack.dpotrf(trial.T, lower=True, overwrite_a=True)
        if not failed:
            return lower.T
        ridge *= 16
    raise np.linalg.LinAlgError("the matrix is not positive semidefinite")


def cholesky_solve(factor: Matrix, right: Vector) -> Vector:
    """Return x with RᵀR x = right, which may have several columns."""
    return lapack.dpotrs(factor.T, right, lower=True)[0]


# The rest is for compiled code. It works on [R | y]: an upper triangle, and one more column.


def _emit_dpotrf(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    integer = ir.IntType(32)
    shape = [builder.trunc(side, integer) for side in cgutils.unpack_tuple(builder, array.shape)]
    # Fortran takes pointers, and reads our upper triangle as its lower one.
    triangle, order, stride, failed = (
        cgutils.alloca_once_value(builder, value)
        for value in (ir.IntType(8)(ord("L")), *shape, integer(0))
    )
    arguments = [triangle, order, array.data, stride, failed]
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, _DPOTRF), arguments)
    return builder.icmp_signed("==", builder.load(failed), integer(0))


@native(lambda matrix: types.boolean, _emit_dpotrf)
def factor_in_place(matrix: Matrix) -> bool:
    """Replace a matrix's upper triangle by R. Return whether it was positive definite."""
    matrix[:, :-1], failed = lapack.dpotrf(matrix[:, :-1])
    return not failed


@reordered
def solve_transposed(R: Matrix, scratch: Vector) -> None:
    """Replace the last column g by the y with Rᵀy = g."""
    n = len(R)
    for row in range(n):
        scratch[row] = R[row, n]
    for row in range(n):
        line = R[row]
        line[n] = y = scratch[row] / line[row]
        for column in range(np.uintp(row + 1), np.uintp(n)):
            scratch[column] -= y * line[column]


@reordered
def solve_upper(R: Matrix, n: int, x: Vector) -> None:
    """Write the x with R x = y, where R has n columns and y is the next."""
    for row in range(n - 1, -1, -1):
        line, known = R[row], 0.0
        for column in range(np.uintp(row + 1), np.uintp(n)):
            known += line[column] * x[column]
        x[row] = (line[n] - known) / line[row]


@reordered
def drop_column(R: Matrix, n: int, dropped: int) -> None:
    """Take a row and column out of RᵀR, and that entry out of Rᵀy. R has n columns before.

    The later columns move left, which leaves one entry below the diagonal in each. A Givens
    rotation of two rows removes it (Golub and Van Loan, section 6.5.2).
    """
    for row in range(n):
        line = R[row, max(dropped, row - 1) :]
        for column in range(n - max(dropped, row - 1)):
            line[column] = line[column + 1]
    for row in range(dropped, n - 1):
        above, below = R[row], R[row + 1]
        radius = math.sqrt(above[row] ** 2 + below[row] ** 2)
        cos, sin = above[row] / radius, below[row] / radius
        for column in range(np.uintp(row), np.uintp(n)):
            first, second = above[column], below[column]
            above[column], below[column] = cos * first + sin * second, cos * second - sin * first
