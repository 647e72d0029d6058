"""One small record for each CVXPY backend: how to tell it a tolerance and its limits."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

BYTES_PER_ENTRY = 160  # of a dense matrix, through CVXPY's sparse copies and a backend's factors


@dataclass(frozen=True)
class Backend:
    name: str
    tolerances: tuple[str, ...] = ()  # all are set to the tolerance asked for
    iteration_option: str | None = None
    iterations: int = 0  # the default limit
    time_option: str | None = None
    polish_option: str | None = None  # turns on a polish of the backend's own
    takes_quadratic: bool = True  # otherwise it gets a factor of K, since CVXPY's own is unsound
    interrupted: Callable[[Any], bool] = lambda raw: False  # did it swallow a Ctrl-C?

    def options(self, tol: float, iterations: int, seconds: float, polish: bool) -> dict[str, Any]:
        """Return a tolerance, limits and the wish for a polish, in the backend's own words."""
        options: dict[str, Any] = dict.fromkeys(self.tolerances, tol)
        if self.polish_option:
            options[self.polish_option] = polish
        if self.iteration_option:
            options[self.iteration_option] = min(iterations, 2**31 - 1)
        if self.time_option and math.isfinite(seconds):
            options[self.time_option] = max(seconds, 1e-3)  # 0 would mean no limit
        return options


BACKENDS = {
    backend.name: backend
    for backend in (
        Backend(
            "osqp",
            ("eps_abs", "eps_rel"),
            "max_iter",
            20_000,
            "time_limit",
            polish_option="polishing",  # CVXPY turns it on unless told; OSQP by itself does not
            interrupted=lambda raw: raw.info.status == "interrupted",
        ),
        Backend(
            "ecos",
            ("abstol", "reltol", "feastol"),
            "max_iters",
            100,
            takes_quadratic=False,
            interrupted=lambda raw: raw["info"]["exitFlag"] == -4,
        ),
        Backend(
            "scs",
            ("eps_abs", "eps_rel"),
            "max_iters",
            20_000,
            "time_limit_secs",
            interrupted=lambda raw: raw["info"]["status_val"] == -5,
        ),
        Backend(
            "clarabel",
            ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
            "max_iter",
            200,
            "time_limit",
        ),
        Backend(
            "piqp",
            ("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"),
            "max_iter",
            250,
        ),
        Backend("highs", (), "qp_iteration_limit", 100_000, "time_limit"),
        Backend("daqp", ("primal_tol", "dual_tol"), "iter_limit", 100_000),
        Backend("proxqp", ("eps_abs", "eps_rel"), "max_iter", 10_000),
        Backend("cvxopt", ("abstol", "reltol", "feastol"), "maxiters", 100, takes_quadratic=False),
    )
}


@cache
def installed_backends() -> list[str]:
    import cvxpy

    return [name.lower() for name in cvxpy.installed_solvers()]


def find_backend(name: str) -> Backend | None:
    """Return the backend's record, or a bare one for any other installed CVXPY solver."""
    if name not in installed_backends():
        return None
    return BACKENDS.get(name, Backend(name, takes_quadratic=False))


def how_to_install(name: str) -> str | None:
    if name == "ecos":
        return "`pip install ecos` builds it with a C compiler (it is GPLv3)"
    package = {"proxqp": "proxsuite", "highs": "highspy"}.get(name, name)
    return f"`pip install {package}` adds it" if name in BACKENDS else None
