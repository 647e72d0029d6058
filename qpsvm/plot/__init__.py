"""Matplotlib figures of one problem or solution. Each takes `ax`, or makes one, and returns it."""

from qpsvm.plot.curves import alpha_path, convergence, spectrum
from qpsvm.plot.geometry import boundary, hulls, projection

__all__ = ["alpha_path", "boundary", "convergence", "hulls", "projection", "spectrum"]
