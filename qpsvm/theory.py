"""The theory behind the kernel trick, as things that can be computed and checked."""

from qpsvm.teaching.theory.equation import equation
from qpsvm.teaching.theory.feature_space import (
    MercerMap,
    contributions,
    mercer,
    polynomial_map,
    projection,
)
from qpsvm.teaching.theory.rkhs import RKHSFunction

__all__ = [
    "MercerMap",
    "RKHSFunction",
    "contributions",
    "equation",
    "mercer",
    "polynomial_map",
    "projection",
]
