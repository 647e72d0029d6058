"""A problem's rows, weights and kernel, with what is computed from them once and then shared."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.kernels.definitions import Kernel, Linear, Precomputed, as_kernel
from qpsvm.kernels.gram import Gram, SubsetGram, resolution_of
from qpsvm.kernels.mercer import BY_CONSTRUCTION, KernelCheck, check_kernel, symmetrise_rounding
from qpsvm.kernels.points import Points
from qpsvm.numerics.arrays import (
    UNIT_ROUNDOFF,
    Features,
    Indices,
    Matrix,
    Vector,
    as_features,
    as_vector,
    column_names,
    compact,
    dense,
    rows_of,
    squared_norms,
)
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.columns import UsedColumns
from qpsvm.numerics.compilation import compile_from_now_on
from qpsvm.numerics.duplicates import first_equal, first_equal_rows
from qpsvm.pickling import Pickled

_MEDIAN_ROWS = 256  # any shift keeps the optimum, so the median of a sample will do
_UNCOMPILED_ROWS, _UNCOMPILED_ENTRIES = 600, 2**17  # so much takes a second or two in plain Python
_WORTH_NOT_COPYING = 2**20  # entries


class ShiftedFeatures(NamedTuple):
    """Explicit features less `shift`."""

    features: Features
    shift: Vector
    extents: Vector  # the largest entry of each column, in size
    radii: Vector  # each row's distance from the centre


@dataclass(frozen=True, eq=False)
class TrainingSet(Pickled):
    """Problems that differ only in C, ν or ε share one of these."""

    X: Features
    weights: Vector
    kernel: Kernel
    features: Features  # φ(X), or None unless the kernel has an explicit map
    feature_names: tuple[str, ...] | None
    stored_resolution: float  # the spacing of the number type that a precomputed matrix came in
    _checks: dict[bool, KernelCheck] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_input(cls, X: Any, kernel: Any, sample_weight: Any, copy: bool = True) -> TrainingSet:
        """Check the user's arguments. X needs no copy if no problem outlives the call."""
        if isinstance(X, TrainingSet):
            return X
        kernel = Linear() if kernel is None else as_kernel(kernel)
        rows: Features = Points.of(X) if kernel._takes_as_they_are(X) else as_features(X, copy=copy)
        names, resolution = column_names(X), 2 * UNIT_ROUNDOFF
        weights = as_weights(sample_weight, rows.shape[0])
        if isinstance(kernel, Precomputed):
            if rows.shape[0] != rows.shape[1]:
                raise ValueError(f"a precomputed kernel must be square, not {rows.shape}")
            names, resolution = None, resolution_of(X)
            if resolution > 2 * UNIT_ROUNDOFF:  # float32's asymmetry would be too coarse to certify
                symmetrise_rounding(rows := dense(rows), resolution)
        if len(weights) > _UNCOMPILED_ROWS or getattr(rows, "size", 0) > _UNCOMPILED_ENTRIES:
            compile_from_now_on()
        features = kernel._features(rows)
        features = None if features is None else compact(features)
        return cls(rows, weights, kernel, features, names, resolution)

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @cached_property
    def kept(self) -> Indices:
        """The rows of positive weight. The others take no part in the problem."""
        return np.flatnonzero(self.weights)

    @cached_property
    def columns(self) -> UsedColumns | None:
        """The columns of `features` that are used, if most are not."""
        return UsedColumns.of(self.features)

    @cached_property
    def narrow_features(self) -> Features:
        """`features` on those columns. Solvers and the certificate work with these."""
        return self.features if self.columns is None else self.columns.narrow_rows(self.features)

    def narrow_w(self, w: Vector | None) -> Vector | None:
        """Return weights on `narrow_features`, given those or weights of the full width."""
        if w is None or self.columns is None or len(w) < self.columns.width:
            return w
        return self.columns.narrow_weights(w)

    @cached_property
    def gram(self) -> Gram:
        if self.features is not None:
            return Linear()._gram(self.narrow_features, self.narrow_features)
        return self.kernel._gram(self.X, self.X)

    @property
    def resolution(self) -> float:
        """The relative spacing of the number type that the kernel's values came in."""
        return max(self.stored_resolution, self.gram.resolution)

    def in_given_type(self, X: Features) -> Features:
        """Return X as float32, if a precomputed matrix came so. That says how much to forgive."""
        return X.astype(np.float32) if self.stored_resolution > 2 * UNIT_ROUNDOFF else X

    @cached_property
    def first_duplicate(self) -> Indices:
        """For each row, the first with the same features, or itself if there are no features."""
        if isinstance(self.kernel, Precomputed) or isinstance(self.X, Points):
            return np.arange(self.n_rows)
        return first_equal_rows(self.X)

    @cached_property
    def distinct(self) -> Indices:
        """The rows that repeat no earlier one."""
        return np.flatnonzero(self.first_duplicate == np.arange(self.n_rows))

    def kernel_check(self, sums_to_zero: bool) -> KernelCheck:
        """Return on what grounds the kernel is valid, or raise IndefiniteKernelError."""
        if self.kernel._always_valid:
            return KernelCheck(BY_CONSTRUCTION)
        if sums_to_zero not in self._checks:
            self._checks[sums_to_zero] = check_kernel(
                self.gram, self.kept, self.stored_resolution, sums_to_zero
            )
        return self._checks[sums_to_zero]

    def shifted_features(self, centre: bool) -> ShiftedFeatures:
        """Return the explicit features about their centre, or about the origin as they are."""
        return self._centred if centre else self._uncentred

    def _extents(self, X: Features) -> Vector:
        """Return the largest entry of each column, in size, among the kept rows."""
        X = X if len(self.kept) == self.n_rows else X[self.kept]
        if not sparse.issparse(X):
            return np.maximum(X.max(axis=0), -X.min(axis=0))
        extents = np.zeros(X.shape[1])
        np.maximum.at(extents, X.indices.astype(np.intp), np.abs(X.data).astype(np.float64))
        return extents

    @cached_property
    def _uncentred(self) -> ShiftedFeatures:
        X = self.narrow_features
        extents = self._extents(X)
        return ShiftedFeatures(X, np.zeros(X.shape[1]), extents, np.sqrt(squared_norms(X)))

    @cached_property
    def _centred(self) -> ShiftedFeatures:
        X, weights = self.narrow_features, self.weights
        mean = (weights / weights.sum()) @ X
        if not sparse.issparse(X):
            if len(self.kept) == self.n_rows and (as_they_are := _if_near_origin(X, mean)):
                return as_they_are
            X = X - mean
            X[weights == 0] = 0.0  # these rows take no part, and may be extreme
            extents = np.maximum(X.max(axis=0), -X.min(axis=0))
            return ShiftedFeatures(X, mean, extents, np.sqrt(squared_norms(X)))
        # The mean would fill in every zero. A median shifts only columns that are mostly filled.
        filled, shift = np.bincount(X.indices, minlength=len(mean)) > self.n_rows / 2, 0 * mean
        if filled.any():
            sample = X[self.kept[:: len(self.kept) // _MEDIAN_ROWS + 1]][:, filled]
            shift[filled] = np.quantile(dense(sample), 0.5, axis=0, method="lower")
        if shift.any():
            X = X - sparse.csr_array(shift[None])[np.zeros(self.n_rows, np.int32)]
        rest = mean - shift
        radii = np.sqrt(np.maximum(squared_norms(X) - 2 * (X @ rest) + rest @ rest, 0.0))
        return ShiftedFeatures(X, shift, self._extents(X), radii)

    def subset(self, rows: Indices) -> TrainingSet:
        """Return some of the rows, with whatever is already known about them."""
        X, features = input_rows(self.X, rows, rows, isinstance(self.kernel, Precomputed)), None
        if self.features is not None:
            features = X if self.features is self.X else self.features[rows]
        part = replace(self, X=X, weights=self.weights[rows], features=features)
        known = vars(self)
        if "first_duplicate" in known:
            has_duplicates = len(self.distinct) < self.n_rows
            first = (
                first_equal(self.first_duplicate[rows]) if has_duplicates else np.arange(len(rows))
            )
            vars(part)["first_duplicate"] = first
        if "gram" in known and self.gram.is_stored and not isinstance(self.kernel, Precomputed):
            vars(part)["gram"] = SubsetGram(self.gram, rows)
        return part

    def reweighted(self, weights: Vector) -> TrainingSet:
        """Return the same rows with other weights, and with any kernel values that are stored."""
        if weights is self.weights:
            return self
        other = replace(self, weights=weights)
        return other.with_gram(self.gram) if "gram" in vars(self) and self.gram.is_stored else other

    def changed(self, **changes: Any) -> TrainingSet:
        """Return the data with another X, kernel or sample_weight."""
        given = {"X": self.X, "kernel": self.kernel, "sample_weight": self.weights} | changes
        data = TrainingSet.from_input(**given)
        if "X" in changes:
            return data
        # The same rows keep their names and their number type.
        is_stored = isinstance(data.kernel, Precomputed)
        resolution = self.stored_resolution if is_stored else 2 * UNIT_ROUNDOFF
        return replace(data, feature_names=self.feature_names, stored_resolution=resolution)

    def copied(self) -> TrainingSet:
        """Return the data in arrays of its own."""
        X = self.X.copy()
        features = X if self.features is self.X else copy.deepcopy(self.features)
        return replace(self, X=X, weights=self.weights.copy(), features=features)

    def with_gram(self, gram: Gram) -> TrainingSet:
        """Return the same data, with the same kernel values coming from `gram`."""
        other = object.__new__(TrainingSet)
        vars(other).update(vars(self), gram=gram)
        return other

    def without_cache(self) -> TrainingSet:
        """Return the same data with only the kernel's test kept, so that a solve can be timed."""
        other = replace(self)
        other._checks.update(self._checks)
        return other


def input_rows(X: Any, rows: Indices, training: Indices, is_precomputed: bool) -> Any:
    """Return `rows` of X as input to a model that was trained on the rows `training`."""
    if not is_precomputed:
        return rows_of(X, rows, len(X) if isinstance(X, list | tuple) else X.shape[0])
    return X[rows][:, training] if sparse.issparse(X) else np.asarray(X)[np.ix_(rows, training)]


def _if_near_origin(X: Matrix, mean: Vector) -> ShiftedFeatures | None:
    """Return large features as they are, if centring would change too little to pay for a copy."""
    if X.size < _WORTH_NOT_COPYING:
        return None
    norms, highest, lowest = squared_norms(X), X.max(axis=0), X.min(axis=0)
    if mean @ mean > 0.05 * np.median(norms) or (abs(mean) > highest - lowest).any():
        return None
    return ShiftedFeatures(X, 0 * mean, np.maximum(highest, -lowest), np.sqrt(norms))


def as_weights(sample_weight: Any, n: int) -> Vector:
    if sample_weight is None:
        return np.ones(n)
    weights = as_vector(sample_weight, "sample_weight", n)
    if (weights < 0).any():
        row = np.argmax(weights < 0)
        raise ValueError(f"sample_weight is negative at row {row}: {weights[row]:g}")
    return weights
