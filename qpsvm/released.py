"""Pickles name each class by the module that it had when they were written. Those keep loading.

Importing qpsvm adds a finder for the modules that have since moved. A module that still exists,
but has lost a class, calls `restore_names`.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MODEL = {"Machine": "model.decision_function.DecisionFunction", "Model": "model.trained.Model"}
_DISCARDED = "released.Discarded"
# For each module of a release, where each of its classes now is.
_MOVED = {
    "certificate": {"Certificate": "certificate.gap.Certificate", "Assessment": "released.Record"},
    "io.saved": {"SavedModel": "io.models.saved.SavedModel"},
    "kernels.gram": dict.fromkeys(("StoredGram", "TanhGram", "CombinedGram"), _DISCARDED),
    "model": _MODEL,
    "model.model": _MODEL,
    "multiclass": {"Pair": "training.train.Pair", "Training": "training.train.Training"},
    "problem": {"Problem": "problems.machines.classification.Problem", "Centred": _DISCARDED},
    "problems.classification": {"Problem": "problems.machines.classification.Problem"},
    "problems.losses": {"Interval": "problems.loss.Interval"}
    | dict.fromkeys(("Hinge", "SquaredHinge", "HardMargin"), _DISCARDED),
    "problems.nu_classification": {"NuProblem": "problems.machines.nu_classification.NuProblem"},
    "problems.one_class": {"OneClassProblem": "problems.machines.one_class.OneClassProblem"},
    "problems.regression": {
        "RegressionProblem": "problems.machines.regression.RegressionProblem",
        "NuRegressionProblem": "problems.machines.nu_regression.NuRegressionProblem",
    },
    "solution": {
        name: f"solution.solution.{name}" for name in ("Solution", "Status", "Raw", "Stats")
    },
    "teaching.equation": {"Equation": "teaching.theory.equation.Equation"},
    "teaching.exact": {"ExactSolution": "teaching.exact.solution.ExactSolution"},
    "teaching.formulate": {
        name: f"formulation.formulate.{name}" for name in ("ExtendedSolution", "Point")
    },
    "teaching.rational_qp": {"RationalQP": _DISCARDED},
    "teaching.standard_form": {"StandardForm": "formulation.standard_form.StandardForm"},
}


class Discarded:
    """Stands in for something that was only cached, and is computed again when it is needed."""

    def __new__(cls, *_: Any) -> Discarded:
        return super().__new__(cls)


class Record:
    """The attributes of an object of the first release, from which today's object is made."""


def restore_names(module_name: str) -> None:
    """Let a module answer to the names that it had in a release."""
    homes = _MOVED[module_name.removeprefix("qpsvm.")]

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        home, _, new_name = homes[name].rpartition(".")
        return getattr(import_module(f"qpsvm.{home}"), new_name)

    vars(sys.modules[module_name])["__getattr__"] = find


def renamed(state: dict[str, Any], **new_names: str) -> dict[str, Any]:
    """Return a pickled object's attributes under the names that they have now."""
    return {new_names.get(name, name): value for name, value in state.items()}


class _MovedModules(MetaPathFinder, Loader):
    """Comes last among the finders, so it is asked only for modules that no longer exist."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_moved = name.startswith("qpsvm.") and name.removeprefix("qpsvm.") in _MOVED
        return ModuleSpec(name, self) if is_moved else None

    def exec_module(self, module: ModuleType) -> None:
        restore_names(module.__name__)


sys.meta_path.append(_MovedModules())
