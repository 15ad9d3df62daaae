"""Thompson sampling with an independent Beta posterior for each item."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from combband._utils.parameters import require_positive
from combband._utils.typing import BitArray, FloatArray
from combband.learners.base import Learner
from combband.learners.round_loop import Player
from combband.learners.tuning import Tuning
from combband.sets.base import ActionSet
from combband.solvers.cores import Core


@dataclass(frozen=True)
class Thompson(Learner):
    """Thompson sampling with Beta posteriors, under semi-bandit feedback.

    A baseline for i.i.d. losses, with no regret bound here. It plays the best action for means
    sampled from the posteriors. A loss in (0, 1) counts as 1 with that probability, otherwise as 0.

    Parameters
    ----------
    prior
        The positive, finite parameter of each item's Beta(prior, prior) prior.

    Raises
    ------
    ValueError
        If a parameter is outside its range.
    TypeError
        If a numeric parameter has the wrong type.
    """

    prior: float = 1.0

    def __post_init__(self) -> None:
        require_positive(self.prior or 0, "prior")

    def _player(self, actions: ActionSet, tuning: Tuning) -> Player:
        return ThompsonPlayer(actions.core(), *np.full((3, tuning.d), float(self.prior)))


class ThompsonPlayer(NamedTuple):
    """The state of `Thompson`."""

    core: Core
    ones: FloatArray
    zeros: FloatArray
    cost: FloatArray

    def select(self, rng: np.random.Generator, action: BitArray) -> None:
        """Write the best action for a sample from the posteriors."""
        for i in range(len(action)):
            self.cost[i] = rng.beta(self.ones[i], self.zeros[i])
        self.core.best(self.cost, action)

    def update(self, rng: np.random.Generator, action: BitArray, losses: FloatArray) -> bool:
        """Round each played item's loss at random, and update its posterior."""
        for i in range(len(action)):
            if action[i]:
                rounded_loss = rng.random() < losses[i]
                self.ones[i] += rounded_loss
                self.zeros[i] += 1 - rounded_loss
        return True

    def view(self) -> dict[str, FloatArray]:
        """Return the parameters of each item's Beta posterior."""
        return {"ones": self.ones, "zeros": self.zeros}
