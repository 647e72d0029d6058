"""Finish a nearly optimal answer by finding which variables are free, and solving for them.

This is the primal active-set method (Nocedal and Wright, section 16.5). Guess which variables are
on a bound. Walk the others toward the Newton point at which none has a shortfall, and fix any that
meets its bound on the way. Free the variables that now break their KKT condition, and repeat. The
walk only raises the dual, so it cannot cycle.
"""

from __future__ import annotations

import numpy as np

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, Indices, Vector, dense
from qpsvm.numerics.simd import aligned
from qpsvm.numerics.stacks import exact_total
from qpsvm.numerics.sums import precise_combination
from qpsvm.problems.constraints import Constraints
from qpsvm.problems.dual import Dual
from qpsvm.results.answer import Answer, Origin
from qpsvm.solvers.decomposition.block import hessian_of
from qpsvm.solvers.decomposition.scores import Scores
from qpsvm.solvers.polish.faces import Face, FeatureFace, RidgeFace
from qpsvm.solvers.run import Run
from qpsvm.solvers.smo.newton import Workspace, walk
from qpsvm.solvers.smo.state import BETA, UPPER, initial_state, list_free

MOST_ROUNDS = 10  # factorisations for one solver's answer
MOST_FREE = 4000  # a factor is cubic in its variables: about a second at this size
_MOST_WORK = 2e10  # operations that all the walks together may take
_OPERATIONS_PER_WORK = 10  # the kernel's walk counts in nanoseconds
_CHEAP_FACE = 1e7  # a face of wide features is used only below this many operations
_LONG_MOVE = 0.1  # a move of this share of α leaves its rounding in w, which one more round removes
_TIE = 1e-6  # variables that meet their bounds this nearly together are fixed together
_FREE_IMBALANCE = 1e-10  # of the free α's sum: far below any tolerance, far above its rounding
_FEWEST_FREED = 16  # a round frees at most this many variables, or half as many as are free


