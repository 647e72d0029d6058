"""A problem never changes once it is made, also after it has been pickled."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import FrozenInstanceError, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import UNIT_ROUNDOFF, read_only
from qpsvm.problems.parameters import FLAGS, NEUTRAL
from qpsvm.problems.training_set import TrainingSet

# The constructor's argument that decides an attribute of another name.
_ARGUMENTS = {"costs": "sample_weight", "hard": "C", "classes": "y", "feature_names": "X"}


class Frozen:
    """After `_freeze`, its attributes cannot be set and its arrays cannot be written to."""

    parameter_names: ClassVar[tuple[str, ...]]
    data: TrainingSet
    _state: Callable[..., None]  # sets the attributes from the data, the labels and the parameters
    _frozen = False

    def _freeze(self) -> None:
        state = vars(self)
        for name, value in state.items():
            if isinstance(value, np.ndarray) or sparse.issparse(value):
                state[name] = _frozen_view(value)
        state["_frozen"] = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self._frozen:
            raise FrozenInstanceError(
                "a problem cannot be changed, since its solutions' certificates refer to it. "
                f"Make a changed copy with problem.replace({_ARGUMENTS.get(name, name)}=...)."
            )
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"a problem's {name} cannot be deleted")

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached properties, which are quickly computed again."""
        state = {
            name: value
            for name, value in vars(self).items()
            if name in self.parameter_names or not hasattr(getattr(type(self), name, 0), "__get__")
        }
        return state | {"X": self.data.X} if self._frozen else state  # X is stored only once

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An earlier release may not have had these parameters.
        later = NEUTRAL | FLAGS | {"constraints": ()}
        state = {k: v for k, v in later.items() if k in self.parameter_names} | state
        if "data" not in state:
            return self._state(*_from_first_release(state), state)
        vars(self).update(state)
        if self._frozen:  # arrays come out of a pickle writable
            self._freeze()


def _from_first_release(state: dict[str, Any]) -> tuple[TrainingSet, Any]:
    """Return the data and the labels of a classifier that kept its rows itself."""
    is_single = state["_resolution"] > 2 * UNIT_ROUNDOFF
    X = state["X"].astype(np.float32) if is_single else state["X"]
    data = TrainingSet.from_input(X, state["kernel"], state["sample_weight"])
    labels = state["classes"][(state["y"] > 0).astype(np.intp)]
    return replace(data, feature_names=state["feature_names"]), labels


def _frozen_view(array: Any) -> Any:
    """Return a view of a dense or CSR array that refuses to be written to."""
    if not sparse.issparse(array):
        return read_only(array)
    view = copy.copy(array)
    view.data, view.indices, view.indptr = map(read_only, (array.data, array.indices, array.indptr))
    return view
