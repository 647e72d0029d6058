"""A pickle holds each of qpsvm's objects as plain data: a class name, a version and attributes.

It does not say which module the class is in, so a class may move. To change what an object
holds, raise `VERSION`, and convert the earlier attributes in `upgrades/pickles.py`.
"""

from __future__ import annotations

import functools
import sys
from importlib import import_module
from itertools import chain
from pkgutil import walk_packages
from typing import Any, TypeVar

import qpsvm

VERSION = 4  # pickles before it have no version, and name each class by its module
Kind = TypeVar("Kind", bound=type)


def pickled_by_name(kind: Kind) -> Kind:
    """Mark a class that users may store. Most do so by way of `Pickled`, which a tuple cannot."""
    kind.__reduce_ex__ = _reduce  # type: ignore[assignment]
    return kind


def _reduce(value: Any, _: int) -> tuple[Any, ...]:
    is_ours = type(value).__module__.startswith("qpsvm.")  # and not a user's subclass
    kind = type(value).__name__ if is_ours else type(value)
    if isinstance(value, tuple | str):  # a named tuple, or a member of a `StrEnum`
        return new, (kind, *value.__getnewargs__())  # type: ignore[union-attr]
    return new, (kind,), value.__getstate__() | {"_version": VERSION}


def new(kind: Any, *arguments: Any) -> Any:
    """Return an object with no attributes yet. Pickles name this function, so it cannot move."""
    kind = class_named(kind) if isinstance(kind, str) else kind
    return kind.__new__(kind, *arguments)


@functools.cache
def class_named(name: str) -> type:
    """Return qpsvm's one class of that name. Modules that are not loaded yet are tried last."""
    loaded = [module for module in list(sys.modules) if module.startswith("qpsvm.")]
    others = (found.name for found in walk_packages(qpsvm.__path__, "qpsvm."))
    if name in qpsvm.__all__:  # type: ignore[attr-defined]
        return getattr(qpsvm, name)
    for module in chain(loaded, (module for module in others if "__main__" not in module)):
        if getattr(found := vars(import_module(module)).get(name), "__module__", "") == module:
            return found  # type: ignore[return-value]
    raise ValueError(f"this pickle holds a {name}, which is from a later qpsvm: upgrade qpsvm")


@pickled_by_name
class Pickled:
    """The base of the classes that users may store."""

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached properties. Some of them are laid out for this processor."""
        kind, attributes = type(self), vars(self).items()
        return {k: v for k, v in attributes if not hasattr(getattr(kind, k, None), "__get__")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("_version", 3)
        if version > VERSION:
            raise ValueError("this pickle is from a later qpsvm: upgrade qpsvm")
        vars(self).update(state)
        if version < VERSION:
            import_module("qpsvm.upgrades.pickles").upgrade(self)
