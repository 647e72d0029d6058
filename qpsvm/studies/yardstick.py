"""The one test by which solvers are ranked, whether or not they give an α.

It asks how far the model's P is from the optimum, and how far the model is from feasible. The
optimum comes from a bound that is the same for every solver.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from qpsvm.certificate.assessment import Assessment
from qpsvm.certificate.gap import Certificate
from qpsvm.problems.base import BaseProblem


def model_figures(assessment: Assessment, problem: BaseProblem) -> dict[str, float]:
    """Return the two figures of an answer that the test needs. Neither depends on a dual bound."""
    figures = assessment.certificate
    # A certificate first scales a hard margin's model until it is feasible. This does not.
    objective = assessment.norm**2 / 2 if problem.dual.loss.is_hard_margin else figures.primal
    if assessment.narrow_w is None:  # a sum over a kernel's values may have lost digits
        objective += np.nan_to_num(figures.rounding * assessment.scale)
    infeasibility = figures.residuals["primal_feasibility"]
    return {"objective": float(objective), "infeasibility": float(infeasibility)}


@np.errstate(all="ignore")
def model_error(objective: Any, infeasibility: Any, lower_bound: Any, scale: Any) -> Any:
    """Return the larger of the two, as a share. It takes numbers, or columns of them."""
    distance = np.abs(objective - lower_bound)
    return np.maximum(np.where(distance == 0, 0.0, distance / scale), infeasibility)


def worst_condition(figures: Certificate) -> str:
    """Name what keeps an α from proving its model optimal. A gap is a sum of complementarities."""
    sizes = {"complementarity": abs(figures.gap), "rounding": figures.rounding}
    for name, size in figures.residuals.items():
        sizes[name] = max(size, sizes.get(name, 0.0))
    return max(sizes, key=lambda name: sizes[name]).replace("_", " ")
