"""An object that never changes once it is made, also after it has been pickled."""

from __future__ import annotations

import copy
from dataclasses import FrozenInstanceError
from typing import Any

import numpy as np
from scipy import sparse

from qpsvm.numerics.arrays import read_only

# The constructor's argument that decides an attribute of another name.
_ARGUMENTS = {"costs": "sample_weight", "hard": "C", "classes": "y", "feature_names": "X"}


class Frozen:
    """After `_freeze`, its attributes cannot be set and its arrays cannot be written to."""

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
        kind = type(self)
        return {k: v for k, v in vars(self).items() if not hasattr(getattr(kind, k, 0), "__get__")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._frozen:  # arrays come out of a pickle writable
            self._freeze()


def _frozen_view(array: Any) -> Any:
    """Return a view of a dense or CSR array that refuses to be written to."""
    if not sparse.issparse(array):
        return read_only(array)
    view = copy.copy(array)
    view.data, view.indices, view.indptr = map(read_only, (array.data, array.indices, array.indptr))
    return view
