"""Whether work fits in memory, asked before anything is allocated."""

from __future__ import annotations

from functools import cache

import psutil

from qpsvm.errors import TooLargeError

_ALWAYS_FITS = 2**26  # bytes not worth asking the system about


def available_bytes(size: float, limit: float | None = None, taken: float = 0.0) -> float:
    """Return what there is for work of `size` bytes. With no limit, half the machine's memory."""
    if limit is not None:
        return limit - taken
    return _ALWAYS_FITS if size <= _ALWAYS_FITS else _machine_bytes() / 2 - taken


@cache
def _machine_bytes() -> int:
    return psutil.virtual_memory().total


def reserve(
    size: float, what: str, way_round: str, limit: float | None = None, taken: float = 0.0
) -> None:
    """Refuse work that needs `size` bytes, if there are fewer."""
    if size > (available := available_bytes(size, limit, taken)):
        raise TooLargeError(
            f"{what} needs about {size / 1e9:.3g} GB, but the limit is "
            f"{available / 1e9:.3g} GB. {way_round}"
        )
