"""The fitted attributes that show the model. Writing to one must not pass for changing it."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

# `classes_` is not among them: it is the model's own array, so a change to it reaches the model.
COPIES_OF_THE_MODEL = (
    "support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "offset_", "coef_",
    "probA_", "probB_",
)  # fmt: skip


class WeightsOfSparseFit(np.ndarray):
    """A dense `coef_` that also has the methods of scikit-learn's, which is then sparse."""

    def toarray(self) -> np.ndarray:
        return np.array(self)

    todense = toarray  # as in SciPy's sparse arrays

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from the weights is a plain array or number."""
        result = np.asarray(result)
        return result[()] if return_scalar else result


def frozen(value: Any) -> Any:
    """Return the value with its numbers locked, so that writing to them raises."""
    numbers = value.data if sparse.issparse(value) else value
    if isinstance(numbers, np.ndarray):
        numbers.flags.writeable = False
    return value
