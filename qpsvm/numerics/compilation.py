"""Loops that Numba compiles once they are worth it, and that run as plain Python until then.

Compiling the solver takes about ten seconds, and a small problem takes a tenth of one without it.
So a loop is interpreted while it has no compiled code on disk, the data are small, and the process
has not yet lost as much time as compiling would take. It is the same source either way.
"""

from __future__ import annotations

import hashlib
import logging
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache, update_wrapper
from pathlib import Path
from typing import Any

import numpy as np
from numba import config, njit
from numba.core.caching import FunctionCache
from numba.extending import register_jitable, typeof_impl

from qpsvm.numerics.caching import cached_property
from qpsvm.numerics.compile_clock import stopped_clock

_PATIENCE_SECONDS = 10.0
_LONGEST_ARRAY = 2048  # a longer argument, such as the rows to predict, is worth compiling for
# An environment variable, so that worker processes inherit it and do not repeat the advice.
_ADVICE_GIVEN = "_QPSVM_CACHE_ADVICE_GIVEN"
# The rounding bounds and the error-free sums rely on IEEE arithmetic as written. A function that
# does not refuse fastmath takes it from whichever caller compiles it first.
# These loops allocate nothing, so Numba's reference counting (`_nrt`) would only slow them.
_AS_WRITTEN: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "_nrt": False}

# These two are for functions that only other loops call.
inlined = register_jitable(forceinline=True, **_AS_WRITTEN)
# For one whose rounding no bound relies on: the compiler may reorder a sum to vectorise it.
reordered = register_jitable(**_AS_WRITTEN | {"fastmath": {"reassoc", "contract"}})

_is_compiling = threading.Event()


def compile_from_now_on() -> None:
    """Say that much work is coming, or that it will be timed."""
    _is_compiling.set()


class compiled:
    """Decorates a loop that Python calls. It releases the GIL, and its code is kept on disk."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.dispatcher = function, njit(nogil=True, **_AS_WRITTEN)(function)
        update_wrapper(self, function)
        with suppress(RuntimeError):  # Numba found no folder that it can write to
            self.dispatcher._cache = _SourceKeyedCache(function)

    def __call__(self, *arguments: Any) -> Any:
        if config.DISABLE_JIT or not (self._has_code or _is_worth_compiling(arguments)):
            with nullcontext() if config.DISABLE_JIT else stopped_clock, np.errstate(all="ignore"):
                return self.function(*arguments)
        if not self._has_code:
            self._has_code = True
            if self.dispatcher.stats.cache_path is None:
                _advise_once()
        return self.dispatcher(*arguments)

    @cached_property
    def _has_code(self) -> bool:
        folder = self.dispatcher.stats.cache_path
        return bool(folder) and any(Path(folder).glob(f"*.{self.function.__name__}-*.nbi"))


@typeof_impl.register(compiled)
def _type_in_other_loops(loop: compiled, context: Any) -> Any:
    return typeof_impl(loop.dispatcher, context)


def _is_worth_compiling(arguments: tuple[Any, ...]) -> bool:
    longest = max((len(each) for each in arguments if isinstance(each, np.ndarray)), default=0)
    is_large = _is_compiling.is_set() or longest > _LONGEST_ARRAY
    return is_large or stopped_clock.lost_seconds() > _PATIENCE_SECONDS


@cache
def _digest_of_shared_sources(is_solver: bool) -> str:
    """Hash the files whose functions and constants are compiled into other files' loops."""
    package, patterns = Path(__file__).parent.parent, ["numerics/*.py", "kernels/*.py"]
    if is_solver:
        patterns += ["solvers/smo/*.py", "solvers/decomposition/*.py", "problems/constraints.py"]
    paths = sorted(path for pattern in patterns for path in package.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


class _SourceKeyedCache(FunctionCache):
    """Numba's own cache notices a change only in the file that defines the function."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        is_solver = self._py_func.__module__.startswith("qpsvm.solvers.smo")
        return *super()._index_key(signature, codegen), _digest_of_shared_sources(is_solver)


def _advise_once() -> None:
    if _ADVICE_GIVEN not in os.environ:
        os.environ[_ADVICE_GIVEN] = "1"
        # It is logged, because a warning would stop a program that treats warnings as errors.
        logging.getLogger("qpsvm").warning(
            "qpsvm has nowhere to keep its compiled code, so every run compiles it again. "
            "To keep it, set NUMBA_CACHE_DIR to a folder that you can write to."
        )
