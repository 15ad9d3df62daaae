"""CombUCB1: lower confidence bounds on the items' mean losses."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from combband._utils.parameters import require_positive
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.learners.base import Learner
from combband.learners.round_loop import Player
from combband.learners.tuning import Tuning
from combband.sets.base import ActionSet
from combband.solvers.cores import Core


@dataclass(frozen=True)
class CombUCB(Learner):
    """CombUCB1 of Kveton, Wen, Ashkan and Szepesvári (AISTATS 2015), under semi-bandit feedback.

    A baseline for i.i.d. losses, with no regret bound here. Once every item has been observed, it
    plays the best action for the costs mean - sqrt(exploration log t / pulls).

    Parameters
    ----------
    exploration
        The positive, finite factor in the confidence radius.

    Raises
    ------
    ValueError
        If a parameter is outside its range.
    TypeError
        If a numeric parameter has the wrong type.
    """

    exploration: float = 1.5

    def __post_init__(self) -> None:
        require_positive(self.exploration or 0, "exploration")

    def _player(self, actions: ActionSet, tuning: Tuning) -> Player:
        pulls, totals, cost = np.zeros((3, tuning.d))
        t = np.zeros(1, np.int64)
        return CombUCBPlayer(actions.core(), float(self.exploration), t, pulls, totals, cost)


class CombUCBPlayer(NamedTuple):
    """The state of `CombUCB`."""

    core: Core
    exploration: float
    t: IndexArray  # the rounds played
    pulls: FloatArray
    totals: FloatArray
    cost: FloatArray

    def select(self, rng: np.random.Generator, action: BitArray) -> None:
        """Write the best action for the lower confidence bounds, unobserved items first."""
        pulls, totals, cost, unobserved_count = self.pulls, self.totals, self.cost, 0
        radius_factor = self.exploration * math.log(max(self.t[0], 1))
        for i in range(len(cost)):
            unobserved_count += pulls[i] == 0
            cost[i] = (totals[i] - math.sqrt(radius_factor * pulls[i])) / pulls[i]
        for i in range(len(cost) if unobserved_count else 0):
            cost[i] = -1.0 if pulls[i] == 0 else 0.0
        self.core.best(cost, action)

    def update(self, rng: np.random.Generator, action: BitArray, losses: FloatArray) -> bool:
        """Add the played items to the counts and the loss totals."""
        self.t[0] += 1
        for i in range(len(action)):
            self.pulls[i] += action[i]
            self.totals[i] += losses[i] if action[i] else 0.0
        return True

    def view(self) -> dict[str, FloatArray]:
        """Return each item's number of plays and total loss."""
        return {"pulls": self.pulls, "totals": self.totals}
