"""Matplotlib figures. Each takes `ax`, or makes one, and returns it."""

from qpsvm.plot.curves import convergence, spectrum
from qpsvm.plot.decision import boundary, iterates
from qpsvm.plot.geometry import hulls, projection
from qpsvm.plot.paths import alpha_path, error_path, weight_path
from qpsvm.plot.sweeps import sweep_curves, sweep_map

__all__ = [
    "alpha_path", "boundary", "convergence", "error_path", "hulls", "iterates", "projection",
    "spectrum", "sweep_curves", "sweep_map", "weight_path",
]  # fmt: skip
