"""Support vector machines as quadratic programs: a solver proposes, the certificate decides."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from qpsvm._public import *  # noqa: F403

# Each name is imported on first use, so that `import qpsvm` and `qpsvm --help` cost nothing.
_HOMES = {
    "certificate": "Certificate certify",
    "errors": "IndefiniteKernelError NotCertifiedWarning NotSeparableError QPSVMError "
    "SolverFailedError TooLargeError",
    "kernels.definitions": "FeatureMap Laplacian Linear Polynomial Precomputed RBF Sigmoid",
    "pipeline": "solve",
    "problem": "Problem",
    "solution": "Solution Status",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'qpsvm' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"qpsvm.{_HOME_OF[name]}"), name)
    return value
