"""All that is known of earlier releases, so that what users stored with them still opens.

`pickles` converts the attributes of objects, and `studies` the files of a study. Model files need
no conversion, since each version only added fields.

A pickle from before version 0.4 names each class by the module that it was in. Importing qpsvm
adds a finder for those modules that are gone. A module that only lost a class sets its
`__getattr__` to `released_class`.
"""

from __future__ import annotations

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from qpsvm.pickling import class_named

_GONE = (
    "estimator.probability", "io.models.saved", "io.saved", "model",
    "model.decision_function", "model.model",
    "model.trained", "multiclass",
    "problem", "problems.classification", "problems.losses", "problems.nu_classification",
    "problems.one_class", "problems.regression", "solution", "solution.solution",
    "teaching.equation", "teaching.formulate", "teaching.rational_qp", "teaching.standard_form",
    "training", "training.train",
)  # fmt: skip
_RENAMED = {"Machine": "DecisionFunction", "SavedModel": "Model"}
_RENAMED |= dict.fromkeys(
    ("Centred", "CombinedGram", "HardMargin", "Hinge", "Raw", "SquaredHinge", "_GivenScores"),
    "Discarded",
)


class Discarded:
    """Stands in for a class that is gone. Its attributes were a cache, or are converted."""

    def __new__(cls, *_: Any) -> Discarded:
        return super().__new__(cls)


def released_class(name: str) -> type:
    """Return the class that has taken the place of the one with that name."""
    if not (name[0].isupper() or name in _RENAMED):
        raise AttributeError(name)
    return class_named(_RENAMED.get(name, name))


class _GoneModules(MetaPathFinder, Loader):
    """Comes last among the finders, so it is asked only for modules that no longer exist."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_gone = name.startswith("qpsvm.") and name.removeprefix("qpsvm.") in _GONE
        return ModuleSpec(name, self, is_package=True) if is_gone else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = released_class


sys.meta_path.append(_GoneModules())
