"""A problem of a solver study, with its held-out rows and the optimum that runs are judged by."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qpsvm.certificate.assessment import Assessment
from qpsvm.fit.held_out import HeldOut, held_out_score
from qpsvm.fit.tuning import SCORES
from qpsvm.kernels.definitions import Linear
from qpsvm.numerics.caching import cached_property
from qpsvm.problems.base import BaseProblem
from qpsvm.problems.tasks import REGRESSION
from qpsvm.results.answer import Answer
from qpsvm.results.predicts import assessed_function, model_of
from qpsvm.results.preparation import Layout
from qpsvm.studies.data_folder import digest_of
from qpsvm.studies.yardstick import model_error
from qpsvm.teaching.marking.optimum import Optimum

_JUDGING_TOL = 1e-10  # below any tier in use, so that rounding is settled wherever it matters
STORED_GAP = 1e-8  # the largest with which an optimum is stored


@dataclass(frozen=True, eq=False)
class LoadedProblem:
    optimum: Optimum
    test: tuple[Any, Any] | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # size, parameters and hashes
    modules: tuple[str, ...] = ()  # the user's, if a function of theirs built it

    @property
    def problem(self) -> BaseProblem:
        return self.optimum.problem

    def assess(self, answer: Answer) -> Assessment:
        return self.optimum.assess(answer, min(self.optimum.tol, _JUDGING_TOL))

    def model_error(self, objective: float, infeasibility: float) -> float:
        best = self.optimum.solution
        figures = objective, infeasibility, best.certificate.dual, best.assessment.scale
        return float(model_error(*figures))

    @cached_property
    def optimum_entry(self) -> dict[str, Any] | None:
        """What the manifest says of the optimum, if that can be certified."""
        if not self.optimum.is_known:  # the rows will say why
            return None
        solution = self.optimum.solution
        entry: dict[str, Any] = {
            "key": digest_of(self.facts),
            "gap_scale": solution.assessment.scale,
        }
        entry |= {"primal": solution.objective, "dual": solution.certificate.dual}
        if self.test is None:
            return entry
        X, width = self.test[0], self.problem.X.shape[1]
        # Sparse test rows may use features that training never saw. A linear model ignores those.
        if X.shape[1] > width and not isinstance(self.problem.kernel, Linear):
            return entry
        name, (_, *ends) = self._score(solution.assessment, solution.decision_bounds(X[:, :width]))
        return entry | {f"{name}_range": sorted(ends)}

    def held_out_figure(self, assessment: Assessment) -> dict[str, float]:
        """Return the accuracy, or in regression the root mean squared error."""
        if self.test is None:
            return {}
        name, (score, _, _) = self._score(assessment, None)
        return {name: score}

    def _score(self, assessment: Assessment, bounds: Any) -> tuple[str, list[float]]:
        assert self.test is not None
        (X, y), problem = self.test, self.problem
        model = model_of(problem, assessed_function(problem, assessment))
        f = replace(model, layout=Layout(problem.X.shape[1], exact_width=False)).decision_values(X)
        found = HeldOut(f, *np.array(bounds)[..., None]) if bounds else HeldOut.unbounded(f)
        name = "rmse" if problem.task is REGRESSION else "accuracy"
        return name, [abs(each) for each in held_out_score(SCORES[name][1], model, found, y)]
