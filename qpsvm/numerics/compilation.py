"""Compile with Numba, and keep the code on disk for as long as its sources stay the same.

It also works where nothing can be written, and where Numba's JIT is switched off.
"""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core import event
from numba.core.caching import FunctionCache

# An environment variable, so that worker processes inherit it and do not repeat the advice.
_ADVICE_GIVEN = "_QPSVM_CACHE_ADVICE_GIVEN"


class _JitSwitch(event.Listener):
    """Lifts NUMBA_DISABLE_JIT while Numba defines or compiles a function, and then restores it.

    Projects set that variable to measure the coverage of their own Numba functions, which then run
    as plain Python. Ours cannot, because `Lanes` exists only in compiled code.
    """

    def __init__(self) -> None:
        self.earlier: list[int] = []  # a stack, since compiling a function compiles those it calls

    def on_start(self, _: Any = None) -> None:
        self.earlier.append(config.DISABLE_JIT)
        config.DISABLE_JIT = 0

    def on_end(self, _: Any = None) -> None:
        config.DISABLE_JIT = self.earlier.pop()


_jit_switch = _JitSwitch()
if config.DISABLE_JIT:
    event.register("numba:compile", _jit_switch)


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


def compiler(*, cache: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator like `njit(**options)`, which caches on disk if asked to and able to."""

    def decorate(function: Callable[..., Any]) -> Any:
        _jit_switch.on_start()
        try:
            dispatcher = njit(**options)(function)
        finally:
            _jit_switch.on_end()
        if cache:
            try:
                dispatcher._cache = _SourceKeyedCache(function)
            except RuntimeError:  # Numba found no folder that it can write to
                _advise_once()
        return dispatcher

    return decorate


def _advise_once() -> None:
    if _ADVICE_GIVEN not in os.environ:
        os.environ[_ADVICE_GIVEN] = "1"
        # It is logged, because a warning would stop a program that treats warnings as errors.
        logging.getLogger("qpsvm").warning(
            "qpsvm has nowhere to keep its compiled code, so every run compiles it again. "
            "To keep it, set NUMBA_CACHE_DIR to a folder that you can write to."
        )
