"""The size of a game, and a learner's parameters for it."""

from dataclasses import dataclass
from typing import NamedTuple

from combband.sets.base import ActionSet

TUNING_NAMES = ("best", "original")


@dataclass(frozen=True)
class Tuning:
    """A learner's parameters for one game, and the theorem that covers them, if any.

    Attributes
    ----------
    d, m
        The number of items and the maximum action size: of the free items, or for Exp3 of all.
    n
        The horizon.
    theorem, bound
        The id of the theorem and its bound on the expected regret, or None if none applies.
    eta
        The learning rate.
    fewest
        OSMD: the minimum action size.
    beta
        FTPL: the value at which the resampling counters are truncated.
    counters
        FTPL: ``"shared"`` or ``"independent"``.
    gamma
        Exp3: the exploration probability.
    g
        Exp3: the design's maximum leverage a^T Q^-1 a.
    k
        Exp3: the number of actions.
    """

    d: int
    m: int
    n: int
    theorem: str | None = None
    bound: float | None = None
    eta: float | None = None
    fewest: int | None = None
    beta: int | None = None
    counters: str | None = None
    gamma: float | None = None
    g: float | None = None
    k: int | None = None


class Game(NamedTuple):
    """A game of n rounds on the d free items of `actions`, with at most m in an action."""

    actions: ActionSet
    d: int
    m: int
    n: int

    def compute_min_action_size(self) -> int:
        """Return the minimum number of free items in an action."""
        return int(self.actions.exact_best([1] * self.d).sum())
