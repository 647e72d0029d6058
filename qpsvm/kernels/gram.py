"""The matrix K[i, j] = k(A[i], B[j]) as an operator that is never stored whole."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qpsvm.kernels.points import Points
from qpsvm.numerics.arrays import (
    UNIT_ROUNDOFF,
    Features,
    Indices,
    Matrix,
    Vector,
    as_features,
    dense,
    spans,
)
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.simd import aligned
from qpsvm.numerics.sums import Sums, precise_product
from qpsvm.numerics.threads import parallel_map
from qpsvm.upgrades import released_class

__getattr__ = released_class  # earlier pickles look for classes here

EXPENSIVE_COST = 150  # above this, a value is worth keeping even if it is used only twice
# Double-double arithmetic on a tile holds about twenty arrays, so its tiles are smaller.
_PRECISE_TILE_SHAPE = (128, 128)
_DIAGONAL_STEP = 128  # rows in each square that is computed only for its diagonal
_BATCH_FORM = (
    "If k(x, z) takes two single points, pass lambda A, B: [[k(x, z) for z in B] for x in A]."
)


class Tile(NamedTuple):
    """A rectangle within a block, which can index the block's matrix."""

    down: slice
    across: slice


class Gram(ABC):
    """Blocks of K and products with K. Only `block` is required; the rest is built on it.

    Squares and products are formed a tile at a time, so they need little memory beyond the result.
    """

    shape: tuple[int, int]
    cost = 200  # roughly, the multiplications that one entry is worth
    resolution = 2 * UNIT_ROUNDOFF  # the spacing of the number type that the entries came in
    tile_shape = (256, 256)  # half a megabyte: it stays in cache, and outweighs Python's overhead
    thread_safe = True  # whether several tiles may be computed at once
    is_stored = False  # whether entries are read from memory, at least once they have been computed

    @property
    def is_expensive(self) -> bool:
        return self.cost > EXPENSIVE_COST

    @abstractmethod
    def block(self, rows: Indices, columns: Indices) -> Matrix:
        """Return K[rows][:, columns] as a new array."""

    def block_error(self, rows: Indices, columns: Indices) -> Matrix:
        """Bound the error of each entry. Values that a user supplies are exact by definition."""
        return np.zeros((len(rows), len(columns)))

    def product_error(
        self, rows: Indices, columns: Indices, sizes: Vector, term_sizes: Vector
    ) -> Vector:
        """Bound what the entries' errors do to a product with coefficients of these `sizes`.

        `term_sizes` is |K| @ sizes, which a subclass may use for a bound that costs less. The
        arguments may have a column for each problem of a stack.
        """
        if rows.ndim == 2:
            return np.transpose(
                list(map(self.product_error, rows.T, columns.T, sizes.T, term_sizes.T))
            )
        out = np.zeros(len(rows))

        def add(tile: Tile) -> None:
            down, across = tile
            out[down] += self.block_error(rows[down], columns[across]) @ sizes[across]

        self._for_each_tile(add, rows, columns)
        return out

    def precise_block(self, rows: Indices, columns: Indices) -> Sums:
        """Return the block with its error bound, in double-double arithmetic if there is a way."""
        values = self.block(rows, columns)
        return Sums(values, np.zeros_like(values), self.block_error(rows, columns))

    def fill(self, rows: Indices, columns: Indices, out: Matrix) -> None:
        """Write a block of a symmetric K to `out`, and something finite to its padding."""
        out[:, len(columns) :] = 0.0

        def fill_tile(tile: Tile) -> None:
            out[tile] = self.block(rows[tile.down], columns[tile.across])

        self._for_each_tile(fill_tile, rows, columns)

    def square(self, rows: Indices, out: Matrix | None = None) -> Matrix:
        """Return K[rows][:, rows] with finite padding to whole vectors, in `out` if given."""
        square = aligned(len(rows), len(rows)) if out is None else out
        square[:, len(rows) :] = 0.0

        def fill(tile: Tile) -> None:
            down, across = tile
            if across.stop > down.start:  # the tiles wholly below the diagonal are mirror images
                square[tile] = block = self.block(rows[down], rows[across])
                if across.start >= down.stop:
                    square[across, down] = block.T

        self._for_each_tile(fill, rows, rows)
        return square

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        """Return K[rows][:, columns] @ coef."""
        out = np.zeros(len(rows))

        def add(tile: Tile) -> None:
            out[tile.down] += self.block(rows[tile.down], columns[tile.across]) @ coef[tile.across]

        self._for_each_tile(add, rows, columns)
        return out

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        """Return `times` with an error bound; `precise` asks for a tighter one at a higher cost."""
        out = np.zeros((3, len(rows)))

        def add(tile: Tile) -> None:
            down, across = tile
            part = self._tile_sums(rows[down], columns[across], coef[across], precise)
            out[:, down] = Sums(*out[:, down]).plus(part)

        self._for_each_tile(add, rows, columns, _PRECISE_TILE_SHAPE if precise else None)
        return Sums(*out)

    def stacked_sums(self, rows: Indices, coef: Matrix) -> Sums:
        """Return `sums` within each column of `rows`, with that column of `coef`."""
        out = np.empty((3, *coef.T.shape))

        def add_up(number: int) -> None:
            own, support = rows[:, number], coef[:, number].nonzero()[0]
            out[:, number] = self.sums(own, own[support], coef[support, number])

        parallel_map(add_up, range(coef.shape[1]))
        return Sums(*(part.T for part in out))

    def precise_sums_of_each(self, rows: Indices, columns: Indices, coef: Matrix) -> Sums:
        """Return the precise `sums` for each column of `coef`, in the same column of the result."""
        return Sums(*np.stack([self.sums(rows, columns, each, True) for each in coef.T], axis=-1))

    def in_whole_matrix(self, rows: Indices) -> tuple[Matrix, Indices] | None:
        """Return a stored symmetric matrix that holds this one, and where these rows are in it."""
        return None

    def _tile_sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool) -> Sums:
        """Return `sums` for one tile. Entries off by E move the product by at most E·|coef|."""
        if precise:
            high, low, entry_error = self.precise_block(rows, columns)
            product = precise_product(high, coef).plus(precise_product(low, coef))
        else:
            entry_error = self.block_error(rows, columns)
            product = precise_product(self.block(rows, columns), coef)
        return Sums(product.high, product.low, product.error + entry_error @ abs(coef))

    @cached_property
    def diagonal(self) -> Vector:
        """k(x, x) for each row, where A and B are the same."""
        rows = np.arange(self.shape[0])
        out = np.empty(len(rows))
        for span in spans(len(rows), _DIAGONAL_STEP):
            out[span] = self.block(rows[span], rows[span]).diagonal()
        return out

    @cached_property
    def rough(self) -> Gram | None:
        """The square matrix in float32, if that is faster. It has only `times` and `resolution`."""
        return None

    def _for_each_tile(
        self,
        task: Callable[[Tile], None],
        rows: Indices,
        columns: Indices,
        tile_shape: tuple[int, int] | None = None,
    ) -> None:
        """Call `task` on each tile of a block. Tiles that share rows are taken in order."""
        height, width = tile_shape or self.tile_shape
        if 0 < len(columns) < width:  # a narrow block has taller tiles of the same area
            height *= width // len(columns)

        def along_strip(down: slice) -> None:
            for across in spans(len(columns), width):
                task(Tile(down, across))

        self._for_each_span(along_strip, spans(len(rows), height))

    def _for_each_span(self, task: Callable[[slice], None], pieces: list[slice]) -> None:
        """Call `task`, which computes entries, on each piece, in threads if that is safe."""
        if self.thread_safe:
            parallel_map(task, pieces)
        else:
            for piece in pieces:
                task(piece)


