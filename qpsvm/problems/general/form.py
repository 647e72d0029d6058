"""A problem with constraints, an ℓ1 penalty or custom terms, as one list of terms.

Every term is on a linear function of the model: `on_points` @ f(points) + `on_weights` @ w. The
machine's own terms come first. Each finite bound of a constraint then gives a hard term.

For example, the hinge of training row i has a single 1 in `on_points`, in column i. The constraint
w₁ ≥ 0 has a single 1 in `on_weights`. The constraint f(p) - f(q) ≥ 0 has +1 and -1 in `on_points`,
where p and q have been added to the points. Written out, a term's function is a·w + e·b. Its
*direction* a combines the points' features. Its *factor* e is the sum of its row of `on_points`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from qpsvm.kernels.combinations import CombinationGram
from qpsvm.kernels.definitions import Linear
from qpsvm.kernels.gram import Gram
from qpsvm.numerics.arrays import (
    UNIT_ROUNDOFF,
    Indices,
    Mask,
    Vector,
    as_features,
    dense,
)
from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.sums import precise_product
from qpsvm.problems.general.dual import GeneralDual, best_intercept
from qpsvm.problems.general.points import with_constraint_points
from qpsvm.problems.general.statements import Constraint, WeightConstraint
from qpsvm.problems.loss import Interval, Loss
from qpsvm.problems.primal import Offsets, Primal
from qpsvm.problems.term_list import TermList

# A row whose sum is below this share of its entries' sizes was meant to sum to 0.
_ZERO_ROW_SUM = 256 * UNIT_ROUNDOFF
_BOUND_SHARE = 1e-6  # of a bound counts toward its term's size, so that a huge one can be met
_LONGEST_W = 100  # times the model's own


@dataclass(frozen=True, eq=False)
class GeneralPrimal(Primal):
    factor: Vector

    def of(self, terms: Indices) -> GeneralPrimal:
        arrays = self.sign[terms], self.level[terms], self.margin[terms]
        return GeneralPrimal(*arrays, self.loss.of(terms), self.offsets, self.factor[terms])

    def best_offsets(self, scores: Vector, b: float | None) -> Offsets:
        if not self.offsets:
            return Offsets(0.0, Interval(0.0, 0.0))
        best = best_intercept(self.loss, self.kinks(scores), self.sign, self.factor)
        return Offsets(best.middle if b is None else b, best)


class ConstraintTerms(NamedTuple):
    """Where a constraint's terms are in the list, and which of its rows each is for."""

    constraint: Constraint
    terms: slice
    rows: Indices


