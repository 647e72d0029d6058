"""From an answer to a problem, to the model that predicts with it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qpsvm.certificate.assessment import Assessment
from qpsvm.kernels.definitions import Precomputed
from qpsvm.numerics.arrays import Vector
from qpsvm.numerics.caching import cached_property
from qpsvm.pickling import Pickled
from qpsvm.problems.base import BaseProblem
from qpsvm.results.decision_function import DecisionFunction
from qpsvm.results.model import Model
from qpsvm.results.preparation import Layout


class Predicts(Pickled):
    """Gives predictions to a class that has `problem`, `coef`, `w`, `b` and `rho`."""

    problem: BaseProblem

    def decision_function(self, X: Any) -> Vector:
        """Return f(x) for each row of X, as floats; for `NuProblem`, f(x) / ρ."""
        return self._model.decision_function(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the user's label for each row; f(x) in regression; for one-class, -1 outside."""
        return self._model.predict(X)

    @cached_property
    def _model(self) -> Model:
        return model_of(self.problem, self._function())

    def _function(self: Any) -> DecisionFunction:
        """`coef` is None if the model is w and b alone. The numbers may be fractions."""
        coef = np.zeros(1) if self.coef is None else np.array(self.coef, float)
        w = None if self.w is None else np.array(self.w, float)
        return function_of(self.problem, coef, w, float(self.b), float(self.rho or 0))


def function_of(
    problem: BaseProblem, coef: Vector, w: Vector | None, b: float, rho: float | None
) -> DecisionFunction:
    """Return the decision function on the training rows. The ν classifier's is divided by ρ."""
    divisor = problem.output_divisor(rho)
    support, columns = np.flatnonzero(coef), problem.data.columns
    if w is not None:
        w = w / divisor
        if columns is not None and len(w) < columns.width:
            w = columns.sparse_weights(w)
    return DecisionFunction(support, coef[support] / divisor, b / divisor, w)


def assessed_function(problem: BaseProblem, assessment: Assessment) -> DecisionFunction:
    """Return the function that a certificate is about. Its rows may include constraints' points."""
    coef, offsets = problem.with_all_terms.point_coef(assessment.alpha), assessment.offsets
    return function_of(problem, coef, assessment.narrow_w, offsets.b, offsets.rho)


def model_of(problem: BaseProblem, function: DecisionFunction) -> Model:
    """Return the model of that one function, with a copy of its support vectors."""
    vectors = None
    if not isinstance(problem.kernel, Precomputed):
        vectors = problem.with_all_terms.data.X[function.rows]
        function = replace(function, rows=np.arange(len(function.rows)))
    classes = np.array(getattr(problem, "classes", []))
    layout = Layout(problem.X.shape[1], problem.feature_names)
    return Model(
        problem.kernel, classes, vectors, [function], layout, problem.machine, problem.task.name
    )