class Polisher:
    """Holds the point between calls, so that a second call can go on from the first."""

    @np.errstate(all="ignore")
    def __init__(self, dual: Dual, answer: Answer, run: Run) -> None:
        self.dual, self.constraints, self.run = dual, dual.constraints, run
        self.rounds, self.work, self.settled = 0, 0.0, False
        self.has_walked_on_kernel = False
        self.alpha = np.clip(answer.alpha, 0.0, dual.upper)
        self.w, self.running_scores = answer.w, Scores(dual.gram, np.zeros(dual.n_rows))
        if dual.features is not None:
            self.w = self._implied_w() if self.w is None else self.w
            self._set_scores(dual.features @ self.w)
        elif answer.origin is Origin.WORKING_SET:
            self.running_scores = (answer.rough or Scores(dual.gram, answer.scores)).copy()
        else:
            self._add_to_scores(dual.coef(self.alpha))
        self.scale = dual.decision_scale(self.alpha, self.scores)
        if answer.origin is not Origin.WORKING_SET:
            self._guess_bounds()

    @property
    def scores(self) -> Vector:
        return self.running_scores.values

    def _set_scores(self, values: Vector) -> None:
        self.running_scores = Scores(self.dual.gram, values)

    def _guess_bounds(self) -> None:
        """An inexact solver leaves each α a little inside its bound. Put those on it."""
        dual, before = self.dual, self.alpha
        # With a tiny C all decision values are tiny, and so are the shortfalls.
        scale = min(self.scale, before.sum() * dual.typical_diagonal) or self.scale
        # With a ridge, a free variable has the shortfall ridge·α.
        misses = dual.shortfalls(self.scores)[0] - dual.ridge * before
        snapped = self.constraints.snap_to_bounds(before, misses, scale)
        self.alpha = dual.without_overlap(snapped)
        if self.w is None:
            self._add_to_scores(dual.coef(self.alpha - before))

    @np.errstate(all="ignore")  # a diverged answer may overflow, and then fails its certificate
    def polish(self, clearance: float = 0.0, scores: Vector | None = None) -> Answer | None:
        """Return the polished point, or None if no round could be taken.

        The free variables' constraints are met with `clearance` to spare. `scores` replaces the
        polisher's own with more precise ones.
        """
        dual, freed, first_round = self.dual, np.empty(0, np.intp), self.rounds
        self.settled = False
        if scores is not None:
            self._set_scores(scores)
        while self.rounds < MOST_ROUNDS and self.work < _MOST_WORK and self.run.seconds_left > 0:
            variables, before = np.union1d(self._free(), freed), self.alpha.copy()
            # Solve for the free variables: from the features if that is cheap, or else from K.
            if len(variables):
                self.running_scores.refine_to_float64(dual.row[variables], dual.coef(self.alpha))
                try:
                    if face := self._explicit_face(variables, clearance):
                        self._walk(face, variables)
                    elif not self._walk_on_kernel(variables, clearance):
                        break
                except np.linalg.LinAlgError:  # the point reached so far still stands
                    break
            elif self.w is not None:
                self._set_w(self._implied_w())
            self.rounds += 1
            self.run.polish_rounds += 1
            # Free the variables that now break their KKT condition. With none, this is the optimum.
            moved_far = abs(self.alpha - before).max() > _LONG_MOVE * self.alpha.max()
            needs_refining = moved_far and self.w is not None
            if needs_refining and scores is None:
                self._set_scores(dual.features @ self.w)
            freed = self._violators(clearance)
            if len(freed) == 0 and not needs_refining:
                self.settled = True
                break
        if self.rounds == first_round or not np.isfinite(self.alpha).all():
            return None
        alpha = self.constraints.rebalance(self.alpha) if self._is_imbalanced() else self.alpha
        return Answer(alpha.copy(), None, self._w_or_zero())

    def _is_imbalanced(self) -> bool:
        """Return whether some equality, such as Σ αᵢyᵢ = 0, is missed by more than rounding."""
        indicators, is_free = self.constraints.indicators, self.constraints.is_free(self.alpha)
        rounding = 4 * UNIT_ROUNDOFF * (indicators @ self.alpha)
        # The rounding of a huge α on its bound can be a real error in the free ones.
        of_free = _FREE_IMBALANCE * (indicators @ (self.alpha * is_free))
        allowed = np.where(of_free > 0, np.minimum(rounding, of_free), rounding)
        return bool((abs(self._imbalance()) > allowed).any())

    def _free(self) -> Indices:
        return np.flatnonzero(self.constraints.is_free(self.alpha))

    def _gradient(self, clearance: float) -> Vector:
        return self.dual.gradient(self.alpha, self.scores) + clearance * self.dual.sign

    def _imbalance(self) -> Vector:
        """Return what each group's Σβ lacks of its total."""
        beta, groups = self.dual.sign * self.alpha, self.constraints.groups
        return np.array([total - exact_total(beta[members]) for members, total in groups])

    def _implied_w(self) -> Vector:
        """Return Σ βᵢxᵢ."""
        coef = self.dual.coef(self.alpha)
        return precise_combination(self.dual.features, np.flatnonzero(coef), coef[coef != 0]).value

    def _set_w(self, w: Vector) -> None:
        assert self.w is not None
        self._set_scores(self.scores + self.dual.features @ (w - self.w))
        self.w = w

    def _add_to_scores(self, change: Vector) -> None:
        """Update a kernel model's scores for a change in each row's coefficient."""
        every_row = np.arange(len(change))
        self.running_scores.add(every_row, every_row, change)

    def _walk_on_kernel(self, variables: Indices, clearance: float) -> bool:
        """Take the Newton walk of `smo.newton`. Return False if the variables are too many."""
        dual, n = self.dual, len(variables)
        if n > MOST_FREE or not self.run.fits(32 * n * n):
            return False
        if self.w is not None and not self.has_walked_on_kernel:
            self._set_w(self._implied_w())
        self.has_walked_on_kernel = True
        if self._is_imbalanced():  # the walk keeps each Σβ as it finds it
            before, self.alpha = self.alpha, self.constraints.rebalance(self.alpha)
            self._update_model(dual.coef(self.alpha - before))
        H = hessian_of(dual, variables, aligned(n + 1, n + 1).ravel())
        part = Constraints(dual.sign[variables], dual.upper[variables], self.constraints.groups)
        state = initial_state(H, part, self.alpha[variables], self._gradient(clearance)[variables])
        # β is measured from where it is now, so that a change below its rounding still reaches w.
        state[BETA : UPPER + 1] -= state[BETA].copy()
        memory = Workspace.of_size(H.shape[1], len(H))
        memory.free[: len(H)] = np.arange(len(H))
        self.work += _OPERATIONS_PER_WORK * walk(H, state, memory, len(H), 0.0)
        if abs(state[BETA, :n]).max() > _TIE * self.alpha.max():  # its error grows with its length
            walk(H, state, memory, list_free(state, memory.free), 0.0)
        # A variable that the walk took to its upper bound is put exactly there.
        change, lowest, highest = state[BETA : UPPER + 1, :n]
        before, step = self.alpha.copy(), np.zeros(dual.n_variables)
        step[variables] = part.sign * change
        is_at_upper = change == np.where(part.sign > 0, highest, lowest)
        moved = np.clip((before + step)[variables], 0.0, part.upper)
        self.alpha[variables] = np.where(is_at_upper, part.upper, moved)
        self._update_model(dual.coef(self.alpha - before if self.w is None else step))
        return True

    def _update_model(self, change: Vector) -> None:
        """Update the scores, and w if there is one, for a change in each row's coefficient."""
        if self.w is None:
            self._add_to_scores(change)
        else:
            self._set_w(self.w + change @ self.dual.features)

    def _explicit_face(self, variables: Indices, clearance: float) -> Face | None:
        """Return a face that works from the features, if that costs little or less than K's."""
        if (w := self.w) is None:
            return None
        dual, n, d = self.dual, len(variables), len(w)
        gradient, mismatch = self._gradient(clearance)[variables], self._implied_w() - w
        X = dual.features[dual.row[variables]]
        indicators = self.constraints.indicators[:, variables]
        if dual.has_ridge:
            ridge, alpha = dual.ridge[variables], self.alpha[variables]
            if ridge.all() and d < n and d <= MOST_FREE and self.run.fits(100 * d * d):
                constraints = self.constraints.restricted(variables, alpha)
                return RidgeFace(X, gradient, constraints, w, mismatch, ridge)
            if n * n * (n + d) > _CHEAP_FACE:
                return None
            # A ridge is the same as one more feature for each variable, which it alone has.
            X = np.hstack([dense(X), np.diag(np.sqrt(ridge))])
            w = np.append(w, np.sqrt(ridge) * dual.sign[variables] * alpha)
            mismatch = np.append(mismatch, np.zeros(n))
        elif not ((d < n or n * n * d <= _CHEAP_FACE) and self.run.fits(32 * n * d)):
            return None
        return FeatureFace(dense(X), gradient, indicators, w, mismatch, self.scale)

    def _walk(self, face: Face, variables: Indices) -> None:
        """Take Newton steps on the face, each as far as the first bound that it meets."""
        sign, upper = self.dual.sign[variables], self.dual.upper[variables]
        alpha, imbalance, whole_steps = self.alpha[variables], self._imbalance(), 0
        # The second whole step refines the first, whose error grows with its length.
        while whole_steps < 2 and face.moving.any() and self.work < _MOST_WORK:
            step, best_length = face.step(imbalance)
            direction = step * sign
            # The ratio test: how far the step can go before each variable meets a bound.
            longest_step = np.where(direction > 0, upper - alpha, alpha) / abs(direction)
            longest_step[direction == 0] = np.inf
            length = min(best_length, longest_step.min())
            if not np.isfinite(length) or self.run.seconds_left <= 0:
                break
            moved = np.clip(alpha + length * direction, 0.0, upper)
            for blocked in np.flatnonzero(longest_step <= length * (1 + _TIE)).tolist():
                moved[blocked] = upper[blocked] if direction[blocked] > 0 else 0.0
                face.fix(blocked)
                self.work += face.cost
            change, is_whole = (moved - alpha) * sign, length == best_length
            face.move(change, is_whole)
            imbalance = imbalance - face.indicators @ change
            alpha, whole_steps = moved, whole_steps + 1 if is_whole else 0
        self.alpha[variables] = alpha
        self._set_w(face.w[: self.dual.features.shape[1]] if whole_steps else self._implied_w())

    def _violators(self, clearance: float) -> Indices:
        """Return the worst bound variables that break their condition by more than rounding."""
        constraints, gradient = self.constraints, self._gradient(clearance)
        free, can_rise, can_fall = constraints.is_free(self.alpha), *constraints.movable(self.alpha)
        rising = np.where(can_rise, gradient, -np.inf)
        falling = np.where(can_fall, gradient, np.inf)
        excess, needed = np.full(len(gradient), -np.inf), list[int]()
        # The free variables should all have the gradient b, or 0 if there is no intercept. Their
        # spread around it is rounding, and a bound variable must be off by more to count.
        if not constraints.groups:
            noise = 2 * abs(gradient[free]).max(initial=0.0)
            excess = np.maximum(rising, -falling) - 2 * noise - 64 * UNIT_ROUNDOFF * self.scale
        for members, imbalance in zip(constraints.indicators > 0, self._imbalance(), strict=True):
            if (agreeing := gradient[free & members]).size:
                b, noise = float(agreeing.mean()), float(np.ptp(agreeing))
                floor = 2 * noise + 64 * UNIT_ROUNDOFF * (self.scale + abs(b))
                excess[members] = np.maximum(rising - b, b - falling)[members] - floor
                continue
            # With no free variable, one must give way to an imbalance, or else a pair must move.
            i = int(np.where(members, rising, -np.inf).argmax())
            j = int(np.where(members, falling, np.inf).argmin())
            floor = 128 * UNIT_ROUNDOFF * (self.scale + abs(gradient[i]))
            if abs(imbalance) > 4 * UNIT_ROUNDOFF * self.alpha[members].sum():
                needed.append(i if imbalance > 0 else j)
            elif members[i] and members[j] and rising[i] - falling[j] > floor:
                needed += [i, j]
        worst = np.flatnonzero(excess > 0)
        worst = worst[np.argsort(-excess[worst])[: max(_FEWEST_FREED, int(free.sum()) // 2)]]
        return np.append(worst, needed).astype(np.intp)

    def _w_or_zero(self) -> Vector | None:
        """Return w, or an exact 0 if all of it is the rounding left by terms that cancel."""
        if self.w is None or np.ptp(self.scores) > 1e-9 * self.scale:
            return self.w
        terms = abs(self.dual.coef(self.alpha)) @ abs(self.dual.features)
        return self.w * 0 if (abs(self.w) <= 1e-12 * terms).all() else self.w