class GeneralForm(TermList):
    """What solvers and the certificate get. Its rows are terms, and its `data` are the points."""

    target_shift = 0.0

    def __init__(self, problem: TermList) -> None:
        declaration, own = problem.declaration, problem.primal
        self.declaration, self.n_machine_terms = declaration, len(own.sign)
        self.n_training_rows = problem.data.n_rows  # they are the first of the points
        if hasattr(problem, "epsilon"):
            self.epsilon = problem.epsilon
        _check_features(problem)
        data, positions = with_constraint_points(problem.data, declaration.constraints)

        self.places, parts = list[ConstraintTerms](), [problem.term_combinations]
        for constraint in declaration.constraints:
            # A row's two bounds lie side by side, the lower one first.
            bounds = np.column_stack([constraint.low, constraint.high])
            rows, first = np.nonzero(np.isfinite(bounds))[0], sum(A.shape[0] for A in parts)
            self.places.append(ConstraintTerms(constraint, slice(first, first + len(rows)), rows))
            parts.append(constraint.A[rows])
        self.on_points, self.on_weights = _matrices(parts, positions, data)
        self.primal = _primal(own, declaration.constraints, self.on_points)

        # Only the points that some term uses take part, as in the test of the kernel.
        is_used = np.bincount(self.on_points[self.kept].indices, minlength=data.n_rows) > 0
        self.data = replace(data, weights=is_used.astype(np.float64))
        vars(self.data)["columns"] = None  # a constraint may be on a column that no row uses
        self.unit = problem.decision_unit or self._unit_from_targets()

    @cached_property
    def kept(self) -> Indices:
        """The terms of positive cost."""
        return np.flatnonzero(self.primal.loss.cost)

    @property
    def hard(self) -> bool:
        return self.primal.loss.has_hard

    @cached_property
    def dual(self) -> GeneralDual:
        primal, l1_ratio, features = self.primal, self.declaration.l1_ratio, self._directions()
        assert isinstance(primal, GeneralPrimal)
        gram: Gram = CombinationGram(self.data.gram, self.on_points)
        if features is not None:
            gram = Linear()._gram(features, features)
        target = primal.level + primal.sign * primal.margin
        return GeneralDual(
            gram, features, primal.sign, target, primal.loss, primal.offsets,
            factor=primal.factor, l1_ratio=l1_ratio, curvature=1 - l1_ratio, unit=self.unit,
        )  # fmt: skip

    def reduce(self, target_shift: float = 0.0) -> GeneralDual:
        return self.dual

    def _directions(self) -> Any:
        """Return each term's a, if the features are explicit."""
        if self.data.features is None:
            return None
        directions = self.on_points @ self.data.features
        if not sparse.issparse(directions):
            directions[self.n_machine_terms :] += dense(self.on_weights[self.n_machine_terms :])
            return directions
        return as_features(directions + self.on_weights)

    def point_coef(self, alpha: Vector) -> Vector:
        return (self.primal.sign * alpha) @ self.on_points

    def machine_multipliers(self, alpha: Vector) -> Vector:
        """Return β for the machine's own terms: by row, or by custom term."""
        beta = (self.primal.sign * alpha)[: self.n_machine_terms]
        return beta.reshape(-1, max(len(self.declaration.terms), 1)).sum(axis=1)

    @cached_property
    def term_sizes(self) -> Vector:
        """What each term's function would be if every f(x) and every wₖxₖ were of ordinary size."""
        sizes = abs(self.on_points).sum(axis=1)
        if self.on_weights.nnz:
            extents = self.data.shifted_features(centre=False).extents
            sizes = sizes + abs(self.on_weights) @ (1 / np.where(extents > 0, extents, 1.0))
        sizes = self.unit * sizes + _BOUND_SHARE * abs(self.primal.level)
        # The machine's own bounds, such as ε, may be far below the targets' spread.
        margins = abs(self.primal.margin)
        sizes = np.where(margins > 0, np.minimum(sizes, margins), sizes)
        return np.where(sizes > 0, sizes, self.unit)

    def cancels(self, digits: int) -> Mask:
        """Return the hard terms that lose so many digits, as a slope over a short step does.

        A kernel matrix holds squares of lengths, so it loses twice as many digits as features do.
        """
        uncancelled = abs(self.on_points) @ np.sqrt(abs(self.data.gram.diagonal))
        power = digits if self.data.features is None else 2 * digits
        return self.primal.loss.is_hard & (self.dual.gram.diagonal < uncancelled**2 / 10**power)

    @cached_property
    def _lengths(self) -> Vector:
        """‖a‖ for each term. Where its rounding matters, this is the least that it can be."""
        squares = self.dual.gram.diagonal.copy()
        for term in np.flatnonzero(self.cancels(digits=6)) if self.data.features is None else ():
            row = self.on_points[[term]]
            points = row.indices.astype(np.intp)
            scores = self.data.gram.sums(points, points, row.data)
            errors = scores.error + (len(points) + 2) * UNIT_ROUNDOFF * abs(scores.value)
            squares[term] = row.data @ scores.value - abs(row.data) @ errors
        return np.sqrt(np.maximum(squares, 0.0))

    def hard_term_size(self, scale: float, norm: float) -> Vector:
        """Return how far a model can move each term: ‖a‖ times the longest w worth having.

        A longer w would cost all of S. Outliers can make S huge, so the model's own ‖w‖ limits it
        too.
        """
        dual, ordinary_norm = self.dual, self.unit / self.typical_point_length
        longest_w = min(
            math.sqrt(2 * scale),
            scale / dual.l1_ratio if dual.l1_ratio else math.inf,
            _LONGEST_W * max(norm, ordinary_norm),
        )
        movement = self._lengths * longest_w + abs(dual.factor) * self.unit
        least = _BOUND_SHARE * abs(self.primal.level) + UNIT_ROUNDOFF * self.term_sizes
        return np.fmin(self.term_sizes, movement + least)[self.kept]

    @cached_property
    def typical_point_length(self) -> float:
        """The root mean square of ‖φ(x)‖ over the points in use."""
        return math.sqrt(abs(self.data.gram.diagonal[self.data.kept]).mean()) or 1.0

    def _unit_from_targets(self) -> float:
        """Return the size of f that a typical term asks for."""
        sizes, targets = abs(self.on_points).sum(axis=1), abs(self.primal.level)
        asks = (sizes > 0) & (targets > 0) & (self.primal.loss.cost > 0)
        asks[self.n_machine_terms :] = False  # a constraint's bound may be any distance away
        return float(np.median(targets[asks] / sizes[asks])) if asks.any() else 1.0


