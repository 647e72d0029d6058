"""Where a kernel is likeliest to be invalid, if it has too many rows to factorise.

Project every φ(x) on the span of a few *landmark* rows. What the projections leave of K is its
Schur complement S, and K is positive semidefinite only if S is. S lacks K's largest eigenvalues, so
a fault shows in it more plainly. Nothing here is a proof: `mercer.py` tests what is found.
"""

from __future__ import annotations

from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import eigh

from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import Indices, Matrix, Vector, spans
from qpsvm.numerics.threads import parallel_map

_SAMPLE_ROWS = 700  # these many random rows are tested with the extreme ones
_EXTREME_ROWS = 75  # by each measure of being extreme
_LANDMARKS = 100
_TILE_ROWS = 256  # a tile of S then stays in cache
_STRIP_ROWS = 4096
_LANCZOS_STEPS = 24  # each is a pass over the whole matrix


class SchurComplement:
    """S on `rows`. Where Σβ = 0, the origin of φ is first moved to the landmarks' mean."""

    def __init__(self, gram: Gram, rows: Indices, sums_to_zero: bool) -> None:
        self.gram, self.rows, self.sums_to_zero = gram, rows, sums_to_zero
        self.sample = np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False)
        self.landmarks = landmarks = self.sample[:_LANDMARKS]
        inner = gram.block(landmarks, landmarks)
        centre = inner.mean(axis=1) * sums_to_zero
        values, vectors = eigh((inner + inner.T) / 2 - centre - centre[:, None] + centre.mean())
        is_used = values > 1e-8 * abs(values).max()
        self.basis = vectors[:, is_used] / np.sqrt(values[is_used])

        cross = np.vstack([gram.block(rows[s], landmarks) for s in spans(len(rows), _STRIP_ROWS)])
        own = cross.mean(axis=1) * sums_to_zero
        self.projections = (cross - centre - own[:, None] + centre.mean()) @ self.basis
        # S = K - left @ right.T, where the last two columns move the origin.
        shift, ones = own - centre.mean() / 2, np.ones(len(rows))
        self.left = np.column_stack([self.projections, shift, ones])
        self.right = np.column_stack([self.projections, ones, shift])
        self.squared_distance = gram.diagonal[rows] - 2 * shift
        self.diagonal = self.squared_distance - (self.projections**2).sum(axis=1)
        sizes = np.sqrt(np.maximum(abs(gram.diagonal[rows]), abs(self.squared_distance)))
        self.sizes = np.where(sizes > 0, sizes, sizes.max() or 1.0)

    def extreme_rows(self) -> Indices:
        """Return the random sample, and the rows that are extreme in any of four ways."""
        diagonal = self.gram.diagonal[self.rows]
        measures = diagonal, -diagonal, -self.squared_distance, self.diagonal
        extreme = [self.rows[np.argpartition(m, _EXTREME_ROWS)[:_EXTREME_ROWS]] for m in measures]
        return np.unique(np.concatenate([self.sample, *extreme]))

    def worst_pairs(self) -> Indices:
        """Return the rows of the entries that most break Sᵢⱼ² ≤ SᵢᵢSⱼⱼ, or Kᵢⱼ = Kⱼᵢ."""
        rows, lengths = self.rows, np.sqrt(np.maximum(self.diagonal, 0.0))

        def worst_in(tile: tuple[slice, slice]) -> list[tuple[float, int, int]]:
            down, across = tile
            K, found = self.gram.block(rows[down], rows[across]), []
            asymmetry = abs(K - self.gram.block(rows[across], rows[down]).T)
            K -= self.left[down] @ self.right[across].T
            for excess in (abs(K) - np.outer(lengths[down], lengths[across]), asymmetry):
                excess /= np.outer(self.sizes[down], self.sizes[across])
                i, j = np.unravel_index(excess.argmax(), excess.shape)
                found.append((float(excess[i, j]), int(rows[down][i]), int(rows[across][j])))
            return found

        tiles = list(combinations_with_replacement(spans(len(rows), _TILE_ROWS), 2))
        by_measure = zip(*parallel_map(worst_in, tiles), strict=True)
        worst = [pair for found in by_measure for _, *pair in sorted(found)[-_EXTREME_ROWS // 3 :]]
        return np.unique(worst)

    def lowest_direction(self, K: Matrix) -> Vector:
        """Return a c, with an entry for each row of K, that makes cᵀKc about as low as it can be.

        This is the method of Lanczos: the best c among v, Sv, S²v and so on, for a random v.
        """
        rows, sizes = self.rows, self.sizes
        direction, strips = np.zeros(len(K)), spans(len(K), _TILE_ROWS)
        basis, products = np.zeros((2, _LANCZOS_STEPS, len(rows)))
        vector = np.random.default_rng(0).normal(size=len(rows))
        for step in range(_LANCZOS_STEPS):
            for _ in range(2):  # once leaves too much of the earlier vectors in it
                vector = vector - (basis @ vector) @ basis
            basis[step] = vector / (np.linalg.norm(vector) or 1.0)
            direction[rows] = c = basis[step] / sizes
            product = np.concatenate(parallel_map(lambda strip: K[strip] @ direction, strips))
            product = product[rows] - self.left @ (c @ self.right)
            vector = products[step] = product / sizes
        c = eigh(basis @ products.T, subset_by_index=(0, 0))[1][:, 0] @ basis / sizes

        # The landmarks cancel the projection of Σ cᵢφ(xᵢ), which turns cᵀSc into cᵀKc.
        direction[rows] = c
        direction[self.landmarks] -= self.basis @ (c @ self.projections)
        direction[self.landmarks] -= self.sums_to_zero * direction.sum() / len(self.landmarks)
        return direction / (np.linalg.norm(direction) or 1.0)
