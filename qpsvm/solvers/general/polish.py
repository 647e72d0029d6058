"""The polish of a general problem: the ordinary one, on proximal steps around the answer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qpsvm.problems.general.dual import GeneralDual
from qpsvm.results.answer import Answer, Origin
from qpsvm.solvers.general.proximal import SMALL_WEIGHT, ProximalStep, completed, working_columns
from qpsvm.solvers.polish.active_set import Polisher
from qpsvm.solvers.run import Run

_MOST_STEPS = 5  # each gains about four digits, once the free variables are right


def polished_points(dual: GeneralDual, answer: Answer, run: Run) -> Iterator[Answer]:
    """Yield each polished point that is worth certifying."""
    for steps_left in reversed(range(_MOST_STEPS)):
        with run.phase("polish"):
            answer = completed(dual, replace(answer, alpha=np.clip(answer.alpha, 0.0, dual.upper)))
            step = ProximalStep(dual, answer, SMALL_WEIGHT, working_columns(dual, answer, 0))
            polisher = Polisher(step.qp, step.start(), run)
            if polisher.polish() is None:
                return
            point = Answer(polisher.alpha, None, polisher.w, origin=Origin.WORKING_SET)
            answer = step.to_general(
                replace(point, scores=polisher.scores, rough=polisher.running_scores)
            )
        if step.error(answer) <= run.tol / 100 or steps_left == 0:
            yield answer
