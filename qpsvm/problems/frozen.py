"""A problem never changes once it is made, also after it has been pickled."""

from __future__ import annotations

import copy
from dataclasses import FrozenInstanceError
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import read_only
from qpsvm.pickling import Pickled
from qpsvm.problems.training_set import TrainingSet

# The constructor's argument that decides an attribute of another name.
_ARGUMENTS = {"costs": "sample_weight", "hard": "C", "classes": "y", "feature_names": "X"}


class Frozen(Pickled):
    """After `_freeze`, its attributes cannot be set and its arrays cannot be written to."""

    parameter_names: ClassVar[tuple[str, ...]]
    data: TrainingSet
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
        # A parameter may have the name of a cached property.
        state = super().__getstate__() | {k: getattr(self, k) for k in self.parameter_names}
        return state | {"X": self.data.X} if self._frozen else state  # X is stored only once

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._frozen:  # arrays come out of a pickle writable
            self._freeze()


def _frozen_view(array: Any) -> Any:
    """Return a view of a dense or CSR array that refuses to be written to."""
    if not sparse.issparse(array):
        return read_only(array)
    view = copy.copy(array)
    view.data, view.indices, view.indptr = map(read_only, (array.data, array.indices, array.indptr))
    return view
