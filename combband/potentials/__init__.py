"""Separable potentials F(x) = sum_i f(x_i). Projecting y minimises F(x) - <f'(y), x>."""

from combband.potentials.base import (
    EUCLIDEAN,
    HYBRID,
    LOG_BARRIER,
    NEGENTROPY,
    POTENTIALS,
    TSALLIS,
    Formula,
    Potential,
    hybrid,
    is_hybrid,
)
from combband.potentials.lookup import PotentialLike, resolve_potential

__all__ = [
    "EUCLIDEAN",
    "HYBRID",
    "LOG_BARRIER",
    "NEGENTROPY",
    "POTENTIALS",
    "TSALLIS",
    "Formula",
    "Potential",
    "PotentialLike",
    "hybrid",
    "is_hybrid",
    "resolve_potential",
]