class FunctionGram(Gram):
    """The values of a user's function (A, B) -> block."""

    tile_shape = (512, 512)  # larger, since each call may check and convert its input
    thread_safe = False  # a user's code is not known to be

    def __init__(
        self, function: Callable[[Features, Features], Matrix], A: Features, B: Features
    ) -> None:
        self.function, self.A, self.B = function, A, B
        self.shape = (A.shape[0], B.shape[0])

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        # Indexing by arrays copies, so the function cannot change the data by writing to its input.
        A, B = self.A[rows], self.B[columns]
        try:
            values = self.function(*(X.items if isinstance(X, Points) else X for X in (A, B)))
        except Exception as error:
            error.add_note(f"A kernel function is given two batches of points. {_BATCH_FORM}")
            raise
        if np.shape(values) != (len(rows), len(columns)):
            raise ValueError(
                f"a kernel function takes two tables of rows: for {len(rows)} and {len(columns)} "
                f"rows it must return that shape, not {np.shape(values)}. {_BATCH_FORM}"
            )
        self.resolution = resolution_of(values)
        return dense(as_features(values, "the kernel function's result", copy=True))


class SubsetGram(Gram):
    """The square part of another Gram matrix on some of its rows."""

    def __init__(self, whole: Gram, kept: Indices) -> None:
        self.whole, self.kept, self.shape = whole, kept, (len(kept), len(kept))
        self.cost, self.thread_safe, self.is_stored = whole.cost, whole.thread_safe, whole.is_stored

    @property
    def resolution(self) -> float:  # type: ignore[override]  # a function's is known once called
        return self.whole.resolution

    def block(self, rows: Indices, columns: Indices) -> Matrix:
        return self.whole.block(self.kept[rows], self.kept[columns])

    def block_error(self, rows: Indices, columns: Indices) -> Matrix:
        return self.whole.block_error(self.kept[rows], self.kept[columns])

    def product_error(
        self, rows: Indices, columns: Indices, sizes: Vector, term_sizes: Vector
    ) -> Vector:
        return self.whole.product_error(self.kept[rows], self.kept[columns], sizes, term_sizes)

    def precise_block(self, rows: Indices, columns: Indices) -> Sums:
        return self.whole.precise_block(self.kept[rows], self.kept[columns])

    def fill(self, rows: Indices, columns: Indices, out: Matrix) -> None:
        self.whole.fill(self.kept[rows], self.kept[columns], out)

    def square(self, rows: Indices, out: Matrix | None = None) -> Matrix:
        return self.whole.square(self.kept[rows], out)

    def times(self, rows: Indices, columns: Indices, coef: Vector) -> Vector:
        return self.whole.times(self.kept[rows], self.kept[columns], coef)

    def sums(self, rows: Indices, columns: Indices, coef: Vector, precise: bool = False) -> Sums:
        return self.whole.sums(self.kept[rows], self.kept[columns], coef, precise)

    def stacked_sums(self, rows: Indices, coef: Matrix) -> Sums:
        return self.whole.stacked_sums(self.kept[rows], coef)

    def precise_sums_of_each(self, rows: Indices, columns: Indices, coef: Matrix) -> Sums:
        return self.whole.precise_sums_of_each(self.kept[rows], self.kept[columns], coef)

    def in_whole_matrix(self, rows: Indices) -> tuple[Matrix, Indices] | None:
        return self.whole.in_whole_matrix(self.kept[rows])

    @cached_property
    def diagonal(self) -> Vector:
        return self.whole.diagonal[self.kept]

    @cached_property
    def rough(self) -> Gram | None:
        return self.whole.rough and SubsetGram(self.whole.rough, self.kept)


def resolution_of(values: object) -> float:
    """Return the relative spacing of the number type of `values`."""
    dtype = getattr(values, "dtype", None) or np.asarray(values).dtype
    float64_spacing = 2 * UNIT_ROUNDOFF
    if dtype.kind != "f":
        return float64_spacing
    return max(float(np.finfo(dtype).eps), float64_spacing)
