"""Many classifiers on parts of one training set, such as its pairs of classes, stated at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qpsvm.kernels.gram import SubsetGram
from qpsvm.numerics.arrays import Indices, Mask
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.declaration import Declaration
from qpsvm.problems.dual import Dual
from qpsvm.problems.tasks import CLASSIFICATION
from qpsvm.problems.training_set import TrainingSet


class ProblemStack(BaseProblem):
    """Classifiers with one hinge term and an intercept. `y` and the weights have a column for each.

    Shorter columns are padded with rows of zero weight, which change neither P nor D. A stack
    offers only what the certificate reads, and is never handed to `solve`.
    """

    task = CLASSIFICATION

    def __init__(
        self,
        data: TrainingSet,
        members: Sequence[Indices],
        is_positive: Sequence[Mask],
        declaration: Declaration,
    ) -> None:
        """Each problem is on the rows `members` of `data`, all of positive weight."""
        self.data, self.declaration, self.members = data, declaration, members
        sizes = np.array([len(rows) for rows in members])
        is_row = np.arange(sizes.max()) < sizes[:, None]
        rows, y = np.zeros(is_row.shape, np.intp), np.ones(is_row.shape)
        rows[is_row] = np.concatenate(members)
        y[is_row] = np.where(np.concatenate(is_positive), 1.0, -1.0)
        self.rows, self.y = rows.T, y.T
        self.sample_weight = np.where(is_row, data.weights[rows], 0.0).T

    @property
    def kept(self) -> Indices:
        return np.arange(len(self.rows))

    @cached_property
    def dual(self) -> Dual:
        """The duals side by side. Of their `gram`, only the diagonal may be read."""
        return replace(self.reduce(), gram=SubsetGram(self.data.gram, self.rows))

    def dual_of(self, number: int) -> Dual:
        """Return one problem's own dual, for a solver."""
        rows, dual = self.members[number], self.dual
        own = slice(len(rows)), number
        vectors = dual.sign[own], dual.target[own], dual.loss.of(own)
        return Dual(SubsetGram(self.data.gram, rows), None, *vectors, dual.offsets)
