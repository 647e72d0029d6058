"""Turn an earlier answer into a feasible start, also after C or the kernel has changed."""

from __future__ import annotations

from typing import Any

import numpy as np

from qpsvm.arrays import as_vector
from qpsvm.solution import Solution
from qpsvm.solvers.block import rebalanced
from qpsvm.solvers.presolve import Reduced
from qpsvm.solvers.run import Answer


def warm_answer(problem: Reduced, earlier: Any) -> Answer:
    source = problem.source
    is_solution = isinstance(earlier, Solution)
    alpha = as_vector(earlier.alpha if is_solution else earlier, "warm_start", len(source.y))
    if is_solution and not (source.hard or earlier.problem.hard):
        # Rows at their bound tend to stay there, so α follows C; with none, α does not depend on C.
        if len(earlier.bounded) > len(earlier.free) or source.C < earlier.problem.C:
            alpha = np.where(
                alpha == earlier.problem.costs, source.costs, alpha * (source.C / earlier.problem.C)
            ) * (alpha > 0)
    alpha = np.clip(problem.reduce(Answer(alpha)).alpha, 0.0, problem.costs)
    return Answer(rebalanced(alpha, problem.y, problem.costs))
