"""Array types, and the few operations that dense and sparse features must share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Features: TypeAlias = Any  # a C-ordered Matrix, or a SciPy CSR array

UNIT_ROUNDOFF = 2.0**-53  # the relative error of one float64 operation

# Sparse loops repay their indexing only on a table this wide and this empty.
_FEWEST_SPARSE_COLUMNS = 32
_SPARSE_SHARE = 0.25  # of entries that are not zero
_DENSE_SHARE = 0.5  # from this share up, a dense table is hardly larger than a sparse one


def as_features(X: Any, name: str = "X", copy: bool = False) -> Features:
    """Return `X` as finite float64 rows, dense or CSR, or say what is wrong and where."""
    if not sparse.issparse(X):
        try:
            X = np.asarray(X)
        except ValueError as error:
            raise ValueError(f"the rows of {name} differ in length") from error
    if X.ndim != 2 or X.shape[1] == 0:
        raise ValueError(
            f"{name} must be a table with a row for each point, but its shape is {X.shape}. "
            "Use reshape(-1, 1) for one feature, or reshape(1, -1) for one point."
        )
    if X.dtype.kind in "cmM":
        raise ValueError(f"{name} must hold real numbers, not {X.dtype}")
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
        if max(X.nnz, X.shape[1]) < 2**31:  # one index type means one compilation
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    else:
        X = _as_floats(X, name, copy)
    if not np.isfinite(X.data if sparse.issparse(X) else X).all():
        entries = sparse.coo_array(X)
        first = np.argmin(np.isfinite(entries.data))
        value = "NaN" if np.isnan(entries.data[first]) else "infinity"
        raise ValueError(
            f"{name} has {value} at row {entries.row[first]}, column {entries.col[first]}"
        )
    return X


def _as_floats(table: NDArray[Any], name: str, copy: bool) -> Matrix:
    """Return a writable, C-ordered float64 table, or name the first entry that is no number."""
    must_copy = copy or not table.flags.writeable
    try:
        return np.array(table, np.float64, order="C", copy=True if must_copy else None)
    except (TypeError, ValueError):
        for (row, column), value in np.ndenumerate(table):
            try:
                float(value)
            except (TypeError, ValueError):
                raise ValueError(
                    f"{name} has {str(value)!r}, not a number, at row {row}, column {column}"
                ) from None
        raise


def as_vector(values: Any, name: str, length: int) -> Vector:
    """Return a finite float64 copy of `values`, which must have `length` entries."""
    try:
        vector = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if vector.shape not in ((length,), (length, 1), (1, length)):
        raise ValueError(f"{name} must have {length} entries, but its shape is {vector.shape}")
    vector = vector.ravel()
    if not np.isfinite(vector).all():
        row = np.argmin(np.isfinite(vector))
        raise ValueError(f"{name} has {vector[row]} at row {row}")
    return vector


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def positive(value: Any, name: str, infinite: bool = False) -> float:
    """Return `value` as a float above zero, or refuse it by name."""
    if isinstance(value, Real) and float(value) > 0 and (infinite or math.isfinite(value)):
        return float(value)
    raise ValueError(f"{name} must be a positive number, not {value!r}")


def column_names(X: Any) -> tuple[str, ...] | None:
    """Return a DataFrame's column names, if they are distinct strings."""
    names = tuple(getattr(X, "columns", ()))
    named = names and all(isinstance(name, str) for name in names)
    return names if named and len(set(names)) == len(names) else None


def in_column_order(X: Any, names: Sequence[str] | None) -> Any:
    """Return the columns `names` of `X` in that order, where both sides have names."""
    given = column_names(X)
    if names is None or given is None:
        return X
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"the data lacks the training columns {missing}")
    return X[list(names)]


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a C-ordered view of `array` that cannot be written to. `array` itself is unchanged.

    Numba compiles a function once for writable arrays and again for read-only ones. Passing every
    input through here leaves one compilation.
    """
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def dense(X: Features) -> Matrix:
    return X.toarray() if sparse.issparse(X) else X


def compact(X: Features) -> Features:
    """Return `X` in the storage that suits its share of zeros, whichever way it came."""
    cells = X.shape[0] * X.shape[1]
    if sparse.issparse(X):
        return X.toarray() if X.nnz >= _DENSE_SHARE * cells else X
    if X.shape[1] >= _FEWEST_SPARSE_COLUMNS and np.count_nonzero(X) < _SPARSE_SHARE * cells:
        return sparse.csr_array(X)
    return X


def summed_by(groups: Indices, values: Vector, length: int) -> Vector:
    """Return the sum of the values in each group, from 0 to `length`."""
    return np.bincount(groups, values, length).astype(np.float64, copy=False)


def squared_norms(X: Features) -> Vector:
    """Return ‖x‖² for each row x."""
    if sparse.issparse(X):
        norms, filled = np.zeros(X.shape[0]), np.diff(X.indptr) > 0
        norms[filled] = np.add.reduceat(X.data**2, X.indptr[:-1][filled])
        return norms
    return np.einsum("ij,ij->i", X, X)


def row_lengths(X: Features) -> Vector:
    """Return how many stored entries each row has."""
    if sparse.issparse(X):
        return np.diff(X.indptr).astype(np.float64)
    return np.full(X.shape[0], float(X.shape[1]))


def used_columns(*tables: Features) -> tuple[Indices, list[Matrix]]:
    """Return the columns in which any of the tables has an entry, and each table dense on them."""
    if not sparse.issparse(tables[0]):
        return np.arange(tables[0].shape[1]), list(tables)
    columns = np.unique(np.concatenate([table.indices for table in tables])).astype(np.intp)
    narrowed = (
        sparse.csr_array(
            (table.data, np.searchsorted(columns, table.indices), table.indptr),
            shape=(table.shape[0], len(columns)),
        )
        for table in tables
    )
    return columns, [table.toarray() for table in narrowed]


def spans(length: int, step: int) -> list[slice]:
    """Cut range(length) into consecutive slices of at most `step` entries."""
    if 0 < length <= step:
        return [slice(0, length)]
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def with_column(X: Features, value: float) -> Features:
    """Return X with one more column, which holds `value`."""
    stack = sparse.hstack if sparse.issparse(X) else np.hstack
    return as_features(stack([X, np.full((X.shape[0], 1), value)]))


def rows_of(values: Any, rows: Indices, n_rows: int) -> Any:
    """Return these rows of anything with an entry for each of `n_rows`, and all else as it is."""
    if isinstance(values, list | tuple):
        return [values[row] for row in rows] if len(values) == n_rows else values
    is_by_row = getattr(values, "shape", ())[:1] == (n_rows,)
    return getattr(values, "iloc", values)[rows] if is_by_row else values