def _check_features(problem: TermList) -> None:
    features, declaration = problem.data.features, problem.declaration
    on_weights = [c for c in declaration.constraints if isinstance(c, WeightConstraint)]
    if features is None and (on_weights or declaration.l1_ratio):
        what = "a WeightConstraint" if on_weights else "l1_ratio"
        raise ValueError(
            f"{what} is about the entries of w, and this kernel has no explicit features to give "
            "w any: use the linear kernel or a FeatureMap"
        )
    for constraint in on_weights:
        if constraint.A.shape[1] != features.shape[1]:
            raise ValueError(
                f"a WeightConstraint's A needs a column for each of {features.shape[1]} features, "
                f"not {constraint.A.shape[1]}"
            )


def _matrices(parts: list[Any], positions: list[Indices | None], data: Any) -> tuple[Any, Any]:
    """Return `on_points` and `on_weights`. A part is on the points at `positions`, or else on w."""
    width = 1 if data.features is None else data.features.shape[1]
    on_points, on_weights = [], []
    for A, columns in zip(parts, positions, strict=True):
        count = A.shape[0]
        on_weights.append(A if columns is None else sparse.csr_array((count, width)))
        on_points.append(sparse.csr_array((count, data.n_rows)))
        if columns is not None:
            entries = A.data, columns[A.indices], A.indptr
            on_points[-1] = sparse.csr_array(entries, shape=(count, data.n_rows))
    return as_features(sparse.vstack(on_points)), as_features(sparse.vstack(on_weights))


def _primal(own: Primal, constraints: Any, on_points: Any) -> GeneralPrimal:
    """Return the machine's own terms, followed by a hard one for each finite bound."""
    bounds = np.concatenate([[], *(np.column_stack([c.low, c.high]).ravel() for c in constraints)])
    is_finite = np.isfinite(bounds)
    sign, zeros = np.resize([1.0, -1.0], len(bounds))[is_finite], np.zeros(is_finite.sum())
    factor = precise_product(on_points, np.ones(on_points.shape[1])).value * bool(own.offsets)
    factor[abs(factor) <= _ZERO_ROW_SUM * abs(on_points).sum(axis=1)] = 0.0
    return GeneralPrimal(
        np.append(own.sign, sign),
        np.append(own.level, bounds[is_finite]),
        np.append(own.margin, zeros),
        Loss.joined(own.loss, Loss(zeros + math.inf)),
        own.offsets,
        factor,
    )
