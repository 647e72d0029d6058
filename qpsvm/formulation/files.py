"""A QP in standard form, as a file for solvers outside Python."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import io, sparse

from qpsvm.formulation.standard_form import StandardForm

_MAT_DESCRIPTION_BYTES = 116  # a .mat file begins with so much free text


def write_mat(qp: StandardForm, path: Path) -> None:
    """Write sparse P, G and A, columns q, h and b, and the variables' names as padded rows."""
    fields = qp._asdict() | {"variables": np.array(qp.variables)}
    fields |= {name: fields[name].reshape(-1, 1) for name in ("q", "h", "b")}
    with path.open("wb") as file:
        io.savemat(file, fields, do_compression=True, oned_as="column")
        file.seek(0)
        file.write(b"MATLAB 5.0 MAT-file from qpsvm".ljust(_MAT_DESCRIPTION_BYTES))


def write_qps(qp: StandardForm, path: Path) -> None:
    """Write free-format MPS with a QUADOBJ section. Rows and columns keep their order."""
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(f"{line}\n" for line in _qps_lines(qp))


def _qps_lines(qp: StandardForm) -> Iterator[str]:
    columns = [v.replace("*", "_star").replace("[", "_").removesuffix("]") for v in qp.variables]
    inequalities = [f"G_{i}" for i in range(len(qp.h))]
    equalities = [f"A_{i}" for i in range(len(qp.b))]
    rows = inequalities + equalities
    yield from ("NAME svm", "ROWS", " N objective")
    yield from (f" L {row}" for row in inequalities)
    yield from (f" E {row}" for row in equalities)
    yield "COLUMNS"
    constraints = sparse.vstack([qp.G, qp.A], format="csc")
    for j, (column, cost) in enumerate(zip(columns, qp.q.tolist(), strict=True)):
        yield f" {column} objective {cost!r}"  # even a zero, so that every column is declared
        yield from (f" {column} {rows[i]} {value!r}" for i, value in _entries(constraints, j))
    yield "RHS"
    sides = zip(rows, np.append(qp.h, qp.b).tolist(), strict=True)
    yield from (f" sides {row} {side!r}" for row, side in sides if side)
    yield "BOUNDS"  # without them, MPS makes every variable non-negative
    yield from (f" FR bounds {column}" for column in columns)
    yield "QUADOBJ"  # the lower triangle of P in ½ xᵀPx
    triangle = sparse.tril(qp.P, format="csc")
    for j, column in enumerate(columns):
        yield from (f" {column} {columns[i]} {value!r}" for i, value in _entries(triangle, j))
    yield "ENDATA"


def _entries(matrix: sparse.csc_matrix, column: int) -> Iterator[tuple[int, float]]:
    span = slice(matrix.indptr[column], matrix.indptr[column + 1])
    return zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True)
