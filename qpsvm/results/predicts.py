"""Prediction for answers that are not a `Solution`: a student's, an exact one, an extended QP's."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.numerics.arrays import Vector
from qpsvm.pickling import Pickled
from qpsvm.problems.base import BaseProblem
from qpsvm.results.model import Model
from qpsvm.results.of_answer import function_of, model_of


class Predicts(Pickled):
    """Gives `decision_function` and `predict` to a class that has these five attributes."""

    problem: BaseProblem
    coef: Any  # β for each row; None if the model is w and b alone
    w: Any
    b: Any
    rho: Any

    def decision_function(self, X: Any) -> Vector:
        """Return f(x) for each row of X, as floats; for `NuProblem`, f(x) / ρ."""
        return self._model().decision_values(X)[:, 0]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the user's label for each row; f(x) in regression; for one-class, -1 outside."""
        return self._model().predict(X)

    def _point_coef(self) -> Any:
        return self.coef

    def _model(self) -> Model:
        problem, coef = self.problem, self._point_coef()
        coef = np.zeros(problem.data.n_rows) if coef is None else np.array(coef, float)
        w = None if self.w is None else np.array(self.w, float)
        rho = None if self.rho is None else float(self.rho)
        return model_of(problem, function_of(problem, coef, w, float(self.b), rho))
