"""High-precision falsification of kernel terms, and exact regret. Nothing here is a proof."""

from combband.numerics.exact_regret_search import (
    WorstCase,
    compare_bounds,
    exact_regret,
    worst_regret,
)
from combband.numerics.falsification.search import Report, attack, sides_at

__all__ = [
    "Report",
    "WorstCase",
    "attack",
    "compare_bounds",
    "exact_regret",
    "sides_at",
    "worst_regret",
]
