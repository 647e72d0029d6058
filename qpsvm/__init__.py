"""Support vector machines as quadratic programs: a solver proposes, the certificate decides."""

import lazy_loader

from qpsvm import upgrades  # noqa: F401  (lets the pickles of earlier releases load)

__version__ = "0.4.0"

# Each name is imported on first use, so that `import qpsvm` and `qpsvm --help` cost nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
